import random

import pytest

from modeling_cgps_aux import Example
from modeling_cgps_aux.data.files import read_pairs
from modeling_cgps_aux.data.streams import label
from modeling_cgps_aux.data.tables import Columns
from modeling_cgps_aux.induction import induce_rules
from modeling_cgps_aux.tasks.languages import Language, corrupted, nested, unlabelled
from modeling_cgps_aux.tasks.scan import STREAM_SETS, all_pairs, load_split


@pytest.fixture(scope="module")
def scan_rules():
    return induce_rules(load_split("addprim_jump", None)["train"])


@pytest.mark.parametrize("name", STREAM_SETS)
def test_scans_streams_are_found_with_no_grammar(name, scan_rules):
    hard = ["jump around left", "jump and jump", "turn opposite left twice after jump around right"]
    rows = [row for i, row in enumerate(all_pairs()) if i % 20 == 0 or " ".join(row.source) in hard]
    assert label(rows, scan_rules.stream_sets[name]) == label(rows, STREAM_SETS[name])


def test_the_report_says_which_word_sets_which_count_and_order(scan_rules):
    lines = {line.strip() for line in str(scan_rules).splitlines()}
    assert {"thrice -> 3 times", "#1 after #2 -> #2 #1", "<A> opposite <B> -> <B> <B> <A>"} <= lines
    assert scan_rules.counts == {"twice": 2, "thrice": 3}


@pytest.mark.parametrize("seed", [0, 1, 5, 6, 10, 11])
def test_other_languages_with_some_outputs_corrupted(seed):
    language = Language.draw(seed, most_clauses=2 + seed % 3, conjunctions=1 + seed // 6)
    gold = language.sample(1000)
    noisy = corrupted(gold, 0.02)
    labeller = induce_rules(noisy).stream_sets["counters"]
    expected = [g.aux if g.target == n.target else {} for g, n in zip(gold, noisy, strict=True)]
    assert [row.aux for row in label(noisy, labeller)] == expected
    unseen = language.sample(100, seed=1)
    assert label(unlabelled(unseen), labeller) == unseen


def test_a_language_with_no_conjunction_or_no_short_command():
    rows = Language.draw(1, most_clauses=1).sample(500)
    assert label(rows, induce_rules(unlabelled(rows)).stream_sets["counters"]) == rows
    rows = [row for row in Language.draw(2).sample(1000) if 1 in row.aux["clause"]]
    assert label(rows, induce_rules(unlabelled(rows)).stream_sets["counters"]) == rows


@pytest.mark.parametrize("step", [1, -1], ids=["copying", "reversing"])
def test_nothing_is_found_in_copying_or_reversing(step):
    rng = random.Random(0)
    commands = [rng.choices("abcdefgh", k=rng.randint(1, 8)) for _ in range(1000)]
    assert induce_rules([Example(command, command[::step]) for command in commands]) is None


def test_nothing_is_found_in_nested_repeats():
    assert induce_rules(nested(Language.draw(0), 300)) is None


def test_nothing_is_found_in_cogs(data_dir):
    assert induce_rules(read_pairs(data_dir / "cogs/dev.tsv.gz", Columns())[:1000]) is None


def test_fourteen_pairs_of_colors_are_enough(data_dir):
    rules = induce_rules(read_pairs(data_dir / "colors/train.txt"))
    assert all(map(rules.explain, read_pairs(data_dir / "colors/test.txt")))
