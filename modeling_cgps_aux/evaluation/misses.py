"""Where a wrong prediction first went wrong."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from ..data.examples import Example
from ..models.configuration_cgps import ACTION
from ..models.prediction import Prediction


def is_right(prediction: Prediction, example: Example) -> bool:
    whole = prediction.error is None and not prediction.truncated
    return whole and prediction.tokens == list(example.target)


def first_error(
    prediction: Prediction, example: Example, order: Sequence[str]
) -> dict[str, Any] | None:
    """The earliest step (from 0) and stream that differ from the gold ones. None marks the end."""
    found: dict[str, Sequence[Any]] = {ACTION: prediction.tokens, **prediction.aux}
    gold: dict[str, Sequence[Any]] = {ACTION: example.target, **example.aux}
    errors = [
        {"step": step, "stream": name, "predicted": ours, "expected": theirs}
        for name in order
        if name in gold
        for step, (ours, theirs) in enumerate(zip_longest(found[name], gold[name]))
        if ours != theirs
    ]
    return min(errors, key=lambda error: error["step"], default=None)


def judged_record(prediction: Prediction, example: Example, order: Sequence[str]) -> dict[str, Any]:
    record = prediction.to_record() | {
        "target": example.target,
        "correct": is_right(prediction, example),
    }
    if not record["correct"] and prediction.error is None:
        record["first_error"] = first_error(prediction, example, order)
    return record
