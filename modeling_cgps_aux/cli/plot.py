"""Draw what a model attends to, how it trained, or how it does."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ..data.text import read_json
from ..evaluation.views import heatmap, save_figure
from ..models.validation import InputError
from ..runs.kinds import open_model
from ..runs.loading import load_checkpoint, locate
from .parsing import Parser, positive, request_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KINDS = ("attention", "tree", "embeddings", "curves", "length", "heatmaps", "goal")


def run(argv: list[str]) -> int:
    parser = Parser("cgps plot", __doc__)
    parser.add_argument("kind", choices=KINDS, help="the last two are for models of grids")
    parser.add_model()
    parser.add_argument(
        "commands",
        metavar="more",
        nargs="*",
        help="for attention, tree and goal, a command; for heatmaps, more models",
    )
    parser.add_argument("--scene", type=positive, default=1, help="for goal: which to draw")
    parser.add_argument("--output_file", type=Path, help="a .png, .pdf or .svg; default: KIND.png")
    parser.add_held_out()
    args = parser.parse(argv)
    if args.kind != "heatmaps" and len(args.commands) != (
        args.kind in ("attention", "tree", "goal")
    ):
        raise InputError(
            "The attention, tree and goal plots take a command, and the others take none."
        )

    path = args.output_file or Path(f"{args.kind}.png")
    save_figure(lambda: _draw(args), path)
    print(path)
    return 0


def _draw(args: argparse.Namespace) -> "Figure":
    from ..evaluation import plots  # once save_figure has found matplotlib

    if args.kind == "curves":
        return plots.curves_figure(
            read_json(locate(args.model) / "trainer_state.json")["log_history"]
        )
    if args.kind == "heatmaps":
        checkpoints = (load_checkpoint(name, args.device) for name in (args.model, *args.commands))
        return plots.heatmaps_figure([heatmap(*checkpoint) for checkpoint in checkpoints])
    figures = open_model(args.model, args.device).figures
    if args.kind not in figures:
        raise InputError(f"This model has no {args.kind} plot. It has: {', '.join(figures)}.")
    return figures[args.kind](request_of(args))
