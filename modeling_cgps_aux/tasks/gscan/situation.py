"""A gSCAN grid. Cells are (x, y): the column from the west, and the row from the north."""

from functools import cache
from typing import NamedTuple

import numpy as np

from .language import COLOURS, SHAPES

SIZES = (1, 2, 3, 4)
HEADINGS = ("east", "south", "west", "north")
FACTORS = {
    "shape": ("no shape", *SHAPES),
    "colour": ("no colour", *COLOURS),
    "size": ("no size", *map(str, SIZES)),
    "walker": ("no walker", *HEADINGS),
}

Cell = tuple[int, int]


class Thing(NamedTuple):
    shape: str
    colour: str
    size: int


class Situation(NamedTuple):
    side: int
    walker: Cell
    heading: int
    things: dict[Cell, Thing]

    def grid(self) -> np.ndarray:
        """All that a model sees of it: the ids of `FACTORS`, (side, side, 4)."""
        grid = np.zeros((self.side, self.side, len(FACTORS)), dtype=np.uint8)
        for cell, thing in self.things.items():
            grid[cell] = _ids(thing)
        grid[(*self.walker, -1)] = 1 + self.heading
        return grid


@cache
def _ids(thing: Thing) -> np.ndarray:
    ids = SHAPES.index(thing.shape), COLOURS.index(thing.colour), SIZES.index(thing.size)
    return np.array([*(1 + index for index in ids), 0], dtype=np.uint8)
