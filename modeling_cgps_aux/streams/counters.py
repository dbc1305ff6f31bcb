"""Counters for an output that is a row of segments, each a unit repeated."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

COUNTER_MEANINGS = {
    "clause": "the part of the command that is being carried out, from 0",
    "repeats": "the repetitions that are still to come",
    "steps": "the actions that are left in this repetition",
    "seq1": "counts the repetitions down, in a range of its own for each part of the command",
    "seq2": "counts a repetition's actions down, likewise",
}


class Segment(NamedTuple):
    clause: int  # where its words stand in the command, from 0
    unit: Sequence[str]
    repeats: int


def counter_streams(segments: Iterable[Segment]) -> dict[str, list[int]]:
    """For each token: its clause, the repeats still to come, and the steps left in its unit."""
    rows = [
        (clause, repeat, step)
        for clause, unit, repeats in segments
        for repeat in reversed(range(repeats))
        for step in reversed(range(len(unit)))
    ]
    clauses, repeats, steps = map(list, zip(*rows, strict=True))
    return {"clause": clauses, "repeats": repeats, "steps": steps}


def offset_streams(
    counters: Mapping[str, Sequence[int]], most_repeats: int, most_steps: int
) -> dict[str, list[int]]:
    """AuxSeq1 and AuxSeq2 of Jiang & Bansal: the same counters, offset by the clause."""
    rows = list(zip(*counters.values(), strict=True))
    return {
        "seq1": [repeat + most_repeats * clause for clause, repeat, _ in rows],
        "seq2": [step + most_steps * clause for clause, _, step in rows],
    }
