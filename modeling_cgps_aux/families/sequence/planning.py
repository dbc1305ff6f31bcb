"""From settings to labelled pairs, a tokenizer and the config of a sequence model."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...checkpoints.loading import load_checkpoint
from ...data.examples import Example
from ...data.tokenization import build_tokenizer, id_ranges, vocabulary
from ...induction.lexicon_entries import find_lexicon, find_position_tokens
from ...induction.word_classes import find_word_classes
from ...models.configuration_cgps import ACTION, CGPSConfig
from ...models.decoder import Decoder
from ...models.errors import InputError
from ...models.grid_cells import describe_factors
from ...models.modeling_cgps import CGPSModel
from ...models.prediction import Predictor
from ...runs.presets import DEFAULT_PRESET, resolve_settings
from ...runs.settings import MAPPINGS, MODEL_FIELDS, RunArguments, pick
from ...streams import describe_streams, first_broken_segment, first_repeated_state
from ...tasks.selection import Data, Source, prepare, read_source
from .analogies import AnalogyFinder
from .new_words import grow
from .plan import SequencePlan

logger = logging.getLogger(__name__)

AUTOREGRESSIVE_PRESET = "paper"  # the default where the streams do not suit DEFAULT_PRESET
NEW_WORDS_PRESET = "new-words"  # the default for a checkpoint that lacks some of the words
USUAL_PRESETS = {"chain": DEFAULT_PRESET, "pointer": "cogs"}  # for any other, by its decoder


class StreamsDoNotSuit(InputError):
    """The decoder has no memory but the streams, and they do not tell a target's steps apart."""


def plan_sequences(
    overrides: dict[str, Any], objects: Mapping[str, Any] | None = None
) -> SequencePlan:
    settings = resolve_settings(overrides)
    source = read_source(RunArguments.of(settings), objects or {})
    if overrides.get("model_name_or_path"):
        if source.task.world:
            raise InputError("A task with grids cannot start from a checkpoint.")
        return _plan_from_checkpoint(source, overrides)
    try:
        return _plan(settings["preset"], source, overrides)
    except StreamsDoNotSuit as reason:
        if overrides.get("preset") or "decoder_type" in overrides:
            raise InputError(f"{reason} Use --preset {AUTOREGRESSIVE_PRESET}.") from None
        logger.warning("%s Using the %s preset instead.", reason, AUTOREGRESSIVE_PRESET)
        return _plan(AUTOREGRESSIVE_PRESET, source, overrides)


def _plan(preset: str, source: Source, overrides: dict[str, Any]) -> SequencePlan:
    settings = resolve_settings(overrides | {"preset": preset})
    run = RunArguments.of(settings)
    if run.new_words_only:
        raise InputError("new_words_only needs a checkpoint: give --model_name_or_path.")
    if run.architecture == "t5":
        if source.task.world:
            raise InputError("A T5 cannot read a grid. Use --preset walker or lstm.")
        run = replace(run, aux="none")
    data = prepare(source, run, settings["seed"], set_is_optional="stream_set" not in overrides)
    train = data.splits["train"]
    decoder = Decoder.named(settings.get("decoder_type", "transformer"))
    if run.architecture == "cgps" and decoder.memoryless and not source.task.world:
        _require_distinct_states(data, preset)
    if decoder.holds_segments and source.task.world and (example := first_broken_segment(train)):
        raise InputError(
            f"The {preset} preset needs the last stream to count each segment down to 0, and it "
            f"does not in {' '.join(example.source)!r}."
        )

    streams = describe_streams(train)
    terms = (
        {ACTION, "state_penalty", *decoder.encoder_class.term_names}
        if run.architecture == "cgps"
        else set()
    )
    _drop_absent(settings, overrides, terms | {stream["name"] for stream in streams})
    points = run.architecture == "cgps" and decoder.points
    lexicon, positions = (find_lexicon(train), find_position_tokens(train)) if points else ({}, [])
    spelled = [*train, Example((), positions)]
    tokenizer = build_tokenizer(spelled)
    ids = tokenizer.convert_tokens_to_ids
    classes = find_word_classes(train) if run.word_classes else []
    config = CGPSConfig(
        **id_ranges(spelled),
        aux_streams=streams,
        word_classes=[ids(list(words)) for words in classes],
        token_classes=[ids(list(words.values())) for words in classes if run.token_classes],
        lexicon=[ids(list(entry)) for entry in lexicon.items()],
        position_tokens=ids(positions),
        factors=describe_factors(world.factors) if (world := source.task.world) else [],
        moves=ids(list(world.moves)) if world else [],
        quoted_tokens=ids(_quotable(streams, train)) if run.quote_outermost else [],
        **pick(settings, MODEL_FIELDS),
    )
    return SequencePlan(overrides, settings, run, tokenizer, source.task, data, config)


def _plan_from_checkpoint(source: Source, overrides: dict[str, Any]) -> SequencePlan:
    model, tokenizer = load_checkpoint(name := overrides["model_name_or_path"], "cpu")
    if not isinstance(model, CGPSModel):
        raise InputError(f"{name} is not a CGPS model, and only those can be trained further.")
    if model.config.factors:
        raise InputError(f"{name} reads grids, and such a model cannot be trained further.")
    finder = AnalogyFinder(Predictor(model, tokenizer))
    has_new_words = bool(finder.new_words(source.splits["train"]))
    usual = USUAL_PRESETS.get(model.config.decoder_type, AUTOREGRESSIVE_PRESET)
    preset = overrides.get("preset") or (NEW_WORDS_PRESET if has_new_words else usual)
    settings = resolve_settings(overrides | {"preset": preset})
    run = RunArguments.of(settings)
    if fixed := [*pick(overrides, MODEL_FIELDS), *["architecture"] * (run.architecture != "cgps")]:
        raise InputError(f"The checkpoint {name} fixes {fixed[0]}, so it cannot be set.")
    if run.new_words_only and (settings.get("weight_decay") or not has_new_words):
        raise InputError("new_words_only needs a new word, and a weight_decay of 0.")
    settings = {key: value for key, value in settings.items() if key not in MODEL_FIELDS}
    _drop_absent(settings, overrides, set(model.term_names))

    streams = list(model.config.stream_values)
    run = run if streams else replace(run, aux="none")
    data = prepare(source, run, settings["seed"], "stream_set" not in overrides, needed=streams)
    analogies = finder.analogies(data.splits["train"])
    data.splits["train"] = train = finder.label(data.splits["train"], analogies)
    start = grow(finder, train, analogies)
    if run.new_words_only:
        start.rehearsal = finder.rehearsal(analogies, settings["seed"])
    tokenizer, config = start.tokenizer, start.config
    return SequencePlan(overrides, settings, run, tokenizer, source.task, data, config, start)


def _quotable(streams: list[dict[str, Any]], train: list[Example]) -> list[str]:
    """The values of the outermost stream, if each is a token of the targets."""
    values = streams[0].get("values", []) if streams else []
    return values if vocabulary(train)[1].issuperset(values) else []


def _drop_absent(settings: dict[str, Any], overrides: Mapping[str, Any], names: set[str]) -> None:
    """A preset may name streams that this run lacks. In an override that is an error, later on."""
    for key in MAPPINGS & settings.keys():
        kept = names | overrides.get(key, {}).keys()
        settings[key] = {name: value for name, value in settings[key].items() if name in kept}


def _require_distinct_states(data: Data, preset: str) -> None:
    train: list[Example] = data.splits["train"]
    needs = f"The {preset} preset's decoder has no memory but the auxiliary streams"
    if not any(example.aux for example in train):
        induced = ", as none could be induced" if data.aux == "induce" else ""
        raise StreamsDoNotSuit(f"{needs}, and there are none{induced}.")
    if example := first_repeated_state(train):
        raise StreamsDoNotSuit(f"{needs}, and they repeat within {' '.join(example.source)!r}.")
