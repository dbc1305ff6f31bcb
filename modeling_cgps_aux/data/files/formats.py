"""Telling a file's format from its content, and reading it into a table."""

import logging
import re
from pathlib import Path

from ...models.errors import InputError
from ..paths import counterpart, named_pair, split_part
from ..text import all_lines, decode_text, read_bytes
from .archives import extract, is_archive
from .columns import Columns
from .delimited import MARKDOWN_RULE, read_delimited
from .records import read_json_table, read_parquet
from .table import Row, Table
from .workbooks import is_workbook, read_workbook

logger = logging.getLogger(__name__)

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
