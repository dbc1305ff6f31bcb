"""A user's own data: files, a Hub dataset, or rows given from Python."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..data.examples import Example, Rows, Splits
from ..data.files import note_conflicts, read_pairs, table_examples
from ..data.formats import rows_table
from ..data.paths import files_of
from ..data.tables import Columns
from ..models.validation import InputError
from .task import Task

logger = logging.getLogger(__name__)

COLUMN_SETTINGS = ("source_column", "target_column", "case_column", "encoding")
TRAINING_DATA = ("train_file", "train_dataset", "dataset_name")  # a run takes one of these
VALIDATION_NAMES = ("validation", "dev", "valid")


def load(data_dir: Path | None, **settings: Any) -> Splits:
    columns = chosen_columns(settings)
    if name := settings.get("dataset_name"):
        splits = _hub_splits(name, settings.get("dataset_config_name"), columns)
    elif name := settings.get("train_file"):
        splits = {"train": read_pairs(find_file(name, data_dir), columns)}
    elif "train_dataset" in settings:
        splits = {"train": row_examples("train_dataset", settings["train_dataset"], columns)}
    else:
        raise InputError("There is no training data. Give --task, --train_file or --dataset_name.")
    note_conflicts(splits["train"], settings.get("unordered", False))
    return splits


OPTIONS = (*TRAINING_DATA, "dataset_config_name", "unordered", *COLUMN_SETTINGS)
TASK = Task(load, options=OPTIONS, is_plain_text=True)


def chosen_columns(settings: Mapping[str, Any]) -> Columns:
    return Columns(*map(settings.get, COLUMN_SETTINGS))


def find_file(name: str | Path, folder: Path | None) -> Path:
    """A relative path is also looked for in the data folder, plain or gzipped."""
    paths = [Path(name).expanduser(), *([folder / name, folder / f"{name}.gz"] if folder else [])]
    return next((path for path in paths if files_of(path)[0].exists()), paths[0])


def row_examples(origin: str, rows: Rows, columns: Columns) -> list[Example]:
    return table_examples(rows_table(origin, rows), columns)


def _hub_splits(name: str, config: str | None, columns: Columns) -> Splits:
    import datasets  # training on tasks and files works without it

    try:
        builder = datasets.load_dataset_builder(str(name), config)
        # Where no types are declared the library guesses them, and `007` becomes 7.
        if is_untyped := builder.name in ("csv", "json") and builder.info.features is None:
            loaded = datasets.DownloadManager().download(dict(builder.config.data_files))
        else:
            loaded = datasets.load_dataset(str(name), config)
    except Exception as error:  # the library's errors share no base class
        reason = " ".join(str(error.__cause__ or error).split())
        raise InputError(f"Cannot load the dataset {name}: {reason}") from error
    parts = {str(split): part for split, part in loaded.items()}
    if "train" not in parts:
        raise InputError(f"The dataset {name} has no train split; it has {', '.join(parts)}.")
    validation = next(filter(parts.__contains__, VALIDATION_NAMES), None)
    splits = {}
    for found in sorted(parts, key=lambda n: (n != "train", n != validation, n != "test")):
        split, part = "validation" if found == validation else found, parts[found]
        try:
            if is_untyped:
                splits[split] = [row for file in part for row in read_pairs(Path(file), columns)]
            else:
                splits[split] = row_examples(f"{name}, split {found}", part, columns)
        except InputError as error:
            if split in ("train", "validation", "test"):
                raise
            logger.warning("Not scoring the split %s. %s", found, error)
    return splits
