"""Draw what a model attends to, how it trained, or how it does."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ..checkpoints.loading import load_checkpoint, locate
from ..data.text import read_json
from ..families.saved_model import evaluate_saved
from ..inspection.attention import explain, word_embeddings
from ..inspection.figures import save_figure
from ..inspection.goal_views import heatmap, view_mission, view_walk
from ..models.errors import InputError
from ..models.goal_finding import GoalFinder
from ..models.modeling_goal import GoalModel
from ..models.prediction import Predictor
from .parsing import Parser, held_out, positive

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KINDS = ("attention", "embeddings", "curves", "length", "heatmaps", "goal")


def run(argv: list[str]) -> int:
    parser = Parser("cgps plot", __doc__)
    parser.add_argument("kind", choices=KINDS, help="the last two are for models of grids")
    parser.add_model()
    parser.add_argument(
        "more", nargs="*", help="for attention and goal, a command; for heatmaps, more models"
    )
    parser.add_argument("--scene", type=positive, default=1, help="for goal: which to draw")
    parser.add_argument("--output_file", type=Path, help="a .png, .pdf or .svg; default: KIND.png")
    parser.add_held_out()
    args = parser.parse(argv)
    if args.kind != "heatmaps" and len(args.more) != (args.kind in ("attention", "goal")):
        raise InputError("The attention and goal plots take a command, and the others take none.")

    path = args.output_file or Path(f"{args.kind}.png")
    save_figure(lambda: _draw(args), path)
    print(path)
    return 0


def _draw(args: argparse.Namespace) -> "Figure":
    from ..inspection import plots  # once save_figure has found matplotlib

    if args.kind == "curves":
        return plots.curves_figure(
            read_json(locate(args.model) / "trainer_state.json")["log_history"]
        )
    if args.kind == "heatmaps":
        checkpoints = (load_checkpoint(name, args.device) for name in (args.model, *args.more))
        return plots.heatmaps_figure([heatmap(*checkpoint) for checkpoint in checkpoints])
    model, tokenizer = load_checkpoint(args.model, args.device)
    if args.kind == "goal" and isinstance(model, GoalModel):
        finder, samples = GoalFinder(model, tokenizer), held_out(args).samples()
        return plots.goal_figure(view_mission(finder, *samples, args.more[0], args.scene))
    predictor = Predictor(model, tokenizer)
    if args.kind == "goal":
        if not predictor.reads_grid:
            raise InputError("The goal plot needs a model that reads a grid.")
        world = held_out(args).sequence_task.world
        return plots.goal_figure(view_walk(predictor, world, args.more[0], args.scene).view)
    if args.kind == "attention":
        return plots.attention_figure(explain(predictor, args.more[0]))
    if args.kind == "embeddings":
        words, vectors = word_embeddings(predictor)
        tied = [[predictor.words[i] for i in ids] for ids in predictor.model.config.word_classes]
        return plots.embedding_figure(words, vectors, tied)
    result = evaluate_saved(predictor, pairs := held_out(args))
    return plots.length_figure(result.predictions, result.examples, str(pairs))
