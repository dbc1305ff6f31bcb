"""From labels to what a decoder reads and what it must predict."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from .decoder import Decoder
from .validation import InputError, unknown

IGNORE = -100  # no label here, as everywhere in Transformers


@dataclass
class Forced:
    """Gold frames, each (B, T, streams)."""

    previous: Tensor
    current: Tensor
    targets: Tensor  # `current`, with IGNORE wherever a stream is not trained

    @property
    def trained_steps(self) -> Tensor:
        return (self.targets != IGNORE).any(-1)

    def counts(self, decoder: Decoder) -> dict[str, Tensor]:
        """How many items each term of the loss averages over."""
        labelled = (self.targets != IGNORE).sum((0, 1))
        counts = dict(zip(decoder.streams, labelled, strict=True))
        steps = self.trained_steps
        counts |= dict.fromkeys(decoder.encoder_class.term_names, steps.any(1).sum())
        return counts | {"state_penalty": steps.sum()}


def force(
    decoder: Decoder,
    labels: Tensor,
    aux_labels: Mapping[str, Tensor] | None,
    steps_to_keep: Tensor | None = None,
) -> Forced:
    """Build the frames. A missing auxiliary label is read as "no value" and is not trained."""
    gold = torch.stack([labels, *_aux_columns(decoder, labels, aux_labels or {})], dim=-1)
    blank, end = gold.new_tensor(decoder.blank_frame), gold.new_tensor(decoder.end_frame)
    ends = (labels == decoder.config.eos_token_id)[..., None]  # (B, T, 1)
    known = (gold != IGNORE) & (labels != IGNORE)[..., None]

    current = torch.where(ends, end, torch.where(known, gold, blank))
    previous = torch.cat([blank.expand(len(gold), 1, -1), current[:, :-1]], dim=1)

    decides_end = torch.arange(len(blank), device=gold.device) == decoder.order[0]
    trained = torch.where(ends, decides_end, known)
    if decoder.needs_streams:
        # With a counter missing, such a decoder cannot know which step it is at.
        complete = (known | ends | ~known[..., :1]).flatten(1).all(1)
        trained = trained & complete[:, None, None]
    frames = [previous, current, current.masked_fill(~trained, IGNORE)]

    if steps_to_keep is not None:
        if not decoder.memoryless:
            raise InputError("Only a memoryless decoder, such as the chain, can skip steps.")
        index = steps_to_keep[..., None].expand(-1, -1, len(blank))
        frames = [tensor.gather(1, index) for tensor in frames]
    return Forced(*frames)


def _aux_columns(decoder: Decoder, labels: Tensor, given: Mapping[str, Tensor]) -> list[Tensor]:
    names = decoder.streams[1:]
    for name, ids in given.items():
        if name not in names:
            raise unknown("stream in aux_labels", name, names)
        if ids.shape != labels.shape:
            raise InputError(
                f"aux_labels[{name!r}] has shape {tuple(ids.shape)}, but labels has "
                f"{tuple(labels.shape)}. Pad both alike, with {IGNORE} at the end token."
            )
    return [given[name] if name in given else torch.full_like(labels, IGNORE) for name in names]
