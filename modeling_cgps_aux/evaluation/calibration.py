"""Fitting a confidence to be the chance of an exact match, and the threshold of its warning."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from ..models.prediction import Prediction
from ..models.trust import USUAL_WEIGHTS, chance, judge

# A hundred rows cannot settle several weights alone, so each is drawn to its usual value.
BIAS_SPREAD, WEIGHT_SPREAD = 1.0, 0.5  # the second is in logits for one deviation of the evidence
NEWTON_STEPS = 30
LEAST_THRESHOLD = 0.5  # an answer that is more likely wrong than right is always warned of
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
    calibration = _fit([row for row, _ in answered], [hit for _, hit in answered], precision)
    kept = [hit for row, hit in answered if not judge(calibration, row)[1]]
    if len(hits) >= MIN_ROWS and kept:
        figures |= {"answered": len(kept) / len(hits), "answered_exact_match": fmean(kept)}
    return calibration, figures


def _fit(
    evidence: Sequence[Mapping[str, float]], hits: Sequence[bool], precision: float
) -> dict[str, Any]:
    """Logistic weights, and the lowest threshold above which `precision` of answers are right."""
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
    fitted = dict(zip(names, weights.round(4).tolist(), strict=True))

    chances = np.array([chance(fitted, row) for row in evidence])
    order = np.argsort(-chances)
    # The fitted chances are steadier than the few hits, and the hits correct a poor fit.
    shares = (chances + right)[order].cumsum() / 2 / np.arange(1, len(order) + 1)
    reached = chances[order][shares >= precision]
    threshold = float(reached.min()) if len(reached) else precision
    if len(reached) == len(order):  # these rows do not show where answers begin to fail
        threshold = LEAST_THRESHOLD
    return {
        "weights": fitted,
        "threshold": round(min(max(threshold, LEAST_THRESHOLD), precision), 4),
    }
