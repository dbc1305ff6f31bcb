"""Score models, or any system's predictions, and show on which rows they fail."""

import argparse
import hashlib
import json
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..data.examples import AUX_PREFIX, Example, Splits, score_prefix
from ..data.files import UNWRITTEN, read_pairs, write_table
from ..data.formats import TABLE_SUFFIXES, read_table
from ..data.paths import refuse_overwriting
from ..data.text import json_or_none
from ..evaluation.breakdown import Breakdown, System
from ..evaluation.outputs import OutputReader, prediction_of
from ..evaluation.report import check_report_name, other_columns, write_report
from ..evaluation.scores import judged_record
from ..markup import format_table
from ..models.validation import InputError
from ..runs.kinds import open_model
from ..runs.loading import MODEL_FILES, find_record
from ..runs.record import RunRecord
from ..runs.saved import Evaluation, Request
from ..runs.training_pairs import pairs_hash, splits_of_run
from ..tasks import TASKS, data_folder, find_task, load_splits
from ..tasks.own_data import find_file
from ..tasks.splitting import Sheet
from .parsing import DECODING, Parser, request_of, score_line

logger = logging.getLogger(__name__)

KINDS_SHOWN = 30  # of one table, on the terminal


def parse(argv: list[str]) -> argparse.Namespace:
    parser = Parser("cgps evaluate", __doc__)
    add = parser.add_argument
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    add("models", metavar="MODEL", nargs="*", help="a run's folder, a checkpoint or a Hub model")
    add("--predictions", metavar="FILE", **several, help="a system's outputs: lines, or a table")
    add("--prediction_column", help="in such a table: a name, or a position from 1")
    parser.add_held_out()
    add("--train_file", help="the training pairs, to tell what is new in a test row")
    add("--group_by", metavar="COLUMN", **several, help="columns of the test file to score by")
    add(
        "--unordered",
        action=argparse.BooleanOptionalAction,
        help="ignore the order of a node's children; default: as the models or the task do",
    )
    add("--report", type=Path, help="an .html page of the plots and misses, or .json figures")
    add("--output_file", type=Path, help=".jsonl or .csv; default: MODEL/SPLIT_predictions.jsonl")
    add("--environment", help="for a goal model; default: that of its training")
    add("--device", help="default: cuda where there is one, else cpu")
    parser.add_decoding()
    return parser.parse(argv)


def run(argv: list[str]) -> int:
    _check(args := parse(argv))
    records = {model: record for model in args.models if (record := find_record(model))}
    request = replace(request_of(args), unordered=_is_unordered(args, list(records.values())))
    known = _known_splits(args, request, records)
    request = replace(request, examples=known.get("held_out", ()))
    sheet = None
    if args.file and (args.predictions or args.group_by):
        sheet = Sheet.of(read_table(_found(args, args.file), request.columns), request.columns)
    groups = {name: sheet.column(name) for name in args.group_by} if sheet else {}

    names = _names([*args.models, *args.predictions])
    models = zip(names, args.models, strict=False)
    found = {name: open_model(model, args.device).evaluate(request) for name, model in models}
    breakdown = None
    if test := _test_rows(
        args, list(found.values()), sheet.examples if sheet else request.examples
    ):
        systems = [_system_of(name, own) for name, own in found.items()]
        others = other_columns(sheet) if sheet else {}
        reader = OutputReader(test, request.columns, others, args.prediction_column)
        for name, file in zip(names[len(found) :], args.predictions, strict=True):
            outputs = reader.read_file(Path(file).expanduser())
            systems.append(system := System.judged(name, outputs, test, request.unordered))
            found[name] = Evaluation({}, _records_of(system, test))
        breakdown = Breakdown(systems, test, known.get("train", ()), groups, request.unordered)
        for system in systems:
            found[system.name].scores.update(breakdown.scores(system) | found[system.name].scores)

    _save(args, found)
    if breakdown and args.report:
        title = Path(args.file).name if args.file else f"{args.task or 'the'} {args.split} split"
        write_report(args.report, breakdown, title)
        logger.info("The report is in %s.", args.report)
    prefix = score_prefix(args.split)
    scores = {n: {f"{prefix}_{k}": v for k, v in own.scores.items()} for n, own in found.items()}
    for name, own in found.items():
        whose = f" of {name}" if names[1:] else ""
        logger.info("Exact match%s: %s", whose, score_line(scores[name], args.split).strip())
        _log_first_errors(own.records)
    if breakdown and breakdown.train and "rows_in_training" not in found[names[0]].scores:
        logger.info("None of these rows occurs in training.")
    if breakdown:
        logger.info("\n%s", breakdown_text(breakdown))
    print(json.dumps(scores[names[0]] | ({"systems": scores} if names[1:] else {}), indent=2))
    return 0


def _check(args: argparse.Namespace) -> None:
    """All that can be refused before the slow work."""
    if not args.models and not args.predictions:
        raise InputError("Give a model, or --predictions. See cgps evaluate --help.")
    if not args.models and bool(args.task) == bool(args.file):
        raise InputError("Give either --test_file or --task, to say what the predictions answer.")
    if args.group_by and not args.file:
        raise InputError("--group_by names a column of --test_file, and there is no such file.")
    idle = [] if args.models else [*DECODING, "device", "environment"]
    for name in idle if args.predictions else ["prediction_column"]:
        if getattr(args, name, None) is not None:
            logger.warning("--%s does nothing here.", name)
    if args.report:
        check_report_name(args.report)
    if args.output_file and (suffix := args.output_file.suffix.lower()) in UNWRITTEN:
        raise InputError(f"Cannot write {suffix} files. Name a .jsonl, .csv or .tsv file.")
    for path in filter(None, (args.report, args.output_file)):
        refuse_overwriting(path, *_inputs(args))
    if args.report and args.output_file and args.report.resolve() == args.output_file.resolve():
        raise InputError("--report and --output_file name the same file.")


def _found(args: argparse.Namespace, name: str) -> Path:
    return find_file(name, data_folder(args.data_dir))


def _inputs(args: argparse.Namespace) -> list[Path]:
    files = filter(None, (args.file, args.train_file, *args.predictions))
    models = [Path(model, name) for model in args.models for name in MODEL_FILES]
    return [_found(args, name) for name in files] + models


def _names(paths: Sequence[str]) -> list[str]:
    """The last parts of the paths, where those tell the systems apart."""
    if twice := [path for path, count in Counter(paths).items() if count > 1]:
        raise InputError(f"{twice[0]} is given twice.")
    short = [Path(path).name or path for path in paths]
    return short if len(set(short)) == len(short) else list(paths)


def _is_unordered(args: argparse.Namespace, records: Sequence[RunRecord]) -> bool:
    """One answer for all systems, so that they can be compared."""
    if args.unordered is not None:
        return args.unordered
    if getattr(TASKS.get(args.task), "unordered", False):
        return True
    return any(record.settings.get("unordered") for record in records)


def _known_splits(
    args: argparse.Namespace, request: Request, records: Mapping[str, RunRecord]
) -> Splits:
    """`train` if the training pairs are at hand, and `held_out` if no model will find the test."""
    known: Splits = {}
    for model, record in records.items():
        try:
            splits = splits_of_run(record, vars(args))
        except InputError as error:
            raise InputError(f"{model}: {error}") from None
        if splits and record.settings.get("split_by") and not (args.file or args.task):
            known.setdefault("held_out", request.chosen_split(splits, model))
        if splits:
            known.setdefault("train", splits["train"])
    if len({record.pairs_sha256 for record in records.values()} - {None}) > 1:
        logger.warning("The models had different training pairs. What is seen goes by the first.")
    if args.task and not args.models:
        splits = load_splits(find_task(args.task), args.data_dir)
        known = {"train": splits["train"], "held_out": request.chosen_split(splits, args.task)}
    if args.train_file and not records:
        known["train"] = read_pairs(_found(args, args.train_file), request.columns)
    return known


def _test_rows(
    args: argparse.Namespace, found: Sequence[Evaluation], given: Sequence[Example]
) -> Sequence[Example]:
    """The models' rows, or else those given. Empty for goal models, which have no breakdown."""
    if not found:
        return given
    if not any(own.examples for own in found):
        if args.predictions or args.report or args.train_file:
            raise InputError("A goal model takes no --predictions, --report or --train_file.")
    elif len({pairs_hash(own.examples) for own in found}) > 1:
        raise InputError("The models have different tests. Give --test_file or --task.")
    return found[0].examples


def _system_of(name: str, found: Evaluation) -> System:
    rows = zip(found.examples, found.records, strict=True)
    outputs = [prediction_of(example, record.get("text", ""), record) for example, record in rows]
    return System(name, outputs, np.array([record["correct"] for record in found.records]))


def _records_of(system: System, test: Sequence[Example]) -> list[dict[str, Any]]:
    rows = zip(system.outputs, test, system.right.tolist(), strict=True)
    return [judged_record(output, row) | {"correct": right} for output, row, right in rows]


def _save(args: argparse.Namespace, found: Mapping[str, Evaluation]) -> None:
    if path := args.output_file:
        named = {name: {"system": name} if len(found) > 1 else {} for name in found}
        records = [record | named[name] for name, own in found.items() for record in own.records]
        is_table = path.suffix.lower() in TABLE_SUFFIXES
        write_table(path, list(map(_cells, records)) if is_table else records)
        logger.info("The predictions are in %s.", path)
        return
    for model, own in zip(map(Path, args.models), found.values(), strict=False):
        is_plain = model.is_dir() or len(args.models) == 1
        stem = args.split if is_plain else f"{model.name}_{args.split}"
        path = (model if model.is_dir() else Path()) / f"{stem}_predictions.jsonl"
        try:
            if path.is_file() and _test_hash(_saved_records(path)) != _test_hash(own.records):
                path = path.with_name(f"{stem}_{_test_hash(own.records)}_predictions.jsonl")
            refuse_overwriting(path, *_inputs(args))
            write_table(path, own.records)
            logger.info("The predictions are in %s.", path)
        except (OSError, InputError) as error:  # nobody asked for this file, so the score stands
            reason = getattr(error, "strerror", None) or "it is an input"
            logger.warning("Not writing %s (%s). Name an --output_file.", path, reason)


def _saved_records(path: Path) -> list[dict[str, Any]]:
    values = (
        json_or_none(line.decode(errors="replace")) for line in path.read_bytes().splitlines()
    )
    return [value if isinstance(value, dict) else {} for value in values]


def _test_hash(records: Sequence[Mapping[str, Any]]) -> str:
    """Tells the predictions for one test from those for another."""
    rows = [[record.get(key) for key in ("source", "mission", "target")] for record in records]
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:8]


def _cells(record: Mapping[str, Any]) -> dict[str, Any]:
    """A record as a row of a table, which has texts in place of tokens."""
    cells = {k: v for k, v in record.items() if k not in ("aux", "text", "target_text")}
    if "target" in record:
        cells |= {"prediction": record.get("text", ""), "target": record["target_text"]}
    return cells | {AUX_PREFIX + name: values for name, values in record.get("aux", {}).items()}


def _log_first_errors(records: Sequence[Mapping[str, Any]]) -> None:
    errors = (record.get("first_error") for record in records if record.get("aux"))
    if streams := Counter(error["stream"] for error in errors if error):
        counts = ", ".join(f"{name} {count}" for name, count in streams.most_common())
        logger.info("First wrong stream: %s", counts)


def breakdown_text(breakdown: Breakdown) -> str:
    blank = [""] * len(breakdown.names)
    grid = [["Each with its count and 95% interval", *breakdown.names]]
    for title, figures in breakdown.tables.items():
        grid.append([title, *blank])
        shown = list(figures.items())[:KINDS_SHOWN]
        grid += [[f"  {label[:60]}", *map(str, shares)] for label, shares in shown]
        if more := len(figures) - len(shown):
            grid.append([f"  and {more:,} more: see --report", *blank])
    lines = [format_table(grid, "plain"), *map(str, breakdown.comparisons)]
    if breakdown.unordered:
        lines.append("The order of a node's children was ignored. --no-unordered makes it count.")
    if not breakdown.train:
        lines.append(
            "Give --train_file to see how many rows occur in training, and how new ones do."
        )
    return "\n".join(lines)
