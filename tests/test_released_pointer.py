"""A `pointer` that commit 750aa73 trained on raw text, whose tokenizer holds the rules of then."""

import json

import pytest
from support import ROOT
from transformers import AutoModel, AutoTokenizer

from modeling_cgps_aux import CGPSPipeline, train

FOLDER = ROOT / "tests/released/pointer_text"
RIGHT = {
    "Call Zoë O'Neil.": 'call(name="Zoë O\'Neil")',
    "Phone Ngozi's sister": 'call(name="Ngozi", who=sister)',
    "Wait 2.75 minutes, please.": "wait(for=2.75 + 1)",
    "Add up.": "wait(for=x+1)",  # with a token that takes a space away
    "Shout.": 'call(name="all !")',  # with one that adds a space
}


@pytest.fixture(scope="module")
def loaded():
    return AutoModel.from_pretrained(FOLDER), AutoTokenizer.from_pretrained(FOLDER)


def test_the_pipeline_gives_the_same_right_answers(loaded):
    model, tokenizer = loaded
    now = CGPSPipeline(model=model, tokenizer=tokenizer)(list(RIGHT))
    then = json.loads((FOLDER / "answers.json").read_text("utf-8"))
    assert [record["text"] for record in now] == list(RIGHT.values())
    for record, before in zip(now, then, strict=True):
        assert record["text"] == before["text"]
        assert record["confidence"] == pytest.approx(before["confidence"], abs=1e-3)
        assert record["prediction"] == [t for t in before["prediction"] if t not in ("⁀", "␣")]


def test_no_spacing_token_is_shown(cgps):
    _, out, _ = cgps("predict", FOLDER, "Add up.", "Shout.", "--format", "aligned")
    assert "x  +  1" in out and "all  !" in out


def test_it_keeps_its_rules_when_it_is_trained_further(tmp_path):
    rows = [{"source": "Ring Omar.", "target": 'call(name="Omar")'}]
    run = train(train_dataset=rows, model_name_or_path=FOLDER, max_steps=1, output_dir=tmp_path)
    records = CGPSPipeline(model=run.model, tokenizer=run.tokenizer)(list(RIGHT))
    assert [record["text"] for record in records] == list(RIGHT.values())


def test_the_plain_route_gives_the_same_right_answers(loaded):
    model, tokenizer = loaded
    ids = model.generate(**tokenizer(list(RIGHT), padding=True, return_tensors="pt"))
    assert tokenizer.batch_decode(ids, skip_special_tokens=True) == list(RIGHT.values())
