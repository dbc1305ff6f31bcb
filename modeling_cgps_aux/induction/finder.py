"""What the two ways of finding templates have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from ..data.examples import Example
from ..models.tree_templates import Node

Frame = tuple[tuple[str, ...], tuple[str, ...]]  # the tokens before and after every tree


@dataclass
class Finder(ABC):
    lexicon: dict[str, str]  # a word in lower case -> its own token
    frame: Frame

    @abstractmethod
    def tree(self, example: Example) -> Node | None:
        """The tree that is likeliest to have written this target."""

    def simplest(self, examples: Sequence[Example]) -> "Finder":
        """Without any template that these pairs can do without."""
        return self
