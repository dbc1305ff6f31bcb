"""Putting the model's code beside its weights, so that a checkpoint needs no package."""

import shutil
from pathlib import Path

MODELS = Path(__file__).parents[1] / "models"


def add_code(folder: Path) -> None:
    for source in MODELS.glob("[!_]*.py"):
        shutil.copyfile(source, folder / source.name)
