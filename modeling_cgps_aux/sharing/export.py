"""An export: a folder that answers as its model does, with no PyTorch."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from ..data.paths import staged, write_json
from ..evaluation.scores import predict
from ..models.anchor_values import Request
from ..models.configuration_cgps import CGPSConfig
from ..models.processing import ACTION, POINTER, WordProcessor
from ..models.programs import matches
from ..models.shared import resolve_options
from ..models.validation import InputError
from ..plugins import require
from ..runs.publishing import PACKAGE
from ..runs.saved import SavedModel
from ..runs.training_pairs import splits_of_run
from . import graphs
from .runtime import DECODERS, ENCODER_TOKENIZER, FORMAT_VERSION, SUMMARY, TALLY, TOKENIZER
from .runtime import Predictor as ExportedPredictor

logger = logging.getLogger(__name__)

CGPS_DECODERS = ("transformer", "chain")
CODE = "cgps_code"  # the folder that predictor.py imports from
MODULES = [  # runtime.py, and all that it imports
    "sharing/runtime.py",
    *(f"models/anchor_{name}.py" for name in ("answers", "grammar", "inputs", "search", "values")),
    *(f"models/tree_{name}.py" for name in ("search", "templates")),
    *(f"models/{n}.py" for n in ("checks", "prediction", "processing", "programs", "validation")),
]
GRAPHS = ("model", "beliefs", "encoder", "words", "steps", "values")
OPTIONAL_FILES = [TALLY, ENCODER_TOKENIZER, *(f"{name}.onnx" for name in GRAPHS)]
MAX_GRAPH_BYTES = 2**31  # what one ONNX file can hold

MEASURED_ROWS, MEASURED_AT_ONCE = 300, 32
SAME_CONFIDENCE = 0.05  # an answer has changed if its confidence moves by more
MAX_LOST, MAX_CHANGED = 0.01, 0.02  # as shares, for 8 bits to be kept


def require_onnx() -> Any:
    """onnxruntime, if the exporter is installed too."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # its builds report to Microsoft unasked
    require("onnxscript", extra="onnx")
    return require("onnxruntime", extra="onnx")


def exportable(saved: SavedModel) -> SavedModel:
    """The same model, if it can be exported here."""
    config = saved.model.config
    is_cgps = config.model_type == CGPSConfig.model_type
    if config.model_type not in DECODERS:
        reason = f"is a {config.model_type} model"
    elif is_cgps and config.decoder_type not in CGPS_DECODERS:
        reason = f"has the {config.decoder_type} decoder"
    elif is_cgps and (
        config.pretrained_words or not isinstance(saved.predictor.processor, WordProcessor)
    ):
        reason = "has an open vocabulary"
    elif 4 * saved.model.num_parameters() >= MAX_GRAPH_BYTES:
        raise InputError(f"{saved.name} has over 2 GB of weights, which an ONNX file cannot hold.")
    else:
        require_onnx()
        return saved
    raise InputError(
        f"{saved.name} {reason}, which cannot be exported. Models of the anchor and tree presets "
        "can, and those of paper, baseline and fast with one id for each word."
    )


def write_export(
    saved: SavedModel, folder: Path, bits: int | None = None, data_dir: str | None = None
) -> None:
    """With no `bits`, large weights get 8 unless that is found to cost answers."""
    model = saved.model.float().eval()
    options = resolve_options(model.config, model.generation_config, None, {})
    config = {k: v for k, v in model.config.to_dict().items() if not k.startswith("_")}
    summary = {
        "format_version": FORMAT_VERSION,
        "max_steps": options.max_new_tokens,
        "num_beams": options.num_beams,
        "processor": type(saved.predictor.processor).__name__,
        "writer": saved.tokenizer.init_kwargs.get("writer"),
    }
    summary |= WRITERS[model.config.model_type](saved, folder)
    write_json(folder / SUMMARY, summary | {"config": config})
    saved.tokenizer.backend_tokenizer.save(str(folder / TOKENIZER))
    shutil.copyfile(PACKAGE / "sharing/templates/predictor.py", folder / "predictor.py")
    for name in MODULES:
        (folder / CODE / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(PACKAGE / name, folder / CODE / name)
    if bits != 32 and model.config.model_type != CGPSConfig.model_type:  # those are small
        _round_weights(saved, folder, bits is None, data_dir)


# What each kind of model adds. A writer returns its part of the summary.


def _write_cgps(saved: SavedModel, folder: Path) -> dict[str, Any]:
    model, config, spellings = saved.model, saved.model.config, saved.predictor.processor.spellings
    options = resolve_options(config, model.generation_config, None, {})
    if options.num_beams > 1 or options.warpers is not None or options.min_new_tokens:
        logger.warning("The export decodes greedily, unlike the model's generation_config.json.")
    _write_graphs(folder, model=graphs.NextFrame(model, options.max_new_tokens))
    tokens = [spellings[index] for index in range(config.stream_sizes[ACTION])]
    streams = [
        {"name": name, "kind": POINTER}
        if name in config.pointer_streams
        else {"name": name, "values": values}
        for name, values in ({ACTION: tokens} | config.stream_values).items()
    ]
    decoder = model.decoder
    return {"start_frame": decoder.blank_frame, "end_frame": decoder.end_frame, "streams": streams}


def _write_tree(saved: SavedModel, folder: Path) -> dict[str, Any]:
    network = saved.model.network
    parts: dict[str, graphs.Part] = {"beliefs": graphs.TreeBeliefs(network)}
    if network.pretrained:
        parts["encoder"] = graphs.Encoder(network.pretrained)
        network.pretrained.tokenizer.save(str(folder / ENCODER_TOKENIZER), pretty=False)
    if tally := {name: buffer.numpy() for name, buffer in network.tally.named_buffers()}:
        np.savez(folder / TALLY, **tally)
    _write_graphs(folder, **parts)
    return {"network_share": saved.model.config.network_share}


def _write_anchor(saved: SavedModel, folder: Path) -> dict[str, Any]:
    model = saved.model
    if tokenizer := model.reader.tokenizer:
        tokenizer.save(str(folder / ENCODER_TOKENIZER), pretty=False)
    steps, values = graphs.AnchorSteps(model), graphs.AnchorValues(model)
    _write_graphs(folder, words=graphs.AnchorWords(model), steps=steps, values=values)
    return {}


WRITERS = {"cgps": _write_cgps, "cgps_tree": _write_tree, "cgps_anchor": _write_anchor}


def _write_graphs(folder: Path, **parts: graphs.Part) -> None:
    for name, part in parts.items():
        logger.info("Tracing %s.onnx.", name)
        graphs.write_graph(part, folder / f"{name}.onnx")


# 8 bits


def _round_weights(saved: SavedModel, folder: Path, measures: bool, data_dir: str | None) -> None:
    whole = {path: path.with_suffix(".whole") for path in folder.glob("*.onnx")}
    rounded = [graphs.round_weights(path.rename(aside), path) for path, aside in whole.items()]
    is_kept = any(rounded) and (not measures or _costs_little(saved, folder, data_dir))
    for path, aside in whole.items():
        if is_kept:
            aside.unlink()
        else:
            aside.replace(path)


def _costs_little(saved: SavedModel, folder: Path, data_dir: str | None) -> bool:
    """Whether the export in this folder answers the run's pairs about as its model does."""
    splits = splits_of_run(saved.record, {"data_dir": data_dir}) if saved.record else {}
    if not (split := next((name for name in ("validation", "train") if splits.get(name)), None)):
        logger.warning(
            "The weights have 8 bits. The run's pairs are not at hand, so what that costs was not "
            "measured. To keep the weights whole, give --bits 32."
        )
        return True
    rows = (rng := Random(0)).sample(splits[split], min(MEASURED_ROWS, len(splits[split])))
    requests, unordered = [row.source_text for row in rows], bool(saved.recorded.get("unordered"))
    # A model is so sure of its training pairs that even coarse weights answer them. With a word
    # left out, a request is new to it.
    for text in requests.copy():
        start, end = rng.choice(Request(text).offsets)
        requests.append(text[:start] + text[end:])
    before, after = (
        predict(predictor, requests, MEASURED_AT_ONCE, progress="Measuring")
        for predictor in (saved.predictor, ExportedPredictor(folder))
    )
    lost = sum(
        matches(old.text, row.target_text, unordered)
        - matches(new.text, row.target_text, unordered)
        for row, old, new in zip(rows, before, after, strict=False)
    )
    changed = sum(
        old.text != new.text or abs((old.confidence or 0) - (new.confidence or 0)) > SAME_CONFIDENCE
        for old, new in zip(before, after, strict=True)
    )
    is_kept = lost < MAX_LOST * len(rows) and changed <= MAX_CHANGED * len(requests)
    logger.info(
        "8 bits lose %d of %d %s pairs, and change %d of %d answers. The export has %d.",
        *(max(lost, 0), len(rows), split, changed, len(requests), 8 if is_kept else 32),
    )
    return is_kept


@contextmanager
def replacing_export(folder: Path, optional: list[str]) -> Iterator[Path]:
    """A place to write to. Its files then replace an earlier export's, `optional` ones included."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder.")
    if folder.exists() and any(folder.glob("[!.]*")) and not (folder / SUMMARY).is_file():
        raise InputError(f"{folder} has files, and is no export. Name another --output_dir.")
    folder.mkdir(parents=True, exist_ok=True)
    with staged(folder / ".export.partial", last=SUMMARY) as staging:
        yield staging
        for name in (*optional, *OPTIONAL_FILES):
            (folder / name).unlink(missing_ok=True)
        shutil.rmtree(folder / CODE, ignore_errors=True)
        (staging / CODE).rename(folder / CODE)
