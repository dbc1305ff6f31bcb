"""A run's examples: where they come from, which of them it trains on, and their streams."""

import math
import random
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ..data.examples import Example, Splits, distinct
from ..data.files import read_pairs
from ..data.spelling import TextStyle, as_written
from ..data.streams import Labeller, describe_streams, keep_streams, label, labeller_of
from ..data.tokenization import vocabulary
from ..induction import Induced, Induction, induce_rules, induce_templates
from ..induction.compounds import in_tokens
from ..models.validation import InputError, check_fields, setting, unknown
from ..plugins import import_object
from . import DEFAULT_TASK, data_folder, find_labeller, find_task, labellers, load_splits
from .own_data import TRAINING_DATA, chosen_columns, find_file, row_examples
from .splitting import METHODS, Recipe, split_rows
from .task import OWN_DATA, TASK_OPTIONS, Task

AUX_SOURCES = ("task", "columns", "induce", "trees", "none")
# Each split's settings: a file, and rows from Python.
HELD_OUT = {
    "validation": ("validation_file", "eval_dataset"),
    "test": ("test_file", "test_dataset"),
}
INDUCTIONS: dict[str, Induction] = {"induce": induce_rules, "trees": induce_templates}
DATASETS = ("train_dataset", "eval_dataset", "test_dataset")


@dataclass
class DataArguments:
    """The settings that decide a run's examples and their streams."""

    task: str = setting(
        DEFAULT_TASK, "scan/SPLIT, cogs, slog, pizza, snips, gscan, others, or module:object."
    )
    data_dir: str | None = setting(
        None, "Folder of official files (or set CGPS_DATA_DIR). Without it they are downloaded."
    )
    train_file: str | None = setting(
        None, "Your own pairs in place of a task: CSV, TSV, Excel, JSON, Parquet, parallel files."
    )
    validation_file: str | None = setting(None, "Your own validation pairs.")
    test_file: str | None = setting(None, "Your own test pairs.")
    tuned_on_tenth: bool = setting(
        False, "You tuned on every tenth row of the test file: also score the other rows alone."
    )
    dataset_name: str | None = setting(None, "A Hub dataset in place of a task.")
    dataset_config_name: str | None = setting(None, "Its configuration.")
    source_column: str | None = setting(None, "The commands' column: a name, or a position from 1.")
    target_column: str | None = setting(None, "The targets' column: a name, or a position from 1.")
    case_column: str | None = setting(None, "The column of kinds to score by. Default: `case`.")
    encoding: str | None = setting(None, "Of a file that is not Unicode. Default: Windows-1252.")
    split_punctuation: bool = setting(
        False, "Split marks from words, where your own pairs call for it. On with no --preset."
    )

    split_by: str | None = setting(
        None, "Hold a test part out of the training pairs, as `cgps split` does.", choices=METHODS
    )
    split_size: float | None = setting(None, "Its share or its rows. Default: 0.2.", above=0)
    split_seed: int = setting(0, "Its seed, so that runs of any --seed share it.", least=0)

    aux: str | None = setting(
        None,
        "Where streams come from: task, columns, induce (counters), trees (induced too) or none. "
        "Default: the first of task, columns and induce to apply.",
        choices=AUX_SOURCES,
    )
    labeller: str | None = setting(None, "module:function that gives an example's streams.")
    stream_set: str | None = setting(
        None, "Which of the task's sets of streams; SCAN has paper, counters and position."
    )
    streams: list[str] | None = setting(None, "Keep only these streams of the set.")
    stream_kinds: dict[str, str] = setting(
        {}, 'Counter, tag or pointer, as in {"head": "pointer"}. Default: by the values.'
    )

    drop_duplicates: bool = setting(False, "Train on one copy of each pair.")
    train_fraction: float = setting(
        1.0, "Train on this share of the training pairs.", above=0, most=1
    )
    label_fraction: float = setting(
        1.0, "Keep the auxiliary labels of this share of the pairs.", least=0, most=1
    )
    subset_seed: int | None = setting(None, "Seed of those two subsets. Default: --seed.", least=0)

    def __post_init__(self) -> None:
        check_fields(self)
        if self.dataset_config_name and not self.dataset_name:
            raise InputError("dataset_config_name needs a dataset_name.")


@dataclass
class Source:
    """The examples as they were read."""

    task: Task
    splits: Splits
    style: TextStyle | None = None  # how their text was split, if it was

    @property
    def has_streams(self) -> bool:
        return bool(self.task.stream_sets) or _has_streams(self.splits["train"])


@dataclass
class Data:
    splits: Splits
    aux: str  # where the streams were sought: task, columns, induce, trees or none
    stream_set: str | None = None
    induced: Induced | None = None
    style: TextStyle | None = None

    def report(self) -> str | None:
        """What induction found, if it ran."""
        if self.induced:
            return self.induced.report(self.splits["train"])
        sought = {"induce": "structure of repeated units", "trees": "templates"}.get(self.aux)
        return sought and f"Found no {sought} in the training pairs, and so no streams."


def read_source(settings: Mapping[str, Any]) -> Source:
    """`settings` may hold what only Python can give: datasets, and a labeller as a function."""
    given = {name: value for name, value in settings.items() if value is not None}
    origins = [name for name in TRAINING_DATA if name in given]
    if given["task"] != OWN_DATA:
        origins.append("task")
    for names in (origins, *([n for n in pair if n in given] for pair in HELD_OUT.values())):
        if len(names) > 1:
            raise InputError(f"Give either {names[0]} or {names[1]}, not both.")
    task = find_task(given["task"])
    if stray := [name for name in given if name in TASK_OPTIONS and name not in task.option_names]:
        raise InputError(f"This task takes no {stray[0]}.")

    splits, columns = load_splits(task, given.get("data_dir"), given), chosen_columns(given)
    for split, (file, rows) in HELD_OUT.items():
        if rows in given:
            splits[split] = row_examples(rows, given[rows], columns)
        elif given.get(file):
            path = find_file(given[file], data_folder(given.get("data_dir")))
            if task.read_file is None:
                splits[split] = read_pairs(path, columns)
            elif split == "test":  # it has splits of its own, which are scored beside the task's
                splits |= {f"file_{k}": v for k, v in task.read_file(path).items() if k != "train"}
            else:
                raise InputError(f"This task takes a test_file, and no {file}.")
    if by := given.get("split_by"):
        if "test" in splits:
            raise InputError("--split_by makes a test part, and this data already has one.")
        seed, unordered = given.get("split_seed", 0), given.get("unordered", False)
        recipe = Recipe(by, given.get("split_size"), seed=seed, unordered=unordered)
        pairs = splits["train"]
        parts = split_rows(in_tokens(pairs), recipe)
        splits |= {split: [pairs[row] for row in kept] for split, kept in parts.items()}
    if name := given.get("labeller"):
        if not callable(labeller := import_object(name) if isinstance(name, str) else name):
            raise InputError(f"The labeller {name} is not a function.")
        task = replace(task, stream_sets={"labeller": labeller})
    if given.get("split_punctuation") and task.is_plain_text and not task.stream_sets:
        return Source(task, *as_written(splits))
    return Source(task, splits)


def prepare(
    source: Source,
    args: DataArguments,
    seed: int,
    set_is_optional: bool = False,
    needed: Collection[str] | None = None,
) -> Data:
    """Take the training subset, then label it, so that induction sees that subset alone.

    `set_is_optional` lets a preset name a set of streams that this data lacks. `needed` are the
    streams of a checkpoint to start from.
    """
    train = distinct(source.splits["train"]) if args.drop_duplicates else source.splits["train"]
    # One shuffle serves both subsets, so that a smaller fraction lies within a larger one.
    order = random.Random(seed if args.subset_seed is None else args.subset_seed).sample(
        range(len(train)), len(train)
    )
    kept = order[: _share(len(order), args.train_fraction)]
    labelled = set(kept[: _share(len(kept), args.label_fraction)])
    kept.sort()
    splits = source.splits | {"train": [train[row] for row in kept]}
    vocabulary(splits["train"], args.aux != "none")  # to refuse before the slow labelling

    aux = args.aux or _first_that_applies(source, args, may_induce=needed is None)
    induced = INDUCTIONS[aux](splits["train"]) if aux in INDUCTIONS else None
    offered = _offered(source, aux, args.stream_set, induced)
    stream_set = args.stream_set
    if args.labeller and aux != "task":
        raise InputError(f"The labeller would go unused, as aux is {aux}.")
    if stream_set and not set_is_optional and not offered:
        raise InputError(f"With aux {aux}, this data has no set of streams {stream_set!r}.")
    if needed is not None and set_is_optional:
        stream_set = labeller_of(needed, offered, splits["train"])
    elif set_is_optional and stream_set not in offered:
        stream_set = None
    labeller = find_labeller(replace(source.task, stream_sets=offered), stream_set)

    if aux == "none" or (aux in INDUCTIONS and induced is None):
        splits = {name: keep_streams(examples, ()) for name, examples in splits.items()}
    else:
        # Induced rules would label only those held-out rows that they get right.
        on_held_out = (lambda _: None) if induced else _lenient(labeller)
        splits = {
            name: label(rows, labeller if name == "train" else on_held_out)
            for name, rows in splits.items()
        }
    splits = _only(splits, args.streams)
    splits["train"] = [
        example if row in labelled else replace(example, aux={})
        for row, example in zip(kept, splits["train"], strict=True)
    ]
    return Data(splits, aux, stream_set, induced, source.style)


def _first_that_applies(source: Source, args: DataArguments, may_induce: bool) -> str:
    if source.task.stream_sets or args.stream_set == "position":
        return "task"
    if _has_streams(source.splits["train"]):
        return "columns"
    return "induce" if may_induce else "none"


def _offered(
    source: Source, aux: str, stream_set: str | None, induced: Induced | None
) -> dict[str, Labeller]:
    if aux == "columns" and not _has_streams(source.splits["train"]):
        raise InputError("--aux columns needs aux_NAME columns, and the training data has none.")
    if aux == "task":
        if not source.task.stream_sets and stream_set != "position":
            raise InputError("--aux task needs a task with a labeller, or --labeller.")
        return labellers(source.task)
    return dict(induced.stream_sets) if induced else {}


def _lenient(labeller: Labeller) -> Labeller:
    """A held-out row that the labeller refuses is still scored on its target."""

    def streams(example: Example) -> Any:
        with suppress(InputError):
            return labeller(example)

    return streams


def _only(splits: Splits, names: Collection[str] | None) -> Splits:
    if names is None:
        return splits
    offered = [stream["name"] for stream in describe_streams(splits["train"])]
    if stray := [name for name in names if name not in offered]:
        raise unknown("stream", stray[0], offered)
    return {split: keep_streams(examples, names) for split, examples in splits.items()}


def _has_streams(examples: list[Example]) -> bool:
    return any(example.aux for example in examples)


def _share(total: int, fraction: float) -> int:
    """Rounded down, as in the paper (5% of 8,365 is 418), but never to nothing."""
    return max(math.floor(total * fraction + 1e-9), int(fraction > 0))
