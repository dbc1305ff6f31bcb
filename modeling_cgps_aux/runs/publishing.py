"""Assembling a model's repository, and uploading it or a Space, during a run too."""

import json
import logging
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, get_token
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments
from transformers.trainer import TRAINER_STATE_NAME, TRAINING_ARGS_NAME
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR

from ..data.paths import write_json, write_text
from ..data.text import read_json, read_text
from ..models.validation import InputError
from ..training.stopping import make_loadable
from .card import MODEL_ID_LINE, MODEL_REQUIREMENTS, PACKAGE_LINE, privacy_notice
from .loading import MODEL_FILES, load_checkpoint, require_checkpoint

logger = logging.getLogger(__name__)

PACKAGE = Path(__file__).parents[1]
ADVICE: dict[int | None, str] = dict.fromkeys((401, 403), " The token needs write access to it.")
ADVICE[402] = " Status 402 means that this goes beyond the account's plan."
PAID_PLAN = (
    "A Gradio Space needs a paid Hugging Face plan. --static_space is free, and takes anchor, "
    "paper, baseline and fast models."
)


def copy_model(source: Path, destination: Path) -> None:
    """A checkpoint's weights, tokenizer, record and card, without code."""
    require_checkpoint(source)
    _copy_shareable(source, destination, MODEL_FILES)


def _copy_shareable(source: Path, destination: Path, names: Iterable[str]) -> None:
    """Less Trainer's pickled arguments and its best checkpoint's place: both name local folders."""
    destination.mkdir(parents=True, exist_ok=True)
    for name in names:
        if name != TRAINING_ARGS_NAME and (source / name).is_file():
            shutil.copyfile(source / name, destination / name)
    if (state := destination / TRAINER_STATE_NAME).is_file():
        write_json(state, read_json(state) | {"best_model_checkpoint": None})


def assemble_model(source: Path, destination: Path, repo_id: str) -> None:
    copy_model(source, destination)
    make_loadable(destination)
    shutil.copyfile(PACKAGE / "sharing/handler.py", destination / "handler.py")
    write_text(destination / "requirements.txt", "\n".join([*MODEL_REQUIREMENTS, ""]))
    if (card := destination / "README.md").is_file():
        write_text(
            card,
            read_text(card)
            .replace(PACKAGE_LINE, "")
            .replace(MODEL_ID_LINE, f"model_id = {json.dumps(repo_id)}"),
        )


class UploadFailed(OSError):
    """The Hub refused a request or could not be reached. Nothing local has changed."""


@dataclass
class Destination:
    repo_id: str
    notice: str | None  # of `privacy_notice`; a model that has one is private by default
    private: bool | None = None
    token: str | None = None
    revision: str | None = None
    sdk: str | None = None  # of a Space
    # Fills a folder with the files to upload, given the checkpoint, that folder and `repo_id`.
    assemble: Callable[[Path, Path, str], None] = assemble_model

    def __post_init__(self) -> None:
        try:
            validate_repo_id(self.repo_id)
        except HFValidationError:
            raise InputError(
                f"{self.repo_id!r} is not a repository name such as user/my-model."
            ) from None
        if self.notice:
            self.private = self.private is not False
            visibility = "private; --public overrides that" if self.private else "public, as asked"
            logger.warning("%s The upload is %s.", self.notice, visibility)

    @property
    def repo_type(self) -> str:
        return "space" if self.sdk else "model"

    def create(self) -> str:
        """Make sure that the repository exists and may be written to, and return its address."""
        if not (self.token or get_token()):
            raise InputError(
                "There is no Hugging Face token. Run `hf auth login`, or set HF_TOKEN."
            )
        with self._requests() as api:
            url = api.create_repo(
                self.repo_id,
                private=self.private,
                repo_type=self.repo_type,
                exist_ok=True,
                space_sdk=self.sdk,
            )
            self.repo_id = url.repo_id
            # create_repo succeeds on a repository that exists and that the token can only read.
            api.auth_check(self.repo_id, repo_type=self.repo_type, write=True)
            # It also leaves an existing repository as visible as it was.
            is_private = api.repo_info(self.repo_id, repo_type=self.repo_type).private
            if self.private and not is_private:
                raise InputError(
                    f"{self.repo_id} exists and is public. Make it private on the Hub, choose "
                    "another name, or give --public."
                )
            if self.private is False and is_private:
                logger.warning("%s stays private until you change that on the Hub.", self.repo_id)
            if self.revision:
                api.create_branch(
                    self.repo_id, branch=self.revision, repo_type=self.repo_type, exist_ok=True
                )
        return str(url)

    def upload(self, folder: Path, message: str, path_in_repo: str | None = None) -> None:
        with self._requests() as api:
            api.upload_folder(
                repo_id=self.repo_id,
                repo_type=self.repo_type,
                revision=self.revision,
                folder_path=folder,
                path_in_repo=path_in_repo,
                commit_message=message,
            )

    @contextmanager
    def assembled(self, checkpoint: Path) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            self.assemble(checkpoint, Path(folder), self.repo_id)
            card = Path(folder, "README.md")
            text = read_text(card) if card.is_file() else ""
            if self.notice and self.notice not in text:  # a Space's card, an old one, or none
                write_text(card, f"{text}\n{self.notice}\n")
            yield Path(folder)

    @contextmanager
    def _requests(self) -> Iterator[HfApi]:
        try:
            yield HfApi(token=self.token)
        except InputError:
            raise
        except Exception as error:  # the client's errors share no base class across its versions
            status = getattr(getattr(error, "response", None), "status_code", None)
            reason = (
                getattr(error, "server_message", None) or str(error).strip() or type(error).__name__
            )
            line = " ".join(reason.split()).rstrip(".")
            advice = ADVICE.get(status, "")
            if status == 402 and self.sdk == "gradio":
                advice += f" {PAID_PLAN}"
            raise UploadFailed(f"Could not publish to {self.repo_id}: {line}.{advice}") from error


def check_publishable(checkpoint: Path) -> None:
    load_checkpoint(checkpoint.resolve(), "cpu")  # a damaged model must not replace a good one


def publish(checkpoint: Path, destination: Destination) -> str:
    """Upload a model, or a Space with its demo, and return the address."""
    check_publishable(checkpoint)
    url = destination.create()
    with destination.assembled(checkpoint) as folder:
        destination.upload(folder, "Upload the demo" if destination.sdk else "Upload the model")
    return url


class Uploads(TrainerCallback):
    """What --push_to_hub does.

    Trainer's own uploads would send all of the run's folder, replace our card with its own, and
    put weights in the folder of a run that has not finished.
    """

    def __init__(self, settings: Mapping[str, Any], output_dir: Path) -> None:
        """Contacts the Hub, so that a missing token or permission shows before any training."""
        self.output_dir = output_dir
        self.strategy = settings.get("hub_strategy", "every_save")
        self.destination = Destination(
            settings.get("hub_model_id") or output_dir.resolve().name,
            privacy_notice(settings),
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
                with tempfile.TemporaryDirectory() as copy:
                    _copy_shareable(checkpoint, Path(copy), os.listdir(checkpoint))
                    self.destination.upload(Path(copy), message, path_in_repo=whole[self.strategy])
        except UploadFailed as error:
            logger.warning("%s Training goes on.", error)

    def finish(self) -> None:
        try:
            logger.info("Published at %s.", publish(self.output_dir, self.destination))
        except UploadFailed as error:
            to = self.destination
            flags = ["--revision", to.revision] if to.revision else []
            if to.private is not None:
                flags.append("--private" if to.private else "--public")
            retry = shlex.join(["cgps", "publish", str(self.output_dir), to.repo_id, *flags])
            raise UploadFailed(f"{error} The model is saved; to try again: {retry}") from error
