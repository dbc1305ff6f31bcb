"""Which rows, and which of their steps, an update trains on."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Sampler

from ..models.teacher_forcing import IGNORE

POOL_BATCHES = 8  # how many batches' worth of rows are sorted by length together


class EpochSampler(Sampler[int]):
    """Shuffles by seed and epoch alone, so that a resumed run sees the batches it would have seen.

    With `by_length`, each batch holds targets of similar length, and so little padding. With
    `weights`, each row comes up in proportion to its weight, in an epoch of the same size.
    """

    def __init__(
        self,
        lengths: Sequence[int],
        batch_size: int,
        seed: int,
        epoch: Callable[[], int],
        by_length: bool = False,
        weights: np.ndarray | None = None,
    ) -> None:
        self.lengths = np.asarray(lengths)
        self.batch_size = batch_size
        self.seed = seed
        self.epoch = epoch
        self.by_length = by_length
        self.weights = weights

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[int]:
        random = np.random.default_rng([self.seed, self.epoch()])
        order = random.permutation(len(self))
        if self.weights is not None:
            # Evenly spaced draws: a row's count is within one of what its weight asks for.
            edges = self.weights[order].cumsum()
            draws = (np.arange(len(self)) + random.random()) * edges[-1] / len(self)
            order = random.permutation(order[edges[:-1].searchsorted(draws)])
        if self.by_length:
            rows = len(order) - len(order) % self.batch_size
            whole = order[:rows]  # a view: the rest stays last
            pools = np.arange(len(whole)) // (self.batch_size * POOL_BATCHES)
            batches = whole[np.lexsort((self.lengths[whole], pools))].reshape(-1, self.batch_size)
            whole[:] = random.permutation(batches).ravel()
        return iter(order.tolist())


def rarity_weights(commands: Sequence[Sequence[int]], power: float) -> np.ndarray:
    """A weight for each row: the number of rows of its length, to the power of `-power`.

    A length's weight is then spread evenly over its distinct commands. A tenth of add-jump is the
    one command "jump", which would otherwise crowd out the other bare verbs.
    """
    copies = Counter(map(tuple, commands))
    lengths = [len(command) for command in commands]
    rows, distinct = np.bincount(lengths), np.bincount([len(command) for command in copies])
    spread = rows[lengths] / distinct[lengths] / [copies[tuple(command)] for command in commands]
    return rows[lengths] ** -float(power) * spread


def rare_word_weights(commands: Sequence[Sequence[int]], power: float) -> np.ndarray:
    """A weight for each row: the number of rows with its rarest word, to the power of `-power`."""
    rows = Counter(word for command in commands for word in set(command))
    return np.array([min(map(rows.__getitem__, command)) for command in commands]) ** -float(power)


def with_share(weights: np.ndarray | None, chosen: np.ndarray, share: float) -> np.ndarray | None:
    """Weights under which the `chosen` rows, if there are any, make up at least `share`."""
    given = np.ones(len(chosen)) if weights is None else weights
    now = given[chosen].sum() / given.sum()
    if not 0 < now < share:
        return weights
    return given * np.where(chosen, share / now, (1 - share) / (1 - now))


def sample_steps(
    labels: Tensor, outermost: Tensor, count: int, generator: torch.Generator
) -> Tensor:
    """Pick `count` steps of each row, (B, count), for a decoder whose steps are independent.

    The steps at which the outermost stream changes come first, the start and the end among them:
    they are few, and it is there that a new segment is read from the command.
    """
    changes = outermost != outermost.roll(1, dims=1)
    chance = torch.rand(labels.shape, generator=generator).to(labels.device)
    priority = (1 + changes + chance) * (labels != IGNORE)
    return priority.topk(min(count, labels.shape[1])).indices
