"""Telling a file's format from its content, and turning its rows into examples or commands."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...models.errors import InputError
from ..examples import Example
from ..text import decode_text, numbered_lines, read_bytes, read_text
from .cells import cell_case, cell_tokens, cell_values, cell_words
from .columns import Columns, note_unused
from .delimited import read_delimited
from .records import read_json_table, read_parquet
from .table import Row, Table

WORDS = r"\S(?:(?!\bOUT:).)*?"
SCAN_LINE = re.compile(rf"IN:\s*(?P<source>{WORDS})(?:\s+OUT:\s*(?P<target>{WORDS}))?")
JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[{\["])')
PACKED = re.compile(r"\.(gz|bz2|xz|zst)$")
PARQUET_MAGIC = b"PAR1"
WORKBOOK_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
TABLE_SUFFIXES = {".csv": ",", ".tsv": "\t"}
# How a cell is read and what an error calls it, for any key of a row but a stream's.
READERS = {
    "source": (cell_words, "the command"),
    "target": (cell_tokens, "the target"),
    "case": (cell_case, "the case"),
}


def read_pairs(path: Path, columns: Columns | None = None) -> list[Example]:
    columns = columns or Columns()
    return table_examples(_read_table(path, columns, plain_lines=False), columns)


def read_scan_lines(path: Path) -> list[Example]:
    """Pairs written as `IN: jump twice OUT: I_JUMP I_JUMP`."""
    return table_examples(_scan_table(str(path), read_text(path)), Columns())


def read_cases(path: Path) -> list[Example]:
    """A benchmark's TSV of commands, targets and cases, which has no header."""
    columns = Columns("1", "2", "3")
    table = read_delimited(str(path), read_text(path), columns, "\t")
    if short := [row.place for row in table.rows if len(row.cells) < 3]:
        raise InputError(f"{path}, {short[0]}: expected a sentence, its logical form and its case.")
    # A plain `str`, as a benchmark's cases are part of its hash.
    return [replace(row, case=str(row.case)) for row in table_examples(table, columns)]


def read_commands(path: Path, column: str | None = None) -> list[list[str]]:
    """The commands of a file of pairs, or of a text file that has one a line."""
    columns = Columns(source=column)
    table = _read_table(path, columns, plain_lines=column is None)
    if not table.rows:
        raise InputError(f"{path} holds no commands.")
    name = columns.find("source", table)
    if not table.has_header:
        note_unused(table, [name])
    return [_read_cell(table, row, "source", name) for row in table.rows]


def table_examples(table: Table, columns: Columns) -> list[Example]:
    if not table.rows:
        raise InputError(f"{table.origin} holds no pairs.")
    assigned, examples = columns.assign(table), []
    for row in table.rows:
        cells = {key: _read_cell(table, row, key, name) for key, name in assigned.items()}
        try:
            examples.append(Example.from_row(cells).checked())
        except InputError as error:
            raise InputError(f"{table.origin}, {row.place}: {error}") from None
    return examples


def _read_cell(table: Table, row: Row, key: str, name: str) -> Any:
    read, title = READERS.get(key, (cell_values, name))
    try:
        return read(row.cells.get(name))
    except InputError as error:
        raise InputError(f"{table.origin}, {row.place}: {title} {error}.") from None


def _read_table(path: Path, columns: Columns, plain_lines: bool) -> Table:
    """With `plain_lines`, only tabs, a header or the file's name make a text into columns."""
    origin, data = str(path), read_bytes(path)
    if data.startswith(PARQUET_MAGIC) and b"\0" in data:
        return read_parquet(origin, data)
    if data.startswith(WORKBOOK_MAGICS):
        raise InputError(
            f"{path} is a workbook or an archive. Save the sheet as CSV, or unpack it."
        )

    text, suffix = decode_text(data, path), Path(PACKED.sub("", path.name.lower())).suffix
    start = [line.strip() for line in text[:20_000].split("\n") if line.strip()]
    if start and 2 * sum(line.startswith("IN:") for line in start) >= len(start):
        return _scan_table(origin, text)
    if suffix not in TABLE_SUFFIXES and (JSON_START.match(text) or (start and "json" in suffix)):
        return read_json_table(origin, text, is_lines=suffix in (".jsonl", ".ndjson"))
    if plain_lines and suffix not in TABLE_SUFFIXES and not _has_columns(start, columns):
        rows = [Row(f"line {n}", {"1": _command_of(s)}) for n, s in numbered_lines(text).items()]
        return Table(origin, rows, has_header=False)
    return read_delimited(origin, text, columns, default=TABLE_SUFFIXES.get(suffix, "\t"))


def _has_columns(lines: list[str], columns: Columns) -> bool:
    cells = re.split("[,;|]", lines[0].replace('"', "")) if lines else []
    has_header = len(cells) > 1 and columns.is_header(cells)
    return has_header or 2 * sum("\t" in line for line in lines) > len(lines)


def _command_of(line: str) -> str:
    return match["source"] if (match := SCAN_LINE.fullmatch(line)) else line


def _scan_table(origin: str, text: str) -> Table:
    rows = []
    for number, line in numbered_lines(text).items():
        place = f"line {number}"
        if not (match := SCAN_LINE.fullmatch(line)):
            raise InputError(f"{origin}, {place}: expected 'IN: ... OUT: ...', not {line[:60]!r}.")
        rows.append(Row(place, match.groupdict()))
    return Table(origin, rows)
