"""A run's record, `run.json`: what was trained, on what, where, and how it scored."""

import json
import os
import platform
import re
import shlex
import subprocess
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from ..data.examples import score_prefix
from ..data.paths import named_pair, write_json
from ..data.text import read_json
from ..models.validation import InputError
from ..tasks.task import OWN_DATA
from .settings import ALL_FIELDS

RECORD_NAME = "run.json"
RECORD_VERSION = 1

# Settings that say where and how a run proceeds, not what it computes. They may differ when a run
# is resumed, and they stay out of the record, which is shared: some are local paths or secrets.
INCIDENTAL = {
    "output_dir",
    "data_dir",
    "logging_dir",
    "resume_from_checkpoint",
    "disable_tqdm",
    "report_to",
    "run_name",
    "log_level",
    "logging_steps",
    "save_steps",
    "save_total_limit",
    "per_device_eval_batch_size",
    "dataloader_num_workers",
    "use_cpu",
    "ddp_backend",
    "local_rank",
    "push_to_hub",
}
DATA_FILES = ("train_file", "validation_file", "test_file")  # the data's hashes stand for them
FILES = (*DATA_FILES, "values", "schema")
# Each of these is a local path, or else a name on the Hub or a text.
PATHS = {"preset", "dataset_name", "model_name_or_path", "pretrained_encoder"}
PATHS |= {"deepspeed", "fsdp_config", "accelerator_config"}
IMPLIED_KINDS = ("cgps", "goal", "pretrained")  # by the task or the checkpoint, so not recorded
PACKAGES = ("modeling-cgps-aux", "torch", "transformers", "accelerate")


def essential(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that decide a run's result, as they read back from JSON."""
    kept = {k: v for k, v in settings.items() if k not in INCIDENTAL and not k.startswith("hub_")}
    if kept.get("architecture") in IMPLIED_KINDS:
        del kept["architecture"]
    return json.loads(json.dumps(kept, sort_keys=True, default=str))


def shareable(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The essential settings, with only the last part of each local path."""
    shared = essential(settings)
    for name, value in shared.items():
        if name in FILES and value:
            files = named_pair(Path(value).expanduser()) or [Path(value)]
            shared[name] = ",".join(file.name for file in files)
        elif name in PATHS and isinstance(value, str) and os.path.exists(os.path.expanduser(value)):
            shared[name] = Path(os.path.abspath(value)).name
    return shared


@dataclass
class RunRecord:
    overrides: dict[str, Any]  # what the user gave
    settings: dict[str, Any]  # those on top of the preset's
    data: dict[str, dict[str, Any]]  # split -> its number of rows and SHA-256
    environment: dict[str, Any] = field(default_factory=dict)
    restarts: int = 0
    deepenings: int = 0  # those of the restarts that took a larger model
    saved_seconds: float = 0.0  # of training up to the last checkpoint, for a resumed run's total
    scores: dict[str, float] = field(default_factory=dict)  # empty until the run has finished
    pairs_sha256: str | None = None  # of the training pairs alone, where it has pairs
    format_version: int = RECORD_VERSION

    @classmethod
    def load(cls, path: Path) -> "RunRecord":
        content = read_json(path)
        try:
            if content["format_version"] > RECORD_VERSION:
                raise InputError(f"{path} is from a newer release. Upgrade modeling-cgps-aux.")
            record = cls(**content)
            if not all(
                isinstance(part, dict) for part in (record.settings, record.data, record.scores)
            ):
                raise TypeError(content)
            return record
        except (TypeError, KeyError):
            raise InputError(f"{path} is not a run record.") from None

    def save(self, path: Path) -> None:
        write_json(path, asdict(self))

    def difference(self, other: "RunRecord", ignored: Collection[str] = ()) -> str | None:
        """How `other` is not the same run, in a few words, or None if it is.

        Settings that no longer exist are not compared, nor are those `ignored`.
        """
        mine, theirs = shareable(self.settings), shareable(other.settings)
        names = ({*mine, *theirs} & {*ALL_FIELDS}) - {*DATA_FILES, *ignored}
        for name in sorted(names, key=lambda name: (name not in ("task", "preset"), name)):
            was, now = mine.get(name, "the default"), theirs.get(name, "the default")
            if was != now:
                return f"{name} was {was}, and is now {now}"
        return None if self.data == other.data else "the data differs"

    @property
    def splits(self) -> list[str]:
        """Those that were scored, the training split first."""
        return [split for split in self.data if f"{score_prefix(split)}_rows" in self.scores]

    @property
    def choice(self) -> str:
        """A sentence on which attempt was kept, if the validation set chose among several."""
        if not (self.restarts and (kept := self.scores.get("train_kept_attempt"))):
            return ""
        return (
            f"The validation set chose attempt {kept} of {self.restarts + 1}, so its score may be "
            "optimistic."
        )

    @property
    def trials(self) -> list[str]:
        """Sentences on what each preset scored on held-out pairs."""
        if not (rows := self.scores.get("trial_rows")):
            return []
        found = ((re.fullmatch(r"trial_(.+)_exact_match", k), v) for k, v in self.scores.items())
        scores = [
            f"{name[1]} {share:.1%}" for name, share in found if name and name[1] != "answered"
        ]
        return [f"In trials, with {rows} pairs held out: {', '.join(scores)}."]

    @property
    def trust(self) -> str:
        """A sentence on how far an answer with no warning can be trusted."""
        if not (rows := self.scores.get("trial_usual_rows")):
            return "Its confidence is not calibrated, as no pairs were held out for that."
        if "trial_answered" not in self.scores:
            return (
                "Too few pairs were held out to tell how often an answer with no warning is right."
            )
        if not (answered := self.scores["trial_answered"]):
            return f"All {rows} ordinary held-out pairs got a warning."
        right = self.scores["trial_answered_exact_match"]
        return (
            f"Of {rows} ordinary held-out pairs, {answered:.0%} got no warning, and {right:.0%} of "
            "those were right."
        )

    @property
    def data_name(self) -> str:
        if (task := self.settings["task"]) != OWN_DATA:
            return task
        return (
            self.settings.get("dataset_name") or Path(self.settings.get("train_file") or task).name
        )

    @property
    def command(self) -> str:
        """A command that trains this run again."""
        words = ["cgps", "train"]
        chosen: tuple[str, ...] = ("task", "preset", "seed", "split_punctuation")
        if "trial_rows" in self.scores:  # naming the preset would skip the trials
            chosen = ("task", "seed")
        given = {k: self.settings[k] for k in chosen if k in self.settings} | self.overrides
        if self.data_name == OWN_DATA:  # the rows came from Python
            given["train_file"] = "YOUR_PAIRS"
        for name, value in given.items():
            if value is None or (name, value) == ("task", OWN_DATA):
                continue
            values = value if isinstance(value, list) else [value]
            words += [f"--{name}", *(v if isinstance(v, str) else json.dumps(v) for v in values)]
        return shlex.join(words)


def describe_environment(device: torch.device, processes: int) -> dict[str, Any]:
    return {
        "versions": {"python": platform.python_version()}
        | {name: _version(name) for name in PACKAGES},
        "commit": _commit(),
        "hardware": _hardware(device),
        "processes": processes,
        "threads": torch.get_num_threads(),
    }


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return _processor() if device.type == "cpu" else f"{device.type.upper()} on {_processor()}"


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.is_file() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(names, platform.processor() or platform.machine())}, {os.cpu_count()} cores"


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _commit() -> str | None:
    """The commit of the checkout that this package runs from, marked if the package has edits."""
    package = Path(__file__).parents[1]
    if not (package.parent / ".git").exists():
        return None

    def git(*arguments: str) -> str:
        return subprocess.check_output(
            ["git", *arguments], cwd=package, text=True, stderr=subprocess.DEVNULL
        ).strip()

    try:
        return git("rev-parse", "--short=10", "HEAD") + (
            "+edits" if git("status", "--porcelain", ".") else ""
        )
    except (OSError, subprocess.CalledProcessError):
        return None
