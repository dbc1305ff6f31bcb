"""Uploading to the Hub."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import HfApi, get_token
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id

from ..checkpoints.loading import load_checkpoint
from ..models.errors import InputError
from .repositories import assemble_model

logger = logging.getLogger(__name__)

ADVICE: dict[int | None, str] = dict.fromkeys((401, 403), " The token needs write access to it.")
ADVICE[402] = " Status 402 means that this goes beyond the account's plan."
PAID_PLAN = (
    "A Gradio Space needs a paid Hugging Face plan. --static_space is free, and takes paper, "
    "baseline and fast models."
)


class UploadFailed(OSError):
    """The Hub refused a request or could not be reached. Nothing local has changed."""


@dataclass
class Destination:
    repo_id: str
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
            if self.private and not api.repo_info(self.repo_id, repo_type=self.repo_type).private:
                raise InputError(
                    f"{self.repo_id} exists and is public. Make it private on the Hub first."
                )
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
