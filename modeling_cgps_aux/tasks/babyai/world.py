"""GoToLocal's grid, missions and moves. The ids are minigrid's."""

from collections.abc import Sequence

import numpy as np

from ...models.grids import DIRECTIONS

TYPES = ("unseen", "empty", "wall", "floor", "door", "key", "ball", "box", "goal", "lava", "agent")
COLOURS = ("red", "green", "blue", "purple", "yellow", "grey")
OBJECTS = ("key", "ball", "box")
EMPTY, WALL, PLAYER = (TYPES.index(name) for name in ("empty", "wall", "agent"))
MISSIONS = [
    f"go to {article} {colour} {thing}"
    for colour in COLOURS
    for thing in OBJECTS
    for article in ("the", "a")
]
LEFT, RIGHT, FORWARD = range(3)
MOVES = FORWARD, LEFT, RIGHT
MAX_STEPS = 64

SYMBOLS = {"empty": "", "wall": "▒", "key": "†", "ball": "●", "box": "■"}
LEGEND = ", ".join(f"{symbol} {name}" for name, symbol in SYMBOLS.items() if symbol) + "."
PAINTS = ("#dc2626", "#16a34a", "#2563eb", "#9333ea", "#ca8a04", "#6b7280")


def walkable(grids: np.ndarray) -> np.ndarray:
    return np.isin(grids[..., 0], (EMPTY, PLAYER))


def ahead(cells: np.ndarray) -> np.ndarray:
    """(N, W, H) -> what each pose faces, (N, W, H, heading). No pose in a room faces an edge."""
    return np.stack([np.roll(cells, (-x, -y), (1, 2)) for x, y in DIRECTIONS], axis=-1)


def successors(values: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The value of each pose (N, W, H, heading) after each action, (actions, N, W, H, heading)."""
    moved = np.stack(
        [np.roll(values[..., d], (-x, -y), (1, 2)) for d, (x, y) in enumerate(DIRECTIONS)], axis=-1
    )
    forward = np.where(ahead(free), moved, values)
    return np.stack([np.roll(values, 1, -1), np.roll(values, -1, -1), forward])


def glyph(cell: Sequence[int]) -> tuple[str, str]:
    kind, colour, heading = cell
    if kind == PLAYER:
        return "▶▼◀▲"[heading], "#111827"
    return SYMBOLS.get(TYPES[kind], "?"), PAINTS[colour]
