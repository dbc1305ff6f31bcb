"""The contract between a kind of model and all that plans, runs or shows one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from ..data.examples import Example
from ..data.tables import Columns
from ..models.validation import InputError, unknown
from ..tasks import TASKS, find_any_task
from ..tasks.task import OWN_DATA, GoalTask, Task
from ..training.arguments import CGPSTrainingArguments
from ..training.base_trainer import BaseTrainer
from .loading import find_record
from .record import RunRecord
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


if TYPE_CHECKING:
    from matplotlib.figure import Figure

T = TypeVar("T")


class Unsuited(NamedTuple):
    """A preset cannot learn from this data."""

    reason: str
    better_preset: str


@dataclass(frozen=True)
class Request:
    """What a user asks of a saved model. By default the data is that of the task in its record."""

    commands: Sequence[str] = ()
    file: str | Path | None = None  # of commands to answer, or of pairs to score on
    columns: Columns = field(default_factory=Columns)
    examples: Sequence[Example] = ()  # to score on, in place of a file's or a task's
    task: str | None = None
    split: str | None = None
    data_dir: str | None = None
    environment: str | None = None
    scene: int = 1
    format: str = "text"
    batch_size: int = 256
    decoding: Mapping[str, Any] = field(default_factory=dict)  # the options that were given

    def chosen_split(self, splits: Mapping[str, T], origin: object) -> T:
        if (name := self.split or "test") not in splits:
            raise unknown(f"split of {origin}", name, splits)
        return splits[name]


class Answer(NamedTuple):
    text: str  # for standard output
    error: str | None = None
    warning: str | None = None


class Evaluation(NamedTuple):
    scores: dict[str, float]
    records: list[dict[str, Any]]  # one for each row
    examples: Sequence[Example] = ()  # the rows, if they are pairs


class Page(NamedTuple):
    """The demo of one model."""

    title: str
    does: str  # follows "This model"
    paper: str  # to read on, as a link in Markdown
    words: list[str]
    examples: list[str]
    show: Callable[[str, int], str]  # a command and the number of a scene -> HTML
    has_scenes: bool = False


class SavedModel(ABC):
    """A kind of model. The class plans new ones, and an instance holds one that was loaded."""

    kind_of_task: ClassVar[str]
    settings: ClassVar[Collection[str]]  # all that its kind of task takes
    formats: ClassVar[tuple[str, ...]] = ("text", "aligned", "jsonl")  # of its answers

    @classmethod
    @abstractmethod
    def trains(cls, task: Task | GoalTask, settings: Settings) -> bool: ...

    @classmethod
    @abstractmethod
    def holds(cls, config: PreTrainedConfig) -> bool: ...

    @classmethod
    @abstractmethod
    def read(cls, settings: Settings) -> Any:
        """The data as it was read: the `source` of each plan that is tried."""

    @classmethod
    def presets(cls, source: Any, settings: Settings) -> dict[str, str]:
        """Those to try in turn where the user named none, each with any reason to tell of it."""
        return {settings.preset: ""}

    @classmethod
    def unread(cls, settings: Settings) -> dict[str, str]:
        """The settings that its model would not read, each with a reason such as "in a T5"."""
        return {}

    @classmethod
    @abstractmethod
    def plan(cls, source: Any, settings: Settings) -> Plan | Unsuited: ...

    def __init__(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, name: str | Path
    ) -> None:
        self.model, self.tokenizer, self.name = model, tokenizer, name

    @abstractmethod
    def answer(self, request: Request) -> Iterable[Answer]: ...

    @abstractmethod
    def evaluate(self, request: Request) -> Evaluation: ...

    @abstractmethod
    def page(self) -> Page: ...

    @property
    @abstractmethod
    def figures(self) -> dict[str, Callable[[Request], "Figure"]]:
        """What it can draw, by the name that `cgps plot` takes."""

    @cached_property
    def record(self) -> RunRecord | None:
        return find_record(self.name)

    @property
    def recorded(self) -> dict[str, Any]:
        """The settings of the run that trained it, where it has a record."""
        return self.record.settings if self.record else {}

    def task(self, request: Request, kind: type[T]) -> T:
        """A user's own task is code, so it is imported only if the request names it."""
        name = request.task or self.recorded.get("task", OWN_DATA)
        if name == OWN_DATA:
            raise InputError(f"{self.name} has no record of a task. Give --test_file or --task.")
        if not (request.task or name in TASKS):
            raise InputError(
                f"{self.name} was trained on {name}. To import that, pass --task {name}."
            )
        if not isinstance(task := find_any_task(name), kind):
            raise InputError(f"{name} is not {self.kind_of_task}, as this model needs.")
        return task

    def built_in_task(self, kind: type[T]) -> T | None:
        task = TASKS.get(self.recorded.get("task", OWN_DATA))
        return task if isinstance(task, kind) else None
