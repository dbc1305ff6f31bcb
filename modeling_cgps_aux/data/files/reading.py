"""Turning a file's rows into examples or commands."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...models.errors import InputError
from ..examples import Example
from ..text import read_text
from .cells import (
    as_list,
    cell_case,
    cell_tokens,
    cell_values,
    cell_words,
    is_written_list,
    spells_list,
)
from .columns import Columns, note_unused
from .delimited import read_delimited
from .formats import read_table, scan_table
from .table import INVISIBLE, Table

logger = logging.getLogger(__name__)

# How a cell is read and what an error calls it, for any key of a row but a stream's.
READERS = {
    "source": (cell_words, "the command"),
    "target": (cell_tokens, "the target"),
    "case": (cell_case, "the case"),
}


def read_pairs(path: Path, columns: Columns | None = None) -> list[Example]:
    columns = columns or Columns()
    return table_examples(read_table(path, columns), columns)


def read_scan_lines(path: Path) -> list[Example]:
    """Pairs written as `IN: jump twice OUT: I_JUMP I_JUMP`."""
    return table_examples(scan_table(str(path), read_text(path)), Columns())


def read_cases(path: Path) -> list[Example]:
    """A benchmark's TSV of commands, targets and cases, which has no header."""
    columns = Columns("1", "2", "3")
    table = read_delimited(str(path), read_text(path), columns, "\t")
    if short := [row.place for row in table.rows if len(row.cells) < 3]:
        raise InputError(f"{path}, {short[0]}: expected a sentence, its logical form and its case.")
    # A plain `str`, as a benchmark's cases are part of its hash.
    return [replace(row, case=str(row.case)) for row in table_examples(table, columns)]


def read_commands(path: Path, column: str | None = None) -> dict[str, list[str] | None]:
    """Each row's place -> its command, or None if it is blank. A text file has one a line."""
    columns = Columns(source=column)
    table = read_table(path, columns, plain_lines=column is None)
    if not table.rows:
        raise InputError(f"{path} holds no commands.")
    name = columns.find("source", table)
    if not table.has_header:
        note_unused(table, [name])
    commands = _read_column(table, "source", name, _is_tokenised(table, name))
    found = dict(zip((row.place for row in table.rows), commands, strict=True))
    places = sorted([*found, *table.blanks], key=lambda place: int(place.split()[-1]))
    return {place: found.get(place) for place in places}


def table_examples(table: Table, columns: Columns) -> list[Example]:
    if not table.rows:
        raise InputError(f"{table.origin} holds no pairs.")
    assigned, examples = columns.assign(table), []
    is_tokenised = _is_tokenised(table, assigned["source"])
    read = [_read_column(table, key, name, is_tokenised) for key, name in assigned.items()]
    for row, *cells in zip(table.rows, *read, strict=True):
        try:
            examples.append(Example.from_row(dict(zip(assigned, cells, strict=True))).checked())
        except InputError as error:
            raise InputError(f"{table.origin}, {row.place}: {error}") from None
    return examples


def _is_tokenised(table: Table, source: str) -> bool:
    """Whether every command is a list, as when pandas saves columns of tokens."""
    return all(spells_list(row.cells.get(source)) for row in table.rows)


def _read_column(table: Table, key: str, name: str, is_tokenised: bool) -> list[Any]:
    """A cell that spells a list is text, unless the table is tokenised or is one that we wrote."""
    read, title = READERS.get(key, (cell_values, name))
    cells: list[Any] = [row.cells.get(name) for row in table.rows]
    lists = [cell for cell in cells if spells_list(cell)] if key in READERS else []
    is_ours = name == key and not table.is_typed and all(map(is_written_list, lists))
    has_lists = bool(lists) and (is_tokenised or is_ours)
    if has_lists:
        logger.warning("%s: reading a cell such as %s as tokens.", table.origin, lists[0][:40])
    elif len(lists) == len(cells) and not table.is_typed:
        message = "%s: reading a cell such as %s as text. For a list of tokens, use JSON Lines."
        logger.warning(message, table.origin, lists[0][:40])
    _note_invisible(table, cells, title)
    values = []
    for row, cell in zip(table.rows, cells, strict=True):
        try:
            values.append(read(as_list(cell) if has_lists else cell))
        except InputError as error:
            raise InputError(f"{table.origin}, {row.place}: {title} {error}.") from None
    return values


def _note_invisible(table: Table, cells: list[Any], title: str) -> None:
    for row, cell in zip(table.rows, cells, strict=True):
        items = cell if isinstance(cell, (list, tuple)) else [cell]
        text = " ".join(item for item in items if isinstance(item, str))
        if not text.isprintable() and (mark := INVISIBLE.search(text)):
            message = "%s, %s: %s holds the invisible U+%04X. All such marks are left out."
            logger.warning(message, table.origin, row.place, title, ord(mark[0][0]))
            return
