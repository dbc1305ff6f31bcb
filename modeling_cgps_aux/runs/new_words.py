"""Training a word-level checkpoint further, with rows added for the words that it lacks."""

import hashlib
import logging
import math
import random
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from ..data.examples import Example, Words
from ..data.spelling import TextStyle
from ..data.tokenization import SPECIAL_TOKENS, build_open_tokenizer, build_tokenizer, id_ranges
from ..markup import markdown
from ..models.configuration_cgps import CGPSConfig
from ..models.modeling_cgps import CGPSModel
from ..models.prediction import Prediction, Predictor
from ..models.processing import processor_for
from ..models.validation import InputError
from ..tasks.selection import Source, prepare
from ..training.arguments import CGPSTrainingArguments
from ..training.trainer import CGPSTrainer
from .kinds import Attempt
from .loading import load_checkpoint
from .record import shareable
from .seq2seq import Seq2SeqPlan, may_hold_earlier_pairs, require_earlier_pairs
from .settings import MODEL_FIELDS, Settings, pick

logger = logging.getLogger(__name__)

USUAL_PRESETS = {"chain": "fast", "pointer": "cogs"}  # by decoder; for any other, paper
PAIRS_PER_WORD = 8  # on which each known word is tried in a new word's place
REHEARSED_PER_PAIR = 4  # at most; a few new pairs are repeated to keep that share
REHEARSED_COMMANDS = 2000
REHEARSED_WORDS, REHEARSED_TOKENS = 5, 12  # at most, in a command and in its output
AS_LIKELY = math.log(2)  # log-probabilities this close do not decide between two words


def further_presets(source: Source, settings: Settings) -> list[str]:
    """All weights train, unless a few pairs only bring new words."""
    finder, source = _open(source, start := settings.model_name_or_path)
    train = source.splits["train"]
    may_forget = not may_hold_earlier_pairs(start, train, finder.words)
    if finder.new_words(train) and may_forget and not settings.allow_forgetting:
        return ["new-words"]
    return [USUAL_PRESETS.get(finder.model.config.decoder_type, "paper")]


def plan_further(source: Source, settings: Settings) -> "FurtherPlan":
    finder, source = _open(source, settings.model_name_or_path)
    model, seed = finder.model, settings["seed"]
    has_new_words = bool(finder.new_words(source.splits["train"]))
    if settings.new_words_only and (settings.get("weight_decay") or not has_new_words):
        raise InputError("new_words_only needs a new word, and a weight_decay of 0.")
    stated = pick(settings, settings.keys() - MODEL_FIELDS.keys())  # the checkpoint has its own
    settings = replace(settings, stated=stated).with_terms(model.term_names)

    streams = list(model.config.stream_values)
    args = settings.data if streams else replace(settings.data, aux="none")
    data = prepare(source, args, seed, "stream_set" not in settings.given, streams)
    if not settings.new_words_only:
        require_earlier_pairs(settings, data.splits["train"], finder.words)
    analogies = finder.analogies(data.splits["train"])
    data.splits["train"] = train = finder.label(data.splits["train"], analogies)
    _require_streams(model, train, all_rows=not data.induced)
    tokenizer, config = _grown(finder, train, analogies, source.style)
    rehearsal = finder.rehearsal(analogies, seed) if settings.new_words_only else []
    return FurtherPlan(settings, tokenizer, source.task, data, config, finder, analogies, rehearsal)


def _open(source: Source, name: str) -> tuple["AnalogyFinder", Source]:
    """The checkpoint, and the pairs as its tokenizer splits them."""
    model, tokenizer = load_checkpoint(name, "cpu")
    if model.config.factors or source.task.world:
        raise InputError("A model or a task with grids cannot start from a checkpoint.")
    finder = AnalogyFinder(Predictor(model, tokenizer))
    if style := TextStyle.of(tokenizer):
        style = style.fitted_to(source.splits["train"], finder.words)
        splits = {split: style.apply(rows) for split, rows in source.splits.items()}
        source = replace(source, splits=splits, style=style)
    return finder, source


@dataclass
class FurtherPlan(Seq2SeqPlan):
    config: CGPSConfig
    start: "AnalogyFinder"
    analogies: Mapping[str, "Analogy"]
    rehearsal: list[Example]

    @property
    def description(self) -> tuple[str, str]:
        name = markdown(shareable(self.settings)["model_name_or_path"])
        return f"The model {name}, trained further", "nothing else"

    @property
    def known_pairs(self) -> list[Example]:
        return [*super().known_pairs, self.start.vocabulary]

    @property
    def length_limit(self) -> int:
        return max(super().length_limit, self.start.model.generation_config.max_new_tokens or 0)

    def describe_data(self) -> dict[str, dict[str, Any]]:
        weights = safetensors.torch.save(self.start.model.state_dict())
        return super().describe_data() | {"start": {"sha256": hashlib.sha256(weights).hexdigest()}}

    def report_data(self) -> dict[str, float]:
        for word, analogy in self.analogies.items():
            logger.info("The new word %r starts as %r.", word, analogy.word)
        figures = super().report_data()
        if len(self.splits) > 1:
            logger.warning(
                "%s may have been trained on the held-out rows. That cannot be checked, and would "
                "raise their scores.",
                self.settings.model_name_or_path,
            )
        return {k: n for k, n in figures.items() if not k.endswith("_rows_in_training")}

    def training_pairs(self, attempt: Attempt) -> list[Example]:
        train = self.splits["train"]
        copies = max(len(self.rehearsal) // (REHEARSED_PER_PAIR * len(train)), 1)
        return train * copies + self.rehearsal

    def build_trainer(self, args: CGPSTrainingArguments, attempt: Attempt) -> CGPSTrainer:
        trainer = super().build_trainer(args, attempt)
        trainer.shapes.examples = self.splits["train"]  # rehearsed commands are random words
        return trainer

    def new_model(self, deepenings: int) -> CGPSModel:
        """A new word starts as its analogue. With `new_words_only`, all else is frozen."""
        model, start = CGPSModel(deepcopy(self.config)), self.start
        new_rows_only, (of_words, of_tokens) = self.settings.new_words_only, _known(self.analogies)
        words = [word for _, word in sorted(processor_for(self.tokenizer).spellings.items())]
        old_ids = {word: index for index, word in start.predictor.processor.spellings.items()}
        if self.config.pretrained_words:  # its tokenizer is no parameter
            model.encoder.pretrained.load_state_dict(start.model.encoder.pretrained.state_dict())
        old, by_word = dict(start.model.named_parameters()), _tables_by_word(self.config)
        for name, parameter in model.named_parameters():
            if name not in by_word:
                parameter.data.copy_(old[name])
                parameter.requires_grad_(not new_rows_only)
                continue
            reads_commands = name.startswith("encoder.")
            side = start.vocabulary.source if reads_commands else start.vocabulary.target
            stand_ins = of_words if reads_commands else of_tokens
            rows = {word: old_ids[word] for word in (*SPECIAL_TOKENS, *side)}
            is_new = torch.ones(len(parameter), *[1] * (parameter.ndim - 1))
            for row, word in enumerate(words[: len(parameter)]):
                is_new[row] = word not in rows
                if (origin := word if word in rows else stand_ins.get(word, word)) in rows:
                    parameter.data[row] = old[name][rows[origin]]
            if new_rows_only:
                parameter.register_hook(_Mask(is_new))
        return model


@dataclass(eq=False)
class _Mask:
    rows: Tensor

    def __call__(self, gradient: Tensor) -> Tensor:
        return gradient * self.rows.to(gradient)


class Analogy(NamedTuple):
    word: str  # the known word
    tokens: dict[str, str]  # each new token -> the known one in its place


@dataclass
class AnalogyFinder:
    """Asks a checkpoint which of its words behaves like each new one."""

    predictor: Predictor

    def __post_init__(self) -> None:
        self.model, spellings = self.predictor.model, self.predictor.processor.spellings
        config, self.words = self.model.config, self.predictor.processor.words
        self.tokens = {token for i, token in spellings.items() if i < config.target_vocab_size}
        # All that the model can read and write, as one pair.
        slots = [spellings[index] for ids in config.slots for index in ids]
        self.vocabulary = Example([*self.words, *slots], sorted(self.tokens - set(SPECIAL_TOKENS)))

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
        encoder = self.model.encoder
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
        words, tokens = _known(analogies)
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


def _known(analogies: Mapping[str, Analogy]) -> tuple[dict[str, str], dict[str, str]]:
    """The known word in the place of each new word, and likewise for tokens."""
    words = {new: analogy.word for new, analogy in analogies.items()}
    return words, {new: old for each in analogies.values() for new, old in each.tokens.items()}


def _swap(words: Sequence[str], replacements: Mapping[str, str]) -> list[str]:
    return Words(replacements.get(word, word) for word in words)


def _grown(
    finder: AnalogyFinder,
    train: Sequence[Example],
    analogies: Mapping[str, Analogy],
    style: TextStyle | None,
) -> tuple[PreTrainedTokenizerBase, CGPSConfig]:
    """The checkpoint's tokenizer and config, with each new word in its analogue's classes."""
    config, old_words = deepcopy(finder.model.config), finder.predictor.processor.spellings
    slots, known = [[old_words[index] for index in ids] for ids in config.slots], finder.vocabulary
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
            if word in words:
                words.append(new)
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
    return tokenizer, config


def _tables_by_word(config: CGPSConfig) -> set[str]:
    """The parameters that have a row for each id: those that grow with the vocabulary."""
    larger = deepcopy(config)
    larger.update({name: getattr(config, name) + 1 for name in ("vocab_size", "target_vocab_size")})
    with torch.device("meta"):
        now, then = (dict(CGPSModel(size).named_parameters()) for size in (config, larger))
    return {name for name in now if now[name].shape != then[name].shape}


def _require_streams(model: CGPSModel, train: Sequence[Example], all_rows: bool) -> None:
    """Rows that the model gets right have its own streams by now, and the others are the lesson."""
    known = {name: set(values) for name, values in model.config.stream_values.items()}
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
        if all_rows and model.decoder.needs_streams and example.aux.keys() < known.keys():
            raise InputError(
                f"The checkpoint learns only from pairs with the streams {', '.join(known)}, and "
                f"cannot find those of {example.source_text!r}. Give them as aux_NAME columns, "
                "or with --labeller or --aux induce."
            )
