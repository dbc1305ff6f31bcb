"""Given the conjunctions: each clause's length, the order in which they run, their outputs."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

import numpy as np

from ...data.examples import Example
from .patterns import Pattern, Template, WordClasses, Words, split

MAX_CLAUSES = 5  # every order of them is tried
MAX_CLAUSE_WORDS = 100  # the work on a clause grows with the square of its length
ROWS_PER_ORDER = 40
TRIMMING_ROUNDS = 3


class Clause(NamedTuple):
    pattern: Pattern
    fillers: Words


@dataclass
class SplitPair:
    clauses: list[Clause]
    joints: Words
    target: Words

    def cut(
        self, order: Sequence[int], lengths: dict[Pattern, int]
    ) -> Iterator[tuple[Clause, Words]]:
        start = 0
        for index in order:
            clause = self.clauses[index]
            yield clause, self.target[start : (start := start + lengths[clause.pattern])]


def split_rows(
    examples: Iterable[Example], conjunctions: Collection[str], classes: WordClasses
) -> list[SplitPair]:
    """The examples that have no empty or overlong clause, and not too many."""
    rows = []
    for example in examples:
        parts, joints = split(example.source, conjunctions)
        if all(parts) and len(parts) <= MAX_CLAUSES and max(map(len, parts)) <= MAX_CLAUSE_WORDS:
            clauses = [Clause(classes.pattern(part), classes.fillers(part)) for part in parts]
            rows.append(SplitPair(clauses, joints, tuple(example.target)))
    return rows


def solve_lengths(rows: Sequence[SplitPair]) -> tuple[dict[Pattern, int], list[SplitPair]]:
    """Each pattern's output length, and the rows whose length is the sum of their clauses'.

    It is least squares, refitted without the rows that miss by most, as they may be corrupt.
    """
    patterns = dict.fromkeys(clause.pattern for row in rows for clause in row.clauses)
    column = {pattern: index for index, pattern in enumerate(patterns)}
    spare = len(column)  # the column of the clauses that a row lacks
    uses = np.full((len(rows), MAX_CLAUSES), spare)
    for index, row in enumerate(rows):
        uses[index, : len(row.clauses)] = [column[clause.pattern] for clause in row.clauses]
    totals = np.array([len(row.target) for row in rows], dtype=float)

    trusted = np.ones(len(rows), dtype=bool)
    for _ in range(TRIMMING_ROUNDS):
        gram, sums, kept = np.zeros((spare + 1, spare + 1)), np.zeros(spare + 1), uses[trusted]
        np.add.at(gram, (kept[:, :, None], kept[:, None, :]), 1)
        np.add.at(sums, kept, totals[trusted, None])
        ridge = 1e-6 * np.eye(spare)  # for lengths that the rows leave open
        lengths = np.append(np.linalg.solve(gram[:spare, :spare] + ridge, sums[:spare]), 0)
        misses = np.abs(lengths[uses].sum(1) - totals)
        trusted = misses <= max(0.5, np.quantile(misses, 0.9))

    whole = np.append(lengths[:spare].round().clip(min=1), 0).astype(int)
    fits = whole[uses].sum(1) == totals
    return (
        dict(zip(patterns, whole.tolist(), strict=False)),
        [row for row, fit in zip(rows, fits, strict=True) if fit],
    )


def choose_orders(
    rows: Sequence[SplitPair], lengths: dict[Pattern, int], classes: WordClasses
) -> dict[Words, tuple[int, ...]]:
    """For each run of conjunctions, the order that cuts the outputs into the fewest surprises.

    A surprise is a new output for a pattern, or a class's token in a clause that lacks its word.
    """
    groups = defaultdict(list)
    for row in rows:
        groups[row.joints].append(row)
    seen: set[tuple[Pattern, Template]] = set()

    def readings(group: list[SplitPair], order: Sequence[int]) -> set[tuple[Pattern, Template]]:
        return {
            (pattern, tuple(fillers.index(t) if t in fillers else t for t in segment))
            for row in group[:: len(group) // ROWS_PER_ORDER + 1]
            for (pattern, fillers), segment in row.cut(order, lengths)
        }

    def surprises(found: set[tuple[Pattern, Template]]) -> int:
        return len(found - seen) + sum(not classes.class_tokens.isdisjoint(t) for _, t in found)

    orders = {}
    for joints in sorted(groups, key=lambda joints: (len(joints), -len(groups[joints]))):
        options = {o: readings(groups[joints], o) for o in permutations(range(len(joints) + 1))}
        orders[joints] = min(options, key=lambda order: surprises(options[order]))
        seen |= options[orders[joints]]
    return orders


def vote_templates(
    rows: Sequence[SplitPair], lengths: dict[Pattern, int], orders: dict[Words, tuple[int, ...]]
) -> tuple[dict[Pattern, Template], Counter[Pattern]]:
    """Each pattern's output, by a vote at each step, and how many clauses have the pattern."""
    segments = Counter(pair for row in rows for pair in row.cut(orders[row.joints], lengths))
    votes: dict[Pattern, list[Counter[str | int]]] = {}
    support: Counter[Pattern] = Counter()
    for ((pattern, fillers), segment), count in segments.items():
        support[pattern] += count
        steps = votes.setdefault(pattern, [Counter() for _ in segment])
        for tally, token in zip(steps, segment, strict=True):
            slots = [slot for slot, filler in enumerate(fillers) if filler == token]
            tally.update(dict.fromkeys([*slots, token], count))

    def winner(tally: Counter[str | int]) -> str | int:
        return max(tally, key=lambda item: (tally[item], isinstance(item, int)))

    return {pattern: tuple(map(winner, steps)) for pattern, steps in votes.items()}, support
