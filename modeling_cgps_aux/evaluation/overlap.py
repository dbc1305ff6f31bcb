"""What a held-out split shares with the training pairs, and what it has that they lack."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from ..data.examples import Example, request_key

WORDS_SHOWN = 5


def in_training(held_out: Iterable[Example], train: Iterable[Example]) -> list[bool]:
    """For each row, whether training has a request that models read alike, on the same grid."""

    def key(row: Example) -> tuple:
        return request_key(row.source_text), row.key[1]

    keys = set(map(key, train))
    return [key(row) in keys for row in held_out]


def overlap_scores(right: Sequence[bool], seen: Sequence[bool]) -> dict[str, float]:
    """How many rows also occur in training, and the exact match without them."""
    new = [hit for hit, is_seen in zip(right, seen, strict=True) if not is_seen]
    scores: dict[str, float] = {"rows_in_training": sum(seen)}
    return scores | {"new_exact_match": fmean(new)} if new else scores


@dataclass
class Overlap:
    rows: int
    rows_in_training: int
    unseen_words: list[str]  # of commands
    unseen_tokens: list[str]  # of targets

    @classmethod
    def of(cls, held_out: Sequence[Example], train: Sequence[Example]) -> "Overlap":
        def unseen(side: str) -> list[str]:
            new, old = (
                {w for row in rows for w in getattr(row, side)} for rows in (held_out, train)
            )
            return sorted(new - old)

        repeated = sum(in_training(held_out, train))
        return cls(len(held_out), repeated, unseen("source"), unseen("target"))

    def counts(self) -> dict[str, int]:
        return {
            "rows_in_training": self.rows_in_training,
            "unseen_words": len(self.unseen_words),
            "unseen_tokens": len(self.unseen_tokens),
        }

    def warnings(self, split: str) -> Iterator[str]:
        if self.rows_in_training:
            yield f"{self.rows_in_training:,} of {self.rows:,} {split} rows also occur in training."
        for side, words in (("commands", self.unseen_words), ("targets", self.unseen_tokens)):
            if words:
                some = ", ".join(words[:WORDS_SHOWN]) + (", ..." if words[WORDS_SHOWN:] else "")
                yield f"{len(words):,} word(s) of {split} {side} never occur in training ({some})."


def pairs_hash(examples: Iterable[Example]) -> str:
    """A SHA-256 of the pairs alone, whatever their order, copies, spaces, capitals and streams."""
    pairs = {
        "\t".join("".join(side.casefold().split()) for side in (row.source_text, row.target_text))
        for row in examples
    }
    return hashlib.sha256("\n".join(sorted(pairs)).encode(errors="replace")).hexdigest()
