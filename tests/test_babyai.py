"""GoToLocal's scenes and planner, held to minigrid itself where that is installed."""

import sys
from collections import Counter
from itertools import islice

import numpy as np
import pytest

from modeling_cgps_aux import InputError, Scenes
from modeling_cgps_aux.tasks import babyai
from modeling_cgps_aux.tasks.babyai import (
    COLOURS,
    FORWARD,
    MAX_STEPS,
    RIGHT,
    TASK,
    TYPES,
    ahead,
    chance_at_random,
    follow,
    plan,
    walkable,
)


def draw(source, count):
    return Scenes.join(list(islice(source(0), count)))


@pytest.fixture(scope="module")
def real():
    pytest.importorskip("minigrid", reason="the babyai extra is not installed")
    return draw(babyai.minigrid_scenes, 300)


@pytest.fixture(scope="module")
def generated():
    return draw(babyai.scenes_from, 300)


@pytest.mark.parametrize("source", ["generated", "real"])
def test_scenes_follow_the_levels_rules(source, request):
    scenes = request.getfixturevalue(source)
    for mission, grid, goals, (x, y, heading) in zip(
        scenes.missions, scenes.grids, scenes.goals, scenes.poses, strict=True
    ):
        *_, article, colour, thing = mission.split()
        named = (grid[..., :2] == (TYPES.index(thing), COLOURS.index(colour))).all(-1)
        assert (goals == named).all() and (article == "the") == (named.sum() == 1)
        kinds = Counter((TYPES[kind], COLOURS[paint]) for kind, paint, _ in grid.reshape(-1, 3))
        assert (kinds["wall", "grey"], kinds["empty", "red"], grid.shape) == (28, 27, (8, 8, 3))
        assert grid[x, y].tolist() == [TYPES.index("agent"), 0, heading]
        beside = grid[[x - 1, x + 1, x, x], [y, y, y - 1, y + 1], 0]
        assert {TYPES[kind] for kind in beside} <= {"empty", "wall"}
    assert 0.25 < np.mean([" a " in mission for mission in scenes.missions]) < 0.41


@pytest.mark.parametrize("source", ["generated", "real"])
def test_demonstrations_end_facing_a_goal(source, request):
    scenes = request.getfixturevalue(source).select(range(40))
    shown = (babyai.with_bot_endings if source == "real" else babyai.demonstrate)(scenes)
    assert (shown.endings().goals == scenes.goals).all()


@pytest.mark.parametrize("source", ["generated", "real"])
def test_a_right_map_succeeds_and_a_wrong_one_fails(source, request):
    scenes = request.getfixturevalue(source)
    scores = TASK.act(scenes, scenes.goals.astype(float))
    assert scores["success"] == 1 and 0.42 < scores["random_success"] < 0.53
    walls = scenes.grids[..., 0] == TYPES.index("wall")
    assert TASK.act(scenes, walls.astype(float))["success"] < 0.15


def test_minigrid_rewards_the_episodes_that_our_moves_say_it_does(real):
    plans = np.random.default_rng(0).integers(3, size=(len(real), MAX_STEPS))
    routes = follow(walkable(real.grids), real.poses, plans)
    faced = [
        facing[tuple(poses[1:].T)].any()
        for facing, poses in zip(ahead(real.goals), routes, strict=True)
    ]
    assert babyai.play(real.seeds, plans) == faced
    exact = chance_at_random(walkable(real.grids), real.goals, real.poses).mean()
    assert np.mean(faced) == pytest.approx(exact, abs=0.07)


def test_the_planner_takes_the_shortest_way_and_stays_where_there_is_none():
    free, goals = np.zeros((2, 2, 5, 5), dtype=bool)
    free[:, 1, 1] = free[0, 2, 1] = free[0, 3, 1] = goals[:, 3, 2] = True
    assert plan(free, goals, np.array([[1, 1, 0]] * 2)) == [[FORWARD, FORWARD, RIGHT], []]


@pytest.mark.parametrize("held_out", [None, ["Red_Ball, blue key"]])
def test_held_out_missions_are_in_the_test_split_alone(held_out):
    loaded = TASK.splits({"scenes_per_mission": 3, "held_out": held_out})
    named = {k: {m.split(maxsplit=3)[3] for m in scenes.missions} for k, scenes in loaded.items()}
    assert named["test"] == ({"red ball", "blue key"} if held_out else set(babyai.HELD_OUT))
    assert named["train"] == named["validation"] and not named["train"] & named["test"]
    assert len(named["train"] | named["test"]) == 18
    assert set(Counter(loaded["train"].missions).values()) == {3}
    grids = [grid.tobytes() for scenes in loaded.values() for grid in scenes.grids]
    assert len(set(grids)) == len(grids)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["red ball", "red key", "red box"], "no training mission has the word 'red'"),
        ([f"{colour} key" for colour in COLOURS], "the word 'key'"),
        (["pink ball"], "Cannot hold out 'pink ball'"),
        (["red"], "Cannot hold out 'red'"),
    ],
)
def test_a_split_that_cannot_be_learned_is_refused(names, message):
    with pytest.raises(InputError, match=message):
        TASK.splits({"held_out": names})


def test_real_scenes_are_cached_and_a_damaged_cache_is_drawn_again(real, tmp_path):
    first = babyai._real_scenes("train", 1).fingerprint()
    (path,) = tmp_path.rglob("*.npz")
    written = path.stat().st_ino
    assert babyai._real_scenes("train", 1).fingerprint() == first and path.stat().st_ino == written
    path.write_bytes(path.read_bytes()[:200])
    assert babyai._real_scenes("train", 1).fingerprint() == first


def test_without_minigrid_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "minigrid", None)
    with pytest.raises(InputError, match=r"\[babyai\]"):
        TASK.splits({"environment": "minigrid"})
