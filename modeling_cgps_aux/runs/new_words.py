"""Starting from a checkpoint: its weights, with rows added for the words that it lacks."""

import hashlib
import math
import random
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from ..data.examples import Example, Words
from ..data.spelling import TextStyle
from ..data.tokenization import SPECIAL_TOKENS, build_open_tokenizer, build_tokenizer, id_ranges
from ..models.configuration_cgps import CGPSConfig
from ..models.modeling_cgps import CGPSModel
from ..models.prediction import Prediction, Predictor
from ..models.processing import processor_for
from ..models.validation import InputError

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


@dataclass
class Start:
    """A checkpoint, and the tokenizer and config that it grows into."""

    model: CGPSModel
    tokenizer: PreTrainedTokenizerBase
    config: CGPSConfig
    known: Example  # the words and tokens that it has, as one pair
    old_ids: dict[str, int]
    analogies: Mapping[str, Analogy]
    rehearsal: list[Example] = field(default_factory=list)

    def fingerprint(self) -> str:
        return hashlib.sha256(safetensors.torch.save(self.model.state_dict())).hexdigest()

    def copy_into(self, model: CGPSModel, new_rows_only: bool) -> None:
        """A new word starts as its analogue. With `new_rows_only`, all else is frozen."""
        analogies = self.analogies.items()
        of_words = {new: analogy.word for new, analogy in analogies}
        of_tokens = {new: old for _, analogy in analogies for new, old in analogy.tokens.items()}
        words = [word for _, word in sorted(processor_for(self.tokenizer).spellings.items())]
        if self.config.pretrained_words:  # its tokenizer is no parameter
            model.encoder.pretrained.load_state_dict(self.model.encoder.pretrained.state_dict())
        old, by_word = dict(self.model.named_parameters()), _tables_by_word(self.config)
        for name, parameter in model.named_parameters():
            if name not in by_word:
                parameter.data.copy_(old[name])
                parameter.requires_grad_(not new_rows_only)
                continue
            reads_commands = name.startswith("encoder.")
            side = self.known.source if reads_commands else self.known.target
            stand_ins = of_words if reads_commands else of_tokens
            rows = {word: self.old_ids[word] for word in (*SPECIAL_TOKENS, *side)}
            is_new = torch.ones(len(parameter), *[1] * (parameter.ndim - 1))
            for row, word in enumerate(words[: len(parameter)]):
                is_new[row] = word not in rows
                if (origin := word if word in rows else stand_ins.get(word, word)) in rows:
                    parameter.data[row] = old[name][rows[origin]]
            if new_rows_only:
                parameter.register_hook(_Mask(is_new))


@dataclass(eq=False)
class _Mask:
    rows: Tensor

    def __call__(self, gradient: Tensor) -> Tensor:
        return gradient * self.rows.to(gradient)


def grow(
    finder: AnalogyFinder,
    train: Sequence[Example],
    analogies: Mapping[str, Analogy],
    style: TextStyle | None,
) -> Start:
    model, old_words = finder.predictor.model, finder.predictor.processor.spellings
    config = deepcopy(model.config)
    slots = [[old_words[index] for index in ids] for ids in config.slots]
    known = Example([*finder.words, *chain(*slots)], sorted(finder.tokens - set(SPECIAL_TOKENS)))
    tokenizer = (build_open_tokenizer if slots else build_tokenizer)([known, *train], style)

    word_classes, token_classes = (
        [[old_words[index] for index in ids] for ids in classes]
        for classes in (config.word_classes, config.token_classes)
    )
    for new, (word, tokens) in analogies.items():
        for index in (i for i, words in enumerate(word_classes) if word in words):
            word_classes[index].append(new)
            for members in token_classes[index : index + 1]:
                members += [token for token, old in tokens.items() if old in members]
        for words in config.command_shapes.get("classes", ()):
            words += [new] * (word in words)
    lexicon = {old_words[word]: old_words[token] for word, token in config.lexicon}
    for new, (word, tokens) in analogies.items():
        if word in lexicon:
            lexicon[new] = next((t for t in tokens if tokens[t] == lexicon[word]), lexicon[word])
    new_ids = processor_for(tokenizer).vocabulary

    def ids(words: Sequence[str]) -> list[int]:
        return [new_ids[word] for word in words]

    if slots:
        config.slots = [ids(words) for words in slots]
        config.vocabulary = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    config.lexicon = [ids(list(entry)) for entry in lexicon.items()]
    config.position_tokens = ids([old_words[index] for index in config.position_tokens])
    config.update(id_ranges([known, *train]))
    config.word_classes = [ids(words) for words in word_classes]
    config.token_classes = [ids(tokens) for tokens in token_classes]
    _require_known_streams(config, train)
    old_ids = {word: index for index, word in old_words.items()}
    return Start(model, tokenizer, config, known, old_ids, analogies)


def _tables_by_word(config: CGPSConfig) -> set[str]:
    """The parameters that have a row for each id: those that grow with the vocabulary."""
    larger = deepcopy(config)
    larger.update({name: getattr(config, name) + 1 for name in ("vocab_size", "target_vocab_size")})
    with torch.device("meta"):
        now, then = (dict(CGPSModel(size).named_parameters()) for size in (config, larger))
    return {name for name in now if now[name].shape != then[name].shape}


def _require_known_streams(config: CGPSConfig, train: Sequence[Example]) -> None:
    known = {name: set(values) for name, values in config.stream_values.items()}
    for example in train:
        for name, values in example.aux.items():
            if name not in known:
                have = ", ".join(known) or "none"
                raise InputError(f"The checkpoint has no stream {name!r}; its streams are {have}.")
            if stray := [value for value in values if value not in known[name]]:
                raise InputError(
                    f"The checkpoint's stream {name!r} has no value {stray[0]!r}, which "
                    f"{' '.join(example.source)!r} needs. Train a new model instead."
                )
