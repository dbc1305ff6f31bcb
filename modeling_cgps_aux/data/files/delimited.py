"""CSV and TSV, with or without a header."""

import csv
import io
import logging
import re
from collections import Counter

from ...models.errors import InputError
from .columns import Columns
from .table import Row, Table, by_position, column_key

logger = logging.getLogger(__name__)

DELIMITERS = "\t,;|"
MAX_TITLE_ROWS = 20
EXCEL_HINT = re.compile(r'\A"?sep=(.)"?$', re.MULTILINE | re.IGNORECASE)
# Most TSV is written without quoting, so a quote is text unless it opens a wholly quoted cell.
# Quotes with a space inside both are text too, as in a tokenised sentence.
QUOTED_CELL = r'"(?! [^\t\n]* " *(?:\t|$))(?:[^"\n]|"")*" *(?:\t|$)'
LOOSE_QUOTE = re.compile(rf'(?<![^\t\n]) *(?!{QUOTED_CELL})"', re.MULTILINE)

Lines = list[tuple[int, list[str]]]  # each row that is not blank, with its line number


def read_delimited(origin: str, text: str, columns: Columns, default: str) -> Table:
    """`default` is the delimiter for a text in which none shows."""
    if hint := EXCEL_HINT.match(text):
        text, delimiter = text[hint.end() :], hint[1]
    else:
        delimiter = _delimiter(origin, text, columns) or default
    lines = _parse(origin, text, delimiter)
    if (header := _header_index(lines, columns)) is not None:
        _refuse_pairs_above(origin, lines, header)
        return _with_header(origin, lines, header)

    # A spreadsheet saves the empty columns to the left of its data too.
    margin = min((next(i for i, cell in enumerate(cells) if cell) for _, cells in lines), default=0)
    lines = [(number, cells[margin:]) for number, cells in lines]
    width = max(Counter(len(cells) for _, cells in lines).most_common(1), default=(0,))[0]
    _refuse_wider(origin, lines, width)
    is_chosen = columns.source or columns.target
    if not is_chosen and _looks_like_header(lines):
        number, cells = lines[0]
        raise InputError(
            f"{origin}, line {number}: {', '.join(map(repr, cells))} may be a header or a pair. "
            "Give --source_column and --target_column: its names, or 1 and 2 if it is a pair."
        )
    if not is_chosen and len(lines) > 3 and _counts_upwards(lines):
        raise InputError(
            f"{origin}, line {lines[0][0]}: the first column may number the rows. "
            "Give --source_column and --target_column, as positions from 1."
        )
    if lines:
        logger.info("%s has no known header, so line %d is read as data.", origin, lines[0][0])
    rows = [Row(f"line {number}", by_position(cells)) for number, cells in lines]
    return Table(origin, rows, has_header=False)


def _delimiter(origin: str, text: str, columns: Columns) -> str | None:
    """The one that shows a header, or else that splits the first rows most evenly."""
    start = "\n".join(text.lstrip("\n").split("\n", 200)[:200])
    shares = {}
    for delimiter in DELIMITERS:
        lines = _parse(origin, start, delimiter, strict=False)
        header = _header_index(lines, columns)
        if header is not None and len(lines[header][1]) > 1:
            return delimiter
        widths = Counter(len(cells) for _, cells in lines if len(cells) > 1)
        if delimiter == "\t" and 2 * widths.total() > len(lines):
            return delimiter  # text rarely holds a tab, and often the others
        if widths and 2 * widths.total() >= len(lines):
            shares[delimiter] = max(widths.values()) / len(lines)
    best = [delimiter for delimiter, share in shares.items() if share == max(shares.values())]
    if len(best) > 1:
        raise InputError(
            f"{origin}, line 1: both {best[0]!r} and {best[1]!r} could divide the columns. "
            "Add a header, such as source,target."
        )
    return best[0] if best else None


def _parse(origin: str, text: str, delimiter: str, strict: bool = True) -> Lines:
    if delimiter == "\t":  # after any white space but a space, csv takes a quote as text
        text = LOOSE_QUOTE.sub('\f"', text)
    else:  # csv takes spaces before an opening quote, but not after a closing one
        text = re.sub(rf'(?<=[^"]") +(?={re.escape(delimiter)}|$)', "", text, flags=re.MULTILINE)
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=strict and delimiter != "\t",
    )
    lines, number = [], 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                lines.append((number, cells))
            number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"{origin}, line {number}: not valid CSV ({error}).") from None
    return lines


def _header_index(lines: Lines, columns: Columns) -> int | None:
    """The first row that names two columns, or that names one with no pair above it."""
    width = max((len(cells) for _, cells in lines[:MAX_TITLE_ROWS]), default=0)
    is_first = True
    for index, (_, cells) in enumerate(lines[:MAX_TITLE_ROWS]):
        filled = [cell for cell in cells if cell]
        named = {column_key(cell) for cell in filled if columns.is_header([cell])}
        is_title = len(filled) == 1 and width > 1
        if len(named) > 1 or (named and is_first and not is_title and (width > 1 or not index)):
            return index
        is_first &= len(filled) == 1
    return None


def _refuse_pairs_above(origin: str, lines: Lines, index: int) -> None:
    """A title may hold a label and its value, but more such rows look like data."""
    above = [number for number, cells in lines[:index] if len(cells) == len(lines[index][1])]
    if 2 * len(above) > max(len(lines) - index - 1, 2):
        raise InputError(
            f"{origin}, line {lines[index][0]}: this looks like a header, but line {above[0]} "
            "looks like a pair. Put a header, such as source,target, on the first line."
        )


def _with_header(origin: str, lines: Lines, index: int) -> Table:
    (number, header), body = lines[index], lines[index + 1 :]
    names = [column_key(cell) for cell in header]
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"{origin}, line {number}: two columns are named {twice[0]!r}.")
    _refuse_wider(origin, body, len(names))
    rows = [
        Row(f"line {number}", dict.fromkeys(names, "") | dict(zip(names, cells, strict=False)))
        for number, cells in body
        if list(map(column_key, cells)) != names
    ]
    if index:
        logger.info("%s: skipped %d line(s) above the header.", origin, index)
    if len(rows) < len(body):
        logger.info("%s: skipped %d repeat(s) of the header.", origin, len(body) - len(rows))
    return Table(origin, rows)


def _refuse_wider(origin: str, lines: Lines, width: int) -> None:
    for number, cells in lines:
        if len(cells) > width:
            raise InputError(
                f"{origin}, line {number}: {len(cells)} cells, where {width} are expected. Put a "
                "cell in double quotes if it holds the delimiter."
            )


def _looks_like_header(lines: Lines) -> bool:
    """Whether the first row alone is made of words that no other row has."""
    words = [set(" ".join(cells[:2]).split()) for _, cells in lines]
    rows_with = Counter(word for row in words for word in row)
    strangers = [all(rows_with[word] == 1 for word in row) for row in words]
    return (
        len(lines) > 3 and len(lines[0][1]) > 1 and strangers[0] and 2 * sum(strangers) < len(lines)
    )


def _counts_upwards(lines: Lines) -> bool:
    first = [cells[0] for _, cells in lines if len(cells) > 2]
    return any(first == [str(row + start) for row in range(len(lines))] for start in (0, 1))
