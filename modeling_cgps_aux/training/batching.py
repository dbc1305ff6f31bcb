"""From examples to batches."""

import pkgutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Sampler
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from ..data.examples import Example, Rows, as_examples, with_progress
from ..data.spelling import split_like
from ..models.modeling_cgps import CGPSModel
from ..models.prediction import Predictor
from ..models.processing import pad, processor_for, split_by_length
from ..models.shared import ACTION, IGNORE
from ..models.validation import InputError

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


BATCH_TOKENS = 8192  # with padding, so that one long row costs only itself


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


def loss_batches(features: list[dict[str, Any]], most_rows: int) -> list[list[dict[str, Any]]]:
    def length(row: dict[str, Any]) -> int:
        return len(row["input_ids"]) + len(row.get("labels", ()))

    batches: list[list[dict[str, Any]]] = [[]]
    for row in sorted(features, key=length):
        if len(batches[-1]) >= min(most_rows, max(BATCH_TOKENS // length(row), 1)):
            batches.append([])
        batches[-1].append(row)
    return batches


def with_own_streams(model: CGPSModel, batch: dict[str, Any]) -> dict[str, Any]:
    """A decoder that has no loss without streams fills in those that a row lacks."""
    labels, given = batch["labels"], batch.get("aux_labels", {})
    aux = {name: given.get(name, torch.full_like(labels, IGNORE)) for name in model.stream_order}
    del aux[ACTION]
    if not model.decoder.needs_streams or all((ids[:, 0] != IGNORE).all() for ids in aux.values()):
        return batch
    output: Any = model.generate(
        **{name: batch.get(name) for name in ("input_ids", "attention_mask", "grid")},
        follow={ACTION: labels, **aux},
        max_new_tokens=labels.shape[1],
        do_sample=False,
        num_return_sequences=1,
        return_dict_in_generate=True,
    )
    return batch | {"aux_labels": {name: ids[:, 1:] for name, ids in output.aux_sequences.items()}}


LONG = 256  # a batch of rows up to this length stays whole
OUTLIER = 10  # times the median length
# What a batch may hold to be divided. Any other is padded in a way that we do not know.
SHARED = {"loss_weights", "term_counts"}
DIVIDED = {"input_ids", "attention_mask", "labels", "aux_labels", "steps_to_keep", "grid"}


def unboosted(weights: np.ndarray, lengths: Sequence[int]) -> np.ndarray:
    """The weights, with those of outliers cut to one draw an epoch, however rare their commands."""
    is_outlier = np.asarray(lengths) > max(LONG, OUTLIER * float(np.median(lengths)))
    return np.where(is_outlier, weights.clip(max=weights[~is_outlier].mean()), weights)


def parts_of(batch: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The batch as smaller ones with less padding, or nothing if it needs no dividing."""
    if not {"attention_mask", "labels"} <= batch.keys() <= SHARED | DIVIDED:
        return []
    if max(batch["attention_mask"].shape[1], batch["labels"].shape[1]) <= LONG:
        return []
    sources, targets = _ends(batch["attention_mask"] != 0), _ends(batch["labels"] != IGNORE)
    parts = split_by_length(sources.maximum(targets).tolist(), short=LONG)

    def part(rows: list[int]) -> dict[str, Any]:
        source, target = int(sources[rows].max()), int(targets[rows].max())
        if "steps_to_keep" in batch:  # a short row's spare steps lie anywhere in its padding
            target = batch["labels"].shape[1]
        widths = {"input_ids": source, "attention_mask": source, "labels": target}
        cut: dict[str, Callable[[Any], Any]] = dict.fromkeys(SHARED, lambda value: value)
        cut["aux_labels"] = lambda aux: {name: ids[rows, :target] for name, ids in aux.items()}
        return {
            name: cut[name](value) if name in cut else value[rows, : widths.get(name)]
            for name, value in batch.items()
        }

    return list(map(part, parts)) if len(parts) > 1 else []


def _ends(is_token: Tensor) -> Tensor:
    """(B, L) -> each row's length up to its last token, and at least 1."""
    return is_token.shape[1] - is_token.flip(1).int().argmax(1)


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


@dataclass
class StreamCollator:
    """Pads features into a batch. A row that lacks a stream gets -100 throughout it.

    With `with_streams=False` the batch suits a stock model, which takes no `aux_labels`.
    """

    pad_token_id: int = 0
    with_streams: bool = True

    def __call__(self, features: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        input_ids = pad([row["input_ids"] for row in features], self.pad_token_id)
        batch: dict[str, Any] = {
            "input_ids": input_ids,
            "attention_mask": (input_ids != self.pad_token_id).long(),
        }
        if "grid" in features[0]:
            batch["grid"] = torch.from_numpy(np.stack([row["grid"] for row in features]))
        if all(row.get("labels") is None for row in features):  # commands alone
            return batch
        batch["labels"] = labels = pad([_listed(row.get("labels")) for row in features], IGNORE)
        if self.with_streams:
            aux = [row.get("aux_labels") or {} for row in features]
            batch["aux_labels"] = {
                name: pad([_listed(row.get(name)) for row in aux], IGNORE, labels.shape[1])
                for name in dict.fromkeys(name for row in aux for name in row)
            }
        return batch


def _listed(ids: Sequence[int] | None) -> Sequence[int]:
    return () if ids is None else ids
