"""Commands in, answers out: the one route for the pipeline, the CLI and all scoring.

A model copies words, which have lost their spacing and perhaps a capital, and it may skip one in
the middle of a name. So an answer's `Writer` cuts each copied value from the request itself.

An export carries this file, so `shared`, which needs torch, is imported only where it is used.
"""

from __future__ import annotations

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

from .checks import CommandShapes, warnings_of
from .processing import IGNORE, SPACING_TOKENS, Value, fold, processor_for, split_by_length
from .programs import BARE, JSON, STRING, TOKENS, Node, Program, Style, parse
from .validation import InputError, check_beams, unknown

if TYPE_CHECKING:
    from tokenizers.pre_tokenizers import PreTokenizer
    from torch import Tensor
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

MALFORMED = "it is not well formed, unlike the training targets"
MAX_UNLIKE = 0.05  # the share of a place's training values that may differ from their spans: noise
MIN_USES = 2  # for a value to be one of a fixed list, such as the names of tools

# In a row of tokens, a value is a string or a word. Its place is its quote, or "" for a word.
ROW_VALUE = re.compile(
    r""""(?:\\.|[^"\\])*"|'(?:'\\''|''|\\.|(?<=\w)'(?=\w)|[^'\\])*'|[^\s"'()\[\]{},;=<>]+"""
)

Span = tuple[int, int]  # the positions of its first and last words
Followed = dict[str, list[int]]  # the ids that each stream is made to take
Output = dict[str, Any]  # the fields that `generate` gave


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
    evidence: dict[str, float] = field(default_factory=dict)  # from which the confidence follows
    truncated: bool = False  # cut at the length limit
    error: str | None = None  # why there is no answer
    goal_logits: Tensor | None = None  # (W, H), where the model picks a cell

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
        settings = tokenizer.init_kwargs.get("writer")
        self.writer = Writer(**settings) if settings else None
        self.reads_grid = bool(getattr(model.config, "factors", None))

    def read(self, command: Command) -> tuple[list[int], Tensor | None]:
        """The ids of a command's words, and of its grid's cells."""
        if not isinstance(command, Grounded):
            if self.reads_grid:
                raise InputError('This model needs a grid: {"command": a text, "grid": its cells}.')
            return self.processor.encode(command), None
        if not self.reads_grid:
            raise InputError("This model reads no grid.")
        from .shared import read_walker_cells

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
            except ValueError as error:
                if not hasattr(error, "row"):  # a checkpoint's own code has its own CommandError
                    raise
                rows.pop(error.row).prediction.error = error.reason  # type: ignore[attr-defined]
                continue
            for index, row in enumerate(rows):
                self._fill(row.prediction, output, index, len(output["sequences"]) // len(rows))
            return

    def _generate(self, rows: list[Row], follow: Followed, options: dict[str, Any]) -> Output:
        from .shared import generate_rows

        def reasons(row: int) -> list[str]:
            shapes = getattr(self.model.config, "command_shapes", None)
            words = self.processor.read(rows[row].prediction.source) if shapes else ()
            return CommandShapes(shapes).reasons(words) if shapes else []

        if follow:
            options = options | {"follow": {k: [ids] * len(rows) for k, ids in follow.items()}}
        ids, grids = [row.ids for row in rows], [row.cells for row in rows if row.cells is not None]
        return generate_rows(self.model, ids, grids, options, reasons if self.rescores else None)

    def _fill(self, found: Prediction, output: Output, command: int, stride: int) -> None:
        """From the best of a command's outputs, of which each command has `stride`."""
        best, processor = command * stride, self.processor
        found.warnings += output["warnings"][best] if "warnings" in output else ()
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
        if "evidence" in output:
            found.evidence = output["evidence"][best]
        if "goal_logits" in output:
            found.goal_logits = output["goal_logits"][command].float().cpu()
        streams = {name: values[best][1:] for name, values in output["aux_sequences"].items()}
        tokens, aux = processor.decode(found.source, ids, streams)
        found.text = processor.text(tokens)
        if self.writer and not found.truncated:
            splitter = processor.tokenizer.backend_tokenizer.pre_tokenizer[0]
            found.text = self.writer.write(found.text, found.source, splitter)
            if self.writer.habits is not None and parse(found.text).notation == TOKENS:
                found.warnings = found.warnings or list(warnings_of([MALFORMED]))
                found.evidence = found.evidence | {"has_reasons": 1.0}
        is_shown = [token not in SPACING_TOKENS for token in tokens]
        found.tokens = [token.strip() for token in compress(tokens, is_shown)]
        found.aux = {name: list(compress(values, is_shown)) for name, values in aux.items()}


class TypedRequest:
    """A request as it was typed, with the offsets of its words."""

    def __init__(self, text: str, splitter: PreTokenizer) -> None:
        self.text, self.splitter = text, splitter
        self.offsets = [offsets for _, offsets in splitter.pre_tokenize_str(text)]
        self.words = [text[start:end] for start, end in self.offsets]
        self.keys = dict(enumerate(map(fold, self.words)))

    def keys_of(self, text: str) -> list[str]:
        return [fold(text[start:end]) for _, (start, end) in self.splitter.pre_tokenize_str(text)]

    def cut(self, span: Span) -> str:
        return self.text[self.offsets[span[0]][0] : self.offsets[span[1]][1]]

    def borders(self, span: Span) -> set[str]:
        """The words on either side. An end of the request is ""."""
        return {self.keys.get(span[0] - 1, ""), self.keys.get(span[1] + 1, "")}

    def find(self, value: str, borders: Collection[str] = ()) -> Span | None:
        """The shortest span that has a value's words in order, if possible between `borders`."""
        if not (wanted := self.keys_of(value)):
            return None
        spans = []
        for first in (at for at, key in self.keys.items() if key == wanted[0]):
            found = 0
            for last in range(first, len(self.words)):
                found += self.keys[last] == wanted[found]
                if found == len(wanted):
                    spans.append((first, last))
                    break

        def rank(span: Span) -> tuple[int, int]:
            return span[1] - span[0], sum(word not in borders for word in self.borders(span))

        return min(spans, key=rank, default=None)

    def reach(self, edge: int, step: int, borders: Collection[str], taken: Collection[str]) -> int:
        """Where a name ends that the model cut short at `edge`, as it may `The Hague` at `Hague`.

        The name must run on up to a word that bordered such a value in training.
        """
        at = edge
        while (key := self.keys.get(at + step, "")) not in borders:
            if not key or key in taken or not self._is_one_name(min(at, at + step)):
                return edge
            at += step
        return at

    def _is_one_name(self, at: int) -> bool:
        """Whether a word and the next have no space between them, or both have capitals."""
        left, right = self.words[at : at + 2]
        if self.offsets[at][1] == self.offsets[at + 1][0]:
            return left[0].isalnum() and right[0].isalnum()
        return at > 0 and left[0].isupper() and right[0].isupper()  # any first word may have one


@dataclass(frozen=True)
class Writer:
    """How the training targets are written. It is plain data, which the tokenizer's config holds.

    A value's *place* is the name of its argument, or else of its function.

    Attributes:
        habits: The printer's `Style`, if the targets parse.
        apostrophe: How one is written within single quotes.
        is_lowered: Whether the targets copy in small letters.
        borders: For each place whose values are spans of the request, the words next to those.
        fixed: For each place, the values that keep their case whatever the request's is.
    """

    habits: dict[str, str] | None
    apostrophe: str
    is_lowered: bool = False
    borders: dict[str, list[str]] = field(default_factory=dict)
    fixed: dict[str, list[str]] = field(default_factory=dict)

    def fitted_to(self, pairs: Iterable[tuple[str, str]], splitter: PreTokenizer) -> Writer:
        """Add the places at which these targets have their requests' own text."""
        copies = defaultdict(list)
        for source, target in pairs:
            request = self._request(source, splitter)
            for place, value in self._values(target):
                if span := request.find(value):
                    copies[place].append((value, request.cut(span), request.borders(span)))
        borders, fixed = {}, {}
        for place, found in sorted(copies.items()):
            uses = Counter(value for value, _, _ in found)
            listed = {value for value in uses if uses[value] >= MIN_USES and _is_keyword(value)}
            unlike = sum(_spelled(value, text, listed) != value for value, text, _ in found)
            if unlike <= MAX_UNLIKE * len(found):
                borders[place] = sorted(set().union(*(words for _, _, words in found)))
                fixed[place] = sorted(listed)
        return replace(self, borders=borders | self.borders, fixed=fixed | self.fixed)

    def write(self, output: str, source: str, splitter: PreTokenizer) -> str:
        """`output` is the model's tokens as the tokenizer joins them."""
        request = self._request(source, splitter)
        taken = set(request.keys_of(output))

        def cut(place: str, value: str) -> str:
            borders = self.borders.get(place)
            if not (borders and (span := request.find(value, borders))):
                return value
            first = request.reach(span[0], -1, borders, taken)
            last = request.reach(span[1], 1, borders, taken)
            return _spelled(value, request.cut((first, last)), self.fixed[place])

        return self._rewrite(output, cut)

    def _request(self, source: str, splitter: PreTokenizer) -> TypedRequest:
        text = source.encode(errors="replace").decode()  # the library refuses a lone surrogate
        return TypedRequest(text.lower() if self.is_lowered else text, splitter)

    def _values(self, text: str) -> list[tuple[str, str]]:
        values = []

        def note(place: str, value: str) -> str:
            values.append((place, value))
            return value

        self._rewrite(text, note)
        return values

    def _rewrite(self, text: str, change: Callable[[str, str], str]) -> str:
        """Replace each value with what `change` gives for its place and its text."""
        program = parse(text)
        if self.habits is None or program.notation == TOKENS:
            return ROW_VALUE.sub(lambda found: self._rewrite_in_row(found[0], change), text)

        def rewritten(node: Node, place: str) -> Node:
            if node.kind in (STRING, BARE):
                text = change(place, node.label)
                return Node(node.kind, text if node.kind == STRING else " ".join(text.split()))
            children = (rewritten(child, node.label or place) for child in node.children)
            return Node(node.kind, node.label, tuple(children))

        new = Program(program.notation, rewritten(program.tree, ""))
        printed = Style(self.habits).write(new)
        if self.apostrophe == "'" and "'" in printed:  # left as it is, it may not parse back
            return printed
        # A comma or a bracket in a value with no quotes would make it another program.
        return printed if parse(printed) == new else text

    def _rewrite_in_row(self, written: str, change: Callable[[str, str], str]) -> str:
        if (quote := written[0]) not in "\"'":
            word = change("", written)
            return word if ROW_VALUE.fullmatch(word) else written
        escaped = self.apostrophe if quote == "'" else '\\"'
        value = written[1:-1].replace(escaped, quote)
        return quote + change(quote, value).replace(quote, escaped) + quote


def _is_keyword(value: str) -> bool:
    """Plain words in one case, such as `living room` and `DESC`, and no name or address."""
    return value.replace(" ", "").isalpha() and (value.islower() or value.isupper())


def _spelled(value: str, text: str, fixed: Collection[str]) -> str:
    """`Call Bo` gives the tool "call", and `Call Happy` gives the name "Happy"."""
    return value if value in fixed and value.casefold() == text.casefold() else text
