"""Scenes by GoToLocal's rules, with no need for minigrid."""

import random
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from ...data.examples import Scenes
from ...models.grids import DIRECTIONS
from .planner import follow, plan
from .world import COLOURS, EMPTY, OBJECTS, PLAYER, TYPES, WALL, walkable

SIZE, OBJECT_COUNT = 8, 8
ROOM = list(product(range(1, SIZE - 1), range(1, SIZE - 1)))
KINDS = [(TYPES.index(thing), colour) for thing in OBJECTS for colour in range(len(COLOURS))]

Cell = tuple[int, int]


def scenes_from(seed: int) -> Iterator[Scenes]:
    """An endless supply, one at a time."""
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
