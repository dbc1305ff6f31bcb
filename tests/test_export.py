"""`cgps export`: with no PyTorch, an export answers as its model does."""

import json
import os
import shutil
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from export_speed import agreement
from support import ROOT, SHIPPED, run_python, tiny_model, tiny_tokenizer
from test_anchor import NEW, PAIRS, SMALL, write_pairs
from tokenizers import Tokenizer
from transformers import BertConfig, BertModel, BertTokenizer

from modeling_cgps_aux import InputError, train
from modeling_cgps_aux.data.tokenization import build_open_tokenizer
from modeling_cgps_aux.runs.card import widget_commands
from modeling_cgps_aux.runs.kinds import open_model
from modeling_cgps_aux.sharing import export, graphs
from modeling_cgps_aux.sharing.runtime import Predictor
from modeling_cgps_aux.tasks.scan import all_pairs, load_split

FAST = SHIPPED / "fast-length"
FILES = {"export.json", "model.onnx", "tokenizer.json", "predictor.py", "cgps_code"}
ODD = ["", "?", "Don't ring Ada.", "Call “Zoë” 😀 \ud83d at 天津", "Ada " * 201, "x " * 1025]
REQUESTS = [*NEW, *(request for request, _ in PAIRS[::3]), "Ring the vet.", *ODD]
VALUES = [["who", "the vet", "Dr Moss"]]
ALONE = """
import json, runpy, sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "modeling_cgps_aux", "onnx"]))
folder, asked = sys.argv[1], json.loads(sys.argv[2])
predict = runpy.run_path(f"{folder}/predictor.py")["Predictor"](folder)
print(json.dumps([predict(request, **asked["options"]) for request in asked["requests"]]))
"""


def train_anchor(folder, has_encoder):
    """The encoder is a random BERT, which spells most words in several pieces."""
    settings = SMALL | {"train_file": write_pairs(folder / "pairs.jsonl", PAIRS), "max_steps": 150}
    if has_encoder:
        letters = [*"abcdefghijklmnopqrstuvwxyz0123456789.,:"]
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "call", "wa", "the", "##ing"]
        pieces += [*letters, *(f"##{letter}" for letter in letters)]
        # Its inner layer is wide enough to be stored in 8 bits.
        sizes = {"hidden_size": 64, "intermediate_size": 1600, "num_attention_heads": 2}
        torch.manual_seed(0)
        encoder = BertModel(BertConfig(vocab_size=len(pieces), num_hidden_layers=1, **sizes))
        encoder.save_pretrained(path := folder / "bert")
        BertTokenizer(vocab={piece: i for i, piece in enumerate(pieces)}).save_pretrained(path)
        settings["pretrained_encoder"] = str(path)
    return train(output_dir=folder / "run", **settings).output_dir


@pytest.fixture(scope="module")
def anchor(tmp_path_factory):
    """A run, and the cache that knows where its pairs are."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CGPS_CACHE_DIR", str(cache := tmp_path_factory.mktemp("cache")))
        return train_anchor(tmp_path_factory.mktemp("anchor"), has_encoder=False), cache


def assert_same_records(model, folder, requests, tolerance=1e-3, **options):
    """Against predictor.py, in a process that can import neither torch nor this package."""
    asked = json.dumps({"requests": requests, "options": options})
    records = json.loads(run_python("-c", ALONE, folder, asked, cwd="/").stdout)
    expected = [own.to_record() for own in open_model(model).predictor.stream(requests, **options)]
    for ours, theirs in zip(records, expected, strict=True):
        assert all(agreement(ours, theirs)), (ours, theirs)
        close = {"confidence": pytest.approx(theirs.get("confidence"), abs=tolerance)}
        close["warning"] = ours.get("warning")  # it may quote the confidence
        assert ours == {key: close.get(key, value) for key, value in theirs.items()}
    return records


def kinds_of(records):
    return {next((key for key in ("error", "warning") if key in own), "sure") for own in records}


def size_of(folder):
    return (folder / "words.onnx").stat().st_size


def test_an_anchor_export_gives_the_models_records_with_any_values(anchor, cgps, tmp_path):
    assert cgps("export", anchor[0], "--output_dir", tmp_path, "--bits", 32)[0] == 0
    records = assert_same_records(anchor[0], tmp_path, REQUESTS)
    assert kinds_of(records) == {"error", "warning", "sure"}
    (listed,) = assert_same_records(anchor[0], tmp_path, ["Ring the vet."], values=VALUES)
    assert listed["value"]["arguments"] == {"who": "Dr Moss"}
    for path in tmp_path.rglob("*.*"):
        assert not any(bytes(own) in path.read_bytes() for own in (ROOT, anchor[0].parent)), path

    predict = Predictor(tmp_path)
    assert "Dr Moss" in predict("Ring the vet.", VALUES)["text"]
    assert "Dr Moss" not in predict("Ring the vet.")["text"]
    assert predict("Wait", min_confidence=1)["text"] == ""
    with pytest.raises(InputError, match="Unknown slot 'whom'"):
        predict("Ring the vet.", [("whom", "the vet", "Dr Moss")])
    with pytest.raises(InputError, match="must be text, not list"):
        predict(["Ring Ada."])
    with pytest.raises(InputError, match="Give a folder that `cgps export` wrote"):
        Predictor(anchor[0])


def test_8_bits_are_kept_unless_they_are_found_to_cost_answers(anchor, cgps, tmp_path, monkeypatch):
    def exported(name, *flags):
        status, _, err = cgps("export", anchor[0], "--output_dir", tmp_path / name, *flags)
        assert status == 0, err
        return size_of(tmp_path / name), err

    whole, _ = exported("whole", "--bits", 32)
    small, err = exported("unmeasured")
    assert small < whole / 2.5 and "was not measured" in err
    monkeypatch.setenv("CGPS_CACHE_DIR", str(anchor[1]))
    size, err = exported("measured")
    assert size == small and "8 bits lose 0 of" in err and "The export has 8" in err

    monkeypatch.setattr(graphs, "STEPS", 1)  # which leaves each weight one of three values
    size, err = exported("coarse")
    assert size == whole and "The export has 32" in err
    assert exported("forced", "--bits", 8)[0] == small


@pytest.mark.slow
def test_an_anchor_export_carries_its_encoder(cgps, tmp_path):
    run = train_anchor(tmp_path, has_encoder=True)
    shutil.rmtree(tmp_path / "bert")
    for bits in (32, 8):
        assert cgps("export", run, "--output_dir", tmp_path / str(bits), "--bits", bits)[0] == 0
    assert_same_records(run, tmp_path / "32", [*REQUESTS, "Call " + "Farid " * 150])
    assert_same_records(run, tmp_path / "8", [request for request, _ in PAIRS], tolerance=0.02)
    assert size_of(tmp_path / "8") < 0.7 * size_of(tmp_path / "32")


@pytest.mark.parametrize(
    "model",
    [
        SHIPPED / "tree-cogs",
        pytest.param(ROOT / "tests/released/tree", marks=pytest.mark.slow),
        pytest.param(ROOT / "tests/released/tree_encoder", marks=pytest.mark.slow),
    ],
    ids=lambda path: path.name,
)
def test_a_tree_export_gives_the_models_records(model, cgps, tmp_path):
    if (answers := model / "answers.json").is_file():
        requests = [record["source"] for record in json.loads(answers.read_text())["records"]]
    else:
        requests = [*widget_commands(model), "Zoltan saw the cat on the table .", "Thank you."]
    assert cgps("export", model, "--output_dir", tmp_path)[0] == 0
    if "encoder" in model.name:
        requests.append(" ".join(requests[:8]))  # which it reads in several windows
    records = assert_same_records(model, tmp_path, [*requests, *ODD[:4]])
    assert records[0]["text"] and kinds_of(records) >= {"error", "warning"}
    with pytest.raises(InputError, match="Only an anchor model takes values"):
        Predictor(tmp_path)(requests[0], VALUES)


@pytest.mark.slow
def test_a_tree_export_cuts_values_from_the_request_as_they_were_typed(cgps, tmp_path):
    names = ["Ada", "Bo Lind", "Chen", "Dalia Roy", "Emeka", "Farid Aziz"]
    rows = [
        {"source": f"{verb.title()} {name}.", "target": json.dumps({verb: name})}
        for name in names
        for verb in ("call", "text")
    ]
    run = train(train_dataset=rows, preset="tree", max_steps=20, output_dir=tmp_path / "run")
    folder = tmp_path / "out"
    assert cgps("export", run.output_dir, "--output_dir", folder)[0] == 0
    first, _ = assert_same_records(run.output_dir, folder, ["Call Zoë O'Neil.", "Text McCoy"])
    assert first["value"] == {"call": "Zoë O'Neil"}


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
    assert cgps("export", SHIPPED / name) == (0, f"exports/{name}\n", "Tracing model.onnx.\n")
    folder = tmp_path / "exports" / name
    assert {path.name for path in folder.iterdir()} == FILES
    assert str(ROOT).encode() not in (folder / "model.onnx").read_bytes()

    commands = [" ".join(row.source) for row in load_split("length", None)["test"][::7]]
    assert len(assert_same_answers(SHIPPED / name, folder, commands)) == 560
    # One word; words in no order; and distances at which a position's bucket changes.
    odd = ["jump", "twice left and", " and ".join(["walk left twice"] * 17)]
    for command in odd:
        assert_same_answers(SHIPPED / name, folder, [command])
    records = assert_same_records(SHIPPED / name, folder, [*odd, "Jump twice.", "jump twise", ""])
    assert kinds_of(records) == {"error", "warning", "sure"}
    shown = run_python(folder / "predictor.py", "jump twice").stdout
    assert json.loads(shown)["text"] == "I_JUMP I_JUMP"


@pytest.mark.slow
def test_pointers_and_tags_are_exported_too(pointing_run, cgps, tmp_path):
    assert cgps("export", pointing_run, "--output_dir", tmp_path)[0] == 0
    commands = ["w <b>and</b> z", "x", "y <b>and</b> x <b>and</b> w z"]
    first, *_ = assert_same_answers(pointing_run, tmp_path, commands)
    assert first.aux == {"place": ["<u>start</u>", "end"], "word": [2, 0]}
    assert_same_records(pointing_run, tmp_path, commands)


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
    frames, log_probs = graphs.NextFrame(model.train(), 1)(ids, start)
    assert frames[:, 0].tolist() == output.sequences[:, 1].tolist()
    assert log_probs.tolist() == pytest.approx(output.sequences_scores.tolist(), abs=1e-4)


def test_a_graph_that_differs_from_its_model_is_noticed(cgps, tmp_path):
    cgps("export", FAST, "--output_dir", tmp_path)
    other = graphs.NextFrame(open_model(SHIPPED / "fast-mcd2").model, 90)
    with pytest.raises(InputError, match="Nothing was exported"):
        graphs.check_graph(other, tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("model", "reason"),
    [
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


def test_a_tree_has_no_page(cgps, hub, tmp_path):
    for arguments in (
        ["export", SHIPPED / "tree-cogs", "--page", "--output_dir", tmp_path / "out"],
        ["publish", SHIPPED / "tree-cogs", "lab/page", "--static_space"],
    ):
        status, _, err = cgps(*arguments)
        assert status == 2 and "has no web page" in err
    assert hub.requests == [] and not (tmp_path / "out").exists()


def test_a_network_that_cannot_be_traced_gets_one_line(tmp_path):
    class Branching(graphs.Part):
        inputs, outputs = ("given",), ("found",)

        def forward(self, *inputs):
            return [inputs[0] if inputs[0].sum() > 0 else -inputs[0]]

        def samples(self):
            return [[torch.ones(2)], [torch.ones(3)]]

    with pytest.raises(InputError, match=r"^[^\n]* cannot trace odd\.onnx [^\n]*$"):
        graphs.write_graph(Branching(), tmp_path / "odd.onnx")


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
    assert export.require_onnx() is onnxruntime and os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_only_an_earlier_export_is_written_over(cgps, tmp_path):
    shutil.copytree(FAST, model := tmp_path / "model")
    assert "is no export" in cgps("export", model, "--output_dir", model)[2]
    assert "is a file" in cgps("export", model, "--output_dir", model / "run.json")[2]

    cgps("export", FAST, "--output_dir", folder := tmp_path / "out")
    for name in ("notes.txt", "model.onnx", "words.onnx", "page.json"):  # of an earlier model
        (folder / name).write_text("earlier")
    assert cgps("export", FAST, "--output_dir", folder)[0] == 0
    assert {path.name for path in folder.iterdir()} == {*FILES, "notes.txt"}
    assert decode(folder, ["jump twice"])[0][0]["action"] == ["I_JUMP"] * 2


def test_a_model_that_is_set_to_search_is_warned_of(cgps, tmp_path, monkeypatch):
    monkeypatch.setattr("modeling_cgps_aux.sharing.graphs.write_graph", lambda *_: None)
    shutil.copytree(FAST, model := tmp_path / "model")
    (model / "generation_config.json").write_text('{"num_beams": 4}')
    assert "decodes greedily" in cgps("export", model, "--output_dir", tmp_path / "out")[2]
