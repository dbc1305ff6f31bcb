"""Auxiliary streams: labelling examples with them, and describing them."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

from ..models.processing import MAX_COMMAND_WORDS
from ..models.shared import COUNTER, POINTER, STREAM_KINDS, TAG, Value
from ..models.validation import InputError, unknown
from .examples import Example, with_progress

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


MAX_STREAM_SIZE = 10_000


def describe_streams(
    examples: Sequence[Example], kinds: Mapping[str, str] | None = None
) -> list[dict[str, Any]]:
    """The `aux_streams` of a config, outermost first.

    A stream that `kinds` leaves out is a counter if it holds small whole numbers, and else tags.
    """
    seen: dict[str, set[Value]] = {}
    for example in sorted(examples, key=lambda example: -len(example.aux)):  # for the order
        for name, values in example.aux.items():
            seen.setdefault(name, set()).update(values)
    for name, kind in (kinds := kinds or {}).items():
        if name not in seen:
            raise unknown("stream in stream_kinds", name, seen)
        if kind not in STREAM_KINDS:
            raise unknown("kind of stream", kind, STREAM_KINDS)
        if kind == POINTER:
            _require_positions(name, examples)
    return [_describe(name, values, kinds.get(name)) for name, values in seen.items() if values]


def _describe(name: str, values: set[Value], kind: str | None) -> dict[str, Any]:
    if kind == POINTER:  # it may point past the end of every training command
        return {"name": name, "size": MAX_COMMAND_WORDS + 1, "kind": POINTER}
    if kind != TAG and all(isinstance(v, int) and 0 <= v < MAX_STREAM_SIZE for v in values):
        return {"name": name, "size": max(map(int, values)) + 1}  # with any that training skips
    if kind == COUNTER:
        raise InputError(f"The counter {name!r} must hold whole numbers below {MAX_STREAM_SIZE:,}.")
    if len(values) > MAX_STREAM_SIZE:
        raise InputError(
            f"Stream {name!r} has {len(values):,} values; the limit is {MAX_STREAM_SIZE:,}."
        )
    return {"name": name, "size": len(values), "values": sorted(values, key=repr)}


def _require_positions(name: str, examples: Sequence[Example]) -> None:
    for example in examples:
        if stray := [v for v in example.aux.get(name, ()) if v not in range(len(example.source))]:
            raise InputError(
                f"The pointer {name!r} has the value {stray[0]!r}, and the words of "
                f"{' '.join(example.source)!r} are numbered 0 to {len(example.source) - 1}."
            )


# Gives an example's streams by name, outermost first, or nothing if it cannot label that one.
Labeller = Callable[[Example], Mapping[str, Sequence[Value]] | None]


def label(examples: Iterable[Example], labeller: Labeller) -> list[Example]:
    rows = with_progress(examples, "Labelling")
    return [replace(example, aux=_streams(labeller(example), example)) for example in rows]


def _streams(given: Any, example: Example) -> dict[str, list[Value]]:
    try:
        return {name: _values(values) for name, values in (given or {}).items()}
    except (AttributeError, TypeError):
        raise InputError(
            "Streams must map names to lists of whole numbers or texts, but those of "
            f"{' '.join(example.source)!r} are {str(given)[:80]}."
        ) from None


def _values(values: Iterable[Any]) -> list[Value]:
    listed = list(values)
    if set(map(type, listed)) <= {int, str}:
        return listed
    if all(isinstance(value, (Integral, str)) for value in listed):  # such as NumPy's
        return [str(value) if isinstance(value, str) else int(value) for value in listed]
    raise TypeError(values)


def labeller_of(
    streams: Collection[str], labellers: Mapping[str, Labeller], examples: Sequence[Example]
) -> str | None:
    """The name of the first labeller that gives all of these streams."""
    for name, labeller in labellers.items():
        if set(streams) <= next((aux.keys() for row in examples if (aux := labeller(row))), set()):
            return name
    return None


def keep_streams(examples: Iterable[Example], names: Collection[str]) -> list[Example]:
    return [replace(row, aux={k: v for k, v in row.aux.items() if k in names}) for row in examples]


def positions(example: Example) -> dict[str, list[int]]:
    """A stream that says nothing about structure, as a control for those that do."""
    return {"position": list(range(len(example.target)))}
