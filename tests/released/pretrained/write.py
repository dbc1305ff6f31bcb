"""Write the fixtures of test_stored_pretrained.py. Run it in this folder, with commit 750aa73."""

import json
import shutil
import tempfile
from pathlib import Path

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, T5Config, T5Tokenizer

from modeling_cgps_aux import CGPSPipeline, train

PAIRS = {"tap": "T", "tap twice": "T T", "clap": "C", "clap twice": "C C"}
ROWS = [
    {"source": source, "target": target, "aux_left": [1, 0][-len(target.split()) :]}
    for source, target in PAIRS.items()
]
RUNS = {
    "tokens_first": {"preset": "pretrained"},
    "streams_first": {"preset": "pretrained-chain"},
    "stock": {"preset": "pretrained", "aux": "none"},
}
KEPT = ("config.json", "generation_config.json", "model.safetensors", "run.json", "tokenizer*.json")


def answers(folder):
    """What the pipeline says, and the logits behind it."""
    model = AutoModelForSeq2SeqLM.from_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(["tap twice"], return_tensors="pt")
    logits = model(**inputs, labels=torch.tensor([[4, 5, 1]])).logits
    records = CGPSPipeline(model=model, tokenizer=tokenizer)(list(PAIRS))
    return {"logits": logits.flatten().tolist(), "records": records}


def save_backbone(folder):
    pieces = ["<pad>", "</s>", "<unk>", "▁", "▁T", "▁C", "▁tap", "▁clap", "▁twice", *"TCtaplcwie"]
    tokenizer = T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0)
    sizes = {"d_model": 12, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    config = T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes)
    torch.manual_seed(0)
    AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


if __name__ == "__main__":
    save_backbone("backbone")
    for name, settings in RUNS.items():
        heads = {"hidden_size": 8, "intermediate_size": 8, "new_rate_factor": 1.0}
        settings = settings | ({} if name == "stock" else heads)
        settings |= {"max_steps": 200, "learning_rate": 0.02, "bf16": False}
        with tempfile.TemporaryDirectory() as run:
            train(train_dataset=ROWS, model_name_or_path="backbone", output_dir=run, **settings)
            Path(name).mkdir()
            for file in (file for pattern in KEPT for file in Path(run).glob(pattern)):
                shutil.copyfile(file, Path(name, file.name))
        Path(name, "answers.json").write_text(json.dumps(answers(name)) + "\n")
    shutil.rmtree("backbone")
