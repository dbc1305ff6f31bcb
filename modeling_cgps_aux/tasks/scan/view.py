"""How a prediction on SCAN is shown: its clauses and repetitions, and the path that it walks."""

from collections.abc import Mapping, Sequence

from ..moves import NORTH, walk
from ..task import Pose
from .grammar import TURNS, VERBS
from .labels import REPEAT_OFFSET

FORWARD = {VERBS[verb][0] for verb in ("walk", "run", "jump")}


def segments(aux: Mapping[str, Sequence[int]]) -> list[tuple[int, int]] | None:
    """Each step's clause and repetition, read from the counters that the model predicted."""
    if "clause" in aux and "repeats" in aux:
        return list(zip(aux["clause"], aux["repeats"], strict=True))
    if "seq1" in aux:
        return [divmod(value, REPEAT_OFFSET) for value in aux["seq1"]]
    return None


def route(actions: Sequence[str]) -> list[Pose]:
    """The pose at the start and after each action. Walking, running and jumping go one cell."""
    steps = ("forward" if action in FORWARD else action for action in actions)
    poses = walk((0, 0, NORTH), steps, ("forward", TURNS["left"], TURNS["right"]))
    return [Pose(x, y, (heading - NORTH) % 4) for x, y, heading in poses.tolist()]
