"""The plan of a run that trains a new CGPS model."""

import logging
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...data.examples import Example
from ...data.tokenization import build_open_tokenizer, build_tokenizer, id_ranges
from ...induction.word_classes import find_word_classes
from ...markup import markdown
from ...models.configuration_cgps import ACTION, CGPSConfig
from ...models.configuration_fields import fields_of
from ...models.decoder import Decoder
from ...models.encoder_pretrained import PretrainedWords
from ...models.modeling_cgps import CGPSModel
from ...models.processing_cgps import processor_for
from ...streams import describe_streams
from ...tasks.selection import Data
from ...tasks.task import Task
from ..plan import Attempt
from ..seq2seq.card import PAPER
from ..seq2seq.plan import Seq2SeqPlan
from ..settings import MODEL_FIELDS, Settings, pick
from .missing_streams import fill_streams
from .slots import quotable, slot_fields

logger = logging.getLogger(__name__)


@dataclass
class SequencePlan(Seq2SeqPlan):
    config: CGPSConfig

    @classmethod
    def of(cls, task: Task, data: Data, settings: Settings) -> "SequencePlan":
        train, decoder = data.splits["train"], Decoder.named(settings.decoder_type)
        streams = describe_streams(train, settings.stream_kinds)
        terms = {ACTION, "state_penalty", *decoder.encoder_class.term_names}
        settings = settings.with_terms(terms | {stream["name"] for stream in streams})
        encoder = settings.pretrained_encoder
        copies = "copy_unseen" in (decoder.settings or ()) and (settings.copy_unseen or encoder)
        quoted = quotable(train) if copies else []
        spelled = [*train, Example(quoted, [*quoted, *decoder.extra_tokens(train)])]
        tokenizer = (build_open_tokenizer if copies else build_tokenizer)(spelled, data.style)
        ids = processor_for(tokenizer).vocabulary

        def to_ids(words: list[str]) -> list[int]:
            return [ids.get(word, tokenizer.unk_token_id) for word in words]

        found = cls.task_fields(task, tokenizer) | decoder.prepare(train, to_ids, settings)
        if copies:
            found |= slot_fields(train, to_ids, is_pretrained=bool(encoder))
            found["vocabulary"] = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
            found["pretrained_words"] = PretrainedWords.describe(encoder) if encoder else {}
        classes = find_word_classes(train) if settings.word_classes else []
        options = fields_of(decoder.options) if decoder.options else {}
        config = CGPSConfig(
            **id_ranges(spelled),
            aux_streams=streams,
            word_classes=[to_ids(list(words)) for words in classes],
            token_classes=[to_ids(list(c.values())) for c in classes if settings.token_classes],
            **{name: getattr(settings, name) for name in options} | pick(settings, MODEL_FIELDS),
            **found,
        )
        return cls(settings, tokenizer, task, data, config)

    @staticmethod
    def task_fields(task: Task, tokenizer: PreTrainedTokenizerBase) -> dict[str, Any]:
        return {}

    @property
    def description(self) -> tuple[str, str]:
        decoder = markdown(self.config.decoder_type)
        kind = f"A variant of the model of {PAPER}, with a {decoder} decoder in place of theirs"
        if decoder == "transformer":
            kind = f"A CGPS-Transformer, the model of {PAPER}"
        supervision = "nothing else"
        if streams := ", ".join(map(markdown, self.config.stream_values)):
            supervision = f"the auxiliary streams {streams}, which it predicts for itself"
        if self.config.word_classes:
            supervision += ". It shares embeddings within word classes found in the training pairs"
        if name := self.config.pretrained_words.get("name"):
            supervision += f". It holds a frozen copy of the pretrained encoder {markdown(name)}"
        return kind, supervision

    def report_data(self) -> dict[str, float]:
        if lacking := self._rows_without_loss():
            message = "%d of %d training pairs lack streams, and add no loss with this decoder."
            logger.warning(message, lacking, len(self.splits["train"]))
        return super().report_data()

    def new_model(self, deepenings: int) -> CGPSModel:
        config = deepcopy(self.config)
        config.encoder_layers += deepenings
        if deepenings and config.num_attention_heads == 1 and config.hidden_size % 2 == 0:
            config.num_attention_heads = 2  # a middle clause has a conjunction on either side
        model = CGPSModel(config)
        if config.pretrained_words and self.settings.pretrained_encoder:
            model.encoder.pretrained.load_pretrained(self.settings.pretrained_encoder)
        return model

    def training_pairs(self, attempt: Attempt) -> list[Example]:
        return [
            replace(example, aux=attempt.filled[row]) if row in attempt.filled else example
            for row, example in enumerate(self.splits["train"])
        ]

    def next_attempt(self, attempt: Attempt, model: PreTrainedModel, fit: float) -> Attempt:
        if self._rows_without_loss() and not self.data.induced:
            filled = attempt.filled | fill_streams(model, self.tokenizer, self.splits["train"])
            logger.info("It has filled in the streams of %d unlabelled pairs.", len(filled))
            if len(filled) > len(attempt.filled):
                return replace(attempt, filled=filled)
        return super().next_attempt(attempt, model, fit)

    def _rows_without_loss(self) -> int:
        if not Decoder.named(self.config.decoder_type).needs_streams:
            return 0
        streams = self.config.stream_values.keys()
        return sum(not row.aux.keys() >= streams for row in self.splits["train"])
