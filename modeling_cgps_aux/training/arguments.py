"""Arguments of `CGPSTrainer`, and the threads and precision that suit this machine."""

import os
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import TrainingArguments

from ..models.shared import is_mac_gpu
from ..models.validation import InputError, setting

_spared: list[int] = []  # the threads that torch had before `use_one_thread`


def use_one_thread() -> None:
    """A second gains little at our own widths, and stalls every step while its core is busy."""
    if not _threads_are_set():
        _spared.append(torch.get_num_threads())
        torch.set_num_threads(1)


def use_all_cores() -> None:
    """Undo `use_one_thread`, for a model that is wide enough. A user's own choice stands."""
    if _spared and not _threads_are_set():
        torch.set_num_threads(max(_spared))
    _spared.clear()


def keep_freed_memory() -> None:
    """Stop glibc from giving back each step's memory, only to fault it in again for the next.

    It keeps up to twice the largest block that was freed, of those under 32 MiB.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


def _threads_are_set() -> bool:
    return bool(os.environ.keys() & {"OMP_NUM_THREADS", "MKL_NUM_THREADS"})


def fast_precision(use_cpu: bool) -> dict[str, bool]:
    """The Trainer's arguments for bf16, where the device computes it and does not emulate it."""
    if not use_cpu and torch.accelerator.is_available():
        native = torch.cuda.is_available() and torch.cuda.is_bf16_supported(False)
        return {"bf16": True} if native else {}
    offered = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    native = offered.get("avx512_bf16") or offered.get("amx_bf16")
    return {"bf16": True, "use_cpu": True} if native else {}


@dataclass
class CGPSTrainingArguments(TrainingArguments):
    """`TrainingArguments`, and what training on several streams adds to them."""

    loss_weights: dict[str, float] = setting(
        {}, 'Weight of each term of the loss, as in {"seq2": 0.5}; 1 where not given.'
    )
    outermost_weight: float = setting(1.0, "A further weight on the outermost auxiliary stream.")
    embedding_rate_factor: float = setting(1.0, "Embeddings learn this many times as fast.")
    encoder_rate_factor: float = setting(
        1.0, "A pretrained encoder learns this many times as fast."
    )
    muon_rate_factor: float = setting(
        0.0, "Train the weight matrices by Muon, at this many times the rate; 0 for no Muon."
    )
    steps_per_example: int = setting(
        0, "Train a memoryless decoder on this many steps of each target; 0 takes them all."
    )
    rare_length_boost: float = setting(
        0.0, "Draw commands of a rare length more often: 0 not at all, 1 until all are as common."
    )
    rare_word_boost: float = setting(0.0, "Likewise, draw commands with a rare word more often.")
    labelled_share: float = setting(
        0.0, "Draw pairs that have streams more often, until they are this share of a batch."
    )
    batch_by_length: bool = setting(False, "Fill each batch with targets of similar length.")
    unordered: bool | None = setting(
        None, "In scores, the order of a node's children does not count. Default: as the task says."
    )

    lr_scheduler_kwargs: dict | str | None = field(
        default=None, metadata={"help": "Further settings of the scheduler, as JSON."}
    )
    metric_for_best_model: str | None = field(
        default=None,
        metadata={"help": "With load_best_model_at_end: exact_match (default) or loss."},
    )
    per_device_eval_batch_size: int = field(
        default=256, metadata={"help": "Commands decoded at once."}
    )
    use_cpu: bool | None = field(
        default=None, metadata={"help": "Use no accelerator. Default: only on a Mac."}
    )
    logging_steps: float = field(default=50, metadata={"help": "Steps between log entries."})
    # The stock filter reads each step's loss back, and hides one that is not finite. We stop.
    logging_nan_inf_filter: bool = field(default=False, metadata={"help": "Leave it off."})
    disable_tqdm: bool | None = field(default=False, metadata={"help": "Hide the progress bars."})

    def __post_init__(self) -> None:
        for name, weight in self.loss_weights.items():
            if not isinstance(weight, (int, float)) or not weight >= 0:
                raise InputError(f"loss_weights[{name!r}] must be at least 0, not {weight!r}.")
        least = {
            "per_device_train_batch_size": 1,
            "per_device_eval_batch_size": 1,
            "gradient_accumulation_steps": 1,
            "learning_rate": 0,
            "weight_decay": 0,
            "outermost_weight": 0,
            "embedding_rate_factor": 0,
            "encoder_rate_factor": 0,
            "muon_rate_factor": 0,
            "steps_per_example": 0,
            "rare_length_boost": 0,
            "rare_word_boost": 0,
            "seed": 0,
        }
        for name, bound in least.items():
            if not (value := getattr(self, name)) >= bound:  # so written, it refuses NaN too
                raise InputError(f"{name} must be at least {bound}, not {value}.")
        if not 0 <= self.labelled_share < 1:
            raise InputError(
                f"labelled_share must be from 0 to below 1, not {self.labelled_share}."
            )
        if self.max_steps == 0 or (self.max_steps < 0 and self.num_train_epochs <= 0):
            raise InputError(
                "There is nothing to train: max_steps or num_train_epochs must be above 0."
            )
        if self.label_smoothing_factor:
            raise InputError("label_smoothing_factor would drop the auxiliary loss; leave it at 0.")
        if self.load_best_model_at_end or self.lr_scheduler_type == "reduce_lr_on_plateau":
            self.metric_for_best_model = self.metric_for_best_model or "exact_match"
        if self.lr_scheduler_type == "reduce_lr_on_plateau" and not self.lr_scheduler_kwargs:
            rises = self.greater_is_better
            rises = not str(self.metric_for_best_model).endswith("loss") if rises is None else rises
            self.lr_scheduler_kwargs = {"mode": "max" if rises else "min"}
        self.use_cpu = is_mac_gpu() if self.use_cpu is None else self.use_cpu
        self.dataloader_pin_memory &= torch.cuda.is_available()
        # A model holds its data's names.
        self.hub_private_repo: bool | None = self.hub_private_repo is not False
        super().__post_init__()

    def __getstate__(self) -> dict[str, Any]:
        """Trainer pickles its arguments into each checkpoint, and uploads them with the model."""
        return vars(self) | {"hub_token": None}
