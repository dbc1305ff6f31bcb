"""Score models, or any system's predictions, and show on which rows they fail."""

import argparse
import json
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..data.examples import Example, Splits, score_prefix
from ..data.files import read_pairs
from ..data.formats import read_table
from ..data.paths import refuse_overwriting
from ..evaluation.breakdown import Breakdown
from ..evaluation.overlap import pairs_hash
from ..evaluation.report import check_report_name, write_report
from ..evaluation.systems import Output, Trial, check_records_name, read_outputs, write_records
from ..models.validation import InputError
from ..runs.kinds import open_model
from ..runs.loading import MODEL_FILES, find_record
from ..runs.saved import Evaluation, Request
from ..runs.training_pairs import splits_of_run
from ..tasks import data_folder, find_task, load_splits
from ..tasks.own_data import find_file
from ..tasks.splitting import Sheet
from .parsing import DECODING, Parser, columns_text, request_of, score_line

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
    add("--report", type=Path, help="an .html page of the plots and misses, or .json figures")
    add("--output_file", type=Path, help=".jsonl or .csv; default: MODEL/SPLIT_predictions.jsonl")
    add("--environment", help="for a goal model; default: that of its training")
    add("--device", help="default: cuda where there is one, else cpu")
    parser.add_decoding()
    return parser.parse(argv)


def run(argv: list[str]) -> int:
    _check(args := parse(argv))
    request, names = request_of(args), _names([*args.models, *args.predictions])
    known = _known_splits(args, request)
    if known.get("held_out"):
        request = replace(request, examples=known["held_out"])
    columns = _columns(args, request)

    models = zip(names, args.models, strict=False)
    found = {name: open_model(model, args.device).evaluate(request) for name, model in models}
    test = _test_rows(args, request, list(found.values()))
    outputs = {name: _outputs(own) for name, own in found.items() if test}
    for name, file in zip(names[len(found) :], args.predictions, strict=True):
        outputs[name] = read_outputs(Path(file).expanduser(), test, args.prediction_column)
    breakdown = None
    if test:
        breakdown = Breakdown(trial := Trial.of(test, outputs, known.get("train", [])), columns)
        for system in trial.systems[len(found) :]:
            found[system.name] = Evaluation(system.scores(test), system.records(trial.test))

    prefix = score_prefix(args.split)
    scores = {n: {f"{prefix}_{k}": v for k, v in own.scores.items()} for n, own in found.items()}
    _save(args, found)
    if breakdown and args.report:
        write_report(args.report, breakdown, _title(args))
        logger.info("The report is in %s.", args.report)
    for name, own in found.items():
        _log_system(f" of {name}" * (len(found) > 1), score_line(scores[name], args.split), own)
    if breakdown:
        logger.info("\n%s", breakdown_text(breakdown))
    print(json.dumps(scores[names[0]] | ({"systems": scores} if names[1:] else {}), indent=2))
    return 0


def _check(args: argparse.Namespace) -> None:
    """All that can be refused before the slow work."""
    if not args.models and not args.predictions:
        raise InputError("Give a model, or --predictions. See cgps evaluate --help.")
    if args.task and args.file:
        if not args.models:
            raise InputError("Give either --task or --test_file, not both.")
    elif not (args.models or args.task or args.file):
        raise InputError("Give --test_file or --task, to say what the predictions answer.")
    idle = [] if args.models else [*DECODING, "device", "environment"]
    for name in idle + ["prediction_column"] * (not args.predictions):
        if getattr(args, name, None) is not None:
            logger.warning("--%s does nothing here.", name)
    for path, check in ((args.report, check_report_name), (args.output_file, check_records_name)):
        if path:
            check(path)
            refuse_overwriting(path, *_inputs(args))
    if args.report and args.output_file and args.report.resolve() == args.output_file.resolve():
        raise InputError("--report and --output_file name the same file.")


def _inputs(args: argparse.Namespace) -> list[Path]:
    files = filter(None, (args.file, args.train_file, *args.predictions))
    models = [Path(model, name) for model in args.models for name in MODEL_FILES]
    return [find_file(name, data_folder(args.data_dir)) for name in files] + models


def _names(paths: Sequence[str]) -> list[str]:
    """The last parts of the paths, where those tell the systems apart."""
    if twice := [path for path, count in Counter(paths).items() if count > 1]:
        raise InputError(f"{twice[0]} is given twice.")
    short = [Path(path).name or path for path in paths]
    return short if len(set(short)) == len(short) else list(paths)


def _known_splits(args: argparse.Namespace, request: Request) -> Splits:
    """`train` if the training pairs are at hand, and `held_out` if no model will find the test."""
    records = {model: record for model in args.models if (record := find_record(model))}
    runs = {}
    for model, record in records.items():
        try:
            runs[model] = splits_of_run(record, vars(args))
        except InputError as error:
            raise InputError(f"{model}: {error}") from None
    known: Splits = {}
    for model, splits in runs.items():
        if splits and records[model].settings.get("split_by") and not (args.file or args.task):
            known.setdefault("held_out", request.chosen_split(splits, model))
        if splits:
            known.setdefault("train", splits["train"])
    if len({record.pairs_sha256 for record in records.values()} - {None}) > 1:
        logger.warning("The models had different training pairs. What is seen goes by the first.")
    if args.task and not args.models:
        splits = load_splits(find_task(args.task), args.data_dir)
        known = {"train": splits["train"], "held_out": request.chosen_split(splits, args.task)}
    if args.train_file and not records:
        path = find_file(args.train_file, data_folder(args.data_dir))
        known["train"] = read_pairs(path, request.columns)
    return known


def _columns(args: argparse.Namespace, request: Request) -> dict[str, list[Any]]:
    if not args.group_by:
        return {}
    if not args.file:
        raise InputError("--group_by names a column of --test_file, and there is no such file.")
    table = read_table(find_file(args.file, data_folder(args.data_dir)), request.columns)
    sheet = Sheet.of(table, request.columns)
    return {name: sheet.column(name) for name in args.group_by}


def _test_rows(
    args: argparse.Namespace, request: Request, found: Sequence[Evaluation]
) -> list[Example]:
    """Empty for goal models, whose scenes have no breakdown."""
    if not found:
        path = args.file and find_file(args.file, data_folder(args.data_dir))
        return list(request.examples or read_pairs(path, request.columns))
    if not any(own.examples for own in found):
        if args.predictions or args.report or args.train_file:
            raise InputError("A goal model takes no --predictions, --report or --train_file.")
    elif len({pairs_hash(own.examples) for own in found}) > 1:
        raise InputError("The models have different tests. Give --test_file or --task.")
    return list(found[0].examples)


def _outputs(found: Evaluation) -> list[Output]:
    return [replace(Output.of(record), correct=record["correct"]) for record in found.records]


def _title(args: argparse.Namespace) -> str:
    return Path(args.file).name if args.file else f"{args.task or 'the'} {args.split} split"


def _save(args: argparse.Namespace, found: Mapping[str, Evaluation]) -> None:
    if args.output_file:
        named = {name: {"system": name} if len(found) > 1 else {} for name in found}
        records = [named[name] | record for name, own in found.items() for record in own.records]
        write_records(args.output_file, records)
        logger.info("The predictions are in %s.", args.output_file)
        return
    for model, own in zip(map(Path, args.models), found.values(), strict=False):
        stem = (
            args.split if model.is_dir() or len(args.models) == 1 else f"{model.name}_{args.split}"
        )
        path = (model if model.is_dir() else Path()) / f"{stem}_predictions.jsonl"
        try:
            refuse_overwriting(path, *_inputs(args))
            write_records(path, own.records)
            logger.info("The predictions are in %s.", path)
        except (OSError, InputError) as error:  # nobody asked for this file, so the score stands
            reason = getattr(error, "strerror", None) or "it is an input"
            logger.warning("Not writing %s (%s). Name an --output_file.", path, reason)


def _log_system(whose: str, line: str, found: Evaluation) -> None:
    logger.info("Exact match%s: %s", whose, line.strip())
    errors = filter(None, (record.get("first_error") for record in found.records))
    if (streams := Counter(error["stream"] for error in errors)) and any(
        record.get("aux") for record in found.records
    ):
        counts = ", ".join(f"{name} {count}" for name, count in streams.most_common())
        logger.info("First wrong stream: %s", counts)


def breakdown_text(breakdown: Breakdown) -> str:
    blank = [""] * len(breakdown.names)
    grid = [["Each with its rows and 95% interval", *breakdown.names]]
    for title, figures in breakdown.tables.items():
        grid.append([title, *blank])
        shown = list(figures.items())[:KINDS_SHOWN]
        grid += [[f"  {label[:60]}", *map(str, shares)] for label, shares in shown]
        if more := len(figures) - len(shown):
            grid.append([f"  and {more:,} more: see --report", *blank])
    advice = "Give --train_file to see how new rows, words and compounds do."
    notes = [*map(str, breakdown.comparisons), *[advice] * (not breakdown.trial.train)]
    return "\n".join([columns_text(grid), *notes])
