"""Stopping a run, with a checkpoint, once its time is up."""

import time
from typing import Any

from accelerate.utils import gather_object
from transformers import TrainerCallback, TrainerControl, TrainerState


class OutOfTime(Exception):
    """Raised once the checkpoint is on the disk."""


class TimeLimit(TrainerCallback):
    """Counts from its own making. A run takes at least one step, and its last step is not cut."""

    def __init__(self, minutes: float) -> None:
        self.deadline, self.has_stopped = time.monotonic() + 60 * minutes, False

    def on_step_end(
        self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        is_late = any(gather_object([time.monotonic() >= self.deadline]))  # on any process
        if is_late and not control.should_training_stop:
            self.has_stopped = control.should_save = control.should_training_stop = True

    def on_train_end(self, args: Any, state: TrainerState, control: Any, **kwargs: Any) -> None:
        if self.has_stopped:
            raise OutOfTime(
                f"The time is up. Saved step {state.global_step:,} of {state.max_steps:,} in "
                f"{args.output_dir}."
            )
