"""gSCAN's generator, planner, labels and reader, held to examples from the official generator."""

import gzip
import json
import zipfile
from collections import Counter
from itertools import islice, product

import numpy as np
import pytest

from modeling_cgps_aux import Example, InputError
from modeling_cgps_aux.tasks import gscan
from modeling_cgps_aux.tasks.gscan import TASKS, dataset_file, generator
from modeling_cgps_aux.tasks.gscan.generator import HELD_OUT, rules_met
from modeling_cgps_aux.tasks.gscan.world import (
    COLOURS,
    COMMANDS,
    SHAPES,
    Thing,
    demonstrate,
    find_target,
    parse,
)

L, R = "turn left", "turn right"


def as_entry(example):
    """An example in the form of the official file."""

    def position(x, y):
        return {"row": str(y), "column": str(x)}

    grid, ((x, y),) = example.grid, np.argwhere(example.grid[..., 3])
    placed = [
        {
            "position": position(*cell),
            "object": {"shape": SHAPES[shape - 1], "color": COLOURS[paint - 1], "size": str(size)},
        }
        for cell in np.argwhere(grid[..., 0])
        for shape, paint, size, _ in [grid[tuple(cell)]]
    ]
    situation = {"grid_size": 6, "agent_position": position(x, y), "agent_direction": 0}
    return {
        "command": ",".join(example.source),
        "situation": situation | {"placed_objects": dict(enumerate(placed))},
        "target_commands": ",".join(example.target),
    }


def as_file(drawn):
    examples = {key: list(map(as_entry, rows)) for key, rows in drawn.items()}
    return json.dumps({"grid_size": 6, "examples": examples | {"unused": []}}, indent=4)


def keys(drawn):
    return {name: [row.key for row in rows] for name, rows in drawn.items()}


def rules_of(example):
    x, y = gscan.target_cell(example)
    shape, colour, size, _ = example.grid[x, y]
    offset = (x, y) - np.argwhere(example.grid[..., 3])[0]
    target = Thing(SHAPES[shape - 1], COLOURS[colour - 1], size)
    return rules_met(parse(example.source), target, offset)


@pytest.fixture(scope="module")
def small():
    return gscan.load(None, train_size=12, test_size=5, few_shot=1)


def test_the_planner_gives_every_official_target_and_action(gscan_sample):
    examples = json.loads(gzip.decompress(gscan_sample.read_bytes()))["examples"]
    entries = [entry for split in examples.values() for entry in split]
    assert len(entries) == 3000
    for entry in entries:
        command = parse(entry["command"].split(","))
        situation = dataset_file.read_situation(entry["situation"])
        position = entry["situation"]["target_object"]["position"]
        assert find_target(command, situation) == (int(position["column"]), int(position["row"]))
        assert ",".join(demonstrate(command, situation)) == entry["target_commands"]


def test_the_rules_sort_the_official_examples_as_the_file_does(gscan_sample):
    for key, rows in gscan.read(gscan_sample).items():
        expected = {(key,): 200} if key in HELD_OUT else {(): 200}
        if key == "train":
            expected = {(): 1199, ("adverb_1",): 1}
        assert Counter(map(rules_of, rows)) == expected


def test_the_generators_weights_give_the_official_sizes():
    totals = Counter()
    weights = {offset: generator._offset_weight(*offset) for offset in generator.OFFSETS}
    south_west = sum(weight for (x, y), weight in weights.items() if x < 0 < y)
    layouts = {(-1, 1): south_west, (1, 1): sum(weights.values()) - south_west}
    for (command, target), (offset, count) in product(generator.PAIRINGS, layouts.items()):
        totals[rules_met(command, target, offset)] += count
    sizes = [round(totals[rules]) for rules in [(), *((name,) for name in HELD_OUT)]]
    assert sizes == [412_942, 18_718, 37_436, 88_642, 16_808, 11_460, 112_881, 38_582]


def test_generated_examples_look_like_official_ones(gscan_sample):
    def profile(rows):
        return [
            np.mean([len(row.target) for row in rows]),
            np.mean([row.grid[..., 0].astype(bool).sum() for row in rows]),
            np.mean([row.grid[..., 2].sum() for row in rows]),
            np.mean([row.target.count("walk") for row in rows]),
        ]

    official, ours = gscan.read(gscan_sample)["train"], list(islice(generator.examples("0"), 3000))
    assert profile(ours) == pytest.approx(profile(official), rel=0.06)


@pytest.mark.parametrize("k", [0, 7])
def test_nothing_held_out_reaches_training_but_k_examples(k):
    drawn = gscan.load(None, train_size=1000, test_size=30, few_shot=k)
    assert Counter(map(rules_of, drawn["train"])) == +Counter({(): 1000, ("adverb_1",): k})
    seen = {(row.pair, gscan.target_cell(row)) for row in drawn["train"]}
    for name in ("test", *HELD_OUT):
        assert Counter(map(rules_of, drawn[name])) == {(name,) * (name != "test"): 30}
        assert not seen & {(row.pair, gscan.target_cell(row)) for row in drawn[name]}
    assert {row.case for row in drawn["adverb_2"] if "pull" in row.target} == {"pull"}
    assert len(COMMANDS) == 675


@pytest.mark.parametrize(
    ("adverb", "actions", "seq1", "seq2"),
    [
        ("cautiously", [L, R, R, L, "walk"] * 3, "222221111100000", [15, 14, 13, 12, 11] * 3),
        ("while spinning", [L, L, L, L, "walk"] * 3, "222221111100000", [8, 7, 6, 5, 4] * 3),
        ("hesitantly", [L] + ["walk", "stay"] * 7, "666554433221100", [2] + [1, 0] * 7),
    ],
)
def test_table_10_of_the_paper(adverb, actions, seq1, seq2):
    example = Example(["walk", "to", "a", "red", "small", "circle", adverb], actions)
    assert gscan.paper_sequences(example) == {"seq1": list(map(int, seq1)), "seq2": seq2}


def test_both_sets_of_streams_count_pushes_apart():
    actions = [L, L, "walk", R, "walk", "push", "push"]
    example = Example(["push", "a", "circle"], actions)
    assert gscan.paper_sequences(example)["seq1"] == [1, 1, 1, 0, 0, 11, 10]
    assert gscan.segments(example) == {
        "move": ["walk"] * 5 + ["push"] * 2,
        "turn": ["back"] * 3 + ["right"] * 2 + ["none"] * 2,
        "repeats": [0, 0, 0, 0, 0, 1, 0],
        "steps": [2, 1, 0, 1, 0, 0, 0],
    }


def test_the_marked_control_marks_the_target_alone():
    (row,) = TASKS["gscan/marked"].load(None, train_size=1, test_size=1, few_shot=0)["train"]
    assert np.argwhere(row.grid[..., 3]).tolist() == [list(gscan.target_cell(row))]
    assert row.grid.shape == (6, 6, 5)


def zipped(path, text):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("compositional_splits/dataset.txt", text)
        archive.writestr("__MACOSX/compositional_splits/._dataset.txt", "")


@pytest.mark.parametrize(
    "save",
    [
        lambda path, text: path.write_text(text),
        lambda path, text: path.write_text(json.dumps(json.loads(text), separators=(",", ":"))),
        lambda path, text: path.write_text(text, encoding="utf-8-sig", newline="\r\n"),
        lambda path, text: path.write_text(text, encoding="utf-16"),
        lambda path, text: path.write_bytes(gzip.compress(text.encode())),
        zipped,
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(save, small, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset_file, "CHUNK", 999)
    save(path := tmp_path / "dataset.txt", as_file(small))
    assert keys(gscan.read(path)) == keys(small)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "not valid JSON.*premature EOF"),
        (lambda text: text + "}", "trailing garbage"),
        (lambda text: "", "not valid JSON"),
        (lambda text: '{"examples": {"train": null, "test": []}}', "train is not a list"),
        (lambda text: '{"a": ' + "9" * 5000 + "}", "not valid JSON"),
        (lambda text: '{"a": ' + "[" * 3000 + "}", "not valid JSON"),
        (lambda text: "{}", "no examples"),
        (lambda text: text.replace('"command"', '"x"'), "example 1 of train has no 'command'"),
        (lambda text: text.replace('"circle"', '"star"'), "Unknown shape 'star'"),
        (lambda text: text.replace('"row": "5"', '"row": "6"'), "row 6, .* is off the grid"),
        (lambda text: text.replace('"row": "5"', '"row": []'), "not in gSCAN's form"),
        (lambda text: text.replace(",a,", ",\\u0007,"), "not text"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(damage, message, small, tmp_path):
    (path := tmp_path / "dataset.txt").write_text(damage(as_file(small)))
    with pytest.raises(InputError, match=f"dataset.txt.*{message}"):
        gscan.read(path)


def test_a_large_file_is_read_once_until_it_changes(small, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset_file, "CACHED_FROM", 0)
    (path := tmp_path / "dataset.txt").write_text(as_file(small))
    gscan.read(path)
    with monkeypatch.context() as patch:
        patch.setattr(dataset_file, "_gist", None)
        assert keys(gscan.read(path)) == keys(small)
    path.write_text(as_file({"test": small["test"]}))
    assert list(gscan.read(path)) == ["test"]


@pytest.mark.parametrize("k", [0, 1, 4])
def test_an_official_file_gives_the_splits_and_its_examples_move_to_make_k(k, small, tmp_path):
    (tmp_path / "gscan").mkdir()
    renamed = {"dev" if name == "validation" else name: rows for name, rows in small.items()}
    zipped(tmp_path / "gscan/compositional_splits.zip", as_file(renamed))
    loaded = keys(drawn := gscan.load(tmp_path, few_shot=k))
    assert sum("cautiously" in row.source for row in drawn["train"]) == k
    assert len(loaded["adverb_1"]) == 5 - max(k - 1, 0)
    assert not set(loaded["train"]) & set(loaded["adverb_1"])
    assert loaded["validation"] == keys(small)["validation"]
    with pytest.raises(InputError, match="the file has 6"):
        gscan.load(tmp_path, few_shot=7)


def test_for_any_command_the_streams_spell_the_walk_to_the_thing_that_it_names():
    quarter_turns = {"none": [], "right": [R], "back": [L, L], "left": [L]}
    for seed, (words, command) in enumerate(COMMANDS.items()):
        example = generator.stage(words, seed)
        streams = gscan.segments(example)
        ends = [frame for frame in zip(*streams.values(), strict=True) if frame[-1] == 0]
        plain = [action for move, turn, *_ in ends for action in (*quarter_turns[turn], move)]
        x, y, _ = gscan.WORLD.route(example.grid, plain)[-1]
        assert (x, y) == gscan.target_cell(example)
        assert SHAPES[example.grid[x, y, 0] - 1] == command.shape
        assert command.colour in ("", COLOURS[example.grid[x, y, 1] - 1])
