"""How targets are written, as far as the training pairs show it."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import NamedTuple

from ...data.examples import Example
from .alignment import Anchors, is_wordlike

NEARLY_ALL = 0.95
MIN_EVIDENCE = 4  # brackets with a token, before it can imply another
SAMPLE = 3000
MIN_BRACKETED = 0.3  # the share of targets with brackets, for these to give the trees


class Group(NamedTuple):
    """A pair of brackets, by their positions in the target, and what lies between."""

    start: int
    end: int  # past the closing one
    items: list["int | Group"]


def depth_change(token: str) -> int:
    """1 for a token that opens a bracket, such as `(`, `「` or `[IN:CALL`, and -1 to close."""
    kinds = [unicodedata.category(character) for character in token]
    return max(-1, min(kinds.count("Ps") - kinds.count("Pe"), 1))


def nest(changes: Sequence[int]) -> list[int | Group] | None:
    """The positions of a target in their brackets, or None if these do not match."""
    starts: list[int] = []
    levels: list[list[int | Group]] = [[]]
    for index, change in enumerate(changes):
        if change > 0:
            starts.append(index)
            levels.append([])
        elif change < 0:
            if not starts:
                return None
            items = levels.pop()
            levels[-1].append(Group(starts.pop(), index + 1, items))
        else:
            levels[-1].append(index)
    return None if starts else levels[0]


def find_brackets(examples: Sequence[Example]) -> dict[str, int]:
    """Each token that opens or closes a bracket, if enough targets have matching ones."""
    tokens = {token for example in examples for token in example.target}
    brackets = {token: change for token in tokens if (change := depth_change(token))}
    nested = (nest([brackets.get(token, 0) for token in row.target]) for row in examples)
    grouped = sum(any(isinstance(item, Group) for item in items or ()) for items in nested)
    return brackets if grouped >= MIN_BRACKETED * len(examples) else {}


def implied_tokens(examples: Sequence[Example], brackets: dict[str, int]) -> set[str]:
    """Tokens that follow from an earlier one of their brackets, as a keyword from its function.

    They need no word, even if one always comes with them. The parts of a name do.
    """
    rows = examples[:: len(examples) // SAMPLE + 1]
    levels = [
        level
        for row in rows
        for level in _levels(row.target, nest([brackets.get(t, 0) for t in row.target]) or [])
    ]
    names = {b for row in rows for a, b in pairwise(row.target) if _is_name(a, b, row.source)}
    seen = Counter(token for level in levels for token in level)
    ordered = Counter(pair for level in levels for pair in combinations(level, 2))
    implied = Counter(
        token
        for level in levels
        for index, token in enumerate(level)
        if any(
            seen[other] >= MIN_EVIDENCE and ordered[other, token] >= NEARLY_ALL * seen[other]
            for other in level[:index]
        )
    )
    return {token for token, count in implied.items() if count >= 0.9 * seen[token]} - names


def _is_name(first: str, second: str, words: Sequence[str]) -> bool:
    both = first.casefold(), second.casefold()
    return all(map(is_wordlike, both)) and both in pairwise(map(str.casefold, words))


def _levels(target: Sequence[str], items: list[int | Group]) -> Iterator[list[str]]:
    """For each pair of brackets: their function, then the distinct tokens directly within."""
    for before, item in zip([None, *items], items, strict=False):
        if isinstance(item, Group):
            start = item.start if is_wordlike(target[item.start]) else before
            name = [target[start]] if isinstance(start, int) else []
            own = [target[i] for i in item.items if isinstance(i, int)]
            yield list(dict.fromkeys([*filter(is_wordlike, name), *own]))
            yield from _levels(target, item.items)


@dataclass(frozen=True)
class Notation:
    brackets: dict[str, int]
    applying: set[str]  # opening brackets that follow their function, as in `f ( x )`
    infixes: set[str]  # tokens that stand between their operands
    prefixes: set[str]  # marks that belong to the term after them, such as a sign or a quote
    suffixes: set[str]

    @classmethod
    def of(
        cls, examples: Sequence[Example], anchors: Sequence[Anchors], brackets: dict[str, int]
    ) -> "Notation":
        seen, applying, infixes = Counter[str](), Counter[str](), Counter[str]()
        operands: dict[str, set[str]] = defaultdict(set)
        # For each side of a term: the token next to it, with the one beyond that.
        neighbours = {-1: Counter[tuple[str, str]](), 1: Counter[tuple[str, str]]()}
        for example, words in zip(examples, anchors, strict=True):
            tokens = ["", "", *example.target, "", ""]
            for index, (token, word) in enumerate(zip(example.target, words, strict=True), 2):
                before, after = tokens[index - 1], tokens[index + 1]
                seen[token] += 1
                applying[token] += brackets.get(token, 0) > 0 and is_wordlike(before)
                ends_term = is_wordlike(before) or brackets.get(before, 0) < 0
                starts_term = is_wordlike(after) or brackets.get(after, 0) > 0
                infixes[token] += ends_term and starts_term and token not in brackets
                operands[token].add(before)
                if word is not None and is_wordlike(token):
                    for side, counts in neighbours.items():
                        counts[tokens[index + side], tokens[index + 2 * side]] += 1

        def usual(counts: Counter[str]) -> set[str]:
            return {token for token, count in counts.items() if count >= NEARLY_ALL * seen[token]}

        prefixes, suffixes = (_marks(counts, brackets) for counts in neighbours.values())
        # The middle of a name, unlike an operator, follows few different tokens.
        middles = {
            t
            for t in seen
            if is_wordlike(t) and operands[t].isdisjoint(brackets) and len(operands[t]) < 3
        }
        return cls(
            brackets, usual(applying), usual(infixes) - prefixes - middles, prefixes, suffixes
        )


def _marks(neighbours: Counter[tuple[str, str]], brackets: dict[str, int]) -> set[str]:
    """The signs that are optional: what lies beyond one is often next to a term itself."""
    nearest = Counter[str]()
    for (token, _), count in neighbours.items():
        nearest[token] += count
    optional = Counter[str]()
    for (token, beyond), count in neighbours.items():
        is_sign = token and not is_wordlike(token) and token not in brackets
        if is_sign and not is_wordlike(beyond) and nearest[beyond] >= nearest[token] / 20:
            optional[token] += count
    return {token for token, count in optional.items() if count >= NEARLY_ALL * nearest[token]}
