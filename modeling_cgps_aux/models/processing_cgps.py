"""From what a user types to the ids that a model reads."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from .errors import InputError, nearest

MAX_COMMAND_WORDS = 1024  # attention over a command grows with the square of its length


def word_pattern(words: Iterable[str]) -> str:
    """A regular expression for one word: a run with no space, or a known one that has some."""
    phrases = sorted((word for word in words if " " in word), key=lambda word: (-len(word), word))
    return "|".join([*(rf"{re.escape(phrase)}(?!\S)" for phrase in phrases), r"\S+"])


class CommandReader:
    """Looks words up among those that the model saw in commands, and refuses any other.

    A tokenizer alone would turn an unknown word into `<unk>`, and the model would guess.
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig) -> None:
        first = getattr(config, "first_source_id", 0)
        special = set(tokenizer.all_special_ids)
        self.end_id = config.eos_token_id
        self.ids = {
            word: index
            for word, index in sorted(tokenizer.get_vocab().items())
            if index >= first and index not in special
        }
        self.spellings = defaultdict(list)
        for word in self.ids:
            self.spellings[_fold(word)].append(word)
        self.splitter = re.compile(word_pattern(self.ids), re.IGNORECASE)

    def encode(self, command: str | Sequence[str]) -> list[int]:
        words = (
            self.splitter.findall(" ".join(command.split()))
            if isinstance(command, str)
            else command
        )
        if not words:
            raise InputError("The command is empty.")
        if len(words) > MAX_COMMAND_WORDS:
            raise InputError(
                f"The command has {len(words)} words; the limit is {MAX_COMMAND_WORDS}."
            )
        return [*(self.ids.get(word) or self._respell(word) for word in words), self.end_id]

    def _respell(self, word: str) -> int:
        composed = unicodedata.normalize("NFC", word)  # macOS spells accents apart
        matches = [composed] if composed in self.ids else self.spellings.get(_fold(word), [])
        if len(matches) == 1:
            return self.ids[matches[0]]
        near = matches or [self.spellings[key][0] for key in nearest(_fold(word), self.spellings)]
        raise InputError(
            f"The model never saw the word {word!r} in a command. "
            f"Nearest known words: {', '.join(near)}."
        )


def _fold(word: str) -> str:
    return unicodedata.normalize("NFC", word).casefold()
