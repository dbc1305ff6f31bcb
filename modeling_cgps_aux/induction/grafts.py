"""New trees from old ones: a leaf gives way to another word like it, with all of its phrase.

A network that trains on these too does not learn that a subject is always short, or never a name.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from transformers import PreTrainedTokenizerBase

from ..data.examples import Example, with_progress
from ..models.configuration_tree import TreeConfig
from ..models.processing import processor_for
from ..models.shared import IGNORE
from ..models.tree_counts import Counts, shape_of
from ..models.tree_templates import Node, Template
from .alignment import is_wordlike
from .templates import Templates, induce_templates

Sentence = tuple[Sequence[str], Node]  # its words, and their tree
USUALLY = 0.8
DONORS = 5000  # sentences that give phrases


def grafts(sentences: Sequence[Sentence], count: int) -> list[Sentence]:
    """At most `count`, each from a sentence drawn at random."""
    rng, grafted = random.Random(0), []
    donors = rng.sample(sentences, min(len(sentences), DONORS))
    articles = Articles(donors)
    nodes = [(words, node) for words, tree in donors for node in tree.walk()]
    as_leaf = {words[n.word].casefold(): n.core for words, n in nodes if not n.children}
    phrases: dict[tuple, list[Sentence]] = defaultdict(list)
    for words, node in nodes:
        if (
            (core := as_leaf.get(words[node.word].casefold())) and node.core.sides
        ) or not node.children:
            phrases[core, _setting(node.wrapper)].append((words, node))

    for words, tree in rng.choices(sentences, k=count):
        leaf = rng.choice([node for node in tree.walk() if not node.children])
        if options := phrases.get((leaf.core, _setting(leaf.wrapper))):
            grafted.append(_graft((words, tree), leaf, rng.choice(options), articles))
    return grafted


class Articles:
    """Words that write nothing, and come with a kind of word wherever that stands."""

    def __init__(self, sentences: Sequence[Sentence]) -> None:
        kinds, neighbours = Counter[tuple](), Counter[tuple]()
        for words, tree in sentences:
            used = {node.word for node in tree.walk()}
            for node in tree.walk() if tree.children else ():
                kinds[kind := self._kind(words, node)] += 1
                silent = [side for side in (-1, 1) if node.word + side not in used]
                neighbours.update((kind, side, _word(words, node.word + side)) for side in silent)
        self.usual = {
            key for key, n in neighbours.items() if key[2] and n >= USUALLY * kinds[key[0]]
        }

    def stretch(self, words: Sequence[str], phrase: Node) -> range:
        places = [node.word for node in phrase.walk()]
        for node in phrase.walk():
            for side in (-1, 1):
                if (self._kind(words, node), side, _word(words, node.word + side)) in self.usual:
                    places.append(node.word + side)
        return range(min(places), max(places) + 1)

    @staticmethod
    def _kind(words: Sequence[str], node: Node) -> tuple:
        return node.core, node.wrapper, shape_of(words[node.word])


def _word(words: Sequence[str], position: int) -> str:
    return words[position].casefold() if 0 <= position < len(words) else ""


def _setting(wrapper: Template) -> Template | None:
    """A wrapper of signs alone belongs to its word, and any other to the place where it stands."""
    is_spelled = any(isinstance(item, str) and is_wordlike(item) for item in wrapper.items)
    return wrapper if is_spelled or wrapper.sides else None


def _graft(sentence: Sentence, leaf: Node, phrase: Sentence, articles: Articles) -> Sentence:
    (words, tree), (other_words, branch) = sentence, phrase
    old, new = articles.stretch(words, leaf), articles.stretch(other_words, branch)

    def moved(node: Node, is_branch: bool) -> Node:
        if node is leaf and not is_branch:
            return moved(branch, is_branch=True)
        later = (len(new) - len(old)) * (node.word > leaf.word)
        return node._replace(
            word=node.word + (old.start - new.start if is_branch else later),
            children=tuple(moved(child, is_branch) for child in node.children),
        )

    inserted = other_words[new.start : new.stop]
    return (*words[: old.start], *inserted, *words[old.stop :]), moved(tree, is_branch=False)


def encode_pairs(
    examples: Sequence[Example], tokenizer: PreTrainedTokenizerBase, config: TreeConfig
) -> list[dict[str, Any]]:
    """Features whose labels are trees induced from `examples`. A pair with none is left out."""
    return encode_trees(trees_of(examples, induce_templates(examples)), tokenizer, config)


def trees_of(examples: Sequence[Example], templates: Templates | None) -> list[Sentence]:
    rows = with_progress(examples, "Encoding") if templates else ()
    return [(row.source, tree) for row in rows if templates and (tree := templates.tree(row))]


def encode_trees(
    sentences: Iterable[Sentence], tokenizer: PreTrainedTokenizerBase, config: TreeConfig
) -> list[dict[str, Any]]:
    """`input_ids` and `labels` of the trees that the model's own templates can make."""
    processor, counts = processor_for(tokenizer, config), Counts(config)
    return [
        {"input_ids": processor.encode(words), "labels": _labels(tree, len(words), counts)}
        for words, tree in sentences
        if all(n.core in counts.core_ids and n.wrapper in counts.wrapper_ids for n in tree.walk())
    ]


def _labels(tree: Node, words: int, counts: Counts) -> list[int]:
    """Four for each word: its core, its wrapper, its parent, and the hole that it fills."""
    labels = [[len(counts.cores), IGNORE, IGNORE, IGNORE] for _ in range(words)]
    labels[tree.word][2:] = tree.word, counts.hole_count
    for node in tree.walk():
        reading = counts.core_ids[node.core], counts.wrapper_ids[node.wrapper]
        labels[node.word][:2] = reading
        for hole, child in enumerate(node.children):
            labels[child.word][2:] = node.word, counts.hole_id(*reading, hole)
    return [label for four in labels for label in four]
