"""Fitting a confidence to be the chance of an exact match, and the threshold of its warning."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from ..models.checks import LEAST_THRESHOLD, USUAL_WEIGHTS, chance
from ..models.prediction import Prediction

# A hundred rows cannot settle several weights alone, so each is drawn to its usual value.
# The spreads are in logits: for the average row, and for one deviation of a kind of evidence.
LEVEL_SPREAD, WEIGHT_SPREAD = 0.8, 0.35
NEWTON_STEPS = 30
CAUTION = 0.25  # standard errors; the lowest threshold that passes has often passed by luck
MIN_ROWS = 30  # with fewer, a share of right answers is too uncertain to report


def calibrate(
    predictions: Sequence[Prediction], hits: Sequence[bool], precision: float, hard: int = 0
) -> tuple[dict[str, Any] | None, dict[str, float]]:
    """A config's `calibration`, and how many usual rows it answers, and how many rightly.

    The first `hard` rows were picked for being hard. They show what each kind of evidence is
    worth, but have a level of their own, and the threshold is for the usual rows.
    """
    usual = len(hits) - hard
    figures: dict[str, float] = {"rows": len(hits), "usual_rows": usual}
    answered = [
        ({**own.evidence, "is_hard": float(row < hard)}, hit)
        for row, (own, hit) in enumerate(zip(predictions, hits, strict=True))
        if own.evidence
    ]
    if not answered:
        return None, figures
    weights = _fit([row for row, _ in answered], [hit for _, hit in answered])
    del weights["is_hard"]
    # An answer with a reason is warned of whatever the threshold is.
    rest = [
        (chance(weights, row), hit)
        for row, hit in answered
        if not (row["is_hard"] or row.get("has_reasons"))
    ]
    threshold = _threshold(sorted(rest, reverse=True), precision)
    calibration = {"weights": weights, "threshold": threshold}
    kept = [hit for confidence, hit in rest if confidence >= threshold]
    if usual >= MIN_ROWS:
        figures["answered"] = len(kept) / usual
        figures |= {"answered_exact_match": fmean(kept)} if kept else {}
    return calibration, figures


def _fit(evidence: Sequence[Mapping[str, float]], hits: Sequence[bool]) -> dict[str, float]:
    """The weights of a logistic regression."""
    names = ["bias", *sorted({name for row in evidence for name in row})]
    rows = np.array([[1.0, *(row.get(name, 0.0) for name in names[1:])] for row in evidence])
    usual, right = np.array([USUAL_WEIGHTS.get(name, 0.0) for name in names]), np.array(hits, float)
    average, variances = rows.mean(0), rows.var(0).clip(0.1)
    variances[0] = 0  # the bias is held only through the average row
    pulls = np.outer(average, average) / LEVEL_SPREAD**2 + np.diag(variances) / WEIGHT_SPREAD**2
    weights = usual.copy()
    for _ in range(NEWTON_STEPS):
        chances = (1 + np.tanh(rows @ weights / 2)) / 2
        slope = rows.T @ (chances - right) + pulls @ (weights - usual)
        curvature = rows.T @ rows / 4 + pulls  # an upper bound, so no step overshoots
        weights -= np.linalg.solve(curvature, slope)
    return dict(zip(names, weights.round(4).tolist(), strict=True))


def _threshold(ranked: Sequence[tuple[float, bool]], precision: float) -> float:
    """The lowest above which `precision` of answers are right. The surest of `ranked` is first."""
    chances, right = np.array(ranked, float).reshape(-1, 2).T
    # The fitted chances are steadier than the few hits, and the hits correct a poor fit.
    counts = np.arange(1, len(ranked) + 1)
    shares = (chances + right).cumsum() / 2 / counts
    reached = chances[shares - CAUTION * np.sqrt(shares * (1 - shares) / counts) >= precision]
    threshold = float(reached.min()) if len(reached) else precision
    if len(reached) == len(ranked):  # these rows do not show where answers begin to fail
        threshold = LEAST_THRESHOLD
    return round(min(max(threshold, LEAST_THRESHOLD), precision), 4)
