"""Presets: small YAML files of settings. One may build on another with `extends`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...data.text import read_yaml
from ...models.validation import InputError, unknown
from ...tasks import DEFAULT_TASK, find_any_task
from ...tasks.task import OWN_DATA
from ..flags import checked
from ..settings import OWN_FIELDS, Settings, is_mapping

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
