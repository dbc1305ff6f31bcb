"""The plan of a run that starts from a CGPS checkpoint."""

import logging
from dataclasses import dataclass, replace
from typing import Any

from ...checkpoints.loading import load_checkpoint
from ...checkpoints.record import shareable
from ...data.examples import Example
from ...data.spelling import TextStyle
from ...markup import markdown
from ...models.errors import InputError
from ...models.modeling_cgps import CGPSModel
from ...models.prediction import Predictor
from ...tasks.selection import Source, prepare
from ...training.arguments import CGPSTrainingArguments
from ...training.trainer import CGPSTrainer
from ..plan import Attempt
from ..settings import MODEL_FIELDS, Settings, pick
from .analogies import AnalogyFinder
from .new_words import Start, grow
from .plan import SequencePlan

logger = logging.getLogger(__name__)

REHEARSED_PER_PAIR = 4  # at most; a few new pairs are repeated to keep that share
USUAL_PRESETS = {"chain": "fast", "pointer": "cogs"}  # by decoder; for any other, paper


@dataclass
class ContinuedPlan(SequencePlan):
    start: Start
    can_deepen = False

    @property
    def description(self) -> tuple[str, str]:
        (kind, supervision), name = (
            super().description,
            shareable(self.settings)["model_name_or_path"],
        )
        return kind, f"{supervision}. It started from {markdown(name)}"

    @property
    def known_pairs(self) -> list[Example]:
        return [*super().known_pairs, self.start.known]

    @property
    def length_limit(self) -> int:
        return max(super().length_limit, self.start.model.generation_config.max_new_tokens or 0)

    def describe_data(self) -> dict[str, dict[str, Any]]:
        return super().describe_data() | {"start": {"sha256": self.start.fingerprint()}}

    def report_data(self) -> dict[str, float]:
        for word, analogy in self.start.analogies.items():
            logger.info("The new word %r starts as %r.", word, analogy.word)
        figures = super().report_data()
        if len(self.splits) > 1:
            logger.warning(
                "%s may have been trained on the held-out rows. That cannot be checked, and would "
                "raise their scores.",
                self.settings.model_name_or_path,
            )
        return {k: n for k, n in figures.items() if not k.endswith("_rows_in_training")}

    def new_model(self, deepenings: int) -> CGPSModel:
        self.start.copy_into(model := super().new_model(deepenings), self.settings.new_words_only)
        return model

    def training_pairs(self, attempt: Attempt) -> list[Example]:
        train, rehearsal = super().training_pairs(attempt), self.start.rehearsal
        return train * max(len(rehearsal) // (REHEARSED_PER_PAIR * len(train)), 1) + rehearsal

    def build_trainer(self, args: CGPSTrainingArguments, attempt: Attempt) -> CGPSTrainer:
        trainer = super().build_trainer(args, attempt)
        trainer.shapes.examples = self.splits["train"]  # rehearsed commands are random words
        return trainer


def usual_preset(source: Source, settings: Settings) -> str:
    finder = _open(settings.model_name_or_path)
    source = _split_for(finder, source)
    usual = USUAL_PRESETS.get(finder.predictor.model.config.decoder_type, "paper")
    return "new-words" if finder.new_words(source.splits["train"]) else usual


def plan_continued(source: Source, settings: Settings) -> ContinuedPlan:
    finder = _open(name := settings.model_name_or_path)
    model, args, source = finder.predictor.model, settings.data, _split_for(finder, source)
    other_model = ["architecture"] * (settings.architecture != "cgps")
    if fixed := [*pick(settings.given, MODEL_FIELDS), *other_model]:
        raise InputError(f"The checkpoint {name} fixes {fixed[0]}, so it cannot be set.")
    has_new_words = bool(finder.new_words(source.splits["train"]))
    if settings.new_words_only and (settings.get("weight_decay") or not has_new_words):
        raise InputError("new_words_only needs a new word, and a weight_decay of 0.")
    stated = {key: value for key, value in settings.items() if key not in MODEL_FIELDS}
    settings = replace(settings, stated=stated).with_terms(set(model.term_names))

    streams = list(model.config.stream_values)
    args = args if streams else replace(args, aux="none")
    data = prepare(source, args, settings["seed"], "stream_set" not in settings.given, streams)
    analogies = finder.analogies(data.splits["train"])
    data.splits["train"] = train = finder.label(data.splits["train"], analogies)
    start = grow(finder, train, analogies, source.style)
    if settings.new_words_only:
        start.rehearsal = finder.rehearsal(analogies, settings["seed"])
    return ContinuedPlan(settings, start.tokenizer, source.task, data, start.config, start)


def _split_for(finder: AnalogyFinder, source: Source) -> Source:
    if not (style := TextStyle.of(finder.predictor.processor.tokenizer)):
        return source
    style = style.fitted_to(source.splits["train"], finder.words)
    splits = {name: style.apply(rows) for name, rows in source.splits.items()}
    return replace(source, splits=splits, style=style)


def _open(name: str) -> AnalogyFinder:
    model, tokenizer = load_checkpoint(name, "cpu")
    if not isinstance(model, CGPSModel):
        raise InputError(f"{name} is of a kind of model that cannot be trained further.")
    if model.config.factors:
        raise InputError(f"{name} reads grids, and such a model cannot be trained further.")
    return AnalogyFinder(Predictor(model, tokenizer))
