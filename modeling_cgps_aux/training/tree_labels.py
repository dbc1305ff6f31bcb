"""What a tree model trains on: each pair's induced tree."""

from collections.abc import Sequence
from typing import Any

from transformers import PreTrainedTokenizerBase

from ..data.examples import Example, with_progress
from ..induction.trees.templates import Templates
from ..models.configuration_tree import TreeConfig
from ..models.processing_cgps import processor_for
from ..models.teacher_forcing import IGNORE
from ..models.tree_counts import Counts
from ..models.tree_templates import Node


def encode_trees(
    examples: Sequence[Example],
    tokenizer: PreTrainedTokenizerBase,
    config: TreeConfig,
    templates: Templates | None,
) -> list[dict[str, Any]]:
    """`input_ids` and `labels` of the pairs that the model's own templates can write."""
    processor, counts, features = processor_for(tokenizer, config), Counts(config), []
    for example in with_progress(examples, "Encoding"):
        tree = templates.tree(example) if templates else None
        if tree and all(
            node.core in counts.core_ids and node.wrapper in counts.wrapper_ids
            for node in tree.walk()
        ):
            labels = _labels(tree, len(example.source), counts)
            features.append({"input_ids": processor.encode(example.source), "labels": labels})
    return features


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
