"""Turn commands into actions, or missions into goals."""

import logging
from pathlib import Path

from ..models.validation import InputError, unknown
from ..runs.kinds import open_model
from .parsing import Parser, request_of

logger = logging.getLogger(__name__)


def run(argv: list[str]) -> int:
    parser = Parser("cgps predict", __doc__)
    parser.add_model()
    parser.add_argument("commands", nargs="*", help="each in quotes")
    parser.add_argument(
        "--input_file", dest="file", type=Path, help="one command a line, or a file of pairs"
    )
    parser.add_argument("--task", help="where to find scenes; default: the model's own task")
    parser.add_argument("--split", help="for a gSCAN file: which key to take; default: test")
    parser.add_settings("source_column", "encoding")
    parser.add_argument(
        "--format",
        choices=("text", "aligned", "tree", "jsonl"),
        default="text",
        help="the output alone, above its streams, with its tree, or one JSON object a command",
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
    if bool(args.commands) == bool(args.file):
        raise InputError("Give either commands or --input_file.")
    args.follow = dict(map(_stream_values, args.follow))

    rows = failed = 0
    family = open_model(args.model, args.device)
    if args.format not in family.formats:
        raise unknown("format for this model", args.format, family.formats)
    for answer in family.answer(request_of(args)):
        rows, failed = rows + 1, failed + bool(answer.error)
        if note := answer.error or answer.warning:
            logger.log(logging.ERROR if answer.error else logging.WARNING, "%s", note)
        print(answer.text)
    if failed:
        logger.error("%d of %d commands could not be read.", failed, rows)
    return int(failed > 0)


def _stream_values(text: str) -> tuple[str, list[str | None]]:
    name, equals, values = text.partition("=")
    if not equals:
        raise InputError(f"--follow takes STREAM=VALUES, as in 'repeats=1 1 0 0', not {text!r}.")
    return name.strip(), [None if value == "_" else value for value in values.split()]
