"""A saved model, as the commands use it: to answer, to be scored, and to be shown."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.examples import Example
from ..data.files import read_commands, read_pairs
from ..data.spelling import split_like
from ..data.streams import COUNTER_MEANINGS, label, labeller_of
from ..data.tables import Columns
from ..evaluation.html import explanation_html
from ..evaluation.scores import judged_record, predict, progress_bar, score
from ..evaluation.views import Explanation, aligned
from ..models.prediction import Command, Prediction, Predictor
from ..models.shared import ACTION
from ..models.validation import InputError, unknown
from ..tasks import TASKS, data_folder, find_any_task, labellers, load_splits
from ..tasks.own_data import find_file
from ..tasks.task import OWN_DATA, Task
from .card import widget_commands
from .loading import find_record, locate
from .record import RunRecord

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAPER = "[Jiang & Bansal (2021)](https://aclanthology.org/2021.emnlp-main.505/)"

T = TypeVar("T")
Figures = dict[str, Callable[["Request"], "Figure"]]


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
    unordered: bool = False  # in a score, the order of a node's children does not count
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


@dataclass
class SavedModel:
    """Any model that turns a command into a sequence. A kind adds what it alone can show."""

    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    name: str | Path
    formats: ClassVar[tuple[str, ...]] = ("text", "aligned", "jsonl")  # of its answers

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.model, self.tokenizer)

    @cached_property
    def record(self) -> RunRecord | None:
        return find_record(self.name)

    @property
    def recorded(self) -> dict[str, Any]:
        """The settings of the run that trained it, where it has a record."""
        return self.record.settings if self.record else {}

    def task(self, request: Request, task_class: type[T]) -> T:
        """A user's own task is code, so it is imported only if the request names it."""
        name = request.task or self.recorded.get("task", OWN_DATA)
        if name == OWN_DATA:
            raise InputError(f"{self.name} has no record of a task. Give --test_file or --task.")
        if not (request.task or name in TASKS):
            raise InputError(
                f"{self.name} was trained on {name}. To import that, pass --task {name}."
            )
        if not isinstance(task := find_any_task(name), task_class):
            raise InputError(f"{name} is not the kind of task that this model is for.")
        return task

    def built_in_task(self, task_class: type[T]) -> T | None:
        task = TASKS.get(self.recorded.get("task", OWN_DATA))
        return task if isinstance(task, task_class) else None

    # Predicting

    def answer(self, request: Request) -> Iterator[Answer]:
        for text in request.commands:
            self.predictor.processor.read(text)  # a typed command's mistake is an error
        placed = self.commands(request)
        commands = [command for command in placed.values() if command is not None]
        stream = self.predictor.stream(commands, request.batch_size, **request.decoding)
        predictions = iter(progress_bar(stream, "Predicting", len(commands), request.batch_size))
        for place, command in placed.items():
            if command is None:  # its line stays, so that the output lines up with the input
                blank = Prediction("", error="The line is blank.")
                yield Answer(self.render(blank, "jsonl") if request.format == "jsonl" else "")
                continue
            found, where = next(predictions), f"{request.file}, {place}" if request.file else place
            cut = f"{where} was cut at the length limit; see --max_new_tokens."
            lead = cut if found.truncated else found.warning and f"{where}:"
            warning = lead and " ".join([lead, *found.warnings])
            error = found.error and f"{where}: {found.error}"
            yield Answer(self.render(found, request.format), error, warning)

    def commands(self, request: Request) -> Mapping[str, Command | None]:
        """By their places. A blank line has None."""
        if request.file is None:
            return numbered("Row", request.commands)
        commands = read_commands(
            Path(request.file), request.columns.source, request.columns.encoding
        )
        # As texts, so that a line is read as it would be if it were typed.
        return {place: words and " ".join(words) for place, words in commands.items()}

    def render(self, found: Prediction, format: str) -> str:
        if format == "jsonl":
            return json.dumps(found.to_record(), ensure_ascii=False)
        if format == "aligned":
            return f"{found.source}\n{found.error or aligned(found.tokens, found.aux)}\n"
        # An unreadable row leaves its line empty.
        return ", ".join(found.tokens) if self._has_phrases else found.text

    @cached_property
    def _has_phrases(self) -> bool:
        return any(" " in word for word in self.predictor.processor.vocabulary)

    # Scoring

    def evaluate(self, request: Request) -> Evaluation:
        if request.environment:
            raise InputError("--environment is for goal models.")
        predictions, examples = self.predict_held_out(request)
        order = getattr(self.model, "stream_order", [ACTION])  # in which it decides a step
        pairs = zip(predictions, examples, strict=True)
        records = [judged_record(*pair, order, request.unordered) for pair in pairs]
        scores = score(self.predictor, predictions, examples, request.unordered)
        return Evaluation(scores, records, examples)

    def held_out(self, request: Request) -> list[Example]:
        """With gold streams from the file's columns, or from the task's labeller for them."""
        if request.examples:
            return list(request.examples)
        if request.file is None:
            task = self.task(request, Task)
            splits = load_splits(task, request.data_dir, self.recorded)
            name = request.task or self.recorded["task"]
            return self.labelled(task, request.chosen_split(splits, name))
        if request.task:
            raise InputError("Give either --task or --test_file, not both.")
        return read_pairs(find_file(request.file, data_folder(request.data_dir)), request.columns)

    def labelled(self, task: Task, examples: list[Example]) -> list[Example]:
        streams, offered = self.predictor.processor.values, labellers(task)
        name = labeller_of(streams, offered, examples) if streams else None
        return label(examples, offered[name]) if name else examples

    def predict_held_out(self, request: Request) -> tuple[list[Prediction], list[Example]]:
        examples = split_like(self.tokenizer, self.held_out(request))
        commands = [example.input for example in examples]
        options = {"progress": "Scoring", **request.decoding}
        return predict(self.predictor, commands, request.batch_size, **options), examples

    # Showing

    @property
    def figures(self) -> Figures:
        from ..evaluation.plots import length_figure

        def length(request: Request) -> "Figure":
            task = request.task or self.recorded.get("task")
            title = str(request.file or f"{task}, {request.split}")
            unordered = self.recorded.get("unordered", False)
            return length_figure(*self.predict_held_out(request), title, unordered)

        return {"length": length}

    def explain(self, command: str) -> Explanation:
        return Explanation(self.predictor.one(command))

    def page(self) -> Page:
        task, meanings = self.built_in_task(Task), self.meanings
        output = "actions" if task and task.route else "output"

        def show(command: str, scene: int) -> str:
            explanation = self.explain(self.predictor.processor.tidied(command))
            return explanation_html(explanation, task, meanings)

        return Page(
            f"From a command to its {output}",
            f"turns a command into its {output}",
            PAPER,
            list(self.predictor.processor.words),
            widget_commands(locate(self.name)),
            show,
        )

    @property
    def meanings(self) -> Mapping[str, str]:
        """Of streams from a built-in task or induction. A user's may have the same names."""
        if self.record and "rules_train_exact_match" in self.record.scores:
            return COUNTER_MEANINGS
        task = self.built_in_task(Task)
        return task.meanings if task and not self.recorded.get("labeller") else {}


def numbered(unit: str, commands: Iterable[Command]) -> dict[str, Command]:
    return {f"{unit} {number}": command for number, command in enumerate(commands, start=1)}
