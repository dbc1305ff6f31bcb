"""Maximum compound divergence (Keysers et al. 2020): the measure, and a search for it."""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from tqdm.auto import tqdm

from ..models.validation import InputError

ATOM_ALPHA, COMPOUND_ALPHA = 0.5, 0.1
ATOM_LIMIT = 0.02  # the bound of Keysers et al. on the atoms' divergence
ATOM_PENALTY = 20.0  # for each unit of divergence past that bound
# The search stops after a fixed amount of work, and not of time, so that a seed fixes its result.
MAX_ROUNDS, MIN_ROUNDS, WORK = 4000, 400, 300_000_000
MAX_FAILURES, MIN_GAIN = 3, 1e-4  # a climb ends after so many rounds in a row that gain less


def group_rows(*keys: Sequence[Hashable]) -> np.ndarray:
    """Each row's group, from 0. Rows that agree in any one of the keys are in one group."""
    leader = list(range(len(keys[0])))

    def find(row: int) -> int:
        while leader[row] != row:
            leader[row] = leader[leader[row]]
            row = leader[row]
        return row

    for values in keys:
        first: dict[Hashable, int] = {}
        for row, value in enumerate(values):
            leader[find(row)] = find(first.setdefault(value, row))
    return np.unique([find(row) for row in range(len(leader))], return_inverse=True)[1]


def fill(ranked: np.ndarray, sizes: np.ndarray, rows: int) -> np.ndarray:
    """The first of the `ranked` groups, less those that would take their total past `rows`."""
    taken = [ranked[:0]]
    while len(ranked := ranked[sizes[ranked] <= rows]):
        count = np.searchsorted(sizes[ranked].cumsum(), rows, side="right")
        taken.append(ranked[:count])
        rows, ranked = rows - sizes[ranked[:count]].sum(), ranked[count:]
    return np.concatenate(taken)


def draw(groups: np.ndarray, rows: int, rng: np.random.Generator) -> np.ndarray:
    """Whether each row is in a random choice of groups that has about so many rows."""
    sizes = np.bincount(groups)
    present = np.flatnonzero(sizes)
    chosen = fill(rng.permutation(present), sizes, rows)
    return np.isin(groups, chosen if len(chosen) else present[sizes[present].argmin()])


def divergence(train: Mapping[str, int], test: Mapping[str, int], alpha: float) -> float:
    """One less the Chernoff coefficient: 0 for equal distributions, 1 for disjoint ones."""
    if not train or not test:
        return float(bool(test))
    shared = sum(n**alpha * test.get(item, 0) ** (1 - alpha) for item, n in train.items())
    return max(0.0, 1 - shared / sum(train.values()) ** alpha / sum(test.values()) ** (1 - alpha))


def _stable_order(values: np.ndarray) -> np.ndarray:
    """What a stable `argsort` gives. NumPy's other sorts are vectorised, so two take less time."""
    ranks = np.unique(values, return_inverse=True)[1]
    return np.sort(ranks * len(values) + np.arange(len(values))) % len(values)


class GroupCounts:
    """How often each group of rows has each item, an atom or a compound, as a sparse matrix."""

    def __init__(self, rows: Iterable[list[str]], groups: np.ndarray, alpha: float) -> None:
        ids: dict[str, int] = defaultdict(count().__next__)
        items, lengths = array("i"), []
        for row in rows:
            items.extend(map(ids.__getitem__, row))
            lengths.append(len(row))
        self.width, self.height = max(len(ids), 1), groups.max() + 1
        places = groups.repeat(lengths) * self.width + items
        cells, self.count = np.unique(places, return_counts=True)
        self.group, self.item = np.divmod(cells, self.width)
        self.totals = np.bincount(items, minlength=self.width)
        self.group_totals = np.bincount(places // self.width, minlength=self.height)
        self.starts = np.searchsorted(self.group, np.arange(self.height + 1))
        # Few cells differ in their item and count, and a change is worked out once for each kind.
        base = self.count.max(initial=0) + 1
        kinds, self.kind = np.unique(self.item * base + self.count, return_inverse=True)
        self.kind_item, self.kind_count = np.divmod(kinds, base)
        # Of every possible count, as taking them anew was most of the search.
        self.powers = [np.arange(len(items) + 1.0) ** power for power in (alpha, 1 - alpha)]

    def within(self, groups: np.ndarray) -> np.ndarray:
        """Each item's count in these groups."""
        lengths = self.starts[groups + 1] - self.starts[groups]
        ends = lengths.cumsum()
        cells = (self.starts[groups + 1] - ends).repeat(lengths) + np.arange(lengths.sum())
        return np.bincount(self.item[cells], self.count[cells], self.width).astype(int)

    def _mix(self, whole: np.ndarray, test: np.ndarray) -> np.ndarray:
        of_train, of_test = self.powers
        return of_train.take(whole - test, mode="clip") * of_test.take(test, mode="clip")

    def divergence(self, test: np.ndarray) -> float:
        scale = self._mix(self.totals.sum(), test.sum())
        return float(1 - self._mix(self.totals, test).sum() / scale) if scale else 0.0

    def changes(self, test: np.ndarray, held: np.ndarray) -> np.ndarray:
        """For each group, how the divergence would change if it alone went to the other side."""
        terms, item = self._mix(self.totals, test), self.kind_item
        moved = test[item] + np.outer([1, -1], self.kind_count)  # (side, kind)
        steps = (self._mix(self.totals[item], moved) - terms[item]).ravel()
        cells = steps.take(self.kind + (held * len(item)).take(self.group))
        shared = terms.sum() + np.bincount(self.group, cells, self.height)
        scale = self._mix(self.totals.sum(), test.sum() + np.where(held, -1, 1) * self.group_totals)
        after = 1 - np.divide(shared, scale, out=np.ones(self.height), where=scale > 0)
        return after - self.divergence(test)


class Division(NamedTuple):
    """Which groups are held out, and the counts of atoms and compounds that they have."""

    held: np.ndarray
    atoms: np.ndarray
    compounds: np.ndarray
    value: float = 0.0


class Search:
    """Exchanges groups between the sides while that helps. To leave a local best, it holds out
    every group with one compound, exchanges again, and keeps the result if it is better.
    """

    def __init__(
        self,
        atoms: GroupCounts,
        compounds: GroupCounts,
        sizes: np.ndarray,
        rows: int,
        rng: np.random.Generator,
    ) -> None:
        self.atoms, self.compounds, self.sizes, self.rng = atoms, compounds, sizes, rng
        self.free = ~self._kept_for_atoms()
        self.atom_limit, self.rounds = ATOM_LIMIT, 0
        first = fill(rng.permutation(np.flatnonzero(self.free)), sizes, rows)
        self.rows = sizes[first].sum()
        if not self.rows or 2 * self.rows < rows:
            raise InputError(
                f"Only {self.rows:,} rows can be held out, not {rows:,}: training needs the rest "
                "to show every token of the targets. Hold out fewer, or split by template."
            )
        nothing = Division(sizes < 0, atoms.totals * 0, compounds.totals * 0)
        # Where rare atoms keep even a random split past the bound, it is the bound.
        self.atom_limit = max(ATOM_LIMIT, atoms.divergence(atoms.within(first)))
        self.start = self._moved(nothing, first, first[:0])

    def _kept_for_atoms(self) -> np.ndarray:
        """Groups that stay in training so that it has every atom: the smallest, rarest first."""
        atoms = self.atoms
        ties = self.rng.random(atoms.height)
        cells = np.lexsort(((atoms.group_totals + ties)[atoms.group], atoms.item))
        items, firsts = np.unique(atoms.item[cells], return_index=True)
        smallest = atoms.group[cells[firsts]]
        kept, shown = np.zeros(atoms.height, bool), np.zeros(atoms.width, bool)
        for item in items[atoms.totals[items].argsort(kind="stable")]:
            if not shown[item]:
                kept[group := smallest[item]] = True
                shown[atoms.item[atoms.starts[group] : atoms.starts[group + 1]]] = True
        return kept

    def run(self) -> np.ndarray:
        """Whether each group is held out."""
        cells = len(self.atoms.item) + len(self.compounds.item)
        self.max_rounds = min(MAX_ROUNDS, max(MIN_ROUNDS, WORK // cells), 20 * len(self.sizes))
        self.bar = tqdm(None, "Splitting", self.max_rounds, leave=False, delay=2, mininterval=1)
        with self.bar:
            best = self._climb(self.start)
            while self.rounds < self.max_rounds:
                best = max(best, self._climb(self._leap(best)), key=lambda found: found.value)
        return best.held

    def _moved(self, division: Division, out: np.ndarray, back: np.ndarray) -> Division:
        held = division.held.copy()
        held[out], held[back] = True, False
        atoms = division.atoms + self.atoms.within(out) - self.atoms.within(back)
        compounds = division.compounds + self.compounds.within(out) - self.compounds.within(back)
        excess = max(0, self.atoms.divergence(atoms) - self.atom_limit)
        value = self.compounds.divergence(compounds) - ATOM_PENALTY * excess
        return Division(held, atoms, compounds, value)

    def _ranked(self, division: Division) -> tuple[np.ndarray, np.ndarray]:
        """The groups that may leave training, and those that may return to it, the best first."""
        self.rounds += 1
        self.bar.update()
        held = division.held
        gains = self.compounds.changes(division.compounds, held)
        nearness = self.atoms.divergence(division.atoms) / self.atom_limit
        weight = ATOM_PENALTY ** self.rng.uniform(-0.5, 1) * min(nearness, 1) ** 4
        gains -= weight * self.atoms.changes(division.atoms, held)
        order = _stable_order(-gains / self.sizes)
        return order[(self.free & ~held)[order]], order[held[order]]

    def _climb(self, division: Division) -> Division:
        rows, failures = max(self.rows // 8, 1), 0
        while failures < MAX_FAILURES and self.rounds < self.max_rounds:
            leaving, returning = self._ranked(division)
            failures += 1
            while rows:
                out = leaving[: np.searchsorted(self.sizes[leaving].cumsum(), rows) + 1]
                back = fill(returning, self.sizes, self.sizes[out].sum())
                moved = self._moved(division, out, back)
                if self._is_full(moved) and moved.value > division.value:
                    failures = failures if moved.value < division.value + MIN_GAIN else 0
                    division = moved
                    break
                rows //= 2
            rows = max(2 * rows, 4)
        return division

    def _leap(self, division: Division) -> Division:
        """Hold out all that has one compound, and return as many rows to training."""
        compounds, held = self.compounds, division.held
        leaving, returning = self._ranked(division)
        in_training = np.bincount(
            compounds.item, (self.sizes * ~held)[compounds.group], compounds.width
        )
        is_kept = np.bincount(compounds.item, ~self.free[compounds.group], compounds.width) > 0
        odds = compounds.totals * (in_training > 0) * (in_training <= self.rows) / (1 + 9 * is_kept)
        if not odds.any():
            return division
        item = self.rng.choice(compounds.width, p=odds / odds.sum())
        has_it = np.zeros_like(held)
        has_it[compounds.group[compounds.item == item]] = True
        out = leaving[has_it[leaving]]
        returning = returning[has_it[returning].argsort(kind="stable")]
        moved = self._moved(division, out, fill(returning, self.sizes, self.sizes[out].sum()))
        return moved if self._is_full(moved) else division

    def _is_full(self, division: Division) -> bool:
        return self.sizes @ division.held == self.rows
