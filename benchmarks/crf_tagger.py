"""The classic baseline on SNIPS: a CRF that tags the words, after a model that names the intent.

It needs `pip install python-crfsuite`. Training has no randomness, so one run is all there is.
"""

import tempfile
import time
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from modeling_cgps_aux.data.examples import Example
from modeling_cgps_aux.models.programs import matches, parse
from modeling_cgps_aux.plugins import require
from modeling_cgps_aux.tasks import find_task, load_splits

WINDOW = 2  # words on either side
PENALTIES = {"c1": 0.05, "c2": 0.05, "max_iterations": 100}


def tagged(row: Example) -> tuple[str, list[str]]:
    """The intent, and a tag for each word. Slots are listed in the order of their words."""
    tree, words = parse(row.target_text).tree, row.source_text.split()
    tags, start = ["O"] * len(words), 0
    for slot in tree.children:
        value = slot.children[0].label.split()
        start = next(i for i in range(start, len(words)) if words[i : i + len(value)] == value)
        tags[start : start + len(value)] = [
            f"B-{slot.label}",
            *[f"I-{slot.label}"] * len(value[1:]),
        ]
        start += len(value)
    return tree.label, tags


def features(words: Sequence[str]) -> list[list[str]]:
    def own(word: str) -> list[str]:
        shape = f"{word.istitle()}{word.isupper()}{word.isdigit()}"
        return [word.lower(), f"^{word[:3].lower()}", f"{word[-3:].lower()}$", shape]

    padded = ["<edge>"] * WINDOW + [*words] + ["<edge>"] * WINDOW
    return [
        [f"{offset}:{name}" for offset in range(2 * WINDOW + 1) for name in own(padded[i + offset])]
        for i in range(len(words))
    ]


def fitted(rows: Sequence[tuple[list[list[str]], list[str]]], path: str) -> Any:
    crfsuite = require("pycrfsuite", "dev")
    trainer = crfsuite.Trainer(params=PENALTIES, verbose=False)
    for row in rows:
        trainer.append(*row)
    trainer.train(path)
    (tagger := crfsuite.Tagger()).open(path)
    return tagger


def crf_rows(data_dir: str | None) -> list[list[str]]:
    splits = load_splits(find_task("snips"), data_dir, {})
    rows = [(row.source_text.split(), *tagged(row)) for row in splits["train"]]
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        bags = [([[word.lower() for word in words]], [intent]) for words, intent, _ in rows]
        intents = fitted(bags, f"{folder}/intents")
        taggers = {
            name: fitted(
                [(features(w), t) for w, own, t in rows if own == name], f"{folder}/{name}"
            )
            for name in {intent for _, intent, _ in rows}
        }
        seconds = time.process_time() - started

        def answer(words: list[str]) -> str:
            (intent,) = intents.tag([[word.lower() for word in words]])
            slots: list[list[str]] = []
            for word, tag in zip(words, taggers[intent].tag(features(words)), strict=True):
                if tag[0] == "B" or (tag[0] == "I" and not (slots and slots[-1][0] == tag[2:])):
                    slots.append([tag[2:]])
                if tag != "O":
                    slots[-1].append(word)
            return f"( {intent} {' '.join(['( ' + ' '.join(slot) + ' )' for slot in slots])} )"

        hits = [matches(answer(r.source_text.split()), r.target_text) for r in splits["test"]]
    return [
        ["Model", "SNIPS, exact match", "Training"],
        ["A CRF for each intent", f"{100 * fmean(hits):.1f}", f"{seconds:.1f} s"],
    ]
