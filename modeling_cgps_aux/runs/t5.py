"""A stock T5 from scratch: the control with no part of the method."""

from dataclasses import dataclass, replace

from transformers import PreTrainedConfig, T5Config, T5ForConditionalGeneration

from ..data.tokenization import build_tokenizer, id_ranges
from ..models.configuration_cgps import CGPSConfig
from ..models.shared import PIPELINES
from ..tasks.selection import Source, prepare
from ..tasks.task import GoalTask, Task
from .cgps import FOUND
from .seq2seq import Seq2SeqFamily, Seq2SeqPlan
from .settings import MODEL_FIELDS, Settings, pick

SIZES = (
    *("hidden_size", "intermediate_size", "num_attention_heads"),
    *("encoder_layers", "decoder_layers", "dropout"),
)
OF_STREAMS = ("labeller", "stream_set", "streams", "stream_kinds", "label_fraction")
OF_OUR_LOSS = ("labelled_share", "loss_weights", "outermost_weight", "new_words_only")


@dataclass
class T5Plan(Seq2SeqPlan):
    size: CGPSConfig

    @property
    def description(self) -> tuple[str, str]:
        return "A stock T5, trained from scratch as a control", "nothing else"

    def new_model(self, deepenings: int) -> T5ForConditionalGeneration:
        size = self.size
        config = T5Config(
            vocab_size=size.vocab_size,
            d_model=size.hidden_size,
            d_kv=size.hidden_size // size.num_attention_heads,
            d_ff=size.intermediate_size,
            num_layers=size.encoder_layers + deepenings,
            num_decoder_layers=size.decoder_layers,
            num_heads=size.num_attention_heads,
            dropout_rate=size.dropout,
            pad_token_id=size.pad_token_id,
            eos_token_id=size.eos_token_id,
            decoder_start_token_id=size.pad_token_id,
            first_source_id=size.first_source_id,
            target_vocab_size=size.target_vocab_size,
            command_shapes={},  # the trainer fills it in
            custom_pipelines=PIPELINES,
        )
        return T5ForConditionalGeneration(config)

    def build_model(self, deepenings: int = 0) -> T5ForConditionalGeneration:
        model = super().build_model(deepenings)
        if model.config.num_layers < model.config.num_decoder_layers:
            model.generation_config.use_cache = False  # Transformers sizes it by the encoder
        return model


class T5Family(Seq2SeqFamily):
    @classmethod
    def trains(cls, task: Task | GoalTask, settings: Settings) -> bool:
        return settings.architecture == "t5"

    @classmethod
    def holds(cls, config: PreTrainedConfig) -> bool:
        return config.is_encoder_decoder

    @classmethod
    def unread(cls, settings: Settings) -> dict[str, str]:
        names = [
            *MODEL_FIELDS,
            *FOUND,
            *OF_STREAMS,
            *OF_OUR_LOSS,
            *["aux"] * (settings.aux != "none"),
        ]
        return {name: "in a stock T5" for name in names if name not in SIZES}

    @classmethod
    def plan(cls, source: Source, settings: Settings) -> T5Plan:
        args = replace(settings.data, aux="none", labeller=None)
        data = prepare(source, args, settings["seed"], set_is_optional=True)
        train = data.splits["train"]
        size = CGPSConfig(**id_ranges(train), **pick(settings, SIZES))
        return T5Plan(
            settings.with_terms(set()), build_tokenizer(train, data.style), source.task, data, size
        )
