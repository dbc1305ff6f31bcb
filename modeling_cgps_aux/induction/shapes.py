"""Summarising the shapes of the training commands, as `CommandShapes` reads them.

A new combination is not a new shape. So words are first put in classes, and two classes that were
never neighbours count as odd only if they are so common that they would have been.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations, pairwise
from typing import Any

from ..models.checks import CommandShapes

MAX_CLASSES = 64  # the most common ones; too little is known of the rest
MIN_SHARED_NEIGHBOURS = 0.8  # of all that either of two classes has, for them to become one
FALSE_ALARMS = 0.005  # the share of training commands that may seem odd beside all the others
EDGE = ""

Words = Sequence[str]
Neighbours = Counter[tuple[str, str]]  # a class goes by the name of one of its words


def summarise(
    commands: Iterable[Words], alike: Iterable[Collection[str]] = (), by_one_side: bool = False
) -> dict[str, Any]:
    """`alike` has the classes that the targets show, as of a verb that only ever came alone.

    Where no targets can show any, `by_one_side` joins the words that have the same neighbours on
    either side. So "red" is like "blue", though only one of them has come before "ball".
    """
    distinct = sorted(set(map(tuple, commands)))
    word_pairs = Counter(pair for words in distinct for pair in pairwise([EDGE, *words, EDGE]))
    name_of = {word: word for word, _ in word_pairs}
    name_of |= {word: min(words) for words in alike for word in words}
    while renamed := _merges(pairs := _by_class(word_pairs, name_of), by_one_side):
        name_of = {word: renamed.get(name, name) for word, name in name_of.items()}

    names, sizes = [EDGE, *_most_common(pairs)], _sizes(pairs)
    rows = [[name_of[word] for word in words] for words in distinct]
    # How common the classes are whose meeting only one command shows, for each command.
    surprises = (
        (sizes[a] * sizes[b] for a, b in pairwise([EDGE, *row, EDGE]) if pairs[a, b] == 1)
        for row in rows
    )
    by_chance = sorted(max(row, default=0) for row in surprises)[-1 - int(FALSE_ALARMS * len(rows))]
    counted = _marks_of_parts(pairs, names[1:])
    return {
        "classes": [sorted(w for w in name_of if w and name_of[w] == name) for name in names],
        "never_next": [
            "".join("01"[not pairs[a, b] and sizes[a] * sizes[b] > by_chance] for b in names)
            for a in names
        ],
        "counted": [number for number, name in enumerate(names) if name in counted],
        "most": max(sum(name in counted for name in row) for row in rows),
        "shortest": min(map(len, rows)),
    }


def widened(summary: dict[str, Any], commands: Iterable[Words]) -> dict[str, Any]:
    """The summary for a model that has gone on to learn these commands too."""
    shapes, most = CommandShapes(summary), summary["most"]
    shortest = summary.get("shortest", 0)
    never_next = [list(row) for row in summary["never_next"]]
    for words in set(map(tuple, commands)):
        most, shortest = max(most, len(shapes.counted(words))), min(shortest, len(words))
        for first, second in shapes.neighbours(words).values():
            never_next[first][second] = "0"
    never = list(map("".join, never_next))
    return summary | {"never_next": never, "most": most, "shortest": shortest}


def _by_class(word_pairs: Neighbours, name_of: dict[str, str]) -> Neighbours:
    pairs: Neighbours = Counter()
    for (first, second), count in word_pairs.items():
        pairs[name_of[first], name_of[second]] += count
    return pairs


def _sizes(pairs: Neighbours) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for (first, _), count in pairs.items():
        sizes[first] += count
    return sizes


def _most_common(pairs: Neighbours) -> list[str]:
    return [name for name, _ in _sizes(pairs).most_common() if name != EDGE][:MAX_CLASSES]


def _sides(pairs: Neighbours) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """The classes that come before each class, and those that come after it."""
    before, after = defaultdict(set), defaultdict(set)
    for first, second in pairs:
        after[first].add(second)
        before[second].add(first)
    return before, after


def _merges(pairs: Neighbours, by_one_side: bool) -> dict[str, str]:
    """New names for the classes that have nearly the same neighbours as a more common one."""
    sides, renamed = _sides(pairs), dict[str, str]()
    for one, other in combinations(_most_common(pairs), 2):
        shared = sum(len(side[one] & side[other]) for side in sides)
        either = sum(len(side[one] | side[other]) for side in sides)
        is_alike = shared >= MIN_SHARED_NEIGHBOURS * either
        is_alike |= by_one_side and any(side[one] == side[other] for side in sides)
        if is_alike and not renamed.keys() & {one, other}:
            renamed[other] = one
    return renamed


def _marks_of_parts(pairs: Neighbours, names: list[str]) -> set[str]:
    """The classes that stand only where one command could end and another start.

    Where there are none, a command's parts are told by the classes that can start one.
    """
    before, after = _sides(pairs)
    joins = {name for name in names if before[name] <= before[EDGE] and after[name] <= after[EDGE]}
    return joins or after[EDGE].intersection(names)
