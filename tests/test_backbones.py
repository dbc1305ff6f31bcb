"""Pretrained models that are unlike T5 and BART, and checkpoints that are saved in mid-run."""

import pytest
import torch
from safetensors.torch import load_file
from support import ROOT, free_port, run_python
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer

from modeling_cgps_aux import InputError, train

PAIRS = [
    {"source": "walk", "target": "a", "aux_left": [0]},
    {"source": "walk twice", "target": "a a", "aux_left": [1, 0]},
    {"source": "jump", "target": "b", "aux_left": [0]},
]
SHORT = {"train_dataset": PAIRS, "disable_tqdm": True, "bf16": False, "warmup_steps": 0}
TOKENS = {"pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 3}
LIKE_BART = {"d_model": 16, "init_std": 0.1, "max_position_embeddings": 32, **TOKENS} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 16}.items()
}


def save_backbone(folder, stock, kind, **settings):
    tokenizer = AutoTokenizer.from_pretrained(stock["t5"])
    if kind == "t5gemma":
        side = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "head_dim": 8}
        side |= {"num_attention_heads": 2, "num_key_value_heads": 2, "initializer_range": 0.1}
        side |= TOKENS | {"vocab_size": len(tokenizer), "eos_token_id": [1, 2]}
        settings = {"encoder": side, "decoder": dict(side)}
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, vocab_size=len(tokenizer), **settings)
    AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize(
    ("kind", "preset", "aux"),
    [
        ("mbart", "pretrained", "columns"),
        ("t5gemma", "pretrained", "columns"),
        ("t5gemma", "pretrained-chain", "columns"),
        ("t5gemma", "pretrained", "none"),
    ],
)
def test_a_backbone_that_names_no_start_token_learns(kind, preset, aux, stock, tmp_path, cgps):
    name = save_backbone(tmp_path / "backbone", stock, kind, **LIKE_BART)
    settings = SHORT | {"max_steps": 40, "learning_rate": 0.01, "new_rate_factor": 1.0, "aux": aux}
    settings |= {"preset": preset, "whole_tokens": True, "model_name_or_path": name}
    assert train(**settings, output_dir=tmp_path / "run").scores["train_exact_match"] == 1
    assert cgps("predict", tmp_path / "run", "walk twice")[1] == "a a\n"


@pytest.mark.parametrize("aux", ["columns", "none"])
def test_a_lora_checkpoint_is_a_whole_model_and_resumes_exactly(aux, stock, tmp_path):
    pytest.importorskip("peft")
    settings = SHORT | {"model_name_or_path": stock["t5"], "preset": "pretrained", "aux": aux}
    settings |= {"lora_rank": 2, "max_steps": 4, "save_steps": 2, "learning_rate": 0.01}
    whole = train(**settings, output_dir=tmp_path / "whole").output_dir
    last, loading = AutoModelForSeq2SeqLM.from_pretrained(
        whole / "checkpoint-4", output_loading_info=True
    )
    assert not any(loading.values())
    final = AutoModelForSeq2SeqLM.from_pretrained(whole)
    torch.testing.assert_close(last.state_dict(), final.state_dict())

    settings["resume_from_checkpoint"] = str(whole / "checkpoint-2")
    resumed = train(**settings, output_dir=tmp_path / "resumed").output_dir
    weights = [load_file(folder / "model.safetensors") for folder in (whole, resumed)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    (whole / "checkpoint-2/lora.safetensors").unlink()
    with pytest.raises(InputError, match=r"lora\.safetensors is missing"):
        train(**settings, output_dir=tmp_path / "refused")


@pytest.mark.slow
def test_two_processes_train_a_backbone_that_drops_layers(stock, tmp_path):
    drops = {"encoder_layerdrop": 0.5, "decoder_layerdrop": 0.5}
    name = save_backbone(tmp_path / "backbone", stock, "m2m_100", **LIKE_BART, **drops)
    launch = ["--config_file", ROOT / "training/accelerate/two_cpu_processes.yaml"]
    launch += ["--main_process_port", free_port(), "training/train.py"]
    (pairs := tmp_path / "pairs.csv").write_text("source,target\nwalk,a\njump,b\n")
    flags = ["--train_file", pairs, "--model_name_or_path", name, "--aux", "none"]
    flags += ["--max_steps", 8, "--use_cpu", "--ddp_backend", "gloo"]
    run_python(
        "-m", "accelerate.commands.launch", *launch, *flags, "--output_dir", tmp_path / "run"
    )
    assert (tmp_path / "run/model.safetensors").is_file()
