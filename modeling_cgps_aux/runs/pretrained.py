"""Fine-tuning a pretrained sequence-to-sequence model, with auxiliary streams or as it is."""

import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from tokenizers import AddedToken, Tokenizer, models
from torch.nn import functional as F
from transformers import (
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from ..data.examples import Example
from ..data.streams import describe_streams
from ..evaluation.scores import scoring_limit
from ..markup import markdown
from ..models.configuration_pretrained import CGPSPretrainedConfig
from ..models.modeling_pretrained import CGPSPretrainedModel, StreamsFirstDecoder, complete_config
from ..models.prediction import Prediction
from ..models.processing import Processor, processor_for, whole_piece
from ..models.shared import ACTION, PIPELINES, POINTER
from ..models.validation import InputError
from ..tasks.selection import Source, prepare
from ..training.arguments import CGPSTrainingArguments, fast_precision, use_all_cores
from ..training.pretrained_trainer import PretrainedTrainer
from .kinds import Attempt, Kind, Unsuited
from .loading import avoid_short_cache, hash_weights, load_checkpoint, load_config, load_tokenizer
from .record import shareable
from .saved import PAPER, Answer, Request, SavedModel
from .seq2seq import (
    LENGTH_LIMIT_FACTOR,
    OF_STREAMS,
    Seq2SeqPlan,
    common_settings,
    require_earlier_pairs,
)
from .settings import Settings, pick

logger = logging.getLogger(__name__)

CHAIN, ANY_DATA = "pretrained-chain", "pretrained"
HEAD_SETTINGS = ("hidden_size", "intermediate_size", "embedding_std", "dropout")
CHAIN_SETTINGS = ("num_attention_heads", "embedding_noise", "state_noise", "state_penalty")
MANY_PIECES = 3  # to a target token, from which whole tokens are worth suggesting
DEFAULT_LIMIT = 256  # new tokens, for a checkpoint that names no limit; Transformers' own is 20
MOST_ROWS = 64  # in a batch: the stock loop runs all of them until the last has ended
WORDS_SHOWN = 12

NewIds = dict[int, list[int]]  # each new id -> the known pieces of what it spells


def reads(settings: Settings) -> set[str]:
    names = common_settings() | OF_STREAMS | {"model_name_or_path", "allow_forgetting"}
    names |= {"whole_tokens", "streams_first", "lora_rank", "dropout"}
    if settings.aux != "none":
        names |= {*HEAD_SETTINGS, "new_rate_factor"}
        if settings.streams_first:
            names.update(CHAIN_SETTINGS)
    return names


def further_presets(source: Source, settings: Settings) -> list[str]:
    given = settings.given
    may_count = settings.aux not in ("none", "trees") and settings.label_fraction == 1
    may_chain = given.get("streams_first", True) and given.get("whole_tokens", True)
    return [CHAIN, ANY_DATA] if may_count and may_chain else [ANY_DATA]


def plan(source: Source, settings: Settings) -> "PretrainedPlan | Unsuited":
    config = _backbone_config(settings)
    data = prepare(source, settings.data, settings["seed"], "stream_set" not in settings.given)
    train = data.splits["train"]
    require_earlier_pairs(settings, train)
    streams = describe_streams(train, settings.stream_kinds)
    if settings.streams_first and (objection := _objection(train, streams, settings)):
        return Unsuited(f"The {settings.preset} preset's decoder {objection}.", ANY_DATA)

    settings = settings.with_terms({ACTION, *(stream["name"] for stream in streams)})
    if not settings.keys() & {"bf16", "fp16"}:
        settings = settings.updated(**fast_precision(settings.get("use_cpu", False)))
    original = load_tokenizer(settings.model_name_or_path)
    tokenizer, new_ids = extended(original, train, settings.whole_tokens)
    return PretrainedPlan(settings, tokenizer, source.task, data, config, new_ids, streams)


def _backbone_config(settings: Settings) -> PreTrainedConfig:
    if not (name := settings.model_name_or_path):
        raise InputError(
            f"The {settings.preset} preset needs a model to start from, as in "
            "--model_name_or_path google-t5/t5-small."
        )
    config = load_config(name)
    if config.model_type.startswith("cgps"):
        raise InputError(
            f"{name} has streams, and cannot be trained further. Start again from the stock model, "
            "on its training pairs and your new ones together."
        )
    for key in list(vars(config)):
        if key in ("first_source_id", "target_vocab_size"):  # its words are about to grow
            delattr(config, key)
        elif "dropout" in key and "dropout" in settings:  # each backbone has its own names
            setattr(config, key, settings.dropout)
    return config


def _objection(
    train: list[Example], streams: list[dict[str, Any]], settings: Settings
) -> str | None:
    if not settings.whole_tokens:
        return "needs whole_tokens, as it cannot tell the pieces of a token apart"
    if pointers := [stream["name"] for stream in streams if stream.get("kind") == POINTER]:
        return f"cannot predict {pointers[0]!r}, which points at a word"
    return StreamsFirstDecoder.objection(train)


@dataclass
class PretrainedPlan(Seq2SeqPlan):
    backbone_config: PreTrainedConfig
    new_ids: NewIds
    streams: list[dict[str, Any]]
    fit_sample = 512
    limits = (
        "It gives an output for any text, however unlike its training commands.",
        "The licence and the limits of the model that it started from hold for it too.",
    )

    @cached_property
    def processor(self) -> Processor:
        config = deepcopy(self.backbone_config)
        config.whole_tokens = self.settings.whole_tokens
        return processor_for(self.tokenizer, config)

    @cached_property
    def labels(self) -> list[list[int]]:
        """The ids of each distinct training target."""
        targets = dict.fromkeys(tuple(row.target) for row in self.splits["train"])
        return [self.processor.encode_target(target) for target in targets]

    @property
    def length_limit(self) -> int:
        limit = LENGTH_LIMIT_FACTOR * max(map(len, self.labels))
        return min(limit, self.processor.positions - 1) if self.processor.positions else limit

    @property
    def description(self) -> tuple[str, str]:
        name = markdown(shareable(self.settings)["model_name_or_path"])
        if not self.streams:
            return f"{name}, fine-tuned", "nothing else"
        streams = ", ".join(markdown(stream["name"]) for stream in self.streams)
        return (
            f"{name}, fine-tuned with auxiliary sequences after {PAPER}",
            f"the auxiliary streams {streams}, which it predicts for itself",
        )

    def describe_data(self) -> dict[str, dict[str, Any]]:
        start = {"sha256": hash_weights(self.settings.model_name_or_path)}
        return super().describe_data() | {"start": start}

    def report_data(self) -> dict[str, float]:
        """Words that training lacks are no fault here, unless the tokenizer cannot spell them."""
        if self.new_ids:
            added = self.tokenizer.convert_ids_to_tokens(list(self.new_ids))
            logger.info("Added %d pieces to the tokenizer: %s", len(added), _some(added))
        for split, rows in self.splits.items():
            words = {word for row in rows for word in row.source}
            if lacking := sorted(word for word in words if self._read_back(word) is None):
                logger.warning(
                    "The tokenizer cannot spell these words of the %s commands, whose rows will "
                    "count as wrong: %s",
                    split,
                    _some(lacking),
                )
            tokens = {token for row in rows for token in row.target}
            if changed := sorted(token for token in tokens if self._read_back(token) != [token]):
                logger.warning(
                    "The tokenizer cannot write these tokens of the %s targets as they are, so "
                    "their rows will count as wrong: %s",
                    split,
                    _some(changed),
                )
        tokens_each = sum(map(len, {tuple(row.target) for row in self.splits["train"]}))
        if (pieces := sum(map(len, self.labels)) / tokens_each) > MANY_PIECES:
            hint = "A target token is %.1f pieces on average. --whole_tokens true would be faster."
            logger.info(hint, pieces)
        return super().report_data()

    def _read_back(self, word: str) -> list[str] | None:
        with suppress(InputError):
            return self.processor.decode(word, self.processor.encode_target([word])[:-1], {})[0]
        return None

    def new_model(self, deepenings: int) -> PreTrainedModel:
        name, settings = self.settings.model_name_or_path, self.settings
        backbone = load_checkpoint(name, "cpu", self.backbone_config)[0].float()
        add_rows(backbone, self.new_ids)
        complete_config(backbone)
        if not self.streams:
            backbone.config.update(
                {"whole_tokens": settings.whole_tokens, "custom_pipelines": PIPELINES}
            )
            return backbone
        backbone.config.name_or_path = ""  # a local path, which a nested config would save
        unknown, end = self.tokenizer.unk_token_id, self.tokenizer.eos_token_id
        target_ids = {index for ids in self.labels for index in ids if index != end}
        config = CGPSPretrainedConfig(
            backbone_config=backbone.config,
            unk_token_id=backbone.config.pad_token_id if unknown is None else unknown,
            aux_streams=self.streams,
            whole_tokens=settings.whole_tokens,
            streams_first=settings.streams_first,
            target_ids=sorted(target_ids) if settings.streams_first else [],
            **{"num_attention_heads": 1} | pick(settings, HEAD_SETTINGS + CHAIN_SETTINGS),
        )
        if settings.streams_first:  # it has an output layer of its own, and reads no token
            backbone.get_input_embeddings().requires_grad_(False)
            backbone.get_output_embeddings().requires_grad_(False)
        return CGPSPretrainedModel(config, backbone)

    def build_trainer(self, args: CGPSTrainingArguments, attempt: Attempt) -> PretrainedTrainer:
        use_all_cores()
        model = self.build_model()
        return PretrainedTrainer(
            model,
            *(args, self.tokenizer, self.splits["train"], self.splits.get("validation")),
            backbone=model.backbone if self.streams else model,
            new_rate_factor=self.settings.new_rate_factor,
            lora_rank=self.settings.lora_rank,
            new_ids=() if self.settings.streams_first else self.new_ids,
        )


def _some(items: list[str]) -> str:
    return " ".join(items if len(items) <= WORDS_SHOWN else [*items[:WORDS_SHOWN], "..."])


@dataclass
class SavedPretrained(SavedModel):
    """Any stock sequence-to-sequence checkpoint, or one of ours that holds such a model."""

    def __post_init__(self) -> None:
        avoid_short_cache(self.model)
        if not hasattr(self.model.config, "first_source_id"):  # unless it is our own small T5
            use_all_cores()

    def answer(self, request: Request) -> Iterator[Answer]:
        saved = self.model.generation_config
        limit = None if saved.max_new_tokens or saved.max_length else DEFAULT_LIMIT
        return super().answer(self._within(request, limit))

    def predict_held_out(self, request: Request) -> tuple[list[Prediction], list[Example]]:
        limit = None if self.recorded else scoring_limit(self.predictor, self.held_out(request))
        return super().predict_held_out(self._within(request, limit))

    def _within(self, request: Request, limit: int | None) -> Request:
        """With this limit on new tokens, unless the user gave one."""
        decoding: Mapping[str, Any] = request.decoding
        if limit:
            positions = self.predictor.processor.positions
            limit = min(limit, positions - 1) if positions else limit
            decoding = {"max_new_tokens": limit, "max_length": None, **decoding}
        return replace(request, decoding=decoding, batch_size=min(request.batch_size, MOST_ROWS))


KIND = Kind(reads, plan, SavedPretrained, further_presets=further_presets)


# Growing the tokenizer and the embeddings


def extended(
    original: PreTrainedTokenizerBase, train: Sequence[Example], whole_tokens: bool
) -> tuple[PreTrainedTokenizerBase, NewIds]:
    """With the characters that it lacks, and if asked one id for each target token."""
    tokenizer = deepcopy(original)
    targets = sorted({token for row in train for token in row.target})
    words = sorted({word for row in train for word in row.source}.union(targets))
    if isinstance(tokenizer.backend_tokenizer.model, models.WordLevel):
        tokenizer.add_tokens([AddedToken(w, single_word=True) for w in _unknown(tokenizer, words)])
    else:
        _add_characters(tokenizer, _unknown(tokenizer, sorted(set("".join(words)))))
    spelled = {whole_piece(tokenizer, token): token for token in targets if whole_tokens}
    known = tokenizer.get_vocab()
    # A piece starts with a mark for the space, so these match nothing in a command.
    whole = [piece for piece in spelled if piece not in known]
    tokenizer.add_tokens([AddedToken(piece, single_word=True, normalized=False) for piece in whole])

    def known_pieces(piece: str) -> list[int]:
        ids = original.encode(spelled.get(piece, ""), add_special_tokens=False)
        return [index for index in ids if index != original.unk_token_id]

    new = sorted(tokenizer.get_vocab().items() - original.get_vocab().items())
    return tokenizer, {index: known_pieces(piece) for piece, index in new}


def _unknown(tokenizer: PreTrainedTokenizerBase, texts: Iterable[str]) -> list[str]:
    unknown = tokenizer.unk_token_id
    return [text for text in texts if unknown in tokenizer.encode(text, add_special_tokens=False)]


def _add_characters(tokenizer: PreTrainedTokenizerBase, characters: list[str]) -> None:
    backend = tokenizer.backend_tokenizer
    if not (characters and isinstance(backend.model, models.Unigram)):
        tokenizer.add_tokens(characters)
        return
    # An added token would split its word in two, so these go among the model's own pieces.
    state = json.loads(backend.to_str())
    pieces = state["model"]["vocab"]
    normal = backend.normalizer.normalize_str if backend.normalizer else str
    lacking = sorted({*normal("".join(characters))} - {" ", *tokenizer.get_vocab()})
    kept = tokenizer.convert_ids_to_tokens(list(range(len(pieces), len(tokenizer))))
    rarest = min(score for _, score in pieces)
    pieces += [[piece, rarest] for piece in (*kept, *lacking)]
    backend.model = Tokenizer.from_str(json.dumps(state)).model


@torch.no_grad()
def add_rows(backbone: PreTrainedModel, new: NewIds) -> None:
    """Each starts half like its known pieces, and half at random so as to differ from the rest."""
    if not new:
        return
    known = len(backbone.get_input_embeddings().weight)
    if max(new) >= known:
        _grow(backbone, max(new) + 1)
    tables = (backbone.get_input_embeddings().weight, backbone.get_output_embeddings().weight)
    for table in dict.fromkeys(tables):  # once, if they are tied
        centre = table[:known].mean(0)
        radius = (table[:known] - centre).norm(dim=1).median()
        for index, pieces in new.items():
            parts = torch.stack([(table[pieces] - centre).sum(0), torch.randn_like(centre)])
            table[index] = centre + radius * F.normalize(F.normalize(parts).sum(0), dim=0)


def _grow(backbone: PreTrainedModel, size: int) -> None:
    """Resizing ties the output layer wherever the config says so, which Flan-T5's does wrongly."""
    own = backbone.get_output_embeddings().weight
    is_tied = own is backbone.get_input_embeddings().weight
    own = own.clone()
    backbone.resize_token_embeddings(size, mean_resizing=False)
    if not is_tied:
        grown = F.pad(own, (0, 0, 0, size - len(own)))
        backbone.get_output_embeddings().weight = torch.nn.Parameter(grown)
