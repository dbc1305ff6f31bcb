"""A run's settings: one flat namespace, shared by presets, flags, sweep files and `train()`."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_origin

from transformers import TrainingArguments

from ..models.configuration_cgps import CGPSConfig, setting
from ..models.configuration_goal import GoalConfig
from ..models.errors import InputError, require_at_least
from ..tasks.arguments import DataArguments
from ..tasks.goal_task import SceneArguments
from ..training.arguments import CGPSTrainingArguments


@dataclass
class RunArguments(DataArguments):
    """What to train on, and which kind of model."""

    preset: str | None = setting(
        None,
        "fast (the default), paper, paper-full, baseline, transformer, cogs; with grids, walker "
        "(the default), lstm, lstm-full; for a goal task sparse (the default), factored, plain, "
        "goal-transformer; or a YAML file.",
    )
    architecture: Literal["cgps", "t5"] = setting("cgps", "Our model, or a stock T5 of its size.")
    model_name_or_path: str | None = setting(
        None, "Start from this checkpoint, and add the words that it lacks."
    )
    new_words_only: bool = setting(False, "Train those words' rows, and no other weight.")
    word_classes: bool = setting(
        False, "Give words that swap in training one functional embedding."
    )
    token_classes: bool = setting(False, "Let only a class's words choose among their tokens.")
    quote_outermost: bool = setting(False, "Let the walker quote a stream whose values are tokens.")
    max_restarts: int = setting(0, "Start afresh this often if the training set is not fitted.")
    fit_threshold: float = setting(0.99, "The training exact match that counts as fitted.")
    deepen_below: float = setting(0.99, "After a fit below this, restart with a deeper encoder.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("fit_threshold", "deepen_below"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} must be from 0 to 1, not {getattr(self, name)}.")
        require_at_least(self, {"max_restarts": 0})

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "RunArguments":
        return cls(**pick(settings, RUN_FIELDS))


def _fields(owner: type) -> dict[str, dataclasses.Field]:
    return {field.name: field for field in dataclasses.fields(owner) if field.init}


def _flags(config: type) -> dict[str, dataclasses.Field]:
    return {name: field for name, field in _fields(config).items() if "help" in field.metadata}


RUN_FIELDS, SCENE_FIELDS = _fields(RunArguments), _fields(SceneArguments)
MODEL_FIELDS, GOAL_MODEL_FIELDS = _flags(CGPSConfig), _flags(GoalConfig)
TRAINER_FIELDS = _fields(CGPSTrainingArguments)
STOCK_FIELDS = _fields(TrainingArguments)
# What each family of models takes, besides STOCK_FIELDS.
SEQUENCE_FIELDS = {
    name: field
    for name, field in (RUN_FIELDS | MODEL_FIELDS | TRAINER_FIELDS).items()
    if name not in STOCK_FIELDS
}
GOAL_FIELDS = {
    **{name: RUN_FIELDS[name] for name in ("task", "preset", "data_dir", "fit_threshold")},
    **SCENE_FIELDS,
    **GOAL_MODEL_FIELDS,
}
OWN_FIELDS = SEQUENCE_FIELDS | {k: v for k, v in GOAL_FIELDS.items() if k not in SEQUENCE_FIELDS}
# Settings that map names to values. An override adds to the preset's entries.
MAPPINGS = {name for name, field in OWN_FIELDS.items() if get_origin(field.type) is dict}


def pick(settings: Mapping[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in fields}


def without_defaults(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Less those of our own that are at their default. The libraries' defaults may move."""
    defaults = {name: field.default for name, field in OWN_FIELDS.items()}
    return {k: v for k, v in settings.items() if k not in defaults or v != defaults[k]}


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**base, **overrides}
    for name in MAPPINGS & base.keys() & overrides.keys():
        merged[name] = _merge_deep(base[name], overrides[name])
    if "num_train_epochs" in overrides and "max_steps" not in overrides:
        merged.pop("max_steps", None)  # it would outrank the epochs that were asked for
    return merged


def _merge_deep(base: Any, override: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(override, dict)):
        return override
    return base | {key: _merge_deep(base.get(key), value) for key, value in override.items()}
