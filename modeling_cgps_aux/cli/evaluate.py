"""Score a saved model, and write each prediction with where a miss first went wrong."""

import json
import logging
from collections import Counter
from pathlib import Path

from ..checkpoints.loading import load_checkpoint
from ..data.examples import score_prefix
from ..evaluation.misses import judged_record, prediction_order
from ..families.saved_model import evaluate_saved
from ..models.errors import InputError
from ..models.goal_finding import GoalFinder
from ..models.modeling_goal import GoalModel
from ..models.prediction import Predictor
from . import goals
from .parsing import Parser, decoding_options, held_out
from .printing import score_line, write_predictions

logger = logging.getLogger(__name__)


def run(argv: list[str]) -> int:
    parser = Parser("cgps evaluate", __doc__)
    parser.add_model()
    parser.add_held_out()
    parser.add_argument("--output_file", type=Path, help="default: MODEL/SPLIT_predictions.jsonl")
    parser.add_argument("--environment", help="for a goal model; default: that of its training")
    parser.add_decoding()
    args = parser.parse(argv)

    model, tokenizer = load_checkpoint(args.model, args.device)
    if isinstance(model, GoalModel):
        return goals.evaluate(GoalFinder(model, tokenizer), args)
    if args.environment:
        raise InputError("--environment is for goal models.")
    predictor = Predictor(model, tokenizer)
    result = evaluate_saved(
        predictor, held_out(args), batch_size=args.batch_size, **decoding_options(args)
    )

    order = prediction_order(predictor.model)
    records = [
        judged_record(*pair, order)
        for pair in zip(result.predictions, result.examples, strict=True)
    ]
    path = write_predictions(args, records)

    prefix = score_prefix(args.split)
    scores = {f"{prefix}_{name}": value for name, value in result.scores.items()}
    logger.info("Exact match: %s", score_line(scores, args.split).strip())
    streams = Counter(error["stream"] for record in records if (error := record.get("first_error")))
    if streams:
        logger.info(
            "First wrong stream: %s", ", ".join(f"{name} {n}" for name, n in streams.most_common())
        )
    logger.info("The predictions are in %s.", path)
    print(json.dumps(scores, indent=2))
    return 0
