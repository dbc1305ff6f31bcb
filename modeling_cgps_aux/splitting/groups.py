"""Rows that must stay on one side, and choosing such groups to reach a size."""

from collections.abc import Hashable, Sequence

import numpy as np

from ..data.examples import Example


def source_key(example: Example) -> str:
    return " ".join(example.source).casefold()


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
