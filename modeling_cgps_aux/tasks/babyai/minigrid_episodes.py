"""The real level, from the `babyai` extra. Its scenes are known by their reset seeds."""

import io
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ...data.examples import Scenes
from ...plugins import require

LEVEL = "BabyAI-GoToLocal-v0"


def _import(module: str) -> Any:
    with redirect_stdout(io.StringIO()):  # pygame's greeting
        require("minigrid", extra="babyai")
        return require(module, extra="babyai")


def version() -> str:
    return _import("minigrid").__version__


class Level:
    def __init__(self) -> None:
        self.env = _import("gymnasium").make(LEVEL).unwrapped
        self.full_view = _import("minigrid.wrappers").FullyObsWrapper(self.env)

    def reset(self, seed: int) -> None:
        with redirect_stdout(io.StringIO()):  # it prints each layout that it rejects
            self.env.reset(seed=int(seed))

    def frame(self) -> tuple[np.ndarray, np.ndarray]:
        pose = np.array([*self.env.agent_pos, self.env.agent_dir])
        return self.full_view.observation({})["image"], pose

    def step(self, action: int) -> bool | None:
        """Whether the episode succeeded, or None while it goes on."""
        _, reward, terminated, truncated, _ = self.env.step(action)
        return reward > 0 if terminated or truncated else None


def scenes_from(first_seed: int) -> Iterator[Scenes]:
    """An endless supply, one at a time."""
    level = Level()
    for seed in count(first_seed):
        level.reset(seed)
        grid, pose = level.frame()
        goals = np.zeros(grid.shape[:2], dtype=bool)
        goals[tuple(np.transpose(level.env.instrs.desc.obj_poss))] = True
        mission = level.env.mission
        yield Scenes([mission], grid[None], goals[None], pose[None], seeds=np.array([seed]))


def demonstrate(scenes: Scenes) -> Scenes:
    """Add where the episodes of minigrid's own bot end."""
    level, endings = Level(), []
    bot_class = _import("minigrid.utils.baby_ai_bot").BabyAIBot
    for seed in tqdm(scenes.column("seeds"), "Demonstrating", leave=False, delay=2):
        level.reset(seed)
        bot = bot_class(level.env)
        while (succeeded := level.step(bot.replan())) is None:
            pass
        if not succeeded:
            raise RuntimeError(f"minigrid's bot failed on {LEVEL} with seed {seed}.")
        endings.append(level.frame())
    grids, poses = map(np.stack, zip(*endings, strict=True))
    return replace(scenes, end_grids=grids, end_poses=poses)


def play(seeds: np.ndarray, plans: Sequence[Sequence[int]]) -> list[bool]:
    level, successes = Level(), []
    for seed, actions in zip(seeds, plans, strict=True):
        level.reset(seed)
        outcomes = (level.step(action) for action in actions)
        successes.append(next((end for end in outcomes if end is not None), False))
    return successes
