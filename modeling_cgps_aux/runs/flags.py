"""Settings as flags, whose types also check the values from a file or from Python."""

import argparse
import dataclasses
import json
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from transformers import HfArgumentParser
from transformers.hf_argparser import string_to_bool

from ..models.validation import InputError, check_value, default_of, nearest, setting, unknown
from ..tasks import find_any_task
from ..training.arguments import CGPSTrainingArguments
from .settings import OWN_FIELDS, STOCK_FIELDS, TRAINER_FIELDS, is_mapping

GUESSES = 3


class SettingsParser(HfArgumentParser):
    """One flag for each setting. Parsing returns only those that were given."""

    def __init__(self, **kwargs: Any) -> None:
        own = [
            (name, field.type, setting(default_of(field), field.metadata.get("help", "")))
            for name, field in OWN_FIELDS.items()
            if name not in TRAINER_FIELDS
        ]
        super().__init__(
            [dataclasses.make_dataclass("Settings", own), CGPSTrainingArguments],
            formatter_class=argparse.HelpFormatter,
            allow_abbrev=False,
            **kwargs,
        )
        for action in self._actions:
            action.default = argparse.SUPPRESS
            if is_mapping(action.dest):
                action.type = json_object
            if action.type is string_to_bool:  # one whose default is None would need a value
                action.nargs, action.const = "?", True

    def error(self, message: str) -> Any:
        raise InputError(message[0].upper() + message[1:])

    def parse(self, argv: list[str]) -> dict[str, Any]:
        given, extra = self.parse_known_args(argv)
        refuse_extra(self, extra)
        return vars(given)


def json_object(text: str) -> dict[str, Any]:
    if not isinstance(value := json.loads(text), dict):
        raise ValueError(text)
    return value


def _unknown_name(kind: str, name: str, known: Collection[str], help: str) -> InputError:
    """The error for a flag or a setting, with the nearest few. Those that contain it come first."""
    word = name.lstrip("-").replace("-", "_")
    ranked = sorted(nearest(name, known, len(known)), key=lambda other: word not in other)
    guesses = ", ".join(ranked[:GUESSES])
    return InputError(f"Unknown {kind} {name!r}; the nearest are {guesses}. See {help}.")


def refuse_extra(parser: argparse.ArgumentParser, extra: list[str]) -> None:
    """Raise an error for the first of the arguments that a parser did not know."""
    if extra and not extra[0].startswith("-"):
        raise InputError(f"Unknown argument {extra[0]!r}. See {parser.prog} --help.")
    if extra:
        flags = [
            next(flag for flag in action.option_strings if flag.startswith("--"))
            for action in parser._actions
            if action.option_strings
        ]
        raise _unknown_name("flag", extra[0].split("=")[0], flags, f"{parser.prog} --help")


@cache
def _actions(fields: tuple[dataclasses.Field, ...]) -> dict[str, argparse.Action]:
    return {action.dest: action for action in reversed(SettingsParser(add_help=False)._actions)}


def checked(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Hold values from a file or from Python to the types of their flags."""
    if ":" in str(settings.get("task")):
        find_any_task(str(settings["task"]))  # whose module may add settings
    result, actions = {}, _actions(tuple(OWN_FIELDS.values()))
    for name, value in settings.items():
        if name not in actions:
            raise _unknown_name("setting", str(name), actions, "cgps train --help")
        try:
            result[name] = _convert(actions[name], value)
        except (ValueError, TypeError, argparse.ArgumentTypeError):
            raise InputError(f"{value!r} is not a valid value for {name}.") from None
        choices = actions[name].choices
        if choices and isinstance(result[name], str) and result[name] not in choices:
            raise unknown(name, value, map(str, choices))
        if name in OWN_FIELDS:
            check_value(OWN_FIELDS[name], result[name])
    return result


def _convert(action: argparse.Action, value: Any) -> Any:
    if value is None:
        if {**OWN_FIELDS, **TRAINER_FIELDS}[action.dest].default is not None:
            raise TypeError(value)
        return None
    if is_mapping(action.dest):
        return json_object(value if isinstance(value, str) else json.dumps(value))
    if action.dest == "resume_from_checkpoint":
        return {"true": True, "false": False}.get(str(value).lower(), str(value))
    if action.dest in STOCK_FIELDS and isinstance(value, (dict, list)):
        return value
    convert = action.type if callable(action.type) else str
    if action.nargs == "+":
        return [convert(str(item)) for item in (value if isinstance(value, list) else [value])]
    return convert(str(getattr(value, "value", value)))  # YAML reads 3e-3 as text
