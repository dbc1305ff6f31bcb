"""Stopping safely: whole checkpoints with their code, also on a signal or when the time is up."""

import json
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from accelerate.utils import gather_object
from safetensors import SafetensorError
from safetensors.torch import load_file
from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState, TrainingArguments
from transformers.dynamic_module_utils import get_relative_import_files
from transformers.trainer import OPTIMIZER_NAME, SCHEDULER_NAME, TRAINER_STATE_NAME
from transformers.trainer_pt_utils import safe_globals
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR, TrainOutput, rotate_checkpoints
from transformers.utils import CONFIG_NAME, SAFE_WEIGHTS_NAME

from ..data.paths import sync
from ..models.validation import InputError

MODELS = Path(__file__).parents[1] / "models"
STAGING, BEFORE = ".saving", "before-"
# What the writers of weights, of optimiser states and of tokenizers raise on a full disk.
WRITERS_ERRORS = (SafetensorError, RuntimeError, Exception)
SIGNALS = (signal.SIGINT, signal.SIGTERM)


def make_loadable(folder: Path) -> None:
    """Copy in the modules that the config names, with their imports, and let others read it all."""
    config = json.loads((folder / CONFIG_NAME).read_bytes())
    classes = [entry["impl"] for entry in config.get("custom_pipelines", {}).values()]
    classes += config.get("auto_map", {}).values()
    named = {name.partition(".")[0] for name in classes}
    for module in MODELS.glob("*.py"):
        if module.stem in named:
            for source in (module, *map(Path, get_relative_import_files(module))):
                shutil.copyfile(source, folder / source.name)
    for weights in folder.glob("*.safetensors"):  # which only their owner could read
        shutil.copymode(folder / CONFIG_NAME, weights)


def require_whole(checkpoint: Path) -> None:
    """Trainer would go on without a missing optimiser, and ask for trust in a damaged one."""
    readers: dict[str, Callable[[Path], Any]] = {
        SAFE_WEIGHTS_NAME: load_file,
        TRAINER_STATE_NAME: TrainerState.load_from_json,
    }
    states = [path.name for path in checkpoint.glob("rng_state*.pth")] or ["rng_state.pth"]
    for name in (OPTIMIZER_NAME, SCHEDULER_NAME, *states):
        readers[name] = partial(torch.load, map_location="cpu", weights_only=True)
    for name, read in readers.items():
        try:
            with safe_globals():
                read(checkpoint / name)
        except Exception as error:  # a damaged file can fail anywhere in the libraries' readers
            fault = "damaged" if (checkpoint / name).exists() else "missing"
            raise InputError(
                f"Cannot resume from {checkpoint}: its {name} is {fault}. Name an earlier one with "
                "--resume_from_checkpoint, or pass false to start over."
            ) from error


def is_unfinished(checkpoint: Path) -> bool:
    return _marker(checkpoint).exists()


def _marker(checkpoint: Path) -> Path:
    return checkpoint.parent / STAGING / f"{BEFORE}{checkpoint.name}"


def undo_unfinished_save(folder: Path) -> None:
    for marker in (folder / STAGING).glob(f"{BEFORE}*"):
        checkpoint = folder / marker.name.removeprefix(BEFORE)
        shutil.rmtree(checkpoint, ignore_errors=True)
        if any(marker.iterdir()):
            marker.rename(checkpoint)
    shutil.rmtree(folder / STAGING, ignore_errors=True)


@contextmanager
def saving_in(folder: Path) -> Iterator[None]:
    """Turn any library's failed write into one clear error, and free the space that it took."""
    try:
        yield
    except Exception as error:
        if not (isinstance(error, OSError) or type(error) in WRITERS_ERRORS):
            raise
        undo_unfinished_save(folder)
        reason = str(error).strip().partition("\n")[0]
        raise OSError(
            f"Could not save in {folder}; is the disk full? Earlier checkpoints are whole, and the "
            f"same command resumes from them. The cause: {reason}"
        ) from error


class _Saving(ExitStack, TrainerCallback):
    """Open from `save_model`, where Trainer starts a checkpoint, to `on_save`, where it is done."""

    def on_save(self, *args: Any, **kwargs: Any) -> None:
        self.close()


class WholeCheckpointTrainer(Trainer):
    """Trainer writes `checkpoint-N` in place, so a kill or a full disk can leave half of one.

    Until it is on the disk, `.saving/before-checkpoint-N` marks it as unfinished, and holds what
    the folder held before: nothing, as a rule.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._saving = _Saving()
        self.callback_handler.callbacks.insert(0, self._saving)  # so others see a whole checkpoint

    def train(self, *args: Any, **kwargs: Any) -> TrainOutput:
        if self.args.should_save:
            undo_unfinished_save(Path(self.args.output_dir))
        self.accelerator.wait_for_everyone()
        with self._saving:
            return super().train(*args, **kwargs)

    def save_model(self, output_dir: str | None = None, *args: Any, **kwargs: Any) -> None:
        folder = Path(output_dir or self.args.output_dir)
        name = f"{PREFIX_CHECKPOINT_DIR}-{self.state.global_step}"
        if self.is_in_train and self.control.should_save and folder.name == name:
            self._saving.enter_context(self._writing_together(folder))
        super().save_model(output_dir, *args, **kwargs)
        if self.args.should_save and (folder / CONFIG_NAME).is_file():  # an adapter has none
            make_loadable(folder)

    @contextmanager
    def _writing_together(self, checkpoint: Path) -> Iterator[None]:
        with self._marking(checkpoint) if self.args.should_save else nullcontext():
            self.accelerator.wait_for_everyone()
            yield
            self.accelerator.wait_for_everyone()
        self.accelerator.wait_for_everyone()

    @contextmanager
    def _marking(self, checkpoint: Path) -> Iterator[None]:
        marker = _marker(checkpoint)
        # Trainer would delete older checkpoints before this one is on the disk.
        limit, self.args.save_total_limit = self.args.save_total_limit, None
        try:
            with saving_in(checkpoint.parent):
                marker.parent.mkdir(parents=True, exist_ok=True)
                if checkpoint.exists():
                    checkpoint.rename(marker)
                marker.mkdir(exist_ok=True)
                yield
                for file in checkpoint.iterdir():
                    sync(file)
                marker.rename(marker.with_name("replaced"))  # at once, which deleting is not
        finally:
            self.args.save_total_limit = limit
        shutil.rmtree(marker.parent)
        rotate_checkpoints(
            output_dir=str(checkpoint.parent),
            save_total_limit=limit,
            best_model_checkpoint=self.state.best_model_checkpoint,
        )


def _on_any_process(flag: int, args: TrainingArguments, control: TrainerControl) -> int:
    """The highest flag. Asking makes each process wait for its device, so several ask at logs."""
    if args.world_size > 1 and args.logging_strategy == "steps" and not control.should_log:
        return 0
    return max(gather_object([flag]))


class TrainingInterrupted(KeyboardInterrupt):
    """Raised once the checkpoint that a signal asked for is on the disk."""

    def __init__(self, signal_number: int, step: int) -> None:
        super().__init__(
            f"Stopped by {signal.Signals(signal_number).name} and saved at step {step}."
        )
        self.signal_number = signal_number


class SaveOnSignal(TrainerCallback):
    """Lets the current step finish, then has every process save and stop.

    Trainer's `enable_jit_checkpoint` ignores Ctrl-C, lets each process stop at a step of its own,
    may save within a step, which spoils exact resuming, and returns as if training were complete.
    """

    received = 0
    stopped_at: int | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        self.received, self.stopped_at = 0, None
        may_listen = threading.current_thread() is threading.main_thread()
        before = {number: signal.signal(number, self._note) for number in SIGNALS if may_listen}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
        if self.stopped_at is not None:
            raise TrainingInterrupted(self.received, self.stopped_at)

    def _note(self, number: int, frame: FrameType | None) -> None:
        # A second signal changes nothing: launchers repeat one to workers that already have it.
        if not self.received:
            print("\nSaving a checkpoint before stopping...", file=sys.stderr)
        self.received = number

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        if agreed := _on_any_process(self.received, args, control):
            self.received, self.stopped_at = agreed, state.global_step
            control.should_save = control.should_training_stop = True
            control.should_evaluate = False


class OutOfTime(Exception):
    """Raised once the checkpoint is on the disk."""


class TimeLimit(TrainerCallback):
    """Counts from its own making. A run takes at least one step, and its last step is not cut."""

    def __init__(self, minutes: float) -> None:
        self.deadline, self.has_stopped = time.monotonic() + 60 * minutes, False

    def on_step_end(
        self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        is_late = _on_any_process(time.monotonic() >= self.deadline, args, control)
        if is_late and not control.should_training_stop:
            self.has_stopped = control.should_save = control.should_training_stop = True

    def on_train_end(self, args: Any, state: TrainerState, control: Any, **kwargs: Any) -> None:
        if self.has_stopped:
            raise OutOfTime(
                f"The time is up. Saved step {state.global_step:,} of {state.max_steps:,} in "
                f"{args.output_dir}."
            )
