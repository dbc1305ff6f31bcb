"""Training the runs that a sweep lacks, several at a time."""

import logging
import multiprocessing
import os
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import torch
from tqdm.auto import tqdm

from ..models.validation import InputError
from .folder import RunFolder, RunInUse
from .planning import data_key, make_plan
from .record import RECORD_NAME, RunRecord
from .run import train
from .settings import resolve_settings
from .sweep import Run

logger = logging.getLogger(__name__)

TAKEN = 75  # a worker's exit status when another runner has its run


@dataclass
class Runner:
    records_dir: Path
    runs_dir: Path
    data_dir: str | None = None
    workers: int = 1

    def unfinished(self, runs: Sequence[Run]) -> list[Run]:
        """The runs with no record, or with one made from other data. Bad settings raise here."""
        data: dict[str, Any] = {}
        left = []
        for run in tqdm(runs, "Checking", leave=False, delay=2):
            if (key := data_key(resolve_settings(run.overrides))) not in data:
                data[key] = make_plan(self._settings(run)).describe_data()
            path = self.records_dir / f"{run.name}.json"
            if not path.is_file() or RunRecord.load(path).data != data[key]:
                left.append(run)
                self._set_aside_if_stale(run, data[key])
        return left

    def _set_aside_if_stale(self, run: Run, data: dict[str, Any]) -> None:
        folder = self.runs_dir / run.name
        if (path := folder / RECORD_NAME).is_file() and RunRecord.load(path).data != data:
            with RunFolder(folder).locked():
                aside = tempfile.mkdtemp(prefix=f"{run.name}-old-data-", dir=self.runs_dir)
                shutil.move(folder, aside)
            logger.warning(
                "The data of %s has changed. Its old folder is now in %s.", run.name, aside
            )

    def run(self, runs: Sequence[Run]) -> dict[str, int]:
        """Train each in a process of its own, and give their exit statuses by name."""
        self.runs_dir.mkdir(parents=True, exist_ok=True)
        # A fork server imports torch and Trainer once for all runs. A Mac's GPU fails after a fork.
        method = "forkserver" if sys.platform == "linux" else "spawn"
        context: Any = multiprocessing.get_context(method)
        context.set_forkserver_preload([__name__])

        waiting, statuses = deque(runs), {}
        active: dict[Any, tuple[Any, Run]] = {}
        try:
            with tqdm(
                desc="Runs", total=len(runs), unit="run", smoothing=0, disable=not runs
            ) as bar:
                while waiting or active:
                    while waiting and len(active) < self.workers:
                        run = waiting.popleft()
                        process = context.Process(target=self._work, args=(run,))
                        process.start()
                        active[process.sentinel] = (process, run)
                    for sentinel in wait(list(active)):
                        process, run = active.pop(sentinel)
                        process.join()
                        statuses[run.name] = process.exitcode
                        bar.update()
        finally:
            for process, _ in active.values():
                process.terminate()  # on which it saves a checkpoint
            for process, _ in active.values():
                process.join()
        return statuses

    def failure(self, name: str, status: int) -> str:
        """Why a run failed: as a rule, the last line of its log."""
        if status < 0:
            return f"killed by signal {-status}"
        lines = self.log_path(name).read_text("utf-8", errors="replace").strip().splitlines()
        return lines[-1] if lines else f"exit status {status}"

    def log_path(self, name: str) -> Path:
        return self.runs_dir / f"{name}.log"

    def _settings(self, run: Run) -> dict[str, Any]:
        data = {"data_dir": self.data_dir} if self.data_dir else {}
        return run.overrides | data | {"output_dir": str(self.runs_dir / run.name)}

    def _work(self, run: Run) -> None:
        log = self.log_path(run.name).open("a", buffering=1, encoding="utf-8")
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
        sys.stdout = sys.stderr = log  # a Windows console's streams can write to nothing else
        os.environ["OMP_NUM_THREADS"] = "1"  # or a pretrained model would take every core
        torch.set_num_threads(1)
        try:
            train(**self._settings(run)).record.save(self.records_dir / f"{run.name}.json")
        except RunInUse:
            sys.exit(TAKEN)
        except (InputError, FloatingPointError, KeyboardInterrupt) as error:
            sys.exit(str(error))
