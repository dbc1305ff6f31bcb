"""Time and peak memory of `cgps split --by compound`, as the rows grow tenfold."""

import json
import random
import sys
import tempfile
from pathlib import Path

from cost import cost_of

SIZES = (10_000, 100_000)
FUNCTIONS, NAMES, MAX_DEPTH = 60, 500, 5


def draw(rng: random.Random, depth: int = 0) -> tuple[str, str]:
    """A request and its nested call. A few functions and names are far commoner than the rest."""
    if depth == MAX_DEPTH or (depth > 1 and rng.random() < 0.4):
        name = f"name{int(NAMES ** rng.random())}"
        return name, name
    function = int(FUNCTIONS ** rng.random())
    parts = [draw(rng, depth + 1) for _ in range(1 + (function % 3 == 0))]
    words, calls = zip(*parts, strict=True)
    return f"the word{function} of {' and '.join(words)}", f"f{function}({', '.join(calls)})"


def measure(rows: int) -> tuple[float, float, float]:
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        lines = ["source\ttarget", *("\t".join(draw(rng)) for _ in range(rows))]
        (path := Path(folder, "pairs.tsv")).write_text("\n".join(lines))
        command = [sys.executable, "-m", "modeling_cgps_aux.cli", "split", str(path)]
        cost = cost_of([*command, "--output_dir", folder])
        test = json.loads(Path(folder, "split.json").read_text())["parts"]["test"]
    return cost.cpu, cost.peak / 1e9, test["compound_divergence"]


def splitting_rows(data_dir: str | None) -> list[list[str]]:
    small, large = figures = list(map(measure, SIZES))
    return [
        ["Rows", "CPU time", "Peak memory", "Compound divergence"],
        *(
            [f"{rows:,}", f"{seconds:.0f} s", f"{peak:.2f} GB", f"{divergence:.2f}"]
            for rows, (seconds, peak, divergence) in zip(SIZES, figures, strict=True)
        ),
        ["Growth", f"{large[0] / small[0]:.1f}x", f"{large[1] / small[1]:.1f}x", ""],
    ]
