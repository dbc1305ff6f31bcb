"""The same attention in fewer operations, for a small model on a CPU.

There, splitting into heads and joining them costs more than the arithmetic. A head's score is
(Wq x) . (Wk y) = x . (Wq' Wk y), so its query and key matrices fold into one, and so do its value
and output matrices. Every head then works at the full width, and nothing is split or joined.

Shapes are those of layers.py, with K keys and N outputs.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import debug_unwrap
from torch.nn import functional as F

from .configuration_cgps import CGPSConfig
from .layers import Attention, Kept, WeightLog

MAX_HEADS = 2  # with more, the folded matrices are larger than the four that they replace
MAX_KEYS = 48  # for many queries at once; with more, the wider heads cost what folding saves


def make_attention(config: CGPSConfig) -> Attention:
    """Either kind has the same weights. Folding is for the paper's model, which has nine."""
    folds = config.decoder_type == "transformer" and config.num_attention_heads <= MAX_HEADS
    return FoldedAttention(config) if folds else Attention(config)


def is_plain(layer: nn.Module | None) -> bool:
    """Whether its weight says all: not if it has an adapter, or is quantised or offloaded."""
    return type(layer) is nn.Linear and layer.weight.is_cpu


class FoldedAttention(Attention):
    """Its memory is the keys and the values as they are, (B, K, D): once, if they are the same."""

    @property
    def folds(self) -> bool:
        return all(map(is_plain, self.children()))

    def memory(self, keys: Tensor, values: Tensor) -> tuple[Tensor, ...]:
        if not self.folds:
            return super().memory(keys, values)
        return (keys,) if keys is values else (keys, values)

    def forward(
        self,
        hidden: Tensor,
        memory: tuple[Tensor, ...],
        bias: Tensor,
        record: WeightLog = None,
        then: Tensor | None = None,
        kept: Kept | None = None,
    ) -> Tensor:
        keys, values = memory[0], memory[-1]
        if keys.ndim > hidden.ndim:  # already split into heads
            return super().forward(hidden, memory, bias, record, then)
        is_step = hidden.shape[1] == 1
        if (
            record is not None
            or (self.training and self.dropout)
            or (keys.shape[1] > MAX_KEYS and not is_step)
            or (torch.is_autocast_enabled("cpu") and not is_step)
        ):
            return super().forward(hidden, super().memory(keys, values), bias, record, then)
        if not is_step:
            inputs = hidden, keys, values, bias, *self._matrices(then)
            if self.training and not _is_traced(inputs):
                return _Attend.apply(self.heads, *inputs)
            return _attend(self.heads, *inputs)[0]
        kept = {} if kept is None else kept
        if self not in kept:
            folded = _fold(*_by_head(self.heads, *self._matrices(then)))
            on_keys, on_values = (w.transpose(0, 1).flatten(1) for w in folded)
            kept[self] = on_keys, on_values.T
        return _step(hidden, keys, values, bias, *kept[self])

    def _matrices(self, then: Tensor | None) -> tuple[Tensor, ...]:
        output = self.output.weight if then is None else then @ self.output.weight
        return self.query.weight, self.key.weight, self.value.weight, output


def _is_traced(tensors: Iterable[Tensor]) -> bool:
    """By `torch.compile` or `torch.func`, which work out gradients in their own way."""
    return torch.compiler.is_compiling() or any(debug_unwrap(t) is not t for t in tensors)


def _by_head(heads: int, *weights: Tensor) -> list[Tensor]:
    """The query, key and value matrices as (H, D/H, D), and the output matrix as (H, D/H, N)."""
    return [w.view(heads, -1, w.shape[1]) for w in (*weights[:-1], weights[-1].T)]


def _fold(query: Tensor, key: Tensor, value: Tensor, output: Tensor) -> tuple[Tensor, Tensor]:
    """Each head's map of a key to what it asks of a query, (H, D, D), and of a value, (H, N, D)."""
    return query.mT.bmm(key) * query.shape[1] ** -0.5, output.mT.bmm(value)


def _step(
    hidden: Tensor, keys: Tensor, values: Tensor, bias: Tensor, on_keys: Tensor, on_values: Tensor
) -> Tensor:
    """With one query a row, it is cheaper to map that than the keys and values."""
    rows, _, width = hidden.shape
    queries = (hidden @ on_keys).view(rows, -1, width)  # (B, H, D)
    scores = torch.baddbmm(bias.squeeze(2), queries, keys.mT)  # (B, H, K)
    weights = scores.permute(2, 0, 1).softmax(0).permute(1, 2, 0).contiguous()
    return weights.bmm(values).view(rows, 1, -1) @ on_values


def _attend(
    heads: int, hidden: Tensor, keys: Tensor, values: Tensor, bias: Tensor, *matrices: Tensor
) -> tuple[Tensor, ...]:
    """The result, (B, T, N), and then what its gradient needs."""
    rows, count, _ = keys.shape
    on_keys, on_values = (w.flatten(0, 1) for w in _fold(*_by_head(heads, *matrices)))
    keys = F.linear(keys, on_keys).view(rows, count * heads, -1)  # (B, K * H, D)
    values = F.linear(values, on_values).view(rows, count * heads, -1)
    scores = keys.bmm(hidden.mT).view(rows, count, heads, -1).add_(bias.permute(0, 3, 1, 2))
    weights = scores.softmax(1)  # (B, K, H, T)
    return weights.flatten(1, 2).mT.bmm(values), on_keys, on_values, keys, values, weights


class _Attend(torch.autograd.Function):
    """`_attend` with its gradient written out: autograd would record each view, and copy some."""

    @staticmethod
    def forward(ctx: Any, heads: int, *inputs: Tensor) -> Tensor:
        result, *found = _attend(heads, *inputs)
        ctx.heads = heads
        ctx.save_for_backward(*inputs, *found)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, on_keys, on_values, keys, values, weights = ctx.saved_tensors
        if torch.is_grad_enabled():  # a second derivative must know how these came about
            _, on_keys, on_values, keys, values, weights = _attend(ctx.heads, *inputs)
        hidden, raw_keys, raw_values, _, *matrices = inputs
        query, key, value, output = _by_head(ctx.heads, *matrices)
        grad, (rows, count, width) = grad.contiguous(), raw_keys.shape

        d_scores = values.bmm(grad.mT).view_as(weights) * weights
        d_scores = d_scores.addcmul(weights, d_scores.sum(1, keepdim=True), value=-1)
        d_bias = d_scores.permute(0, 2, 3, 1) if ctx.needs_input_grad[4] else None
        d_scores = d_scores.flatten(1, 2)

        # Each large gradient is used up before the next is made, while it is in the cache.
        d_values = weights.flatten(1, 2).bmm(grad).view(rows * count, -1)
        d_on_values = d_values.T.mm(raw_values.flatten(0, 1)).view(ctx.heads, -1, width)
        d_raw_values = d_values.mm(on_values).view_as(raw_values)
        del d_values
        d_keys = d_scores.bmm(hidden).view(rows * count, -1)
        d_on_keys = d_keys.T.mm(raw_keys.flatten(0, 1)).view(ctx.heads, -1, width)
        d_raw_keys = d_keys.mm(on_keys).view_as(raw_keys)
        del d_keys
        d_on_keys = d_on_keys * query.shape[1] ** -0.5
        return (
            *(None, d_scores.mT.bmm(keys), d_raw_keys, d_raw_values, d_bias),
            key.bmm(d_on_keys.mT).flatten(0, 1),
            query.bmm(d_on_keys).flatten(0, 1),
            output.bmm(d_on_values).flatten(0, 1),
            value.bmm(d_on_values.mT).flatten(0, 1).T,
        )
