"""Word-level tokenizers, built from training pairs."""

import unicodedata
from collections.abc import Collection
from dataclasses import asdict, replace
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from ..models.processing import BYTES, WORD_START, piece_of, word_pattern
from ..models.validation import InputError
from .examples import Rows, as_examples
from .spelling import FIRST_SPACE, SENTENCE_ENDS, TextStyle, capital_rules, final_mark

PAD, UNKNOWN, END = SPECIAL_TOKENS = ("<pad>", "<unk>", "</s>")
MAX_VOCABULARY = 10_000


def build_tokenizer(train: Rows, style: TextStyle | None = None) -> PreTrainedTokenizerFast:
    """A stock fast tokenizer with one id a word, which appends an end token.

    With no `style` it splits on white space. A known word may come with a capital. Ids go to the
    special tokens, then to words of targets only, of both, and of commands only.
    """
    sources, targets = vocabulary(train)
    ids = _numbered(_in_order(sources, targets))
    backend = Tokenizer(models.WordLevel(ids, unk_token=UNKNOWN))
    if style:  # it copies no new name, so a capital tells it nothing wherever it stands
        capitals = capital_rules(sources, ids, anywhere=True)
        style = replace(style, rewrites=(*style.rewrites, *capitals))
        join = decoders.WordPiece(prefix="\0", cleanup=False)  # a space before every word
        backend.decoder = decoders.Sequence([join, decoders.Fuse(), *_spacers(style)])
    _set_splitting(backend, sources, targets, style)
    return _wrapped(backend)


def build_open_tokenizer(train: Rows, style: TextStyle | None = None) -> PreTrainedTokenizerFast:
    """Like `build_tokenizer`, with the same ids, but it keeps an unseen word as byte pieces."""
    sources, targets = vocabulary(train)
    words = _in_order(sources, targets)
    if marked := [word for word in words if WORD_START in word]:
        raise InputError(f"The training data holds {marked[0]!r}, and {WORD_START} is reserved.")
    ids = _numbered([*map(piece_of, words), WORD_START, *BYTES])
    backend = Tokenizer(
        models.BPE(ids, [], unk_token=UNKNOWN, byte_fallback=True, ignore_merges=True)
    )
    _set_splitting(backend, sources, {target for target in targets if " " in target}, style)
    mark = pre_tokenizers.Metaspace(WORD_START, split=False)
    backend.pre_tokenizer = pre_tokenizers.Sequence([backend.pre_tokenizer, mark])
    join = [decoders.Replace(WORD_START, " "), decoders.ByteFallback(), decoders.Fuse()]
    join.append(decoders.Replace(Regex(FIRST_SPACE), ""))
    backend.decoder = decoders.Sequence(join + _spacers(style) if style else join)
    if style and style.writer:
        return _wrapped(backend, writer=asdict(style.writer))
    return _wrapped(backend)


def _spacers(style: TextStyle) -> list[decoders.Decoder]:
    return [decoders.Replace(Regex(where), text) for where, text in style.spacing]


def _in_order(sources: set[str], targets: set[str]) -> list[str]:
    groups = (targets - sources, targets & sources, sources - targets)
    return [word for group in groups for word in sorted(group)]


def _numbered(pieces: list[str]) -> dict[str, int]:
    return {piece: index for index, piece in enumerate([*SPECIAL_TOKENS, *pieces])}


def _set_splitting(
    backend: Tokenizer, sources: set[str], targets: set[str], style: TextStyle | None
) -> None:
    """With no style, the words of `sources` and `targets` are read just as they are."""
    if style:
        backend.normalizer, backend.pre_tokenizer = style.normalizer, style.pre_tokenizer
        return
    backend.normalizer = _forgiving(sources, sources | targets)
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    if any(" " in word for word in sources):  # such as gSCAN's "while spinning"
        pattern = Regex(word_pattern(sources | targets))
        backend.pre_tokenizer = pre_tokenizers.Split(pattern, "removed", invert=True)


def build_byte_tokenizer() -> PreTrainedTokenizerFast:
    """One id for each byte of a text, so that decoding gives back exactly what was encoded."""
    backend = Tokenizer(
        models.BPE(_numbered(list(BYTES)), [], unk_token=UNKNOWN, byte_fallback=True)
    )
    backend.decoder = decoders.ByteFallback()
    return _wrapped(backend, split_special_tokens=True)


def _forgiving(sources: set[str], kept: Collection[str]) -> normalizers.Normalizer:
    """For tokenized data. It reads `Where to?` as `where to`, and changes no word of `kept`."""
    rules = capital_rules(sources, kept)
    for mark in SENTENCE_ENDS:
        if not any(word.endswith(mark) for word in kept if word != mark or mark not in sources):
            rules.append((final_mark(mark), f" {mark}" if mark in sources else ""))
    steps = [normalizers.Replace(Regex(r"\s+"), " "), normalizers.Strip()]
    if all(unicodedata.is_normalized("NFC", word) for word in kept):
        steps.append(normalizers.NFC())
    return normalizers.Sequence(steps + [normalizers.Replace(Regex(at), to) for at, to in rules])


def _wrapped(backend: Tokenizer, **settings: Any) -> PreTrainedTokenizerFast:
    """`settings` are saved in tokenizer_config.json."""
    backend.post_processor = processors.TemplateProcessing(
        single=f"$A {END}", special_tokens=[(END, SPECIAL_TOKENS.index(END))]
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token=PAD,
        unk_token=UNKNOWN,
        eos_token=END,
        clean_up_tokenization_spaces=False,
        model_input_names=["input_ids", "attention_mask"],
        **settings,
    )


def id_ranges(train: Rows) -> dict[str, int]:
    """The config fields that say which ids of `build_tokenizer(train)` each side uses."""
    sources, targets = vocabulary(train)
    return {
        "vocab_size": len(SPECIAL_TOKENS) + len(sources | targets),
        "target_vocab_size": len(SPECIAL_TOKENS) + len(targets),
        "first_source_id": len(SPECIAL_TOKENS) + len(targets - sources),
    }


class TooManyWords(InputError):
    """For a model with an id for each word."""


def vocabulary(train: Rows, is_limited: bool = True) -> tuple[set[str], set[str]]:
    """The words of commands and of targets, if a model can have them."""
    examples = as_examples(train)
    sources = {word for example in examples for word in example.source}
    targets = {word for example in examples for word in example.target}
    if reserved := (sources | targets) & set(SPECIAL_TOKENS):
        raise InputError(f"The training data holds {min(reserved)!r}, a reserved token. Rename it.")
    # A tokenizer would cut the word there, and not give the ids that the model was trained on.
    if holders := [word for word in sources if any(token in word for token in SPECIAL_TOKENS)]:
        raise InputError(
            f"The word {min(holders)!r} holds a reserved token ({', '.join(SPECIAL_TOKENS)}). "
            "Take it out of the commands."
        )
    if is_limited and (size := len(sources | targets)) > MAX_VOCABULARY:
        raise TooManyWords(
            f"The training data has {size:,} different words; the limit is {MAX_VOCABULARY:,}."
        )
    return sources, targets
