"""Keeping, in a word-level model's config, the shapes of the commands that it is trained on."""

from collections.abc import Sequence
from typing import Any

from transformers import PreTrainedConfig, PreTrainedTokenizerBase, TrainerCallback

from ..data.examples import Example
from ..induction.shapes import summarise, widened
from ..induction.word_classes import find_word_classes
from ..models.processing_cgps import processor_for


def shapes_of(examples: Sequence[Example], alike: Sequence[Sequence[str]] = ()) -> dict[str, Any]:
    """`alike` saves finding the word classes again. With grids, the targets do not show any."""
    if not alike and examples[0].grid is None:
        alike = list(map(list, find_word_classes(examples)))
    return summarise((example.source for example in examples), alike)


class KeepShapes(TrainerCallback):
    def __init__(self, examples: Sequence[Example], tokenizer: PreTrainedTokenizerBase) -> None:
        self.examples, self.tokenizer = examples, tokenizer

    def on_train_begin(self, *args: Any, model: Any, **kwargs: Any) -> None:
        config: PreTrainedConfig = model.config
        words = processor_for(self.tokenizer, config).words
        if not (hasattr(config, "command_shapes") and words and self.examples):
            return
        if config.command_shapes:
            commands = (example.source for example in self.examples)
            config.command_shapes = widened(config.command_shapes, commands)
        elif not config.name_or_path:  # what a checkpoint without a summary has seen is unknown
            by_id = {index: word for word, index in words.items()}
            classes = [[by_id[i] for i in ids] for ids in getattr(config, "word_classes", ())]
            config.command_shapes = shapes_of(self.examples, classes)
