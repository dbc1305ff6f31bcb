"""Planning, predicting with, scoring and showing a goal model."""

import json
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from transformers import PreTrainedConfig

from ...data.scenes import Scenes
from ...data.text import BLANK, read_json_rows
from ...evaluation.goal_scores import score_goals, top_is_goal
from ...inspection.goal_views import cosine_scorer, heatmap, view_mission
from ...inspection.html import goal_html
from ...inspection.text import drawn
from ...models.configuration_goal import GoalConfig
from ...models.errors import InputError
from ...models.goal_finding import GoalFinder, best_cells
from ...tasks.goal_task import GoalTask
from ...tasks.registry import find_any_task
from ...tasks.task import Task
from ..family import Answer, Evaluation, Family, Page, Request
from ..settings import GOAL_FIELDS, Settings
from .card import PAPER
from .plan import GoalPlan, plan_goals

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EXAMPLES = 3


class GoalFamily(Family):
    kind_of_task = "a goal task"
    settings = GOAL_FIELDS

    @classmethod
    def trains(cls, task: Task | GoalTask, settings: Settings) -> bool:
        return isinstance(task, GoalTask)

    @classmethod
    def holds(cls, config: PreTrainedConfig) -> bool:
        return isinstance(config, GoalConfig)

    @classmethod
    def read(cls, settings: Settings) -> Task | GoalTask:
        return find_any_task(settings.task)

    @classmethod
    def plan(cls, source: GoalTask, settings: Settings) -> GoalPlan:
        return plan_goals(source, settings)

    @cached_property
    def finder(self) -> GoalFinder:
        return GoalFinder(self.model, self.tokenizer)

    def answer(self, request: Request) -> Iterator[Answer]:
        """A typed mission is shown in a scene of the task. A file brings its own grids."""
        _refuse_decoding(request)
        if request.file is None:
            samples = self._samples(request)
            views = [view_mission(self.finder, *samples, text) for text in request.commands]
            for number, view in enumerate(views, start=1):
                record: dict[str, Any] = {"mission": view.mission, "goals": view.best}
                record["confidence"] = view.confidence
                if warning := " ".join(view.warnings):
                    record["warning"] = warning
                shown = _json(record) if request.format == "jsonl" else drawn(view)
                yield Answer(shown, warning=f"Row {number}: {warning}" if warning else None)
            return
        for place, row in read_json_rows(Path(request.file)).items():
            where = f"{request.file}, {place}"
            try:
                found = {"error": "The line is blank."} if row is BLANK else self.finder.record(row)
                note = f"{where}: {found['warning']}" if "warning" in found else None
                yield Answer(_json(found), warning=note)
            except InputError as error:
                yield Answer(_json({"error": str(error)}), f"{where}: {error}")

    def evaluate(self, request: Request) -> Evaluation:
        _refuse_decoding(request)
        if request.file:
            raise InputError("A goal model is scored on a task, and takes no --test_file.")
        task = self.task(request, GoalTask)
        changes = {"environment": request.environment} if request.environment else {}
        scenes = request.chosen_split(task.splits(self.recorded | changes), "the task")
        logits = self.finder.logits(scenes.missions, scenes.grids)
        hits = top_is_goal(logits, scenes.column("goals")).tolist()
        records = [
            {"mission": mission, "goals": best_cells(scores), "correct": hit}
            for mission, scores, hit in zip(scenes.missions, logits, hits, strict=True)
        ]
        return Evaluation(score_goals(logits, scenes, task.act), records)

    @property
    def figures(self) -> dict[str, Callable[[Request], "Figure"]]:
        from ...inspection.plots import goal_figure

        def goal(request: Request) -> "Figure":
            samples, (mission,) = self._samples(request), request.commands
            return goal_figure(view_mission(self.finder, *samples, mission, request.scene))

        return {"goal": goal}

    def page(self) -> Page:
        samples = self._samples(Request()) if self.built_in_task(GoalTask) else None
        table = heatmap(self.model, self.tokenizer) if cosine_scorer(self.model) else None

        def show(mission: str, scene: int) -> str:
            self.finder.processor.read(mission)
            return goal_html(samples and view_mission(self.finder, *samples, mission, scene), table)

        # The held-out missions come last.
        missions = list(dict.fromkeys(reversed(samples[1].missions))) if samples else []
        return Page(
            "From a mission to its goal",
            "finds the cells of a grid that a mission names",
            PAPER,
            list(self.finder.processor.words),
            missions[:EXAMPLES],
            show,
            has_scenes=samples is not None,
        )

    def _samples(self, request: Request) -> tuple[GoalTask, Scenes]:
        """Scenes to show the model on, which need no extra."""
        task = self.task(request, GoalTask)
        splits = task.splits(self.recorded | {"environment": "generated", "scenes_per_mission": 1})
        held_out = [scenes for split, scenes in splits.items() if split != "train"]
        return task, Scenes.join(held_out or [splits["train"]])


def _json(record: dict[str, Any]) -> str:
    return json.dumps(record, ensure_ascii=False)


def _refuse_decoding(request: Request) -> None:
    if request.decoding:
        raise InputError(f"A goal model does not decode, so it takes no --{min(request.decoding)}.")
