"""The data of goal tasks: missions, each with a grid of attributes."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..models.errors import InputError
from ..models.grid_cells import DIRECTIONS


@dataclass(frozen=True)
class Scenes:
    """N scenes, as columns. A pose is x, y and a heading from 0 to 3: +x, +y, -x, -y.

    Attributes:
        grids: Each cell's ids, (N, W, H, channels).
        goals: The cells that the mission names, (N, W, H). Training from demonstrations needs none.
        poses: The player in `grids`, (N, 3).
        end_grids, end_poses: The last frame of a demonstration that starts in each scene.
        seeds: What resets an environment to each scene, (N,).
    """

    missions: Sequence[str]
    grids: np.ndarray
    goals: np.ndarray | None = None
    poses: np.ndarray | None = None
    end_grids: np.ndarray | None = None
    end_poses: np.ndarray | None = None
    seeds: np.ndarray | None = None

    def __post_init__(self) -> None:
        count, grid = len(self), np.shape(self.grids)[1:]
        if len(grid) != 3:
            raise InputError("grids must have the shape (scenes, width, height, channels).")
        shapes = {"grids": grid, "goals": grid[:2], "end_grids": grid, "seeds": ()}
        for name, column in self.arrays.items():
            if np.shape(column) != (wanted := (count, *shapes.get(name, (3,)))):
                raise InputError(f"{name} has shape {np.shape(column)}, and must have {wanted}.")
            object.__setattr__(self, name, np.asarray(column, bool if name == "goals" else None))

    def __len__(self) -> int:
        return len(self.missions)

    @property
    def arrays(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k != "missions" and v is not None}

    def column(self, name: str) -> np.ndarray:
        if name not in self.arrays:
            raise InputError(f"This needs scenes with {name}, and these have none.")
        return self.arrays[name]

    def select(self, rows: Sequence[int]) -> "Scenes":
        columns = {name: column[list(rows)] for name, column in self.arrays.items()}
        return Scenes([self.missions[row] for row in rows], **columns)

    @classmethod
    def join(cls, parts: Sequence["Scenes"]) -> "Scenes":
        columns = {k: np.concatenate([part.column(k) for part in parts]) for k in parts[0].arrays}
        return cls([mission for part in parts for mission in part.missions], **columns)

    def endings(self) -> "Scenes":
        """The last frames, with the cells like the one faced as goals: a check with no label."""
        grids, poses = self.column("end_grids"), self.column("end_poses")
        faced = poses[:, :2] + np.array(DIRECTIONS)[poses[:, 2]]
        x, y = faced.clip(0, np.array(grids.shape[1:3]) - 1).T
        kinds = grids[np.arange(len(self)), x, y]
        return Scenes(self.missions, grids, (grids == kinds[:, None, None]).all(-1))

    def fingerprint(self) -> str:
        digest = hashlib.sha256(json.dumps([list(self.missions), list(self.arrays)]).encode())
        for column in self.arrays.values():
            digest.update(column.astype("<i4").tobytes())
        return digest.hexdigest()
