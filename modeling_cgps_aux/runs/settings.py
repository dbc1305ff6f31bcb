"""Presets: small YAML files of settings. One may build on another with `extends`."""

import argparse
import dataclasses
import json
import os
from collections import ChainMap
from collections.abc import Callable, Collection, Container, Iterator, Mapping
from dataclasses import Field, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_origin

from transformers import HfArgumentParser, TrainingArguments
from transformers.hf_argparser import string_to_bool

from ..data.text import read_yaml
from ..models.cgps_network import DECODER_OPTIONS
from ..models.configuration_cgps import CGPSConfig
from ..models.configuration_goal import GoalConfig
from ..models.configuration_tree import TreeConfig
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
from ..tasks.own_data import COLUMN_SETTINGS
from ..tasks.selection import DATASETS, DataArguments
from ..tasks.task import OWN_DATA, TASK_OPTIONS, SceneArguments
from ..training.arguments import CGPSTrainingArguments


@dataclass
class RunArguments(DataArguments):
    """What to train on, and which kind of model."""

    preset: str | None = setting(
        None,
        "fast, tree or pointer (by default, the first that suits the data), paper, paper-full, "
        "baseline, transformer, cogs; with grids, walker "
        "(the default), lstm, lstm-full; for a goal task sparse (the default), factored, plain, "
        "goal-transformer; for a pretrained model pretrained-chain or pretrained; or a YAML file.",
    )
    architecture: Literal["cgps", "tree", "t5"] = setting(
        "cgps", "A CGPS model, a tree model, or a stock T5."
    )
    model_name_or_path: str | None = setting(
        None, "Start from this checkpoint: one of ours, or a stock one such as google-t5/t5-small."
    )
    whole_tokens: bool = setting(False, "Give each target token one id in a pretrained model.")
    streams_first: bool = setting(False, "Let a pretrained model remember only its counters.")
    new_rate_factor: float = setting(
        1.0, "Weights that a pretrained model lacks learn this many times as fast.", least=0
    )
    lora_rank: int = setting(
        0, "Train a pretrained model by LoRA of this rank; 0 for none.", least=0
    )
    new_words_only: bool = setting(False, "Train those words' rows, and no other weight.")
    word_classes: bool = setting(
        False, "Give words that swap in training one functional embedding."
    )
    token_classes: bool = setting(False, "Let only a class's words choose among their tokens.")
    copy_unseen: bool = setting(
        False, "Let the pointer decoder copy unseen names and numbers, and refuse no word."
    )
    pretrained_encoder: str | None = setting(
        None, "A Hub text encoder, or its folder, with which tree or pointer also reads words."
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


def _flags(config: type) -> dict[str, Field]:
    return {name: field for name, field in fields_of(config).items() if "help" in field.metadata}


# The chained tables grow as tasks and decoders are defined.
RUN_FIELDS, SCENE_FIELDS = fields_of(RunArguments), fields_of(SceneArguments)
MODEL_FIELDS, GOAL_MODEL_FIELDS = ChainMap(_flags(CGPSConfig), DECODER_OPTIONS), _flags(GoalConfig)
TREE_FIELDS = _flags(TreeConfig)
TRAINER_FIELDS, STOCK_FIELDS = fields_of(CGPSTrainingArguments), fields_of(TrainingArguments)
# What each kind of task takes, besides STOCK_FIELDS.
SEQUENCE_FIELDS = ChainMap(
    {name: field for name, field in TRAINER_FIELDS.items() if name not in STOCK_FIELDS},
    MODEL_FIELDS,
    TREE_FIELDS,
    TASK_OPTIONS,
    RUN_FIELDS,
)
GOAL_FIELDS = {
    **{name: RUN_FIELDS[name] for name in ("task", "preset", "data_dir", "fit_threshold")},
    **SCENE_FIELDS,
    **GOAL_MODEL_FIELDS,
}
OWN_FIELDS = ChainMap(SEQUENCE_FIELDS, GOAL_FIELDS)


@dataclass(frozen=True, eq=False)
class Settings(Mapping[str, Any]):
    """A preset's settings with the user's on top. An attribute gives the default of the rest."""

    stated: Mapping[str, Any]
    given: Mapping[str, Any]  # by the user
    objects: Mapping[str, Any] = field(default_factory=dict)  # datasets, a labeller function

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
    def data(self) -> DataArguments:
        return DataArguments(**pick(self, fields_of(DataArguments)))

    def with_terms(self, terms: set[str]) -> "Settings":
        """Less the preset's entries for streams and terms of the loss that this run lacks."""
        kept = {
            name: {k: v for k, v in entries.items() if k in terms or k in self.given.get(name, ())}
            for name, entries in pick(self, ("heads", "loss_weights", "reads")).items()
        }
        return replace(self, stated={**self, **kept})


READING = ("train_file", "validation_file", "test_file", "dataset_name", *DATASETS)
OF_PRETRAINED = ("whole_tokens", "streams_first", "new_rate_factor", "lora_rank")
# Settings that act only together with another: why they would not, and whether that is so.
IDLE: dict[tuple[str, ...], tuple[str, Callable[[Settings], bool]]] = {
    ("label_fraction", "outermost_weight", "tie_aux_embeddings", "stream_kinds"): (
        "with no streams",
        lambda s: s.aux == "none",
    ),
    ("labelled_share",): ("with no streams", lambda s: s.aux == "none"),
    OF_PRETRAINED: ("without a pretrained model", lambda s: not s.model_name_or_path),
    ("token_classes",): ("without word_classes", lambda s: not s.word_classes),
    ("clean_every",): ("without embedding_noise", lambda s: not s.embedding_noise),
    ("deepen_below",): ("without max_restarts", lambda s: not s.max_restarts),
    ("mask_width",): ("without a learned mask", lambda s: s.supervision != "learned_mask"),
    ("subset_seed",): ("with no subset", lambda s: s.train_fraction == s.label_fraction == 1),
    ("tuned_on_tenth",): ("without a test_file", lambda s: not s.test_file),
    ("split_size", "split_seed"): ("without split_by", lambda s: not s.split_by),
    tuple(TREE_FIELDS.keys() - MODEL_FIELDS.keys()): (
        "outside a tree model",
        lambda s: s.architecture != "tree",
    ),
    COLUMN_SETTINGS: ("with no file", lambda s: not pick({**s, **s.objects}, READING)),
}


def pick(settings: Mapping[str, Any], names: Container[str]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in names}


def is_mapping(name: str) -> bool:
    """Whether a setting maps names to values. An override then adds to the preset's entries."""
    return name in OWN_FIELDS and get_origin(OWN_FIELDS[name].type) is dict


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


FOLDER = Path(__file__).with_name("presets")
DEFAULT_PRESET = "fast"
COMMON_SETTINGS = {"task": DEFAULT_TASK, "seed": 0, "save_total_limit": 2}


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


def own_preset_names(name: str) -> set[str]:
    """The settings that a user's own preset file states itself."""
    return set() if name in preset_names() else set(read_yaml(Path(name)))


def resolve_settings(
    given: Mapping[str, Any], preset: str | None = None, objects: Mapping[str, Any] | None = None
) -> Settings:
    """The user's checked settings, on top of `preset` or else of the one that they call for."""
    task = find_any_task(given.get("task", OWN_DATA))
    preset = preset or given.get("preset") or task.preset or DEFAULT_PRESET
    stated = merge(load_preset(preset), given) | {"preset": preset}
    if stated.get("train_file") or stated.get("dataset_name"):
        stated.setdefault("task", OWN_DATA)
    if given.get("labeller") and "aux" not in given and stated.get("aux"):
        stated["aux"] = "task"  # the user's labeller outranks the preset's source of streams
    if "max_steps" in given and "max_restarts" not in given:
        stated["max_restarts"] = 0  # the user asked for exactly that many steps
    if "max_steps" in given and "best_of" not in given:
        stated.pop("best_of", None)
    return Settings(COMMON_SETTINGS | stated, given, objects or {})


def without_defaults(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Less those of our own that are at their default. The libraries' defaults may move."""
    return {k: v for k, v in settings.items() if k not in OWN_FIELDS or v != OWN_FIELDS[k].default}


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**base, **overrides}
    for name in filter(is_mapping, base.keys() & overrides.keys()):
        merged[name] = _merge_deep(base[name], overrides[name])
    if "num_train_epochs" in overrides and "max_steps" not in overrides:
        merged.pop("max_steps", None)  # it would outrank the epochs that were asked for
    return merged


def _merge_deep(base: Any, override: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(override, dict)):
        return override
    return base | {key: _merge_deep(base.get(key), value) for key, value in override.items()}
