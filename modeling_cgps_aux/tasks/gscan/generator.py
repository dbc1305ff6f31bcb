"""Examples from the distribution of gSCAN's official file, with no need for it."""

import random
from collections.abc import Iterator, Sequence
from itertools import accumulate, product

from ...data.examples import Example
from ..task import EAST
from .world import (
    BIG,
    CAUTIOUSLY,
    COLOURS,
    COMMANDS,
    PULL,
    PUSH,
    SHAPES,
    SIZES,
    SMALL,
    SPINNING,
    Cell,
    Command,
    Situation,
    Thing,
    demonstrate,
    parse,
)

# What each test split keeps out of training. The names are the official file's keys.
FEW_SHOT_SPLIT, PULL_SPLIT = "adverb_1", "adverb_2"
# The splits B to H.
HELD_OUT = (
    "visual_easier",
    "visual",
    "situational_1",
    "situational_2",
    "contextual",
    FEW_SHOT_SPLIT,
    PULL_SPLIT,
)
UNSEEN = {
    "visual": "a red square as the target",
    "situational_1": "a target to the south-west",
    PULL_SPLIT: "“pull” with “while spinning”",
}

SIDE = 6
CELLS = list(product(range(SIDE), range(SIDE)))
KINDS = list(product(SHAPES, COLOURS))
OTHER_KINDS = 5  # of distractors, where a command names a colour or a size
REPEATS = 5  # of each direction and distance, but for the shortest and the longest
TARGET_SIZES = {"": SIZES, SMALL: SIZES[:-1], BIG: SIZES[1:]}
PAIRINGS = [
    (command, Thing(command.shape, colour, size))
    for command in COMMANDS.values()
    for colour in ([command.colour] if command.colour else COLOURS)
    for size in TARGET_SIZES[command.size]
]


def rules_met(command: Command, target: Thing, offset: Cell) -> tuple[str, ...]:
    """`offset` is how far east and south of the walker the target lies."""
    met = (
        (command.colour, target.shape) == ("yellow", "square"),
        (target.colour, target.shape) == ("red", "square"),
        offset[0] < 0 < offset[1],
        (command.size, target.shape, target.size) == (SMALL, "circle", 2),
        (command.verb, target.shape, target.size) == (PUSH, "square", 3),
        command.adverb == CAUTIOUSLY,
        (command.verb, command.adverb) == (PULL, SPINNING),
    )
    return tuple(name for name, is_met in zip(HELD_OUT, met, strict=True) if is_met)


def _offset_weight(x: int, y: int) -> float:
    """A diagonal direction's weight at a distance is shared among the ways to divide it."""
    distance, far = abs(x) + abs(y), SIDE - 1
    if not (x and y):
        return 1 if distance in (1, far) else REPEATS
    return 1 if distance == 2 * far else REPEATS / min(distance - 1, 2 * far + 1 - distance)


OFFSETS = [(x, y) for x, y in product(range(1 - SIDE, SIDE), repeat=2) if x or y]
CUMULATIVE_WEIGHTS = list(accumulate(_offset_weight(*offset) for offset in OFFSETS))


def examples(seed: str, rule: str | None = None) -> Iterator[Example]:
    """An endless supply of those that meet just this one of the held-out rules, or none."""
    rng, wanted = random.Random(seed), (rule,) if rule else ()
    while True:
        command, target = rng.choice(PAIRINGS)
        (offset,) = rng.choices(OFFSETS, cum_weights=CUMULATIVE_WEIGHTS)
        if rules_met(command, target, offset) == wanted:
            yield _example(command, target, offset, rng)


def stage(words: Sequence[str], scene: int) -> Example:
    """An example of this command, whichever splits it is in. In scene 1 its object can move."""
    rng, command = random.Random(scene), parse(words)
    while True:
        target = rng.choice([thing for paired, thing in PAIRINGS if paired == command])
        (offset,) = rng.choices(OFFSETS, cum_weights=CUMULATIVE_WEIGHTS)
        example = _example(command, target, offset, rng)
        if scene != 1 or command.verb in example.target:
            return example


def _example(command: Command, target: Thing, offset: Cell, rng: random.Random) -> Example:
    x, y = (rng.randrange(max(0, -step), SIDE - max(0, step)) for step in offset)
    place, others = (x + offset[0], y + offset[1]), _distractors(command, target, rng)
    free = rng.sample([cell for cell in CELLS if cell not in ((x, y), place)], len(others))
    things = {place: target} | dict(zip(free, others, strict=True))
    situation = Situation(SIDE, (x, y), EAST, things)
    return Example(command.words, demonstrate(command, situation), grid=situation.grid())


def _distractors(command: Command, target: Thing, rng: random.Random) -> list[Thing]:
    own = (target.shape, target.colour)
    if not (command.colour or command.size):
        kinds = [rng.choice([kind for kind in KINDS if kind[0] != target.shape])]
    else:
        kinds = rng.sample([kind for kind in KINDS if kind != own], OTHER_KINDS)
    if command.size:
        kinds = [own, *kinds, *kinds]
    beaten = SIZES[target.size :] if command.size == SMALL else SIZES[: target.size - 1]

    def sizes(shape: str, colour: str) -> tuple[int, ...]:
        is_rival = command.size and shape == command.shape and command.colour in ("", colour)
        return beaten if is_rival else SIZES

    return [Thing(*kind, rng.choice(sizes(*kind))) for kind in kinds]
