"""From a cell to tokens, a case, or to a stream's values."""

import ast
import json
import re
import unicodedata
import warnings
from collections.abc import Sequence
from typing import Any

from ...markup import spreadsheet
from ...models.configuration_cgps import Value
from ...models.errors import InputError
from ..examples import OwnCase
from ..text import json_or_none
from .table import INVISIBLE, Unreadable

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# How JSON, pandas and NumPy write a list into a cell.
QUOTED_LIST = re.compile(rf"\[\s*(?:(?:{QUOTED})[\s,]*)+\]")
NUMBER_LIST = re.compile(r"\[([\d\s,-]*)\]")
WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # so "007" stays text


def cell_tokens(cell: Any) -> list[str]:
    """Text is split at white space. The items of a list are tokens as they are."""
    if cell is None:
        return []
    if not isinstance(cell, (list, tuple)):
        return _text(cell).split()
    tokens = [" ".join(_text(item).split()) for item in cell]
    if not all(tokens):
        raise InputError("has an empty token")
    return tokens


def cell_words(cell: Any) -> list[str]:
    """A command is typed as text at prediction time, so its words cannot hold spaces."""
    return " ".join(cell_tokens(cell)).split()


def cell_case(cell: Any) -> OwnCase | None:
    words = [] if cell is None else cell_words(cell if isinstance(cell, (str, list)) else str(cell))
    return OwnCase(" ".join(words)) if words else None


def cell_values(cell: Any) -> list[Value] | None:
    if isinstance(cell, str) and (numbers := NUMBER_LIST.fullmatch(cell.strip())):
        cell = numbers[1].replace(",", " ")
    tokens = cell_tokens(as_list(cell))
    return [int(t) if WHOLE_NUMBER.fullmatch(t) else t for t in tokens] or None


def spells_list(cell: Any) -> bool:
    return isinstance(cell, str) and QUOTED_LIST.fullmatch(cell.strip()) is not None


def as_list(cell: Any) -> Any:
    """The list that a cell spells, or else the cell."""
    return [_unquote(item) for item in re.findall(QUOTED, cell)] if spells_list(cell) else cell


def written_cell(items: Sequence[Value], brackets_are_text: bool) -> str:
    """Plain text, or a list where that would split otherwise or be a spreadsheet's formula."""
    tokens = items.split() if isinstance(items, str) else [str(item) for item in items]
    text = " ".join(tokens)
    is_list = spells_list(text) if brackets_are_text else text.startswith("[")
    is_plain = not is_list and text.split() == tokens and spreadsheet(text) == text
    return text if is_plain else json.dumps(tokens, ensure_ascii=False)


def is_written_list(cell: str) -> bool:
    """Whether `written_cell` would give this list, and no plain text, for its items."""
    return isinstance(items := json_or_none(cell), list) and written_cell(items, False) == cell


def _text(item: Any) -> str:
    if isinstance(item, Unreadable):
        raise InputError(item)
    if isinstance(item, bool) or not isinstance(item, (str, int)):
        raise InputError(f"holds {str(item)[:40]}, which is neither text nor a list of tokens")
    if (text := str(item)).isascii() and text.isprintable():
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError("holds half of a character's escape code") from None
    return unicodedata.normalize("NFC", INVISIBLE.sub("", text))  # macOS spells accents apart


def _unquote(item: str) -> str:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a backslash that starts no escape stays as it is
            return ast.literal_eval(item)
    except (SyntaxError, ValueError):
        raise InputError(f"holds {item[:40]}, which has a broken escape code") from None
