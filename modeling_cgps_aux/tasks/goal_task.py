"""What a goal task is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ..data.examples import Scenes
from ..models.validation import check_fields, setting
from .world import Glyph

ENVIRONMENTS = ("generated", "minigrid")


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
