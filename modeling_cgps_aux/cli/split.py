"""Divide pairs so that the test part asks for generalization, or measure a split that you have."""

import argparse
import logging
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from ..data.formats import read_table
from ..data.paths import refuse_overwriting, write_json
from ..data.spelling import as_written
from ..induction.compounds import find_compounds, in_tokens
from ..models.validation import InputError
from ..tasks import data_folder, find_task, load_splits
from ..tasks.own_data import chosen_columns, find_file
from ..tasks.splitting import Recipe, Sheet, split_rows, summarize, write_rows
from .parsing import Parser, columns_text

logger = logging.getLogger(__name__)

PARTS = ("train", "validation", "test")
SUMMARY_NAME = "split.json"
TYPES = {"test_size": float, "validation_size": float, "seed": int, "shots": int}
WORDS_SHOWN = 8


def run(argv: list[str]) -> int:
    parser = Parser("cgps split", __doc__)
    parser.add_argument("files", metavar="FILE", nargs="*", help="your pairs; several are pooled")
    for option in fields(Recipe):
        about: dict[str, Any] = {key: option.metadata.get(key) for key in ("help", "choices")}
        parser.add_argument(f"--{option.name}", type=TYPES.get(option.name, str), **about)
    parser.add_argument("--output_dir", type=Path, help="default: splits/NAME-METHOD")
    parser.add_columns("source", "target", "case")
    for part in PARTS:
        parser.add_argument(f"--{part}_file", help="a part of a split to measure")
    parser.add_argument("--task", help="a task whose split to measure")
    parser.add_argument("--data_dir", help="folder of official files (or set CGPS_DATA_DIR)")
    args = parser.parse(argv)

    given = {name: value for name, value in vars(args).items() if value is not None}
    options = {option.name: given[option.name] for option in fields(Recipe) if option.name in given}
    parts = {part: given[f"{part}_file"] for part in PARTS if f"{part}_file" in given}
    is_split = "train" in parts and len(parts) > 1
    if sum(map(bool, (args.files, parts, args.task))) != 1 or (parts and not is_split):
        raise InputError(
            "Give a file to split; or, to measure a split, --train_file and --test_file, or --task."
        )
    if options and not args.files:
        raise InputError(f"--{min(options)} is for making a split, and this one is made.")
    summary = _make(args, Recipe(**options)) if args.files else _measure(args, parts)
    print(summary_text(summary))
    return 0


def _read(args: argparse.Namespace, name: str) -> Sheet:
    columns = chosen_columns(vars(args))
    return Sheet.of(read_table(find_file(name, data_folder(args.data_dir)), columns), columns)


def _make(args: argparse.Namespace, recipe: Recipe) -> dict[str, Any]:
    stem = Path(args.files[0]).name.partition(".")[0]
    folder = (args.output_dir or Path("splits", f"{stem}-{recipe.by}")).expanduser()
    paths = {part: folder / f"{part}.tsv" for part in PARTS}
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder.")
    for path in paths.values():
        refuse_overwriting(path, *args.files)
        if path.exists() and not (folder / SUMMARY_NAME).exists():
            raise InputError(f"{path} is not from an earlier split. Name another --output_dir.")

    sheets = [_read(args, name) for name in args.files]
    rows = [row for sheet in sheets for row in sheet.rows]
    examples = in_tokens([example for sheet in sheets for example in sheet.examples])
    compounds = find_compounds(examples)
    parts = split_rows(examples, recipe, compounds)
    splits = {part: [examples[row] for row in kept] for part, kept in parts.items()}
    summary = {"recipe": asdict(recipe), **summarize(splits, compounds)}

    # The old parts go first, so that a crash cannot leave a test beside another split's training.
    for path in paths.values():
        path.unlink(missing_ok=True)
    write_json(folder / SUMMARY_NAME, summary)
    names = list(dict.fromkeys(name for sheet in sheets for name in sheet.rows[0]))
    for part, kept in parts.items():
        write_rows(paths[part], [rows[row] for row in kept], names)
    logger.info("The split is in %s.", folder)
    return summary


def _measure(args: argparse.Namespace, files: Mapping[str, str]) -> dict[str, Any]:
    if args.task:
        splits = load_splits(find_task(args.task), args.data_dir)
    else:
        splits = as_written({part: _read(args, name).examples for part, name in files.items()})[0]
    summary = summarize(splits)
    if args.output_dir:
        write_json(path := args.output_dir.expanduser() / "measures.json", summary)
        logger.info("The figures are in %s.", path)
    return summary


def summary_text(summary: Mapping[str, Any]) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, dict):
            return f"{value['min']} to {value['max']}, mean {value['mean']:.1f}"
        if isinstance(value, list):
            return f"{len(value):,}"
        return "" if value is None else f"{value:.3f}" if isinstance(value, float) else f"{value:,}"

    parts = summary["parts"]
    names = dict.fromkeys(name for part in parts.values() for name in part)
    grid = [
        [name.replace("_", " ").capitalize(), *(cell(part.get(name)) for part in parts.values())]
        for name in names
    ]
    lines = [columns_text([["", *parts], *grid]), f"Compounds are from {summary['compounds']}."]
    for part, figures in parts.items():
        for kind in ("words", "atoms"):
            if unseen := figures.get(f"unseen_{kind}"):
                more = ", ..." * (len(unseen) > WORDS_SHOWN)
                lines.append(f"Unseen {kind} of {part}: {', '.join(unseen[:WORDS_SHOWN])}{more}")
    return "\n".join(lines)
