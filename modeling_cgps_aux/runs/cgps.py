"""The word-level models: the paper's, and our variants with other decoders."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

import torch
from tqdm.auto import tqdm
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.examples import Example
from ..data.streams import describe_streams
from ..data.tokenization import build_open_tokenizer, build_tokenizer, id_ranges
from ..evaluation.views import Explanation, explain, word_embeddings
from ..induction.copying import quotable, slot_fields
from ..induction.word_classes import find_word_classes
from ..markup import markdown
from ..models.cgps_network import DECODER_OPTIONS, Decoder
from ..models.configuration_cgps import STEP_PENALTIES, CGPSConfig
from ..models.encoder_pretrained import PretrainedWords
from ..models.modeling_cgps import CGPSModel
from ..models.processing import processor_for
from ..models.shared import ACTION, Value, describe_factors
from ..models.validation import InputError, fields_of
from ..tasks.selection import Data, Source, prepare
from ..tasks.task import Task
from ..training.batching import StreamCollator, encode_examples
from .grounded import SavedGrounded
from .kinds import GRID_TASK, SEQUENCE_TASK, Attempt, Kind, Plan, Unsuited
from .new_words import further_presets, plan_further
from .saved import PAPER, Figures, SavedModel
from .seq2seq import OF_STREAMS, Seq2SeqPlan, common_settings
from .settings import MODEL_FIELDS, Settings, pick

logger = logging.getLogger(__name__)

# Settings that act on what is found in the pairs, for a decoder that names none of its own.
FOUND = ("word_classes", "token_classes", "quote_outermost")
DESCRIPTIONS = {
    "transformer": f"A CGPS-Transformer, the model of {PAPER}",
    "lstm": "The LSTM baseline for grounded commands of Ruis et al. (2020)",
    "walker": "A model of ours for grounded commands, which joins the factored attention of "
    f"Spilsbury & Ilin (2022) to auxiliary sequences in the manner of {PAPER}",
}

BEAMS = (1, 16)  # in filling in streams: the wider search is for the pairs that the narrower leaves
BATCH_BEAMS = 1024

Streams = dict[str, list[Value]]


def reads(settings: Settings) -> set[str]:
    names = common_settings() | OF_STREAMS
    if settings.model_name_or_path:  # the checkpoint fixes the model and its streams
        further = {"model_name_or_path", "new_words_only", "allow_forgetting"}
        return (names | further) - {"stream_kinds"}
    decoder = Decoder.named(settings.decoder_type)
    names |= {"decoder_type", "new_words_only", *decoder.encoder_class.settings}
    if decoder.settings is None:
        names |= {*MODEL_FIELDS, *FOUND} - DECODER_OPTIONS.keys()
    else:
        names.update(decoder.settings)
    if decoder.options:
        names.update(fields_of(decoder.options))
    if not decoder.encoder_class.reads_grid:
        names.add("deepen_below")
    return names


def plan(source: Source, settings: Settings) -> Plan | Unsuited:
    if settings.model_name_or_path:
        return plan_further(source, settings)
    if settings.new_words_only:
        raise InputError("new_words_only needs a checkpoint: give --model_name_or_path.")
    has_grids = source.task.world is not None
    for split, rows in source.splits.items():
        if has_grids and any(row.grid is None for row in rows):
            raise InputError(f"This task needs grids, and the {split} pairs have none.")
    data = prepare(source, settings.data, settings["seed"], "stream_set" not in settings.given)
    train, decoder = data.splits["train"], Decoder.named(settings.decoder_type)
    # The model itself refuses a grid that it cannot read, or the lack of one.
    if decoder.encoder_class.reads_grid == has_grids and (objection := decoder.objection(train)):
        why = ", as none could be induced" if data.aux == "induce" and not data.induced else ""
        reason = f"The {settings.preset} preset's decoder {objection}{why}."
        return Unsuited(reason, "lstm" if has_grids else "paper")  # they ask nothing of streams
    return _configure(source.task, data, decoder, settings)


def _configure(task: Task, data: Data, decoder: type[Decoder], settings: Settings) -> "CGPSPlan":
    """The tokenizer and the config, from the settings and from what the training pairs show."""
    train, encoder = data.splits["train"], settings.encoder
    streams = describe_streams(train, settings.stream_kinds)
    terms = {ACTION, *STEP_PENALTIES, *decoder.encoder_class.term_names}
    settings = settings.with_terms(terms | {stream["name"] for stream in streams})
    copies = "copy_unseen" not in settings.unread and (settings.copy_unseen or encoder)
    quoted = quotable(train) if copies else []
    spelled = [*train, Example(quoted, [*quoted, *decoder.extra_tokens(train)])]
    tokenizer = (build_open_tokenizer if copies else build_tokenizer)(spelled, data.style)
    ids = processor_for(tokenizer).vocabulary

    def to_ids(words: list[str]) -> list[int]:
        return [ids.get(word, tokenizer.unk_token_id) for word in words]

    found = decoder.prepare(train, to_ids, settings)
    if task.world:
        found["factors"] = describe_factors(task.world.factors)
        found["moves"] = to_ids(list(task.world.moves))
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
    return CGPSPlan(settings, tokenizer, task, data, config)


@dataclass
class CGPSPlan(Seq2SeqPlan):
    config: CGPSConfig

    @property
    def description(self) -> tuple[str, str]:
        decoder = self.config.decoder_type
        variant = f"A variant of the model of {PAPER}, with a {markdown(decoder)} decoder"
        supervision = "nothing else"
        if streams := ", ".join(map(markdown, self.config.stream_values)):
            supervision = f"the auxiliary streams {streams}, which it predicts for itself"
        if self.config.word_classes:
            supervision += ". It shares embeddings within word classes found in the training pairs"
        if name := self.config.pretrained_words.get("name"):
            supervision += f". It holds a frozen copy of the pretrained encoder {markdown(name)}"
        if decoder == "walker":
            supervision += (
                ". The cell on which each demonstration's walk ends taught it which object to pick"
            )
        if self.config.action_penalty:
            return f"A variant of ours of the CGPS-Transformer of {PAPER}", supervision
        return DESCRIPTIONS.get(decoder, f"{variant} in place of theirs"), supervision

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
        if config.pretrained_words and self.settings.encoder:
            model.encoder.pretrained.load_pretrained(self.settings.encoder)
        return model

    def next_attempt(self, attempt: Attempt, model: PreTrainedModel, fit: float) -> Attempt:
        if self._rows_without_loss() and not (self.data.induced or self.task.world):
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


class SavedCGPS(SavedModel):
    def explain(self, command: str) -> Explanation:
        return explain(self.predictor, command)

    @property
    def figures(self) -> Figures:
        from ..evaluation.plots import attention_figure, embedding_figure

        spellings = self.predictor.processor.spellings
        tied = [[spellings[index] for index in ids] for ids in self.model.config.word_classes]
        return super().figures | {
            "attention": lambda request: attention_figure(self.explain(request.commands[0])),
            "embeddings": lambda _: embedding_figure(*word_embeddings(self.predictor), tied),
        }


def _open(model: CGPSModel, tokenizer: PreTrainedTokenizerBase, name: str | Path) -> SavedModel:
    return (SavedGrounded if model.config.factors else SavedCGPS)(model, tokenizer, name)


KIND = Kind(reads, plan, _open, (SEQUENCE_TASK, GRID_TASK), further_presets)


# Filling in the streams of unlabelled pairs, between attempts


def fill_streams(
    model: CGPSModel, tokenizer: PreTrainedTokenizerBase, examples: Sequence[Example]
) -> dict[int, Streams]:
    """Row -> the most probable streams that emit its gold actions and end, for unlabelled rows.

    Any target can be forced out of a model, so a path counts only if the model would emit those
    actions along it by itself, and each stream moves only as it does in some labelled row.
    """
    known_moves = {move for example in examples for move in _moves(example.aux)}
    names = set(model.decoder.streams[1:])
    filled: dict[int, Streams] = {}
    model.eval()
    for beams in BEAMS:
        left = [row for row, pair in enumerate(examples) if pair.aux.keys() < names]
        left = [row for row in left if row not in filled]
        left.sort(key=lambda row: len(examples[row].target))
        size = BATCH_BEAMS // beams
        for start in tqdm(range(0, len(left), size), "Filling in labels", leave=False, delay=2):
            rows = left[start : start + size]
            paths = _best_paths(model, tokenizer, [examples[row] for row in rows], beams)
            for row, streams in zip(rows, paths, strict=True):
                if streams and known_moves.issuperset(_moves(streams)):
                    filled[row] = streams
    return filled


def _moves(streams: Mapping[str, Sequence[Value]]) -> Iterator[tuple[str, Value, Value | None]]:
    """Each stream's steps from one value to the next, and from its last value to the end."""
    for name, values in streams.items():
        for before, after in zip_longest(values, values[1:]):
            yield name, before, after


@torch.no_grad()
def _best_paths(
    model: CGPSModel, tokenizer: PreTrainedTokenizerBase, examples: list[Example], beams: int
) -> Iterator[Streams | None]:
    features = encode_examples(examples, tokenizer, model.config)
    batch, values = StreamCollator(model.config.pad_token_id)(features), model.config.stream_values
    commands, labels = (batch[name].to(model.device) for name in ("input_ids", "labels"))
    found = model.generate(
        commands,
        follow={ACTION: labels},
        num_beams=beams,
        length_penalty=0.0,
        max_new_tokens=labels.shape[1],
        return_dict_in_generate=True,
    )
    assert not isinstance(found, torch.Tensor) and found.aux_sequences is not None
    paths = {name: ids[:, 1:] for name, ids in found.aux_sequences.items()}
    emitted = model(commands, labels=labels, aux_labels=paths).logits.argmax(-1) == labels
    for row, example in enumerate(examples):
        steps = len(example.target)
        streams = {
            name: [values[name][i] for i in ids[row, :steps].tolist()]
            for name, ids in paths.items()
        }
        yield streams if emitted[row, :steps].all() else None
