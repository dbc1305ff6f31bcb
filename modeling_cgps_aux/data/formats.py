"""Telling a file's format from its content, and reading it into a table."""

import csv
import io
import logging
import re
import tarfile
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from ..models.validation import InputError
from .paths import counterpart, named_pair, split_part
from .tables import (
    CHAT_NAMES,
    Columns,
    Lines,
    Row,
    Table,
    Unreadable,
    by_position,
    by_positions,
    column_key,
    header_index,
    table_of,
    trimmed,
)
from .text import (
    all_lines,
    decode_text,
    json_or_none,
    limit_unpacked,
    parse_json,
    read_bytes,
    read_within_limit,
    reading,
)

ZIP_MAGIC = b"PK\x03\x04"
TAR_MAGIC, TAR_MAGIC_AT = b"ustar", 257


def is_archive(data: bytes) -> bool:
    return data.startswith(ZIP_MAGIC) or (
        data.startswith(TAR_MAGIC, TAR_MAGIC_AT) and b"\0" in data
    )


def zipped_names(path: Path, data: bytes) -> list[str]:
    """The files of a zip, if together they are within the limit."""
    with reading(path):
        members = zipfile.ZipFile(io.BytesIO(data)).infolist()
    limit_unpacked(path, sum(member.file_size for member in members))
    return [member.filename for member in members if not member.is_dir()]


def extract(path: Path, data: bytes, part: str | None) -> tuple[str, bytes]:
    """The name and unpacked content of the member that `part` names, or of the only one."""
    from xopen import xopen

    with reading(path):
        if data.startswith(ZIP_MAGIC):
            name = choose_part(path, _visible(zipped_names(path, data)), part, "files")
            with zipfile.ZipFile(io.BytesIO(data)) as zipped, zipped.open(name) as member:
                content = member.read(zipped.getinfo(name).file_size)
        else:
            with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
                files = {member.name: member for member in archive if member.isfile()}
                name = choose_part(path, _visible(files), part, "files")
                limit_unpacked(path, files[name].size)
                content = (archive.extractfile(files[name]) or io.BytesIO()).read()
        return name, read_within_limit(xopen(io.BytesIO(content), "rb", threads=0), path)


def choose_part(path: Path, names: list[str], part: str | None, kind: str) -> str:
    found = [name for name in names if part in (None, name, PurePosixPath(name).name)]
    if len(found) == 1:
        return found[0]
    if not names:
        raise InputError(f"{path} holds no {kind} with anything in them.")
    raise InputError(
        f"{path} holds the {kind} {', '.join(map(repr, names[:20]))}. "
        f"Name one, as in '{path}#{names[0]}'."
    )


def _visible(names: Iterable[str]) -> list[str]:
    """macOS adds hidden files to each archive that it makes."""
    return [name for name in names if not PurePosixPath(name).name.startswith(".")]


MAX_DEPTH = 8
TURN_KEYS = (("role", "content"), ("from", "value"))  # as Transformers and ShareGPT write them


def flattened(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if is_chat(value):
            value = _by_speaker(value)
        if isinstance(value, Mapping) and value and prefix.count(".") < MAX_DEPTH:
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def is_chat(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_turn, value))


def _turn(item: Any) -> tuple[str, Any] | None:
    """Who speaks, and what they say."""
    fields = {column_key(k): v for k, v in item.items()} if isinstance(item, dict) else {}
    keys = next((keys for keys in TURN_KEYS if keys[0] in fields and keys[1] in fields), None)
    return keys and (column_key(fields[keys[0]]), fields[keys[1]])


def _by_speaker(chat: list[Any]) -> dict[str, Any]:
    said: dict[str, Any] = {}
    askers, answerers = CHAT_NAMES["source"], CHAT_NAMES["target"]
    for speaker, content in filter(None, map(_turn, chat)):
        match content:
            case [{"text": text}]:
                content = text
        several = Unreadable("is one of several turns, and a pair has one of each side")
        said[speaker] = several if speaker in said else content
        if speaker in askers:
            early = Unreadable("comes before the command, so it is no answer to it")
            said |= dict.fromkeys(said.keys() & answerers, early)
    return said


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


def _object(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON's own rule would keep the last of two fields with one name."""
    if len(content := dict(fields)) < len(fields):
        twice = (name for name, count in Counter(name for name, _ in fields).items() if count > 1)
        content |= dict.fromkeys(twice, Unreadable("is given twice"))
    return content


# A number is a token like any other, and keeps its spelling.
AS_SPELLED: dict[str, Any] = {"parse_int": str, "parse_float": str, "strict": False}
AS_SPELLED["object_pairs_hook"] = _object


def read_json_table(origin: str, text: str, is_lines: bool, columns: Columns) -> Table:
    every = all_lines(text).items()
    lines = [(number, line) for number, line in every if line]
    if len(lines) > 1 and json_or_none(lines[0][1], **AS_SPELLED) is not None:
        items = [(f"line {n}", parse_json(line, origin, n, **AS_SPELLED)) for n, line in lines]
    else:
        content = parse_json(text, origin, **AS_SPELLED)
        if not (is_lines and len(lines) == 1) or _holds_records(content):
            records = enumerate(_items(origin, content, columns), start=1)
            return records_table(origin, [(f"item {n}", item) for n, item in records], columns)
        items = [(f"line {lines[0][0]}", content)]
    table = records_table(origin, items, columns)
    table.blanks = [f"line {number}" for number, line in every if not line]
    return table


def read_parquet(origin: str, data: bytes) -> Table:
    import pyarrow as pa  # it comes with datasets, which other formats can do without
    import pyarrow.parquet as pq

    batches, size = [], 0
    try:
        file = pq.ParquetFile(io.BytesIO(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        limit_unpacked(origin, sum(group.total_byte_size for group in groups), len(data))
        for batch in file.iter_batches(1024):  # a repeated value is stored once
            limit_unpacked(origin, size := size + batch.nbytes, len(data))
            batches.append(batch)
        records = [record for batch in batches for record in batch.to_pylist()]
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{origin} is a damaged Parquet file: {reason}") from error
    return numbered_table(origin, records)


def numbered_table(origin: str, records: Iterable[Any]) -> Table:
    items = [(f"row {number}", record) for number, record in enumerate(records, start=1)]
    return records_table(origin, items, None)


def records_table(origin: str, items: list[tuple[str, Any]], columns: Columns | None) -> Table:
    """Records by their place: all mappings, or else lists and texts that are read by position.

    A file's lists are questioned as the rows of a CSV are, by `columns`.
    """
    items = [(place, {"messages": item} if is_chat(item) else item) for place, item in items]
    first, naming = items[0][1] if items else None, columns or Columns()
    if isinstance(first, list) and sum(naming.is_header([str(cell)]) for cell in first) > 1:
        items = [(place, _named(f"{origin}, {place}", first, item)) for place, item in items[1:]]
    has_header = any(isinstance(item, Mapping) for _, item in items)
    rows = []
    for place, item in items:
        if not has_header:
            cells = by_position(list(item) if isinstance(item, (list, tuple)) else [item])
        elif not isinstance(item, Mapping):
            raise InputError(f"{origin}, {place}: expected named fields, as in the other rows.")
        else:
            fields = list(flattened(item))
            if len(cells := {column_key(name): cell for name, cell in fields}) < len(fields):
                raise InputError(f"{origin}, {place}: two fields differ only in case or spaces.")
        rows.append(Row(place, cells))
    table = Table(origin, rows, has_header, is_typed=True)
    return table if has_header or columns is None else by_positions(table, columns)


def _named(where: str, names: list[Any], item: Any) -> Any:
    if not isinstance(item, list):
        return item
    if len(item) > len(names):
        raise InputError(f"{where}: {len(item)} cells, where {len(names)} are expected.")
    return _object(list(zip(map(str, names), item, strict=False)))


def _items(origin: str, content: Any, columns: Columns) -> list[Any]:
    """The records of a list, of a list within an object, of any layout of pandas, or one record."""
    if not isinstance(content, dict):
        return content if isinstance(content, list) and not is_chat(content) else [content]
    if lists := [name for name, value in content.items() if _holds_records(value)]:
        if len(lists) > 1:
            raise InputError(
                f"{origin} holds several lists of rows ({', '.join(lists)}). Give each a file."
            )
        return content[lists[0]]
    match content:
        case {"columns": list(names), "data": list(rows)}:
            return [_named(f"{origin}, item {n}", names, row) for n, row in enumerate(rows, 1)]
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


OLD_WORKBOOK_MAGIC = b"\xd0\xcf\x11\xe0"
PLAIN_FORMATS = ("General", "GENERAL", "@", "0")
CARRIAGE_RETURN = "_x000D_"  # as a workbook spells it


def is_workbook(path: Path, data: bytes) -> bool:
    """Those of other kinds than .xlsx are refused."""
    names = set(zipped_names(path, data)) if data.startswith(ZIP_MAGIC) else set()
    if data.startswith(OLD_WORKBOOK_MAGIC) or names & {"content.xml", "xl/workbook.bin"}:
        raise InputError(
            f"{path} is a workbook of another kind, or has a password. Save it as .xlsx or CSV."
        )
    return "[Content_Types].xml" in names


def read_workbook(path: Path, data: bytes, sheet: str | None, columns: Columns) -> Table:
    """The sheet that is named, or else the only one with a header, or with anything in it."""
    sheets = {name: lines for name, lines in _sheets(path, data).items() if lines}
    headed = [name for name, lines in sheets.items() if header_index(lines, columns) is not None]
    if sheet is None and len(headed) == 1 and len(sheets) > 1:
        (sheet,) = headed
        others = ", ".join(repr(name) for name in sheets if name != sheet)
        logger.warning("%s: reading the sheet %r, and not %s.", path, sheet, others)
    name = choose_part(path, list(sheets), sheet, "sheets")
    return table_of(f"{path}#{name}" if sheet else str(path), sheets[name], columns, unit="row")


def _sheets(path: Path, data: bytes) -> dict[str, Lines]:
    from openpyxl import load_workbook

    with reading(path), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of styles and extensions that it cannot keep
        books = (load_workbook(io.BytesIO(data), True, data_only=only) for only in (True, False))
        twins = zip(*(book.worksheets for book in books), strict=True)
        return {values.title: _lines(values, formulas) for values, formulas in twins}


def _lines(values: Any, formulas: Any) -> Lines:
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # some programs state a wrong size
    lines = []
    for number, row in enumerate(zip(values.rows, formulas.rows, strict=True), start=1):
        if number > 2**20:
            raise ValueError("it has more rows than a sheet can")
        lines.append((number, trimmed(list(map(_text, *row)))))
    while lines and not lines[-1][1]:
        lines.pop()
    return lines


def _text(cell: Any, formula: Any) -> str:
    """What the cell shows. Excel turns some of what is typed into a date, a share or an error."""
    if (value := cell.value) is None:
        is_unsaved = formula.data_type == "f" and cell.data_type == "n"
        return Unreadable("is a formula with no saved value") if is_unsaved else ""
    if isinstance(value, bool):
        return str(value).upper()
    if cell.data_type == "e":
        return Unreadable(f"is the error {value}")
    if isinstance(value, str):
        return value.replace(CARRIAGE_RETURN, "\n").strip()
    if cell.is_date or cell.number_format not in PLAIN_FORMATS or "e" in str(value):
        return Unreadable(f"is {value} in the format {cell.number_format}; type it in as text")
    return str(value).removesuffix(".0")


SCAN_MARKS = {"IN:": "OUT:", "In:": "Out:", "in:": "out:"}
JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[{\["])')
PACKED = re.compile(r"\.(gz|bz2|xz|zst)$")
PARQUET_MAGIC = b"PAR1"
TABLE_SUFFIXES = {".csv": ",", ".tsv": "\t"}
LINE_SUFFIXES = (".src", ".source", ".in")  # beside its targets, such a file is never a table


def read_table(path: Path, columns: Columns, plain_lines: bool = False) -> Table:
    """With `plain_lines`, only tabs, a header or the file's name make a text into columns."""
    if pair := named_pair(path):
        return _parallel_table(*pair)
    origin, (file, part) = str(path), split_part(path)
    name, data = file.name, read_bytes(file)
    if is_workbook(file, data):
        return read_workbook(file, data, part, columns)
    if is_archive(data):
        name, data = extract(file, data, part)
        if is_workbook(path, data):
            return read_workbook(path, data, None, columns)
    elif part:
        raise InputError(f"{file} is no workbook or archive, so it has no part {part!r}.")
    if data.startswith(PARQUET_MAGIC) and b"\0" in data:
        return read_parquet(origin, data)

    text, suffix = decode_text(data, path), Path(PACKED.sub("", name.lower())).suffix
    start = [line.strip() for line in text.lstrip()[:20_000].split("\n") if line.strip()]
    if start and 2 * sum(map(_is_scan_line, start)) >= len(start):
        return scan_table(origin, text)
    is_text = suffix not in TABLE_SUFFIXES
    has_lines = suffix in LINE_SUFFIXES and counterpart(path) is not None
    may_be_lines = has_lines or (
        is_text and "json" not in suffix and not _has_columns(start, columns)
    )
    if may_be_lines and not plain_lines and (targets := counterpart(path)):
        logger.info("%s: the targets are the lines of %s.", path, targets)
        return _parallel_table(path, targets)
    if is_text and not has_lines and (JSON_START.match(text) or (start and "json" in suffix)):
        return read_json_table(origin, text, suffix in (".jsonl", ".ndjson"), columns)
    if may_be_lines and plain_lines:
        lines = all_lines(text).items()
        rows = [Row(f"line {n}", {"1": _scan_cells(s).get("source", s)}) for n, s in lines if s]
        return Table(origin, rows, False, [f"line {n}" for n, line in lines if not line])
    return read_delimited(origin, text, columns, default=TABLE_SUFFIXES.get(suffix, "\t"))


def scan_table(origin: str, text: str) -> Table:
    table = Table(origin, [])
    for number, line in all_lines(text).items():
        place = f"line {number}"
        if not line:
            table.blanks.append(place)
        elif cells := _scan_cells(line):
            table.rows.append(Row(place, cells))
        else:
            raise InputError(f"{origin}, {place}: expected 'IN: ... OUT: ...', not {line[:60]!r}.")
    return table


def _is_scan_line(line: str) -> bool:
    return line.startswith("IN:") or bool(_scan_cells(line))


def _scan_cells(line: str) -> dict[str, str]:
    """Empty if it is no such line. Only one in capitals may lack its target."""
    if (mark := SCAN_MARKS.get(line[:3])) is None:
        return {}
    source, *targets = re.split(rf"(?<=\s){mark}", line[3:])
    if not source.strip() or len(targets) > 1 or not (targets or mark.isupper()):
        return {}
    return {"source": source, "target": "".join(targets)}


def _has_columns(lines: list[str], columns: Columns) -> bool:
    """Whether tabs, a header on the first line or one of two names beneath a title say so."""
    rows = [re.split("[,;|\t]", line.replace('"', "")) for line in lines[:5]]
    named = [sum(columns.is_header([cell]) for cell in cells) for cells in rows]
    has_header = bool(rows) and len(rows[0]) > 1 and named[0] > 0
    is_table = max(named, default=0) > 1 or any(map(MARKDOWN_RULE.match, lines[:20]))
    return has_header or is_table or 2 * sum("\t" in line for line in lines) > len(lines)


def _parallel_table(*paths: Path) -> Table:
    """Line N of the first file is a command, and line N of the second its target."""
    texts = [_text_of(path).rstrip() for path in paths]
    sources, targets = (all_lines(text) if text else {} for text in texts)
    if len(sources) != len(targets):
        raise InputError(
            f"{paths[0]} has {len(sources):,} lines, and {paths[1]} has {len(targets):,}."
        )
    table = Table(" and ".join(map(str, paths)), [])
    if sources and all(Columns().is_header([lines[1]]) for lines in (sources, targets)):
        raise InputError(
            f"{table.origin}, line 1: {sources[1]!r} and {targets[1]!r} may be a header or a pair. "
            "Remove them, or move them down if they are a pair."
        )
    for number, source in sources.items():
        if source or targets[number]:
            table.rows.append(Row(f"line {number}", {"source": source, "target": targets[number]}))
        else:
            table.blanks.append(f"line {number}")
    return table


def _text_of(path: Path) -> str:
    file, part = split_part(path)
    data = read_bytes(file)
    return decode_text(extract(file, data, part)[1] if is_archive(data) else data, path)
