"""Stock models that start or cache their decoding in a way of their own."""

import pytest
import torch
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer

from modeling_cgps_aux import train

PAIRS = [("walk", "a"), ("jump", "b c")]


def save_like(original, folder, model_type, **changes):
    fields = AutoConfig.from_pretrained(original).to_diff_dict() | changes
    del fields["model_type"], fields["architectures"]
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, **fields)
    AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
    AutoTokenizer.from_pretrained(original).save_pretrained(folder)
    return folder


def test_mbart_decodes_from_the_token_that_it_trained_from(stock, tmp_path):
    base = save_like(stock["bart"], tmp_path / "mbart", "mbart", decoder_start_token_id=50)
    settings = {"aux": "none", "max_steps": 40, "learning_rate": 1e-2, "bf16": False}
    run = train(model_name_or_path=base, train_dataset=PAIRS, **settings, output_dir=tmp_path / "a")
    inputs = run.tokenizer(["jump"], return_tensors="pt")
    ids = run.model.generate(**inputs)
    assert ids[0, 0] == run.model.prepare_decoder_input_ids_from_labels(ids[:, 1:])[0, 0]
    assert run.scores["train_exact_match"] == 1


@pytest.mark.parametrize("labeller", [None, lambda row: {"n": [0] * len(row.target)}])
def test_a_t5_may_have_a_deeper_decoder(labeller, stock, tmp_path, cgps):
    start = save_like(stock["t5"], tmp_path / "t5", "t5", num_decoder_layers=2)
    settings = {"train_dataset": PAIRS, "labeller": labeller, "max_steps": 1}
    settings |= {} if labeller else {"aux": "none"}
    run = train(model_name_or_path=start, **settings, output_dir=tmp_path / "run")
    assert run.scores["train_rows"] == 2
    assert cgps("predict", start, "jump", "--max_new_tokens", 3)[0] == 0
