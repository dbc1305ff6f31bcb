"""What the generate loop takes from a `GenerationConfig`, and what it refuses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from transformers import (
    GenerationConfig,
    LogitsProcessorList,
    MinPLogitsWarper,
    NoBadWordsLogitsProcessor,
    PrefixConstrainedLogitsProcessor,
    StoppingCriteriaList,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
    TypicalLogitsWarper,
)

from .configuration_cgps import CGPSConfig
from .processing import check_beams
from .validation import InputError

DEFAULT_MAX_NEW_TOKENS = 256  # for a model that no training run has given a limit

# In the order in which Transformers applies them, each with the values that turn it off.
WARPERS = {
    "temperature": (lambda value: TemperatureLogitsWarper(float(value)), (1.0,)),
    "top_k": (TopKLogitsWarper, (0,)),
    "top_p": (TopPLogitsWarper, (1.0,)),
    "min_p": (MinPLogitsWarper, (0.0,)),
    "typical_p": (TypicalLogitsWarper, (1.0,)),
}
HONOURED = {
    *WARPERS,
    "max_new_tokens",
    "max_length",
    "min_new_tokens",
    "min_length",
    "do_sample",
    "num_beams",
    "num_return_sequences",
    "length_penalty",
    "use_cache",
    "output_scores",
    "return_dict_in_generate",
    "logits_processor",
    "prefix_allowed_tokens_fn",
    "bad_words_ids",
    "stopping_criteria",
    "streamer",
}
# Values with which an option that the loop lacks asks for nothing.
NEUTRAL: dict[str, tuple[Any, ...]] = {
    "early_stopping": (True, False),  # a search always ends when all its beams have
    "repetition_penalty": (1.0,),
    "encoder_repetition_penalty": (1.0,),
    "no_repeat_ngram_size": (0,),
    "encoder_no_repeat_ngram_size": (0,),
    "epsilon_cutoff": (0.0,),
    "eta_cutoff": (0.0,),
    "diversity_penalty": (0.0,),
    "num_beam_groups": (1,),
}
# Seq2SeqTrainer may fill these in. Most are for an assistant model, which is refused.
BOOKKEEPING = {
    "transformers_version",
    "synced_gpus",
    "bos_token_id",  # Trainer copies the tokenizer's; no output starts with it
    "num_assistant_tokens",
    "num_assistant_tokens_schedule",
    "assistant_confidence_threshold",
    "assistant_lookbehind",
    "target_lookbehind",
}


class CGPSGenerationConfig(GenerationConfig):
    """Keeps our defaults, where `Seq2SeqTrainer` would write the stock ones into it for good."""

    @classmethod
    def sharing(cls, settings: GenerationConfig) -> "CGPSGenerationConfig":
        """The same settings: a change to either is a change to both."""
        own = cls()
        own.__dict__ = settings.__dict__
        return own

    def _get_default_generation_params(self) -> dict[str, Any]:  # type: ignore[override]
        # It pads each batch to this length. Unequal batches would be joined with -100.
        return {"max_length": 1 + (self.max_new_tokens or DEFAULT_MAX_NEW_TOKENS)}


@dataclass(frozen=True)
class Options:
    max_new_tokens: int
    min_new_tokens: int = 0
    num_beams: int = 1
    num_return_sequences: int = 1
    length_penalty: float = 0.0
    warpers: LogitsProcessorList | None = None  # None unless sampling
    use_cache: bool = True
    output_scores: bool = False
    return_dict: bool = False
    processors: LogitsProcessorList | None = None  # these three see the actions alone
    stopping_criteria: StoppingCriteriaList | None = None
    streamer: Any = None

    @property
    def is_watched(self) -> bool:
        """True if the caller sees each step, and so needs every row to keep its place."""
        watchers = (self.processors, self.stopping_criteria, self.streamer)
        return self.output_scores or any(watcher is not None for watcher in watchers)


def resolve_options(
    config: CGPSConfig,
    saved: GenerationConfig,
    given: GenerationConfig | None,
    keywords: Mapping[str, Any],
) -> Options:
    """Merge the model's settings, the caller's `generation_config` and keywords, in rising rank."""
    settings: dict[str, Any] = {}
    for layer in (vars(saved), vars(given) if given is not None else {}, keywords):
        stated = {k: v for k, v in layer.items() if v is not None and not k.startswith("_")}
        for bound in ("max", "min"):
            # `*_length` counts the start token. Converting by layer lets a later one of either win.
            if (length := stated.pop(f"{bound}_length", None)) is not None:
                stated.setdefault(f"{bound}_new_tokens", max(length - 1, 0))
        settings |= stated
    _refuse_unsupported(config, settings)

    warpers = None
    if settings.get("do_sample"):
        active = [
            name for name, (_, off) in WARPERS.items() if settings.get(name, off[0]) not in off
        ]
        warpers = LogitsProcessorList(WARPERS[name][0](settings[name]) for name in active)
    options = Options(
        max_new_tokens=settings.get("max_new_tokens", DEFAULT_MAX_NEW_TOKENS),
        min_new_tokens=settings.get("min_new_tokens", 0),
        num_beams=settings.get("num_beams", 1),
        num_return_sequences=settings.get("num_return_sequences", 1),
        length_penalty=settings.get("length_penalty", 0.0),
        warpers=warpers,
        use_cache=settings.get("use_cache", True),
        output_scores=settings.get("output_scores", False),
        return_dict=settings.get("return_dict_in_generate", False),
        processors=_processors(config, settings) or None,
        stopping_criteria=StoppingCriteriaList(settings.get("stopping_criteria", [])) or None,
        streamer=settings.get("streamer"),
    )
    _check(options)
    return options


def _processors(config: CGPSConfig, settings: Mapping[str, Any]) -> LogitsProcessorList:
    processors = LogitsProcessorList()
    if bad_words := settings.get("bad_words_ids"):
        processors.append(NoBadWordsLogitsProcessor(bad_words, config.eos_token_id))
    if allowed := settings.get("prefix_allowed_tokens_fn"):
        processors.append(PrefixConstrainedLogitsProcessor(allowed, settings.get("num_beams", 1)))
    processors.extend(settings.get("logits_processor", []))
    return processors


def _refuse_unsupported(config: CGPSConfig, settings: Mapping[str, Any]) -> None:
    pad, end = config.pad_token_id, config.eos_token_id
    neutral = NEUTRAL | {
        "pad_token_id": (pad,),
        "decoder_start_token_id": (pad,),
        "eos_token_id": (end, [end]),
    }
    refused = [
        name
        for name, value in settings.items()
        if name not in HONOURED | BOOKKEEPING and not _asks_nothing(value, neutral.get(name, ()))
    ]
    if refused:
        raise InputError(
            f"generate cannot honour {', '.join(refused)}. It takes {', '.join(sorted(HONOURED))}."
        )


def _asks_nothing(value: Any, neutral: tuple[Any, ...]) -> bool:
    is_plain = isinstance(value, (int, float, list))
    return value is False or (is_plain and value in (*neutral, []))


def _check(options: Options) -> None:
    for name in ("max_new_tokens", "num_beams", "num_return_sequences"):
        if not isinstance(value := getattr(options, name), int) or value < 1:
            raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")
    check_beams(options.num_beams)
    sampling = options.warpers is not None
    if sampling and options.num_beams > 1:
        raise InputError("generate cannot honour do_sample together with num_beams above 1.")
    if options.streamer is not None and options.num_beams > 1:
        raise InputError("generate cannot honour a streamer together with num_beams above 1.")
    if not sampling and options.num_return_sequences > options.num_beams:
        raise InputError(
            f"num_return_sequences ({options.num_return_sequences}) needs do_sample, or at least "
            f"as many num_beams ({options.num_beams})."
        )
