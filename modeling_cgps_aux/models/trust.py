"""From the evidence for an answer to the chance that it is right."""

import math
from collections.abc import Mapping
from typing import Any

# The weight of each kind of evidence before any is fitted, and what a fit is drawn towards.
USUAL_WEIGHTS = {"bias": -0.3, "margin": 0.45, "log_probability": 0.25, "unexplained": -1.0}


def chance(weights: Mapping[str, float], evidence: Mapping[str, float]) -> float:
    terms = (weight * {"bias": 1.0, **evidence}.get(name, 0.0) for name, weight in weights.items())
    return (1 + math.tanh(sum(terms) / 2)) / 2


def judge(
    calibration: Mapping[str, Any] | None, evidence: Mapping[str, float]
) -> tuple[float, list[str]]:
    """An answer's confidence, and a warning if that is under the threshold."""
    calibration = calibration or {"weights": USUAL_WEIGHTS, "threshold": 0.5}
    confidence = chance(calibration["weights"], evidence)
    doubt = f"This answer may be wrong: its chance of being right is only {confidence:.0%}."
    return confidence, [doubt] if confidence < calibration["threshold"] else []
