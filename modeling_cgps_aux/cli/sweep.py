"""Run the unfinished runs of one or more sweep files, and write their tables."""

import argparse
import logging
import os
import re
import signal
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from ..evaluation.views import save_figure
from ..models.validation import InputError
from ..runs.sweep import Runner, Sweep
from ..runs.sweep_tables import ResultsTable, to_markdown, write_table
from .parsing import Parser, positive

if TYPE_CHECKING:
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)


def run(argv: list[str]) -> int:
    parser = Parser("cgps sweep", __doc__)
    parser.add_argument("files", nargs="+", type=Path, help="sweep files")
    parser.add_argument("--data_dir", help="folder of official files (or set CGPS_DATA_DIR)")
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

    sweeps = [Sweep.load(path) for path in args.files]
    failures = 0
    for sweep in sweeps:
        records_dir = args.records_dir or sweep.path.parent / "records"
        if not args.table_only:
            failures += _train(
                sweep,
                Runner(records_dir, args.runs_dir, args.data_dir, args.workers or _cores()),
                *args.shard,
            )
        _report(ResultsTable(sweep, records_dir), args.tables_dir or sweep.path.parent / "tables")
    return int(failures > 0)


def _train(sweep: Sweep, runner: Runner, index: int, count: int) -> int:
    runs = sweep.runs()[index::count]
    left = runner.unfinished(runs)
    logger.info("%s: %d of %d runs are left.", sweep.path.stem, len(left), len(runs))
    before = signal.signal(
        signal.SIGTERM, signal.default_int_handler
    )  # stop the workers, as on Ctrl-C
    try:
        outcome = runner.run(left)
    finally:
        signal.signal(signal.SIGTERM, before)
    if outcome.taken:
        logger.info("Another runner has %d of them.", len(outcome.taken))
    for name, reason in outcome.failed.items():
        logger.error("%s failed: %s (see %s)", name, reason, runner.log_path(name))
    return len(outcome.failed)


def _report(table: ResultsTable, tables_dir: Path) -> None:
    write_table(table, tables_dir)
    print(to_markdown(table))
    if axis := table.sweep.axis:
        try:
            save_figure(lambda: _draw(table, axis), tables_dir / f"{table.sweep.path.stem}.png")
        except InputError as error:
            logger.warning("The plot was not drawn. %s", error)
    if table.missing:
        logger.warning("%d runs have no record yet.", table.missing)
    if len(table.commits) > 1:
        logger.warning("These runs come from different commits: %s.", ", ".join(table.commits))


def _draw(table: ResultsTable, axis: str) -> "Figure":
    from ..runs.sweep_plot import axis_figure  # once save_figure has found matplotlib

    return axis_figure(table, axis)


def _cores() -> int:
    if torch.cuda.is_available():
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or int(match[1]) >= int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 0 to N-1")
    return int(match[1]), int(match[2])
