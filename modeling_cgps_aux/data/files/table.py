"""What every format is read into."""

from dataclasses import dataclass
from typing import Any, NamedTuple


class Row(NamedTuple):
    place: str  # such as "line 7"
    cells: dict[str, Any]  # by column name, or with no header by position from "1"


@dataclass
class Table:
    origin: str
    rows: list[Row]
    has_header: bool = True

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.cells))


def column_key(name: object) -> str:
    return " ".join(str(name).casefold().split())


def by_position(cells: list[Any]) -> dict[str, Any]:
    return {str(number): cell for number, cell in enumerate(cells, start=1)}
