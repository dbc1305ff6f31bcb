"""Damage good input at random, and report any error from our parsers that is not an InputError.

Usage: python tests/fuzz.py SECONDS [SEED]
"""

import gzip
import io
import json
import logging
import random
import re
import sys
import tempfile
import time
import traceback
import zipfile
from collections import Counter
from itertools import cycle
from pathlib import Path

from file_forms import FORMS, lines, zipped
from support import SHIPPED
from test_gscan_data import as_file

from modeling_cgps_aux import InputError
from modeling_cgps_aux.data.files import read_cases, read_commands, read_pairs
from modeling_cgps_aux.data.text import BLANK, read_json_rows, read_text
from modeling_cgps_aux.models.prediction import Predictor
from modeling_cgps_aux.runs.grounded import _json_command
from modeling_cgps_aux.runs.loading import load_checkpoint
from modeling_cgps_aux.runs.record import RunRecord
from modeling_cgps_aux.runs.settings import FOLDER, load_preset
from modeling_cgps_aux.runs.sweep import Sweep
from modeling_cgps_aux.tasks import gscan
from modeling_cgps_aux.tasks.babyai import read_held_out
from modeling_cgps_aux.tasks.scan import parse

PIECES = [
    *(mark.encode() for mark in "\"',;:|\t\r\n[]{}\\ -*&!#0\0é"),
    *(b"null", b"true", b"-1", b"1e999", b"NaN", b"9" * 30, b"[]", b"{}", b'""', b"\xff"),
    *(b"\\ud800", b"\xef\xbb\xbf", b"[" * 3000, b"9" * 5000, b"2020-13-45", b""),
]
SWEEP = """settings: {preset: plain, task: babyai/goto_local}
seeds: [0]
score: test_exact_match
columns: [{name: a, settings: {max_steps: 2}}]
rows: [{name: b}, {name: c, published: {a: 1}}]
"""


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        if rng.random() < 0.5:  # a whole word or number, which leaves the syntax around it intact
            span = rng.choice([*re.finditer(rb'"[^"\n]*"|[\w.-]+', data), None])
            start, end = span.span() if span else (at, at)
        else:
            start, end = at, at + rng.randint(0, 9)
        data = data[:start] + rng.choice(PIECES) + data[end:]
    return bytes(data)


def damaged_within(data, rng):
    """A zip with one damaged member, and with checksums that fit."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    files = {name: archive.read(name) for name in archive.namelist()}
    name = rng.choice([*files, *(name for name in files if "sheets/" in name)])
    return zipped(files | {name: damaged(files[name], rng)})


def targets():
    """Each is a file's name, its good content, and the parser that takes its path."""
    (row,) = gscan.load(None, 1, 1, 0)["test"]
    walker = Predictor(*load_checkpoint(SHIPPED / "gscan"))
    line = json.dumps({"command": " ".join(row.source), "grid": [[[0, 0, 0, 1], [1, 1, 2, 0]]]})

    def grounded_rows(path):
        return [
            walker.read(_json_command(each))
            for each in read_json_rows(path).values()
            if each is not BLANK
        ]

    def parallel(path):
        path.with_suffix(".tgt").write_text(lines("{1}"))
        return read_pairs(path)

    texts = [
        ("train.src", lines("{0}"), parallel),
        *(
            (name, text, read)
            for name, text in FORMS.items()
            for read in (read_pairs, read_commands)
        ),
        ("dataset.txt", json.dumps(json.loads(as_file({"test": [row]}))), gscan.read),
        ("rows.jsonl", line, grounded_rows),
        ("cogs.tsv", "A cat ran .\trun ( x _ 1 )\tcase\n", read_cases),
        (
            "scan.txt",
            "jump around left twice and walk",
            lambda path: parse(read_text(path).split()),
        ),
        ("held_out.txt", "red ball, blue_key", lambda path: read_held_out([read_text(path)])),
        ("preset.yaml", (FOLDER / "walker.yaml").read_text(), lambda path: load_preset(str(path))),
        ("sweep.yaml", SWEEP, Sweep.load),
        ("run.json", (SHIPPED / "fast-length/run.json").read_text(), RunRecord.load),
    ]
    return [
        (name, text.encode() if isinstance(text, str) else text, read) for name, text, read in texts
    ]


def fuzz(seconds, seed):
    rng, counts, faults = random.Random(seed), Counter(), set()
    cases, end = cycle(targets()), time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as folder:
        while time.monotonic() < end:
            name, good, read = next(cases)
            is_within = good.startswith(b"PK") and rng.random() < 0.7
            data = (damaged_within if is_within else damaged)(good, rng)
            if rng.random() < 0.05:
                data = rng.choice([gzip.compress(data), damaged(gzip.compress(good), rng)])
            (path := Path(folder, name)).write_bytes(data)
            try:
                read(path)
                counts["read"] += 1
            except InputError:
                counts["refused"] += 1
            except Exception as error:
                ours = [
                    f for f in traceback.extract_tb(error.__traceback__) if "cgps_aux" in f.filename
                ]
                place = (
                    f"{type(error).__name__} at {Path(ours[-1].filename).name}:{ours[-1].lineno}"
                )
                if place not in faults:
                    faults.add(place)
                    print(f"{place}, from {name}: {str(error)[:100]}\n  {data[:200]}")
    print(f"{counts['read']:,} read, {counts['refused']:,} refused, {len(faults)} kinds of fault")
    return bool(faults)


if __name__ == "__main__":
    logging.disable()
    sys.exit(fuzz(float(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0))
