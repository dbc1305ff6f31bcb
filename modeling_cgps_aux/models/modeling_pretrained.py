"""Auxiliary streams on a pretrained sequence-to-sequence model, such as T5 or BART.

Shapes: B rows, S pieces of the command, T steps, D the backbone's width, W the heads' width.
"""

import inspect
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModelForSeq2SeqLM, DynamicCache, EncoderDecoderCache, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from .cgps_chain import CounterChain, counter_heads
from .cgps_layers import Attention, FeedForward, Trace, add_noise
from .cgps_network import Decoder, Encoded, Encoder, State
from .configuration_pretrained import CGPSPretrainedConfig
from .modeling_cgps import CGPSModel
from .shared import NEVER, module_list
from .validation import InputError

SMALLEST_SCALE = 0.02  # of embeddings: Transformers' usual deviation, for a start token of zeros


def complete_config(backbone: PreTrainedModel) -> None:
    """Have its config state one start token, one end token, and the size of its vocabulary.

    The start token is the one that it trains from. T5Gemma names none, and mBART none or another.
    """
    config = backbone.config
    if isinstance(config.eos_token_id, list):
        config.eos_token_id = config.eos_token_id[0]
    if shift := getattr(backbone, "prepare_decoder_input_ids_from_labels", None):
        empty_target = torch.tensor([[config.eos_token_id]], device="cpu")
        config.decoder_start_token_id = int(shift(empty_target))
    if getattr(config, "decoder_start_token_id", None) is None:
        raise InputError(
            f"This {config.model_type} model does not say which token its outputs start with. "
            "Add decoder_start_token_id to its config.json."
        )
    # Where each side has a config of its own, resizing updates only the decoder's.
    config.vocab_size = len(backbone.get_output_embeddings().weight)
    getattr(config, "encoder", config).vocab_size = len(backbone.get_input_embeddings().weight)


class IdsOnly(Encoder):
    """Hands the ids on. The backbone is one module, so its encoder runs in `Decoder.start`."""

    @property
    def words(self) -> nn.Embedding:
        raise NotImplementedError("The backbone holds the embeddings.")

    def encode(self, encoded: Encoded, trace: Trace) -> None:
        """There is nothing to add."""


class BackboneDecoder(Decoder):
    """What all decoders around a backbone share."""

    encoder_class = IdsOnly
    config: CGPSPretrainedConfig

    def __init__(self, config: CGPSPretrainedConfig, backbone: PreTrainedModel | None) -> None:
        super().__init__(config)
        self.backbone = backbone or AutoModelForSeq2SeqLM.from_config(config.backbone_config)
        if getattr(self.backbone.config, "decoder_start_token_id", None) is None:
            complete_config(self.backbone)
        self.width = self.backbone.get_input_embeddings().weight.shape[1]
        takes = inspect.signature(self.backbone.forward).parameters
        self.cache_name = "cache" if "cache" in takes else "past_key_values"  # by the version

    def encode(self, encoded: Encoded, trace: Trace) -> dict[str, tuple[Tensor, ...]]:
        """The backbone's reading of the commands, (B, S, D), and their mask."""
        ids, mask = encoded.ids, encoded.mask
        # Pointers and absolute positions count from the first piece, so pad on the right.
        order = (~mask).long().argsort(dim=1, stable=True)
        ids, mask = ids.gather(1, order), mask.gather(1, order)
        output = self.backbone.get_encoder()(
            input_ids=ids,
            attention_mask=mask,
            output_attentions=trace.wants_attentions,
            output_hidden_states=trace.wants_hidden_states,
        )
        record(trace, encoder_attentions=output.attentions)
        record(trace, encoder_hidden_states=output.hidden_states)
        return {"command": (output.last_hidden_state, mask), "ids": (ids,)}

    def embed(self, ids: Tensor) -> Tensor:
        return self.backbone.get_decoder().get_input_embeddings()(ids)

    def start_vector(self) -> Tensor:
        """The embedding (D,) of the backbone's start token, which BART does not pad with."""
        start = self.backbone.config.decoder_start_token_id
        return self.embed(torch.tensor(start, device=self.backbone.device))

    def embedding_scale(self) -> Tensor:
        """The size of the backbone's embeddings: T5's are some hundred times BART's."""
        return self.start_vector().detach().float().square().mean().sqrt().clamp(min=SMALLEST_SCALE)

    def cache_options(self, cache: EncoderDecoderCache | None) -> dict[str, Any]:
        return {self.cache_name: cache, "use_cache": cache is not None}


def record(trace: Trace, **found: tuple[Tensor, ...] | None) -> None:
    trace.records |= {name: list(tensors) for name, tensors in found.items() if tensors}


def narrowed(linear: Any, vectors: Tensor) -> Tensor:
    """From the backbone's width to the heads', whatever the size of the vectors."""
    centred = F.layer_norm(vectors, vectors.shape[-1:])
    return linear(centred * (linear.out_features / linear.in_features) ** 0.5)


@dataclass(frozen=True)
class CachedState(State):
    cache: EncoderDecoderCache | None = None

    def select(self, rows: Tensor) -> State:
        if (cache := copy(self.cache)) is not None:
            cache.reorder_cache(rows)  # in place: only a start state, which has none, is reused
        return replace(super().select(rows), cache=cache)  # type: ignore[call-arg]


class StreamHead(nn.Module):
    """One stream's embeddings and output layer. A pointer's values are the command's pieces."""

    def __init__(self, config: CGPSPretrainedConfig, size: int, points: bool, width: int) -> None:
        super().__init__()
        narrow, self.points = config.hidden_size, points
        self.values = nn.Linear(width, narrow) if points else nn.Embedding(size + 1, narrow)
        self.widen = nn.Linear(narrow, width, bias=False)
        self.read = nn.Linear(width, narrow)
        self.mix = FeedForward(config)
        self.output = nn.Linear(narrow, narrow if points else size)

    def memory(self, command: Tensor) -> tuple[Tensor, ...]:
        """A pointer's value vectors (B, S + 1, W), of which the last stands for no value."""
        if not isinstance(self.values, nn.Linear):
            return ()
        return (F.pad(narrowed(self.values, command), (0, 0, 0, 1)),)

    def embed(self, ids: Tensor, memory: tuple[Tensor, ...]) -> Tensor:
        if not self.points:
            return self.values(ids)
        (pieces,) = memory
        return pieces.take_along_dim(ids.clamp(max=pieces.shape[1] - 1)[..., None], dim=1)

    def forward(
        self, hidden: Tensor, known: Tensor, memory: tuple[Tensor, ...], mask: Tensor
    ) -> Tensor:
        output = self.output(self.mix(narrowed(self.read, hidden) + known))
        if not self.points:
            return output
        return (output @ memory[0][:, :-1].mT).masked_fill(~mask[:, None], NEVER)


class TokensFirstDecoder(BackboneDecoder):
    """Each step reads the previous token, plus an embedding of each stream's previous value.

    The backbone's own head then writes a token, and a small head for each stream follows it.
    """

    takes_pointers = True

    def __init__(self, config: CGPSPretrainedConfig, backbone: PreTrainedModel | None) -> None:
        super().__init__(config, backbone)
        self.token = nn.Linear(self.width, config.hidden_size)
        self.heads = module_list(
            StreamHead(
                config, config.stream_sizes[name], name in config.pointer_streams, self.width
            )
            for name in self.streams[1:]
        )

    def start(self, encoded: Encoded, trace: Trace) -> State:
        tensors = self.encode(encoded, trace)
        for column, head in enumerate(self.heads, start=1):
            tensors[f"values-{column}"] = head.memory(tensors["command"][0])
        return CachedState(tensors, trace)

    def step(self, state: State, previous: Tensor) -> State:
        assert isinstance(state, CachedState)
        (command, mask), trace = state.tensors["command"], state.trace
        vectors = self.embed(previous[..., 0])  # (B, T, D)
        if not state.length:
            vectors = torch.cat([self.start_vector().expand(len(mask), 1, -1), vectors[:, 1:]], 1)
        embedding_scale = self.embedding_scale()
        for column, head in enumerate(self.heads, start=1):
            vectors = vectors + embedding_scale * head.widen(self._value(state, previous, column))

        cache = state.cache
        if cache is None and not self.training:
            cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        output = self.backbone(
            encoder_outputs=BaseModelOutput(command),
            attention_mask=mask,
            decoder_inputs_embeds=vectors.to(command.dtype),
            output_attentions=trace.wants_attentions,
            output_hidden_states=True,
            **self.cache_options(cache),
        )
        record(trace, decoder_attentions=output.decoder_attentions)
        record(trace, cross_attentions=output.cross_attentions)
        if trace.wants_hidden_states:
            record(trace, decoder_hidden_states=output.decoder_hidden_states)
        read = {"step": (output.logits, output.decoder_hidden_states[-1])}
        return CachedState(state.tensors | read, trace, state.length + previous.shape[1], cache)

    def predict(self, state: State, column: int, current: Tensor) -> Tensor:
        logits, hidden = state.tensors["step"]
        if column == 0:
            return logits
        known = narrowed(self.token, self.embed(current[..., 0]))
        for earlier in range(1, column):
            known = known + self._value(state, current, earlier)
        memory, mask = state.tensors[f"values-{column}"], state.tensors["command"][1]
        return self.heads[column - 1](hidden, known, memory, mask)

    def _value(self, state: State, frames: Tensor, column: int) -> Tensor:
        return self.heads[column - 1].embed(frames[..., column], state.tensors[f"values-{column}"])


class StreamsFirstDecoder(BackboneDecoder, CounterChain):
    """The chain decoder's heads predict the counters from the backbone's reading of the command.

    The backbone's decoder is then shown only the counters of this step and the last. As in the
    paper, its output is the query of one last attention, whose values are the command's words out
    of context, and that gives the token. No part sees how long the output has grown, so none can
    stop at the training lengths.
    """

    def __init__(self, config: CGPSPretrainedConfig, backbone: PreTrainedModel | None) -> None:
        super().__init__(config, backbone)
        self.order = [*range(1, len(self.streams)), 0]
        self.narrow = nn.ModuleDict(
            {name: nn.Linear(self.width, config.hidden_size) for name in ("c", "f", "p", "query")}
        )
        self.heads = module_list(counter_heads(config))
        self.embeddings = module_list(
            nn.Embedding(size + 1, self.width) for size in self.blank_frame[1:] * 2
        )
        self.attention = Attention(config)
        self.output = nn.Linear(config.hidden_size, len(config.target_ids))

    def start(self, encoded: Encoded, trace: Trace) -> State:
        tensors = self.encode(encoded, trace)
        (command, mask), (ids,) = tensors["command"], tensors["ids"]
        words = self.backbone.get_input_embeddings()(ids)
        seen = Encoded(ids, mask, {})
        for name, wide in {"c": command, "f": words, "p": words}.items():
            vectors = narrowed(self.narrow[name], wide)
            seen.vectors[name] = add_noise(vectors, self.config.embedding_noise, self.training)
        tensors["padding"] = (seen.padding,)
        tensors["head-action"] = self.attention.memory(seen.vectors["c"], seen.vectors["p"])
        for stream, head in zip(self.streams[1:], self.heads, strict=True):
            tensors[f"head-{stream}"] = head.memory(seen)

        # One idle step has the backbone project the command once, for all steps to attend to.
        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        self._decode(self.start_vector().expand(len(ids), 1, -1), command, mask, cache)
        layers = cache.cross_attention_cache.layers
        tensors["keys"] = tuple(layer.keys for layer in layers)
        tensors["values"] = tuple(layer.values for layer in layers)
        return State(tensors, trace)

    def predict(self, state: State, column: int, current: Tensor) -> Tensor:
        counters = self.counters(state, current)
        if column == 0:
            return self._token(state, counters)
        return self.heads[column - 1](counters, state, f"head-{self.streams[column]}")

    def _token(self, state: State, counters: Tensor) -> Tensor:
        _, rows, steps = counters.shape
        each = [table(ids) for table, ids in zip(self.embeddings, counters, strict=True)]
        vectors = add_noise(torch.stack(each).sum(0), self.config.state_noise, self.training)
        vectors = self.embedding_scale() * vectors

        def spread(name: str) -> list[Tensor]:
            """Each step is a sequence of its own: (B, ...) -> (B * T, ...)."""
            group = state.tensors[name]
            return [t[:, None].expand(-1, steps, *t.shape[1:]).flatten(0, 1) for t in group]

        cache = None  # gradient checkpointing keeps none
        if attended := list(zip(spread("keys"), spread("values"), strict=True)):
            cache = EncoderDecoderCache(DynamicCache(), DynamicCache(attended))
        command, mask = spread("command")
        hidden = self._decode(vectors.flatten(0, 1)[:, None], command, mask, cache)
        query = narrowed(self.narrow["query"], hidden).view(rows, steps, -1)
        (padding,), record = state.tensors["padding"], state.trace.attentions("head-action")
        own = self.output(self.attention(query, state.tensors["head-action"], padding, record))
        logits = own.new_full((rows, steps, self.config.vocab_size), NEVER)
        logits[..., self.config.target_ids] = own
        return logits

    def _decode(
        self, vectors: Tensor, command: Tensor, mask: Tensor, cache: EncoderDecoderCache | None
    ) -> Tensor:
        return self.backbone.get_decoder()(
            inputs_embeds=vectors.to(command.dtype),
            encoder_hidden_states=command,
            encoder_attention_mask=mask,
            **self.cache_options(cache),
        ).last_hidden_state


class CGPSPretrainedModel(CGPSModel):
    """A `CGPSModel` around a backbone, whose weights it saves with its own."""

    config_class = CGPSPretrainedConfig
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    uses_all_weights = False  # a backbone may drop layers
    decoder: BackboneDecoder

    def __init__(
        self, config: CGPSPretrainedConfig, backbone: PreTrainedModel | None = None
    ) -> None:
        """Without a `backbone`, it builds one with random weights from its config."""
        PreTrainedModel.__init__(self, config)
        self.encoder = IdsOnly(config)
        kind = StreamsFirstDecoder if config.streams_first else TokensFirstDecoder
        self.decoder = kind(config, backbone)
        self.slots = None  # subwords spell any word
        self.post_init()
        # Transformers gathers these from children only, and the backbone is a grandchild.
        self.all_tied_weights_keys = {
            f"decoder.backbone.{copy}": f"decoder.backbone.{source}"
            for copy, source in self.backbone.all_tied_weights_keys.items()
        }

    @property
    def backbone(self) -> PreTrainedModel:
        return self.decoder.backbone

    def get_input_embeddings(self) -> nn.Embedding:
        return self.backbone.get_input_embeddings()
