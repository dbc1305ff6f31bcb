"""The Trainer for models of several streams."""

import operator
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase, TrainerCallback
from transformers.trainer_utils import (
    EvalPrediction,
    PredictionOutput,
    denumpify_detensorize,
    number_of_arguments,
)

from ..data.examples import Example, Rows, as_examples, rows_of
from ..data.spelling import split_like
from ..evaluation.scores import progress_bar, score
from ..induction.word_classes import find_word_classes
from ..models.checks import summarise, widened
from ..models.modeling_cgps import CGPSModel
from ..models.prediction import Prediction, Predictor
from ..models.processing import processor_for
from ..models.shared import ACTION, IGNORE, pad
from ..models.validation import InputError, unknown
from .arguments import CGPSTrainingArguments
from .base_trainer import BaseTrainer
from .batching import (
    Batch,
    StreamCollator,
    batches_by_tokens,
    encode_examples,
    outliers,
    rare_word_weights,
    rarity_weights,
    readable,
    sample_steps,
    with_share,
)


def shapes_of(examples: Sequence[Example], alike: Sequence[Sequence[str]] = ()) -> dict[str, Any]:
    """`alike` saves finding the word classes again. With grids, the targets do not show any."""
    if not alike and examples[0].grid is None:
        alike = list(map(list, find_word_classes(examples)))
    return summarise((example.source for example in examples), alike)


class KeepShapes(TrainerCallback):
    def __init__(self, examples: Sequence[Example], tokenizer: PreTrainedTokenizerBase) -> None:
        self.examples, self.tokenizer = examples, tokenizer

    def on_train_begin(self, *args: Any, model: Any, **kwargs: Any) -> None:
        config: PreTrainedConfig = model.config
        words = processor_for(self.tokenizer, config).words
        if not (hasattr(config, "command_shapes") and words and self.examples):
            return
        if config.command_shapes:
            commands = (example.source for example in self.examples)
            config.command_shapes = widened(config.command_shapes, commands)
        elif not config.name_or_path:  # what a checkpoint without a summary has seen is unknown
            by_id = {index: word for word, index in words.items()}
            classes = [[by_id[i] for i in ids] for ids in getattr(config, "word_classes", ())]
            config.command_shapes = shapes_of(self.examples, classes)
        if config.command_shapes and not getattr(config, "slots", None):
            config.command_shapes["words"] = sorted(words, key=words.__getitem__)


class CGPSTrainer(BaseTrainer):
    """Trains on the weighted sum of all streams' losses, and evaluates by generating.

    The datasets are `datasets.Dataset` objects or lists, with `source`, `target` and any `aux_NAME`
    columns. A stock sequence-to-sequence model trains too, on its own loss. `compute_metrics` gets
    the generated ids and the labels, as from a `Seq2SeqTrainer` with `predict_with_generate`.
    """

    model: Any
    metrics = ("exact_match", "loss")

    def __init__(
        self,
        model: PreTrainedModel | None = None,
        args: CGPSTrainingArguments | None = None,
        processing_class: PreTrainedTokenizerBase | None = None,
        train_dataset: Rows | None = None,
        eval_dataset: Rows | None = None,
        **kwargs: Any,
    ) -> None:
        args, model_init = args or CGPSTrainingArguments(), kwargs.get("model_init")
        if processing_class is None or (model is None) == (model_init is None):
            raise InputError(
                "CGPSTrainer needs a tokenizer as processing_class, and a model or a model_init."
            )
        if not isinstance(args, CGPSTrainingArguments):
            raise InputError(f"args must be CGPSTrainingArguments, not {type(args).__name__}.")
        # The data is encoded once, for a model like those that Trainer will make.
        self.model = model_init(*[None] * number_of_arguments(model_init)) if model_init else model
        config = self.model.config
        self._check_arguments(args)
        self.takes_padding = has_streams = self.stream_model is not None
        if kwargs.get("data_collator") is None:
            kwargs["data_collator"] = StreamCollator(config.pad_token_id, has_streams)
        examples = as_examples([] if train_dataset is None else train_dataset)
        features = self.encode(self._usable(examples), processing_class, config)
        if examples and not features:
            raise InputError("The model can learn from none of the training pairs.")
        super().__init__(
            model=model,
            args=args,
            processing_class=processing_class,
            train_dataset=features or None,
            eval_dataset=eval_dataset,
            **kwargs,
        )
        self.shapes = KeepShapes(examples, processing_class)
        self.add_callback(self.shapes)

    @property
    def stream_model(self) -> CGPSModel | None:
        """The model, out of any PEFT wrapper, if it counts the terms of its loss by stream."""
        model = self.model.get_base_model() if hasattr(self.model, "peft_type") else self.model
        return model if hasattr(model, "count_terms") else None

    def encode(
        self, examples: list[Example], tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig
    ) -> list[dict[str, Any]]:
        """The features that the collator takes. A subclass may leave out rows with no loss."""
        features = encode_examples(examples, tokenizer, config)
        if self.stream_model is None:  # a stock collator would fail on them
            return [{k: v for k, v in row.items() if k != "aux_labels"} for row in features]
        return features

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
            # Looking costs time, but a model may skip weights, as LayerDrop does.
            args.ddp_find_unused_parameters = not getattr(model, "uses_all_weights", False)

    # Batches

    def _sampler_options(self, rows: Any) -> dict[str, Any]:
        boosts = {
            rarity_weights: self.args.rare_length_boost,
            rare_word_weights: self.args.rare_word_boost,
        }
        commands = [row["input_ids"] for row in rows]
        weights = [weigh(commands, power) for weigh, power in boosts.items() if power]
        lengths = [len(row["labels"]) for row in rows]
        long = outliers(list(map(max, lengths, map(len, commands))))
        boosted = np.prod(weights, axis=0) if weights else None
        labelled = np.array([bool(row.get("aux_labels")) for row in rows])
        return {
            "weights": with_share(boosted, labelled, self.args.labelled_share),
            "lengths": lengths,
            "by_length": self.args.batch_by_length,
            "apart": batches_by_tokens(long, self._train_batch_size),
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
            totals = self._count_terms(batches, over_processes=True)
            for batch in batches:
                batch["term_counts"] = totals
        return batches, num_items

    def _count_terms(self, batches: list[Batch], over_processes: bool) -> dict[str, Any]:
        """What to divide each term's sum by, so that these batches have the loss of one."""
        model: Any = self.stream_model
        counts = [
            model.count_terms(batch["labels"], batch.get("aux_labels"), batch.get("steps_to_keep"))
            for batch in batches
        ]
        totals = torch.stack([torch.stack(list(count.values())) for count in counts]).sum(0)
        if over_processes:
            totals = self.accelerator.reduce(totals.to(self.args.device), "sum")
        # DataParallel would divide a tensor among its GPUs.
        return dict(zip(counts[0], totals.tolist() if self.args.n_gpu > 1 else totals, strict=True))

    def _sample_steps(self, batches: list[Batch], outermost: str) -> None:
        generator, count = self._step_generator(), self.args.steps_per_example
        for batch in batches:
            stream = batch["aux_labels"].get(outermost, batch["labels"])
            batch["steps_to_keep"] = sample_steps(batch["labels"], stream, count, generator)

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

    def _parameter_groups(self, model: nn.Module) -> list[dict[str, Any]]:
        """Embeddings have their own rate, and their penalty in place of weight decay."""
        embeddings = {m.weight for m in model.modules() if isinstance(m, nn.Embedding)}
        decayed = set(self.get_decay_parameter_names(model))
        rate = self.args.learning_rate * self.args.embedding_rate_factor
        groups: list[dict[str, Any]] = [
            {"params": [], "weight_decay": 0.0},
            {"params": [], "weight_decay": self.args.weight_decay},
            {"params": [], "weight_decay": 0.0, "lr": rate},
        ]
        matrices = set()
        if factor := self.args.muon_rate_factor:
            width = self.model.config.hidden_size  # a narrower map gives logits, or is an adapter
            linear = (m.weight for m in model.modules() if isinstance(m, nn.Linear))
            matrices = {weight for weight in linear if min(weight.shape) >= width}
            groups.append({"params": [], "muon": True, "lr": self.args.learning_rate * factor})
        for name, parameter in model.named_parameters():
            group = 3 if parameter in matrices else int(name in decayed)
            groups[2 if parameter in embeddings else group]["params"].append(parameter)
        return groups

    # Scoring

    def predict(
        self,
        test_dataset: Any,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "test",
        **options: Any,
    ) -> PredictionOutput:
        """Generate from the commands alone. `predictions` is a list of `Prediction`.

        The rows that have a target are scored. `options` go to `generate`.
        """
        started = time.perf_counter()
        examples = split_like(self.processing_class, _with_any_targets(test_dataset))
        predictor = Predictor(self.model, self.processing_class, rescores=False)
        rank, world = self.args.process_index, self.args.world_size
        share = examples[len(examples) * rank // world : len(examples) * (rank + 1) // world]
        shown = self.is_world_process_zero() and not self.args.disable_tqdm
        found_here: Iterable[Prediction] = self._decode(predictor, share, options)
        if shown:
            title = f"Scoring {metric_key_prefix}"
            found_here = progress_bar(found_here, title, len(share), self.args.eval_batch_size)
        predictions = gather_object(list(found_here))
        scores: dict[str, float] = {}
        if scored := [row for row, example in enumerate(examples) if example.target]:
            found, gold = [predictions[row] for row in scored], [examples[row] for row in scored]
            scores = score(predictor, found, gold, bool(self.args.unordered))
            scores |= self._users_metrics(found, gold)
        scores["runtime"] = round(time.perf_counter() - started, 3)
        prefix = f"{metric_key_prefix}_"
        metrics = {prefix + name.removeprefix(prefix): value for name, value in scores.items()}
        return PredictionOutput(predictions=predictions, label_ids=None, metrics=metrics)

    def _decode(
        self, predictor: Predictor, examples: Sequence[Example], options: dict[str, Any]
    ) -> Iterator[Prediction]:
        commands = [example.input for example in examples]
        return predictor.stream(commands, self.args.eval_batch_size, **options)

    def _users_metrics(self, found: list[Prediction], gold: list[Example]) -> dict[str, float]:
        if self.compute_metrics is None:
            return {}
        tokenizer = self.processing_class

        def ids(texts: list[Sequence[str]], padding: int, start: Sequence[int] = ()) -> Any:
            rows = tokenizer(list(map(" ".join, texts)), add_special_tokens=False).input_ids
            return pad([[*start, *row, tokenizer.eos_token_id] for row in rows], padding).numpy()

        outputs = ids([p.tokens for p in found], tokenizer.pad_token_id, [tokenizer.pad_token_id])
        wants_inputs = "inputs" in self.args.include_for_metrics
        inputs = ids([row.source for row in gold], IGNORE) if wants_inputs else None
        given = EvalPrediction(outputs, ids([row.target for row in gold], IGNORE), inputs)
        at_once = {"compute_result": True} if self.args.batch_eval_metrics else {}
        return denumpify_detensorize(self.compute_metrics(given, **at_once))

    @torch.no_grad()
    def _loss_on(self, rows: Rows) -> dict[str, float]:
        """The loss of training, without its noise. Each process computes all of it."""
        examples, model = _with_any_targets(rows), self.stream_model
        usable = readable(examples, Predictor(self.model, self.processing_class))
        features = self.encode(usable, self.processing_class, self.model.config)
        left_out: dict[str, float] = {"rows_without_loss": len(examples) - len(features)}
        if not features:
            return left_out
        was_training = self.model.training
        self.model.eval()
        try:
            lengths = [len(row["input_ids"]) + len(row["labels"]) for row in features]
            parts = batches_by_tokens(dict(enumerate(lengths)), self.args.eval_batch_size)
            collated = (self.data_collator([features[row] for row in part]) for part in parts)
            batches = list(map(self._prepare_inputs, collated))
            if model is None:  # a mean over target tokens, as a rule
                sizes = [sum(len(features[row]["labels"]) for row in part) for part in parts]
                shares = [size / sum(sizes) for size in sizes]
            else:
                batches = [_with_own_streams(model, batch) for batch in batches]
                totals = self._count_terms(batches, over_processes=False)
                batches, shares = [b | {"term_counts": totals} for b in batches], [1] * len(parts)
            with self.accelerator.autocast():
                losses = [float(self.compute_loss(self.model, batch)) for batch in batches]
        finally:
            self.model.train(was_training)
        return left_out | {"loss": sum(map(operator.mul, shares, losses))}


def _with_own_streams(model: CGPSModel, batch: Batch) -> Batch:
    """A decoder that has no loss without streams fills in those that a row lacks."""
    labels, given = batch["labels"], batch.get("aux_labels", {})
    none = torch.full_like(labels, IGNORE)
    aux = {name: given.get(name, none) for name in model.decoder.streams[1:]}
    if not model.decoder.needs_streams or all((ids[:, 0] != IGNORE).all() for ids in aux.values()):
        return batch
    output: Any = model.generate(
        **{name: batch.get(name) for name in ("input_ids", "attention_mask", "grid")},
        follow={ACTION: labels, **aux},
        max_new_tokens=labels.shape[1],
        do_sample=False,
        num_return_sequences=1,
        return_dict_in_generate=True,
    )
    return batch | {"aux_labels": {name: ids[:, 1:] for name, ids in output.aux_sequences.items()}}


def _with_any_targets(rows: Iterable[Example | Mapping[str, Any] | str]) -> list[Example]:
    """A command that comes alone gets an empty target."""
    given = ({"source": row} if isinstance(row, str) else row for row in rows_of(rows))
    examples = as_examples(
        row if isinstance(row, Example) or row.get("target") else {**row, "target": ""}
        for row in given
    )
    if not examples:
        raise InputError("The dataset has no rows.")
    return examples
