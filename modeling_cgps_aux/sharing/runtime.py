"""Runs an export, with no PyTorch. Each export carries this file and those that it imports.

Only the networks are ONNX graphs. Reading, searching, writing and checking are the code that the
pipeline runs, so the two give the same records.
"""

import json
import math
import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from ..models import prediction, processing
from ..models.anchor_answers import (
    BEAMS,
    Answer,
    Rows,
    ValueLists,
    find_answers,
    spelled,
    verdict_on,
)
from ..models.anchor_grammar import Grammar
from ..models.anchor_inputs import Reader
from ..models.anchor_search import Context, Weights
from ..models.anchor_values import ValueList
from ..models.checks import CommandError, CommandShapes, Verdict, judge, odds, words_by_id
from ..models.processing import END_ID, PAD_ID, OpenVocabulary, bytes_text, windows
from ..models.tree_search import Beliefs, Tally, TreeSearch
from ..models.tree_templates import TreeCounts
from ..models.validation import InputError

FORMAT_VERSION = 1
SUMMARY, TALLY = "export.json", "tally.npz"
TOKENIZER, ENCODER_TOKENIZER = "tokenizer.json", "encoder_tokenizer.json"


class Graph:
    """An ONNX file, as a function of arrays."""

    def __init__(self, path: Path, threads: int = 1) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or it reports to Microsoft unasked
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Folding would keep 8-bit weights in 32 bits, which doubles the memory.
        self.session = onnxruntime.InferenceSession(
            str(path), options, disabled_optimizers=["ConstantFolding"]
        )
        self.inputs = [given.name for given in self.session.get_inputs()]

    def __call__(self, *values: Any) -> list[np.ndarray]:
        return self.session.run(None, dict(zip(self.inputs, map(_array, values), strict=True)))


def _array(value: Any) -> np.ndarray:
    """In the types that the graphs take, whatever the platform's own are."""
    array = np.asarray(value)
    return array.astype({"i": np.int64, "f": np.float32, "b": bool}[array.dtype.kind], copy=False)


class Export:
    """The files of a folder."""

    def __init__(self, folder: Path, threads: int) -> None:
        if not (folder / SUMMARY).is_file():
            raise InputError(f"{folder} has no {SUMMARY}. Give a folder that `cgps export` wrote.")
        self.folder, self.threads = folder, threads
        self.summary = json.loads((folder / SUMMARY).read_text(encoding="utf-8"))
        if self.summary["format_version"] != FORMAT_VERSION or "config" not in self.summary:
            raise InputError(f"Another release wrote {folder}. Export its model again.")
        self.config: Any = SimpleNamespace(**self.summary["config"])

    def graph(self, name: str) -> Graph:
        return Graph(self.folder / f"{name}.onnx", self.threads)

    def tokenizer(self, name: str) -> Tokenizer:
        return Tokenizer.from_file(str(self.folder / name))


class Decoded(NamedTuple):
    steps: Sequence[Sequence[int]]  # an id and then its streams, from the start token to the end
    score: float
    verdict: Verdict


class GreedyDecoder:
    """For the paper's model and its kin."""

    def __init__(self, export: Export) -> None:
        self.summary, self.config = export.summary, export.config
        self.step, self.words = export.graph("model"), words_by_id(export.config)

    def __call__(self, ids: list[int]) -> Decoded:
        frames, score = [self.summary["start_frame"]], 0.0
        while len(frames) <= self.summary["max_steps"] and frames[-1][0] != END_ID:
            (frame,), (log_prob,) = self.step([ids], [frames])
            frames.append(frame.tolist())
            score += float(log_prob)
        words = [self.words[index] for index in ids if index in self.words] if self.words else []
        reasons = CommandShapes(self.config.command_shapes).reasons(words) if words else []
        verdict = judge(self.config.calibration, odds(math.exp(score)), reasons)
        return Decoded(frames, score, verdict)


class TreeDecoder:
    def __init__(self, export: Export) -> None:
        self.config = config = export.config
        config.network_share = export.summary["network_share"]
        self.vocabulary, self.counts = OpenVocabulary(config.vocabulary), TreeCounts(config)
        tally = Tally(self.counts, **np.load(export.folder / TALLY)) if config.cues else None
        limit, beams = export.summary["max_steps"], export.summary["num_beams"]
        self.search = TreeSearch(self.counts, tally, limit, beams)
        self.beliefs = export.graph("beliefs")
        if config.pretrained:
            self.encoder = export.graph("encoder")
            self.tokenizer = export.tokenizer(ENCODER_TOKENIZER)

    def __call__(self, ids: list[int]) -> Decoded:
        words = self.vocabulary.words(ids)
        vectors = self._vectors(words) if self.config.pretrained else np.zeros((len(words), 0))
        beliefs = Beliefs(*self.beliefs(*self.counts.features([words]), vectors[None]))
        ((best, *_),) = self.search.parse([words], beliefs)
        steps = best.steps(self.vocabulary)
        return Decoded(steps, best.score, best.verdict(self.config.calibration))

    def _vectors(self, words: Sequence[str]) -> np.ndarray:
        """The mean of each word's pieces."""
        ids, owners = zip(*windows(self.tokenizer, words), strict=True)
        pieces = np.concatenate([self.encoder([window])[0][0] for window in ids])
        pooling = np.arange(1, len(words) + 1)[:, None] == np.concatenate(owners)
        return pooling @ pieces / pooling.sum(1, keepdims=True).clip(1)


class AnchorDecoder:
    def __init__(self, export: Export) -> None:
        self.config = config = export.config
        self.grammar = Grammar(config.grammar)
        tokenizer = export.tokenizer(ENCODER_TOKENIZER) if config.pretrained else None
        self.reader = Reader(self.grammar, tokenizer)
        self.words, self.steps, self.values = map(export.graph, ("words", "steps", "values"))
        self.value_list = ValueLists(self.grammar, config.value_list)

    def __call__(self, ids: list[int], values: Rows = ()) -> Decoded:
        listed = self.value_list(values)
        best = self.best(bytes_text(ids), listed)
        known = (listed, self.config.request_shapes, self.config.calibration)
        steps = list(zip(*spelled(best, self.grammar), strict=True))
        score = best.log_probability if best else -math.inf
        return Decoded(steps, score, verdict_on(best, self.grammar, *known))

    def best(self, text: str, listed: ValueList) -> Answer | None:
        try:
            request = self.reader.request(text)
        except InputError as error:
            raise CommandError(0, str(error)) from None
        phrases = self.reader.phrases(request, listed)
        scorer = _Scorer(self, self.reader.inputs(request, phrases))
        options = (Weights.of(self.config), BEAMS, self.config.unordered)
        return next(iter(find_answers(self.grammar, scorer, request, phrases, *options)), None)


class _Scorer:
    """An anchor model's graphs, as the search asks them about one request."""

    def __init__(self, graphs: AnchorDecoder, inputs: Iterable[np.ndarray]) -> None:
        self.graphs, self.grammar = graphs, graphs.grammar
        *self.words, used, tags = graphs.words(*(part[None] for part in inputs))
        self.used, self.tags = used[0].astype(float), tags[0].astype(float)

    def steps(self, contexts: Sequence[Context]) -> list[np.ndarray]:
        allowed = self.grammar.allowed_children[[context.parent for context in contexts]]
        return [part.astype(float) for part in self.graphs.steps(*self.words, contexts, allowed)]

    def values(self, context: Context, slot: int) -> list[np.ndarray]:
        asked = [context], [slot], self.grammar.allowed_values[[slot]]
        return [part[0].astype(float) for part in self.graphs.values(*self.words, *asked)]


DECODERS = {"cgps": GreedyDecoder, "cgps_tree": TreeDecoder, "cgps_anchor": AnchorDecoder}


class StoredTokenizer:
    """What a `Processor` asks of a Transformers tokenizer."""

    eos_token_id, all_special_ids = END_ID, range(PAD_ID, END_ID + 1)

    def __init__(self, export: Export) -> None:
        self.export = export

    @cached_property
    def backend_tokenizer(self) -> Tokenizer:
        return self.export.tokenizer(TOKENIZER)

    def __len__(self) -> int:
        return self.backend_tokenizer.get_vocab_size()

    def get_vocab(self) -> dict[str, int]:
        return self.backend_tokenizer.get_vocab()

    def convert_ids_to_tokens(self, ids: Iterable[int]) -> list[str]:
        return [self.backend_tokenizer.id_to_token(index) or "" for index in ids]

    def convert_tokens_to_string(self, tokens: list[str]) -> str:
        decoder = self.backend_tokenizer.decoder
        return decoder.decode(tokens) if decoder else " ".join(tokens)


class Predictor(prediction.Predictor):
    """`Predictor(folder)(request)` gives the record that the pipeline would."""

    def __init__(self, folder: str | Path, threads: int = 1) -> None:
        export = Export(Path(folder).expanduser(), threads)
        summary, config = export.summary, export.config
        self.model = SimpleNamespace(config=config, generation_config=SimpleNamespace(num_beams=1))
        self.processor = getattr(processing, summary["processor"])(StoredTokenizer(export), config)
        self.writer = prediction.Writer(**summary["writer"]) if summary["writer"] else None
        self.decode: Any = DECODERS[config.model_type](export)
        self.max_steps, self.reads_grid = summary["max_steps"], False

    def __call__(
        self, request: str, values: Rows = (), min_confidence: float | None = None
    ) -> dict[str, Any]:
        """A request that cannot be read gives a record with an `error`.

        `values` are rows of slot, phrase and value, for an anchor model.
        """
        if not isinstance(request, str):
            raise InputError(f"A request must be text, not {type(request).__name__}.")
        if values and not hasattr(self.decode, "value_list"):
            raise InputError("Only an anchor model takes values.")
        options: dict[str, Any] = {"values": values} if values else {}
        (found,) = self.stream([request], min_confidence=min_confidence, **options)
        return found.to_record()

    def _answer(
        self, rows: list[prediction.Row], follow: prediction.Followed, options: dict[str, Any]
    ) -> None:
        for row in rows:  # the graphs take one at a time
            super()._answer([row], follow, options)

    def _generate(
        self, rows: list[prediction.Row], follow: prediction.Followed, options: dict[str, Any]
    ) -> prediction.Output:
        steps, score, verdict = self.decode(rows[0].ids, **options)
        ids, *streams = map(list, zip(*steps[: 1 + self.max_steps], strict=True))
        aux = zip(self.processor.values, streams, strict=True)
        return {
            "sequences": [ids],
            "aux_sequences": {name: [values] for name, values in aux},
            "sequences_scores": [score],
            **{name: [value] for name, value in verdict._asdict().items()},
        }
