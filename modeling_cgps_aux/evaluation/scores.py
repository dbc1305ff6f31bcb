"""Exact match of freely generated sequences."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ..data.examples import AUX_PREFIX, Example, Scenes, tokens
from ..data.progress import DELAY_SECONDS
from ..models.pipeline_goal import chances
from ..models.prediction import Command, Prediction, Predictor
from ..models.shared import ACTION
from ..models.validation import InputError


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


def top_is_goal(logits: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """For each scene, whether some goal scores strictly above every other cell."""
    best_goal, best_other = (np.where(g, logits, -np.inf).max((1, 2)) for g in (goals, ~goals))
    return best_goal > best_other


def soft_f1(logits: np.ndarray, goals: np.ndarray) -> float:
    """As in the code of Spilsbury & Ilin: precision and recall are each a mean over scenes."""
    maps = chances(logits)
    hits = (maps * goals).sum((1, 2))
    precision, recall = ((hits / x.sum((1, 2)).clip(1e-30)).mean() for x in (maps, goals))
    return float(2 * precision * recall / (precision + recall)) if precision else 0.0


def score_goals(
    logits: np.ndarray,
    scenes: Scenes,
    act: Callable[[Scenes, np.ndarray], dict[str, float]] | None = None,
) -> dict[str, float]:
    goals = scenes.column("goals")
    return {
        "exact_match": float(top_is_goal(logits, goals).mean()),
        "soft_f1": soft_f1(logits, goals),
        **(act(scenes, logits) if act else {}),
        "rows": len(scenes),
    }


METRIC_PATH = str(Path(__file__).with_name("stream_exact_match"))  # for evaluate.load
LIMIT_MARGIN = 1.5  # times the longest reference: a model may spell it in more pieces


def exact_match_scores(
    predictions: Sequence[Sequence[Any] | None],
    references: Sequence[Sequence[Any]],
    aux_predictions: Mapping[str, Sequence[Sequence[Any] | None]] | None = None,
    aux_references: Mapping[str, Sequence[Sequence[Any] | None]] | None = None,
) -> dict[str, float]:
    """The share of whole sequences that are right, for the actions and for each stream.

    A text is split at white space. A prediction of None is a miss.
    A stream is scored on the rows that have a reference for it.
    """
    scores = {"exact_match": _share_equal(predictions, references)}
    for name, gold in (aux_references or {}).items():
        if name not in (aux_predictions or {}):
            raise InputError(f"There are references for stream {name!r}, but no predictions.")
        if any(row is not None for row in gold):
            found = (aux_predictions or {})[name]
            scores[f"{AUX_PREFIX}{name}_exact_match"] = _share_equal(found, gold)
    return scores


def _share_equal(
    predictions: Sequence[Sequence[Any] | None], references: Sequence[Sequence[Any] | None]
) -> float:
    if len(predictions) != len(references) or not len(references):
        raise InputError(
            f"Cannot score {len(predictions)} predictions against {len(references)} references."
        )
    hits = [
        found is not None and tokens(found) == tokens(gold)
        for found, gold in zip(predictions, references, strict=True)
        if gold is not None
    ]
    return sum(hits) / len(hits)


def predict(
    predictor: Predictor,
    commands: Sequence[Command],
    batch_size: int = 256,
    progress: str | None = None,
    **options: Any,
) -> list[Prediction]:
    """Decode commands, with a progress bar under the title `progress`."""
    stream = predictor.stream(commands, batch_size, **options)
    return list(progress_bar(stream, progress, len(commands), batch_size) if progress else stream)


def scoring_limit(predictor: Predictor, examples: Iterable[Example]) -> int:
    """New tokens past which an output is wrong, and not worth waiting for. 0 with no reference."""
    longest = 0
    for example in (example for example in examples if example.target):
        with suppress(InputError):
            longest = max(longest, len(predictor.processor.encode_target(example.target)))
    return int(LIMIT_MARGIN * longest)


def progress_bar(
    stream: Iterable[Prediction], title: str, total: int, batch_size: int
) -> Iterable[Prediction]:
    """Rows come a batch at a time, so only at a batch's end does the mean rate hold."""
    timing = {"delay": DELAY_SECONDS, "maxinterval": math.inf, "smoothing": 0}
    return tqdm(stream, title, total, leave=False, miniters=batch_size, **timing)


def score(
    predictor: Predictor, predictions: Sequence[Prediction], examples: Sequence[Example]
) -> dict[str, float]:
    """Exact match, overall and by case, and counts of the rows that could not have been right."""
    streams = predictor.processor.values
    whole = [None if found.error or found.truncated else found for found in predictions]
    scores = exact_match_scores(
        [found.tokens if found else None for found in whole],
        [example.target for example in examples],
        {name: [found.aux[name] if found else None for found in whole] for name in streams},
        {name: [example.aux.get(name) for example in examples] for name in streams},
    )
    return (
        scores
        | by_case(list(map(is_right, predictions, examples)), examples)
        | {
            "rows": len(examples),
            "rows_truncated": sum(found.truncated for found in predictions),
            "rows_unreadable": sum(found.error is not None for found in predictions),
            "rows_unspellable": sum(not predictor.processor.can_write(e.target) for e in examples),
        }
    )


def by_case(right: Sequence[bool], examples: Sequence[Example]) -> dict[str, float]:
    hits = defaultdict(list)
    for hit, example in zip(right, examples, strict=True):
        if example.case is not None:
            hits[example.case].append(hit)
    cases = sorted(hits) if len(hits) > 1 else []
    return {f"case_{case}_exact_match": fmean(hits[case]) for case in cases}
