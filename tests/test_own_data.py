import json

import numpy as np
import pytest
from datasets import Dataset
from support import TINY, TINY_FLAGS, TINY_TASK, tiny_splits

from modeling_cgps_aux import Example, InputError, train
from modeling_cgps_aux.data.files import read_pairs, write_pairs
from modeling_cgps_aux.data.streams import label
from modeling_cgps_aux.evaluation.views import explain
from modeling_cgps_aux.models.prediction import Predictor
from modeling_cgps_aux.runs.loading import load_checkpoint
from modeling_cgps_aux.runs.planning import make_plan
from modeling_cgps_aux.tasks.scan import counters

TAGS = {"once": ["last"], "twice": ["more", "last"], "thrice": ["many", "more", "last"]}
DRUMS = [
    Example([sound, word], [sound.upper()] * len(tags), {"left": tags})
    for sound in ("tap", "clap", "stomp")
    for word, tags in TAGS.items()
]


@pytest.fixture
def files(tmp_path):
    for name, rows in tiny_splits().items():
        write_pairs(tmp_path / f"{name}.csv", rows)
    return {f"{name}_file": tmp_path / f"{name}.csv" for name in tiny_splits()}


def test_a_plain_file_gets_induced_streams_from_its_training_pairs_alone(files):
    plan = make_plan(files | {"preset": "fast"})
    assert plan.splits["train"] == label(tiny_splits()["train"], counters)
    assert not any(row.aux for row in plan.splits["test"])
    assert list(make_plan(files | {"preset": "paper"}).config.stream_values) == ["seq1", "seq2"]
    assert make_plan(files | {"preset": "paper", "train_fraction": 0.01}).data.induced is None


def test_a_run_on_files_reports_on_the_data_and_shares_no_path(files, cgps, tmp_path):
    leaked, strange = tiny_splits()["train"][:2], Example(["dax", "twice"], ["I_DAX"] * 2)
    write_pairs(files["test_file"], [*leaked, strange, *tiny_splits()["test"]])
    flags = [word for name, path in files.items() for word in (f"--{name}", path)]
    flags += ["--preset", "fast"]
    folder = tmp_path / "run"
    status, out, err = cgps("train", *flags, "--max_steps", 2, "--output_dir", folder, *TINY_FLAGS)
    assert status == 0 and "fast on train.csv" in out and "1 with an unknown word" in out
    assert "explain 160 of 160" in err and "twice -> 2 times" in err
    assert "2 of 26 test rows also occur in training" in err and "training (dax)" in err
    scores = json.loads((folder / "all_results.json").read_text())
    assert (scores["data_test_rows_in_training"], scores["data_test_unseen_words"]) == (2, 1)
    assert scores["rules_test_exact_match"] == 25 / 26
    card = (folder / "README.md").read_text()
    assert "--train_file train.csv" in card and "twice -> 2 times" in card
    assert str(tmp_path) not in card + (folder / "run.json").read_text()

    assert "--test_file" in cgps("evaluate", folder)[2]
    again = json.loads(cgps("evaluate", folder, "--test_file", files["test_file"])[1])
    assert again == {name: scores[name] for name in again}


def test_string_streams_train_predict_and_can_be_followed(tmp_path):
    rows = Dataset.from_list([example.to_row() for example in DRUMS])
    result = train(
        train_dataset=rows.select(range(8)),
        test_dataset=rows.select([8]),
        max_steps=200,
        output_dir=tmp_path,
    )
    assert result.scores["test_exact_match"] == result.scores["test_aux_left_exact_match"] == 1
    predictor = Predictor(*load_checkpoint(tmp_path))
    assert explain(predictor, "stomp thrice").prediction.aux == {"left": TAGS["thrice"]}
    (edited,) = predictor.stream(["tap once"], follow={"left": ["more"]})
    assert edited.aux["left"][0] == "more" and len(edited.tokens) > 1


def countdown(example):
    return {"n": np.arange(len(example.target))[::-1]} if "tap" in example.source else None


@pytest.mark.parametrize("labeller", [countdown, "test_own_data:countdown"])
def test_a_function_labels_some_rows(labeller):
    plan = make_plan({"train_dataset": DRUMS, "labeller": labeller})
    assert [row.aux for row in plan.splits["train"][2:4]] == [{"n": [2, 1, 0]}, {}]
    assert plan.settings["labeller"] == "test_own_data:countdown"


def test_a_dataset_name_goes_through_datasets(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "datasets")
    (folder := tmp_path / "drums").mkdir()
    write_pairs(folder / "train.jsonl", DRUMS[:8])
    write_pairs(folder / "test.jsonl", DRUMS[8:])
    assert make_plan({"dataset_name": folder}).splits == {"train": DRUMS[:8], "test": DRUMS[8:]}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": "scan/length"}, "either train_dataset or task"),
        ({"train_file": "a.csv"}, "either train_file or train_dataset"),
        ({"aux": "task"}, "needs a task with a labeller"),
        ({"aux": "columns", "labeller": countdown}, "would go unused"),
        ({"stream_set": "counters"}, "no set of streams 'counters'"),
        ({"aux": "none", "streams": ["left"]}, "Unknown stream 'left'"),
        ({"aux": "guess"}, "'guess'.*induce"),
        ({"labeller": lambda example: [0]}, "must map names to lists"),
        ({"labeller": lambda example: {"n": [0.5]}}, "whole numbers or texts"),
        ({"labeller": lambda example: {"n": [0]}}, "'n' has 1 values, but 'tap twice' has 2"),
        ({"train_dataset": [("a", "A")], "aux": "columns"}, "has none"),
        (
            {"train_dataset": [(f"a{i}", f"b{i}") for i in range(5001)], "preset": "fast"},
            "limit is 10,000",
        ),
        ({"train_dataset": "a.csv"}, "not a str"),
        ({"test_file": "nowhere.csv"}, "nowhere.csv"),
    ],
)
def test_bad_data_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        make_plan({"train_dataset": DRUMS, **TINY} | settings)


def test_label_writes_a_file_back_with_its_induced_streams(files, cgps, tmp_path):
    path = tmp_path / "labelled.csv"
    status, out, _ = cgps("label", "--train_file", files["train_file"], "--output_file", path)
    assert status == 0 and "#1 after #2 -> #2 #1" in out and "\nrepeats " in out
    assert read_pairs(path) == label(tiny_splits()["train"], counters)
    assert make_plan({"train_file": path}).data.aux == "columns"


def test_rows_with_fewer_streams_displace_nothing():
    bare = [Example(row.source, row.target) for row in DRUMS]
    plan = make_plan({"train_dataset": [*bare, *DRUMS, *bare], "drop_duplicates": True})
    assert plan.splits["train"] == DRUMS
    both = [Example(r.source, r.target, {"part": [0] * len(r.target)} | r.aux) for r in DRUMS]
    partly = Example(["tap", "twice"], ["TAP"] * 2, {"part": [0, 0]})
    assert make_plan({"train_dataset": [partly, *both]}).settings["preset"] == "fast"


def test_a_tasks_labeller_may_refuse_a_row_of_an_own_test_set():
    plan = make_plan({"task": TINY_TASK, "test_dataset": [("dax", "I_DAX"), ("run", "I_RUN")]})
    assert [bool(row.aux) for row in plan.splits["test"]] == [False, True]
