"""What a target is made of: its atoms, the compounds that they form, and its pattern."""

import logging
import random
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, zip_longest

from ..data.examples import Example, Pair, with_progress
from ..data.spelling import as_written
from ..models.tree_templates import Node
from .templates import induce_templates
from .word_classes import find_word_classes

CLOSING = {"(": ")", "[": "]", "{": "}"}
MARKS = {*CLOSING, *CLOSING.values(), ","}  # they give a target its shape, and are no atoms
JOINERS = {"=", ":", ".", "_", '"', "'"}  # `time = noon` is one compound, and not two
MAX_ARGUMENTS = 4  # with more it is a list, in which an item's place does not matter
NGRAMS = (2, 3)


def in_tokens(examples: list[Example]) -> list[Example]:
    """With brackets and punctuation split from the words, as a model would read them."""
    return as_written({"train": examples})[0]["train"]


def has_brackets(examples: Sequence[Example]) -> bool:
    return 2 * sum(not CLOSING.keys().isdisjoint(row.target) for row in examples) >= len(examples)


def atoms(target: Sequence[str]) -> list[str]:
    return [token for token in target if token not in MARKS]


def ngrams(target: Sequence[str]) -> list[str]:
    return [" ".join(target[i : i + n]) for n in NGRAMS for i in range(len(target) - n + 1)]


@dataclass
class _Call:
    """An open bracket, with the first symbol of each argument so far."""

    parent: str
    bracket: str
    children: list[str] = field(default_factory=lambda: [""])

    def compounds(self) -> list[str]:
        return call_compounds(self.parent, self.children, self.bracket)


def call_compounds(parent: str, children: Sequence[str], bracket: str = "(") -> list[str]:
    """The parent with each child in turn, and `·` for the others."""
    count, found = len(children), []
    for place, child in enumerate(children):
        inside = ["…", child, "…"]
        if count <= MAX_ARGUMENTS:
            inside = ["·"] * place + [child] + ["·"] * (count - place - 1)
        if child:
            found.append(f"{parent}{bracket}{', '.join(inside)}{CLOSING[bracket]}")
    return found


def bracket_compounds(target: Sequence[str]) -> list[str]:
    """Each symbol with its parent, as in Shaw et al. (2021): `f(a, g(b))` has `f(a, ·)`,
    `f(·, g)` and `g(b)`.

    Within an argument, a symbol's parent is the one before it. That serves `key = value`,
    S-expressions and SQL alike.
    """
    found: list[str] = []
    calls: list[_Call] = []
    last = ""
    for token in target:
        if token in CLOSING:
            calls.append(_Call(last, token))
            last = ""
        elif token == "," and calls:
            calls[-1].children.append("")
            last = ""
        elif token in MARKS:
            if calls:
                found += calls[-1].compounds()
                last = calls.pop().parent
        elif token not in JOINERS:
            if last:
                found.append(f"{last} {token}")
            elif calls:
                calls[-1].children[-1] = token
            last = token
    return found + [compound for call in calls for compound in call.compounds()]


def depth(target: Sequence[str]) -> int:
    """How deep its brackets nest."""
    level = deepest = 0
    for token in target:
        if token in MARKS and token != ",":
            level += 1 if token in CLOSING else -1
            deepest = max(deepest, level)
    return deepest


def brackets_match(target: Sequence[str]) -> bool:
    awaited = []
    for token in target:
        if token in CLOSING:
            awaited.append(CLOSING[token])
        elif token in CLOSING.values() and (not awaited or awaited.pop() != token):
            return False
    return not awaited


logger = logging.getLogger(__name__)

SHORTEST, DRAWN = 500, 1500  # the pairs that templates are induced from
MIN_PARSED = 0.9  # the share of pairs with an induced tree, for trees to give the compounds
MAX_PARSING = 100_000_000  # the sum of the sources' lengths cubed: about half a minute
WORDS_NAMED = 2  # of a class


@dataclass(frozen=True)
class Compounds:
    kind: str
    of: Callable[[Example], list[str]]
    atoms: Callable[[Example], list[str]] = lambda example: atoms(example.target)
    depth: Callable[[Example], int | None] | None = None


def find_compounds(examples: Sequence[Example]) -> Compounds:
    """The choice depends on the pairs and not on their order, so a split's parts give the same."""
    if has_brackets(examples):
        return Compounds(
            "brackets",
            lambda example: bracket_compounds(example.target),
            depth=lambda example: depth(example.target),
        )
    if trees := Trees.induce(examples):
        return Compounds("induced trees", trees.compounds, trees.atoms, trees.depth)
    return Compounds("n-grams", lambda example: ngrams(example.target))


@dataclass
class Trees:
    """Names each node by its word, as in `twice(around)`. A row with no tree has n-grams.

    Words that can stand in for each other share a name, as masked names do in Shaw et al. (2021).
    Otherwise the cheapest way to diverge is to hold out one verb here and another there.
    """

    trees: Mapping[Pair, Node]
    classes: Mapping[str, str]  # a word -> the name of its class

    @classmethod
    def induce(cls, examples: Sequence[Example]) -> "Trees | None":
        rows = sorted({row.pair: row for row in examples}.values(), key=_shortest_first)
        if sum(len(row.source) ** 3 for row in rows) > MAX_PARSING:
            logger.info("These pairs are too many or too long to induce trees for.")
            return None
        longer = rows[SHORTEST:]
        sample = rows[:SHORTEST] + random.Random(0).sample(longer, min(DRAWN, len(longer)))
        if not (templates := induce_templates(sample)):
            return None
        parse = templates.finder.simplest(sample).tree
        trees = {row.pair: tree for row in with_progress(rows, "Parsing") if (tree := parse(row))}
        if len(trees) < MIN_PARSED * len(rows):
            return None
        classes = {
            word: "/".join([*words][:WORDS_NAMED] + ["…"] * (len(words) > WORDS_NAMED))
            for words in find_word_classes(sample)
            for word in words
        }
        return cls(trees, classes)

    def compounds(self, example: Example) -> list[str]:
        if (tree := self.trees.get(example.pair)) is None:
            return ngrams(example.target)
        names = [self.classes.get(word) or word.casefold() for word in example.source]
        return [
            compound
            for node in tree.walk()
            for compound in call_compounds(names[node.word], [names[c.word] for c in node.children])
        ]

    def atoms(self, example: Example) -> list[str]:
        """The nodes' words, and the target's tokens once each, so that training has those too."""
        nodes = tree.walk() if (tree := self.trees.get(example.pair)) else ()
        words = (example.source[node.word].casefold() for node in nodes)
        return [*words, *dict.fromkeys(atoms(example.target))]

    def depth(self, example: Example) -> int | None:
        return _height(tree) if (tree := self.trees.get(example.pair)) else None


def _shortest_first(example: Example) -> tuple[int, Pair]:
    return len(example.source), example.pair


def _height(node: Node) -> int:
    return max((1 + _height(child) for child in node.children), default=0)


MASK = "\0"
COPIED_SHARE = 0.9
# Quoted text, or a number that is no part of a symbol such as `loc_2`.
LITERAL = re.compile(r"""(?<!\w)(?:"[^"]*"|'[^']*'|[-+]?\d+(?: ?[.:/-] ?\d+)*)(?!\w)""")


def templates(examples: Sequence[Example]) -> list[tuple[str, ...]]:
    names = find_names(examples)

    def template(target: Sequence[str]) -> tuple[str, ...]:
        tokens = LITERAL.sub(MASK, " ".join(target)).split()
        masked = (MASK if token in names else token for token in tokens)
        # A name of several words is one name.
        return tuple(t for key, run in groupby(masked) for t in ([key] if key == MASK else run))

    return [template(example.target) for example in examples]


def find_names(examples: Sequence[Example]) -> set[str]:
    """Words that targets copy from their sources, and that never name a function or a key."""
    rows: Counter[str] = Counter()
    copies: Counter[str] = Counter()
    heads: set[str] = set()
    for example in examples:
        source, target = {*example.source, *map(str.casefold, example.source)}, example.target
        rows.update(tokens := set(target))
        # `JUMP` for "jump" is a symbol, where `Paris` for "paris" is a name.
        copies.update(t for t in tokens if t in source or (t.istitle() and t.casefold() in source))
        following = zip_longest(target, target[1:])
        heads.update(token for token, after in following if after in CLOSING or after == "=")
    copied = {token for token, count in copies.items() if count >= COPIED_SHARE * rows[token]}
    return {token for token in copied - heads if any(map(str.isalnum, token))}
