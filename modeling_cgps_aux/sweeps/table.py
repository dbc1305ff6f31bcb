"""A sweep's table, from its records."""

import statistics
from dataclasses import dataclass
from pathlib import Path

from ..checkpoints.record import RunRecord
from ..models.errors import InputError
from ..runs.planning import idle_flags
from ..runs.presets import preset_names, resolve_settings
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
