"""Muon (Jordan et al. 2024): a matrix moves along its momentum, with every singular value near 1.

`torch.optim.Muon` takes one matrix at a time in bfloat16, which most CPUs only emulate. Here
matrices of one shape go together, in float32, within the optimiser that has the other weights.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

MOMENTUM = 0.9
ITERATIONS = 5
POLYNOMIAL = (3.4445, -4.775, 2.0315)  # of the Newton-Schulz iteration, as published
ADAM_STEP = 0.2  # the usual root mean square of AdamW's update, so that rates mean the same


def with_muon(optimizer: Optimizer) -> Optimizer:
    """Update the groups that are marked `muon` in that way. Schedules and checkpoints see both."""
    if any(group.get("muon") for group in optimizer.param_groups):
        optimizer.register_step_pre_hook(_muon_step)
    return optimizer


def orthogonalize(matrices: Tensor) -> Tensor:
    """(N, rows, columns), with the same singular vectors and singular values of 0.7 to 1.2."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    linear, cubic, quintic = POLYNOMIAL
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(ITERATIONS):
        gram = matrices @ matrices.mT
        gram = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, gram, matrices, beta=linear)
    return matrices


@torch.no_grad()
def _muon_step(optimizer: Optimizer, *_: Any) -> None:
    if getattr(optimizer, "found_inf", False):  # under fp16, a step that is to be skipped
        return
    for group in (group for group in optimizer.param_groups if group.get("muon")):
        by_shape = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                by_shape[weight.shape].append(weight)
        rate = float(group["lr"])
        for shape, weights in by_shape.items():
            directions = [_nesterov(weight, optimizer.state[weight]) for weight in weights]
            updates = orthogonalize(torch.stack(directions).float())
            decay, size = 1 - rate * group["weight_decay"], rate * ADAM_STEP * max(shape) ** 0.5
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(decay).sub_(update, alpha=size)
                weight.grad = None  # so the optimiser passes over it


def _nesterov(weight: Any, state: dict[str, Tensor]) -> Tensor:
    if not state:  # Adam looks for a step in every state that it loads
        state.update(step=torch.tensor(0.0), momentum=torch.zeros_like(weight))
    return weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
