"""Saving a checkpoint on Ctrl-C or SIGTERM.

Trainer's `enable_jit_checkpoint` ignores Ctrl-C, lets each process stop at a step of its own, may
save within a step, which spoils exact resuming, and then returns as if training were complete.
"""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import torch
from accelerate import Accelerator
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

SIGNALS = (signal.SIGINT, signal.SIGTERM)


class TrainingInterrupted(KeyboardInterrupt):
    """Raised once the checkpoint that a signal asked for is on the disk."""

    def __init__(self, signal_number: int, step: int) -> None:
        super().__init__(
            f"Stopped by {signal.Signals(signal_number).name} and saved at step {step}."
        )
        self.signal_number = signal_number


class SaveOnSignal(TrainerCallback):
    """Lets the current step finish, then has every process save and stop."""

    def __init__(self, accelerator: Accelerator) -> None:
        self.accelerator = accelerator
        self.received = 0
        self.stopped_at: int | None = None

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
        agreed = self.received
        if self.accelerator.num_processes > 1:
            agreed = int(self.accelerator.gather(torch.tensor([agreed], device=args.device)).max())
        if agreed:
            self.received, self.stopped_at = agreed, state.global_step
            control.should_save = control.should_training_stop = True
            control.should_evaluate = False
