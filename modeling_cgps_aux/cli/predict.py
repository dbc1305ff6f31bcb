"""Turn commands into actions, or missions into goals."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

from tqdm.auto import tqdm

from ..checkpoints.loading import load_checkpoint
from ..data.files import read_commands
from ..models.errors import InputError
from ..models.goal_finding import GoalFinder
from ..models.modeling_goal import GoalModel
from ..models.prediction import Command, Prediction, Predictor
from . import goals, grounded
from .parsing import Parser, decoding_options
from .printing import aligned

logger = logging.getLogger(__name__)


def run(argv: list[str]) -> int:
    parser = Parser("cgps predict", __doc__)
    parser.add_model()
    parser.add_argument("commands", nargs="*", help="each in quotes")
    parser.add_argument("--input_file", type=Path, help="one command a line, or a file of pairs")
    parser.add_argument("--task", help="where to find scenes; default: the model's own task")
    parser.add_argument("--split", help="for a gSCAN file: which key to take; default: test")
    parser.add_columns("source")
    parser.add_argument(
        "--format",
        choices=("text", "aligned", "jsonl"),
        default="text",
        help="the actions alone, with the streams beneath them, or one JSON object a command",
    )
    parser.add_argument(
        "--follow",
        action="append",
        default=[],
        metavar="STREAM=VALUES",
        help="make a stream take these values, as in 'repeats=1 1 0 0'; _ leaves a step free",
    )
    parser.add_decoding()
    args = parser.parse(argv)
    if bool(args.commands) == bool(args.input_file):
        raise InputError("Give either commands or --input_file.")
    model, tokenizer = load_checkpoint(args.model, args.device)
    if isinstance(model, GoalModel):
        return goals.predict(GoalFinder(model, tokenizer), args)
    follow = dict(map(_stream_values, args.follow))

    predictor = Predictor(model, tokenizer)
    for command in args.commands:
        predictor.reader.encode(command)  # a typed command's mistake is an error, not a record
    commands: Sequence[Command]
    if predictor.reads_grid:
        commands = grounded.commands(predictor, args)
    else:
        commands = args.commands or read_commands(args.input_file, args.source_column)

    predictions = predictor.stream(commands, args.batch_size, follow, **decoding_options(args))
    failed, separator = 0, ", " if any(" " in word for word in predictor.words.values()) else " "
    for row, found in enumerate(tqdm(predictions, total=len(commands), delay=2, leave=False), 1):
        if found.error is not None:
            failed += 1
            logger.error("Row %d: %s", row, found.error)
        elif found.truncated:
            logger.warning("Row %d was cut at the length limit; see --max_new_tokens.", row)
        print(_render(found, args.format, separator))
    if failed:
        logger.error("%d of %d commands could not be read.", failed, len(commands))
    return int(failed > 0)


def _stream_values(text: str) -> tuple[str, list[str | None]]:
    name, equals, values = text.partition("=")
    if not equals:
        raise InputError(f"--follow takes STREAM=VALUES, as in 'repeats=1 1 0 0', not {text!r}.")
    return name.strip(), [None if value == "_" else value for value in values.split()]


def _render(found: Prediction, format: str, separator: str) -> str:
    if format == "jsonl":
        return json.dumps(found.to_record(), ensure_ascii=False)
    if format == "aligned":
        return f"{found.source}\n{found.error or aligned(found.tokens, found.aux)}\n"
    return separator.join(found.tokens)  # an unreadable row leaves its line empty
