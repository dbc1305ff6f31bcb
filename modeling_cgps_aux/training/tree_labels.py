"""What a tree model trains on: each pair's induced tree."""

from collections.abc import Iterable, Sequence
from typing import Any

from transformers import PreTrainedTokenizerBase

from ..data.examples import Example, with_progress
from ..induction.trees.grafts import Sentence
from ..induction.trees.templates import Templates
from ..models.configuration_tree import TreeConfig
from ..models.processing_cgps import processor_for
from ..models.teacher_forcing import IGNORE
from ..models.tree_counts import Counts
from ..models.tree_templates import Node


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
