"""Whether the confidence and the warnings of finished runs tell wrong answers from right ones.

A set is a name, its test rows, and one run folder for each seed. The rows are a file of pairs, or
the name of a split of the runs' own task.
"""

import random
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch

from modeling_cgps_aux import train
from modeling_cgps_aux.cli.main import guarded
from modeling_cgps_aux.cli.parsing import Parser
from modeling_cgps_aux.data.examples import Example
from modeling_cgps_aux.data.files import read_pairs
from modeling_cgps_aux.evaluation.breakdown import System
from modeling_cgps_aux.markup import format_table
from modeling_cgps_aux.models.prediction import Prediction, Predictor
from modeling_cgps_aux.models.validation import InputError
from modeling_cgps_aux.runs.loading import find_record, load_checkpoint
from modeling_cgps_aux.runs.sweep import fill_page
from modeling_cgps_aux.runs.training_pairs import splits_of_run

PAGE = Path(__file__).parents[1] / "docs" / "results.md"
SAMPLE = 50  # requests of each other set, and right requests for each negation
SHARED_SUBJECT = "weather"  # where two sets' targets both name it, it is no other subject
FALSE_ALARMS = "Right answers with a warning"

Negations = dict[str, tuple[str, ...]]
ENGLISH: Negations = {
    "Warned, after don't": ("don't {}",),
    "Warned, after never": ("never {}",),
    "Warned, after no need to": ("no need to {}",),
    "Warned, with negations not tuned on": (
        "under no circumstances {}",
        "I'd rather you didn't {}",
        "you shouldn't {}",
        "{} - actually, forget it",
    ),
}
GERMAN: Negations = {"Warned, negated in German": ("{} nicht", "auf keinen Fall {}", "nie {}")}
NAMES = ("Anke", "Bruno", "Cem", "Dörte", "Emil", "Frauke", "Gül", "Hanno", "Ilse", "Jörg")
GERMAN_PAIRS = [
    (request.format(name=name, n=7 + 3 * number), target.format(name=name, n=7 + 3 * number))
    for number, name in enumerate(NAMES)
    for request, target in (
        ("Ruf {name} an", "call(who={name})"),
        ("Bitte verbinde mich mit {name}", "call(who={name})"),
        ("Blockiere {name}", "block(who={name})"),
        ("Stell einen Timer auf {n} Minuten", "timer(minutes={n})"),
        ("Dreh die Heizung auf {n} Grad", "heat(degrees={n})"),
    )
]


class TestSet(NamedTuple):
    name: str
    rows: list[Example]
    runs: Sequence[str | Path]
    negations: Negations


def read_set(words: list[str], data_dir: str | None, negations: Negations) -> TestSet:
    if len(words) < 3:
        raise InputError(f"A set needs a name, its test rows and a run, not {' '.join(words)}.")
    name, test, *runs = words
    if Path(test).is_file():
        return TestSet(name, read_pairs(Path(test)), runs, negations)
    record = find_record(runs[0])
    if not record or test not in (splits := splits_of_run(record, {"data_dir": data_dir})):
        raise InputError(f"{test} is neither a file nor a split of the task of {runs[0]}.")
    return TestSet(name, splits[test], runs, negations)


def german_set(folder: Path) -> TestSet:
    """It is trained here, and tested on names and numbers that it never saw."""
    rows = [{"source": source, "target": target} for source, target in GERMAN_PAIRS]
    half = len(rows) // 2
    train(train_dataset=rows[:half], preset="anchor", pretrained_encoder="none", output_dir=folder)
    return TestSet("German", list(map(Example.from_row, rows[half:])), [folder], GERMAN)


def other_subjects(own: TestSet, sets: Sequence[TestSet]) -> Iterator[str]:
    def is_shared(row: Example) -> bool:
        return SHARED_SUBJECT in row.target_text.lower()

    has_it = any(map(is_shared, own.rows))
    for other in sets:
        if other is not own:
            yield from sample([r.source_text for r in other.rows if not (has_it and is_shared(r))])


def sample(requests: list[str]) -> list[str]:
    return random.Random(0).sample(requests, min(SAMPLE, len(requests)))


def negated(request: str, form: str) -> str:
    """A first word loses its capital when another goes before it, unless it is one letter."""
    is_moved = not form.startswith("{") and request[1:2].isalpha()
    return form.format(request[0].lower() + request[1:] if is_moved else request)


def is_warned(found: Prediction) -> bool:
    return bool(found.warnings or found.error or found.truncated)


def measure(own: TestSet, run: str | Path, off_topic: list[str]) -> dict[str, list[float]]:
    """For each row of the table, the values whose mean it shows."""
    predictor, record = Predictor(*load_checkpoint(run, "cpu")), find_record(run)
    found = list(predictor.stream([row.input for row in own.rows]))
    system = System.judged("", found, own.rows, bool(record and record.settings.get("unordered")))
    right = [answer for answer, hit in zip(found, system.right, strict=True) if hit]
    if not own.negations:
        return {FALSE_ALARMS: list(map(is_warned, right))}
    answered = [not is_warned(answer) for answer in found]
    figures: dict[str, list] = {
        "Exact match": list(system.right),
        "Answers with no warning": answered,
        "Right, among those": list(system.right[answered]),
        "Right answers that have no warning": [not is_warned(answer) for answer in right],
        "Expected calibration error": [system.calibration()["calibration_error"]],
        "Warned, on the other sets' requests": list(map(is_warned, predictor.stream(off_topic))),
    }
    requests = sample([answer.source for answer in right])
    for title, forms in own.negations.items():
        asked = [negated(text, forms[i % len(forms)]) for i, text in enumerate(requests)]
        figures[title] = list(map(is_warned, predictor.stream(asked)))
    return figures


def table(sets: Sequence[TestSet]) -> str:
    """A column for each set, with the mean over its runs."""
    rows: dict[str, dict[str, list[float]]] = {}
    for own in sets:
        off_topic = list(other_subjects(own, [s for s in sets if s.negations is ENGLISH]))
        for run in own.runs:
            print(f"Measuring {run}", file=sys.stderr)
            for title, values in measure(own, run, off_topic).items():
                if values:
                    rows.setdefault(title, {}).setdefault(own.name, []).append(fmean(values))
    lines = [["", *(own.name for own in sets)], ["Runs", *(str(len(own.runs)) for own in sets)]]
    for title, cells in rows.items():
        style = ".3f" if "error" in title else ".1%"
        means = (format(fmean(cells[s.name]), style) if s.name in cells else "" for s in sets)
        lines.append([title, *means])
    return format_table(lines)


def run(argv: list[str]) -> int:
    parser = Parser("benchmarks/trust.py", __doc__)
    several: dict[str, Any] = {"nargs": "+", "action": "append", "default": []}
    several["metavar"] = "NAME TEST RUN"
    parser.add_argument("--requests", **several, help="a set of English requests")
    parser.add_argument("--benchmark", **several, help="a set on which to count false alarms")
    parser.add_argument("--german", type=Path, help="a folder in which to train on German pairs")
    parser.add_argument("--data_dir", help="folder of official files (or set CGPS_DATA_DIR)")
    parser.add_argument("--write", action="store_true", help="put the tables in the docs")
    args = parser.parse(argv)
    torch.set_num_threads(1)
    groups = {
        "trust": [read_set(words, args.data_dir, ENGLISH) for words in args.requests],
        "false_alarms": [read_set(words, args.data_dir, {}) for words in args.benchmark],
    }
    if args.german:
        groups["trust"].append(german_set(args.german))
    for name, sets in groups.items():
        if sets:
            print(text := table(sets))
            if args.write:
                fill_page(PAGE, name, text)
    return 0


if __name__ == "__main__":
    sys.exit(guarded(lambda: run(sys.argv[1:])))
