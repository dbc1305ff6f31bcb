"""A tokenizer that keeps unseen words, and its processor."""

import pytest
from transformers import AutoTokenizer

from modeling_cgps_aux import CGPSConfig
from modeling_cgps_aux.data.tokenization import build_open_tokenizer, build_tokenizer, id_ranges
from modeling_cgps_aux.models.processing import OpenProcessor, OpenVocabulary, processor_for

ROWS = [
    {"source": "call a friend", "target": "CALL friend"},
    {"source": ["go", "while spinning"], "target": "GO"},
]


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    build_open_tokenizer(ROWS).save_pretrained(folder := tmp_path_factory.mktemp("open"))
    return AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize(
    "words", [["call", "Zoë", "aa", "a"], ["小明", "<0x41>", "3.5"], ["go", "while spinning"]]
)
def test_any_word_comes_back_and_the_model_reads_it_as_the_tokenizer_does(tokenizer, words):
    ids = tokenizer(text := " ".join(words)).input_ids
    assert tokenizer.batch_decode([[0, *ids, 0]], skip_special_tokens=True) == [text]
    vocabulary = OpenVocabulary(tokenizer.convert_ids_to_tokens(range(len(tokenizer))))
    assert vocabulary.words([0, *ids, 0]) == words and vocabulary.ids(words) == ids[:-1]
    processor = processor_for(tokenizer)
    assert isinstance(processor, OpenProcessor)
    assert (processor.split(text), processor.encode(text)) == (words, ids)
    assert processor.text(words) == text


def test_known_words_keep_the_ids_of_the_closed_tokenizer(tokenizer):
    assert tokenizer("call a friend").input_ids == build_tokenizer(ROWS)("call a friend").input_ids


def test_pointers_count_words(tokenizer):
    streams = [{"name": "word", "size": 9, "kind": "pointer"}]
    processor = processor_for(tokenizer, CGPSConfig(**id_ranges(ROWS), aux_streams=streams))
    assert list(processor.words) == ["a", "call", "friend", "go", "while spinning"]
    row = processor.encode_pair(["Bo", "call"], ["CALL", "Bo"], {"word": [1, 0]})
    assert row["aux_labels"] == {"word": [1, 0, 0, 0]}
    decoded = processor.decode("Bo call", row["labels"][:-1], row["aux_labels"])
    assert decoded == (["CALL", "Bo"], {"word": [1, 0]})
