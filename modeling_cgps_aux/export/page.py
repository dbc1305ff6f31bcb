"""A web page that runs an export in the visitor's browser, and a static Space of it."""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from huggingface_hub import SpaceCardData

from ..data.spelling import TextStyle
from ..data.writing import write_json, write_text
from ..demo.introduction import introduction
from ..families.sequence.family import SequenceFamily
from ..markup import markdown
from ..models.errors import InputError
from ..models.processing_cgps import MAX_COMMAND_WORDS, QUOTES, STOPS, Processor, word_pattern
from .folder import write_export
from .libraries import LIBRARIES

WEB_FILES = sorted(Path(__file__).with_name("web").glob("[!.]*"))
SETTINGS = "page.json"
PAGE_FILES = [
    SETTINGS,
    *(path.name for path in WEB_FILES),
    *(name for library in LIBRARIES for name in library.files),
]


def page_files() -> list[Path]:
    """Those that are the same for every model. The first call downloads the libraries."""
    return [*WEB_FILES, *(path for library in LIBRARIES for path in library.locate())]


def write_page(family: SequenceFamily, folder: Path) -> None:
    """All that the page needs but the export."""
    for path in page_files():
        shutil.copyfile(path, folder / path.name)
    page = family.page()
    settings = {
        "title": page.title,
        "introduction": introduction(family, page.does),
        "examples": page.examples,
        "meanings": dict(family.meanings),
        "command_shapes": family.model.config.command_shapes or None,
        "spelling": describe_spelling(family.predictor.processor),
    }
    write_json(folder / SETTINGS, settings)


def describe_spelling(processor: Processor) -> dict[str, Any]:
    """How a `WordProcessor` reads a command and spaces an output, for web/spelling.js."""
    words, style = processor.words, TextStyle.of(processor.tokenizer)
    if style is None and processor.tokenizer.backend_tokenizer.decoder:
        raise InputError("The page cannot read commands with a tokenizer that cgps did not build.")
    return {
        "words": list(words.items()),
        "end_id": processor.end_id,
        "max_words": MAX_COMMAND_WORDS,
        "quotes": QUOTES,
        "stops": STOPS,
        "is_written": style is not None,
        **asdict(style or TextStyle(f"(?i){word_pattern(words)}")),
    }


def assemble_static_space(family: SequenceFamily, folder: Path, repo_id: str) -> None:
    write_page(family, folder)
    write_export(family, folder)
    metadata = SpaceCardData(title=repo_id.rpartition("/")[2], sdk="static", app_file="index.html")
    text = (
        f"{markdown(introduction(family, family.page().does))}\n\nIt runs in the visitor's "
        "browser, from `model.onnx`. The page carries Microsoft's onnxruntime-web and "
        "vscode-oniguruma, both under the MIT licence."
    )
    write_text(folder / "README.md", f"---\n{metadata.to_yaml()}\n---\n\n{text}\n")
