"""The plan of a run that starts from a stock sequence-to-sequence checkpoint."""

import logging
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from transformers import GenerationConfig, PreTrainedConfig, PreTrainedModel

from ...checkpoints.loading import hash_weights, load_checkpoint
from ...checkpoints.record import RunRecord, shareable
from ...hub.card import About
from ...markup import markdown
from ...models.configuration_cgps import PIPELINES
from ...models.configuration_pretrained import CGPSPretrainedConfig
from ...models.errors import InputError
from ...models.modeling_pretrained import CGPSPretrainedModel
from ...models.prediction import Prediction
from ...models.processing_cgps import Processor, processor_for
from ...training.arguments import CGPSTrainingArguments
from ...training.hardware import use_all_cores
from ...training.pretrained_trainer import PretrainedTrainer
from ..plan import Attempt
from ..seq2seq.card import PAPER
from ..seq2seq.plan import LENGTH_LIMIT_FACTOR, Seq2SeqPlan
from ..settings import pick
from .vocabulary import NewIds, add_rows

logger = logging.getLogger(__name__)

HEAD_SETTINGS = ("hidden_size", "intermediate_size", "embedding_std", "dropout")
CHAIN_SETTINGS = ("num_attention_heads", "embedding_noise", "state_noise", "state_penalty")
MANY_PIECES = 3  # to a target token, from which whole tokens are worth suggesting


@dataclass
class PretrainedPlan(Seq2SeqPlan):
    backbone_config: PreTrainedConfig
    new_ids: NewIds
    streams: list[dict[str, Any]]
    can_deepen = False
    fit_sample = 512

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

    def about(self, record: RunRecord, samples: list[Prediction]) -> About:
        limits = [
            "It gives an output for any text, however unlike its training commands.",
            "The licence and the limits of the model that it started from hold for it too.",
        ]
        return replace(super().about(record, samples), limits=limits)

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
        if not self.streams:
            backbone.config.update(
                {"whole_tokens": settings.whole_tokens, "custom_pipelines": PIPELINES}
            )
            return backbone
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

    def build_model(self, deepenings: int = 0) -> PreTrainedModel:
        """It decodes as it was trained: a summarizer's beams, bans and forced tokens are gone."""
        model = super().build_model(deepenings)
        if not self.streams:
            start = model.config.decoder_start_token_id
            own = {"decoder_start_token_id": start, "use_cache": True}
            model.generation_config = GenerationConfig(
                **model.generation_config.to_diff_dict() | own
            )
        return model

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


def _some(items: list[str], count: int = 12) -> str:
    return " ".join(items[:count]) + " ..." * (len(items) > count)
