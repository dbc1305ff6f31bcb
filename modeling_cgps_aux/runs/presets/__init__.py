"""Presets: small YAML files of settings. One may build on another with `extends`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...data.text import read_yaml
from ...models.errors import InputError, unknown
from ...tasks.arguments import OWN_DATA
from ...tasks.registry import DEFAULT_TASK, find_any_task
from ..flags import checked
from ..settings import merge

FOLDER = Path(__file__).parent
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


def resolve_settings(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The preset's settings with the overrides on top, before any data is seen."""
    overrides = checked(overrides)
    preset = overrides.get("preset") or _default_preset(overrides.get("task", OWN_DATA))
    settings = merge(load_preset(preset), overrides) | {"preset": preset}
    if settings.get("train_file") or settings.get("dataset_name"):
        settings.setdefault("task", OWN_DATA)
    if "max_steps" in overrides and "max_restarts" not in overrides:
        settings["max_restarts"] = 0  # the user asked for exactly that many steps
    return COMMON_SETTINGS | settings


def _default_preset(task: str) -> str:
    return (task != OWN_DATA and find_any_task(task).preset) or DEFAULT_PRESET
