"""Grounded SCAN (Ruis et al. 2020), with its compositional splits."""

import logging
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from ...data.examples import Example, Splits
from ...models.shared import Value
from ...models.validation import InputError, setting
from ..task import Task, World
from . import dataset_file, generator, world
from .generator import FEW_SHOT_SPLIT, HELD_OUT, PULL_SPLIT
from .world import CAUTIOUSLY, FACTORS, LEFT, PULL, RIGHT, SPINNING, STAY, VERBS, WALK, parse

logger = logging.getLogger(__name__)

OFFICIAL_NAMES = (
    "dataset.txt",
    "dataset.txt.gz",
    "compositional_splits/dataset.txt",
    "compositional_splits.zip",
)
TRAIN_SIZE, TEST_SIZE, FEW_SHOT = 40_000, 2_000, 10
CREDIT = (
    "[gSCAN](https://github.com/LauraRuis/groundedSCAN) is by Ruis et al. (2020), under the MIT "
    "licence. Unless its official file was given, the examples are from our generator of it."
)
TURN_NAMES = ("none", "right", "back", "left")  # by quarter turns clockwise
HANDLING_OFFSET = 10  # pushes and pulls are counted after the walks, of which there are 10 at most
STEP_OFFSETS = {SPINNING: 4, CAUTIOUSLY: 11}  # from Table 10 of the paper
MEANINGS = {
    "move": "the walk, push or pull that this action leads up to",
    "turn": "the turn that comes before that move",
    "repeats": "the pushes or pulls that are still to come",
    "steps": "the actions that are left of this move",
    "seq1": "counts the moves down",
    "seq2": "counts a move's actions down",
}
WORLD = World(
    FACTORS,
    (WALK, LEFT, RIGHT),
    world.glyph,
    generator.stage,
    world.EXAMPLES,
    world.LEGEND,
    world.scale,
    world.replay,
    world.remark,
)


@dataclass
class Sizes:
    train_size: int | None = setting(
        None, "gSCAN's training examples; 40,000 if generated.", least=1
    )
    test_size: int | None = setting(
        None, "Those of each of its other splits; 2,000 if generated.", least=1
    )
    few_shot: int | None = setting(
        None, "Its k: training examples with 'cautiously'. Default: 10.", least=0
    )
    generator_seed: int | None = setting(
        None, "Seed of its examples. Default: 0, for any --seed.", least=0
    )


def segments(example: Example) -> dict[str, list[Value]]:
    """Each segment's move, net turn and pushes or pulls to come, and the steps left in it.

    A segment is one walk, push or pull, with its turns and its flourish.
    """
    streams: dict[str, list[Value]] = {"move": [], "turn": [], "repeats": [], "steps": []}
    for move, to_come, actions in _cut(example.target):
        turn = TURN_NAMES[(actions.count(RIGHT) - actions.count(LEFT)) % len(TURN_NAMES)]
        streams["move"] += [move] * len(actions)
        streams["turn"] += [turn] * len(actions)
        streams["repeats"] += [0 if move == WALK else to_come] * len(actions)
        streams["steps"] += reversed(range(len(actions)))
    return streams


def paper_sequences(example: Example) -> dict[str, list[int]]:
    first_step = STEP_OFFSETS.get(parse(example.source).adverb, 0)
    streams: dict[str, list[int]] = {"seq1": [], "seq2": []}
    for move, to_come, actions in _cut(example.target):
        streams["seq1"] += [to_come if move == WALK else to_come + HANDLING_OFFSET] * len(actions)
        streams["seq2"] += reversed(range(first_step, first_step + len(actions)))
    return streams


def _cut(target: Sequence[str]) -> list[tuple[str, int, list[str]]]:
    """Each segment's move, how many more of that move follow, and its actions."""
    parts: list[list[str]] = []
    for before, action in zip((STAY, *target), target, strict=False):
        if not parts or (before in (*VERBS, STAY) and action != STAY):
            parts.append([])
        parts[-1].append(action)
    moves = [next((action for action in part if action in VERBS), WALK) for part in parts]
    return [(move, moves[i + 1 :].count(move), parts[i]) for i, move in enumerate(moves)]


def read(path: Path) -> Splits:
    return _with_cases(dataset_file.read(path))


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
    seen = set(map(_identity, train))
    splits = {"train": train, "validation": take(supply("validation"), test_size)}
    for name, rule in {"test": None, **{rule: rule for rule in HELD_OUT}}.items():
        splits[name] = take((r for r in supply(name, rule) if _identity(r) not in seen), test_size)
    return splits


def _identity(example: Example) -> tuple:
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


def _mark(example: Example) -> Example:
    """For a control: the target's cell is marked in the grid, in training and in the tests."""
    grid = np.insert(np.asarray(example.grid), -1, 0, axis=-1)
    grid[(*target_cell(example), -2)] = 1
    return replace(example, grid=grid)


def _marked(plain: Splits) -> Splits:
    return {name: list(map(_mark, examples)) for name, examples in plain.items()}


TASK = Task(
    load,
    {"segments": segments, "paper": paper_sequences},
    CREDIT,
    preset="walker",
    options=Sizes,
    world=WORLD,
    read_file=read,
    unseen=generator.UNSEEN,
    meanings=MEANINGS,
)
*_ATTRIBUTES, _WALKER = FACTORS.items()
MARKED_TASK = replace(
    TASK,
    load=lambda data_dir, **options: _marked(load(data_dir, **options)),
    read_file=lambda path: _marked(read(path)),
    world=replace(
        WORLD,
        factors=dict([*_ATTRIBUTES, ("mark", ("no mark", "target")), _WALKER]),
        stage=lambda words, scene: _mark(generator.stage(words, scene)),
    ),
)
TASKS = {"gscan": TASK, "gscan/marked": MARKED_TASK}
