"""The list of subcommands. The launcher reads this file alone, so it imports nothing of ours."""

import argparse
import sys
from collections.abc import Sequence

# Each is a module of this package with a `run(argv) -> int`.
COMMANDS = {
    "train": "train, score and save a model",
    "predict": "turn commands into actions",
    "evaluate": "score models or any system's predictions, and show where they fail",
    "split": "divide pairs so that the test part asks for generalization",
    "label": "show or write data with its auxiliary streams",
    "sweep": "run a study and write its table",
    "plot": "draw attention, embeddings, curves, accuracy by length, heatmaps or a goal map",
    "export": "write a model as ONNX, to run without PyTorch",
    "publish": "upload a model, or its demo, to the Hub",
    "demo": "try a model in the browser",
}
BAD_INPUT = 2


def answer(arguments: Sequence[str]) -> int | None:
    """Print the help, or refuse an unknown name, and give the exit status. None for a command."""
    name = arguments[0] if arguments else "--help"
    if name in COMMANDS:
        return None
    if not name.startswith("-"):
        names = ", ".join(COMMANDS)
        print(f"error: Unknown command {name!r}. Choose from: {names}.", file=sys.stderr)
        return BAD_INPUT
    parser = argparse.ArgumentParser(
        "cgps", epilog="cgps COMMAND --help lists a command's flags.", add_help=False
    )
    commands = parser.add_subparsers(metavar="COMMAND")
    for command, summary in COMMANDS.items():
        commands.add_parser(command, help=summary)
    parser.print_help()
    return 0 if name in ("-h", "--help") else BAD_INPUT
