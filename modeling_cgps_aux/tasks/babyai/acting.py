"""From a model's goal map to an episode."""

import numpy as np

from ...data.examples import Scenes
from . import minigrid_episodes
from .planner import chance_at_random, follow, plan
from .world import MAX_STEPS, ahead, walkable


def _actions(scenes: Scenes, logits: np.ndarray) -> list[list[int]]:
    """Head for the nearest of the cells that are tied for the highest score, and stay there."""
    best = logits == logits.max((1, 2), keepdims=True)
    plans = plan(walkable(scenes.grids), best, scenes.column("poses"))
    return [actions[:MAX_STEPS] for actions in plans]


def routes(scenes: Scenes, logits: np.ndarray) -> list[np.ndarray]:
    return follow(walkable(scenes.grids), scenes.column("poses"), _actions(scenes, logits))


def act(scenes: Scenes, logits: np.ndarray) -> dict[str, float]:
    """The share of episodes that succeed: in minigrid itself, if the scenes are from there."""
    goals = scenes.column("goals")
    if scenes.seeds is not None:
        successes = minigrid_episodes.play(scenes.seeds, _actions(scenes, logits))
    else:
        episodes = zip(ahead(goals), routes(scenes, logits), strict=True)
        successes = [facing[tuple(poses[1:].T)].any() for facing, poses in episodes]
    floor = chance_at_random(walkable(scenes.grids), goals, scenes.column("poses"))
    return {"success": float(np.mean(successes)), "random_success": float(floor.mean())}
