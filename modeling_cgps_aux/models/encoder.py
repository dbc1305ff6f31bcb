"""The contract between an encoder and the decoders that read it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from .configuration_cgps import CGPSConfig
from .grids import read_walker_cells
from .layers import Trace
from .validation import InputError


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
