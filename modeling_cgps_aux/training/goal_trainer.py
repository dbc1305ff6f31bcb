"""The Trainer for goal models."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedTokenizerBase
from transformers.trainer_utils import PredictionOutput

from ..data.examples import Scenes
from ..evaluation.scores import score_goals
from ..models.modeling_goal import GoalModel
from ..models.pipeline_goal import GoalFinder
from ..models.validation import InputError
from .arguments import CGPSTrainingArguments
from .base_trainer import BaseTrainer

UNFINISHED_SHARE = 1 / 24  # of the negatives show the same demonstration before its end
# At the scorer's rate, a learned mask can saturate on a wrong cell and never leave it.
MASK_RATE_FACTOR = 0.2


class GoalTrainer(BaseTrainer):
    """Trains on goal cells or on demonstrations, as the model's `supervision` says.

    Its data loader gives row numbers, which become tensors once the step is known.
    """

    def __init__(
        self,
        model: GoalModel,
        args: CGPSTrainingArguments,
        processing_class: PreTrainedTokenizerBase,
        train_dataset: Scenes,
        eval_dataset: Scenes | None = None,
    ) -> None:
        self.has_goals = model.config.supervision == "goal_cells"
        names = ["goals"] if self.has_goals else ["poses", "end_grids", "end_poses"]
        self.columns = {k: torch.tensor(train_dataset.column(k)) for k in ("grids", *names)}
        self.input_ids = GoalFinder(model, processing_class).encode(train_dataset.missions)
        self.missions = self.input_ids.unique(dim=0, return_inverse=True)[1]
        if not (self.has_goals or self.missions.any()):
            raise InputError("Training from demonstrations needs at least two missions.")
        args.ddp_find_unused_parameters = bool(args.ddp_find_unused_parameters)
        super().__init__(
            model=model,
            args=args,
            processing_class=processing_class,
            data_collator=_row_numbers,
            train_dataset=range(len(train_dataset)),
            eval_dataset=eval_dataset,
        )

    def _parameter_groups(self, model: nn.Module) -> list[dict[str, Any]]:
        groups: list[dict[str, Any]] = [{"params": list(self.model.scorer.parameters())}]
        if self.model.mask is not None:
            rate = self.args.learning_rate * MASK_RATE_FACTOR
            groups.append({"params": list(self.model.mask.parameters()), "lr": rate})
        return groups

    def get_batch_samples(
        self, epoch_iterator: Iterator, num_batches: int, device: torch.device
    ) -> tuple[list, Any]:
        batches, _ = super().get_batch_samples(epoch_iterator, num_batches, device)
        numbers, generator = [batch["rows"].cpu() for batch in batches], self._step_generator()
        if self.has_goals:
            return [self._scenes(rows) for rows in numbers], None
        return [self._grid_pairs(rows, generator) for rows in numbers], None

    def _scenes(self, rows: Tensor) -> dict[str, Tensor]:
        grids, goals = self.columns["grids"][rows], self.columns["goals"][rows]
        return {"input_ids": self.input_ids[rows], "grid": grids, "labels": goals}

    def _grid_pairs(self, rows: Tensor, generator: torch.Generator) -> dict[str, Tensor]:
        """Each row's ending beside another of its mission, and beside a grid that is not one."""
        same = self.missions[rows, None] == self.missions
        positives, negatives = (_pick_one(allowed, generator) for allowed in (same, ~same))
        others, rows = torch.cat([positives, negatives]), rows.repeat(2)
        labels = torch.arange(len(rows)) < len(positives)
        unfinished = ~labels & (torch.rand(len(rows), generator=generator) < UNFINISHED_SHARE)

        def both(name: str) -> tuple[Tensor, Tensor]:
            starts, ends = self.columns[name], self.columns[f"end_{name}"]
            shown = ends[others]
            shown[unfinished] = starts[rows[unfinished]].to(shown)
            return shown, ends[rows]

        (grid, ending), poses = both("grids"), torch.stack(both("poses"), dim=1).long()
        batch = {"grid": grid, "ending": ending, "poses": poses, "labels": labels}
        return batch | {"input_ids": self.input_ids[rows]}

    def predict(
        self,
        test_dataset: Scenes,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "test",
    ) -> PredictionOutput:
        """Scoring is so cheap that every process does all of it."""
        finder = GoalFinder(self.model, self.processing_class)
        scores = score_goals(finder.logits(test_dataset.missions, test_dataset.grids), test_dataset)
        metrics = {f"{metric_key_prefix}_{name}": value for name, value in scores.items()}
        return PredictionOutput(predictions=None, label_ids=None, metrics=metrics)


def _row_numbers(rows: list[int]) -> dict[str, Tensor]:
    return {"rows": torch.tensor(rows)}


def _pick_one(allowed: Tensor, generator: torch.Generator) -> Tensor:
    """A random column for each row, among those that `allowed` marks."""
    counts = allowed.cumsum(1, dtype=torch.int32)
    draws = torch.rand(len(allowed), 1, generator=generator, dtype=torch.float64) * counts[:, -1:]
    return torch.searchsorted(counts, draws.int(), right=True)[:, 0]
