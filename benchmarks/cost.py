"""The time and peak memory of a command.

A process inherits its parent's peak memory, and a benchmark may have held a large model. So this
file also runs as a small process that stands between the two.
"""

import json
import resource
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple


class Cost(NamedTuple):
    seconds: float
    cpu: float
    peak: int  # bytes
    output: str


def cost_of(command: list[str], **options: Any) -> Cost:
    """`options` go to `subprocess.run`."""
    relay = [sys.executable, str(Path(__file__).resolve()), *command]
    done = subprocess.run(relay, stdout=subprocess.PIPE, text=True, **options)
    if done.returncode:
        raise ChildProcessError(f"This failed: {shlex.join(command)}")
    return Cost(*json.loads(done.stdout))


def _measure(command: list[str]) -> Cost:
    started = time.perf_counter()
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(done.returncode)
    seconds, usage = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak, done.stdout)


if __name__ == "__main__":
    print(json.dumps(_measure(sys.argv[1:])))
