"""Splitting a user's tables, whose rows go back to them as they were written."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data.examples import Example, Rows, rows_of
from ..data.files import Columns, table_examples
from ..data.files.cells import written_cell
from ..data.files.columns import USUAL_NAMES
from ..data.files.records import numbered_table
from ..data.files.table import Row, Table, column_key
from ..data.spelling import as_written
from ..data.writing import write_text
from ..models.errors import InputError, unknown
from .methods import Recipe, split_rows
from .structure import in_tokens
from .summary import summarize

if TYPE_CHECKING:
    from datasets import DatasetDict


@dataclass
class Sheet:
    """A table's pairs, beside its rows with the main columns under their usual names."""

    examples: list[Example]
    rows: list[dict[str, Any]]

    @classmethod
    def of(cls, table: Table, columns: Columns) -> "Sheet":
        if not table.rows:
            raise InputError(f"{table.origin} holds no pairs.")
        used = {side: columns.find(side, table) for side in ("source", "target")}
        if columns.case or "case" in set(table.names) - {*used.values()}:
            used["case"] = columns.find("case", table) if columns.case else "case"
        narrow = [Row(r.place, {n: r.cells.get(n) for n in used.values()}) for r in table.rows]
        examples = table_examples(Table(table.origin, narrow, table.has_header), Columns(**used))

        # Another column named `input` would leave a reader in doubt as to the source.
        taken = {*used, *USUAL_NAMES["source"], *USUAL_NAMES["target"]}
        names = used | {
            f"column_{name}" if name in taken or not table.has_header else name: name
            for name in table.names
            if name not in used.values()
        }
        rows = [{new: row.cells.get(old) for new, old in names.items()} for row in table.rows]
        return cls(examples, rows)

    @classmethod
    def of_rows(cls, origin: str, rows: Rows, columns: Columns) -> "Sheet":
        if isinstance(rows, (str, Path, Mapping)):
            raise InputError(
                f"{origin} takes a Dataset, a DataFrame or a list of rows, not a "
                f"{type(rows).__name__}."
            )
        records = (row.to_row() if isinstance(row, Example) else row for row in rows_of(rows))
        return cls.of(numbered_table(origin, records), columns)

    def column(self, name: str) -> list[Any]:
        for key in (f"column_{column_key(name)}", column_key(name)):
            if key in self.rows[0]:
                return [row[key] for row in self.rows]
        raise unknown("column", name, self.rows[0])


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]], names: Sequence[str]) -> None:
    def text(name: str, cell: Any) -> str:
        if cell is None or isinstance(cell, str):
            return cell or ""
        if isinstance(cell, (list, tuple)) and name in ("source", "target"):
            return written_cell(cell, brackets_are_text=True)
        return json.dumps(cell, ensure_ascii=False) if isinstance(cell, (list, dict)) else str(cell)

    writer = csv.writer(table := io.StringIO(), delimiter="\t", lineterminator="\n")
    writer.writerow(names)
    writer.writerows([text(name, row.get(name)) for name in names] for row in rows)
    write_text(path, table.getvalue())


def split_dataset(
    dataset: Rows,
    by: str = "compound",
    *,
    source_column: str | None = None,
    target_column: str | None = None,
    **options: Any,
) -> "DatasetDict":
    """Divide a `Dataset`, a DataFrame or a list of rows. The keywords are those of `cgps split`."""
    from datasets import Dataset, DatasetDict  # the command works without it

    recipe = Recipe(by, **options)
    if not isinstance(dataset, (Dataset, str, Path, Mapping)):
        dataset = [row.to_row() if isinstance(row, Example) else row for row in rows_of(dataset)]
    rows = dataset.with_format(None) if isinstance(dataset, Dataset) else dataset
    sheet = Sheet.of_rows("split_dataset", rows, Columns(source_column, target_column))
    parts = split_rows(in_tokens(sheet.examples), recipe)
    if not isinstance(dataset, Dataset):
        records: list[Any] = list(dataset)
        records = records if isinstance(records[0], Mapping) else sheet.rows
        names = dict.fromkeys(name for row in records for name in row)
        dataset = Dataset.from_dict({name: [row.get(name) for row in records] for name in names})
    whole: Any = dataset
    return DatasetDict({name: whole.select(kept) for name, kept in parts.items()})


def describe_split(
    splits: Mapping[str, Rows], source_column: str | None = None, target_column: str | None = None
) -> dict[str, Any]:
    """The sizes, divergences, lengths and unseen words of a `DatasetDict`, as in `split.json`."""
    if not isinstance(splits, Mapping) or "train" not in splits or len(splits) < 2:
        raise InputError("describe_split takes a part named train, and at least one other.")
    columns = Columns(source_column, target_column)
    parts = {name: Sheet.of_rows(name, rows, columns).examples for name, rows in splits.items()}
    return summarize(as_written(parts)[0])
