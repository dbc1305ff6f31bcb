import runpy

import pytest
from support import ROOT, tiny_model, tiny_tokenizer
from transformers import AutoTokenizer

from modeling_cgps_aux import CGPSConfig, Example, InputError, build_tokenizer
from modeling_cgps_aux.data.tokenization import id_ranges
from modeling_cgps_aux.models.processing import WordProcessor

PAIRS = [Example(["Emma", "emma", "ate", "."], ["eat", "Emma", "turn left"])]


def test_ids_run_from_target_words_through_shared_ones_to_source_words():
    words = build_tokenizer(PAIRS).convert_ids_to_tokens(list(range(9)))
    assert words == ["<pad>", "<unk>", "</s>", "eat", "turn left", "Emma", ".", "ate", "emma"]
    assert id_ranges(PAIRS) == {"vocab_size": 9, "target_vocab_size": 6, "first_source_id": 5}


def test_auto_tokenizer_loads_it_fast_and_case_sensitive(tmp_path):
    build_tokenizer(PAIRS).save_pretrained(tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    assert tokenizer.is_fast
    assert dict(tokenizer("emma  Emma EMMA")) == {
        "input_ids": [8, 5, 1, 2],
        "attention_mask": [1] * 4,
    }
    assert tokenizer.decode([5, 7, 6, 2, 0], skip_special_tokens=True) == "Emma ate ."


def test_a_reserved_token_in_the_data_is_refused():
    with pytest.raises(InputError, match="'</s>', a reserved token"):
        build_tokenizer([{"source": "a </s>", "target": "A"}])


def test_a_word_is_respelled_only_to_its_one_match():
    reader = WordProcessor(build_tokenizer(PAIRS), CGPSConfig(**id_ranges(PAIRS)))
    assert reader.encode("Emma  ATE") == [5, 7, 2]
    with pytest.raises(InputError, match=r"'EMMA'.*Emma, emma"):
        reader.encode("EMMA")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("jmup twice", "'jmup'.*words: jump"),
        ("I_JUMP", "'I_JUMP'.*words: jump"),
        ("jump </s>", "'</s>'"),
        (" \t", "empty"),
        ("jump " * 2000, "2000 words"),
    ],
)
def test_unreadable_commands(command, message):
    with pytest.raises(InputError, match=message):
        WordProcessor(tiny_tokenizer(), tiny_model().config).encode(command)


def test_the_script_builds_shows_and_saves(tmp_path, capsys):
    script = runpy.run_path(str(ROOT / "tokenization/build_tokenizer.py"))
    assert script["run"](["--output_dir", str(tmp_path), "--text", "jump twice"]) == 0
    ids = AutoTokenizer.from_pretrained(tmp_path)("jump twice").input_ids
    shown = capsys.readouterr().out
    assert f"jump twice -> {ids}" in shown
    assert [str(ids[0]), "jump", "commands"] in [line.split() for line in shown.splitlines()]
