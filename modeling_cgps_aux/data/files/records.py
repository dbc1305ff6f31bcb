"""JSON, JSON Lines and Parquet: formats whose cells have types."""

import io
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from ...models.errors import InputError
from ..text import all_lines, json_or_none, limit_unpacked, parse_json
from .columns import Columns
from .headers import by_positions
from .nesting import flattened, is_chat
from .table import Row, Table, Unreadable, by_position, column_key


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
