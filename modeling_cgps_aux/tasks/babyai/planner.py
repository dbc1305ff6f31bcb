"""Exact value iteration over the player's poses. It has nothing to train."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..moves import walk
from .world import MAX_STEPS, MOVES, ahead, successors

DISCOUNT = 0.9


def plan(free: np.ndarray, goals: np.ndarray, starts: np.ndarray) -> list[list[int]]:
    """For each scene, the fewest actions after which the player faces a goal; none if it cannot."""
    done = ahead(goals)
    values = done.astype(float)
    while True:
        options = successors(values, free)
        previous, values = values, np.where(done, 1.0, DISCOUNT * options.max(0))
        if np.array_equal(values, previous):
            break

    plans = []
    for row, pose in enumerate(starts):
        actions: list[int] = []
        while 0 < values[row][tuple(pose)] < 1:
            actions.append(int(options[:, row, pose[0], pose[1], pose[2]].argmax()))
            pose = walk(pose, actions[-1:], MOVES, free[row])[-1]
        plans.append(actions)
    return plans


def chance_at_random(free: np.ndarray, goals: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The exact chance of facing a goal in time, turning and moving at random: (N,)."""
    done = ahead(goals)
    chances = np.zeros(done.shape, dtype=np.float32)
    for _ in range(MAX_STEPS):
        chances = successors(np.maximum(chances, done), free).mean(0)
    return chances[np.arange(len(starts)), starts[:, 0], starts[:, 1], starts[:, 2]]


def follow(
    free: np.ndarray, starts: np.ndarray, plans: Iterable[Sequence[int]]
) -> list[np.ndarray]:
    """For each scene, the poses that its plan goes through."""
    scenes = zip(free, starts, plans, strict=True)
    return [walk(start, actions, MOVES, cells) for cells, start, actions in scenes]
