"""The kind and the size of each stream in the training examples."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..data.examples import Example
from ..models.configuration_cgps import COUNTER, POINTER, STREAM_KINDS, TAG, Value
from ..models.errors import InputError, unknown
from ..models.processing_cgps import MAX_COMMAND_WORDS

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
