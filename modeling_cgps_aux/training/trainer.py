"""The Trainer for models of several streams."""

import math
import time
from collections.abc import Iterator
from typing import Any

import torch
from accelerate.utils import gather_object
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.trainer_utils import PredictionOutput

from ..data.examples import Example, Rows, as_examples
from ..evaluation import predict, score
from ..models.configuration_cgps import ACTION
from ..models.errors import InputError, unknown
from ..models.modeling_cgps import CGPSModel
from ..models.prediction import Predictor
from .arguments import CGPSTrainingArguments
from .base_trainer import BaseTrainer
from .batching import StreamCollator, encode_examples
from .sampling import rare_word_weights, rarity_weights, sample_steps


class CGPSTrainer(BaseTrainer):
    """Trains on the weighted sum of all streams' losses, and evaluates by generating.

    The datasets are `datasets.Dataset` objects or lists, with `source`, `target` and any `aux_NAME`
    columns. A stock sequence-to-sequence model trains too, on its own loss.
    """

    optimizer: torch.optim.Optimizer | None

    def __init__(
        self,
        model: PreTrainedModel,
        args: CGPSTrainingArguments,
        processing_class: PreTrainedTokenizerBase,
        train_dataset: Rows | None = None,
        eval_dataset: Rows | None = None,
        **kwargs: Any,
    ) -> None:
        self.stream_model = model if isinstance(model, CGPSModel) else None
        self._check_arguments(args)
        kwargs.setdefault(
            "data_collator",
            StreamCollator(model.config.pad_token_id, self.stream_model is not None),
        )
        examples = as_examples(train_dataset or [])
        usable = self._usable(examples)
        super().__init__(
            model=model,
            args=args,
            processing_class=processing_class,
            train_dataset=self.encode(usable, processing_class, model.config) or None,
            eval_dataset=eval_dataset,
            **kwargs,
        )

    def encode(
        self, examples: list[Example], tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig
    ) -> list[dict[str, Any]]:
        """The features that the collator takes. A subclass may leave out rows with no loss."""
        return encode_examples(examples, tokenizer, config)

    def _usable(self, examples: list[Example]) -> list[Example]:
        """A decoder that needs the streams learns nothing from rows that lack one."""
        if self.stream_model is None or not self.stream_model.decoder.needs_streams:
            return examples
        streams = set(self.stream_model.decoder.streams[1:])
        usable = [example for example in examples if example.aux.keys() >= streams]
        if examples and not usable:
            raise InputError(
                f"No training pair has all the streams {', '.join(sorted(streams))}. Give them as "
                "aux_NAME columns, or with --labeller or --aux induce."
            )
        return usable

    def _check_arguments(self, args: CGPSTrainingArguments) -> None:
        model = self.stream_model
        terms = model.term_names if model is not None else []
        for name in args.loss_weights:
            if name not in terms:
                raise unknown("term in loss_weights", name, terms)
        if args.steps_per_example and not (model is not None and model.decoder.memoryless):
            raise InputError("steps_per_example needs a memoryless decoder, such as the chain.")
        if args.ddp_find_unused_parameters is None:
            # Only a rewired action head can leave the last layer or p unused.
            args.ddp_find_unused_parameters = model is not None and ACTION in model.config.heads

    # Batches

    def _sampler_options(self, rows: Any) -> dict[str, Any]:
        boosts = {
            rarity_weights: self.args.rare_length_boost,
            rare_word_weights: self.args.rare_word_boost,
        }
        commands = [row["input_ids"] for row in rows]
        weights = [weigh(commands, power) for weigh, power in boosts.items() if power]
        return {
            "weights": math.prod(weights) if weights else None,
            "lengths": [len(row["labels"]) for row in rows],
            "by_length": self.args.batch_by_length,
        }

    def get_batch_samples(
        self, epoch_iterator: Iterator, num_batches: int, device: torch.device
    ) -> tuple[list, Any]:
        """Also count each term's items over all of the update's batches, on all processes."""
        batches, num_items = super().get_batch_samples(epoch_iterator, num_batches, device)
        if self.stream_model is None or not batches:
            return batches, num_items
        if self.args.steps_per_example:
            self._sample_steps(batches, self.stream_model.decoder.streams[1])
        if len(batches) > 1 or self.args.world_size > 1 or self.args.n_gpu > 1:
            counts = [
                self.stream_model.count_terms(b["labels"], b["aux_labels"], b.get("steps_to_keep"))
                for b in batches
            ]
            local = torch.stack([torch.stack(list(count.values())) for count in counts]).sum(0)
            totals = self.accelerator.reduce(local.to(device), "sum").tolist()
            for batch in batches:
                batch["term_counts"] = dict(zip(counts[0], totals, strict=True))
        return batches, num_items

    def _sample_steps(self, batches: list[dict[str, Any]], outermost: str) -> None:
        generator = self._step_generator()
        for batch in batches:
            labels = batch["labels"]
            stream = batch["aux_labels"].get(outermost, labels)
            batch["steps_to_keep"] = sample_steps(
                labels, stream, self.args.steps_per_example, generator
            )

    # Loss

    def compute_loss(
        self,
        model: nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Tensor | int | None = None,
    ) -> Any:
        if self.stream_model is not None:
            weights = dict(self.args.loss_weights)
            for outermost in self.stream_model.decoder.streams[1:2]:
                weights[outermost] = weights.get(outermost, 1.0) * self.args.outermost_weight
            inputs = {**inputs, "loss_weights": weights}
        return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)

    def create_optimizer(self, model: nn.Module | None = None) -> torch.optim.Optimizer:
        """Embeddings have their own rate, and their penalty in place of weight decay."""
        if self.optimizer is None:
            model = self.model if model is None else model
            embeddings = {m.weight for m in model.modules() if isinstance(m, nn.Embedding)}
            decayed = set(self.get_decay_parameter_names(model))
            rate = self.args.learning_rate * self.args.embedding_rate_factor
            groups: list[dict[str, Any]] = [
                {"params": [], "weight_decay": 0.0},
                {"params": [], "weight_decay": self.args.weight_decay},
                {"params": [], "weight_decay": 0.0, "lr": rate},
            ]
            for name, parameter in model.named_parameters():
                group = 2 if parameter in embeddings else int(name in decayed)
                groups[group]["params"].append(parameter)
            self.optimizer = self._optimizer_of(groups)
        return self.optimizer

    # Scoring

    def predict(
        self,
        test_dataset: Any,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "test",
    ) -> PredictionOutput:
        """Generate from the commands alone, and score. `predictions` is a list of `Prediction`."""
        examples, started = as_examples(test_dataset), time.perf_counter()
        predictor = Predictor(self.model, self.processing_class)
        rank, world = self.args.process_index, self.args.world_size
        share = examples[len(examples) * rank // world : len(examples) * (rank + 1) // world]
        shown = self.is_world_process_zero() and not self.args.disable_tqdm
        commands = [example.input for example in share]
        predictions = gather_object(
            predict(
                predictor,
                commands,
                self.args.eval_batch_size,
                f"Scoring {metric_key_prefix}" if shown else None,
            )
        )
        scores = score(predictor, predictions, examples) | {
            "runtime": round(time.perf_counter() - started, 3)
        }
        metrics = {f"{metric_key_prefix}_{name}": value for name, value in scores.items()}
        return PredictionOutput(predictions=predictions, label_ids=None, metrics=metrics)
