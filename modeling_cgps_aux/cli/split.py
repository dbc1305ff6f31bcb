"""Divide pairs so that the test part asks for generalization, or measure a split that you have."""

import argparse
import gc
import hashlib
import logging
import uuid
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from ..data.files import note_conflicts, write_table
from ..data.formats import read_table
from ..data.paths import refuse_overwriting, staged, write_json
from ..data.spelling import as_written
from ..data.text import json_or_none
from ..induction.compounds import find_compounds, in_tokens
from ..markup import format_table
from ..models.validation import InputError
from ..tasks import data_folder, find_task, load_splits
from ..tasks.own_data import COLUMN_SETTINGS, chosen_columns, find_file
from ..tasks.splitting import Recipe, Sheet, split_rows, summarize
from .parsing import Parser

logger = logging.getLogger(__name__)

PARTS = ("train", "validation", "test")
SUMMARY_NAME = "split.json"
TYPES = {"test_size": float, "validation_size": float, "seed": int, "shots": int}
WORDS_SHOWN = 8
NEW_OBJECTS = 1_000_000  # between garbage collections, which walk all the rows and free little


def run(argv: list[str]) -> int:
    parser = Parser("cgps split", __doc__)
    parser.add_argument("files", metavar="FILE", nargs="*", help="your pairs; several are pooled")
    for option in fields(Recipe):
        about: dict[str, Any] = {key: option.metadata.get(key) for key in ("help", "choices")}
        if option.name != "unordered":
            parser.add_argument(f"--{option.name}", type=TYPES.get(option.name, str), **about)
        else:
            parser.add_argument("--unordered", action="store_true", help=about["help"])
    parser.add_argument("--output_dir", type=Path, help="default: splits/NAME-METHOD")
    parser.add_settings("data_dir", *COLUMN_SETTINGS)
    for part in PARTS:
        parser.add_argument(f"--{part}_file", help="a part of a split to measure")
    parser.add_argument("--task", help="a task whose split to measure")
    args = parser.parse(argv)

    gc.set_threshold(NEW_OBJECTS)
    given = {name: value for name, value in vars(args).items() if value is not None}
    options = {option.name: given[option.name] for option in fields(Recipe) if option.name in given}
    parts = {part: given[f"{part}_file"] for part in PARTS if f"{part}_file" in given}
    is_split = "train" in parts and len(parts) > 1
    if sum(map(bool, (args.files, parts, args.task))) != 1 or (parts and not is_split):
        raise InputError(
            "Give a file to split; or, to measure a split, --train_file and --test_file, or --task."
        )
    if (idle := options.keys() - {"unordered"}) and not args.files:
        raise InputError(f"--{min(idle)} is for making a split, and this one is made.")
    summary = _make(args, Recipe(**options)) if args.files else _measure(args, parts)
    print(summary_text(summary))
    return 0


def _read(args: argparse.Namespace, name: str) -> Sheet:
    columns = chosen_columns(vars(args))
    return Sheet.of(read_table(find_file(name, data_folder(args.data_dir)), columns), columns)


def _make(args: argparse.Namespace, recipe: Recipe) -> dict[str, Any]:
    stem = Path(args.files[0]).name.partition(".")[0]
    folder = (args.output_dir or Path("splits", f"{stem}-{recipe.by}")).expanduser()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder.")
    earlier = _earlier_files(folder)
    written = [f"{part}.tsv" for part in PARTS if recipe.validation_size or part != "validation"]
    for name in (*written, SUMMARY_NAME, *earlier):
        refuse_overwriting(
            folder / name, *(find_file(n, data_folder(args.data_dir)) for n in args.files)
        )
        if (folder / name).exists() and name not in earlier:
            raise InputError(
                f"{folder / name} is not from an earlier split, or has changed since. "
                "Move it, or name another --output_dir."
            )

    sheets = [_read(args, name) for name in args.files]
    rows = [row for sheet in sheets for row in sheet.rows]
    examples = in_tokens([example for sheet in sheets for example in sheet.examples])
    note_conflicts(examples, recipe.unordered)
    compounds = find_compounds(examples, recipe.unordered)
    parts = split_rows(examples, recipe, compounds)
    splits = {part: [examples[row] for row in kept] for part, kept in parts.items()}
    summary = {"recipe": asdict(recipe), **summarize(splits, compounds=compounds)}

    folder.mkdir(parents=True, exist_ok=True)
    blank = dict.fromkeys(name for row in rows for name in row)  # all parts have the same columns
    with staged(folder / f".{uuid.uuid4().hex}.partial", last=SUMMARY_NAME) as staging:
        for part, kept in parts.items():
            write_table(staging / f"{part}.tsv", [blank | rows[row] for row in kept])
        hashes = {name: _sha256(staging / name) for name in written}
        write_json(staging / SUMMARY_NAME, summary | {"sha256": hashes})
        # The old parts go first, so that a crash cannot leave a test beside another's training.
        for name in earlier:
            (folder / name).unlink()
    logger.info("The split is in %s.", folder)
    return summary


def _earlier_files(folder: Path) -> list[str]:
    """Those that an earlier split wrote into this folder, and that are still as it left them."""
    path = folder / SUMMARY_NAME
    match json_or_none(path.read_text(errors="replace")) if path.is_file() else None:
        case {"recipe": _, "sha256": dict(hashes)}:
            parts = (file for part in PARTS if (file := folder / f"{part}.tsv").is_file())
            return [*(p.name for p in parts if _sha256(p) == hashes.get(p.name)), SUMMARY_NAME]
    return []


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _measure(args: argparse.Namespace, files: Mapping[str, str]) -> dict[str, Any]:
    if args.task:
        splits = load_splits(find_task(args.task), args.data_dir)
    else:
        splits = as_written({part: _read(args, name).examples for part, name in files.items()})[0]
    summary = summarize(splits, args.unordered)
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
    lines = [
        format_table([["", *parts], *grid], "plain"),
        f"Compounds are from {summary['compounds']}.",
    ]
    for part, figures in parts.items():
        for kind in ("words", "atoms"):
            if unseen := figures.get(f"unseen_{kind}"):
                more = ", ..." if len(unseen) > WORDS_SHOWN else ""
                lines.append(f"Unseen {kind} of {part}: {', '.join(unseen[:WORDS_SHOWN])}{more}")
    return "\n".join(lines)
