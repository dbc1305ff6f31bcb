"""Reading text, JSON and YAML as people save them."""

import json
import logging
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from fsspec.implementations.local import LocalFileSystem

from ..models.errors import InputError

logger = logging.getLogger(__name__)

ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
# What reading an .npz file that is missing or damaged can raise.
DAMAGED_ARRAYS = (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile, zlib.error)
# What the JSON and YAML parsers raise besides their own errors, and on what.
UNREADABLE = (ValueError, RecursionError)
TOO_MUCH = "a number that is too long, or brackets that nest too deep"


def read_text(path: Path) -> str:
    """A preset, a record or a benchmark's file, read with no library beyond what torch brings."""
    with _reading(path), LocalFileSystem().open(str(path), compression="infer") as file:
        data = file.read()
        return _plain(data.decode(json.detect_encoding(data)), path)


@contextmanager
def unpacked(path: Path, member: str | None = None) -> Iterator[Any]:
    """The bytes of a user's file, compressed or not, or of the file named `member` in a zip."""
    from xopen import xopen

    with _reading(path), path.open("rb") as file:
        if member is None:
            # Opened by number, so that the content decides and a wrong suffix does no harm.
            with open(file.fileno(), "rb", closefd=False) as nameless:
                yield xopen(nameless, "rb", threads=0)
            return
        archive = zipfile.ZipFile(file)
        names = [name for name in archive.namelist() if Path(name).name == member]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files named {member}, not one.")
        yield archive.open(names[0])


def read_bytes(path: Path) -> bytes:
    with unpacked(path) as file:
        return file.read()


def decode_text(data: bytes, path: Path) -> str:
    """A user's text, in any of `ENCODINGS`."""
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf)
    match = min(matches, key=_oddness, default=None)
    if match is None:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    if match.encoding == "cp1252":
        logger.warning("%s is not UTF-8 text, so it is read as Windows-1252.", path)
    return _plain(str(match), path)


def _oddness(match: Any) -> tuple[bool, ...]:
    """The library prefers the reading most like prose, which garbles short programs in UTF-8."""
    text, encoding = str(match), match.encoding
    return (
        not any(map(text.count, " \t\n")),
        "\0" in text,
        encoding != "utf_8",
        encoding != "cp1252",
    )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except Exception as error:  # the errors of decompressors share no base class
        reason = getattr(error, "strerror", None) or f"it is damaged ({error})"
        raise InputError(f"Cannot read {path}: {reason}.") from error


def _plain(text: str, path: Path) -> str:
    if "\0" in text:
        raise InputError(f"{path} is not a text file: it holds a zero byte.")
    # Files joined end to end carry a mark at each join, and DOS tools end a file with Ctrl-Z.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n").rstrip("\x1a")


def numbered_lines(text: str) -> dict[int, str]:
    """The lines that are not blank, by their numbers."""
    lines = enumerate(text.split("\n"), start=1)
    return {number: line.strip() for number, line in lines if line.strip()}


def parse_json(text: str, origin: str | Path, line: int = 1, **options: Any) -> Any:
    """`line` is where the text starts in its file, and `options` are those of `json.loads`."""
    try:
        return json.loads(text, **options)
    except json.JSONDecodeError as error:
        line += error.lineno - 1
        raise InputError(f"{origin}, line {line}: not valid JSON ({error.msg}).") from error
    except UNREADABLE:
        raise InputError(f"{origin}, line {line}: the JSON has {TOO_MUCH}.") from None


def json_or_none(text: str, **options: Any) -> Any:
    try:
        return json.loads(text, **options)
    except UNREADABLE:
        return None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def read_json_rows(path: Path) -> dict[str, Any]:
    """JSON Lines, or one JSON list. Each row's place -> its value, or None if it is not JSON."""
    text = decode_text(read_bytes(path), path)
    if isinstance(whole := json_or_none(text), list):
        rows = {f"item {number}": row for number, row in enumerate(whole, start=1)}
    else:
        rows = {
            f"line {number}": json_or_none(line) for number, line in numbered_lines(text).items()
        }
    if not rows:
        raise InputError(f"{path} is empty.")
    return rows


def read_yaml(path: Path) -> dict[Any, Any]:
    """A YAML file that holds `name: value` lines."""
    text = read_text(path)
    try:
        content = yaml.safe_load(text)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(
            f"{place}: not valid YAML ({getattr(error, 'problem', 'bad character')})."
        ) from error
    except UNREADABLE as error:
        raise InputError(f"{path} has an impossible date, {TOO_MUCH}.") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold 'name: value' lines.")
    return content
