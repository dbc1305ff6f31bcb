"""Writing examples with their streams, in a form that reads back the same."""

import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path

from ...models.errors import InputError
from ..examples import Example
from ..writing import write_text
from .cells import written_cell
from .formats import TABLE_SUFFIXES

TEXTS = ("source", "target", "case")
UNWRITTEN = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".parquet", ".xlsx", ".xls")


def write_pairs(path: Path, examples: Sequence[Example]) -> None:
    """CSV or TSV if the name says so, and otherwise JSON Lines."""
    rows, suffix = [example.to_row() for example in examples], path.suffix.lower()
    if suffix in UNWRITTEN:
        raise InputError(f"Cannot write {suffix} files. Name a .jsonl, .csv or .tsv file.")
    if suffix not in TABLE_SUFFIXES:
        write_text(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
        return
    if any("grid" in row for row in rows):
        raise InputError("A table cannot hold these examples' grids. Name a .jsonl file.")
    text, names = io.StringIO(), list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.DictWriter(text, names, delimiter=TABLE_SUFFIXES[suffix], lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: written_cell(row[name], name in TEXTS) for name in row} for row in rows)
    write_text(path, text.getvalue())
