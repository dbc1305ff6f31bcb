"""How long `cgps` takes to show its help or refuse a name, beside the first release.

Times are each process's CPU time, from the interpreter's start to its end.
"""

import compileall
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT, RELEASE, ROUNDS = Path(__file__).parents[1], "3e7f820", 3
EXIT_STATUS = {"--help": 0, "trian": 2}


def unpack_release(folder: Path, commit: str = RELEASE) -> None:
    """With its bytecode, as pip would install it."""
    archive = folder / "release.tar"
    parts = ["modeling_cgps_aux", "setup.py"]
    subprocess.run(["git", "archive", "-o", archive, commit, *parts], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, folder)
    compileall.compile_dir(folder, quiet=1)


def seconds(checkout: Path, argument: str) -> float:
    """Of what the script that pip makes of that checkout's entry point does."""
    (module,) = re.findall(r'"cgps = ([\w.]+):main"', (checkout / "setup.py").read_text())
    program = f"import sys; from {module} import main; sys.exit(main())"
    before = os.times()
    done = subprocess.run(
        [sys.executable, "-c", program, argument], cwd=checkout, text=True, capture_output=True
    )
    after = os.times()
    if done.returncode != EXIT_STATUS[argument] or "predict" not in done.stdout + done.stderr:
        raise ChildProcessError(f"cgps {argument} failed in {checkout}: {done.stderr}")
    return sum(after[2:4]) - sum(before[2:4])  # the children's user and system time


def startup_rows(data_dir: str | None) -> list[list[str]]:
    rows = [["CPU time", "Now", "First release", "Ratio"]]
    with tempfile.TemporaryDirectory() as folder:
        unpack_release(release := Path(folder))
        for argument in EXIT_STATUS:
            pairs = [(seconds(ROOT, argument), seconds(release, argument)) for _ in range(ROUNDS)]
            now, then = map(statistics.median, zip(*pairs, strict=True))
            rows.append(
                [f"cgps {argument}", f"{now:.2f} s", f"{then:.1f} s", f"1/{then / now:.0f}"]
            )
    return rows
