"""From a cell to tokens, a case, or to a stream's values."""

import ast
import re
import unicodedata
import warnings
from typing import Any

from ...models.configuration_cgps import Value
from ...models.errors import InputError
from ..examples import OwnCase

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# How JSON, pandas and NumPy write a list into a cell.
QUOTED_LIST = re.compile(rf"\[\s*(?:(?:{QUOTED})[\s,]*)+\]")
NUMBER_LIST = re.compile(r"\[(-?\d+(?:,? +-?\d+|,-?\d+)*)\]")
PADDED_NUMBER_LIST = re.compile(r"\[([\d\s,-]*)\]")  # as a target, "[ 1 ]" is three tokens
WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # so "007" stays text


def cell_tokens(cell: Any) -> list[str]:
    """Text is split at white space. The items of a list are tokens as they are."""
    if cell is None:
        return []
    if isinstance(cell, str) and QUOTED_LIST.fullmatch(cell.strip()):
        cell = [_unquote(item) for item in re.findall(QUOTED, cell)]
    elif isinstance(cell, str) and (numbers := NUMBER_LIST.fullmatch(cell.strip())):
        cell = numbers[1].replace(",", " ")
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
    words = [] if cell is None else cell_words(str(cell))
    return OwnCase(" ".join(words)) if words else None


def cell_values(cell: Any) -> list[Value] | None:
    if isinstance(cell, str) and (numbers := PADDED_NUMBER_LIST.fullmatch(cell.strip())):
        cell = numbers[1].replace(",", " ")
    return [int(t) if WHOLE_NUMBER.fullmatch(t) else t for t in cell_tokens(cell)] or None


def _text(item: Any) -> str:
    if isinstance(item, bool) or not isinstance(item, (str, int)):
        raise InputError(f"holds {str(item)[:40]}, which is neither text nor a list of tokens")
    try:
        str(item).encode()
    except UnicodeEncodeError:
        raise InputError("holds half of a character's escape code") from None
    return unicodedata.normalize("NFC", str(item))  # macOS spells accents apart


def _unquote(item: str) -> str:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a backslash that starts no escape stays as it is
            return ast.literal_eval(item)
    except (SyntaxError, ValueError):
        raise InputError(f"holds {item[:40]}, which has a broken escape code") from None
