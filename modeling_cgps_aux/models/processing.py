"""The one route between text and ids, for training, the command line and the pipeline.

An export carries this file, so it imports neither torch nor Transformers.
"""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import TYPE_CHECKING, Any

from .validation import InputError, nearest, unknown

if TYPE_CHECKING:
    from tokenizers import Tokenizer
    from transformers import PreTrainedConfig, PreTrainedTokenizerBase

ACTION = "action"  # the stream of target tokens
IGNORE = -100  # no label here, as everywhere in Transformers
Value = int | str  # of an auxiliary stream
# The kinds of stream. Their values are whole numbers, names, and positions of the command's words.
COUNTER, TAG, POINTER = STREAM_KINDS = ("counter", "tag", "pointer")

PAD_ID, END_ID = 0, 2  # the unknown token is between them, and padding also starts an output
WORD_START = "▁"
SPACING_TOKENS = ("␣", "⁀")  # with which stored models add a space, or take one away
BYTES = tuple(f"<0x{byte:02X}>" for byte in range(256))
SHORT = 64  # rows up to this length are padded together
MAX_CELLS = 2**24  # of one attention over a batch: its rows times the square of their length
MAX_COMMAND_WORDS = 1024  # attention over a command grows with the square of its length
QUOTES, STOPS = "\"'“”‘’", ".,;:!?…。！？"  # noqa: RUF001

Text = str | Sequence[str]  # as it was typed, or already in words
Streams = Mapping[str, Sequence[Value]]


def stream_values(stream: dict[str, Any]) -> list[Value]:
    """What each id of one of `aux_streams` stands for."""
    return stream.get("values") or list(range(stream["size"]))


def fold(word: str) -> str:
    """Equal for words that differ only in case, Unicode form or kind of apostrophe."""
    return unicodedata.normalize("NFC", word).casefold().replace("\u2019", "'")


def piece_of(word: str) -> str:
    return WORD_START + word.replace(" ", WORD_START)


class OpenVocabulary:
    """Turns ids into words and back as the tokenizer would, for a model that has none at hand.

    `pieces` has the piece of each id: the special tokens, the known words, `WORD_START`, `BYTES`.
    """

    def __init__(self, pieces: Sequence[str]) -> None:
        self.pieces = list(pieces)
        self.start_id = self.pieces.index(WORD_START)  # opens a word that is spelled out
        self.known = {
            self.pieces[index][1:].replace(WORD_START, " "): index
            for index in range(END_ID + 1, self.start_id)
        }
        self._bytes = [
            *(b"", self.pieces[1].encode(), b""),
            *(word.encode() for word in self.known),
            b"",
            *(bytes([byte]) for byte in range(len(BYTES))),
        ]

    def spell(self, token: str) -> list[int]:
        if token in self.known:
            return [self.known[token]]
        spelled = token.encode(errors="replace")
        return [self.start_id, *(self.start_id + 1 + byte for byte in spelled)]

    def ids(self, tokens: Iterable[str]) -> list[int]:
        """With no end token."""
        return [index for token in tokens for index in self.spell(token)]

    def words(self, ids: Iterable[int]) -> list[str]:
        """Padding and the end token are dropped."""
        return list(self.words_by_start(ids).values())

    def words_by_start(self, ids: Iterable[int]) -> dict[int, str]:
        """Each word, under the place of its first piece."""
        words: dict[int, bytes] = {}
        start = 0
        for place, index in enumerate(map(int, ids)):
            if index <= self.start_id:
                start = place
            words[start] = words.get(start, b"") + self._bytes[max(index, 0)]
        return {place: word.decode(errors="replace") for place, word in words.items() if word}


def split_by_length(lengths: Sequence[int], copies: int = 1, short: int = SHORT) -> list[list[int]]:
    """The rows of each part, in their order. The model works on `copies` of each, such as beams."""
    parts: list[list[int]] = []
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        length = max(lengths[row], SHORT)
        if (
            not parts
            or length > max(short, 2 * lengths[parts[-1][0]])
            or (len(parts[-1]) + 1) * copies * length**2 > MAX_CELLS
        ):
            parts.append([])
        parts[-1].append(row)
    return list(map(sorted, parts))


def word_pattern(words: Iterable[str]) -> str:
    """A regular expression for one word: a run with no space, or a known one that has some."""
    phrases = sorted((word for word in words if " " in word), key=lambda word: (-len(word), word))
    return "|".join([*(rf"{re.escape(phrase)}(?!\S)" for phrase in phrases), r"\S+"])


def split_text(tokenizer: PreTrainedTokenizerBase, text: str) -> list[str]:
    """The words into which a word-level tokenizer splits a text, known or not."""
    backend = tokenizer.backend_tokenizer
    text = text.encode(errors="replace").decode()  # the library refuses a lone surrogate
    text = backend.normalizer.normalize_str(text) if backend.normalizer else text
    return [text[start:end] for _, (start, end) in backend.pre_tokenizer.pre_tokenize_str(text)]


def windows(tokenizer: Tokenizer, words: Sequence[str]) -> Iterator[tuple[list[int], list[int]]]:
    """The pieces that an encoder reads at once, and the word of each: from 1, or 0 for none."""
    ends = list(accumulate(len(word) + 1 for word in words))
    first = tokenizer.encode(" ".join(words))
    for window in (first, *first.overflowing):
        # A piece that is or opens with a space belongs to the word after it.
        pieces = zip(window.offsets, window.special_tokens_mask, strict=True)
        yield window.ids, [0 if mark else bisect_right(ends, end) + 1 for (_, end), mark in pieces]


class Processor:
    """Spells each word in one piece or several. A token's streams hold for all of its pieces."""

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig | None = None
    ) -> None:
        self.tokenizer, self.end_id = tokenizer, tokenizer.eos_token_id
        self.config: dict[str, Any] = vars(config) if config else {}  # a stock one lacks our keys
        backbone = self.config.get("backbone_config", config)
        self.positions: int | None = getattr(backbone, "max_position_embeddings", None)
        streams = self.config.get("aux_streams", [])
        self.values = {stream["name"]: stream_values(stream) for stream in streams}
        self.pointers = {stream["name"] for stream in streams if stream.get("kind") == POINTER}
        self.tags = {
            stream["name"]: {value: index for index, value in enumerate(stream["values"])}
            for stream in streams
            if "values" in stream
        }

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        return self.tokenizer.get_vocab()

    @cached_property
    def spellings(self) -> dict[int, str]:
        return {index: piece for piece, index in self.vocabulary.items()}

    @cached_property
    def words(self) -> dict[str, int]:
        """The words of commands that have an id of their own, where the model keeps a list."""
        return {}

    @cached_property
    def _by_folded(self) -> dict[str, list[str]]:
        words = defaultdict(list)
        for word in self.words:
            words[fold(word)].append(word)
        return dict(words)

    def split(self, text: str) -> list[str]:
        return text.split()

    def tidied(self, text: str) -> str:
        """With no marks stuck to known words. A new word keeps its own, as it may be copied."""
        words, plain = self.split(text), []
        for word in words:
            parts = self._unmarked(word)
            is_known = parts and all(fold(part) in self._by_folded for part in parts)
            plain += parts if is_known else [word]
        return text if plain == words else " ".join(plain)

    def _unmarked(self, word: str) -> list[str]:
        """Take the quotes and stops off an unknown word, and keep those that are words here."""
        if fold(word) in self._by_folded:
            return [word]
        core = word.lstrip(QUOTES).rstrip(QUOTES + STOPS)
        before, _, after = word.partition(core) if core else (word, "", "")
        is_word = self.words.__contains__
        return [*filter(is_word, before), *[core] * bool(core), *filter(is_word, after)]

    def read(self, command: Text) -> list[str]:
        """A command's words, as the model knows them."""
        words = self.split(command) if isinstance(command, str) else list(command)
        if not words:
            raise InputError("The command is empty.")
        if len(words) > MAX_COMMAND_WORDS:
            raise InputError(
                f"The command has {len(words)} words; the limit is {MAX_COMMAND_WORDS}."
            )
        return words

    def encode(self, command: Text) -> list[int]:
        return self._source(self.read(command))[0]

    def encode_target(self, tokens: Sequence[str]) -> list[int]:
        return self._target(tokens)[0]

    def encode_pair(
        self, source: Sequence[str], target: Sequence[str], aux: Streams
    ) -> dict[str, Any]:
        """`input_ids`, `labels` and `aux_labels` (name -> ids)."""
        (input_ids, words), (labels, tokens) = self._source(source), self._target(target)
        streams = {}
        for name, values in aux.items():
            ids = self._stream_ids(name, values)
            if name in self.pointers:
                ids = [self._pointed(words).index(word) for word in ids]
            streams[name] = ids if len(tokens) == len(ids) else [ids[token] for token in tokens]
        return {"input_ids": input_ids, "labels": labels, "aux_labels": streams}

    def decode(
        self, command: Text, ids: Sequence[int], aux: Mapping[str, Sequence[int]]
    ) -> tuple[list[str], dict[str, list[Value]]]:
        """An output's tokens, and each stream's value at the first piece of each."""
        tokens, starts = self._group(ids)
        words = self._pointed(self._source(self.read(command))[1]) if self.pointers else []
        return tokens, {
            name: [(words if name in self.pointers else self.values[name])[row[i]] for i in starts]
            for name, row in aux.items()
        }

    def text(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)

    def can_write(self, tokens: Sequence[str]) -> bool:
        try:
            ids = self._target(tokens)[0]
        except InputError:
            return False
        return max(ids) < (self.config.get("target_vocab_size") or len(self.vocabulary))

    def value_ids(self, stream: str) -> dict[str, int]:
        """The id of each value that a stream can be made to follow, by its spelling."""
        if stream != ACTION:
            if stream not in self.values:
                raise unknown("stream to follow", stream, [ACTION, *self.values])
            return {str(value): index for index, value in enumerate(self.values[stream])}
        limit = self.config.get("target_vocab_size") or len(self.vocabulary)
        return {self.spellings[index]: index for index in range(self.end_id, limit)}

    def _stream_ids(self, name: str, values: Sequence[Any]) -> Sequence[int]:
        tags = self.tags.get(name)
        if stray := [v for v in values if (v not in tags if tags else isinstance(v, str))]:
            raise InputError(f"The config given has no value {stray[0]!r} in the stream {name!r}.")
        return [tags[value] for value in values] if tags else values

    def _pointed(self, owners: Sequence[int]) -> Sequence[int]:
        """The word that each value of a pointer stands for: that of the piece at that place."""
        return owners

    def _source(self, words: Sequence[str]) -> tuple[list[int], Sequence[int]]:
        """A command's ids, and which word each of them spells."""
        ids, owners = self._spell(words, add_special_tokens=True)
        return self._within_positions(words, ids), owners

    def _target(self, tokens: Sequence[str]) -> tuple[list[int], Sequence[int]]:
        """A target's ids, and which token each of them but the end spells.

        With `whole_tokens`, a token that has an id of its own gets it.
        """
        is_whole = self.config.get("whole_tokens")
        pieces = [whole_piece(self.tokenizer, token) for token in tokens if is_whole]
        if is_whole and all(piece in self.vocabulary for piece in pieces):
            ids, owners = [self.vocabulary[piece] for piece in pieces], list(range(len(tokens)))
        else:
            ids, owners = self._spell(tokens, add_special_tokens=False)
        return self._within_positions(tokens, [*ids, self.end_id]), owners

    def _within_positions(self, words: Sequence[str], ids: list[int]) -> list[int]:
        if self.positions and len(ids) > self.positions:
            raise InputError(
                f"{' '.join(words)[:40]!r}... is {len(ids)} pieces long, and the model has "
                f"{self.positions} positions."
            )
        return ids

    def _spell(self, words: Sequence[str], **options: bool) -> tuple[list[int], list[int]]:
        text = " ".join(words)
        found = self.tokenizer(
            text, return_offsets_mapping=True, split_special_tokens=True, **options
        )
        for index, (start, end) in zip(found.input_ids, found.offset_mapping, strict=True):
            if index == self.tokenizer.unk_token_id:
                raise InputError(f"The tokenizer lacks {text[start:end]!r}, from {text!r}.")
        ends = list(accumulate(len(word) + 1 for word in words))
        # A space belongs to the word after it, and a special token to none.
        owners = [
            bisect_right(ends, start + (text[start : start + 1] == " ")) if end else -1
            for start, end in found.offset_mapping
        ]
        return found.input_ids, owners

    def _group(self, ids: Sequence[int]) -> tuple[list[str], Sequence[int]]:
        """The tokens that ids spell, and where each starts."""
        # Not a forced start token, as BART has, nor ids that only pad the model's vocabulary.
        marks = (self.tokenizer.bos_token_id, self.tokenizer.pad_token_id)
        kept = [i for i, index in enumerate(ids) if index in self.spellings and index not in marks]
        pieces, join = (
            [self.spellings[ids[i]] for i in kept],
            self.tokenizer.convert_tokens_to_string,
        )
        starts = [i for i, piece in enumerate(pieces) if not i or " " in join(["a", piece])]
        tokens = {i: join(pieces[i:j]).strip() for i, j in pairwise([*starts, len(pieces)])}
        return [token for token in tokens.values() if token], [kept[i] for i in tokens if tokens[i]]


class WordProcessor(Processor):
    """One id a word. It refuses a word that the model never saw in a command.

    A tokenizer alone would turn that into `<unk>`, and the model would guess.
    """

    @cached_property
    def words(self) -> dict[str, int]:
        first, special = self.config.get("first_source_id", 0), self.tokenizer.all_special_ids
        known = sorted(self.vocabulary.items())
        return {word: index for word, index in known if index >= first and index not in special}

    @cached_property
    def _splitter(self) -> re.Pattern[str]:
        return re.compile(word_pattern(self.words), re.IGNORECASE)

    @cached_property
    def _phrases(self) -> dict[str, list[str]]:
        """The parts of words such as "while spinning", each with the words that hold it."""
        phrases = defaultdict(list)
        for phrase in filter(lambda word: " " in word, self.words):
            for part in fold(phrase).split():
                phrases[part].append(phrase)
        return dict(phrases)

    def split(self, text: str) -> list[str]:
        words = self._split(text)
        plain = [part for word in words for part in self._unmarked(word)]
        return self._split(" ".join(plain)) if plain and plain != words else words

    def _split(self, text: str) -> list[str]:
        if self.tokenizer.backend_tokenizer.decoder:  # only one for text as it is written has any
            return split_text(self.tokenizer, text)
        return self._splitter.findall(" ".join(text.split()))

    def text(self, tokens: Sequence[str]) -> str:
        return self.tokenizer.convert_tokens_to_string(list(tokens))

    def read(self, command: Text) -> list[str]:
        words = super().read(command)
        # In "while zigzaging" neither word is known alone, and the second is to blame.
        strays = sorted((w for w in words if w not in self.words), key=self._is_part)
        respelled = {word: self._respell(word) for word in strays}
        return [respelled.get(word, word) for word in words]

    def _is_part(self, word: str) -> bool:
        return fold(word) in self._phrases

    def _respell(self, word: str) -> str:
        composed, known = unicodedata.normalize("NFC", word), self._by_folded  # as macOS does not
        matches = [composed] if composed in self.words else known.get(fold(word), [])
        if len(matches) == 1:
            return matches[0]
        if not matches and self._is_part(word):
            phrases = " or ".join(map(repr, self._phrases[fold(word)][:3]))
            raise InputError(f"The model knows {word!r} only as a part of {phrases}.")
        spellings = {part: [part] for part in self._phrases} | known
        near = matches or [spellings[key][0] for key in nearest(fold(word), spellings)]
        raise InputError(
            f"The model never saw the word {word!r} in a command. "
            f"Nearest known words: {', '.join(near)}."
        )

    def _source(self, words: Sequence[str]) -> tuple[list[int], Sequence[int]]:
        return self._target(words)[0], [*range(len(words)), -1]

    def _target(self, tokens: Sequence[str]) -> tuple[list[int], Sequence[int]]:
        try:
            return [*map(self.vocabulary.__getitem__, tokens), self.end_id], range(len(tokens))
        except KeyError as error:
            raise InputError(f"The tokenizer lacks {error}, from {' '.join(tokens)!r}.") from None

    def _group(self, ids: Sequence[int]) -> tuple[list[str], Sequence[int]]:
        return [self.spellings[index] for index in ids], range(len(ids))


class OpenProcessor(Processor):
    """One id a known word, and bytes for any other. Pointers count words, not pieces."""

    @cached_property
    def open(self) -> OpenVocabulary:
        return OpenVocabulary(self.tokenizer.convert_ids_to_tokens(range(len(self.tokenizer))))

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        """The special tokens and the known words, as a closed tokenizer would list them."""
        special = enumerate(self.open.pieces[: self.end_id + 1])
        return {piece: index for index, piece in special} | self.open.known

    @cached_property
    def words(self) -> dict[str, int]:
        first, slots = (
            self.config.get("first_source_id", 0),
            {*chain(*self.config.get("slots", ()))},
        )
        known = sorted(self.open.known.items())
        return {word: index for word, index in known if index >= first and index not in slots}

    def split(self, text: str) -> list[str]:
        return split_text(self.tokenizer, text)

    def read(self, command: Text) -> list[str]:
        """Words that come in a list lose the capitals and the final mark that a text would."""
        words, normalizer = super().read(command), self.tokenizer.backend_tokenizer.normalizer
        if isinstance(command, str) or not normalizer or set(words) <= self.words.keys():
            return words
        small = normalizer.normalize_str(" ".join(words).encode(errors="replace").decode()).split()
        if len(small) != len(words):
            return words if any(" " in word for word in words) else small
        return [word if word in self.words else new for word, new in zip(words, small, strict=True)]

    def text(self, tokens: Sequence[str]) -> str:
        return self.tokenizer.convert_tokens_to_string([piece_of(token) for token in tokens])

    def can_write(self, tokens: Sequence[str]) -> bool:
        return True

    def _pointed(self, owners: Sequence[int]) -> Sequence[int]:
        return list(dict.fromkeys(owners))

    def _spell(self, words: Sequence[str], **options: bool) -> tuple[list[int], list[int]]:
        owners = [place for place, word in enumerate(words) for _ in self.open.spell(word)]
        ends = options["add_special_tokens"]
        return self.open.ids(words) + [self.end_id] * ends, owners + [-1] * ends

    def _group(self, ids: Sequence[int]) -> tuple[list[str], Sequence[int]]:
        words = self.open.words_by_start(ids)
        return list(words.values()), list(words)


def whole_piece(tokenizer: PreTrainedTokenizerBase, token: str) -> str:
    """The one piece that would spell a token after a space, such as T5's "▁walk"."""
    splitter = tokenizer.backend_tokenizer.pre_tokenizer
    parts = splitter.pre_tokenize_str(f" {token}") if splitter else [(token, ())]
    return "".join(part for part, _ in parts)


class ByteProcessor(Processor):
    """For a model whose ids are the bytes of a text. Each token keeps the space after it."""

    def read(self, command: Text) -> list[str]:
        super().read(command)
        return [command] if isinstance(command, str) else list(command)

    def tidied(self, text: str) -> str:
        return text

    def text(self, tokens: Sequence[str]) -> str:
        return "".join(tokens)

    def _spell(self, words: Sequence[str], **options: bool) -> tuple[list[int], list[int]]:
        ids = text_bytes(" ".join(words))
        return [*ids, self.end_id] if options["add_special_tokens"] else ids, [0] * len(ids)

    def _group(self, ids: Sequence[int]) -> tuple[list[str], Sequence[int]]:
        tokens = re.findall(r"\s*(?:\w+|\S)\s*", bytes_text(ids))
        starts = accumulate((len(token.encode()) for token in tokens[:-1]), initial=0)
        return tokens, [min(start, len(ids) - 1) for start in starts][: len(tokens)]


def text_bytes(text: str) -> list[int]:
    return [END_ID + 1 + byte for byte in text.encode(errors="replace")]


def bytes_text(ids: Iterable[int]) -> str:
    return bytes(index - END_ID - 1 for index in ids if index > END_ID).decode(errors="replace")


def processor_for(
    tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig | None = None
) -> Processor:
    model = tokenizer.backend_tokenizer.model
    if type(model).__name__ == "WordLevel":
        return WordProcessor(tokenizer, config)
    if model.id_to_token(END_ID + 1) == BYTES[0] and len(tokenizer) == END_ID + 1 + len(BYTES):
        return ByteProcessor(tokenizer, config)
    is_open = model.id_to_token(max(len(tokenizer) - len(BYTES) - 1, 0)) == WORD_START
    is_open &= getattr(model, "ignore_merges", False)
    return (OpenProcessor if is_open else Processor)(tokenizer, config)
