"""What `cgps predict` and `cgps evaluate` do with a goal model."""

import argparse
import json
import logging
from pathlib import Path

from ..data.examples import score_prefix
from ..data.text import read_json_rows
from ..evaluation.goal_scores import score_goals, top_is_goal
from ..families.saved_model import HeldOut
from ..inspection.goal_views import view_mission
from ..models.errors import InputError, unknown
from ..models.goal_finding import GoalFinder, best_cells
from .parsing import decoding_options, held_out
from .printing import drawn, score_line, write_predictions

logger = logging.getLogger(__name__)


def predict(finder: GoalFinder, args: argparse.Namespace) -> int:
    """A typed mission is shown in a scene of the task. A file brings its own grids."""
    _refuse_decoding(args)
    if args.input_file:
        return _predict_file(finder, args.input_file)
    samples = HeldOut(args.model, args.task).samples()
    for view in [view_mission(finder, *samples, mission) for mission in args.commands]:
        record = {"mission": view.mission, "goals": view.best}
        print(json.dumps(record, ensure_ascii=False) if args.format == "jsonl" else drawn(view))
    return 0


def _predict_file(finder: GoalFinder, path: Path) -> int:
    failed = 0
    for place, row in read_json_rows(path).items():
        try:
            record = finder.record(row)
        except InputError as error:
            failed, record = failed + 1, {"error": str(error)}
            logger.error("%s, %s: %s", path, place, error)
        print(json.dumps(record, ensure_ascii=False))
    return int(failed > 0)


def evaluate(finder: GoalFinder, args: argparse.Namespace) -> int:
    _refuse_decoding(args)
    changes = {"environment": args.environment} if args.environment else {}
    task, splits = held_out(args).scenes(**changes)
    if args.split not in splits:
        raise unknown("split", args.split, splits)
    scenes, prefix = splits[args.split], score_prefix(args.split)
    logits = finder.logits(scenes.missions, scenes.grids)
    scores = {f"{prefix}_{k}": v for k, v in score_goals(logits, scenes, task.act).items()}

    hits = top_is_goal(logits, scenes.column("goals")).tolist()
    records = (
        {"mission": mission, "goals": best_cells(z), "correct": hit}
        for mission, z, hit in zip(scenes.missions, logits, hits, strict=True)
    )
    logger.info("Exact match: %s", score_line(scores, args.split).strip())
    logger.info("The predictions are in %s.", write_predictions(args, records))
    print(json.dumps(scores, indent=2))
    return 0


def _refuse_decoding(args: argparse.Namespace) -> None:
    if given := [*decoding_options(args), *["follow"] * bool(getattr(args, "follow", None))]:
        raise InputError(f"A goal model does not decode, so it takes no --{given[0]}.")
