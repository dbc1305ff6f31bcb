"""Fine-tuned models that commit 750aa73 stored open whole, and give the same right answers."""

import json
import runpy

import pytest
from support import ROOT
from transformers import AutoModelForSeq2SeqLM

STORED = ROOT / "tests/released/pretrained"
WRITER = runpy.run_path(str(STORED / "write.py"))


@pytest.mark.filterwarnings("ignore:This batch teaches nothing")
@pytest.mark.parametrize("name", WRITER["RUNS"])
def test_a_stored_model_gives_the_same_logits_and_answers(name, cgps):
    _, loading = AutoModelForSeq2SeqLM.from_pretrained(STORED / name, output_loading_info=True)
    assert not any(loading.values())
    then = json.loads((STORED / name / "answers.json").read_text())
    now = WRITER["answers"](STORED / name)
    assert now["logits"] == pytest.approx(then["logits"], abs=1e-3)
    assert [record["text"] for record in now["records"]] == list(WRITER["PAIRS"].values())
    for new, old in zip(now["records"], then["records"], strict=True):
        assert (new["aux"], new["confidence"]) == (
            old["aux"],
            pytest.approx(old["confidence"], abs=1e-3),
        )
    assert cgps("predict", STORED / name, "clap twice")[:2] == (0, "C C\n")
