import pytest

from modeling_cgps_aux import Example
from modeling_cgps_aux.induction.word_classes import find_word_classes
from modeling_cgps_aux.tasks.scan import load_split


def pairs(*lines):
    return [Example(*(side.split() for side in line.split(">"))) for line in lines]


@pytest.mark.parametrize("split", ["addprim_jump", "template_around_right"])
def test_scan_has_verbs_and_directions(split):
    classes = find_word_classes(load_split(split, None)["train"])
    verbs = {verb: f"I_{verb.upper()}" for verb in ("jump", "look", "run", "walk")}
    assert classes == [verbs, {"left": "I_TURN_LEFT", "right": "I_TURN_RIGHT"}]


def test_classes_are_closed_transitively():
    examples = pairs("a > A", "b > B", "b two > B B", "c two > C C", "d three > D D D")
    assert find_word_classes(examples) == [{"a": "A", "b": "B", "c": "C"}]


def test_words_that_swap_with_another_effect_stay_apart():
    assert find_word_classes(pairs("a > A", "b > B B")) == []
    assert find_word_classes(pairs("a > A", "b > B", "c > B")) == []


def test_several_words_may_change_at_once():
    examples = pairs("a x > X A", "b y > Y B", "a two y > Y A A", "b three x > X B B B")
    assert find_word_classes(examples) == [{"a": "A", "b": "B"}, {"x": "X", "y": "Y"}]
