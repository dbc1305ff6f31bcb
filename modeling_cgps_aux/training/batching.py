"""From examples to batches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from ..data.examples import Rows, as_examples, with_progress
from ..models.errors import InputError
from ..models.teacher_forcing import IGNORE


def encode_examples(
    rows: Rows, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig | None = None
) -> list[dict[str, Any]]:
    """Features for a Trainer: `input_ids`, `labels`, `aux_labels` (name -> ids), any `grid`.

    The model's `config` is needed where a stream's values are not its ids, as with tags.
    """
    stream_ids = {
        stream["name"]: {value: index for index, value in enumerate(stream["values"])}
        for stream in getattr(config, "aux_streams", [])
        if "values" in stream
    }
    vocabulary = tokenizer.get_vocab()

    def ids(words: Sequence[str]) -> list[int]:
        try:
            return [*(vocabulary[word] for word in words), end_id]
        except KeyError as error:
            raise InputError(f"The tokenizer lacks {error}, from {' '.join(words)!r}.") from None

    def aux_ids(name: str, values: Sequence[Any]) -> Sequence[int]:
        known = stream_ids.get(name)
        if stray := [v for v in values if (v not in known if known else isinstance(v, str))]:
            raise InputError(f"The config given has no value {stray[0]!r} in the stream {name!r}.")
        return [known[value] for value in values] if known else values

    end_id = tokenizer.eos_token_id
    return [
        {
            "input_ids": ids(example.source),
            "labels": ids(example.target),
            "aux_labels": {name: aux_ids(name, values) for name, values in example.aux.items()},
            **({} if example.grid is None else {"grid": example.grid}),
        }
        for example in with_progress(as_examples(rows), "Encoding")
    ]


@dataclass
class StreamCollator:
    """Pads features into a batch. A row that lacks a stream gets -100 throughout it.

    With `with_streams=False` the batch suits a stock model, which takes no `aux_labels`.
    """

    pad_token_id: int = 0
    with_streams: bool = True

    def __call__(self, features: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        input_ids = _pad([row["input_ids"] for row in features], self.pad_token_id)
        labels = _pad([row["labels"] for row in features], IGNORE)
        batch: dict[str, Any] = {
            "input_ids": input_ids,
            "attention_mask": (input_ids != self.pad_token_id).long(),
            "labels": labels,
        }
        if "grid" in features[0]:
            batch["grid"] = torch.from_numpy(np.stack([row["grid"] for row in features]))
        if self.with_streams:
            aux = [row.get("aux_labels") or {} for row in features]
            batch["aux_labels"] = {
                name: _pad([row.get(name) or () for row in aux], IGNORE, labels.shape[1])
                for name in dict.fromkeys(name for row in aux for name in row)
            }
        return batch


def _pad(rows: Sequence[Sequence[int]], value: int, width: int | None = None) -> Tensor:
    padded = np.full((len(rows), width or max(map(len, rows))), value, dtype=np.int64)
    for index, row in enumerate(rows):
        padded[index, : len(row)] = row
    return torch.from_numpy(padded)
