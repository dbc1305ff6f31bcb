"""What a tree model's network trains on: the induced trees, and grafts of them.

In a graft, a leaf gives way to another word like it, with all of that word's phrase. So the network
does not learn that a subject is always short.
"""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from transformers import PreTrainedTokenizerBase

from ..data.examples import Example, with_progress
from ..models.configuration_tree import TreeConfig
from ..models.processing import processor_for
from ..models.shared import IGNORE
from ..models.tree_templates import Node, TreeCounts, word_shape
from .templates import Templates, induce_templates

Sentence = tuple[Sequence[str], Node]  # its words, and their tree
DONORS = 5000  # sentences that give phrases; more would only take time


def grafts(sentences: Sequence[Sentence], count: int) -> list[Sentence]:
    """At most `count`, each from a sentence drawn at random."""
    rng, grafted = random.Random(0), []
    donors = rng.sample(sentences, min(len(sentences), DONORS))
    nodes = [(words, node) for words, tree in donors for node in tree.walk()]
    as_leaf = {words[n.word].casefold(): n.core for words, n in nodes if not n.children}
    # With the leaf's wrapper and shape, a phrase suits the silent words around it, such as "the".
    phrases: dict[tuple, list[Sentence]] = defaultdict(list)
    for words, node in nodes:
        if core := as_leaf.get(words[node.word].casefold()):
            phrases[core, node.wrapper, word_shape(words[node.word])].append((words, node))

    for words, tree in rng.choices(sentences, k=count):
        leaf = rng.choice([node for node in tree.walk() if not node.children])
        if options := phrases.get((leaf.core, leaf.wrapper, word_shape(words[leaf.word]))):
            grafted.append(_graft((words, tree), leaf, rng.choice(options)))
    return grafted


def _graft(sentence: Sentence, leaf: Node, phrase: Sentence) -> Sentence:
    (words, tree), (other_words, branch) = sentence, phrase
    first, *_ = places = sorted(node.word for node in branch.walk())
    inserted = other_words[first : places[-1] + 1]

    def moved(node: Node, is_branch: bool) -> Node:
        if node is leaf and not is_branch:
            return moved(branch, is_branch=True)
        later = len(inserted) - 1 if node.word > leaf.word else 0
        return node._replace(
            word=node.word + (leaf.word - first if is_branch else later),
            children=tuple(moved(child, is_branch) for child in node.children),
        )

    return (*words[: leaf.word], *inserted, *words[leaf.word + 1 :]), moved(tree, is_branch=False)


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
    processor, counts = processor_for(tokenizer, config), TreeCounts(config)
    cores = {core: index for index, core in enumerate(counts.cores)}
    wrappers = {wrapper: index for index, wrapper in enumerate(counts.wrappers)}

    def labels(tree: Node, words: int) -> list[int]:
        """Three for each word: the hole that it fills, its wrapper and its core."""
        rows = [[IGNORE, IGNORE, len(cores)] for _ in range(words)]
        rows[tree.word][0] = counts.hole_count
        for node in tree.walk():
            wrapper, core = rows[node.word][1:] = wrappers[node.wrapper], cores[node.core]
            for hole, child in enumerate(node.children):
                rows[child.word][0] = counts.hole_id(core, wrapper, hole)
        return [label for row in rows for label in row]

    return [
        {"input_ids": processor.encode(words), "labels": labels(tree, len(words))}
        for words, tree in sentences
        if all(node.core in cores and node.wrapper in wrappers for node in tree.walk())
    ]
