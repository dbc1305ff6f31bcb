"""How targets are written, as far as the training pairs show it."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise, product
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


def implied_tokens(examples: Sequence[Example], brackets: dict[str, int]) -> tuple[set[str], ...]:
    """Tokens that follow from an earlier one, as a keyword from its function, and need no word.

    The first set follows from a token in the same brackets, and the second from one just outside.
    The parts of a name are in neither.
    """
    rows = examples[:: len(examples) // SAMPLE + 1]
    levels = [
        level
        for row in rows
        for level in _levels(row.target, nest([brackets.get(t, 0) for t in row.target]) or [], [])
    ]
    names = {b for row in rows for a, b in pairwise(row.target) if _is_name(a, b, row.source)}
    seen = Counter(token for level in levels for token in level.own)
    ordered = Counter(pair for level in levels for pair in level.ordered())

    def implied(from_outside: bool) -> set[str]:
        counts = Counter(
            token
            for level in levels
            for index, token in enumerate(level.own)
            if any(
                seen[other] >= MIN_EVIDENCE and ordered[other, token] >= NEARLY_ALL * seen[other]
                for other in level.own[:index] + level.outer * from_outside
            )
        )
        return {token for token, count in counts.items() if count >= 0.9 * seen[token]} - names

    within = implied(from_outside=False)
    return within, set(filter(is_wordlike, implied(from_outside=True) - within))


def _is_name(first: str, second: str, words: Sequence[str]) -> bool:
    both = first.casefold(), second.casefold()
    return all(map(is_wordlike, both)) and both in pairwise(map(str.casefold, words))


class Level(NamedTuple):
    """The distinct tokens of one pair of brackets. Only those of `f ( x )` hide what they hold."""

    outer: list[str]
    own: list[str]  # their function, then what stands directly within
    inner: set[str]

    def ordered(self) -> set[tuple[str, str]]:
        return {*combinations(self.own, 2), *product(self.own, self.inner)}


def _levels(target: Sequence[str], items: list[int | Group], outer: list[str]) -> list[Level]:
    levels = list[Level]()
    for before, item in zip([None, *items], items, strict=False):
        if isinstance(item, Group):
            start = item.start if is_wordlike(target[item.start]) else before
            name = list(filter(is_wordlike, [target[start]] if isinstance(start, int) else []))
            own = [*dict.fromkeys(name + [target[i] for i in item.items if isinstance(i, int)])]
            is_applied = bool(name) and start != item.start
            levels += (below := _levels(target, item.items, own))
            inner = {token for level in below if level.outer is own for token in level.own}
            levels.append(Level([] if is_applied else outer, own, inner))
    return levels


@dataclass(frozen=True)
class Notation:
    brackets: dict[str, int]
    applying: set[str]  # opening brackets that follow their function, as in `f ( x )`
    infixes: set[str]  # tokens that stand between their operands
    prefixes: set[str]  # marks that belong to the term after them, such as a sign or a quote
    suffixes: set[str]
    keys: set[str]  # brackets with one of these belong to the function outside them

    @classmethod
    def of(
        cls,
        examples: Sequence[Example],
        anchors: Sequence[Anchors],
        brackets: dict[str, int],
        keys: set[str],
    ) -> "Notation":
        seen, applying, infixes = Counter[str](), Counter[str](), Counter[str]()
        operands: dict[str, set[str]] = defaultdict(set)
        # For each side of a term: the term, the token next to it, and the one beyond that.
        neighbours = {side: Counter[tuple[str, str, str]]() for side in (-1, 1)}
        for example, words in zip(examples, anchors, strict=True):
            tokens = ["", "", *example.target, "", ""]
            for index, (token, word) in enumerate(zip(example.target, words, strict=True), 2):
                before, after = tokens[index - 1], tokens[index + 1]
                seen[token] += 1
                is_plain_opening = brackets.get(token, 0) > 0 and not is_wordlike(token)
                applying[token] += is_plain_opening and is_wordlike(before)
                ends_term = brackets[before] < 0 if before in brackets else is_wordlike(before)
                starts_term = is_wordlike(after) or brackets.get(after, 0) > 0
                infixes[token] += ends_term and starts_term and token not in brackets
                operands[token].add(before)
                if word is not None and is_wordlike(token):
                    for side, counts in neighbours.items():
                        counts[token, tokens[index + side], tokens[index + 2 * side]] += 1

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
            brackets, usual(applying), usual(infixes) - prefixes - middles, prefixes, suffixes, keys
        )


def _marks(neighbours: Counter[tuple[str, str, str]], brackets: dict[str, int]) -> set[str]:
    """The signs that are optional: their terms also come with what lies beyond next to them."""
    adjacent = {(term, token) for term, token, _ in neighbours}
    nearest, optional = Counter[str](), Counter[str]()
    for (term, token, beyond), count in neighbours.items():
        if token and not is_wordlike(token) and token not in brackets:
            nearest[token] += count
            optional[token] += count * (not is_wordlike(beyond) and (term, beyond) in adjacent)
    return {token for token, count in optional.items() if 2 * count > nearest[token]}
