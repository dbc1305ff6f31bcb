"""gSCAN's commands and grids, the actions that a command asks for, and how both are shown."""

from collections.abc import Sequence
from functools import cache
from itertools import chain, product, zip_longest
from typing import NamedTuple

import numpy as np

from ...data.examples import Example
from ...models.shared import DIRECTIONS
from ...models.validation import InputError
from ..task import EAST, NORTH, SOUTH, WEST, walk

WALK, PUSH, PULL, STAY, LEFT, RIGHT = "walk", "push", "pull", "stay", "turn left", "turn right"
VERBS = (WALK, PUSH, PULL)
COLOURS = ("red", "green", "blue", "yellow")
SMALL, BIG = "small", "big"
SHAPES = ("circle", "square", "cylinder")
ADVERBS = ("cautiously", "hesitantly", "while spinning", "while zigzagging")
CAUTIOUSLY, HESITANTLY, SPINNING, ZIGZAGGING = ADVERBS
PATTERN = "walk to/push/pull a [colour] [size] shape [adverb]"
SIZES = (1, 2, 3, 4)
HEADINGS = ("east", "south", "west", "north")
FACTORS = {
    "shape": ("no shape", *SHAPES),
    "colour": ("no colour", *COLOURS),
    "size": ("no size", *map(str, SIZES)),
    "walker": ("no walker", *HEADINGS),
}
TURNS: tuple[list[str], ...] = ([], [RIGHT], [LEFT, LEFT], [LEFT])  # by quarter turns clockwise
LIGHTEST_HEAVY = 3  # the size from which a move takes two pushes or pulls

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

Cell = tuple[int, int]  # the column from the west, and the row from the north


class Command(NamedTuple):
    """A word that the command leaves out is empty."""

    verb: str
    colour: str
    size: str
    shape: str
    adverb: str

    @property
    def words(self) -> tuple[str, ...]:
        verb = (WALK, "to") if self.verb == WALK else (self.verb,)
        return (*verb, "a", *filter(None, self[1:]))


COMMANDS = {
    (command := Command(*parts)).words: command
    for parts in product(VERBS, ("", *COLOURS), ("", SMALL, BIG), SHAPES, ("", *ADVERBS))
}


def parse(words: Sequence[str]) -> Command:
    if tuple(words) not in COMMANDS:
        near = min(COMMANDS, key=lambda command: len(set(command) ^ set(words)))
        raise InputError(
            f"{' '.join(words)!r} is not a command of gSCAN, so it has no scene. The nearest is "
            f"{' '.join(near)!r}. The pattern is: {PATTERN}."
        )
    return COMMANDS[tuple(words)]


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


def find_target(command: Command, situation: Situation) -> Cell:
    """Size words are relative: among the things that fit the rest of the phrase."""
    sizes = {
        cell: thing.size
        for cell, thing in situation.things.items()
        if thing.shape == command.shape and command.colour in ("", thing.colour)
    }
    return (max if command.size == BIG else min)(sizes, key=sizes.__getitem__)


def demonstrate(command: Command, situation: Situation) -> list[str]:
    """The gold actions. Only the generator of data calls this, and never a model."""
    target, heading = find_target(command, situation), situation.heading
    actions = []
    for direction in _route(situation.walker, target, command.adverb == ZIGZAGGING):
        actions += _segment(command.adverb, TURNS[(direction - heading) % 4], WALK)
        heading = direction
    if command.verb != WALK:
        cells = _room(situation, target, heading if command.verb == PUSH else (heading + 2) % 4)
        effort = 2 if situation.things[target].size >= LIGHTEST_HEAVY else 1
        actions += _segment(command.adverb, [], command.verb) * cells * effort
    return actions


def _route(start: Cell, end: Cell, zigzags: bool) -> list[int]:
    x, y = end[0] - start[0], end[1] - start[1]
    across, down = [EAST if x > 0 else WEST] * abs(x), [SOUTH if y > 0 else NORTH] * abs(y)
    if not zigzags:
        return across + down
    return [step for step in chain(*zip_longest(across, down)) if step is not None]


def _room(situation: Situation, cell: Cell, direction: int) -> int:
    """How many cells a thing can slide."""
    (x, y), (step_x, step_y) = cell, DIRECTIONS[direction]
    x, y = x + step_x, y + step_y
    if (x, y) in situation.things or not (0 <= x < situation.side and 0 <= y < situation.side):
        return 0
    return 1 + _room(situation, (x, y), direction)


def _segment(adverb: str, turn: list[str], move: str) -> list[str]:
    return {
        HESITANTLY: [*turn, move, STAY],
        SPINNING: [*[LEFT] * 4, *turn, move],
        CAUTIOUSLY: [*turn, LEFT, RIGHT, RIGHT, LEFT, move],
    }.get(adverb, [*turn, move])


def glyph(cell: Sequence[int]) -> tuple[str, str]:
    shape, colour, size, *_, walker = cell
    if walker:
        return "▶▼◀▲"[walker - 1], "#111827"
    return (
        (SYMBOLS[shape - 1] + "₁₂₃₄"[size - 1], PAINTS[colour - 1]) if shape else ("·", "#9ca3af")
    )


def scale(cell: Sequence[int]) -> float:
    return 0.25 + 0.2 * cell[2] if cell[2] else 0.6


def remark(example: Example) -> str:
    if (verb := example.source[0]) in example.target:
        return ""
    return f"A wall or another object is in the way, so the right answer here has no {verb}."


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
