"""What a family of models hands to a run."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..checkpoints.record import RunRecord
from ..training.arguments import CGPSTrainingArguments
from ..training.base_trainer import BaseTrainer
from .settings import Settings


@dataclass(frozen=True)
class Attempt:
    """What a restart has that the first attempt lacked, besides another seed."""

    restarts: int = 0  # before this attempt
    deepenings: int = 0
    filled: dict[int, Any] = field(default_factory=dict)  # a training row -> its labels


@dataclass
class Plan(ABC):
    """All that a run needs. Whatever can be checked before training has been."""

    settings: Settings
    tokenizer: PreTrainedTokenizerBase
    ignored: set[str] = field(default_factory=set, init=False)  # flags that would do nothing

    @property
    @abstractmethod
    def example(self) -> str:
        """A command that the model can read."""

    @abstractmethod
    def describe_data(self) -> dict[str, dict[str, Any]]:
        """Hashes of all that the run learns from and is scored on."""

    def hash_pairs(self) -> str | None:
        """A hash by which a file of its training pairs can be known again."""
        return None

    def report_data(self) -> dict[str, float]:
        """Say what was found in the data, and return the figures that a record keeps of it."""
        return {}

    @abstractmethod
    def build_trainer(self, args: CGPSTrainingArguments, attempt: Attempt) -> BaseTrainer:
        """With a new model."""

    @abstractmethod
    def score_fit(self, trainer: BaseTrainer) -> dict[str, float]:
        """Scores on the training data, `train_exact_match` among them."""

    def next_attempt(self, attempt: Attempt, model: PreTrainedModel, fit: float) -> Attempt:
        return attempt

    @abstractmethod
    def score_held_out(self, trainer: BaseTrainer) -> dict[str, float]: ...

    @abstractmethod
    def write_card(self, record: RunRecord, model: PreTrainedModel) -> str: ...
