"""Telling a command that is shaped unlike any that a model was trained on.

A config's `command_shapes` is the summary of those, which `induction/shapes.py` makes:

- `classes`: lists of words that take the same places. Class 0 is empty, and stands for either end
  of a command. A word that is in no class may stand anywhere.
- `never_next`: for each class, a "1" in the place of each class that never follows it.
- `counted`, `most`: the classes that mark a further part of a command, such as "and", and the
  most words of them that a command had.
- `shortest`: the fewest words that a command had.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

EDGE = 0
MAX_REASONS = 3


class CommandShapes:
    def __init__(self, summary: Mapping[str, Any], reach: int = 1) -> None:
        """A command may have `reach` times as many parts as any had in training."""
        self.summary, self.reach = summary, reach
        self.class_of = {word: n for n, words in enumerate(summary["classes"]) for word in words}

    def neighbours(self, words: Sequence[str]) -> dict[int, tuple[int, int]]:
        """Each gap's classes on either side, by the number of words before it, if both have one."""
        gaps = enumerate(pairwise([EDGE, *map(self.class_of.get, words), EDGE]))
        return {gap: (a, b) for gap, (a, b) in gaps if a is not None and b is not None}

    def counted(self, words: Sequence[str]) -> list[str]:
        return [word for word in words if self.class_of.get(word) in self.summary["counted"]]

    def warnings(self, words: Sequence[str]) -> list[str]:
        """What is unfamiliar about a command, in sentences."""
        reasons = []
        if len(marks := self.counted(words)) > self.reach * (most := self.summary["most"]):
            like = " or ".join(map(repr, list(dict.fromkeys(marks))[:MAX_REASONS]))
            reasons.append(f"has {len(marks)} words like {like}; the most was {most}")
        if len(words) < (shortest := self.summary.get("shortest", 0)):
            reasons.append(f"has fewer than {shortest} words")
        for gap, (first, second) in self.neighbours(words).items():
            if self.summary["never_next"][first][second] == "0":
                continue
            if first == EDGE:
                reasons.append(f"starts with a word like {words[0]!r}")
            elif second == EDGE:
                reasons.append(f"ends with a word like {words[-1]!r}")
            else:
                reasons.append(f"has a word like {words[gap]!r} after one like {words[gap - 1]!r}")
        return [f"No training command {reason}." for reason in dict.fromkeys(reasons)][:MAX_REASONS]
