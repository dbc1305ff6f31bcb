"""The Trainer for a pretrained model, with streams or without."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import PreTrainedModel
from transformers.trainer_utils import PredictionOutput, TrainOutput
from transformers.utils import SAFE_WEIGHTS_NAME

from ..data.examples import Example
from ..evaluation.scores import scoring_limit
from ..models.prediction import Prediction, Predictor
from ..models.validation import InputError
from ..plugins import require
from .batching import EpochSampler
from .trainer import CGPSTrainer

LORA_NAME = "lora.safetensors"


class PretrainedTrainer(CGPSTrainer):
    """Weights that are not the `backbone`'s own are new, and learn `new_rate_factor` times as fast.

    With a `lora_rank`, only they, adapters and the embeddings of `new_ids` learn. The adapters are
    merged into whatever is saved, so that it needs no `peft` to load. A checkpoint also has them
    apart, in `LORA_NAME`, to resume from.
    """

    checkpoints_gradients = True

    def __init__(
        self,
        model: PreTrainedModel,
        *args: Any,
        backbone: PreTrainedModel,
        new_rate_factor: float = 1.0,
        lora_rank: int = 0,
        new_ids: Collection[int] = (),
    ) -> None:
        self.adapted = _adapt(backbone, lora_rank, new_ids) if lora_rank else None
        self.backbone, self.new_rate_factor = backbone, new_rate_factor
        super().__init__(model, *args)

    def train(self, *args: Any, **kwargs: Any) -> TrainOutput:
        output = super().train(*args, **kwargs)
        if self.adapted is not None:
            self.adapted.merge_and_unload()
            self.adapted = None
        # Score in the precision in which the saved model will run.
        self.accelerator.unwrap_model(self.model, keep_fp32_wrapper=False)
        self.optimizer = self.lr_scheduler = None  # twice the model's size, and of no further use
        return output

    def _save(self, output_dir: str | None = None, state_dict: dict | None = None) -> None:
        if self.adapted is None:
            return super()._save(output_dir, state_dict)
        # Merging in place, and undoing that, would round the weights that go on training.
        weights = self.model.state_dict()
        adapters = {name: weights.pop(name) for name in list(weights) if ".lora_" in name}
        merged = {name.replace(".base_layer.", "."): weight for name, weight in weights.items()}
        for name, layer in self.model.named_modules():
            if hasattr(layer, "lora_A"):
                change = layer.get_delta_weight(self.adapted.active_adapter).detach()
                merged[f"{name}.weight"] = merged[f"{name}.weight"] + change
        super()._save(output_dir, merged)
        save_file(adapters, Path(output_dir or self.args.output_dir, LORA_NAME))

    def _load_from_checkpoint(self, folder: str, model: nn.Module | None = None) -> None:
        if self.adapted is None:
            return super()._load_from_checkpoint(folder, model)
        # An adapted layer's merged weight goes by another name, so its original stays.
        weights = load_file(Path(folder, SAFE_WEIGHTS_NAME))
        if (adapters := Path(folder, LORA_NAME)).is_file():
            weights |= load_file(adapters)
        missing = self.model.load_state_dict(weights, strict=False).missing_keys
        if any(".lora_" in name for name in missing):
            raise InputError(
                f"Cannot resume from {folder}: its {LORA_NAME} is missing. Name an earlier one "
                "with --resume_from_checkpoint, or pass false to start over."
            )

    def _load_best_model(self) -> None:
        if self.adapted is None:
            return super()._load_best_model()
        self._load_from_checkpoint(self.state.best_model_checkpoint)

    def predict(self, test_dataset: Any, *args: Any, **kwargs: Any) -> PredictionOutput:
        """In batches by length, as a stock `generate` runs every row until the last has ended."""
        lengths = [len(row.target) for row in test_dataset]
        order = [*EpochSampler(lengths, self.args.eval_batch_size, 0, lambda: 0, by_length=True)]
        output = super().predict([test_dataset[row] for row in order], *args, **kwargs)
        found = dict(zip(order, output.predictions, strict=True))
        return output._replace(predictions=[found[row] for row in sorted(found)])

    def _decode(
        self, predictor: Predictor, examples: Sequence[Example], options: dict[str, Any]
    ) -> Iterator[Prediction]:
        """One output that never ends would hold its whole batch up to the model's own limit."""
        most, size = predictor.model.generation_config.max_new_tokens, self.args.eval_batch_size
        for start in range(0, len(examples), size):
            batch = examples[start : start + size]
            is_scored = all(example.target for example in batch)
            limit = min(scoring_limit(predictor, batch) or most, most) if is_scored else most
            yield from super()._decode(predictor, batch, {"max_new_tokens": limit} | options)

    def _parameter_groups(self, model: nn.Module) -> list[dict[str, Any]]:
        old, groups = set(self.backbone.parameters()), []
        for group in super()._parameter_groups(model):
            rate: Any = group.get("lr", self.args.learning_rate)
            for is_old, factor in ((True, 1.0), (False, self.new_rate_factor)):
                own = [p for p in group["params"] if p.requires_grad and (p in old) == is_old]
                groups.append(group | {"params": own, "lr": rate * factor})
        return groups


def _adapt(backbone: PreTrainedModel, rank: int, new_ids: Collection[int]) -> Any:
    """Put adapters into the backbone itself, and return the handle that merges them."""
    peft = require("peft", extra="lora")
    tables = {backbone.get_input_embeddings().weight, backbone.get_output_embeddings().weight}
    config = peft.LoraConfig(r=rank, lora_alpha=4 * rank, target_modules="all-linear")
    adapted = peft.get_peft_model(backbone, config)
    if new_ids:  # peft's own trainable rows cannot be saved where the embeddings are tied
        is_new = torch.isin(torch.arange(backbone.config.vocab_size), torch.tensor([*new_ids]))
        for table in tables:
            table.requires_grad_().register_hook(lambda grad: grad * is_new[:, None].to(grad))
    return adapted
