"""gSCAN's `dataset.txt`. The official one is 2 GB, so it is streamed, and its gist is cached."""

import hashlib
import io
import json
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ...data.examples import Example, Splits
from ...data.text import unpacked
from ...models.validation import InputError, unknown
from ..downloads import cached_arrays
from .world import COLOURS, FACTORS, HEADINGS, SHAPES, SIZES, Cell, Situation, Thing

MEMBER = "dataset.txt"  # within the official zip
CACHE_VERSION = 1
CACHED_FROM = 1 << 20  # bytes; a smaller file is read again as quickly
CHUNK = 1 << 16  # characters
MAX_SIDE = 256  # so that a damaged grid_size cannot exhaust the memory
THING_FIELDS = itemgetter("shape", "color", "size")

Arrays = dict[str, np.ndarray]


def read(path: Path) -> Splits:
    """The splits that are not empty, by their keys in the file."""
    arrays = _cached(path) if path.is_file() and path.stat().st_size >= CACHED_FROM else _gist(path)
    texts = [tuple(text.split(",")) for text in arrays["texts"].tobytes().decode().split("\n")]
    keys, splits = arrays["keys"].tolist(), Splits()
    for grid, (key, source, target) in zip(arrays["grids"], arrays["rows"], strict=True):
        splits.setdefault(keys[key], []).append(Example(texts[source], texts[target], grid=grid))
    return splits


def _cached(path: Path) -> Arrays:
    identity = (CACHE_VERSION, str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns)
    name = hashlib.sha256(repr(identity).encode()).hexdigest()
    return cached_arrays(f"gscan/{name}", lambda: _gist(path))


def _gist(path: Path) -> Arrays:
    """The grids, and for each the numbers of its split, its command and its actions."""
    keys: dict[str, int] = {}
    texts: dict[str, int] = {}
    grids, rows, sides, counts = bytearray(), list[int](), set[int](), Counter[str]()

    def add(key: str, entry: Any) -> None:
        counts[key] += 1
        pair, situation = _example(entry, f"{path}, example {counts[key]} of {key}")
        sides.add(situation.side)
        if len(sides) > 1:
            raise InputError(f"{path} has grids of size {min(sides)} and of size {max(sides)}.")
        grids.extend(situation.grid().tobytes())
        rows.append(keys.setdefault(key, len(keys)))
        rows.extend(texts.setdefault(text, len(texts)) for text in pair)

    _for_each_entry(path, add)
    if not rows:
        raise InputError(f"{path} has no examples. Is it a gSCAN file?")
    return {
        "keys": np.array(list(keys)),
        "texts": np.frombuffer("\n".join(texts).encode(), dtype=np.uint8),
        "grids": np.frombuffer(grids, dtype=np.uint8).reshape(-1, *sides, *sides, len(FACTORS)),
        "rows": np.array(rows, dtype=np.int32).reshape(-1, 3),
    }


def _for_each_entry(path: Path, add: Callable[[str, Any], None]) -> None:
    """Call `add` with each example's split and its JSON.

    A split is too large to hold, and ijson picks items out quickly only by a name known in
    advance. So it builds `examples` in a dict of ours, which is emptied whenever it reads on.
    """
    import ijson

    examples: dict[str, Any] = {}

    def empty(unfinished: str | None = None) -> None:
        for key, entries in examples.items():
            if not isinstance(entries, list):
                raise InputError(f"{path}: the split {key} is not a list of examples.")
            while len(entries) > (key == unfinished):
                add(key, entries.pop(0))

    def chunks() -> Iterator[bytes]:
        for chunk in tqdm(_utf8_chunks(path), f"Reading {path.name}", leave=False, delay=2):
            yield chunk
            empty(unfinished=next(reversed(examples), None))

    new_dict = chain([examples], iter(dict, None)).__next__
    try:
        list(ijson.items(ijson.from_iter(chunks()), "examples", new_dict, use_float=True))
    except ijson.JSONError as error:
        raise InputError(f"{path} is not valid JSON: {' '.join(str(error).split())}") from None
    empty()


def _utf8_chunks(path: Path) -> Iterator[bytes]:
    with unpacked(path, MEMBER if zipfile.is_zipfile(path) else None) as file:
        text = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), newline="")
        while chunk := text.read(CHUNK):
            yield chunk.encode()


def _example(entry: Any, place: str) -> tuple[list[str], Situation]:
    try:
        pair = [_tokens(entry[field]) for field in ("command", "target_commands")]
        return pair, read_situation(entry["situation"])
    except KeyError as error:
        raise InputError(f"{place} has no {error}.") from None
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"{place} is not in gSCAN's form: {str(error).rstrip('.')}.") from None


@lru_cache(1 << 16)  # commands and actions repeat
def _tokens(text: str) -> str:
    if not all(tokens := [" ".join(token.split()) for token in text.split(",")]):
        raise InputError(f"{text!r} has an empty token")
    if not all(map(str.isprintable, tokens)):
        raise InputError(f"{text!r} has a character that is not text")
    return ",".join(tokens)


def read_situation(entry: dict[str, Any]) -> Situation:
    """It takes none of the fields that give the target away, nor the order of the objects."""
    side, heading = int(entry["grid_size"]), int(entry["agent_direction"])
    if not 0 < side <= MAX_SIDE or heading not in range(len(HEADINGS)):
        raise InputError(f"grid_size is {side}, and agent_direction {heading}")

    def cell(position: dict[str, Any]) -> Cell:
        x, y = int(position["column"]), int(position["row"])
        if not (0 <= x < side and 0 <= y < side):
            raise InputError(f"row {y}, column {x} is off the grid")
        return x, y

    placed = entry["placed_objects"].values()
    things = {cell(each["position"]): _thing(*THING_FIELDS(each["object"])) for each in placed}
    if len(things) < len(placed):
        raise InputError("two objects share a cell")
    return Situation(side, cell(entry["agent_position"]), heading, things)


@lru_cache
def _thing(shape: str, colour: str, size: str) -> Thing:
    thing = Thing(shape, colour, int(size))
    for name, value, valid in zip(Thing._fields, thing, (SHAPES, COLOURS, SIZES), strict=True):
        if value not in valid:
            raise unknown(name, value, map(str, valid))
    return thing
