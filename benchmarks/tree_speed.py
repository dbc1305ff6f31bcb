"""The tree preset beside fast and pointer, and how its induction grows. Times are CPU times."""

import random
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from scaling import whole_command
from training_speed import plan_of

from modeling_cgps_aux.data.examples import Example
from modeling_cgps_aux.induction import induce_templates
from modeling_cgps_aux.models.prediction import Predictor
from modeling_cgps_aux.runs.loading import load_checkpoint

SCAN = {
    f"{split}_file": f"scan/length_split/tasks_{split}_length.txt" for split in ("train", "test")
}
COGS = {"train_file": "cogs_varfree/train.tsv", "test_file": "cogs_varfree/test.tsv"}
FREE_TEXT_ROWS, FREE_TEXT_WORDS = 5000, 3000


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def compared(title: str, ours: float, other: str, theirs: float) -> list[str]:
    return [title, f"{ours:.1f} s", f"{other}: {theirs:.1f} s", f"{ours / theirs:.2f}"]


def free_text() -> list[Example]:
    """Sentences whose words are as uneven in frequency as a language's, and tell nothing."""
    rng, ranks = random.Random(0), range(1, FREE_TEXT_WORDS)

    def sentence(prefix: str) -> list[str]:
        drawn = rng.choices(ranks, [1 / rank for rank in ranks], k=rng.randint(5, 20))
        return [f"{prefix}{rank}" for rank in drawn]

    return [Example(sentence("a"), sentence("b")) for _ in range(FREE_TEXT_ROWS)]


def tree_rows(data_dir: str | None) -> list[list[str]]:
    place = {"data_dir": str(Path(data_dir).resolve())} if data_dir else {}
    tree, fast = (whole_command(SCAN | place | {"preset": name}) for name in ("tree", "fast"))
    rows = [
        ["Work", "tree", "Beside it", "Ratio"],
        compared("SCAN length as a file, the whole command", tree.cpu, "fast", fast.cpu),
    ]

    splits = plan_of(COGS | place | {"preset": "pointer"}).splits
    with tempfile.TemporaryDirectory() as folder:
        folders = {name: f"{folder}/{name}" for name in ("tree", "pointer")}
        cogs, pointer = (whole_command(COGS | place | {"preset": n}, f) for n, f in folders.items())
        predictors = [Predictor(*load_checkpoint(path, "cpu")) for path in folders.values()]
    commands = [row.input for row in splits["test"]]
    ours, theirs = (cpu_seconds(partial(list, each.stream(commands))) for each in predictors)

    pairs = splits["train"]
    tenth, whole = (cpu_seconds(partial(induce_templates, some)) for some in (pairs[::10], pairs))
    giving_up = cpu_seconds(partial(induce_templates, free_text()))
    return [
        *rows,
        compared("COGS, the whole command", cogs.cpu, "pointer", pointer.cpu),
        compared(f"COGS, decoding {len(commands):,} test rows", ours, "pointer", theirs),
        compared(f"COGS, induction on {len(pairs):,} rows", whole, "a tenth of them", tenth),
        [f"Giving up on {FREE_TEXT_ROWS:,} rows of free text", f"{giving_up:.1f} s", "", ""],
    ]
