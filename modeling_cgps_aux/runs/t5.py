"""A stock T5 from scratch: the control with no part of the method."""

from dataclasses import dataclass

from transformers import T5Config, T5ForConditionalGeneration

from ..data.tokenization import build_tokenizer, id_ranges
from ..models.configuration_cgps import CGPSConfig
from ..models.shared import PIPELINES
from ..tasks.selection import Source, prepare
from .kinds import Kind
from .seq2seq import Seq2SeqPlan, common_settings
from .settings import Settings, pick

SIZES = {"hidden_size", "intermediate_size", "num_attention_heads", "dropout"}
SIZES |= {"encoder_layers", "decoder_layers"}


def reads(settings: Settings) -> set[str]:
    names = {*common_settings(), *SIZES, "deepen_below"}
    return names | {"aux"} if settings.aux == "none" else names


def plan(source: Source, settings: Settings) -> "T5Plan":
    settings = settings.updated(aux="none").with_terms(())
    data = prepare(source, settings.data, settings["seed"], set_is_optional=True)
    train = data.splits["train"]
    size = CGPSConfig(**id_ranges(train), **pick(settings, SIZES))
    return T5Plan(settings, build_tokenizer(train, data.style), source.task, data, size)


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


KIND = Kind(reads, plan)
