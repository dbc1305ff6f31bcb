"""Train every family briefly on a GPU in fp32 and bf16, resume it, and compare with the CPU."""

import argparse
import sys
import tempfile
import time
import traceback
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

import torch
from gpu_cases import Case, make_cases
from gpu_trial import RESUMED_STEPS, Trial, run_trial

from modeling_cgps_aux.cli.main import guarded
from modeling_cgps_aux.cli.parsing import Parser, positive
from modeling_cgps_aux.data.paths import write_json
from modeling_cgps_aux.data.text import read_json
from modeling_cgps_aux.markup import format_table
from modeling_cgps_aux.models.validation import InputError, unknown
from modeling_cgps_aux.runs.record import describe_environment
from modeling_cgps_aux.runs.sweep import fill_page

PAGE = Path(__file__).parents[1] / "docs" / "gpu.md"
KEPT_RECORD = Path(__file__).with_suffix(".json")
PRECISIONS = ("fp32", "bf16")
LEAST_ROWS, MOST_ROWS = 10, 10_000
FIGURES = ("A step", "Loss", "Drift on resuming", "Answers as on the CPU", "Exact match")

Record = dict[str, Any]


def run(argv: list[str]) -> int:
    parser = Parser("benchmarks/gpu_check.py", __doc__)
    add = parser.add_argument
    add("cases", nargs="*", help="the names in the table's first column; default: all")
    add("--device", choices=("cuda", "cpu"), default="cuda", help="cpu tries the check itself")
    add("--steps", type=positive, default=100, help="of each run")
    add("--rows", type=positive, default=1000, help="to train on; a tenth as many are held out")
    add("--minutes", type=float, default=6.5, help="start no trial after this long")
    add("--record", type=Path, default=Path("runs/gpu-check.json"), help="default: %(default)s")
    add("--table_only", action="store_true", help="read the record; train nothing")
    add("--write", action="store_true", help="keep the record, and put its table in docs/gpu.md")
    args = parser.parse(argv)

    record = read_record(args.record) if args.table_only else check(args)
    print(text := table(record))
    if args.write:
        if record["device"] != "cuda":
            raise InputError("The docs take only a record from a GPU, and this is from a CPU.")
        write_json(KEPT_RECORD, record)
        fill_page(PAGE, "gpu", text)
    return int(any(map(faults, record["trials"])))


def check(args: argparse.Namespace) -> Record:
    """The record is saved after each trial, so that a check that is cut short leaves one."""
    if args.device == "cuda" and not torch.cuda.is_available():
        raise InputError(f"torch {torch.__version__} finds no GPU. To try it anyway: --device cpu.")
    if args.steps <= RESUMED_STEPS or not LEAST_ROWS <= args.rows <= MOST_ROWS:
        raise InputError(f"Give over {RESUMED_STEPS} steps, and {LEAST_ROWS} to {MOST_ROWS} rows.")
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        cases = make_cases(Path(folder), args.rows)
        if stray := [name for name in args.cases if name not in cases]:
            raise unknown("case", stray[0], cases)
        trials = [
            {"case": name, "precision": precision, "error": "not run"}
            for precision, name in product(PRECISIONS, dict.fromkeys(args.cases or cases))
        ]
        record = {name: getattr(args, name) for name in ("device", "steps", "rows")}
        record |= {"environment": describe_environment(torch.device(args.device), 1)}
        record |= {"seconds": 0, "trials": trials}
        write_json(args.record, record)
        for number, trial in enumerate(trials):
            if time.perf_counter() - started >= 60 * args.minutes:
                break
            name, precision = trial["case"], trial["precision"]
            print(f"{number + 1} of {len(trials)}: {name} in {precision}", file=sys.stderr)
            trial |= outcome(cases[name], precision, args, Path(folder, str(number)))
            record["seconds"] = round(time.perf_counter() - started)
            write_json(args.record, record)
    return record


def outcome(case: Case, precision: str, args: argparse.Namespace, folder: Path) -> Record:
    try:
        figures = run_trial(case, args.device, precision, args.steps, folder)
    except Exception as error:  # a GPU is dear, so one run should find every fault
        traceback.print_exc()
        return {"error": traceback.format_exception_only(error)[0].splitlines()[0]}
    return {"error": None, "figures": asdict(figures)}


def read_record(path: Path) -> Record:
    try:
        table(record := read_json(path))
    except (KeyError, TypeError):
        raise InputError(f"{path} is not a record of the GPU check.") from None
    return record


def faults(trial: Record) -> list[str]:
    return [trial["error"]] if trial["error"] else Trial(**trial["figures"]).faults


def table(record: Record) -> str:
    rows = [["Case", "Precision", *FIGURES, "Result"]]
    for trial in record["trials"]:
        cells = [""] * len(FIGURES) if trial["error"] else _cells(Trial(**trial["figures"]))
        rows.append([trial["case"], trial["precision"], *cells, "; ".join(faults(trial)) or "ok"])
    machine = record["environment"]
    versions = (f"{name} {machine['versions'][name]}" for name in ("torch", "transformers"))
    return (
        f"{format_table(rows)}\n{machine['hardware']}; {', '.join(versions)}. "
        f"{record['steps']} steps a run, {record['seconds']} s in all.\n"
    )


def _cells(trial: Trial) -> list[str]:
    return [
        f"{trial.step_ms:.1f} ms",
        f"{trial.first_loss:.2f} to {trial.last_loss:.2f}",
        f"{trial.drift:.2%}",
        f"{trial.same_answers} of {trial.answers}",
        f"{trial.exact_match:.0%}",
    ]


if __name__ == "__main__":
    sys.exit(guarded(lambda: run(sys.argv[1:])))
