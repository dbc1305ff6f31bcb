"""A breakdown as one page that needs no other file, and the same from Python."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..data.examples import Rows, rows_of
from ..data.paths import write_json, write_text
from ..data.tables import Columns
from ..models.validation import InputError, unknown
from ..tasks.splitting import Sheet
from .breakdown import MEASURES, Breakdown
from .overlap import written
from .systems import Judged, Trial, edits, outputs_of

FORMATS = (".html", ".htm", ".json")
MAX_MISSES = 5000  # a phone cannot lay out many more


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

    systems = breakdown.trial.systems
    missed = [r for r in range(len(breakdown.trial.test)) if not all(s.right[r] for s in systems)]
    # Past the limit they are taken evenly, as a test file is often sorted by kind.
    count = min(len(missed), MAX_MISSES)
    shown = [missed[place * len(missed) // count] for place in range(count)]
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    return page.render(
        title=title,
        breakdown=breakdown,
        measures=MEASURES,
        missed=len(missed),
        misses=list(_misses(breakdown, shown)),
    )


def _misses(breakdown: Breakdown, rows: Sequence[int]) -> Iterator[dict[str, Any]]:
    def answer(system: Judged, row: int, target: Sequence[str]) -> dict[str, Any]:
        output, right = system.outputs[row], system.right[row]
        notes = [output.error, output.warning, output.truncated and "Cut at the length limit."]
        notes.append(output.confidence is not None and f"Confidence {output.confidence:.2f}.")
        changes = [] if right else edits(target, system.tokens[row])
        return {"right": right, "edits": changes, "note": " ".join(map(str, filter(None, notes)))}

    for row in rows:
        example = breakdown.trial.test[row]
        yield {
            "number": row + 1,
            "source": written(example.source),
            "target": written(example.target),
            "kinds": [f"{title}: {kinds[row]}" for title, kinds in breakdown.kinds.items()],
            "answers": [answer(system, row, example.target) for system in breakdown.trial.systems],
        }


def evaluate_predictions(
    predictions: Sequence[Any] | Mapping[str, Sequence[Any]],
    test_dataset: Rows,
    train_dataset: Rows | None = None,
    *,
    group_by: str | Sequence[str] = (),
    report: str | Path | None = None,
    source_column: str | None = None,
    target_column: str | None = None,
) -> dict[str, Any]:
    """Score and compare systems as `cgps evaluate` does, giving what `--report FILE.json` holds.

    `predictions` has a text, a list of tokens or a pipeline's record for each test row; or it maps
    the names of several systems to such lists.
    """
    named = predictions if isinstance(predictions, Mapping) else {"predictions": predictions}
    if not named or any(isinstance(rows, (str, Path)) for rows in named.values()):
        raise InputError("predictions takes a list of outputs, or a dict of such lists by name.")
    columns = Columns(source_column, target_column)
    test, train = Sheet.of_rows("test_dataset", test_dataset, columns), []
    if train_dataset is not None:
        train = Sheet.of_rows("train_dataset", train_dataset, columns).examples
    outputs = {str(k): outputs_of(k, rows_of(rows), test.examples) for k, rows in named.items()}
    groups = {
        name: test.column(name) for name in ([group_by] if isinstance(group_by, str) else group_by)
    }
    breakdown = Breakdown(Trial.of(test.examples, outputs, train), groups)
    if report:
        write_report(Path(report).expanduser(), breakdown, "the test set")
    return breakdown.to_dict()
