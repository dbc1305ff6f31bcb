"""A run's training pairs: what held-out rows share with them, and finding them again."""

import hashlib
import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..data.examples import Example, Splits
from ..data.files import read_pairs
from ..data.paths import named_pair, write_text
from ..evaluation.scores import in_training
from ..models.validation import InputError
from ..tasks import TASKS, data_folder, find_any_task
from ..tasks.downloads import cache_dir
from ..tasks.own_data import COLUMN_SETTINGS, chosen_columns, find_file
from ..tasks.selection import DataArguments, prepare, read_source
from ..tasks.task import OWN_DATA, Task
from .record import RunRecord

logger = logging.getLogger(__name__)

WORDS_SHOWN = 5
SPLITTING = ("split_by", "split_size", "split_seed", "unordered")
SUBSET = ("drop_duplicates", "train_fraction", "subset_seed")


def report_overlap(split: str, rows: Sequence[Example], train: Sequence[Example]) -> dict[str, int]:
    """Warn of held-out rows that training has and of words that it lacks, and count them."""
    counts = {"rows_in_training": (repeated := sum(in_training(rows, train)))}
    if repeated:
        logger.warning("%s", f"{repeated:,} of {len(rows):,} {split} rows also occur in training.")
    for side, texts, name in (("source", "commands", "words"), ("target", "targets", "tokens")):
        new, old = ({w for row in own for w in getattr(row, side)} for own in (rows, train))
        counts[f"unseen_{name}"] = len(words := sorted(new - old))
        if words:
            some = ", ".join(words[:WORDS_SHOWN]) + (", ..." if words[WORDS_SHOWN:] else "")
            message = "%s word(s) of %s %s never occur in training (%s)."
            logger.warning(message, f"{len(words):,}", split, texts, some)
    return {f"data_{split}_{name}": count for name, count in counts.items()}


def pairs_hash(examples: Iterable[Example]) -> str:
    """A SHA-256 of the pairs alone, whatever their order, copies, spaces, capitals and streams."""
    pairs = {
        "\t".join("".join(side.casefold().split()) for side in (row.source_text, row.target_text))
        for row in examples
    }
    return hashlib.sha256("\n".join(sorted(pairs)).encode(errors="replace")).hexdigest()


def note_training_file(record: RunRecord, name: str, data_dir: str | None) -> None:
    """Keep the file's place in the user's cache, since a record is shared and holds no path."""
    path = find_file(name, data_folder(data_dir))
    with suppress(OSError):  # `cgps evaluate` will then ask for --train_file
        write_text(_note(record), ",".join(str(f.absolute()) for f in named_pair(path) or [path]))


def _note(record: RunRecord) -> Path:
    key = hashlib.sha256(json.dumps(record.data, sort_keys=True).encode()).hexdigest()
    return cache_dir() / "training-files" / key


def splits_of_run(record: RunRecord, given: Mapping[str, Any]) -> Splits:
    """The run's training pairs, with any part that it held out of them. Empty if not at hand.

    `given` are the flags of `cgps evaluate`. A `train_file` among them must be the run's own.
    """
    if name := given.get("train_file"):
        file = {"task": OWN_DATA, "train_file": name}
        columns = {k: given.get(k) or record.settings.get(k) for k in COLUMN_SETTINGS}
        splits = _rebuilt(record, file | columns, given)
        if not _is_of(record, splits):  # it may hold just what the run kept of its own file
            path = find_file(name, data_folder(given.get("data_dir")))
            splits = {"train": read_pairs(path, chosen_columns(columns))}
        if not _is_of(record, splits):
            raise InputError(f"{name} does not hold the pairs that this model was trained on.")
        if record.pairs_sha256 is None:
            logger.warning("This run is too old to check more of %s than its length.", name)
        return splits
    try:
        splits = _rebuilt(record, origin, given) if (origin := _origin(record, given)) else {}
    except InputError:  # its file has moved, which the caller's advice covers
        return {}
    return splits if splits and _is_of(record, splits) else {}


def _origin(record: RunRecord, given: Mapping[str, Any]) -> dict[str, Any]:
    """The recorded settings that name its data, if reading that runs no code unasked."""
    settings, name = record.settings, record.settings["task"]
    if name == OWN_DATA:
        if (note := _note(record)).is_file():
            settings = settings | {"train_file": note.read_text(encoding="utf-8")}
        names = ("task", "train_file", *COLUMN_SETTINGS)
        return {k: settings.get(k) for k in names} if settings.get("train_file") else {}
    task = find_any_task(name) if name in TASKS or name == given.get("task") else None
    if not isinstance(task, Task) or task.world:
        return {}
    return {k: settings.get(k) for k in ("task", *task.option_names)}


def _rebuilt(record: RunRecord, origin: Mapping[str, Any], given: Mapping[str, Any]) -> Splits:
    settings = record.settings
    splitting, subset = (
        {k: settings[k] for k in ks if k in settings} for ks in (SPLITTING, SUBSET)
    )
    source = read_source({**origin, **splitting, "data_dir": given.get("data_dir")})
    return prepare(source, DataArguments(aux="none", **subset), settings["seed"]).splits


def _is_of(record: RunRecord, splits: Splits) -> bool:
    if record.pairs_sha256 is None:
        return len(splits["train"]) == record.data["train"]["rows"]
    return pairs_hash(splits["train"]) == record.pairs_sha256
