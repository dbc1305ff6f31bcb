"""What the training examples' streams look like."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from ..data.examples import Example
from ..models.configuration_cgps import Value
from ..models.errors import InputError

MAX_STREAM_SIZE = 10_000


def describe_streams(examples: Iterable[Example]) -> list[dict[str, Any]]:
    """The `aux_streams` of a config, outermost first."""
    seen: dict[str, set[Value]] = {}
    for example in sorted(examples, key=lambda example: -len(example.aux)):  # for the order
        for name, values in example.aux.items():
            seen.setdefault(name, set()).update(values)
    return [_describe(name, values) for name, values in seen.items() if values]


def _describe(name: str, values: set[Value]) -> dict[str, Any]:
    """Small whole numbers are their own ids, so that a counter may take one that training skips."""
    if all(isinstance(value, int) and 0 <= value < MAX_STREAM_SIZE for value in values):
        return {"name": name, "size": max(map(int, values)) + 1}
    if len(values) > MAX_STREAM_SIZE:
        raise InputError(
            f"Stream {name!r} has {len(values):,} values; the limit is {MAX_STREAM_SIZE:,}."
        )
    return {"name": name, "size": len(values), "values": sorted(values, key=repr)}


def first_repeated_state(examples: Sequence[Example]) -> Example | None:
    """An example in which two steps have the same values in all streams, if there is one.

    A decoder with no memory but its streams cannot tell such steps apart. It skips the rows that
    lack a stream, so they are not checked.
    """
    streams = max(len(example.aux) for example in examples)
    for example in examples:
        states = set(zip(*example.aux.values(), strict=True))
        if len(example.aux) == streams > 0 and len(states) < len(example.target):
            return example
    return None


def first_broken_segment(examples: Iterable[Example]) -> Example | None:
    """An example in which an outer stream changes before the innermost has come to 0."""
    for example in examples:
        for before, after in pairwise(zip(*example.aux.values(), strict=True)):
            if before[-1] != 0 and before[:-1] != after[:-1]:
                return example
    return None
