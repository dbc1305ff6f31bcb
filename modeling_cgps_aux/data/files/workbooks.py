"""Excel workbooks."""

import io
import logging
import warnings
from pathlib import Path
from typing import Any

from ...models.errors import InputError
from ..text import reading
from .archives import ZIP_MAGIC, choose_part, zipped_names
from .columns import Columns
from .headers import header_index, table_of
from .table import Lines, Table, Unreadable, trimmed

logger = logging.getLogger(__name__)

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
