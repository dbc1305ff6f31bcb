"""Word-level models that turn a command into a sequence."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from tqdm.auto import tqdm
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from ..data.examples import Example
from ..data.spelling import TextStyle
from ..data.streams import describe_streams
from ..data.tokenization import build_open_tokenizer, build_tokenizer, id_ranges
from ..evaluation.views import Explanation, explain, word_embeddings
from ..induction.word_classes import find_word_classes
from ..markup import markdown
from ..models.cgps_network import DECODER_OPTIONS, Decoder, Pair, ToIds
from ..models.cgps_pointer import find_lexicon
from ..models.cgps_slots import SLOT_WORDS, SLOTS, START, kind_of, shape_of
from ..models.configuration_cgps import CGPSConfig
from ..models.encoder_pretrained import PretrainedWords
from ..models.modeling_cgps import CGPSModel
from ..models.prediction import Predictor
from ..models.processing import processor_for
from ..models.shared import ACTION, Value
from ..models.validation import InputError, fields_of
from ..tasks.selection import Data, Source, prepare
from ..tasks.task import GoalTask, Task
from ..training.arguments import CGPSTrainingArguments
from ..training.batching import StreamCollator, encode_examples
from ..training.trainer import CGPSTrainer
from .loading import load_checkpoint
from .new_words import AnalogyFinder, Start, grow
from .record import shareable
from .saved import Attempt, Plan, Request, Unsuited
from .seq2seq import PAPER, Seq2SeqFamily, Seq2SeqPlan
from .settings import MODEL_FIELDS, OF_PRETRAINED, Settings, pick

# How often training hides a word.
NAME_RATE = 0.5  # a copied name or number, at least
RARE_COPIED, RARE_OTHER = 2.0, 0.5  # a word that is in this many pairs is hidden half the time
SYNONYM_RATE = 0.15  # any word, at least, where a pretrained encoder still reads it
COMMON = 0.02  # a token in this share of the pairs can be learned with no lexicon
VALUE_SHARE = 0.1  # a copied word with no capital may be a name if it is in no more of the pairs


def quotable(pairs: Sequence[Pair]) -> list[str]:
    """The slots, and the words that a target never has unless its command does.

    Each offers itself, since a name may hold a known word, as "time after time" does.
    """
    words = {word for pair in pairs for word in pair.source}
    unquoted = {token for pair in pairs for token in set(pair.target) - set(pair.source)}
    return [*SLOT_WORDS, *sorted(words - unquoted)] if _copies_names(pairs) else SLOT_WORDS


def _copies_names(pairs: Sequence[Pair]) -> bool:
    """If the targets quote nothing but identifiers, practice in copying would only distract."""
    quoted = {word for pair in pairs for word in set(pair.source) & set(pair.target)}
    return any(any(map(str.isalnum, word)) and not _is_identifier(word) for word in quoted)


def _is_identifier(word: str) -> bool:
    """One such as `user_id1` may say what kind of thing it is, which a slot does not."""
    return word[0].islower() and shape_of(word) == "number"


def slot_fields(pairs: Sequence[Pair], to_ids: ToIds, is_pretrained: bool) -> dict[str, Any]:
    """The fields of the config of a model that has slots."""
    # A rare word may meet a name in all of its pairs by chance.
    quoted = dict.fromkeys(quotable(pairs))
    found = {
        w: token for w, token in find_lexicon(pairs).items() if w == token or token not in quoted
    }
    lexicon = _without_common(found, pairs) if is_pretrained else found
    entries = [*lexicon.items(), *((word, word) for word in quoted if word not in found)]
    hides_words = (copies := _copies_names(pairs)) or is_pretrained
    if not copies:
        entries = [entry for entry in entries if entry[0] not in SLOTS["name"] + SLOTS["word"]]
    return {
        "lexicon": [to_ids(list(entry)) for entry in entries],
        "slots": [to_ids(slots) for slots in SLOTS.values()],
        "slot_rates": _find_rates(pairs, lexicon, is_pretrained) if hides_words else {},
        "slot_places": _find_places(pairs),
    }


def _find_places(pairs: Sequence[Pair]) -> dict[str, list[str]]:
    """The words that a name, or a number, may follow."""
    counts = Counter(word for pair in pairs for word in set(pair.source))
    most = max(VALUE_SHARE * len(pairs), RARE_COPIED)
    places: dict[str, set[str]] = {"name": set(), "number": set()}
    for pair in pairs:
        for before, word in pairwise([START, *pair.source]):
            if word in pair.target and (shape_of(word) != "word" or counts[word] <= most):
                places[kind_of(word)].add(before)
                for words in places.values():
                    words.add(word)
    return {kind: sorted(words) for kind, words in places.items()}


def _find_rates(
    pairs: Sequence[Pair], lexicon: Mapping[str, str], is_pretrained: bool
) -> dict[str, float]:
    """The share of its occurrences in which training hides each word."""
    counts = Counter(word for pair in pairs for word in set(pair.source))
    copies = Counter(word for pair in pairs for word in set(pair.source) & set(pair.target))
    rates = {}
    for word, count in sorted(counts.items()):
        if lexicon.get(word, word) != word:
            continue  # its token is only ever reached through it
        rare = RARE_COPIED if (is_copied := copies[word] == count) else RARE_OTHER
        is_value = is_copied and shape_of(word) != "word" and not word[0].islower()
        least = NAME_RATE * is_value
        least = max(least, SYNONYM_RATE * (is_pretrained and word not in lexicon))
        rates[word] = round(max(least, rare / (rare + count)), 4)
    return rates


def _without_common(lexicon: Mapping[str, str], pairs: Sequence[Pair]) -> dict[str, str]:
    """A synonym has no entry in the lexicon, so the tokens that it may mean must be written."""
    counts = Counter(token for pair in pairs for token in set(pair.target))
    most = max(COMMON * len(pairs), 2 * RARE_COPIED)
    return {
        word: token
        for word, token in lexicon.items()
        if counts[token] < most or (word == token and shape_of(word) != "word")
    }


Streams = dict[str, list[Value]]

BEAMS = (1, 16)  # the wider search is for the pairs that the narrower one leaves
BATCH_BEAMS = 1024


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


class SavedCGPS(Seq2SeqFamily):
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
        from ..evaluation.plots import attention_figure, embedding_figure

        spellings = self.predictor.processor.spellings
        tied = [[spellings[index] for index in ids] for ids in self.model.config.word_classes]
        return super().figures | {
            "attention": lambda request: attention_figure(self.explain(request.commands[0])),
            "embeddings": lambda _: embedding_figure(*word_embeddings(self.predictor), tied),
        }
