"""What all our Trainers share: exact resumes, a log of each term of the loss, the optimiser."""

import math
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.data import DataLoader
from transformers import (
    PrinterCallback,
    ProgressCallback,
    TrainerControl,
    TrainerState,
)
from transformers.trainer_utils import TrainOutput

from ..data.progress import slow_work_bars_only
from ..models.shared import ACTION
from ..models.validation import InputError, unknown
from .arguments import CGPSTrainingArguments, keep_freed_memory
from .batching import Batches, EpochSampler
from .muon import with_muon
from .stopping import SaveOnSignal, WholeCheckpointTrainer

LOG_FILE_INTERVAL_SECONDS = 10  # between redraws of the bar where there is no terminal


class LossBar(ProgressCallback):
    """The stock bar, with the latest loss beside it in place of a line for each log."""

    def on_train_begin(self, *args: Any, **kwargs: Any) -> None:
        super().on_train_begin(*args, **kwargs)
        if self.training_bar is not None:
            self.training_bar.set_description("Training", refresh=False)
            if not sys.stderr.isatty():
                self.training_bar.mininterval = LOG_FILE_INTERVAL_SECONDS

    def on_log(self, args: Any, state: TrainerState, control: Any, logs: Any, **_: Any) -> None:
        if (bar := self.training_bar) is None:
            return
        if "loss" in logs:
            bar.set_postfix(loss=f"{logs['loss']:.4f}", refresh=False)
        if scores := [f"{key} {value:.2%}" for key, value in logs.items() if "exact_match" in key]:
            bar.write(f"Step {state.global_step}: {', '.join(scores)}", file=sys.stderr)


class LossNotFinite(FloatingPointError):
    """Training diverged. Nothing was saved from the step that the message names, or a later one."""

    def __init__(self, step: int, faults: list[str]) -> None:
        super().__init__(
            f"The loss is not finite at step {step}: {', '.join(faults)}. "
            "Try a lower --learning_rate."
        )


class LossLog:
    """Each term of the loss. It stays on the device until it is read, so no step waits for it."""

    def __init__(self, accelerator: Accelerator) -> None:
        self.accelerator = accelerator
        self.unread: list[tuple[int, list[str], Tensor]] = []
        self.totals: dict[str, float] = defaultdict(float)
        self.steps: set[int] = set()

    def add(self, step: int, terms: dict[str, Tensor], share: float) -> None:
        values = torch.stack([term.detach().sum() for term in terms.values()])
        self.unread.append((step, list(terms), values * share))

    def read(self) -> None:
        """Every process calls this together, so that all see a failure and none is left waiting."""
        unread, self.unread = self.unread, []
        if not unread:
            return
        rows = self.accelerator.reduce(torch.stack([values for *_, values in unread]), "sum")
        for (step, names, _), row in zip(unread, rows.tolist(), strict=True):
            terms = dict(zip(names, row, strict=True))
            if faults := [f"{k} is {v}" for k, v in terms.items() if not math.isfinite(v)]:
                raise LossNotFinite(step, faults)
            self.steps.add(step)
            for name, value in terms.items():
                self.totals[name] += value

    def pop_means(self) -> dict[str, float]:
        means = {f"loss_{name}": total / len(self.steps) for name, total in self.totals.items()}
        self.totals, self.steps = defaultdict(float), set()
        return means


class BaseTrainer(WholeCheckpointTrainer):
    """A subclass gives `_parameter_groups`, and `predict`, by which this one evaluates."""

    args: CGPSTrainingArguments
    control: TrainerControl
    optimizer: Any
    metrics: tuple[str, ...] = ("exact_match",)  # what can choose the best model
    checkpoints_gradients = False
    takes_padding = False  # whether padding a batch further leaves its loss as it is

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
        self._losses = LossLog(self.accelerator)
        self._bar, self._signals = LossBar(), SaveOnSignal()
        for printer in (PrinterCallback, ProgressCallback):
            self.remove_callback(printer)
        if not args.disable_tqdm:
            self.add_callback(self._bar)
        self.add_callback(self._signals)

    def train(self, *args: Any, **kwargs: Any) -> TrainOutput:
        """As `Trainer.train`. Ctrl-C or SIGTERM saves, then raises `TrainingInterrupted`."""
        keep_freed_memory()
        try:
            with self._signals.watching(), slow_work_bars_only():
                output = super().train(*args, **kwargs)
            self._require_finite()
            return output
        finally:
            self._losses = LossLog(self.accelerator)
            if self._bar.training_bar is not None:  # so that an error gets a line of its own
                self._bar.training_bar.close()

    def save_model(self, *args: Any, **kwargs: Any) -> None:
        self._require_finite()
        super().save_model(*args, **kwargs)

    def _require_finite(self) -> None:
        """The weights too, as a gradient can overflow where its loss did not."""
        self._losses.read()
        if not nn.utils.get_total_norm(self.model.parameters()).isfinite():
            raise LossNotFinite(self.state.global_step, ["its update overflowed"])

    def create_optimizer(self, model: nn.Module | None = None) -> Optimizer:
        """The optimiser that the arguments name. A group's own settings win over theirs."""
        if self.optimizer is None:
            optimizer, options = self.optimizer_cls_and_kwargs or self.get_optimizer_cls_and_kwargs(
                self.args, self.model
            )
            own = self._parameter_groups(self.model if model is None else model)
            groups = [{"weight_decay": self.args.weight_decay} | group for group in own]
            self.optimizer = with_muon(optimizer(groups, **options))
        return self.optimizer

    def _parameter_groups(self, model: nn.Module) -> list[dict[str, Any]]:
        raise NotImplementedError

    def get_train_dataloader(self) -> Any:
        args, strategy = self.args, getattr(self.args, "train_sampling_strategy", "random")
        if self.train_dataset is None or strategy != "random":
            return super().get_train_dataloader()
        batches, size = Batches(self.train_dataset, self.data_collator), self._train_batch_size
        options = self._sampler_options(self.train_dataset)
        sampler = EpochSampler(
            batch_size=size,
            seed=self._data_seed,
            epoch=lambda: int(self.state.epoch or 0),
            **options,
        )
        if args.torch_compile and self.takes_padding and batches.table is not None:
            batches.table.fix_shapes(sampler.rows.tolist())
        # Starting workers draws a seed. Only a resumed run would do so after the first epoch.
        lasting = args.dataloader_persistent_workers
        loader = DataLoader(
            batches,
            size,
            sampler=sampler,
            collate_fn=dict,  # they come whole
            drop_last=args.dataloader_drop_last,
            pin_memory=args.dataloader_pin_memory,
            num_workers=args.dataloader_num_workers,
            prefetch_factor=args.dataloader_prefetch_factor,
            persistent_workers=lasting,
            generator=torch.Generator().manual_seed(self._data_seed) if lasting else None,
        )
        return self.accelerator.prepare(loader)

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
        return super().get_batch_samples(epoch_iterator, num_batches, device)

    def compute_loss(
        self,
        model: nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Tensor | int | None = None,
    ) -> Any:
        loss, outputs = super().compute_loss(model, inputs, True, num_items_in_batch)
        if model.training and self.is_in_train:
            parts = 1
            if num_items_in_batch is None:  # each part of the update is then a mean of its own
                parts = self.current_gradient_accumulation_steps * self.args.world_size
            terms = outputs.get("loss_terms") or {ACTION: loss}
            self._losses.add(self.state.global_step + 1, terms, 1 / parts)
        return (loss, outputs) if return_outputs else loss

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            self._losses.read()
            logs |= self._losses.pop_means()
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
        self._losses.read()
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
