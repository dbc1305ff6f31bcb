"""Training a plan's model, and starting afresh while it misses training or validation pairs."""

import logging
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from transformers import (
    PreTrainedModel,
    PreTrainedTokenizerBase,
    TrainerCallback,
    TrainerState,
    set_seed,
)
from transformers.trainer import TRAINER_STATE_NAME

from ..data.paths import staged, write_json
from ..data.text import read_json
from ..models.prediction import is_mac_gpu
from ..models.validation import InputError
from ..training.arguments import CGPSTrainingArguments
from ..training.base_trainer import BaseTrainer
from ..training.stopping import STAGING, add_code, saving_in
from .family import Attempt, Plan
from .folder import RunFolder
from .loading import load_checkpoint
from .record import RunRecord
from .settings import TRAINER_FIELDS, pick

SCORES_NAME = "all_results.json"
VALIDATION, FIRST_VALIDATION = "eval_exact_match", "eval_first_attempt_exact_match"


@dataclass(frozen=True)
class Candidate:
    model: PreTrainedModel
    state: TrainerState
    scores: dict[str, float]

    @classmethod
    def load(cls, path: Path, device: str) -> "Candidate":
        model, _ = load_checkpoint(path, device)
        state = TrainerState.load_from_json(str(path / TRAINER_STATE_NAME))
        return cls(model, state, read_json(path / SCORES_NAME))

    def save(self, path: Path, tokenizer: PreTrainedTokenizerBase, scores: bool = False) -> None:
        with saving_in(path):
            path.mkdir(exist_ok=True)
            with staged(path / STAGING, last=SCORES_NAME) as staging:
                self.model.save_pretrained(staging)
                tokenizer.save_pretrained(staging)
                self.state.save_to_json(str(staging / TRAINER_STATE_NAME))
                add_code(staging)
                if scores:
                    write_json(staging / SCORES_NAME, self.scores)

    def or_better(self, earlier: "Candidate | None") -> "Candidate":
        """The better of the two on the validation set, and then on the training pairs."""
        first = earlier.scores[FIRST_VALIDATION] if earlier else self.scores[VALIDATION]
        best = max(earlier or self, self, key=_rank)
        return replace(best, scores=best.scores | {FIRST_VALIDATION: first})


def _rank(candidate: Candidate) -> tuple[float, float]:
    return candidate.scores[VALIDATION], candidate.scores["train_exact_match"]


logger = logging.getLogger(__name__)

RESTART_SEED_STRIDE = 1_000_003


def try_arguments(plan: Plan) -> BaseTrainer:
    """A trainer that only shows whether the arguments work, and leaves no folder behind."""
    trainer = _trainer(plan, {"output_dir": tempfile.gettempdir(), "report_to": "none"}, Attempt())
    if trainer.args.n_gpu and trainer.args.world_size == 1 and torch.cuda.device_count() > 1:
        logger.warning("Training on the first GPU. To use them all, start with accelerate launch.")
    if is_mac_gpu() and "use_cpu" not in plan.settings:
        logger.info("Training on the CPU. For this Mac's GPU, pass --use_cpu false.")
    if plan.settings.given.get("best_of", 1) > 1 and trainer.eval_dataset is None:
        raise InputError("best_of chooses on a validation set. Give one with --validation_file.")
    with _as_input_errors():
        trainer.create_optimizer_and_scheduler(num_training_steps=max(trainer.args.max_steps, 1))
    return trainer


def fit(
    plan: Plan,
    folder: RunFolder,
    record: RunRecord,
    checkpoint: Path | None,
    callbacks: Sequence[TrainerCallback],
) -> tuple[BaseTrainer, dict[str, float]]:
    """A trainer with the attempt that is kept, and its scores. Test data decides nothing."""
    settings, clock = plan.settings, _Clock(record, folder)
    origin = RunFolder(checkpoint.parent) if checkpoint else None
    filled = origin.filled_streams(record.restarts) if origin else {}
    attempt = Attempt(record.restarts, record.deepenings, filled)
    best: Candidate | None = None
    while True:
        seed = settings["seed"] + record.restarts * RESTART_SEED_STRIDE
        trainer = _trainer(plan, {"output_dir": str(folder.path), "seed": seed % 2**32}, attempt)
        is_main = trainer.is_world_process_zero()
        chooses = settings.best_of > 1 and trainer.eval_dataset is not None
        if chooses and origin and checkpoint and record.restarts:
            best = Candidate.load(origin.earlier_best, str(trainer.args.device))
        for callback in (clock, *callbacks):
            trainer.add_callback(callback)
        if is_main:
            if chooses and best:
                best.save(folder.earlier_best, plan.tokenizer, scores=True)
            if checkpoint is None:
                folder.drop_checkpoints()
            folder.save_filled_streams(record.restarts, attempt.filled)
            record.save(folder.record_path)
        if checkpoint is not None:
            logger.info("Resuming from %s.", checkpoint)
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
        seconds = clock.seconds
        latest = Candidate(trainer.model, trainer.state, {})
        if is_main:  # before scoring, which may fail or be stopped
            latest.save(folder.path, plan.tokenizer)

        latest.scores.update(_score(plan, trainer, attempt, chooses))
        best = latest.or_better(best) if chooses else latest
        share = latest.scores["train_exact_match"]
        if share < settings.fit_threshold and record.restarts < settings.max_restarts:
            _announce("training", share, record.restarts + 1, settings.max_restarts)
            attempt = plan.next_attempt(attempt, trainer.model, share)
        elif chooses and best.scores[VALIDATION] < 1 and record.restarts + 1 < settings.best_of:
            share = latest.scores[VALIDATION]
            _announce("validation", share, record.restarts + 1, settings.best_of - 1)
        else:
            break
        record.restarts, record.deepenings = record.restarts + 1, attempt.deepenings
        attempt, checkpoint = replace(attempt, restarts=record.restarts), None

    if best.model is not latest.model:
        trainer.model, trainer.state = best.model, best.state
        if is_main:
            best.save(folder.path, plan.tokenizer)
    return trainer, best.scores | {"train_runtime": seconds}


def _score(plan: Plan, trainer: Any, attempt: Attempt, chooses: bool) -> dict[str, float]:
    scores = plan.score_fit(trainer)
    if chooses:
        scores |= trainer.predict(trainer.eval_dataset, metric_key_prefix="eval").metrics
        scores["train_kept_attempt"] = attempt.restarts + 1
    return scores | {
        "train_steps": trainer.state.global_step,
        "train_fitted": scores["train_exact_match"] >= plan.settings.fit_threshold,
        "train_rows_filled": len(attempt.filled),
        "parameters": trainer.model.num_parameters(),
    }


def _announce(split: str, share: float, restart: int, most: int) -> None:
    message = "The model gets only %.2f%% of its %s pairs right. Restart %d of %d."
    logger.warning(message, 100 * share, split, restart, most)


def _trainer(plan: Plan, own: Mapping[str, Any], attempt: Attempt) -> BaseTrainer:
    # Uploads are ours to make, and Trainer would pickle the token into each checkpoint.
    settings = pick(plan.settings, TRAINER_FIELDS)
    settings |= {"push_to_hub": False, "hub_token": None, **own}
    with _as_input_errors():
        args = CGPSTrainingArguments(**settings)
        args._n_gpu = min(args.n_gpu, 1)  # or Trainer would give a whole batch to each GPU it sees
        set_seed(args.seed)
        return plan.build_trainer(args, attempt)


@contextmanager
def _as_input_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, ImportError) as error:  # the libraries' checks of arguments
        raise InputError(" ".join(str(error).split())) from error


class _Clock(TrainerCallback):
    """Training time, over restarts and over the sittings of a resumed run."""

    def __init__(self, record: RunRecord, folder: RunFolder) -> None:
        self.record, self.folder = record, folder
        self.zero = time.perf_counter() - record.saved_seconds

    @property
    def seconds(self) -> float:
        return round(time.perf_counter() - self.zero, 2)

    def on_save(self, args: Any, state: TrainerState, control: Any, **kwargs: Any) -> None:
        self.record.saved_seconds = self.seconds
        if state.is_world_process_zero:
            self.record.save(self.folder.record_path)
