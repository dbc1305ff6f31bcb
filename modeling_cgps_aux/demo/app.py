"""The demo: a Gradio app around one model."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, cycle
from pathlib import Path
from typing import Any

from ..checkpoints.loading import find_record, load_checkpoint, locate
from ..families.saved_model import HeldOut
from ..hub.card import widget_commands
from ..inspection.attention import explain
from ..inspection.goal_views import Heatmap, cosine_scorer, heatmap, view_mission, view_walk
from ..inspection.html import error_html, explanation_html, goal_html, words_html
from ..models.errors import InputError
from ..models.goal_finding import GoalFinder
from ..models.modeling_goal import GoalModel
from ..models.prediction import Predictor
from ..plugins import require
from ..tasks.registry import TASKS
from ..tasks.task import Task
from ..tasks.world import World

SCENES_SHOWN = 20


@dataclass
class Page:
    title: str
    words: list[str]
    example: str
    show: Callable[[str], str]  # a command -> HTML


def build_demo(model: str | Path, device: str | None = None) -> Any:
    gradio = require("gradio", extra="demo")
    folder = locate(model)
    network, tokenizer = load_checkpoint(folder, device)
    record = find_record(folder)
    task = TASKS.get(record.settings["task"]) if record else None  # a user's own is not imported
    table = heatmap(network, tokenizer) if cosine_scorer(network) else None
    if isinstance(network, GoalModel):
        page = _goal_page(GoalFinder(network, tokenizer), folder, task is not None, table)
    elif (predictor := Predictor(network, tokenizer)).reads_grid:
        page = _walk_page(predictor, task.world if isinstance(task, Task) else None, table)
    else:
        page = _sequence_page(predictor, folder, task if isinstance(task, Task) else None)

    def respond(command: str) -> str:
        try:
            return page.show(command)
        except InputError as error:
            return error_html(str(error))

    with gradio.Blocks(title="CGPS demo", analytics_enabled=False) as demo:
        gradio.Markdown(f"## {page.title}")
        first = page.example
        command = gradio.Textbox(
            first, label="Command", submit_btn="Run", autofocus=True, max_lines=1
        )
        gradio.HTML(words_html(page.words))
        result = gradio.HTML(respond(first) if first else "")
        command.submit(respond, command, result)
    return demo


def _sequence_page(predictor: Predictor, folder: Path, task: Task | None) -> Page:
    def show(command: str) -> str:
        return explanation_html(explain(predictor, command), task)

    example = next(iter(widget_commands(folder)), "")
    return Page("From a command to its actions", list(predictor.reader.ids), example, show)


def _walk_page(predictor: Predictor, world: World | None, table: Heatmap | None) -> Page:
    numbers = count(1)

    def show(command: str) -> str:
        walk = view_walk(predictor, world, command, next(numbers))
        return goal_html(walk.view, table, walk.prediction)

    example = world.example if world else ""
    return Page("From a command to a walk", list(predictor.reader.ids), example, show)


def _goal_page(finder: GoalFinder, folder: Path, has_task: bool, table: Heatmap | None) -> Page:
    """Each submission shows the mission in another scene."""
    samples = HeldOut(str(folder)).samples() if has_task else None
    numbers = cycle(range(1, SCENES_SHOWN + 1))

    def show(mission: str) -> str:
        finder.reader.encode(mission)
        return goal_html(samples and view_mission(finder, *samples, mission, next(numbers)), table)

    words = list(finder.reader.ids)
    example = samples[1].missions[-1] if samples else words[0]
    return Page("From a mission to its goal", words, example, show)
