"""Starting from a checkpoint: its weights, with rows added for the words that it lacks."""

import hashlib
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import chain

import safetensors.torch
import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from ...data.examples import Example
from ...data.spelling import TextStyle
from ...data.tokenization import SPECIAL_TOKENS, build_open_tokenizer, build_tokenizer, id_ranges
from ...models.configuration_cgps import CGPSConfig
from ...models.errors import InputError
from ...models.modeling_cgps import CGPSModel
from ...models.processing_cgps import processor_for
from .analogies import Analogy, AnalogyFinder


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
