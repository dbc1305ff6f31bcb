"""Opening a checkpoint, with a clear error in place of a half-loaded model."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import is_protobuf_available, is_sentencepiece_available

from ..data.progress import DelayedBar, slow_work_bars_only
from ..data.text import read_json
from ..models.validation import InputError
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
SENTENCEPIECE_FILES = ("spiece.model", "sentencepiece.bpe.model")
# What a stock checkpoint may have in place of two of those.
OTHER_FORMS = {
    "model.safetensors": ("model.safetensors.index.json", "model-*.safetensors"),
    "tokenizer.json": (*SENTENCEPIECE_FILES, "vocab.json", "merges.txt"),
}
STOCK_FILES = (*chain(*OTHER_FORMS.values()), "special_tokens_map.json", "added_tokens.json")
UNFINISHED = " Its run has not finished; give the same command again."
REMEDIES = {
    "model.safetensors": " If its weights are in pytorch_model.bin, convert them: load the model "
    "and its tokenizer with from_pretrained, and call save_pretrained on both with a new folder.",
    "tokenizer.json": " A model with no fast tokenizer, such as ByT5, cannot be used. Choose "
    "another, such as google-t5/t5-small.",
}


def locate(name: str | Path) -> Path:
    """A checkpoint's folder. A Hub repository is downloaded, without its code."""
    path = Path(name).expanduser()
    if not (path.exists() or path.is_absolute() or path.parent.is_dir() or len(path.parts) != 2):
        path = _download(str(name))
    require_checkpoint(path, name)
    return path


def _download(name: str) -> Path:
    try:
        wanted = [*MODEL_FILES, *STOCK_FILES]
        return Path(snapshot_download(name, allow_patterns=wanted, tqdm_class=DelayedBar))
    except LocalEntryNotFoundError as error:
        raise InputError(
            f"{name} is no folder, and the Hub cannot be reached to download it. Check the "
            "network, or give the folder of a copy."
        ) from error
    except Exception as error:  # the client's errors share no base class across its versions
        raise InputError(f"{name} is no folder, nor a model on the Hub: {_gist(error)}") from error


@contextmanager
def _reading(name: str | Path) -> Iterator[Path]:
    folder = locate(name)
    try:
        yield folder
    except SafetensorError as error:
        raise InputError(f"The weights in {name} are damaged: {error}.") from error
    except Exception as error:  # a damaged file can fail anywhere in the libraries' readers
        raise InputError(f"Cannot load {name}: {_gist(error)}") from error


def load_config(name: str | Path) -> PreTrainedConfig:
    with _reading(name) as folder:
        return AutoConfig.from_pretrained(folder, trust_remote_code=False)


def load_tokenizer(name: str | Path) -> PreTrainedTokenizerBase:
    files = {path.name for path in locate(name).iterdir()}
    needs_converting = "tokenizer.json" not in files and files & {*SENTENCEPIECE_FILES}
    if needs_converting and not (is_sentencepiece_available() and is_protobuf_available()):
        raise InputError(
            f"{name} has only a SentencePiece tokenizer. Run: pip install sentencepiece protobuf"
        )
    with _reading(name) as folder:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(f"{name} has no fast tokenizer, which is what maps pieces to words.")
    return tokenizer


def hash_weights(name: str | Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(locate(name).glob("model*.safetensors")):
        with path.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    return digest.hexdigest()


@slow_work_bars_only()
def load_checkpoint(
    name: str | Path, device: str | None = None, config: PreTrainedConfig | None = None
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """Load a folder or a Hub repository with the installed code. Nothing in it is run."""
    config = config or load_config(name)
    auto_class = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModel
    with _reading(name) as folder:
        model, report = auto_class.from_pretrained(
            folder,
            config=config,
            trust_remote_code=False,
            use_safetensors=True,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # reported below, by name
        )
    tokenizer = load_tokenizer(name)
    for kind in ("missing", "unexpected", "mismatched"):
        if keys := sorted(
            key if isinstance(key, str) else key[0] for key in report[f"{kind}_keys"]
        ):
            raise InputError(f"The config of {name} does not fit its weights: {keys[0]} is {kind}.")
    if (limits := Path(model.name_or_path, "generation_config.json")).is_file():
        read_json(limits)  # if it is damaged, Transformers uses its defaults in silence
    try:
        return model.to(device or ("cuda" if torch.cuda.is_available() else "cpu")), tokenizer
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"Cannot use the device {device!r}: {_gist(error)}") from error


def avoid_short_cache(model: PreTrainedModel) -> None:
    """Transformers sizes a T5's cache by its encoder, which a deeper decoder would overrun."""
    config = model.config
    if getattr(config, "num_decoder_layers", 0) > getattr(config, "num_layers", 0):
        model.generation_config.use_cache = False


def _gist(error: Exception) -> str:
    lines = str(error).strip().splitlines()
    return lines[0] if lines and not isinstance(error, KeyError) else repr(error)


def require_checkpoint(path: Path, name: str | Path | None = None) -> None:
    if not path.is_dir():
        hint = " On the Hub, a model's name is as in google-t5/t5-small."
        raise InputError(f"There is no folder {path}.{hint if len(path.parts) == 1 else ''}")
    for file in CHECKPOINT_FILES:
        if not any((path / form).is_file() for form in (file, *OTHER_FORMS.get(file, ()))):
            remedy = UNFINISHED if (path / RECORD_NAME).is_file() else REMEDIES.get(file, "")
            raise InputError(f"{name or path} is not a checkpoint: it has no {file}.{remedy}")


def find_record(name: str | Path) -> RunRecord | None:
    """The record of the run that made a final or a mid-training checkpoint."""
    path = locate(name).resolve()
    for folder in (path, path.parent) if path.name.startswith("checkpoint-") else (path,):
        if (folder / RECORD_NAME).is_file():
            return RunRecord.load(folder / RECORD_NAME)
    return None
