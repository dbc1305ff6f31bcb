"""Taking one file out of a zip or tar archive, in memory."""

import io
import tarfile
import zipfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from ...models.errors import InputError
from ..text import limit_unpacked, read_within_limit, reading

ZIP_MAGIC = b"PK\x03\x04"
TAR_MAGIC, TAR_MAGIC_AT = b"ustar", 257


def is_archive(data: bytes) -> bool:
    return data.startswith(ZIP_MAGIC) or (
        data.startswith(TAR_MAGIC, TAR_MAGIC_AT) and b"\0" in data
    )


def zipped_names(path: Path, data: bytes) -> list[str]:
    """The files of a zip, if together they are within the limit."""
    with reading(path):
        members = zipfile.ZipFile(io.BytesIO(data)).infolist()
    limit_unpacked(path, sum(member.file_size for member in members))
    return [member.filename for member in members if not member.is_dir()]


def extract(path: Path, data: bytes, part: str | None) -> tuple[str, bytes]:
    """The name and unpacked content of the member that `part` names, or of the only one."""
    from xopen import xopen

    with reading(path):
        if data.startswith(ZIP_MAGIC):
            name = choose_part(path, _visible(zipped_names(path, data)), part, "files")
            with zipfile.ZipFile(io.BytesIO(data)) as zipped, zipped.open(name) as member:
                content = member.read(zipped.getinfo(name).file_size)
        else:
            with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
                files = {member.name: member for member in archive if member.isfile()}
                name = choose_part(path, _visible(files), part, "files")
                limit_unpacked(path, files[name].size)
                content = (archive.extractfile(files[name]) or io.BytesIO()).read()
        return name, read_within_limit(xopen(io.BytesIO(content), "rb", threads=0), path)


def choose_part(path: Path, names: list[str], part: str | None, kind: str) -> str:
    found = [name for name in names if part in (None, name, PurePosixPath(name).name)]
    if len(found) == 1:
        return found[0]
    if not names:
        raise InputError(f"{path} holds no {kind} with anything in them.")
    raise InputError(
        f"{path} holds the {kind} {', '.join(map(repr, names[:20]))}. "
        f"Name one, as in '{path}#{names[0]}'."
    )


def _visible(names: Iterable[str]) -> list[str]:
    """macOS adds hidden files to each archive that it makes."""
    return [name for name in names if not PurePosixPath(name).name.startswith(".")]
