"""Choosing how a collection of pairs is taken apart: by brackets, induced trees or n-grams."""

import logging
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ..data.examples import Example, Pair, with_progress
from ..induction.trees.templates import induce_templates
from ..induction.word_classes import find_word_classes
from ..models.tree_templates import Node
from .structure import atoms, bracket_compounds, call_compounds, depth, has_brackets, ngrams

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
