"""What a trained model can tell about new words: which known word each behaves like."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from ...data.examples import Example, Words
from ...models.prediction import Prediction, Predictor

PAIRS_PER_WORD = 8
REHEARSED_COMMANDS = 2000
REHEARSED_WORDS, REHEARSED_TOKENS = 5, 12  # at most, in a command and in its output
AS_LIKELY = math.log(2)  # log-probabilities this close do not decide between two words


class Analogy(NamedTuple):
    word: str  # the known word
    tokens: dict[str, str]  # each new token -> the known one in its place


@dataclass
class AnalogyFinder:
    predictor: Predictor

    def __post_init__(self) -> None:
        limit, processor = self.predictor.model.config.target_vocab_size, self.predictor.processor
        self.words = processor.words
        self.tokens = {token for index, token in processor.spellings.items() if index < limit}

    def new_words(self, examples: Sequence[Example]) -> list[str]:
        return sorted({word for example in examples for word in example.source} - set(self.words))

    def analogies(self, examples: Sequence[Example]) -> dict[str, Analogy]:
        """For each new word, a known one with which the model gives its pairs' outputs."""
        found = {}
        for word in self.new_words(examples):
            pairs = [pair for pair in examples if set(pair.source) - self.words.keys() == {word}]
            if analogy := self._best_analogy(word, pairs[:PAIRS_PER_WORD]):
                found[word] = analogy
        return found

    def _best_analogy(self, new: str, pairs: list[Example]) -> Analogy | None:
        options, scores = {}, {}
        for known in self.words if pairs else ():
            commands = [_swap(pair.source, {new: known}) for pair in pairs]
            outputs = list(self.predictor.stream(commands))
            if (tokens := self._renaming(pairs, outputs)) is not None:
                options[known], scores[known] = tokens, sum(found.score for found in outputs)
        if not options:
            return None
        # A model answers ungrammatical commands too. The commonest role is the safest guess.
        likely = [word for word in options if scores[word] >= max(scores.values()) - AS_LIKELY]
        encoder = self.predictor.model.encoder
        roles = encoder.functional.weight[encoder.functional_ids[[self.words[w] for w in likely]]]
        known = likely[int(torch.cdist(roles, roles).sum(1).argmin())]
        return Analogy(known, options[known])

    def _renaming(self, pairs: list[Example], outputs: list[Prediction]) -> dict[str, str] | None:
        """New token -> known token, if that turns the targets into the outputs."""
        renaming: dict[str, str] = {}
        for pair, output in zip(pairs, outputs, strict=True):
            if output.truncated or len(output.tokens) != len(pair.target):
                return None
            for gold, found in zip(pair.target, output.tokens, strict=True):
                if found != (gold if gold in self.tokens else renaming.setdefault(gold, found)):
                    return None
        return renaming

    def label(self, examples: Sequence[Example], analogies: Mapping[str, Analogy]) -> list[Example]:
        """Unlabelled rows get the model's own streams, where it is right on their analogues."""
        words = {new: analogy.word for new, analogy in analogies.items()}
        tokens = {new: old for analogy in analogies.values() for new, old in analogy.tokens.items()}
        outputs = self.predictor.stream([_swap(example.source, words) for example in examples])
        return [
            replace(example, aux=found.aux)
            if not example.aux and found.tokens == _swap(example.target, tokens)
            else example
            for example, found in zip(examples, outputs, strict=True)
        ]

    def rehearsal(self, analogies: Mapping[str, Analogy], seed: int) -> list[Example]:
        """The model's own outputs on random commands, which a new token must not take over.

        Half of those with a new word's analogue get the new word in its place.
        """
        rng, known = random.Random(seed), list(self.words)
        commands = [
            rng.choices(known, k=rng.randint(1, REHEARSED_WORDS)) for _ in range(REHEARSED_COMMANDS)
        ]
        rows = []
        outputs = self.predictor.stream(commands, max_new_tokens=REHEARSED_TOKENS)
        for command, found in zip(commands, outputs, strict=True):
            if found.truncated or not found.tokens:
                continue
            row = Example(Words(command), Words(found.tokens), found.aux)
            fitting = [new for new, analogy in analogies.items() if analogy.word in command]
            if fitting and rng.random() < 0.5:
                word, tokens = analogies[new := rng.choice(fitting)]
                back = {old: token for token, old in tokens.items()}
                row = Example(_swap(command, {word: new}), _swap(found.tokens, back), found.aux)
            rows.append(row)
        return rows


def _swap(words: Sequence[str], replacements: Mapping[str, str]) -> list[str]:
    return Words(replacements.get(word, word) for word in words)
