"""How long `cgps` takes to list its commands, to refuse a name, and to show one command's help.

Times are each process's CPU time, from the interpreter's start to its end.
"""

import os
import statistics
import subprocess
import sys
from pathlib import Path

ROUNDS = 3
EXIT_STATUS = {"--help": 0, "trian": 2, "predict --help": 0}
SCRIPT = "import sys; from cgps_launcher import main; sys.exit(main())"  # as pip writes `cgps`


def seconds(arguments: str) -> float:
    command = [sys.executable, "-c", SCRIPT, *arguments.split()]
    before = os.times()
    done = subprocess.run(command, cwd=Path(__file__).parents[1], text=True, capture_output=True)
    after = os.times()
    if done.returncode != EXIT_STATUS[arguments] or "predict" not in done.stdout + done.stderr:
        raise ChildProcessError(f"cgps {arguments} failed: {done.stderr}")
    return sum(after[2:4]) - sum(before[2:4])  # the children's user and system time


def startup_rows(data_dir: str | None) -> list[list[str]]:
    rows = [["Command", "CPU time"]]
    for arguments in EXIT_STATUS:
        median = statistics.median(seconds(arguments) for _ in range(ROUNDS))
        rows.append([f"cgps {arguments}", f"{median:.2f} s"])
    return rows
