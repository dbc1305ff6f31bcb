"""Tasks, found by name. All knowledge of a benchmark's words and rules lives in this folder."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data.examples import Splits, as_examples
from ..data.streams import Labeller, label, positions
from ..models.validation import InputError, unknown
from ..plugins import import_object
from . import babyai, cogs, gscan, languages, own_data, real_requests, requests, scan
from .task import OWN_DATA, GoalTask, Task

if TYPE_CHECKING:
    from datasets import DatasetDict

TASKS: dict[str, Task | GoalTask] = {
    **scan.TASKS,
    **cogs.TASKS,
    **real_requests.TASKS,
    "babyai/goto_local": babyai.TASK,
    **gscan.TASKS,
    **languages.TASKS,
    "requests": requests.TASK,
}
DEFAULT_TASK = "scan/length"


def find_any_task(name: str) -> Task | GoalTask:
    """A built-in task, or a user's own given as `module:object`."""
    if name in (known := {**TASKS, OWN_DATA: own_data.TASK}):
        return known[name]
    if ":" not in name:
        raise unknown("task", name, [*TASKS, "module:object"])
    task = import_object(name)
    if not isinstance(task, (Task, GoalTask)):
        raise InputError(f"{name} is a {type(task).__name__}, not a Task or a GoalTask.")
    return task


def find_task(name: str) -> Task:
    if not isinstance(task := find_any_task(name), Task):
        raise InputError(f"{name} has scenes and goals, and this needs commands and actions.")
    return task


def labellers(task: Task) -> dict[str, Labeller]:
    """The task's sets of streams, and the `position` control that every task has."""
    return {**task.stream_sets, "position": positions}


def find_labeller(task: Task, stream_set: str | None) -> Labeller:
    """The labeller of that name; by default the task's first, or the examples' own streams."""
    if stream_set is None:
        return next(iter(task.stream_sets.values()), lambda example: example.aux)
    if stream_set not in labellers(task):
        raise unknown("stream set", stream_set, labellers(task))
    return labellers(task)[stream_set]


def data_folder(data_dir: str | Path | None) -> Path | None:
    folder = data_dir or os.environ.get("CGPS_DATA_DIR")
    if folder and not Path(folder).expanduser().is_dir():
        raise InputError(f"The data folder {folder} does not exist.")
    return Path(folder).expanduser() if folder else None


def load_splits(
    task: Task, data_dir: str | Path | None = None, settings: Mapping[str, Any] | None = None
) -> Splits:
    options = {
        k: v for k, v in (settings or {}).items() if k in task.option_names and v is not None
    }
    loaded = task.load(data_folder(data_dir), **options)
    splits = {name: examples for name, rows in loaded.items() if (examples := as_examples(rows))}
    if "train" not in splits:
        raise InputError("The task has no training examples.")
    return splits


def load_dataset(
    task: str, stream_set: str | None = None, data_dir: str | Path | None = None
) -> "DatasetDict":
    """A task's splits, with the columns `source`, `target` and one `aux_NAME` for each stream."""
    from datasets import Dataset, DatasetDict  # training and scoring work without it

    found = find_task(task)
    labeller = find_labeller(found, stream_set)
    datasets = DatasetDict()
    for name, examples in load_splits(found, data_dir).items():
        rows = [example.to_row() for example in label(examples, labeller)]
        columns = dict.fromkeys(column for row in rows for column in row)
        datasets[name] = Dataset.from_dict({key: [row.get(key) for row in rows] for key in columns})
    return datasets
