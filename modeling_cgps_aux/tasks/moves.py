"""How a walker moves on a grid, in every task. A pose is x, y and a heading."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..models.grids import DIRECTIONS

EAST, SOUTH, WEST, NORTH = range(len(DIRECTIONS))


def walk(
    start: Iterable[int],
    actions: Iterable[Any],
    moves: Sequence[Any],
    free: np.ndarray | None = None,
) -> np.ndarray:
    """The pose at the start and after each action, (1 + actions, 3).

    `moves` are the actions that step forward, turn left and turn right; others change nothing.
    Given `free` cells, (W, H), a step into any other cell does not happen.
    """
    forward, left, right = moves
    x, y, heading = map(int, start)
    poses = [(x, y, heading)]
    for action in actions:
        heading = (heading + int(action == right) - int(action == left)) % len(DIRECTIONS)
        ahead = x + DIRECTIONS[heading][0], y + DIRECTIONS[heading][1]
        if action == forward and (free is None or free[ahead]):
            x, y = ahead
        poses.append((x, y, heading))
    return np.array(poses)
