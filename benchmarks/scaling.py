"""Time and peak memory of the whole default command, on SCAN and on ten times as much data."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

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


class Cost(NamedTuple):
    seconds: float
    cpu: float
    peak: int  # bytes
    scores: dict[str, float]


def whole_command(flags: Mapping[str, str], output_dir: str | None = None) -> Cost:
    with tempfile.TemporaryDirectory() as temporary:
        flags = {**flags, "output_dir": output_dir or temporary}
        command = [sys.executable, "-m", "modeling_cgps_aux.cli", "train"]
        command += [f"--{name}={value}" for name, value in flags.items()]
        started = time.perf_counter()
        with subprocess.Popen(
            command, cwd=Path(__file__).parent, stdout=subprocess.DEVNULL
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise ChildProcessError(f"This failed: {shlex.join(command)}")
        seconds = time.perf_counter() - started
        scores = json.loads(Path(flags["output_dir"], "all_results.json").read_text())
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak, scores)


def measure(task: str) -> list[str]:
    seconds, _, peak, scores = whole_command({"task": task})
    return [
        f"{seconds:.0f} s",
        f"{scores['train_runtime']:.0f} s",
        f"{peak / 1e9:.2f} GB",
        f"{scores['test_exact_match']:.2%}",
    ]


def scaling_rows(data_dir: str | None) -> list[list[str]]:
    return [
        [
            "cgps train",
            "Whole command",
            "Of which training",
            "Peak memory",
            "Test exact match",
        ],
        [DEFAULT_TASK, *measure(DEFAULT_TASK)],
        [f"{COPIES} copies of each pair", *measure("scaling:tenfold")],
    ]
