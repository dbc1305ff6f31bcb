"""Write the fixtures of test_release.py. Run it in this folder, with commit 3e7f820 installed."""

import json
import shutil
from pathlib import Path

from modeling_cgps_aux import CGPSPipeline, GoalModel, train

SMALL = {"hidden_size": 8, "max_steps": 40, "per_device_train_batch_size": 8, "warmup_steps": 0}
SEQUENCE = SMALL | {"intermediate_size": 8, "encoder_layers": 1, "train_file": "pairs.csv"}
GROUNDED = SMALL | {"task": "gscan", "train_size": 200, "test_size": 2}
RUNS = {
    "chain": SEQUENCE | {"preset": "fast", "save_steps": 20, "sight": 9},
    "transformer": SEQUENCE | {"preset": "paper"},
    "pointer": SEQUENCE | {"preset": "cogs", "decoder_layers": 1, "num_attention_heads": 2},
    "t5": SEQUENCE | {"preset": "transformer", "decoder_layers": 1, "learning_rate": 0.03},
    "walker": GROUNDED | {"preset": "walker", "intermediate_size": 8},
    "lstm": GROUNDED | {"preset": "lstm", "learning_rate": 0.03},
    "goal": SMALL | {"task": "babyai/goto_local", "scenes_per_mission": 2},
}
COMMANDS = ["tap double", "stomp triple then clap", "clap then tap double"]
WALKS = [
    {"command": "push a red circle", "grid": [[[0, 0, 0, 1], [0] * 4], [[0] * 4, [1, 1, 2, 0]]]}
]
MISSION = {
    "mission": "go to the red ball",
    "grid": [[[6, 1, 0], [5, 0, 0]], [[6, 0, 0], [1, 0, 0]]],
}
KEPT = ("config.json", "generation_config.json", "model.safetensors", "run.json", "tokenizer*.json")


def answers(folder, name):
    """What the pipeline says, and the logits behind it."""
    from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer

    model = (AutoModel if name == "goal" else AutoModelForSeq2SeqLM).from_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    if isinstance(model, GoalModel):
        inputs = tokenizer([MISSION["mission"]], return_tensors="pt")
        return {"logits": model(**inputs, grid=[MISSION["grid"]]).logits.flatten().tolist()}
    grid = {"grid": [WALKS[0]["grid"]]} if name in ("walker", "lstm") else {}
    inputs = tokenizer([WALKS[0]["command"] if grid else COMMANDS[1]], return_tensors="pt")
    logits = model(**inputs, **grid, labels=inputs.input_ids.new_tensor([[3, 4, 2]])).logits
    pipeline = CGPSPipeline(model=model, tokenizer=tokenizer)
    records = pipeline(WALKS if grid else COMMANDS, max_new_tokens=8)
    return {"logits": logits.flatten().tolist(), "records": records}


def copy(source, destination, patterns):
    destination.mkdir(parents=True)
    for file in (file for pattern in patterns for file in source.glob(pattern)):
        shutil.copy(file, destination)


if __name__ == "__main__":
    for name, settings in RUNS.items():
        train(**settings, output_dir=f"scratch/{name}")
        copy(Path("scratch", name), Path(name), KEPT)
        Path(name, "answers.json").write_text(json.dumps(answers(name, name)) + "\n")

    state = ("*.pt", "*.pth", "trainer_state.json")
    copy(Path("scratch/chain/checkpoint-20"), Path("unfinished/checkpoint-20"), KEPT + state)
    record = json.loads(Path("chain/run.json").read_text()) | {"scores": {}}
    Path("unfinished/run.json").write_text(json.dumps(record, indent=2) + "\n")
    shutil.rmtree("scratch")
