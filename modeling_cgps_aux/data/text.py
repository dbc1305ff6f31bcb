"""From a file to its text, JSON or YAML, however it is packed and encoded."""

import codecs
import gzip
import io
import json
import logging
import math
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from ..models.validation import InputError

logger = logging.getLogger(__name__)

WESTERN = "cp1252"
# What Windows saves text in elsewhere. A file that reads better as one of these needs --encoding.
CODE_PAGES = ["cp874", "cp932", "cp949", "cp950", "gb18030", *(f"cp{n}" for n in range(1250, 1259))]
# The library's liking for another code page is chance where it finds little more nonsense in
# Windows-1252, and few letters are past ASCII: so it is with Italian, and with names in English.
LITTLE_CHAOS, FEW_ACCENTS = 0.1, 0.1
WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
GZIP_MAGIC, ZIP_MAGIC = b"\x1f\x8b", b"PK\x03\x04"
TAR_MAGIC, TAR_MAGIC_AT = b"ustar", 257
MAX_UNPACKED = 256_000_000  # bytes
MAX_LINES = 5_000_000
BLANK = object()  # the row of a blank line
# What reading an .npz file that is missing or damaged can raise.
DAMAGED_ARRAYS = (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile, zlib.error)
# What the JSON and YAML parsers raise besides their own errors, and on what.
PARSER_LIMITS = (ValueError, RecursionError)
TOO_MUCH = "a number that is too long, or brackets that nest too deep"


@contextmanager
def reading(origin: str | Path) -> Iterator[None]:
    """Turn any library's failure on a file into one clear error."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except UnicodeError as error:
        raise InputError(f"{origin} is not UTF-8 text. Save it as UTF-8.") from error
    except Exception as error:  # the errors of decompressors share no base class
        damage = f"it is damaged ({' '.join(str(error).split())})"
        reason = getattr(error, "strerror", None) or damage
        raise InputError(f"Cannot read {origin}: {reason}.") from error


@contextmanager
def unpacked(path: Path, member: str | None = None) -> Iterator[Any]:
    """A stream of a user's file, compressed or not, or of the file named `member` in a zip."""
    from xopen import xopen

    with reading(path), path.open("rb") as file:
        if member is not None:
            archive = zipfile.ZipFile(file)
            yield archive.open(choose_part(path, archive.namelist(), member, "files"))
            return
        # Opened by number, so that the content decides and a wrong suffix does no harm.
        with open(file.fileno(), "rb", closefd=False) as nameless:
            yield xopen(nameless, "rb", threads=0)


def read_bytes(path: Path) -> bytes:
    with unpacked(path) as file:
        return _read_within_limit(file, path)


def _read_within_limit(file: Any, path: Path) -> bytes:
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


def archive_names(path: Path, data: bytes) -> list[str]:
    """The files of a zip or a tar, if together they are within the limit. Other data has none."""
    sizes = {}
    with reading(path):
        if data.startswith(ZIP_MAGIC):
            zipped = zipfile.ZipFile(io.BytesIO(data)).infolist()
            sizes = {file.filename: file.file_size for file in zipped if not file.is_dir()}
        elif data.startswith(TAR_MAGIC, TAR_MAGIC_AT) and b"\0" in data:
            with tarfile.open(fileobj=io.BytesIO(data)) as archive:
                sizes = {file.name: file.size for file in archive if file.isfile()}
    limit_unpacked(path, sum(sizes.values()))
    return list(sizes)


def extract(path: Path, data: bytes, name: str) -> bytes:
    """The unpacked content of one of `archive_names`."""
    from xopen import xopen

    with reading(path):
        if data.startswith(ZIP_MAGIC):
            with zipfile.ZipFile(io.BytesIO(data)).open(name) as member:
                content = _read_within_limit(member, path)
        else:
            with tarfile.open(fileobj=io.BytesIO(data)) as archive:
                content = _read_within_limit(archive.extractfile(name), path)
        with xopen(io.BytesIO(content), "rb", threads=0) as file:
            return _read_within_limit(file, path)


def choose_part(path: Path, names: Iterable[str], part: str | None, kind: str) -> str:
    """The file or sheet that `part` names, or the only one. macOS adds hidden files to archives."""
    names = [name for name in names if not PurePosixPath(name).name.startswith(".")]
    found = [name for name in names if part in (None, name, PurePosixPath(name).name)]
    if len(found) == 1:
        return found[0]
    if not names:
        raise InputError(f"{path} holds no {kind} with anything in them.")
    raise InputError(
        f"{path} holds the {kind} {', '.join(map(repr, names[:20]))}. "
        + (f"It must have one {part!r}." if part else f"Name one, as in '{path}#{names[0]}'.")
    )


def read_text(path: Path) -> str:
    """A preset, a record or a benchmark's file, read with no library beyond what torch brings."""
    with reading(path), path.open("rb") as file:
        is_packed = file.peek().startswith(GZIP_MAGIC)
        data = _read_within_limit(gzip.GzipFile(fileobj=file) if is_packed else file, path)
        return _plain(data.decode(json.detect_encoding(data) if _is_wide(data) else "utf-8"), path)


def decode_text(data: bytes, path: Path, encoding: str | None = None) -> str:
    """A user's text. `encoding` is for a file that is not Unicode, and replaces Windows-1252."""
    from charset_normalizer import from_bytes

    try:
        page = codecs.lookup(encoding or WESTERN).name
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Give one such as cp1251.") from None
    allowed = WIDE_ENCODINGS if _is_wide(data) else ["utf_8", *([page] if encoding else CODE_PAGES)]
    # An encoding that the text names is data here, and says nothing of the file.
    matches = from_bytes(data, cp_isolation=allowed, threshold=math.inf, preemptive_behaviour=False)
    match = min(matches, key=_oddness, default=None)
    if match and (encoding or match.encoding.startswith("utf")):
        return _plain(str(match), path)
    if (
        match is None
        or WESTERN not in match.could_be_from_charset
        or _is_outdone(match, matches.best())
        or not data.decode(errors="ignore").isascii()  # a part of it is UTF-8
    ):
        line = data.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8 text, nor {encoding or 'Windows-1252'}. "
            "Save it as UTF-8, or name its code page, as in --encoding cp1251 or cp1252."
        )
    word = next((word for word in str(match).split() if not word.isascii()), "")[:40]
    message = "%s is not UTF-8, so it is read as Windows-1252, as in %r. If not, give --encoding."
    logger.warning(message, path, word)
    return _plain(str(match), path)


def _is_outdone(match: Any, best: Any) -> bool:
    accents = 1 - len(match.raw.decode("ascii", "ignore")) / len(match.raw)
    return best < match and (accents > FEW_ACCENTS or match.chaos > best.chaos + LITTLE_CHAOS)


def _is_wide(data: bytes) -> bool:
    """UTF-16 and UTF-32 have a mark, or else more zeros than could be stray."""
    return data.startswith(WIDE_MARKS) or data.count(0) > max(len(data) / 8, 1)


def _oddness(match: Any) -> tuple[bool, ...]:
    """The library prefers the reading most like prose, which garbles short programs in UTF-8."""
    text, names = str(match), match.could_be_from_charset
    has_spacing = any(map(text.count, " \t\n,"))
    return "utf_8" not in names, WESTERN not in names, not has_spacing, "\0" in text


def _plain(text: str, path: Path) -> str:
    if "\0" in text:
        raise InputError(f"{path} is not a text file: it holds a zero byte.")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{path} has more than {MAX_LINES:,} lines, which is the limit.")
    # Files joined end to end carry a mark at each join, and DOS tools end a file with Ctrl-Z.
    return text.replace("\n\ufeff", "\n").lstrip("\ufeff").rstrip("\x1a")


def all_lines(text: str) -> dict[int, str]:
    return dict(enumerate(map(str.strip, text.removesuffix("\n").split("\n")), start=1))


def parse_json(text: str, origin: str | Path, line: int = 1, **options: Any) -> Any:
    """`line` is where the text starts in its file, and `options` are those of `json.loads`."""
    try:
        return json.loads(text, **options)
    except json.JSONDecodeError as error:
        line += error.lineno - 1
        raise InputError(f"{origin}, line {line}: not valid JSON ({error.msg}).") from error
    except PARSER_LIMITS:
        raise InputError(f"{origin}, line {line}: the JSON has {TOO_MUCH}.") from None


def json_or_none(text: str, **options: Any) -> Any:
    try:
        return json.loads(text, **options)
    except PARSER_LIMITS:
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
    except PARSER_LIMITS as error:
        raise InputError(f"{path} has an impossible date, {TOO_MUCH}.") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold 'name: value' lines.")
    return content
