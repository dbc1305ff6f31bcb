"""Finding the header in rows of cells, and asking where the rows could be read in two ways."""

import logging
import re
from collections import Counter

from ...models.errors import InputError
from .columns import Columns
from .table import Lines, Row, Table, by_position, column_key

logger = logging.getLogger(__name__)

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
