"""A Transformer decoder for targets that quote their command, as logical forms do.

CGPS lets an action come only from the meaning of the word that is looked at. With hundreds of
words, some seen once, this decoder takes that meaning from a lexicon in place of p. A token is
written outright, or by pointing at a word, which offers its lexicon token and its position.

It copies an unseen word by a *slot*, a reserved word of the same shape that stands for it within
the model. Training puts slots in place of known words now and then.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from .cgps_layers import PositionBias, Trace, make_norm
from .cgps_network import Decoder, DecoderLayer, Encoded, Pair, State, ToIds
from .configuration_cgps import CGPSConfig
from .processing import OpenVocabulary
from .shared import IGNORE, NEVER, dropout, module_list
from .validation import InputError

OFFERS = 2  # of each word: its lexicon token, and the token for its position
ANCHORS = 2  # how many of the positions last named the decoder keeps track of
NEAR = 4  # offsets from an anchor are told apart up to this size
FEATURES = ANCHORS * (2 * NEAR + 3)
TINY = 1e-20
POSITIONS_FACTOR = 4  # positions get a token up to this many times the longest training command

SLOTS = {shape: [f"<{shape}{n}>" for n in range(24)] for shape in ("number", "name", "word")}
SLOT_WORDS = [slot for slots in SLOTS.values() for slot in slots]
START = ""  # what stands before a command's first word


def find_lexicon(examples: Sequence[Pair]) -> dict[str, str]:
    """Each word that a token stands for, as `eat` does for "eat", "ate" and "eaten".

    Of the tokens that are in every pair with the word, it is the word itself, or else the rarest.
    No pair may have the token without one of its words, so pointing can spell every target.
    """
    pairs = [(set(example.source), set(example.target)) for example in examples]
    counts = Counter(token for _, tokens in pairs for token in tokens)
    always: dict[str, set[str]] = {}
    for words, tokens in pairs:
        for word in words:
            always[word] = always.get(word, tokens) & tokens

    lexicon = {}
    for word, tokens in sorted(always.items()):
        least = min(map(counts.__getitem__, tokens), default=0)
        rarest = [word] if word in tokens else [t for t in tokens if counts[t] == least]
        if len(rarest) == 1:
            lexicon[word] = rarest[0]
    unbacked = set().union(*(tokens - set(map(lexicon.get, words)) for words, tokens in pairs))
    return {word: token for word, token in lexicon.items() if token not in unbacked}


def find_position_tokens(examples: Sequence[Pair]) -> list[str]:
    """The token for each position from 0, if the targets' numbers may all be positions.

    They may if none is larger than its command is long, and none is ever a word of a command.
    """
    numbers = [
        (token, len(example.source))
        for example in examples
        for token in example.target
        if token.isdecimal()
    ]
    longest = max(len(example.source) for example in examples)
    positions = {str(position): position for position in range(POSITIONS_FACTOR * longest + 1)}
    fit = all(positions.get(token, length + 1) <= length for token, length in numbers)
    are_words = any(word in positions for example in examples for word in example.source)
    return list(positions) if numbers and fit and not are_words else []


def track_anchors(anchors: Tensor, named: Tensor) -> Tensor:
    """The positions last named at each step, (B, T, ANCHORS), the oldest first.

    `anchors` (B, ANCHORS) are those before the steps; `named` (B, T) is -1 where a step names none.
    """
    history = torch.cat([anchors, named], dim=1)
    is_named = history >= 0
    packed = history.gather(1, (~is_named).long().argsort(dim=1, stable=True))
    ends = is_named.cumsum(1)[:, ANCHORS:, None]  # how many have been named by each step
    recent = ends + torch.arange(-ANCHORS, 0, device=named.device)
    return packed.gather(1, recent.flatten(1)).view_as(recent)


def follow_copies(last: Tensor, offered: Tensor, positions: Tensor) -> Tensor:
    """The position of the word that each step copied, (B, T), or -1.

    Of several words that offer its token, (B, T, S), it is the next one after the last copied.
    """
    size, copied = positions.shape[1], []
    for step in offered.unbind(1):
        ahead = (positions - last[:, None] - 1).remainder(size).masked_fill(~step, size)
        distance, nearest = ahead.min(1, keepdim=True)
        copied.append(positions.gather(1, nearest).masked_fill(distance == size, -1)[:, 0])
        last = torch.where(copied[-1] < 0, last, copied[-1])
    return torch.stack(copied, dim=1)


def offset_features(anchors: Tensor, positions: Tensor) -> Tensor:
    """Where each word lies from each anchor, (B, T, S, FEATURES).

    Beside the near offsets there is a slope for each side, with which attention can find the next
    word of some kind in a command longer than any seen.
    """
    offsets = positions[:, None, :, None] - anchors[:, :, None, :]  # (B, T, S, ANCHORS)
    near = F.one_hot(offsets.clamp(-NEAR, NEAR) + NEAR, 2 * NEAR + 1)
    slopes = torch.stack([offsets, -offsets], dim=-1).clamp(min=0) / NEAR
    return torch.cat([near, slopes], dim=-1).flatten(-2)


class AnchorBias(nn.Module):
    """An attention bias over the command, by which a step asks for words at certain offsets."""

    def __init__(self, config: CGPSConfig, heads: int) -> None:
        super().__init__()
        self.norm = make_norm(config, affine=False)
        self.weights = nn.Linear(config.hidden_size, heads * FEATURES)

    def forward(self, hidden: Tensor, features: Tensor) -> Tensor:
        weights = self.weights(self.norm(hidden)).unflatten(-1, (-1, FEATURES))
        return (weights @ features.to(weights.dtype).mT).transpose(1, 2)  # (B, H, T, S)


class PointerHead(nn.Module):
    """Chooses between the tokens that it can write and the two ways of pointing, then a word."""

    written: Tensor

    def __init__(self, config: CGPSConfig, written: list[int]) -> None:
        super().__init__()
        width = config.hidden_size
        self.register_buffer("written", torch.tensor(written))
        self.output = nn.Linear(width, config.stream_sizes["action"])
        self.ways = nn.Linear(width, OFFERS)
        self.query = nn.Linear(width, OFFERS * width, bias=False)
        self.bias = AnchorBias(config, OFFERS)
        self.pad_id = config.pad_token_id

    def forward(self, hidden: Tensor, state: State) -> Tensor:
        c, offers, _, _ = state.tensors["source"]
        (features,) = state.tensors["offsets"]
        own = F.linear(hidden, self.output.weight[self.written], self.output.bias[self.written])
        choice = torch.cat([own, self.ways(hidden)], dim=-1).float().log_softmax(-1)

        query = self.query(hidden).unflatten(-1, (OFFERS, -1)).transpose(1, 2)
        scores = query @ c[:, None].mT / math.sqrt(c.shape[-1]) + self.bias(hidden, features)
        scores = scores.float().masked_fill(offers[:, :, None] == self.pad_id, NEVER)
        pointed = scores.softmax(-1) * choice[..., -OFFERS:].mT[..., None].exp()
        if (record := state.trace.attentions("head-action")) is not None:
            record.append(pointed)  # (B, OFFERS, T, S)

        # Words that offer the same token pool their shares. The first stands for them all.
        offers, shares = offers.flatten(1), pointed.transpose(1, 2).flatten(2)
        same = offers[:, :, None] == offers[:, None, :]
        pooled = ((shares @ same.to(shares.dtype)).float() + TINY).log()
        firsts = offers.masked_fill(same.tril(-1).any(-1), self.pad_id)
        values = [choice[..., :-OFFERS], pooled.masked_fill(firsts[:, None] == self.pad_id, NEVER)]
        tokens = torch.cat([self.written.expand(len(c), -1), firsts], dim=-1)
        logits = choice.new_full((*choice.shape[:2], self.output.out_features), NEVER)
        index = tokens[:, None].expand(-1, choice.shape[1], -1)
        return logits.scatter_(-1, index, torch.cat(values, dim=-1))


class PointerDecoder(Decoder, name="pointer"):
    """Reads back a token that was pointed at as its word's context, blind to which token it was."""

    settings = ("decoder_layers", "copy_unseen", "pretrained_encoder")
    lexicon: Tensor
    position_tokens: Tensor

    @classmethod
    def extra_tokens(cls, pairs: Sequence[Pair]) -> list[str]:
        return find_position_tokens(pairs)

    @classmethod
    def prepare(
        cls, pairs: Sequence[Pair], to_ids: ToIds, settings: Mapping[str, Any]
    ) -> dict[str, Any]:
        lexicon = [to_ids(list(entry)) for entry in find_lexicon(pairs).items()]
        return {"lexicon": lexicon, "position_tokens": to_ids(cls.extra_tokens(pairs))}

    def __init__(self, config: CGPSConfig) -> None:
        super().__init__(config)
        if config.heads:
            raise InputError("heads sets the transformer decoder's inputs; the pointer has none.")
        width, (actions, *aux_sizes) = config.hidden_size, config.stream_sizes.values()
        tokens, nothing = {entry[0]: entry[1] for entry in config.lexicon}, config.pad_token_id
        lexicon = [tokens.get(word, nothing) for word in range(config.vocab_size)]
        self.register_buffer("lexicon", torch.tensor(lexicon))
        self.register_buffer("position_tokens", torch.tensor([*config.position_tokens, nothing]))
        pointed = {nothing, *tokens.values(), *config.position_tokens}
        # With no positions to name, a model that practises copying anchors on the last copies.
        self.follows_copies = bool(config.slot_rates) and not config.position_tokens

        self.embeddings = module_list(
            nn.Embedding(size, width) for size in (actions, *(size + 1 for size in aux_sizes))
        )
        self.read_pointed = nn.Linear(OFFERS * (width + 1), width, bias=False)
        self.self_bias = PositionBias(config, causal=True)
        self.layers = module_list(
            DecoderLayer(config, f"L{index + 1}") for index in range(config.decoder_layers)
        )
        self.cross_biases = module_list(
            AnchorBias(config, config.num_attention_heads) for _ in self.layers
        )
        self.norm = make_norm(config)
        self.action_head = PointerHead(config, sorted(set(range(actions)) - pointed))
        self.aux_heads = module_list(nn.Linear(width, size) for size in aux_sizes)

    def start(self, encoded: Encoded, trace: Trace) -> State:
        c, positions = encoded.vectors["c"], encoded.positions
        numbers = self.position_tokens[positions.clamp(max=len(self.position_tokens) - 1)]
        offers = torch.stack([self.lexicon[encoded.ids], numbers], dim=1)  # (B, OFFERS, S)
        offers = offers.masked_fill(~encoded.mask[:, None], self.config.pad_token_id)
        tensors: dict[str, tuple[Tensor, ...]] = {
            "source": (c, offers, encoded.padding, positions + self.follows_copies),  # 0: none yet
            "anchors": (positions.new_zeros(len(c), ANCHORS),),
        }
        for layer in self.layers:
            tensors[f"{layer.name}-command"] = layer.cross_attention.memory(c, c)
        return State(tensors, trace)

    def step(self, state: State, previous: Tensor) -> State:
        seen = state.length
        state = State(dict(state.tensors), state.trace, seen + previous.shape[1])
        c, offers, padding, positions = state.tensors["source"]
        tokens = previous[..., 0, None, None]
        matches = (offers[:, None] == tokens) & (tokens != self.config.pad_token_id)

        named = (matches[:, :, 1] * (positions[:, None] + 1)).sum(-1) - 1
        if self.follows_copies:
            named = follow_copies(state.tensors["anchors"][0][:, -1], matches[:, :, 0], positions)
            matches = matches & (positions[:, None] == named[..., None])[:, :, None]
        anchors = track_anchors(state.tensors["anchors"][0], named)
        features = offset_features(anchors, positions)
        state.tensors.update(anchors=(anchors[:, -1],), offsets=(features,))

        steps = torch.arange(state.length, device=previous.device)[None]
        self_bias = self.self_bias(steps[:, seen:], steps)
        hidden = dropout(self._read(previous, matches, c), self.config.dropout, self.training)
        state.trace.add_hidden_state("decoder_hidden_states", hidden)
        for layer, bias in zip(self.layers, self.cross_biases, strict=True):
            hidden = layer(hidden, self_bias, bias(hidden, features) + padding, state)
            state.trace.add_hidden_state("decoder_hidden_states", hidden)
        state.tensors["output"] = (self.norm(hidden),)
        return state

    def _read(self, previous: Tensor, matches: Tensor, c: Tensor) -> Tensor:
        """`matches` (B, T, OFFERS, S) marks the words that offer each previous token."""
        shares = (matches / matches.sum(-1, keepdim=True).clamp(min=1)).to(c.dtype)
        # The column of ones says which kind of token it was.
        contexts = shares.flatten(1, 2) @ F.pad(c, (0, 1), value=1.0)
        pointed = self.read_pointed(contexts.view(*previous.shape[:2], -1))
        action, *aux = (table(previous[..., n]) for n, table in enumerate(self.embeddings))
        return sum(aux, torch.where(matches.flatten(2).any(-1, keepdim=True), pointed, action))

    def predict(self, state: State, column: int, current: Tensor) -> Tensor:
        (hidden,) = state.tensors["output"]
        return self.aux_heads[column - 1](hidden) if column else self.action_head(hidden, state)


def shape_of(word: str) -> str:
    if any(character.isdigit() for character in word):
        return "number"
    return "name" if word != word.lower() else "word"


def kind_of(word: str) -> str:
    return "number" if shape_of(word) == "number" else "name"


class Slots:
    def __init__(self, config: CGPSConfig) -> None:
        self.config, self.vocabulary = config, OpenVocabulary(config.vocabulary)
        known, rates = self.vocabulary.known, config.slot_rates
        self.ids = dict(zip(SLOTS, config.slots, strict=True))
        self.places = {kind: set(words) for kind, words in config.slot_places.items()}
        self.words = {word for word, index in known.items() if index >= config.first_source_id}
        self.words -= set(SLOT_WORDS)
        # Such a word may be a token by chance, as `in` may. It is not copied then.
        self.uncopied = {w for w in self.words if shape_of(w) == "word"} - {
            config.vocabulary[token][1:] for _, token in config.lexicon
        }
        # In text with no capitals, nothing marks a name but that it is copied.
        self.has_capitals = any(shape_of(word) == "name" for word in rates)

    def fill(self, input_ids: Tensor, mask: Tensor | None, practise: bool = False) -> "Slotted":
        """With `practise`, known words are hidden too."""
        if mask is not None:
            input_ids = input_ids.masked_fill(mask == 0, self.config.pad_token_id)
        commands = [self.vocabulary.words(row) for row in input_ids.tolist()]
        draws = torch.ones(input_ids.shape)
        if practise:  # half of the rows share one draw, so that a whole name is often hidden
            draws, shared = torch.rand(input_ids.shape), torch.rand(len(commands), 1)
            draws = torch.where(torch.rand_like(shared) < 0.5, shared, draws)
        slots = [self._assign(*row) for row in zip(commands, draws.tolist(), strict=True)]
        known, end = self.vocabulary.known, self.config.eos_token_id
        rows = [
            torch.tensor([*(own.get(word) or known[word] for word in words), end])
            for words, own in zip(commands, slots, strict=True)
        ]
        ids = pad_sequence(rows, True, self.config.pad_token_id).to(input_ids.device)
        return Slotted(self, ids, commands, slots)

    def strange(self, words: Sequence[str], output: Sequence[str]) -> list[str]:
        """The unseen words, but for those that stand where names or numbers do and were copied."""
        has_frame = any(word in self.words and word[0].isalpha() for word in words)
        strange = []
        for before, word in pairwise([START, *words]):
            goes_on = before != START and before not in self.words
            is_in_place = goes_on or before in self.places[kind_of(word)]
            has_shape = shape_of(word) != "word" or not self.has_capitals
            if not (
                word in self.words or (has_frame and is_in_place and has_shape and word in output)
            ):
                strange.append(word)
        return list(dict.fromkeys(strange))

    def _assign(self, words: Sequence[str], draws: Sequence[float]) -> dict[str, int]:
        free = {shape: iter(ids) for shape, ids in self.ids.items()}
        slots = {}
        for word, draw in dict(zip(words, draws, strict=False)).items():
            if word not in self.words or draw < self.config.slot_rates.get(word, 0):
                capital_tells = self.has_capitals and word != words[0]
                shape = shape_of(word if capital_tells else word.lower())
                if (slot := next(free[shape], None)) or word not in self.words:
                    slots[word] = slot or self.config.unk_token_id
        return slots


@dataclass
class Slotted:
    """A batch of commands with one id a word, (B, S)."""

    of: Slots
    ids: Tensor
    words: list[list[str]]
    slots: list[dict[str, int]]  # of each command: the id that stands for each hidden word

    def targets(self, ids: Any, aux: Mapping[str, Tensor] | None = None) -> tuple[Any, Any]:
        """Any targets (B, T), and their streams, with one step a token and in the same shape."""
        if ids is None:
            return None, aux
        config, vocabulary = self.of.config, self.of.vocabulary
        limit, rows, places = config.stream_sizes["action"], ids.tolist(), []
        for row, slots in zip(rows, self.slots, strict=True):
            starts = [place for place, index in enumerate(row) if index <= vocabulary.start_id]
            for place, word in vocabulary.words_by_start(row).items():
                is_copy = word in slots and word not in self.of.uncopied
                unseen = config.unk_token_id if row[place] >= limit else row[place]
                row[place] = slots[word] if is_copy else unseen
            places.append(starts + [-1] * (len(row) - len(starts)))
        index = torch.tensor(places, device=ids.device)

        def packed(values: Any) -> Tensor:
            values = torch.as_tensor(values, device=ids.device)
            return values.gather(1, index.clamp(min=0)).masked_fill(index < 0, IGNORE)

        return packed(rows), aux and {name: packed(aux[name]) for name in aux}

    def followed(self, follow: Mapping[str, Any]) -> Mapping[str, Any]:
        """The streams to follow, with slots among the actions."""
        if "action" not in follow:
            return follow
        ids = torch.as_tensor(follow["action"], dtype=torch.long)
        is_valid = ids.ndim == 2 and len(ids) == len(self.slots)  # or else generate says why not
        is_valid = is_valid and bool((ids < len(self.of.vocabulary.pieces)).all())
        return {**follow, "action": self.targets(ids)[0] if is_valid else ids}

    def spell(self, frames: Tensor) -> Tensor:
        """Outputs (N, steps, streams) with each slot's word back, in as many steps as it takes."""
        rows = []
        for output, row in enumerate(frames.cpu()):
            spellings = self.spellings(output * len(self.slots) // len(frames))
            pieces = [spellings.get(index, [index]) for index in row[:, 0].tolist()]
            spread = row.repeat_interleave(torch.tensor(list(map(len, pieces))), dim=0)
            spread[:, 0] = torch.tensor([index for own in pieces for index in own])
            rows.append(spread)
        return pad_sequence(rows, True, self.of.config.pad_token_id).to(frames.device)

    def spellings(self, command: int) -> dict[int, list[int]]:
        slots, unknown = self.slots[command], self.of.config.unk_token_id
        return {slots[w]: self.of.vocabulary.spell(w) for w in slots if slots[w] != unknown}

    def strange(self, command: int, output: Sequence[int]) -> list[str]:
        """The unseen words that an output did not copy as names or numbers."""
        return self.of.strange(self.words[command], self.of.vocabulary.words(output))


@dataclass
class SpellingStreamer:
    """Shows a streamer the words of one command's slots."""

    streamer: Any
    spellings: Mapping[int, list[int]]

    def put(self, ids: Tensor) -> None:
        pieces = self.spellings.get(int(ids)) if ids.numel() == 1 else None
        self.streamer.put(ids if pieces is None else torch.tensor(pieces))

    def end(self) -> None:
        self.streamer.end()
