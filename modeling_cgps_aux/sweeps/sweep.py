"""A sweep file: a table whose rows and columns are settings, and whose cells are runs by seed."""

import hashlib
import json
import re
from dataclasses import dataclass, field, fields
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

from ..checkpoints.record import essential
from ..data.text import read_yaml
from ..models.errors import InputError, unknown
from ..runs.flags import checked
from ..runs.presets import merge, resolve_settings, without_defaults

T = TypeVar("T")


@dataclass(frozen=True)
class Run:
    """The name ends in a hash of all settings: tables share a run, and an edit makes a new one."""

    name: str
    overrides: dict[str, Any]

    @classmethod
    def of(cls, overrides: dict[str, Any]) -> "Run":
        settings = essential(resolve_settings(checked(overrides)))
        digest = hashlib.sha256(json.dumps(without_defaults(settings)).encode()).hexdigest()[:8]
        title = f"{settings['task']}-{Path(settings['preset']).stem}-seed{settings['seed']}"
        return cls(re.sub(r"[^\w-]", "-", f"{title}-{digest}"), overrides)


@dataclass
class Line:
    """A row or a column. A row with `published` figures, by column name, has no runs."""

    name: str
    settings: dict[str, Any] = field(default_factory=dict)
    seeds: list[int] | None = None
    score: str | list[str] | None = None
    published: dict[str, Any] | None = None
    only: list[str] | None = None  # the columns in which a row has runs, if not all


@dataclass
class Sweep:
    path: Path
    rows: list[Line]
    columns: list[Line]
    settings: dict[str, Any] = field(default_factory=dict)
    seeds: list[int] = field(default_factory=lambda: [0])
    score: str | list[str] = "test_exact_match"
    axis: str | None = None  # a setting that the rows vary, to plot the scores against
    pages: list[str] = field(default_factory=list)  # Markdown files that show the table

    @classmethod
    def load(cls, path: Path) -> "Sweep":
        content = read_yaml(path)
        try:
            for key in ("rows", "columns"):
                if not isinstance(content.get(key), list) or not content[key]:
                    raise InputError(f"It needs a list of {key}.")
                content[key] = [_build(Line, line) for line in content[key]]
            sweep = _build(cls, content | {"path": path})
            sweep._check()
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return sweep

    def _check(self) -> None:
        owners: list[Sweep | Line] = [self, *self.rows, *self.columns]
        for owner in owners:
            if not isinstance(owner.settings, dict):
                raise InputError(f"settings must hold 'name: value' lines, not {owner.settings!r}.")
            if owner.seeds is not None and not (isinstance(owner.seeds, list) and owner.seeds):
                raise InputError(f"seeds must be a list such as [0, 1, 2], not {owner.seeds!r}.")
        for line in (*self.rows, *self.columns):
            if line.only is not None and (line in self.columns or not isinstance(line.only, list)):
                raise InputError(f"only is a row's list of columns, and {line.name!r} misuses it.")
            line.name = str(line.name)
        names = [column.name for column in self.columns]
        for row in self.rows:
            for name in [*(row.published or ()), *(row.only or ())]:
                if str(name) not in names:
                    raise unknown(f"column in the row {row.name!r}", name, names)
        self.runs()

    @property
    def measured_rows(self) -> list[Line]:
        return [row for row in self.rows if row.published is None]

    def cell(self, row: Line, column: Line) -> list[Run]:
        if row.only and column.name not in map(str, row.only):
            return []
        layers = (checked(owner.settings) for owner in (self, column, row))
        overrides = reduce(merge, layers)
        return [
            Run.of(overrides | {"seed": seed}) for seed in row.seeds or column.seeds or self.seeds
        ]

    def scores(self, row: Line, column: Line) -> list[str]:
        score = row.score or column.score or self.score
        return [score] if isinstance(score, str) else score

    def runs(self) -> list[Run]:
        """Each run once, seed by seed, so that a sweep cut short has something in every cell."""
        cells = [self.cell(row, column) for row in self.measured_rows for column in self.columns]
        ranked = sorted(
            ((i, run) for cell in cells for i, run in enumerate(cell)), key=lambda pair: pair[0]
        )
        return list({run.name: run for _, run in ranked}.values())


def _build(kind: type[T], content: Any) -> T:
    if not isinstance(content, dict) or (kind is Line and "name" not in content):
        raise InputError(f"Each row and column needs a name, and {content!r} has none.")
    valid = [item.name for item in fields(kind)]  # type: ignore[arg-type]
    for key in content:
        if key not in valid:
            raise unknown("key", key, (name for name in valid if name != "path"))
    return kind(**content)
