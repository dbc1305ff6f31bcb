"""An export's folder: the graph, the tokenizer, and what a greedy loop must know of them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..data.writing import staged, write_json
from ..families.family import Family
from ..families.sequence.family import SequenceFamily
from ..models.configuration_cgps import ACTION, POINTER, CGPSConfig
from ..models.errors import InputError
from ..models.generation_options import resolve_options
from ..models.processing_cgps import WordProcessor
from .graph import require_onnx, write_graph

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
GRAPH, TOKENIZER, SUMMARY = "model.onnx", "tokenizer.json", "export.json"
DECODERS = ("transformer", "chain")


def exportable(family: Family) -> SequenceFamily:
    """The same model, if it can be exported here."""
    config = family.model.config
    if not isinstance(family, SequenceFamily) or config.model_type != CGPSConfig.model_type:
        reason = f"is a {config.model_type} model"
    elif config.decoder_type not in DECODERS:
        reason = f"has the {config.decoder_type} decoder"
    elif config.pretrained_words or not isinstance(family.predictor.processor, WordProcessor):
        reason = "has an open vocabulary"
    else:
        require_onnx()
        return family
    raise InputError(
        f"{family.name} {reason}, which cannot be exported. Only models of the paper, baseline "
        "and fast presets can, with one id for each word."
    )


def write_export(family: SequenceFamily, folder: Path) -> None:
    model = family.model
    options = resolve_options(model.config, model.generation_config, None, {})
    if options.num_beams > 1 or options.warpers is not None or options.min_new_tokens:
        logger.warning("The export decodes greedily, unlike the model's generation_config.json.")
    write_graph(model, options.max_new_tokens, folder / GRAPH)
    family.tokenizer.backend_tokenizer.save(str(folder / TOKENIZER))
    write_json(folder / SUMMARY, _summary(family, options.max_new_tokens))


def _summary(family: SequenceFamily, max_steps: int) -> dict[str, Any]:
    config, spellings = family.model.config, family.predictor.processor.spellings
    tokens = [spellings[index] for index in range(config.stream_sizes[ACTION])]
    streams = [
        {"name": name, "kind": POINTER}
        if name in config.pointer_streams
        else {"name": name, "values": values}
        for name, values in ({ACTION: tokens} | config.stream_values).items()
    ]
    return {
        "format_version": FORMAT_VERSION,
        "start_frame": family.model.decoder.blank_frame,
        "end_frame": family.model.decoder.end_frame,
        "max_steps": max_steps,
        "streams": streams,
    }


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
        for name in optional:
            (folder / name).unlink(missing_ok=True)
