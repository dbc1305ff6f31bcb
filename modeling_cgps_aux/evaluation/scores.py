"""Exact match of freely generated outputs, compared as programs, and the scores of goal models."""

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

from ..data.examples import AUX_PREFIX, Example, Scenes, request_key, tokens
from ..data.progress import DELAY_SECONDS
from ..models.pipeline_goal import chances
from ..models.prediction import Command, Prediction, Predictor
from ..models.programs import matches
from ..models.shared import ACTION
from ..models.validation import InputError

METRIC_PATH = str(Path(__file__).with_name("stream_exact_match.py"))  # for evaluate.load
LIMIT_MARGIN = 1.5  # times the longest reference: a model may spell it in more pieces

Streams = Mapping[str, Sequence[Sequence[Any] | None]]  # a stream's name -> its values in each row


def is_right(prediction: Prediction, example: Example, unordered: bool = False) -> bool:
    """Whether the output is the target's program. With `unordered`, children have no order."""
    if prediction.error is not None or prediction.truncated:
        return False
    return matches(prediction.text, example.target_text, unordered)


def score(
    predictor: Predictor,
    predictions: Sequence[Prediction],
    examples: Sequence[Example],
    unordered: bool = False,
) -> dict[str, float]:
    """A model's exact match: of its outputs, by case, and of each of its streams."""
    right = [is_right(*pair, unordered) for pair in zip(predictions, examples, strict=True)]
    whole = [None if found.error or found.truncated else found for found in predictions]
    names = predictor.processor.values
    streams = _stream_scores(
        {name: [found.aux[name] if found else None for found in whole] for name in names},
        {name: [example.aux.get(name) for example in examples] for name in names},
    )
    unspellable = sum(not predictor.processor.can_write(example.target) for example in examples)
    return row_scores(right, predictions, examples) | streams | {"rows_unspellable": unspellable}


def row_scores(
    right: Sequence[bool], predictions: Sequence[Prediction], examples: Sequence[Example]
) -> dict[str, float]:
    """What any system's scores hold: exact match, by case too, and the rows that were lost."""
    cases = defaultdict(list)
    for hit, example in zip(right, examples, strict=True):
        if example.case is not None:
            cases[example.case].append(hit)
    named = sorted(cases) if len(cases) > 1 else []
    return {
        "exact_match": fmean(right),
        **{f"case_{case}_exact_match": fmean(cases[case]) for case in named},
        "rows": len(examples),
        "rows_truncated": sum(found.truncated for found in predictions),
        "rows_unreadable": sum(found.error is not None for found in predictions),
        "rows_unspellable": 0,  # only a model has a vocabulary
    }


def in_training(held_out: Iterable[Example], train: Iterable[Example]) -> list[bool]:
    """For each row, whether training has a request that models read alike, on the same grid."""

    def key(row: Example) -> tuple:
        return request_key(row.source_text), row.key[1]

    keys = set(map(key, train))
    return [key(row) in keys for row in held_out]


def overlap_scores(right: Sequence[bool], seen: Sequence[bool]) -> dict[str, float]:
    """How many rows also occur in training, and the exact match without them, if any do."""
    if not any(seen):
        return {}
    new = [hit for hit, is_seen in zip(right, seen, strict=True) if not is_seen]
    scores: dict[str, float] = {"rows_in_training": sum(seen)}
    return scores | {"new_exact_match": fmean(new)} if new else scores


def exact_match_scores(
    predictions: Sequence[str | Sequence[Any]],
    references: Sequence[str | Sequence[Any]],
    aux_predictions: Streams | None = None,
    aux_references: Streams | None = None,
    unordered: bool = False,
) -> dict[str, float]:
    """The `evaluate` metric: the share of outputs that are right, and the same for each stream."""

    def is_same(found: str | Sequence[Any], gold: str | Sequence[Any]) -> bool:
        output, target = (x if isinstance(x, str) else " ".join(x) for x in (found, gold))
        if output == target and not (isinstance(found, str) or isinstance(gold, str)):
            return list(found) == list(gold)  # a token may hold a space
        return matches(output, target, unordered)

    streams = _stream_scores(aux_predictions or {}, aux_references or {})
    return {"exact_match": _share(is_same, predictions, references)} | streams


def _stream_scores(predictions: Streams, references: Streams) -> dict[str, float]:
    """A stream is scored on the rows that have a reference for it."""
    if lacking := [name for name in references if name not in predictions]:
        raise InputError(f"There are references for stream {lacking[0]!r}, but no predictions.")
    return {
        f"{AUX_PREFIX}{name}_exact_match": _share(
            lambda found, gold: tokens(found) == tokens(gold), predictions[name], rows
        )
        for name, rows in references.items()
        if any(row is not None for row in rows)
    }


def _share(
    is_same: Callable[[Any, Any], bool], predictions: Sequence[Any], references: Sequence[Any]
) -> float:
    if len(predictions) != len(references) or not len(references):
        raise InputError(
            f"Cannot score {len(predictions)} predictions against {len(references)} references."
        )
    pairs = zip(predictions, references, strict=True)
    return fmean(
        ours is not None and is_same(ours, gold) for ours, gold in pairs if gold is not None
    )


def judged_record(
    prediction: Prediction, example: Example, order: Sequence[str] = (), unordered: bool = False
) -> dict[str, Any]:
    """A prediction's record, with its target and verdict. `order` is that of a model's streams."""
    record = prediction.to_record() | {"target": example.target, "target_text": example.target_text}
    record["correct"] = is_right(prediction, example, unordered)
    if order and prediction.error is None and not record["correct"]:
        found: dict[str, Sequence[Any]] = {ACTION: prediction.tokens, **prediction.aux}
        record["first_error"] = _first_error(found, {ACTION: example.target, **example.aux}, order)
    return record


def _first_error(
    found: Mapping[str, Sequence[Any]], gold: Mapping[str, Sequence[Any]], order: Sequence[str]
) -> dict[str, Any] | None:
    """The earliest step (from 0) and stream that differ from the gold ones. None marks the end."""
    errors = [
        {"step": step, "stream": name, "predicted": ours, "expected": theirs}
        for name in order
        if name in gold
        for step, (ours, theirs) in enumerate(zip_longest(found[name], gold[name]))
        if ours != theirs
    ]
    return min(errors, key=lambda error: error["step"], default=None)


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
