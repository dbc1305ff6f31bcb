"""What a kind of model provides, and finding one by name.

A kind is a module of this folder with a `KIND`. A preset names it as its `architecture`, and the
config of a saved model as its type: `cgps_tree` is `runs/tree.py`.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from ..models.validation import InputError
from ..training.arguments import CGPSTrainingArguments
from ..training.base_trainer import BaseTrainer
from .loading import load_checkpoint
from .record import RunRecord
from .saved import SavedModel
from .settings import Settings

SEQUENCE_TASK, GRID_TASK, GOAL_TASK = "a sequence task", "a task with grids", "a goal task"


@dataclass(frozen=True)
class Attempt:
    """What a restart has that the first attempt lacked, besides another seed."""

    restarts: int = 0  # before this attempt
    deepenings: int = 0
    filled: dict[int, Any] = field(default_factory=dict)  # a training row -> its streams


class Plan(Protocol):
    """The checked data and settings of one model, which it can train and score. It has no files."""

    settings: Settings
    tokenizer: PreTrainedTokenizerBase

    @property
    def example(self) -> str:
        """A command that the model can read."""

    def describe_data(self) -> dict[str, dict[str, Any]]:
        """Hashes of all that the run learns from and is scored on."""

    def hash_pairs(self) -> str | None:
        """A hash by which a file of its training pairs can be known again."""

    def report_data(self) -> dict[str, float]:
        """Say what was found in the data, and return the figures that a record keeps of it."""

    def build_trainer(self, args: CGPSTrainingArguments, attempt: Attempt) -> BaseTrainer:
        """A trainer with a new model."""

    def score_fit(self, trainer: BaseTrainer) -> dict[str, float]:
        """Scores on the training data, `train_exact_match` among them."""

    def next_attempt(self, attempt: Attempt, model: PreTrainedModel, fit: float) -> Attempt:
        """What to change after a model that got only `fit` of its training data right."""

    def score_held_out(self, trainer: BaseTrainer) -> dict[str, float]: ...

    def write_card(self, record: RunRecord, model: PreTrainedModel) -> str: ...


class Unsuited(NamedTuple):
    """A preset cannot learn from this data."""

    reason: str
    better_preset: str


@dataclass(frozen=True)
class Kind:
    """A kind of model. Its functions take a run's `Source`, or for a goal task the task itself.

    Attributes:
        reads: The settings that its model reads. A run warns of any other, and leaves it out.
        plan: Checks and prepares the data for it.
        open: Wraps a loaded model, its tokenizer and its name, for the commands that use one.
        further_presets: The presets to try in turn from a checkpoint, if it can start from one.
    """

    reads: Callable[[Settings], Collection[str]]
    plan: Callable[[Any, Settings], Plan | Unsuited]
    open: Callable[[PreTrainedModel, PreTrainedTokenizerBase, str | Path], SavedModel] = SavedModel
    tasks: Collection[str] = (SEQUENCE_TASK,)
    further_presets: Callable[[Any, Settings], list[str]] | None = None


def find_kind(name: str) -> Kind:
    is_module = name.isidentifier() and find_spec(f".{name}", __package__)
    if is_module and (kind := getattr(import_module(f".{name}", __package__), "KIND", None)):
        return kind
    raise InputError(f"Unknown architecture {name!r}. See cgps train --help.")


def kind_of_model(config: PreTrainedConfig, name: str | Path) -> Kind:
    if config.model_type.startswith("cgps"):
        return find_kind(config.model_type.removeprefix("cgps_"))
    if not config.is_encoder_decoder:
        raise InputError(f"{name} is a {config.model_type}, which is not sequence-to-sequence.")
    return find_kind("pretrained")


def open_model(name: str | Path, device: str | None = None) -> SavedModel:
    model, tokenizer = load_checkpoint(name, device)
    return kind_of_model(model.config, name).open(model, tokenizer, name)
