"""The outputs of any system, read, judged against a test, and written with their verdicts."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ..data.examples import AUX_PREFIX, Example
from ..data.files import UNWRITTEN, cell_tokens
from ..data.formats import PACKED, TABLE_SUFFIXES, read_table
from ..data.paths import write_text
from ..data.spelling import TextStyle, as_written
from ..data.tables import Columns, Table, column_key
from ..data.text import decode_text, json_or_none, read_bytes
from ..induction.compounds import MARKS
from ..markup import spreadsheet
from ..models.validation import InputError
from .overlap import written
from .scores import row_scores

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


Edit = tuple[bool, Sequence[str], Sequence[str]]  # whether they differ, the target's, the output's


@dataclass
class Judged:
    name: str
    outputs: list[Output]
    tokens: list[list[str]]
    right: np.ndarray

    def scores(self, test: Sequence[Example]) -> dict[str, float]:
        """Under the names that a model's have. With no vocabulary, no target is outside it."""
        return row_scores(self.right.tolist(), self.outputs, test)  # type: ignore[arg-type]

    def records(self, test: Sequence[Example]) -> list[dict[str, Any]]:
        return [
            {"source": written(row.source), "prediction": tokens, "text": " ".join(output.words)}
            | {k: v for k in ("confidence", "truncated", "error") if (v := getattr(output, k))}
            | {"target": row.target, "correct": bool(right)}
            for row, output, tokens, right in zip(
                test, self.outputs, self.tokens, self.right, strict=True
            )
        ]


@dataclass
class Trial:
    test: list[Example]
    train: list[Example]  # empty if they are not known
    systems: list[Judged]

    @classmethod
    def of(
        cls, test: list[Example], outputs: Mapping[str, list[Output]], train: list[Example]
    ) -> "Trial":
        splits, style = as_written({"train": train, "test": test} if train else {"train": test})
        test, train = splits.get("test", splits["train"]), splits["train"] if train else []
        respell = _Respelling(style, {t for row in chain(train, test) for t in row.target})
        systems = []
        for name, own in outputs.items():
            tokens = [respell(output.words) for output in own]
            right = [
                not (output.truncated or output.error) and found == list(row.target)
                if output.correct is None
                else output.correct
                for output, found, row in zip(own, tokens, test, strict=True)
            ]
            systems.append(Judged(name, own, tokens, np.array(right)))
        return cls(test, train, systems)


class _Respelling:
    """Splits an output as the targets are, so that a space beside a bracket is no mistake."""

    def __init__(self, style: TextStyle | None, vocabulary: set[str]) -> None:
        self.style, self.vocabulary = style, vocabulary
        marks = "".join(sorted(vocabulary & {*MARKS, "=", ";"}))
        self.marks = re.compile(f"([{re.escape(marks)}])") if marks else None

    def __call__(self, words: list[str]) -> list[str]:
        if self.style and words:
            return list(self.style.target(words))
        return [token for word in words for token in self._parts(word) if token]

    def _parts(self, word: str) -> list[str]:
        return [word] if word in self.vocabulary or not self.marks else self.marks.split(word)


def edits(target: Sequence[str], output: Sequence[str]) -> list[Edit]:
    """Both sequences in aligned stretches, alike and unlike in turn."""
    matcher = SequenceMatcher(None, target, output)
    return [(tag != "equal", target[a:b], output[c:d]) for tag, a, b, c, d in matcher.get_opcodes()]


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
