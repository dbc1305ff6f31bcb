"""A second opinion on a tree: how often the whole command calls for each token of its output.

It is a ridge regression, so that each word adds its share however long the command is. It needs no
alignment, and so can split one token between words, as between "runs" and "through".
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from .configuration_tree import TreeConfig
from .tree_counts import Counts, shape_of
from .tree_templates import Template

Pairs = Sequence[tuple[Sequence[str], Sequence[str]]]

MAX_CUES, MAX_COUNTED = 4000, 400
RIDGE = 1.0
PREFIX = 4  # the letters of a word that are a cue by themselves
VECTOR_WEIGHT = 3.0
PAIR_WEIGHT = 0.4  # of two tokens in a row, against one token
LEAST_VARIANCE = 0.002
OPEN = "@"  # any word of the lexicon, and any token that is a word's own


class Tally(nn.Module):
    weights: Tensor  # (cues + the width of the pretrained vectors, counted + 1)
    whitening: Tensor  # (counted + 1, counted + 1): it makes the errors on training pairs alike

    def __init__(self, config: TreeConfig, counts: Counts, vector_width: int) -> None:
        super().__init__()
        self.counts = counts
        self.cues = {cue: index for index, cue in enumerate(config.cues)}
        self.counted = {token: index for index, token in enumerate(config.counted)}
        size = len(self.counted) + 1  # the last is for all others
        self.register_buffer("weights", torch.zeros(len(self.cues) + vector_width, size))
        self.register_buffer("whitening", torch.zeros(size, size))

    @staticmethod
    def config_fields(counts: Counts, pairs: Pairs) -> dict[str, list[str]]:
        cues = Counter(cue for command, _ in pairs for cue in _cues(counts, command))
        counted = Counter(token for _, output in pairs for token in _counted(counts, output))
        return {
            "cues": [cue for cue, _ in cues.most_common(MAX_CUES)],
            "counted": [token for token, _ in counted.most_common(MAX_COUNTED)],
        }

    def fit(self, pairs: Pairs, vectors: Tensor | None) -> None:
        commands, outputs = zip(*pairs, strict=True)
        inputs, tallies = self._inputs(commands, vectors).double(), self.of(outputs).double()
        inverse = torch.linalg.inv(inputs @ inputs.T + RIDGE * torch.eye(len(pairs)))
        errors = inverse @ tallies / inverse.diag()[:, None]  # each with its own pair left out
        covariance = errors.T @ errors / len(pairs)
        variances = covariance.diag()
        floor = max(
            float(variances.square().sum() / variances.sum().clamp(min=1e-9)), LEAST_VARIANCE
        )
        precision = torch.linalg.inv(covariance + floor * torch.eye(len(covariance)))
        self.weights.copy_(inputs.T @ inverse @ tallies)
        self.whitening.copy_(torch.linalg.cholesky(precision))

    def forward(self, commands: Sequence[Sequence[str]], vectors: Tensor | None) -> Tensor:
        """The tally that each command calls for, (B, counted + 1)."""
        return self._inputs(commands, vectors).to(self.weights) @ self.weights

    def of(self, outputs: Sequence[Sequence[str]]) -> Tensor:
        other, rows = len(self.counted), [list(_counted(self.counts, o)) for o in outputs]
        indices = ([self.counted.get(token, other) for token in row] for row in rows)
        scale = [PAIR_WEIGHT if " " in token else 1.0 for token in (*self.counted, " ")]
        return _bags(indices, other + 1) * torch.tensor(scale)

    def distances(self, called_for: Tensor, outputs: Sequence[Sequence[str]]) -> list[float]:
        errors = self.of(outputs).to(self.whitening) - called_for
        return (errors @ self.whitening).square().sum(1).tolist()

    def appeal(self, called_for: Tensor, templates: Sequence[Template]) -> Tensor:
        """(B, templates): up to a half for each token that is called for, and as much against."""
        tokens = ([item for item in t.items if isinstance(item, str)] for t in templates)
        is_single = torch.tensor([" " not in token for token in (*self.counted, " ")])
        return (called_for.clamp(0, 1) - 0.5) @ (self.of(list(tokens)) * is_single).to(called_for).T

    def _inputs(self, commands: Sequence[Sequence[str]], vectors: Tensor | None) -> Tensor:
        """`vectors` (B, N, width) are those of the pretrained encoder, and 0 for padding."""
        cues = (
            [self.cues[c] for c in _cues(self.counts, row) if c in self.cues] for row in commands
        )
        bags = _bags(cues, len(self.cues))
        if vectors is None:
            return bags
        sums = nn.functional.normalize(vectors.float(), dim=-1).sum(1).cpu()
        return torch.cat([bags, VECTOR_WEIGHT * sums], dim=1)


def _cues(counts: Counts, command: Sequence[str]) -> Iterator[str]:
    words = [OPEN if counts.is_open(word) else word.casefold() for word in command]
    yield from (word.casefold() for word in command)
    yield from (f"{word[:PREFIX]}-" for word in words)
    yield from map(" ".join, pairwise(["", *words, ""]))


def _counted(counts: Counts, output: Sequence[str]) -> list[str]:
    tokens = [t if t in counts.spelled else OPEN for t in output if shape_of(t) < 3]
    return [*tokens, *map(" ".join, pairwise(tokens))]


def _bags(rows: Iterable[list[int]], size: int) -> Tensor:
    return torch.tensor(
        np.array([np.bincount(np.array(row, int), minlength=size) for row in rows])
    ).float()
