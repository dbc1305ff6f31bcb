"""`cgps export`: the ONNX graph answers as the PyTorch model does."""

import json
import os
import shutil
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from support import ROOT, SHIPPED, tiny_model, tiny_tokenizer
from tokenizers import Tokenizer

from modeling_cgps_aux import InputError
from modeling_cgps_aux.data.tokenization import build_open_tokenizer
from modeling_cgps_aux.runs.kinds import open_model
from modeling_cgps_aux.sharing import export as graph
from modeling_cgps_aux.tasks.scan import all_pairs, load_split

FAST = SHIPPED / "fast-length"
FILES = {"export.json", "model.onnx", "tokenizer.json"}


def decode(folder, commands):
    """Each command's values by stream, and their log-probability, from the export's files alone."""
    session = onnxruntime.InferenceSession(folder / "model.onnx", one_thread())
    summary = json.loads((folder / "export.json").read_text())
    (tokenizer := Tokenizer.from_file(str(folder / "tokenizer.json"))).enable_padding()
    ids = np.array([row.ids for row in tokenizer.encode_batch(commands)])
    frames, scores = [[summary["start_frame"]] for _ in commands], np.zeros(len(commands))
    live = np.arange(len(commands))
    for _ in range(summary["max_steps"]):
        inputs = {"input_ids": ids[live], "frames": np.array([frames[row] for row in live])}
        found, log_probs = session.run(["next_frame", "log_prob"], inputs)
        scores[live] += log_probs
        goes_on = (found != summary["end_frame"]).any(1)
        for row, frame in zip(live := live[goes_on], found[goes_on].tolist(), strict=True):
            frames[row].append(frame)
        if not len(live):
            break

    def spelled(own, column, stream):
        return [stream["values"][f[column]] if "values" in stream else f[column] for f in own[1:]]

    streams = list(enumerate(summary["streams"]))
    return [{s["name"]: spelled(own, c, s) for c, s in streams} for own in frames], scores


def one_thread():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return options


def assert_same_answers(model, folder, commands):
    expected = list(open_model(model).predictor.stream(commands))
    for start in range(0, len(commands), 256):
        streams, scores = decode(folder, commands[start : start + 256])
        part = expected[start : start + 256]
        assert streams == [{"action": found.tokens, **found.aux} for found in part]
        assert scores == pytest.approx([found.score for found in part], abs=2e-3)
    return expected


@pytest.mark.parametrize(
    "name", ["fast-length", pytest.param("paper-length", marks=pytest.mark.slow)]
)
def test_the_export_answers_a_test_set_as_the_model_does(name, cgps, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cgps("export", SHIPPED / name) == (0, f"exports/{name}\n", "")
    folder = tmp_path / "exports" / name
    assert {path.name for path in folder.iterdir()} == FILES
    assert str(ROOT).encode() not in (folder / "model.onnx").read_bytes()

    commands = [" ".join(row.source) for row in load_split("length", None)["test"][::7]]
    assert len(assert_same_answers(SHIPPED / name, folder, commands)) == 560
    # One word; words in no order; and distances at which a position's bucket changes.
    odd = ["jump", "twice left and", " and ".join(["walk left twice"] * 17)]
    for command in odd:
        assert_same_answers(SHIPPED / name, folder, [command])


@pytest.mark.slow
def test_pointers_and_tags_are_exported_too(pointing_run, cgps, tmp_path):
    assert cgps("export", pointing_run, "--output_dir", tmp_path)[0] == 0
    commands = ["w <b>and</b> z", "x", "y <b>and</b> x <b>and</b> w z"]
    first, *_ = assert_same_answers(pointing_run, tmp_path, commands)
    assert first.aux == {"place": ["<u>start</u>", "end"], "word": [2, 0]}


@pytest.mark.parametrize(
    ("decoder", "settings"),
    [
        ("transformer", {"aux_streams": []}),  # the baseline
        ("transformer", {"tie_aux_embeddings": True, "scale_logits": True, "dropout": 0.1}),
        ("chain", {"num_attention_heads": 4}),
    ],
)
def test_the_step_that_is_traced_is_that_of_generate(decoder, settings):
    """An untrained model also likes the ids that no output may have."""
    model = tiny_model(decoder, **settings)
    commands = [" ".join(row.source) for row in all_pairs()[::700]]
    ids = tiny_tokenizer()(commands, padding=True, return_tensors="pt").input_ids
    output = model.generate(ids, max_new_tokens=1, return_dict_in_generate=True)
    start = torch.tensor(model.decoder.blank_frame).expand(len(ids), 1, -1)
    frames, log_probs = graph.NextFrame(model.train(), 1)(ids, start)
    assert frames[:, 0].tolist() == output.sequences[:, 1].tolist()
    assert log_probs.tolist() == pytest.approx(output.sequences_scores.tolist(), abs=1e-4)


def test_a_graph_that_differs_from_its_model_is_noticed(cgps, tmp_path):
    cgps("export", FAST, "--output_dir", tmp_path)
    other = graph.NextFrame(open_model(SHIPPED / "fast-mcd2").model, 90)
    with pytest.raises(InputError, match="Nothing was exported"):
        graph.check_graph(other, tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (SHIPPED / "tree-cogs", "is a cgps_tree model"),
        (SHIPPED / "sparse-goto_local", "is a cgps_goal model"),
        (SHIPPED / "gscan", "has the walker decoder"),
        (ROOT / "tests/released/pointer", "has the pointer decoder"),
        (ROOT / "tests/released/t5", "is a t5 model"),
    ],
)
def test_other_models_are_refused_before_anything_is_made(model, reason, cgps, hub, tmp_path):
    for arguments in (
        ["export", model, "--output_dir", tmp_path / "out"],
        ["publish", model, "lab/page", "--static_space"],
    ):
        status, _, err = cgps(*arguments)
        assert (status, err.count("\n")) == (2, 1) and reason in err and "baseline and fast" in err
    assert hub.requests == [] and not (tmp_path / "out").exists()


def test_an_open_vocabulary_is_refused(cgps, tmp_path):
    tokenizer = build_open_tokenizer(all_pairs()[:50])
    tiny_model().save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    assert "has an open vocabulary" in cgps("export", tmp_path, "--output_dir", tmp_path / "out")[2]


def test_a_missing_extra_is_named(cgps, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert 'pip install ".[onnx]"' in cgps("export", FAST, "--output_dir", tmp_path)[2]


def test_the_runtime_is_told_to_report_nothing(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    assert graph.require_onnx() is onnxruntime and os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_only_an_earlier_export_is_written_over(cgps, tmp_path):
    shutil.copytree(FAST, model := tmp_path / "model")
    assert "is no export" in cgps("export", model, "--output_dir", model)[2]
    assert "is a file" in cgps("export", model, "--output_dir", model / "run.json")[2]

    cgps("export", FAST, "--output_dir", folder := tmp_path / "out")
    for name in ("notes.txt", "model.onnx", "page.json"):  # a page would be of the earlier model
        (folder / name).write_text("earlier")
    assert cgps("export", FAST, "--output_dir", folder)[0] == 0
    assert {path.name for path in folder.iterdir()} == {*FILES, "notes.txt"}
    assert decode(folder, ["jump twice"])[0][0]["action"] == ["I_JUMP"] * 2


def test_a_model_that_is_set_to_search_is_warned_of(cgps, tmp_path, monkeypatch):
    monkeypatch.setattr("modeling_cgps_aux.sharing.export.write_graph", lambda *_: None)
    shutil.copytree(FAST, model := tmp_path / "model")
    (model / "generation_config.json").write_text('{"num_beams": 4}')
    assert "decodes greedily" in cgps("export", model, "--output_dir", tmp_path / "out")[2]
