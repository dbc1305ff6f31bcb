"""BabyAI's GoToLocal (Chevalier-Boisvert et al. 2019), split as in Spilsbury & Ilin (2022)."""

import io
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from functools import lru_cache
from itertools import count, product
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ..data.examples import Scenes
from ..markup import listed
from ..models.shared import DIRECTIONS
from ..models.validation import InputError
from ..plugins import require
from .downloads import cached_arrays
from .task import GoalTask, SceneArguments, walk

LEVEL = "BabyAI-GoToLocal-v0"
# The ids, the moves and the rules of a room are minigrid's.
TYPES = ("unseen", "empty", "wall", "floor", "door", "key", "ball", "box", "goal", "lava", "agent")
COLOURS = ("red", "green", "blue", "purple", "yellow", "grey")
OBJECTS = ("key", "ball", "box")
EMPTY, WALL, PLAYER = (TYPES.index(name) for name in ("empty", "wall", "agent"))
MISSIONS = [
    f"go to {article} {colour} {thing}"
    for colour in COLOURS
    for thing in OBJECTS
    for article in ("the", "a")
]
LEFT, RIGHT, FORWARD = range(3)
MOVES = FORWARD, LEFT, RIGHT
MAX_STEPS = 64  # of an episode
DISCOUNT = 0.9  # any below 1 makes the shortest way the best
SIZE, OBJECT_COUNT = 8, 8
ROOM = list(product(range(1, SIZE - 1), range(1, SIZE - 1)))
KINDS = [(TYPES.index(thing), colour) for thing in OBJECTS for colour in range(len(COLOURS))]
HELD_OUT = ("red ball", "green box", "blue key", "yellow key", "grey box", "purple ball")
# Far apart, so that no scene is in two splits, and those scored on are the same in every run.
FIRST_SEEDS = {"train": 0, "validation": 10**8, "test": 2 * 10**8}
SCORED_PER_MISSION = {"validation": 20, "test": 40}

CREDIT = (
    "The level is GoToLocal of BabyAI (Chevalier-Boisvert et al. 2019), which "
    "[minigrid](https://github.com/Farama-Foundation/Minigrid) implements."
)

SYMBOLS = {"empty": "", "wall": "▒", "key": "†", "ball": "●", "box": "■"}
LEGEND = ", ".join(f"{symbol} {name}" for name, symbol in SYMBOLS.items() if symbol) + "."
PAINTS = ("#dc2626", "#16a34a", "#2563eb", "#9333ea", "#ca8a04", "#6b7280")

Cell = tuple[int, int]


def walkable(grids: np.ndarray) -> np.ndarray:
    return np.isin(grids[..., 0], (EMPTY, PLAYER))


def ahead(cells: np.ndarray) -> np.ndarray:
    """(N, W, H) -> what each pose faces, (N, W, H, heading). No pose in a room faces an edge."""
    return np.stack([np.roll(cells, (-x, -y), (1, 2)) for x, y in DIRECTIONS], axis=-1)


def successors(values: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The value of each pose (N, W, H, heading) after each action, (actions, N, W, H, heading)."""
    moved = np.stack(
        [np.roll(values[..., d], (-x, -y), (1, 2)) for d, (x, y) in enumerate(DIRECTIONS)], axis=-1
    )
    forward = np.where(ahead(free), moved, values)
    return np.stack([np.roll(values, 1, -1), np.roll(values, -1, -1), forward])


def glyph(cell: Sequence[int]) -> tuple[str, str]:
    kind, colour, heading = cell
    if kind == PLAYER:
        return "▶▼◀▲"[heading], "#111827"
    return SYMBOLS.get(TYPES[kind], "?"), PAINTS[colour]


def plan(free: np.ndarray, goals: np.ndarray, starts: np.ndarray) -> list[list[int]]:
    """For each scene, the fewest actions after which the player faces a goal; none if it cannot.

    This is exact value iteration over the player's poses, and has nothing to train.
    """
    done = ahead(goals)
    values = done.astype(float)
    while True:
        options = successors(values, free)
        previous, values = values, np.where(done, 1.0, DISCOUNT * options.max(0))
        if np.array_equal(values, previous):
            break

    plans = []
    for row, pose in enumerate(starts):
        actions: list[int] = []
        while 0 < values[row][tuple(pose)] < 1:
            actions.append(int(options[:, row, pose[0], pose[1], pose[2]].argmax()))
            pose = walk(pose, actions[-1:], MOVES, free[row])[-1]
        plans.append(actions)
    return plans


def chance_at_random(free: np.ndarray, goals: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The exact chance of facing a goal in time, turning and moving at random: (N,)."""
    done = ahead(goals)
    chances = np.zeros(done.shape, dtype=np.float32)
    for _ in range(MAX_STEPS):
        chances = successors(np.maximum(chances, done), free).mean(0)
    return chances[np.arange(len(starts)), starts[:, 0], starts[:, 1], starts[:, 2]]


def follow(
    free: np.ndarray, starts: np.ndarray, plans: Iterable[Sequence[int]]
) -> list[np.ndarray]:
    """For each scene, the poses that its plan goes through."""
    scenes = zip(free, starts, plans, strict=True)
    return [walk(start, actions, MOVES, cells) for cells, start, actions in scenes]


def scenes_from(seed: int) -> Iterator[Scenes]:
    """An endless supply by GoToLocal's rules, with no need for minigrid."""
    rng = random.Random(seed)
    while True:
        (x, y), heading = rng.choice(ROOM), rng.randrange(len(DIRECTIONS))
        away = [cell for cell in ROOM if abs(cell[0] - x) + abs(cell[1] - y) > 1]
        objects = {cell: rng.choice(KINDS) for cell in rng.sample(away, OBJECT_COUNT)}
        if not _all_reachable((x, y), set(objects)):
            continue
        grid = np.full((SIZE, SIZE, 3), (WALL, COLOURS.index("grey"), 0), dtype=np.uint8)
        grid[1:-1, 1:-1] = EMPTY, 0, 0
        grid[x, y] = PLAYER, 0, heading
        for cell, kind in objects.items():
            grid[cell] = *kind, 0
        thing, colour = rng.choice(list(objects.values()))
        goals = (grid[..., 0] == thing) & (grid[..., 1] == colour)
        mission = f"go to {'the' if goals.sum() == 1 else 'a'} {COLOURS[colour]} {TYPES[thing]}"
        yield Scenes([mission], grid[None], goals[None], np.array([[x, y, heading]]))


def _all_reachable(start: Cell, objects: set[Cell]) -> bool:
    unvisited, frontier = set(ROOM) - {start}, [start]
    while frontier:
        x, y = frontier.pop()
        reached = {(x + step_x, y + step_y) for step_x, step_y in DIRECTIONS} & unvisited
        unvisited -= reached
        frontier += reached - objects
    return not objects & unvisited


def demonstrate(scenes: Scenes) -> Scenes:
    """Add where the shortest way to a goal ends."""
    free, starts = walkable(scenes.grids), scenes.column("poses")
    routes = follow(free, starts, plan(free, scenes.column("goals"), starts))
    ends, grids = np.array([poses[-1] for poses in routes]), scenes.grids.copy()
    for grid, start, (x, y, heading) in zip(grids, starts, ends, strict=True):
        grid[start[0], start[1]] = EMPTY, 0, 0
        grid[x, y] = PLAYER, 0, heading
    return replace(scenes, end_grids=grids, end_poses=ends)


def _import(module: str) -> Any:
    with redirect_stdout(io.StringIO()):  # pygame's greeting
        require("minigrid", extra="babyai")
        return require(module, extra="babyai")


class Level:
    """The real level, from the `babyai` extra."""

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


def minigrid_scenes(first_seed: int) -> Iterator[Scenes]:
    """An endless supply from the real level, each known by its reset seed."""
    level = Level()
    for seed in count(first_seed):
        level.reset(seed)
        grid, pose = level.frame()
        goals = np.zeros(grid.shape[:2], dtype=bool)
        goals[tuple(np.transpose(level.env.instrs.desc.obj_poss))] = True
        mission = level.env.mission
        yield Scenes([mission], grid[None], goals[None], pose[None], seeds=np.array([seed]))


def with_bot_endings(scenes: Scenes) -> Scenes:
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


def _actions(scenes: Scenes, logits: np.ndarray) -> list[list[int]]:
    """Head for the nearest of the cells that are tied for the highest score, and stay there."""
    best = logits == logits.max((1, 2), keepdims=True)
    plans = plan(walkable(scenes.grids), best, scenes.column("poses"))
    return [actions[:MAX_STEPS] for actions in plans]


def routes(scenes: Scenes, logits: np.ndarray) -> list[np.ndarray]:
    return follow(walkable(scenes.grids), scenes.column("poses"), _actions(scenes, logits))


def act(scenes: Scenes, logits: np.ndarray) -> dict[str, float]:
    """The share of episodes that succeed: in minigrid itself, if the scenes are from there."""
    goals = scenes.column("goals")
    if scenes.seeds is not None:
        successes = play(scenes.seeds, _actions(scenes, logits))
    else:
        episodes = zip(ahead(goals), routes(scenes, logits), strict=True)
        successes = [facing[tuple(poses[1:].T)].any() for facing, poses in episodes]
    floor = chance_at_random(walkable(scenes.grids), goals, scenes.column("poses"))
    return {"success": float(np.mean(successes)), "random_success": float(floor.mean())}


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
    scenes = _first_of_each_mission(scenes_from(FIRST_SEEDS[split]), size)
    return demonstrate(scenes) if split == "train" else scenes


def _real_scenes(split: str, size: int) -> Scenes:
    """Resets are slow, so these are cached."""

    def draw() -> dict[str, np.ndarray]:
        scenes = _first_of_each_mission(minigrid_scenes(FIRST_SEEDS[split]), size)
        scenes = with_bot_endings(scenes) if split == "train" else scenes
        return {"missions": np.array(scenes.missions), **scenes.arrays}

    version = _import("minigrid").__version__
    arrays = cached_arrays(f"babyai/minigrid-{version}-{split}-{size}", draw)
    return Scenes(arrays.pop("missions").tolist(), **arrays)


TASK = GoalTask(
    load, {"type": TYPES, "colour": COLOURS}, CREDIT, "sparse", act, routes, glyph, LEGEND, unseen
)
