"""The plan of a run that turns commands into actions."""

import logging
import random
from copy import deepcopy
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from transformers import GenerationConfig, PreTrainedModel, T5Config, T5ForConditionalGeneration

from ...checkpoints.record import RunRecord
from ...data.examples import Example, Splits, distinct, fingerprint, score_prefix
from ...evaluation.misses import is_right
from ...evaluation.overlap import Overlap
from ...models.configuration_cgps import PIPELINES, CGPSConfig
from ...models.decoder import Decoder
from ...models.modeling_cgps import CGPSModel
from ...models.prediction import Predictor
from ...models.processing_cgps import CommandReader
from ...tasks.selection import Data
from ...tasks.task import Task
from ...training.arguments import CGPSTrainingArguments
from ...training.base_trainer import BaseTrainer
from ...training.trainer import CGPSTrainer
from ..plan import Attempt, Plan
from .card import write_sequence_card
from .missing_streams import fill_streams
from .new_words import Start

logger = logging.getLogger(__name__)

LENGTH_LIMIT_FACTOR = 4  # times the longest training target
FIT_SAMPLE = 4096  # training pairs that are decoded to see whether the model fits them
REHEARSED_PER_PAIR = 4  # at most; a few new pairs are repeated to keep that share
TUNING_STRIDE = 10  # where no validation split is like it, tune on every tenth row of a split


@dataclass
class SequencePlan(Plan):
    task: Task
    data: Data
    config: CGPSConfig
    start: Start | None = None

    @property
    def splits(self) -> Splits:
        return self.data.splits

    @property
    def example(self) -> str:
        return " ".join(self._samples()[0].source)

    def describe_data(self) -> dict[str, dict[str, Any]]:
        described: dict[str, dict[str, Any]] = {
            name: {"rows": len(rows), "sha256": fingerprint(rows)}
            for name, rows in self.splits.items()
        }
        return described | ({"start": {"sha256": self.start.fingerprint()}} if self.start else {})

    def report_data(self) -> dict[str, float]:
        if report := self.data.report():
            logger.info("%s", report)
        train, figures = self.splits["train"], dict[str, float]()
        if lacking := self._rows_without_loss():
            message = "%d of %d training pairs lack streams, and add no loss with this decoder."
            logger.warning(message, lacking, len(train))
        if start := self.start:
            for word, analogy in start.analogies.items():
                logger.info("The new word %r starts as %r.", word, analogy.word)
            train = [*train, start.known]
        for split, rows in self.splits.items():
            if split != "train":
                overlap = Overlap.of(rows, train)
                for warning in overlap.warnings(split):
                    logger.warning("%s", warning)
                figures |= {f"data_{split}_{name}": n for name, n in overlap.counts().items()}
        for split, rows in self.splits.items():
            if rules := self.data.rules:
                figures[f"rules_{split}_exact_match"] = fmean(bool(rules.explain(r)) for r in rows)
        return figures

    def build_model(self, deepenings: int = 0) -> PreTrainedModel:
        """A model with new random weights, or with those of the checkpoint to start from."""
        config = deepcopy(self.config)
        config.encoder_layers += deepenings
        if deepenings and config.num_attention_heads == 1 and config.hidden_size % 2 == 0:
            config.num_attention_heads = 2  # a middle clause has a conjunction on either side
        model = CGPSModel(config) if self.run.architecture == "cgps" else _stock_t5(config)
        limit = LENGTH_LIMIT_FACTOR * max(len(row.target) for row in self.splits["train"]) + 1
        if self.start is not None:
            self.start.copy_into(model, self.run.new_words_only)
            limit = max(limit, self.start.model.generation_config.max_new_tokens or 0)
        model.generation_config = GenerationConfig(
            max_new_tokens=limit,
            decoder_start_token_id=config.pad_token_id,
            pad_token_id=config.pad_token_id,
            eos_token_id=config.eos_token_id,
        )
        return model

    def build_trainer(self, args: CGPSTrainingArguments, attempt: Attempt) -> CGPSTrainer:
        train = [
            replace(example, aux=attempt.filled[row]) if row in attempt.filled else example
            for row, example in enumerate(self.splits["train"])
        ]
        if self.start and (rehearsal := self.start.rehearsal):
            train = train * max(len(rehearsal) // (REHEARSED_PER_PAIR * len(train)), 1) + rehearsal
        model = self.build_model(attempt.deepenings)
        return CGPSTrainer(model, args, self.tokenizer, train, self.splits.get("validation"))

    def score_fit(self, trainer: BaseTrainer) -> dict[str, float]:
        """On the distinct pairs: all if a restart hangs on them, as misses hide in rare ones.

        Those that induced rules do not explain are left out: no restart would fit a wrong output.
        """
        rows = distinct(self.splits["train"])
        if rules := self.data.rules:
            rows = [row for row in rows if rules.explain(row)]
        if not self.run.max_restarts and len(rows) > FIT_SAMPLE:
            rows = random.Random(0).sample(rows, FIT_SAMPLE)
        return trainer.predict(rows, metric_key_prefix="train").metrics

    def next_attempt(self, attempt: Attempt, model: PreTrainedModel, fit: float) -> Attempt:
        if self._rows_without_loss() and not (self.data.rules or self.task.world):
            filled = attempt.filled | fill_streams(model, self.tokenizer, self.splits["train"])
            logger.info("It has filled in the streams of %d unlabelled pairs.", len(filled))
            if len(filled) > len(attempt.filled):
                return replace(attempt, filled=filled)
        # With no new labels to cure it, only a first and near miss is put down to the seed.
        is_too_small = fit < self.run.deepen_below or attempt.restarts
        if is_too_small and self.start is None and not self.task.world:
            logger.info("The next attempt has one more encoder layer.")
            return replace(attempt, deepenings=attempt.deepenings + 1)
        return attempt

    def score_held_out(self, trainer: BaseTrainer) -> dict[str, float]:
        scores: dict[str, float] = {}
        for split, rows in self.splits.items():
            if split == "train":
                continue
            output = trainer.predict(rows, metric_key_prefix=(prefix := score_prefix(split)))
            scores |= output.metrics
            has_validation = "validation" in self.splits and split in ("validation", "test")
            if not has_validation and len(rows) > 1:
                hits = list(map(is_right, output.predictions, rows))
                scores[f"{prefix}_tuning_exact_match"] = fmean(hits[::TUNING_STRIDE])
                del hits[::TUNING_STRIDE]
                scores[f"{prefix}_untuned_exact_match"] = fmean(hits)
        return scores

    def write_card(self, record: RunRecord, model: PreTrainedModel) -> str:
        rows = self._samples()
        samples = list(Predictor(model, self.tokenizer).stream([row.input for row in rows]))
        credit, induced = self.task.credit, self.data.report()
        return write_sequence_card(record, model.config, credit, samples, induced, rows[0].grid)

    def _rows_without_loss(self) -> int:
        if (
            self.run.architecture != "cgps"
            or not Decoder.named(self.config.decoder_type).needs_streams
        ):
            return 0
        streams = self.config.stream_values.keys()
        return sum(not row.aux.keys() >= streams for row in self.splits["train"])

    def _samples(self) -> list[Example]:
        """A few readable commands to show the model on, from the test set where there is one."""
        known = CommandReader(self.tokenizer, self.config).ids.keys()
        readable = [row for row in self.splits.get("test", []) if known >= set(row.source)]
        rows = sorted(readable or self.splits["train"], key=lambda row: len(row.target))
        picked = (rows[len(rows) * k // 8] for k in (1, 3, 6))
        return list({tuple(row.source): row for row in picked}.values())


def _stock_t5(size: CGPSConfig) -> T5ForConditionalGeneration:
    config = T5Config(
        vocab_size=size.vocab_size,
        d_model=size.hidden_size,
        d_kv=size.hidden_size // size.num_attention_heads,
        d_ff=size.intermediate_size,
        num_layers=size.encoder_layers,
        num_decoder_layers=size.decoder_layers,
        num_heads=size.num_attention_heads,
        dropout_rate=size.dropout,
        pad_token_id=size.pad_token_id,
        eos_token_id=size.eos_token_id,
        decoder_start_token_id=size.pad_token_id,
        first_source_id=size.first_source_id,
        target_vocab_size=size.target_vocab_size,
        custom_pipelines=PIPELINES,
    )
    return T5ForConditionalGeneration(config)
