"""Word-level CGPS models, with any decoder that reads no grid."""

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from transformers import PreTrainedConfig

from ...inspection.attention import Explanation, explain, word_embeddings
from ...models.configuration_cgps import CGPSConfig
from ...models.configuration_fields import fields_of
from ...models.decoder import DECODER_OPTIONS, Decoder
from ...models.errors import InputError
from ...tasks.goal_task import GoalTask
from ...tasks.selection import Source, prepare
from ...tasks.task import Task
from ..family import Request, Unsuited
from ..plan import Plan
from ..seq2seq.family import Seq2SeqFamily
from ..settings import MODEL_FIELDS, OF_PRETRAINED, Settings
from .continued import plan_continued, usual_preset
from .plan import SequencePlan

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Settings that a model takes by what is found in the pairs, and not as fields of its config.
OF_POINTER = ("copy_unseen", "pretrained_encoder")
FOUND = ("word_classes", "token_classes", "quote_outermost", *OF_POINTER)

# Where the pairs come with no streams, the first of these presets that suits them is trained.
FOR_PLAIN_PAIRS = {
    "fast": "flat counters explain the training pairs",
    "tree": "templates explain the training pairs, and flat counters do not",
    "pointer": "neither flat counters nor templates explain the training pairs",
}
FOR_ENCODER = {
    "tree": "templates explain the training pairs",
    "pointer": "no small set of templates explains the training pairs",
}
OF_OWN_STREAMS = ("aux", "stream_set", "streams")


class SequenceFamily(Seq2SeqFamily):
    plan_class: ClassVar[type[SequencePlan]] = SequencePlan
    any_data_preset = "paper"  # it asks nothing of the streams

    @classmethod
    def trains(cls, task: Task | GoalTask, settings: Settings) -> bool:
        return settings.architecture == "cgps" or bool(settings.model_name_or_path)

    @classmethod
    def holds(cls, config: PreTrainedConfig) -> bool:
        return isinstance(config, CGPSConfig)

    @classmethod
    def presets(cls, source: Source, settings: Settings) -> dict[str, str]:
        if settings.model_name_or_path:
            return {usual_preset(source, settings): ""}
        if "decoder_type" in settings.given:
            return {settings.preset: ""}
        if source.task.preset or source.has_streams or any(map(settings.given.get, OF_OWN_STREAMS)):
            return dict.fromkeys([settings.preset, cls.any_data_preset], "")
        return FOR_ENCODER if settings.pretrained_encoder else FOR_PLAIN_PAIRS

    @classmethod
    def unread(cls, settings: Settings) -> dict[str, str]:
        if settings.model_name_or_path:
            names = (*FOUND, *OF_PRETRAINED, "deepen_below", "stream_kinds")
            return dict.fromkeys(names, "to a checkpoint")
        decoder = Decoder.named(settings.decoder_type)
        read = {"decoder_type", *(fields_of(decoder.options) if decoder.options else ())}
        if decoder.settings is None:
            read |= {*MODEL_FIELDS, *FOUND} - {*DECODER_OPTIONS, *OF_POINTER}
        read |= {*decoder.encoder_class.settings, *(decoder.settings or ())}
        unread = [name for name in (*MODEL_FIELDS, *FOUND) if name not in read]
        unread += ["deepen_below"] * (not cls.plan_class.can_deepen)
        return dict.fromkeys(unread, f"in the {settings.decoder_type} decoder")

    @classmethod
    def plan(cls, source: Source, settings: Settings) -> Plan | Unsuited:
        if settings.model_name_or_path:
            return plan_continued(source, settings)
        if settings.new_words_only:
            raise InputError("new_words_only needs a checkpoint: give --model_name_or_path.")
        data = prepare(source, settings.data, settings["seed"], "stream_set" not in settings.given)
        train, decoder = data.splits["train"], Decoder.named(settings.decoder_type)
        # The model itself refuses a grid that it cannot read, or the lack of one.
        fits_task = decoder.encoder_class.reads_grid == bool(source.task.world)
        if fits_task and (objection := decoder.objection(train)):
            why = ", as none could be induced" * (data.aux == "induce" and not data.induced)
            reason = f"The {settings.preset} preset's decoder {objection}{why}."
            return Unsuited(reason, cls.any_data_preset)
        return cls.plan_class.of(source.task, data, settings)

    @property
    def stream_order(self) -> list[str]:
        return self.model.stream_order

    def explain(self, command: str) -> Explanation:
        return explain(self.predictor, command)

    @property
    def figures(self) -> dict[str, Callable[[Request], "Figure"]]:
        from ...inspection.plots import attention_figure, embedding_figure

        spellings = self.predictor.processor.spellings
        tied = [[spellings[index] for index in ids] for ids in self.model.config.word_classes]
        return super().figures | {
            "attention": lambda request: attention_figure(self.explain(request.commands[0])),
            "embeddings": lambda _: embedding_figure(*word_embeddings(self.predictor), tied),
        }
