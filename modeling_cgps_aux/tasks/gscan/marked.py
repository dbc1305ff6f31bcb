"""A control: gSCAN with the target's cell marked in the grid, in training and in the tests."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...data.examples import Example, Splits
from . import generator, splits

*_ATTRIBUTES, _WALKER = splits.WORLD.factors.items()
FACTORS = dict([*_ATTRIBUTES, ("mark", ("no mark", "target")), _WALKER])


def _mark(example: Example) -> Example:
    grid = np.insert(np.asarray(example.grid), -1, 0, axis=-1)
    grid[(*splits.target_cell(example), -2)] = 1
    return replace(example, grid=grid)


def _marked(plain: Splits) -> Splits:
    return {name: list(map(_mark, examples)) for name, examples in plain.items()}


def load(data_dir: Path | None, **options: Any) -> Splits:
    return _marked(splits.load(data_dir, **options))


def read(path: Path) -> Splits:
    return _marked(splits.read(path))


WORLD = replace(
    splits.WORLD,
    factors=FACTORS,
    stage=lambda words, seed: _mark(generator.stage(words, seed)),
)
