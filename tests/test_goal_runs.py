"""Goal models through the commands that all models share."""

import json
import re
import shutil
from functools import cache

import numpy as np
import pytest
import torch
from huggingface_hub import ModelCard
from safetensors.torch import load_file
from support import SHIPPED, TINY_TASK
from transformers import pipeline

from modeling_cgps_aux import GoalTask, Scenes, train
from modeling_cgps_aux.evaluation.html import goal_html
from modeling_cgps_aux.evaluation.views import GoalView, Heatmap, heatmap
from modeling_cgps_aux.runs.kinds import open_model
from modeling_cgps_aux.runs.loading import find_record, load_checkpoint
from modeling_cgps_aux.tasks.babyai import COLOURS, OBJECTS

TASK = "babyai/goto_local"
MODEL = SHIPPED / "sparse-goto_local"
ROW = {"mission": "go to the red ball", "grid": [[[6, 1, 0], [5, 0, 0]], [[6, 0, 0], [1, 0, 0]]]}
FACTORS = {"size": ["klein", "groß"], "fill": ["voll", "leer"], "form": ["rund", "eckig", "spitz"]}


def three_factors(args):
    """Grids of 4 x 6 cells, in which no training mission is 'groß leer spitz'."""
    grids = np.random.default_rng(0).integers([2, 2, 3], size=(600, 4, 6, 3))
    wanted = grids[:, 0, 0]
    missions = [" ".join(v[i] for v, i in zip(FACTORS.values(), w, strict=True)) for w in wanted]
    scenes = Scenes(missions, grids, (grids == wanted[:, None, None]).all(-1))
    held_out = (wanted == (1, 1, 2)).all(-1)
    return {
        "train": scenes.select(np.flatnonzero(~held_out)),
        "test": scenes.select(np.flatnonzero(held_out)),
    }


own_task = GoalTask(three_factors, FACTORS)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("goals")

    @cache
    def run(preset, supervision="goal_cells"):
        settings = {"task": TASK, "preset": preset, "supervision": supervision, "max_steps": 250}
        return train(**settings, output_dir=root / f"{preset}-{supervision}")

    return run


@pytest.mark.parametrize("supervision", ["goal_cells", "fixed_mask", "learned_mask"])
def test_sparse_finds_and_reaches_the_held_out_objects(supervision, trained):
    scores = trained("sparse", supervision).scores
    assert scores["test_exact_match"] >= 0.995 and scores["test_success"] >= 0.99
    assert scores["test_rows"] == 480 and scores["train_fitted"]


def test_plain_fits_the_seen_missions_and_fails_the_others(trained):
    scores = trained("plain").scores
    assert scores["eval_exact_match"] == 1 and scores["test_exact_match"] < 0.2
    assert scores["test_success"] < scores["test_random_success"]


def test_under_the_penalty_each_word_matches_its_own_attribute_alone(trained):
    table = heatmap(*load_checkpoint(trained("sparse").output_dir))
    bright = {(table.rows[w], table.columns[a]) for w, a in np.argwhere(table.values > 0.2)}
    assert bright == {(word, word) for word in (*COLOURS, *OBJECTS)}


def test_a_users_own_factors(cgps, tmp_path):
    task = ["--task", "test_goal_runs:own_task"]
    assert cgps("train", *task, "--max_steps", 150, "--output_dir", tmp_path)[0] == 0
    assert find_record(tmp_path).scores["test_exact_match"] == 1
    assert "To import that" in cgps("evaluate", tmp_path)[2]
    assert "[1,1,2]" in cgps("predict", tmp_path, "groß leer spitz", *task)[1]
    flags = ["--supervision", "fixed_mask", "--output_dir", tmp_path / "other"]
    assert "needs scenes with poses" in cgps("train", *task, *flags)[2]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--task", TASK, "--preset", "fast"], "which the preset fast is not for"),
        (["--task", TINY_TASK, "--preset", "sparse"], "which the preset sparse is not for"),
        (["--task", TASK, "--train_fraction", 0.5], "takes no train_fraction"),
        (["--task", TINY_TASK, "--held_out", "red ball"], "takes no held_out"),
        (["--task", TASK, "--environment", "real"], "generated, minigrid"),
        (["--task", TASK, "--scenes_per_mission", 0], "at least 1"),
    ],
)
def test_settings_that_cannot_work_are_refused(flags, message, cgps, tmp_path):
    status, _, err = cgps("train", *flags, "--output_dir", tmp_path / "run")
    assert status == 2 and message in err and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "settings", [{"preset": "goal-transformer"}, {"supervision": "learned_mask"}]
)
def test_a_resumed_run_has_the_weights_of_an_unbroken_one(settings, tmp_path):
    settings = settings | {"task": TASK, "scenes_per_mission": 4, "max_steps": 14, "save_steps": 12}
    train(**settings, output_dir=tmp_path / "whole")
    checkpoint = tmp_path / "whole/checkpoint-12"
    train(**settings, resume_from_checkpoint=str(checkpoint), output_dir=tmp_path / "resumed")
    weights = [load_file(tmp_path / name / "model.safetensors") for name in ("whole", "resumed")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_evaluate_gives_the_scores_of_the_run(trained, cgps):
    result = trained("plain")
    scores = json.loads(cgps("evaluate", result.output_dir)[1])
    assert scores == {k: v for k, v in result.scores.items() if k.startswith("test_")}
    lines = (result.output_dir / "test_predictions.jsonl").read_text().splitlines()
    assert np.mean([json.loads(line)["correct"] for line in lines]) == scores["test_exact_match"]


def test_the_shipped_model_scores_as_recorded_in_minigrid(cgps, tmp_path):
    pytest.importorskip("minigrid", reason="the babyai extra is not installed")
    record = find_record(model := shutil.copytree(MODEL, tmp_path / "model"))
    record.settings["scenes_per_mission"] = 1  # of training, which take long to draw
    record.save(model / "run.json")
    scores = json.loads(cgps("evaluate", model)[1])
    assert scores == pytest.approx({name: find_record(MODEL).scores[name] for name in scores})
    assert scores["test_success"] == 1


def test_predict_shows_a_mission_in_a_scene(cgps):
    status, out, _ = cgps("predict", MODEL, "Go to the red ball")
    assert status == 0 and out.count("[●]") == 1 and len(out.splitlines()) == 9
    status, _, err = cgps("predict", MODEL, "go to the pink ball")
    assert status == 2 and "'pink'" in err
    assert "takes no --num_beams" in cgps("predict", MODEL, "go", "--num_beams", 2)[2]


def test_a_bad_row_of_a_file_gets_an_error_and_the_rest_goes_on(cgps, tmp_path):
    rows = [json.dumps(ROW | {"grid": [[[11, 0, 0]]]}), "", "{", json.dumps(ROW)]
    (path := tmp_path / "rows.jsonl").write_text("\r\n".join(rows), encoding="utf-8-sig")
    status, out, err = cgps("predict", MODEL, "--input_file", path)
    records = [json.loads(line) for line in out.splitlines()]
    assert status == 1 and "line 1: Cell (0, 0)" in err and "line 3" in err
    assert [record.get("goals") for record in records] == [None, None, None, [[1, 0]]]


def test_an_odd_mission_gets_a_warning_and_a_new_combination_none(trained, cgps):
    folder, odd = trained("sparse").output_dir, "go to the red"
    ending = "no training command ends with a word like 'red'"
    _, out, err = cgps("predict", folder, ROW["mission"], odd, "--format", "jsonl")
    typed = [json.loads(line) for line in out.splitlines()]
    given = pipeline(model=str(folder), trust_remote_code=True)([ROW, ROW | {"mission": odd}])
    for usual, cut in (typed, given):
        assert "warning" not in usual and usual["confidence"] > 0.9 and ending in cut["warning"]
    assert err.count("Row ") == 1 and ending in err
    assert 'role="alert">This answer may be wrong' in open_model(folder, "cpu").page().show(odd, 1)


def test_the_pipeline_takes_grids_of_different_sizes(trained):
    finder = pipeline(model=str(trained("sparse").output_dir), trust_remote_code=True)
    records = finder([ROW, ROW | {"grid": ROW["grid"][1:]}], batch_size=2)
    assert [record["goals"] for record in records] == [[[1, 0]], [[0, 0]]]
    assert finder(ROW) == records[0]


def test_publishing_adds_the_goal_models_code(cgps, hub):
    assert cgps("publish", MODEL, "lab/goal")[0] == 0
    files = hub.files("lab/goal")
    assert {"modeling_goal.py", "pipeline_goal.py", "handler.py"} < files.keys()
    results = ModelCard(files["README.md"].decode()).data.eval_results
    assert {result.dataset_name for result in results} == {TASK}


def test_the_cards_snippet_prints_what_it_says(monkeypatch, capsys):
    monkeypatch.chdir(MODEL)
    snippet = re.search(r"```python\n(.*?)```", (MODEL / "README.md").read_text(), re.DOTALL)[1]
    exec(snippet, {})
    assert f"# {capsys.readouterr().out}" == snippet.splitlines(keepends=True)[-1]


def test_the_plots(trained, cgps, tmp_path):
    shutil.copytree(trained("plain").output_dir, tmp_path / "plain")
    path = tmp_path / "plot.svg"
    assert cgps("plot", "heatmaps", tmp_path / "plain", MODEL, "--output_file", path)[0] == 0
    assert "factored with L1" in path.read_text() and "ball red" in path.read_text()
    assert cgps("plot", "goal", MODEL, "go to a blue key", "--output_file", path)[0] == 0
    assert "go to a blue key" in path.read_text()
    assert "no correlations" in cgps("plot", "heatmaps", SHIPPED / "fast-length")[2]
    assert "no attention plot" in cgps("plot", "attention", MODEL, "go")[2]


def test_users_text_stays_text_in_the_demo():
    text = '"><b>x</b>'
    view = GoalView(text, np.ones((1, 1)), [[0, 0]], [[(text, "red")]], None)
    html = goal_html(view, Heatmap(text, [text], [text], np.ones((1, 1))))
    assert "<b>" not in html and html.count("&lt;b&gt;x") >= 5
