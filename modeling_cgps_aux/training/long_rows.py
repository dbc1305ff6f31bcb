"""Keeping the cost of a very long row to that row, when batches are drawn and trained on."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from ..models.batches import split_by_length
from ..models.teacher_forcing import IGNORE

LONG = 256  # a batch of rows up to this length stays whole
OUTLIER = 10  # times the median length
# What a batch may hold to be divided. Any other is padded in a way that we do not know.
SHARED = {"loss_weights", "term_counts"}
DIVIDED = {"input_ids", "attention_mask", "labels", "aux_labels", "steps_to_keep", "grid"}


def unboosted(weights: np.ndarray, lengths: Sequence[int]) -> np.ndarray:
    """The weights, with those of outliers cut to one draw an epoch, however rare their commands."""
    is_outlier = np.asarray(lengths) > max(LONG, OUTLIER * float(np.median(lengths)))
    return np.where(is_outlier, weights.clip(max=weights[~is_outlier].mean()), weights)


def parts_of(batch: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The batch as smaller ones with less padding, or nothing if it needs no dividing."""
    if not {"attention_mask", "labels"} <= batch.keys() <= SHARED | DIVIDED:
        return []
    if max(batch["attention_mask"].shape[1], batch["labels"].shape[1]) <= LONG:
        return []
    sources, targets = _ends(batch["attention_mask"] != 0), _ends(batch["labels"] != IGNORE)
    parts = split_by_length(sources.maximum(targets).tolist(), short=LONG)

    def part(rows: list[int]) -> dict[str, Any]:
        source, target = int(sources[rows].max()), int(targets[rows].max())
        if "steps_to_keep" in batch:  # a short row's spare steps lie anywhere in its padding
            target = batch["labels"].shape[1]
        widths = {"input_ids": source, "attention_mask": source, "labels": target}
        cut: dict[str, Callable[[Any], Any]] = dict.fromkeys(SHARED, lambda value: value)
        cut["aux_labels"] = lambda aux: {name: ids[rows, :target] for name, ids in aux.items()}
        return {
            name: cut[name](value) if name in cut else value[rows, : widths.get(name)]
            for name, value in batch.items()
        }

    return list(map(part, parts)) if len(parts) > 1 else []


def _ends(is_token: Tensor) -> Tensor:
    """(B, L) -> each row's length up to its last token, and at least 1."""
    return is_token.shape[1] - is_token.flip(1).int().argmax(1)
