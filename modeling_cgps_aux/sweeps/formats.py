"""A sweep's table as Markdown, CSV and LaTeX, and within the pages that show it."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from ..data.text import read_text
from ..data.writing import write_text
from ..markup import latex, markdown, markdown_table, spreadsheet
from ..models.errors import InputError
from .table import ResultsTable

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
