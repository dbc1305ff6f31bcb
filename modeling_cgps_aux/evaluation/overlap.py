"""What a held-out split shares with the training pairs, and what it has that they lack."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..data.examples import Example

WORDS_SHOWN = 5


@dataclass
class Overlap:
    rows: int
    rows_in_training: int
    unseen_words: list[str]  # of commands
    unseen_tokens: list[str]  # of targets

    @classmethod
    def of(cls, held_out: Sequence[Example], train: Sequence[Example]) -> "Overlap":
        pairs = {example.pair for example in train}

        def unseen(side: int) -> list[str]:
            seen = _words(pair[side] for pair in pairs)
            return sorted(_words(example.pair[side] for example in held_out) - seen)

        keys = {example.key for example in train}
        repeated = sum(example.key in keys for example in held_out)
        return cls(len(held_out), repeated, unseen(0), unseen(1))

    def counts(self) -> dict[str, int]:
        return {
            "rows_in_training": self.rows_in_training,
            "unseen_words": len(self.unseen_words),
            "unseen_tokens": len(self.unseen_tokens),
        }

    def warnings(self, split: str) -> list[str]:
        notes = [
            f"{len(words):,} word(s) of {split} {side} never occur in training "
            f"({', '.join(words[:WORDS_SHOWN])}{', ...' * (len(words) > WORDS_SHOWN)})."
            for side, words in (("commands", self.unseen_words), ("targets", self.unseen_tokens))
            if words
        ]
        repeated = (
            f"{self.rows_in_training:,} of {self.rows:,} {split} rows also occur in training."
        )
        return [repeated, *notes] if self.rows_in_training else notes


def written(words: Sequence[str]) -> str:
    """The text that these tokens were split from."""
    return getattr(words, "written", None) or " ".join(words)


def pairs_hash(examples: Iterable[Example]) -> str:
    """A SHA-256 of the pairs alone, whatever their order, copies, spaces, capitals and streams."""
    pairs = {
        "\t".join("".join(written(side).casefold().split()) for side in (row.source, row.target))
        for row in examples
    }
    return hashlib.sha256("\n".join(sorted(pairs)).encode(errors="replace")).hexdigest()


def _words(sequences: Iterable[Sequence[str]]) -> set[str]:
    return {word for sequence in sequences for word in sequence}
