"""The plan of a run that finds the cells that a mission names."""

from dataclasses import dataclass, replace
from typing import Any

from transformers import PreTrainedModel

from ...checkpoints.record import RunRecord
from ...data.examples import Example, score_prefix
from ...data.scenes import Scenes
from ...data.tokenization import build_tokenizer
from ...evaluation.goal_scores import score_goals
from ...induction.shapes import summarise
from ...models.configuration_goal import GoalConfig
from ...models.errors import InputError
from ...models.goal_finding import GoalFinder
from ...models.grid_cells import describe_factors, read_cells
from ...models.modeling_goal import GoalModel
from ...tasks.goal_task import GoalTask
from ...training.arguments import CGPSTrainingArguments
from ...training.base_trainer import BaseTrainer
from ...training.goal_trainer import GoalTrainer
from ..plan import Attempt, Plan
from ..settings import GOAL_MODEL_FIELDS, Settings, pick
from .card import write_goal_card


@dataclass
class GoalPlan(Plan):
    task: GoalTask
    splits: dict[str, Scenes]
    config: GoalConfig

    @property
    def example(self) -> str:
        return self._shown.missions[0]

    def describe_data(self) -> dict[str, dict[str, Any]]:
        return {
            name: {"rows": len(scenes), "sha256": scenes.fingerprint()}
            for name, scenes in self.splits.items()
        }

    def build_trainer(self, args: CGPSTrainingArguments, attempt: Attempt) -> GoalTrainer:
        train, validation = self.splits["train"], self.splits.get("validation")
        return GoalTrainer(GoalModel(self.config), args, self.tokenizer, train, validation)

    def score_fit(self, trainer: BaseTrainer) -> dict[str, float]:
        train = self.splits["train"]
        scenes = train.endings() if train.goals is None else train
        return trainer.predict(scenes, metric_key_prefix="train").metrics

    def score_held_out(self, trainer: BaseTrainer) -> dict[str, float]:
        finder = GoalFinder(trainer.model, self.tokenizer)
        scores = {}
        for split, scenes in self.splits.items():
            if split != "train":
                logits = finder.logits(scenes.missions, scenes.grids)
                for name, value in score_goals(logits, scenes, self.task.act).items():
                    scores[f"{score_prefix(split)}_{name}"] = value
        return scores

    def write_card(self, record: RunRecord, model: PreTrainedModel) -> str:
        row = {"mission": self.example, "grid": self._shown.grids[0].tolist()}
        found = GoalFinder(model, self.tokenizer).record(row)
        return write_goal_card(record, self.config, self.task.credit, row | found)

    @property
    def _shown(self) -> Scenes:
        return self.splits.get("test", self.splits["train"])


def plan_goals(task: GoalTask, settings: Settings) -> GoalPlan:
    splits = task.splits(settings)
    if "train" not in splits:
        raise InputError("The task has no training scenes.")
    train = splits["train"]
    missions = [mission.split() for mission in set(train.missions)]
    tokenizer = build_tokenizer([Example(words, ()) for words in missions])
    config = GoalConfig(
        vocab_size=len(tokenizer),
        factors=describe_factors(task.factors),
        unread_channels=max(train.grids.shape[-1] - len(task.factors), 0),
        command_shapes=summarise(missions, by_one_side=True),
        **pick(settings, GOAL_MODEL_FIELDS),
    )
    if config.supervision != "goal_cells":
        splits["train"] = replace(train, goals=None)  # so that no label can reach the model

    finder = GoalFinder(GoalModel(config), tokenizer)
    for split, scenes in splits.items():
        try:
            finder.encode(scenes.missions)
            read_cells(scenes.grids, config, len(scenes))
            if split != "train":
                scenes.column("goals")
        except InputError as error:
            raise InputError(f"In the {split} split: {error}") from None
    return GoalPlan(settings, tokenizer, task, splits, config)
