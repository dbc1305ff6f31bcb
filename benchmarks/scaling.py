"""Time and peak memory of the whole training command, and how they grow with the data."""

import json
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cost import cost_of

from modeling_cgps_aux.data.examples import Example, Splits
from modeling_cgps_aux.tasks import DEFAULT_TASK, find_task

COPIES = 10
DEFAULT = find_task(DEFAULT_TASK)


def copied(data_dir: Path | None) -> Splits:
    return {
        name: [Example(list(row.source), list(row.target)) for _ in range(COPIES) for row in rows]
        for name, rows in DEFAULT.load(data_dir).items()
    }


tenfold = replace(DEFAULT, load=copied)


class Training(NamedTuple):
    seconds: float
    cpu: float
    peak: int  # bytes
    scores: dict[str, float]


def whole_command(flags: Mapping[str, str], output_dir: str | None = None) -> Training:
    with tempfile.TemporaryDirectory() as temporary:
        flags = {**flags, "output_dir": output_dir or temporary}
        command = [sys.executable, "-m", "modeling_cgps_aux.cli", "train"]
        command += [f"--{name}={value}" for name, value in flags.items()]
        seconds, cpu, peak, _ = cost_of(command, cwd=Path(__file__).parent)
        scores = json.loads(Path(flags["output_dir"], "all_results.json").read_text())
    return Training(seconds, cpu, peak, scores)


def measure(flags: Mapping[str, str]) -> list[str]:
    seconds, _, peak, scores = whole_command(flags)
    return [
        f"{seconds:.0f} s",
        f"{scores['train_runtime']:.0f} s",
        f"{peak / 1e9:.2f} GB",
        f"{scores['test_exact_match']:.2%}",
    ]


def scaling_rows(data_dir: str | None) -> list[list[str]]:
    place = {"data_dir": str(Path(data_dir).resolve())} if data_dir else {}
    runs = {
        DEFAULT_TASK: {"task": DEFAULT_TASK},
        f"{COPIES} copies of each pair": {"task": "scaling:tenfold"},
        "cogs/varfree, with tree": {"task": "cogs/varfree", "preset": "tree"},
        "snips": {"task": "snips"},
    }
    return [
        ["cgps train", "Whole command", "Of which training", "Peak memory", "Test exact match"],
        *([name, *measure(flags | place)] for name, flags in runs.items()),
    ]
