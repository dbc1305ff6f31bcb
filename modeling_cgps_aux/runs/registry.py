"""Finding the family of a run, or of a saved model."""

from pathlib import Path

from ..models.validation import InputError
from ..tasks import find_any_task
from .cgps import SequenceFamily
from .family import Family
from .goal import GoalFamily
from .grounded import GroundedFamily
from .loading import load_checkpoint
from .pretrained import PretrainedFamily
from .settings import Settings
from .t5 import T5Family
from .tree import TreeFamily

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
