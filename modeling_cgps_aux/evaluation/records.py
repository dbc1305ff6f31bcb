"""Writing each prediction with its verdict."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..data.examples import AUX_PREFIX
from ..data.files.formats import TABLE_SUFFIXES
from ..data.files.writing import UNWRITTEN
from ..data.writing import write_text
from ..markup import spreadsheet
from ..models.errors import InputError
from .overlap import written


def check_records_name(path: Path) -> None:
    if (suffix := path.suffix.lower()) in UNWRITTEN:
        raise InputError(f"Cannot write {suffix} files. Name a .jsonl, .csv or .tsv file.")


def write_records(path: Path, records: Sequence[Mapping[str, Any]]) -> None:
    """CSV or TSV if the name says so, and otherwise JSON Lines."""
    if (delimiter := TABLE_SUFFIXES.get(path.suffix.lower())) is None:
        write_text(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in records))
        return
    rows = list(map(_cells, records))
    names = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.DictWriter(text := io.StringIO(), names, delimiter=delimiter, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_text(path, text.getvalue())


def _cells(record: Mapping[str, Any]) -> dict[str, str]:
    cells = {k: v for k, v in record.items() if k not in ("aux", "text")}
    if "target" in record:
        cells |= {"prediction": record.get("text", ""), "target": written(record["target"])}
    for name, values in record.get("aux", {}).items():
        cells[AUX_PREFIX + name] = " ".join(map(str, values))
    return {
        name: spreadsheet(cell) if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)
        for name, cell in cells.items()
        if cell is not None
    }
