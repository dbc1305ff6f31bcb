"""Which missions are held out, and the scenes of each split."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
from tqdm.auto import tqdm

from ...data.examples import Scenes
from ...data.paths import replacing
from ...data.text import DAMAGED_ARRAYS
from ...markup import listed
from ...models.validation import InputError
from ..goal_task import SceneArguments
from ..official_files import cache_dir
from . import generator, minigrid_episodes
from .world import COLOURS, MISSIONS, OBJECTS

HELD_OUT = ("red ball", "green box", "blue key", "yellow key", "grey box", "purple ball")
# Far apart, so that no scene is in two splits, and those scored on are the same in every run.
FIRST_SEEDS = {"train": 0, "validation": 10**8, "test": 2 * 10**8}
SCORED_PER_MISSION = {"validation": 20, "test": 40}


def load(args: SceneArguments) -> dict[str, Scenes]:
    """`validation` has new scenes of the training missions, and `test` the held-out missions."""
    held_out = read_held_out(args.held_out or HELD_OUT)
    draw = _real_scenes if args.environment == "minigrid" else _generated_scenes
    splits = {}
    for split, size in ({"train": args.scenes_per_mission} | SCORED_PER_MISSION).items():
        scenes = draw(split, size)
        is_held_out = np.array([m.split(maxsplit=3)[3] in held_out for m in scenes.missions])
        splits[split] = scenes.select(np.flatnonzero(is_held_out == (split == "test")).tolist())
    return splits


def unseen(args: SceneArguments) -> str:
    return f"a mission to a {listed(sorted(read_held_out(args.held_out or HELD_OUT)), 'or')}"


def read_held_out(names: Sequence[str]) -> set[str]:
    """Each is a colour and an object. One text may list several, with commas."""
    pairs = {
        tuple(part.lower().replace("_", " ").split())
        for name in names
        for part in name.split(",")
        if part.strip()
    }
    every = {(colour, thing) for colour in COLOURS for thing in OBJECTS}
    if not pairs or pairs - every:
        raise InputError(
            f"Cannot hold out {' '.join(min(pairs - every, default=()))!r}. Give a colour "
            f"({', '.join(COLOURS)}) and an object ({', '.join(OBJECTS)}), as in 'red ball'."
        )
    seen = {word for pair in every - pairs for word in pair}
    if lost := [word for word in (*COLOURS, *OBJECTS) if word not in seen]:
        raise InputError(
            f"With those held out, no training mission has the word {lost[0]!r}, so no model "
            "could learn what it means."
        )
    return {" ".join(pair) for pair in pairs}


def _first_of_each_mission(supply: Iterator[Scenes], size: int) -> Scenes:
    counts: Counter[str] = Counter()
    kept: list[Scenes] = []
    with tqdm(desc="Drawing scenes", total=size * len(MISSIONS), leave=False, delay=2) as bar:
        while len(kept) < size * len(MISSIONS):
            scene = next(supply)
            counts.update(scene.missions)
            if counts[scene.missions[0]] <= size:
                kept.append(scene)
                bar.update()
    return Scenes.join(kept)


@lru_cache(maxsize=4)
def _generated_scenes(split: str, size: int) -> Scenes:
    scenes = _first_of_each_mission(generator.scenes_from(FIRST_SEEDS[split]), size)
    return generator.demonstrate(scenes) if split == "train" else scenes


def _real_scenes(split: str, size: int) -> Scenes:
    """Resets are slow, so these are cached."""
    path = cache_dir() / "babyai" / f"minigrid-{minigrid_episodes.version()}-{split}-{size}.npz"
    with suppress(*DAMAGED_ARRAYS), np.load(path) as file:
        arrays = dict(file)
        return Scenes(arrays.pop("missions").tolist(), **arrays)

    scenes = _first_of_each_mission(minigrid_episodes.scenes_from(FIRST_SEEDS[split]), size)
    scenes = minigrid_episodes.demonstrate(scenes) if split == "train" else scenes
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, missions=np.array(scenes.missions), **scenes.arrays)
    return scenes
