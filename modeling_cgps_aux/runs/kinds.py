"""Finding the family of a run, or of a saved model."""

from pathlib import Path

from ..models.validation import InputError
from ..tasks import find_any_task
from .cgps import SavedCGPS
from .goal import GoalFamily
from .grounded import GroundedFamily
from .loading import load_checkpoint
from .pretrained import PretrainedFamily
from .saved import SavedModel
from .settings import Settings
from .t5 import T5Family
from .tree import TreeFamily

# The first that claims a run or a model has it.
FAMILIES: list[type[SavedModel]] = [
    GoalFamily,
    PretrainedFamily,
    GroundedFamily,
    SavedCGPS,
    TreeFamily,
    T5Family,
]


def family_for(settings: Settings) -> type[SavedModel]:
    task = find_any_task(settings.task)
    return next(family for family in FAMILIES if family.trains(task, settings))


def open_model(name: str | Path, device: str | None = None) -> SavedModel:
    model, tokenizer = load_checkpoint(name, device)
    for family in FAMILIES:
        if family.holds(model.config):
            return family(model, tokenizer, name)
    raise InputError(f"{name} is a {model.config.model_type}, which is not sequence-to-sequence.")
