"""What an anchor model's network reads of a request, as arrays."""

import re
import zlib
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from .anchor_grammar import Grammar
from .anchor_values import CLOCK, NUMERAL, Request, ValueList, fold
from .validation import InputError

MAX_WORDS = 200  # a step of the search costs the cube of a request's length
GRAMS = 8192  # hashed runs of letters, which stand in for a pretrained encoder's pieces
SHAPES = 9


class Phrase(NamedTuple):
    """A listed phrase in a request, with the id of its slot."""

    first: int
    last: int
    label: int
    value: str


class Inputs(NamedTuple):
    """Position 0 stands for the whole request, so a request of n words has N = n + 1 positions."""

    pieces: np.ndarray  # (P,)
    pooling: np.ndarray  # (N, P): each position's share of each piece
    shapes: np.ndarray  # (N, SHAPES)
    listed: np.ndarray  # (N, 2 x labels): the slots whose phrase starts here, or goes on


class Reader:
    def __init__(self, grammar: Grammar, tokenizer: Tokenizer | None) -> None:
        self.grammar, self.tokenizer = grammar, tokenizer
        masks = (
            map(tokenizer.token_to_id, ("[MASK]", "<mask>", "[UNK]", "<unk>")) if tokenizer else ()
        )
        self.hidden_id = next((index for index in masks if index is not None), 0)

    def request(self, text: str) -> Request:
        if not (request := Request(text)):
            raise InputError("The request is empty.")
        if len(request) > MAX_WORDS:
            raise InputError(f"The request has {len(request)} words; the limit is {MAX_WORDS}.")
        if self.tokenizer and (encoded := self.tokenizer.encode(text)).overflowing:
            raise InputError(f"The request is longer than the encoder's {len(encoded)} pieces.")
        return request

    def phrases(self, request: Request, values: ValueList) -> list[Phrase]:
        return [
            Phrase(first, last, label, value)
            for first, last, slot, value in values.find(request)
            for label in self.grammar.slots_named(slot)
        ]

    def inputs(self, request: Request, phrases: Sequence[Phrase] = ()) -> Inputs:
        pieces, pooling = self._pieces(request) if self.tokenizer else _grams(request)
        pooling[0] = 1
        listed = np.zeros((len(request) + 1, len(self.grammar.labels), 2), np.float32)
        for first, last, label, _ in phrases:
            listed[first + 1, label, 0] = listed[first + 2 : last + 2, label, 1] = 1
        return Inputs(
            np.array(pieces, np.int64),
            pooling / pooling.sum(1, keepdims=True).clip(1),
            np.array(
                [[0] * SHAPES, *map(self._shape, [request] * len(request), range(len(request)))],
                np.float32,
            ),
            listed.reshape(len(listed), -1),
        )

    def name(self, name: str) -> list[int]:
        """The pieces of a label's name or a value, as words: `setLight` is "set light"."""
        words = fold(re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name))
        if not self.tokenizer:
            return _grams(Request(words))[0]
        return self.tokenizer.encode(words, add_special_tokens=False).ids

    def _pieces(self, request: Request) -> tuple[list[int], np.ndarray]:
        assert self.tokenizer
        encoded = self.tokenizer.encode(request.text.replace("’", "'"))
        pooling = np.zeros((len(request) + 1, len(encoded)), np.float32)
        ends = [end for _, end in request.offsets]
        for piece, (start, end) in enumerate(encoded.offsets):
            word = bisect_right(ends, start)
            while word < len(ends) and request.offsets[word][0] < end:  # a piece may hold several
                word += 1
                pooling[word, piece] = 1
        return encoded.ids, pooling

    def _shape(self, request: Request, place: int) -> list[bool]:
        word, (start, end) = request.words[place], request.offsets[place]
        return [
            word[0].isupper(),
            word.isupper(),
            any(map(str.isdecimal, word)),
            bool(NUMERAL.fullmatch(word)) or request.folded[place] in self.grammar.numbers,
            bool(CLOCK.match(word)),
            not any(map(str.isalnum, word)),
            bool(request.text[start - 1 : start].strip()),  # no space before it
            bool(request.text[end : end + 1].strip()),
            place == len(request) - 1,
        ]


def _grams(request: Request) -> tuple[list[int], np.ndarray]:
    """Each word, and each run of three letters in it."""
    pieces, owners = [], []
    for place, word in enumerate(f"<{word}>" for word in request.folded):
        grams = [word, *(word[start : start + 3] for start in range(len(word) - 2))]
        pieces += [1 + zlib.crc32(gram.encode(errors="replace")) % (GRAMS - 1) for gram in grams]
        owners += [place + 1] * len(grams)
    return pieces, (np.arange(len(request) + 1)[:, None] == owners).astype(np.float32)
