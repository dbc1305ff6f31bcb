"""Where systems fail: their scores on each kind of row, side by side."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, combinations, zip_longest
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from ..data.examples import Example
from ..induction.compounds import Compounds, atoms, brackets_match, find_compounds, has_brackets
from .systems import Judged, Trial, edits

Z = 1.959964  # for 95%


class Share(NamedTuple):
    hits: int
    rows: int

    @classmethod
    def of(cls, hits: np.ndarray) -> "Share":
        return cls(int(hits.sum()), len(hits))

    @property
    def value(self) -> float:
        return self.hits / self.rows

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, which holds up with few rows and near 0 and 1."""
        centre = self.hits + Z**2 / 2
        reach = Z * math.sqrt(self.hits * (1 - self.value) + Z**2 / 4)
        low, high = ((centre + sign * reach) / (self.rows + Z**2) for sign in (-1, 1))
        return max(low, 0.0), min(high, 1.0)

    def __str__(self) -> str:
        if not self.rows:
            return "no rows"
        low, high = self.interval
        return f"{self.value:.1%} of {self.rows:,} ({100 * low:.1f} to {100 * high:.1f})"


class Paired(NamedTuple):
    """Two systems, and the rows (from 0) that only one of them gets right."""

    first: str
    second: str
    only_first: list[int]
    only_second: list[int]
    rows: int

    @property
    def difference(self) -> float:
        return (len(self.only_first) - len(self.only_second)) / self.rows

    @property
    def interval(self) -> tuple[float, float]:
        """Of the difference, with half a row added to each cell (Agresti & Min 2005)."""
        wins, losses, rows = len(self.only_first) + 0.5, len(self.only_second) + 0.5, self.rows + 2
        reach = Z * math.sqrt(wins + losses - (wins - losses) ** 2 / rows)
        return max((wins - losses - reach) / rows, -1.0), min((wins - losses + reach) / rows, 1.0)

    @property
    def p_value(self) -> float:
        """McNemar's exact test, two-sided."""
        fewer, more = sorted((len(self.only_first), len(self.only_second)))
        tail, ways = 0, 1
        for count in range(fewer + 1):
            tail, ways = tail + ways, ways * (fewer + more - count) // (count + 1)
        return min(1.0, 2 * tail / 2 ** (fewer + more))

    def __str__(self) -> str:
        low, high = self.interval
        wins, losses = len(self.only_first), len(self.only_second)
        p = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        return (
            f"{self.first} against {self.second}: {100 * self.difference:+.1f} points "
            f"({100 * low:+.1f} to {100 * high:+.1f}), {p}. Rows that only one gets right: "
            f"{wins:,} against {losses:,}."
        )


Figures = dict[str, list[Share]]  # a label -> each system's share
Check = Callable[[list[str], Example], bool]  # of an output and its row

BINS, WORST_SHOWN = 6, 10
CONFIDENCES = (0, 0.5, 0.8, 0.9, 0.99)
NOTHING, ELSEWHERE, NO_VALUE = "(nothing)", "(elsewhere)", "(none)"
CONFUSIONS, WELL_FORMED = "Commonest confusions", "Well-formed outputs"
# The tables whose figures are not exact match.
MEASURES = {
    CONFUSIONS: "share of rows in which the first token was written as the second",
    WELL_FORMED: "share of outputs",
}


@dataclass
class Breakdown:
    trial: Trial
    columns: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # to score by, a cell a row

    @property
    def names(self) -> list[str]:
        return [system.name for system in self.trial.systems]

    @cached_property
    def kinds(self) -> dict[str, list[str]]:
        """For each way to sort the test rows, the kind of each row."""
        test, train = self.trial.test, self.trial.train
        kinds = {}
        if train:
            keys, words = {row.key for row in train}, set(chain(*(row.source for row in train)))
            kinds["Rows"] = ["also in training" if r.key in keys else "new" for r in test]
            kinds["Source words"] = _seen(words.issuperset(row.source) for row in test)
            kinds["Compounds"] = _seen(map(self._known_compounds.issuperset, self._compounds))
        sides: dict[str, Callable[[Example], int | None]] = {
            "Source length": lambda row: len(row.source)
        }
        sides["Target length"] = lambda row: len(row.target)
        if self._finder.depth:
            sides["Depth"] = self._finder.depth
        for title, measure in sides.items():
            trained = max(filter(None, map(measure, train)), default=None)
            kinds[title] = _bins(list(map(measure, test)), trained)
        cases = {"case": [row.case for row in test]} if any(row.case for row in test) else {}
        for name, cells in {**cases, **self.columns}.items():
            kinds[f"By {name}"] = [NO_VALUE if c in (None, "") else str(c) for c in cells]
        return kinds

    @cached_property
    def tables(self) -> dict[str, Figures]:
        tables = {"Exact match": self._scores({"all rows": range(len(self.trial.test))})}
        for title, kinds in self.kinds.items():
            groups = _rows_with([kind] for kind in kinds)
            tables[title] = self._scores(
                {kind: groups[kind] for kind in sorted(groups, key=_order)}
            )
        tables["Compounds that fail most"] = self._worst_compounds()
        tables[CONFUSIONS] = self._confusions()
        tables[WELL_FORMED] = self._well_formed()
        tables["Confidence"] = self._by_confidence()
        return {title: figures for title, figures in tables.items() if figures}

    @cached_property
    def comparisons(self) -> list[Paired]:
        def only(one: Judged, other: Judged) -> list[int]:
            return np.flatnonzero(one.right & ~other.right).tolist()

        return [
            Paired(a.name, b.name, only(a, b), only(b, a), len(a.right))
            for a, b in combinations(self.trial.systems, 2)
        ]

    def to_dict(self) -> dict[str, Any]:
        def figure(share: Share) -> dict[str, Any]:
            spread = {"share": share.value, "interval": list(share.interval)} if share.rows else {}
            return share._asdict() | spread

        tables = {
            title: {
                label: dict(zip(self.names, map(figure, shares), strict=True))
                for label, shares in figures.items()
            }
            for title, figures in self.tables.items()
        }
        comparisons = [
            pair._asdict()
            | {"difference": pair.difference, "interval": [*pair.interval], "p_value": pair.p_value}
            for pair in self.comparisons
        ]
        scores = {system.name: system.scores(self.trial.test) for system in self.trial.systems}
        return {"scores": scores, "tables": tables, "comparisons": comparisons}

    def _scores(self, groups: Mapping[str, Sequence[int]]) -> Figures:
        return {
            label: [Share.of(system.right[list(rows)]) for system in self.trial.systems]
            for label, rows in groups.items()
        }

    @cached_property
    def _finder(self) -> Compounds:
        return find_compounds([*self.trial.train, *self.trial.test])

    @cached_property
    def _compounds(self) -> list[list[str]]:
        return list(map(self._finder.of, self.trial.test))

    @cached_property
    def _known_compounds(self) -> set[str]:
        return set(chain.from_iterable(map(self._finder.of, self.trial.train)))

    def _worst_compounds(self) -> Figures:
        """Those whose rows are most surely failed: by the tops of the systems' intervals."""
        figures = self._scores(_rows_with(self._compounds))
        tops = {
            name: sum(share.interval[1] for share in shares)
            for name, shares in figures.items()
            if any(share.hits < share.rows for share in shares)
        }
        worst = sorted(tops, key=tops.__getitem__)[:WORST_SHOWN]
        is_new = {c: self.trial.train and c not in self._known_compounds for c in worst}
        return {f"{name} (unseen)" if is_new[name] else name: figures[name] for name in worst}

    def _confusions(self) -> Figures:
        test, counts = self.trial.test, []
        for system in self.trial.systems:
            counts.append(own := Counter[str]())
            for row in tqdm(np.flatnonzero(~system.right), "Comparing", leave=False, delay=2):
                if system.tokens[row]:
                    own.update(_confused(test[row].target, system.tokens[row]))
        commonest = sum(counts, Counter()).most_common(WORST_SHOWN)
        return {label: [Share(own[label], len(test)) for own in counts] for label, _ in commonest}

    def _well_formed(self) -> Figures:
        test, train = self.trial.test, self.trial.train
        known = {token for row in chain(train, test) for token in row.target}
        checks: dict[str, Check] = {"not empty, nor cut": lambda tokens, *_: True}
        if has_brackets(test):
            checks["brackets match"] = lambda tokens, *_: brackets_match(tokens)
        if train:
            checks["only tokens of targets or the source"] = lambda tokens, row: (
                not (set(tokens) - known - set(row.source))
            )

        def share(system: Judged, check: Check) -> Share:
            rows = zip(system.outputs, system.tokens, test, strict=True)
            hits = sum(bool(t) and not out.truncated and check(t, row) for out, t, row in rows)
            return Share(hits, len(test))

        systems = self.trial.systems
        return {label: [share(s, check) for s in systems] for label, check in checks.items()}

    def _by_confidence(self) -> Figures:
        figures: Figures = {}
        for low, high in zip_longest(CONFIDENCES, CONFIDENCES[1:]):
            shares = []
            for system in self.trial.systems:
                values = np.array([output.confidence for output in system.outputs], float)
                shares.append(Share.of(system.right[(values >= low) & (values < (high or 2))]))
            if any(share.rows for share in shares):
                figures[f"{low} to {high or 1}"] = shares
        return figures


def _seen(answers: Iterable[bool]) -> list[str]:
    return ["all seen" if answer else "some unseen" for answer in answers]


def _rows_with(labels: Iterable[Iterable[str]]) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row, own in enumerate(labels):
        for label in dict.fromkeys(own):
            rows[label].append(row)
    return rows


def _order(label: str) -> tuple[float, str]:
    first = label.partition(" ")[0]
    return float(first) if first.isdecimal() else np.inf, label


def _bins(measures: list[int | None], trained: int | None) -> list[str]:
    """Ranges with about as many rows each. None reaches across the largest value of training."""
    values = [value for value in measures if value is not None] or [0]
    present = np.unique(values)
    tops = np.quantile(values, np.arange(1, BINS + 1) / BINS, method="lower")
    tops = np.union1d(present if len(present) <= BINS else tops, [] if trained is None else trained)
    labels = {}
    for own in np.split(present, np.searchsorted(present, tops, side="right")):
        for value in own:
            label = f"{own[0]} to {own[-1]}" if len(own) > 1 else str(value)
            labels[value] = label + " (beyond training)" * bool(trained and value > trained)
    return [labels.get(value, NO_VALUE) for value in measures]


def _confused(target: Sequence[str], output: Sequence[str]) -> list[str]:
    # Brackets move with every wrong symbol, and would head the list.
    if atoms(target) != atoms(output):
        target, output = atoms(target), atoms(output)
    pairs = [
        (wanted, given)
        for differs, ours, theirs in edits(target, output)
        if differs
        for wanted, given in zip_longest(ours, theirs, fillvalue=NOTHING)
        if wanted != given
    ]
    # A token that is left out here and added there is one mistake, and not two.
    labels = (
        f"{wanted} → {ELSEWHERE if given == NOTHING and (given, wanted) in pairs else given}"
        for wanted, given in pairs
        if wanted != NOTHING or (given, wanted) not in pairs
    )
    return list(dict.fromkeys(labels))
