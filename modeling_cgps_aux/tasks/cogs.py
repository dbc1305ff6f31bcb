"""COGS (Kim & Linzen 2020) and SLOG (Li et al. 2023): English sentences and their logical forms."""

import io
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from zipfile import ZipFile

from ..data.examples import Splits
from ..data.files import read_cases
from .downloads import GITHUB, ConvertedFile, OfficialFile
from .task import Task

COGS = f"{GITHUB}/najoungkim/COGS/165a7b669eade971fa47bf568a2e51925360fed8/data"
VARFREE = f"{GITHUB}/frankaging/ReCOGS/1b6eca8ff4dca5fd2fb284a7d470998af5083beb/variable_free"
SLOG = f"{GITHUB}/bingzhilee/SLOG/1c55df85006d58b842520c79dcb8e1b43df2836f/data"
# Its authors give it in their README. The lock keeps the rows out of crawled training corpora.
SLOG_PASSWORD = b"SLOG"
COGS_CREDIT = (
    "[COGS](https://github.com/najoungkim/COGS), by Kim & Linzen (2020), under the MIT licence."
)
SLOG_CREDIT = (
    "[SLOG](https://github.com/bingzhilee/SLOG), by Li et al. (2023), under the MIT licence."
)
VARFREE_CREDIT = "The targets are in the variable-free form of Qiu et al. (2022)."
VARFREE_GUIDE = (
    "Type a simple English sentence, such as “Emma saw the cat.” The output says who does what: "
    "agent is the one who acts, theme is what is acted on, and recipient is who gets it. A * "
    "stands for “the”, nmod . on for a phrase such as “on a table”, ccomp for a clause after "
    "“that”, and xcomp for one after “to”."
)
UNSEEN = {"gen": "the generalization set's uses of words and phrases"}
FILE_NAMES = {"train": "train.tsv", "validation": "dev.tsv", "test": "test.tsv", "gen": "gen.tsv"}


def _files(folder: str, url: str) -> dict[str, OfficialFile]:
    return {
        split: OfficialFile(f"{folder}/{name}", f"{url}/{name}")
        for split, name in FILE_NAMES.items()
    }


def _unlocked(archive: bytes) -> bytes:
    return ZipFile(io.BytesIO(archive)).read("generalization_sets/gen_varfreeLF.tsv", SLOG_PASSWORD)


def _load(files: Mapping[str, OfficialFile | ConvertedFile], data_dir: Path | None) -> Splits:
    return {split: read_cases(file.locate(data_dir)) for split, file in files.items()}


FILES = _files("cogs", COGS)
SLOG_ARCHIVE = OfficialFile("slog/generalization_sets.zip", f"{SLOG}/generalization_sets.zip")
SLOG_FILES = _files("slog", f"{SLOG}/varfree_LF") | {
    "gen": ConvertedFile("slog/gen_varfreeLF.tsv", [SLOG_ARCHIVE], _unlocked)
}
_varfree_task = partial(Task, preset="tree", unseen=UNSEEN, guide=VARFREE_GUIDE)
TASKS = {
    "cogs": Task(partial(_load, FILES), credit=COGS_CREDIT, preset="cogs", unseen=UNSEEN),
    "cogs/varfree": _varfree_task(
        partial(_load, _files("cogs_varfree", VARFREE)), credit=f"{COGS_CREDIT} {VARFREE_CREDIT}"
    ),
    "slog": _varfree_task(partial(_load, SLOG_FILES), credit=f"{SLOG_CREDIT} {VARFREE_CREDIT}"),
}
