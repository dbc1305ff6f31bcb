"""The search for the conjunctions whose rules describe the training pairs most briefly."""

import random
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import combinations

from ...data.examples import Example, distinct
from ..word_classes import find_word_classes
from .patterns import WordClasses, split
from .repeats import factor_repeats
from .rules import Rules
from .segments import choose_orders, solve_lengths, split_rows, vote_templates

MIN_EXPLAINED = 0.8  # below this share of the pairs, the data is taken to have another shape
MIN_COMPRESSION = 2  # command patterns for each unit; fewer, and the rules only list the data
SEARCH_ROWS = 3000
MAX_CANDIDATES = 8
MAX_TRIALS = 32
MAX_PATTERNS = 1500  # in the rows that are searched
MAX_ALL_PATTERNS = 6000  # their lengths are solved for with a square matrix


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
    rows = split_rows(pairs, conjunctions, classes)
    if not 0 < len({clause.pattern for row in rows for clause in row.clauses}) <= MAX_ALL_PATTERNS:
        return None
    lengths, rows = solve_lengths(rows)
    if len(rows) < MIN_EXPLAINED * len(pairs):
        return None
    orders = choose_orders(rows, lengths, classes)
    factored = factor_repeats(*vote_templates(rows, lengths, orders))
    return Rules(classes, orders, *factored) if factored else None
