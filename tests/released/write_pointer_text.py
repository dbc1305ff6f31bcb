"""Write the fixture of test_released_pointer.py. Run it in this folder, with 750aa73 installed."""

import json
import shutil
from pathlib import Path

from transformers import pipeline

from modeling_cgps_aux import train

NAMES = ["Priya", "Omar", "Lena", "Mei Chen", "Noah Berg", "Ana Maria Costa", "Ida Lund Moe"]
PAIRS = [
    *((f"Call {name}.", f'call(name="{name}")') for name in NAMES),
    *((f"Phone {name}'s sister!", f'call(name="{name}", who=sister)') for name in NAMES),
    *((f"Wait {n} minutes, please.", f"wait(for={n} + 1)") for n in range(10, 15)),
    # Each is spaced unlike the rest, and so gets a token for the exception.
    ("Add up.", "wait(for=x+1)"),
    ("Shout.", 'call(name="all !")'),
    *((f"Greet {name}.", f'call(name="{name}!")') for name in NAMES[:3]),
]
REQUESTS = [
    "Call Zoë O'Neil.",
    "Phone Ngozi's sister",
    "Wait 2.75 minutes, please.",
    "Add up.",
    "Shout.",
]
SETTINGS = {"preset": "pointer", "max_steps": 250, "warmup_steps": 10, "learning_rate": 0.02}
SETTINGS |= {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
SETTINGS |= {"encoder_layers": 1, "decoder_layers": 1, "per_device_train_batch_size": 16}
KEPT = ("config.json", "generation_config.json", "model.safetensors", "run.json", "tokenizer*.json")

if __name__ == "__main__":
    rows = [{"source": source, "target": target} for source, target in PAIRS]
    train(train_dataset=rows, **SETTINGS, output_dir="scratch")
    (folder := Path("pointer_text")).mkdir()
    for file in (file for pattern in KEPT for file in Path("scratch").glob(pattern)):
        shutil.copy(file, folder)
    records = pipeline(model="scratch", trust_remote_code=True)(REQUESTS)
    (folder / "answers.json").write_text(json.dumps(records, ensure_ascii=False) + "\n", "utf-8")
    shutil.rmtree("scratch")
