"""Files that others publish: from the user's data folder, or downloaded, verified and cached."""

import hashlib
import io
import os
import sys
import tarfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from huggingface_hub import constants as hub

from ..data.paths import replacing
from ..data.text import DAMAGED_ARRAYS, read_bytes
from ..models.validation import InputError

GITHUB = "https://raw.githubusercontent.com"
TIMEOUT_SECONDS = 30
ATTEMPTS, PAUSE_SECONDS = 3, 0.5
# By a file's name: its SHA-256. Where we have none, "git:" and its blob id, or "rows:" and a count.
CHECKSUMS = dict(map(str.split, Path(__file__).with_name("checksums.txt").read_text().splitlines()))


def cache_dir() -> Path:
    return Path(os.environ.get("CGPS_CACHE_DIR") or Path(hub.HF_HOME) / "cgps").expanduser()


def cached_arrays(name: str, make: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Arrays that are slow to make. A cache that is damaged, or cannot be written, does no harm."""
    path = cache_dir() / f"{name}.npz"
    with suppress(*DAMAGED_ARRAYS), np.load(path) as file:
        return dict(file)
    arrays = make()
    with suppress(OSError), replacing(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, **arrays)
    return arrays


def find_copy(name: str, data_dir: Path | None) -> Path | None:
    """Files in `data_dir` are the user's own, and are taken as they are, plain or gzipped."""
    paths = (data_dir / name, data_dir / f"{name}.gz") if data_dir else ()
    return next(filter(Path.is_file, paths), None)


@dataclass(frozen=True)
class OfficialFile:
    name: str  # its path within a data folder, and within the cache
    url: str  # empty if only a mirror has it

    def locate(self, data_dir: Path | None) -> Path:
        if data_dir is None:
            return self.cached()
        if path := find_copy(self.name, data_dir):
            return path
        raise InputError(f"{data_dir / self.name} is missing. Get it from {self.url}.")

    def cached(self, *mirrors: Callable[[], bytes]) -> Path:
        """Its place in the cache. If it is not there, `mirrors` are tried before its address."""
        path = cache_dir() / self.name
        if path.is_file() and self._is_whole(path.read_bytes()):
            return path
        reason = "HF_HUB_OFFLINE is set"
        downloads = [self._download] * ATTEMPTS if self.url else []
        sources = [] if hub.HF_HUB_OFFLINE else [*mirrors, *downloads]
        for attempt, fetch in enumerate(sources):
            time.sleep(attempt * PAUSE_SECONDS)
            try:
                content = fetch()
            except OSError as error:
                reason = str(error)
                continue
            if self._is_whole(content):
                with replacing(path) as partial:
                    partial.write_bytes(content)
                return path
            reason = "its checksum is wrong: the connection dropped, or the file has changed"
        raise InputError(
            f"Could not download {self.name} ({reason}). Get {self.url or 'it'} in another way, "
            f"and save it as {path}."
        )

    def _download(self) -> bytes:
        from pooch import HTTPDownloader

        download = HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=TIMEOUT_SECONDS)
        download(self.url, body := io.BytesIO(), None)
        return body.getvalue()

    def _is_whole(self, content: bytes) -> bool:
        match CHECKSUMS[self.name].split(":"):
            case ["git", blob_id]:
                return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() == blob_id
            case ["rows", count]:
                return len(content.strip().splitlines()) == int(count)
        return hashlib.sha256(content).hexdigest() == CHECKSUMS[self.name]


@dataclass(frozen=True)
class ConvertedFile:
    """A file that is made from official ones. A data folder may hold it, or else them."""

    name: str
    originals: Sequence[OfficialFile]
    convert: Callable[..., bytes]  # takes the content of each original

    def locate(self, data_dir: Path | None) -> Path:
        if path := find_copy(self.name, data_dir):
            return path
        try:
            paths = [file.locate(data_dir) for file in self.originals]
        except InputError as error:
            raise InputError(f"{error} A --data_dir with {self.name} does as well.") from error
        contents = list(map(read_bytes, paths))
        try:
            content = self.convert(*contents)
        except (ValueError, LookupError, TypeError, tarfile.TarError, BadZipFile) as error:
            raise InputError(
                f"Could not make {self.name} from the files in {paths[0].parent}, which are not "
                f"as they were published: {error!r}."
            ) from error
        # Filed by its content, as runs with other data folders share the cache.
        path = cache_dir() / "converted" / hashlib.sha256(content).hexdigest() / self.name
        with replacing(path) as partial:
            partial.write_bytes(content)
        return path
