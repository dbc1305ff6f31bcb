"""Dividing pairs so that the test part asks for generalization, and measuring how much."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.examples import SIDES, Example, Rows, request_key, rows_of
from ..data.files import assign_columns, note_conflicts, table_examples
from ..data.formats import rows_table
from ..data.spelling import as_written
from ..data.tables import USUAL_NAMES, Columns, Table, column_key, is_nested
from ..induction.compounds import Compounds, find_compounds, in_tokens, patterns
from ..models.validation import InputError, check_fields, setting, unknown
from .divergence import (
    ATOM_ALPHA,
    COMPOUND_ALPHA,
    GroupCounts,
    Search,
    divergence,
    draw,
    group_rows,
)

if TYPE_CHECKING:
    from datasets import DatasetDict

logger = logging.getLogger(__name__)

METHODS = ("random", "length", "template", "word", "compound")
TEST_SIZE = 0.2
MAX_PHRASE_WORDS = 3  # of a source that is taken for a word on its own, where none is named
# The options that only one method reads.
OWN_OPTIONS = {"length_of": "length", "word": "word", "shots": "word"}


@dataclass
class Recipe:
    """A size is a share of the rows if it is below 1, and otherwise their number."""

    by: str = setting("compound", "What sets the test part apart.", choices=METHODS)
    test_size: float | None = setting(
        None, f"A share of the rows, or their number. Default: {TEST_SIZE}.", above=0
    )
    validation_size: float = setting(0.0, "Likewise, for a part that is like the test.", least=0)
    seed: int = setting(0, "The same seed gives the same split.", least=0)
    length_of: str | None = setting(
        None, "By length: the side that is measured. Default: target.", choices=("source", "target")
    )
    word: str | None = setting(
        None, "By word: the word or phrase. Default: one that is a whole source too."
    )
    shots: int | None = setting(
        None, "By word: keep it in this many longer sources in training. Default: 0.", least=0
    )
    unordered: bool = setting(False, "The order of a call's arguments, or of calls, means nothing.")

    def __post_init__(self) -> None:
        check_fields(self)
        for name, method in OWN_OPTIONS.items():
            if getattr(self, name) is not None and self.by != method:
                logger.warning("--%s does nothing in a split by %s.", name, self.by)
        if self.by == "word" and self.word and self.test_size and not self.validation_size:
            logger.warning("--test_size does nothing with --word, whose rows are all held out.")


def split_rows(
    examples: Sequence[Example], recipe: Recipe, compounds: Compounds | None = None
) -> dict[str, list[int]]:
    """The numbers of the rows of `train`, `validation` if it is asked for, and `test`."""
    total = len(examples)
    test, validation = (
        _rows(size, total) for size in (recipe.test_size or TEST_SIZE, recipe.validation_size)
    )
    if test + validation >= total:
        raise InputError(
            f"Holding out {test + validation:,} of {total:,} rows leaves none to train on."
        )
    splitter = Splitter(examples, recipe, test + validation, compounds)
    if not splitter.sources.any():
        raise InputError("All rows have one source, which cannot be on both sides.")
    held = getattr(splitter, f"by_{recipe.by}")()
    if not (recipe.by == "word" and recipe.word) and not 0.75 <= held.sum() / splitter.rows <= 1.25:
        logger.warning(
            "Holding out %d rows, and not %d: this data allows no nearer split by %s.",
            *(held.sum(), splitter.rows, recipe.by),
        )
    parts = {"train": ~held, "test": held}
    if validation:
        if len(set(groups := splitter.sources[held])) < 2:
            raise InputError("The held-out rows have one source, too few for a validation part.")
        wanted = min(round(len(groups) * validation / splitter.rows), len(groups) - 1)
        chosen = np.zeros_like(held)
        chosen[held] = draw(groups, wanted, splitter.rng)
        parts = {"train": ~held, "validation": chosen, "test": held & ~chosen}
    return {name: np.flatnonzero(rows).tolist() for name, rows in parts.items()}


def _rows(size: float, total: int) -> int:
    if size >= 1 and size % 1:
        raise InputError(f"A size is a share below 1 or a whole number of rows, not {size}.")
    return int(size) if size >= 1 else max(round(size * total), int(size > 0))


@dataclass
class Splitter:
    """Each method says whether each row is held out."""

    examples: Sequence[Example]
    recipe: Recipe
    rows: int  # to hold out
    compounds: Compounds | None = None

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(self.recipe.seed)
        self.keys = [request_key(example.source_text) for example in self.examples]
        self.sources = group_rows(self.keys)

    def by_random(self) -> np.ndarray:
        return draw(self.sources, self.rows, self.rng)

    def by_length(self) -> np.ndarray:
        """All that is longer than the longest in training, so no length is on both sides."""
        side = self.recipe.length_of or "target"
        longest = np.zeros(self.sources.max() + 1, int)
        np.maximum.at(longest, self.sources, [len(getattr(row, side)) for row in self.examples])
        lengths, counts = np.unique(longest[self.sources], return_counts=True)
        if len(lengths) < 2:
            raise InputError(f"Cannot split by length: every {side} has {lengths[0]} token(s).")
        longer = len(self.examples) - counts.cumsum()[:-1]
        return longest[self.sources] > lengths[np.abs(longer - self.rows).argmin()]

    def by_template(self) -> np.ndarray:
        groups = group_rows(self.keys, patterns(self.examples, self.recipe.unordered))
        if not groups.any():
            raise InputError(
                "Cannot split by template: with names and numbers masked, the targets have one "
                "pattern, or patterns that share their sources."
            )
        return draw(groups, self.rows, self.rng)

    def by_word(self) -> np.ndarray:
        word = request_key(self.recipe.word or self._choose_word())
        shots = self.recipe.shots or 0
        uses = np.array([key != word and f" {word} " in f" {key} " for key in self.keys])
        if not uses.any():
            raise InputError(f"No source has {word!r} among other words.")
        if not shots and word not in self.keys:
            raise InputError(
                f"No source is {word!r} on its own, so training would never show it. "
                "Add such a row, or give --shots 1."
            )
        if shots >= len(sources := np.unique(self.sources[uses])):
            raise InputError(
                f"Only {len(sources):,} sources have {word!r}, so {shots} shots leave no test."
            )
        held = uses & ~np.isin(self.sources, self.rng.choice(sources, shots, replace=False))
        if all(key == word or f" {word} " in f" {key} " for key in self.keys):
            raise InputError(f"Every source has {word!r}, which leaves nothing to train on.")
        return held

    def _choose_word(self) -> str:
        """Of the short sources that occur within others, the one that gives the nearest size."""
        alone = {key for key in self.keys if key.count(" ") < MAX_PHRASE_WORDS}
        uses: Counter[str] = Counter()
        for words in map(str.split, self.keys):
            sizes = range(1, min(MAX_PHRASE_WORDS + 1, len(words)))
            phrases = {" ".join(words[i : i + n]) for n in sizes for i in range(len(words) - n + 1)}
            uses.update(phrases & alone)
        if not uses:
            raise InputError("No word occurs both on its own and among others. Give --word.")
        phrases_by_lot = map(str, self.rng.permutation(sorted(uses)))
        word = min(phrases_by_lot, key=lambda w: (w.count(" "), abs(uses[w] - self.rows)))
        logger.info("Holding out %r. Name another with --word.", word)
        return word

    def by_compound(self) -> np.ndarray:
        found = self.compounds or find_compounds(self.examples, self.recipe.unordered)
        compounds = GroupCounts(map(found.of, self.examples), self.sources, COMPOUND_ALPHA)
        if compounds.width < 2:
            raise InputError(
                "Cannot split by compound: the targets combine tokens in at most one way. "
                "Split by word or at random."
            )
        tokens = GroupCounts(map(found.atoms, self.examples), self.sources, ATOM_ALPHA)
        search = Search(tokens, compounds, np.bincount(self.sources), self.rows, self.rng)
        return search.run()[self.sources]


def summarize(
    splits: Mapping[str, Sequence[Example]],
    unordered: bool = False,
    compounds: Compounds | None = None,
) -> dict[str, Any]:
    """The sizes and lengths of all parts, and for the held-out ones what is new in them."""
    compounds = compounds or find_compounds(list(chain(*splits.values())), unordered)
    train = splits["train"]
    known_atoms, known_compounds = _count(train, compounds.atoms), _count(train, compounds.of)
    words = {word for row in train for word in row.source}
    sources = {request_key(row.source_text) for row in train}
    parts: dict[str, dict[str, Any]] = {}
    for name, rows in splits.items():
        parts[name] = {"rows": len(rows)} | {
            f"{side}_length": _spread([len(getattr(row, side)) for row in rows]) for side in SIDES
        }
        if name != "train":
            own_atoms, own = _count(rows, compounds.atoms), list(map(compounds.of, rows))
            parts[name] |= {
                "atom_divergence": divergence(known_atoms, own_atoms, ATOM_ALPHA),
                "compound_divergence": divergence(
                    known_compounds, Counter(chain.from_iterable(own)), COMPOUND_ALPHA
                ),
                "rows_with_unseen_compound": sum(
                    any(compound not in known_compounds for compound in row) for row in own
                ),
                "rows_with_source_in_training": sum(
                    request_key(row.source_text) in sources for row in rows
                ),
                "unseen_words": sorted({word for row in rows for word in row.source} - words),
                "unseen_atoms": sorted(own_atoms.keys() - known_atoms.keys()),
            }
    return {"compounds": compounds.kind, "parts": parts}


def _count(rows: Sequence[Example], items: Callable[[Example], list[str]]) -> Counter[str]:
    return Counter(chain.from_iterable(map(items, rows)))


def _spread(lengths: list[int]) -> dict[str, float]:
    return {"min": min(lengths), "mean": round(fmean(lengths), 2), "max": max(lengths)}


@dataclass
class Sheet:
    """A table's pairs, beside its rows with the main columns under their usual names."""

    examples: list[Example]
    rows: list[dict[str, Any]]
    table: Table

    @classmethod
    def of(cls, table: Table, columns: Columns) -> "Sheet":
        examples, used = table_examples(table, columns), assign_columns(table, columns).values()
        # Another column named `input` would leave a reader in doubt as to the source.
        taken = {"case", *USUAL_NAMES["source"], *USUAL_NAMES["target"]}
        others = {name: table.titles.get(name, name) for name in table.names if name not in used}
        others |= {
            name: f"column_{name}" for name in others if name in taken or not table.has_header
        }
        rows = [
            example.to_written_row() | {new: row.cells.get(old) for old, new in others.items()}
            for example, row in zip(examples, table.rows, strict=True)
        ]
        return cls(examples, rows, table)

    @classmethod
    def of_rows(cls, origin: str, rows: Rows, columns: Columns) -> "Sheet":
        return cls.of(rows_table(origin, rows), columns)

    def column(self, name: str) -> list[Any]:
        titles = {column_key(title): title for row in self.rows for title in row}
        for key in (f"column_{column_key(name)}", column_key(name)):
            if key in titles:
                return [row.get(titles[key]) for row in self.rows]
        if column_key(name) not in self.table.inner:
            raise unknown("column", name, [*titles, *self.table.inner])
        return [row.cells.get(column_key(name)) for row in self.table.rows]


def split_dataset(
    dataset: Rows,
    by: str = "compound",
    *,
    source_column: str | None = None,
    target_column: str | None = None,
    **options: Any,
) -> "DatasetDict":
    """Divide a `Dataset`, a DataFrame or a list of rows. The keywords are those of `cgps split`."""
    from datasets import Dataset, DatasetDict  # the command works without it

    recipe = Recipe(by, **options)
    whole: Any = list(dataset) if isinstance(dataset, Iterator) else dataset
    sheet = Sheet.of_rows("split_dataset", whole, columns := Columns(source_column, target_column))
    note_conflicts(sheet.examples, recipe.unordered)
    parts = split_rows(in_tokens(sheet.examples), recipe)
    if not isinstance(whole, Dataset):
        records = list(rows_of(whole))
        records = records if isinstance(records[0], Mapping) else sheet.rows
        names = dict.fromkeys(name for row in records for name in row)
        cells = {name: [row.get(name) for row in records] for name in names}
        # Arrow would give every object the fields of all the others, so a target stays as text.
        target = sheet.table.titles.get(columns.find("target", sheet.table))
        if target in cells and any(map(is_nested, cells[target])):
            cells[target] = [example.target_text for example in sheet.examples]
        whole = Dataset.from_dict(cells)
    return DatasetDict({name: whole.select(kept) for name, kept in parts.items()})


def describe_split(
    splits: Mapping[str, Rows],
    source_column: str | None = None,
    target_column: str | None = None,
    unordered: bool = False,
) -> dict[str, Any]:
    """The sizes, divergences, lengths and unseen words of a `DatasetDict`, as in `split.json`."""
    if not isinstance(splits, Mapping) or "train" not in splits or len(splits) < 2:
        raise InputError("describe_split takes a part named train, and at least one other.")
    columns = Columns(source_column, target_column)
    parts = {name: table_examples(rows_table(name, rows), columns) for name, rows in splits.items()}
    return summarize(as_written(parts)[0], unordered)
