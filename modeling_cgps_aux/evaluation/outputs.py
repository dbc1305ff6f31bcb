"""Reading any system's outputs, one for each test row. What could give a false score is refused."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ..data.examples import AUX_PREFIX, Example, request_key
from ..data.files import cell_text
from ..data.formats import PACKED, read_table, rows_table
from ..data.tables import (
    AS_SPELLED,
    CHAT_NAMES,
    INVISIBLE,
    USUAL_NAMES,
    Columns,
    Row,
    Table,
    column_key,
    is_chat,
    json_cell,
    plain_call,
)
from ..data.text import all_lines, decode_text, json_or_none, read_bytes
from ..models.prediction import Prediction
from ..models.programs import JSON, matches, parse, split_tokens
from ..models.validation import InputError

logger = logging.getLogger(__name__)

TABLES = (".csv", ".tsv", ".parquet", ".xlsx", ".zip", ".tar")
# Names of columns. Only the first kind cannot be meant for the targets.
PREDICTED = {"prediction", "predictions", "predicted", "pred", "hypothesis", "generated_text"}
OUTPUTS = {*PREDICTED, *USUAL_NAMES["target"], *CHAT_NAMES["target"], "text"} - {"model"}
REQUESTS = {*USUAL_NAMES["source"], *CHAT_NAMES["source"], "request", "question", "utterance"}
REQUESTS |= {"sentence", "instruction"}
GOLD = {"gold", "reference", "references", "label", "labels", "expected", "ground_truth"}
KNOWN = OUTPUTS | REQUESTS
OUR_RECORD = {"source", "prediction", "text", "truncated"}
NOTES = {"confidence", "truncated", "error", "warning", "correct", "role", "content"}
NUMBERING = {"", "id", "idx", "index", "unnamed: 0"}
NO = {"", "false", "0", "no", "none", "null", "nan", "n/a", "na"}  # a note that says nothing


class _Header(Columns):
    """A table of outputs is also known by the names that outputs have."""

    def is_header(self, cells: Sequence[str]) -> bool:
        return super().is_header(cells) or any(column_key(cell) in KNOWN for cell in cells)


@dataclass
class OutputReader:
    test: Sequence[Example]
    columns: Columns = field(default_factory=Columns)  # by which the test was read
    others: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # its other columns' cells
    chosen: str | None = None  # the column of outputs, if the user named it

    def read_file(self, path: Path) -> list[Prediction]:
        """A table, or one output a line. A blank line is an empty output."""
        suffix = Path(PACKED.sub("", path.name.lower().partition("#")[0])).suffix
        if suffix not in TABLES and not self.chosen:
            text = decode_text(read_bytes(path), path, self.columns.encoding)
            if (outputs := self._bare_outputs(text, suffix)) is not None:
                logger.info("%s has no columns, so all of each row is read as its output.", path)
                return self.read_rows(str(path), outputs)
        header = _Header(self.columns.source, self.chosen, encoding=self.columns.encoding)
        return self._read_table(read_table(path, header))

    def read_rows(self, origin: str, rows: Sequence[Any]) -> list[Prediction]:
        """Texts, lists of tokens, JSON values, or records such as a pipeline's."""
        if self.chosen or self._are_records(rows := list(map(_unwrapped, rows))):
            return self._read_table(rows_table(origin, rows))
        return self._read_bare(origin, rows)

    def _bare_outputs(self, text: str, suffix: str) -> list[Any] | None:
        """None if the text is a table."""
        lines = list(all_lines(text).values()) if text else []
        while len(lines) > len(self.test) and not lines[-1]:
            lines.pop()
        values = {line: json_or_none(line, **AS_SPELLED) for line in lines}
        if self._are_records([values[line] for line in lines if line]):
            return None
        if "json" not in suffix:
            has_header = len(lines) > len(self.test) and lines[0].partition(",")[0] in KNOWN
            return None if has_header or 2 * sum("\t" in s for s in lines) > len(lines) else lines
        if suffix != ".json" and len(lines) == len(self.test):
            return [values[s] if isinstance(values[s], (str, list)) else s for s in lines]
        whole = json_or_none(text, **AS_SPELLED)
        return whole if isinstance(whole, list) and not self._are_records(whole) else None

    @cached_property
    def _json_keys(self) -> set[str]:
        """Those of the targets, if they are JSON."""
        programs = (parse(row.target_text) for row in self.test)
        trees = [tree for notation, tree in programs if notation == JSON]
        return {node.label for tree in trees for node in tree.walk() if node.kind == ":"}

    def _are_records(self, values: Sequence[Any]) -> bool:
        """Whether most rows hold an output among other fields, rather than being one."""

        def is_record(value: Any) -> bool:
            if isinstance(value, Mapping):
                foreign = set(map(column_key, value.keys() - self._json_keys))
                return len(foreign) == len(value) or bool(foreign & KNOWN)
            first = str(value[0]) if isinstance(value, (list, tuple)) and value else ""
            return is_chat(value) or (" " in first and request_key(first) in self._requests)

        return 2 * sum(map(is_record, values)) > len(values)

    @cached_property
    def _requests(self) -> dict[str, list[int]]:
        """The test's rows, by their request."""
        rows = defaultdict(list)
        for number, row in enumerate(self.test):
            rows[request_key(row.source_text)].append(number)
        return dict(rows)

    def _read_bare(self, origin: str, outputs: Sequence[Any]) -> list[Prediction]:
        self._check_count(origin, len(outputs))
        rows = [Row(f"row {n}", {"output": cell}) for n, cell in enumerate(outputs, start=1)]
        return self._predictions(origin, rows, "output")

    def _read_table(self, table: Table) -> list[Prediction]:
        rows = table.rows
        if len(rows) < len(self.test):  # then a blank row is an empty output
            rows = [*rows, *(Row(place, {}) for place in table.blanks)]
            rows.sort(key=lambda row: int(row.place.split()[-1]))
            while len(rows) > len(self.test) and not rows[-1].cells:
                rows.pop()
        self._check_count(table.origin, len(rows))
        cells = {name: [_plain(row.cells.get(name)) for row in rows] for name in table.names}
        chosen = self.chosen and Columns(target=self.chosen).find("target", table)
        others = {name: cells[name] for name in cells if name != chosen and name not in PREDICTED}
        if request := self._request_column(others):
            order = self._order(table.origin, rows, request, cells.pop(request))
            rows = [rows[number] for number in order]
            cells = {name: [own[number] for number in order] for name, own in cells.items()}
        output = chosen or self._output_column(table, cells)
        if not request:
            self._check_order(table.origin, {name: cells[name] for name in cells if name != output})
        how = f"matched to the test by {request!r}" if request else "taken in the test's order"
        logger.info("%s: scoring the column %r. Rows are %s.", table.origin, output, how)
        return self._predictions(table.origin, rows, output)

    def _check_count(self, origin: str, count: int) -> None:
        if count != len(self.test):
            raise InputError(
                f"{origin} has {count:,} predictions, and the test has {len(self.test):,} rows. "
                "Give one for each row, and leave it blank where there is no answer."
            )

    def _is_gold(self, cells: Sequence[str]) -> bool:
        return all(map(matches, cells, (row.target_text for row in self.test)))

    def _request_column(self, cells: Mapping[str, list[str]]) -> str | None:
        """The one that is named for requests or holds most of the test's, whatever its name."""
        named = REQUESTS | {column_key(self.columns.source)}
        ranks = {}
        for name, own in cells.items():
            hits = sum(request_key(cell) in self._requests for cell in own)
            is_named = name.rpartition(".")[2] in named
            # An output may happen to repeat its request, and a row's number may be one.
            may_repeat = name in OUTPUTS | NUMBERING and 2 * hits <= len(own)
            if is_named or (hits and not may_repeat and not self._is_gold(own)):
                ranks[name] = hits, is_named
        return max(ranks, key=ranks.__getitem__, default=None)

    def _order(self, origin: str, rows: list[Row], name: str, cells: list[str]) -> Sequence[int]:
        """For each test row, the number of the row that answers it."""
        keys = list(map(request_key, cells))
        # A prompt holds its request among other words, and a blank row holds none.
        if all(
            not key or key == own or (key not in self._requests and f" {own} " in f" {key} ")
            for key, own in zip(keys, (request_key(r.source_text) for r in self.test), strict=True)
        ):
            return range(len(keys))
        waiting, order = {key: own[::-1] for key, own in self._requests.items()}, [0] * len(keys)
        for number, key in enumerate(keys):
            where = f"{origin}, {rows[number].place}: {cells[number][:60]!r} in the column {name!r}"
            if not waiting.get(key):
                raise InputError(f"{where} is no request of the test, or is there too often.")
            if len({self.test[row].target_text for row in self._requests[key]}) > 1:
                raise InputError(f"{where} has several targets. Give the rows in the test's order.")
            order[waiting[key].pop()] = number
        return order

    def _check_order(self, origin: str, cells: Mapping[str, list[str]]) -> None:
        """Refuse a copy of the targets, or of a column such as ids, that is in another order."""
        targets = [row.target_text for row in self.test]
        for name, own in cells.items():
            originals = [targets, list(map(_plain, self.others.get(name, ())))]
            if name in NUMBERING and name not in self.others:
                originals += [[str(first + row) for row in range(len(own))] for first in (0, 1)]
            for original in originals:
                if own != original and sorted(own) == sorted(original):
                    raise InputError(
                        f"{origin}: the column {name!r} shows that the rows are not in the test's "
                        "order. Sort them, or add a column of the requests."
                    )

    def _output_column(self, table: Table, cells: Mapping[str, list[str]]) -> str:
        if predicted := [name for name in cells if name in PREDICTED]:
            if "text" in cells:
                # Tokens do not show how an output is written, so `text` is read if it spells them.
                agree = all(map(_is_spelling, cells["text"], cells[predicted[0]]))
                are_tokens = any(
                    isinstance(row.cells.get(predicted[0]), list) for row in table.rows
                )
                if are_tokens and (agree or {*table.names} >= OUR_RECORD):
                    predicted[0] = "text"
                elif not agree:
                    predicted.append("text")
            if len(predicted) == 1:
                return predicted[0]
            problem = f"the columns {predicted[0]!r} and {predicted[1]!r} could both be the outputs"
        else:
            unread = {*NOTES, *NUMBERING, *self.others, "case", "messages.system", "tools"}
            left = [n for n in cells if n not in unread and not n.startswith(AUX_PREFIX)]
            left = left or [name for name in ("content", "error") if name in cells][:1]
            problem = "no column is plainly the outputs"
            if len(left) == 1:
                gold = {*USUAL_NAMES["target"], "completion", column_key(self.columns.target)}
                may_be_gold = len(table.names) > 1 and (left[0] in gold or left[0] not in OUTPUTS)
                is_copy = left[0] in GOLD or (may_be_gold and self._is_gold(cells[left[0]]))
                if "." in left[0] or not is_copy:
                    return "prediction" if left[0] == "error" else left[0]
                problem = f"the column {left[0]!r} may be a copy of the targets"
        raise InputError(
            f"{table.origin}: {problem}. Name one of {', '.join(map(repr, table.names[:30]))} "
            "with --prediction_column."
        )

    def _predictions(self, origin: str, rows: Sequence[Row], output: str) -> list[Prediction]:
        predictions = []
        for (place, cells), example in zip(rows, self.test, strict=True):
            try:
                text = self._text(cells.get(output))
                predictions.append(prediction_of(example, text, cells))
            except InputError as error:
                raise InputError(f"{origin}, {place}: the output {error}.") from None
        return predictions

    def _text(self, cell: Any) -> str:
        """An output, with a chat's tool calls in the form that such targets have."""
        if _are_candidates(cell):
            raise InputError("is a list of whole programs. Give only the best one of each row")
        is_json = isinstance(cell, Mapping) or (isinstance(cell, list) and self._json_keys)
        text = cell_text(json_cell(cell) if is_json and not _are_tokens(cell) else cell)
        if "arguments" not in self._json_keys or self._json_keys & {"function", "tool_calls"}:
            return text
        match json_or_none(text, **AS_SPELLED):
            case {"tool_calls": list(calls)} | ([{"function": _}, *_] as calls):
                return cell_text(json_cell(list(map(plain_call, calls))))
        return text


def prediction_of(example: Example, text: str, cells: Mapping[str, Any]) -> Prediction:
    """An output, with what its record says of it."""
    said = {name: own for name in NOTES if (own := _plain(cells.get(name))).casefold() not in NO}
    found = Prediction(example.source_text, split_tokens(text), text=text)
    found.confidence, found.truncated = _confidence(cells.get("confidence")), "truncated" in said
    found.warnings = [said["warning"]] if "warning" in said else []
    found.error = None if text else said.get("error")
    return found


def _unwrapped(row: Any) -> Any:
    """A stock pipeline gives each record in a list of its own."""
    match row:
        case [{"generated_text": _} as record]:
            return record
    return row


def _confidence(cell: Any) -> float | None:
    if (text := _plain(cell).replace(",", ".")).casefold() in NO - {"0"}:
        return None
    with suppress(ValueError):
        if 0 <= (value := float(text[:-1]) / 100 if text[-1] == "%" else float(text)) <= 1:
            return value
    raise InputError(f"has the confidence {text[:20]!r}, which is not from 0 to 1")


def _plain(cell: Any) -> str:
    """Any cell as text, to tell what its column is."""
    items = cell if isinstance(cell, (list, tuple)) else [cell]
    return INVISIBLE.sub("", " ".join(str(item) for item in items if item is not None)).strip()


def _are_tokens(cell: Any) -> bool:
    """Whether a list spells JSON piece by piece, rather than being its value."""
    first = cell[0] if isinstance(cell, list) and cell else None
    return isinstance(first, str) and first.startswith(("{", "["))


def _are_candidates(cell: Any) -> bool:
    """Whether a list holds a system's best few outputs, rather than the tokens of one."""
    items = cell if isinstance(cell, list) and len(cell) > 1 else [""]
    return all(isinstance(item, str) and parse(item).tree.depth for item in items)


def _is_spelling(text: str, tokens: str) -> bool:
    """Whether two outputs differ only as a text does from its tokens."""
    first, second = ("".join(filter(str.isalnum, each.casefold())) for each in (text, tokens))
    return first == second
