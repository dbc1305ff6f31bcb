"""Files of pairs and of commands, as people save them."""

import ast
import csv
import io
import json
import logging
import re
import unicodedata
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..markup import spreadsheet
from ..models.shared import Value
from ..models.validation import InputError
from .examples import Example, as_tokens
from .formats import TABLE_SUFFIXES, read_delimited, read_table, scan_table
from .paths import write_text
from .tables import INVISIBLE, Columns, Table, Unreadable, note_unused
from .text import json_or_none, read_text

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# How JSON, pandas and NumPy write a list into a cell.
QUOTED_LIST = re.compile(rf"\[\s*(?:(?:{QUOTED})[\s,]*)+\]")
NUMBER_LIST = re.compile(r"\[([\d\s,-]*)\]")
WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # so "007" stays text


def cell_tokens(cell: Any) -> list[str]:
    """Text is split at white space. The items of a list are tokens as they are."""
    if cell is None:
        return []
    if not isinstance(cell, (list, tuple)):
        return as_tokens(_text(cell))
    tokens = [" ".join(_text(item).split()) for item in cell]
    if not all(tokens):
        raise InputError("has an empty token")
    return tokens


def cell_words(cell: Any) -> list[str]:
    """A command is typed as text at prediction time, so its words cannot hold spaces."""
    words = cell_tokens(cell)
    return words if isinstance(cell, str) else " ".join(words).split()


def cell_case(cell: Any) -> str | None:
    words = [] if cell is None else cell_words(cell if isinstance(cell, (str, list)) else str(cell))
    return " ".join(words) or None


def cell_values(cell: Any) -> list[Value] | None:
    if isinstance(cell, str) and (numbers := NUMBER_LIST.fullmatch(cell.strip())):
        cell = numbers[1].replace(",", " ")
    tokens = cell_tokens(as_list(cell))
    return [int(t) if WHOLE_NUMBER.fullmatch(t) else t for t in tokens] or None


def spells_list(cell: Any) -> bool:
    return isinstance(cell, str) and QUOTED_LIST.fullmatch(cell.strip()) is not None


def as_list(cell: Any) -> Any:
    """The list that a cell spells, or else the cell."""
    return [_unquote(item) for item in re.findall(QUOTED, cell)] if spells_list(cell) else cell


def written_cell(items: Sequence[Value], brackets_are_text: bool) -> str:
    """Plain text, or a list where that would split otherwise or be a spreadsheet's formula."""
    tokens = items.split() if isinstance(items, str) else [str(item) for item in items]
    text = " ".join(tokens)
    is_list = spells_list(text) if brackets_are_text else text.startswith("[")
    is_plain = not is_list and text.split() == tokens and spreadsheet(text) == text
    return text if is_plain else json.dumps(tokens, ensure_ascii=False)


def is_written_list(cell: str) -> bool:
    """Whether `written_cell` would give this list, and no plain text, for its items."""
    return isinstance(items := json_or_none(cell), list) and written_cell(items, False) == cell


def _text(item: Any) -> str:
    if isinstance(item, Unreadable):
        raise InputError(item)
    if isinstance(item, bool) or not isinstance(item, (str, int)):
        raise InputError(f"holds {str(item)[:40]}, which is neither text nor a list of tokens")
    if (text := str(item)).isascii() and text.isprintable():
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError("holds half of a character's escape code") from None
    return unicodedata.normalize("NFC", INVISIBLE.sub("", text))  # macOS spells accents apart


def _unquote(item: str) -> str:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a backslash that starts no escape stays as it is
            return ast.literal_eval(item)
    except (SyntaxError, ValueError):
        raise InputError(f"holds {item[:40]}, which has a broken escape code") from None


logger = logging.getLogger(__name__)

# How a cell is read and what an error calls it, for any key of a row but a stream's.
READERS = {
    "source": (cell_words, "the command"),
    "target": (cell_tokens, "the target"),
    "case": (cell_case, "the case"),
    "tokens_of_source": (cell_tokens, "tokens_of_source"),
    "tokens_of_target": (cell_tokens, "tokens_of_target"),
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
    return table_examples(table, columns)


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
