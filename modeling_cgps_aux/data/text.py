"""Reading text, JSON and YAML as people save them."""

import codecs
import gzip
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

from ..models.validation import InputError

logger = logging.getLogger(__name__)

ENCODINGS = ["utf_8", "cp1252"]
WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
GZIP_MAGIC = b"\x1f\x8b"
MAX_UNPACKED = 256_000_000  # bytes
MAX_LINES = 5_000_000
BLANK = object()  # the row of a blank line
# What reading an .npz file that is missing or damaged can raise.
DAMAGED_ARRAYS = (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile, zlib.error)
# What the JSON and YAML parsers raise besides their own errors, and on what.
UNREADABLE = (ValueError, RecursionError)
TOO_MUCH = "a number that is too long, or brackets that nest too deep"


def read_text(path: Path) -> str:
    """A preset, a record or a benchmark's file, read with no library beyond what torch brings."""
    with reading(path), path.open("rb") as file:
        is_packed = file.peek().startswith(GZIP_MAGIC)
        data = read_within_limit(gzip.GzipFile(fileobj=file) if is_packed else file, path)
        return _plain(data.decode(json.detect_encoding(data) if _is_wide(data) else "utf-8"), path)


@contextmanager
def unpacked(path: Path, member: str | None = None) -> Iterator[Any]:
    """The bytes of a user's file, compressed or not, or of the file named `member` in a zip."""
    from xopen import xopen

    with reading(path), path.open("rb") as file:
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
        return read_within_limit(file, path)


def read_within_limit(file: Any, path: Path) -> bytes:
    data = file.read(max(MAX_UNPACKED, packed := path.stat().st_size) + 1)
    limit_unpacked(path, len(data), packed)
    return data


def limit_unpacked(origin: str | Path, size: int, packed: int = 0) -> None:
    """A small file can unpack to more than there is memory."""
    if size > max(MAX_UNPACKED, packed):
        raise InputError(
            f"{origin} unpacks to more than {MAX_UNPACKED // 10**6} MB, which is the limit. "
            "If it really is so large, unpack it first."
        )


def decode_text(data: bytes, path: Path) -> str:
    """A user's text, in any of `ENCODINGS` and `WIDE_ENCODINGS`."""
    from charset_normalizer import from_bytes

    encodings = WIDE_ENCODINGS if _is_wide(data) else ENCODINGS
    matches = from_bytes(data, cp_isolation=encodings, threshold=math.inf)
    match = min(matches, key=_oddness, default=None)
    # Other encodings hardly ever spell a character of UTF-8 by chance, so such a file is a mix.
    if match is None or (match.encoding == "cp1252" and not data.decode(errors="ignore").isascii()):
        line = data.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save it as UTF-8.")
    text = _plain(str(match), path)
    if match.encoding == "cp1252":
        word = next((word for word in text.split() if not word.isascii()), "")[:40]
        logger.warning("%s is not UTF-8, so it is read as Windows-1252, as in %r.", path, word)
    return text


def _is_wide(data: bytes) -> bool:
    """UTF-16 and UTF-32 have a mark, or else more zeros than could be stray."""
    return data.startswith(WIDE_MARKS) or data.count(0) > max(len(data) / 8, 1)


def _oddness(match: Any) -> tuple[bool, ...]:
    """The library prefers the reading most like prose, which garbles short programs in UTF-8."""
    text = str(match)
    return not any(map(text.count, " \t\n,")), "\0" in text, match.encoding != "utf_8"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn any library's failure on a file into one clear error."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except Exception as error:  # the errors of decompressors share no base class
        reason = (
            getattr(error, "strerror", None) or f"it is damaged ({' '.join(str(error).split())})"
        )
        raise InputError(f"Cannot read {path}: {reason}.") from error


def _plain(text: str, path: Path) -> str:
    if "\0" in text:
        raise InputError(f"{path} is not a text file: it holds a zero byte.")
    # Files joined end to end carry a mark at each join, and DOS tools end a file with Ctrl-Z.
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{path} has more than {MAX_LINES:,} lines, which is the limit.")
    return text.replace("\n\ufeff", "\n").lstrip("\ufeff").rstrip("\x1a")


def numbered_lines(text: str) -> dict[int, str]:
    """The lines that are not blank, by their numbers."""
    return {number: line for number, line in all_lines(text).items() if line}


def all_lines(text: str) -> dict[int, str]:
    return dict(enumerate(map(str.strip, text.removesuffix("\n").split("\n")), start=1))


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
    """JSON Lines, or one JSON list. Each row's place -> its value, `BLANK`, or None if no JSON."""
    text = decode_text(read_bytes(path), path)
    if isinstance(whole := json_or_none(text), list):
        rows = {f"item {number}": row for number, row in enumerate(whole, start=1)}
    else:
        lines = all_lines(text).items()
        rows = {f"line {number}": json_or_none(line) if line else BLANK for number, line in lines}
    if all(row is BLANK for row in rows.values()):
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
