"""A grounded command in a scene of its task: the cell that a model picks, and where it goes."""

from dataclasses import dataclass

import numpy as np

from ..models.errors import InputError
from ..models.prediction import Grounded, Prediction, Predictor
from ..tasks.world import World
from .goal_views import GoalView, glyphs_of


@dataclass
class Walk:
    command: Grounded
    prediction: Prediction
    view: GoalView


def view_walk(predictor: Predictor, world: World | None, command: str, number: int = 1) -> Walk:
    """The command in one of the scenes that the task can draw for it, which are numbered."""
    words = [predictor.words[index] for index in predictor.reader.encode(command)[:-1]]
    if world is None or world.stage is None:
        raise InputError("The task cannot draw a scene for a command. Give a file with grids.")
    staged = Grounded(command, world.stage(words, number).grid)
    (found,) = predictor.stream([staged])
    if found.error:
        raise InputError(found.error)
    chances = np.zeros(staged.grid.shape[:2])
    if found.goal_logits is not None:
        chances = found.goal_logits.flatten().softmax(0).numpy().reshape(chances.shape)
    glyphs, route = glyphs_of(staged.grid, world.glyph), world.route(staged.grid, found.tokens)
    best = [found.goal] if found.goal else []
    return Walk(staged, found, GoalView(command, chances, best, glyphs, route))
