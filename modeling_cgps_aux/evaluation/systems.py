"""The outputs of any system, from a file, from Python or from one of our models."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..data.examples import Example
from ..data.files import Columns
from ..data.files.cells import cell_tokens
from ..data.files.formats import PACKED, read_table
from ..data.files.table import Table, column_key
from ..data.text import decode_text, json_or_none, read_bytes
from ..models.errors import InputError
from .overlap import written

TABLES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx")
# What the column of outputs may be called, the plainest first.
NAMES = (
    *("prediction", "predictions", "predicted", "pred", "hypothesis", "generated_text"),
    *("output", "outputs", "completion", "response", "text"),
)
KEPT = ("source", "confidence", "truncated", "error", "warning")
FORMULA_GUARD = re.compile(r"^'(?=[-=+@])")


@dataclass
class Output:
    words: list[str]
    source: str | None = None  # where the system says what it answered
    confidence: float | None = None
    truncated: bool = False
    error: str | None = None
    warning: str | None = None
    correct: bool | None = None  # where a model has been scored on its own tokens

    @classmethod
    def of(cls, given: Any) -> "Output":
        """From a text, a list of tokens, or a record like those of `predict --format jsonl`."""
        if not isinstance(given, Mapping):
            return cls(cell_tokens(given))
        if not given.get("error") and not given.keys() & NAMES:
            raise InputError("has no field named prediction")
        cell = next((given[name] for name in NAMES if name in given), None)
        words = cell_tokens(cell)
        if isinstance(cell, list) and given.get("text") and not any(" " in w for w in words):
            words = cell_tokens(given["text"])  # spaced as it was written
        return cls(
            words,
            " ".join(cell_tokens(given.get("source"))) or None,
            _confidence(given.get("confidence")),
            str(given.get("truncated")).casefold() == "true",
            given.get("error") or None,
            given.get("warning") or None,
        )


def _confidence(cell: Any) -> float | None:
    if cell is None or cell == "":
        return None
    try:
        if 0 <= (value := float(cell)) <= 1:
            return value
    except (TypeError, ValueError):
        pass
    raise InputError(f"has the confidence {str(cell)[:20]!r}, which is not from 0 to 1")


def outputs_of(origin: object, rows: Iterable[Any], test: Sequence[Example]) -> list[Output]:
    """One output for each test row, in its order."""
    outputs = []
    for number, row in enumerate(rows, start=1):
        try:
            outputs.append(Output.of(row))
        except InputError as error:
            raise InputError(f"{origin}: prediction {number} {error}.") from None
    if len(outputs) != len(test):
        raise InputError(
            f"{origin} has {len(outputs):,} predictions, and the test has {len(test):,} rows."
        )
    for number, (output, row) in enumerate(zip(outputs, test, strict=True), start=1):
        if output.source and _letters(output.source) != _letters(source := written(row.source)):
            raise InputError(
                f"{origin}: prediction {number} answers {output.source[:60]!r}, and that test row "
                f"is {source[:60]!r}. Give them in the test's order."
            )
    return outputs


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def read_outputs(path: Path, test: Sequence[Example], column: str | None = None) -> list[Output]:
    """A table, or a text file with one output a line. A blank line is an empty output."""
    suffix = Path(PACKED.sub("", path.name.lower().partition("#")[0])).suffix
    if suffix not in TABLES and not column:
        lines = decode_text(read_bytes(path), path).removesuffix("\n").split("\n")
        while len(lines) > len(test) and not lines[-1].strip():
            lines.pop()
        first = json_or_none(lines[0])
        if not (isinstance(first, dict) and first.keys() & {"prediction", "error"}):
            return outputs_of(path, lines if lines != [""] else [], test)
    table = _read_table(path, column, suffix)
    name = Columns(target=column).find("target", table) if column else _find_column(table)
    cells = {row.place: _record(row.cells, name) for row in table.rows}
    if len(table.names) == 1 and len(cells) + len(table.blanks) == len(test):
        cells |= {place: {"prediction": ""} for place in table.blanks}
    places = sorted(cells, key=lambda place: int(place.split()[-1]))
    return outputs_of(path, map(cells.get, places), test)


def _read_table(path: Path, column: str | None, suffix: str) -> Table:
    """The reader knows a header by the names that it is given."""
    if not column and suffix in (".csv", ".tsv"):
        header = decode_text(read_bytes(path), path).lstrip().partition("\n")[0]
        keys = {column_key(cell.strip('" ')) for cell in re.split("[,;|\t]", header)}
        column = next((name for name in (*NAMES, "target") if name in keys), None)
    return read_table(path, Columns(target=column or NAMES[0]))


def _find_column(table: Table) -> str:
    names = table.names
    if found := [name for name in NAMES if name in names]:
        return found[0]
    if {*names} - {*KEPT} == {"target"}:  # beside another column, it may be the gold one
        return "target"
    if len(names) <= 1 or "error" in names:
        return names[0] if len(names) == 1 else NAMES[0]
    raise InputError(
        f"{table.origin} has no column that is plainly the prediction; its columns are "
        f"{', '.join(map(repr, names[:30]))}. Name one with --prediction_column."
    )


def _record(cells: Mapping[str, Any], name: str) -> dict[str, Any]:
    record = {key: cells.get(key) for key in (*KEPT, *["text"] * (name == NAMES[0]))}
    cell = cells.get(name)
    return record | {"prediction": FORMULA_GUARD.sub("", cell) if type(cell) is str else cell}
