"""Requests that people wrote, with s-expressions as targets: PIZZA's orders, and SNIPS."""

import json
import random
import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from ..data.examples import Example, Splits
from ..data.text import read_text
from ..models.validation import InputError
from .downloads import GITHUB, ConvertedFile, OfficialFile
from .task import Task

PIZZA = (
    f"{GITHUB}/amazon-science/pizza-semantic-parsing-dataset/"
    "814d6d0f0e26e9ba5c45be281fd432dc4d069b05"
)
SNIPS = (
    f"{GITHUB}/sonos/nlu-benchmark/b86ac7f1577868c42158d0dec77db50956046696/"
    "2017-06-custom-intent-engines"
)
PIZZA_CREDIT = (
    "[PIZZA](https://github.com/amazon-science/pizza-semantic-parsing-dataset), by Arkoudas et "
    "al. (2022), under CC BY-NC 4.0, which allows no commercial use."
)
SNIPS_CREDIT = "[SNIPS](https://github.com/sonos/nlu-benchmark), by Coucke et al. (2018), is CC0."
# All of PIZZA's catalogues but that of volumes, whose values have several parts.
CATALOGUES = ("container", "drinks", "number", "quant_qualifier", "size", "style", "topping")
INTENTS = (
    "AddToPlaylist",
    "BookRestaurant",
    "GetWeather",
    "PlayMusic",
    "RateBook",
    "SearchCreativeWork",
    "SearchScreeningEvent",
)
ROWS_PER_INTENT = 70  # as in the benchmark's own setting of few examples


def _tsv(rows: Iterable[Sequence[str]]) -> bytes:
    return "".join("\t".join(" ".join(c.split()) for c in row) + "\n" for row in rows).encode()


def _pizza_pairs(part: str, content: bytes) -> bytes:
    rows = map(json.loads, content.splitlines())
    return _tsv((row[f"{part}.SRC"], row[f"{part}.EXR"].replace("(", "( ")) for row in rows)


def _pizza_values(*catalogues: bytes) -> bytes:
    """Their lines read `phrase<tab>slot(VALUE)`."""
    entries = re.findall(r"(.+)\t(\w+)\((.+)\)", b"\n".join(catalogues).decode())
    rows = [(slot.upper(), phrase, value) for phrase, slot, value in entries]
    return _tsv([("slot", "phrase", "value"), *rows])


def _snips_text(text: str) -> str:
    """With no round brackets, which targets need for themselves, and a word's last mark apart."""
    return re.sub(r"([?!.,])(?!\S)", r" \1", re.sub("[()]", " ", text))


def _decoded(content: bytes) -> str:
    """PlayMusic's full set is not valid UTF-8. It is read as Latin-1, which garbles 24 rows."""
    try:
        return content.decode()
    except UnicodeDecodeError:
        return content.decode("latin-1")


def _snips_pairs(size: int | None, *contents: bytes) -> bytes:
    pairs = []
    for intent, content in zip(INTENTS, contents, strict=True):
        rows = [row["data"] for row in json.loads(_decoded(content))[intent]]
        for chunks in random.Random(0).sample(rows, size) if size else rows:
            request = _snips_text(" ".join(chunk["text"] for chunk in chunks))
            slots = [f"( {c['entity']} {_snips_text(c['text'])} )" for c in chunks if "entity" in c]
            pairs.append((request, f"( {intent} {' '.join(slots)} )"))
    return _tsv(pairs)


def _pizza_file(name: str, part: str) -> ConvertedFile:
    file = f"PIZZA_{part}.json"
    original = OfficialFile(f"real/pizza/original/{file}", f"{PIZZA}/data/{file}")
    return ConvertedFile(f"real/pizza/{name}.tsv", [original], partial(_pizza_pairs, part))


def _snips_file(name: str, pattern: str, size: int | None = None) -> ConvertedFile:
    files = {intent: pattern.format(intent) for intent in INTENTS}
    originals = [
        OfficialFile(f"real/snips/original/{file}", f"{SNIPS}/{intent}/{file}")
        for intent, file in files.items()
    ]
    return ConvertedFile(f"real/snips/{name}.tsv", originals, partial(_snips_pairs, size))


def _read(path: Path) -> list[Example]:
    """A quotation mark is a part of its request, so this is not read as a spreadsheet's TSV."""
    rows = [line.split("\t") for line in read_text(path).splitlines() if line.strip()]
    if stray := [row for row in rows if len(row) != 2]:
        raise InputError(f"{path}: expected a request, a tab and a target at {stray[0][0]!r}.")
    return [Example(request.split(), target.split()).checked() for request, target in rows]


def _load(train: ConvertedFile, test: ConvertedFile, data_dir: Path | None) -> Splits:
    return {"train": _read(train.locate(data_dir)), "test": _read(test.locate(data_dir))}


def _snips_task(train: ConvertedFile) -> Task:
    test = _snips_file("test", "validate_{}.json")
    return Task(
        partial(_load, train, test),
        credit=SNIPS_CREDIT,
        is_plain_text=True,
        is_written_by_people=True,
    )


PIZZA_VALUES = ConvertedFile(
    "real/pizza/values.tsv",
    [
        OfficialFile(f"real/pizza/original/{name}.txt", f"{PIZZA}/utils/catalogs/{name}.txt")
        for name in CATALOGUES
    ],
    _pizza_values,
)
TASKS = {
    # PIZZA's own training set is generated. People wrote its dev set, so that is trained on.
    "pizza": Task(
        partial(_load, _pizza_file("train", "dev"), _pizza_file("test", "test")),
        credit=PIZZA_CREDIT,
        is_plain_text=True,
        is_written_by_people=True,
        unordered=True,
        values=PIZZA_VALUES.locate,
    ),
    "snips": _snips_task(_snips_file("train", "train_{}.json", ROWS_PER_INTENT)),
    "snips/full": _snips_task(_snips_file("train_full", "train_{}_full.json")),
}
