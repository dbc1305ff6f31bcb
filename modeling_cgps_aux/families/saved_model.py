"""Scoring a saved model on a task's split, or on a file of pairs."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from ..checkpoints.loading import find_record
from ..data.examples import Example, Splits
from ..data.files import Columns
from ..data.scenes import Scenes
from ..evaluation.scores import predict, score
from ..models.errors import InputError, unknown
from ..models.prediction import Prediction, Predictor
from ..streams import label, labeller_of
from ..tasks.arguments import OWN_DATA
from ..tasks.goal_task import GoalTask
from ..tasks.own_data import file_examples, world_splits
from ..tasks.registry import TASKS, find_goal_task, find_task, labellers, load_splits
from ..tasks.task import Task


@dataclass
class Evaluation:
    examples: list[Example]
    predictions: list[Prediction]
    scores: dict[str, float]


@dataclass
class HeldOut:
    """The pairs to score on. By default they are a split of the task in the model's record."""

    model_name: str
    task: str | None = None
    split: str = "test"
    data_dir: str | None = None
    file: str | None = None
    columns: Columns = field(default_factory=Columns)

    def __str__(self) -> str:
        return self.file or f"{self._task_name}, {self.split}"

    @property
    def _task_name(self) -> str:
        """A user's own task is code, so it must be asked for."""
        if self.task:
            return self.task
        record, model = find_record(self.model_name), self.model_name
        if record is None or (task := record.settings["task"]) == OWN_DATA:
            raise InputError(f"{model} has no record of a task. Give --test_file or --task.")
        if task not in TASKS:
            raise InputError(f"{model} was trained on {task}. To import that, pass --task {task}.")
        return task

    def scenes(self, **changes: Any) -> tuple[GoalTask, dict[str, Scenes]]:
        """A goal task's splits, drawn as the model's own were but for `changes`."""
        if self.file:
            raise InputError("A goal model is scored on a task, and takes no --test_file.")
        task, record = find_goal_task(self._task_name), find_record(self.model_name)
        return task, task.splits((record.settings if record else {}) | changes)

    def samples(self) -> tuple[GoalTask, Scenes]:
        """Scenes to show a goal model on, which need no extra."""
        task, splits = self.scenes(environment="generated", scenes_per_mission=1)
        held_out = [scenes for split, scenes in splits.items() if split != "train"]
        return task, Scenes.join(held_out or [splits["train"]])

    @property
    def sequence_task(self) -> Task:
        return find_task(self._task_name)

    def splits(self) -> Splits:
        """A sequence task's splits, drawn as the model's own were."""
        task, record = self.sequence_task, find_record(self.model_name)
        return load_splits(task, self.data_dir, record.settings if record else None)

    def examples(self, streams: Collection[str], with_grids: bool = False) -> list[Example]:
        """With gold streams from the file's columns, or from the labeller that makes `streams`."""
        if self.file and not with_grids:
            if self.task:
                raise InputError("Give either --task or --test_file, not both.")
            return file_examples(self.file, self.columns, self.data_dir)
        task = self.sequence_task
        splits = world_splits(task.world, self.file, self.data_dir) if self.file else self.splits()
        if self.split not in splits:
            raise unknown(f"split of {self.file or self._task_name}", self.split, splits)
        examples, offered = splits[self.split], labellers(task)
        name = labeller_of(streams, offered, examples) if streams else None
        return label(examples, offered[name]) if name else examples


def evaluate_saved(predictor: Predictor, held_out: HeldOut, **options: Any) -> Evaluation:
    examples = held_out.examples(predictor.values, predictor.reads_grid)
    predictions = predict(predictor, [row.input for row in examples], progress="Scoring", **options)
    return Evaluation(examples, predictions, score(predictor, predictions, examples))
