"""How well a mission names a kind of cell (Spilsbury & Ilin 2022).

Shapes: M missions, S words, K kinds of cell, F factors, D width. No scorer knows where a cell is.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn import functional as F

FLOOR = 1e-4  # keeps a gradient for one factor while no word matches another


def cosines(rows: Tensor, columns: Tensor) -> Tensor:
    return F.normalize(rows, dim=-1) @ F.normalize(columns, dim=-1).mT


class Attributes(nn.Embedding):
    """One table for the values of all factors: ids (..., F) -> vectors (..., F, D)."""

    offsets: Tensor

    def __init__(self, sizes: list[int], width: int) -> None:
        *offsets, rows = accumulate(sizes, initial=0)
        super().__init__(rows, width)
        self.register_buffer("offsets", torch.tensor(offsets))

    def forward(self, ids: Tensor) -> Tensor:
        return super().forward(ids + self.offsets)


class Scorer(nn.Module, ABC):
    def __init__(self, words: int, sizes: list[int], width: int) -> None:
        super().__init__()
        self.sizes = sizes  # of each factor
        self.words = nn.Embedding(words, width)
        self.attributes = Attributes(sizes, width)

    @abstractmethod
    def forward(self, missions: Tensor, mask: Tensor, kinds: Tensor) -> Tensor:
        """Word ids and their mask (M, S), and attribute ids (K, F) -> logits (M, K)."""


class CosineScorer(Scorer):
    """Matches words to keys by their correlation, with no softmax and no values."""

    def __init__(self, words: int, sizes: list[int], width: int) -> None:
        super().__init__(words, sizes, width)
        self.log_scale = nn.Parameter(torch.zeros(()))
        self.shift = nn.Parameter(torch.zeros(()))

    @abstractmethod
    def keys(self, kinds: Tensor) -> Tensor:
        """(K, F) -> (K, keys of a cell, D). Each of a cell's keys must find a word."""

    @abstractmethod
    def all_keys(self) -> Tensor:
        """Every key that a cell can have, (keys, D)."""

    def correlations(self) -> Tensor:
        """Of every word with every key, (vocabulary, keys)."""
        return cosines(self.words.weight, self.all_keys())

    def forward(self, missions: Tensor, mask: Tensor, kinds: Tensor) -> Tensor:
        keys = self.keys(kinds)
        matches = cosines(self.words(missions), keys.flatten(0, 1)) * mask[..., None]
        return (
            self.log_scale.exp() * self.combine(matches.unflatten(2, keys.shape[:2])) + self.shift
        )

    def combine(self, matches: Tensor) -> Tensor:
        """Cosines (M, S, K, keys of a cell) -> scores (M, K)."""
        # The sum over words comes first, so that different words can match different factors.
        return (FLOOR + matches.relu().sum(1)).prod(-1)


class FactoredScorer(CosineScorer):
    """A key for each of a cell's attributes: their product is a soft AND."""

    def keys(self, kinds: Tensor) -> Tensor:
        return self.attributes(kinds)

    def all_keys(self) -> Tensor:
        return self.attributes.weight


class SignedScorer(FactoredScorer):
    """For a softmax over cells, under which a sum over factors is still their product.

    A factor that no word speaks of is then neutral, and a word can rank a factor's values.
    """

    def __init__(self, words: int, sizes: list[int], width: int) -> None:
        super().__init__(words, sizes, width)
        self.shift.requires_grad_(False)  # a softmax ignores it

    def combine(self, matches: Tensor) -> Tensor:
        return matches.sum((1, 3))


class PlainScorer(CosineScorer):
    """One key for the whole cell."""

    def __init__(self, words: int, sizes: list[int], width: int) -> None:
        super().__init__(words, sizes, width)
        self.join = nn.Linear(len(sizes) * width, width)

    def keys(self, kinds: Tensor) -> Tensor:
        return self.join(self.attributes(kinds).flatten(1))[:, None]

    def all_keys(self) -> Tensor:
        ids = [torch.arange(size, device=self.shift.device) for size in self.sizes]
        return self.keys(torch.cartesian_prod(*ids).view(math.prod(self.sizes), -1))[:, 0]


class TransformerScorer(Scorer):
    """The control: a Transformer in which each cell attends to the mission."""

    def __init__(self, words: int, sizes: list[int], width: int) -> None:
        super().__init__(words, sizes, width)
        layer = (width, math.gcd(width, 4), 2 * width, 0.0)  # width, heads, feed-forward, dropout
        self.encoder = nn.TransformerEncoderLayer(*layer, batch_first=True)
        self.decoder = nn.TransformerDecoderLayer(*layer, batch_first=True)
        self.output = nn.Linear(width, 1)

    def forward(self, missions: Tensor, mask: Tensor, kinds: Tensor) -> Tensor:
        words = self.encoder(self.words(missions), src_key_padding_mask=~mask)
        cells = self.attributes(kinds).sum(1).expand(len(missions), -1, -1)
        # The kinds come from a whole batch, so none may see another.
        others = ~torch.eye(len(kinds), dtype=torch.bool, device=kinds.device)
        hidden = self.decoder(cells, words, tgt_mask=others, memory_key_padding_mask=~mask)
        return self.output(hidden)[..., 0]


def score_cells(scorer: Scorer, words: Tensor, pad_id: int, cells: Tensor) -> Tensor:
    """Missions (B, S) and cells (B, W, H, F) -> logits (B, W, H).

    Each distinct mission is scored once against each distinct kind of cell.
    """
    codes = torch.zeros_like(cells[..., 0])
    for factor, size in enumerate(scorer.sizes):
        codes = codes * size + cells[..., factor]
    distinct, kind_of_cell = codes.unique(return_inverse=True)
    kinds = cells.new_empty(len(distinct), cells.shape[-1])
    kinds[kind_of_cell] = cells
    missions, mission_of_row = words.unique(dim=0, return_inverse=True)
    rows = scorer(missions, missions != pad_id, kinds).index_select(0, mission_of_row)
    return rows.gather(1, kind_of_cell.flatten(1)).view_as(codes)


SCORER_CLASSES: dict[str, Callable[[int, list[int], int], Scorer]] = {
    "plain": PlainScorer,
    "factored": FactoredScorer,
    "transformer": TransformerScorer,
}
