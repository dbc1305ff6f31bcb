"""What all our Trainers share: progress, safe stops, exact resumes, a log of each loss term."""

import math
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from tqdm.auto import tqdm
from transformers import (
    PrinterCallback,
    ProgressCallback,
    TrainerCallback,
    TrainerControl,
    TrainerState,
    TrainingArguments,
)
from transformers.trainer_utils import TrainOutput

from ..data.progress import slow_work_bars_only
from ..models.shared import ACTION, IGNORE
from ..models.validation import InputError, unknown
from .arguments import CGPSTrainingArguments, keep_freed_memory
from .batching import EpochSampler, parts_of
from .stopping import SaveOnSignal, WholeCheckpointTrainer

# `torch.optim.Muon` takes one matrix at a time in bfloat16, which most CPUs only emulate. Here
# matrices of one shape go together, in float32, within the optimiser that has the other weights.


MOMENTUM = 0.9
ITERATIONS = 5
POLYNOMIAL = (3.4445, -4.775, 2.0315)  # of the Newton-Schulz iteration, as published
ADAM_STEP = 0.2  # the usual root mean square of AdamW's update, so that rates mean the same


def with_muon(optimizer: Optimizer) -> Optimizer:
    """Update the groups that are marked `muon` in that way. Schedules and checkpoints see both."""
    if any(group.get("muon") for group in optimizer.param_groups):
        optimizer.register_step_pre_hook(_step)
    return optimizer


def orthogonalize(matrices: Tensor) -> Tensor:
    """(N, rows, columns), with the same singular vectors and singular values of 0.7 to 1.2."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    linear, cubic, quintic = POLYNOMIAL
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(ITERATIONS):
        gram = matrices @ matrices.mT
        gram = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, gram, matrices, beta=linear)
    return matrices


@torch.no_grad()
def _step(optimizer: Optimizer, *_: Any) -> None:
    if getattr(optimizer, "found_inf", False):  # under fp16, a step that is to be skipped
        return
    for group in (group for group in optimizer.param_groups if group.get("muon")):
        by_shape = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                by_shape[weight.shape].append(weight)
        rate = float(group["lr"])
        for shape, weights in by_shape.items():
            directions = [_nesterov(weight, optimizer.state[weight]) for weight in weights]
            updates = orthogonalize(torch.stack(directions).float())
            decay, size = 1 - rate * group["weight_decay"], rate * ADAM_STEP * max(shape) ** 0.5
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(decay).sub_(update, alpha=size)
                weight.grad = None  # so the optimiser passes over it


def _nesterov(weight: Any, state: dict[str, Tensor]) -> Tensor:
    if not state:  # Adam looks for a step in every state that it loads
        state.update(step=torch.tensor(0.0), momentum=torch.zeros_like(weight))
    return weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)


LOG_FILE_INTERVAL_SECONDS = 10  # between redraws where there is no terminal


class ProgressBar(TrainerCallback):
    """One bar with the latest loss beside it, and a line for each evaluation."""

    bar: tqdm | None = None

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        if state.is_world_process_zero and not args.disable_tqdm:
            self.bar = tqdm(
                desc="Training",
                total=state.max_steps,
                initial=state.global_step,
                unit="step",
                dynamic_ncols=True,
                mininterval=0.2 if sys.stderr.isatty() else LOG_FILE_INTERVAL_SECONDS,
            )

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        if self.bar is not None:
            self.bar.update()

    def on_log(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        logs = kwargs["logs"]
        if self.bar is None:
            return
        if "loss" in logs:
            self.bar.set_postfix(loss=f"{logs['loss']:.4f}", refresh=False)
        if scores := [
            f"{name} {value:.2%}" for name, value in logs.items() if "exact_match" in name
        ]:
            self.bar.write(f"Step {state.global_step}: {', '.join(scores)}", file=sys.stderr)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
            self.bar = None


class LossNotFinite(FloatingPointError):
    """Training diverged. No weights were updated or saved from the step that the message names."""


class BaseTrainer(WholeCheckpointTrainer):
    """A subclass gives `predict`, by which this one evaluates."""

    args: CGPSTrainingArguments
    control: TrainerControl
    optimizer: Any
    metrics: tuple[str, ...] = ("exact_match",)  # what can choose the best model
    checkpoints_gradients = False

    def __init__(self, args: CGPSTrainingArguments, **kwargs: Any) -> None:
        super().__init__(args=args, **kwargs)
        for name in ("gradient_checkpointing", "activation_checkpointing"):  # by the version
            if getattr(args, name, None) and not self.checkpoints_gradients:
                raise InputError(f"{name} is for pretrained models; use a smaller batch here.")
        rows = len(self.train_dataset or ())
        if args.dataloader_drop_last and 0 < rows < args.train_batch_size * args.world_size:
            raise InputError(f"dataloader_drop_last would drop all {rows} training examples.")
        best = args.metric_for_best_model
        if best and not best.endswith(self.metrics) and self.compute_metrics is None:
            raise unknown("metric_for_best_model", best, self.metrics)
        self._term_totals: dict[str, float] = {}
        self._steps_since_log = 0
        self._progress, self._signals = ProgressBar(), SaveOnSignal(self.accelerator)
        for printer in (PrinterCallback, ProgressCallback):
            self.remove_callback(printer)
        self.add_callback(self._progress)
        self.add_callback(self._signals)

    def train(self, *args: Any, **kwargs: Any) -> TrainOutput:
        """As `Trainer.train`. Ctrl-C or SIGTERM saves, then raises `TrainingInterrupted`."""
        self._term_totals, self._steps_since_log = {}, 0
        keep_freed_memory()
        try:
            with self._signals.watching(), slow_work_bars_only():
                return super().train(*args, **kwargs)
        finally:
            self._progress.close()

    def _optimizer_of(self, groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
        """The optimiser that the arguments name. A group's own settings win over theirs."""
        optimizer, options = self.optimizer_cls_and_kwargs or self.get_optimizer_cls_and_kwargs(
            self.args, self.model
        )
        groups = [{"weight_decay": self.args.weight_decay} | group for group in groups]
        return with_muon(optimizer(groups, **options))

    def get_train_dataloader(self) -> Any:
        loader: Any = super().get_train_dataloader()
        if getattr(self.args, "train_sampling_strategy", "random") == "random":
            sampler = EpochSampler(
                batch_size=self.args.train_batch_size,
                seed=self._data_seed,
                epoch=lambda: int(self.state.epoch or 0),
                **self._sampler_options(self.train_dataset),
            )
            loader.set_sampler(sampler)
        if self.args.dataloader_persistent_workers:
            # Starting workers draws a seed. Only a resumed run would do so after the first epoch.
            loader.base_dataloader.generator = torch.Generator().manual_seed(self._data_seed)
        return loader

    def _sampler_options(self, rows: Any) -> dict[str, Any]:
        return {"lengths": [1] * len(rows)}

    @property
    def _data_seed(self) -> int:
        return self.args.seed if self.args.data_seed is None else self.args.data_seed

    def _step_generator(self) -> torch.Generator:
        """For drawing a batch: a resumed run restores the global generator only after that."""
        seed = hash((self._data_seed, self.state.global_step, self.args.process_index))
        return torch.Generator().manual_seed(seed % 2**32)

    def get_batch_samples(
        self, epoch_iterator: Iterator, num_batches: int, device: torch.device
    ) -> tuple[list, Any]:
        if self.state.global_step >= self.state.max_steps:
            # Resumed from the last step, from which Trainer would take one more.
            self.control.should_training_stop = True
            return [], None
        batches, num_items = super().get_batch_samples(epoch_iterator, num_batches, device)
        self._steps_since_log += bool(batches)
        return batches, num_items

    def compute_loss(
        self,
        model: nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Tensor | int | None = None,
    ) -> Any:
        # Several processes must each make the same passes, so theirs stay whole.
        if not return_outputs and self.args.world_size == 1 and (parts := parts_of(inputs)):
            loss, outputs = self._loss_in_parts(model, inputs, parts, num_items_in_batch)
        else:
            loss, outputs = super().compute_loss(model, inputs, True, num_items_in_batch)
        if model.training:
            terms = outputs.get("loss_terms") or {ACTION: loss}
            if num_items_in_batch is None:  # each part of the update is then a mean of its own
                count = getattr(self, "current_gradient_accumulation_steps", 1)
                terms = {
                    name: term / (count * self.args.world_size) for name, term in terms.items()
                }
            self._record_terms(terms)
        return (loss, outputs) if return_outputs else loss

    def _loss_in_parts(
        self, model: nn.Module, whole: dict[str, Any], parts: list[dict[str, Any]], items: Any
    ) -> tuple[Any, dict[str, Any]]:
        """The loss of the whole batch, and its terms."""
        counts, total, terms = self._term_counts(whole), 0.0, defaultdict[str, Any](float)
        for part in parts:
            # A model that takes no counts gives a mean over the part's target tokens.
            tokens, of_all = ((batch["labels"] != IGNORE).sum() for batch in (part, whole))
            share = 1 if counts else tokens / of_all
            loss, outputs = super().compute_loss(
                model, part | counts, True, items and items * share
            )
            total = total + share * loss
            for name, term in (outputs.get("loss_terms") or {ACTION: loss}).items():
                terms[name] += share * term.detach()
        return total, {"loss_terms": terms}

    def _term_counts(self, batch: dict[str, Any]) -> dict[str, Any]:
        """The inputs that tell the model what to divide the sums of a part of this batch by."""
        return {}

    def _record_terms(self, terms: dict[str, Tensor]) -> None:
        values = torch.stack([term.detach().sum() for term in terms.values()])
        if self.args.world_size > 1:  # every process must see a failure, or the others would hang
            values = self.accelerator.reduce(values, "sum")
        failed = []
        for name, value in zip(terms, values.tolist(), strict=True):
            self._term_totals[name] = self._term_totals.get(name, 0.0) + value
            if not math.isfinite(value):
                failed.append(f"{name} is {value}")
        if failed:
            raise LossNotFinite(
                f"The loss is not finite at step {self.state.global_step + 1}: "
                f"{', '.join(failed)}. Try a lower --learning_rate."
            )

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs and self._steps_since_log:
            logs |= {f"loss_{k}": v / self._steps_since_log for k, v in self._term_totals.items()}
            self._term_totals, self._steps_since_log = {}, 0
        super().log(logs, start_time)

    def floating_point_ops(self, inputs: dict[str, Any]) -> int:
        return 0  # the stock estimate walks the whole model at every step, and ignores the target

    def evaluate(
        self,
        eval_dataset: Any = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> dict[str, float]:
        """Score as `predict` does, with the loss where there is one, and log the result."""
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        if dataset is None:
            raise InputError("There is no dataset to evaluate on.")
        named = dataset if isinstance(dataset, dict) else {"": dataset}
        metrics: dict[str, float] = {}
        for name, rows in named.items():
            prefix = f"{metric_key_prefix}_{name}".rstrip("_")
            metrics |= self.predict(rows, metric_key_prefix=prefix).metrics or {}
            metrics |= {f"{prefix}_{key}": value for key, value in self._loss_on(rows).items()}
        self.log(dict(metrics))
        self.control = self.callback_handler.on_evaluate(
            self.args, self.state, self.control, metrics
        )
        return metrics

    def _loss_on(self, rows: Any) -> dict[str, float]:
        return {}
