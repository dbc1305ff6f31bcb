"""Train, score and save a model. Any flag overrides the preset."""

import argparse
import os
import shlex
from collections.abc import Iterable
from functools import partial
from typing import Any

from ..runs.run import RunResult, train
from ..runs.settings import (
    CONFIG_FIELDS,
    DATA_FIELDS,
    MODEL_FIELDS,
    OWN_FIELDS,
    SCENE_FIELDS,
    TRAINER_FIELDS,
    SettingsParser,
    json_object,
)
from ..tasks.task import TASK_OPTIONS
from ..training.stopping import OutOfTime, TimeLimit, TrainingInterrupted
from .parsing import import_task, score_line

TO_RESUME = "Give the same command again to resume."

# The stock flags that most runs need, as they act here.
STOCK_HELP = {
    "output_dir": "Default: runs/TASK-PRESET-seedN.",
    "seed": "Default: 0.",
    "resume_from_checkpoint": "true, false or a checkpoint. By default an unfinished run resumes.",
    "max_steps": "Train for exactly this many steps, with no restart.",
    "learning_rate": "The highest rate of the schedule.",
    "per_device_train_batch_size": "Pairs in a batch.",
    "bf16": "Compute in bfloat16.",
}


def minutes(text: str) -> float:
    if not float(text) >= 0:  # so written, it refuses NaN too
        raise ValueError(text)
    return float(text)


VALUES: dict[Any, str] = {int: "N", float: "X", minutes: "X", json_object: "JSON"}


def _groups() -> dict[str, Iterable[str]]:
    """A setting is shown in the first group that names it."""
    sittings = ("max_minutes", "resume_from_checkpoint")
    streams = ("aux", "labeller", "stream_set", "streams", "stream_kinds")
    starts = ("model_name_or_path", "new_words_only", "allow_forgetting", "pretrained_encoder")
    tuning = ("whole_tokens", "streams_first", "new_rate_factor", "lora_rank")
    reading = ("word_classes", "token_classes", "copy_unseen", "quote_outermost")
    return {
        "the run": ("help", "help_all", "preset", "output_dir", "seed", *sittings, "public"),
        "data": [name for name in DATA_FIELDS if name not in streams],
        "auxiliary streams": streams,
        "training": [*STOCK_HELP, *(name for name in TRAINER_FIELDS if name in OWN_FIELDS)],
        "restarts": ("max_restarts", "fit_threshold", "deepen_below", "best_of"),
        "answers": ("values", "schema", "precision"),
        "starting from another model": (*starts, *tuning),
        "the model": ("architecture", *reading, *MODEL_FIELDS),
        **{f"{kind.removeprefix('cgps_')} models": own for kind, own in CONFIG_FIELDS.items()},
        "goal tasks": SCENE_FIELDS,
        "options of one task": TASK_OPTIONS,
        "others": OWN_FIELDS,
    }


class _HelpAll(argparse.Action):
    def __call__(self, parser: Any, *args: Any, **kwargs: Any) -> None:
        print(argparse.ArgumentParser.format_help(parser), end="")
        parser.exit()


class TrainParser(SettingsParser):
    def __init__(self, description: str | None) -> None:
        super().__init__(
            prog="cgps train", usage="%(prog)s [--FLAG VALUE ...]", description=description
        )
        self.add_argument(
            "--help_all",
            action=_HelpAll,
            nargs=0,
            default=argparse.SUPPRESS,
            help="show every flag, with all those of TrainingArguments",
        )
        self.add_argument(
            "--max_minutes",
            type=minutes,
            default=argparse.SUPPRESS,
            help="Stop after this long, with a checkpoint from which the same command resumes.",
        )
        self.add_argument(
            "--public",
            action="store_true",
            default=argparse.SUPPRESS,
            help="With --push_to_hub, let anyone download a model of your own data.",
        )

    def format_help(self) -> str:
        layout = partial(argparse.HelpFormatter, max_help_position=30)
        page = argparse.ArgumentParser(
            self.prog, self.usage, self.description, formatter_class=layout, add_help=False
        )
        left = list(self._actions)
        for title, names in _groups().items():
            group = page.add_argument_group(title)
            for name in names:
                for action in [action for action in left if action.dest == name]:
                    left.remove(action)
                    _show(action, group)
        return page.format_help()


def _show(action: argparse.Action, group: Any) -> None:
    """Under one spelling, and with the kind of its value in place of its name in capitals."""
    flag = next(flag for flag in action.option_strings if flag.startswith("--"))
    text = STOCK_HELP.get(action.dest, action.help)
    if action.nargs == 0:
        text = f"The same as --{action.dest} false." if flag.startswith("--no_") else text
        group.add_argument(flag, action="store_true", help=text)
    else:
        value = "BOOL" if action.nargs == "?" else VALUES.get(action.type, "TEXT")
        rules = OWN_FIELDS[action.dest].metadata if action.dest in OWN_FIELDS else {}
        choices = action.choices or rules.get("choices")
        shown: dict[str, Any] = {"choices": list(choices)} if choices else {"metavar": value}
        group.add_argument(flag, nargs=action.nargs, help=text, **shown)


def run(argv: list[str]) -> int:
    import_task(argv)
    settings = TrainParser(__doc__).parse(argv)
    if settings.pop("public", False):
        settings.setdefault("hub_private_repo", False)
    limits = [TimeLimit(settings.pop("max_minutes"))] if "max_minutes" in settings else []
    try:
        result = train(**settings, callbacks=limits)
    except OutOfTime as stop:
        if os.environ.get("RANK", "0") == "0":
            print(stop, TO_RESUME)
        return 0
    except TrainingInterrupted as stop:
        stop.args = (f"{stop} {TO_RESUME}",)
        raise
    if result.is_main_process:
        print(summary(result))
    return 0


def summary(result: RunResult) -> str:
    scores, settings = result.scores, result.record.settings
    restarts = f", after {result.record.restarts} restart(s)" if result.record.restarts else ""
    lines = [
        f"Trained {settings['preset']} on {result.record.data_name}: "
        f"{scores['parameters']:,} parameters, {scores['train_steps']:,} steps, "
        f"{scores['train_runtime']:.0f} s{restarts}.",
        "Exact match:",
        *(f"  {score_line(scores, split)}" for split in result.record.splits),
    ]
    if result.record.choice:
        lines.append(result.record.choice)
    lines += [*result.record.trials, result.record.trust]
    if result.record.splits == ["train"] and not result.record.trials:
        lines.append(
            "Nothing was held out, so generalization was not measured. Give --test_file, or "
            "--split_by compound."
        )
    if (explained := scores.get("rules_train_exact_match", 1)) < 1:
        lines.append(
            f"The induced rules do not explain {1 - explained:.2%} of the training pairs, which "
            "the training score leaves out."
        )
    if not scores["train_fitted"]:
        lines.append(
            "The model did not fit its training set. Train for longer, or try another --seed."
        )
    folder = str(result.output_dir)
    lines += [
        f"The model is in {folder}. Try:",
        f"  {shlex.join(['cgps', 'predict', folder, result.example])}",
    ]
    return "\n".join(lines)
