"""SCAN's splits: four made by rule from our grammar, the others read from the official files."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from ...data.examples import Example, Splits
from ...data.files import read_scan_lines
from ...data.text import read_json
from ...models.validation import InputError
from . import grammar
from .sources import ALL_PAIRS, INDEX_FILES, PAIR_FILES

LONGEST_TRAINING_TARGET = 22
INDEX_KEYS = {"train": "trainIdxs", "validation": "devIdxs", "test": "testIdxs"}


def all_pairs() -> list[Example]:
    return [Example(command, grammar.interpret(command)) for command in grammar.commands()]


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
SPLITS = list(dict.fromkeys([*RULES, *INDEX_FILES, *PAIR_FILES]))
UNSEEN = {
    "length": f"an output of more than {LONGEST_TRAINING_TARGET} actions",
    "addprim_jump": "“jump” with any other word",
    "addprim_turn_left": "“turn left” with any other word",
    "template_around_right": "“around right”",
    **dict.fromkeys(INDEX_FILES, "the test commands, which join its words in new ways"),
}


def load_split(name: str, data_dir: Path | None) -> Splits:
    if name in INDEX_FILES:
        return _by_index(INDEX_FILES[name].locate(data_dir), ALL_PAIRS.locate(data_dir))
    files = PAIR_FILES[name]
    if name in RULES and not (data_dir and any(file.within(data_dir) for file in files.values())):
        splits = RULES[name](all_pairs())
    else:
        splits = {part: read_scan_lines(file.locate(data_dir)) for part, file in files.items()}
    # One order, so that a seed gives the same run from the grammar as from the files.
    return {
        part: sorted(pairs, key=lambda pair: list(pair.source)) for part, pairs in splits.items()
    }


def _by_index(index_path: Path, pairs_path: Path) -> Splits:
    indices, pairs = read_json(index_path), read_scan_lines(pairs_path)
    splits = {}
    for part, key in INDEX_KEYS.items():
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
