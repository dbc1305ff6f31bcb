"""Anchor models: each node of a program picks a word of the request, and reads its label there."""

import gc
import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..data.examples import Example, request_key
from ..data.files import read_values
from ..data.text import read_json
from ..data.tokenization import build_byte_tokenizer
from ..evaluation.html import anchors_html
from ..evaluation.views import AnchorView
from ..induction.grammar import induce_grammar, notation_of
from ..induction.recombination import Recombiner
from ..induction.schema import with_schema
from ..markup import counted, markdown
from ..models.anchor_answers import reading_of
from ..models.anchor_grammar import Grammar, is_slot, name_of
from ..models.anchor_inputs import MAX_WORDS
from ..models.anchor_values import Request, ValueList
from ..models.checks import summarise_requests
from ..models.configuration_anchor import AnchorConfig
from ..models.encoder_pretrained import PretrainedWords
from ..models.modeling_anchor import AnchorModel
from ..models.prediction import Prediction
from ..models.programs import TOKENS, parse
from ..models.validation import InputError
from ..tasks import data_folder
from ..tasks.own_data import find_file
from ..tasks.selection import Source, prepare
from ..training.anchor_trainer import AnchorTrainer
from ..training.arguments import CGPSTrainingArguments
from .kinds import Attempt, Kind
from .loading import find_record, load_checkpoint
from .saved import PAPER, Answer, Page, SavedModel
from .saved import Request as Asked
from .seq2seq import Seq2SeqPlan, common_settings, require_earlier_pairs
from .settings import LENGTHS, Settings, flags_of, pick
from .training_pairs import splits_of_run

logger = logging.getLogger(__name__)

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_PIECES_PER_WORD = 1.8  # English has 1.1 to 1.3, with its names; German has over 2
MAX_FOREIGN_SHARE = 0.1  # of the requests' letters may be of a script that English lacks
SAMPLE = 500  # requests that show their language

# Steps grow with the root of the rows, as more rows need fewer passes.
STEPS_AT_500, LEAST_STEPS, MOST_STEPS = 800, 250, 4000
FURTHER_STEPS, FURTHER_RATE = 0.35, 0.5  # as shares, for a model that has been trained before
SECOND_ROUND_STEPS = 0.6  # at the full rate, for a trial that has not yet learned its pairs
MAX_BYTES = 2**16  # of an output; a tree ends by itself
NAMES_SHOWN = 12


def reads(settings: Settings) -> set[str]:
    own = {"pretrained_encoder", "values", "schema", "model_name_or_path", "allow_forgetting"}
    return {*common_settings(), *flags_of(AnchorConfig), *own, "encoder_rate_factor"} - {
        "split_punctuation"
    }


def plan(source: Source, settings: Settings) -> "AnchorPlan":
    data = prepare(
        source, replace(settings.data, aux="none"), settings["seed"], set_is_optional=True
    )
    start, new = settings.objects.get("start"), settings.objects.get("new_rows", [])
    if settings.model_name_or_path and start is None:
        start, new = load_checkpoint(settings.model_name_or_path, "cpu")[0], data.splits["train"]
        data.splits["train"] = _with_earlier_pairs(settings, new)
    rows = _writable(data.splits["train"])
    pairs = [(row.source_text, row.target_text) for row in rows]
    grammar, values = (
        induce_grammar(pairs, bool(settings.schema)),
        list(start.config.value_list) if start else [],
    )
    if settings.schema:
        schema = read_json(find_file(settings.schema, data_folder(settings.data_dir)))
        grammar, enums = with_schema(grammar, schema, rows)
        values += enums
    if settings.get("values"):
        given = read_values(_values_file(source, settings))
        Grammar(grammar).check_values(given)
        values += given
    values = [list(row) for row in dict.fromkeys(map(tuple, values))]

    encoder = None if start else _encoder(settings, [own for own, _ in pairs])
    config = AnchorConfig(
        grammar=grammar,
        value_list=values,
        pretrained=start.config.pretrained
        if start
        else encoder and PretrainedWords.describe(encoder),
        unordered=bool(settings.unordered),
        **(pick(vars(start.config), flags_of(AnchorConfig)) if start else {})
        | pick(settings, flags_of(AnchorConfig)),
    )
    if config.pretrained and not settings.pretrained_encoder:  # for the record and the card
        settings = settings.updated(pretrained_encoder=config.pretrained["name"])
    has_learned = start is not None and not settings.objects.get("start_is_unfinished")
    if not settings.keys() & LENGTHS:
        steps = min(max(STEPS_AT_500 * (len(rows) / 500) ** 0.5, LEAST_STEPS), MOST_STEPS)
        share = FURTHER_STEPS if has_learned else SECOND_ROUND_STEPS if start else 1
        settings = settings.updated(max_steps=round(steps * share))
    if has_learned and "learning_rate" not in settings.chosen:
        settings = settings.updated(learning_rate=settings["learning_rate"] * FURTHER_RATE)
    recombiner = Recombiner(pairs, Grammar(grammar), ValueList(values), config.unordered)
    config.grammar["lexicon"] = recombiner.lexicon
    config.request_shapes = summarise_requests(
        [reading_of(recombiner.grammar, *pair, recombiner.values) for pair in recombiner.pairs]
    )
    new_texts = {row.source_text for row in new}
    is_new = [row.source_text in new_texts for row in rows]
    tokenizer = build_byte_tokenizer()
    return AnchorPlan(
        settings, tokenizer, source.task, data, config, encoder, start, recombiner, is_new
    )


def _values_file(source: Source, settings: Settings) -> Path:
    folder = data_folder(settings.data_dir)
    if settings.get("values") == "task" and source.task.values:
        return source.task.values(folder)
    return find_file(settings["values"], folder)


def _with_earlier_pairs(settings: Settings, new: list[Example]) -> list[Example]:
    """Corrections, with the earlier pairs that they leave standing, so that none is forgotten."""
    record = find_record(settings.model_name_or_path)
    earlier = splits_of_run(record, pick(settings, ["data_dir"])).get("train") if record else None
    if not earlier:
        require_earlier_pairs(settings, new)
        return new
    corrected = {request_key(row.source_text) for row in new}
    kept = [row for row in earlier if request_key(row.source_text) not in corrected]
    logger.info("Training also on %s that the model knew.", counted(len(kept), "pair"))
    return kept + new


def _writable(rows: list[Example]) -> list[Example]:
    notation = notation_of([row.target_text for row in rows])
    for row in rows:
        if len(Request(row.source_text)) > MAX_WORDS:
            where = row.place or f"{row.source_text[:40]!r}..."
            raise InputError(f"{where}: the request has over {MAX_WORDS} words, the limit.")
    strays = {
        r.target_text for r in rows if notation not in (TOKENS, parse(r.target_text).notation)
    }
    if strays:
        message = "Left out %s not written as %s, as the rest are. One is %r."
        logger.warning(message, counted(len(strays), "target"), notation, min(strays))
    return [row for row in rows if row.target_text not in strays]


def _encoder(settings: Settings, requests: Sequence[str]) -> str | None:
    """The user's choice, or else the smallest that can spell the requests."""
    if settings.pretrained_encoder:
        return settings.encoder
    text = " ".join(requests[:: len(requests) // SAMPLE + 1])
    letters = list(filter(str.isalpha, text))
    is_foreign = sum(letter > "ɏ" for letter in letters) > MAX_FOREIGN_SHARE * len(letters)
    try:
        if not is_foreign and (words := list(filter(str.isalpha, text.lower().split()))):
            pieces = PretrainedWords.open_tokenizer(ENGLISH)(words, add_special_tokens=False)
            is_foreign = sum(map(len, pieces.input_ids)) > MAX_PIECES_PER_WORD * len(words)
        PretrainedWords.describe(name := MULTILINGUAL if is_foreign else ENGLISH)
    except InputError as error:
        logger.warning("%s Training with none, which is less accurate on new wordings.", error)
        return None
    return name


@dataclass
class AnchorPlan(Seq2SeqPlan):
    config: AnchorConfig
    encoder: str | None  # to load, unless it starts from a model that has its own
    start: AnchorModel | None
    recombiner: Recombiner
    is_new: list[bool]

    fit_sample = 200
    decoding = "searched for"
    limits = (
        "It writes only functions and arguments that its training pairs or its schema have. A "
        "value is one span of the request, a listed value, or one that it was trained on.",
        f"A request may have up to {MAX_WORDS} words.",
        "Heed `warning` and `confidence`, which the pipeline and `generate` both give.",
    )

    @property
    def description(self) -> tuple[str, str]:
        supervision = "nothing else" if not self.config.value_list else "a list of values"
        if self.config.pretrained:
            supervision += (
                f", from the pretrained encoder {markdown(self.config.pretrained['name'])}"
            )
        return f"An anchor model, which extends the streams of {PAPER} to programs", supervision

    @property
    def length_limit(self) -> int:
        return MAX_BYTES

    def describe_data(self) -> dict[str, dict[str, Any]]:
        """With the user's values and schema, so that an edit of either makes another run."""
        described = super().describe_data()
        if self.settings.get("values") not in (None, "task") or self.settings.schema:
            rules = json.dumps([self.config.grammar, self.config.value_list], sort_keys=True)
            described["rules"] = {"sha256": hashlib.sha256(rules.encode()).hexdigest()}
        return described

    def report_data(self) -> dict[str, float]:
        logger.info("%s", "\n".join(describe_grammar(self.recombiner.grammar)))
        return super().report_data()

    def new_model(self, deepenings: int) -> AnchorModel:
        if self.config.pretrained:
            gc.collect()  # an earlier trainer refers to itself, and holds a copy of the encoder
        model = AnchorModel(deepcopy(self.config))
        if self.start:
            model.network.take_over(self.start.network)
        elif self.encoder and model.network.pretrained:
            model.network.pretrained.load_pretrained(self.encoder)
        model.network.embed_names(model.reader)
        return model

    def build_trainer(self, args: CGPSTrainingArguments, attempt: Attempt) -> AnchorTrainer:
        rows, held_out = self.splits["train"], self.splits.get("validation")
        model = self.build_model()
        return AnchorTrainer(
            self.recombiner, self.is_new, model, args, self.tokenizer, rows, held_out
        )


def describe_grammar(grammar: Grammar) -> Iterator[str]:
    def shown(names: list[str]) -> str:
        names = list(filter(None, dict.fromkeys(names)))
        return ", ".join(names[:NAMES_SHOWN]) + (", ..." if len(names) > NAMES_SHOWN else "")

    yield f"The targets are read as {grammar.folding.notation}."
    kinds: dict[str, list[str]] = {
        "Functions": [],
        "Read from the request": [],
        "Chosen from known values": [],
    }
    for label, rule in zip(grammar.labels, grammar.rules, strict=True):
        kind = 0 if not is_slot(label) else 1 if rule.ways else 2
        list(kinds.values())[kind].append(name_of(label))
    yield from (f"{kind}: {shown(names)}" for kind, names in kinds.items() if shown(names))


class SavedAnchor(SavedModel):
    formats = (*SavedModel.formats, "tree")

    values: Sequence[Sequence[str]] = ()

    def answer(self, request: Asked) -> Iterator[Answer]:
        self.values = request.decoding.get("values", ())
        return super().answer(request)

    def render(self, found: Prediction, format: str) -> str:
        if format != "tree":
            return super().render(found, format)
        return f"{found.source}\n{found.error or self.view(found)}\n"

    def view(self, found: Prediction) -> AnchorView:
        (answers,) = self.model.answers([Request(found.source)], values=self.values)
        return AnchorView(found, answers[0] if found.text else None)  # it may have been withheld

    def page(self) -> Page:
        def show(command: str, scene: int) -> str:
            return anchors_html(self.view(self.predictor.one(command)))

        does = "reads a request and writes the program that it asks for"
        return super().page()._replace(title="From a request to its program", does=does, show=show)


KIND = Kind(reads, plan, SavedAnchor, further_presets=lambda source, settings: ["anchor"])
