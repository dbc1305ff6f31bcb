"""Pretrained sequence-to-sequence models: stock ones, and ours around them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from ...checkpoints.loading import load_config, load_tokenizer
from ...data.examples import Example
from ...evaluation.scores import scoring_limit
from ...models.configuration_cgps import ACTION, POINTER
from ...models.configuration_pretrained import CGPSPretrainedConfig
from ...models.configuration_tree import TreeConfig
from ...models.decoder_pretrained_chain import StreamsFirstDecoder
from ...models.errors import InputError
from ...models.prediction import Prediction
from ...streams import describe_streams
from ...tasks.goal_task import GoalTask
from ...tasks.selection import Source, prepare
from ...tasks.task import Task
from ...training.hardware import fast_precision, use_all_cores
from ..family import Answer, Request, Unsuited
from ..seq2seq.family import Seq2SeqFamily
from ..sequence.family import FOUND
from ..settings import MODEL_FIELDS, Settings
from .plan import CHAIN_SETTINGS, HEAD_SETTINGS, PretrainedPlan
from .vocabulary import extended

CHAIN, ANY_DATA = PRESETS = ("pretrained-chain", "pretrained")
OUR_OWN = ("cgps", "cgps_goal")  # model types that other families train further
DEFAULT_LIMIT = 256  # new tokens, for a checkpoint that names no limit; Transformers' own is 20
MOST_ROWS = 64  # in a batch: the stock loop runs all of them until the last has ended


class PretrainedFamily(Seq2SeqFamily):
    @classmethod
    def trains(cls, task: Task | GoalTask, settings: Settings) -> bool:
        name = settings.model_name_or_path
        if settings.preset in PRESETS:  # so that a table of results downloads nothing
            return True
        return bool(name) and load_config(name).model_type not in OUR_OWN

    @classmethod
    def holds(cls, config: PreTrainedConfig) -> bool:
        from_scratch = hasattr(config, "first_source_id") or isinstance(config, TreeConfig)
        is_stock = config.is_encoder_decoder and not from_scratch
        return is_stock or isinstance(config, CGPSPretrainedConfig)

    @classmethod
    def presets(cls, source: Source, settings: Settings) -> dict[str, str]:
        given = settings.given
        may_count = settings.aux not in ("none", "trees") and settings.label_fraction == 1
        may_chain = given.get("streams_first", True) and given.get("whole_tokens", True)
        return dict.fromkeys([CHAIN, ANY_DATA] if may_count and may_chain else [ANY_DATA], "")

    @classmethod
    def unread(cls, settings: Settings) -> dict[str, str]:
        read = [*HEAD_SETTINGS, *CHAIN_SETTINGS * settings.streams_first]
        unread = [name for name in (*MODEL_FIELDS, *FOUND) if name not in read]
        unread += ["architecture", "new_words_only", "deepen_below"]
        of_heads = [*(name for name in read if name != "dropout"), "new_rate_factor"]
        idle = dict.fromkeys(of_heads * (settings.aux == "none"), "with no streams")
        return idle | dict.fromkeys(unread, "to a pretrained model")

    @classmethod
    def plan(cls, source: Source, settings: Settings) -> PretrainedPlan | Unsuited:
        config = _backbone_config(settings)
        if "decoder_type" in settings:
            return Unsuited(f"The {settings.preset} preset trains from scratch.", ANY_DATA)
        if source.task.world:
            raise InputError(f"{settings.task} has grids, which a pretrained model cannot read.")
        data = prepare(source, settings.data, settings["seed"], "stream_set" not in settings.given)
        train = data.splits["train"]
        streams = describe_streams(train, settings.stream_kinds)
        if settings.streams_first and (objection := _objection(train, streams, settings)):
            return Unsuited(f"The {settings.preset} preset's decoder {objection}.", ANY_DATA)

        settings = settings.with_terms({ACTION, *(stream["name"] for stream in streams)})
        if not settings.keys() & {"bf16", "fp16"}:
            precision = fast_precision(settings.get("use_cpu", False))
            settings = replace(settings, stated={**settings, **precision})
        original = load_tokenizer(settings.model_name_or_path)
        tokenizer, new_ids = extended(original, train, settings.whole_tokens)
        return PretrainedPlan(settings, tokenizer, source.task, data, config, new_ids, streams)

    def __init__(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, name: str | Path
    ) -> None:
        super().__init__(model, tokenizer, name)
        use_all_cores()

    @property
    def stream_order(self) -> list[str]:
        return getattr(self.model, "stream_order", [ACTION])

    def answer(self, request: Request) -> Iterator[Answer]:
        saved = self.model.generation_config
        limit = None if saved.max_new_tokens or saved.max_length else DEFAULT_LIMIT
        return super().answer(self._within(request, limit))

    def _predict_held_out(self, request: Request) -> tuple[list[Prediction], list[Example]]:
        limit = None if self.recorded else scoring_limit(self.predictor, self.held_out(request))
        return super()._predict_held_out(self._within(request, limit))

    def _within(self, request: Request, limit: int | None) -> Request:
        """With this limit on new tokens, unless the user gave one."""
        decoding: Mapping[str, Any] = request.decoding
        if limit:
            positions = self.predictor.processor.positions
            limit = min(limit, positions - 1) if positions else limit
            decoding = {"max_new_tokens": limit, "max_length": None, **decoding}
        return replace(request, decoding=decoding, batch_size=min(request.batch_size, MOST_ROWS))


def _backbone_config(settings: Settings) -> PreTrainedConfig:
    if not (name := settings.model_name_or_path):
        raise InputError(
            f"The {settings.preset} preset needs a model to start from, as in "
            "--model_name_or_path google-t5/t5-small."
        )
    config = load_config(name)
    if config.model_type.startswith("cgps"):
        raise InputError(
            f"{name} is one of our own models. This run needs a stock one, such as T5."
        )
    if not config.is_encoder_decoder:
        raise InputError(f"{name} is a {config.model_type}, which is not sequence-to-sequence.")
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
