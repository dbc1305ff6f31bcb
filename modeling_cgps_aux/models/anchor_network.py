"""The network of an anchor model: one vector for each word, and the scores of one step.

A step adds a child to a node. It sees the labels of the node, of its parent and of the child
before, and the words at which the node and that child stand. So it cannot memorise depth or length.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .anchor_grammar import Grammar, name_of
from .anchor_inputs import GRAMS, SHAPES, Reader
from .anchor_search import MAX_PLACE
from .configuration_anchor import AnchorConfig
from .encoder_pretrained import PretrainedWords
from .shared import NEVER

REACH = 10  # offsets between two words that have a bias of their own; beyond it, a slope
OFFSETS = 2 * REACH + 3
RANK = 48  # of the bilinear scores between two words
SHAPE_SCALE = 3.0  # so that a capital is not drowned by the encoder, which may ignore case
LIKENESS = 6.0  # nats, at the start of training, for a word that is a label's very name


class Words(NamedTuple):
    """A batch of requests, as the steps read them."""

    vectors: Tensor  # (B, N, hidden)
    links: Tensor  # (B, N, 6 x RANK): a query and a key each for parents, siblings and span ends
    likeness: Tensor  # (B, N, labels + values): of each word to each name
    mask: Tensor  # (B, N)

    def row(self, row: int, length: int) -> "Words":
        return Words(*(part[row : row + 1, :length] for part in self))


class Steps(NamedTuple):
    """Logits of the next child's word j, where j = N is for no more children, and of its label."""

    from_parent: Tensor  # (C, N, N + 1): the parent is at word i
    from_sibling: Tensor  # (C, N, N + 1): the child before ends at word k
    labels: Tensor  # (C, N, labels): log-probabilities


class Values(NamedTuple):
    """Log-probabilities of a slot's value, given the word at which the slot stands."""

    choices: Tensor  # (C, N, values + 1): a known value, or last, a span that starts here
    ends: Tensor  # (C, N, N): where that span ends
    ways: Tensor  # (C, N, ways): how a span that ends here is read


class TunedEncoder(PretrainedWords):
    """An encoder whose upper layers train."""

    def __init__(self, described: dict[str, Any], frozen_share: float) -> None:
        self.frozen_share = frozen_share
        super().__init__(described)

    def train(self, mode: bool = True) -> "TunedEncoder":
        super().train(mode)
        layers = next(own for own in self.model.modules() if isinstance(own, nn.ModuleList))
        layers[round(self.frozen_share * len(layers)) :].requires_grad_(True).train(mode)
        return self


class AnchorNetwork(nn.Module):
    names: Tensor
    mean_piece: Tensor

    def __init__(self, config: AnchorConfig, grammar: Grammar) -> None:
        super().__init__()
        self.grammar, size = grammar, config.hidden_size
        labels, values, ways = len(grammar.labels), len(grammar.values), len(grammar.ways)
        self.pretrained = (
            TunedEncoder(config.pretrained, config.frozen_share) if config.pretrained else None
        )
        if not self.pretrained:
            self.grams, self.fixed_grams = nn.Embedding(GRAMS, size), nn.Embedding(GRAMS, RANK)
            self.fixed_grams.requires_grad_(False)
        width, fixed_width = (
            self.pretrained.width if self.pretrained else size,
            self.fixed.weight.shape[1],
        )
        self.register_buffer("names", torch.zeros(labels + values, fixed_width))
        self.register_buffer("mean_piece", torch.zeros(fixed_width))
        self.dropout = nn.Dropout(config.dropout)

        self.words = nn.Linear(width + SHAPES, size)
        self.listed = nn.Linear(2 * labels, size, bias=False)
        self.onward = nn.LSTM(size, size // 2, batch_first=True)
        self.backward = nn.LSTM(size, size - size // 2, batch_first=True)
        self.norm = nn.LayerNorm(size)
        self.links = nn.Linear(size, 6 * RANK)
        self.used = nn.Linear(size, 1)
        self.tags = nn.Linear(
            size, 2 * labels
        )  # a slot starts or goes on; the root's start is none

        # The parent, its parent, the child before and that child's value; then the child's place.
        sizes = (labels, labels, labels, values + 1, MAX_PLACE + 1)
        self.contexts = nn.ModuleList(nn.Embedding(count, size) for count in sizes)
        self.step_words = nn.Linear(size, size)
        self.step_links = nn.Linear(size, 2 * (RANK + OFFSETS))
        self.step_scores = nn.Linear(size, 3 + labels)

        self.slot = nn.Embedding(labels, size)
        self.value_words = nn.Linear(size, size)
        self.value_links = nn.Linear(size, RANK + OFFSETS)
        self.value_scores = nn.Linear(size, 1 + values + 1 + ways)
        self.likeness = nn.Parameter(torch.ones(2))

    @property
    def fixed(self) -> nn.Embedding:
        """Embeddings that never train, by which a word is likened to a name."""
        return self.pretrained.model.get_input_embeddings() if self.pretrained else self.fixed_grams

    @torch.no_grad()
    def embed_names(self, reader: Reader) -> None:
        self.mean_piece.copy_(self.fixed.weight.mean(0))
        for row, name in enumerate([*map(name_of, self.grammar.labels), *self.grammar.values]):
            if pieces := reader.name(name):
                vector = self.fixed.weight[pieces].mean(0) - self.mean_piece
                self.names[row] = F.normalize(vector, dim=0)

    @torch.no_grad()
    def take_over(self, other: "AnchorNetwork") -> None:
        """Start from another network's weights. What only this one's grammar has stays new."""
        own, theirs, weights = self._rows(), other._rows(), other.state_dict()
        for name, tensor in self.state_dict(keep_vars=True).items():
            module, source = name.rpartition(".")[0] or name, weights[name].to(tensor.device)
            if name.startswith("pretrained.") and not tensor.requires_grad:
                tensor.data = source.to(tensor.dtype)  # shared, as it is large and never changes
                continue
            if module not in own:
                tensor.copy_(source)
                continue
            places = {key: place for place, key in enumerate(theirs[module])}
            rows = [row for row, key in enumerate(own[module]) if key in places]
            if module == "listed":
                tensor, source = tensor.T, source.T
            tensor[rows] = source[[places[own[module][row]] for row in rows]]

    def _rows(self) -> dict[str, Sequence]:
        """What each row stands for, in the weights whose size follows from the grammar."""
        labels, values, ways = self.grammar.labels, self.grammar.values, self.grammar.ways
        return {
            **dict.fromkeys(("slot", "contexts.0", "contexts.1", "contexts.2"), labels),
            "names": [*labels, *values],
            **dict.fromkeys(("listed", "tags"), tuple(product(labels, range(2)))),
            "contexts.3": [None, *values],
            "step_scores": [*range(3), *labels],
            "value_scores": [0, *values, 1, *ways],
        }

    def forward(
        self, pieces: Tensor, pooling: Tensor, shapes: Tensor, listed: Tensor, lengths: Tensor
    ) -> Words:
        """The batched fields of `Inputs`, and each request's count of positions."""
        if self.pretrained:
            mask = (pooling[:, 0] > 0).long()
            encoded = self.pretrained.model(input_ids=pieces, attention_mask=mask)[0]
        else:
            encoded = self.grams(pieces)
        fixed = F.normalize(pooling @ self.fixed(pieces) - self.mean_piece, dim=-1)
        words = self.words(torch.cat([self.dropout(pooling @ encoded), SHAPE_SCALE * shapes], -1))
        words = words + self.listed(listed)  # (B, N, hidden)
        # Each row is reversed within its own length, so that padding changes nothing.
        places = torch.arange(words.shape[1], device=words.device)
        is_word = places < lengths[:, None]
        mirror = torch.where(is_word, lengths[:, None] - 1 - places, places)[..., None]
        backward = self.backward(words.gather(1, mirror.expand_as(words)))[0]
        backward = backward.gather(1, mirror.expand_as(backward))  # take_along_dim is not traceable
        words = self.dropout(self.norm(words + torch.cat([self.onward(words)[0], backward], -1)))
        return Words(words, self.links(words), (fixed @ self.names.T).relu(), is_word)

    def marks(self, words: Words) -> tuple[Tensor, Tensor]:
        """The `used` and `tags` of a `Scorer`, for each request."""
        return self.used(words.vectors)[..., 0], self.tags(words.vectors).log_softmax(-1)

    def steps(self, words: Words, rows: Tensor, contexts: Tensor, allowed: Tensor) -> Steps:
        """For C contexts, each in the request of its row. `allowed` is (C, labels)."""
        context, labels = self._context(contexts), len(self.grammar.labels)
        hidden = F.gelu(self.step_words(words.vectors)[rows] + context[:, None])  # (C, N, hidden)
        own, *stops, logits = self.step_scores(hidden).split([1, 1, 1, labels], -1)
        links, gates = words.links[rows].split(RANK, -1), self.step_links(context).chunk(2, -1)
        from_parent = _link(links[0], links[1], gates[0]) + own.mT
        from_parent = from_parent.masked_fill(~words.mask[rows, None], NEVER)
        from_sibling = _link(links[2], links[3], gates[1])
        logits = logits + LIKENESS * self.likeness[0] * words.likeness[rows, :, :labels]
        return Steps(
            torch.cat([from_parent, stops[0]], -1),
            torch.cat([from_sibling, stops[1]], -1),
            logits.masked_fill(~allowed[:, None], NEVER).log_softmax(-1),
        )

    def values(
        self, words: Words, rows: Tensor, contexts: Tensor, slots: Tensor, allowed: Tensor
    ) -> Values:
        """`allowed` is (C, values + 1 + ways)."""
        context = self._context(contexts) + self.slot(slots)
        hidden = F.gelu(self.value_words(words.vectors)[rows] + context[:, None])
        logits = self.value_scores(hidden)
        own, logits = logits[..., :1], logits[..., 1:].masked_fill(~allowed[:, None], NEVER)
        choices, ways = logits.tensor_split([len(self.grammar.values) + 1], -1)
        likeness = words.likeness[rows, :, len(self.grammar.labels) :]
        choices = choices + F.pad(LIKENESS * self.likeness[1] * likeness, (0, 1))
        queries, keys = words.links[rows, :, 4 * RANK :].chunk(2, -1)
        ends = _link(queries, keys, self.value_links(context)) + own.mT
        places = torch.arange(ends.shape[1], device=ends.device)
        is_end = words.mask[rows, None] & (places >= places[:, None])
        return Values(
            choices.log_softmax(-1),
            ends.masked_fill(~is_end, NEVER).log_softmax(-1),
            ways.log_softmax(-1),
        )

    def _context(self, contexts: Tensor) -> Tensor:
        tables: Sequence[nn.Module] = list(self.contexts)
        return torch.stack([table(contexts[:, i]) for i, table in enumerate(tables)]).sum(0)


def _link(queries: Tensor, keys: Tensor, gates: Tensor) -> Tensor:
    """(C, N, N): how well word j follows from word i, by what they are and how far apart."""
    scales, biases, slopes = gates.split([RANK, OFFSETS - 2, 2], -1)
    places = torch.arange(queries.shape[1], device=queries.device)
    offsets = places - places[:, None]
    distances = torch.stack([offsets.clamp(min=0), (-offsets).clamp(min=0)], -1) / REACH
    by_offset = biases[:, offsets.clamp(-REACH, REACH) + REACH] + (distances @ slopes.T).permute(
        2, 0, 1
    )
    return (queries * (1 + scales[:, None])) @ keys.mT / RANK + by_offset
