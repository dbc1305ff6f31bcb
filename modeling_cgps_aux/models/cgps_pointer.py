"""A Transformer decoder for targets that quote their command, as logical forms do.

CGPS lets an action come only from the meaning of the word that is looked at. With hundreds of
words, some seen once, this decoder takes that meaning from a lexicon in place of p. A token is
written outright, or by pointing at a word, which offers its lexicon token and its position.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .cgps_layers import PositionBias, Trace, make_norm
from .cgps_network import Decoder, DecoderLayer, Encoded, Pair, State, ToIds
from .configuration_cgps import CGPSConfig
from .shared import NEVER, dropout, module_list
from .validation import InputError

OFFERS = 2  # of each word: its lexicon token, and the token for its position
ANCHORS = 2  # how many of the positions last named the decoder keeps track of
NEAR = 4  # offsets from an anchor are told apart up to this size
FEATURES = ANCHORS * (2 * NEAR + 3)
TINY = 1e-20
POSITIONS_FACTOR = 4  # positions get a token up to this many times the longest training command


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
