"""Predicting with, scoring and showing any sequence-to-sequence model."""

import json
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...checkpoints.loading import locate
from ...data.examples import Example
from ...data.files import read_commands, read_pairs
from ...data.spelling import split_like
from ...evaluation.misses import judged_record
from ...evaluation.scores import predict, progress_bar, score
from ...hub.card import widget_commands
from ...inspection.attention import Explanation
from ...inspection.html import explanation_html
from ...inspection.text import aligned
from ...models.configuration_cgps import ACTION
from ...models.errors import InputError
from ...models.prediction import Command, Prediction, Predictor
from ...streams import label, labeller_of
from ...streams.counters import COUNTER_MEANINGS
from ...tasks.own_data import find_file
from ...tasks.registry import data_folder, labellers, load_splits
from ...tasks.selection import DATASETS, Source, read_source
from ...tasks.task import Task
from ..family import Answer, Evaluation, Family, Page, Request
from ..settings import SEQUENCE_FIELDS, Settings
from .card import PAPER

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def numbered(unit: str, commands: Iterable[Command]) -> dict[str, Command]:
    return {f"{unit} {number}": command for number, command in enumerate(commands, start=1)}


class Seq2SeqFamily(Family):
    kind_of_task = "a sequence task"
    settings = ChainMap[str, Any](SEQUENCE_FIELDS, dict.fromkeys(DATASETS))

    @classmethod
    def read(cls, settings: Settings) -> Source:
        return read_source({**settings, **settings.objects})

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.model, self.tokenizer)

    @property
    def stream_order(self) -> list[str]:
        """The streams in the order in which the model decides them within a step."""
        return [ACTION]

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
        commands = read_commands(Path(request.file), request.columns.source)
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
        predictions, examples = self._predict_held_out(request)
        pairs, order = zip(predictions, examples, strict=True), self.stream_order
        records = [judged_record(found, example, order) for found, example in pairs]
        return Evaluation(score(self.predictor, predictions, examples), records, examples)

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

    def _predict_held_out(self, request: Request) -> tuple[list[Prediction], list[Example]]:
        examples = split_like(self.tokenizer, self.held_out(request))
        commands = [example.input for example in examples]
        options = {"progress": "Scoring", **request.decoding}
        return predict(self.predictor, commands, request.batch_size, **options), examples

    # Showing

    @property
    def figures(self) -> dict[str, Callable[[Request], "Figure"]]:
        from ...inspection.plots import length_figure

        def length(request: Request) -> "Figure":
            task = request.task or self.recorded.get("task")
            title = str(request.file or f"{task}, {request.split}")
            return length_figure(*self._predict_held_out(request), title)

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
