"""Auxiliary streams for gSCAN. A segment is one walk, push or pull, with its turns and flourish."""

from collections.abc import Sequence

from ...data.examples import Example
from ...models.configuration_cgps import Value
from .language import CAUTIOUSLY, LEFT, RIGHT, SPINNING, STAY, VERBS, WALK, parse

TURN_NAMES = ("none", "right", "back", "left")  # by quarter turns clockwise
HANDLING_OFFSET = 10  # pushes and pulls are counted after the walks, of which there are 10 at most
STEP_OFFSETS = {SPINNING: 4, CAUTIOUSLY: 11}  # from Table 10 of the paper
MEANINGS = {
    "move": "the walk, push or pull that this action leads up to",
    "turn": "the turn that comes before that move",
    "repeats": "the pushes or pulls that are still to come",
    "steps": "the actions that are left of this move",
    "seq1": "counts the moves down",
    "seq2": "counts a move's actions down",
}


def segments(example: Example) -> dict[str, list[Value]]:
    """Each segment's move, net turn and pushes or pulls to come, and the steps left in it."""
    streams: dict[str, list[Value]] = {"move": [], "turn": [], "repeats": [], "steps": []}
    for move, to_come, actions in _cut(example.target):
        turn = TURN_NAMES[(actions.count(RIGHT) - actions.count(LEFT)) % len(TURN_NAMES)]
        streams["move"] += [move] * len(actions)
        streams["turn"] += [turn] * len(actions)
        streams["repeats"] += [0 if move == WALK else to_come] * len(actions)
        streams["steps"] += reversed(range(len(actions)))
    return streams


def paper_sequences(example: Example) -> dict[str, list[int]]:
    first_step = STEP_OFFSETS.get(parse(example.source).adverb, 0)
    streams: dict[str, list[int]] = {"seq1": [], "seq2": []}
    for move, to_come, actions in _cut(example.target):
        streams["seq1"] += [to_come + HANDLING_OFFSET * (move != WALK)] * len(actions)
        streams["seq2"] += reversed(range(first_step, first_step + len(actions)))
    return streams


def _cut(target: Sequence[str]) -> list[tuple[str, int, list[str]]]:
    """Each segment's move, how many more of that move follow, and its actions."""
    parts: list[list[str]] = []
    for before, action in zip((STAY, *target), target, strict=False):
        if not parts or (before in (*VERBS, STAY) and action != STAY):
            parts.append([])
        parts[-1].append(action)
    moves = [next((action for action in part if action in VERBS), WALK) for part in parts]
    return [(move, moves[i + 1 :].count(move), parts[i]) for i, move in enumerate(moves)]
