"""What the demo shows and says. tests/test_clean_environments.py opens it in a browser."""

import json
import re
import shutil
from functools import cache
from html import unescape
from itertools import islice
from unittest.mock import patch

import pytest
from support import ROOT, SHIPPED

from modeling_cgps_aux.evaluation.views import view_walk
from modeling_cgps_aux.models.validation import InputError
from modeling_cgps_aux.runs.kinds import open_model
from modeling_cgps_aux.sharing.demo import examples, guide, introduction
from modeling_cgps_aux.tasks import gscan
from modeling_cgps_aux.tasks.gscan import generator, world
from modeling_cgps_aux.tasks.gscan.world import COMMANDS, Situation, Thing
from modeling_cgps_aux.tasks.scan import UNSEEN, load_split

RELEASED = ROOT / "tests/released"


@cache
def family(name):
    return open_model(SHIPPED / name if (SHIPPED / name).is_dir() else RELEASED / name, "cpu")


@cache
def page(name):
    return family(name).page()


def shown(name, command, scene=1):
    """The page's text, without the time that its pictures take."""
    with patch("modeling_cgps_aux.evaluation.plots.inline_svg", return_value=""):
        body = page(name).show(command, scene).partition("</style>")[2]
    return " ".join(unescape(re.sub("<[^>]*>", " ", body)).split())


def refusal(name, command):
    with pytest.raises(InputError) as error:
        page(name).show(command, 1)
    return str(error.value)


@pytest.mark.parametrize(
    ("name", "unseen"),
    [
        ("fast-length", "an output of more than 22 actions; it gets 3,920 of 3,920"),
        ("paper-addprim_jump", "“jump” with any other word"),
        ("gscan", "a red square as the target, a target to the south-west or “pull” with"),
        ("sparse-goto_local", "a mission to a blue key, green box,"),
        ("tree-cogs", "the generalization set's uses of words and phrases"),
    ],
)
def test_a_shipped_model_says_what_it_never_saw_and_its_examples_run(name, unseen):
    assert f"never saw {unseen}" in introduction(family(name), page(name).does)
    assert len(page(name).examples) == 3
    assert all("Confidence: " in shown(name, example) for example in page(name).examples)


def test_a_visitor_is_told_what_to_type_and_how_to_read_the_output():
    assert examples(family("fast-length"))[0] == "jump left twice"
    assert "“around left” turns and acts four times" in guide(family("fast-length"))
    assert all(word in guide(family("tree-cogs")) for word in ("COGS", "*", "nmod", "theme"))
    assert "Use" not in guide(family("tree-cogs")) and guide(family("pointer")) == ""


def test_an_object_moves_in_the_first_scene_and_a_blocked_one_has_a_note():
    command = "push a big cylinder"
    moves = {n: "push" in generator.stage(command.split(), n).target for n in range(1, 20)}
    blocked = next(scene for scene in moves if not moves[scene])
    assert "push" in generator.stage(("push", "a", "big", "cylinder", "while zigzagging"), 1).target
    assert moves[1] and "in the way" not in shown("gscan", command)
    assert "in the way" in shown("gscan", command, blocked)


def test_what_a_split_is_said_to_leave_out_is_left_out():
    for name in ("addprim_jump", "addprim_turn_left", "template_around_right"):
        phrase = re.search("“(.*)”", UNSEEN[name])[1]
        commands = {" ".join(row.source) for row in load_split(name, None)["train"]}
        assert {command for command in commands if phrase in command} <= {phrase}
    assert generator.UNSEEN.keys() <= set(generator.HELD_OUT)


TEST = {"test": {"rows": 8}}
SCORES = {"test_rows": 8, "test_exact_match": 0.75}
NONE_SEEN = SCORES | {"data_test_rows_in_training": 0}


@pytest.mark.parametrize(
    ("folder", "settings", "data", "scores", "said"),
    [
        ("run", {}, {}, {}, "1 example (mine.csv), counts. Nothing was held out"),
        ("run", {}, TEST, NONE_SEEN, "never saw any test example; it gets 6 of 8 test examples"),
        ("run", {}, TEST, SCORES | {"data_test_rows_in_training": 3}, "it saw 3 of the 8 test"),
        ("run", {}, TEST, SCORES, "does not say what it never saw; it gets 6 of 8"),
        ("run", {}, TEST, SCORES | {"test_tuning_exact_match": 1}, "right (a tenth of them serve"),
        ("run", {}, TEST, {}, "does not say what it never saw."),
        ("run/checkpoint-5", {}, TEST, NONE_SEEN, "never saw any test example."),
        ("run", {"model_name_or_path": "lab/t5"}, {}, {}, "(mine.csv) on top of lab/t5, counts"),
        ("run", {"task": "babyai/goto_local", "held_out": ["red key"]}, TEST, {}, "to a red key."),
        ("run/other", {}, {}, {}, "This model counts. It has no run record"),
    ],
)
def test_the_introduction_follows_the_record(folder, settings, data, scores, said, tmp_path):
    shutil.copytree(RELEASED / "chain", tmp_path / folder, ignore=shutil.ignore_patterns("run.*"))
    record = {
        "overrides": {},
        "settings": {"task": "own-data", "train_file": "mine.csv"} | settings,
    }
    record |= {"data": {"train": {"rows": 1}} | data, "scores": scores, "format_version": 1}
    (tmp_path / "run/run.json").write_text(json.dumps(record))
    assert said in introduction(open_model(tmp_path / folder, "cpu"), "counts")


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("fast-length", "jump twice and walk"),
        ("t5", "tap double then clap"),
        ("pointer", "tap double then clap"),
        ("gscan", "push a square while spinning"),
        ("sparse-goto_local", "go to the red ball"),
        ("tree-cogs", "Emma said that a hat rolled ."),
    ],
)
def test_capitals_and_punctuation_change_no_answer(name, plain):
    words, usual = plain.removesuffix(" .").split(), shown(name, plain)
    typed = [
        f"{' '.join(words).capitalize()}.",
        f"“{' '.join(words)}.”",
    ]
    if name == "tree-cogs":  # its outputs have commas, so it reads one, and tells of it
        said = shown(name, "Emma said, that a hat rolled.")
        assert "say ( agent = Emma , ccomp = roll ( theme = hat ) )" in said
    else:
        typed += [f"{plain.upper()}?!", f"{' '.join(words[:2])}, {' '.join(words[2:])} ."]
    for command in typed:
        assert shown(name, command).replace(command, plain, 1) == usual, command


def test_a_file_of_commands_is_read_as_if_typed(cgps, tmp_path):
    (path := tmp_path / "commands.txt").write_text("Jump twice.\n")
    assert cgps("predict", SHIPPED / "fast-length", "--input_file", path)[1] == "I_JUMP I_JUMP\n"


def test_one_action_is_singular_and_the_counters_have_a_key():
    assert "1 action for “jump”" in shown("fast-length", "jump")
    assert "2 actions for “Jump twice.”" in shown("fast-length", "Jump twice.")
    for name, command in (("paper-length", "jump"), ("gscan", "push a square")):
        assert all(
            f"{s['name']} : " in shown(name, command) for s in family(name).model.config.aux_streams
        )


def test_a_users_own_streams_get_no_meanings_of_ours():
    own = open_model(SHIPPED / "fast-length", "cpu")
    own.record.scores.pop("rules_train_exact_match", None)
    own.record.settings["task"] = "own-data"
    assert family("fast-length").meanings and not own.meanings


def test_a_misspelt_word_is_named_wherever_it_stands():
    words = ["walk", "to", "a", "green", "small", "cylinder", "while", "zigzagging"]
    for place, word in enumerate(words):
        typo = word + word[-1]
        said = refusal("gscan", " ".join([*words[:place], typo, *words[place + 1 :]]))
        assert f"the word {typo!r}" in said and f"Nearest known words: {word}," in said
    assert "only as a part of 'while zigzagging'" in refusal("gscan", "push a square zigzagging")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("walk to a big green circle", "walk to a green big circle"),
        ("cautiously push a square", "push a square cautiously"),
        ("walk a circle", "walk to a circle"),
        ("pull to red cylinder", "pull a red cylinder"),
    ],
)
def test_a_command_that_gscan_lacks_gets_the_nearest_and_the_pattern(typed, meant):
    assert f"nearest is {meant!r}. The pattern is" in refusal("gscan", typed)


@pytest.mark.parametrize(
    ("name", "command"), [("gscan", "push a square"), ("sparse-goto_local", "go to a red key")]
)
def test_a_scene_stays_until_another_is_asked_for(name, command):
    first, again, other = (page(name).show(command, scene) for scene in (1, 1, 2))
    assert first == again != other.replace("Scene 2", "Scene 1") and page(name).has_scenes


@pytest.mark.parametrize(
    ("size", "actions", "end"),
    [
        (1, "walk push", 3),
        (1, "walk push push push", 3),  # the circle is in the way
        (1, "walk pull pull pull", 0),  # and then the wall
        (3, "walk pull", 2),
        (3, "walk pull pull pull", 1),
        (1, "push", 1),  # nothing is under the walker
    ],
)
def test_a_thing_moves_by_gscans_rules(size, actions, end):
    things = {(2, 0): Thing("square", "red", size), (4, 0): Thing("circle", "red", 1)}
    poses, carries = world.replay(Situation(6, (1, 0), 0, things).grid(), actions.split())
    assert poses[-1].tolist() == [end, 0, 0]
    assert sum(carries) == (abs(end - 2) if "walk" in actions else 0)


def test_every_push_and_pull_of_a_demonstration_is_drawn():
    for seed, words in islice(enumerate(COMMANDS), 0, None, 5):
        example = generator.stage(words, seed)
        size = example.grid[gscan.target_cell(example)][2]
        handled = sum(action in ("push", "pull") for action in example.target)
        carries = world.replay(example.grid, example.target)[1]
        assert sum(carries) * (1 + (size >= world.LIGHTEST_HEAVY)) == handled, words


def test_a_pull_shows_its_start_its_end_and_the_objects_move():
    command = "pull a red small square while spinning"
    scene = view_walk(family("gscan").predictor, gscan.WORLD, command).view
    assert scene.ends == {"start": (0, 0), "end": (0, 3)} and scene.hauls == [((0, 5), (0, 3))]
    html = page("gscan").show(command, 1)
    assert html.count('id="haul"') == 1 and ">start<" in html and ">end<" in html
    assert html.count("▶") == 1 and "● circle" in html
    assert len(set(re.findall(r"font-size: ([\d.]+)px[^>]*>[●■▮]", html))) == 4


@pytest.mark.parametrize(("mission", "lacking"), [("go to the ball", "colour"), ("red", "type")])
def test_a_mission_with_no_goal_says_why_and_has_no_route(mission, lacking):
    said = shown("sparse-goto_local", mission)
    assert said.startswith("No goal found") and f"finds none for its {lacking}." in said
    assert ">end<" not in page("sparse-goto_local").show(mission, 1) and "route" not in said


def test_a_goal_that_the_scene_lacks_is_told_apart():
    assert shown("sparse-goto_local", "go to a red ball").startswith("The goal for")
    scenes = (shown("sparse-goto_local", "go to a red ball", scene) for scene in range(200, 210))
    assert any("nothing in this scene fits" in said for said in scenes)


def test_a_tree_model_shows_its_tree_its_warnings_and_its_new_words():
    said = shown("tree-cogs", "Emma saw the cat.")
    assert "[saw] -> see ( agent = X , theme = Y ) X: [Emma] -> Emma Y: [cat] -> * cat" in said
    assert "Writing nothing: the ." in said
    assert "Not in its training commands: roled" in shown("tree-cogs", "A hat roled.")
    html = page("tree-cogs").show("rolled <b> the the", 1)
    assert 'role="alert"' in html and "&lt;b&gt;" in html and "<b>" not in html
