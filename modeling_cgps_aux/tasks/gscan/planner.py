"""The gold actions for a command. Only the generator of data calls this, and never a model."""

from itertools import chain, zip_longest

from ...models.grids import DIRECTIONS
from ..moves import EAST, NORTH, SOUTH, WEST
from .language import (
    BIG,
    CAUTIOUSLY,
    HESITANTLY,
    LEFT,
    PUSH,
    RIGHT,
    SPINNING,
    STAY,
    WALK,
    ZIGZAGGING,
    Command,
)
from .situation import Cell, Situation

TURNS: tuple[list[str], ...] = ([], [RIGHT], [LEFT, LEFT], [LEFT])  # by quarter turns clockwise
LIGHTEST_HEAVY = 3


def find_target(command: Command, situation: Situation) -> Cell:
    """Size words are relative: among the things that fit the rest of the phrase."""
    sizes = {
        cell: thing.size
        for cell, thing in situation.things.items()
        if thing.shape == command.shape and command.colour in ("", thing.colour)
    }
    return (max if command.size == BIG else min)(sizes, key=sizes.__getitem__)


def demonstrate(command: Command, situation: Situation) -> list[str]:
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
