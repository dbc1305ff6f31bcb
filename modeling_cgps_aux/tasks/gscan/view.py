"""How a gSCAN scene, and what a model does in it, are shown. No model reads any of this."""

from collections.abc import Sequence

import numpy as np

from ...models.grids import DIRECTIONS
from ..moves import walk
from .language import LEFT, PULL, PUSH, RIGHT, SHAPES, WALK
from .planner import LIGHTEST_HEAVY

SYMBOLS = "●■▮"
PAINTS = ("#dc2626", "#16a34a", "#2563eb", "#ca8a04")
LEGEND = (
    ", ".join(map(" ".join, zip(SYMBOLS, SHAPES, strict=True)))
    + f". The number is the size; from {LIGHTEST_HEAVY}, a move takes two pushes or pulls."
)
EXAMPLES = (
    "pull a red small square while spinning",
    "push a big cylinder while zigzagging",
    "walk to a yellow circle hesitantly",
)


def glyph(cell: Sequence[int]) -> tuple[str, str]:
    shape, colour, size, *_, walker = cell
    if walker:
        return "▶▼◀▲"[walker - 1], "#111827"
    return (
        (SYMBOLS[shape - 1] + "₁₂₃₄"[size - 1], PAINTS[colour - 1]) if shape else ("·", "#9ca3af")
    )


def scale(cell: Sequence[int]) -> float:
    return 0.25 + 0.2 * cell[2] if cell[2] else 0.6


def replay(grid: np.ndarray, actions: Sequence[str]) -> tuple[np.ndarray, list[bool]]:
    """A push or a pull moves the walker with the thing under it, if the next cell is free."""
    sizes = dict(np.ndenumerate(grid[..., 2]))
    x, y = np.argwhere(grid[..., -1])[0]
    poses, carries, effort = [(x, y, int(grid[x, y, -1]) - 1)], [False], 0
    for action in actions:
        x, y, heading = walk(poses[-1], [action], (WALK, LEFT, RIGHT))[-1].tolist()
        step_x, step_y = DIRECTIONS[(heading + 2 * (action == PULL)) % len(DIRECTIONS)]
        size, ahead = sizes.get((x, y), 0), (x + step_x, y + step_y)
        is_handled = action in (PUSH, PULL) and size > 0 and sizes.get(ahead) == 0
        effort = 0 if action == WALK else effort + is_handled
        if is_moved := is_handled and effort > (size >= LIGHTEST_HEAVY):
            sizes[x, y], sizes[ahead], (x, y), effort = 0, size, ahead, 0
        poses.append((x, y, heading))
        carries.append(bool(is_moved))
    return np.array(poses), carries
