"""A Trainer whose checkpoints appear whole or not at all."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn
from transformers import Trainer, TrainerState
from transformers.trainer import OPTIMIZER_NAME, SCHEDULER_NAME, TRAINER_STATE_NAME
from transformers.trainer_pt_utils import safe_globals
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR, rotate_checkpoints
from transformers.utils import SAFE_WEIGHTS_NAME

from ..checkpoints.remote_code import add_code
from ..data.writing import sync
from ..models.errors import InputError

STAGING = ".saving"
# What the writers of weights, of optimiser states and of tokenizers raise on a full disk.
WRITERS_ERRORS = (SafetensorError, RuntimeError, Exception)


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


@contextmanager
def saving_in(folder: Path) -> Iterator[None]:
    """Turn any library's failed write into one clear error, and free the space that it took."""
    try:
        yield
    except Exception as error:
        if not (isinstance(error, OSError) or type(error) in WRITERS_ERRORS):
            raise
        shutil.rmtree(folder / STAGING, ignore_errors=True)
        reason = str(error).strip().partition("\n")[0]
        raise OSError(
            f"Could not save in {folder}; is the disk full? Earlier checkpoints are whole, and the "
            f"same command resumes from them. The cause: {reason}"
        ) from error


class AtomicCheckpointTrainer(Trainer):
    """Writes each checkpoint in a staging folder, and renames it once all processes are done."""

    _staging: Path | None = None

    def _get_output_dir(self, trial: Any) -> str:
        return str(self._staging or super()._get_output_dir(trial))

    def _save_checkpoint(self, model: nn.Module, trial: Any) -> None:
        run_dir = Path(self._get_output_dir(trial))
        staging = run_dir / STAGING
        if self.args.should_save:
            shutil.rmtree(staging, ignore_errors=True)  # left by a run that was killed
        self.accelerator.wait_for_everyone()
        self._staging, pushing = staging, self.args.push_to_hub
        self.args.push_to_hub = False  # an upload must not read from a folder that is about to move
        try:
            with saving_in(run_dir):
                super()._save_checkpoint(model, trial)
        finally:
            self._staging, self.args.push_to_hub = None, pushing
        self.accelerator.wait_for_everyone()

        if self.state.best_global_step == self.state.global_step:
            self.state.best_model_checkpoint = str(run_dir / self._checkpoint_name)
        if self.args.should_save:
            with saving_in(run_dir):
                self._commit(staging, run_dir)
        self.accelerator.wait_for_everyone()
        if pushing:
            self._push_from_checkpoint(str(run_dir / self._checkpoint_name))

    @property
    def _checkpoint_name(self) -> str:
        return f"{PREFIX_CHECKPOINT_DIR}-{self.state.global_step}"

    def _commit(self, staging: Path, run_dir: Path) -> None:
        written, final = staging / self._checkpoint_name, run_dir / self._checkpoint_name
        self.state.save_to_json(str(written / TRAINER_STATE_NAME))  # now with the final paths
        if getattr(self.model.config, "custom_pipelines", None):
            add_code(written)
        for file in written.iterdir():
            sync(file)
        if final.exists():
            final.rename(staging / "replaced")
        written.rename(final)
        shutil.rmtree(staging)
        rotate_checkpoints(
            output_dir=str(run_dir),
            save_total_limit=self.args.save_total_limit,
            best_model_checkpoint=self.state.best_model_checkpoint,
        )
