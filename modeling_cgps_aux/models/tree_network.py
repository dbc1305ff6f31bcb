"""The network of a tree model: it sees a few words on either side, and so cannot memorise depth.

Shapes: B commands, N words, D width, C cores, W wrappers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .configuration_tree import TreeConfig
from .encoder_pretrained import PretrainedWords
from .shared import NEVER, dropout, module_list
from .tree_counts import SHAPES, Counts
from .tree_tally import Tally

RARE = 20  # a word with so many uses trains as unseen half as often as the rarest
NEAR = 5  # a hole tells offsets apart up to this size
LIKE_CORE = 2.0  # counts that a word's wrappers borrow from those of its core


class Read(NamedTuple):
    hidden: Tensor  # (B, N, D)
    mask: Tensor  # (B, N)
    cores: Tensor  # each word's chances by the counts, (B, N, C + 1)
    wrappers: Tensor  # each word's counts, (B, N, W)
    tally: Tensor  # what the command calls for, (B, counted + 1)


class TreeNetwork(nn.Module):
    core_wrappers: Tensor
    unseen: Tensor
    usual_holes: Tensor

    def __init__(
        self, config: TreeConfig, counts: Counts, pretrained: PretrainedWords | None
    ) -> None:
        super().__init__()
        self.config, self.counts, width = config, counts, config.hidden_size
        cores, holes = len(counts.cores) + 1, counts.hole_count + 1  # with nothing, and the root
        self.words = nn.Embedding(len(counts.numbers) + 1, width)
        self.shapes = nn.Embedding(SHAPES + 1, width)  # and the edge of the command
        self.classes = nn.Embedding(cores, width)
        self.pretrained = pretrained
        self.project = nn.Linear(pretrained.width, width) if pretrained else None
        layers = range(config.encoder_layers)
        self.convolutions = module_list(nn.Linear(3 * width, width) for _ in layers)
        self.norms = module_list(nn.LayerNorm(width) for _ in layers)
        self.norm = nn.LayerNorm(width)

        self.core_head = nn.Linear(width, cores)
        self.wrapper_head = nn.Linear(width, len(counts.wrappers))
        self.cores, self.holes = nn.Embedding(cores, width), nn.Embedding(holes, width)
        self.parent, self.query, self.key = (nn.Linear(width, width) for _ in range(3))
        self.offsets = nn.Embedding(holes + 1, 2 * NEAR + 1)  # the last row is for all holes
        self.tally = (
            Tally(config, counts, pretrained.width if pretrained else 0) if config.cues else None
        )
        self.role_head = nn.Linear(width, holes)
        self.register_buffer("usual_holes", torch.tensor(counts.usual_holes))
        self.register_buffer("core_wrappers", torch.tensor(counts.core_wrappers))
        self.register_buffer("unseen", torch.tensor(counts.unseen))

    def forward(self, commands: Sequence[Sequence[str]]) -> Read:
        size, device = max(map(len, commands)), self.unseen.device
        edge = self.counts.word("")._replace(shape=SHAPES)
        words = [
            w
            for row in commands
            for w in (*map(self.counts.word, row), *[edge] * (size - len(row)))
        ]
        numbers, shapes, uses, cores, wrappers = (
            torch.from_numpy(np.array(column)).unflatten(0, (-1, size)).to(device)
            for column in zip(*words, strict=True)
        )
        mask = shapes < SHAPES
        if self.training:
            chance = self.config.word_dropout * RARE / (RARE + uses)
            unseen = (torch.rand(mask.shape, device=device) < chance) & mask
            numbers, wrappers = numbers * ~unseen, wrappers * ~unseen[..., None]
            cores = torch.where(unseen[..., None], self.unseen[shapes * mask].float(), cores)

        # A word's class is the mix of templates that it writes.
        hidden = (
            self.words(numbers)
            + self.shapes(shapes)
            + cores.to(self.classes.weight) @ self.classes.weight
        )
        vectors = self.pretrained(commands) if self.pretrained else None
        if vectors is not None and self.project is not None:
            hidden = hidden + self.project(self._drop(vectors.to(hidden)))
        hidden = self._drop(hidden)
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            padded = F.pad(norm(hidden) * mask[..., None], (0, 0, 1, 1))
            window = torch.cat([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]], dim=-1)
            hidden = hidden + self._drop(convolution(window).relu())
        tally = (
            self.tally(commands, vectors) if self.tally and not self.training else hidden[:, 0, :0]
        )
        return Read(self.norm(hidden), mask, cores, wrappers, tally)

    def core_log_probs(self, read: Read) -> Tensor:
        """(B, N, C + 1). The network learns what the counts leave open."""
        return (self.core_head(read.hidden).float() + read.cores.log()).log_softmax(-1)

    def wrapper_chances(self, read: Read, cores: Tensor) -> Tensor:
        """By the counts, for some cores of each word: (B, N, K) -> (B, N, K, W)."""
        counts = read.wrappers[:, :, None] + LIKE_CORE * self.core_wrappers[cores].float()
        return counts / counts.sum(-1, keepdim=True)

    def wrapper_log_probs(self, read: Read, cores: Tensor) -> Tensor:
        hidden = (read.hidden[:, :, None] + self.cores(cores)).relu()
        return (
            self.wrapper_head(hidden).float() + self.wrapper_chances(read, cores).log()
        ).log_softmax(-1)

    def hole_log_probs(self, read: Read) -> Tensor:
        """Which hole each word fills, by its own surroundings: (B, N, holes + 1)."""
        return (self.role_head(read.hidden).float() + self.usual_holes.log()).log_softmax(-1)

    def filler_log_probs(self, read: Read, parents: Tensor, cores: Tensor, holes: Tensor) -> Tensor:
        """Which word fills each of Q holes, (B, Q, N), given their words and cores, all (B, Q).

        The root's hole is the last, and has no word.
        """
        has_word = (holes < self.counts.hole_count)[..., None]
        parent = self.parent(read.hidden).take_along_dim(parents[..., None], dim=1) * has_word
        query = self.query((parent + self.cores(cores) * has_word + self.holes(holes)).relu())
        logits = (query @ self.key(read.hidden).mT).float() * query.shape[-1] ** -0.5
        offsets = torch.arange(read.mask.shape[1], device=parents.device) - parents[..., None]
        bias = self.offsets(holes) + self.offsets.weight[-1]
        logits = logits + bias.gather(-1, offsets.clamp(-NEAR, NEAR) + NEAR) * has_word
        ruled_out = ~read.mask[:, None] | ((offsets == 0) & has_word)
        return logits.masked_fill(ruled_out, NEVER).log_softmax(-1)

    def _drop(self, hidden: Tensor) -> Tensor:
        return dropout(hidden, self.config.dropout, self.training)
