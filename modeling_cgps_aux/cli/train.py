"""Train, score and save a model. Any flag overrides the preset."""

import os
import shlex

from ..models.processing_cgps import processor_for
from ..runs.run import RunResult, train
from ..training.interruption import TrainingInterrupted
from ..training.time_limit import OutOfTime, TimeLimit
from .parsing import import_task
from .printing import score_line
from .train_flags import TrainParser

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
NATURAL_WORDS = 25  # made-up languages, such as SCAN's, have fewer
TO_RESUME = "Give the same command again to resume."


def run(argv: list[str]) -> int:
    import_task(argv)
    settings = TrainParser(__doc__).parse(argv)
    limits = [TimeLimit(settings.pop("max_minutes"))] if "max_minutes" in settings else []
    try:
        result = train(**settings, callbacks=limits)
    except OutOfTime as stop:
        if os.environ.get("RANK", "0") == "0":
            print(stop, TO_RESUME)
        return 0
    except TrainingInterrupted as stop:
        stop.args = (f"{stop} {TO_RESUME}",)
        raise
    if result.is_main_process:
        print(summary(result))
    return 0


def summary(result: RunResult) -> str:
    scores, settings = result.scores, result.record.settings
    restarts = f", after {result.record.restarts} restart(s)" if result.record.restarts else ""
    lines = [
        f"Trained {settings['preset']} on {result.record.data_name}: "
        f"{scores['parameters']:,} parameters, {scores['train_steps']:,} steps, "
        f"{scores['train_runtime']:.0f} s{restarts}.",
        "Exact match:",
        *(f"  {score_line(scores, split)}" for split in result.record.splits),
    ]
    if result.record.choice:
        lines.append(result.record.choice)
    if result.record.splits == ["train"]:
        lines.append(
            "Nothing was held out, so generalization was not measured. Give --test_file, or "
            "--split_by compound."
        )
    if (explained := scores.get("rules_train_exact_match", 1)) < 1:
        lines.append(
            f"The induced rules do not explain {1 - explained:.2%} of the training pairs, which "
            "the training score leaves out."
        )
    if not scores["train_fitted"]:
        lines.append(
            "The model did not fit its training set. Train for longer, or try another --seed."
        )
    if _would_gain_from_an_encoder(result):
        lines.append(
            "These commands look like natural language. To understand synonyms, train with "
            f"--pretrained_encoder {ENCODER}, or another encoder that knows their language."
        )
    folder = str(result.output_dir)
    lines += [
        f"The model is in {folder}. Try:",
        f"  {shlex.join(['cgps', 'predict', folder, result.example])}",
    ]
    return "\n".join(lines)


def _would_gain_from_an_encoder(result: RunResult) -> bool:
    settings = result.record.settings
    if settings["preset"] not in ("tree", "pointer") or settings.get("pretrained_encoder"):
        return False
    words = processor_for(result.tokenizer, result.model.config).words
    return sum(word.isalpha() and not word.isupper() for word in words) >= NATURAL_WORDS
