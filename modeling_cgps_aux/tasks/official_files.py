"""A benchmark's official files: from the user's data folder, or downloaded, verified and cached."""

import hashlib
import io
import os
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import constants as hub

from ..data.writing import replacing
from ..models.errors import InputError

TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class OfficialFile:
    name: str  # its path within a data folder
    url: str
    checksum: str  # of the file, once out of any archive: its SHA-256, or "git:" and its blob id
    member: str | None = None  # its path within the tar archive at `url`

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
        if path.is_file() and self._digest(path.read_bytes()) == self.checksum:
            return path
        content = self._fetch()
        if (found := self._digest(content)) != self.checksum:
            raise InputError(
                f"Wrong checksum for {self.name} from {self.url}: expected {self.checksum}, "
                f"got {found}. Nothing was cached."
            )
        with replacing(path) as partial:
            partial.write_bytes(content)
        return path

    def _digest(self, content: bytes) -> str:
        if self.checksum.startswith("git:"):
            return "git:" + hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
        return hashlib.sha256(content).hexdigest()

    def _fetch(self) -> bytes:
        from pooch import HTTPDownloader

        download = HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=TIMEOUT_SECONDS)
        try:
            if hub.HF_HUB_OFFLINE:
                raise OSError("HF_HUB_OFFLINE is set")
            download(self.url, body := io.BytesIO(), None)
            if self.member is None:
                return body.getvalue()
            # Read in memory, so that no name in the archive reaches the file system.
            with tarfile.open(fileobj=io.BytesIO(body.getvalue())) as archive:
                file = archive.extractfile(self.member)
                return file.read() if file else b""
        except (OSError, EOFError, KeyError, tarfile.TarError) as error:
            raise InputError(
                f"Could not download {self.name} ({error}). Get it from {self._origin}, save it "
                f"as DIR/{self.name} and pass --data_dir DIR."
            ) from error


def cache_dir() -> Path:
    return Path(os.environ.get("CGPS_CACHE_DIR") or Path(hub.HF_HOME) / "cgps").expanduser()
