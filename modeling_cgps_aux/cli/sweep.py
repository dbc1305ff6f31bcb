"""Run the unfinished runs of one or more sweep files, and write their tables."""

import argparse
import logging
import os
import re
import signal
from pathlib import Path

import torch

from ..models.validation import InputError
from ..plugins import require
from ..runs.sweep import ResultsTable, Sweep, save_table, to_markdown
from ..runs.sweep_runner import TAKEN, Runner
from .parsing import Parser, positive

logger = logging.getLogger(__name__)


def run(argv: list[str]) -> int:
    parser = Parser("cgps sweep", __doc__)
    parser.add_argument("files", nargs="+", type=Path, help="sweep files")
    parser.add_settings("data_dir")
    parser.add_argument(
        "--workers", type=positive, help="runs at a time; default: one a core, or 1 on a GPU"
    )
    parser.add_argument(
        "--shard", type=shard, default=(0, 1), help="I/N: take every Nth run, from run I (0-based)"
    )
    parser.add_argument(
        "--table_only", action="store_true", help="write tables from the records; train nothing"
    )
    parser.add_argument("--records_dir", type=Path, help="default: records/ beside the sweep file")
    parser.add_argument("--tables_dir", type=Path, help="default: tables/ beside the sweep file")
    parser.add_argument(
        "--runs_dir", type=Path, default=Path("runs/sweeps"), help="for models and logs"
    )
    args = parser.parse(argv)

    failures = 0
    for sweep in [Sweep.load(path, args.records_dir) for path in args.files]:
        if not args.table_only:
            runner = Runner(
                sweep.records_dir, args.runs_dir, args.data_dir, args.workers or _cores()
            )
            failures += _train(sweep, runner, *args.shard)
        _report(ResultsTable(sweep), args.tables_dir or sweep.path.parent / "tables")
    return int(failures > 0)


def _train(sweep: Sweep, runner: Runner, index: int, count: int) -> int:
    runs = sweep.runs()[index::count]
    if removed := sorted({name for run in runs for name in run.removed}):
        logger.warning("This release cannot train the runs that set %s.", ", ".join(removed))
    left = runner.unfinished([run for run in runs if not run.removed])
    logger.info("%s: %d of %d runs are left.", sweep.path.stem, len(left), len(runs))
    # To be killed is to stop the workers, as on Ctrl-C.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        statuses = runner.run(left)
    finally:
        signal.signal(signal.SIGTERM, before)
    if taken := list(statuses.values()).count(TAKEN):
        logger.info("Another runner has %d of them.", taken)
    failed = {name: runner.failure(name, s) for name, s in statuses.items() if s not in (0, TAKEN)}
    for name, reason in failed.items():
        logger.error("%s failed: %s (see %s)", name, reason, runner.log_path(name))
    return len(failed)


def _report(table: ResultsTable, tables_dir: Path) -> None:
    save_table(table, tables_dir)
    print(to_markdown(table))
    if table.missing:
        logger.warning("%d cell(s) still lack a run's record.", table.missing)
    if table.outdated:
        logger.warning("%d cell(s) show runs from before their settings changed.", table.outdated)
    if len(table.commits) > 1:
        logger.warning("These runs come from different commits: %s.", ", ".join(table.commits))
    if axis := (sweep := table.sweep).axis:
        try:
            require("matplotlib", extra="plot")
            from ..evaluation.plots import save_figure, sweep_figure

            panels = {column.name: table.lines(column) for column in sweep.columns}
            score = sweep.scores(sweep.rows[0], sweep.columns[0])[0]
            path = tables_dir / f"{sweep.path.stem}.png"
            save_figure(lambda: sweep_figure(panels, axis, score), path)
        except InputError as error:
            logger.warning("The plot was not drawn. %s", error)


def _cores() -> int:
    if torch.cuda.is_available():
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or int(match[1]) >= int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 0 to N-1")
    return int(match[1]), int(match[2])
