"""The flags of `cgps train`, with a help page that shows ours in groups."""

import argparse
from collections.abc import Iterable
from functools import partial
from typing import Any

from ..families.settings import (
    GOAL_MODEL_FIELDS,
    MODEL_FIELDS,
    OF_PRETRAINED,
    OWN_FIELDS,
    SCENE_FIELDS,
    TRAINER_FIELDS,
    TREE_FIELDS,
)
from ..models.configuration_fields import fields_of
from ..runs.flags import SettingsParser, json_object
from ..tasks.arguments import DataArguments
from ..tasks.task import TASK_OPTIONS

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
    starts = ("model_name_or_path", "new_words_only", *OF_PRETRAINED, "pretrained_encoder")
    reading = ("word_classes", "token_classes", "copy_unseen", "quote_outermost")
    return {
        "the run": ("help", "help_all", "preset", "output_dir", "seed", *sittings),
        "data": [name for name in fields_of(DataArguments) if name not in streams],
        "auxiliary streams": streams,
        "training": [*STOCK_HELP, *(name for name in TRAINER_FIELDS if name in OWN_FIELDS)],
        "restarts": ("max_restarts", "fit_threshold", "deepen_below", "best_of"),
        "starting from another model": starts,
        "the model": ("architecture", *reading, *MODEL_FIELDS),
        "tree models": TREE_FIELDS,
        "goal tasks and models": (*SCENE_FIELDS, *GOAL_MODEL_FIELDS),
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
