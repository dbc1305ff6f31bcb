"""A breakdown as one page that needs no other file, and the same from Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..data.examples import Rows, rows_of
from ..data.paths import write_json, write_text
from ..data.tables import Columns, column_key
from ..models.validation import InputError, unknown
from ..tasks.splitting import Sheet
from . import breakdown as titles
from .breakdown import Breakdown, System
from .edits import edits
from .outputs import OutputReader

FORMATS = (".html", ".htm", ".json")
MAX_MISSES = 5000  # a phone cannot lay out many more
COMPOUND = (
    "A compound is a part of a target with the part that holds it: call(boss(Bo)) has call(boss) "
    "and boss(Bo). Where targets have no tree, it is a run of two or three tokens."
)
NOTES = {
    "Compounds": COMPOUND,
    titles.FAILING: f"Exact match of the rows that have each. {COMPOUND}",
    titles.CONFUSIONS: "The share of rows in which the first token was written as the second.",
    titles.WELL_FORMED: "The share of outputs that pass each check.",
    titles.TOP_FUNCTION: "The share of rows whose outermost function is right.",
    titles.PRECISION: "Of the arguments that were written, the share that the target has too.",
    titles.RECALL: "Of the targets' arguments, the share that were written with the right value.",
}


def check_report_name(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise unknown("report format", path.suffix, FORMATS)


def write_report(path: Path, breakdown: Breakdown, title: str) -> None:
    check_report_name(path)
    if path.suffix.lower() == ".json":
        write_json(path, breakdown.to_dict())
    else:
        write_text(path, report_html(breakdown, title))


def report_html(breakdown: Breakdown, title: str) -> str:
    from jinja2 import Environment, StrictUndefined

    systems = breakdown.systems
    missed = [r for r in range(len(breakdown.test)) if not all(s.right[r] for s in systems)]
    # Past the limit they are taken evenly, as a test file is often sorted by kind.
    count = min(len(missed), MAX_MISSES)
    shown = [missed[place * len(missed) // count] for place in range(count)]
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    misses = [_miss(breakdown, row) for row in shown]
    return page.render(title=title, breakdown=breakdown, notes=NOTES, missed=missed, misses=misses)


def _miss(breakdown: Breakdown, row: int) -> dict[str, Any]:
    example, failing = breakdown.test[row], breakdown.tables.get(titles.FAILING, {})
    answers = [
        {"output": (output := system.outputs[row]), "right": system.right[row]}
        | {"edits": edits(output.text, example.target_text, breakdown.unordered)}
        for system in breakdown.systems
    ]
    # What the page's filters look at.
    outputs = [system.outputs[row].text for system in breakdown.systems]
    facts = {
        "texts": [example.source_text, example.target_text, *outputs],
        "kinds": [f"{title}: {kinds[row]}" for title, kinds in breakdown.kinds.items()],
        "compounds": [c for c in breakdown.compounds[row] if failing.keys() & {c, f"{c} (unseen)"}],
        "right": [bool(system.right[row]) for system in breakdown.systems],
    }
    return {"number": row + 1, "example": example, "answers": answers, "facts": facts}


def other_columns(sheet: Sheet) -> dict[str, list[Any]]:
    """The cells of a test's columns besides its pairs."""
    names = {column_key(name) for name in sheet.rows[0]} - {"source", "target"}
    return {name: sheet.column(name) for name in names}


def evaluate_predictions(
    predictions: Sequence[Any] | Mapping[str, Sequence[Any]],
    test_dataset: Rows,
    train_dataset: Rows | None = None,
    *,
    group_by: str | Sequence[str] = (),
    report: str | Path | None = None,
    source_column: str | None = None,
    target_column: str | None = None,
    prediction_column: str | None = None,
    unordered: bool = False,
) -> dict[str, Any]:
    """Score and compare systems as `cgps evaluate` does, giving what `--report FILE.json` holds.

    `predictions` has a text, a list of tokens, a JSON value or a pipeline's record for each test
    row; or it maps the names of several systems to such lists.
    """
    named = predictions if isinstance(predictions, Mapping) else {"predictions": predictions}
    if not named or any(isinstance(rows, (str, Path)) for rows in named.values()):
        raise InputError("predictions takes a list of outputs, or a dict of such lists by name.")
    columns = Columns(source_column, target_column)
    test, train = Sheet.of_rows("test_dataset", test_dataset, columns), []
    if train_dataset is not None:
        train = Sheet.of_rows("train_dataset", train_dataset, columns).examples
    reader = OutputReader(test.examples, columns, other_columns(test), prediction_column)
    systems = [
        System.judged(
            str(name), reader.read_rows(name, list(rows_of(rows))), test.examples, unordered
        )
        for name, rows in named.items()
    ]
    names = [group_by] if isinstance(group_by, str) else group_by
    groups = {name: test.column(name) for name in names}
    breakdown = Breakdown(systems, test.examples, train, groups, unordered)
    if report:
        write_report(Path(report).expanduser(), breakdown, "the test set")
    return breakdown.to_dict()
