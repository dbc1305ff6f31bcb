"""Where SCAN's official files are, and their checksums."""

from pathlib import Path

from ..official_files import OfficialFile

REPOSITORY = (
    "https://raw.githubusercontent.com/brendenlake/SCAN/c4b756cbc010d75c912f16c42c8f15dc6b7e6c8f"
)
MCD_ARCHIVE = "https://storage.googleapis.com/cfq_dataset/scan-splits.tar.gz"
# The archive's own. Those of its members in checksums.txt are of other people's copies.
MCD_CHECKSUM = "e8fff9d88699abd1b88e8eeb44d199bc9706fb21dd9887c3a928dcb11f140785"
CHECKSUMS = dict(map(str.split, Path(__file__).with_name("checksums.txt").read_text().splitlines()))
FOLDERS = {
    "length_split": ["length"],
    "add_prim_split": ["addprim_jump", "addprim_turn_left"],
    "simple_split": ["simple"],
    "template_split": [
        "template_around_right",
        "template_jump_around_right",
        "template_opposite_right",
        "template_right",
    ],
    "filler_split": ["filler_num0", "filler_num1", "filler_num2", "filler_num3"],
}


def _file(path: str) -> OfficialFile:
    return OfficialFile(f"scan/{path}", f"{REPOSITORY}/{path}", CHECKSUMS[path])


def _mcd(path: str) -> OfficialFile:
    return OfficialFile(
        f"scan/{path}", MCD_ARCHIVE, CHECKSUMS[path], f"scan-splits/{path}", MCD_CHECKSUM
    )


ALL_PAIRS = _file("tasks.txt")
# Line numbers of ALL_PAIRS.
INDEX_FILES = {name: _mcd(f"{name}.json") for name in ("mcd1", "mcd2", "mcd3")}
PAIR_FILES = {
    name: {part: _file(f"{folder}/tasks_{part}_{name}.txt") for part in ("train", "test")}
    for folder, names in FOLDERS.items()
    for name in names
}
