"""From a user's settings to the plan of a run: read the data once, then choose a preset for it."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from ..data.tokenization import TooManyWords
from ..models.validation import InputError
from ..tasks import find_any_task
from ..tasks.own_data import COLUMN_SETTINGS, TRAINING_DATA
from ..tasks.selection import DATASETS, Source, read_source
from ..tasks.task import OWN_DATA, TASK_OPTIONS, GoalTask, Task
from .choosing import Runner, candidates, choose, has_enough
from .kinds import (
    GOAL_TASK,
    GRID_TASK,
    SEQUENCE_TASK,
    Kind,
    Plan,
    Unsuited,
    find_kind,
    kind_of_model,
)
from .loading import load_config
from .settings import (
    DATA_FIELDS,
    OWN_FIELDS,
    SCENE_FIELDS,
    Settings,
    checked,
    pick,
    resolve_settings,
)

logger = logging.getLogger(__name__)

# Where a task's generated pairs come with no streams, the first of these that suits is trained.
FOR_PLAIN_PAIRS = {
    "fast": "flat counters explain the training pairs",
    "tree": "templates explain the training pairs, and flat counters do not",
    "pointer": "neither flat counters nor templates explain the training pairs",
}
FOR_ANY_STREAMS = "paper"

OF_EVERY_RUN = {"task", "data_dir", "preset", "architecture", "fit_threshold", "precision"}
TABLES = {*TRAINING_DATA, "validation_file", "test_file", *DATASETS}  # settings that bring columns
# Settings that act only together with another: why they would not, and whether that is so.
WITH_NO_STREAMS = ("with no streams", lambda s: s.aux == "none")
NEEDS: dict[tuple[str, ...], tuple[str, Callable[[Settings], bool]]] = {
    ("label_fraction", "labelled_share", "stream_kinds"): WITH_NO_STREAMS,
    ("outermost_weight", "tie_aux_embeddings"): WITH_NO_STREAMS,
    ("token_classes",): ("without word_classes", lambda s: not s.word_classes),
    ("clean_every",): ("without embedding_noise", lambda s: not s.embedding_noise),
    ("deepen_below",): ("without max_restarts", lambda s: not s.max_restarts),
    ("mask_width",): ("without a learned mask", lambda s: s.supervision != "learned_mask"),
    ("subset_seed",): ("with no subset", lambda s: s.train_fraction == s.label_fraction == 1),
    ("tuned_on_tenth",): ("without a test_file", lambda s: not s.test_file),
    ("split_size", "split_seed"): ("without split_by", lambda s: not s.split_by),
    COLUMN_SETTINGS: ("with no file", lambda s: not TABLES & {*s, *s.objects}),
}


def make_plan(keywords: Mapping[str, Any], runner: Runner | None = None) -> Plan:
    """The plan of the preset that was asked for, or else of the best for the data.

    With no `runner` to train trials, that is the first that suits it.
    """
    given, objects = _separate_objects(keywords)
    asked = resolve_settings(given, objects=objects)
    kind, task = kind_of_run(asked), find_any_task(asked.task)
    _require_task(kind, task, asked)
    if asked.model_name_or_path:
        _require_start(kind, asked)
    source = task if isinstance(task, GoalTask) else _read(asked)

    def settings_of(preset: str) -> Settings:
        return asked if preset == asked.preset else resolve_settings(given, preset, objects)

    presets, outcome = _presets(kind, source, asked), {}
    if runner and isinstance(source, Source) and _needs_trials(source, asked):
        options = [settings_of(preset) for preset in presets]
        if settled := runner.settled(options):
            presets = {settled: ""}
        elif choice := choose(source, options, plan_for, runner):
            presets, outcome = {choice.preset: choice.reason}, choice.objects
    for preset, following in zip_longest(presets, list(presets)[1:]):
        settings = replace(settings_of(preset), objects=objects | outcome)
        plan = plan_for(source, settings)
        if not isinstance(plan, Unsuited):
            break
        if following is None:
            raise InputError(f"{plan.reason} Use --preset {plan.better_preset}.")
        if not presets[following]:
            logger.warning("%s Using the %s preset instead.", plan.reason, following)
    assert not isinstance(plan, Unsuited)
    if presets[preset]:
        logger.info("Chose the %s preset, as %s.", preset, presets[preset])
    for name, reason in pick(plan.settings.unread, settings.chosen).items():
        logger.warning("--%s does nothing %s, and is left out of this run.", name, reason)
    return plan


def plan_for(source: Source | GoalTask, settings: Settings) -> Plan | Unsuited:
    """The plan of one preset, on data that has been read."""
    kind = kind_of_run(settings)
    unread = _unread(kind, settings)
    if isinstance(source, Source) and source.style:
        settings = settings.updated(split_punctuation=True)
    elif settings.split_punctuation:
        unread["split_punctuation"] = "with this data"
    if isinstance(source, Source) and source.task.unordered and settings.unordered is None:
        settings = settings.updated(unordered=True)
    try:
        return kind.plan(source, settings.leaving_out(unread))
    except TooManyWords as error:
        return Unsuited(str(error), "anchor")


def kind_of_run(settings: Settings) -> Kind:
    """The kind that the preset names. If it names none, that of the checkpoint or of the task."""
    if settings.architecture:
        return find_kind(settings.architecture)
    if start := settings.model_name_or_path:
        return kind_of_model(load_config(start), start)
    return find_kind("goal" if isinstance(find_any_task(settings.task), GoalTask) else "cgps")


def data_key(settings: Settings) -> str:
    """Equal for any two runs that have the same labelled data."""
    names = {*DATA_FIELDS, *SCENE_FIELDS, *TASK_OPTIONS, *OF_EVERY_RUN}
    names |= {"model_name_or_path", "supervision", "unordered", "values", "schema"}
    is_subset = min(settings.train_fraction, settings.label_fraction) < 1
    seed = settings["seed"] if is_subset else None
    return repr((sorted(pick(settings, names).items()), _splits_text(settings), seed))


def _unread(kind: Kind, settings: Settings) -> dict[str, str]:
    read = {*OF_EVERY_RUN, *kind.reads(settings)}
    unread = {name: why for names, (why, idle) in NEEDS.items() if idle(settings) for name in names}
    return unread | {name: "in this model" for name in OWN_FIELDS if name not in read}


def _presets(kind: Kind, source: Source | GoalTask, settings: Settings) -> dict[str, str]:
    """Those to try in turn, each with any reason to give for having chosen it."""
    given = settings.given
    if given.get("preset") or isinstance(source, GoalTask) or source.task.world:
        return {settings.preset: ""}
    if settings.model_name_or_path and kind.further_presets:
        return dict.fromkeys(kind.further_presets(source, settings), "")
    if given.keys() & {"architecture", "decoder_type"}:
        return {settings.preset: ""}
    asks_for_streams = any(map(given.get, ("aux", "stream_set", "streams")))
    if source.task.preset or source.has_streams or asks_for_streams:
        return dict.fromkeys([settings.preset, FOR_ANY_STREAMS], "")
    if settings.task == OWN_DATA or source.task.is_written_by_people:
        return candidates(source.splits["train"], settings)
    return {k: v for k, v in FOR_PLAIN_PAIRS.items() if k != "fast" or not settings.encoder}


def _needs_trials(source: Source, settings: Settings) -> bool:
    """Where the preset is left to the run, or the user asks for a calibrated confidence."""
    named = ("preset", "architecture", "decoder_type", "aux", "stream_set", "streams")
    is_open = not (source.has_streams or any(map(settings.given.get, named)))
    is_open &= settings.task == OWN_DATA or source.task.is_written_by_people
    if settings.model_name_or_path:  # its held-out rows would be those that it was trained on
        return False
    has_rows = "validation" in source.splits or has_enough(source.splits["train"])
    return has_rows and (is_open or settings.precision is not None)


def _read(settings: Settings) -> Source:
    splitting = {"split_punctuation": _splits_text(settings)}
    return read_source({**settings, **settings.objects, **splitting})


def _splits_text(settings: Settings) -> bool:
    """A checkpoint's own tokenizer says how its text is split."""
    wanted = settings.get("split_punctuation", not settings.given.get("preset"))
    return wanted and not settings.model_name_or_path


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


def _require_task(kind: Kind, task: Task | GoalTask, settings: Settings) -> None:
    """A model or data for another kind of task shows that the command is mistaken."""
    if isinstance(task, GoalTask):
        what, others = GOAL_TASK, {*DATA_FIELDS, *TASK_OPTIONS, *DATASETS} - OF_EVERY_RUN
    else:
        what, others = GRID_TASK if task.world else SEQUENCE_TASK, set(SCENE_FIELDS)
    if what not in kind.tasks:
        model = settings.model_name_or_path or f"the preset {settings.preset}"
        raise InputError(f"{settings.task} is {what}, which {model} is not for.")
    if stray := others & {*settings.chosen, *settings.objects}:
        raise InputError(f"{settings.task} is {what}, and takes no {min(stray)}.")


def _require_start(kind: Kind, settings: Settings) -> None:
    start = settings.model_name_or_path
    if kind is not kind_of_model(load_config(start), start):
        raise InputError(
            f"The {settings.preset} preset is for another kind of model than {start}. Leave out "
            "--preset, or leave out --model_name_or_path to train from scratch."
        )
    if kind.further_presets is None:
        raise InputError(
            f"{start} is of a kind of model that cannot be trained further. Train a new model on "
            "its training pairs and your new ones together."
        )
