"""A user's own data: files, a Hub dataset, or rows given from Python."""

from collections.abc import Mapping
from pathlib import Path

from ..data.examples import Example, Rows, Splits
from ..data.files import Columns, read_pairs, table_examples
from ..data.files.records import numbered_table
from ..models.errors import InputError
from .registry import data_folder
from .world import World

HUB_SPLITS = {"train": ("train",), "validation": ("validation", "dev", "valid"), "test": ("test",)}


def find_file(name: str | Path, data_dir: str | None) -> Path:
    """A relative path is also looked for in the data folder, plain or gzipped."""
    paths = [Path(name).expanduser()]
    if not paths[0].exists() and (folder := data_folder(data_dir)):
        paths += [folder / name, folder / f"{name}.gz"]
    return next(filter(Path.exists, paths), paths[0])


def file_examples(name: str | Path, columns: Columns, data_dir: str | None = None) -> list[Example]:
    return read_pairs(find_file(name, data_dir), columns)


def world_splits(world: World | None, name: str | Path, data_dir: str | None) -> Splits:
    """The splits of a file in a grounded task's own format."""
    if world is None or world.read is None:
        raise InputError(f"The task has no reader for {name}, and a file of pairs has no grids.")
    return world.read(find_file(name, data_dir))


def row_examples(origin: str, rows: Rows, columns: Columns) -> list[Example]:
    if isinstance(rows, (str, Path, Mapping)) or hasattr(rows, "iloc"):
        raise InputError(
            f"{origin} takes a Dataset or a list of rows, not a {type(rows).__name__}."
        )
    records = (row.to_row() if isinstance(row, Example) else row for row in rows)
    return table_examples(numbered_table(origin, records), columns)


def hub_splits(name: str, config: str | None, columns: Columns) -> Splits:
    import datasets  # training on tasks and files works without it

    try:
        loaded = datasets.load_dataset(name, config)
    except Exception as error:  # the library's errors share no base class
        reason = " ".join(str(error.__cause__ or error).split())
        raise InputError(f"Cannot load the dataset {name}: {reason}") from error
    if "train" not in loaded:
        raise InputError(f"The dataset {name} has no train split; it has {', '.join(loaded)}.")
    return {
        split: row_examples(f"{name}, split {found}", loaded[found], columns)
        for split, names in HUB_SPLITS.items()
        if (found := next(filter(loaded.__contains__, names), None))
    }
