"""What a tree model's network trains on: the induced trees, and grafts of them.

In a graft, a leaf gives way to another word like it, with all of that word's phrase. So the network
does not learn that a subject is always short, or never a name.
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
from ..models.tree_templates import Template, Tree, TreeCounts, word_shape
from .alignment import is_wordlike
from .templates import Templates, induce_templates

Sentence = tuple[Sequence[str], Tree]  # its words, and their tree
DONORS = 5000  # sentences that give phrases; more would only take time
USUALLY = 0.8  # a silent word that stands beside a kind of word so often belongs to its phrase


def grafts(sentences: Sequence[Sentence], count: int) -> list[Sentence]:
    """At most `count`, each from a sentence drawn at random."""
    rng, grafted = random.Random(0), []
    donors = rng.sample(sentences, min(len(sentences), DONORS))
    escorts = _usual_neighbours(donors)
    nodes = [(words, node) for words, tree in donors for node in tree.walk()]
    as_leaf = {words[n.word].casefold(): n.core for words, n in nodes if not n.children}
    phrases: dict[tuple, list[Sentence]] = defaultdict(list)
    for words, node in nodes:
        if core := as_leaf.get(words[node.word].casefold()):
            phrases[core, _setting(node.wrapper)].append((words, node))

    for words, tree in rng.choices(sentences, k=count):
        leaf = rng.choice([node for node in tree.walk() if not node.children])
        if options := phrases.get((leaf.core, _setting(leaf.wrapper))):
            grafted.append(_graft((words, tree), leaf, rng.choice(options), escorts))
    return grafted


def _setting(wrapper: Template) -> Template | None:
    """A wrapper of signs alone belongs to its word, and any other to the place where it stands."""
    is_spelled = any(isinstance(item, str) and is_wordlike(item) for item in wrapper.items)
    return wrapper if is_spelled or wrapper.sides else None


def _neighbours(words: Sequence[str], node: Tree) -> dict[int, tuple]:
    """By position, each word beside a node: with the node's kind, and the side that it is on."""
    kind = node.core, node.wrapper, word_shape(words[node.word])
    places = (place for place in (node.word - 1, node.word + 1) if 0 <= place < len(words))
    return {place: (kind, place - node.word, words[place].casefold()) for place in places}


def _usual_neighbours(sentences: Sequence[Sentence]) -> set[tuple]:
    """Silent words that go with a kind of word wherever it stands, as articles or particles do."""
    kinds, silent = Counter[tuple](), Counter[tuple]()
    for words, tree in sentences:
        used = {node.word for node in tree.walk()}
        for node in tree.walk() if tree.children else ():
            kinds[node.core, node.wrapper, word_shape(words[node.word])] += 1
            silent.update(key for at, key in _neighbours(words, node).items() if at not in used)
    return {key for key, count in silent.items() if count >= USUALLY * kinds[key[0]]}


def _graft(sentence: Sentence, leaf: Tree, phrase: Sentence, escorts: set[tuple]) -> Sentence:
    def stretch(words: Sequence[str], top: Tree) -> range:
        places = [node.word for node in top.walk()]
        for node in top.walk():
            places += [at for at, key in _neighbours(words, node).items() if key in escorts]
        return range(min(places), max(places) + 1)

    (words, tree), (other_words, branch) = sentence, phrase
    old, new = stretch(words, leaf), stretch(other_words, branch)

    def moved(node: Tree, is_branch: bool) -> Tree:
        if node is leaf and not is_branch:
            return moved(branch, is_branch=True)
        later = len(new) - len(old) if node.word > leaf.word else 0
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
    processor, counts = processor_for(tokenizer, config), TreeCounts(config)
    cores = {core: index for index, core in enumerate(counts.cores)}
    wrappers = {wrapper: index for index, wrapper in enumerate(counts.wrappers)}

    def labels(tree: Tree, words: int) -> list[int]:
        """Four for each word: its parent, the hole that it fills, its wrapper and its core."""
        rows = [[IGNORE, IGNORE, IGNORE, len(cores)] for _ in range(words)]
        rows[tree.word][:2] = tree.word, counts.hole_count
        for node in tree.walk():
            wrapper, core = rows[node.word][2:] = wrappers[node.wrapper], cores[node.core]
            for hole, child in enumerate(node.children):
                rows[child.word][:2] = node.word, counts.hole_id(core, wrapper, hole)
        return [label for row in rows for label in row]

    return [
        {"input_ids": processor.encode(words), "labels": labels(tree, len(words))}
        for words, tree in sentences
        if all(node.core in cores and node.wrapper in wrappers for node in tree.walk())
    ]
