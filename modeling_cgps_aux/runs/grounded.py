"""A saved model that carries a command out in a grid: where its grids come from, and its views."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..data.examples import Example, Splits
from ..data.text import BLANK, read_json_rows
from ..evaluation.html import walk_html
from ..evaluation.views import cosine_scorer, drawn, heatmap, view_walk
from ..models.prediction import Command, Grounded
from ..models.validation import InputError
from ..tasks import data_folder
from ..tasks.own_data import find_file
from ..tasks.task import Task
from .saved import PAPER, Figures, Page, Request, SavedModel, numbered

logger = logging.getLogger(__name__)


class SavedGrounded(SavedModel):
    def commands(self, request: Request) -> Mapping[str, Command | None]:
        """A typed command gets a scene from the task. A file brings its own grids."""
        if request.file is None:
            world = self.task(request, Task).world
            walks = [view_walk(self.predictor, world, command) for command in request.commands]
            for walk in walks:
                logger.info("%s", drawn(walk.view))
            return numbered("Row", (walk.command for walk in walks))
        if ".jsonl" in map(str.lower, Path(request.file).suffixes):
            rows = read_json_rows(Path(request.file)).items()
            return {place: None if row is BLANK else _json_command(row) for place, row in rows}
        splits = self._file_splits(request, request.file)
        request = replace(
            request, split=request.split or (min(splits) if len(splits) == 1 else None)
        )
        return numbered(
            "example", (row.input for row in request.chosen_split(splits, request.file))
        )

    def held_out(self, request: Request) -> list[Example]:
        if request.file is None:
            return super().held_out(request)
        examples = request.chosen_split(self._file_splits(request, request.file), request.file)
        return self.labelled(self.task(request, Task), examples)

    def _file_splits(self, request: Request, name: str | Path) -> Splits:
        if (read := self.task(request, Task).read_file) is None:
            raise InputError(
                f"The task has no reader for {name}, and a file of pairs has no grids."
            )
        return read(find_file(name, data_folder(request.data_dir)))

    @property
    def figures(self) -> Figures:
        from ..evaluation.plots import Figure, goal_figure

        def goal(request: Request) -> Figure:
            world, (command,) = self.task(request, Task).world, request.commands
            return goal_figure(view_walk(self.predictor, world, command, request.scene).view)

        return super().figures | {"goal": goal}

    def page(self) -> Page:
        world = task.world if (task := self.built_in_task(Task)) else None
        table = heatmap(self.model, self.tokenizer) if cosine_scorer(self.model) else None

        def show(command: str, scene: int) -> str:
            walk = view_walk(self.predictor, world, command, scene)
            return walk_html(walk, table, self.meanings)

        return Page(
            "From a command to a walk",
            "reads a command and a grid, and gives the actions that carry the command out",
            PAPER,
            list(self.predictor.processor.words),
            list(world.examples if world else ()),
            show,
            has_scenes=world is not None,
        )


def _json_command(row: Any) -> Command:
    """A row of another form is passed on without a grid, and so gets an error of its own."""
    match row:
        case {"command": str(text)} | {"source": str(text)}:
            return Grounded(text, row["grid"]) if "grid" in row else text
        case {"source": list(words), "grid": grid}:
            return Grounded(list(map(str, words)), grid)
    return ""
