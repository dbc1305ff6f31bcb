"""gSCAN's words, and the structure of a command."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from ...models.validation import InputError

WALK, PUSH, PULL, STAY, LEFT, RIGHT = "walk", "push", "pull", "stay", "turn left", "turn right"
VERBS = (WALK, PUSH, PULL)
COLOURS = ("red", "green", "blue", "yellow")
SMALL, BIG = "small", "big"
SHAPES = ("circle", "square", "cylinder")
ADVERBS = ("cautiously", "hesitantly", "while spinning", "while zigzagging")
CAUTIOUSLY, HESITANTLY, SPINNING, ZIGZAGGING = ADVERBS
PATTERN = "walk to/push/pull a [colour] [size] shape [adverb]"


class Command(NamedTuple):
    """A word that the command leaves out is empty."""

    verb: str
    colour: str
    size: str
    shape: str
    adverb: str

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.verb, "to" * (self.verb == WALK), "a", *self[1:])))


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
