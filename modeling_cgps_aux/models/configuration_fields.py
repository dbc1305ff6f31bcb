"""Settings as the fields of dataclasses, each with its help and its bounds."""

import operator
from dataclasses import Field, field, fields
from typing import Any

from .errors import InputError, unknown

BOUNDS = {
    "least": ("at least", operator.ge),
    "above": ("above", operator.gt),
    "most": ("at most", operator.le),
    "below": ("below", operator.lt),
}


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
