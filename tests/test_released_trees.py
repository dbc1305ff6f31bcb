"""Tree models that commit 750aa73 trained still open, and give the same answers.

`tree` keeps its words in order. `tree_encoder` has a tiny random BERT, takes words in any order,
and has a tally.
"""

import dataclasses
import json

import pytest
from support import ROOT

from modeling_cgps_aux import CGPSPipeline
from modeling_cgps_aux.runs.loading import find_record, load_checkpoint

RELEASED = ROOT / "tests/released"
NAMES = ["tree", "tree_encoder"]


@pytest.mark.parametrize("name", NAMES)
def test_a_released_tree_gives_the_same_answers(name):
    then = json.loads((RELEASED / name / "answers.json").read_text())["records"]
    model, tokenizer = load_checkpoint(RELEASED / name)
    now = CGPSPipeline(model=model, tokenizer=tokenizer)([record["source"] for record in then])
    for key in ("text", "prediction", "aux"):
        assert [record[key] for record in now] == [record[key] for record in then]


@pytest.mark.parametrize("name", NAMES)
def test_its_record_is_read_whole(name):
    written = json.loads((RELEASED / name / "run.json").read_text())
    assert dataclasses.asdict(find_record(RELEASED / name)).items() >= written.items()
