"""JSON, JSON Lines and Parquet: formats whose cells have types."""

import io
from collections.abc import Iterable, Mapping
from typing import Any

from ...models.errors import InputError
from ..text import json_or_none, numbered_lines, parse_json
from .columns import Columns
from .table import Row, Table, by_position, column_key

# A number is a token like any other, and keeps its spelling.
AS_SPELLED: dict[str, Any] = {"parse_int": str, "parse_float": str, "strict": False}


def read_json_table(origin: str, text: str, is_lines: bool) -> Table:
    lines = list(numbered_lines(text).items())
    if len(lines) > 1 and json_or_none(lines[0][1], **AS_SPELLED) is not None:
        items = [(f"line {n}", parse_json(line, origin, n, **AS_SPELLED)) for n, line in lines]
        return records_table(origin, items)
    content = parse_json(text, origin, **AS_SPELLED)
    if is_lines and len(lines) == 1 and not _holds_records(content):
        return records_table(origin, [(f"line {lines[0][0]}", content)])
    items = [(f"item {n}", item) for n, item in enumerate(_items(origin, content), start=1)]
    return records_table(origin, items)


def read_parquet(origin: str, data: bytes) -> Table:
    import pyarrow as pa  # it comes with datasets, which other formats can do without
    import pyarrow.parquet as pq

    try:
        records = pq.ParquetFile(io.BytesIO(data)).read().to_pylist()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{origin} is a damaged Parquet file: {error}") from error
    return numbered_table(origin, records)


def numbered_table(origin: str, records: Iterable[Any]) -> Table:
    return records_table(origin, [(f"row {n}", record) for n, record in enumerate(records, 1)])


def records_table(origin: str, items: list[tuple[str, Any]]) -> Table:
    """Records by their place: all mappings, or else lists and texts that are read by position."""
    first = items[0][1] if items else None
    if isinstance(first, list) and sum(Columns().is_header([str(cell)]) for cell in first) > 1:
        names = [str(cell) for cell in first]
        items = [
            (place, dict(zip(names, item, strict=False)) if isinstance(item, list) else item)
            for place, item in items[1:]
        ]
    has_header = any(isinstance(item, Mapping) for _, item in items)
    rows = []
    for place, item in items:
        if not has_header:
            cells = by_position(list(item) if isinstance(item, (list, tuple)) else [item])
        elif not isinstance(item, Mapping):
            raise InputError(f"{origin}, {place}: expected named fields, as in the other rows.")
        elif len(cells := {column_key(name): cell for name, cell in item.items()}) < len(item):
            raise InputError(f"{origin}, {place}: two fields differ only in case or spaces.")
        rows.append(Row(place, cells))
    return Table(origin, rows, has_header)


def _items(origin: str, content: Any) -> list[Any]:
    """The records of a list, of a list within an object, of an object of columns, or one record."""
    if not isinstance(content, dict):
        return content if isinstance(content, list) else [content]
    if lists := [name for name, value in content.items() if _holds_records(value)]:
        if len(lists) > 1:
            raise InputError(
                f"{origin} holds several lists of rows ({', '.join(lists)}). Give each a file."
            )
        return content[lists[0]]
    if not all(isinstance(value, (list, dict)) for value in content.values()):
        return [content]
    columns = [list(v.values()) if isinstance(v, dict) else v for v in content.values()]
    if len(set(map(len, columns))) > 1:
        raise InputError(f"{origin}: the columns {', '.join(content)} differ in length.")
    return [dict(zip(content, cells, strict=True)) for cells in zip(*columns, strict=True)]


def _holds_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
