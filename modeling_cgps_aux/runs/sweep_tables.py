"""A sweep's table from its records: as Markdown, CSV and LaTeX, and in the pages that show it."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from ..data.files import write_table
from ..data.paths import write_text
from ..data.text import read_text
from ..markup import format_table, markdown
from ..models.validation import InputError
from .record import RunRecord, essential
from .settings import without_defaults
from .sweep import Line, Sweep

SHARES = ("exact_match", "success", "soft_f1")  # the endings of the scores that run from 0 to 1
CSV_COLUMNS = ("row", "column", "score", "mean", "deviation", "worst", "runs", "published")
MIN_ROWS_TO_FOLD = 5  # in a smaller table, equal scores are easier to read in their column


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
