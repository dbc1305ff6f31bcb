"""Pairs and commands: reading them out of a table, and writing them so that they read back."""

import ast
import csv
import io
import json
import logging
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..models.programs import matches
from ..models.shared import Value
from ..models.validation import InputError
from .examples import AUX_PREFIX, SIDES, TOKENS_PREFIX, Example, as_tokens, request_key
from .formats import FORMULA, TABLE_SUFFIXES, read_delimited, read_table, scan_table
from .paths import write_text
from .tables import INVISIBLE, Columns, JSONText, Table, Unreadable, json_cell
from .text import read_text

logger = logging.getLogger(__name__)

VALUE_COLUMNS = ("slot", "phrase", "value")

STREAM = re.compile(r"aux[_ -](.+)")
QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# How JSON, pandas and NumPy write a list into a cell.
QUOTED_LIST = re.compile(rf"\[\s*(?:(?:{QUOTED})[\s,]*)+\]")
NUMBER_LIST = re.compile(r"\[([\d\s,-]*)\]")
WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # so "007" stays text
UNWRITTEN = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".parquet", ".xlsx", ".xls")
CONFLICTS_SHOWN = 5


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


def read_commands(
    path: Path, column: str | None = None, encoding: str | None = None
) -> dict[str, list[str] | None]:
    """Each row's place -> its command, or None if it is blank. A text file has one a line."""
    columns = Columns(source=column, encoding=encoding)
    table = read_table(path, columns, plain_lines=column is None)
    if not table.rows:
        raise InputError(f"{path} holds no commands.")
    name = columns.find("source", table)
    if not table.has_header:
        _note_unused(table, [name])
    commands = _read_columns(table, {"source": name})["source"]
    found = dict(zip((row.place for row in table.rows), commands, strict=True))
    places = sorted([*found, *table.blanks], key=lambda place: int(place.split()[-1]))
    return {place: found.get(place) for place in places}


def read_values(path: Path) -> list[list[str]]:
    """The rows of a list of values: a slot, a phrase, and the value that it stands for there."""
    table = read_table(path, Columns(source="phrase", target="value"))
    if not set(VALUE_COLUMNS) <= set(table.names):
        raise InputError(f"{path} must have the columns {', '.join(VALUE_COLUMNS)}.")
    rows = []
    for row in table.rows:
        rows.append([cell_text(row.cells.get(name) or "").strip() for name in VALUE_COLUMNS])
        if not all(rows[-1]):
            raise InputError(f"{path}, {row.place} has no {VALUE_COLUMNS[rows[-1].index('')]}.")
    return rows


def table_examples(table: Table, columns: Columns) -> list[Example]:
    assigned, examples = assign_columns(table, columns), []
    _note_unused(table, assigned.values())
    for row, *cells in zip(table.rows, *_read_columns(table, assigned).values(), strict=True):
        place, fields = f"{table.origin}, {row.place}", dict(zip(assigned, cells, strict=True))
        try:
            examples.append(Example.from_row(fields, place).checked())
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
    return examples


def assign_columns(table: Table, columns: Columns) -> dict[str, str]:
    """The table's column for each key of `Example.from_row`, streams in the file's order."""
    if not table.rows:
        raise InputError(f"{table.origin} holds no pairs.")
    assigned = {side: columns.find(side, table) for side in SIDES}
    if (source := assigned["source"]) == assigned["target"]:
        raise InputError(f"{table.origin}: the column {source!r} is both source and target.")
    others = [name for name in table.names if name not in assigned.values()]
    if columns.case or "case" in others:
        assigned["case"] = columns.find("case", table) if columns.case else "case"
    assigned |= {name: name for side in SIDES if (name := TOKENS_PREFIX + side) in others}
    for stream in filter(None, map(STREAM.fullmatch, others)):
        assigned[AUX_PREFIX + stream[1].replace(" ", "_")] = stream[0]
    return assigned


def _note_unused(table: Table, used: Iterable[str]) -> None:
    if unused := set(table.names) - {"", *used} - {name.split(".")[0] for name in used}:
        names = ", ".join(repr(name) for name in table.names if name in unused)
        logger.info("%s: no model reads the columns %s.", table.origin, names)


def note_conflicts(examples: Iterable[Example], unordered: bool = False) -> None:
    """Point out each request that has two different targets, as no model can give both."""
    by_request = defaultdict(list)
    for example in examples:
        by_request[request_key(example.source_text)].append(example)
    conflicts = []
    for first, *rest in by_request.values():
        others = (row for row in rest if not matches(row.target_text, first.target_text, unordered))
        if other := next(others, None):
            both = (f"{row.target_text[:100]} ({row.place})" for row in (first, other))
            conflicts.append(f"\n  {first.source_text[:100]!r} has {' and '.join(both)}")
    if conflicts:
        message = "%d request(s) have two different targets. Keep one target for each:%s"
        logger.warning(message, len(conflicts), "".join(conflicts[:CONFLICTS_SHOWN]))


def _read_columns(table: Table, assigned: Mapping[str, str]) -> dict[str, list[Any]]:
    """A cell that spells a list is text, unless every command is one, as when pandas saves them."""
    commands = [row.cells.get(assigned["source"]) for row in table.rows]
    if is_tokenised := all(map(_spells_list, commands)):
        logger.warning("%s: reading a cell such as %.40s as tokens.", table.origin, commands[0])
    readers: dict[str, tuple[Callable[[Any], Any], str]] = {
        "source": (_cell_words, "the command"),
        "target": (cell_tokens, "the target"),
        "case": (_cell_case, "the case"),
    }
    columns = defaultdict(list)
    for key, name in assigned.items():
        read, title = readers.get(
            key, (cell_tokens if TOKENS_PREFIX in key else _cell_values, name)
        )
        has_lists = is_tokenised or key not in readers
        _note_invisible(table, name, title)
        for place, cells in table.rows:
            try:
                columns[key].append(
                    read(_as_list(cells.get(name)) if has_lists else cells.get(name))
                )
            except InputError as error:
                raise InputError(f"{table.origin}, {place}: {title} {error}.") from None
    return columns


def _note_invisible(table: Table, name: str, title: str) -> None:
    for place, cells in table.rows:
        items = cell if isinstance(cell := cells.get(name), (list, tuple)) else [cell]
        text = " ".join(item for item in items if isinstance(item, str))
        if not text.isprintable() and (mark := INVISIBLE.search(text)):
            message = "%s, %s: %s holds the invisible U+%04X. All such marks are left out."
            logger.warning(message, table.origin, place, title, ord(mark[0][0]))
            return


def cell_text(cell: Any) -> str:
    """A cell as it was written, or the tokens of a list with a space between each two."""
    if cell is None or isinstance(cell, (list, tuple)):
        return " ".join(cell_tokens(cell))
    if isinstance(cell, Mapping):
        cell = json_cell(cell)
    if isinstance(cell, Unreadable):
        raise InputError(cell.reason)
    if isinstance(cell, bool) or not isinstance(cell, (str, int)):
        raise InputError(f"holds {str(cell)[:40]}, which is neither text nor a list of tokens")
    if (text := str(cell).strip()).isascii() and text.isprintable():
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError("holds half of a character's escape code") from None
    return unicodedata.normalize("NFC", INVISIBLE.sub("", text))  # macOS spells accents apart


def cell_tokens(cell: Any) -> list[str]:
    """Text is split at white space. The items of a list are tokens as they are."""
    if cell is not None and not isinstance(cell, (list, tuple)):
        return as_tokens(cell_text(cell))
    if not all(tokens := [" ".join(cell_text(item).split()) for item in cell or ()]):
        raise InputError("has an empty token")
    return tokens


def _cell_words(cell: Any) -> list[str]:
    """A command is typed as text at prediction time, so its words cannot hold spaces."""
    if isinstance(cell, JSONText):
        raise InputError(f"is the JSON {cell[:40]}. Name its field, as in --source_column in.text")
    return as_tokens(cell_text(cell))


def _cell_case(cell: Any) -> str | None:
    text = cell_text(cell if cell is None or isinstance(cell, (str, list)) else str(cell))
    return " ".join(text.split()) or None


def _cell_values(cell: Any) -> list[Value] | None:
    if isinstance(cell, str) and (numbers := NUMBER_LIST.fullmatch(cell.strip())):
        cell = numbers[1].replace(",", " ")
    if isinstance(cell, JSONText):
        raise InputError(f"holds {cell[:40]}, which is no list of numbers or tags")
    return [int(t) if WHOLE_NUMBER.fullmatch(t) else t for t in cell_tokens(cell)] or None


def _spells_list(cell: Any) -> bool:
    return isinstance(cell, str) and QUOTED_LIST.fullmatch(cell.strip()) is not None


def _as_list(cell: Any) -> Any:
    """The list that a cell spells, or else the cell."""
    if not _spells_list(cell):
        return cell
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a backslash that starts no escape stays as it is
            return [ast.literal_eval(item) for item in re.findall(QUOTED, cell)]
    except (SyntaxError, ValueError):
        raise InputError(f"holds {cell[:40]}, which has a broken escape code") from None


def write_pairs(path: Path, examples: Sequence[Example]) -> None:
    """JSON Lines gets lists of tokens where nothing more of the text was known."""
    is_table = path.suffix.lower() in TABLE_SUFFIXES
    if is_table and any(row.grid is not None for row in examples):
        raise InputError("A table cannot hold these examples' grids. Name a .jsonl file.")
    is_text = is_table or any(hasattr(s, "written") for e in examples for s in (e.source, e.target))
    write_table(path, [row.to_written_row() if is_text else row.to_row() for row in examples])


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """CSV or TSV if the name says so, and otherwise JSON Lines."""
    if (suffix := path.suffix.lower()) in UNWRITTEN:
        raise InputError(f"Cannot write {suffix} files. Name a .jsonl, .csv or .tsv file.")
    if suffix not in TABLE_SUFFIXES:
        write_text(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
        return
    names = list(dict.fromkeys(name for row in rows for name in row))
    grid = [names, *([_written_cell(name, row.get(name)) for name in names] for row in rows)]
    # A reader trusts quotes round both a tab and a line break only where every cell has quotes.
    is_hard = any("\t" in cell and "\n" in cell for cells in grid for cell in cells)
    quoting: Any = csv.QUOTE_ALL if is_hard else csv.QUOTE_MINIMAL
    text, delimiter = io.StringIO(), TABLE_SUFFIXES[suffix]
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n", quoting=quoting)
    writer.writerows([f"'{c}" if FORMULA.match(c) else c for c in cells] for cells in grid)
    write_text(path, text.getvalue())


def _written_cell(name: str, cell: Any) -> str:
    if isinstance(cell, list) and name.startswith((AUX_PREFIX, TOKENS_PREFIX)):
        text = " ".join(items := list(map(str, cell)))
        return text if text.split() == items and not text.startswith("[") else json_cell(items)
    if isinstance(cell, (bool, list, tuple, Mapping)):
        return json_cell(cell)
    return "" if cell is None else str(cell).strip()
