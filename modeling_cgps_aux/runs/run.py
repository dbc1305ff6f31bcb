"""One whole run: plan, train, score, save."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase, TrainerCallback

from ..data.paths import write_json, write_text
from ..data.progress import slow_work_bars_only
from ..tasks.task import OWN_DATA
from ..training.base_trainer import BaseTrainer
from ..training.stopping import require_whole, saving_in
from .card import widget_commands
from .family import Plan
from .folder import RunFolder
from .loading import load_checkpoint
from .planning import make_plan, plan_as_recorded
from .publishing import Uploads
from .record import RECORD_NAME, RunRecord, describe_environment, shareable
from .restarts import SCORES_NAME, fit, try_arguments
from .settings import Settings

logger = logging.getLogger(__name__)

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
    plan = make_plan(settings)
    path = Path(plan.settings.get("output_dir") or _default_folder(plan.settings)).expanduser()
    folder, resume = RunFolder(path, plan.ignored), plan.settings.get("resume_from_checkpoint")
    if overwrite_output_dir:
        folder.require_replaceable(resume, plan.settings.get("model_name_or_path"))
    replaces = overwrite_output_dir and folder.record_path.is_file()
    begun = None if replaces else folder.begun_as(shareable(plan.settings.given), resume)
    if begun and (
        change := begun.difference(replace(begun, settings=shareable(plan.settings)), plan.ignored)
    ):
        logger.warning("Its preset has changed (%s). The run keeps its own settings.", change)
        plan = plan_as_recorded(plan, begun.settings)

    # All that can be refused is refused here, before anything is written.
    trial = try_arguments(plan)
    record = RunRecord(
        overrides=shareable(plan.settings.given),
        settings=shareable(plan.settings),
        data=plan.describe_data(),
        pairs_sha256=plan.hash_pairs(),
        environment=describe_environment(trial.args.device, trial.args.world_size),
    )
    has_scores = not replaces and (folder.earlier_record(record) or record).scores
    may_resume = not (replaces or (has_scores and folder.has_model()))
    if may_resume and (checkpoint := folder.resume_point(resume, record)[0]):
        require_whole(checkpoint)
    is_main, wait_for_everyone = trial.is_world_process_zero(), trial.accelerator.wait_for_everyone
    pushes = is_main and plan.settings.get("push_to_hub")
    uploads = [Uploads(plan.settings, folder.path)] if pushes else []

    trained = None
    with folder.locked() if is_main else nullcontext():
        if replaces and is_main:
            folder.start_over(record)
        wait_for_everyone()
        if (earlier := folder.earlier_record(record)) and earlier.scores and folder.has_model():
            logger.info("%s already holds this run, finished.", folder.path)
            record = earlier
        else:
            if earlier and earlier.scores:
                logger.warning("The model in %s is missing or damaged. Making it again.", path)
            checkpoint, record = folder.resume_point(resume, record)
            wait_for_everyone()
            about_data = plan.report_data()
            trainer, scores = fit(plan, folder, record, checkpoint, [*(callbacks or ()), *uploads])
            record.scores = scores | plan.score_held_out(trainer) | about_data
            if is_main:
                _save(trainer, plan, folder, record)
            model = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
            trained = model.eval(), plan.tokenizer
        wait_for_everyone()
    for upload in uploads:
        upload.finish()
    example = next(iter(widget_commands(folder.path)), plan.example)
    return RunResult(folder.path, record, example, is_main, trained)


def _default_folder(settings: Settings) -> Path:
    task = settings.task.replace("/", "-").replace(":", "-")
    if task == OWN_DATA:
        task = Path(settings.train_file or settings.dataset_name or task).name.partition(".")[0]
    return Path("runs") / f"{task}-{Path(settings.preset).stem}-seed{settings['seed']}"


def _save(trainer: BaseTrainer, plan: Plan, folder: RunFolder, record: RunRecord) -> None:
    card = plan.write_card(record, trainer.model)
    with saving_in(folder.path), folder.finishing() as staging:
        write_json(staging / SCORES_NAME, record.scores)
        write_text(staging / "README.md", card)
        record.save(staging / RECORD_NAME)
