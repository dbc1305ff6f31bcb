"""Text as people write it: where to split it into words, and how to space the output."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from tokenizers import Regex, decoders, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerBase

from .examples import Example, Pair, Splits, Words, with_progress
from .spelling_gaps import SPACE, spaces_between, spacing_rules, with_exceptions
from .spelling_words import (
    capital_rules,
    copies_in_small_letters,
    final_mark,
    final_mark_rules,
    token_pattern,
)

SAMPLE = 5000  # pairs that show where to split and how to space
# What people write against the word before it, and tokenized data does not.
CLOSERS = ")]},;?!。，？！،؟।"
ALONE_PER_ATTACHED = 4  # tokenized data has more; French sets only some marks apart


@dataclass(frozen=True)
class TextStyle:
    """Regular expressions that a stock tokenizer applies."""

    token: str  # matches each token of a text
    rewrites: tuple[tuple[str, str], ...] = ()  # in a command: of capitals, and of a final mark
    spacing: tuple[tuple[str, str], ...] = ()  # replacements in an output's tokens, once joined
    is_lowered: bool = False  # all of a command is read in small letters

    @cached_property
    def normalizer(self) -> normalizers.Normalizer:
        rewrites = (normalizers.Replace(Regex(where), text) for where, text in self.rewrites)
        spaces = normalizers.Replace(Regex(r"\s+"), " ")
        steps = [*[normalizers.Lowercase()] * self.is_lowered, *rewrites]
        return normalizers.Sequence([normalizers.NFC(), spaces, normalizers.Strip(), *steps])

    @cached_property
    def pre_tokenizer(self) -> pre_tokenizers.PreTokenizer:
        return pre_tokenizers.Split(Regex(self.token), "removed", invert=True)

    @cached_property
    def spacers(self) -> list[decoders.Decoder]:
        return [decoders.Replace(Regex(where), text) for where, text in self.spacing]

    @classmethod
    def of(cls, tokenizer: PreTrainedTokenizerBase) -> "TextStyle | None":
        """The style that one of our tokenizers was built with, if any."""
        decoder = tokenizer.backend_tokenizer.decoder
        if not isinstance(decoder, decoders.Sequence):
            return None
        parts = json.loads(tokenizer.backend_tokenizer.to_str())
        if SPACE not in str(parts["decoder"]):
            return None
        splitter = parts["pre_tokenizer"].get("pretokenizers", [parts["pre_tokenizer"]])[0]
        own = parts["normalizer"]["normalizers"][3:]
        is_lowered = {"type": "Lowercase"} in own
        rewrites, spacing = (
            tuple((step["pattern"]["Regex"], step["content"]) for step in steps)
            for steps in (own[is_lowered:], parts["decoder"]["decoders"][-3:])
        )
        return cls(splitter["pattern"]["Regex"], rewrites, spacing, is_lowered)

    def fitted_to(self, train: Sequence[Example], names: Iterable[str] = ()) -> "TextStyle":
        """Keep these pairs' final marks, and lower-case their first words, but none of `names`."""
        used = set(map(final_mark, {row.source[-1][-1] for row in train}))
        rewrites = [(where, text) for where, text in self.rewrites if where not in used]
        if not self.is_lowered:
            pairs = [
                (tuple(self.source(e.source)), tuple(self.split(_written(e.target)))) for e in train
            ]
            rewrites += capital_rules(pairs, names)
        return replace(self, rewrites=tuple(dict.fromkeys(rewrites)))

    def split(self, text: str) -> list[str]:
        return [token for token, _ in self.pre_tokenizer.pre_tokenize_str(text)]

    def source(self, words: Sequence[str]) -> Words:
        if isinstance(words, Words):
            return words
        written = _written(words)
        return Words(self.split(self.normalizer.normalize_str(written)), written)

    def target(self, tokens: Sequence[str]) -> Words:
        """Tokens whose text means what the target does, with any that set a space right."""
        if isinstance(tokens, Words):
            return tokens
        split = self.split(written := _written(tokens))
        ruled = self.spacers[0].decode([" ".join(split)])
        return Words(with_exceptions(split, written, ruled), written)

    def apply(self, examples: Iterable[Example]) -> list[Example]:
        """A row that has streams keeps the tokens with which they are aligned."""
        return [
            row
            if row.aux
            else replace(row, source=self.source(row.source), target=self.target(row.target))
            for row in with_progress(examples, "Splitting")
        ]


def as_written(splits: Splits) -> tuple[Splits, TextStyle | None]:
    """All splits in the tokens that the training pairs call for, unless they are in tokens."""
    train = splits["train"]
    if any(row.aux or row.grid is not None for row in train) or not (style := _learn(train)):
        return splits, None
    split = style.apply(train)
    if all(new.pair == old.pair for new, old in zip(split, train, strict=True)):
        return splits, None
    held_out = {name: style.apply(rows) for name, rows in splits.items() if name != "train"}
    return splits | held_out | {"train": [row.checked() for row in split]}, style


def split_like(tokenizer: PreTrainedTokenizerBase, examples: list[Example]) -> list[Example]:
    """Rows as a model's tokenizer splits them."""
    style = TextStyle.of(tokenizer)
    return style.apply(examples) if style else examples


def _learn(train: Sequence[Example]) -> TextStyle | None:
    sample = [row.pair for row in train[:: len(train) // SAMPLE + 1]]
    words = set(chain.from_iterable(chain.from_iterable(sample)))
    is_plain = all(re.fullmatch(r"[A-Za-z_]+\d*|\d+", word) for word in words)
    if is_plain and not any(source[0].istitle() for source, _ in sample):
        return None
    counts = [_count_closers(side) for side in zip(*sample, strict=True)]
    is_written = [ALONE_PER_ATTACHED * attached > alone for attached, alone in counts]
    is_tokenized = not any(is_written) and any(alone for _, alone in counts)
    if is_tokenized or any(" " in word for word in words):
        return None

    sample = [(tuple(_written(a).split()), tuple(_written(b).split())) for a, b in sample]
    style = TextStyle(token_pattern(sample))
    if not all(is_written):
        symbols = (_symbols(style, sample, side) for side in (0, 1) if not is_written[side])
        style = TextStyle(token_pattern(sample, chain(*symbols)))
    targets = [(style.split(text := " ".join(target)), text) for _, target in sample]
    spacing = spacing_rules([(tokens, spaces_between(tokens, text)) for tokens, text in targets])
    split = [(tuple(style.split(" ".join(a))), tuple(style.split(" ".join(b)))) for a, b in sample]
    style = replace(style, spacing=tuple(spacing), is_lowered=copies_in_small_letters(split))
    marks = final_mark_rules(row.source for row in train)
    return replace(style, rewrites=tuple(marks)).fitted_to(train)


def _count_closers(texts: Sequence[Sequence[str]]) -> tuple[int, int]:
    """How many words have a closing mark attached, and how many such marks stand alone."""
    words = Counter(chain.from_iterable(texts))
    alone = sum(words[mark] for mark in f"{CLOSERS}.")
    marked = re.compile(rf".[{re.escape(CLOSERS)}]$|.[)\]}}。，]")
    attached = sum(count for word, count in words.items() if marked.search(word))
    return attached + sum(len(text[-1]) > 1 and text[-1][-1] == "." for text in texts), alone


def _symbols(style: TextStyle, pairs: Sequence[Pair], side: int) -> set[str]:
    """Words such as `<RED>`, of a side that is no running text: the other never has a part."""
    parts = {word: style.split(word) for pair in pairs for word in pair[side]}
    symbols = {word for word in parts if len(parts[word]) > 1 and word.isascii()}
    for pair in pairs:
        if own := symbols.intersection(pair[side]):
            other = set(style.split(" ".join(pair[1 - side])))
            named = {part for part in other if any(map(str.isalnum, part))}
            symbols -= {word for word in own if named.intersection(parts[word])}
    return symbols


def _written(words: Sequence[str]) -> str:
    return unicodedata.normalize("NFC", " ".join(words)).encode(errors="replace").decode()
