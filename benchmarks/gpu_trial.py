"""One trial of the GPU check: train a case, resume it, and predict on both devices.

The check runs each in a process of its own, as an error on a GPU can spoil all later work there.
"""

import json
import statistics
import sys
import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from gpu_cases import Case, make_cases
from safetensors.torch import load_file
from transformers import TrainerCallback
from transformers.utils import SAFE_WEIGHTS_NAME

from modeling_cgps_aux import train
from modeling_cgps_aux.runs.kinds import open_model

RESUMED_STEPS = 3  # few, as rounding on a GPU differs from run to run, and training magnifies it
MOST_DRIFT = 0.1
LEAST_AGREEMENT = 0.97  # rounding can also decide a near tie
ANSWER = ("prediction", "aux", "goals", "error")  # the parts of a record that must agree


@dataclass
class Trial:
    first_loss: float  # the means of the first and the last quarter of the steps
    last_loss: float
    resumed_steps: int
    drift: float  # of the resumed run's weights, over how far its steps moved the unbroken run's
    answers: int
    same_answers: int  # as on the CPU
    exact_match: float

    @property
    def faults(self) -> list[str]:
        holds = {
            "the loss did not fall": self.last_loss < self.first_loss,
            "it did not resume at its checkpoint": self.resumed_steps == RESUMED_STEPS,
            "the resumed run ended elsewhere": self.drift <= MOST_DRIFT,
            "the CPU answers otherwise": self.same_answers >= LEAST_AGREEMENT * self.answers,
        }
        return [fault for fault, is_sound in holds.items() if not is_sound]


class Watch(TrainerCallback):
    """Notes each step's loss, and refuses a run on another device or precision."""

    def __init__(self, device: str, precision: str) -> None:
        self.wanted = device, precision
        self.losses: list[float] = []

    def on_train_begin(self, args: Any, *others: Any, model: Any, **kwargs: Any) -> None:
        if (found := (model.device.type, "bf16" if args.bf16 else "fp32")) != self.wanted:
            raise RuntimeError(f"It trains with {found}, in place of {self.wanted}.")

    def on_log(self, *args: Any, logs: dict[str, float], **kwargs: Any) -> None:
        if "loss" in logs:
            self.losses.append(logs["loss"])


def run_trial(case: Case, device: str, precision: str, steps: int, folder: Path) -> Trial:
    saved_at = steps - RESUMED_STEPS
    settings: dict[str, Any] = case.settings | {
        "max_steps": steps,
        "save_steps": saved_at,
        "save_total_limit": 0,  # keep all
        "logging_steps": 1,
        "warmup_steps": steps // 10,
        "bf16": precision == "bf16",
        "use_cpu": device == "cpu",
        "disable_tqdm": True,
    }
    whole, resumed = folder / "whole", folder / "resumed"
    checkpoint = whole / f"checkpoint-{saved_at}"
    watch, second = Watch(device, precision), Watch(device, precision)
    train(**settings, output_dir=whole, callbacks=[watch])
    train(**settings, output_dir=resumed, callbacks=[second], resume_from_checkpoint=checkpoint)

    (here, exact_match), (on_cpu, _) = (answers(case, whole, each) for each in (device, "cpu"))
    quarter = max(steps // 4, 1)
    return Trial(
        first_loss=statistics.mean(watch.losses[:quarter]),
        last_loss=statistics.mean(watch.losses[-quarter:]),
        resumed_steps=len(second.losses),
        drift=distance(resumed, whole) / distance(checkpoint, whole),
        answers=len(here),
        same_answers=sum(ours == theirs for ours, theirs in zip(here, on_cpu, strict=True)),
        exact_match=exact_match,
    )


def answers(case: Case, folder: Path, device: str) -> tuple[list[Any], float]:
    """The saved model's, greedy and then with two beams, and the share that is right."""
    family, requests = open_model(folder, device), [case.held_out]
    if case.has_beams:
        requests.append(replace(case.held_out, decoding={"num_beams": 2}))
    records = [record for request in requests for record in family.evaluate(request).records]
    found = [[record.get(part) for part in ANSWER] for record in records]
    return found, statistics.fmean(record["correct"] for record in records)


def distance(*folders: Path) -> float:
    first, second = (load_file(folder / SAFE_WEIGHTS_NAME) for folder in folders)
    gaps = [(first[name].double() - second[name].double()).flatten() for name in first]
    return float(torch.cat(gaps).norm())


def main(name: str, device: str, precision: str, steps: str, rows: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        case = make_cases(Path(folder), int(rows))[name]
        print(json.dumps(asdict(run_trial(case, device, precision, int(steps), Path(folder)))))


if __name__ == "__main__":
    main(*sys.argv[1:])
