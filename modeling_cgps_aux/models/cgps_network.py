"""The encoder and the decoder of Jiang & Bansal (2021), each after the contract that it fulfils.

`CGPSEncoder` is the paper's equation 1, and `TransformerDecoder` with its `Head`s equations 2
and 3. The loss is in modeling_cgps.py, and the generate loop in generation_cgps.py. Those two
know only `Encoder` and `Decoder`, which the other cgps_ modules implement too.

A *frame* holds one step's ids of all streams: column 0 is the action, then come the auxiliary
streams in order. An auxiliary stream of n values uses id n for "no value": before the first step,
at the end, and in rows without labels.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import Field, dataclass, field, replace
from functools import cache, partial
from typing import Any, ClassVar, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .cgps_layers import (
    Attention,
    FeedForward,
    Kept,
    PositionBias,
    Trace,
    add_noise,
    is_plain,
    make_norm,
    mean_square,
)
from .configuration_cgps import CGPSConfig
from .encoder_pretrained import PretrainedWords
from .shared import ACTION, NEVER, Value, dropout, module_list, read_walker_cells
from .validation import InputError, fields_of, unknown

PRETRAINED_DROPOUT = 0.1  # on a pretrained encoder's vectors, so that no one feature decides
CACHE_GROWTH = 16  # steps of room that a full cache gains
DECODER_OPTIONS: dict[str, Field] = {}  # the settings that decoders have brought with them

ToIds = Callable[[list[str]], list[int]]


@dataclass
class Encoded:
    """A batch of commands as the decoders see it."""

    ids: Tensor  # (B, S)
    mask: Tensor  # (B, S), false on padding
    # By name. The CGPS encoder's are f, p and c, each (B, S, D), and "roles" (B, S): the row of
    # each word's functional embedding, or -1 on padding. A grid is "cells", (B, W, H, factors).
    vectors: dict[str, Tensor]
    words: list[list[str]] | None = None  # where the model has an open vocabulary

    @property
    def padding(self) -> Tensor:
        """An attention bias (B, 1, 1, S): 0 on words, -inf on padding."""
        zeros = torch.zeros_like(self.mask, dtype=self.vectors["f"].dtype)
        return zeros.masked_fill(~self.mask, -math.inf)[:, None, None]

    @property
    def positions(self) -> Tensor:
        """(B, S), counted from the first word whichever side is padded."""
        return self.mask.cumsum(1) - 1


class Encoder(nn.Module, ABC):
    settings: ClassVar[Collection[str]] = ()  # those that it reads
    reads_grid: ClassVar[bool] = False
    pretrained: Any  # its `PretrainedWords`, where the config describes any
    term_names: ClassVar[tuple[str, ...]] = ()  # its own terms of the loss, each a mean over rows

    def __init__(self, config: CGPSConfig) -> None:
        super().__init__()
        self.config = config
        if self.reads_grid and not (len(config.factors) > 1 and config.moves):
            raise InputError(f"The {config.decoder_type} decoder needs a task with grids.")
        if config.factors and not self.reads_grid:
            raise InputError(
                f"The {config.decoder_type} decoder reads no grid. Use --preset walker or lstm."
            )

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None,
        trace: Trace,
        grid: Any = None,
        words: list[list[str]] | None = None,
    ) -> Encoded:
        mask = input_ids != self.config.pad_token_id if attention_mask is None else attention_mask
        encoded = Encoded(input_ids, mask.bool(), {}, words)
        if self.reads_grid:
            cells = read_walker_cells(grid, self.config, len(input_ids))
            encoded.vectors["cells"] = cells.to(input_ids.device)
        elif grid is not None:
            raise InputError("This model reads no grid.")
        self.encode(encoded, trace)
        return encoded

    @property
    @abstractmethod
    def words(self) -> nn.Embedding: ...

    @abstractmethod
    def encode(self, encoded: Encoded, trace: Trace) -> None:
        """Add the vectors that its decoders read."""

    def teach(self, encoded: Encoded, labels: Tensor) -> None:
        """In training, replace any choice of its own by the one that the target shows."""

    def term_sums(self, encoded: Encoded, labels: Tensor, rows: Tensor) -> dict[str, Tensor]:
        """Each of `term_names`, summed over the rows (B,) that are marked."""
        return {}


class EncoderLayer(nn.Module):
    def __init__(self, config: CGPSConfig) -> None:
        super().__init__()
        self.dropout = config.dropout
        self.norm = make_norm(config)
        self.attention = Attention(config)
        self.feed_forward = FeedForward(config)

    def forward(self, hidden: Tensor, bias: Tensor, trace: Trace) -> Tensor:
        normed = self.norm(hidden)
        memory = self.attention.memory(normed, normed)
        mixed = self.attention(normed, memory, bias, trace.attentions("encoder_attentions"))
        return self.feed_forward(hidden + dropout(mixed, self.dropout, self.training))


class CGPSEncoder(Encoder):
    """Contextualises the functional embeddings only; the primitive ones pass through untouched."""

    settings = (
        *("hidden_size", "intermediate_size", "num_attention_heads", "encoder_layers", "dropout"),
        *("block_style", "position_buckets", "position_tilt", "position_decay", "word_classes"),
        *("embedding_std", "embedding_noise", "embedding_penalty", "word_dropout", "clean_every"),
    )
    term_names = ("embedding_penalty",)
    functional_ids: Tensor

    def __init__(self, config: CGPSConfig) -> None:
        super().__init__(config)
        self.functional = nn.Embedding(config.vocab_size, config.hidden_size)
        self.primitive = nn.Embedding(config.vocab_size, config.hidden_size)
        self.position_bias = PositionBias(config, tilt=config.position_tilt)
        self.layers = module_list(EncoderLayer(config) for _ in range(config.encoder_layers))
        self.norm = make_norm(config, affine=False)

        if config.pretrained_words:
            self.pretrained = PretrainedWords(config.pretrained_words)
            self.read_pretrained = nn.Linear(self.pretrained.width, config.hidden_size, bias=False)

        classes = [*config.word_classes, *config.slots]
        shared = {word: words[0] for words in classes for word in words}
        rows = [shared.get(word, word) for word in range(config.vocab_size)]
        self.register_buffer("functional_ids", torch.tensor(rows))

    @property
    def words(self) -> nn.Embedding:
        return self.functional

    def encode(self, encoded: Encoded, trace: Trace) -> None:
        input_ids = encoded.ids
        noise = self.config.embedding_noise, self.training, self.config.clean_every
        roles = self.functional_ids[input_ids]
        f = self.functional(roles)
        if self.training and self.config.word_dropout:  # a rare word's f is as good as blank
            f = f * torch.rand_like(f[..., :1]).ge_(self.config.word_dropout)
        if self.config.pretrained_words:
            f = f + self._pretrained(encoded)
        f = add_noise(f, *noise)
        p = add_noise(self.primitive(input_ids), *noise)
        encoded.vectors.update(f=f, p=p, roles=roles.masked_fill(~encoded.mask, -1))

        columns = torch.arange(input_ids.shape[1], device=input_ids.device)[None]
        bias = self.position_bias(columns, columns) + encoded.padding  # (B, H, S, S)

        hidden = dropout(f, self.config.dropout, self.training)
        for layer in self.layers:
            trace.add_hidden_state("encoder_hidden_states", hidden)
            hidden = layer(hidden, bias, trace)
        encoded.vectors["c"] = self.norm(hidden)
        trace.add_hidden_state("encoder_hidden_states", encoded.vectors["c"])

    def _pretrained(self, encoded: Encoded) -> Tensor:
        vectors = self.pretrained(encoded.words).to(self.read_pretrained.weight.dtype)
        vectors = dropout(F.normalize(vectors, dim=-1), PRETRAINED_DROPOUT, self.training)
        return F.pad(self.read_pretrained(vectors), (0, 0, 0, 1))  # nothing for the end token

    def term_sums(self, encoded: Encoded, labels: Tensor, rows: Tensor) -> dict[str, Tensor]:
        """The mean squares of f and p, summed over every token of every command."""
        f = mean_square(self.functional, self.functional_ids[encoded.ids])
        squares = (f + mean_square(self.primitive, encoded.ids)) * (encoded.mask & rows[:, None])
        return {"embedding_penalty": self.config.embedding_penalty * squares.sum()}


class Pair(Protocol):
    """An `Example`, which the code that travels with a checkpoint cannot import."""

    @property
    def source(self) -> Sequence[str]: ...
    @property
    def target(self) -> Sequence[str]: ...
    @property
    def aux(self) -> Mapping[str, Sequence[Value]]: ...


@dataclass(frozen=True)
class State:
    """What a decoder carries from step to step. Every tensor has the batch first."""

    tensors: dict[str, tuple[Tensor, ...]]
    trace: Trace
    length: int = 0  # steps read so far
    kept: Kept = field(default_factory=dict, kw_only=True)  # for all rows and steps alike

    def after(self, steps: int, **tensors: tuple[Tensor, ...]) -> "State":
        """The state so many steps on, with these tensors added or replaced."""
        return replace(self, tensors=self.tensors | tensors, length=self.length + steps)

    def select(self, rows: Tensor) -> "State":
        # A tensor that is in several groups is copied once.
        pick = cache(lambda tensor: tensor.index_select(0, rows))
        picked = {name: tuple(map(pick, group)) for name, group in self.tensors.items()}
        return replace(self, tensors=picked)


class Decoder(nn.Module, ABC):
    """Base of all decoders. `class Mine(Decoder, name="mine")` adds `decoder_type="mine"`.

    Within a step the streams are predicted in `order`. The first of them decides when the sequence
    ends, and the others are neither trained nor scored at that step.
    """

    registry: ClassVar[dict[str, type["Decoder"]]] = {}

    encoder_class: ClassVar[type[Encoder]] = CGPSEncoder
    # The settings that it reads besides its encoder's, or None for any. A run warns of the rest.
    settings: ClassVar[Collection[str] | None] = None
    # A dataclass of settings of its own. They become flags, and attributes of its config.
    options: ClassVar[type | None] = None
    # True if it can predict a stream that points at a word.
    takes_pointers: ClassVar[bool] = False
    # True if the auxiliary streams are what tells it which step it is at.
    needs_streams: ClassVar[bool] = False
    # True if a step depends on nothing but the command and the previous auxiliary ids, and the
    # auxiliary streams are decided before the action, from the command's f and c alone.
    memoryless: ClassVar[bool] = False

    def __init_subclass__(cls, name: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if name is not None:
            Decoder.registry[name] = cls
        DECODER_OPTIONS.update(fields_of(cls.options) if cls.options else {})

    @classmethod
    def named(cls, name: str) -> type["Decoder"]:
        if name not in cls.registry:
            raise unknown("decoder_type", name, cls.registry)
        return cls.registry[name]

    @classmethod
    def objection(cls, pairs: Sequence[Pair]) -> str | None:
        """Why it cannot learn from these training pairs, as in "needs ...", or None if it can."""
        if not cls.memoryless:
            return None
        only_streams = "has no memory but the auxiliary streams"
        if not (streams := max(len(pair.aux) for pair in pairs)):
            return f"{only_streams}, and there are none"
        for pair in pairs:  # it skips those that lack a stream
            states = set(zip(*pair.aux.values(), strict=True))
            if len(pair.aux) == streams and len(states) < len(pair.target):
                return f"{only_streams}, and they repeat within {' '.join(pair.source)!r}"
        return None

    @classmethod
    def extra_tokens(cls, pairs: Sequence[Pair]) -> list[str]:
        """Tokens that it may write, though no training target has them."""
        return []

    @classmethod
    def prepare(
        cls, pairs: Sequence[Pair], to_ids: ToIds, settings: Mapping[str, Any]
    ) -> dict[str, Any]:
        """What it finds in the training pairs, as fields of its config. They are saved as JSON."""
        return {}

    def __init__(self, config: CGPSConfig) -> None:
        super().__init__()
        if config.pointer_streams and not self.takes_pointers:
            raise InputError(
                f"The {config.decoder_type} decoder cannot predict {config.pointer_streams[0]!r}, "
                "which points at a word. Use --preset paper."
            )
        self.config = config
        self.streams = list(config.stream_sizes)
        self.order = list(range(len(self.streams)))  # frame columns
        aux_sizes = [size for name, size in config.stream_sizes.items() if name != ACTION]
        self.blank_frame = [config.pad_token_id, *aux_sizes]
        self.end_frame = [config.eos_token_id, *aux_sizes]

    @abstractmethod
    def start(self, encoded: Encoded, trace: Trace) -> State:
        """The state before the first step."""

    @abstractmethod
    def step(self, state: State, previous: Tensor) -> State:
        """Read the frames (B, T, streams) that come before the next T steps.

        The new state may reuse the old one's memory, so only a start state can be stepped twice.
        """

    @abstractmethod
    def predict(self, state: State, column: int, current: Tensor) -> Tensor:
        """Logits (B, T, values) of one stream at the steps last read.

        `current` holds those steps' frames, filled in for the streams earlier in `order`. After a
        single step it may hold K candidates for it, (B, K, streams); the logits are then
        (B, K, values), or (B, 1, values) if they do not depend on the candidate.
        """

    def shortcut(self, chooser: Any, start: State, encoded: Encoded) -> Any:
        """What the generate loop would find, where the decoder has a quicker way. Else None."""
        return None

    def penalty(self, state: State, current: Tensor) -> Tensor | None:
        """The decoder's own regulariser at each step, (B, T), if it has one."""
        return None

    def penalties(self, state: State, current: Tensor) -> dict[str, Tensor]:
        """Its terms of the loss at each step, by the name of the setting that scales each."""
        own = self.penalty(state, current)
        return {} if own is None else {"state_penalty": own}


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
        self.self_attention = Attention(config)
        self.cross_norm = make_norm(config)
        self.cross_attention = Attention(config)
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
        self.attention = Attention(config)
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
        "action_penalty",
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
        seen, state = state.length, state.after(previous.shape[1])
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
        state.tensors["previous-action"] = (action,)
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

    def penalties(self, state: State, current: Tensor) -> dict[str, Tensor]:
        found = super().penalties(state, current)
        # With the noise, it hides the previous action wherever the streams make that needless.
        if self.config.action_penalty:
            (action,) = state.tensors["previous-action"]
            found["action_penalty"] = action.square().mean(-1)
        return found
