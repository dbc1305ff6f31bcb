"""Where a walker is after its own actions, and what it sees from there.

A pose is x, y and a heading. Cells are ids (B, W, H, factors): 0 is for nothing there, and the last
factor is the walker, as 1 + its heading.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from .configuration_cgps import CGPSConfig
from .grid_cells import DIRECTIONS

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
