"""A benchmark's official files: from the user's data folder, or downloaded, verified and cached."""

import hashlib
import io
import os
import sys
import tarfile
import time
import zlib
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import constants as hub

from ..data.paths import replacing, write_text
from ..models.validation import InputError

TIMEOUT_SECONDS = 30
ATTEMPTS, PAUSE_SECONDS = 3, 0.5


@dataclass(frozen=True)
class OfficialFile:
    name: str  # its path within a data folder
    url: str
    checksum: str  # of the file, once out of any archive: its SHA-256, or "git:" and its blob id
    member: str | None = None  # its path within the tar archive at `url`
    archive_checksum: str | None = None  # the archive's own SHA-256, which does as well

    def locate(self, data_dir: Path | None) -> Path:
        """Files in `data_dir` are the user's own, and are taken as they are."""
        if data_dir is None:
            return self._cached()
        if path := self.within(data_dir):
            return path
        raise InputError(f"{data_dir / self.name} is missing. Get it from {self._origin}.")

    def within(self, data_dir: Path) -> Path | None:
        paths = (data_dir / self.name, data_dir / f"{self.name}.gz")
        return next((path for path in paths if path.is_file()), None)

    @property
    def _origin(self) -> str:
        return f"{self.url} ({self.member} in that archive)" if self.member else self.url

    def _cached(self) -> Path:
        path = cache_dir() / self.name
        vouched = path.with_name(f".{path.name}.checksum")  # where it came out of the right archive
        known = {self.checksum, vouched.read_text(errors="replace") if vouched.is_file() else None}
        if path.is_file() and self._digest(path.read_bytes()) in known:
            return path
        for attempt in range(1, ATTEMPTS + 1):
            try:
                content = self._fetch()
                break
            except (OSError, EOFError, KeyError, tarfile.TarError, zlib.error) as error:
                if attempt == ATTEMPTS or hub.HF_HUB_OFFLINE:
                    raise InputError(
                        f"Could not download {self.name} ({error}). Get it from {self._origin}, "
                        f"save it as DIR/{self.name} and pass --data_dir DIR."
                    ) from error
                time.sleep(attempt * PAUSE_SECONDS)
        with replacing(path) as partial:
            partial.write_bytes(content)
        if (found := self._digest(content)) != self.checksum:
            write_text(vouched, found)
        return path

    def _digest(self, content: bytes) -> str:
        if self.checksum.startswith("git:"):
            return "git:" + hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
        return hashlib.sha256(content).hexdigest()

    def _fetch(self) -> bytes:
        from pooch import HTTPDownloader

        if hub.HF_HUB_OFFLINE:
            raise OSError("HF_HUB_OFFLINE is set")
        download = HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=TIMEOUT_SECONDS)
        download(self.url, body := io.BytesIO(), None)
        content = whole = body.getvalue()
        if self.member is not None:
            # Read in memory, so that no name in the archive reaches the file system.
            with tarfile.open(fileobj=io.BytesIO(whole)) as archive:
                content = (archive.extractfile(self.member) or io.BytesIO()).read()
        found = self._digest(content)
        if found != self.checksum and self._digest(whole) != self.archive_checksum:
            raise OSError(
                f"the connection dropped, or the file has changed: its {len(content):,} bytes have "
                f"the checksum {found}, not {self.checksum}"
            )
        return content


def cache_dir() -> Path:
    return Path(os.environ.get("CGPS_CACHE_DIR") or Path(hub.HF_HOME) / "cgps").expanduser()
