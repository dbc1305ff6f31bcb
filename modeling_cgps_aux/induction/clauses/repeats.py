"""Given each clause's output: which words set a count, and what is left as the unit.

The shortest period will not do. In SCAN "around" also repeats something, but it comes together
with "twice" and "thrice", and a clause has one count.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping

from .patterns import Pattern, Template

MIN_PERIODIC_SHARE = 0.9  # of the clauses with a word, for it to count as a multiplier
MAX_MULTIPLIERS = 200  # each is compared with all the others

Templates = Mapping[Pattern, Template]


def factor_repeats(
    templates: Templates, support: Counter[Pattern]
) -> tuple[dict[str, int], dict[Pattern, Template]] | None:
    """The words that set a count, with it, and the units. The fewest distinct units win."""
    patterns_with = defaultdict(list)
    for pattern in templates:
        for word in dict.fromkeys(pattern):
            if isinstance(word, str):
                patterns_with[word].append(pattern)
    multipliers = {}
    for word, patterns in patterns_with.items():
        if (count := _multiplier(word, patterns, templates, support)) > 1:
            multipliers[word] = count
        if len(multipliers) > MAX_MULTIPLIERS:
            return None
    holders = {word: set(patterns_with[word]) for word in multipliers}
    places = {word: {_around(word, p) for p in holders[word]} for word in multipliers}
    options = [{}, *(_alternatives(word, multipliers, holders, places) for word in multipliers)]
    counts = min(options, key=lambda counts: len(_units(counts, templates, support)))
    votes = _units(counts, templates, support).most_common()
    return counts, dict(rule for rule, _ in reversed(votes))  # so that the commonest stays


def _multiplier(
    word: str, patterns: list[Pattern], templates: Templates, support: Counter[Pattern]
) -> int:
    """A count that divides the word's outputs, best the one that leaves those without the word."""
    needed = MIN_PERIODIC_SHARE * sum(support[pattern] for pattern in patterns)
    typical = len(templates[max(patterns, key=support.__getitem__)])
    periodic = [
        count
        for count in range(1, typical + 1)
        if typical % count == 0
        and sum(support[p] for p in patterns if _unit(templates[p], count)) >= needed
    ]

    def matches(count: int) -> int:
        return sum(
            templates.get(_without(p, {word: count}), ()) * count == templates[p] for p in patterns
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
    counts: Mapping[str, int], templates: Templates, support: Counter[Pattern]
) -> Counter[tuple[Pattern, Template]]:
    units: Counter[tuple[Pattern, Template]] = Counter()
    for pattern, template in templates.items():
        count = math.prod(counts.get(word, 1) for word in pattern if isinstance(word, str))
        if unit := _unit(template, count):
            units[_without(pattern, counts), unit] += support[pattern]
    return units


def _unit(template: Template, count: int) -> Template | None:
    unit = template[: len(template) // count]
    return unit if unit * count == template else None


def _without(pattern: Pattern, words: Mapping[str, int]) -> Pattern:
    return tuple(item for item in pattern if item not in words)


def _around(word: str, pattern: Pattern) -> tuple[Pattern, Pattern]:
    return pattern[: pattern.index(word)], pattern[pattern.index(word) + 1 :]
