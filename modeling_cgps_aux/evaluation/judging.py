"""Several systems' outputs for one test, in the same tokens as its targets."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import chain
from typing import Any

import numpy as np

from ..data.examples import Example
from ..data.spelling import TextStyle, as_written
from ..splitting.structure import MARKS
from .overlap import written
from .scores import by_case
from .systems import Output

Edit = tuple[bool, Sequence[str], Sequence[str]]  # whether they differ, the target's, the output's


@dataclass
class Judged:
    name: str
    outputs: list[Output]
    tokens: list[list[str]]
    right: np.ndarray

    def scores(self, test: Sequence[Example]) -> dict[str, float]:
        """Under the names that a model's have. With no vocabulary, no target is outside it."""
        return {
            "exact_match": float(self.right.mean()),
            **by_case(self.right.tolist(), test),
            "rows": len(test),
            "rows_truncated": sum(output.truncated for output in self.outputs),
            "rows_unreadable": sum(output.error is not None for output in self.outputs),
            "rows_unspellable": 0,
        }

    def records(self, test: Sequence[Example]) -> list[dict[str, Any]]:
        return [
            {"source": written(row.source), "prediction": tokens, "text": " ".join(output.words)}
            | {k: v for k in ("confidence", "truncated", "error") if (v := getattr(output, k))}
            | {"target": row.target, "correct": bool(right)}
            for row, output, tokens, right in zip(
                test, self.outputs, self.tokens, self.right, strict=True
            )
        ]


@dataclass
class Trial:
    test: list[Example]
    train: list[Example]  # empty if they are not known
    systems: list[Judged]

    @classmethod
    def of(
        cls, test: list[Example], outputs: Mapping[str, list[Output]], train: list[Example]
    ) -> "Trial":
        splits, style = as_written({"train": train, "test": test} if train else {"train": test})
        test, train = splits.get("test", splits["train"]), splits["train"] if train else []
        respell = _Respelling(style, {t for row in chain(train, test) for t in row.target})
        systems = []
        for name, own in outputs.items():
            tokens = [respell(output.words) for output in own]
            right = [
                not (output.truncated or output.error) and found == list(row.target)
                if output.correct is None
                else output.correct
                for output, found, row in zip(own, tokens, test, strict=True)
            ]
            systems.append(Judged(name, own, tokens, np.array(right)))
        return cls(test, train, systems)


class _Respelling:
    """Splits an output as the targets are, so that a space beside a bracket is no mistake."""

    def __init__(self, style: TextStyle | None, vocabulary: set[str]) -> None:
        self.style, self.vocabulary = style, vocabulary
        marks = "".join(sorted(vocabulary & {*MARKS, "=", ";"}))
        self.marks = re.compile(f"([{re.escape(marks)}])") if marks else None

    def __call__(self, words: list[str]) -> list[str]:
        if self.style and words:
            return list(self.style.target(words))
        return [token for word in words for token in self._parts(word) if token]

    def _parts(self, word: str) -> list[str]:
        return [word] if word in self.vocabulary or not self.marks else self.marks.split(word)


def edits(target: Sequence[str], output: Sequence[str]) -> list[Edit]:
    """Both sequences in aligned stretches, alike and unlike in turn."""
    matcher = SequenceMatcher(None, target, output)
    return [(tag != "equal", target[a:b], output[c:d]) for tag, a, b, c, d in matcher.get_opcodes()]
