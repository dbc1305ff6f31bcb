"""Auxiliary streams for SCAN, read off a command's structure."""

from ...data.examples import Example
from ...data.streams import Segment, counter_streams, offset_streams
from .grammar import parse

# The second clause's counters follow the first's: "thrice" has 3 repeats, "around" 8 steps.
REPEAT_OFFSET = 3
STEP_OFFSET = 8


def counters(example: Example) -> dict[str, list[int]]:
    clauses = parse(example.source)
    return counter_streams(Segment(clause.side, clause.unit, clause.repeats) for clause in clauses)


def paper_sequences(example: Example) -> dict[str, list[int]]:
    return offset_streams(counters(example), REPEAT_OFFSET, STEP_OFFSET)
