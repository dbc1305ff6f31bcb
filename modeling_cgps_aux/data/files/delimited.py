"""CSV, TSV and Markdown tables, with or without a header."""

import csv
import io
import logging
import re
from collections import Counter

from ...models.errors import InputError
from ..text import all_lines
from .columns import Columns
from .headers import header_index, table_of
from .table import Lines, Table, trimmed

logger = logging.getLogger(__name__)

DELIMITERS = "\t,;|"
SNIFFED_LINES = 200
EXCEL_HINT = re.compile(r'\A"?sep=(.)"?$', re.MULTILINE | re.IGNORECASE)
MARKDOWN_RULE = re.compile(r"^ ?(?:\|(?: *:?-+:? *\|)+|:?-+:? *(?:\| *:?-+:? *)+) *$", re.MULTILINE)
# Most TSV is written without quoting, so a quote is text unless it opens a wholly quoted cell,
# which may hold tabs or line breaks but not both. Quotes with a space inside both are text too, as
# in a tokenised sentence.
QUOTED_CELL = r'"(?! [^\t\n]* " *(?:\t|$))(?:(?:[^"\n]|"")*|(?:[^"\t]|"")*)"(?= *(?:\t|$))'
OPENING_QUOTE = re.compile(rf'(?<![^\t\n]) *(?:({QUOTED_CELL})|")', re.MULTILINE)


def read_delimited(origin: str, text: str, columns: Columns, default: str) -> Table:
    """`default` is the delimiter for a text in which none shows."""
    if hint := EXCEL_HINT.match(text):
        return table_of(origin, _parse(origin, text[hint.end() :], hint[1]), columns)
    start = "\n".join(text.lstrip("\n").split("\n", SNIFFED_LINES)[:SNIFFED_LINES])
    if MARKDOWN_RULE.search(start):
        return table_of(origin, _markdown(text), columns)
    delimiter = _delimiter(origin, start, columns) or default
    if delimiter == "\t" and '"' in text:
        _note_needless_quotes(origin, text)
    return table_of(origin, _parse(origin, text, delimiter), columns)


def _delimiter(origin: str, start: str, columns: Columns) -> str | None:
    """The one that shows a header, or else that splits the first rows most evenly."""
    shares = {}
    for delimiter in DELIMITERS:
        lines = [line for line in _parse(origin, start, delimiter, strict=False) if line[1]]
        header = header_index(lines, columns)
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
        text = OPENING_QUOTE.sub(lambda match: match[1] or '\f"', text)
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
            lines.append((number, trimmed([cell.strip() for cell in row])))
            number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"{origin}, line {number}: not valid CSV ({error}).") from None
    return lines


def _note_needless_quotes(origin: str, text: str) -> None:
    """Such a cell needs no quotes, so they may have been meant as text, unless all have them."""
    needless = (m for m in OPENING_QUOTE.finditer(text) if re.fullmatch('"[^\t\n"]*"', m[1] or ""))
    if (first := next(needless, None)) and not re.match('"[^\t\n]*"\t"', text):
        line = text.count("\n", 0, first.end()) + 1
        message = (
            '%s, line %d: quotes around a whole cell are left out. To keep them, write """so""".'
        )
        logger.warning(message, origin, line)


def _markdown(text: str) -> Lines:
    def cells(line: str) -> list[str]:
        if MARKDOWN_RULE.match(line):
            return ["---"]
        parts = re.split(r"(?<!\\)\|", line.removeprefix("|"))
        return trimmed([part.strip().replace("\\|", "|") for part in parts])

    return [(number, cells(line)) for number, line in all_lines(text).items()]
