"""One whole run: plan, train until the model fits, score, save."""

import hashlib
import json
import logging
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from transformers import (
    PreTrainedModel,
    PreTrainedTokenizerBase,
    TrainerCallback,
    TrainerState,
    set_seed,
)
from transformers.trainer import TRAINER_STATE_NAME

from ..data.paths import staged, write_json, write_text
from ..data.progress import slow_work_bars_only
from ..data.text import read_json
from ..models.shared import is_mac_gpu
from ..models.validation import InputError
from ..tasks.task import OWN_DATA
from ..training.arguments import CGPSTrainingArguments, use_one_thread
from ..training.base_trainer import BaseTrainer
from ..training.stopping import STAGING, make_loadable, require_whole, saving_in
from .card import widget_commands
from .folder import RunFolder
from .kinds import Attempt, Plan
from .loading import load_checkpoint
from .planning import make_plan
from .publishing import Uploads
from .record import RECORD_NAME, RunRecord, describe_environment, shareable
from .settings import TRAINER_FIELDS, Settings, pick
from .training_pairs import note_training_file

logger = logging.getLogger(__name__)

SCORES_NAME = "all_results.json"
VALIDATION, FIRST_VALIDATION = "eval_exact_match", "eval_first_attempt_exact_match"
RESTART_SEED_STRIDE = 1_000_003  # so that no restart has the seed of another run

Loaded = tuple[PreTrainedModel, PreTrainedTokenizerBase]


@dataclass
class RunResult:
    output_dir: Path
    record: RunRecord
    example: str  # a command that the model can read
    is_main_process: bool
    _trained: Loaded | None = field(default=None, repr=False, compare=False)

    @property
    def model(self) -> PreTrainedModel:
        return self._loaded()[0]

    @property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        return self._loaded()[1]

    def _loaded(self) -> Loaded:
        """A run that had finished before is loaded on first use."""
        self._trained = self._trained or load_checkpoint(self.output_dir)
        return self._trained

    @property
    def scores(self) -> dict[str, float]:
        return self.record.scores


@contextmanager
def _on_one_thread() -> Iterator[None]:
    """As the commands run. The caller's program then gets its own number of threads back."""
    threads = torch.get_num_threads()
    use_one_thread()
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@_on_one_thread()
@slow_work_bars_only()
def train(
    *,
    callbacks: Sequence[TrainerCallback] | None = None,
    overwrite_output_dir: bool = False,
    **settings: Any,
) -> RunResult:
    """Train, score and save a model. The keywords are the flags of `cgps train`.

    Python may also give `train_dataset`, `eval_dataset` and `test_dataset`, each a `Dataset` or a
    list of rows, and a function as `labeller`. `callbacks` go to the Trainer of each attempt.

    An unfinished run of the same settings in `output_dir` is resumed, and a finished one returned.
    With `overwrite_output_dir`, any run there is replaced.
    """
    trials = _Trials(callbacks or (), overwrite_output_dir)
    plan = make_plan(settings, trials)
    result = _run(plan, _folder_of(plan.settings), callbacks or (), overwrite_output_dir)
    if result.is_main_process:
        shutil.rmtree(trials.folder(plan.settings), ignore_errors=True)
        if plan.settings.train_file:
            note_training_file(result.record, plan.settings.train_file, plan.settings.data_dir)
    return result


@dataclass
class _Trials:
    """Runs each trial in a hidden folder, where a stopped run finds it again."""

    callbacks: Sequence[TrainerCallback]
    overwrites: bool

    def folder(self, settings: Settings) -> Path:
        path = _folder_of(settings.updated(preset="trials"))
        return path / ".trials" if settings.get("output_dir") else path.with_name(f".{path.name}")

    def settled(self, options: Sequence[Settings]) -> str | None:
        """That of a finished run. A folder that holds anything else is refused before any trial."""
        for settings in options:
            folder = RunFolder(_folder_of(settings))
            if not folder.record_path.is_file():
                folder.require_empty()
            elif not self.overwrites:
                record = RunRecord.load(folder.record_path)
                is_done = record.scores and folder.has_model()
                if is_done and record.settings["preset"] == settings.preset:
                    return settings.preset
                if is_done and record.settings["preset"] not in (own.preset for own in options):
                    return options[-1].preset
        return None

    def run_trial(
        self, plan: Plan
    ) -> tuple[PreTrainedModel, PreTrainedTokenizerBase, dict[str, float]]:
        key = json.dumps([shareable(plan.settings), plan.describe_data()])
        path = self.folder(plan.settings) / hashlib.sha256(key.encode()).hexdigest()[:16]
        result = _run(plan, path, self.callbacks, overwrite_output_dir=False)
        return result.model, result.tokenizer, result.scores


def _run(
    plan: Plan, path: Path, callbacks: Sequence[TrainerCallback], overwrite_output_dir: bool
) -> RunResult:
    folder = RunFolder(path, plan.settings.unread)
    resume = plan.settings.get("resume_from_checkpoint")
    if overwrite_output_dir:
        folder.require_replaceable(resume, plan.settings.model_name_or_path)
    replaces = overwrite_output_dir and folder.record_path.is_file()

    # All that can be refused is refused here, before anything is written.
    accelerator = try_arguments(plan)
    record = RunRecord(
        overrides=shareable(plan.settings.given),
        settings=shareable(plan.settings),
        data=plan.describe_data(),
        pairs_sha256=plan.hash_pairs(),
        environment=describe_environment(accelerator.device, accelerator.num_processes),
    )
    has_scores = not replaces and (folder.earlier_record(record) or record).scores
    may_resume = not (replaces or (has_scores and folder.has_model()))
    if may_resume and (checkpoint := folder.resume_point(resume, record)[0]):
        require_whole(checkpoint)
    is_main, wait_for_everyone = accelerator.is_main_process, accelerator.wait_for_everyone
    pushes = is_main and plan.settings.get("push_to_hub")
    uploads = [Uploads(plan.settings, folder.path)] if pushes else []

    trained = None
    with folder.locked() if is_main else nullcontext():
        if replaces and is_main:
            folder.start_over(record)
        wait_for_everyone()
        if (earlier := folder.earlier_record(record)) and earlier.scores and folder.has_model():
            logger.info("%s already holds this run, finished.", folder.path)
            if change := earlier.difference(record, folder.ignored):
                logger.warning("Its preset has changed since (%s).", change)
            record = earlier
        else:
            if earlier and earlier.scores:
                logger.warning("The model in %s is missing or damaged. Making it again.", path)
            checkpoint, record = folder.resume_point(resume, record)
            wait_for_everyone()
            about_data = plan.report_data() | plan.settings.objects.get("trial_scores", {})
            trainer, scores = fit(plan, folder, record, checkpoint, [*callbacks, *uploads])
            record.scores = scores | plan.score_held_out(trainer) | about_data
            if is_main:
                _finish(folder, record, plan.write_card(record, trainer.model))
            model = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
            trained = model.eval(), plan.tokenizer
        wait_for_everyone()
    for upload in uploads:
        upload.finish()
    example = next(iter(widget_commands(folder.path)), plan.example)
    return RunResult(folder.path, record, example, is_main, trained)


def _folder_of(settings: Settings) -> Path:
    if settings.get("output_dir"):
        return Path(settings["output_dir"]).expanduser()
    task = settings.task.replace("/", "-").replace(":", "-")
    if task == OWN_DATA:
        task = Path(settings.train_file or settings.dataset_name or task).name.partition(".")[0]
    return Path("runs") / f"{task}-{Path(settings.preset).stem}-seed{settings['seed']}"


def _finish(folder: RunFolder, record: RunRecord, card: str) -> None:
    """The record goes last, as its scores mark the run's end."""
    with saving_in(folder.path), staged(folder.path / STAGING, last=RECORD_NAME) as staging:
        write_json(staging / SCORES_NAME, record.scores)
        write_text(staging / "README.md", card)
        record.save(staging / RECORD_NAME)


def try_arguments(plan: Plan) -> Accelerator:
    """Make a trainer only to see whether the arguments work. It leaves no folder behind."""
    trainer = make_trainer(plan, tempfile.gettempdir(), report_to="none")
    if not trainer.train_dataset:
        raise InputError("This model can learn from none of the training rows. Try another preset.")
    if trainer.args.n_gpu and trainer.args.world_size == 1 and torch.cuda.device_count() > 1:
        logger.warning("Training on the first GPU. To use them all, start with accelerate launch.")
    if is_mac_gpu() and "use_cpu" not in plan.settings:
        logger.info("Training on the CPU. For this Mac's GPU, pass --use_cpu false.")
    if plan.settings.given.get("best_of", 1) > 1 and trainer.eval_dataset is None:
        raise InputError("best_of chooses on a validation set. Give one with --validation_file.")
    with _as_input_errors():
        trainer.create_optimizer_and_scheduler(num_training_steps=max(trainer.args.max_steps, 1))
    return trainer.accelerator


def fit(
    plan: Plan,
    folder: RunFolder,
    record: RunRecord,
    checkpoint: Path | None,
    callbacks: Sequence[TrainerCallback],
) -> tuple[BaseTrainer, dict[str, float]]:
    """A trainer with the attempt that is kept, and its scores. Test data decides nothing."""
    settings, keeper = plan.settings, _Bookkeeper(record, folder)
    origin = RunFolder(checkpoint.parent) if checkpoint else None
    filled = origin.filled_streams(record.restarts) if origin else {}
    attempt = Attempt(record.restarts, record.deepenings, filled)
    best: Candidate | None = None
    while True:
        trainer = make_trainer(plan, folder.path, attempt)
        is_main = trainer.is_world_process_zero()
        chooses = settings.best_of > 1 and trainer.eval_dataset is not None
        if chooses and origin and checkpoint and record.restarts:
            best = Candidate.load(origin.earlier_best, str(trainer.args.device))
        for callback in (keeper, *callbacks):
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
        seconds = keeper.seconds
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


def make_trainer(
    plan: Plan, output_dir: str | Path, attempt: Attempt | None = None, **overrides: Any
) -> BaseTrainer:
    """A trainer with a new model of the plan, which writes nothing but checkpoints there."""
    attempt, settings = attempt or Attempt(), pick(plan.settings, TRAINER_FIELDS)
    if attempt.restarts:
        settings["seed"] = (settings["seed"] + attempt.restarts * RESTART_SEED_STRIDE) % 2**32
    settings |= {"push_to_hub": False, "output_dir": str(output_dir)}  # uploads are ours to make
    with _as_input_errors():
        args = CGPSTrainingArguments(**settings | overrides)
        args._n_gpu = min(args.n_gpu, 1)  # or Trainer would give a whole batch to each GPU it sees
        set_seed(args.seed)
        return plan.build_trainer(args, attempt)


@contextmanager
def _as_input_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, ImportError) as error:  # the libraries' checks of arguments
        raise InputError(" ".join(str(error).split())) from error


@dataclass(frozen=True)
class Candidate:
    """The outcome of one attempt."""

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
                state = replace(self.state, best_model_checkpoint=None)  # a local path
                state.save_to_json(str(staging / TRAINER_STATE_NAME))
                make_loadable(staging)
                if scores:
                    write_json(staging / SCORES_NAME, self.scores)

    def or_better(self, earlier: "Candidate | None") -> "Candidate":
        """The better of the two on the validation set, and then on the training pairs."""
        first = earlier.scores[FIRST_VALIDATION] if earlier else self.scores[VALIDATION]
        best = max(earlier or self, self, key=_rank)
        return replace(best, scores=best.scores | {FIRST_VALIDATION: first})


def _rank(candidate: Candidate) -> tuple[float, float]:
    return candidate.scores[VALIDATION], candidate.scores["train_exact_match"]


class _Bookkeeper(TrainerCallback):
    """Counts training time over restarts and resumes, and records it at each checkpoint."""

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
