"""What each test split keeps out of training. The names are the official file's keys."""

from .language import CAUTIOUSLY, PULL, PUSH, SMALL, SPINNING, Command
from .situation import Cell, Thing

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
