"""Small tasks and models that the tests share."""

import os
import random
import socket
import subprocess
import sys
import venv
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path

import torch

from modeling_cgps_aux import (
    CGPSConfig,
    CGPSModel,
    Example,
    StreamCollator,
    Task,
    build_tokenizer,
    encode_examples,
)
from modeling_cgps_aux.data.files import read_commands
from modeling_cgps_aux.data.streams import describe_streams, label
from modeling_cgps_aux.data.tokenization import id_ranges
from modeling_cgps_aux.tasks.scan import TASKS, all_pairs, counters, paper_sequences

ROOT = Path(__file__).parents[1]
SHIPPED = ROOT / "model_cards"
BUILD_FILES = ("setup.py", "pyproject.toml", "README.md", "cgps_launcher.py")  # and the package
TINY = {"hidden_size": 16, "intermediate_size": 32, "per_device_train_batch_size": 16}
TINY_FLAGS = [word for name, value in TINY.items() for word in (f"--{name}", str(value))]
TINY_TASK = "support:tiny_task"
DECODERS = ["transformer", "chain"]


@cache
def short_pairs():
    return random.Random(0).sample([pair for pair in all_pairs() if len(pair.target) <= 9], 200)


def tiny_splits(data_dir=None):
    pairs = short_pairs()
    return {"train": pairs[:160], "validation": pairs[160:177], "test": pairs[177:]}


tiny_task = replace(TASKS["scan/length"], load=tiny_splits)
plain_task = Task(tiny_splits)
copying_task = Task(lambda _: {"train": [Example(row.source, row.source) for row in short_pairs()]})
tagged_task = Task(tiny_splits, {"tags": lambda example: {"tag": [0] * len(example.target)}})


def labelled(decoder_type, split="train"):
    return label(tiny_splits()[split], counters if decoder_type == "chain" else paper_sequences)


@cache
def tiny_tokenizer():
    return build_tokenizer(tiny_splits()["train"])


def tiny_model(decoder_type="transformer", seed=0, **settings):
    train = labelled(decoder_type)
    defaults = {"hidden_size": 16, "intermediate_size": 32, "aux_streams": describe_streams(train)}
    torch.manual_seed(seed)
    return CGPSModel(
        CGPSConfig(**id_ranges(train), decoder_type=decoder_type, **defaults | settings)
    ).eval()


def batch_of(examples):
    return StreamCollator()(encode_examples(examples, tiny_tokenizer()))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def environment(**extra):
    return os.environ | {"PYTHONPATH": str(ROOT / "tests"), "OMP_NUM_THREADS": "1", **extra}


def run_python(*arguments, python=sys.executable, cwd=ROOT, env=None):
    done = subprocess.run(
        [str(python), *map(str, arguments)],
        cwd=cwd,
        env=env or environment(),
        text=True,
        capture_output=True,
        stdin=subprocess.DEVNULL,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return done


def new_environment(folder, *requirements):
    """A virtual environment with these requirements. It borrows our torch, which is large."""
    venv.create(folder, with_pip=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    torch = metadata.distribution("torch")
    for name in {file.parts[0] for file in torch.files} - {".."}:
        (packages / name).symlink_to(torch.locate_file(name))
    python = folder / "bin/python"
    run_python(
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-compile",
        *requirements,
        python=python,
        env=os.environ,
    )
    return python


def isolated(tmp_path, **extra):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "PYTHON"))}
    return inherited | {"HF_HOME": str(tmp_path / "home"), "OMP_NUM_THREADS": "1", **extra}


def commands_in(path, column=None):
    return [words for words in read_commands(path, column).values() if words is not None]
