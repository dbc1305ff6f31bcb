"""`--push_to_hub`: uploads during and after a run.

Trainer's own would send all of the run's folder, replace our card with its own, and put weights
in the folder of a run that has not finished.
"""

import logging
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR

from .publishing import Destination, UploadFailed, publish

logger = logging.getLogger(__name__)


class Uploads(TrainerCallback):
    def __init__(self, settings: Mapping[str, Any], output_dir: Path) -> None:
        """Contacts the Hub, so that a missing token or permission shows before any training."""
        self.output_dir = output_dir
        self.strategy = settings.get("hub_strategy", "every_save")
        self.destination = Destination(
            settings.get("hub_model_id") or output_dir.resolve().name,
            private=settings.get("hub_private_repo"),
            token=settings.get("hub_token"),
            revision=settings.get("hub_revision"),
        )
        self.destination.create()

    def on_save(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        if self.strategy == "end":
            return
        checkpoint = self.output_dir / f"{PREFIX_CHECKPOINT_DIR}-{state.global_step}"
        message = f"Training in progress, step {state.global_step}"
        whole = {"checkpoint": "last-checkpoint", "all_checkpoints": checkpoint.name}
        try:
            with self.destination.assembled(checkpoint) as folder:
                self.destination.upload(folder, message)
            if self.strategy in whole:
                self.destination.upload(checkpoint, message, path_in_repo=whole[self.strategy])
        except UploadFailed as error:
            logger.warning("%s Training goes on.", error)

    def finish(self) -> None:
        try:
            logger.info("Published at %s.", publish(self.output_dir, self.destination))
        except UploadFailed as error:
            to = self.destination
            flags = ["--revision", to.revision] if to.revision else []
            flags += ["--private"] if to.private else []
            retry = shlex.join(["cgps", "publish", str(self.output_dir), to.repo_id, *flags])
            raise UploadFailed(f"{error} The model is saved; to try again: {retry}") from error
