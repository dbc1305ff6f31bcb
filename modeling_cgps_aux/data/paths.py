"""The files that a name stands for, and writing one so that a crash leaves no half of it."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..models.validation import InputError

COUNTERPARTS = {
    "src": ("tgt", "trg"),
    "source": ("target",),
    "in": ("out",),
    "input": ("output",),
    "inputs": ("outputs", "targets"),
}
SOURCE_WORD = re.compile(rf"(?<![^\W_])({'|'.join(COUNTERPARTS)})(?![^\W_])", re.IGNORECASE)


def split_part(path: Path) -> tuple[Path, str | None]:
    """A file, and the sheet or the archive's member that is named after a `#`."""
    name, _, part = str(path).rpartition("#")
    return (Path(name), part) if not path.exists() and Path(name).is_file() else (path, None)


def named_pair(path: Path) -> tuple[Path, Path] | None:
    """The files of commands and of targets, where both are named with a comma between them."""
    source, _, target = str(path).partition(",")
    is_pair = target and not path.exists() and split_part(Path(source))[0].is_file()
    return (Path(source), Path(target).expanduser()) if is_pair else None


def counterpart(path: Path) -> Path | None:
    """The file of targets beside one of commands, as `train.tgt` is beside `train.src`."""
    for match in SOURCE_WORD.finditer(name := path.name):
        for word in COUNTERPARTS[match[0].casefold()]:
            for spelled in (word, word.upper(), word.title()):
                other = path.with_name(name[: match.start()] + spelled + name[match.end() :])
                if other.is_file():
                    return other
    return None


def files_of(path: Path) -> list[Path]:
    """All that reading this name may open."""
    return [split_part(each)[0] for each in named_pair(path) or (path, counterpart(path)) if each]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only if the block succeeds."""
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a file.")
    if path.exists() and not path.is_file():  # a pipe or a device can only be written to
        yield path
        return
    path = path.resolve()  # keep a link, and replace what it points to
    path.parent.mkdir(parents=True, exist_ok=True)
    with staged(path.with_name(f".{uuid.uuid4().hex}.partial")) as staging:
        yield staging / path.name


@contextmanager
def staged(staging: Path, last: str | None = None) -> Iterator[Path]:
    """A new folder whose files move to its parent once all are written, `last` after the others."""
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        yield staging
        for file in sorted(staging.iterdir(), key=lambda file: file.name == last):
            sync(file)
            file.replace(staging.with_name(file.name))
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def sync(path: Path) -> None:
    """Wait until the file is on the disk, so that a rename cannot overtake its content."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def refuse_overwriting(output: str | Path | None, *inputs: str | Path | None) -> None:
    """Refuse to write over a file that the command reads, whatever link or spelling leads to it."""
    if output is None or not Path(output).is_file():
        return
    for path in (path for name in inputs if name for path in files_of(Path(name).expanduser())):
        if path.is_file() and path.samefile(output):
            raise InputError(f"{output} is an input of this command. Write to another file.")
