"""Runs on text as people write it."""

import json

import pytest
from transformers import AutoModel, AutoTokenizer, pipeline

from modeling_cgps_aux import train
from modeling_cgps_aux.cli import main
from modeling_cgps_aux.runs.planning import make_plan

PLACES = ("kitchen", "hall", "garden")
PAIRS = {
    **{f"Go to the {place}.": f"go({place});" for place in PLACES},
    **{f"Wait, then go to the {place}!": f"wait(); go({place});" for place in PLACES},
}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("written") / "pairs.tsv"
    path.write_text("".join(f"{a}\t{b}\n" for a, b in {"source": "target", **PAIRS}.items()))
    return str(path)


@pytest.fixture(scope="module")
def folder(file, tmp_path_factory):
    settings = {"preset": "cogs", "split_punctuation": True, "max_steps": 80, "warmup_steps": 5}
    run = train(train_file=file, **settings, output_dir=str(tmp_path_factory.mktemp("run")))
    return str(run.output_dir)


def test_every_route_reads_and_writes_text_as_the_pairs_have_it(file, folder, capsys, tmp_path):
    sources, targets = list(PAIRS), list(PAIRS.values())
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder)
    ids = model.generate(**tokenizer(sources, padding=True, return_tensors="pt"))
    assert tokenizer.batch_decode(ids, skip_special_tokens=True) == targets
    found = pipeline("cgps", folder, trust_remote_code=True)(sources)
    assert [row["generated_text"] for row in found] == targets
    capsys.readouterr()
    assert main(["predict", folder, "--input_file", file]) == 0
    assert capsys.readouterr().out.splitlines() == targets
    assert main(["evaluate", folder, "--test_file", file]) == 0
    assert json.loads(capsys.readouterr().out)["test_exact_match"] == 1
    assert main(["label", "--train_file", file, "Go to the hall."]) == 0
    assert "go to the hall ." in capsys.readouterr().out


def test_a_checkpoint_splits_the_rows_that_it_is_trained_further_on(folder):
    rows = [{"source": "Walk to the hall.", "target": "go(hall);"}]
    plan = make_plan({"model_name_or_path": folder, "train_dataset": rows})
    assert plan.splits["train"][0].source == ["walk", "to", "the", "hall", "."]
    assert plan.tokenizer.tokenize("Go, Go! Walk.")[-2:] == ["walk", "."]


@pytest.mark.parametrize(
    ("settings", "is_split"),
    [
        ({}, True),
        ({"preset": "pointer"}, True),
        ({"split_punctuation": False}, False),
        ({"preset": "cogs"}, False),
        ({"preset": "paper"}, False),
    ],
)
def test_released_presets_do_not_split(file, settings, is_split):
    plan = make_plan({"train_file": file, **settings})
    assert (plan.splits["train"][0].source[-1] == ".") == is_split
    assert plan.settings.split_punctuation == is_split
