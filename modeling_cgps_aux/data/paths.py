"""The files that a name stands for: `train.src`, `train.en,train.fr` or `book.xlsx#Sheet2`."""

import re
from pathlib import Path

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
