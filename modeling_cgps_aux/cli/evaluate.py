"""Score a saved model, and write each prediction with where a miss first went wrong."""

import json
import logging
from collections import Counter
from pathlib import Path

from ..data.examples import score_prefix
from ..data.writing import write_text
from ..families.registry import open_model
from .parsing import Parser, request_of
from .printing import score_line

logger = logging.getLogger(__name__)


def run(argv: list[str]) -> int:
    parser = Parser("cgps evaluate", __doc__)
    parser.add_model()
    parser.add_held_out()
    parser.add_argument("--output_file", type=Path, help="default: MODEL/SPLIT_predictions.jsonl")
    parser.add_argument("--environment", help="for a goal model; default: that of its training")
    parser.add_decoding()
    args = parser.parse(argv)

    found, records = open_model(args.model, args.device).evaluate(request_of(args))
    folder = Path(args.model) if Path(args.model).is_dir() else Path()
    path = args.output_file or folder / f"{args.split}_predictions.jsonl"
    write_text(path, "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records))

    scores = {f"{score_prefix(args.split)}_{name}": value for name, value in found.items()}
    logger.info("Exact match: %s", score_line(scores, args.split).strip())
    streams = Counter(error["stream"] for record in records if (error := record.get("first_error")))
    if streams:
        logger.info(
            "First wrong stream: %s", ", ".join(f"{name} {n}" for name, n in streams.most_common())
        )
    logger.info("The predictions are in %s.", path)
    print(json.dumps(scores, indent=2))
    return 0
