"""The error that bad input raises, and settings as fields with their help and bounds."""

import difflib
import operator
from collections.abc import Iterable
from dataclasses import Field, field, fields
from typing import Any

MAX_BEAMS = 1000  # each is a copy of the decoder's state, so more would run out of memory
BOUNDS = {
    "least": ("at least", operator.ge),
    "above": ("above", operator.gt),
    "most": ("at most", operator.le),
    "below": ("below", operator.lt),
}


class InputError(ValueError):
    """A fault in what the user gave. Its message is one line that names the cause."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a name that is not one of a short list."""
    return InputError(f"Unknown {kind} {name!r}. Choose from: {', '.join(valid) or '(none)'}.")


def nearest(word: str, known: Iterable[str], count: int = 3) -> list[str]:
    """The known words that are spelled most like `word`, best first."""
    return difflib.get_close_matches(word, list(known), n=count, cutoff=0.0)


def setting(default: Any, help: str, **rules: Any) -> Any:
    """A field that presets, flags and `train()` can set.

    `rules` may give its `choices`, and the bounds `least`, `above`, `most` and `below`.
    """
    if isinstance(default, (dict, list)):
        return field(default_factory=default.copy, metadata={"help": help, **rules})
    return field(default=default, metadata={"help": help, **rules})


def default_of(setting: Field) -> Any:
    return setting.default_factory() if callable(setting.default_factory) else setting.default


def fields_of(owner: type) -> dict[str, Field]:
    return {setting.name: setting for setting in fields(owner) if setting.init}


def check_value(setting: Field, value: Any) -> None:
    rules = setting.metadata if value is not None else {}
    if "choices" in rules and value not in rules["choices"]:
        raise unknown(setting.name, value, rules["choices"])
    bounds = [(*BOUNDS[rule], rules[rule]) for rule in BOUNDS if rule in rules]
    if not all(holds(value, bound) for _, holds, bound in bounds):  # which refuses NaN too
        wanted = " and ".join(f"{words} {bound}" for words, _, bound in bounds)
        raise InputError(f"{setting.name} must be {wanted}, not {value}.")


def check_fields(settings: Any) -> None:
    for setting in fields(settings):
        if setting.metadata:
            check_value(setting, getattr(settings, setting.name))


def check_beams(count: object) -> None:
    if count is not None and not (isinstance(count, int) and 1 <= count <= MAX_BEAMS):
        raise InputError(f"num_beams must be a whole number from 1 to {MAX_BEAMS:,}, not {count}.")
