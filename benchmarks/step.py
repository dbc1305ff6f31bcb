"""A whole training step of `paper`, beside that of the release 750aa73, in CPU time.

Each trains in a process of its own, on the same batches. They take turns of a few steps, so that a
drift in the machine's speed hits them alike.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from startup import ROOT, unpack_release

RELEASE, TURNS = "750aa73", 20
SETTINGS = {"task": "scan/mcd3", "preset": "paper", "use_cpu": True}
WORKER = Path(__file__).with_name("step_worker.py")


def step_seconds(checkouts: list[Path], data_dir: str | None) -> list[float]:
    with ExitStack() as stack:
        workers = []
        for checkout in checkouts:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            log = stack.enter_context(tempfile.TemporaryFile("w+"))
            settings = SETTINGS | {"output_dir": folder, "data_dir": data_dir}
            process = subprocess.Popen(
                [sys.executable, WORKER, json.dumps(settings)],
                env=os.environ | {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
            workers.append((stack.enter_context(process), log))
            read_turn(*workers[-1])  # the first has the imports and the data in it
        turns = [[take_turn(*worker) for worker in workers] for _ in range(TURNS)]
    return list(map(statistics.mean, zip(*turns, strict=True)))


def read_turn(process: subprocess.Popen, log: IO[str]) -> float:
    assert process.stdout is not None
    if line := process.stdout.readline():
        return float(line)
    log.seek(0)
    raise ChildProcessError(f"Training failed: {log.read()}")


def take_turn(process: subprocess.Popen, log: IO[str]) -> float:
    print(file=process.stdin, flush=True)
    return read_turn(process, log)


def step_rows(data_dir: str | None) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        unpack_release(release := Path(folder), RELEASE)
        now, then = step_seconds([ROOT, release], data_dir)
    return [
        ["CPU time", "Now", RELEASE, "Speed-up"],
        [
            "a step of paper on MCD3",
            *(f"{s * 1e3:.0f} ms" for s in (now, then)),
            f"{then / now:.2f}x",
        ],
    ]
