"""What a task says of the grids that come with its commands."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..data.examples import Example
from .moves import walk

Glyph = Callable[[Sequence[int]], tuple[str, str]]


@dataclass(frozen=True)
class World:
    """Each example of a grounded task has a grid of ids, (W, H, factors), with one walker in it.

    Attributes:
        factors: For each channel of a cell, the names of its ids; id 0 is for nothing there. The
            last channel is the walker, whose ids 1 to 4 are its headings: +x, +y, -x, -y.
        moves: The tokens on which the walker steps forward, turns left and turns right.
        glyph: For drawing: a cell's ids -> a short text and its CSS colour.
        stage: For showing a typed command: its words and a seed -> an example of it.
        examples: Commands for the demo to offer.
        legend: For the demo: what the glyphs stand for.
        scale: For drawing: a cell's ids -> how much of the cell its thing fills. The rest of its
            glyph, after the first character, is then a label.
        replay: For drawing, where actions can move things: a grid and actions -> the walker's
            poses, and whether it took a thing along to each.
    """

    factors: Mapping[str, Sequence[str]]
    moves: tuple[str, str, str]
    glyph: Glyph | None = None
    stage: Callable[[Sequence[str], int], Example] | None = None
    examples: Sequence[str] = ()
    legend: str = ""
    scale: Callable[[Sequence[int]], float] | None = None
    replay: Callable[[np.ndarray, Sequence[str]], tuple[np.ndarray, list[bool]]] | None = None

    def route(self, grid: np.ndarray, actions: Sequence[str]) -> np.ndarray:
        """The walker's x, y and heading at the start and after each action, (1 + actions, 3)."""
        x, y = np.argwhere(grid[..., -1])[0]
        return walk((x, y, int(grid[x, y, -1]) - 1), actions, self.moves)
