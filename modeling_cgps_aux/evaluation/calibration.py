"""Fitting a confidence to be the chance of an exact match, and the threshold of its warning."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from ..models.checks import LEAST_THRESHOLD, USUAL_WEIGHTS, chance
from ..models.prediction import Prediction

# A hundred rows cannot settle several weights alone, so each is drawn to its usual value.
BIAS_SPREAD, WEIGHT_SPREAD = 1.0, 0.5  # the second is in logits for one deviation of the evidence
NEWTON_STEPS = 30
MIN_ROWS = 30  # with fewer, a share of right answers is too uncertain to report


def calibrate(
    predictions: Sequence[Prediction], hits: Sequence[bool], precision: float
) -> tuple[dict[str, Any] | None, dict[str, float]]:
    """A config's `calibration`, and how many of these rows it answers, and how many rightly."""
    figures: dict[str, float] = {"rows": len(hits)}
    answered = [
        (own.evidence, hit) for own, hit in zip(predictions, hits, strict=True) if own.evidence
    ]
    if not answered:
        return None, figures
    weights = _fit([row for row, _ in answered], [hit for _, hit in answered])
    # An answer with a reason is warned of whatever the threshold is.
    rest = [(chance(weights, row), hit) for row, hit in answered if not row.get("has_reasons")]
    threshold = _threshold(sorted(rest, reverse=True), precision)
    calibration = {"weights": weights, "threshold": threshold}
    kept = [hit for confidence, hit in rest if confidence >= threshold]
    if len(hits) >= MIN_ROWS:
        figures["answered"] = len(kept) / len(hits)
        figures |= {"answered_exact_match": fmean(kept)} if kept else {}
    return calibration, figures


def _fit(evidence: Sequence[Mapping[str, float]], hits: Sequence[bool]) -> dict[str, float]:
    """The weights of a logistic regression."""
    names = ["bias", *sorted({name for row in evidence for name in row})]
    rows = np.array([[1.0, *(row.get(name, 0.0) for name in names[1:])] for row in evidence])
    usual, right = np.array([USUAL_WEIGHTS.get(name, 0.0) for name in names]), np.array(hits, float)
    pulls = np.array([BIAS_SPREAD**-2, *(rows[:, 1:].var(0).clip(0.1) / WEIGHT_SPREAD**2)])
    weights = usual.copy()
    for _ in range(NEWTON_STEPS):
        chances = (1 + np.tanh(rows @ weights / 2)) / 2
        slope = rows.T @ (chances - right) + pulls * (weights - usual)
        curvature = rows.T @ rows / 4 + np.diag(pulls)  # an upper bound, so no step overshoots
        weights -= np.linalg.solve(curvature, slope)
    return dict(zip(names, weights.round(4).tolist(), strict=True))


def _threshold(ranked: Sequence[tuple[float, bool]], precision: float) -> float:
    """The lowest above which `precision` of answers are right. The surest of `ranked` is first."""
    chances, right = np.array(ranked, float).reshape(-1, 2).T
    # The fitted chances are steadier than the few hits, and the hits correct a poor fit.
    shares = (chances + right).cumsum() / 2 / np.arange(1, len(ranked) + 1)
    reached = chances[shares >= precision]
    threshold = float(reached.min()) if len(reached) else precision
    if len(reached) == len(ranked):  # these rows do not show where answers begin to fail
        threshold = LEAST_THRESHOLD
    return round(min(max(threshold, LEAST_THRESHOLD), precision), 4)
