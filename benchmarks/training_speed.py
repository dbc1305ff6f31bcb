"""How soon training reaches a target, and how many examples it takes in a second."""

import statistics
import sys
import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple

from tqdm.auto import tqdm
from transformers import (
    DataCollatorForSeq2Seq,
    PrinterCallback,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    set_seed,
)

from modeling_cgps_aux import CGPSTrainer, CGPSTrainingArguments, encode_examples
from modeling_cgps_aux.runs.planning import make_plan
from modeling_cgps_aux.runs.seq2seq import Seq2SeqPlan
from modeling_cgps_aux.runs.settings import TRAINER_FIELDS, pick

TARGET = 0.98
SEEDS = (0, 1, 2)
FIRST_BUDGET = {"fast": 150, "paper": 850}  # steps; too few for either
GROWTH = 2**0.5
MAX_BUDGETS = 3  # where none is enough, the last gives a bound
THROUGHPUT_STEPS = 150
QUIET: dict[str, Any] = {"save_strategy": "no", "disable_tqdm": True, "use_cpu": True}


def plan_of(settings: dict[str, Any]) -> Seq2SeqPlan:
    plan = make_plan(settings)
    assert isinstance(plan, Seq2SeqPlan)
    return plan


def trained(plan: Seq2SeqPlan, steps: int, seed: int = 0) -> tuple[CGPSTrainer, dict[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        settings: dict[str, Any] = (
            pick(plan.settings, TRAINER_FIELDS) | QUIET | {"max_steps": steps, "seed": seed}
        )
        set_seed(seed)
        args = CGPSTrainingArguments(folder, **settings)
        trainer = CGPSTrainer(plan.build_model(), args, plan.tokenizer, plan.splits["train"])
        return trainer, trainer.train().metrics


def budgets(preset: str) -> Iterator[int]:
    for power in range(MAX_BUDGETS):
        yield int(round(FIRST_BUDGET[preset] * GROWTH**power, -1))


class Schedule(NamedTuple):
    steps: int
    seconds: float
    is_enough: bool

    def __str__(self) -> str:
        if self.is_enough:
            return f"{self.seconds:.0f} s ({self.steps:,} steps)"
        return f"over {self.seconds:.0f} s ({self.steps:,} steps are too few)"


def shortest_training(preset: str, data_dir: str | None) -> Schedule:
    """The first whole schedule on which most of the seeds reach the target, or the last tried."""
    plan = plan_of({"task": "scan/mcd3", "preset": preset, "data_dir": data_dir})
    for steps in budgets(preset):
        seconds, reached = [], []
        for seed in SEEDS:
            trainer, metrics = trained(plan, steps, seed)
            score = trainer.evaluate(plan.splits["validation"])["eval_exact_match"]
            seconds.append(metrics["train_runtime"])
            tqdm.write(f"{preset}, {steps} steps: {score:.1%} in {seconds[-1]:.1f} s", sys.stderr)
            reached.append(score >= TARGET)
            if reached.count(reached[-1]) > len(SEEDS) / 2:
                break
        if reached[-1]:
            break
    return Schedule(steps, statistics.median(seconds), reached[-1])


def time_to_target_rows(data_dir: str | None) -> list[list[str]]:
    fast, paper = (shortest_training(preset, data_dir) for preset in ("fast", "paper"))
    ratio = f"{'' if paper.is_enough else 'under '}1/{int(paper.seconds / fast.seconds)}"
    title = f"shortest that gives {TARGET:.0%} on the MCD3 dev set"
    return [
        ["Training", "fast", "paper", "Ratio"],
        [title, str(fast), str(paper), ratio if fast.is_enough else ""],
    ]


def stock_t5_metrics(plan: Seq2SeqPlan) -> dict[str, Any]:
    features = [
        {"input_ids": row["input_ids"], "labels": row["labels"]}
        for row in encode_examples(plan.splits["train"], plan.tokenizer)
    ]
    with tempfile.TemporaryDirectory() as folder:
        batch = plan.settings["per_device_train_batch_size"]
        args = Seq2SeqTrainingArguments(
            folder,
            max_steps=THROUGHPUT_STEPS,
            per_device_train_batch_size=batch,
            dataloader_pin_memory=False,
            **QUIET,
        )
        trainer = Seq2SeqTrainer(
            plan.build_model(), args, DataCollatorForSeq2Seq(plan.tokenizer), features
        )
        trainer.remove_callback(PrinterCallback)
        return trainer.train().metrics


def throughput_rows(data_dir: str | None) -> list[list[str]]:
    data = {"task": "scan/mcd3", "data_dir": data_dir}
    paper = plan_of(data | {"preset": "paper"})
    ours = trained(paper, THROUGHPUT_STEPS)[1]["train_samples_per_second"]
    rows = [["Training on MCD3", "paper", "T5 under Seq2SeqTrainer", "Ratio"]]
    for title, dropout in {
        "T5 with its default dropout": 0.1,
        "T5 with none, like paper": 0.0,
    }.items():
        t5 = plan_of(data | {"preset": "transformer", "dropout": dropout})
        theirs = stock_t5_metrics(t5)["train_samples_per_second"]
        rows.append(
            [
                title,
                *(f"{rate:,.0f} examples/s" for rate in (ours, theirs)),
                f"{ours / theirs:.1f}x",
            ]
        )
    return rows
