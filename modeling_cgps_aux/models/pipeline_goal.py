"""The `pipeline` of a goal model: a mission and a grid in, the goal's cells out."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from transformers import Pipeline, PreTrainedModel, PreTrainedTokenizerBase

from .checks import MAX_REASONS, CommandShapes, warnings_of
from .processing import WordProcessor
from .shared import on_cpu_unless_asked, pad, read_cells
from .validation import InputError

BATCH_SIZE = 1024  # scenes at once, which bounds the memory
PARTIAL_VIEW = (
    "the grid has unseen cells, as in minigrid's default view, so a goal may be out of sight, and "
    "x and y are not the room's. Use FullyObsWrapper"
)

Fields = dict[str, Any]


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
        notes = self.shapes.reasons(self.processor.read(mission)) if self.shapes else []
        if logits.max() < 0:
            notes.append("no cell is likely to be a goal")
        if self._is_partial(grid):
            notes = [*notes[: MAX_REASONS - 1], PARTIAL_VIEW]
        return list(warnings_of(notes))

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


class GoalPipeline(Pipeline):
    """Takes `{"mission": ..., "grid": ...}` or a list of those. Gives `goals` and `goal_map`."""

    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_feature_extractor = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **on_cpu_unless_asked(kwargs))

    @cached_property
    def finder(self) -> GoalFinder:
        return GoalFinder(self.model, self.tokenizer)

    def __call__(self, inputs: Any, batch_size: int | None = None, **kwargs: Any) -> Any:
        # Grids may differ in size, so each is a batch of its own.
        return super().__call__(inputs, batch_size=1, **kwargs)

    def _sanitize_parameters(self) -> tuple[Fields, Fields, Fields]:
        return {}, {}, {}

    def preprocess(self, row: Any) -> Fields:
        return {"record": self.finder.record(row)}

    def _forward(self, inputs: Fields) -> Fields:
        return inputs

    def postprocess(self, outputs: Fields) -> Fields:
        return outputs["record"]
