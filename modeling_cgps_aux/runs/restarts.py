"""Training a plan's model, and starting afresh while it fails on its own training data."""

import logging
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback, TrainerState, set_seed
from transformers.trainer import TRAINER_STATE_NAME

from ..checkpoints.record import RunRecord
from ..checkpoints.remote_code import add_code
from ..families.plan import Attempt, Plan
from ..families.settings import TRAINER_FIELDS, pick
from ..models.devices import is_mac_gpu
from ..models.errors import InputError
from ..training.arguments import CGPSTrainingArguments
from ..training.base_trainer import BaseTrainer
from ..training.checkpoints import saving_in
from .folder import RunFolder

logger = logging.getLogger(__name__)

RESTART_SEED_STRIDE = 1_000_003


def try_arguments(plan: Plan) -> BaseTrainer:
    """A trainer that only shows whether the arguments work, and leaves no folder behind."""
    trainer = _trainer(plan, {"output_dir": tempfile.gettempdir(), "report_to": "none"}, Attempt())
    if trainer.args.n_gpu and trainer.args.world_size == 1 and torch.cuda.device_count() > 1:
        logger.warning("Training on the first GPU. To use them all, start with accelerate launch.")
    if is_mac_gpu() and "use_cpu" not in plan.settings:
        logger.info("Training on the CPU. For this Mac's GPU, pass --use_cpu false.")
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
    """The last attempt's trainer and training scores. Only training data decides on a restart."""
    clock = _Clock(record, folder)
    filled = RunFolder(checkpoint.parent).filled_streams(record.restarts) if checkpoint else {}
    attempt = Attempt(record.restarts, record.deepenings, filled)
    while True:
        seed = plan.settings["seed"] + record.restarts * RESTART_SEED_STRIDE
        trainer = _trainer(plan, {"output_dir": str(folder.path), "seed": seed % 2**32}, attempt)
        for callback in (clock, *callbacks):
            trainer.add_callback(callback)
        if trainer.is_world_process_zero():
            if checkpoint is None:
                folder.drop_checkpoints()
            folder.save_filled_streams(record.restarts, attempt.filled)
            record.save(folder.record_path)
        if checkpoint is not None:
            logger.info("Resuming from %s.", checkpoint)
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
        seconds = clock.seconds
        if trainer.is_world_process_zero():  # before scoring, which may fail or be stopped
            _save_model(trainer, plan, folder)

        scores = plan.score_fit(trainer)
        share = scores["train_exact_match"]
        if share >= plan.settings.fit_threshold or record.restarts >= plan.settings.max_restarts:
            return trainer, scores | {
                "train_runtime": seconds,
                "train_steps": trainer.state.global_step,
                "train_fitted": share >= plan.settings.fit_threshold,
                "train_rows_filled": len(attempt.filled),
                "parameters": trainer.model.num_parameters(),
            }
        record.restarts, checkpoint = record.restarts + 1, None
        logger.warning(
            "The model gets only %.2f%% of its training pairs right. Restart %d of %d.",
            100 * share,
            record.restarts,
            plan.settings.max_restarts,
        )
        attempt = replace(
            plan.next_attempt(attempt, trainer.model, share), restarts=record.restarts
        )
        record.deepenings = attempt.deepenings


def _save_model(trainer: BaseTrainer, plan: Plan, folder: RunFolder) -> None:
    with saving_in(folder.path), folder.finishing() as staging:
        trainer.model.save_pretrained(staging)
        plan.tokenizer.save_pretrained(staging)
        trainer.state.save_to_json(str(staging / TRAINER_STATE_NAME))
        add_code(staging)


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
