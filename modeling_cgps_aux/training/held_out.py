"""Making held-out pairs fit for a loss, though they may hold what training never did."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from ..data.examples import Example
from ..models.configuration_cgps import ACTION
from ..models.errors import InputError
from ..models.modeling_cgps import CGPSModel
from ..models.prediction import Predictor
from ..models.teacher_forcing import IGNORE

BATCH_TOKENS = 8192  # with padding, so that one long row costs only itself


def readable(examples: Sequence[Example], predictor: Predictor) -> list[Example]:
    """The pairs that the model can read and write, with the streams that it has the values of."""
    processor, kept = predictor.processor, []
    values = {name: set(known) for name, known in processor.values.items()}
    for example in examples:
        try:
            predictor.read(example.input)
        except InputError:
            continue
        if example.target and processor.can_write(example.target):
            aux = {
                name: row
                for name, row in example.aux.items()
                if name in processor.pointers or values.get(name, set()).issuperset(row)
            }
            kept.append(replace(example, source=processor.read(example.source), aux=aux))
    return kept


def loss_batches(features: list[dict[str, Any]], most_rows: int) -> list[list[dict[str, Any]]]:
    def length(row: dict[str, Any]) -> int:
        return len(row["input_ids"]) + len(row.get("labels", ()))

    batches: list[list[dict[str, Any]]] = [[]]
    for row in sorted(features, key=length):
        if len(batches[-1]) >= min(most_rows, max(BATCH_TOKENS // length(row), 1)):
            batches.append([])
        batches[-1].append(row)
    return batches


def with_own_streams(model: CGPSModel, batch: dict[str, Any]) -> dict[str, Any]:
    """A decoder that has no loss without streams fills in those that a row lacks."""
    labels, given = batch["labels"], batch.get("aux_labels", {})
    aux = {name: given.get(name, torch.full_like(labels, IGNORE)) for name in model.stream_order}
    del aux[ACTION]
    if not model.decoder.needs_streams or all((ids[:, 0] != IGNORE).all() for ids in aux.values()):
        return batch
    output: Any = model.generate(
        **{name: batch.get(name) for name in ("input_ids", "attention_mask", "grid")},
        follow={ACTION: labels, **aux},
        max_new_tokens=labels.shape[1],
        do_sample=False,
        num_return_sequences=1,
        return_dict_in_generate=True,
    )
    return batch | {"aux_labels": {name: ids[:, 1:] for name, ids in output.aux_sequences.items()}}
