"""A user's own data: files, a Hub dataset, or rows given from Python."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..data.examples import Example, Rows, Splits, rows_of
from ..data.files import read_pairs, table_examples
from ..data.formats import numbered_table
from ..data.paths import files_of
from ..data.tables import Columns
from ..models.validation import InputError
from .task import Task

logger = logging.getLogger(__name__)

COLUMN_SETTINGS = ("source_column", "target_column", "case_column")
TRAINING_DATA = ("train_file", "train_dataset", "dataset_name")  # a run takes one of these
VALIDATION_NAMES = ("validation", "dev", "valid")


def load(data_dir: Path | None, **settings: Any) -> Splits:
    columns = chosen_columns(settings)
    if name := settings.get("dataset_name"):
        return _hub_splits(name, settings.get("dataset_config_name"), columns)
    if name := settings.get("train_file"):
        return {"train": read_pairs(find_file(name, data_dir), columns)}
    if "train_dataset" in settings:
        return {"train": row_examples("train_dataset", settings["train_dataset"], columns)}
    raise InputError("There is no training data. Give --task, --train_file or --dataset_name.")


TASK = Task(
    load, options=(*TRAINING_DATA, "dataset_config_name", *COLUMN_SETTINGS), is_plain_text=True
)


def chosen_columns(settings: Mapping[str, Any]) -> Columns:
    return Columns(*map(settings.get, COLUMN_SETTINGS))


def find_file(name: str | Path, folder: Path | None) -> Path:
    """A relative path is also looked for in the data folder, plain or gzipped."""
    paths = [Path(name).expanduser(), *([folder / name, folder / f"{name}.gz"] if folder else [])]
    return next((path for path in paths if files_of(path)[0].exists()), paths[0])


def row_examples(origin: str, rows: Rows, columns: Columns) -> list[Example]:
    if isinstance(rows, (str, Path, Mapping)):
        raise InputError(
            f"{origin} takes a Dataset, a DataFrame or a list of rows, not a {type(rows).__name__}."
        )
    records = (row.to_written_row() if isinstance(row, Example) else row for row in rows_of(rows))
    return table_examples(numbered_table(origin, records), columns)


def _hub_splits(name: str, config: str | None, columns: Columns) -> Splits:
    import datasets  # training on tasks and files works without it

    try:
        loaded = datasets.load_dataset(name, config)
    except Exception as error:  # the library's errors share no base class
        reason = " ".join(str(error.__cause__ or error).split())
        raise InputError(f"Cannot load the dataset {name}: {reason}") from error
    if "train" not in loaded:
        raise InputError(f"The dataset {name} has no train split; it has {', '.join(loaded)}.")
    validation = next(filter(loaded.__contains__, VALIDATION_NAMES), None)
    splits = {}
    for found in sorted(loaded, key=lambda n: (n != "train", n != validation, n != "test")):
        split = "validation" if found == validation else found
        try:
            splits[split] = row_examples(f"{name}, split {found}", loaded[found], columns)
        except InputError as error:
            if split in ("train", "validation", "test"):
                raise
            logger.warning("Not scoring the split %s. %s", found, error)
    return splits
