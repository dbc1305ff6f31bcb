"""A run's output folder: claiming it, finding where to resume, and starting it over."""

import json
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR
from transformers.utils import SAFE_WEIGHTS_NAME

from ..data.paths import write_text
from ..data.text import read_json
from ..models.validation import InputError
from ..training.stopping import STAGING, is_unfinished, undo_unfinished_save
from .loading import CHECKPOINT_FILES, MODEL_FILES
from .record import RECORD_NAME, RunRecord
from .settings import preset_names

LOCK_NAME = ".lock"
FILLED_NAME = ".filled-streams-{}.json"  # one for each restart


class RunInUse(InputError):
    """Another process holds the folder."""


def _is_checkpoint(path: Path) -> bool:
    return path.is_dir() and re.fullmatch(rf"{PREFIX_CHECKPOINT_DIR}-\d+", path.name) is not None


class RunFolder:
    def __init__(self, path: Path, ignored: Collection[str] = ()) -> None:
        """`ignored` are settings that do nothing in the run, and so may differ in its record."""
        self.path, self.ignored = path, ignored
        self.record_path = path / RECORD_NAME
        self.earlier_best = path / "earlier-best"  # of the attempts before the one in training

    @property
    def checkpoints(self) -> list[Path]:
        """Trainer's own, oldest first. A copy that the user has named otherwise is theirs."""
        found = [
            path for path in self.path.glob("*") if _is_checkpoint(path) and not is_unfinished(path)
        ]
        return sorted(found, key=lambda path: int(path.name.rpartition("-")[2]))

    def earlier_record(self, record: RunRecord) -> RunRecord | None:
        """The record of this same run, if the folder has one. Any other content is refused."""
        if self.record_path.is_file():
            earlier = RunRecord.load(self.record_path)
            if not (earlier.scores or self.checkpoints or self.has_model()):
                return None  # it failed before it had anything to lose
            ignored = set(self.ignored)
            if earlier.scores and self.has_model() and record.settings["preset"] in preset_names():
                # A finished run of the same command stands, though we may retune its preset.
                asked = {"preset", *earlier.overrides, *record.overrides}
                ignored |= {*earlier.settings, *record.settings} - asked
            if difference := earlier.difference(record, ignored):
                raise InputError(
                    f"{self.path} holds another run ({difference}). Choose another --output_dir."
                )
            return earlier
        self.require_empty()
        return None

    def require_empty(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Choose another --output_dir.")
        if self.path.is_dir() and any(
            not entry.name.startswith(".") for entry in self.path.iterdir()
        ):
            raise InputError(
                f"{self.path} is not empty, and holds no run. Choose another --output_dir."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / LOCK_NAME).acquire(blocking=False)
        except Timeout:
            raise RunInUse(f"Another process is training in {self.path}.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}.") from error
        with lock:
            undo_unfinished_save(self.path)
            yield

    def resume_point(
        self, asked: str | bool | None, record: RunRecord
    ) -> tuple[Path | None, RunRecord]:
        """The checkpoint that `--resume_from_checkpoint` means, and the record to go on with.

        By default it is the folder's last, if it has one. It must come from the same run: weights
        from another split would have seen this one's test pairs.
        """
        if isinstance(asked, str):
            checkpoint = Path(asked).expanduser().resolve()
            if not (_is_checkpoint(checkpoint) and (checkpoint.parent / RECORD_NAME).is_file()):
                raise InputError(f"{asked} is not a checkpoint-N folder beside a {RECORD_NAME}.")
        elif asked and not self.checkpoints:
            raise InputError(f"{self.path} has no checkpoint to resume from.")
        elif asked is False or not self.checkpoints:
            return None, record
        else:
            checkpoint = self.checkpoints[-1]

        origin = RunRecord.load(checkpoint.parent / RECORD_NAME)
        was, now = (run.environment["processes"] for run in (origin, record))
        difference = origin.difference(record, self.ignored)
        if difference is None and was != now:  # the batch of an update would change
            difference = f"it had {was} process(es), and now has {now}"
        if difference:
            raise InputError(f"{checkpoint} is from another run ({difference}).")
        progress = ("restarts", "deepenings", "saved_seconds")
        return checkpoint, replace(record, **{name: getattr(origin, name) for name in progress})

    def save_filled_streams(self, restart: int, filled: dict[int, Any]) -> None:
        """Keep the labels that this attempt trains on, as the model that made them is dropped."""
        path = self.path / FILLED_NAME.format(restart)
        if filled:
            write_text(path, json.dumps(filled))
        else:
            path.unlink(missing_ok=True)

    def filled_streams(self, restart: int) -> dict[int, Any]:
        path = self.path / FILLED_NAME.format(restart)
        return {int(row): aux for row, aux in read_json(path).items()} if path.is_file() else {}

    def drop_checkpoints(self) -> None:
        (self.path / SAFE_WEIGHTS_NAME).unlink(missing_ok=True)  # those of a failed attempt
        for checkpoint in self.checkpoints:
            shutil.rmtree(self.path / STAGING, ignore_errors=True)
            shutil.rmtree(checkpoint.rename(self.path / STAGING))  # so no half of one is left

    def require_replaceable(self, resume: str | bool | None, start: str | Path | None) -> None:
        if resume:
            raise InputError("Give either overwrite_output_dir or resume_from_checkpoint.")
        if start and Path(start).expanduser().resolve().is_relative_to(self.path.resolve()):
            raise InputError(f"The run starts from {start}, so it cannot overwrite {self.path}.")

    def start_over(self, record: RunRecord) -> None:
        """Put an unfinished run in place of the one here. The user's own files stay."""
        self.drop_checkpoints()
        shutil.rmtree(self.earlier_best, ignore_errors=True)
        record.save(self.record_path)
        for name in set(MODEL_FILES) - {RECORD_NAME}:
            (self.path / name).unlink(missing_ok=True)

    def has_model(self) -> bool:
        """Whether the final model is there, and none of its files is cut short."""
        optional = (path.name for path in self.path.glob("generation_config.json"))
        try:
            safe_open(self.path / SAFE_WEIGHTS_NAME, "pt")
            for name in (*CHECKPOINT_FILES, "tokenizer_config.json", *optional):
                if name.endswith(".json"):
                    read_json(self.path / name)
        except (OSError, SafetensorError, InputError):
            return False
        return True
