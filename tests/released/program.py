"""A program written against commit 3e7f820. It uses each public name, and is never to be edited."""

import evaluate
import numpy as np
import torch
from torch import nn
from transformers import AutoModel, AutoTokenizer

from modeling_cgps_aux import (
    METRIC_PATH,
    CGPSConfig,
    CGPSModel,
    CGPSPipeline,
    CGPSTrainer,
    CGPSTrainingArguments,
    Decoder,
    Example,
    GoalConfig,
    GoalModel,
    GoalTask,
    InputError,
    Scenes,
    State,
    StreamCollator,
    Task,
    build_tokenizer,
    encode_examples,
    load_dataset,
    train,
)

ROWS = [
    Example([sound, word], [sound.upper()] * count)
    for sound in ("tap", "clap", "stomp")
    for count, word in enumerate(("once", "twice", "thrice"), start=1)
]


def countdown(example):
    return {"left": list(reversed(range(len(example.target))))}


def load(data_dir, train_size=8):
    return {"train": ROWS[:train_size], "test": [row.to_row() for row in ROWS[train_size:]]}


def load_scenes(args):
    grids = np.random.default_rng(0).integers(2, size=(args.scenes_per_mission, 2, 2, 1))
    wanted = grids[:, 0, 0, 0]
    missions = [("small", "big")[size] for size in wanted]
    return {"train": Scenes(missions, grids, grids[..., 0] == wanted[:, None, None])}


class Summing(Decoder, name="summing"):
    points = True

    def __init__(self, config):
        super().__init__(config)
        sizes = config.stream_sizes.values()
        self.heads = nn.ModuleList(nn.Linear(config.hidden_size, size) for size in sizes)

    def start(self, encoded, trace):
        return State({"sum": (encoded.vectors["c"].sum(1, keepdim=True),)}, trace)

    def step(self, state, previous):
        hidden = state.tensors["sum"][0].expand(-1, previous.shape[1], -1)
        tensors = state.tensors | {"hidden": (hidden * self.config.sight,)}
        return State(tensors, state.trace, state.length + previous.shape[1])

    def predict(self, state, column, current):
        return self.heads[column](*state.tensors["hidden"])


drums = Task(load, {"countdown": countdown}, "Ours.", options=("train_size",))
sizes = GoalTask(load_scenes, factors={"size": ["small", "big"]})

data = load_dataset("__main__:drums", stream_set="countdown")
tokenizer = build_tokenizer(data["train"])
config = CGPSConfig(vocab_size=len(tokenizer), aux_streams=[{"name": "left", "size": 3}], sight=2)
model = CGPSModel(config)
features = encode_examples(data["train"], tokenizer, model.config)
assert features[1]["aux_labels"] == {"left": [1, 0]}
assert model(**StreamCollator()(features)).loss > 0
assert "aux_labels" not in StreamCollator(0, with_streams=False)(features)
trainer = CGPSTrainer(
    model, CGPSTrainingArguments("by-hand", max_steps=2), tokenizer, data["train"], data["test"]
)
trainer.train()
assert trainer.evaluate()["eval_rows"] == 1
assert trainer.predict(data["test"]).predictions[0].source == "stomp thrice"

settings = {"preset": "paper", "decoder_type": "summing", "sight": 2, "train_size": 7}
result = train(task="__main__:drums", **settings, max_steps=2, output_dir="summing")
assert result.scores["test_rows"] == 2 and result.record.settings["sight"] == 2
assert result.is_main_process and result.example and "--sight 2" in result.record.command
model = AutoModel.from_pretrained(result.output_dir)
assert model.config.lexicon
pipeline = CGPSPipeline(model=model, tokenizer=AutoTokenizer.from_pretrained(result.output_dir))
assert {"generated_text", "prediction", "aux", "truncated", "source"} <= pipeline("tap once").keys()
try:
    pipeline("snap once")
except InputError as error:
    assert "snap" in str(error)
else:
    raise AssertionError("An unknown word was read.")

result = train(task="__main__:sizes", scenes_per_mission=9, max_steps=2, output_dir="sizes")
assert result.scores["train_rows"] == 9
assert GoalModel(GoalConfig())(torch.tensor([[3, 2]]), grid=[[[[0]]]]).logits.shape == (1, 1, 1)

metric = evaluate.load(METRIC_PATH, cache_dir="metric")
assert metric.compute(predictions=[["A"]], references=[["A"]]) == {"exact_match": 1}
