"""Show data with its auxiliary streams, or write it out with them."""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

from ..data.examples import Example, as_tokens, request_key
from ..data.files import write_pairs
from ..data.paths import refuse_overwriting
from ..data.streams import label
from ..evaluation.views import aligned
from ..models.validation import InputError, unknown
from ..runs.settings import DATA_FIELDS, checked, pick
from ..tasks import DEFAULT_TASK, data_folder
from ..tasks.own_data import COLUMN_SETTINGS, find_file
from ..tasks.selection import DataArguments, prepare, read_source
from ..tasks.task import OWN_DATA, TASK_OPTIONS
from .parsing import Parser, import_task, positive

logger = logging.getLogger(__name__)

OF_DATA = ("task", "data_dir", "train_file", "validation_file", "test_file", *COLUMN_SETTINGS)
OF_HUB = ("dataset_name", "dataset_config_name")
OF_STREAMS = ("aux", "labeller", "stream_set", "split_punctuation")


def run(argv: list[str]) -> int:
    import_task(argv)
    parser = Parser("cgps label", __doc__)
    parser.add_argument("commands", nargs="*", help="show these, from any split of the data")
    flags = (*OF_DATA, *OF_HUB, *OF_STREAMS, *TASK_OPTIONS)
    parser.add_settings(*flags)
    parser.add_argument("--unordered", action="store_true", help="as in cgps train")
    parser.add_argument("--split", default="train", help="train (the default), validation or test")
    parser.add_argument("--show", type=positive, default=3, help="how many rows to show")
    parser.add_argument("--output_file", type=Path, help="for the split: .jsonl, .csv or .tsv")
    args = parser.parse(argv)

    refuse_overwriting(args.output_file, *_inputs(args))
    args.task = args.task or (OWN_DATA if args.train_file or args.dataset_name else DEFAULT_TASK)
    name = args.train_file or args.dataset_name or args.task
    given = checked({k: v for k, v in vars(args).items() if k in flags and v is not None})
    settings = DataArguments(**pick(given, DATA_FIELDS))
    source = read_source({"split_punctuation": True, "unordered": args.unordered} | given)
    data = prepare(source, settings, seed=0)
    if data.aux == "induce" and not (data.induced or settings.aux):
        data = prepare(source, replace(settings, aux="trees"), seed=0)
    if args.split not in data.splits:
        raise unknown(f"split of {name}", args.split, data.splits)
    if data.induced:  # a run leaves the held-out splits unlabelled
        labeller = data.induced.stream_sets[data.stream_set or next(iter(data.induced.stream_sets))]
        data.splits = {split: label(rows, labeller) for split, rows in data.splits.items()}
    if args.commands:
        pairs = {request_key(row.source_text): row for rows in data.splits.values() for row in rows}
        examples = shown = [_look_up(command, pairs, name) for command in args.commands]
    else:
        examples = data.splits[args.split]
        shown = examples[:: max(len(examples) // args.show, 1)][: args.show]

    if report := data.report():
        print(f"{report}\n")
    for example in shown:
        print(f"{' '.join(example.source)}\n{aligned(example.target, example.aux)}\n")
    if args.output_file:
        if source.style and not any(row.aux for row in examples):  # no stream needs its tokens
            examples = list(map(_unsplit, examples))
        write_pairs(args.output_file, examples)
        logger.info("Wrote %d rows to %s.", len(examples), args.output_file)
    return 0


def _inputs(args: argparse.Namespace) -> list[Path]:
    """The files that were named, and those of a local dataset or of the task's data folder."""
    folder, task = data_folder(args.data_dir), args.task or DEFAULT_TASK
    named = filter(None, (args.train_file, args.validation_file, args.test_file))
    folders = [Path(args.dataset_name)] if args.dataset_name else []
    folders += [folder / task.partition("/")[0]] if folder and not args.train_file else []
    within = (path for each in folders for path in each.rglob("*"))
    return [*(find_file(name, folder) for name in named), *within]


def _unsplit(row: Example) -> Example:
    return replace(row, source=as_tokens(row.source_text), target=as_tokens(row.target_text))


def _look_up(command: str, pairs: dict[str, Example], task: str) -> Example:
    if not command.strip():
        raise InputError("The command is empty.")
    if request_key(command) not in pairs:
        raise InputError(f"{command!r} is not a command of {task}.")
    return pairs[request_key(command)]
