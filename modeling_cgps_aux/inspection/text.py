"""A prediction as plain text."""

from collections.abc import Mapping, Sequence
from typing import Any

from .goal_views import GoalView


def aligned(tokens: Sequence[str], aux: Mapping[str, Sequence[Any]]) -> str:
    """The actions, with each stream's values beneath them."""
    rows = [["actions", *tokens], *([name, *map(str, values)] for name, values in aux.items())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def drawn(view: GoalView) -> str:
    """A scene, with brackets around the cells that were picked."""
    size = max(len(text) for column in view.glyphs for text, _ in column)
    cells = [
        [
            ("[{}]" if [x, y] in view.best else " {} ").format(text.center(size))
            for y, (text, _) in enumerate(column)
        ]
        for x, column in enumerate(view.glyphs)
    ]
    places = ", ".join(f"({x}, {y})" for x, y in view.best)
    return "\n".join([f"{view.mission}: {places}", *map("".join, zip(*cells, strict=True))])
