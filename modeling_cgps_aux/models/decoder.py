"""The contract between a decoder and the training and generation that drive it.

A *frame* holds one step's ids of all streams: column 0 is the action, then come the auxiliary
streams in order. An auxiliary stream of n values uses id n for "no value": before the first step,
at the end, and in rows without labels.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import Field, dataclass, field, replace
from functools import cache
from itertools import pairwise
from typing import Any, ClassVar, Protocol

from torch import Tensor, nn

from .configuration_cgps import ACTION, CGPSConfig, Value
from .encoder import Encoded, Encoder
from .encoder_cgps import CGPSEncoder
from .layers import Kept, Trace
from .validation import InputError, fields_of, unknown

POSITIONS_FACTOR = 4  # positions get a token up to this many times the longest training command


class Pair(Protocol):
    """An `Example`, which the code that travels with a checkpoint cannot import."""

    @property
    def source(self) -> Sequence[str]: ...
    @property
    def target(self) -> Sequence[str]: ...
    @property
    def aux(self) -> Mapping[str, Sequence[Value]]: ...


def first_repeated_state(examples: Sequence[Pair]) -> Pair | None:
    """An example in which two steps have the same values in all streams, if there is one.

    A decoder with no memory but its streams cannot tell such steps apart. It skips the rows that
    lack a stream, so they are not checked.
    """
    streams = max(len(example.aux) for example in examples)
    for example in examples:
        states = set(zip(*example.aux.values(), strict=True))
        if len(example.aux) == streams > 0 and len(states) < len(example.target):
            return example
    return None


def first_broken_segment(examples: Sequence[Pair]) -> Pair | None:
    """An example in which an outer stream changes before the innermost has come to 0."""
    for example in examples:
        for before, after in pairwise(zip(*example.aux.values(), strict=True)):
            if before[-1] != 0 and before[:-1] != after[:-1]:
                return example
    return None


def find_lexicon(examples: Sequence[Pair]) -> dict[str, str]:
    """Each word that a token stands for, as `eat` does for "eat", "ate" and "eaten".

    Of the tokens that are in every pair with the word, it is the word itself, or else the rarest.
    No pair may have the token without one of its words, so pointing can spell every target.
    """
    pairs = [(set(example.source), set(example.target)) for example in examples]
    counts = Counter(token for _, tokens in pairs for token in tokens)
    always: dict[str, set[str]] = {}
    for words, tokens in pairs:
        for word in words:
            always[word] = always.get(word, tokens) & tokens

    lexicon = {}
    for word, tokens in sorted(always.items()):
        least = min(map(counts.__getitem__, tokens), default=0)
        rarest = [word] if word in tokens else [t for t in tokens if counts[t] == least]
        if len(rarest) == 1:
            lexicon[word] = rarest[0]
    unbacked = set().union(*(tokens - set(map(lexicon.get, words)) for words, tokens in pairs))
    return {word: token for word, token in lexicon.items() if token not in unbacked}


def find_position_tokens(examples: Sequence[Pair]) -> list[str]:
    """The token for each position from 0, if the targets' numbers may all be positions.

    They may if none is larger than its command is long, and none is ever a word of a command.
    """
    numbers = [
        (token, len(example.source))
        for example in examples
        for token in example.target
        if token.isdecimal()
    ]
    longest = max(len(example.source) for example in examples)
    positions = {str(position): position for position in range(POSITIONS_FACTOR * longest + 1)}
    fit = all(positions.get(token, length + 1) <= length for token, length in numbers)
    are_words = any(word in positions for example in examples for word in example.source)
    return list(positions) if numbers and fit and not are_words else []


ToIds = Callable[[list[str]], list[int]]
DECODER_OPTIONS: dict[str, Field] = {}  # the settings that decoders have brought with them


@dataclass(frozen=True)
class State:
    """What a decoder carries from step to step. Every tensor has the batch first."""

    tensors: dict[str, tuple[Tensor, ...]]
    trace: Trace
    length: int = 0  # steps read so far
    kept: Kept = field(default_factory=dict, kw_only=True)  # for all rows and steps alike

    def select(self, rows: Tensor) -> "State":
        # A tensor that is in several groups is copied once.
        pick = cache(lambda tensor: tensor.index_select(0, rows))
        picked = {name: tuple(map(pick, group)) for name, group in self.tensors.items()}
        return replace(self, tensors=picked)


class Decoder(nn.Module, ABC):
    """Base of all decoders. `class Mine(Decoder, name="mine")` adds `decoder_type="mine"`.

    Within a step the streams are predicted in `order`. The first of them decides when the sequence
    ends, and the others are neither trained nor scored at that step.
    """

    registry: ClassVar[dict[str, type["Decoder"]]] = {}

    encoder_class: ClassVar[type[Encoder]] = CGPSEncoder
    # The settings that it reads besides its encoder's, or None for any. A run warns of the rest.
    settings: ClassVar[Collection[str] | None] = None
    # A dataclass of settings of its own. They become flags, and attributes of its config.
    options: ClassVar[type | None] = None
    # True if it can predict a stream that points at a word.
    takes_pointers: ClassVar[bool] = False
    # True if the auxiliary streams are what tells it which step it is at.
    needs_streams: ClassVar[bool] = False
    # True if it takes the innermost stream to count down to the end of each segment.
    holds_segments: ClassVar[bool] = False
    # True if a step depends on nothing but the command and the previous auxiliary ids, and the
    # auxiliary streams are decided before the action, from the command's f and c alone.
    memoryless: ClassVar[bool] = False
    # False if, though memoryless, it is too costly to run on every combination of counters.
    tabulates: ClassVar[bool] = True
    # True if it reads the config's `lexicon` and `position_tokens`.
    points: ClassVar[bool] = False

    def __init_subclass__(cls, name: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if name is not None:
            Decoder.registry[name] = cls
        DECODER_OPTIONS.update(fields_of(cls.options) if cls.options else {})

    @classmethod
    def named(cls, name: str) -> type["Decoder"]:
        if name not in cls.registry:
            raise unknown("decoder_type", name, cls.registry)
        return cls.registry[name]

    @classmethod
    def objection(cls, pairs: Sequence[Pair]) -> str | None:
        """Why it cannot learn from these training pairs, as in "needs ...", or None if it can."""
        if cls.holds_segments and (pair := first_broken_segment(pairs)):
            return (
                "needs the last stream to count each segment down to 0, and it does not in "
                f"{' '.join(pair.source)!r}"
            )
        only_streams = "has no memory but the auxiliary streams"
        if cls.memoryless and not any(pair.aux for pair in pairs):
            return f"{only_streams}, and there are none"
        if cls.memoryless and (pair := first_repeated_state(pairs)):
            return f"{only_streams}, and they repeat within {' '.join(pair.source)!r}"
        return None

    @classmethod
    def extra_tokens(cls, pairs: Sequence[Pair]) -> list[str]:
        """Tokens that it may write, though no training target has them."""
        return find_position_tokens(pairs) if cls.points else []

    @classmethod
    def prepare(
        cls, pairs: Sequence[Pair], to_ids: ToIds, settings: Mapping[str, Any]
    ) -> dict[str, Any]:
        """What it finds in the training pairs, as fields of its config. They are saved as JSON."""
        if not cls.points:
            return {}
        lexicon = [to_ids(list(entry)) for entry in find_lexicon(pairs).items()]
        return {"lexicon": lexicon, "position_tokens": to_ids(cls.extra_tokens(pairs))}

    def __init__(self, config: CGPSConfig) -> None:
        super().__init__()
        if config.pointer_streams and not self.takes_pointers:
            raise InputError(
                f"The {config.decoder_type} decoder cannot predict {config.pointer_streams[0]!r}, "
                "which points at a word. Use --preset paper."
            )
        self.config = config
        self.streams = list(config.stream_sizes)
        self.order = list(range(len(self.streams)))  # frame columns
        aux_sizes = [size for name, size in config.stream_sizes.items() if name != ACTION]
        self.blank_frame = [config.pad_token_id, *aux_sizes]
        self.end_frame = [config.eos_token_id, *aux_sizes]

    @abstractmethod
    def start(self, encoded: Encoded, trace: Trace) -> State:
        """The state before the first step."""

    @abstractmethod
    def step(self, state: State, previous: Tensor) -> State:
        """Read the frames (B, T, streams) that come before the next T steps.

        The new state may reuse the old one's memory, so only a start state can be stepped twice.
        """

    @abstractmethod
    def predict(self, state: State, column: int, current: Tensor) -> Tensor:
        """Logits (B, T, values) of one stream at the steps last read.

        `current` holds those steps' frames, filled in for the streams earlier in `order`. After a
        single step it may hold K candidates for it, (B, K, streams); the logits are then
        (B, K, values), or (B, 1, values) if they do not depend on the candidate.
        """

    def penalty(self, state: State, current: Tensor) -> Tensor | None:
        """The decoder's own regulariser at each step, (B, T), if it has one."""
        return None
