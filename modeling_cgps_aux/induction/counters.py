"""Induction for outputs that are a row of clauses, each a unit repeated.

`induce_rules` tries sets of conjunctions. For each, `_fit` solves for the clauses' lengths, finds
the order in which they run, votes on their outputs, and factors the repeats out. Templates cannot
stand in for this: they build a clause from neighbouring words, and so miss languages in which the
count stands between the words of its unit.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, permutations
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np

from ..data.examples import Example, distinct
from ..data.streams import Labeller, Segment, counter_streams, offset_streams
from .templates import Induced
from .word_classes import find_word_classes

MIN_EXPLAINED = 0.8  # below this share of the pairs, the data is taken to have another shape
MIN_COMPRESSION = 2  # command patterns for each unit; fewer, and the rules only list the data
MIN_PERIODIC_SHARE = 0.9  # of the clauses with a word, for it to count as a multiplier
TRIMMING_ROUNDS, TRUSTED_SHARE = 3, 0.9  # least squares is refitted on the rows that it fits best
MAX_UNITS_SHOWN = 20

# These bound the time that is spent on data of another shape.
SEARCH_ROWS = 3000  # on which sets of conjunctions are tried
MAX_CANDIDATES, MAX_TRIALS = 8, 32  # words that may be conjunctions, and sets of them to fit
MAX_PATTERNS = 1500  # in the rows that are searched
MAX_ALL_PATTERNS = 6000  # their lengths are solved for with a square matrix
MAX_CLAUSES, ROWS_PER_ORDER = 5, 40  # every order of the clauses is tried, on so many rows
MAX_CLAUSE_WORDS = 100  # the work on a clause grows with the square of its length
MAX_MULTIPLIERS = 200  # each is compared with all the others

Words = tuple[str, ...]
Pattern = tuple[str | int, ...]  # a clause, with the index of its class for each class word
Output = tuple[str | int, ...]  # an output, with k for the token of the clause's kth class word
Outputs = Mapping[Pattern, Output]


@dataclass(frozen=True)
class WordClasses:
    classes: Sequence[Mapping[str, str]]  # each class's words, with their output tokens

    @cached_property
    def meanings(self) -> dict[str, str]:
        return {word: token for words in self.classes for word, token in words.items()}

    @cached_property
    def class_tokens(self) -> set[str]:
        return set(self.meanings.values())

    @cached_property
    def _class_of(self) -> dict[str, int]:
        return {word: index for index, words in enumerate(self.classes) for word in words}

    def pattern(self, clause: Sequence[str]) -> Pattern:
        return tuple(self._class_of.get(word, word) for word in clause)

    def fillers(self, clause: Sequence[str]) -> Words:
        """The tokens of the clause's class words, which an output's numbers stand for."""
        return tuple(self.meanings[word] for word in clause if word in self.meanings)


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


@dataclass(frozen=True)
class Rules(Induced):
    """An output is one segment for each clause, and a segment is a unit repeated."""

    classes: WordClasses
    orders: Mapping[Words, tuple[int, ...]]  # a command's conjunctions -> its clauses as they run
    counts: Mapping[str, int]  # a word -> how many times its clause's unit comes
    units: Mapping[Pattern, Output]  # a clause less those words -> its unit

    @cached_property
    def conjunctions(self) -> set[str]:
        return {word for words in self.orders for word in words}

    def read(self, command: Sequence[str]) -> list[Segment] | None:
        """The command's segments as they run, or None if no rule covers a part of it."""
        clauses, joints = split(command, self.conjunctions)
        if joints not in self.orders:
            return None
        segments = []
        for index in self.orders[joints]:
            words = [word for word in clauses[index] if word not in self.counts]
            if (output := self.units.get(self.classes.pattern(words))) is None:
                return None
            fillers = self.classes.fillers(words)
            unit = [fillers[item] if isinstance(item, int) else item for item in output]
            repeats = math.prod(self.counts.get(word, 1) for word in clauses[index])
            segments.append(Segment(index, unit, repeats))
        return segments

    def explain(self, example: Example) -> list[Segment] | None:
        """The example's segments, if they spell its target."""
        segments = self.read(example.source) or []
        output = [token for _, unit, repeats in segments for token in list(unit) * repeats]
        return segments if segments and output == list(example.target) else None

    def explains(self, example: Example) -> bool:
        return self.explain(example) is not None

    @property
    def stream_sets(self) -> dict[str, Labeller]:
        sizes = max(self.counts.values(), default=1), max(map(len, self.units.values()))

        def counters(example: Example) -> dict[str, list[int]] | None:
            return counter_streams(segments) if (segments := self.explain(example)) else None

        def paper(example: Example) -> dict[str, list[int]] | None:
            return offset_streams(streams, *sizes) if (streams := counters(example)) else None

        return {"counters": counters, "paper": paper}

    def __str__(self) -> str:
        classes = [
            (_class_name(index), ", ".join(f"{word} -> {token}" for word, token in words.items()))
            for index, words in enumerate(self.classes.classes)
        ]
        orders = [_order_rule(*rule) for rule in sorted(self.orders.items()) if rule[0]]
        counts = sorted(self.counts.items(), key=lambda rule: rule[::-1])
        units = sorted((_unit_rule(*rule) for rule in self.units.items()), key=len)
        if len(units) > MAX_UNITS_SHOWN:
            units[MAX_UNITS_SHOWN:] = [f"and {len(units) - MAX_UNITS_SHOWN} more"]
        sections = {
            "Word classes": [f"{name}: {words}" for name, words in classes],
            "Order of clauses": sorted(orders, key=len),
            "Counts": [f"{word} -> {count} times" for word, count in counts],
            "Units": units,
        }
        return "\n".join(
            "\n  ".join([f"{title}:", *lines]) for title, lines in sections.items() if lines
        )


def induce_rules(examples: Sequence[Example]) -> Rules | None:
    """Rules that explain most of the pairs as repeated units, or None if there are none."""
    classes, pairs = WordClasses(find_word_classes(examples)), distinct(examples)
    sample = random.Random(0).sample(pairs, min(len(pairs), SEARCH_ROWS))
    candidates = _candidates(pairs)
    sizes = {
        words: _count_patterns(sample, words, classes)
        for size in range(len(candidates) + 1)
        for words in combinations(candidates, size)
    }

    best, least = None, len(sample)
    for words in sorted(sizes, key=sizes.__getitem__)[:MAX_TRIALS]:
        if sizes[words] > min(least, MAX_PATTERNS):
            break
        if rules := _fit(sample, words, classes):
            unexplained = sum(rules.explain(pair) is None for pair in sample)
            compresses = len(rules.units) * MIN_COMPRESSION <= sizes[()]
            if compresses and sizes[words] + unexplained <= least:
                best, least = words, sizes[words] + unexplained - 1
    if best is None or not (rules := _fit(pairs, best, classes)):
        return None
    explained = sum(rules.explain(pair) is not None for pair in pairs)
    return rules if explained >= MIN_EXPLAINED * len(pairs) else None


def _candidates(pairs: Sequence[Example]) -> list[str]:
    """Words that only stand inside commands, mostly between a possible end and a possible start."""
    starts, ends = ({pair.source[edge] for pair in pairs} for edge in (0, -1))
    inside: Counter[str] = Counter()
    between: Counter[str] = Counter()
    for pair in pairs:
        for before, word, after in zip(pair.source, pair.source[1:], pair.source[2:], strict=False):
            inside[word] += 1
            between[word] += before in ends and after in starts
    words = [word for word, count in between.most_common() if 2 * count >= inside[word]]
    return [word for word in words if word not in starts | ends][:MAX_CANDIDATES]


def _count_patterns(pairs: Sequence[Example], words: Collection[str], classes: WordClasses) -> int:
    clauses = {clause for pair in pairs for clause in split(pair.source, words)[0]}
    return len(set(map(classes.pattern, clauses)))


def _fit(
    pairs: Sequence[Example], conjunctions: Collection[str], classes: WordClasses
) -> Rules | None:
    rows = _split_pairs(pairs, conjunctions, classes)
    if not 0 < len({clause.pattern for row in rows for clause in row.clauses}) <= MAX_ALL_PATTERNS:
        return None
    lengths, rows = solve_lengths(rows)
    if len(rows) < MIN_EXPLAINED * len(pairs):
        return None
    orders = choose_orders(rows, lengths, classes)
    factored = factor_repeats(*vote_outputs(rows, lengths, orders))
    return Rules(classes, orders, *factored) if factored else None


def split(command: Sequence[str], conjunctions: Collection[str]) -> tuple[list[Words], Words]:
    """A command's clauses, and the conjunctions between them."""
    cuts = [index for index, word in enumerate(command) if word in conjunctions]
    bounds = zip([-1, *cuts], [*cuts, len(command)], strict=True)
    clauses = [tuple(command[before + 1 : after]) for before, after in bounds]
    return clauses, tuple(command[index] for index in cuts)


def _split_pairs(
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
        trusted = misses <= max(0.5, np.quantile(misses, TRUSTED_SHARE))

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
    seen: set[tuple[Pattern, Output]] = set()

    def readings(group: list[SplitPair], order: Sequence[int]) -> set[tuple[Pattern, Output]]:
        return {
            (pattern, tuple(fillers.index(t) if t in fillers else t for t in segment))
            for row in group[:: len(group) // ROWS_PER_ORDER + 1]
            for (pattern, fillers), segment in row.cut(order, lengths)
        }

    def surprises(found: set[tuple[Pattern, Output]]) -> int:
        return len(found - seen) + sum(not classes.class_tokens.isdisjoint(t) for _, t in found)

    orders = {}
    for joints in sorted(groups, key=lambda joints: (len(joints), -len(groups[joints]))):
        options = {o: readings(groups[joints], o) for o in permutations(range(len(joints) + 1))}
        orders[joints] = min(options, key=lambda order: surprises(options[order]))
        seen |= options[orders[joints]]
    return orders


def vote_outputs(
    rows: Sequence[SplitPair], lengths: dict[Pattern, int], orders: dict[Words, tuple[int, ...]]
) -> tuple[dict[Pattern, Output], Counter[Pattern]]:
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


def factor_repeats(
    outputs: Outputs, support: Counter[Pattern]
) -> tuple[dict[str, int], dict[Pattern, Output]] | None:
    """The words that set a count, with it, and the units. The fewest distinct units win.

    The shortest period will not do. In SCAN "around" also repeats something, but it comes together
    with "twice" and "thrice", and a clause has one count.
    """
    patterns_with = defaultdict(list)
    for pattern in outputs:
        for word in dict.fromkeys(pattern):
            if isinstance(word, str):
                patterns_with[word].append(pattern)
    multipliers = {}
    for word, patterns in patterns_with.items():
        if (count := _multiplier(word, patterns, outputs, support)) > 1:
            multipliers[word] = count
        if len(multipliers) > MAX_MULTIPLIERS:
            return None
    holders = {word: set(patterns_with[word]) for word in multipliers}
    places = {word: {_around(word, p) for p in holders[word]} for word in multipliers}
    options = [{}, *(_alternatives(word, multipliers, holders, places) for word in multipliers)]
    counts = min(options, key=lambda counts: len(_units(counts, outputs, support)))
    votes = _units(counts, outputs, support).most_common()
    return counts, dict(rule for rule, _ in reversed(votes))  # so that the commonest stays


def _multiplier(
    word: str, patterns: list[Pattern], outputs: Outputs, support: Counter[Pattern]
) -> int:
    """A count that divides the word's outputs, best the one that leaves those without the word."""
    needed = MIN_PERIODIC_SHARE * sum(support[pattern] for pattern in patterns)
    typical = len(outputs[max(patterns, key=support.__getitem__)])
    periodic = [
        count
        for count in range(1, typical + 1)
        if typical % count == 0
        and sum(support[p] for p in patterns if _unit(outputs[p], count)) >= needed
    ]

    def matches(count: int) -> int:
        return sum(
            outputs.get(_without(p, {word: count}), ()) * count == outputs[p] for p in patterns
        )

    return 1 if periodic == [1] else max(periodic, key=lambda count: (matches(count), count))


def _alternatives(
    first: str,
    multipliers: Mapping[str, int],
    holders: Mapping[str, set[Pattern]],
    places: Mapping[str, set[tuple[Pattern, Pattern]]],
) -> dict[str, int]:
    """A word, and the multipliers that take its place in some clause and never join it in one."""
    group, taken = [first], set(holders[first])
    for member in group:
        for word in multipliers:
            if taken.isdisjoint(holders[word]) and not places[word].isdisjoint(places[member]):
                group.append(word)
                taken |= holders[word]
    return {word: multipliers[word] for word in group}


def _units(
    counts: Mapping[str, int], outputs: Outputs, support: Counter[Pattern]
) -> Counter[tuple[Pattern, Output]]:
    units: Counter[tuple[Pattern, Output]] = Counter()
    for pattern, output in outputs.items():
        count = math.prod(counts.get(word, 1) for word in pattern if isinstance(word, str))
        if unit := _unit(output, count):
            units[_without(pattern, counts), unit] += support[pattern]
    return units


def _unit(output: Output, count: int) -> Output | None:
    unit = output[: len(output) // count]
    return unit if unit * count == output else None


def _without(pattern: Pattern, words: Mapping[str, int]) -> Pattern:
    return tuple(item for item in pattern if item not in words)


def _around(word: str, pattern: Pattern) -> tuple[Pattern, Pattern]:
    return pattern[: pattern.index(word)], pattern[pattern.index(word) + 1 :]


def _class_name(index: int) -> str:
    letter, cycle = ascii_uppercase[index % 26], index // 26
    return f"<{letter}{cycle or ''}>"


def _order_rule(joints: Words, order: tuple[int, ...]) -> str:
    command = "".join(f" {word} #{number}" for number, word in enumerate(joints, start=2))
    return f"#1{command} -> {' '.join(f'#{index + 1}' for index in order)}"


def _unit_rule(pattern: Pattern, output: Output) -> str:
    slots: list[str] = []
    for item in pattern:
        if isinstance(item, int):
            name = _class_name(item)
            slots.append(name + "'" * sum(slot.startswith(name) for slot in slots))
    names = iter(slots)
    clause = (next(names) if isinstance(item, int) else item for item in pattern)
    unit = (slots[item] if isinstance(item, int) else item for item in output)
    return f"{' '.join(clause)} -> {' '.join(unit)}"
