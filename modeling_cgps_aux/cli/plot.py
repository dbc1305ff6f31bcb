"""Draw what a model attends to, how it trained, or how it does."""

from pathlib import Path

from ..data.text import read_json
from ..evaluation.views import heatmap
from ..models.validation import InputError
from ..plugins import require
from ..runs.kinds import open_model
from ..runs.loading import load_checkpoint, locate
from .parsing import Parser, positive, request_of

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
    commands = 1 if args.kind in ("attention", "tree", "goal") else 0
    if args.kind != "heatmaps" and len(args.commands) != commands:
        raise InputError(
            "The attention, tree and goal plots take a command, and the others take none."
        )
    require("matplotlib", extra="plot")
    from ..evaluation import plots

    def draw() -> plots.Figure:
        if args.kind == "curves":
            state = read_json(locate(args.model) / "trainer_state.json")
            return plots.curves_figure(state["log_history"])
        if args.kind == "heatmaps":
            models = (load_checkpoint(name, args.device) for name in (args.model, *args.commands))
            return plots.heatmaps_figure([heatmap(*model) for model in models])
        figures = open_model(args.model, args.device).figures
        if args.kind not in figures:
            raise InputError(f"This model has no {args.kind} plot. It has: {', '.join(figures)}.")
        return figures[args.kind](request_of(args))

    plots.save_figure(draw, path := args.output_file or Path(f"{args.kind}.png"))
    print(path)
    return 0
