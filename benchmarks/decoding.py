"""Decoding by the shipped `length` models, against a stock T5 that emits as many tokens.

Times are CPU times.
"""

import random
import statistics
import time
from collections import Counter
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from training_speed import plan_of

from modeling_cgps_aux.data.examples import Example
from modeling_cgps_aux.runs.loading import load_checkpoint

SHIPPED = Path(__file__).parents[1] / "model_cards"
UNSHARED = "fast without shared tables"
BATCH_SIZE = 1024  # T5 and paper are both slower at 256


def median_seconds(
    jobs: Mapping[Any, Callable[[], object]],
    rounds: int,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[Any, float]:
    """The jobs take turns, so that a drift in the machine's speed hits them alike."""
    times: dict[Any, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            started = clock()
            job()
            times[name].append(clock() - started)
    return {name: statistics.median(values) for name, values in times.items()}


def without_sharing(model: Any) -> Any:
    """The same function, with a functional embedding for each word, so no two share a table."""
    copy = deepcopy(model)
    encoder = copy.encoder
    encoder.functional.weight.data = encoder.functional.weight.data[encoder.functional_ids]
    encoder.functional_ids = torch.arange(len(encoder.functional_ids))
    return copy


def decoding_rows(data_dir: str | None) -> list[list[str]]:
    plan = plan_of({"task": "scan/length", "preset": "transformer", "data_dir": data_dir})
    fast, paper = (
        load_checkpoint(SHIPPED / f"{name}-length", "cpu")[0] for name in ("fast", "paper")
    )
    models = {
        "fast": fast,
        UNSHARED: without_sharing(fast),
        "paper": paper,
        "t5": plan.build_model().eval(),
    }
    test = plan.splits["test"]

    def job(name: str, batch: list[Example]) -> Callable[[], object]:
        commands = [" ".join(row.source) for row in batch]
        inputs = plan.tokenizer(commands, padding=True, return_tensors="pt")
        tokens = max(len(row.target) for row in batch) + 1
        limits = {"min_new_tokens": tokens, "max_new_tokens": tokens} if name == "t5" else {}
        return partial(models[name].generate, **inputs, **limits)

    # In a shuffled batch T5 runs on until the longest row ends; sorting takes that edge from us.
    by_length = sorted(test, key=lambda row: len(row.target))
    orders = {"shuffled": random.Random(0).sample(test, len(test)), "sorted by length": by_length}
    for name in models:  # a first call is slower
        job(name, by_length[:1])()
    rows = [["Decoding", "Ours", "T5", "Ratio"]]
    for order, examples in orders.items():
        seconds = Counter[Any]()
        for start in range(0, len(examples), BATCH_SIZE):  # the models take turns on each batch
            jobs = {name: job(name, examples[start : start + BATCH_SIZE]) for name in models}
            seconds.update(median_seconds(jobs, 1, time.process_time))
        rate = {name: len(test) / seconds[name] for name in models}
        for name in ("fast", UNSHARED, "paper"):
            figures = (f"{rate[key]:,.0f} commands/s" for key in (name, "t5"))
            rows.append(
                [f"length test set, {order}: {name}", *figures, f"{rate[name] / rate['t5']:.1f}x"]
            )

    longest = {name: job(name, by_length[-1:]) for name in ("fast", "t5")}
    latency = median_seconds(longest, 15, time.process_time)
    figures = (f"{seconds * 1e3:.1f} ms" for seconds in latency.values())
    return [
        *rows,
        ["one 48-action command: fast", *figures, f"1/{latency['t5'] / latency['fast']:.0f}"],
    ]
