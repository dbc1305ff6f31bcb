"""From a cell to tokens, or to a stream's values."""

import ast
import re
import unicodedata
import warnings
from typing import Any

from ...models.configuration_cgps import Value
from ...models.errors import InputError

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


def cell_values(cell: Any) -> list[Value]:
    if isinstance(cell, str) and (numbers := PADDED_NUMBER_LIST.fullmatch(cell.strip())):
        cell = numbers[1].replace(",", " ")
    return [int(token) if WHOLE_NUMBER.fullmatch(token) else token for token in cell_tokens(cell)]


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
