"""CGPS models that carry a command out in a grid."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from ..data.examples import Example, Splits
from ..data.text import BLANK, read_json_rows
from ..evaluation.html import walk_html
from ..evaluation.views import cosine_scorer, drawn, heatmap, view_walk
from ..models.configuration_cgps import CGPSConfig
from ..models.prediction import Command, Grounded, Prediction
from ..models.shared import describe_factors
from ..models.validation import InputError
from ..tasks import data_folder
from ..tasks.own_data import find_file
from ..tasks.selection import Source
from ..tasks.task import GoalTask, Task
from .card import About, grid_code
from .cgps import SavedCGPS, SequencePlan
from .record import RunRecord
from .saved import Attempt, Page, Request
from .seq2seq import PAPER, numbered, usage
from .settings import Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)

KINDS = {
    "lstm": "The LSTM baseline for grounded commands of Ruis et al. (2020)",
    "walker": "A model of ours for grounded commands, which joins the factored attention of "
    f"Spilsbury & Ilin (2022) to auxiliary sequences in the manner of {PAPER}",
}


@dataclass
class GroundedPlan(SequencePlan):
    can_deepen = False

    @staticmethod
    def task_fields(task: Task, tokenizer: PreTrainedTokenizerBase) -> dict[str, Any]:
        assert task.world is not None
        moves = tokenizer.convert_tokens_to_ids(list(task.world.moves))
        return {"factors": describe_factors(task.world.factors), "moves": moves}

    @property
    def description(self) -> tuple[str, str]:
        (kind, supervision), decoder = super().description, self.config.decoder_type
        if decoder == "walker":
            supervision += (
                ". The cell on which each demonstration's walk ends taught it which object to pick"
            )
        return KINDS.get(decoder, kind), supervision

    def next_attempt(self, attempt: Attempt, model: PreTrainedModel, fit: float) -> Attempt:
        return attempt

    def about(self, record: RunRecord, samples: list[Prediction]) -> About:
        grid: Any = self.samples()[0].grid
        return replace(
            super().about(record, samples),
            usage=usage(samples[0], grid_code(grid.tolist()), ", grid=[grid]"),
            measure="Exact match of the whole output, decoded greedily from the command and the "
            "grid alone",
            widget=None,  # it cannot take a grid
        )


class GroundedFamily(SavedCGPS):
    plan_class = GroundedPlan
    any_data_preset = "lstm"

    @classmethod
    def trains(cls, task: Task | GoalTask, settings: Settings) -> bool:
        return isinstance(task, Task) and task.world is not None

    @classmethod
    def holds(cls, config: PreTrainedConfig) -> bool:
        return isinstance(config, CGPSConfig) and bool(config.factors)

    @classmethod
    def read(cls, settings: Settings) -> Source:
        if settings.model_name_or_path:
            raise InputError("A task with grids cannot start from a checkpoint.")
        if settings.architecture != "cgps":
            raise InputError("A T5 cannot read a grid. Use --preset walker or lstm.")
        source = super().read(settings)
        for split, rows in source.splits.items():
            if any(row.grid is None for row in rows):
                raise InputError(f"This task needs grids, and the {split} pairs have none.")
        return source

    @classmethod
    def presets(cls, source: Source, settings: Settings) -> dict[str, str]:
        return {settings.preset: ""}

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
    def figures(self) -> dict[str, Callable[[Request], "Figure"]]:
        from ..evaluation.plots import goal_figure

        def goal(request: Request) -> "Figure":
            world, (command,) = self.task(request, Task).world, request.commands
            return goal_figure(view_walk(self.predictor, world, command, request.scene).view)

        return {"length": super().figures["length"], "goal": goal}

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
