"""A run's settings: one flat namespace, shared by presets, flags, sweep files and `train()`.

Each setting is a field of a dataclass or of a model's config, which makes it a flag. The flag's
type also checks a value from a file or from Python. A preset is a YAML file of settings, and may
build on another with `extends`.
"""

import argparse
import json
import os
from collections import ChainMap
from collections.abc import Collection, Container, Iterator, Mapping
from dataclasses import Field, dataclass, field, make_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, get_origin

from transformers import HfArgumentParser, TrainingArguments
from transformers.hf_argparser import string_to_bool

from ..data.text import read_yaml
from ..models.cgps_network import DECODER_OPTIONS
from ..models.shared import BaseConfig
from ..models.validation import (
    InputError,
    check_value,
    default_of,
    fields_of,
    nearest,
    setting,
    unknown,
)
from ..tasks import DEFAULT_TASK, find_any_task
from ..tasks.selection import DataArguments
from ..tasks.task import OWN_DATA, TASK_OPTIONS, SceneArguments
from ..training.arguments import CGPSTrainingArguments

FOLDER = Path(__file__).with_name("presets")
DEFAULT_PRESET = "fast"
COMMON_SETTINGS = {"task": DEFAULT_TASK, "seed": 0, "save_total_limit": 2}
LENGTHS = {"max_steps", "num_train_epochs"}  # either says how long a model trains
GUESSES = 3  # known names to offer for an unknown one


@dataclass
class RunArguments:
    """Which kind of model, what it finds in the pairs, and how often to try."""

    preset: str | None = setting(
        None,
        "anchor, tree, fast or pointer (by default, the best for the data), paper, paper-full, "
        "paper-tuned, baseline, transformer, cogs; with grids, walker "
        "(the default), lstm, lstm-full; for a goal task sparse (the default), factored, plain, "
        "goal-transformer; for a pretrained model pretrained-chain or pretrained; or a YAML file.",
    )
    architecture: str | None = setting(
        None,
        "The kind of model, which each preset names: cgps, anchor, tree, t5, pretrained or goal.",
    )
    model_name_or_path: str | None = setting(
        None, "Start from this checkpoint: one of ours, or a stock one such as google-t5/t5-small."
    )
    allow_forgetting: bool = setting(
        False, "Train all weights of one of our checkpoints without its earlier training pairs."
    )
    whole_tokens: bool = setting(False, "Give each target token one id in a pretrained model.")
    streams_first: bool = setting(False, "Let a pretrained model remember only its counters.")
    new_rate_factor: float = setting(
        1.0, "Weights that a pretrained model lacks learn this many times as fast.", least=0
    )
    lora_rank: int = setting(
        0, "Train a pretrained model by LoRA of this rank; 0 for none.", least=0
    )
    new_words_only: bool = setting(False, "Train the new words' rows, and no other weight.")
    word_classes: bool = setting(
        False, "Give words that swap in training one functional embedding."
    )
    token_classes: bool = setting(False, "Let only a class's words choose among their tokens.")
    copy_unseen: bool = setting(
        False, "Let the pointer decoder copy unseen names and numbers, and refuse no word."
    )
    pretrained_encoder: str | None = setting(
        None,
        "A Hub text encoder, its folder, or none. anchor tunes one, by default MiniLM; tree and "
        "pointer also read words through one if it is named.",
    )
    values: str | None = setting(
        None, "For anchor: a table with the columns slot, phrase and value; or `task` for a task's."
    )
    schema: str | None = setting(
        None, "For anchor: a JSON Schema, or a list of tools, that each output must obey."
    )
    precision: float | None = setting(
        None,
        "The share of answers with no warning that should be right. Default: 0.9, on your own "
        "pairs with no --preset; otherwise the confidence is not calibrated.",
        above=0,
        below=1,
    )
    quote_outermost: bool = setting(False, "Let the walker quote a stream whose values are tokens.")
    max_restarts: int = setting(
        0, "Start afresh this often if the training set is not fitted.", least=0
    )
    best_of: int = setting(
        1, "Train up to this many times, and keep the best on the validation set.", least=1
    )
    fit_threshold: float = setting(
        0.99, "The training exact match that counts as fitted.", least=0, most=1
    )
    deepen_below: float = setting(
        0.99, "After a fit below this, restart with a deeper encoder.", least=0, most=1
    )


def flags_of(config: type) -> dict[str, Field]:
    """The fields of a model's config that a user may set."""
    return {name: field for name, field in fields_of(config).items() if "help" in field.metadata}


# By model type, for each model that the package has imported.
CONFIG_FIELDS = {config.model_type: flags_of(config) for config in BaseConfig.__subclasses__()}
DATA_FIELDS, SCENE_FIELDS = fields_of(DataArguments), fields_of(SceneArguments)
TRAINER_FIELDS, STOCK_FIELDS = fields_of(CGPSTrainingArguments), fields_of(TrainingArguments)
# The chained tables grow as tasks and decoders are defined.
MODEL_FIELDS = ChainMap(CONFIG_FIELDS["cgps"], DECODER_OPTIONS)
OWN_FIELDS = ChainMap(
    {name: field for name, field in TRAINER_FIELDS.items() if name not in STOCK_FIELDS},
    MODEL_FIELDS,
    *CONFIG_FIELDS.values(),
    TASK_OPTIONS,
    DATA_FIELDS,
    SCENE_FIELDS,
    fields_of(RunArguments),
)
ALL_FIELDS = ChainMap(TRAINER_FIELDS, OWN_FIELDS)


@dataclass(frozen=True, eq=False)
class Settings(Mapping[str, Any]):
    """A preset's settings with the user's on top. An attribute gives the default of the rest."""

    stated: Mapping[str, Any]
    given: Mapping[str, Any]  # as flags or keywords
    chosen: Collection[str]  # the names of those, and of the lines of the user's own preset
    objects: Mapping[str, Any]  # datasets, and a labeller as a function
    unread: Mapping[str, str] = field(default_factory=dict)  # each with the reason

    def __getitem__(self, name: str) -> Any:
        return self.stated[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.stated)

    def __len__(self) -> int:
        return len(self.stated)

    def __getattr__(self, name: str) -> Any:
        if name not in OWN_FIELDS:
            raise AttributeError(name)
        return self.stated[name] if name in self.stated else default_of(OWN_FIELDS[name])

    @property
    def encoder(self) -> str | None:
        """The pretrained encoder that was named."""
        return None if self.pretrained_encoder == "none" else self.pretrained_encoder

    @property
    def data(self) -> DataArguments:
        return DataArguments(**pick(self, DATA_FIELDS))

    def updated(self, **values: Any) -> "Settings":
        return replace(self, stated={**self, **values})

    def leaving_out(self, unread: Mapping[str, str]) -> "Settings":
        """Less those of the user's own that the model does not read."""
        kept = self.keys() - (unread.keys() & self.chosen)
        return replace(self, stated=pick(self, kept), given=pick(self.given, kept), unread=unread)

    def with_terms(self, terms: Container[str]) -> "Settings":
        """Less the preset's entries for streams and terms of the loss that this run lacks."""
        kept = {
            name: {k: v for k, v in entries.items() if k in terms or k in self.given.get(name, ())}
            for name, entries in pick(self, ("heads", "loss_weights", "reads")).items()
        }
        return self.updated(**kept)


def pick(settings: Mapping[str, Any], names: Container[str]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in names}


def without_defaults(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Less those of our own that are at their default. The libraries' defaults may move."""
    return {k: v for k, v in settings.items() if k not in OWN_FIELDS or v != OWN_FIELDS[k].default}


def resolve_settings(
    given: Mapping[str, Any], preset: str | None = None, objects: Mapping[str, Any] | None = None
) -> Settings:
    """The user's checked settings, on top of `preset` or else of the one that they call for."""
    named = preset or given.get("preset")
    preset = named or find_any_task(given.get("task", OWN_DATA)).preset or DEFAULT_PRESET
    base = load_preset(preset)
    if given.get("model_name_or_path") and not named:
        base.pop("architecture", None)  # the checkpoint says which it is
    stated = merge(base, given) | {"preset": preset}
    if stated.get("train_file") or stated.get("dataset_name"):
        stated.setdefault("task", OWN_DATA)
    if given.get("labeller") and "aux" not in given and stated.get("aux"):
        stated["aux"] = "task"  # the user's labeller outranks the preset's source of streams
    if "max_steps" in given and "max_restarts" not in given:
        stated["max_restarts"] = 0  # the user asked for exactly that many steps
    if "max_steps" in given and "best_of" not in given:
        stated.pop("best_of", None)
    own_lines = {} if preset in preset_names() else read_yaml(Path(preset))
    chosen = {name for name, value in {**own_lines, **given}.items() if value is not None}
    return Settings(COMMON_SETTINGS | stated, given, chosen, objects or {})


def preset_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def load_preset(name: str, extended_by: tuple[Path, ...] = ()) -> dict[str, Any]:
    """The settings of a built-in preset, or of the file at the path `name`."""
    beside = extended_by[-1].parent if extended_by else Path()
    path = FOLDER / f"{name}.yaml" if name in preset_names() else beside / name
    if not os.path.isfile(path):  # unlike Path.is_file, it takes any name
        raise unknown("preset", name, [*preset_names(), "the path of a YAML file"])
    if path.resolve() in extended_by:
        raise InputError(f"The preset {path} extends itself.")
    content = read_yaml(path)
    parent = content.pop("extends", "")
    try:
        settings = checked(content)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    base = load_preset(str(parent), (*extended_by, path.resolve())) if parent != "" else {}
    return merge(base, settings)


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Where a setting maps names to values, an override adds to the entries of the base."""
    merged = {**base, **overrides}
    for name in filter(_is_mapping, base.keys() & overrides.keys()):
        merged[name] = _merge_deep(base[name], overrides[name])
    if "num_train_epochs" in overrides and "max_steps" not in overrides:
        merged.pop("max_steps", None)  # it would outrank the epochs that were asked for
    return merged


def _merge_deep(base: Any, override: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(override, dict)):
        return override
    return base | {key: _merge_deep(base.get(key), value) for key, value in override.items()}


def _is_mapping(name: str) -> bool:
    return name in OWN_FIELDS and get_origin(OWN_FIELDS[name].type) is dict


class SettingsParser(HfArgumentParser):
    """One flag for each setting. Parsing returns only those that were given."""

    def __init__(self, **kwargs: Any) -> None:
        own = [
            (name, field.type, setting(default_of(field), field.metadata.get("help", "")))
            for name, field in OWN_FIELDS.items()
            if name not in TRAINER_FIELDS
        ]
        super().__init__(
            [make_dataclass("Settings", own), CGPSTrainingArguments],
            formatter_class=argparse.HelpFormatter,
            allow_abbrev=False,
            **kwargs,
        )
        for action in self._actions:
            action.default = argparse.SUPPRESS
            if _is_mapping(action.dest):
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
def _actions(fields: tuple[Field, ...]) -> dict[str, argparse.Action]:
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
        if ALL_FIELDS[action.dest].default is not None:
            raise TypeError(value)
        return None
    if _is_mapping(action.dest):
        return json_object(value if isinstance(value, str) else json.dumps(value))
    if action.dest == "resume_from_checkpoint":
        return {"true": True, "false": False}.get(str(value).lower(), str(value))
    if action.dest in STOCK_FIELDS and isinstance(value, (dict, list)):
        return value
    convert = action.type if callable(action.type) else str
    if action.nargs == "+":
        return [convert(str(item)) for item in (value if isinstance(value, list) else [value])]
    return convert(str(getattr(value, "value", value)))  # YAML reads 3e-3 as text
