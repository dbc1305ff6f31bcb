"""A sweep file, a table of settings whose cells are runs by seed, and running what it lacks."""

import hashlib
import json
import logging
import multiprocessing
import os
import re
import shutil
import sys
import tempfile
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cached_property, reduce
from itertools import chain, product, zip_longest
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, TypeVar

import torch
from tqdm.auto import tqdm

from ..data.text import read_yaml
from ..models.validation import InputError, unknown
from .folder import RunFolder, RunInUse
from .planning import data_key, make_plan
from .record import RECORD_NAME, RunRecord, essential
from .run import train
from .settings import checked, merge, resolve_settings, without_defaults

logger = logging.getLogger(__name__)

T = TypeVar("T")
TAKEN = 75  # a worker's exit status when another runner has its run


@dataclass(frozen=True)
class Run:
    """The name ends in a hash of all settings: tables share a run, and an edit makes a new one."""

    name: str
    overrides: dict[str, Any]
    removed: dict[str, Any]  # those of them that only an earlier release could run

    @classmethod
    def of(cls, overrides: dict[str, Any]) -> "Run":
        valid, removed = _sorted_out(overrides)
        settings = essential({**resolve_settings(valid), **removed})
        digest = hashlib.sha256(json.dumps(without_defaults(settings)).encode()).hexdigest()[:8]
        title = f"{settings['task']}-{Path(settings['preset']).stem}-seed{settings['seed']}"
        return cls(re.sub(r"[^\w-]", "-", f"{title}-{digest}"), valid | removed, removed)


def _sorted_out(settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings that this release takes, in their types, and those that it refuses."""
    valid: dict[str, Any] = {}
    for name in sorted(settings, key=lambda name: name != "task"):  # a task may add settings
        with suppress(InputError):
            valid |= checked({name: settings[name]})
    return valid, {name: value for name, value in settings.items() if name not in valid}


@dataclass(eq=False)
class Line:
    """A row or a column. A row with `published` figures, by column name, has no runs."""

    name: str
    settings: dict[str, Any] = field(default_factory=dict)
    seeds: list[int] | None = None
    score: str | list[str] | None = None
    published: dict[str, Any] | None = None
    only: list[str] | None = None  # the columns in which a row has runs, if not all


@dataclass
class Sweep:
    path: Path
    records_dir: Path
    rows: list[Line]
    columns: list[Line]
    settings: dict[str, Any] = field(default_factory=dict)
    seeds: list[int] = field(default_factory=lambda: [0])
    score: str | list[str] = "test_exact_match"
    axis: str | None = None  # a setting that the rows vary, to plot the scores against
    pages: list[str] = field(default_factory=list)  # Markdown files that show the table

    @classmethod
    def load(cls, path: Path, records_dir: Path | None = None) -> "Sweep":
        content = read_yaml(path)
        try:
            for key in ("rows", "columns"):
                if not isinstance(content.get(key), list) or not content[key]:
                    raise InputError(f"It needs a list of {key}.")
                content[key] = [_build(Line, line) for line in content[key]]
            sweep = _build(
                cls, content, path=path, records_dir=records_dir or path.parent / "records"
            )
            sweep._check()
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return sweep

    def _check(self) -> None:
        owners: list[Sweep | Line] = [self, *self.rows, *self.columns]
        for owner in owners:
            if not isinstance(owner.settings, dict):
                raise InputError(f"settings must hold 'name: value' lines, not {owner.settings!r}.")
            if owner.seeds is not None and not (isinstance(owner.seeds, list) and owner.seeds):
                raise InputError(f"seeds must be a list such as [0, 1, 2], not {owner.seeds!r}.")
            # A record tells a setting that has been removed from a mistake.
            for item in _sorted_out(owner.settings)[1].items():
                if not any(item in record.overrides.items() for record in self._all_records):
                    checked(dict([item]))
            for seed in owner.seeds or ():
                checked({"seed": seed})
        for line in (*self.rows, *self.columns):
            if line.only is not None and (line in self.columns or not isinstance(line.only, list)):
                raise InputError(f"only is a row's list of columns, and {line.name!r} misuses it.")
            line.name = str(line.name)  # YAML reads a name such as 5 as a number
            line.published = line.published and {str(k): v for k, v in line.published.items()}
        names = [column.name for column in self.columns]
        for row in self.rows:
            for name in [*(row.published or ()), *(row.only or ())]:
                if str(name) not in names:
                    raise unknown(f"column in the row {row.name!r}", name, names)
        self.runs()

    @property
    def measured_rows(self) -> list[Line]:
        return [row for row in self.rows if row.published is None]

    @cached_property
    def cells(self) -> dict[tuple[Line, Line], list[Run]]:
        """By row and column, for those that have runs."""
        cells = {}
        for row, column in product(self.measured_rows, self.columns):
            if not row.only or column.name in map(str, row.only):
                layers = (_sorted_out(owner.settings) for owner in (self, column, row))
                overrides = reduce(merge, (valid | removed for valid, removed in layers))
                seeds = row.seeds or column.seeds or self.seeds
                cells[row, column] = [Run.of(overrides | {"seed": seed}) for seed in seeds]
        return cells

    def scores(self, row: Line, column: Line) -> list[str]:
        score = row.score or column.score or self.score
        return [score] if isinstance(score, str) else score

    def runs(self) -> list[Run]:
        """Each run once, seed by seed, so that a sweep cut short has something in every cell."""
        turns = chain.from_iterable(zip_longest(*self.cells.values()))
        return list({run.name: run for run in turns if run}.values())

    def records(self, runs: Sequence[Run]) -> tuple[list[RunRecord], bool]:
        """Those of a cell, and whether they are from before a change to its preset or defaults."""
        paths = (self.records_dir / f"{run.name}.json" for run in runs)
        if current := [RunRecord.load(path) for path in paths if path.is_file()]:
            return current, False
        recipes = defaultdict(list)  # so that no mean mixes runs of two versions of a preset
        for run in runs:
            for record in self._by_present_name.get(run.name, ()):
                recipes[json.dumps(record.settings | {"seed": None})].append(record)

        def closeness(records: list[RunRecord]) -> tuple[bool, int]:
            asked = [run.overrides for run in runs]
            return any(record.overrides in asked for record in records), len(records)

        return max(recipes.values(), key=closeness, default=[]), bool(recipes)

    @cached_property
    def _all_records(self) -> list[RunRecord]:
        return list(map(RunRecord.load, sorted(self.records_dir.glob("*.json"))))

    @cached_property
    def _by_present_name(self) -> dict[str, list[RunRecord]]:
        """Records under the names that their commands have today. No other task is imported."""
        tasks, named = {run.overrides.get("task") for run in self.runs()}, defaultdict(list)
        for record in self._all_records:
            if record.overrides and record.overrides.get("task") in tasks:
                with suppress(InputError):  # its preset's file may be gone
                    named[Run.of(record.overrides).name].append(record)
        return named


def _build(kind: type[T], content: Any, **own: Any) -> T:
    if not isinstance(content, dict) or (kind is Line and "name" not in content):
        raise InputError(f"Each row and column needs a name, and {content!r} has none.")
    valid = [item.name for item in fields(kind) if item.name not in own]  # type: ignore[arg-type]
    if stray := [key for key in content if key not in valid]:
        raise unknown("key", stray[0], valid)
    return kind(**content, **own)


@dataclass
class Outcome:
    failed: dict[str, str] = field(default_factory=dict)  # run -> the last line of its log
    taken: list[str] = field(default_factory=list)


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

    def run(self, runs: Sequence[Run]) -> Outcome:
        self.runs_dir.mkdir(parents=True, exist_ok=True)
        # A fork server imports torch and Trainer once for all runs. A Mac's GPU fails after a fork.
        method = "forkserver" if sys.platform == "linux" else "spawn"
        context: Any = multiprocessing.get_context(method)
        context.set_forkserver_preload([__name__])

        waiting, outcome = deque(runs), Outcome()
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
                        self._note(outcome, run, process.exitcode)
                        bar.update()
        finally:
            for process, _ in active.values():
                process.terminate()  # on which it saves a checkpoint
            for process, _ in active.values():
                process.join()
        return outcome

    def _note(self, outcome: Outcome, run: Run, status: int) -> None:
        if status == TAKEN:
            outcome.taken.append(run.name)
        elif status < 0:
            outcome.failed[run.name] = f"killed by signal {-status}"
        elif status:
            lines = (
                self.log_path(run.name).read_text("utf-8", errors="replace").strip().splitlines()
            )
            outcome.failed[run.name] = lines[-1] if lines else f"exit status {status}"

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
