"""The decoder of Jiang & Bansal (2021): a Transformer with one attention head per stream."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .attention_folded import is_plain, make_attention
from .configuration_cgps import CGPSConfig
from .decoder import Decoder, State
from .encoder import Encoded
from .layers import (
    NEVER,
    FeedForward,
    PositionBias,
    Trace,
    add_noise,
    dropout,
    make_norm,
    module_list,
)

CACHE_GROWTH = 16  # steps of room that a full cache gains


def _store(buffer: Tensor, new: Tensor, end: int) -> Tensor:
    """Write the latest steps into a cache (..., room, width), so that each need not copy it all."""
    if buffer.shape[-2] < end:
        full, buffer = buffer, buffer.new_empty(*new.shape[:-2], end + CACHE_GROWTH, new.shape[-1])
        buffer[..., : full.shape[-2], :] = full
    buffer[..., end - new.shape[-2] : end, :] = new
    return buffer


def _take(vectors: Tensor, positions: Tensor) -> Tensor:
    """(B, S, D) at (B, T) -> (B, T, D). With `take_along_dim`, an export would fix the sizes."""
    return vectors.gather(1, positions[..., None].expand(-1, -1, vectors.shape[2]))


class DecoderLayer(nn.Module):
    def __init__(self, config: CGPSConfig, name: str) -> None:
        super().__init__()
        self.name = name
        self.dropout = config.dropout
        self.self_norm = make_norm(config)
        self.self_attention = make_attention(config)
        self.cross_norm = make_norm(config)
        self.cross_attention = make_attention(config)
        self.feed_forward = FeedForward(config)

    def forward(
        self, hidden: Tensor, self_bias: Tensor, cross_bias: Tensor, state: State
    ) -> Tensor:
        """Run the layer, leaving its cache and its `Int` and `Out` vectors in `state`."""
        tensors, trace = state.tensors, state.trace
        normed = self.self_norm(hidden)
        cache = self.self_attention.memory(normed, normed)
        if past := tensors.get(f"{self.name}-cache"):
            cache = tuple(_store(*pair, end=state.length) for pair in zip(past, cache, strict=True))
        tensors[f"{self.name}-cache"] = cache
        if past:
            cache = tuple(buffer[..., : state.length, :] for buffer in cache)
        record = trace.attentions("decoder_attentions")
        mixed = self.self_attention(normed, cache, self_bias, record, kept=state.kept)
        hidden = hidden + dropout(mixed, self.dropout, self.training)
        tensors[f"{self.name}-Int"] = (hidden,)

        command, record = tensors[f"{self.name}-command"], trace.attentions("cross_attentions")
        normed = self.cross_norm(hidden)
        mixed = self.cross_attention(normed, command, cross_bias, record, kept=state.kept)
        hidden = self.feed_forward(hidden + dropout(mixed, self.dropout, self.training))
        tensors[f"{self.name}-Out"] = (hidden,)
        return hidden


class Head(nn.Module):
    """Equations 2 and 3: the logits are a map of one attention's average over the command."""

    def __init__(self, config: CGPSConfig, stream: str, tied: bool) -> None:
        super().__init__()
        self.inputs = config.head_inputs(stream)
        self.size = config.stream_sizes[stream]
        self.scale = config.hidden_size**-0.5 if config.scale_logits else 1.0
        self.norm = make_norm(config)
        self.attention = make_attention(config)
        self.output = None if tied else nn.Linear(config.hidden_size, self.size)

    def memory(self, encoded: Encoded) -> tuple[Tensor, ...]:
        return self.attention.memory(*(encoded.vectors[self.inputs[r]] for r in ("key", "value")))

    def forward(self, query: Tensor, state: State, name: str, embedding: Tensor) -> Tensor:
        (bias,), record = state.tensors["cross-bias"], state.trace.attentions(name)
        memory = state.tensors[name]
        attend = partial(self.attention, self.norm(query), memory, bias, record, kept=state.kept)
        if self.output is None:
            return F.linear(attend() * self.scale, embedding[: self.size])
        if self.size < query.shape[-1] and is_plain(self.output):  # folded, its values get narrow
            return attend(then=self.output.weight * self.scale) + self.output.bias
        return self.output(attend() * self.scale)


class WordHead(nn.Module):
    """For a stream that points at a word: the logits are one attention's scores."""

    def __init__(self, config: CGPSConfig, stream: str) -> None:
        super().__init__()
        self.inputs = config.head_inputs(stream)
        self.norm = make_norm(config)
        self.query = nn.Linear(config.hidden_size, config.hidden_size, bias=False)
        self.read = nn.Linear(config.hidden_size, config.hidden_size)

    def memory(self, encoded: Encoded) -> tuple[Tensor, ...]:
        """Its keys, its values and which are words, with the words first as the stream counts."""
        columns = torch.arange(encoded.mask.shape[1], device=encoded.mask.device)
        order = torch.where(encoded.mask, columns, columns + columns[-1] + 1).argsort(dim=1)
        vectors = (encoded.vectors[self.inputs[role]] for role in ("key", "value"))
        is_word = columns < encoded.mask.sum(1)[:, None] - 1
        return *(_take(vector, order) for vector in vectors), is_word

    def embed(self, positions: Tensor, values: Tensor) -> Tensor:
        """The words pointed at, (B, T, D), and nothing for no value."""
        values = F.pad(values, (0, 0, 0, 1))
        return self.read(_take(values, positions.clamp(max=values.shape[1] - 1)))

    def forward(self, query: Tensor, state: State, name: str) -> Tensor:
        keys, _, is_word = state.tensors[name]
        scores = self.query(self.norm(query)) @ keys.mT * keys.shape[-1] ** -0.5
        scores = scores.masked_fill(~is_word[:, None], NEVER)
        if (record := state.trace.attentions(name)) is not None:
            record.append(scores.softmax(-1)[:, None])
        return scores


class TransformerDecoder(Decoder, name="transformer"):
    """Reads the sum of all streams' embeddings, and predicts the streams side by side."""

    settings = (
        "decoder_layers",
        "cross_position_bias",
        "heads",
        "tie_aux_embeddings",
        "scale_logits",
    )
    takes_pointers = True

    def __init__(self, config: CGPSConfig) -> None:
        super().__init__(config)
        pointers = config.pointer_streams
        self.embeddings = module_list(
            nn.Embedding(0 if stream in pointers else size + (column > 0), config.hidden_size)
            for column, (stream, size) in enumerate(config.stream_sizes.items())
        )
        self.self_bias = PositionBias(config, causal=True)
        self.cross_bias = PositionBias(config) if config.cross_position_bias else None
        self.layers = module_list(
            DecoderLayer(config, f"L{index + 1}") for index in range(config.decoder_layers)
        )
        self.heads: Sequence[Head | WordHead] = module_list(
            WordHead(config, stream)
            if stream in pointers
            else Head(config, stream, tied=config.tie_aux_embeddings and column > 0)
            for column, stream in enumerate(self.streams)
        )

    def start(self, encoded: Encoded, trace: Trace) -> State:
        vectors = encoded.vectors
        tensors: dict[str, tuple[Tensor, ...]] = {"source": (encoded.padding, encoded.positions)}
        for layer in self.layers:
            memory = layer.cross_attention.memory(vectors["c"], vectors["c"])
            tensors[f"{layer.name}-command"] = memory
        for stream, head in zip(self.streams, self.heads, strict=True):
            tensors[f"head-{stream}"] = head.memory(encoded)
        return State(tensors, trace)

    def step(self, state: State, previous: Tensor) -> State:
        seen = state.length
        state = replace(state, tensors=dict(state.tensors), length=seen + previous.shape[1])
        steps = torch.arange(state.length, device=previous.device)[None]
        self_bias = self.self_bias(steps[:, seen:], steps)  # (1, H, T, seen + T)
        cross_bias, positions = state.tensors["source"]
        if self.cross_bias is not None:
            cross_bias = cross_bias + self.cross_bias(steps[:, seen:], positions)  # (B, H, T, S)
        state.tensors["cross-bias"] = (cross_bias,)

        action, *aux = (
            head.embed(previous[..., column], state.tensors[f"head-{self.streams[column]}"][1])
            if isinstance(head, WordHead)
            else self.embeddings[column](previous[..., column])
            for column, head in enumerate(self.heads)
        )
        noise = self.config.embedding_noise, self.training, self.config.clean_every
        hidden = sum(aux, add_noise(action, *noise))
        hidden = dropout(hidden, self.config.dropout, self.training)
        state.trace.add_hidden_state("decoder_hidden_states", hidden)
        for layer in self.layers:
            hidden = layer(hidden, self_bias, cross_bias, state)
            state.trace.add_hidden_state("decoder_hidden_states", hidden)
        return state

    def predict(self, state: State, column: int, current: Tensor) -> Tensor:
        head, name = self.heads[column], f"head-{self.streams[column]}"
        (query,) = state.tensors[head.inputs["query"]]
        if isinstance(head, WordHead):
            return head(query, state, name)
        return head(query, state, name, self.embeddings[column].weight)
