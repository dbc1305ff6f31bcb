"""Grids as the attribute ids that a model reads, and what a walker sees in one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import PreTrainedConfig

from .configuration_cgps import CGPSConfig
from .validation import InputError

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


# A pose is x, y and a heading. Cells are ids (B, W, H, factors): 0 is for nothing there, and the
# last factor is the walker, as 1 + its heading.


SIDES = 3  # the sign of an offset
SPACES = 3  # a cell is off the grid, empty or taken


def places(indices: Tensor, cells: Tensor) -> Tensor:
    """Indices into a flattened grid (...) -> x and y, (..., 2)."""
    return torch.stack([indices // cells.shape[2], indices % cells.shape[2]], dim=-1)


def cell_indices(positions: Tensor, cells: Tensor) -> Tensor:
    """The inverse of `places`. A position off the grid gives the nearest cell."""
    x, y = (positions[..., axis].clamp(0, cells.shape[1 + axis] - 1) for axis in (0, 1))
    return x * cells.shape[2] + y


def start_poses(cells: Tensor) -> Tensor:
    marks, indices = cells[..., -1].flatten(1).max(1)
    return torch.cat([places(indices, cells), marks[:, None] - 1], dim=-1)


def track(start: Tensor, actions: Tensor, moves: Sequence[int]) -> Tensor:
    """The pose after each action, (B, T, 3). `moves` has the ids of forward, left and right."""
    forward, left, right = ((actions == move).long() for move in moves)
    headings = (start[:, 2:] + (right - left).cumsum(1)) % len(DIRECTIONS)
    steps = start.new_tensor(DIRECTIONS)[headings] * forward[..., None]
    return torch.cat([start[:, None, :2] + steps.cumsum(1), headings[..., None]], dim=-1)


def view_sizes(config: CGPSConfig) -> dict[str, int]:
    return {
        "offset": 2 * SIDES + (0 if config.own_frame else len(DIRECTIONS)),
        "line": 2 * config.sight * SPACES,
        "here": sum(config.factor_sizes[:-1]),
    }


def view(config: CGPSConfig, cells: Tensor, goals: Tensor, poses: Tensor) -> dict[str, Tensor]:
    """One-hot features (B, T, view_sizes) of each pose, given the chosen cell's x and y (B, 2).

    `offset` says on which side of the walker that cell lies, `line` which cells ahead and behind
    are free, and `here` what the walker stands on.
    """
    position, heading = poses[..., :2], poses[..., 2]
    directions = poses.new_tensor(DIRECTIONS)
    ahead, right = directions[heading], directions.roll(-1, 0)[heading]
    offset, compass = goals[:, None] - position, [F.one_hot(heading, len(DIRECTIONS))]
    if config.own_frame:
        offset, compass = torch.stack([(offset * axis).sum(-1) for axis in (ahead, right)], -1), []

    things = cells[..., :-1].flatten(1, 2)  # (B, W * H, factors - 1)
    reach = torch.arange(1, config.sight + 1, device=cells.device)
    line = position[:, :, None] + torch.cat([reach, -reach])[:, None] * ahead[:, :, None]
    inside = ((line >= 0) & (line < line.new_tensor(cells.shape[1:3]))).all(-1)
    taken = things.any(-1).gather(1, cell_indices(line, cells).flatten(1)).view_as(inside)
    here = things.take_along_dim(cell_indices(position, cells)[..., None], dim=1)
    return {
        "offset": torch.cat([F.one_hot(offset.sign() + 1, SIDES).flatten(2), *compass], dim=-1),
        "line": F.one_hot(inside * (1 + taken), SPACES).flatten(2),
        "here": torch.cat(list(map(F.one_hot, here.unbind(-1), config.factor_sizes)), dim=-1),
    }
