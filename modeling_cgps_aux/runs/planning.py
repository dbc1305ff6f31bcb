"""From a user's settings to the plan of the family of models that their task calls for."""

from collections.abc import Mapping
from typing import Any

from ..families.goal.plan import plan_goals
from ..families.plan import Plan
from ..families.sequence.planning import plan_sequences
from ..models.errors import InputError
from ..tasks.arguments import OWN_DATA
from ..tasks.goal_task import GoalTask
from ..tasks.registry import find_any_task
from ..tasks.selection import DATASETS
from .flags import checked
from .presets import load_preset, resolve_settings
from .settings import (
    GOAL_FIELDS,
    OWN_FIELDS,
    SCENE_FIELDS,
    SEQUENCE_FIELDS,
    RunArguments,
    pick,
)


def make_plan(given: Mapping[str, Any]) -> Plan:
    overrides, objects = _separate_objects(given)
    settings = resolve_settings(overrides)
    task = None if settings["task"] == OWN_DATA else find_any_task(settings["task"])
    if isinstance(task, GoalTask):
        _refuse_others(GOAL_FIELDS, settings, {**overrides, **objects}, "a goal task")
        return plan_goals(task, overrides, settings)
    _refuse_others(SEQUENCE_FIELDS, settings, overrides, "a sequence task")
    return plan_sequences(overrides, objects)


def data_key(overrides: Mapping[str, Any]) -> str:
    """Equal for any two runs that have the same labelled data."""
    settings = resolve_settings(overrides)
    run = RunArguments.of(settings)
    is_subset = min(run.train_fraction, run.label_fraction) < 1
    scenes = pick(settings, {**SCENE_FIELDS, "supervision": None})
    return repr((run, scenes, settings["seed"] if is_subset else None))


def _separate_objects(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Settings that a flag could give, and the datasets and function that only Python can."""
    overrides = {name: value for name, value in given.items() if name not in DATASETS}
    objects = {name: given[name] for name in DATASETS if given.get(name) is not None}
    if "train_dataset" in objects:
        overrides.setdefault("task", OWN_DATA)
    if callable(labeller := given.get("labeller")):
        name = getattr(labeller, "__name__", type(labeller).__name__)
        objects["labeller"], overrides["labeller"] = labeller, f"{labeller.__module__}:{name}"
    return checked(overrides), objects


def _refuse_others(
    valid: Mapping[str, Any], settings: Mapping[str, Any], given: Mapping[str, Any], kind: str
) -> None:
    """A setting of another family would silently do nothing."""
    others = (OWN_FIELDS.keys() | DATASETS.keys()) - valid.keys()
    task, preset = settings["task"], settings["preset"]
    if stray := sorted(others & load_preset(preset).keys()):
        raise InputError(f"{task} is {kind}, which the preset {preset} is not for: see {stray[0]}.")
    if stray := sorted(name for name in others if given.get(name) is not None):
        raise InputError(f"{task} is {kind}, and takes no {stray[0]}.")
