"""A frozen pretrained text encoder that gives each word of a sentence one vector."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    MODEL_FOR_TEXT_ENCODING_MAPPING,
    AutoConfig,
    AutoModel,
    AutoModelForTextEncoding,
    AutoTokenizer,
    PreTrainedConfig,
)
from transformers.utils import logging

from .processing import windows
from .validation import InputError

CACHED_VALUES = 2**26  # 256 MB of training sentences' vectors
MAX_PIECES = 512  # a longer sentence is read in several windows
BATCH_SIZE = 64  # sentences that are encoded at once, which bounds the memory


class PretrainedWords(nn.Module):
    """Its weights and its tokenizer are saved with the model that holds it.

    Build it from `describe(name)`. Before training, and after the model around it is initialised,
    call `load_pretrained(name)`.
    """

    packed_tokenizer: Tensor

    def __init__(self, described: dict[str, Any]) -> None:
        super().__init__()
        config = AutoConfig.for_model(**described["config"])
        self.model = _auto_class(config).from_config(
            config, attn_implementation="eager", trust_remote_code=False
        )
        # Transformers cannot tie weights so deep within another model when it loads that.
        for name in self.model.all_tied_weights_keys:
            owner, _, weight = name.rpartition(".")
            untied = nn.Parameter(self.model.get_parameter(name).detach().clone())
            setattr(self.model.get_submodule(owner), weight, untied)
        self.width, self.window = config.hidden_size, described["window"]
        packed = torch.zeros(described["tokenizer_bytes"], dtype=torch.uint8)
        self.register_buffer("packed_tokenizer", packed)
        self._cache: dict[tuple[str, ...], Tensor] = {}
        self._cached_values = 0
        self.train()

    @staticmethod
    def describe(name: str) -> dict[str, Any]:
        """All that a config must hold of a Hub model or a folder, as JSON."""
        with _opening(name) as origin:
            config = AutoConfig.from_pretrained(origin, trust_remote_code=False)
            tokenizer = AutoTokenizer.from_pretrained(origin, trust_remote_code=False)
            is_encoder = _auto_class(config) is not AutoModel or not config.is_encoder_decoder
            if not (
                is_encoder
                and hasattr(config, "hidden_size")
                and len(tokenizer) > len(tokenizer.all_special_ids)
            ):
                raise ValueError("it is not a text encoder with a tokenizer")
            size = len(_pack(tokenizer))
        local = ("_name_or_path", "auto_map", "dtype", "id2label", "label2id")
        positions = getattr(config, "max_position_embeddings", MAX_PIECES) - 2  # RoBERTa skips two
        return {
            "name": Path(origin).absolute().name if Path(origin).exists() else name,
            "config": {key: value for key, value in config.to_dict().items() if key not in local},
            "window": min(positions, MAX_PIECES) if positions > 0 else MAX_PIECES,
            "tokenizer_bytes": size,
        }

    @staticmethod
    def open_tokenizer(name: str) -> Any:
        with _opening(name) as origin:
            return AutoTokenizer.from_pretrained(origin, trust_remote_code=False)

    def load_pretrained(self, name: str) -> None:
        with _opening(name) as origin, torch.random.fork_rng(devices=[]):
            model, report = _auto_class(self.model.config).from_pretrained(
                origin, trust_remote_code=False, output_loading_info=True
            )
            # A model that was saved with another head has no pooler, which is never read here.
            if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
                raise ValueError(f"its files lack {len(missing)} weights, such as {missing[0]}")
            packed = _pack(AutoTokenizer.from_pretrained(origin, trust_remote_code=False))
            self.model.load_state_dict(model.state_dict())
            self.packed_tokenizer.copy_(torch.frombuffer(bytearray(packed), dtype=torch.uint8))
        self._cache.clear()

    def train(self, mode: bool = True) -> "PretrainedWords":
        self.training = mode
        self.model.eval().requires_grad_(False)
        return self

    @cached_property
    def tokenizer(self) -> Tokenizer:
        packed = self.packed_tokenizer.cpu().numpy().tobytes()
        tokenizer = Tokenizer.from_str(zlib.decompress(packed).decode())
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.window)
        return tokenizer

    @torch.no_grad()
    def forward(self, sentences: Sequence[Sequence[str]]) -> Tensor:
        """(B, longest, width): the mean of each word's pieces, then zeros."""
        keys = list(map(tuple, sentences))
        missing = sorted(dict.fromkeys(key for key in keys if key not in self._cache), key=len)
        found: dict[tuple[str, ...], Tensor] = {}
        for start in range(0, len(missing), BATCH_SIZE):
            batch = missing[start : start + BATCH_SIZE]
            found.update(zip(batch, self._encode(batch), strict=True))
        if self.training and self._cached_values < CACHED_VALUES:
            self._cache |= found
            self._cached_values += sum(vectors.numel() for vectors in found.values())
        rows = [found[key] if key in found else self._cache[key] for key in keys]
        return pad_sequence(rows, batch_first=True).to(self.model.device, self.model.dtype)

    def _encode(self, sentences: Sequence[Sequence[str]]) -> list[Tensor]:
        """Each sentence's (words, width), on the CPU."""
        ids, owners, words = [], [], 0  # a piece's owner counts the batch's words from 1
        for sentence in sentences:
            for own, places in windows(self.tokenizer, sentence):
                ids.append(torch.tensor(own, dtype=torch.long))
                owners.append(torch.tensor([at and at + words for at in places], dtype=torch.long))
            words += len(sentence)
        mask = pad_sequence([torch.ones_like(row) for row in ids], batch_first=True)
        inputs = {"input_ids": pad_sequence(ids, batch_first=True), "attention_mask": mask}
        output = self.model(**{name: rows.to(self.model.device) for name, rows in inputs.items()})
        pieces = output[0].float().cpu().flatten(0, 1)
        owner = pad_sequence(owners, batch_first=True).flatten()
        sums = pieces.new_zeros(words + 1, self.width).index_add_(0, owner, pieces)
        means = sums / owner.bincount(minlength=words + 1).clamp(min=1)[:, None]
        return list(means[1:].split(list(map(len, sentences))))


def _auto_class(config: PreTrainedConfig) -> Any:
    """Of a model such as T5, only the encoder."""
    is_listed = type(config) in MODEL_FOR_TEXT_ENCODING_MAPPING
    return AutoModelForTextEncoding if is_listed else AutoModel


def _pack(tokenizer: Any) -> bytes:
    return zlib.compress(tokenizer.backend_tokenizer.to_str().encode())


@contextmanager
def _opening(name: str) -> Iterator[str]:
    level = logging.get_verbosity()
    logging.set_verbosity_error()  # it would list the weights of a head that is not wanted
    try:
        yield str(Path(name).expanduser()) if name.startswith("~") else name
    except Exception as error:  # the libraries' errors share no base class
        reason = (str(error).strip().splitlines() or [repr(error)])[0]
        raise InputError(f"Cannot load the pretrained encoder {name}: {reason}") from error
    finally:
        logging.set_verbosity(level)
