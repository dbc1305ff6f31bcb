"""Try a GPU within a time limit, with all parts side by side, and leave a record.

It trains every family briefly in fp32 and bf16, resumes it, and compares its answers with the
CPU's. It trains the paper's model at full size for as long as it can, and times that model's step.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import psutil
import torch
from gpu_cases import make_cases
from gpu_parts import Figures, Parts
from gpu_trial import RESUMED_STEPS, Trial

from modeling_cgps_aux.cli.main import guarded
from modeling_cgps_aux.cli.parsing import Parser, positive
from modeling_cgps_aux.cli.train import minutes
from modeling_cgps_aux.data.paths import write_json
from modeling_cgps_aux.data.text import read_json
from modeling_cgps_aux.markup import format_table
from modeling_cgps_aux.models.validation import InputError, unknown
from modeling_cgps_aux.runs.record import describe_environment
from modeling_cgps_aux.runs.settings import load_preset
from modeling_cgps_aux.runs.sweep import fill_page

PAGE = Path(__file__).parents[1] / "docs" / "training.md"
KEPT_RECORD = Path(__file__).with_suffix(".json")
FOLDER = Path("runs/gpu-check")
PRECISIONS = ("fp32", "bf16")
FULL_RUNS = {"mcd1": "scan/mcd1", "addprim_jump": "scan/addprim_jump"}
STEP_MODES: dict[str, dict[str, Any]] = {
    "fp32": {},
    "bf16": {"bf16": True},
    "compiled": {"torch_compile_mode": "reduce-overhead"},
}
LEAST_ROWS, MOST_ROWS = 10, 10_000
MOST_TRIALS = 8  # at once; each takes a core, and its share of the GPU from the full runs

Record = dict[str, Any]


def run(argv: list[str], started: float | None = None) -> int:
    parser = Parser("benchmarks/gpu_check.py", __doc__)
    add = parser.add_argument
    add("cases", nargs="*", help=f"families, {', '.join(FULL_RUNS)} or step; default: all")
    add("--data_dir", help="folder of official files, for MCD1 (or set CGPS_DATA_DIR)")
    add("--device", choices=("cuda", "cpu"), default="cuda", help="cpu tries the check itself")
    add("--minutes", type=minutes, default=8, help="end within this long; default: %(default)s")
    add("--preset", default="paper-full", help="of the full runs and the timed step")
    add("--steps", type=positive, default=100, help="of each family's run, and to time")
    add("--rows", type=positive, default=1000, help="for a family; a tenth as many are held out")
    add("--record", type=Path, default=FOLDER.with_suffix(".json"), help="default: %(default)s")
    add("--table_only", action="store_true", help="read the record; train nothing")
    add("--write", action="store_true", help="keep the record, and put its tables in the manual")
    args = parser.parse(argv)

    record = read_record(args.record) if args.table_only else check(args, started or time.time())
    print(text := table(record))
    if args.write:
        if record["device"] != "cuda":
            raise InputError("The docs take only a record from a GPU, and this is from a CPU.")
        write_json(KEPT_RECORD, record)
        fill_page(PAGE, "gpu", text)
    has_errors = any(entry["error"] for entry in (*record["full_runs"], *record["step_times"]))
    return int(has_errors or any(map(faults, record["trials"])))


def check(args: argparse.Namespace, started: float) -> Record:
    """The record is saved after each part, so that a check that is cut short leaves one."""
    record = blank_record(args)
    FOLDER.mkdir(parents=True, exist_ok=True)
    given = (args.device, args.preset, args.steps, args.rows, args.data_dir)
    parts = Parts(*given, FOLDER, started, seconds=60 * args.minutes)
    at_once = min(max((os.cpu_count() or 1) // 2, 1), MOST_TRIALS)
    with (
        ThreadPoolExecutor(len(FULL_RUNS) + len(STEP_MODES)) as lasting,
        ThreadPoolExecutor(at_once) as brief,
    ):

        def start(pool: ThreadPoolExecutor, group: str, part: Callable[..., Figures]) -> dict:
            return {pool.submit(outcome, partial(part, each)): each for each in record[group]}

        def collect(futures: dict) -> None:
            write_json(args.record, record)
            for future in as_completed(futures):
                (entry := futures[future]).update(future.result())
                title = f"{entry['case']} {entry.get('precision', '')}".strip()
                print(f"{title}: {entry['error'] or 'done'}", file=sys.stderr)
                record["seconds"] = round(time.time() - started)
                write_json(args.record, record)

        try:
            busy = start(lasting, "full_runs", lambda e: parts.full_run(e["case"], e["task"]))
            timed = start(lasting, "step_times", lambda e: parts.step_time(e["case"], e["mode"]))
            collect(busy | start(brief, "trials", lambda e: parts.trial(e["case"], e["precision"])))
            parts.quiet.set()
            collect(timed)
        finally:  # after Ctrl-C, which the processes get too, no other starts and none waits
            parts.seconds = 0
            parts.quiet.set()
    return record


def blank_record(args: argparse.Namespace) -> Record:
    if args.device == "cuda" and not torch.cuda.is_available():
        raise InputError(f"torch {torch.__version__} finds no GPU. To try it anyway: --device cpu.")
    if args.steps <= RESUMED_STEPS or not LEAST_ROWS <= args.rows <= MOST_ROWS:
        raise InputError(f"Give over {RESUMED_STEPS} steps, and {LEAST_ROWS} to {MOST_ROWS} rows.")
    load_preset(args.preset)
    with tempfile.TemporaryDirectory() as folder:
        families = list(make_cases(Path(folder), args.rows))
    known = [*families, *FULL_RUNS, "step"]
    if stray := [name for name in args.cases if name not in known]:
        raise unknown("case", stray[0], known)
    asked, waiting = args.cases or known, {"error": "not run"}
    return {name: getattr(args, name) for name in ("device", "steps", "rows")} | {
        "preset": Path(args.preset).stem,
        "environment": describe_environment(torch.device(args.device), 1),
        "seconds": 0,
        "trials": [
            {"case": name, "precision": precision, **waiting}
            for precision, name in product(PRECISIONS, families)
            if name in asked
        ],
        "full_runs": [
            {"case": k, "task": v, **waiting} for k, v in FULL_RUNS.items() if k in asked
        ],
        "step_times": [
            {"case": k, "mode": v, **waiting} for k, v in STEP_MODES.items() if "step" in asked
        ],
    }


def outcome(part: Callable[[], Figures]) -> Record:
    try:
        return {"error": None, "figures": part()}
    except Exception as error:  # a GPU is dear, so one run should find every fault
        return {"error": str(error).partition("\n")[0] or type(error).__name__}


def read_record(path: Path) -> Record:
    try:
        table(record := read_json(path))
    except (KeyError, TypeError):
        raise InputError(f"{path} is not a record of the GPU check.") from None
    return record


def faults(trial: Record) -> list[str]:
    return [trial["error"]] if trial["error"] else Trial(**trial["figures"]).faults


def table(record: Record) -> str:
    preset, tables = record["preset"], []
    if runs := record["full_runs"]:
        titles = [f"{preset} on", "Steps", "Training", "Test exact match"]
        tables.append(_table(titles, runs, _run_cells))
    if times := record["step_times"]:
        titles = [f"A step of {preset}", "Time"]
        tables.append(_table(titles, times, lambda figures: [f"{figures['step_ms']:.1f} ms"]))
    if record["trials"]:
        titles = ["Family", "Loss", "Drift on resuming", "Answers as on the CPU", "Exact match"]
        trials = [
            trial | {"case": "{case} in {precision}".format(**trial), "faults": faults(trial)}
            for trial in record["trials"]
        ]
        tables.append(_table(titles, trials, _trial_cells))
    machine = record["environment"]
    versions = (f"{name} {machine['versions'][name]}" for name in ("torch", "transformers"))
    note = f"{record['steps']} steps for each family, {record['seconds']} s in all."
    return "\n".join([*tables, f"{machine['hardware']}; {', '.join(versions)}. {note}\n"])


def _table(titles: list[str], entries: list[Record], cells: Callable[[Figures], list[str]]) -> str:
    rows = [[*titles, "Result"]]
    for entry in entries:
        own = [""] * (len(titles) - 1) if entry["error"] else cells(entry["figures"])
        result = entry["error"] or "; ".join(entry.get("faults", ())) or "ok"
        rows.append([entry["case"], *own, result])
    return format_table(rows)


def _run_cells(figures: Figures) -> list[str]:
    return [
        f"{figures['steps']:,} of {figures['planned_steps']:,}",
        f"{figures['run']['saved_seconds']:.0f} s",
        f"{figures['scores']['test_exact_match']:.1%}",
    ]


def _trial_cells(figures: Figures) -> list[str]:
    trial = Trial(**figures)
    return [
        f"{trial.first_loss:.2f} to {trial.last_loss:.2f}",
        f"{trial.drift:.2%}",
        f"{trial.same_answers} of {trial.answers}",
        f"{trial.exact_match:.0%}",
    ]


if __name__ == "__main__":  # the imports count towards the time
    sys.exit(guarded(lambda: run(sys.argv[1:], psutil.Process().create_time())))
