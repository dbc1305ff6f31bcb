"""How often the warning of an unfamiliar command is given wrongly, and how often it is missed.

The first table needs only each SCAN split's pairs. For the second, test commands are spoiled and
given to the shipped models. One that is no longer of SCAN's grammar has no right output, unless it
joins three clauses: the model gets that right if it does what the clauses say.
"""

import random
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

import torch

from modeling_cgps_aux import InputError
from modeling_cgps_aux.cli.main import guarded
from modeling_cgps_aux.cli.parsing import Parser
from modeling_cgps_aux.markup import format_table
from modeling_cgps_aux.models.checks import CommandShapes
from modeling_cgps_aux.models.prediction import Predictor
from modeling_cgps_aux.runs.loading import find_record, load_checkpoint
from modeling_cgps_aux.runs.sweep import fill_page
from modeling_cgps_aux.tasks import load_splits
from modeling_cgps_aux.tasks.scan import TASKS, all_pairs
from modeling_cgps_aux.training.trainer import shapes_of

SHIPPED = Path(__file__).parents[1] / "model_cards"
PAGE = SHIPPED.parent / "docs" / "results.md"
DRAWS = 500  # of each kind, for each model
CONJUNCTIONS = ("and", "after")

Words = Sequence[str]
MEANINGS = {tuple(pair.source): list(pair.target) for pair in all_pairs()}
CLAUSES = [words for words in MEANINGS if not set(words) & set(CONJUNCTIONS)]
SPOILERS: dict[str, Callable[[Words, random.Random], Words]] = {
    "shuffled": lambda words, rng: rng.sample(words, len(words)),
    "cut off": lambda words, rng: words[: rng.randrange(1, len(words))],
    "three clauses": lambda words, rng: [*words, rng.choice(CONJUNCTIONS), *rng.choice(CLAUSES)],
}


def readings(words: Words) -> list[list[str]]:
    """What a command may mean, whichever conjunction binds first."""
    if tuple(words) in MEANINGS:
        return [MEANINGS[tuple(words)]]
    return [
        first + second if word == "and" else second + first
        for at, word in enumerate(words)
        if word in CONJUNCTIONS
        for first in readings(words[:at])
        for second in readings(words[at + 1 :])
    ]


def false_alarm_rows(data_dir: str | None) -> list[list[str]]:
    rows = [["Test set", "Commands", "Flagged"]]
    for name, task in TASKS.items():
        try:
            splits = load_splits(task, data_dir)
        except InputError as error:
            print(f"Left out {name}: {error}", file=sys.stderr)
            continue
        shapes = CommandShapes(shapes_of(splits["train"]))
        flags = [bool(shapes.warnings(row.source)) for row in splits["test"]]
        rows.append([name, f"{len(flags):,}", f"{fmean(flags):.2%}"])
    return rows


def caught_rows(data_dir: str | None) -> list[list[str]]:
    rows = [["Model", *(f"Wrong and flagged: {kind}" for kind in SPOILERS)]]
    for folder in sorted(path.parent for path in SHIPPED.glob("*/config.json")):
        record = find_record(folder)
        if record is None or record.settings["task"] not in TASKS:
            continue
        test = load_splits(TASKS[record.settings["task"]], data_dir)["test"]
        commands = [row.source for row in test if set(row.source) & set(CONJUNCTIONS)]
        predictor, rng, cells = Predictor(*load_checkpoint(folder)), random.Random(0), []
        for spoil in SPOILERS.values():
            spoiled = [spoil(words, rng) for words in rng.sample(commands, DRAWS)]
            found = zip(predictor.stream(spoiled), spoiled, strict=True)
            flags = [bool(p.warnings) for p, words in found if p.tokens not in readings(words)]
            cells.append(f"{sum(flags)} of {len(flags)}")
        rows.append([folder.name, *cells])
    return rows


def run(argv: list[str]) -> int:
    parser = Parser("benchmarks/warnings_both_ways.py", __doc__)
    parser.add_argument("--data_dir", help="folder of official files (or set CGPS_DATA_DIR)")
    parser.add_argument("--write", action="store_true", help="put the tables in docs/results.md")
    args = parser.parse(argv)
    torch.set_num_threads(1)
    tables = [format_table(rows(args.data_dir)) for rows in (false_alarm_rows, caught_rows)]
    print(both := "\n".join(tables))
    if args.write:
        fill_page(PAGE, "warnings", both)
    return 0


if __name__ == "__main__":
    sys.exit(guarded(lambda: run(sys.argv[1:])))
