"""What a target is made of: its atoms, the compounds that they form, and its pattern."""

import logging
import random
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from ..data.examples import Example, with_progress
from ..data.spelling import as_written
from ..models import programs
from ..models.programs import BARE, BRACKETED, CALL, LEAVES, NAMED, OBJECT, STRING, TOKENS, Node
from .templates import induce_templates
from .word_classes import find_word_classes

logger = logging.getLogger(__name__)

SHORTEST, DRAWN = 500, 1500  # the pairs that show how the targets are written
MOST = 0.9  # of the pairs: what holds of so many is taken for a rule
MAX_PARSING = 100_000_000  # the sum of the sources' lengths cubed: about half a minute
MAX_ARGUMENTS = 4  # with more it is a list, in which an item's place does not matter
FUNCTION_KEYS = ("tool", "function", "intent", "action", "method")  # of JSON, the plainest first
NGRAMS = (2, 3)
WORDS_NAMED = 2  # of a class
MASK = "\0"
# Quoted text, or a number that is no part of a symbol such as `loc_2`.
LITERAL = re.compile(r"""(?<!\w)(?:"[^"]*"|'[^']*'|[-+]?\d+(?: ?[.:/-] ?\d+)*)(?!\w)""")


class Parts(NamedTuple):
    atoms: list[str]
    compounds: list[str]
    depth: int | None = None


@dataclass(frozen=True)
class Compounds:
    """How a set of pairs is taken apart."""

    kind: str
    of: Callable[[Example], list[str]]
    atoms: Callable[[Example], list[str]]
    depth: Callable[[Example], int | None] | None


def in_tokens(examples: list[Example]) -> list[Example]:
    """With brackets and punctuation split from the words, as a model would read them."""
    return as_written({"train": examples})[0]["train"]


def find_compounds(examples: Sequence[Example], unordered: bool = False) -> Compounds:
    """The choice depends on the pairs and not on their order, so a split's parts give the same."""
    rows, sample = _distinct_and_sample(examples)
    if 2 * sum(programs.parse(row.target_text).notation != TOKENS for row in sample) >= len(sample):
        read = _tree_reader(sample)
        trees = ((row.pair, read(row)) for row in with_progress(rows, "Parsing"))
        kind, found = "brackets", {pair: _parts(tree, unordered) for pair, tree in trees if tree}
    else:
        found = _induced_parts(rows, sample)
        kind = "induced trees" if found else "n-grams"

    def parts(row: Example) -> Parts:
        return found.get(row.pair) or _ngram_parts(row.target)

    depth = (lambda row: parts(row).depth) if found else None
    return Compounds(kind, lambda row: parts(row).compounds, lambda row: parts(row).atoms, depth)


def _distinct_and_sample(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    rows = sorted(
        {row.pair: row for row in examples}.values(), key=lambda r: (len(r.source), r.pair)
    )
    longer = rows[SHORTEST:]
    return rows, rows[:SHORTEST] + random.Random(0).sample(longer, min(DRAWN, len(longer)))


def _ngram_parts(target: Sequence[str]) -> Parts:
    runs = [" ".join(target[i : i + n]) for n in NGRAMS for i in range(len(target) - n + 1)]
    return Parts(list(target), runs)


def _tree_reader(sample: Sequence[Example]) -> Callable[[Example], Node | None]:
    as_calls = call_reader(programs.parse(row.target_text).tree for row in sample)

    def read(example: Example) -> Node | None:
        notation, tree = programs.parse(example.target_text)
        return None if notation == TOKENS else as_calls(tree)

    return read


def call_reader(trees: Iterable[Node]) -> Callable[[Node], Node]:
    """For trees like these, what reads `{"name": "f", "arguments": {"a": 1}}` as `f(a: 1)`.

    The key that names the function is one under which most calls have a text. If its own name
    does not tell, it is the one with the fewest texts, and they must repeat.
    """
    calls = [call for tree in trees for call in _outer_objects(tree)]
    values = defaultdict(list)
    for member in (m for call in calls for m in call.children if m.kind in NAMED):
        values[member.label, member.children[0].kind].append(member.children[0].label)
    usual = {key: set(own) for key, own in values.items() if len(own) >= MOST * len(calls)}
    texts = {key: len(own) for (key, kind), own in sorted(usual.items()) if kind == STRING}
    keys = [key for key in FUNCTION_KEYS if key in texts]
    keys += sorted((k for k in texts if 1 < texts[k] <= len(calls) / 2), key=texts.__getitem__)
    if "name" in texts and any(kind == OBJECT for _, kind in usual):  # else it may be a person's
        keys.append("name")
    if not keys:
        return lambda tree: tree
    function_key = keys[0]

    def as_calls(node: Node) -> Node:
        members = {m.label: m.children[0] for m in node.children if m.kind in NAMED}
        if (
            node.kind != OBJECT
            or function_key not in members
            or (function := members[function_key]).kind != STRING
        ):
            return replace(node, children=tuple(map(as_calls, node.children)))
        arguments: list[Node] = []
        for member in node.children:
            if (member.label, OBJECT) in usual and member.kind in NAMED:
                arguments += member.children[0].children
            elif member.label != function_key:
                arguments.append(member)
        return Node(
            CALL, function.label, tuple(map(as_calls, sorted(arguments, key=lambda a: a.label)))
        )

    return as_calls


def _outer_objects(node: Node) -> Iterator[Node]:
    """An object with one member, such as `{"calls": [...]}`, may only wrap the others."""
    if node.kind == OBJECT and len(node.children) > 1:
        yield node
    else:
        yield from (found for child in node.children for found in _outer_objects(child))


def _parts(tree: Node, unordered: bool) -> Parts:
    """Each symbol with its parent, as in Shaw et al. (2021), and each call with the next."""
    atoms, compounds, depth, to_visit = [], [], 0, [(tree, 0)]
    while to_visit:
        node, level = to_visit.pop()
        atoms += node.label.split()
        if node.kind in LEAVES:
            continue
        depth = max(depth, level := level + (node.kind in BRACKETED))
        to_visit += [(child, level) for child in reversed(node.children)]
        heads = [_head(child) for child in node.children]
        if node.kind in NAMED and node.children[0].kind == OBJECT:  # it stands for a call
            compounds += _call_compounds(node.label, [*map(_head, node.children[0].children)], True)
        elif node.kind in NAMED:
            compounds.append(f"{node.label}={heads[0]}")
        elif (node.label and node.kind in BRACKETED) or node.kind == OBJECT:
            is_set = unordered or any(child.kind in NAMED for child in node.children)
            compounds += _call_compounds(node.label, heads, is_set)
        else:
            compounds += map("; ".join, pairwise(sorted(heads) if unordered else heads))
    return Parts(list(map(sys.intern, atoms)), list(map(sys.intern, compounds)), depth)


def _head(node: Node) -> str:
    """A list or a series goes by its first item."""
    is_unnamed = not node.label and node.children and node.kind != OBJECT
    return _head(node.children[0]) if is_unnamed else node.label or node.kind


def _call_compounds(parent: str, children: Sequence[str], is_set: bool = False) -> list[str]:
    """The parent with each child in turn: `f(a, b)` has `f(a, ·)` and `f(·, b)`."""
    if is_set or len(children) > MAX_ARGUMENTS:
        return [f"{parent}(…, {child}, …)" for child in children]
    return [
        f"{parent}({', '.join(child if at == place else '·' for at in range(len(children)))})"
        for place, child in enumerate(children)
    ]


def _induced_parts(rows: Sequence[Example], sample: Sequence[Example]) -> dict[tuple, Parts]:
    """For flat targets. Each node is named by its word, as in `twice(around)`.

    Words that can stand in for each other share a name, as masked names do in Shaw et al. (2021).
    Otherwise the cheapest way to diverge is to hold out one verb here and another there.
    """
    if sum(len(row.source) ** 3 for row in rows) > MAX_PARSING:
        logger.info("These pairs are too many or too long to induce trees for.")
        return {}
    if not (templates := induce_templates(sample)):
        return {}
    classes = {
        word: "/".join([*words][:WORDS_NAMED]) + ("/…" if len(words) > WORDS_NAMED else "")
        for words in find_word_classes(sample)
        for word in words
    }

    def named(node: Any, words: Sequence[str]) -> Node:
        name = classes.get(words[node.word]) or words[node.word].casefold()
        children = tuple(named(child, words) for child in node.children)
        return Node(CALL if children else BARE, name, children)

    found, parse = {}, templates.finder.simplest(sample).tree
    for row in with_progress(rows, "Parsing"):
        if tree := parse(row):
            # The nodes' words, and the target's tokens once each, so that training has those too.
            words = (row.source[node.word].casefold() for node in tree.walk())
            atoms = [*words, *dict.fromkeys(row.target)]
            found[row.pair] = _parts(named(tree, row.source), False)._replace(atoms=atoms)
    return found if len(found) >= MOST * len(rows) else {}


def patterns(examples: Sequence[Example], unordered: bool = False) -> list[tuple]:
    """Each target's tree or tokens, with its names, numbers and quoted texts masked."""
    read, names = _tree_reader(_distinct_and_sample(examples)[1]), _copied_words(examples)

    def masked(words: Iterable[str]) -> list[str]:
        """A name of several words is one name."""
        own = [*LITERAL.sub(MASK, " ".join(words)).split(), ""]
        is_key = [after in ("=", "(") for after in own[1:]]
        own = [MASK if w in names and not key else w for w, key in zip(own, is_key, strict=False)]
        return [word for key, run in groupby(own) for word in ([key] if key == MASK else run)]

    def masked_tree(node: Node) -> Node:
        if node.kind not in LEAVES:
            return replace(node, children=tuple(map(masked_tree, node.children)))
        return Node(BARE, " ".join(masked(node.label.split())) if node.kind == BARE else MASK)

    return [
        masked_tree(tree).key(unordered) if (tree := read(row)) else tuple(masked(row.target))
        for row in examples
    ]


def _copied_words(examples: Sequence[Example]) -> set[str]:
    """The words that targets nearly always take from their sources."""
    rows, copies = Counter[str](), Counter[str]()
    for example in examples:
        source = {*example.source, *map(str.casefold, example.source)}
        rows.update(tokens := set(example.target))
        # `JUMP` for "jump" is a symbol, where `Paris` for "paris" is a name.
        copies.update(t for t in tokens if t in source or (t.istitle() and t.casefold() in source))
    return {t for t, count in copies.items() if count >= MOST * rows[t] and re.search(r"\w", t)}
