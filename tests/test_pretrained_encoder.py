"""A frozen pretrained encoder that gives each word a vector."""

import json
import shutil
from contextlib import nullcontext

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoTokenizer, BertConfig, BertModel, BertTokenizer

from modeling_cgps_aux import InputError, train
from modeling_cgps_aux.models.encoder_pretrained import PretrainedWords
from modeling_cgps_aux.runs.planning import make_plan

PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "call", "pri", "##ya", "now", "."]


@pytest.fixture
def bert(tmp_path):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = BertConfig(vocab_size=10, num_hidden_layers=1, max_position_embeddings=16, **sizes)
    BertModel(config).save_pretrained(folder := tmp_path / "bert")
    BertTokenizer(vocab={piece: i for i, piece in enumerate(PIECES)}).save_pretrained(folder)
    return str(folder)


def test_a_word_is_the_mean_of_its_pieces_and_the_state_holds_everything(bert):
    described = json.loads(json.dumps(PretrainedWords.describe(bert)))
    assert bert not in str(described)
    (first := PretrainedWords(described)).load_pretrained(bert)
    (words := PretrainedWords(described)).load_state_dict(first.state_dict())
    assert not any(parameter.requires_grad for parameter in words.parameters())

    inputs = AutoTokenizer.from_pretrained(bert)("call Priya now", return_tensors="pt")
    pieces = AutoModel.from_pretrained(bert)(**inputs).last_hidden_state[0]
    expected = torch.stack([pieces[1], pieces[2:4].mean(0), pieces[4]])
    vectors = words([["call", "Priya", "now"], ["Priya"] * 20])  # longer than its 16 positions
    assert vectors.shape == (2, 20, words.width) and vectors[1].any(-1).all()
    assert torch.allclose(vectors[0, :3], expected, atol=1e-5) and not vectors[0, 3:].any()

    words.model.forward = None  # a training sentence is read once
    assert torch.equal(words([["call", "Priya", "now"]])[0], vectors[0, :3])


def test_a_wrong_name_gets_one_line(tmp_path):
    with pytest.raises(InputError, match="Cannot load the pretrained encoder") as error:
        PretrainedWords.describe(str(tmp_path / "nothing"))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(("renamed", "is_refused"), [("layer", True), ("pooler", False)])
def test_an_encoder_whose_weights_do_not_load_is_refused(bert, renamed, is_refused):
    weights = load_file(path := f"{bert}/model.safetensors")
    save_file({key.replace(renamed, "other"): value for key, value in weights.items()}, path)
    with pytest.raises(InputError, match="its files lack") if is_refused else nullcontext():
        PretrainedWords(PretrainedWords.describe(bert)).load_pretrained(bert)


def answers(folder, commands):
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder)
    ids = model.generate(**tokenizer(commands, padding=True, return_tensors="pt"))
    return tokenizer.batch_decode(ids, skip_special_tokens=True)


def test_the_pointer_keeps_its_encoder_frozen_and_needs_no_original(bert, tmp_path):
    rows = [
        {"source": "Call Priya.", "target": "call(Priya)"},
        {"source": "Now.", "target": "go()"},
    ]
    settings = {"preset": "pointer", "max_steps": 40, "warmup_steps": 5, "hidden_size": 32}
    folder = tmp_path / "run"
    train(train_dataset=rows, pretrained_encoder=bert, **settings, output_dir=folder)
    (original := PretrainedWords(PretrainedWords.describe(bert))).load_pretrained(bert)
    shutil.rmtree(bert)
    assert answers(folder, ["Call Priya.", "Now."]) == ["call(Priya)", "go()"]
    assert bert not in (folder / "run.json").read_text()
    further = make_plan({"model_name_or_path": str(folder), "train_dataset": rows}).build_model()
    for model in (AutoModel.from_pretrained(folder), further):
        assert torch.equal(model.encoder.pretrained([["Priya"]]), original([["Priya"]]))


@pytest.mark.slow
def test_minilm_lets_the_pointer_read_synonyms(tmp_path):
    try:
        PretrainedWords.describe(name := "sentence-transformers/all-MiniLM-L6-v2")
    except InputError as error:
        pytest.skip(str(error))
    verbs = {"Buy": "BUY", "Close": "CLOSE", "Repair": "REPAIR", "Clean": "CLEAN"}
    rows = [
        {"source": f"{verb} the {thing}.", "target": f"{token}({thing.upper()})"}
        for verb, token in verbs.items()
        for thing in ("car", "door", "window", "shop", "box", "gate")
    ]
    settings = {"preset": "pointer", "max_steps": 200, "warmup_steps": 10}
    train(train_dataset=rows, pretrained_encoder=name, **settings, output_dir=tmp_path)
    found = answers(tmp_path, ["Purchase the automobile.", "Shut the door.", "Fix the gate."])
    assert found == ["BUY(CAR)", "CLOSE(DOOR)", "REPAIR(GATE)"]


def test_a_config_keeps_only_the_last_part_of_an_encoders_path(bert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(bert, "acme/encoder")
    assert PretrainedWords.describe("acme/encoder")["name"] == "encoder"
