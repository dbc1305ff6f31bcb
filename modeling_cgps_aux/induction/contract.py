"""The contract between a run and a way of finding streams in the training pairs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

from ..data.examples import Example
from ..data.streams import Labeller


class Induced(ABC):
    """What was found in the training pairs. Its `str` is for a person to read."""

    # Whether `explains` is as good as a prediction: the target then only checks the output.
    predicts: ClassVar[bool] = True

    @property
    @abstractmethod
    def stream_sets(self) -> Mapping[str, Labeller]:
        """Labellers by name, the default first. They give nothing for an unexplained pair."""

    @abstractmethod
    def explains(self, example: Example) -> bool:
        """Whether what was found spells this target from this command."""

    def report(self, train: Sequence[Example]) -> str:
        explained = sum(map(self.explains, train))
        share = f"{explained:,} of {len(train):,} training pairs ({explained / len(train):.1%})"
        return f"These rules explain {share}:\n{self}"


# Fits to the training pairs, and gives None if they have another shape.
Induction = Callable[[Sequence[Example]], Induced | None]
