"""Filling in the streams of unlabelled pairs, with a model that has learned from labelled ones."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

import torch
from tqdm.auto import tqdm
from transformers import PreTrainedTokenizerBase

from ...data.examples import Example
from ...models.configuration_cgps import ACTION, Value
from ...models.modeling_cgps import CGPSModel
from ...training.batching import StreamCollator, encode_examples

Streams = dict[str, list[Value]]

BEAMS = (1, 16)  # the wider search is for the pairs that the narrower one leaves
BATCH_BEAMS = 1024


def fill_streams(
    model: CGPSModel, tokenizer: PreTrainedTokenizerBase, examples: Sequence[Example]
) -> dict[int, Streams]:
    """Row -> the most probable streams that emit its gold actions and end, for unlabelled rows.

    Any target can be forced out of a model, so a path counts only if the model would emit those
    actions along it by itself, and each stream moves only as it does in some labelled row.
    """
    known_moves = {move for example in examples for move in _moves(example.aux)}
    names = set(model.decoder.streams[1:])
    filled: dict[int, Streams] = {}
    model.eval()
    for beams in BEAMS:
        left = [row for row, pair in enumerate(examples) if pair.aux.keys() < names]
        left = [row for row in left if row not in filled]
        left.sort(key=lambda row: len(examples[row].target))
        size = BATCH_BEAMS // beams
        for start in tqdm(range(0, len(left), size), "Filling in labels", leave=False, delay=2):
            rows = left[start : start + size]
            paths = _best_paths(model, tokenizer, [examples[row] for row in rows], beams)
            for row, streams in zip(rows, paths, strict=True):
                if streams and known_moves.issuperset(_moves(streams)):
                    filled[row] = streams
    return filled


def _moves(streams: Mapping[str, Sequence[Value]]) -> Iterator[tuple[str, Value, Value | None]]:
    """Each stream's steps from one value to the next, and from its last value to the end."""
    for name, values in streams.items():
        for before, after in zip_longest(values, values[1:]):
            yield name, before, after


@torch.no_grad()
def _best_paths(
    model: CGPSModel, tokenizer: PreTrainedTokenizerBase, examples: list[Example], beams: int
) -> Iterator[Streams | None]:
    features = encode_examples(examples, tokenizer, model.config)
    batch, values = StreamCollator(model.config.pad_token_id)(features), model.config.stream_values
    commands, labels = (batch[name].to(model.device) for name in ("input_ids", "labels"))
    found = model.generate(
        commands,
        follow={ACTION: labels},
        num_beams=beams,
        length_penalty=0.0,
        max_new_tokens=labels.shape[1],
        return_dict_in_generate=True,
    )
    assert not isinstance(found, torch.Tensor) and found.aux_sequences is not None
    paths = {name: ids[:, 1:] for name, ids in found.aux_sequences.items()}
    emitted = model(commands, labels=labels, aux_labels=paths).logits.argmax(-1) == labels
    for row, example in enumerate(examples):
        steps = len(example.target)
        streams = {
            name: [values[name][i] for i in ids[row, :steps].tolist()]
            for name, ids in paths.items()
        }
        yield streams if emitted[row, :steps].all() else None
