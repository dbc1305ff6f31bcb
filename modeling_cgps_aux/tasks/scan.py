"""SCAN (Lake & Baroni 2018), with the MCD splits of Keysers et al. (2020)."""

import io
import tarfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path

from ..data.examples import Example, Splits
from ..data.files import read_scan_lines
from ..data.streams import COUNTER_MEANINGS, Segment, counter_streams, offset_streams
from ..data.text import read_json
from ..models.validation import InputError
from .downloads import GITHUB, ConvertedFile, OfficialFile, find_copy
from .task import NORTH, Pose, Task, walk

VERBS = {
    "walk": ("I_WALK",),
    "look": ("I_LOOK",),
    "run": ("I_RUN",),
    "jump": ("I_JUMP",),
    "turn": (),
}
TURNS = {"left": "I_TURN_LEFT", "right": "I_TURN_RIGHT"}
MANNERS = ("opposite", "around")
REPEATS = {"twice": 2, "thrice": 3}
CONJUNCTIONS = ("and", "after")
FORWARD = {VERBS[verb][0] for verb in ("walk", "run", "jump")}
# The second clause's counters follow the first's: "thrice" has 3 repeats, "around" 8 steps.
REPEAT_OFFSET = 3
STEP_OFFSET = 8

REPOSITORY = f"{GITHUB}/brendenlake/SCAN/c4b756cbc010d75c912f16c42c8f15dc6b7e6c8f"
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
PAIR_FILES = {
    name: {
        part: OfficialFile(f"scan/{path}", f"{REPOSITORY}/{path}")
        for part in ("train", "test")
        for path in [f"{folder}/tasks_{part}_{name}.txt"]
    }
    for folder, names in FOLDERS.items()
    for name in names
}
ALL_PAIRS = OfficialFile("scan/tasks.txt", f"{REPOSITORY}/tasks.txt")
# Each of these is a file of line numbers of ALL_PAIRS.
MCD_SPLITS = ("mcd1", "mcd2", "mcd3")
MCD_KEYS = {"train": "trainIdxs", "validation": "devIdxs", "test": "testIdxs"}
MCD_ARCHIVE = OfficialFile(
    "scan/scan-splits.tar.gz", "https://storage.googleapis.com/cfq_dataset/scan-splits.tar.gz"
)
LONGEST_TRAINING_TARGET = 22

CREDIT = (
    "[SCAN](https://github.com/brendenlake/SCAN), by Lake & Baroni (2018), under the BSD licence. "
    "The MCD splits are by Keysers et al. (2020)."
)
GUIDE = (
    "Start with walk, run, jump, look or turn. “left” and “right” turn once before that action, "
    "“opposite left” turns twice before it, and “around left” turns and acts four times. “twice” "
    "and “thrice” repeat a part. “A and B” does A first, and “A after B” does B first."
)
MEANINGS = COUNTER_MEANINGS | {
    "seq1": "counts the repetitions down: to 0 before “and” or “after”, and to 3 behind it",
    "seq2": "counts a repetition's actions down: to 0 before “and” or “after”, and to 8 behind it",
}
UNSEEN = {
    "length": f"an output of more than {LONGEST_TRAINING_TARGET} actions",
    "addprim_jump": "“jump” with any other word",
    "addprim_turn_left": "“turn left” with any other word",
    "template_around_right": "“around right”",
    **dict.fromkeys(MCD_SPLITS, "the test commands, which join its words in new ways"),
}


def commands() -> Iterator[list[str]]:
    """All 20,910 commands."""
    phrases = [[verb] for verb, action in VERBS.items() if action]
    phrases += [[verb, turn] for verb, turn in product(VERBS, TURNS)]
    phrases += [list(words) for words in product(VERBS, MANNERS, TURNS)]
    clauses = phrases + [[*phrase, count] for phrase, count in product(phrases, REPEATS)]
    yield from clauses
    for first, conjunction, second in product(clauses, CONJUNCTIONS, clauses):
        yield [*first, conjunction, *second]


def parse(command: Sequence[str]) -> list[Segment]:
    """A command's clauses, in the order in which they are carried out."""
    for index, word in enumerate(command):
        if word in CONJUNCTIONS:
            clauses = [_clause(command[:index], 0), _clause(command[index + 1 :], 1)]
            return clauses if word == "and" else clauses[::-1]
    return [_clause(command, 0)]


def interpret(command: Sequence[str]) -> list[str]:
    """The actions that a command stands for."""
    return [action for _, unit, repeats in parse(command) for action in list(unit) * repeats]


def _clause(words: Sequence[str], side: int) -> Segment:
    repeats = REPEATS.get(words[-1], 1) if words else 1
    match words[:-1] if repeats > 1 else words:
        case [verb] if VERBS.get(verb):
            unit = VERBS[verb]
        case [verb, turn] if verb in VERBS and turn in TURNS:
            unit = (TURNS[turn], *VERBS[verb])
        case [verb, "opposite", turn] if verb in VERBS and turn in TURNS:
            unit = (TURNS[turn], TURNS[turn], *VERBS[verb])
        case [verb, "around", turn] if verb in VERBS and turn in TURNS:
            unit = (TURNS[turn], *VERBS[verb]) * 4
        case _:
            raise InputError(f"{' '.join(words)!r} is not a clause of SCAN.")
    return Segment(side, unit, repeats)


def counters(example: Example) -> dict[str, list[int]]:
    return counter_streams(parse(example.source))


def paper_sequences(example: Example) -> dict[str, list[int]]:
    return offset_streams(counters(example), REPEAT_OFFSET, STEP_OFFSET)


def segments(aux: Mapping[str, Sequence[int]]) -> list[tuple[int, int]] | None:
    """Each step's clause and repetition, read from the counters that the model predicted."""
    if "clause" in aux and "repeats" in aux:
        return list(zip(aux["clause"], aux["repeats"], strict=True))
    if "seq1" in aux:
        return [divmod(value, REPEAT_OFFSET) for value in aux["seq1"]]
    return None


def route(actions: Sequence[str]) -> list[Pose]:
    """The pose at the start and after each action. Walking, running and jumping go one cell."""
    steps = ("forward" if action in FORWARD else action for action in actions)
    poses = walk((0, 0, NORTH), steps, ("forward", TURNS["left"], TURNS["right"]))
    return [Pose(x, y, (heading - NORTH) % 4) for x, y, heading in poses.tolist()]


def all_pairs() -> list[Example]:
    return [Example(command, interpret(command)) for command in commands()]


def _says(example: Example, phrase: str) -> bool:
    return f" {phrase} " in f" {' '.join(example.source)} "


def _length(pairs: list[Example]) -> Splits:
    return {
        "train": [pair for pair in pairs if len(pair.target) <= LONGEST_TRAINING_TARGET],
        "test": [pair for pair in pairs if len(pair.target) > LONGEST_TRAINING_TARGET],
    }


def _add_primitive(phrase: str, pairs: list[Example]) -> Splits:
    others = [pair for pair in pairs if not _says(pair, phrase)]
    (bare,) = (pair for pair in pairs if pair.source == phrase.split())
    return {
        "train": others + [bare] * (len(others) // 9),  # a tenth of the training set
        "test": [pair for pair in pairs if _says(pair, phrase) and pair is not bare],
    }


def _template(phrase: str, pairs: list[Example]) -> Splits:
    return {
        "train": [pair for pair in pairs if not _says(pair, phrase)],
        "test": [
            pair for pair in pairs if _says(pair, phrase) and not _says(pair, f"turn {phrase}")
        ],
    }


RULES: dict[str, Callable[[list[Example]], Splits]] = {
    "length": _length,
    "addprim_jump": partial(_add_primitive, "jump"),
    "addprim_turn_left": partial(_add_primitive, "turn left"),
    "template_around_right": partial(_template, "around right"),
}


def load_split(name: str, data_dir: Path | None) -> Splits:
    if name in MCD_SPLITS:
        indices = ConvertedFile(f"scan/{name}.json", [MCD_ARCHIVE], partial(_mcd_indices, name))
        return _by_index(indices.locate(data_dir), ALL_PAIRS.locate(data_dir))
    files = PAIR_FILES[name]
    if name in RULES and not any(find_copy(file.name, data_dir) for file in files.values()):
        splits = RULES[name](all_pairs())
    else:
        splits = {part: read_scan_lines(file.locate(data_dir)) for part, file in files.items()}
    # One order, so that a seed gives the same run from the grammar as from the files.
    return {
        part: sorted(pairs, key=lambda pair: list(pair.source)) for part, pairs in splits.items()
    }


def _mcd_indices(name: str, archive: bytes) -> bytes:
    with tarfile.open(fileobj=io.BytesIO(archive)) as members:
        file = members.extractfile(f"scan-splits/{name}.json")
        return file.read() if file else b""


def _by_index(index_path: Path, pairs_path: Path) -> Splits:
    indices, pairs = read_json(index_path), read_scan_lines(pairs_path)
    splits = {}
    for part, key in MCD_KEYS.items():
        rows = indices.get(key) if isinstance(indices, dict) else None
        if not isinstance(rows, list):
            raise InputError(f"{index_path} has no list {key!r}.")
        if stray := [row for row in rows if type(row) is not int or not 0 <= row < len(pairs)]:
            raise InputError(
                f"{index_path}: {key} holds {stray[0]!r}, but {pairs_path} has rows 0 to "
                f"{len(pairs) - 1}."
            )
        splits[part] = [pairs[row] for row in rows]
    return splits


STREAM_SETS = {"paper": paper_sequences, "counters": counters}
TASKS = {
    f"scan/{name}": Task(
        partial(load_split, name),
        STREAM_SETS,
        CREDIT,
        segments,
        route,
        unseen={"test": UNSEEN[name]} if name in UNSEEN else {},
        meanings=MEANINGS,
        guide=GUIDE,
        examples=["jump left twice"],
    )
    for name in (*RULES, *MCD_SPLITS, *PAIR_FILES)
}
