"""Telling a file's format from its content, and reading it into a table."""

import csv
import io
import logging
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..models.validation import InputError
from .examples import Example, Rows, rows_of
from .paths import counterpart, named_pair, split_part
from .tables import (
    AS_SPELLED,
    Columns,
    Lines,
    Row,
    Table,
    Unreadable,
    header_index,
    is_chat,
    named_row,
    records_table,
    table_of,
    trimmed,
)
from .text import (
    all_lines,
    archive_names,
    choose_part,
    decode_text,
    extract,
    json_or_none,
    limit_unpacked,
    parse_json,
    read_bytes,
    reading,
)

logger = logging.getLogger(__name__)

PACKED = re.compile(r"\.(gz|bz2|xz|zst)$")
TABLE_SUFFIXES = {".csv": ",", ".tsv": "\t"}
LINE_SUFFIXES = (".src", ".source", ".in")  # beside its targets, such a file is never a table
PARQUET_MAGIC, OLD_WORKBOOK_MAGIC = b"PAR1", b"\xd0\xcf\x11\xe0"
WORKBOOK_PARTS = {"[Content_Types].xml", "content.xml"}  # of Excel's zips, and of LibreOffice's
PLAIN_FORMATS = ("General", "GENERAL", "@", "0")  # a cell in any other shows more than its value
MAX_SHEET_ROWS = 2**20
SCAN_MARKS = {"IN:": "OUT:", "In:": "Out:", "in:": "out:"}
FENCED = re.compile(r"\A```\w*(\n.*\n)```\s*\Z", re.DOTALL)  # as copied out of a chat
JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[{\["])')

DELIMITERS = "\t,;|"
SNIFFED_LINES = 200
EXCEL_HINT = re.compile(r'\A"?sep=(.)"?$', re.MULTILINE | re.IGNORECASE)
MARKDOWN_RULE = re.compile(r"^ ?(?:\|(?: *:?-+:? *\|)+|:?-+:? *(?:\| *:?-+:? *)+) *$", re.MULTILINE)
# Most TSV is written without quoting, so a quote is text unless it opens a wholly quoted cell,
# which may hold tabs or line breaks but not both. Quotes with a space inside both are text too, as
# in a tokenised sentence.
QUOTED_CELL = r'"(?! [^\t\n]* " *(?:\t|$))(?:(?:[^"\n]|"")*|(?:[^"\t]|"")*)"(?= *(?:\t|$))'
OPENING_QUOTE = re.compile(rf'(?<![^\t\n]) *(?:({QUOTED_CELL})|")', re.MULTILINE)
NEEDLESS_QUOTES = re.compile(r'"(?! )[^\t\n"]+(?<! )"')
QUOTED_ROW = re.compile(r'^(?:[\d.-]*\t)*"[^\t\n]*"\t(?:[\d.-]*\t)*"', re.MULTILINE)
# A cell that a spreadsheet would run, and any that looks like one with its guarding apostrophe.
FORMULA = re.compile(r"(?![-+]\d*\.?\d+\Z)'*[-+=@]")


def read_table(path: Path, columns: Columns, plain_lines: bool = False) -> Table:
    """With `plain_lines`, only tabs, a header or the file's name make a text into columns."""
    if pair := named_pair(path):
        return _parallel_table(*pair, columns)
    origin, (name, data, sheet) = str(path), _content(path)
    if data.startswith(OLD_WORKBOOK_MAGIC) or archive_names(path, data):
        return _workbook_table(split_part(path)[0], data, sheet, columns)
    if data.startswith(PARQUET_MAGIC) and b"\0" in data:
        return _parquet_table(origin, data)

    text = FENCED.sub(r"\1", decode_text(data, path, columns.encoding))
    suffix = Path(PACKED.sub("", name.lower())).suffix
    start = [line.strip() for line in text.lstrip()[:20_000].split("\n") if line.strip()]
    if start and 2 * sum(s.startswith("IN:") or bool(_scan_cells(s)) for s in start) >= len(start):
        return scan_table(origin, text)
    is_text = suffix not in TABLE_SUFFIXES
    has_lines = suffix in LINE_SUFFIXES and counterpart(path) is not None
    may_be_lines = has_lines or (
        is_text and "json" not in suffix and not _has_columns(start, columns)
    )
    if may_be_lines and not plain_lines and (targets := counterpart(path)):
        logger.info("%s: the targets are the lines of %s.", path, targets)
        return _parallel_table(path, targets, columns)
    if is_text and not has_lines and (JSON_START.match(text) or (start and "json" in suffix)):
        return _json_table(origin, text, suffix in (".jsonl", ".ndjson"), columns)
    if may_be_lines and plain_lines:
        lines = all_lines(text).items()
        cells = {n: line and {"1": _scan_cells(line).get("source", line)} for n, line in lines}
        return _lines_table(origin, cells, has_header=False)
    return read_delimited(origin, text, columns, default=TABLE_SUFFIXES.get(suffix, "\t"))


def rows_table(origin: str, rows: Rows) -> Table:
    """Rows that are given from Python."""
    if isinstance(rows, (str, Path, Mapping)):
        raise InputError(
            f"{origin} takes a Dataset, a DataFrame or a list of rows, not a {type(rows).__name__}."
        )
    records = (row.to_written_row() if isinstance(row, Example) else row for row in rows_of(rows))
    return records_table(origin, _numbered("row", records), None)


def _numbered(unit: str, records: Iterable[Any]) -> list[tuple[str, Any]]:
    return [(f"{unit} {number}", record) for number, record in enumerate(records, start=1)]


def _content(path: Path) -> tuple[str, bytes, str | None]:
    """A file's name and bytes, out of any archive, and the sheet that a workbook's path names."""
    file, part = split_part(path)
    names = archive_names(file, data := read_bytes(file))
    if names and WORKBOOK_PARTS.isdisjoint(names):
        name = choose_part(file, names, part, "files")
        return name, extract(file, data, name), None
    if part and not names:
        raise InputError(f"{file} is no .xlsx workbook or archive, so it has no part {part!r}.")
    return file.name, data, part


def _has_columns(lines: list[str], columns: Columns) -> bool:
    """Whether tabs, a header on the first line or one of two names beneath a title say so."""
    rows = [re.split("[,;|\t]", line.replace('"', "")) for line in lines[:5]]
    named = [sum(columns.is_header([cell]) for cell in cells) for cells in rows]
    has_header = bool(rows) and len(rows[0]) > 1 and named[0] > 0
    is_table = max(named, default=0) > 1 or any(map(MARKDOWN_RULE.match, lines[:20]))
    return has_header or is_table or 2 * sum("\t" in line for line in lines) > len(lines)


def _lines_table(origin: str, lines: Mapping[int, Any], has_header: bool = True) -> Table:
    """From each line's cells, or from nothing where it is blank."""
    rows = [Row(f"line {number}", cells) for number, cells in lines.items() if cells]
    return Table(origin, rows, has_header, [f"line {n}" for n, cells in lines.items() if not cells])


def scan_table(origin: str, text: str) -> Table:
    lines = all_lines(text)
    cells = {number: _scan_cells(line) for number, line in lines.items()}
    for number, line in lines.items():
        if line and not cells[number]:
            raise InputError(
                f"{origin}, line {number}: expected 'IN: ... OUT: ...', not {line[:60]!r}."
            )
    return _lines_table(origin, cells)


def _scan_cells(line: str) -> dict[str, str]:
    """Empty if it is no such line. Only one in capitals may lack its target."""
    if (mark := SCAN_MARKS.get(line[:3])) is None:
        return {}
    source, *targets = re.split(rf"(?<=\s){mark}", line[3:])
    if not source.strip() or len(targets) > 1 or not (targets or mark.isupper()):
        return {}
    return {"source": source, "target": "".join(targets)}


def _parallel_table(first: Path, second: Path, columns: Columns) -> Table:
    """Line N of the first file is a command, and line N of the second its target."""
    texts = (decode_text(_content(p)[1], p, columns.encoding).rstrip() for p in (first, second))
    sources, targets = (all_lines(text) if text else {} for text in texts)
    if len(sources) != len(targets):
        raise InputError(f"{first} has {len(sources):,} lines, and {second} has {len(targets):,}.")
    origin = f"{first} and {second}"
    if sources and all(Columns().is_header([lines[1]]) for lines in (sources, targets)):
        raise InputError(
            f"{origin}, line 1: {sources[1]!r} and {targets[1]!r} may be a header or a pair. "
            "Remove them, or move them down if they are a pair."
        )
    pairs = {n: {"source": sources[n], "target": targets[n]} for n in sources}
    return _lines_table(origin, {n: any(pair.values()) and pair for n, pair in pairs.items()})


def read_delimited(origin: str, text: str, columns: Columns, default: str) -> Table:
    """`default` is the delimiter for a text in which none shows."""
    start = "\n".join(text.lstrip("\n").split("\n", SNIFFED_LINES)[:SNIFFED_LINES])
    if hint := EXCEL_HINT.match(text):
        lines = _parse(origin, text[hint.end() :], hint[1])
    elif MARKDOWN_RULE.search(start):
        lines = [(number, _markdown_cells(line)) for number, line in all_lines(text).items()]
    else:
        lines = _parse(origin, text, _delimiter(origin, start, columns) or default)
    # A table that `write_table` wrote starts with this column, and has a guard on each formula.
    if lines and lines[0][1][:1] == ["source"]:
        formulas = [cell for _, cells in lines for cell in cells if FORMULA.match(cell)]
        if formulas and all(cell.startswith("'") for cell in formulas):
            logger.info("%s: reading %s as %s.", origin, formulas[0][:40], formulas[0][1:40])
            lines = [(n, [c[1:] if FORMULA.match(c) else c for c in cells]) for n, cells in lines]
    return table_of(origin, lines, columns)


def _delimiter(origin: str, start: str, columns: Columns) -> str | None:
    """The one that shows a header, or else that splits the first rows most evenly."""
    shares, first = {}, start.partition("\n")[0]
    has_other_header = "\t" not in first and _has_columns([first], columns)
    for delimiter in DELIMITERS:
        lines = [line for line in _parse(origin, start, delimiter, strict=False) if line[1]]
        header = header_index(lines, columns)
        if header is not None and len(lines[header][1]) > 1:
            return delimiter
        widths = Counter(len(cells) for _, cells in lines if len(cells) > 1)
        if delimiter == "\t" and 2 * widths.total() > len(lines) and not has_other_header:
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
    if delimiter == "\t":
        text = _mark_plain_quotes(text, origin if strict else None)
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


def _mark_plain_quotes(text: str, origin: str | None) -> str:
    """Put a form feed before each quote of a TSV that is text. The csv module then leaves it be."""
    if '"' not in text or text.startswith('"source"\t"'):
        return text
    # Some programs quote every text, and Excel each that has a comma. Other quotes are text.
    rows = sum("\t" in line for line in text.split("\n"))
    quotes_all = QUOTED_ROW.match(text) or 2 * len(QUOTED_ROW.findall(text)) >= rows > 0
    needless = list(filter(NEEDLESS_QUOTES.fullmatch, OPENING_QUOTE.findall(text)))
    is_excel = all("," in cell for cell in needless) and "," not in OPENING_QUOTE.sub("", text)
    if origin and needless and is_excel and not quotes_all:
        message = '%s: the quotes of %.40s are taken for Excel\'s. To keep them, write """so""".'
        logger.warning(message, origin, needless[0])
    kept = set() if quotes_all or is_excel else set(needless)
    return OPENING_QUOTE.sub(
        lambda found: found[1] if found[1] and found[1] not in kept else f"\f{found[0]}", text
    )


def _markdown_cells(line: str) -> list[str]:
    if MARKDOWN_RULE.match(line):
        return ["---"]
    parts = re.split(r"(?<!\\)\|", line.removeprefix("|"))
    return trimmed([part.strip().replace("\\|", "|") for part in parts])


def _json_table(origin: str, text: str, is_lines: bool, columns: Columns) -> Table:
    every = all_lines(text).items()
    lines = [(number, line) for number, line in every if line]
    first = json_or_none(lines[0][1], **AS_SPELLED)
    is_lines = len(lines) > 1 or (is_lines and not _holds_records(first))
    if first is None or not is_lines:
        records = _items(origin, parse_json(text, origin, **AS_SPELLED), columns)
        return records_table(origin, _numbered("item", records), columns)
    items = [(f"line {n}", parse_json(line, origin, n, **AS_SPELLED)) for n, line in lines]
    table = records_table(origin, items, columns)
    table.blanks = [f"line {number}" for number, line in every if not line]
    return table


def _items(origin: str, content: Any, columns: Columns) -> list[Any]:
    """The records of a list, of a list within an object, of any layout of pandas, or one record."""
    if not isinstance(content, dict):
        return content if isinstance(content, list) and not is_chat(content) else [content]
    lists = [name for name, value in content.items() if _holds_records(value)]
    if lists and sum(columns.is_header([name]) for name in content) < 2:  # not a pair's own lists
        if len(lists) > 1:
            raise InputError(
                f"{origin} holds several lists of rows ({', '.join(lists)}). Give each a file."
            )
        return content[lists[0]]
    match content:
        case {"columns": list(names), "data": list(rows)}:
            return [named_row(f"{origin}, item {n}", names, row) for n, row in enumerate(rows, 1)]
    values = list(content.values())
    if any(map(is_chat, values)) or not all(isinstance(value, (list, dict)) for value in values):
        return [content]
    are_objects = all(isinstance(value, dict) for value in values)
    is_by_id = are_objects and values and not columns.is_header(list(content))
    if is_by_id and (columns.is_header(list(values[0])) or all(map(str.isdecimal, content))):
        return values
    cells = [value if isinstance(value, dict) else dict(enumerate(value)) for value in values]
    if not are_objects:
        cells = [dict(enumerate(column.values())) for column in cells]
    if any(column.keys() != cells[0].keys() for column in cells):
        raise InputError(f"{origin}: the columns {', '.join(content)} differ in their rows.")
    keys = cells[0] if cells else ()
    return [{name: c[key] for name, c in zip(content, cells, strict=True)} for key in keys]


def _holds_records(value: Any) -> bool:
    is_list = isinstance(value, list) and bool(value)
    return is_list and isinstance(value[0], dict) and not is_chat(value)


def _parquet_table(origin: str, data: bytes) -> Table:
    import pyarrow as pa  # it comes with datasets, which other formats can do without
    import pyarrow.parquet as pq

    batches, size = [], 0
    with reading(origin):
        file = pq.ParquetFile(io.BytesIO(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        limit_unpacked(origin, sum(group.total_byte_size for group in groups), len(data))
        for batch in file.iter_batches(1024):  # a repeated value is stored once
            limit_unpacked(origin, size := size + batch.nbytes, len(data))
            batches.append(batch)
        return rows_table(origin, pa.Table.from_batches(batches, file.schema_arrow))


def _workbook_table(path: Path, data: bytes, sheet: str | None, columns: Columns) -> Table:
    """The sheet that is named, or else the only visible one with a header, or with any cell."""
    from openpyxl import load_workbook

    sheets = {}
    if any(re.fullmatch(r"xl/workbook\d*\.xml", name) for name in archive_names(path, data)):
        with reading(path), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of styles and extensions that it cannot keep
            books = (load_workbook(io.BytesIO(data), True, data_only=b) for b in (True, False))
            for values, formulas in zip(*(book.worksheets for book in books), strict=True):
                if values.sheet_state == "visible" or values.title == sheet:
                    sheets[values.title] = _sheet_lines(values, formulas)
    if not sheets:
        raise InputError(
            f"{path} is a workbook of another kind, such as .xls, .ods or Strict Open XML, or it "
            "has a password. Save it as .xlsx (Excel Workbook) or CSV."
        )
    sheets = {name: lines for name, lines in sheets.items() if lines}
    headed = [name for name, lines in sheets.items() if header_index(lines, columns) is not None]
    if sheet is None and len(headed) == 1 and len(sheets) > 1:
        (sheet,) = headed
        others = ", ".join(repr(name) for name in sheets if name != sheet)
        logger.warning("%s: reading the sheet %r, and not %s.", path, sheet, others)
    name = choose_part(path, sheets, sheet, "sheets")
    return table_of(f"{path}#{name}" if sheet else str(path), sheets[name], columns, unit="row")


def _sheet_lines(values: Any, formulas: Any) -> Lines:
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # some programs state a wrong size
    lines = []
    for number, row in enumerate(zip(values.rows, formulas.rows, strict=True), start=1):
        if number > MAX_SHEET_ROWS:
            raise ValueError("it has more rows than a sheet can")
        lines.append((number, trimmed(list(map(_shown, *row)))))
    while lines and not lines[-1][1]:
        lines.pop()
    return lines


def _shown(cell: Any, formula: Any) -> str:
    """What the cell shows. Excel turns some of what is typed into a date, a share or an error."""
    from openpyxl.utils.escape import unescape

    if (value := cell.value) is None:
        is_unsaved = formula.data_type == "f" and cell.data_type == "n"
        return Unreadable(formula.value, "is a formula with no saved value") if is_unsaved else ""
    if isinstance(value, bool):
        return str(value).upper()
    if cell.data_type == "e":
        return Unreadable(value, f"is the error {value}")
    if isinstance(value, str):
        return re.sub("\r\n?", "\n", unescape(value)).strip()
    text = str(value).removesuffix(" 00:00:00").removesuffix(".0")
    if cell.is_date or cell.number_format not in PLAIN_FORMATS or "e" in text:
        return Unreadable(text, f"is {text} in the format {cell.number_format}; type it in as text")
    return text
