"""What every format is read into."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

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
