"""From the grids that a user gives to the attribute ids that a model reads."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedConfig

from .errors import InputError

DIRECTIONS = ((1, 0), (0, 1), (-1, 0), (0, -1))  # the step in x and y of each heading


def describe_factors(factors: Mapping[str, Sequence[str]]) -> list[dict[str, Any]]:
    """As a config holds them."""
    return [{"name": name, "values": list(values)} for name, values in factors.items()]


def read_cells(grid: Any, config: PreTrainedConfig, rows: int) -> Tensor:
    """A batch of grids, as a tensor, an array or lists -> checked ids (B, W, H, factors)."""
    channels = len(config.factors) + getattr(config, "unread_channels", 0)
    wanted = f"({rows}, width, height, {channels})"
    ids = _whole_numbers(grid, wanted)
    if ids.ndim != 4 or (len(ids), ids.shape[-1]) != (rows, channels) or not ids.numel():
        raise InputError(f"grid has shape {tuple(ids.shape)}, and must have {wanted}.")

    cells = ids[..., : len(config.factors)]
    if len(stray := ((cells < 0) | (cells >= cells.new_tensor(config.factor_sizes))).nonzero()):
        row, x, y, factor = stray[0].tolist()
        raise InputError(
            f"Cell ({x}, {y}) of grid {row + 1} has {config.factors[factor]['name']} "
            f"{cells[row, x, y, factor]}; the ids are 0 to {config.factor_sizes[factor] - 1}."
        )
    return cells


def read_walker_cells(grid: Any, config: PreTrainedConfig, rows: int) -> Tensor:
    """As `read_cells`, where the last factor must mark one cell of each grid."""
    cells = read_cells(grid, config, rows)
    counts = (cells[..., -1] > 0).sum((1, 2))
    if len(wrong := (counts != 1).nonzero()):
        row, name = int(wrong[0]), config.factors[-1]["name"]
        raise InputError(f"Grid {row + 1} has a {name} in {counts[row]} cells, and must in one.")
    return cells


def _whole_numbers(grid: Any, shape: str) -> Tensor:
    refusal = InputError(f"grid must hold whole numbers, in the shape {shape}.")
    if isinstance(grid, Tensor):
        if grid.is_floating_point() or grid.is_complex() or grid.dtype == torch.bool:
            raise refusal
        return grid.long()
    try:
        array = np.asarray(grid)
    except ValueError:  # rows of unequal length
        raise refusal from None
    if array.dtype.kind not in "iu":
        raise refusal
    return torch.from_numpy(array.astype(np.int64))
