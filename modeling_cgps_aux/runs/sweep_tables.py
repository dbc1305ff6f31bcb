"""A sweep's table from its records: as Markdown, CSV and LaTeX, and in the pages that show it."""

import csv
import io
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..data.paths import write_text
from ..data.text import read_text
from ..markup import latex, markdown, markdown_table, spreadsheet
from ..models.validation import InputError
from .planning import idle_flags
from .record import RunRecord
from .settings import preset_names, resolve_settings
from .sweep import Line, Sweep

SHARES = ("exact_match", "success", "soft_f1")  # the endings of the scores that run from 0 to 1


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
    def __init__(self, sweep: Sweep, records_dir: Path) -> None:
        self.sweep = sweep
        paths = {run.name: records_dir / f"{run.name}.json" for run in sweep.runs()}
        self.records = {
            name: RunRecord.load(path) for name, path in paths.items() if path.is_file()
        }
        self.missing = len(paths) - len(self.records)

    @property
    def commits(self) -> list[str]:
        return sorted(
            {record.environment["commit"] or "unknown" for record in self.records.values()}
        )

    def finished(self, row: Line, column: Line) -> list[RunRecord]:
        return [
            self.records[run.name]
            for run in self.sweep.cell(row, column)
            if run.name in self.records
        ]

    def title(self, row: Line) -> str:
        """The row's name, with any of its settings that did nothing in its runs."""
        idle: dict[str, str] = {}
        for run in (run for each in self.sweep.columns for run in self.sweep.cell(row, each)[:1]):
            ran = (
                self.records[run.name].settings.get("preset") if run.name in self.records else None
            )
            idle |= idle_flags(
                resolve_settings(run.overrides, ran if ran in preset_names() else None)
            )
        names = [name for name in idle if name in row.settings]
        return f"{row.name} (no effect: {', '.join(names)})" if names else row.name

    def measures(self, row: Line, column: Line) -> list[Measure]:
        records, measures = self.finished(row, column), []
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
        return " / ".join(map(str, self.measures(row, column))) or "not run"

    def grid(self) -> list[list[str]]:
        columns = self.sweep.columns
        lines = [["", *(column.name for column in columns), "Runs a cell", "Training, s"]]
        for row in self.sweep.rows:
            if row.published is not None:
                published = {str(name): str(figure) for name, figure in row.published.items()}
                lines.append(
                    [row.name, *(published.get(column.name, "") for column in columns), "", ""]
                )
                continue
            own = [column for column in columns if self.sweep.cell(row, column)]
            cells = [self._cell(row, column) if column in own else "" for column in columns]
            finished = [self.finished(row, column) for column in own]
            counts = sorted({len(records) for records in finished})
            seconds = [record.scores["train_runtime"] for records in finished for record in records]
            runs = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else str(counts[0])
            lines.append(
                [
                    self.title(row),
                    *cells,
                    runs,
                    f"{statistics.median(seconds):.0f}" if seconds else "",
                ]
            )
        return lines


CSV_COLUMNS = ("row", "column", "score", "mean", "deviation", "worst", "runs", "published")
MIN_ROWS_TO_FOLD = 5  # in a smaller table, equal scores are easier to read in their column


def to_markdown(table: ResultsTable) -> str:
    """A column that is the same in every row stands once, in a caption."""
    grid = table.grid()
    same = _constant_columns(table, grid)
    kept = [[cell for index, cell in enumerate(line) if index not in same] for line in grid]
    notes = "; ".join(f"{markdown(grid[0][index])} = {value}" for index, value in same.items())
    return markdown_table(kept) + (f"\nIn each row that was run: {notes}.\n" if same else "")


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


def to_latex(table: ResultsTable) -> str:
    header, *body = (" & ".join(map(latex, line)) + r" \\" for line in table.grid())
    alignment = "l" + "r" * (len(table.sweep.columns) + 2)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def to_csv(table: ResultsTable) -> str:
    """One line for each score of each cell."""
    text = io.StringIO()
    writer = csv.DictWriter(text, CSV_COLUMNS, lineterminator="\n")
    writer.writeheader()
    for line in _csv_lines(table):
        writer.writerow(
            {k: spreadsheet(v) if isinstance(v, str) else round(v, 4) for k, v in line.items()}
        )
    return text.getvalue()


def _csv_lines(table: ResultsTable) -> Iterator[dict[str, str | float]]:
    for row in table.sweep.rows:
        for name, figure in (row.published or {}).items():
            yield {"row": row.name, "column": str(name), "published": str(figure)}
        for column in table.sweep.columns if row.published is None else ():
            for measure in table.measures(row, column):
                yield {
                    "row": table.title(row),
                    "column": column.name,
                    "score": measure.score,
                    "mean": measure.mean,
                    "deviation": measure.deviation,
                    "worst": min(measure.values),
                    "runs": len(measure.values),
                }


def write_table(table: ResultsTable, tables_dir: Path) -> None:
    """Write the three formats, and refresh the table on each page that the sweep names."""
    name = table.sweep.path.stem
    for suffix, render in {"md": to_markdown, "csv": to_csv, "tex": to_latex}.items():
        write_text(tables_dir / f"{name}.{suffix}", render(table))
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
