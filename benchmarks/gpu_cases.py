"""What the GPU check trains: each family and decoder, on data and backbones that are made here."""

import random
from dataclasses import dataclass, field
from pathlib import Path
from string import ascii_letters, digits, punctuation
from typing import Any

import torch
from transformers import (
    BertConfig,
    BertModel,
    BertTokenizer,
    T5Config,
    T5ForConditionalGeneration,
    T5Tokenizer,
)

from modeling_cgps_aux.data.streams import label
from modeling_cgps_aux.runs.saved import Request
from modeling_cgps_aux.tasks import requests
from modeling_cgps_aux.tasks.scan import STREAM_SETS, all_pairs

HELD_OUT_SHARE = 0.1  # of the training rows' number
CHARACTERS = ascii_letters + digits + punctuation


@dataclass(frozen=True)
class Case:
    settings: dict[str, Any]  # for `train`
    held_out: Request = field(default_factory=Request)  # by default, the task's test split
    has_beams: bool = True


def make_cases(folder: Path, rows: int) -> dict[str, Case]:
    """With about `rows` training rows each. The backbones are saved in `folder`."""
    tested = round(rows * HELD_OUT_SHARE)
    commands = random.Random(0).sample(all_pairs(), rows + tested)
    written = requests.load()

    def of_pairs(train: list, test: list, **settings: Any) -> Case:
        return Case({"train_dataset": train, **settings}, Request(examples=test))

    def scan(preset: str, streams: str | None = None, **settings: Any) -> Case:
        train = label(commands[:rows], STREAM_SETS[streams]) if streams else commands[:rows]
        aux = "columns" if streams else "none"
        return of_pairs(train, commands[rows:], preset=preset, aux=aux, **settings)

    def text(preset: str, **settings: Any) -> Case:
        train, test = written["train"][:rows], written["test"][:tested]
        return of_pairs(train, test, preset=preset, **settings)

    def gscan(preset: str) -> Case:
        return Case({"preset": preset, "task": "gscan", "train_size": rows, "test_size": tested})

    def goals(preset: str, **settings: Any) -> Case:
        scenes = {"task": "babyai/goto_local", "scenes_per_mission": max(rows // 40, 1)}
        return Case({"preset": preset, **scenes, **settings}, has_beams=False)

    t5: dict[str, Any] = {"model_name_or_path": save_t5(folder / "t5"), "whole_tokens": True}
    bert = save_bert(folder / "bert")
    return {
        "paper": scan("paper", "paper"),
        "fast": scan("fast", "counters"),
        "transformer": scan("transformer"),
        "tree": text("tree"),
        "anchor": text("anchor", pretrained_encoder=bert),
        "pointer": text("pointer"),
        "pretrained": scan("pretrained", "paper", **t5),
        "walker": gscan("walker"),
        "lstm": gscan("lstm"),
        "sparse": goals("sparse"),
        "pretrained-chain": scan("pretrained-chain", "counters", **t5),
        "pretrained-plain": scan("pretrained", **t5),
        "tree-encoder": text("tree", pretrained_encoder=bert),
        "sparse-demonstrations": goals("sparse", supervision="learned_mask"),
    }


def save_t5(folder: Path) -> str:
    words = sorted({f"▁{word}" for pair in all_pairs() for word in pair.source})
    pieces = ["<pad>", "</s>", "<unk>", "▁", *CHARACTERS, *words]
    tokenizer = T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0)
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2}
    config = T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes)
    return _save(T5ForConditionalGeneration, config, tokenizer, folder)


def save_bert(folder: Path) -> str:
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *CHARACTERS]
    pieces += [f"##{character}" for character in CHARACTERS]
    tokenizer = BertTokenizer(vocab={piece: index for index, piece in enumerate(pieces)})
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = BertConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
    return _save(BertModel, config, tokenizer, folder)


def _save(model_class: type, config: Any, tokenizer: Any, folder: Path) -> str:
    torch.manual_seed(0)
    model_class(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
