"""What a task is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..data.examples import Splits
from ..data.streams import Labeller
from ..models.validation import fields_of
from .world import World

OWN_DATA = "own-data"  # the task that reads a user's files, dataset or rows
TASK_OPTIONS: dict[str, Field] = {}  # the settings that tasks have brought with them


class Pose(NamedTuple):
    """A cell, with y growing downwards, and a heading in quarter turns clockwise from up."""

    x: int
    y: int
    heading: int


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

    def __post_init__(self) -> None:
        TASK_OPTIONS.update(fields_of(self.options) if isinstance(self.options, type) else {})

    @property
    def option_names(self) -> list[str]:
        return list(fields_of(self.options) if isinstance(self.options, type) else self.options)
