"""What decoders find in the training pairs, or check there, before a model is built."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Protocol

from .configuration_cgps import Value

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
