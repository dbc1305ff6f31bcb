"""gSCAN's splits: those of the official file where the data folder has it, or else generated."""

import logging
import random
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from ...data.examples import Example, Splits
from ...models.validation import InputError
from ..world import World
from . import dataset_file, generator, view
from .held_out import FEW_SHOT_SPLIT, HELD_OUT, PULL_SPLIT
from .language import CAUTIOUSLY, LEFT, PULL, RIGHT, WALK
from .situation import FACTORS

logger = logging.getLogger(__name__)

OFFICIAL_NAMES = (
    "dataset.txt",
    "dataset.txt.gz",
    "compositional_splits/dataset.txt",
    "compositional_splits.zip",
)
TRAIN_SIZE, TEST_SIZE, FEW_SHOT = 40_000, 2_000, 10


def read(path: Path) -> Splits:
    return _with_cases(dataset_file.read(path))


WORLD = World(
    FACTORS,
    (WALK, LEFT, RIGHT),
    view.glyph,
    generator.stage,
    view.EXAMPLES,
    view.LEGEND,
    view.scale,
    view.replay,
)


def load(
    data_dir: Path | None,
    train_size: int | None = None,
    test_size: int | None = None,
    few_shot: int = FEW_SHOT,
    generator_seed: int = 0,
) -> Splits:
    """`few_shot` examples with "cautiously" join the `train_size` that have none."""
    paths = (data_dir / "gscan" / name for name in OFFICIAL_NAMES if data_dir)
    if path := next(filter(Path.is_file, paths), None):
        logger.info("The gSCAN examples are from %s.", path)
        return _resized(read(path), train_size, test_size, few_shot, generator_seed)
    sizes = train_size or TRAIN_SIZE, test_size or TEST_SIZE
    return _with_cases(_generated(*sizes, few_shot, generator_seed))


def _resized(
    splits: Splits, train_size: int | None, test_size: int | None, few_shot: int, seed: int
) -> Splits:
    """The file has one training example with "cautiously". More move over from its test split."""
    rng, train = random.Random(seed), splits.get("train", [])

    def sample(rows: list[Example], size: int | None) -> list[Example]:
        return rng.sample(rows, size) if size and size < len(rows) else rows

    rare, common = ([r for r in train if (CAUTIOUSLY in r.source) == has] for has in (True, False))
    spare = splits.get(FEW_SHOT_SPLIT, [])
    moved = set(rng.sample(range(len(spare)), min(max(few_shot - len(rare), 0), len(spare))))
    rare = rare[:few_shot] + [spare[row] for row in sorted(moved)]
    if len(rare) < few_shot:
        raise InputError(f"few_shot is {few_shot}, and the file has {len(rare)} such examples.")
    splits[FEW_SHOT_SPLIT] = [example for row, example in enumerate(spare) if row not in moved]
    held_out = {
        "validation" if key == "dev" else key: sample(rows, test_size)
        for key, rows in splits.items()
        if key != "train"
    }
    return {"train": sample(common, train_size) + rare, **held_out}


@lru_cache(maxsize=1)
def _generated(train_size: int, test_size: int, few_shot: int, seed: int) -> Splits:
    def supply(name: str, rule: str | None = None) -> Iterator[Example]:
        return generator.examples(f"{seed} {name}", rule)

    def take(rows: Iterator[Example], size: int) -> list[Example]:
        return list(tqdm(islice(rows, size), "Generating", size, leave=False, delay=2))

    train = take(supply("train"), train_size) + take(supply("few", FEW_SHOT_SPLIT), few_shot)
    # As in the official file, no test example has a training one's command, actions and target.
    seen = set(map(_likeness, train))
    splits = {"train": train, "validation": take(supply("validation"), test_size)}
    for name, rule in {"test": None, **{rule: rule for rule in HELD_OUT}}.items():
        splits[name] = take((r for r in supply(name, rule) if _likeness(r) not in seen), test_size)
    return splits


def _likeness(example: Example) -> tuple:
    return example.pair, *target_cell(example)


def target_cell(example: Example) -> tuple[int, int]:
    """Where the demonstration's walk ends."""
    x, y, _ = WORLD.route(np.asarray(example.grid), example.target)[-1].tolist()
    return x, y


def _with_cases(splits: Splits) -> Splits:
    """Where the object cannot move, "pull while spinning" has no pull to get right."""
    cases = [
        replace(row, case="pull" if PULL in row.target else "no_pull")
        for row in splits.get(PULL_SPLIT, [])
    ]
    return splits | ({PULL_SPLIT: cases} if cases else {})
