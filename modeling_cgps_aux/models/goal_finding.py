"""Missions and grids in, goal maps out: the one route for the pipeline, the CLI and all scoring."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from .command_shapes import CommandShapes
from .errors import InputError
from .grid_cells import read_cells
from .processing_cgps import WordProcessor, pad

BATCH_SIZE = 1024
PARTIAL_VIEW = (
    "The grid has unseen cells, as in minigrid's default view, so a goal may be out of sight, and "
    "x and y are not the room's. Use FullyObsWrapper."
)


class GoalFinder:
    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        self.model = model
        self.processor = WordProcessor(tokenizer, model.config)
        summary = model.config.command_shapes
        self.shapes = CommandShapes(summary) if summary else None

    def encode(self, missions: Sequence[str]) -> torch.Tensor:
        rows = {mission: self.processor.encode(mission) for mission in dict.fromkeys(missions)}
        return pad([rows[mission] for mission in missions], self.model.config.pad_token_id)

    @torch.no_grad()
    def logits(self, missions: Sequence[str], grids: Any) -> np.ndarray:
        """(missions, W, H). A mission with an unknown word is an error that names the word."""
        ids, was_training = self.encode(missions).to(self.model.device), self.model.training
        batches = [slice(start, start + BATCH_SIZE) for start in range(0, len(ids), BATCH_SIZE)]
        self.model.eval()
        try:
            found = [self.model(ids[rows], grids[rows]).logits for rows in batches]
        finally:
            self.model.train(was_training)
        return torch.cat(found).float().cpu().numpy()

    def record(self, row: Any) -> dict[str, Any]:
        """`{"mission", "grid"}` -> the mission, the best cells as `goals`, and the `goal_map`."""
        if not (isinstance(row, Mapping) and isinstance(row.get("mission"), str) and "grid" in row):
            raise InputError('A goal model takes {"mission": a text, "grid": its cells}.')
        (logits,) = self.logits([row["mission"]], [row["grid"]])
        is_in_sight = logits.max() >= 0 or not self._is_partial(row["grid"])
        record = {
            "mission": row["mission"],
            "goals": best_cells(logits) if is_in_sight else [],
            "goal_map": chances(logits).round(4).tolist(),
            "confidence": confidence(logits),
        }
        notes = self.warnings(row["mission"], row["grid"], logits)
        return record | {"warning": " ".join(notes)} if notes else record

    def warnings(self, mission: str, grid: Any, logits: np.ndarray) -> list[str]:
        """Why the map `logits` (W, H) may not be trusted."""
        notes = self.shapes.warnings(self.processor.read(mission)) if self.shapes else []
        notes += [PARTIAL_VIEW] * self._is_partial(grid)
        return notes + ["No cell is likely to be a goal."] * bool(logits.max() < 0)

    def _is_partial(self, grid: Any) -> bool:
        kinds = self.model.config.factors[0]["values"]
        unseen = kinds.index("unseen") if "unseen" in kinds else -1
        return bool((read_cells([grid], self.model.config, 1)[..., 0] == unseen).any())


def confidence(logits: np.ndarray) -> float:
    """The best cell's chance of being a goal."""
    return round(float(chances(logits).max()), 4)


def best_cells(logits: np.ndarray) -> list[list[int]]:
    """The x and y of each cell of a map (W, H) that is tied for the highest score."""
    return np.argwhere(logits == logits.max()).tolist()


def chances(logits: np.ndarray) -> np.ndarray:
    return torch.from_numpy(logits).double().sigmoid().numpy()
