"""What every format is read into: a table, its header, and the meaning of its columns."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..models.validation import InputError
from .examples import AUX_PREFIX, SIDES, TOKENS_PREFIX

Lines = list[tuple[int, list[str]]]  # each row's number and cells; a blank one has none
# A terminal's colours, control codes and marks that take no room. Other scripts spell with joiners.
INVISIBLE = re.compile(
    "\x1b\\[[0-9;]*m"
    "|[\x01-\x08\x0e-\x1b\x7f\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]"
    "|(?<![^ -~])[\u200c\u200d]"
)


class Unreadable(str):
    """Stands for a cell, and says why it cannot be read. It does no harm in an unused column."""


class Row(NamedTuple):
    place: str  # such as "line 7"
    cells: dict[str, Any]  # by column name, or with no header by position from "1"


@dataclass
class Table:
    origin: str
    rows: list[Row]
    has_header: bool = True
    blanks: list[str] = field(default_factory=list)  # the places of blank rows below any header
    is_typed: bool = False  # a cell may be a list, so text that looks like one is text

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.cells))


def column_key(name: object) -> str:
    return " ".join(INVISIBLE.sub("", str(name)).casefold().split())


def by_position(cells: list[Any]) -> dict[str, Any]:
    return {str(number): cell for number, cell in enumerate(cells, start=1)}


def trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


logger = logging.getLogger(__name__)

USUAL_NAMES = {
    "source": ("source", "sources", "command", "commands", "input", "inputs", "src", "in"),
    "target": ("target", "targets", "action", "actions", "output", "outputs", "tgt", "out"),
}
# Where no column has a usual name: the last part of the names that chats and prompts have.
CHAT_NAMES = {
    "source": ("user", "human", "prompt"),
    "target": ("assistant", "gpt", "model", "completion", "response"),
}
STREAM = re.compile(r"aux[_ -](.+)")
POSITIONS = {"source": "1", "target": "2"}


@dataclass(frozen=True)
class Columns:
    """The user's choice for each: a name, a position from 1, or None for a usual name."""

    source: str | None = None
    target: str | None = None
    case: str | None = None

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether a row names a column. Two positions say that short words such as "in" do not."""
        keys = {column_key(cell) for cell in cells} - {""}
        chosen = {column_key(name) for name in (self.source, self.target) if name}
        named = {name for name in chosen if not name.isdecimal()}
        usual = {name for names in USUAL_NAMES.values() for name in names}
        if self.source and self.target and not named:
            usual -= {"in", "out"}
        return bool(keys & (named | usual))

    def find(self, side: str, table: Table) -> str:
        names, chosen = table.names, getattr(self, side)
        if chosen is None:
            wanted = USUAL_NAMES[side] if table.has_header else (POSITIONS[side],)
            found = [name for name in names if name in wanted]
            found = found or _speakers(names, side)
        elif column_key(chosen) in names:
            found = [column_key(chosen)]
        else:
            found = [name for number, name in enumerate(names, 1) if str(number) == chosen]
        if len(found) == 1:
            return found[0]
        if not table.has_header and chosen is None:
            raise InputError(
                f"{table.origin}, {table.rows[0].place}: expected a command and its target, with a "
                "tab, comma or semicolon between them, or 'IN: ... OUT: ...'. If the targets are "
                "in a file of their own, name both, as in train.en,train.fr."
            )
        problem = f"no column {chosen!r}" if chosen else f"no column that is plainly the {side}"
        raise InputError(
            f"{table.origin} has {problem}; its columns are {', '.join(map(repr, names[:30]))}. "
            f"Name one with --{side}_column."
        )

    def assign(self, table: Table) -> dict[str, str]:
        """The table's column for each key of `Example.from_row`, streams in the file's order."""
        source, target = self.find("source", table), self.find("target", table)
        if source == target:
            raise InputError(f"{table.origin}: the column {source!r} is both source and target.")
        others = [name for name in table.names if name not in (source, target)]
        assigned = {"source": source, "target": target}
        if self.case or "case" in others:
            assigned["case"] = self.find("case", table) if self.case else "case"
        assigned |= {name: name for side in SIDES if (name := TOKENS_PREFIX + side) in others}
        for stream in filter(None, map(STREAM.fullmatch, others)):
            assigned[AUX_PREFIX + stream[1].replace(" ", "_")] = stream[0]
        note_unused(table, [*assigned.values()])
        return assigned


def _speakers(names: Sequence[str], side: str) -> list[str]:
    """The turns of a chat come first. Outside one, a `model` is more likely the name of one."""
    found = [name for name in names if name.split(".")[-1] in CHAT_NAMES[side] and name != "model"]
    return [name for name in found if "." in name] or found


def note_unused(table: Table, used: Sequence[str]) -> None:
    if unused := [name for name in table.names if name and name not in used]:
        logger.info(
            "%s: no model reads the columns %s.", table.origin, ", ".join(map(repr, unused))
        )


MAX_TITLE_ROWS = 20
MAX_LABELLED_ROWS = 4  # of a title, such as "Exported,2026"
RULE = re.compile(r"[-+: ]*---[-+: ]*|===+|:?-+:|:-+")  # a cell of the line beneath a header
CHAT_HEADERS = ({"prompt", "completion"}, {"prompt", "response"}, {"user", "assistant"})
# What people call columns. These only raise a question, as each could be a word of a lexicon.
COLUMN_WORDS = re.compile(
    "(?:(?:text|sentence|utterance|question|answer|query|request|prompt|completion|response"
    "|instruction|phrase|word|term|meaning|definition|translation|label|program|code|sql|parse"
    "|logical|form|lf|mr|nl|lemma|gloss|before|after|original|source|target|input|output|column|col"
    "|english|french|german|spanish|italian|portuguese|dutch|latin|russian|chinese|japanese|korean"
    r"|arabic|hindi|turkish|en|fr|de|es|zh)s?(?:[\d_ .]+|$))+"
)


def table_of(origin: str, lines: Lines, columns: Columns, unit: str = "line") -> Table:
    filled = [line for line in lines if line[1]]
    if (header := header_index(filled, columns)) is not None:
        _refuse_pairs_above(f"{origin}, {unit}", filled, header)
        table, start = _with_header(origin, filled, header, unit), filled[header][0]
    else:
        # A spreadsheet saves the empty columns to the left of its data too.
        margin = min((next(i for i, c in enumerate(cells) if c) for _, cells in filled), default=0)
        filled = [(number, cells[margin:]) for number, cells in filled]
        width = max(Counter(len(cells) for _, cells in filled).most_common(1), default=(0,))[0]
        _refuse_wider(f"{origin}, {unit}", filled, width)
        rows = [Row(f"{unit} {number}", by_position(cells)) for number, cells in filled]
        table, start = by_positions(Table(origin, rows, has_header=False), columns), 0
    table.blanks = [f"{unit} {number}" for number, cells in lines if not cells and number > start]
    return table


def header_index(lines: Lines, columns: Columns) -> int | None:
    """The first row that names two columns or is underlined, or names one with no pair above it."""
    top = [cells for _, cells in lines if cells][:MAX_TITLE_ROWS]
    width, is_first = max(map(len, top), default=0), True
    for index, cells in enumerate(top):
        filled = [cell for cell in cells if cell]
        named = {column_key(cell) for cell in filled if columns.is_header([cell])}
        is_title = len(filled) == 1 and width > 1
        if is_first and any(pair <= set(map(column_key, filled)) for pair in CHAT_HEADERS):
            return index
        if len(named) > 1 or (named and is_first and not is_title and (width > 1 or not index)):
            return index
        if is_first and len(filled) > 1 and any(map(_is_rule, top[index + 1 : index + 2])):
            return index
        is_first &= len(filled) == 1
    return None


def by_positions(table: Table, columns: Columns) -> Table:
    """A table with no header, unless the user must first say where its pairs are."""
    rows = [[str(cell) for cell in row.cells.values()] for row in table.rows]
    if not rows or len(rows[0]) < 2 or columns.source or columns.target:
        return table
    place, cells = table.rows[0].place, ", ".join(repr(cell[:40]) for cell in rows[0][:4])
    if _has_ids(rows):
        raise InputError(
            f"{table.origin}, {place}: the first column may number the rows ({cells}). Which "
            "columns hold the pair? Give --source_column and --target_column, as positions from 1."
        )
    if _may_be_header(rows, table.is_typed):
        raise InputError(
            f"{table.origin}, {place}: {cells} may be a header or a pair. "
            "Give --source_column and --target_column: its names, or 1 and 2 if it is a pair."
        )
    logger.info("%s has no known header, so %s is read as data: %s.", table.origin, place, cells)
    return table


def _is_rule(cells: list[str]) -> bool:
    return all(map(RULE.fullmatch, filter(None, cells)))


def _refuse_pairs_above(where: str, lines: Lines, index: int) -> None:
    """A title may hold a few labels with their values, which share no word with the targets."""
    (number, header), body = lines[index], lines[index + 1 :]
    above = [line for line in lines[:index] if len(line[1]) == len(header) and any(line[1][:-1])]
    known = {word for _, cells in body for word in cells[-1].split()} if above else set()
    if above and (
        len(above) > min(MAX_LABELLED_ROWS, max(len(body) // 2, 1))
        or {"in", "out"} <= set(map(column_key, header))
        or any(known >= set(cells[-1].split()) and not cells[-1].isdecimal() for _, cells in above)
    ):
        raise InputError(
            f"{where} {number}: this looks like a header, but {above[0][1][0][:40]!r} above it "
            "looks like a pair. Put a header, such as source,target, on the first line."
        )


def _with_header(origin: str, lines: Lines, index: int, unit: str) -> Table:
    (number, header), body = lines[index], lines[index + 1 :]
    names = [column_key(cell) for cell in header]
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"{origin}, {unit} {number}: two columns are named {twice[0]!r}.")
    _refuse_wider(f"{origin}, {unit}", body, len(names))
    rows, repeats, is_beneath = [], 0, True
    for number, cells in body:
        if is_repeat := column_key(cells[-1]) == names[-1] and [*map(column_key, cells)] == names:
            repeats += 1
        elif not (is_beneath and _is_rule(cells)):
            named = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
            rows.append(Row(f"{unit} {number}", named))
        is_beneath = is_repeat
    if index:
        first = " ".join(lines[0][1]).strip()[:40]
        logger.warning("%s: skipped %d %s(s) above the header: %r.", origin, index, unit, first)
    if repeats:
        logger.warning("%s: skipped %d repeat(s) of the header.", origin, repeats)
    return Table(origin, rows)


def _refuse_wider(where: str, lines: Lines, width: int) -> None:
    for number, cells in lines:
        if len(cells) > width:
            advice = " Put a cell in double quotes if it holds the delimiter."
            raise InputError(
                f"{where} {number}: {len(cells)} cells, where {width} are expected."
                + advice * where.endswith("line")
            )


def _may_be_header(rows: list[list[str]], is_typed: bool) -> bool:
    """Whether the first row is made of names for columns, or alone has its words or its look.

    Lists in JSON seldom have a header, so there new words are not enough.
    """
    if len(rows) > 1 and all(COLUMN_WORDS.fullmatch(column_key(cell)) for cell in rows[0][:2]):
        return True
    words = [set(" ".join(cells[:2]).split()) for cells in rows]
    rows_with = Counter(word for row in words for word in row)
    strangers = [all(rows_with[word] == 1 for word in row) for row in words]
    if len(rows) < 4 or not strangers[0]:
        return False
    first, *others = ([_look(cell) for cell in cells[:2]] for cells in rows)
    stands_out = first[0] == first[1] and first not in others
    is_named = any(COLUMN_WORDS.fullmatch(column_key(cell)) for cell in rows[0][:2])
    return stands_out or is_named or (not is_typed and 2 * sum(strangers) < len(rows))


def _look(cell: str) -> tuple[bool, ...]:
    return cell.islower(), cell.isupper(), cell.isascii(), any(map(str.isdigit, cell))


def _has_ids(rows: list[list[str]]) -> bool:
    """Whether the first of three or more columns is less like commands than like ids or tags."""
    wide = [cells for cells in rows if len(cells) > 2]
    if len(wide) < 2:
        return False
    first = [cells[0] for cells in wide]
    (form, *other_forms) = {re.sub(r"\d+", "", cell) for cell in first}
    if not other_forms and len(set(first)) > 1 and form.count(" ") < 2:  # "row 7", but not "3 + 4"
        return True
    has_digits = 2 * sum(any(map(str.isdigit, cell)) for cell in first) > len(first)
    has_phrases = any(" " in cells[1] for cells in wide)
    return (has_digits or has_phrases) and not any(" " in cell for cell in first)
