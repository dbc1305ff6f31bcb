"""The units of data: a command with its target and streams, and a mission with its grid."""

import hashlib
import json
import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import length_hint
from typing import Any, TypeVar

import numpy as np
from tqdm.auto import tqdm

from ..models.prediction import Command, Grounded
from ..models.processing import MAX_COMMAND_WORDS
from ..models.shared import DIRECTIONS, Value
from ..models.validation import InputError
from .tables import is_nested, json_cell

AUX_PREFIX = "aux_"
MAX_TARGET_TOKENS = 2048
LARGE_SPLIT = 30_000
SIDES = ("source", "target")
TOKENS_PREFIX = "tokens_of_"  # a column that gives a side's tokens, where spaces do not show them

APOSTROPHES = re.compile("[\u2018\u2019\u201b\u02bc\u00b4\u2032`]")
FINAL_MARKS = " .!?。\u061f\u06d4\u0964"  # also those of Chinese, Arabic, Urdu and Hindi
# A word, a mark, or one character of the scripts that put no space between words.
REQUEST_PART = re.compile(r"\d+|[^\W\d\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]+|\S")

T = TypeVar("T")
Pair = tuple[tuple[str, ...], tuple[str, ...]]


class Text(list[str]):
    """Tokens, with the text that they were written as."""

    def __init__(self, split: Iterable[str] = (), written: str = "") -> None:
        super().__init__(tokens(split))
        self.written = written


class Words(Text):
    """A text that has been split as a model reads it. It is not split again."""


@dataclass(frozen=True)
class Example:
    """`aux` maps a stream's name to one value per target token, outermost stream first.

    `case` names the kind of example, where a split is also scored by kind. `grid` holds the ids
    (W, H, factors) of the cells in which a grounded command is carried out. `place` says where a
    user's row was read, as in "pairs.csv, line 7".
    """

    source: Sequence[str]
    target: Sequence[str]
    aux: Mapping[str, Sequence[Value]] = field(default_factory=dict)
    case: str | None = None
    grid: np.ndarray | None = field(default=None, compare=False, repr=False)
    place: str = field(default="", compare=False, repr=False)

    def __post_init__(self) -> None:
        for name, values in self.aux.items():
            if len(values) != len(self.target):
                raise InputError(
                    f"Stream {name!r} has {len(values)} values, but {' '.join(self.source)!r} has "
                    f"{len(self.target)} target tokens."
                )

    @classmethod
    def from_row(cls, row: Mapping[str, Any], place: str = "") -> "Example":
        """Read `source`, `target` (strings or lists of tokens), `aux_NAME`, `case` and `grid`."""
        if missing := [name for name in SIDES if row.get(name) is None]:
            raise InputError(f"A row has no {missing[0]!r}; its columns are {', '.join(row)}.")
        aux = {
            column.removeprefix(AUX_PREFIX): values
            for column, values in row.items()
            if column.startswith(AUX_PREFIX) and values is not None
        }
        grid = None if row.get("grid") is None else np.asarray(row["grid"])
        source, target = (as_tokens(row[side], row.get(TOKENS_PREFIX + side)) for side in SIDES)
        return cls(source, target, aux, row.get("case"), grid, place)

    def checked(self) -> "Example":
        """This example, if neither side is empty or past its limit."""
        sides = {
            "command": (self.source, MAX_COMMAND_WORDS),
            "target": (self.target, MAX_TARGET_TOKENS),
        }
        for side, (words, limit) in sides.items():
            if not words:
                raise InputError(f"The {side} is empty.")
            if len(words) > limit:
                raise InputError(f"The {side} has {len(words):,} words; the limit is {limit:,}.")
        return self

    @property
    def pair(self) -> Pair:
        return tuple(self.source), tuple(self.target)

    @property
    def source_text(self) -> str:
        """The command as it was written."""
        return getattr(self.source, "written", "") or " ".join(self.source)

    @property
    def target_text(self) -> str:
        """The target as it was written, which is what a program is read from."""
        return getattr(self.target, "written", "") or " ".join(self.target)

    @property
    def key(self) -> tuple:
        """Equal for two copies of an example, whatever their streams."""
        return self.pair, None if self.grid is None else self.grid.astype("<i2").tobytes()

    @property
    def input(self) -> Command:
        """All that a model may see."""
        if self.grid is not None:
            return Grounded(self.source, self.grid)
        return self.source_text if isinstance(self.source, Words) else self.source

    def to_row(self) -> dict[str, Any]:
        aux = {AUX_PREFIX + name: list(values) for name, values in self.aux.items()}
        case = {} if self.case is None else {"case": self.case}
        grid = {} if self.grid is None else {"grid": self.grid.tolist()}
        return {"source": list(self.source), "target": list(self.target), **aux, **case, **grid}

    def to_written_row(self) -> dict[str, Any]:
        """With both sides as they were written, and their tokens where spaces do not show them."""
        row = self.to_row()
        for side, text in zip(SIDES, (self.source_text, self.target_text), strict=True):
            if text.split() != row[side]:
                row[TOKENS_PREFIX + side] = row[side]
            row[side] = text
        return row


Rows = Iterable[Example | Mapping[str, Any]]
Splits = dict[str, list[Example]]  # "train", and any held-out ones: "validation", "test", ...


def score_prefix(split: str) -> str:
    """What a split's scores start with, as in Transformers."""
    return "eval" if split == "validation" else split


def tokens(text: str | Iterable[str]) -> list[str]:
    """Equal tokens are one object, as copies of a few words would be most of a table's memory."""
    items = text.split() if isinstance(text, str) else text
    return [sys.intern(item) if type(item) is str else item for item in items]


def as_tokens(side: Any, split: Sequence[str] | None = None) -> list[str]:
    """A side's tokens, by default its words. They keep its text if joining them would not."""
    side = json_cell(side) if is_nested(side) else side
    written = side.strip() if isinstance(side, str) else getattr(side, "written", "")
    written = written or (" ".join(side) if split else "")
    found = tokens(split or side)
    if split and _letters(written) != _letters("".join(found)):
        raise InputError(f"Its tokens are not those of {written[:60]!r}. Mend or delete them.")
    return Text(found, written) if written and written != " ".join(found) else found


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFD", text.upper().casefold())))


def request_key(text: str) -> str:
    """Equal for requests that models read alike.

    They may differ in letter case, a final mark, spacing, kinds of apostrophe and Unicode form.
    """
    plain = unicodedata.normalize("NFKC", APOSTROPHES.sub("'", text)).casefold()
    spaced = " ".join(REQUEST_PART.findall(plain))
    return spaced.rstrip(FINAL_MARKS) or spaced


def as_examples(rows: Rows) -> list[Example]:
    """Examples from a `datasets.Dataset`, a DataFrame, a list of dicts, or examples."""
    return [row if isinstance(row, Example) else Example.from_row(row) for row in rows_of(rows)]


def rows_of(table: Any) -> Iterable[Any]:
    """The plain rows of a table of pandas, Polars, Arrow or `datasets`."""
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        if table.columns.has_duplicates:
            raise InputError("Two of the DataFrame's columns have the same name.")
        plain = table.astype(object).where(table.notna(), None).to_dict("records")
        rows = [{k: v.tolist() if hasattr(v, "tolist") else v for k, v in r.items()} for r in plain]
        is_unnamed = list(table.columns) == list(range(table.shape[1]))
        return [list(row.values()) for row in rows] if is_unnamed else rows
    table = table.to_arrow() if hasattr(table, "to_arrow") else table
    if hasattr(table, "to_pylist"):
        if b"huggingface" not in (table.schema.metadata or {}):
            return ({k: _decoded(v, None) for k, v in row.items()} for row in table.to_pylist())
        from datasets import Dataset  # it knows what its own notes on a column stand for

        table = Dataset(table, fingerprint="rows")
    # A dataset's column has features too, and is read as a list.
    if not (hasattr(table, "with_format") and (features := getattr(table, "features", None))):
        return table
    is_transformed = getattr(table, "format", {}).get("type") == "custom"
    rows = table if is_transformed else table.with_format(None)
    return ({k: _decoded(v, features.get(k)) for k, v in row.items()} for row in rows)


def _decoded(value: Any, feature: Any) -> Any:
    """A class by its name, and an object without the nulls that give all rows the same fields."""
    if hasattr(feature, "int2str") and value is not None:
        return feature.int2str(value) if value >= 0 else None
    if isinstance(value, dict) and isinstance(members := feature or {}, dict):
        return {k: _decoded(v, members.get(k)) for k, v in value.items() if v is not None}
    each = getattr(feature, "feature", None)
    if isinstance(value, list) and (is_nested(value) or hasattr(each, "int2str")):
        return [_decoded(item, each or feature) for item in value]
    return value


def with_progress(examples: Iterable[T], title: str) -> Iterable[T]:
    """A bar for a pass over a split, if it is so large that the pass takes many seconds."""
    is_large = length_hint(examples) >= LARGE_SPLIT
    return tqdm(examples, title, leave=False, mininterval=1) if is_large else examples


def distinct(examples: Iterable[Example]) -> list[Example]:
    """Each pair's copy with the most streams, in the order in which the pairs first occur."""
    kept: dict[tuple, Example] = {}
    for example in examples:
        if len(example.aux) > len(kept.setdefault(key := example.key, example).aux):
            kept[key] = example
    return list(kept.values())


def fingerprint(examples: Iterable[Example]) -> str:
    """A SHA-256 of the examples, their streams and their order."""
    digest = hashlib.sha256()
    for example in with_progress(examples, "Hashing"):
        digest.update(json.dumps(example.to_row()).encode())
    return digest.hexdigest()


@dataclass(frozen=True)
class Scenes:
    """N scenes, as columns. A pose is x, y and a heading from 0 to 3: +x, +y, -x, -y.

    Attributes:
        grids: Each cell's ids, (N, W, H, channels).
        goals: The cells that the mission names, (N, W, H). Training from demonstrations needs none.
        poses: The player in `grids`, (N, 3).
        end_grids, end_poses: The last frame of a demonstration that starts in each scene.
        seeds: What resets an environment to each scene, (N,).
    """

    missions: Sequence[str]
    grids: np.ndarray
    goals: np.ndarray | None = None
    poses: np.ndarray | None = None
    end_grids: np.ndarray | None = None
    end_poses: np.ndarray | None = None
    seeds: np.ndarray | None = None

    def __post_init__(self) -> None:
        count, grid = len(self), np.shape(self.grids)[1:]
        if len(grid) != 3:
            raise InputError("grids must have the shape (scenes, width, height, channels).")
        shapes = {"grids": grid, "goals": grid[:2], "end_grids": grid, "seeds": ()}
        for name, column in self.arrays.items():
            if np.shape(column) != (wanted := (count, *shapes.get(name, (3,)))):
                raise InputError(f"{name} has shape {np.shape(column)}, and must have {wanted}.")
            object.__setattr__(self, name, np.asarray(column, bool if name == "goals" else None))

    def __len__(self) -> int:
        return len(self.missions)

    @property
    def arrays(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k != "missions" and v is not None}

    def column(self, name: str) -> np.ndarray:
        if name not in self.arrays:
            raise InputError(f"This needs scenes with {name}, and these have none.")
        return self.arrays[name]

    def select(self, rows: Sequence[int]) -> "Scenes":
        columns = {name: column[list(rows)] for name, column in self.arrays.items()}
        return Scenes([self.missions[row] for row in rows], **columns)

    @classmethod
    def join(cls, parts: Sequence["Scenes"]) -> "Scenes":
        columns = {k: np.concatenate([part.column(k) for part in parts]) for k in parts[0].arrays}
        return cls([mission for part in parts for mission in part.missions], **columns)

    def endings(self) -> "Scenes":
        """The last frames, with the cells like the one faced as goals: a check with no label."""
        grids, poses = self.column("end_grids"), self.column("end_poses")
        faced = poses[:, :2] + np.array(DIRECTIONS)[poses[:, 2]]
        x, y = faced.clip(0, np.array(grids.shape[1:3]) - 1).T
        kinds = grids[np.arange(len(self)), x, y]
        return Scenes(self.missions, grids, (grids == kinds[:, None, None]).all(-1))

    def fingerprint(self) -> str:
        digest = hashlib.sha256(json.dumps([list(self.missions), list(self.arrays)]).encode())
        for column in self.arrays.values():
            digest.update(column.astype("<i4").tobytes())
        return digest.hexdigest()
