"""Shares with their intervals, and a paired test of two systems."""

import math
from typing import NamedTuple

import numpy as np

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
