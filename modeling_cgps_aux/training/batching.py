"""From examples to batches: their features, which rows each step draws, and the padding."""

import pkgutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, Sampler
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from ..data.examples import Example, Rows, as_examples, with_progress
from ..data.spelling import split_like
from ..models.prediction import Predictor
from ..models.processing import processor_for
from ..models.shared import IGNORE, pad
from ..models.validation import InputError

BATCH_TOKENS = 8192  # with padding, in a batch that is filled by tokens and not by rows
LONG = 256  # tokens; padding a batch to this length costs little
OUTLIER = 10  # times the median length, from which a long row trains apart from the rest
NO_ROW = -1  # fills the places that a batch of long rows leaves empty
POOL_BATCHES = 8  # how many batches' worth of rows are sorted by length together
FIXED_WIDTHS = 4  # of the targets, for a compiled model: each is a graph to record

Features = Sequence[Mapping[str, Any]]
Batch = dict[str, Any]


def encode_examples(
    rows: Rows, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig | None = None
) -> list[dict[str, Any]]:
    """Features for a Trainer: `input_ids`, `labels`, `aux_labels` (name -> ids), any `grid`.

    The model's `config` is needed where a stream's values are not its ids, as with tags, and
    where it names a `pair_encoder` of its own, as that of a tree model does.
    """
    examples = split_like(tokenizer, as_examples(rows))
    # Read off the class, so that no stored config can name a function to run.
    if examples and (own := getattr(type(config), "pair_encoder", None)):
        return pkgutil.resolve_name(own)(examples, tokenizer, config)
    processor = processor_for(tokenizer, config)
    return [
        processor.encode_pair(example.source, example.target, example.aux)
        | ({} if example.grid is None else {"grid": example.grid})
        for example in with_progress(examples, "Encoding")
    ]


def readable(examples: Sequence[Example], predictor: Predictor) -> list[Example]:
    """The pairs that the model can read and write, with the streams that it has the values of."""
    processor, kept = predictor.processor, []
    values = {name: set(known) for name, known in processor.values.items()}
    for example in examples:
        try:
            predictor.read(example.input)
        except InputError:
            continue
        if example.target and processor.can_write(example.target):
            aux = {
                name: row
                for name, row in example.aux.items()
                if name in processor.pointers or values.get(name, set()).issuperset(row)
            }
            kept.append(replace(example, source=processor.read(example.source), aux=aux))
    return kept


class Column:
    """Rows of ids, held end to end, so that one long row takes no more room than its own."""

    def __init__(self, rows: Iterable[Sequence[int] | None], padding: int) -> None:
        given = [() if row is None else row for row in rows]
        self.lengths = np.array([len(row) for row in given])
        self.starts = self.lengths.cumsum() - self.lengths
        self.ids = np.fromiter(chain(*given, [padding]), dtype=np.int64)
        self.widths: list[int] = []  # if any, rows are padded to the first that holds them all

    def width(self, rows: Sequence[int]) -> int:
        longest = int(self.lengths[rows].max())
        return next((width for width in self.widths if width >= longest), longest)

    def cut(self, rows: Sequence[int], width: int) -> Tensor:
        places = np.arange(width)
        is_id = places < self.lengths[rows, None]  # (rows, width)
        return torch.from_numpy(self.ids[np.where(is_id, self.starts[rows, None] + places, -1)])


class FeatureTable:
    """Features as arrays, made once, from which each batch is cut."""

    def __init__(self, features: Features, pad_id: int, with_streams: bool = True) -> None:
        self.pad_id, self.with_streams = pad_id, with_streams
        self.commands = Column((row["input_ids"] for row in features), pad_id)
        self.labels = Column((row.get("labels") for row in features), IGNORE)
        aux = [row.get("aux_labels") or {} for row in features]
        self.streams = {
            name: Column((row.get(name) for row in aux), IGNORE)
            for name in dict.fromkeys(chain(*aux))
        }
        self.grids = np.stack([row["grid"] for row in features]) if "grid" in features[0] else None

    def fix_shapes(self, rows: Sequence[int]) -> None:
        """From now on, pad the batches of these rows to one of a few shapes."""
        self.commands.widths = [self.commands.width(rows)]
        longest, parts = self.labels.width(rows), range(1, FIXED_WIDTHS + 1)
        self.labels.widths = [ceil(longest * part / FIXED_WIDTHS) for part in parts]

    def cut(self, rows: Sequence[int]) -> Batch:
        input_ids = self.commands.cut(rows, self.commands.width(rows))
        batch: Batch = {"input_ids": input_ids, "attention_mask": (input_ids != self.pad_id).long()}
        if self.grids is not None:
            batch["grid"] = torch.from_numpy(self.grids[rows])
        if width := self.labels.width(rows):  # commands may come alone
            batch["labels"] = self.labels.cut(rows, width)
            if self.with_streams:
                batch["aux_labels"] = {k: ids.cut(rows, width) for k, ids in self.streams.items()}
        return batch


@dataclass
class StreamCollator:
    """Pads features into a batch. A row that lacks a stream gets -100 throughout it.

    With `with_streams=False` the batch suits a stock model, which takes no `aux_labels`.
    """

    pad_token_id: int = 0
    with_streams: bool = True

    def __call__(self, features: Features) -> Batch:
        table = FeatureTable(features, self.pad_token_id, self.with_streams)
        return table.cut(list(range(len(features))))


class Batches(Dataset):
    """Gives a `DataLoader` a whole batch at a time. Only a user's own collator runs for each."""

    def __init__(self, features: Sequence[Any], collator: Callable[[list[Any]], Batch]) -> None:
        self.features, self.collator, self.table = features, collator, None
        if type(collator) is StreamCollator:
            self.table = FeatureTable(features, collator.pad_token_id, collator.with_streams)

    def __len__(self) -> int:
        return len(self.features)

    def __getitems__(self, places: list[int]) -> Batch:
        rows = [row for row in places if row != NO_ROW]
        if self.table is None:
            return self.collator([self.features[row] for row in rows])
        return self.table.cut(rows)


def batches_by_tokens(lengths: Mapping[int, int], most_rows: int) -> list[list[int]]:
    """Rows, given with their lengths, in batches of at most `BATCH_TOKENS` or else of one row."""
    batches: list[list[int]] = []
    for row in sorted(lengths, key=lengths.__getitem__):
        if not batches or len(batches[-1]) >= min(most_rows, BATCH_TOKENS // lengths[row]):
            batches.append([])
        batches[-1].append(row)
    return batches


def outliers(lengths: Sequence[int]) -> dict[int, int]:
    """The rows that would make a batch of the others mostly padding, with their lengths."""
    limit = max(LONG, OUTLIER * float(np.median(lengths)))
    return {row: length for row, length in enumerate(lengths) if length > limit}


@dataclass
class EpochSampler(Sampler[int]):
    """Shuffles by seed and epoch alone, so that a resumed run sees the batches it would have seen.

    With `by_length`, each batch holds targets of similar length, and so little padding. With
    `weights`, each row comes up in proportion to its weight, in an epoch of the same size.
    The batches in `apart` are left out of all that: each comes once an epoch, as it is.
    """

    lengths: Sequence[int]
    batch_size: int
    seed: int
    epoch: Callable[[], int]
    by_length: bool = False
    weights: np.ndarray | None = None
    apart: Sequence[list[int]] = ()

    def __post_init__(self) -> None:
        self.rows = np.delete(np.arange(len(self.lengths)), list(chain(*self.apart)))

    def __len__(self) -> int:
        return len(self.rows) + len(self.apart) * self.batch_size

    def __iter__(self) -> Iterator[int]:
        random, size = np.random.default_rng([self.seed, self.epoch()]), self.batch_size
        order = random.permutation(self.rows)
        if self.weights is not None:
            # Evenly spaced draws: a row's count is within one of what its weight asks for.
            edges = self.weights[order].cumsum()
            draws = (np.arange(len(order)) + random.random()) * edges[-1] / len(order)
            order = random.permutation(order[edges[:-1].searchsorted(draws)])
        whole, rest = np.split(order, [len(order) - len(order) % size])
        batches = whole.reshape(-1, size)
        if self.by_length:
            pools = np.arange(len(whole)) // (size * POOL_BATCHES)
            by_length = whole[np.lexsort((np.asarray(self.lengths)[whole], pools))]
            batches = random.permutation(by_length.reshape(-1, size))
        if self.apart:
            places = random.integers(len(batches) + 1, size=len(self.apart))
            batches = np.insert(batches, places, pad(self.apart, NO_ROW, size).numpy(), axis=0)
        return iter([*batches.ravel().tolist(), *rest.tolist()])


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
