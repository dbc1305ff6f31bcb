"""Commands in, answers out: the one route for the pipeline, the CLI and all scoring."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from .checks import CommandError, CommandShapes
from .processing import SPACING_TOKENS, pad, processor_for, split_by_length
from .programs import JSON, parse
from .shared import IGNORE, Value, check_beams, read_walker_cells
from .validation import InputError, unknown

MAX_LOGITS = 2**24  # at once: a pretrained vocabulary is large
NUMBERS = ("sequences", "sequences_scores", "confidence")  # an output's fields that become lists

Followed = dict[str, list[int]]  # the ids that each stream is made to take
Output = dict[str, Any]  # the fields that `generate` gave


def is_mac_gpu() -> bool:
    """Transformers would choose it unasked, and our models are too small to gain by it."""
    return torch.backends.mps.is_available() and not torch.cuda.is_available()


def on_cpu_unless_asked(options: dict[str, Any]) -> dict[str, Any]:
    """A pipeline's keywords."""
    is_placed = getattr(options.get("model"), "hf_device_map", None) is not None
    is_asked = is_placed or options.get("device") is not None
    return options | {"device": "cpu"} if is_mac_gpu() and not is_asked else options


@torch.no_grad()
def stock_confidence(
    model: PreTrainedModel, inputs: Mapping[str, Tensor], sequences: Tensor
) -> Tensor:
    """The probability of each output, (B * outputs for each command,), whatever chose it."""
    rows = torch.arange(len(sequences), device=sequences.device)
    commands = rows // (len(sequences) // len(inputs["input_ids"]))
    tokens, log_probs = sequences[:, 1:], []
    ends = tokens == model.config.eos_token_id
    is_padding = ends.cumsum(1) > ends
    for part in rows.split(max(MAX_LOGITS // (tokens.shape[1] * model.config.vocab_size), 1)):
        logits = model(
            **{name: ids[commands[part]] for name, ids in inputs.items()},
            decoder_input_ids=sequences[part, :-1],
            use_cache=False,
        ).logits
        steps = logits.float().log_softmax(-1).gather(2, tokens[part, :, None])[..., 0]
        log_probs.append(steps.masked_fill(is_padding[part], 0.0).sum(1))
    return torch.cat(log_probs).exp()


@dataclass(frozen=True)
class Grounded:
    """A command with its grid, (W, H, factors)."""

    words: str | Sequence[str]
    grid: Any


Command = str | Sequence[str] | Grounded


@dataclass
class Prediction:
    source: str
    tokens: list[str] = field(default_factory=list)
    aux: dict[str, list[Value]] = field(default_factory=dict)
    score: float = 0.0  # the joint log-probability, where the model gives it
    text: str = ""  # the output, written as the training targets were
    confidence: float | None = None  # from 0 to 1, where the model gives one
    warnings: list[str] = field(default_factory=list)  # why it may not be trusted
    truncated: bool = False  # cut at the length limit
    error: str | None = None  # why there is no answer
    goal_logits: torch.Tensor | None = None  # (W, H), where the model picks a cell

    @property
    def goal(self) -> list[int] | None:
        """The x and y of the cell that it picked."""
        logits = self.goal_logits
        return None if logits is None else list(divmod(int(logits.argmax()), logits.shape[1]))

    @property
    def warning(self) -> str | None:
        return " ".join(self.warnings) or None

    def withhold(self, min_confidence: float) -> None:
        """Give no answer in place of a doubtful one."""
        if self.error is None and self.confidence is None:
            raise InputError("This model gives no confidence, so it takes no min_confidence.")
        if self.confidence is not None and self.confidence < min_confidence:
            self.tokens, self.text, self.aux = [], "", {name: [] for name in self.aux}
            self.warnings.append(f"No answer: the confidence is only {self.confidence:.2f}.")

    def to_record(self) -> dict[str, Any]:
        if self.error is not None:
            return {"source": self.source, "error": self.error}
        record: dict[str, Any] = {"source": self.source, "prediction": self.tokens, "aux": self.aux}
        record |= {"truncated": self.truncated, "text": self.text}
        if parse(self.text).notation == JSON:
            record["value"] = json.loads(self.text)
        optional = {"confidence": self.confidence, "warning": self.warning, "goal": self.goal}
        return record | {key: value for key, value in optional.items() if value is not None}


class Row(NamedTuple):
    """A command that was read, and the prediction to fill in for it."""

    prediction: Prediction
    ids: list[int]
    cells: Tensor | None


class Predictor:
    """Decodes with a CGPS model or a stock sequence-to-sequence one.

    A stock model's confidence takes a second pass over its output, made only if `rescores`.
    """

    def __init__(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, rescores: bool = True
    ) -> None:
        self.model, self.rescores = model, rescores
        self.processor = processor_for(tokenizer, model.config)
        self.reads_grid = bool(getattr(model.config, "factors", None))
        summary = getattr(model.config, "command_shapes", None)
        self.shapes = CommandShapes(summary) if summary else None

    def read(self, command: Command) -> tuple[list[int], torch.Tensor | None]:
        """The ids of a command's words, and of its grid's cells."""
        if not isinstance(command, Grounded):
            if self.reads_grid:
                raise InputError('This model needs a grid: {"command": a text, "grid": its cells}.')
            return self.processor.encode(command), None
        if not self.reads_grid:
            raise InputError("This model reads no grid.")
        (cells,) = read_walker_cells([command.grid], self.model.config, 1)
        return self.processor.encode(command.words), cells

    def one(self, command: Command, **options: Any) -> Prediction:
        """A command that cannot be read is an error."""
        (found,) = self.stream([command], **options)
        if found.error is not None:
            raise InputError(found.error)
        return found

    def stream(
        self,
        commands: Sequence[Command],
        batch_size: int = 256,
        follow: Mapping[str, Sequence[Any]] | None = None,
        min_confidence: float | None = None,
        **options: Any,
    ) -> Iterator[Prediction]:
        """One prediction for each command, in order. An unreadable one gets an `error`.

        `follow` gives streams the values to take for every command, with None for a free step.
        """
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}.")
        if not 0 <= (min_confidence or 0) <= 1:
            raise InputError(f"min_confidence must be from 0 to 1, not {min_confidence}.")
        check_beams(options.get("num_beams"))
        followed = {name: self._ids(name, values) for name, values in (follow or {}).items()}
        for start in range(0, len(commands), batch_size):
            for found in self._batch(commands[start : start + batch_size], followed, options):
                if min_confidence:
                    found.withhold(min_confidence)
                yield found

    def _ids(self, stream: str, values: Sequence[Any]) -> list[int]:
        ids = self.processor.value_ids(stream)
        if stray := [value for value in values if value is not None and str(value) not in ids]:
            raise unknown(f"value of {stream}", stray[0], ids)
        return [IGNORE if value is None else ids[str(value)] for value in values]

    def _batch(
        self, commands: Sequence[Command], follow: Followed, options: dict[str, Any]
    ) -> list[Prediction]:
        words = (c.words if isinstance(c, Grounded) else c for c in commands)
        predictions = [Prediction(w if isinstance(w, str) else " ".join(w)) for w in words]
        groups = defaultdict(list)  # only grids of one size can be decoded together
        for prediction, command in zip(predictions, commands, strict=True):
            try:
                ids, cells = self.read(command)
                groups[None if cells is None else cells.shape].append(Row(prediction, ids, cells))
            except InputError as error:
                prediction.error = str(error)
        beams = options.get("num_beams") or self.model.generation_config.num_beams or 1
        for group in groups.values():
            for rows in split_by_length([len(row.ids) for row in group], beams):
                self._answer([group[row] for row in rows], follow, options)
        return predictions

    def _answer(self, rows: list[Row], follow: Followed, options: dict[str, Any]) -> None:
        """Fill in the predictions. A command that `generate` refuses does not stop the others."""
        while rows:
            try:
                output = self._generate(rows, follow, options)
            except CommandError as error:
                rows.pop(error.row).prediction.error = error.reason
                continue
            for index, row in enumerate(rows):
                self._fill(row.prediction, output, index, len(output["sequences"]) // len(rows))
            return

    def _generate(self, rows: list[Row], follow: Followed, options: dict[str, Any]) -> Output:
        pad_id = self.model.config.pad_token_id
        input_ids = pad([row.ids for row in rows], pad_id).to(self.model.device)
        inputs = {"input_ids": input_ids, "attention_mask": (input_ids != pad_id).long()}
        options = options | {"return_dict_in_generate": True}
        if self.reads_grid:
            options["grid"] = torch.stack([row.cells for row in rows if row.cells is not None])
        if follow:
            options["follow"] = {name: [ids] * len(rows) for name, ids in follow.items()}
        was_training = self.model.training
        self.model.eval()
        try:
            output = dict(self.model.generate(**inputs, **options))
            if self.rescores and "confidence" not in output:
                output["confidence"] = stock_confidence(self.model, inputs, output["sequences"])
        finally:
            self.model.train(was_training)
        streams = output.get("aux_sequences", {})
        output["aux_sequences"] = {name: values.tolist() for name, values in streams.items()}
        return output | {name: output[name].tolist() for name in NUMBERS if name in output}

    def _fill(self, found: Prediction, output: Output, command: int, stride: int) -> None:
        """From the best of a command's outputs, of which each command has `stride`."""
        best, processor = command * stride, self.processor
        if "warnings" in output:
            found.warnings += output["warnings"][best]
        elif self.shapes:
            found.warnings += self.shapes.warnings(processor.read(found.source))
        if "sequences_scores" in output:
            found.score = output["sequences_scores"][best]
        ids, end_id = output["sequences"][best][1:], self.model.config.eos_token_id
        found.truncated = end_id not in ids
        ids = ids if found.truncated else ids[: ids.index(end_id)]
        if not ids and found.score == -math.inf:  # the search found nothing
            found.error = found.warning or "The model has no output for this command."
            return
        if "confidence" in output:
            found.confidence = round(output["confidence"][best], 4)
        if "goal_logits" in output:
            found.goal_logits = output["goal_logits"][command].float().cpu()
        streams = {name: values[best][1:] for name, values in output["aux_sequences"].items()}
        tokens, aux = processor.decode(found.source, ids, streams)
        found.text = processor.text(tokens)
        is_shown = [token not in SPACING_TOKENS for token in tokens]
        found.tokens = list(compress(tokens, is_shown))
        found.aux = {name: list(compress(values, is_shown)) for name, values in aux.items()}
