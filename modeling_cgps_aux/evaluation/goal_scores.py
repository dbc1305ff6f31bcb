"""How well goal maps match the goals."""

from collections.abc import Callable

import numpy as np

from ..data.scenes import Scenes
from ..models.goal_finding import chances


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
