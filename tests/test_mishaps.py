"""Closed pipes, lost files, odd words, other machines: the work is done, or the cause named."""

import json
import shutil
import signal
import subprocess
import sys
import time
from unittest.mock import patch

import pandas as pd
import pytest
import torch
from huggingface_hub import ModelCard
from support import ROOT, SHIPPED, TINY, TINY_TASK, environment, tiny_splits

from modeling_cgps_aux import (
    CGPSPipeline,
    CGPSTrainingArguments,
    InputError,
    build_tokenizer,
    train,
)
from modeling_cgps_aux.evaluation.plots import save_figure
from modeling_cgps_aux.models.pipeline_goal import GoalFinder
from modeling_cgps_aux.runs.loading import load_checkpoint
from modeling_cgps_aux.runs.planning import make_plan
from modeling_cgps_aux.runs.record import describe_environment
from modeling_cgps_aux.runs.run import make_trainer
from modeling_cgps_aux.runs.seq2seq import Seq2SeqPlan

MODEL = SHIPPED / "fast-length"
LAUNCH = "import sys, cgps_launcher; sys.exit(cgps_launcher.main())"
SHORT = {"task": TINY_TASK, "max_steps": 2, **TINY}


def test_predict_gives_a_line_for_each_line(cgps, tmp_path):
    (path := tmp_path / "in.txt").write_text("jump\n\nwalk twice\nrun fast\nlook\n")
    status, out, err = cgps("predict", MODEL, "--input_file", path)
    assert (status, out) == (1, "I_JUMP\n\nI_WALK I_WALK\n\nI_LOOK\n") and "line 4: " in err
    out = cgps("predict", MODEL, "--input_file", path, "--format", "jsonl")[1]
    assert ["error" in json.loads(line) for line in out.splitlines()] == [0, 1, 0, 1, 0]


def test_label_does_not_write_over_its_input(cgps, tmp_path):
    (path := tmp_path / "a.csv").write_text("a,A\n")
    flags = ["--train_file", "a.csv", "--data_dir", tmp_path, "--output_file", path]
    status, _, err = cgps("label", *flags)
    assert status == 2 and "is an input" in err and path.read_text() == "a,A\n"


@pytest.mark.parametrize("step", ["score_fit", "score_held_out"])
def test_the_model_is_saved_before_it_is_scored(step, cgps, tmp_path):
    with patch.object(Seq2SeqPlan, step, side_effect=MemoryError), pytest.raises(MemoryError):
        train(**SHORT, save_strategy="no", output_dir=tmp_path)
    assert cgps("predict", tmp_path, "jump")[0] == 0
    with pytest.raises(InputError, match="holds another run"):
        train(**SHORT, seed=1, output_dir=tmp_path)


def test_a_finished_run_that_lost_its_weights_is_made_again(tmp_path, caplog):
    settings = SHORT | {"output_dir": tmp_path}
    train(**settings)
    weights = (path := tmp_path / "model.safetensors").read_bytes()
    path.write_bytes(weights[:-9])
    assert train(**settings).scores and path.read_bytes() == weights
    path.unlink()
    shutil.rmtree(tmp_path / "checkpoint-2")
    assert train(**settings).scores and path.read_bytes() == weights
    assert caplog.text.count("missing or damaged") == 2


def test_a_damaged_generation_config_is_an_error(cgps, tmp_path):
    shutil.copytree(MODEL, folder := tmp_path / "model")
    (folder / "generation_config.json").write_text('{"max_new')
    status, _, err = cgps("predict", folder, "jump")
    assert status == 2 and "generation_config.json" in err


def test_a_users_test_rows_are_neither_tuned_on_nor_shown(tmp_path):
    rows = {
        name: pd.DataFrame(row.to_row() for row in part) for name, part in tiny_splits().items()
    }
    result = train(
        train_dataset=rows["train"],
        test_dataset=rows["test"],
        preset="fast",
        max_steps=150,
        output_dir=tmp_path,
    )
    assert not [name for name in result.scores if "tun" in name]
    pairs = {(" ".join(row.source), " ".join(row.target)) for row in tiny_splits()["train"]}
    shown = [
        (w["text"], w["output"]["text"])
        for w in ModelCard.load(tmp_path / "README.md").data["widget"]
    ]
    assert pairs >= set(shown) and result.example == shown[0][0]


def test_a_run_from_a_checkpoint_does_not_claim_that_its_test_rows_are_new(caplog):
    rows = tiny_splits()
    plan = make_plan(
        {
            "model_name_or_path": str(MODEL),
            "train_dataset": rows["train"][:5],
            "test_dataset": rows["test"],
            "allow_forgetting": True,
        }
    )
    assert "data_test_rows_in_training" not in plan.report_data()
    assert "may have been trained on the held-out rows" in caplog.text


def test_a_labeller_outranks_a_preset_without_streams(tmp_path):
    def labeller(example):
        return {"left": list(reversed(range(len(example.target))))}

    result = train(
        **SHORT | {"task": "support:copying_task"},
        preset="cogs",
        labeller=labeller,
        output_dir=tmp_path,
    )
    assert list(result.model.config.stream_values) == ["left"]


def test_a_word_that_a_tokenizer_would_cut_is_refused():
    with pytest.raises(InputError, match="'<s>clap</s>' holds a reserved token"):
        build_tokenizer([{"source": "<s>clap</s>", "target": "CLAP"}])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("word", "notes"), [("\U0001d49c", 0), ("\U0010fffd\U0010fffc", 1)])
def test_a_plot_finds_a_font_or_gives_one_note(word, notes, tmp_path, caplog):
    from matplotlib.figure import Figure

    def draw():
        (figure := Figure()).subplots().set_xticks([0], [word])
        return figure

    save_figure(draw, tmp_path / "a.png")
    assert caplog.text.count("No installed font") == notes


def test_a_partial_view_gives_no_goal_that_is_not_in_it():
    finder, mission = (
        GoalFinder(*load_checkpoint(SHIPPED / "sparse-goto_local")),
        "go to the red ball",
    )
    unseen, key, ball = [0, 0, 0], [5, 0, 0], [6, 0, 0]
    grids = [unseen, key], [unseen, ball], [key, ball]
    hidden, seen, whole = (finder.record({"mission": mission, "grid": [grid]}) for grid in grids)
    assert hidden["goals"] == [] and seen["goals"] == whole["goals"] == [[0, 1]]
    assert "FullyObsWrapper" in seen["warning"] and "warning" not in whole


def test_a_mac_uses_its_cpu_unless_asked_and_records_its_gpu(tmp_path, monkeypatch):
    model, tokenizer = load_checkpoint(MODEL)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert CGPSTrainingArguments(str(tmp_path)).device.type == "cpu"
    with patch("transformers.Pipeline.__init__") as start:
        for asked in ({}, {"device": "mps"}):
            CGPSPipeline(model=model, tokenizer=tokenizer, **asked)
    assert [call.kwargs["device"] for call in start.mock_calls] == ["cpu", "mps"]
    assert describe_environment(torch.device("mps"), 1)["hardware"].startswith("MPS on ")


def test_further_gpus_do_not_multiply_the_batch(monkeypatch, tmp_path):
    def on_four_gpus(**settings):
        (args := CGPSTrainingArguments(**settings))._n_gpu = 4
        return args

    monkeypatch.setattr("modeling_cgps_aux.runs.run.CGPSTrainingArguments", on_four_gpus)
    assert make_trainer(make_plan(SHORT), tmp_path).args.train_batch_size == 16


def start(*arguments):
    command = [sys.executable, "-c", LAUNCH, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, cwd=ROOT, env=environment(), text=True, **pipes)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["train", "label"])
def test_the_work_is_finished_though_its_reader_has_gone(command, tmp_path):
    flags, made = {
        "train": (["--max_steps", 2, "--output_dir", tmp_path], "README.md"),
        "label": (["--show", 160, "--output_file", tmp_path / "a.csv"], "a.csv"),
    }[command]
    process = start(command, "--task", TINY_TASK, *flags)
    process.stdout.close()
    assert process.wait() == 0 and (tmp_path / made).is_file()


@pytest.mark.slow
def test_ctrl_c_during_imports_gets_no_traceback():
    process = start("label")
    time.sleep(1.5)
    process.send_signal(signal.SIGINT)
    assert (process.communicate()[0], process.returncode) == ("", -signal.SIGINT)
