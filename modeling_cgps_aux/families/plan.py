"""The contract between a run and a family of models."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..checkpoints.record import RunRecord
from ..runs.settings import RunArguments
from ..training.arguments import CGPSTrainingArguments
from ..training.base_trainer import BaseTrainer


@dataclass(frozen=True)
class Attempt:
    """What a restart has that the first attempt lacked, besides another seed."""

    restarts: int = 0  # before this attempt
    deepenings: int = 0
    filled: dict[int, Any] = field(default_factory=dict)  # a training row -> its labels


@dataclass
class Plan(ABC):
    """All that a run needs. Whatever can be checked before training has been."""

    overrides: dict[str, Any]
    settings: dict[str, Any]  # the preset's, with the overrides
    run: RunArguments
    tokenizer: PreTrainedTokenizerBase

    @property
    @abstractmethod
    def example(self) -> str:
        """A command that the model can read."""

    @abstractmethod
    def describe_data(self) -> dict[str, dict[str, Any]]:
        """Hashes of all that the run learns from and is scored on."""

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
