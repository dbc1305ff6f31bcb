"""What every model shares: streams, the base of a config, `generate`'s options and output, grids.

It is one file because each checkpoint carries it, and it imports no model.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn
from transformers import (
    GenerationConfig,
    GenerationMixin,
    LogitsProcessorList,
    MinPLogitsWarper,
    NoBadWordsLogitsProcessor,
    PrefixConstrainedLogitsProcessor,
    PreTrainedConfig,
    PreTrainedModel,
    StoppingCriteriaList,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
    TypicalLogitsWarper,
    initialization,
)
from transformers.utils import ModelOutput

from .checks import Verdict, judge, odds
from .processing import (  # noqa: F401 (an export needs the streams too, and has no torch)
    ACTION,
    COUNTER,
    IGNORE,
    POINTER,
    STREAM_KINDS,
    TAG,
    Value,
    stream_values,
)
from .validation import InputError, check_beams, check_fields, default_of, fields_of

EMBEDDING_STD = 0.3  # of a searching model; Transformers' 0.02 is too small at these widths
NEVER = -1e4  # a logit that rules a choice out, and stays finite where all are ruled out
DIRECTIONS = ((1, 0), (0, 1), (-1, 0), (0, -1))  # in a grid, the step in x and y of each heading
PIPELINES = {"cgps": {"impl": "pipeline_cgps.CGPSPipeline", "pt": ["AutoModelForSeq2SeqLM"]}}

MAX_LOGITS = 2**24  # at once: a pretrained vocabulary is large
NUMBERS = ("sequences", "sequences_scores", "confidence")  # an output's fields that become lists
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
M = TypeVar("M", bound=nn.Module)


# Configs


class BaseConfig(PreTrainedConfig):
    """The base of our configs. It checks their settings, and names the code saved beside them.

    A subclass whose files change in meaning gives `format_version` a higher default. One with
    streams lists them in `aux_streams`, outermost first, as `{"name": ..., "size": ...}`. A stream
    of tags also has `"values"`, the value of each id, and a pointer `"kind": "pointer"`.
    """

    keys_to_ignore_at_inference = ["loss_terms"]
    model_code: ClassVar[str]  # the model's module and class, as in "modeling_cgps.CGPSModel"
    # Where labels are not target tokens: the "module:function" that `encode_examples` defers to.
    pair_encoder: ClassVar[str | None] = None
    pipelines: ClassVar[dict[str, Any]] = PIPELINES

    format_version: int = 1
    is_encoder_decoder: bool = True
    pad_token_id: int = 0
    unk_token_id: int = 1
    eos_token_id: int = 2
    calibration: dict[str, Any] | None = None  # of the confidence, fitted on held-out pairs

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > (newest := default_of(fields_of(type(self))["format_version"])):
            raise InputError(
                f"This checkpoint has format version {self.format_version}, and this code reads "
                f"up to {newest}. Upgrade modeling-cgps-aux to open it."
            )
        check_fields(self)
        own = next(kind for kind in type(self).__mro__ if "model_code" in vars(kind))
        auto_map = {"AutoConfig": f"{own.__module__.rpartition('.')[2]}.{own.__name__}"}
        auto_map["AutoModel"] = self.model_code
        if self.is_encoder_decoder:
            auto_map["AutoModelForSeq2SeqLM"] = self.model_code
        kwargs |= {"auto_map": auto_map, "custom_pipelines": deepcopy(self.pipelines)}
        super().__post_init__(**kwargs)


# Networks


def module_list(modules: Iterable[M]) -> Sequence[M]:
    """An `nn.ModuleList` whose items keep their type for a type checker."""
    return cast(Sequence[M], nn.ModuleList(modules))


def initialize_as_torch(module: nn.Module) -> bool:
    """PyTorch's own default, for the layers that have one by width. Returns whether this is one.

    Transformers' deviation of 0.02 is too small at these widths.
    """
    if isinstance(module, (nn.RNNBase, nn.RNNCellBase)):
        width = module.hidden_size
    elif isinstance(module, (nn.Linear, nn.Conv2d)):
        width = module.weight[0].numel()
    else:
        return False
    for parameter in module.parameters():
        initialization.uniform_(parameter, -1 / math.sqrt(width), 1 / math.sqrt(width))
    return True


def dropout(hidden: Tensor, rate: float, training: bool) -> Tensor:
    if not (training and rate):
        return hidden
    # F.dropout's Bernoulli draws take twice as long as uniform ones on a CPU.
    return hidden * torch.rand_like(hidden).ge_(rate).div_(1 - rate)


@dataclass
class TermsOutput(ModelOutput):
    """What `forward` returns where the loss is the plain sum of its terms."""

    loss: Tensor | None = None
    logits: Tensor | None = None
    loss_terms: dict[str, Tensor] | None = None

    @classmethod
    def of(cls, logits: Tensor, terms: dict[str, Tensor] | None, return_dict: bool | None) -> Any:
        loss = torch.stack(list(terms.values())).sum() if terms else None
        output = cls(loss=loss, logits=logits, loss_terms=terms)
        return output.to_tuple() if return_dict is False else output


# generate


@dataclass
class CGPSGenerateOutput(ModelOutput):
    """What `generate` returns with `return_dict_in_generate=True`.

    Attributes:
        sequences: Action ids, (B * num_return_sequences, 1 + T): a start token, the actions, the
            end token, then padding.
        aux_sequences: Each auxiliary stream's values in the same shape, with -100 wherever
            `sequences` holds no action.
        sequences_scores: The joint log-probability of all streams, over length ** length_penalty.
        confidence: The chance that each output is right; see `checks.judge`.
        truncated: True for each output that a limit or a stopping criterion cut short.
        scores: With `output_scores`, each step's log-probabilities of the actions and the end,
            after any logits processors, (B * num_beams, vocab_size).
        beam_indices: With that and beams, each token's row in `scores`, or -1 on padding.
        goal_logits: Of a model that picks a cell of the grid: each cell's, (B, W, H).
        warnings: For each output, its warning if it has one.
        evidence: For each output, the measures from which its confidence follows.
    """

    sequences: Tensor | None = None
    aux_sequences: dict[str, Tensor] | None = None
    sequences_scores: Tensor | None = None
    truncated: Tensor | None = None
    scores: tuple[Tensor, ...] | None = None
    goal_logits: Tensor | None = None
    confidence: Tensor | None = None
    warnings: tuple[tuple[str, ...], ...] | None = None
    beam_indices: Tensor | None = None
    evidence: tuple[dict[str, float], ...] | None = None


def verdict_fields(verdicts: Iterable[Verdict], device: torch.device) -> dict[str, Any]:
    """The `confidence`, `warnings` and `evidence` of an output."""
    confidence, warnings, evidence = zip(*verdicts, strict=True)
    confidences = torch.tensor(confidence, device=device)
    return {"confidence": confidences, "warnings": warnings, "evidence": evidence}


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
    config: PreTrainedConfig,
    saved: GenerationConfig,
    given: GenerationConfig | None,
    keywords: Mapping[str, Any],
) -> Options:
    """Merge the model's settings, the caller's `generation_config` and keywords, in rising rank."""
    # Seq2SeqTrainer hands over the whole batch. Gold values must never steer a prediction.
    keywords = {k: v for k, v in keywords.items() if k not in ("labels", "aux_labels")}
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


def _processors(config: PreTrainedConfig, settings: Mapping[str, Any]) -> LogitsProcessorList:
    processors = LogitsProcessorList()
    if bad_words := settings.get("bad_words_ids"):
        processors.append(NoBadWordsLogitsProcessor(bad_words, config.eos_token_id))
    if allowed := settings.get("prefix_allowed_tokens_fn"):
        processors.append(PrefixConstrainedLogitsProcessor(allowed, settings.get("num_beams", 1)))
    processors.extend(settings.get("logits_processor", []))
    return processors


def _refuse_unsupported(config: PreTrainedConfig, settings: Mapping[str, Any]) -> None:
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


# Running any model


def is_mac_gpu() -> bool:
    """Transformers would choose it unasked, and our models are too small to gain by it."""
    return torch.backends.mps.is_available() and not torch.cuda.is_available()


def on_cpu_unless_asked(options: dict[str, Any]) -> dict[str, Any]:
    """A pipeline's keywords."""
    is_placed = getattr(options.get("model"), "hf_device_map", None) is not None
    is_asked = is_placed or options.get("device") is not None
    return options | {"device": "cpu"} if is_mac_gpu() and not is_asked else options


def pad(rows: Sequence[Sequence[int]], value: int, width: int | None = None) -> Tensor:
    padded = np.full((len(rows), width or max(map(len, rows))), value, dtype=np.int64)
    for index, row in enumerate(rows):
        padded[index, : len(row)] = row
    return torch.from_numpy(padded)


def generate_rows(
    model: PreTrainedModel,
    rows: Sequence[Sequence[int]],
    grids: list[Tensor],
    options: dict[str, Any],
    reasons: Callable[[int], list[str]] | None,
) -> dict[str, Any]:
    """The fields that `generate` gives for these commands, with lists for most tensors.

    A stock model gives no verdict. It gets one here if there are `reasons` to doubt each row.
    """
    input_ids = pad(rows, pad_id := model.config.pad_token_id).to(model.device)
    inputs = {"input_ids": input_ids, "attention_mask": (input_ids != pad_id).long()}
    options = options | {"return_dict_in_generate": True}
    if grids:
        options["grid"] = torch.stack(grids)
    was_training = model.training
    model.eval()
    try:
        output = dict(model.generate(**inputs, **options))
        if reasons and "confidence" not in output:
            chances = stock_confidence(model, inputs, output["sequences"]).tolist()
            calibration = getattr(model.config, "calibration", None)
            verdicts = (
                judge(calibration, odds(chance), reasons(index * len(rows) // len(chances)))
                for index, chance in enumerate(chances)
            )
            output |= verdict_fields(verdicts, model.device)
    finally:
        model.train(was_training)
    streams = output.get("aux_sequences", {})
    output["aux_sequences"] = {name: values.tolist() for name, values in streams.items()}
    return output | {name: output[name].tolist() for name in NUMBERS if name in output}


@torch.no_grad()
def stock_confidence(
    model: PreTrainedModel, inputs: Mapping[str, Tensor], sequences: Tensor
) -> Tensor:
    """The probability of each output, (B * outputs for each command,), whatever chose it."""
    rows = torch.arange(len(sequences), device=sequences.device)
    commands = rows // (len(sequences) // len(inputs["input_ids"]))
    tokens, log_probs = sequences[:, 1:], []
    ends = tokens == model.config.eos_token_id
    is_padding = ends.cumsum(1) > ends
    for part in rows.split(max(MAX_LOGITS // (tokens.shape[1] * model.config.vocab_size), 1)):
        logits = model(
            **{name: ids[commands[part]] for name, ids in inputs.items()},
            decoder_input_ids=sequences[part, :-1],
            use_cache=False,
        ).logits
        steps = logits.float().log_softmax(-1).gather(2, tokens[part, :, None])[..., 0]
        log_probs.append(steps.masked_fill(is_padding[part], 0.0).sum(1))
    return torch.cat(log_probs).exp()


# Grids


def describe_factors(factors: Mapping[str, Sequence[str]]) -> list[dict[str, Any]]:
    """As a config holds them."""
    return [{"name": name, "values": list(values)} for name, values in factors.items()]


def read_cells(grid: Any, config: PreTrainedConfig, rows: int) -> Tensor:
    """A batch of grids, as a tensor, an array or lists -> checked ids (B, W, H, factors)."""
    channels = len(config.factors) + getattr(config, "unread_channels", 0)
    wanted = f"({rows}, width, height, {channels})"
    ids = _whole_numbers(grid, wanted)
    if ids.ndim != 4 or (len(ids), ids.shape[-1]) != (rows, channels) or not ids.numel():
        raise InputError(f"grid has shape {tuple(ids.shape)}, and must have {wanted}.")

    cells = ids[..., : len(config.factors)]
    if len(stray := ((cells < 0) | (cells >= cells.new_tensor(config.factor_sizes))).nonzero()):
        row, x, y, factor = stray[0].tolist()
        raise InputError(
            f"Cell ({x}, {y}) of grid {row + 1} has {config.factors[factor]['name']} "
            f"{cells[row, x, y, factor]}; the ids are 0 to {config.factor_sizes[factor] - 1}."
        )
    return cells


def read_walker_cells(grid: Any, config: PreTrainedConfig, rows: int) -> Tensor:
    """As `read_cells`, where the last factor must mark one cell of each grid."""
    cells = read_cells(grid, config, rows)
    counts = (cells[..., -1] > 0).sum((1, 2))
    if len(wrong := (counts != 1).nonzero()):
        row, name = int(wrong[0]), config.factors[-1]["name"]
        raise InputError(f"Grid {row + 1} has a {name} in {counts[row]} cells, and must in one.")
    return cells


def _whole_numbers(grid: Any, shape: str) -> Tensor:
    refusal = InputError(f"grid must hold whole numbers, in the shape {shape}.")
    if isinstance(grid, Tensor):
        if grid.is_floating_point() or grid.is_complex() or grid.dtype == torch.bool:
            raise refusal
        return grid.long()
    try:
        array = np.asarray(grid)
    except ValueError:  # rows of unequal length
        raise refusal from None
    if array.dtype.kind not in "iu":
        raise refusal
    return torch.from_numpy(array.astype(np.int64))


class SearchingModel(PreTrainedModel, GenerationMixin):
    """A model that finds a whole tree at once, where others write a token at a time."""

    _auto_class = "AutoModel"  # so that save_pretrained copies this code beside the weights

    def _starting_at_zero(self) -> Collection[nn.Module]:
        raise NotImplementedError

    def _init_weights(self, module: nn.Module) -> None:
        if module in self._starting_at_zero():
            for parameter in module.parameters():
                initialization.zeros_(parameter)
        elif isinstance(module, nn.Embedding):
            initialization.normal_(module.weight, std=EMBEDDING_STD)
        elif not initialize_as_torch(module):
            super()._init_weights(module)

    def _search_options(
        self, generation_config: GenerationConfig | None, given: dict[str, Any]
    ) -> Options:
        options = resolve_options(self.config, self.generation_config, generation_config, given)
        by_token = options.is_watched or options.min_new_tokens or options.length_penalty
        if by_token or options.warpers is not None:
            raise InputError(
                "This model finds a whole tree at once, so it takes no do_sample, "
                "min_new_tokens, length_penalty, output_scores, logits_processor, "
                "prefix_allowed_tokens_fn, bad_words_ids, stopping_criteria or streamer."
            )
        return options
