"""Settings as flags, whose types also check the values from a file or from Python."""

import argparse
import dataclasses
import json
from collections.abc import Mapping
from functools import cache
from typing import Any

from transformers import HfArgumentParser

from ..models.configuration_cgps import setting
from ..models.errors import InputError, nearest, unknown
from ..tasks.goal_task import SceneArguments
from ..training.arguments import CGPSTrainingArguments
from .settings import (
    GOAL_MODEL_FIELDS,
    MAPPINGS,
    MODEL_FIELDS,
    OWN_FIELDS,
    STOCK_FIELDS,
    TRAINER_FIELDS,
    RunArguments,
)


class SettingsParser(HfArgumentParser):
    """One flag for each setting. Parsing returns only those that were given."""

    def __init__(self, **kwargs: Any) -> None:
        fields = (MODEL_FIELDS | GOAL_MODEL_FIELDS).items()
        model = dataclasses.make_dataclass("Model", [(k, f.type, _copy(f)) for k, f in fields])
        super().__init__(
            [RunArguments, SceneArguments, model, CGPSTrainingArguments],
            formatter_class=argparse.HelpFormatter,
            allow_abbrev=False,
            **kwargs,
        )
        for action in self._actions:
            action.default = argparse.SUPPRESS
            if action.dest in MAPPINGS:
                action.type = json_object

    def error(self, message: str) -> Any:
        raise InputError(message[0].upper() + message[1:])

    def parse(self, argv: list[str]) -> dict[str, Any]:
        given, extra = self.parse_known_args(argv)
        if extra:
            raise unknown_setting(extra[0].split("=")[0], prefix="--")
        return vars(given)


def _copy(field: dataclasses.Field) -> Any:
    default = field.default_factory() if callable(field.default_factory) else field.default
    return setting(default, field.metadata["help"])


def json_object(text: str) -> dict[str, Any]:
    if not isinstance(value := json.loads(text), dict):
        raise ValueError(text)
    return value


def unknown_setting(name: str, prefix: str = "") -> InputError:
    guess = nearest(name.lstrip("-"), [*OWN_FIELDS, *STOCK_FIELDS], count=1)[0]
    own = ", ".join(prefix + field for field in OWN_FIELDS)
    return InputError(
        f"Unknown {'flag' if prefix else 'setting'} {name!r}; the nearest is {prefix}{guess}. "
        f"Valid are any TrainingArguments field and {own}."
    )


@cache
def _actions() -> dict[str, argparse.Action]:
    return {action.dest: action for action in reversed(SettingsParser(add_help=False)._actions)}


def checked(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Hold values from a file or from Python to the types of their flags."""
    result = {}
    for name, value in settings.items():
        if name not in _actions():
            raise unknown_setting(str(name))
        try:
            result[name] = _convert(_actions()[name], value)
        except (ValueError, TypeError, argparse.ArgumentTypeError):
            raise InputError(f"{value!r} is not a valid value for {name}.") from None
        choices = _actions()[name].choices
        if choices and isinstance(result[name], str) and result[name] not in choices:
            raise unknown(name, value, map(str, choices))
    return result


def _convert(action: argparse.Action, value: Any) -> Any:
    if value is None:
        if (OWN_FIELDS | TRAINER_FIELDS)[action.dest].default is not None:
            raise TypeError(value)
        return None
    if action.dest in MAPPINGS:
        return json_object(value if isinstance(value, str) else json.dumps(value))
    if action.dest == "resume_from_checkpoint":
        return {"true": True, "false": False}.get(str(value).lower(), str(value))
    if action.dest in STOCK_FIELDS and isinstance(value, (dict, list)):
        return value
    convert = action.type if callable(action.type) else str
    if action.nargs == "+":
        return [convert(str(item)) for item in (value if isinstance(value, list) else [value])]
    return convert(str(getattr(value, "value", value)))  # YAML reads 3e-3 as text
