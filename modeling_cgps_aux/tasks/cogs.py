"""COGS (Kim & Linzen 2020): English sentences and their logical forms, as they are in its files."""

from pathlib import Path

from ..data.examples import Splits
from ..data.files import read_cases
from .downloads import OfficialFile
from .task import Task

CREDIT = (
    "[COGS](https://github.com/najoungkim/COGS), by Kim & Linzen (2020), under the MIT licence."
)
REPOSITORY = (
    "https://raw.githubusercontent.com/najoungkim/COGS/165a7b669eade971fa47bf568a2e51925360fed8"
)


def _file(name: str, checksum: str) -> OfficialFile:
    return OfficialFile(f"cogs/{name}.tsv", f"{REPOSITORY}/data/{name}.tsv", checksum)


FILES = {
    "train": _file("train", "220b3804b562c0156ee986eff1bdd15c27e52142549362a64f57baf86e304c78"),
    "validation": _file("dev", "ab66388a309c7ac1ad210c781a6a0ce12281a9ef24619a12422a752cef61bc21"),
    "test": _file("test", "68f8e51e9f6d9cd22d64efe68dd21d7ea5ba327e9a2359481030161aea757035"),
    "gen": _file("gen", "git:a54a3c9b5f46464daf9b10fc6df7133796f1f293"),
}


def load(data_dir: Path | None) -> Splits:
    return {split: read_cases(file.locate(data_dir)) for split, file in FILES.items()}


UNSEEN = {"gen": "the generalization set's uses of words and phrases"}
TASK = Task(load, credit=CREDIT, preset="cogs", unseen=UNSEEN)
