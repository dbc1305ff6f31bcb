"""A sweep file: the runs that it asks for, and the table of their records."""

import hashlib
import json
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cached_property, reduce
from itertools import chain, product, zip_longest
from pathlib import Path
from typing import Any, TypeVar

from ..data.files import write_table
from ..data.paths import write_text
from ..data.text import read_text, read_yaml
from ..markup import format_table, markdown
from ..models.validation import InputError, unknown
from .record import RunRecord, essential
from .settings import checked, merge, resolve_settings, without_defaults

T = TypeVar("T")
SHARES = ("exact_match", "success", "soft_f1")  # the endings of the scores that run from 0 to 1
CSV_COLUMNS = ("row", "column", "score", "mean", "deviation", "worst", "runs", "published")
MIN_ROWS_TO_FOLD = 5  # in a smaller table, equal scores are easier to read in their column


@dataclass(frozen=True)
class Run:
    """The name ends in a hash of all settings: tables share a run, and an edit makes a new one."""

    name: str
    overrides: dict[str, Any]
    removed: dict[str, Any]  # those of them that only an earlier release could run

    @classmethod
    def of(cls, overrides: dict[str, Any]) -> "Run":
        valid, removed = _sorted_out(overrides)
        settings = essential({**resolve_settings(valid), **removed})
        digest = hashlib.sha256(json.dumps(without_defaults(settings)).encode()).hexdigest()[:8]
        title = f"{settings['task']}-{Path(settings['preset']).stem}-seed{settings['seed']}"
        return cls(re.sub(r"[^\w-]", "-", f"{title}-{digest}"), valid | removed, removed)


def _sorted_out(settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings that this release takes, in their types, and those that it refuses."""
    valid: dict[str, Any] = {}
    for name in sorted(settings, key=lambda name: name != "task"):  # a task may add settings
        with suppress(InputError):
            valid |= checked({name: settings[name]})
    return valid, {name: value for name, value in settings.items() if name not in valid}


@dataclass(eq=False)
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
    records_dir: Path
    rows: list[Line]
    columns: list[Line]
    settings: dict[str, Any] = field(default_factory=dict)
    seeds: list[int] = field(default_factory=lambda: [0])
    score: str | list[str] = "test_exact_match"
    axis: str | None = None  # a setting that the rows vary, to plot the scores against
    pages: list[str] = field(default_factory=list)  # Markdown files that show the table

    @classmethod
    def load(cls, path: Path, records_dir: Path | None = None) -> "Sweep":
        content = read_yaml(path)
        try:
            for key in ("rows", "columns"):
                if not isinstance(content.get(key), list) or not content[key]:
                    raise InputError(f"It needs a list of {key}.")
                content[key] = [_build(Line, line) for line in content[key]]
            sweep = _build(
                cls, content, path=path, records_dir=records_dir or path.parent / "records"
            )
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
            # A record tells a setting that has been removed from a mistake.
            for item in _sorted_out(owner.settings)[1].items():
                if not any(item in record.overrides.items() for record in self._all_records):
                    checked(dict([item]))
            for seed in owner.seeds or ():
                checked({"seed": seed})
        for line in (*self.rows, *self.columns):
            if line.only is not None and (line in self.columns or not isinstance(line.only, list)):
                raise InputError(f"only is a row's list of columns, and {line.name!r} misuses it.")
            line.name = str(line.name)  # YAML reads a name such as 5 as a number
            line.published = line.published and {str(k): v for k, v in line.published.items()}
        names = [column.name for column in self.columns]
        for row in self.rows:
            for name in [*(row.published or ()), *(row.only or ())]:
                if str(name) not in names:
                    raise unknown(f"column in the row {row.name!r}", name, names)
        self.runs()

    @property
    def measured_rows(self) -> list[Line]:
        return [row for row in self.rows if row.published is None]

    @cached_property
    def cells(self) -> dict[tuple[Line, Line], list[Run]]:
        """By row and column, for those that have runs."""
        cells = {}
        for row, column in product(self.measured_rows, self.columns):
            if not row.only or column.name in map(str, row.only):
                layers = (_sorted_out(owner.settings) for owner in (self, column, row))
                overrides = reduce(merge, (valid | removed for valid, removed in layers))
                seeds = row.seeds or column.seeds or self.seeds
                cells[row, column] = [Run.of(overrides | {"seed": seed}) for seed in seeds]
        return cells

    def scores(self, row: Line, column: Line) -> list[str]:
        score = row.score or column.score or self.score
        return [score] if isinstance(score, str) else score

    def runs(self) -> list[Run]:
        """Each run once, seed by seed, so that a sweep cut short has something in every cell."""
        turns = chain.from_iterable(zip_longest(*self.cells.values()))
        return list({run.name: run for run in turns if run}.values())

    def records(self, runs: Sequence[Run]) -> tuple[list[RunRecord], bool]:
        """Those of a cell, and whether they are from before a change to its preset or defaults."""
        paths = (self.records_dir / f"{run.name}.json" for run in runs)
        if current := [RunRecord.load(path) for path in paths if path.is_file()]:
            return current, False
        recipes = defaultdict(list)  # so that no mean mixes runs of two versions of a preset
        for run in runs:
            for record in self._by_present_name.get(run.name, ()):
                recipes[json.dumps(record.settings | {"seed": None})].append(record)

        def closeness(records: list[RunRecord]) -> tuple[bool, int]:
            asked = [run.overrides for run in runs]
            return any(record.overrides in asked for record in records), len(records)

        return max(recipes.values(), key=closeness, default=[]), bool(recipes)

    @cached_property
    def _all_records(self) -> list[RunRecord]:
        return list(map(RunRecord.load, sorted(self.records_dir.glob("*.json"))))

    @cached_property
    def _by_present_name(self) -> dict[str, list[RunRecord]]:
        """Records under the names that their commands have today. No other task is imported."""
        tasks, named = {run.overrides.get("task") for run in self.runs()}, defaultdict(list)
        for record in self._all_records:
            if record.overrides and record.overrides.get("task") in tasks:
                with suppress(InputError):  # its preset's file may be gone
                    named[Run.of(record.overrides).name].append(record)
        return named


def _build(kind: type[T], content: Any, **own: Any) -> T:
    if not isinstance(content, dict) or (kind is Line and "name" not in content):
        raise InputError(f"Each row and column needs a name, and {content!r} has none.")
    valid = [item.name for item in fields(kind) if item.name not in own]  # type: ignore[arg-type]
    if stray := [key for key in content if key not in valid]:
        raise unknown("key", stray[0], valid)
    return kind(**content, **own)


@dataclass
class Measure:
    """One score over a cell's finished runs: a percentage if it is a share."""

    score: str
    values: list[float]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.values)

    @property
    def deviation(self) -> float:
        return statistics.stdev(self.values) if len(self.values) > 1 else 0.0

    def __str__(self) -> str:
        if not self.score.endswith(SHARES):
            return f"{self.mean:,.0f}" if self.mean >= 10 else f"{self.mean:.2g}"
        if len(set(self.values)) == 1:
            return _percent(self.mean)
        return f"{_percent(self.mean)} ± {self.deviation:.1f} (worst {_percent(min(self.values))})"


def _percent(value: float) -> str:
    """Only a perfect score reads 100."""
    if value == 100:
        return "100"
    return f"{value:.1f}" if value < 99.9 else f"{min(value, 99.99):.2f}"


class ResultsTable:
    def __init__(self, sweep: Sweep) -> None:
        self.sweep, self.missing, self.outdated = sweep, 0, 0  # the last two count cells
        self._cells: dict[tuple[Line, Line], list[RunRecord]] = {}
        for place, runs in sweep.cells.items():
            self._cells[place], is_outdated = sweep.records(runs)
            self.missing += len(self._cells[place]) < len(runs)
            self.outdated += is_outdated
        self.records = list(chain.from_iterable(self._cells.values()))
        self.commits = sorted({r.environment["commit"] or "unknown" for r in self.records})

    def _finished(self, row: Line) -> list[list[RunRecord]]:
        """The records of each cell in which the row has runs."""
        return [records for (own, _), records in self._cells.items() if own is row]

    def title(self, row: Line) -> str:
        """The row's name, with any of its settings that a run left out as doing nothing."""
        records = list(chain.from_iterable(self._finished(row)))
        stated = without_defaults(essential(row.settings))
        idle = [name for name in stated if any(name not in r.settings for r in records)]
        return f"{row.name} (no effect: {', '.join(idle)})" if idle else row.name

    def measures(self, row: Line, column: Line) -> list[Measure]:
        records, measures = self._cells.get((row, column), []), []
        for score in self.sweep.scores(row, column) if records else ():
            if lacking := [record for record in records if score not in record.scores]:
                raise InputError(
                    f"{self.sweep.path}: the runs of {row.name} on {column.name} have no score "
                    f"{score!r}. They have {', '.join(lacking[0].scores)}."
                )
            factor = 100 if score.endswith(SHARES) else 1
            measures.append(Measure(score, [factor * record.scores[score] for record in records]))
        return measures

    def _cell(self, row: Line, column: Line) -> str:
        if (row, column) in self._cells:
            return " / ".join(map(str, self.measures(row, column))) or "not run"
        return str((row.published or {}).get(column.name, ""))

    def grid(self) -> list[list[str]]:
        columns = self.sweep.columns
        lines = [["", *(column.name for column in columns), "Runs a cell", "Training, s"]]
        for row in self.sweep.rows:
            counts = sorted(map(len, cells := self._finished(row)))
            runs = " to ".join(map(str, dict.fromkeys(counts[:1] + counts[-1:])))
            seconds = [record.scores["train_runtime"] for records in cells for record in records]
            time = f"{statistics.median(seconds):.0f}" if seconds else ""
            lines.append([self.title(row), *(self._cell(row, c) for c in columns), runs, time])
        return lines

    def lines(self, column: Line) -> dict[tuple[str, str], dict[float, list[float]]]:
        """For a plot: the scores of each group of rows that differ in the sweep's axis alone.

        The line of rows such as "fast, 5%" is called "fast". Any other is called by its settings.
        """
        lines: dict = defaultdict(dict)
        for row in self.sweep.measured_rows:
            others = dict(row.settings)
            x, measures = others.pop(self.sweep.axis or "", None), self.measures(row, column)
            settings = ", ".join(v if type(v) is str else f"{k} {v}" for k, v in others.items())
            if x is not None and measures:
                label = row.name.rpartition(", ")[0] or settings
                lines[label, settings][float(x)] = measures[0].values
        return lines


def to_markdown(table: ResultsTable) -> str:
    """A column that is the same in every row stands once, in a caption."""
    grid = table.grid()
    same = _constant_columns(table, grid)
    kept = [[cell for index, cell in enumerate(line) if index not in same] for line in grid]
    notes = "; ".join(f"{markdown(grid[0][index])} = {value}" for index, value in same.items())
    return format_table(kept) + (f"\nIn each row that was run: {notes}.\n" if same else "")


def _constant_columns(table: ResultsTable, grid: list[list[str]]) -> dict[int, str]:
    """By index, those with one value in all the measured rows, and none in the published ones."""
    measured = [row.published is None for row in table.sweep.rows]
    same = {}
    for index, (_, *cells) in list(enumerate(zip(*grid, strict=True)))[1:]:
        if list(map(bool, cells)) == measured and len(values := set(cells) - {""}) == 1:
            same[index] = values.pop()
    scores = set(range(1, len(table.sweep.columns) + 1))
    if scores <= same.keys() or sum(measured) < MIN_ROWS_TO_FOLD:
        return {index: value for index, value in same.items() if index not in scores}
    return same


def _csv_lines(table: ResultsTable) -> Iterator[dict[str, str | float]]:
    """One for each score of each cell."""
    for row in table.sweep.rows:
        for name, figure in (row.published or {}).items():
            yield {"row": row.name, "column": str(name), "published": str(figure)}
        for column in table.sweep.columns if row.published is None else ():
            for measure in table.measures(row, column):
                yield {
                    "row": table.title(row),
                    "column": column.name,
                    "score": measure.score,
                    "mean": round(measure.mean, 4),
                    "deviation": round(measure.deviation, 4),
                    "worst": round(min(measure.values), 4),
                    "runs": len(measure.values),
                }


def save_table(table: ResultsTable, tables_dir: Path) -> None:
    """Write the three formats, and refresh the table on each page that the sweep names."""
    name = table.sweep.path.stem
    write_text(tables_dir / f"{name}.md", to_markdown(table))
    write_text(tables_dir / f"{name}.tex", format_table(table.grid(), "latex"))
    lines = [dict.fromkeys(CSV_COLUMNS) | line for line in _csv_lines(table)]
    write_table(tables_dir / f"{name}.csv", lines)
    for page in table.sweep.pages:
        fill_page(table.sweep.path.parent / page, name, to_markdown(table))


def fill_page(path: Path, name: str, table: str) -> None:
    """Put `table` between the page's `<!-- table: NAME -->` and `<!-- /table -->`."""
    opening, closing = f"<!-- table: {name} -->", "<!-- /table -->"
    pattern = re.compile(f"{re.escape(opening)}.*?{closing}", re.DOTALL)
    text, found = pattern.subn(lambda _: f"{opening}\n\n{table}\n{closing}", read_text(path))
    if not found:
        raise InputError(
            f"{path} has no place for the table. Add the lines {opening} and {closing}."
        )
    write_text(path, text)
