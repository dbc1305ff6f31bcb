"""The CGPS model: an encoder, a decoder of several streams, and their loss.

`force` turns labels into the frames that a decoder reads and must predict. `forward` adds up a
cross-entropy for each stream and the penalties. The paper's network is in cgps_network.py.
"""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, wraps
from types import MethodType
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedModel, initialization
from transformers.utils import ModelOutput

from .cgps_chain import ChainDecoder  # noqa: F401 (importing a decoder registers it)
from .cgps_layers import SHORT_AXIS, PositionBias, Trace
from .cgps_lstm import LSTMDecoder  # noqa: F401
from .cgps_network import Decoder, Encoded, State
from .cgps_pointer import (
    PointerDecoder,  # noqa: F401
    Slots,
)
from .cgps_walker import WalkerDecoder  # noqa: F401
from .configuration_cgps import STEP_PENALTIES, CGPSConfig
from .generation_cgps import CGPSGenerationMixin
from .shared import ACTION, IGNORE, initialize_as_torch
from .validation import InputError, unknown

if TYPE_CHECKING:
    # Never run, as pipelines are slow to import; the line makes Transformers save that file too.
    from .pipeline_cgps import CGPSPipeline  # noqa: F401


@dataclass
class CGPSOutput(ModelOutput):
    """What `CGPSModel.forward` returns.

    Attributes:
        loss: The weighted sum of `loss_terms`.
        logits: Action logits, (B, T, target_vocab_size).
        aux_logits: Each auxiliary stream's logits, (B, T, values).
        loss_terms: Each stream's mean cross-entropy, and the penalties times their coefficients.
        head_attentions: Each stream's attention over the command, (B, H, T, S).
        goal_logits: Of a model that picks a cell of the grid: each cell's, (B, W, H).
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    aux_logits: dict[str, Tensor] | None = None
    loss_terms: dict[str, Tensor] | None = None
    encoder_hidden_states: tuple[Tensor, ...] | None = None
    decoder_hidden_states: tuple[Tensor, ...] | None = None
    encoder_attentions: tuple[Tensor, ...] | None = None
    decoder_attentions: tuple[Tensor, ...] | None = None
    cross_attentions: tuple[Tensor, ...] | None = None
    head_attentions: dict[str, Tensor] | None = None
    goal_logits: Tensor | None = None


class _AuxLabelsOptional:
    """Makes Trainer pass `aux_labels` on to `forward`, and not insist on it.

    Trainer keeps the columns that a model's `forward` names. But it evaluates only batches that
    have every parameter with "label" in its name, and those it reads off the model's class.
    """

    def __init__(self, forward: Callable[..., Any]) -> None:
        self.forward = forward
        self.of_class: Any = wraps(forward)(lambda *args, **kwargs: forward(*args, **kwargs))
        signature = inspect.signature(forward)
        shown = [each for each in signature.parameters.values() if each.name != "aux_labels"]
        vars(self.of_class)["__signature__"] = signature.replace(parameters=shown)

    def __get__(self, model: nn.Module | None, owner: type) -> Callable[..., Any]:
        if model is None:
            return self.of_class
        # The compiler would rebuild a bound method by its name, and so come back here for ever.
        bind = partial if torch.compiler.is_compiling() else MethodType
        return bind(self.forward, model)


class CGPSModel(PreTrainedModel, CGPSGenerationMixin):
    """A sequence-to-sequence model that predicts actions jointly with auxiliary streams."""

    config_class = CGPSConfig
    base_model_prefix = "cgps"
    _auto_class = "AutoModel"  # so that save_pretrained copies this code beside the weights
    accepts_loss_kwargs = True  # so that Trainer passes num_items_in_batch

    def __init__(self, config: CGPSConfig) -> None:
        super().__init__(config)
        decoder_class = Decoder.named(config.decoder_type)
        self.encoder = decoder_class.encoder_class(config)
        self.decoder = decoder_class(config)
        self.slots = Slots(config) if config.slots else None
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Embedding):
            initialization.normal_(module.weight, std=self.config.embedding_std)
        elif isinstance(module, PositionBias):
            initialization.copy_(module.bias, module.initial_bias())
        elif not initialize_as_torch(module):
            super()._init_weights(module)

    def get_input_embeddings(self) -> nn.Embedding:
        return self.encoder.words

    def resize_token_embeddings(
        self, new_num_tokens: int | None = None, *args: Any, **kwargs: Any
    ) -> nn.Embedding:
        if new_num_tokens not in (None, self.config.vocab_size):
            raise InputError(
                "A word's id says whether commands or targets use it, so ids cannot be appended. "
                "To add a word, train on pairs that have it: "
                "cgps train --model_name_or_path MODEL --train_file PAIRS."
            )
        return self.get_input_embeddings()

    @_AuxLabelsOptional
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        aux_labels: Mapping[str, Tensor] | None = None,
        decoder_input_ids: Tensor | None = None,
        steps_to_keep: Tensor | None = None,
        loss_weights: Mapping[str, float] | None = None,
        term_counts: Mapping[str, Tensor | int] | None = None,
        num_items_in_batch: Tensor | int | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        return_dict: bool | None = None,
        grid: Any = None,
        decoder_attention_mask: Tensor | None = None,
        **unset: None,
    ) -> CGPSOutput | tuple:
        """Score given targets with teacher forcing.

        Args:
            input_ids, attention_mask: The commands, (B, S), padded on either side.
            labels: Target ids with the end token, (B, T), padded on the right with -100.
            aux_labels: Stream name -> values, (B, T), with -100 at the end token, on padding and
                in rows that have no labels.
            decoder_input_ids: The previous actions, (B, T). By default, `labels` shifted right.
            steps_to_keep: Indices (B, K) of the only steps to compute, for a memoryless decoder.
            loss_weights: Term name -> weight in the loss; 1 where not given.
            term_counts: What to divide each term's sum by, when this batch is part of a larger
                one: `count_terms` added up over all the parts.
            num_items_in_batch: The stock Trainer's coarser form of that: the number of target
                tokens in all the parts.
            grid: For a model that reads one: whole numbers (B, W, H, factors).
            decoder_attention_mask: Not needed, as targets are padded on the right.
            unset: Other models' inputs, which wrappers such as PEFT's pass on as None.
        """
        if given := [name for name, value in unset.items() if value is not None]:
            raise InputError(f"forward cannot take {', '.join(given)}.")
        words = None
        if self.slots:
            slotted = self.slots.fill(
                input_ids, attention_mask, self.training and labels is not None
            )
            input_ids, attention_mask, words = slotted.ids, None, slotted.words
            labels, aux_labels = slotted.targets(labels, aux_labels)
            if decoder_input_ids is not None:
                decoder_input_ids = slotted.targets(decoder_input_ids)[0].clamp(min=0)
        if labels is not None:
            forced = force(self.decoder, labels, aux_labels, steps_to_keep)
        elif decoder_input_ids is not None:
            forced = force(self.decoder, torch.zeros_like(decoder_input_ids), aux_labels)
        else:
            raise InputError("forward needs labels or decoder_input_ids. To predict, use generate.")
        if decoder_input_ids is not None:
            forced.previous[..., 0] = decoder_input_ids

        trace = Trace(
            self.config.output_attentions if output_attentions is None else output_attentions,
            self.config.output_hidden_states
            if output_hidden_states is None
            else output_hidden_states,
        )
        encoded = self.encoder(input_ids, attention_mask, trace, grid, words)
        if self.training and labels is not None:
            self.encoder.teach(encoded, labels)
        state = self.decoder.step(self.decoder.start(encoded, trace), forced.previous)
        logits = {
            stream: self.decoder.predict(state, column, forced.current)
            for column, stream in enumerate(self.decoder.streams)
        }

        loss, terms = None, None
        if labels is not None:
            counts = forced.counts(self.decoder) if term_counts is None else term_counts
            if term_counts is None and not torch.compiler.is_compiling():
                self._warn_of_no_loss(labels, aux_labels or {})
            share: Tensor | float = 1.0
            if term_counts is None and num_items_in_batch is not None:
                share = (labels != IGNORE).sum() / num_items_in_batch
            sums = self._term_sums(logits, forced, encoded, state, labels)
            # A term with no items has a sum of 0, which is divided by 1.
            terms = {k: sums[k] * (share / (counts[k] + (counts[k] == 0))) for k in sums}
            weights = loss_weights or {}
            loss = torch.stack([weights.get(name, 1.0) * terms[name] for name in terms]).sum()

        records = {name: trace.get(f"head-{name}") for name in logits}
        heads = {name: record[0] for name, record in records.items() if record}
        output = CGPSOutput(
            loss=loss,
            logits=logits.pop(ACTION),
            aux_logits=logits,
            loss_terms=terms,
            encoder_hidden_states=trace.get("encoder_hidden_states"),
            decoder_hidden_states=trace.get("decoder_hidden_states"),
            encoder_attentions=trace.get("encoder_attentions"),
            decoder_attentions=trace.get("decoder_attentions"),
            cross_attentions=trace.get("cross_attentions"),
            head_attentions=heads or None,
            goal_logits=encoded.vectors.get("goal_logits"),
        )
        return output.to_tuple() if return_dict is False else output

    @torch.no_grad()
    def score(
        self,
        input_ids: Tensor,
        labels: Tensor,
        aux_labels: Mapping[str, Tensor] | None = None,
        attention_mask: Tensor | None = None,
        grid: Any = None,
    ) -> dict[str, Tensor]:
        """Each stream's log-probability of the given target at each step, (B, T).

        It is 0 where a stream has no say: on padding, and at the end for all but the one that
        decides it. The sum over streams and steps is what `generate` reports as the score.
        """
        if missing := [name for name in self.decoder.streams[1:] if name not in (aux_labels or {})]:
            raise InputError(
                f"score needs aux_labels for {', '.join(missing)}. To have the model fill them "
                'in, call generate(follow={"action": labels}).'
            )
        output = self(input_ids, attention_mask, labels, aux_labels, return_dict=True, grid=grid)
        if self.slots:
            slotted = self.slots.fill(input_ids, attention_mask)
            labels, aux_labels = slotted.targets(labels, aux_labels)
        targets = force(self.decoder, labels, aux_labels).targets
        return {
            name: -F.cross_entropy(logits.float().mT, targets[..., column], reduction="none")
            for column, (name, logits) in enumerate(
                ({ACTION: output.logits} | output.aux_logits).items()
            )
        }

    def count_terms(
        self,
        labels: Tensor,
        aux_labels: Mapping[str, Tensor] | None = None,
        steps_to_keep: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """How many tokens, steps or commands of this batch each term of the loss averages over."""
        return force(self.decoder, labels, aux_labels, steps_to_keep).counts(self.decoder)

    @property
    def stream_order(self) -> list[str]:
        """The streams in the order in which it decides them within a step."""
        return [self.decoder.streams[column] for column in self.decoder.order]

    @property
    def term_names(self) -> list[str]:
        """The names that `loss_weights` may use."""
        return [*self.decoder.streams, *self.encoder.term_names, *STEP_PENALTIES]

    @property
    def uses_all_weights(self) -> bool:
        """Only a rewired action head can leave the last layer or p out of the loss."""
        return ACTION not in self.config.heads

    def _warn_of_no_loss(self, labels: Tensor, aux_labels: Mapping[str, Tensor]) -> None:
        """In training it reads no label, as the step would have to wait for the device."""
        streams = self.decoder.streams[1:]
        if self.decoder.needs_streams and aux_labels.keys() != set(streams):
            reason = (
                f"The {self.config.decoder_type} decoder needs aux_labels for the streams "
                f"{', '.join(streams)}, and no row has them all. Use encode_examples and "
                "StreamCollator on rows with aux_NAME columns."
            )
        elif not self.training and (labels == IGNORE).all():
            reason = f"All its labels are {IGNORE}, so no stream has a target."
        else:
            return
        message = f"This batch teaches nothing, and its loss of 0.0 means nothing. {reason}"
        warnings.warn(message, stacklevel=1)

    def _term_sums(
        self,
        logits: Mapping[str, Tensor],
        forced: "Forced",
        encoded: Encoded,
        state: State,
        labels: Tensor,
    ) -> dict[str, Tensor]:
        sums = {
            name: _cross_entropy_sum(scores.float(), forced.targets[..., column])
            for column, (name, scores) in enumerate(logits.items())
        }
        steps = forced.trained_steps
        sums |= self.encoder.term_sums(encoded, labels, steps.any(1))
        for name, by_step in self.decoder.penalties(state, forced.current).items():
            sums[name] = getattr(self.config, name) * (by_step * steps).sum()
        return sums


def _cross_entropy_sum(logits: Tensor, targets: Tensor) -> Tensor:
    # On CUDA only the flat form has a deterministic kernel.
    if logits.is_cpu and logits.shape[-1] < SHORT_AXIS:
        return F.cross_entropy(logits.mT, targets, reduction="sum")  # (B, values, T)
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="sum")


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
        return counts | dict.fromkeys(STEP_PENALTIES, steps.sum())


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
