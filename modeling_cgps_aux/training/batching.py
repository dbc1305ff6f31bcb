"""From examples to batches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from ..data.examples import Rows, as_examples, with_progress
from ..data.spelling import split_like
from ..induction import induce_templates
from ..models.configuration_tree import TreeConfig
from ..models.processing_cgps import pad, processor_for
from ..models.teacher_forcing import IGNORE
from .tree_labels import encode_trees, trees_of


def encode_examples(
    rows: Rows, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig | None = None
) -> list[dict[str, Any]]:
    """Features for a Trainer: `input_ids`, `labels`, `aux_labels` (name -> ids), any `grid`.

    The model's `config` is needed where a stream's values are not its ids, as with tags. With
    that of a tree model, `labels` are trees induced from `rows`, and a row with none is left out.
    """
    examples = split_like(tokenizer, as_examples(rows))
    if isinstance(config, TreeConfig) and examples:
        return encode_trees(trees_of(examples, induce_templates(examples)), tokenizer, config)
    processor = processor_for(tokenizer, config)
    return [
        processor.encode_pair(example.source, example.target, example.aux)
        | ({} if example.grid is None else {"grid": example.grid})
        for example in with_progress(examples, "Encoding")
    ]


@dataclass
class StreamCollator:
    """Pads features into a batch. A row that lacks a stream gets -100 throughout it.

    With `with_streams=False` the batch suits a stock model, which takes no `aux_labels`.
    """

    pad_token_id: int = 0
    with_streams: bool = True

    def __call__(self, features: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        input_ids = pad([row["input_ids"] for row in features], self.pad_token_id)
        batch: dict[str, Any] = {
            "input_ids": input_ids,
            "attention_mask": (input_ids != self.pad_token_id).long(),
        }
        if "grid" in features[0]:
            batch["grid"] = torch.from_numpy(np.stack([row["grid"] for row in features]))
        if all(row.get("labels") is None for row in features):  # commands alone
            return batch
        batch["labels"] = labels = pad([_listed(row.get("labels")) for row in features], IGNORE)
        if self.with_streams:
            aux = [row.get("aux_labels") or {} for row in features]
            batch["aux_labels"] = {
                name: pad([_listed(row.get(name)) for row in aux], IGNORE, labels.shape[1])
                for name in dict.fromkeys(name for row in aux for name in row)
            }
        return batch


def _listed(ids: Sequence[int] | None) -> Sequence[int]:
    return () if ids is None else ids
