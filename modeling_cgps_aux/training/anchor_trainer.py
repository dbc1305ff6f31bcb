"""The Trainer for anchor models, which draws a new variant of each pair in every epoch."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import nn
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from ..data.examples import Example
from ..induction.recombination import Pair, Recombiner
from ..models.anchor_grammar import Grammar
from ..models.anchor_inputs import MAX_WORDS
from ..models.anchor_values import Request
from ..models.processing import END_ID, text_bytes
from .batching import Batch, Features, StreamCollator, with_share
from .trainer import CGPSTrainer

# Rows that the model it starts from never trained on are drawn more often, but do not crowd out
# the rest: up to so many times as often, and up to this share of a batch.
NEW_BOOST, NEW_SHARE = 4, 0.5


def _features(source: str, target: str) -> dict[str, Any]:
    return {"input_ids": [*text_bytes(source), END_ID], "labels": [*text_bytes(target), END_ID]}


def encode_pairs(
    examples: Sequence[Example], tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig
) -> list[dict[str, Any]]:
    """The features of the pairs that the model's grammar can write."""
    grammar = Grammar(config.grammar)
    return [
        _features(row.source_text, row.target_text)
        for row in examples
        if len(Request(row.source_text)) <= MAX_WORDS
        and not grammar.fault(grammar.read(row.target_text))
    ]


class AnchorTrainer(CGPSTrainer):
    """Trains on the pairs that `recombiner` holds. `is_new` marks those to draw more often."""

    def __init__(self, recombiner: Recombiner, is_new: Sequence[bool], *args: Any) -> None:
        self.recombiner, self.is_new = recombiner, np.array(is_new)
        super().__init__(*args, data_collator=self._collate)
        self.train_dataset = [{"row": row} for row in range(len(recombiner.pairs))]

    def _collate(self, features: Features) -> Batch:
        drawn = [self._draw(row["row"]) if "row" in row else row for row in features]
        return StreamCollator(with_streams=False)(drawn)

    def _draw(self, row: int) -> dict[str, Any]:
        """By the seed, the epoch and the row alone, so that a resumed run draws the same."""
        config, grammar = self.model.config, self.recombiner.grammar
        rng = random.Random(f"{self._data_seed} {int(self.state.epoch or 0)} {row}")

        def target(pair: Pair) -> str:
            return grammar.style.write(grammar.write(pair.tree, as_given=True))

        pair = self.recombiner.draw(row, config.swap_share, config.graft_share, rng)
        if len(pair.request) <= MAX_WORDS and not grammar.fault(pair.tree):
            # The model gets the text, in which a made-up value may read as something else.
            text = target(pair)
            if not grammar.fault(grammar.read(text)):
                return _features(pair.request.text, text)
        pair = self.recombiner.pairs[row]
        return _features(pair.request.text, target(pair))

    def _sampler_options(self, rows: Any) -> dict[str, Any]:
        return {
            "lengths": [len(pair.request.text) for pair in self.recombiner.pairs],
            "by_length": self.args.batch_by_length,
            "weights": with_share(
                None, self.is_new, min(NEW_BOOST * self.is_new.mean(), NEW_SHARE)
            ),
        }

    def _parameter_groups(self, model: nn.Module) -> list[dict[str, Any]]:
        """The pretrained encoder has a lower rate of its own."""
        trained = {name: own for name, own in model.named_parameters() if own.requires_grad}
        encoder = [trained.pop(name) for name in list(trained) if ".pretrained." in name]
        rate = self.args.learning_rate * self.args.encoder_rate_factor
        return [{"params": list(trained.values())}, {"params": encoder, "lr": rate}]
