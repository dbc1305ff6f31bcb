"""What the subcommands share: parsing arguments, and the text that they print."""

import argparse
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

from ..data.examples import AUX_PREFIX, score_prefix
from ..data.files import read_values
from ..models.validation import InputError
from ..runs.saved import Request
from ..runs.settings import OWN_FIELDS, refuse_extra
from ..tasks import find_any_task
from ..tasks.own_data import COLUMN_SETTINGS, chosen_columns

SHARES = {"soft_f1": "soft F1", "success": "success", "random_success": "by a random policy"}
LOST_ROWS = {
    "truncated": "cut at the length limit",
    "unreadable": "with an unknown word",
    "unspellable": "with a target outside the vocabulary",
}


def score_line(scores: Mapping[str, float], split: str) -> str:
    """One split's exact match, for the actions and each stream, with the rows that were lost."""
    prefix = score_prefix(split)
    share, rows = scores[f"{prefix}_exact_match"], scores[f"{prefix}_rows"]
    line = f"{share:7.2%} of {rows:,} {'training' if split == 'train' else split} rows"
    start = f"{prefix}_{AUX_PREFIX}"
    notes = [
        f"{name.removeprefix(start).removesuffix('_exact_match')} {value:.2%}"
        for name, value in scores.items()
        if name.startswith(start)
    ]
    notes += [
        f"{title} {scores[key]:.2%}"
        for name, title in SHARES.items()
        if (key := f"{prefix}_{name}") in scores
    ]
    notes += [
        f"{n} {why}"
        for kind, why in LOST_ROWS.items()
        if (n := scores.get(f"{prefix}_rows_{kind}"))
    ]
    if repeated := scores.get(f"{prefix}_rows_in_training"):
        new = scores.get(f"{prefix}_new_exact_match")
        without = "" if new is None else f", and {new:.2%} without them"
        notes.append(f"{repeated:,} also in training{without}")
    return f"{line} ({', '.join(notes)})" if notes else line


DECODING = ("num_beams", "max_new_tokens", "follow", "min_confidence", "values")


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, with the nearest flags."""

    def __init__(self, prog: str, description: str | None = None, **options: Any) -> None:
        super().__init__(prog=prog, description=description, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")

    def parse(self, argv: list[str]) -> argparse.Namespace:
        args, extra = self.parse_known_intermixed_args(argv)
        refuse_extra(self, extra)
        return args

    def add_model(self) -> None:
        self.add_argument(
            "model", help="a run's folder, a checkpoint within it, or a Hub repository"
        )
        self.add_argument("--device", help="default: cuda where there is one, else cpu")

    def add_settings(self, *names: str) -> None:
        """Flags that mean what they do in `cgps train`. Their values stay texts."""
        for name in names:
            self.add_argument(f"--{name}", help=OWN_FIELDS[name].metadata.get("help"))

    def add_held_out(self) -> None:
        """The flags that choose the pairs to score a model on."""
        self.add_argument("--task", help="default: the one it was trained on")
        self.add_argument(
            "--split", default="test", help="train, validation, test (the default) or another"
        )
        self.add_argument(
            "--test_file", dest="file", help="your own pairs, in place of a task's split"
        )
        self.add_settings("data_dir", *COLUMN_SETTINGS)

    def add_decoding(self) -> None:
        self.add_argument(
            "--batch_size", type=positive, default=256, help="commands decoded at once"
        )
        self.add_argument("--num_beams", type=positive, help="default: greedy decoding")
        self.add_argument("--max_new_tokens", type=positive, help="default: the model's own limit")
        self.add_argument(
            "--values", type=Path, help="for anchor: a table of slot, phrase and value to look for"
        )
        self.add_argument(
            "--min_confidence", type=float, help="give no answer below this, from 0 to 1"
        )


def request_of(args: argparse.Namespace) -> Request:
    given = {name: value for name, value in vars(args).items() if value is not None}
    decoding = {name: given[name] for name in DECODING if given.get(name)}
    if "values" in decoding:
        decoding["values"] = read_values(decoding["values"])
    named = {field.name: given[field.name] for field in fields(Request) if field.name in given}
    return Request(**named, columns=chosen_columns(given), decoding=decoding)


def import_task(argv: list[str]) -> None:
    """A user's own task is imported before the flags are read, as it may add some."""
    parser = Parser("cgps", add_help=False)
    parser.add_argument("--task", default="")
    if ":" in (task := parser.parse_known_args(argv)[0].task):
        find_any_task(task)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)
