from collections import Counter

import datasets
import pytest

from modeling_cgps_aux import Example, InputError, load_dataset
from modeling_cgps_aux.data.files import read_scan_lines
from modeling_cgps_aux.tasks import scan
from modeling_cgps_aux.tasks.scan import (
    ALL_PAIRS,
    PAIR_FILES,
    RULES,
    all_pairs,
    counters,
    load_split,
    paper_sequences,
    route,
    segments,
)

SHORT = {"TL": "I_TURN_LEFT", "TR": "I_TURN_RIGHT", "JP": "I_JUMP", "WK": "I_WALK"}
EIGHT = [7, 6, 5, 4, 3, 2, 1, 0]
# Jiang & Bansal (2021): the four rows of Table 1, then the three of Table 9.
PAPER_ROWS = [
    ("jump opposite left twice", "TL TL JP " * 2, [1, 1, 1, 0, 0, 0], [2, 1, 0] * 2),
    ("jump around left thrice", "TL JP " * 12, [2] * 8 + [1] * 8 + [0] * 8, EIGHT * 3),
    ("jump opposite left thrice", "TL TL JP " * 3, [2, 2, 2, 1, 1, 1, 0, 0, 0], [2, 1, 0] * 3),
    ("jump around left twice", "TL JP " * 8, [1] * 8 + [0] * 8, EIGHT * 2),
    (
        "jump opposite left twice and walk right thrice",
        "TL TL JP " * 2 + "TR WK " * 3,
        [1, 1, 1, 0, 0, 0, 5, 5, 4, 4, 3, 3],
        [2, 1, 0, 2, 1, 0, 9, 8, 9, 8, 9, 8],
    ),
    (
        "walk right twice after jump opposite left thrice",
        "TL TL JP " * 3 + "TR WK " * 2,
        [5, 5, 5, 4, 4, 4, 3, 3, 3, 1, 1, 0, 0],
        [10, 9, 8, 10, 9, 8, 10, 9, 8, 1, 0, 1, 0],
    ),
    (
        "jump around left after walk right twice",
        "TR WK " * 2 + "TL JP " * 4,
        [4, 4, 3, 3] + [0] * 8,
        [9, 8, 9, 8, *EIGHT],
    ),
]


def multiset(examples):
    return Counter((tuple(example.source), tuple(example.target)) for example in examples)


@pytest.mark.parametrize(("command", "actions", "seq1", "seq2"), PAPER_ROWS)
def test_labeller_gives_the_papers_tables(command, actions, seq1, seq2):
    target = [SHORT[action] for action in actions.split()]
    assert scan.interpret(command.split()) == target
    assert paper_sequences(Example(command.split(), target)) == {"seq1": seq1, "seq2": seq2}


def test_counters_tell_the_steps_of_a_command_apart():
    pairs = all_pairs()
    assert len(multiset(pairs)) == len(pairs) == 20_910
    for pair in pairs[::7]:
        assert len(set(zip(*counters(pair).values(), strict=True))) == len(pair.target)


@pytest.mark.parametrize(
    "command",
    ["", "turn", "twice", "jump and", "jump around", "left jump", "walk and run and look"],
)
def test_grammar_refuses_what_is_not_scan(command):
    with pytest.raises(InputError, match="not a clause of SCAN"):
        scan.parse(command.split())


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("length", (16_990, 3_920)),
        ("addprim_jump", (14_670, 7_706)),
        ("addprim_turn_left", (21_890, 1_208)),
        ("template_around_right", (15_225, 4_476)),
    ],
)
def test_rule_made_splits_need_no_files(name, sizes):
    splits = load_split(name, None)
    assert (len(splits["train"]), len(splits["test"])) == sizes
    assert not multiset(splits["train"]) & multiset(splits["test"])


def test_grammar_equals_the_official_pairs(data_dir):
    assert multiset(all_pairs()) == multiset(read_scan_lines(ALL_PAIRS.locate(data_dir)))


@pytest.mark.parametrize("name", RULES)
def test_rule_made_splits_equal_the_official_files(name, data_dir):
    assert all(file.locate(data_dir) for file in PAIR_FILES[name].values())
    assert load_split(name, data_dir) == load_split(name, None)


@pytest.mark.parametrize("name", ["mcd1", "mcd2", "mcd3"])
def test_mcd_splits(name, data_dir):
    splits = load_split(name, data_dir)
    assert [len(rows) for rows in splits.values()] == [8_365, 1_046, 1_045]
    assert len(multiset(row for rows in splits.values() for row in rows)) == 10_456


def test_splits_are_datasets_with_stream_columns():
    splits = load_dataset("scan/length", stream_set="counters")
    assert isinstance(splits, datasets.DatasetDict)
    assert splits["test"].column_names == [
        "source",
        "target",
        "aux_clause",
        "aux_repeats",
        "aux_steps",
    ]
    example = Example.from_row(splits["test"][7])
    assert example.aux == counters(example)


def test_both_stream_sets_give_the_same_segments_and_the_route_closes():
    command = ["walk", "around", "right", "after", "jump", "twice"]
    example = Example(command, scan.interpret(command))
    expected = [(1, 1), (1, 0)] + [(0, 0)] * 8
    assert segments(counters(example)) == segments(paper_sequences(example)) == expected
    poses = route(example.target)
    assert poses[2] == poses[-1] == (0, -2, 0)
    assert poses[4] == (1, -2, 1)
