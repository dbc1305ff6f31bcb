"""What our Trainer and the streams add to the time of T5-small, on the same tokens.

Times are the process's CPU time, which on one thread is hardly moved by other work.
"""

import statistics
import tempfile
import time
from functools import partial
from itertools import pairwise
from typing import Any

from decoding import median_seconds
from training_speed import QUIET, plan_of
from transformers import (
    DataCollatorForSeq2Seq,
    PrinterCallback,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    Trainer,
    TrainerCallback,
)

from modeling_cgps_aux import CGPSTrainingArguments, encode_examples
from modeling_cgps_aux.runs.kinds import Attempt
from modeling_cgps_aux.runs.seq2seq import Seq2SeqPlan
from modeling_cgps_aux.runs.settings import STOCK_FIELDS, TRAINER_FIELDS, pick

SHARED = {"task": "scan/mcd1", "model_name_or_path": "google-t5/t5-small", "whole_tokens": True}
PLAIN, STOCK = "no streams", "stock"
VARIANTS: dict[str, dict[str, Any]] = {
    PLAIN: {"preset": "pretrained", "aux": "none"},
    "three streams, pretrained": {"preset": "pretrained", "stream_set": "counters"},
    "three streams, pretrained-chain": {"preset": "pretrained-chain", "steps_per_example": 0},
}
TOKENS = 14  # in every target, so that all batches cost the same; SCAN's mean
STEPS, ROUNDS, COMMANDS = 6, 3, 64
IN_ORDER: dict[str, Any] = QUIET | {"max_steps": STEPS, "train_sampling_strategy": "sequential"}


class StepClock(TrainerCallback):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        self.ends.append(time.process_time())


def step_seconds(trainer: Trainer) -> list[float]:
    """Of each step but the first, which allocates the optimiser's state."""
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(clock := StepClock())
    trainer.train()
    return [end - start for start, end in pairwise(clock.ends)]


def our_trainer(plan: Seq2SeqPlan, folder: str) -> Trainer:
    args = CGPSTrainingArguments(folder, **pick(plan.settings, TRAINER_FIELDS) | IN_ORDER)
    return plan.build_trainer(args, Attempt())


def stock_trainer(plan: Seq2SeqPlan, folder: str) -> Trainer:
    model, settings = plan.build_model(), pick(plan.settings, STOCK_FIELDS) | IN_ORDER
    rows = encode_examples(plan.splits["train"], plan.tokenizer, model.config)
    features = [pick(row, ("input_ids", "labels")) for row in rows]
    args = Seq2SeqTrainingArguments(folder, dataloader_pin_memory=False, **settings)
    return Seq2SeqTrainer(model, args, DataCollatorForSeq2Seq(plan.tokenizer), features)


def training_seconds(plans: dict[str, Seq2SeqPlan]) -> dict[str, float]:
    makers = {STOCK: partial(stock_trainer, plans[PLAIN])}
    makers |= {name: partial(our_trainer, plan) for name, plan in plans.items()}
    times: dict[str, list[float]] = {name: [] for name in makers}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(ROUNDS):
            for name, make in makers.items():
                times[name] += step_seconds(make(folder))
    return {name: statistics.median(values) for name, values in times.items()}


def decoding_seconds(plans: dict[str, Seq2SeqPlan]) -> dict[str, float]:
    commands = [" ".join(row.source) for row in plans[PLAIN].splits["train"][:COMMANDS]]
    inputs = plans[PLAIN].tokenizer(commands, padding=True, return_tensors="pt")
    limits = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS}
    jobs = {
        STOCK if name == PLAIN else name: partial(
            plan.build_model().eval().generate, **inputs, **limits
        )
        for name, plan in plans.items()
    }
    return median_seconds(jobs, ROUNDS, time.process_time)


def pretrained_rows(data_dir: str | None) -> list[list[str]]:
    plans = {name: plan_of(SHARED | own | {"data_dir": data_dir}) for name, own in VARIANTS.items()}
    for plan in plans.values():
        plan.splits["train"] = [row for row in plan.splits["train"] if len(row.target) == TOKENS]
    rows = [["T5-small, CPU time", "Ours", "Stock", "Ratio"]]
    measured = {
        "a training step": training_seconds(plans),
        f"decoding {COMMANDS} commands": decoding_seconds(plans),
    }
    for work, seconds in measured.items():
        stock = seconds.pop(STOCK)
        for name, ours in seconds.items():
            rows.append(
                [f"{work}: {name}", f"{ours:.2f} s", f"{stock:.2f} s", f"{ours / stock:.2f}"]
            )
    return rows
