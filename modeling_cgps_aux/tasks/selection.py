"""A run's examples: where they come from, which of them it trains on, and their streams."""

import math
import random
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ..data.examples import Example, Splits, distinct
from ..data.files import Columns
from ..data.tokenization import vocabulary
from ..induction import Rules, induce_rules
from ..models.errors import InputError, unknown
from ..plugins import import_object
from ..streams import Labeller, describe_streams, keep_streams, label, labeller_of
from .arguments import OWN_DATA, DataArguments
from .own_data import file_examples, hub_splits, row_examples, world_splits
from .registry import find_labeller, find_task, labellers, load_splits
from .task import Task

DATASETS = {"train_dataset": "train", "eval_dataset": "validation", "test_dataset": "test"}


@dataclass
class Source:
    """The examples as they were read."""

    task: Task
    splits: Splits


@dataclass
class Data:
    splits: Splits
    aux: str  # where the streams were sought: task, columns, induce or none
    stream_set: str | None = None
    rules: Rules | None = None

    def report(self) -> str | None:
        """What induction found, if it ran."""
        if self.aux != "induce":
            return None
        if self.rules is None:
            return "Found no structure of repeated units in the training pairs, and so no streams."
        train = self.splits["train"]
        explained = sum(self.rules.explain(example) is not None for example in train)
        share = f"{explained:,} of {len(train):,} training pairs ({explained / len(train):.1%})"
        return f"These rules explain {share}:\n{self.rules}"


def read_source(args: DataArguments, objects: Mapping[str, Any]) -> Source:
    """`objects` has what only Python can give: datasets, and a labeller as a function."""
    columns = Columns(args.source_column, args.target_column)
    files = {"train": args.train_file, "validation": args.validation_file, "test": args.test_file}
    origins = {"task": args.task != OWN_DATA, "dataset_name": args.dataset_name}
    for name, split in DATASETS.items():
        given = {f"{split}_file": files[split], name: name in objects}
        given |= origins if split == "train" else {}
        if len(names := [key for key, value in given.items() if value]) > 1:
            raise InputError(f"Give either {names[0]} or {names[1]}, not both.")

    task = Task(lambda _: {}) if args.task == OWN_DATA else find_task(args.task)
    if stray := [name for name in args.task_options if name not in task.options]:
        raise InputError(f"This task takes no {stray[0]}.")
    splits = {} if args.task == OWN_DATA else load_splits(task, args.data_dir, args.task_options)
    if args.dataset_name:
        splits = hub_splits(args.dataset_name, args.dataset_config_name, columns)
    for name, split in DATASETS.items():
        if (path := files[split]) and task.world:
            splits |= _held_out_in(world_splits(task.world, path, args.data_dir), split)
        elif path:
            splits[split] = file_examples(path, columns, args.data_dir)
        elif name in objects:
            splits[split] = row_examples(name, objects[name], columns)
    if "train" not in splits:
        raise InputError("There is no training data. Give --task, --train_file or --dataset_name.")
    if args.labeller:
        labeller = objects.get("labeller") or import_object(args.labeller)
        if not callable(labeller):
            raise InputError(f"The labeller {args.labeller} is not a function.")
        task = replace(task, stream_sets={"labeller": labeller})
    return Source(task, splits)


def _held_out_in(file: Splits, role: str) -> Splits:
    """A grounded task's file has splits of its own, which are scored beside the task's."""
    if role != "test":
        raise InputError(f"A task with grids takes a test_file, and no {role}_file.")
    return {f"file_{name}": examples for name, examples in file.items() if name != "train"}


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
    vocabulary(splits["train"])  # refuse what is past the limits before any slow step

    aux = args.aux or _first_that_applies(source, args, may_induce=needed is None)
    rules = induce_rules(splits["train"]) if aux == "induce" else None
    offered = _offered(source, aux, args.stream_set, rules)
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

    if aux == "none" or (aux == "induce" and rules is None):
        splits = {name: keep_streams(examples, ()) for name, examples in splits.items()}
    else:
        # Induced rules would label only those held-out rows that they get right.
        on_held_out = (lambda _: None) if rules else _lenient(labeller)
        splits = {
            name: label(rows, labeller if name == "train" else on_held_out)
            for name, rows in splits.items()
        }
    splits = _only(splits, args.streams)
    splits["train"] = [
        example if row in labelled else replace(example, aux={})
        for row, example in zip(kept, splits["train"], strict=True)
    ]
    return Data(splits, aux, stream_set, rules)


def _first_that_applies(source: Source, args: DataArguments, may_induce: bool) -> str:
    if source.task.stream_sets or args.stream_set == "position":
        return "task"
    if _has_streams(source.splits["train"]):
        return "columns"
    return "induce" if may_induce else "none"


def _offered(
    source: Source, aux: str, stream_set: str | None, rules: Rules | None
) -> dict[str, Labeller]:
    if aux == "columns" and not _has_streams(source.splits["train"]):
        raise InputError("--aux columns needs aux_NAME columns, and the training data has none.")
    if aux == "task":
        if not source.task.stream_sets and stream_set != "position":
            raise InputError("--aux task needs a task with a labeller, or --labeller.")
        return labellers(source.task)
    return rules.stream_sets if rules else {}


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
