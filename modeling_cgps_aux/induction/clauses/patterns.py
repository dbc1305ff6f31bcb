"""Clauses and outputs with the members of word classes blanked out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

Words = tuple[str, ...]
Pattern = tuple[str | int, ...]  # a clause, with the index of its class for each class word
Template = tuple[str | int, ...]  # an output, with k for the token of the clause's kth class word


@dataclass(frozen=True)
class WordClasses:
    classes: Sequence[Mapping[str, str]]  # each class's words, with their output tokens

    @cached_property
    def meanings(self) -> dict[str, str]:
        return {word: token for words in self.classes for word, token in words.items()}

    @cached_property
    def class_tokens(self) -> set[str]:
        return set(self.meanings.values())

    @cached_property
    def _class_of(self) -> dict[str, int]:
        return {word: index for index, words in enumerate(self.classes) for word in words}

    def pattern(self, clause: Sequence[str]) -> Pattern:
        return tuple(self._class_of.get(word, word) for word in clause)

    def fillers(self, clause: Sequence[str]) -> Words:
        """The tokens of the clause's class words, which a template's numbers stand for."""
        return tuple(self.meanings[word] for word in clause if word in self.meanings)


def split(command: Sequence[str], conjunctions: Collection[str]) -> tuple[list[Words], Words]:
    """A command's clauses, and the conjunctions between them."""
    cuts = [index for index, word in enumerate(command) if word in conjunctions]
    bounds = zip([-1, *cuts], [*cuts, len(command)], strict=True)
    clauses = [tuple(command[before + 1 : after]) for before, after in bounds]
    return clauses, tuple(command[index] for index in cuts)
