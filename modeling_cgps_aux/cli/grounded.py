"""Where `cgps predict` finds the grids for a model that reads them."""

import argparse
import logging
from collections.abc import Sequence
from typing import Any

from ..data.text import read_json_rows
from ..families.saved_model import HeldOut
from ..inspection.goal_views import view_walk
from ..models.errors import unknown
from ..models.prediction import Command, Grounded, Predictor
from ..tasks.own_data import world_splits
from .printing import drawn

logger = logging.getLogger(__name__)


def commands(predictor: Predictor, args: argparse.Namespace) -> Sequence[Command]:
    """A typed command gets a scene from the task. A file brings its own grids."""
    if args.input_file and ".jsonl" in map(str.lower, args.input_file.suffixes):
        return list(map(_json_command, read_json_rows(args.input_file).values()))
    world = HeldOut(args.model, args.task).sequence_task.world
    if args.input_file:
        splits = world_splits(world, args.input_file, None)
        if (split := args.split or ("test" if len(splits) > 1 else min(splits))) not in splits:
            raise unknown(f"split of {args.input_file}", split, splits)
        return [Grounded(row.source, row.grid) for row in splits[split]]
    staged = []
    for command in args.commands:
        walk = view_walk(predictor, world, command)
        logger.info("%s", drawn(walk.view))
        staged.append(walk.command)
    return staged


def _json_command(row: Any) -> Command:
    """A row of another form is passed on without a grid, and so gets an error of its own."""
    match row:
        case {"command": str(text)} | {"source": str(text)}:
            return Grounded(text, row["grid"]) if "grid" in row else text
        case {"source": list(words), "grid": grid}:
            return Grounded(list(map(str, words)), grid)
    return ""
