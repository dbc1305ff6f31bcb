"""Runs predictor.py in a browser, where JavaScript libraries stand in for two of its three."""

import json
import sys
from functools import cached_property, lru_cache
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from host import open_graph, open_tokenizer
from pyodide.ffi import to_js

DTYPES = {1: "float32", 7: "int64", 9: "bool"}  # by ONNX's numbers
TYPES = {name: number for number, name in DTYPES.items()}


class InferenceSession:
    def __init__(self, path: str, *options: Any, **more: Any) -> None:
        self.graph = open_graph(path)

    def get_inputs(self) -> list[SimpleNamespace]:
        return [SimpleNamespace(name=name) for name in self.graph.inputs]

    def run(self, outputs: None, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        arrays = [(TYPES[own.dtype.name], own.shape, own.tobytes()) for own in inputs.values()]
        found = self.graph.run(to_js(arrays)).to_py()
        return [np.frombuffer(data, DTYPES[kind]).reshape(shape) for kind, shape, data in found]


class Tokenizer:
    def __init__(self, saved: str) -> None:
        self.tokenizer = open_tokenizer(saved)
        self.limit = json.loads(saved)["truncation"]["max_length"]

    @classmethod
    def from_file(cls, path: str) -> "Tokenizer":
        return cls(Path(path).read_text(encoding="utf-8"))

    def token_to_id(self, token: str) -> int | None:
        return self.tokenizer.token_to_id(token)

    def ids(self, text: str, add_special_tokens: bool = False) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=add_special_tokens).ids.to_py()

    def encode(self, text: str) -> "Encoding":
        return Encoding(self, text)


class Encoding:
    def __init__(self, tokenizer: Tokenizer, text: str) -> None:
        self.tokenizer, self.text = tokenizer, text
        ids = tokenizer.ids(text, add_special_tokens=True)
        self.ids, self.overflowing = ids[: tokenizer.limit], ids[tokenizer.limit :]

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def offsets(self) -> list[tuple[int, int]]:
        """The library gives none. A piece ends where the longest start of the text with it does."""
        pieces, ends = self.tokenizer.ids(self.text), {0: 0}
        for end in range(1, len(self.text) + 1):
            if (start := self.tokenizer.ids(self.text[:end])) == pieces[: len(start)]:
                ends[len(start)] = end
        spans = []
        for before, after in pairwise(sorted(ends)):
            # A piece that ends no start, such as the mark before a word, is on the next letter.
            spans += [(ends[before], ends[before] + 1)] * (after - before - 1)
            spans.append((ends[before], ends[after]))
        lead = next(n for n in range(len(self) + 1) if self.ids[n : n + len(pieces)] == pieces)
        return [(0, 0)] * lead + spans + [(0, 0)] * (len(self) - lead - len(spans))


stand_ins: dict[str, Any] = {
    "onnxruntime": SimpleNamespace(
        InferenceSession=InferenceSession, SessionOptions=SimpleNamespace
    ),
    "tokenizers": SimpleNamespace(Tokenizer=Tokenizer),
}
sys.modules.update(stand_ins)
predict = import_module("predictor").Predictor(Path(__file__).parent)
predict.decode.best = lru_cache(1)(predict.decode.best)  # the record and its parts share a search


def answer(text: str) -> str:
    """The record as JSON, with what the page shows of its tree."""
    record = predict(text := text.encode(errors="replace").decode())
    if "error" not in record:
        best = predict.decode.best(text, predict.decode.value_list(()))
        gaps = pairwise([(0, 0), *best.request.offsets])
        record |= {
            "words": [(text[before:start], text[start:end]) for (_, before), (start, end) in gaps],
            "parts": [part._asdict() for part in best.parts()],
            "unused": best.unused,
        }
    return json.dumps(record)
