"""The parts of the GPU check. Each runs in processes of its own, which are killed at a deadline."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from threading import Event, Lock, Timer
from typing import Any

import psutil  # Accelerate brings it
from step_worker import TURN
from transformers.trainer import TRAINER_STATE_NAME

from modeling_cgps_aux.data.text import read_json
from modeling_cgps_aux.runs.folder import RunFolder
from modeling_cgps_aux.runs.record import RunRecord

ROOT, WORKER = Path(__file__).parents[1], Path(__file__).with_name("step_worker.py")
# Shares of the time. Training stops at the first, to be saved and scored by the second. Then the
# steps are timed on a quiet device. What is left after the third is for the record.
TRAINING, BUSY, TIMING = 0.78, 0.92, 0.98
TIMED_TASK = "scan/addprim_jump"  # it needs no file
CURVE_POINTS = 50  # at most, of a run's log

Figures = dict[str, Any]


class Job:
    """A command whose errors go to a log."""

    def __init__(self, process: psutil.Popen, log: Path) -> None:
        self.process, self.log, self.is_killed = process, log, False

    def kill(self) -> None:
        self.is_killed = True
        with suppress(psutil.NoSuchProcess):
            for each in (*self.process.children(recursive=True), self.process):
                with suppress(psutil.NoSuchProcess):
                    each.kill()

    def failure(self) -> Exception:
        if self.is_killed:
            return TimeoutError("out of time")
        lines = self.log.read_text(errors="replace").strip().splitlines() or ["It left no message."]
        print(*lines[-20:], f"All of that is in {self.log}.", sep="\n", file=sys.stderr)
        # A launcher adds its own traceback, and a CUDA error its advice, after the cause.
        causes = [line for line in lines if "error:" in line.lower()]
        return ChildProcessError((causes or lines[-1:])[0])

    def output(self, timeout: float | None = None) -> str:
        text, _ = self.process.communicate(timeout=timeout)
        if self.process.returncode:
            raise self.failure()
        return text

    def turn(self) -> float:
        """Of step_worker.py."""
        if not (line := self.process.stdout.readline()):
            raise self.failure()
        return float(line)

    def next_turn(self) -> float:
        with suppress(BrokenPipeError):  # it has ended, and `turn` says why
            self.process.stdin.write("\n")
        return self.turn()


@contextmanager
def python(arguments: list[Any], log: Path, deadline: float) -> Iterator[Job]:
    """Run Python. It is killed, with all that it started, at the deadline or on leaving."""
    if time.time() >= deadline:
        raise TimeoutError("not run")
    command, pipe = [sys.executable, *map(str, arguments)], subprocess.PIPE
    with log.open("w") as errors:
        process = psutil.Popen(
            command, stdin=pipe, stdout=pipe, stderr=errors, text=True, bufsize=1
        )
    job = Job(process, log)
    (timer := Timer(deadline - time.time(), job.kill)).start()
    try:
        yield job
    finally:
        timer.cancel()
        job.kill()
        with suppress(BrokenPipeError), process:  # closes the pipes, and waits
            pass


@dataclass
class Parts:
    device: str
    preset: str
    steps: int
    rows: int
    data_dir: str | None
    folder: Path  # for the logs and the full runs
    started: float
    seconds: float
    quiet: Event = field(default_factory=Event)  # set when only the timing of steps is left
    timing: Any = field(default_factory=Lock)

    def at(self, share: float) -> float:
        return self.started + share * self.seconds

    def trial(self, case: str, precision: str) -> Figures:
        script = Path(__file__).with_name("gpu_trial.py")
        arguments = [script, case, self.device, precision, self.steps, self.rows]
        with python(arguments, self.folder / f"{case}-{precision}.log", self.at(BUSY)) as job:
            return json.loads(job.output().splitlines()[-1])

    def full_run(self, name: str, task: str) -> Figures:
        """Train through `accelerate launch` until the time is up, and score the last checkpoint."""
        run = RunFolder(self.folder / f"{self.device}-{Path(self.preset).stem}-{name}")
        data = ["--task", task, *(["--data_dir", self.data_dir] if self.data_dir else [])]
        launch = [
            "-m",
            "accelerate.commands.launch",
            "--num_processes=1",
            ROOT / "training/train.py",
        ]
        flags = [
            "--preset",
            self.preset,
            "--use_cpu",
            self.device == "cpu",
            "--output_dir",
            run.path,
        ]
        flags += ["--max_minutes", self.seconds / 60]  # in case this process is killed
        with python([*launch, *data, *flags], self.folder / f"{name}.log", self.at(BUSY)) as job:
            try:
                job.output(timeout=max(self.at(TRAINING) - time.time(), 0))
            except subprocess.TimeoutExpired:
                for trainer in job.process.children():
                    trainer.terminate()  # at which it saves
                job.process.wait()
        if not (run.has_model() or run.checkpoints):
            raise TimeoutError("out of time before the first step")

        model = run.path if run.has_model() else run.checkpoints[-1]
        scoring = ["-m", "modeling_cgps_aux.cli", "evaluate", model, *data, "--device", self.device]
        with python(scoring, self.folder / f"{name}-scoring.log", self.at(BUSY)) as job:
            scores = json.loads(job.output())
        state = read_json(model / TRAINER_STATE_NAME)
        log = [entry for entry in state["log_history"] if "loss" in entry]
        return {
            "steps": state["global_step"],
            "planned_steps": state["max_steps"],
            "scores": scores,
            "log": log[::-1][:: len(log) // CURVE_POINTS + 1][::-1],
            "run": asdict(RunRecord.load(run.record_path)),
        }

    def step_time(self, name: str, mode: dict[str, Any]) -> Figures:
        """It warms up, and compiles, beside the other parts. It is timed when they have ended."""
        turns = -(-self.steps // TURN)
        settings = {"task": TIMED_TASK, "preset": self.preset, "use_cpu": self.device == "cpu"}
        settings |= {"max_steps": (2 * turns + 2) * TURN, "save_strategy": "no", **mode}
        with tempfile.TemporaryDirectory() as folder:
            arguments = [WORKER, json.dumps(settings | {"output_dir": folder})]
            with python(arguments, self.folder / f"step-{name}.log", self.at(TIMING)) as job:
                job.turn()
                for _ in range(turns - 1):
                    job.next_turn()
                self.quiet.wait()
                with self.timing:
                    seconds = [job.next_turn() for _ in range(turns)]
        return {"step_ms": 1000 * statistics.median(seconds)}
