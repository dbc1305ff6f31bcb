"""From a user's settings to the plan of a run."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from ..models.validation import InputError
from ..tasks.selection import DATASETS
from ..tasks.task import OWN_DATA, TASK_OPTIONS
from .kinds import family_for
from .record import PATHS, essential
from .saved import Plan, SavedModel, Unsuited
from .settings import (
    IDLE,
    OWN_FIELDS,
    RUN_FIELDS,
    SCENE_FIELDS,
    Settings,
    checked,
    load_preset,
    own_preset_names,
    pick,
    resolve_settings,
)

logger = logging.getLogger(__name__)

SPLITTING = "split_punctuation"


def make_plan(keywords: Mapping[str, Any]) -> Plan:
    """The plan of the preset that was asked for, or else of the first that suits the data."""
    given, objects = _separate_objects(keywords)
    settings = resolve_settings(given, objects=objects)
    _refuse_others(family := family_for(settings), settings)
    source = family.read(_with_splitting(settings, _may_split(settings)))
    is_split = bool(getattr(source, "style", None))
    presets = {settings.preset: ""} if given.get("preset") else family.presets(source, settings)
    for preset, following in zip_longest(presets, list(presets)[1:]):
        settings = resolve_settings(given, preset, objects)
        idle = idle_flags(settings)
        if given.get(SPLITTING) and not is_split:
            idle[SPLITTING] = "with this data"
        kept = _with_splitting(_without(settings, idle), is_split)
        outcome = family_for(settings).plan(source, kept)
        if not isinstance(outcome, Unsuited):
            break
        if following is None:
            raise InputError(f"{outcome.reason} Use --preset {outcome.better_preset}.")
        if not presets[following]:
            logger.warning("%s Using the %s preset instead.", outcome.reason, following)
    assert isinstance(outcome, Plan)
    if presets[preset]:
        logger.info("Chose the %s preset, as %s.", preset, presets[preset])
    for name, reason in idle.items():
        logger.warning("--%s does nothing %s, and is left out of this run.", name, reason)
    outcome.ignored = set(idle)
    return outcome


def plan_as_recorded(plan: Plan, recorded: Mapping[str, Any]) -> Plan:
    """The plan of an earlier run of the same command, whatever its preset says today."""
    now = plan.settings
    local = {k: v for k, v in now.items() if k in PATHS or k not in essential(now)}
    settings = replace(now, stated={**recorded, **local, "preset": recorded["preset"]})
    family = family_for(settings)
    outcome = family.plan(family.read(settings), settings)
    return plan if isinstance(outcome, Unsuited) else outcome


def idle_flags(settings: Settings) -> dict[str, str]:
    """The user's settings that would do nothing in this run, each with the reason."""
    idle = {name: why for names, (why, holds) in IDLE.items() if holds(settings) for name in names}
    stated = settings.given.keys() | own_preset_names(settings.preset)
    return pick(idle | family_for(settings).unread(settings), stated)


def data_key(settings: Settings) -> str:
    """Equal for any two runs that have the same labelled data."""
    names = {*RUN_FIELDS, *SCENE_FIELDS, *TASK_OPTIONS, "supervision"}
    is_subset = min(settings.train_fraction, settings.label_fraction) < 1
    settings = _with_splitting(settings, _may_split(settings))
    return repr((sorted(pick(settings, names).items()), settings["seed"] if is_subset else None))


def _may_split(settings: Settings) -> bool:
    """A checkpoint's own tokenizer says how its text is split."""
    wanted = settings.get(SPLITTING, not settings.given.get("preset"))
    return wanted and not settings.model_name_or_path


def _with_splitting(settings: Settings, is_split: bool) -> Settings:
    """It is recorded only where it changes the data, so that earlier runs are still recognised."""
    stated = {name: value for name, value in settings.items() if name != SPLITTING}
    return replace(settings, stated=stated | ({SPLITTING: True} if is_split else {}))


def _without(settings: Settings, names: Mapping[str, str]) -> Settings:
    given = {name: value for name, value in settings.given.items() if name not in names}
    objects = {name: value for name, value in settings.objects.items() if name not in names}
    kept = resolve_settings(given, settings.preset, objects)
    dropped = names.keys() & own_preset_names(settings.preset)
    return replace(kept, stated={name: kept[name] for name in kept if name not in dropped})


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


def _refuse_others(family: type[SavedModel], settings: Settings) -> None:
    """A setting for another kind of task shows that the command is mistaken."""
    others = {*OWN_FIELDS, *DATASETS} - set(family.settings)
    task = f"{settings.task} is {family.kind_of_task}"
    if stray := sorted(others & load_preset(settings.preset).keys()):
        raise InputError(f"{task}, which the preset {settings.preset} is not for: see {stray[0]}.")
    given = {**settings.given, **settings.objects}
    if stray := sorted(name for name in others if given.get(name) is not None):
        raise InputError(f"{task}, and takes no {stray[0]}.")
