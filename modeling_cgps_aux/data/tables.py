"""What every format is read into: a table, its header, and the meaning of its columns."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ..models.validation import InputError
from .text import TOO_MUCH, json_or_none

logger = logging.getLogger(__name__)

USUAL_NAMES = {
    "source": ("source", "sources", "command", "commands", "input", "inputs", "src", "in"),
    "target": ("target", "targets", "action", "actions", "output", "outputs", "tgt", "out"),
}
# Where no column has a usual name: the last part of the names that chats and prompts have.
CHAT_NAMES = {
    "source": ("user", "human", "prompt"),
    "target": ("assistant", "gpt", "model", "completion", "response", "tool_calls"),
}
CHAT_HEADERS = ({"prompt", "completion"}, {"prompt", "response"}, {"user", "assistant"})
TURN_KEYS = (("role", "content"), ("from", "value"))  # as Transformers and ShareGPT write them
POSITIONS = {"source": "1", "target": "2"}
MAX_TITLE_ROWS = 20
MAX_LABELLED_ROWS = 4  # of a title, such as "Exported,2026"
MAX_FIELD_DEPTH = 8  # of a nested field that has a dotted name
RULE = re.compile(r"[-+: ]*---[-+: ]*|===+|:?-+:|:-+")  # a cell of the line beneath a header
# What people call columns. These only raise a question, as each could be a word of a lexicon.
COLUMN_WORDS = re.compile(
    "(?:(?:text|sentence|utterance|question|answer|query|request|prompt|completion|response"
    "|instruction|phrase|word|term|meaning|definition|translation|label|program|code|sql|parse"
    "|logical|form|lf|mr|nl|lemma|gloss|before|after|original|source|target|input|output|column|col"
    "|english|french|german|spanish|italian|portuguese|dutch|latin|russian|chinese|japanese|korean"
    r"|arabic|hindi|turkish|en|fr|de|es|zh)s?(?:[\d_ .]+|$))+"
)
# A terminal's colours, control codes and marks that take no room. Other scripts spell with joiners.
INVISIBLE = re.compile(
    "\x1b\\[[0-9;]*m"
    "|[\x00-\x08\x0e-\x1b\x7f\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]"
    "|(?<![^ -~])[\u200c\u200d]"
)

Lines = list[tuple[int, list[str]]]  # each row's number and cells; a blank one has none


class Unreadable(str):
    """A cell that may not be what its author meant. Only a column that is not read may hold it."""

    reason: str

    def __new__(cls, shown: object, reason: str) -> "Unreadable":
        cell = super().__new__(cls, shown)
        cell.reason = reason
        return cell


class Number(str):
    """A number of a JSON file, as it was spelled."""


class JSONText(str):
    """A cell that held an object, or a list that is no row of tokens."""


class Row(NamedTuple):
    place: str  # such as "line 7"
    cells: dict[str, Any]  # by `column_key`, or with no header by position from "1"


@dataclass
class Table:
    origin: str
    rows: list[Row]
    has_header: bool = True
    blanks: list[str] = field(default_factory=list)  # the places of blank rows below any header
    titles: dict[str, str] = field(default_factory=dict)  # the columns' names, as they were written
    inner: list[str] = field(default_factory=list)  # the dotted names of fields within JSON cells

    @cached_property
    def names(self) -> list[str]:
        inner = set(self.inner)
        return list(dict.fromkeys(n for row in self.rows for n in row.cells if n not in inner))


@dataclass(frozen=True)
class Columns:
    """The user's choice for each: a name, a position from 1, or None for a usual name."""

    source: str | None = None
    target: str | None = None
    case: str | None = None
    encoding: str | None = None  # of a file that is not Unicode

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether a row names a column. Two positions say that short words such as "in" do not."""
        keys = {column_key(cell) for cell in cells} - {""}
        chosen = {column_key(name) for name in (self.source, self.target) if name}
        named = {name for name in chosen if not name.isdecimal()}
        usual = {name for names in USUAL_NAMES.values() for name in names}
        if self.source and self.target and not named:
            usual -= {"in", "out"}
        return bool(keys & (named | usual))

    def find(self, side: str, table: Table) -> str:
        names, chosen = [*table.names, *table.inner], getattr(self, side)
        if chosen is None:
            found = _usual_columns(table, side)
        elif column_key(chosen) in names:
            found = [column_key(chosen)]
        else:
            found = [name for number, name in enumerate(table.names, 1) if str(number) == chosen]
        if len(found) == 1:
            return found[0]
        if not table.has_header and chosen is None:
            raise InputError(
                f"{table.origin}, {table.rows[0].place}: expected a command and its target, with a "
                "tab, comma or semicolon between them, or 'IN: ... OUT: ...'. If the targets are "
                "in a file of their own, name both, as in train.en,train.fr."
            )
        problem = f"no column {chosen!r}" if chosen else f"no column that is plainly the {side}"
        raise InputError(
            f"{table.origin} has {problem}; its columns are {', '.join(map(repr, names[:30]))}. "
            f"Name one with --{side}_column."
        )


def _usual_columns(table: Table, side: str) -> list[str]:
    """Those with a usual name; or else a chat's turns, or else the names that prompts have."""

    def speakers(names: list[str]) -> list[str]:
        # Outside a chat, a `model` is more likely the name of one.
        return [n for n in names if n.split(".")[-1] in CHAT_NAMES[side] and n != "model"]

    wanted = USUAL_NAMES[side] if table.has_header else (POSITIONS[side],)
    usual = [name for name in table.names if name in wanted]
    outer, inner = speakers(table.names), speakers(table.inner)
    if inner and any(name.split(".")[0] in USUAL_NAMES["source"] for name in table.inner):
        return inner  # a command is never an object, so these objects only wrap the pair
    return usual or [name for name in outer if "." in name] or outer or inner


def column_key(name: object) -> str:
    return " ".join(INVISIBLE.sub("", str(name)).casefold().split())


def trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def table_of(origin: str, lines: Lines, columns: Columns, unit: str = "line") -> Table:
    """The table in a grid of cells, which may have a title, a header, both or neither."""
    filled = [line for line in lines if line[1]]
    if (header := header_index(filled, columns)) is not None:
        _refuse_pairs_above(f"{origin}, {unit}", filled, header)
        table, start = _with_header(origin, filled, header, unit), filled[header][0]
    else:
        # A spreadsheet saves the empty columns to the left of its data too.
        margin = min((next(i for i, c in enumerate(cells) if c) for _, cells in filled), default=0)
        filled = [(number, cells[margin:]) for number, cells in filled]
        width = max(Counter(len(cells) for _, cells in filled).most_common(1), default=(0,))[0]
        _refuse_wider(f"{origin}, {unit}", filled, width)
        rows = [Row(f"{unit} {number}", _by_position(cells)) for number, cells in filled]
        table, start = Table(origin, rows, has_header=False), 0
        _question_positions(table, columns, often_has_header=True)
    table.blanks = [f"{unit} {number}" for number, cells in lines if not cells and number > start]
    return table


def header_index(lines: Lines, columns: Columns) -> int | None:
    """The first row that names two columns or is underlined, or names one with no pair above it."""
    top = [cells for _, cells in lines if cells][:MAX_TITLE_ROWS]
    width, is_first = max(map(len, top), default=0), True
    for index, cells in enumerate(top):
        filled = [cell for cell in cells if cell]
        named = {column_key(cell) for cell in filled if columns.is_header([cell])}
        is_indexed = width == len(cells) == 2 and not cells[0]  # as pandas saves one column
        is_title = len(filled) == 1 and width > 1 and not is_indexed
        if is_first and any(pair <= set(map(column_key, filled)) for pair in CHAT_HEADERS):
            return index
        if len(named) > 1 or (named and is_first and not is_title and (width > 1 or not index)):
            return index
        if is_first and len(filled) > 1 and any(map(_is_rule, top[index + 1 : index + 2])):
            return index
        is_first &= len(filled) == 1
    return None


def _question_positions(table: Table, columns: Columns, often_has_header: bool) -> None:
    """Refuse a table with no header if the user must first say where its pairs are."""
    rows = [[str(cell) for cell in row.cells.values()] for row in table.rows]
    if not rows or len(rows[0]) < 2 or columns.source or columns.target:
        return
    place, cells = table.rows[0].place, ", ".join(repr(cell[:40]) for cell in rows[0][:4])
    if _has_ids(rows):
        raise InputError(
            f"{table.origin}, {place}: the first column may number the rows ({cells}). Which "
            "columns hold the pair? Give --source_column and --target_column, as positions from 1."
        )
    if _may_be_header(rows, often_has_header):
        raise InputError(
            f"{table.origin}, {place}: {cells} may be a header or a pair. "
            "Give --source_column and --target_column: its names, or 1 and 2 if it is a pair."
        )
    logger.info("%s has no known header, so %s is read as data: %s.", table.origin, place, cells)


def _is_rule(cells: list[str]) -> bool:
    return all(map(RULE.fullmatch, filter(None, cells)))


def _refuse_pairs_above(where: str, lines: Lines, index: int) -> None:
    """A title may hold a few labels with their values, which share no word with the targets."""
    (number, header), body = lines[index], lines[index + 1 :]
    above = [line for line in lines[:index] if len(line[1]) == len(header) and any(line[1][:-1])]
    known = {word for _, cells in body for word in cells[-1].split()} if above else set()
    if above and (
        len(above) > min(MAX_LABELLED_ROWS, max(len(body) // 2, 1))
        or {"in", "out"} <= set(map(column_key, header))
        or any(known >= set(cells[-1].split()) and not cells[-1].isdecimal() for _, cells in above)
    ):
        raise InputError(
            f"{where} {number}: this looks like a header, but {above[0][1][0][:40]!r} above it "
            "looks like a pair. Put a header, such as source,target, on the first line."
        )


def _with_header(origin: str, lines: Lines, index: int, unit: str) -> Table:
    (number, header), body = lines[index], lines[index + 1 :]
    keys = [column_key(cell) for cell in header]
    # Columns with no name are one, unless a later one holds something of its own.
    names = [
        f"unnamed {at + 1}"
        if not key and "" in keys[:at] and any(any(cells[at : at + 1]) for _, cells in body)
        else key
        for at, key in enumerate(keys)
    ]
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"{origin}, {unit} {number}: two columns are named {twice[0]!r}.")
    _refuse_wider(f"{origin}, {unit}", body, len(names))
    rows, repeats, is_beneath = [], 0, True
    for number, cells in body:
        if is_repeat := column_key(cells[-1]) == keys[-1] and [*map(column_key, cells)] == keys:
            repeats += 1
        elif not (is_beneath and _is_rule(cells)):
            filled = {name: cell for name, cell in zip(names, cells, strict=False) if cell}
            named = dict.fromkeys(names, "") | filled
            rows.append(Row(f"{unit} {number}", named))
        is_beneath = is_repeat
    if index:
        first = " ".join(lines[0][1]).strip()[:40]
        logger.warning("%s: skipped %d %s(s) above the header: %r.", origin, index, unit, first)
    if repeats:
        logger.warning("%s: skipped %d repeat(s) of the header.", origin, repeats)
    return Table(origin, rows, titles=dict(zip(keys, header, strict=True)))


def _refuse_wider(where: str, lines: Lines, width: int) -> None:
    for number, cells in lines:
        if len(cells) > width:
            advice = " Put a cell in double quotes if it holds the delimiter."
            raise InputError(
                f"{where} {number}: {len(cells)} cells, where {width} are expected."
                + (advice if where.endswith("line") else "")
            )


def _may_be_header(rows: list[list[str]], often_has_header: bool) -> bool:
    """Whether the first row is made of names for columns, or alone has its words or its look.

    Lists in JSON seldom have a header, so there new words are not enough.
    """
    if len(rows) > 1 and all(COLUMN_WORDS.fullmatch(column_key(cell)) for cell in rows[0][:2]):
        return True
    words = [set(" ".join(cells[:2]).split()) for cells in rows]
    rows_with = Counter(word for row in words for word in row)
    strangers = [all(rows_with[word] == 1 for word in row) for row in words]
    if len(rows) < 4 or not strangers[0]:
        return False
    first, *others = ([_look(cell) for cell in cells[:2]] for cells in rows)
    stands_out = first[0] == first[1] and first not in others
    is_named = any(COLUMN_WORDS.fullmatch(column_key(cell)) for cell in rows[0][:2])
    return stands_out or is_named or (often_has_header and 2 * sum(strangers) < len(rows))


def _look(cell: str) -> tuple[bool, ...]:
    return cell.islower(), cell.isupper(), cell.isascii(), any(map(str.isdigit, cell))


def _has_ids(rows: list[list[str]]) -> bool:
    """Whether the first of three or more columns is less like commands than like ids or tags."""
    wide = [cells for cells in rows if len(cells) > 2]
    if len(wide) < 2:
        return False
    first = [cells[0] for cells in wide]
    (form, *other_forms) = {re.sub(r"\d+", "", cell) for cell in first}
    if not other_forms and len(set(first)) > 1 and form.count(" ") < 2:  # "row 7", but not "3 + 4"
        return True
    has_digits = 2 * sum(any(map(str.isdigit, cell)) for cell in first) > len(first)
    has_phrases = any(" " in cells[1] for cells in wide)
    return (has_digits or has_phrases) and not any(" " in cell for cell in first)


def _by_position(cells: Iterable[Any]) -> dict[str, Any]:
    return {str(number): cell for number, cell in enumerate(cells, start=1)}


def records_table(origin: str, items: list[tuple[str, Any]], columns: Columns | None) -> Table:
    """Records by their place: all mappings, or else lists and texts that are read by position.

    A file's lists are questioned as the rows of a CSV are, by `columns`.
    """
    items = [(place, {"messages": item} if is_chat(item) else item) for place, item in items]
    first, naming = items[0][1] if items else None, columns or Columns()
    if isinstance(first, list) and sum(naming.is_header([str(cell)]) for cell in first) > 1:
        items = [(place, named_row(f"{origin}, {place}", first, row)) for place, row in items[1:]]
    table = Table(origin, [], has_header=any(isinstance(item, Mapping) for _, item in items))
    inner: dict[str, Any] = {}
    for place, item in items:
        if not table.has_header:
            item = _by_position(item if isinstance(item, (list, tuple)) else [item])
        elif not isinstance(item, Mapping):
            raise InputError(f"{origin}, {place}: expected named fields, as in the other rows.")
        fields = _fields(item)
        if len(titles := {column_key(name): name for name in fields}) < len(fields):
            raise InputError(f"{origin}, {place}: two fields differ only in case or spaces.")
        within = {key: cell for key, cell in _within(fields) if key not in titles}
        table.rows.append(Row(place, {key: fields[name] for key, name in titles.items()} | within))
        table.titles |= titles
        inner |= within
    table.inner = [key for key in inner if key not in table.titles]

    # One nested value shows that a column is JSON, and then its plain lists are JSON too.
    nested = {key for row in table.rows for key, cell in row.cells.items() if is_nested(cell)}
    for _, cells in table.rows:
        for key in nested & cells.keys():
            if isinstance(cells[key], (Mapping, list, tuple)):
                cells[key] = json_cell(cells[key])
    if columns and not table.has_header:
        _question_positions(table, columns, often_has_header=False)
    return table


def named_row(where: str, names: list[Any], item: Any) -> Any:
    if not isinstance(item, list):
        return item
    if len(item) > len(names):
        raise InputError(f"{where}: {len(item)} cells, where {len(names)} are expected.")
    return _object(list(zip(map(str, names), item, strict=False)))


def _object(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON's own rule would keep the last of two fields with one name."""
    if len(content := dict(fields)) < len(fields):
        twice = [name for name, count in Counter(name for name, _ in fields).items() if count > 1]
        content |= {name: Unreadable(content[name], "is given twice") for name in twice}
    return content


# For `json.loads`. A number is a token like any other, and keeps its spelling.
AS_SPELLED: dict[str, Any] = {"parse_int": Number, "parse_float": Number, "strict": False}
AS_SPELLED["object_pairs_hook"] = _object


def _fields(record: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """A record's fields, with a chat as one field for each speaker."""
    fields: dict[str, Any] = {}
    for name, value in record.items():
        if is_chat(value):
            fields |= _fields(_by_speaker(value), f"{prefix}{name}.")
        else:
            is_calls = name == "tool_calls" and not prefix and isinstance(value, list)
            fields[f"{prefix}{name}"] = list(map(plain_call, value)) if is_calls else value
    return fields


def _within(fields: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, Mapping) and name.count(".") < MAX_FIELD_DEPTH:
            own = _fields(value, f"{name}.")
            yield from ((column_key(dotted), cell) for dotted, cell in own.items())
            yield from _within(own)


def is_nested(value: Any) -> bool:
    """Whether it can only be JSON. A list of texts and numbers is a row of tokens."""
    if isinstance(value, (list, tuple)):
        return not {dict, list, tuple, bool}.isdisjoint(map(type, value))
    return isinstance(value, Mapping)


def json_cell(value: Any) -> str:
    """JSON on one line, with its numbers as they were spelled."""

    def text(value: Any) -> str:
        value = value.tolist() if hasattr(value, "tolist") else value  # of NumPy
        if isinstance(value, Unreadable):
            raise InputError(f"has a field that {value.reason}")
        if isinstance(value, Mapping):
            return "{" + ", ".join(f"{text(str(k))}: {text(v)}" for k, v in value.items()) + "}"
        if isinstance(value, (list, tuple)):
            return "[" + ", ".join(map(text, value)) + "]"
        if isinstance(value, Number):
            return value
        return json.dumps(value, ensure_ascii=False, default=str)

    try:
        return JSONText(text(value))
    except InputError as error:
        return Unreadable(json.dumps(value, ensure_ascii=False), str(error))
    except RecursionError:
        return Unreadable("", f"has {TOO_MUCH}")


def is_chat(value: Any) -> bool:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        return False
    speakers = {_turn(item)[0] for item in value}
    return "" not in speakers and any(speakers & {*names} for names in CHAT_NAMES.values())


def _turn(item: dict[str, Any]) -> tuple[str, Any]:
    """Who speaks, and what they say or call. An item that is no turn has no speaker."""
    fields = {column_key(name): value for name, value in item.items()}
    for who, what in TURN_KEYS:
        if who in fields and fields.keys() & {what, "tool_calls", "function_call"}:
            content = fields.get(what)
            blocks = [b for b in content if type(b) is dict] if type(content) is list else []
            calls = fields.get("tool_calls") or fields.get("function_call")
            if calls := calls or [block for block in blocks if block.get("type") == "tool_use"]:
                content = list(map(plain_call, calls if isinstance(calls, list) else [calls]))
            elif blocks:
                several = Unreadable(json_cell(content), "has several parts, or one with no text")
                content = blocks[0].get("text", several) if len(content or ()) == 1 else several
            return column_key(fields[who]), content
    return "", None


def plain_call(call: Any) -> Any:
    """A tool call as its name and arguments, without the id and the wrapping of any one API."""
    function = (call.get("function") or call) if isinstance(call, dict) else call
    if not isinstance(function, dict) or "name" not in function:
        return call
    keys = ("arguments", "input", "args", "parameters")
    arguments: Any = next((function[key] for key in keys if function.get(key)), {})
    if isinstance(arguments, str) and (arguments := json_or_none(arguments, **AS_SPELLED)) is None:
        arguments = Unreadable("", "holds a tool call's arguments, which are not valid JSON")
    return {"name": function["name"], "arguments": arguments}


def _by_speaker(chat: list[Any]) -> dict[str, Any]:
    said: dict[str, Any] = {}
    for speaker, content in map(_turn, chat):
        if isinstance(said.get(speaker), list) and not isinstance(content, list):
            continue  # what follows the calls tells of their results
        several = Unreadable(content, "is one of several turns, and a pair has one of each side")
        said[speaker] = several if speaker in said else content
        if speaker in CHAT_NAMES["source"]:
            for early in said.keys() & CHAT_NAMES["target"]:
                said[early] = Unreadable(said[early], "comes before the command that it answers")
    return said
