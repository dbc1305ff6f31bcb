"""Reading text, JSON and YAML as people save them."""

import codecs
import gzip
import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

import yaml

from ..models.errors import InputError

GZIP_MAGIC = b"\x1f\x8b"
# What reading an .npz file that is missing or damaged can raise.
DAMAGED_ARRAYS = (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile, zlib.error)
# What the JSON and YAML parsers raise besides their own errors, and on what.
UNREADABLE = (ValueError, RecursionError)
TOO_MUCH = "a number that is too long, or brackets that nest too deep"
# UTF-32 comes first, as its little-endian mark begins with that of UTF-16.
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is gzipped."""
    try:
        data = path.read_bytes()
        return gzip.decompress(data) if data.startswith(GZIP_MAGIC) else data
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file: {error}.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: Path) -> str:
    return decode_text(read_bytes(path), path)


@contextmanager
def open_text(path: Path, member: str | None = None) -> Iterator[TextIO]:
    """Text that is too large to hold: plain, gzipped, or the file named `member` in a zip."""
    try:
        with ExitStack() as stack:
            file: Any = stack.enter_context(path.open("rb"))
            if member is not None:
                archive = stack.enter_context(zipfile.ZipFile(file))
                names = [name for name in archive.namelist() if Path(name).name == member]
                if len(names) != 1:
                    raise InputError(f"{path} holds {len(names)} files named {member}, not one.")
                file = archive.open(names[0])
            elif file.peek().startswith(GZIP_MAGIC):
                file = gzip.GzipFile(fileobj=file)
            yield io.TextIOWrapper(file, _encoding(file.peek(io.DEFAULT_BUFFER_SIZE)))
    except (gzip.BadGzipFile, zipfile.BadZipFile, EOFError, zlib.error, RuntimeError) as error:
        raise InputError(f"Cannot unpack {path}: {error}.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _encoding(data: bytes) -> str:
    for mark, name in BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            return name
    if data.count(0) > len(data) / 8:  # UTF-16 with no mark
        return "utf-16-be" if data[::2].count(0) > data[1::2].count(0) else "utf-16-le"
    return "utf-8-sig"


def decode_text(data: bytes, path: Path) -> str:
    """UTF-8, UTF-16 or UTF-32 text, with every line end as a line feed."""
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8 text. Save it as UTF-8."
        ) from error
    if "\0" in text:
        raise InputError(f"{path} is not a text file: it holds a zero byte.")
    # Files joined end to end carry a mark at each join, and DOS tools end a file with Ctrl-Z.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n").rstrip("\x1a")


def read_json(path: Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from error
    except UNREADABLE as error:
        raise InputError(f"{path} has {TOO_MUCH}.") from error


def read_json_rows(path: Path) -> dict[str, Any]:
    """JSON Lines, or one JSON list. Each row's place -> its value, or None if it is not JSON."""
    text = read_text(path)
    if isinstance(whole := _json_or_none(text), list):
        rows = {f"item {number}": row for number, row in enumerate(whole, start=1)}
    else:
        lines = enumerate(text.split("\n"), start=1)
        rows = {f"line {number}": _json_or_none(line) for number, line in lines if line.strip()}
    if not rows:
        raise InputError(f"{path} is empty.")
    return rows


def _json_or_none(text: str) -> Any:
    try:
        return json.loads(text)
    except UNREADABLE:
        return None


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
