"""Opening a checkpoint, with a clear error in place of a half-loaded model."""

from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from ..models.errors import InputError
from .progress_bars import slow_work_bars_only
from .record import RECORD_NAME, RunRecord

CHECKPOINT_FILES = ("config.json", "model.safetensors", "tokenizer.json")
# All that is passed on with a model, so that optimiser state and stray files never are.
MODEL_FILES = (
    *CHECKPOINT_FILES,
    "tokenizer_config.json",
    "generation_config.json",
    "all_results.json",
    "trainer_state.json",
    RECORD_NAME,
    "README.md",
)


def locate(name: str | Path) -> Path:
    """A checkpoint's folder. A Hub repository is downloaded, without its code."""
    path = Path(name).expanduser()
    if not (path.exists() or path.is_absolute() or path.parent.is_dir() or len(path.parts) != 2):
        try:
            path = Path(snapshot_download(str(name), allow_patterns=list(MODEL_FILES)))
        except Exception as error:  # the client's errors share no base class across its versions
            raise InputError(
                f"{name} is no folder, nor a model on the Hub: {_gist(error)}"
            ) from error
    require_checkpoint(path)
    return path


@slow_work_bars_only()
def load_checkpoint(
    name: str | Path, device: str | None = None
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """Load a folder or a Hub repository with the installed code. Nothing in it is run."""
    folder = locate(name)
    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        auto_class = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModel
        model, report = auto_class.from_pretrained(
            folder,
            trust_remote_code=False,
            use_safetensors=True,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # reported below, by name
        )
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except SafetensorError as error:
        raise InputError(f"The weights in {name} are damaged: {error}.") from error
    except Exception as error:  # a damaged file can fail anywhere in the libraries' readers
        raise InputError(f"Cannot load {name}: {_gist(error)}") from error
    for kind in ("missing", "unexpected", "mismatched"):
        if keys := sorted(
            key if isinstance(key, str) else key[0] for key in report[f"{kind}_keys"]
        ):
            raise InputError(f"The config of {name} does not fit its weights: {keys[0]} is {kind}.")
    try:
        return model.to(device or ("cuda" if torch.cuda.is_available() else "cpu")), tokenizer
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"Cannot use the device {device!r}: {_gist(error)}") from error


def _gist(error: Exception) -> str:
    lines = str(error).strip().splitlines()
    return lines[0] if lines and not isinstance(error, KeyError) else repr(error)


def require_checkpoint(path: Path) -> None:
    if not path.is_dir():
        raise InputError(f"There is no folder {path}.")
    if missing := [name for name in CHECKPOINT_FILES if not (path / name).is_file()]:
        hint = (
            " Its run has not finished; give the same command again."
            if (path / RECORD_NAME).is_file()
            else ""
        )
        raise InputError(f"{path} is not a checkpoint: it has no {missing[0]}.{hint}")


def find_record(name: str | Path) -> RunRecord | None:
    """The record of the run that made a final or a mid-training checkpoint."""
    path = locate(name).resolve()
    for folder in (path, path.parent) if path.name.startswith("checkpoint-") else (path,):
        if (folder / RECORD_NAME).is_file():
            return RunRecord.load(folder / RECORD_NAME)
    return None
