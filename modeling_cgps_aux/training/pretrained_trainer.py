"""The Trainer for a pretrained model, with streams or without."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedModel
from transformers.trainer_utils import PredictionOutput, TrainOutput

from ..data.examples import Example
from ..evaluation.scores import scoring_limit
from ..models.prediction import Prediction, Predictor
from ..plugins import require
from .batching import EpochSampler
from .trainer import CGPSTrainer


class PretrainedTrainer(CGPSTrainer):
    """Weights that are not the `backbone`'s own are new, and learn `new_rate_factor` times as fast.

    With a `lora_rank`, only they, adapters and the embeddings of `new_ids` learn. The adapters are
    merged at the end of training, so that the model needs no `peft` to load.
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

    def create_optimizer(self, model: nn.Module | None = None) -> torch.optim.Optimizer:
        if self.optimizer is None:
            old, groups = set(self.backbone.parameters()), []
            for group in self._parameter_groups(self.model if model is None else model):
                rate: Any = group.get("lr", self.args.learning_rate)
                for is_old, factor in ((True, 1.0), (False, self.new_rate_factor)):
                    own = [p for p in group["params"] if p.requires_grad and (p in old) == is_old]
                    groups.append(group | {"params": own, "lr": rate * factor})
            self.optimizer = self._optimizer_of(groups)
        return self.optimizer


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
