"""BabyAI's GoToLocal (Chevalier-Boisvert et al. 2019), split as in Spilsbury & Ilin (2022)."""

from ..goal_task import GoalTask
from .acting import act, routes
from .splits import load, unseen
from .world import COLOURS, LEGEND, TYPES, glyph

CREDIT = (
    "The level is GoToLocal of BabyAI (Chevalier-Boisvert et al. 2019), which "
    "[minigrid](https://github.com/Farama-Foundation/Minigrid) implements."
)
TASK = GoalTask(
    load, {"type": TYPES, "colour": COLOURS}, CREDIT, "sparse", act, routes, glyph, LEGEND, unseen
)
