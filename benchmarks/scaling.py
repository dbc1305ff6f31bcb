"""Time and peak memory of the whole default command, on SCAN and on ten times as much data."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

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


def measure(task: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "modeling_cgps_aux.cli",
            "train",
            "--task",
            task,
            "--output_dir",
            folder,
        ]
        started = time.perf_counter()
        with subprocess.Popen(
            command, cwd=Path(__file__).parent, stdout=subprocess.DEVNULL
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise ChildProcessError(f"Training on {task} failed.")
        seconds = time.perf_counter() - started
        scores = json.loads(Path(folder, "all_results.json").read_text())
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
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
