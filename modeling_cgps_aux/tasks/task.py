"""What a task is: pairs, pairs in a grid world, or scenes with goals."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..data.examples import Example, Scenes, Splits
from ..data.streams import Labeller
from ..models.shared import DIRECTIONS
from ..models.validation import check_fields, fields_of, setting

OWN_DATA = "own-data"  # the task that reads a user's files, dataset or rows
TASK_OPTIONS: dict[str, Field] = {}  # the settings that tasks have brought with them
ENVIRONMENTS = ("generated", "minigrid")
EAST, SOUTH, WEST, NORTH = range(len(DIRECTIONS))

Glyph = Callable[[Sequence[int]], tuple[str, str]]


class Pose(NamedTuple):
    """A cell, with y growing downwards, and a heading in quarter turns clockwise from up."""

    x: int
    y: int
    heading: int


def walk(
    start: Iterable[int],
    actions: Iterable[Any],
    moves: Sequence[Any],
    free: np.ndarray | None = None,
) -> np.ndarray:
    """The pose at the start and after each action, (1 + actions, 3).

    `moves` are the actions that step forward, turn left and turn right; others change nothing.
    Given `free` cells, (W, H), a step into any other cell does not happen.
    """
    forward, left, right = moves
    x, y, heading = map(int, start)
    poses = [(x, y, heading)]
    for action in actions:
        heading = (heading + int(action == right) - int(action == left)) % len(DIRECTIONS)
        ahead = x + DIRECTIONS[heading][0], y + DIRECTIONS[heading][1]
        if action == forward and (free is None or free[ahead]):
            x, y = ahead
        poses.append((x, y, heading))
    return np.array(poses)


@dataclass(frozen=True)
class World:
    """Each example of a grounded task has a grid of ids, (W, H, factors), with one walker in it.

    Attributes:
        factors: For each channel of a cell, the names of its ids; id 0 is for nothing there. The
            last channel is the walker, whose ids 1 to 4 are its headings: +x, +y, -x, -y.
        moves: The tokens on which the walker steps forward, turns left and turns right.
        glyph: For drawing: a cell's ids -> a short text and its CSS colour.
        stage: For showing a typed command: its words and a seed -> an example of it.
        examples: Commands for the demo to offer.
        legend: For the demo: what the glyphs stand for.
        scale: For drawing: a cell's ids -> how much of the cell its thing fills. The rest of its
            glyph, after the first character, is then a label.
        replay: For drawing, where actions can move things: a grid and actions -> the walker's
            poses, and whether it took a thing along to each.
        remark: For drawing: a staged example -> what a viewer might find odd in it, if anything.
    """

    factors: Mapping[str, Sequence[str]]
    moves: tuple[str, str, str]
    glyph: Glyph | None = None
    stage: Callable[[Sequence[str], int], Example] | None = None
    examples: Sequence[str] = ()
    legend: str = ""
    scale: Callable[[Sequence[int]], float] | None = None
    replay: Callable[[np.ndarray, Sequence[str]], tuple[np.ndarray, list[bool]]] | None = None
    remark: Callable[[Example], str] = lambda example: ""

    def route(self, grid: np.ndarray, actions: Sequence[str]) -> np.ndarray:
        """The walker's x, y and heading at the start and after each action, (1 + actions, 3)."""
        x, y = np.argwhere(grid[..., -1])[0]
        return walk((x, y, int(grid[x, y, -1]) - 1), actions, self.moves)


@dataclass(frozen=True)
class Task:
    """Splits of examples, and any ways of labelling them with auxiliary streams.

    Attributes:
        load: Takes the user's data folder, if they gave one, and returns the `train` split, with
            `validation`, `test` and further held-out splits where they exist.
        stream_sets: Named labellers. A preset picks one; the first is the default.
        credit: Who made the data, and under which licence, as Markdown for a model card.
        segments: For the demo: each step's clause and repetition, from predicted streams.
        route: For the demo: the poses that a list of actions goes through.
        preset: The preset to train with when none is asked for.
        options: A dataclass of settings of its own, or the names of existing ones. `load` takes
            those that the user gave as keywords.
        world: What the examples' grids mean, if they have any.
        read_file: Gives the splits of a `test_file` in the task's own format.
        is_plain_text: Whether its pairs may be as people write them, for `split_punctuation`.
        is_written_by_people: Whether its default preset is chosen by trials, as for a user's pairs.
        unordered: Whether its metric ignores the order of a node's children.
        values: Takes the data folder, and gives its file of each slot's phrases and values.
        guide: For the demo: what to type, and how to read the output.
        examples: For the demo: short commands to offer before those of the model's card.
        unseen: For the demo: what each held-out split has and no training example does.
        meanings: For the demo: what each of its streams counts.
    """

    load: Callable[..., Splits]
    stream_sets: Mapping[str, Labeller] = field(default_factory=dict)
    credit: str = ""
    segments: Callable[[Mapping[str, Sequence[Any]]], list[tuple[int, int]] | None] | None = None
    route: Callable[[Sequence[str]], list[Pose]] | None = None
    preset: str | None = None
    options: type | Sequence[str] = ()
    world: World | None = None
    read_file: Callable[[Path], Splits] | None = None
    is_plain_text: bool = False
    unseen: Mapping[str, str] = field(default_factory=dict)
    meanings: Mapping[str, str] = field(default_factory=dict)
    is_written_by_people: bool = False
    unordered: bool = False
    values: Callable[[Path | None], Path] | None = None
    guide: str = ""
    examples: Sequence[str] = ()

    def __post_init__(self) -> None:
        TASK_OPTIONS.update(fields_of(self.options) if isinstance(self.options, type) else {})

    @property
    def option_names(self) -> list[str]:
        return list(fields_of(self.options) if isinstance(self.options, type) else self.options)


@dataclass
class SceneArguments:
    """The settings that decide a goal task's scenes."""

    environment: str = setting(
        "generated", "BabyAI's scenes: generated, or real minigrid ones.", choices=ENVIRONMENTS
    )
    scenes_per_mission: int = setting(
        50, "Training scenes or demonstrations of each mission.", least=1
    )
    held_out: list[str] | None = setting(None, "The objects to test on, as in 'red ball'.")

    def __post_init__(self) -> None:
        check_fields(self)

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "SceneArguments":
        return cls(**{f.name: settings[f.name] for f in fields(cls) if f.name in settings})


@dataclass(frozen=True)
class GoalTask:
    """Splits of scenes, in which a model is to find the cells that a mission names.

    Attributes:
        load: Returns the `train` split, with `validation` and `test` where they exist.
        factors: For each channel of a cell, in order, the names of its ids. A grid may have
            further channels, which the model does not read.
        credit: Who made the data, and under which licence, as Markdown for a model card.
        act: Takes scenes and a model's logits, acts on them, and returns scores by name.
        routes: For drawing: the poses that acting on those logits goes through in each scene.
        glyph: For drawing: a cell's ids -> a character and its CSS colour.
        legend: For the demo: what those characters stand for.
        unseen: For the demo: what no training scene of a run has.
    """

    load: Callable[[SceneArguments], Mapping[str, Scenes]]
    factors: Mapping[str, Sequence[str]]
    credit: str = ""
    preset: str = "sparse"
    act: Callable[[Scenes, np.ndarray], dict[str, float]] | None = None
    routes: Callable[[Scenes, np.ndarray], list[np.ndarray]] | None = None
    glyph: Glyph | None = None
    legend: str = ""
    unseen: Callable[[SceneArguments], str] | None = None

    def splits(self, settings: Mapping[str, Any]) -> dict[str, Scenes]:
        """The splits that are not empty, for a run's settings."""
        loaded = self.load(SceneArguments.of(settings))
        return {split: scenes for split, scenes in loaded.items() if len(scenes)}
