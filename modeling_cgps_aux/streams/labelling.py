"""Adding streams to examples, and taking them away."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

from ..data.examples import Example, with_progress
from ..models.configuration_cgps import Value
from ..models.errors import InputError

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
