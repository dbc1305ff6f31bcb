"""Finding the family of a run, or of a saved model."""

from pathlib import Path

from ..checkpoints.loading import load_checkpoint
from ..models.errors import InputError
from ..tasks.registry import find_any_task
from .family import Family
from .goal.family import GoalFamily
from .grounded import GroundedFamily
from .pretrained.family import PretrainedFamily
from .sequence.family import SequenceFamily
from .settings import Settings
from .t5 import T5Family
from .tree.family import TreeFamily

# The first that claims a run or a model has it.
FAMILIES: list[type[Family]] = [
    GoalFamily,
    PretrainedFamily,
    GroundedFamily,
    SequenceFamily,
    TreeFamily,
    T5Family,
]


def family_for(settings: Settings) -> type[Family]:
    task = find_any_task(settings.task)
    return next(family for family in FAMILIES if family.trains(task, settings))


def open_model(name: str | Path, device: str | None = None) -> Family:
    model, tokenizer = load_checkpoint(name, device)
    for family in FAMILIES:
        if family.holds(model.config):
            return family(model, tokenizer, name)
    raise InputError(f"{name} is a {model.config.model_type}, which is not sequence-to-sequence.")
