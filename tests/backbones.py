"""Tiny random stand-ins for pretrained sequence-to-sequence models."""

import torch
from support import short_pairs
from tokenizers import pre_tokenizers
from transformers import AutoConfig, AutoModelForSeq2SeqLM, BartTokenizer, T5Tokenizer

WORDS = sorted({word for pair in short_pairs() for word in pair.source})


def save_backbones(root):
    """A model type -> its folder. T5 lacks "{" and "^"; BART starts and forces as a real one."""
    letters = "abcdefghijklmnopqrstuvwxyz"
    pieces = ["<pad>", "</s>", "<unk>", "▁", *letters, *letters.upper(), "_", "}", ":"]
    pieces += [f"▁{word}" for word in WORDS]
    t5 = T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=2)
    marks = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    pieces = [*marks, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    bart = BartTokenizer(vocab={piece: index for index, piece in enumerate(pieces)}, merges=[])
    sizes = {
        "t5": {
            "d_kv": 16,
            "d_ff": 32,
            "num_layers": 1,
            "num_heads": 2,
            "decoder_start_token_id": 0,
        },
        "bart": {"max_position_embeddings": 128, "init_std": 0.1}
        | {
            f"{side}_{name}": size
            for side in ("encoder", "decoder")
            for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 32}.items()
        },
    }
    for kind, tokenizer in {"t5": t5, "bart": bart}.items():
        torch.manual_seed(0)
        config = AutoConfig.for_model(kind, vocab_size=len(tokenizer), d_model=32, **sizes[kind])
        model = AutoModelForSeq2SeqLM.from_config(config)
        if kind == "bart":
            model.generation_config.update(forced_bos_token_id=0, no_repeat_ngram_size=3)
        model.save_pretrained(root / kind)
        tokenizer.save_pretrained(root / kind)
        if kind == "t5":  # Flan-T5 has an output layer of its own
            model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.shared.weight))
            model.save_pretrained(root / "untied")
            tokenizer.save_pretrained(root / "untied")
    return {folder.name: str(folder) for folder in root.iterdir()}
