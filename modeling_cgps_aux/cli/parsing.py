"""Argument parsing that the subcommands share."""

import argparse
from typing import Any, NoReturn

from ..data.files import Columns
from ..families.saved_model import HeldOut
from ..models.errors import InputError


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, with the valid flags."""

    def __init__(self, prog: str, description: str | None) -> None:
        super().__init__(prog=prog, description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")

    def parse(self, argv: list[str]) -> argparse.Namespace:
        args, extra = self.parse_known_intermixed_args(argv)
        if extra:
            flags = [action.option_strings[-1] for action in self._actions if action.option_strings]
            raise InputError(f"Unknown argument {extra[0]!r}. Valid flags: {', '.join(flags)}.")
        return args

    def add_model(self) -> None:
        self.add_argument(
            "model", help="a run's folder, a checkpoint within it, or a Hub repository"
        )
        self.add_argument("--device", help="default: cuda where there is one, else cpu")

    def add_data(self, task: str | None, split: str) -> None:
        self.add_argument(
            "--task", default=task, help=f"default: {task or 'the one it was trained on'}"
        )
        self.add_argument(
            "--split", default=split, help=f"train, validation, test or another; default: {split}"
        )
        self.add_argument("--data_dir", help="folder of official files (or set CGPS_DATA_DIR)")

    def add_columns(self, *sides: str) -> None:
        for side in sides:
            self.add_argument(f"--{side}_column", help="a name, or a position from 1")

    def add_held_out(self) -> None:
        """The flags that choose the pairs to score a model on."""
        self.add_data(task=None, split="test")
        self.add_argument("--test_file", help="your own pairs, in place of a task's split")
        self.add_columns("source", "target")

    def add_decoding(self) -> None:
        self.add_argument(
            "--batch_size", type=positive, default=256, help="commands decoded at once"
        )
        self.add_argument("--num_beams", type=positive, help="default: greedy decoding")
        self.add_argument("--max_new_tokens", type=positive, help="default: the model's own limit")


def held_out(args: argparse.Namespace) -> HeldOut:
    columns = Columns(args.source_column, args.target_column)
    return HeldOut(args.model, args.task, args.split, args.data_dir, args.test_file, columns)


def decoding_options(args: argparse.Namespace) -> dict[str, Any]:
    options = {name: getattr(args, name) for name in ("num_beams", "max_new_tokens")}
    return {name: value for name, value in options.items() if value is not None}


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)
