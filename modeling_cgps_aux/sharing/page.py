"""A web page that runs an export in the visitor's browser, and a static Space of it."""

import shutil
import subprocess
import tarfile
import tempfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from huggingface_hub import SpaceCardData

from ..data.paths import write_json, write_text
from ..data.spelling import TextStyle
from ..markup import markdown
from ..models.processing import MAX_COMMAND_WORDS, QUOTES, STOPS, Processor, word_pattern
from ..models.validation import InputError
from ..runs.saved import SavedModel
from ..tasks.downloads import OfficialFile
from .demo import examples, guide, introduction
from .export import write_export

NPM_REGISTRY = "https://registry.npmjs.org"
NPM_SECONDS = 300
# An npm package and its version -> the files that the page takes from it, with our names for them.
LIBRARIES = {
    ("onnxruntime-web", "1.31.1"): {
        "package/dist/ort.wasm.bundle.min.mjs": "onnxruntime.js",
        "package/dist/ort-wasm-simd-threaded.wasm": "onnxruntime.wasm",
    },
    # The tokenizer's regular expressions are in Oniguruma's dialect, which JavaScript's is not.
    ("vscode-oniguruma", "2.0.1"): {
        "package/release/main.js": "oniguruma.js",
        "package/release/onig.wasm": "oniguruma.wasm",
        "package/LICENSE.txt": "oniguruma-license.txt",
        "package/NOTICES.txt": "oniguruma-notices.txt",
    },
}
WEB_FILES = sorted(Path(__file__).with_name("web").glob("[!._]*"))
SETTINGS = "page.json"
PAGE_FILES = [
    SETTINGS,
    *(path.name for path in WEB_FILES),
    *(name for names in LIBRARIES.values() for name in names.values()),
]


def fetch_libraries() -> dict[Path, dict[str, str]]:
    """Each package's archive in the cache, with the files that the page takes from it."""
    archives = {}
    for (package, version), names in LIBRARIES.items():
        archive = f"{package}-{version}.tgz"
        file = OfficialFile(f"web/{archive}", f"{NPM_REGISTRY}/{package}/-/{archive}")
        archives[file.cached(partial(_npm_pack, f"{package}@{version}"))] = names
    return archives


def _npm_pack(package: str) -> bytes:
    """npm, where there is one, knows the user's mirror and proxy."""
    npm = shutil.which("npm") or "npm"
    with tempfile.TemporaryDirectory() as folder:
        command = [npm, "pack", package, "--ignore-scripts", "--prefer-offline"]
        try:
            subprocess.run(
                command, cwd=folder, capture_output=True, check=True, timeout=NPM_SECONDS
            )
        except subprocess.SubprocessError as error:
            raise OSError(error) from error
        return b"".join(path.read_bytes() for path in Path(folder).glob("*.tgz"))


def write_page(family: SavedModel, folder: Path) -> None:
    """All that the page needs but the export."""
    for path in WEB_FILES:
        shutil.copyfile(path, folder / path.name)
    for path, names in fetch_libraries().items():
        with tarfile.open(path) as archive:
            for member in archive:
                if member.name in names and (file := archive.extractfile(member)):
                    (folder / names[member.name]).write_bytes(file.read())
    page = family.page()
    settings = {
        "title": page.title,
        "introduction": introduction(family, page.does),
        "guide": guide(family),
        "examples": examples(family),
        "meanings": dict(family.meanings),
        "command_shapes": family.model.config.command_shapes or None,
        "calibration": family.model.config.calibration,
        "spelling": describe_spelling(family.predictor.processor),
    }
    write_json(folder / SETTINGS, settings)


def describe_spelling(processor: Processor) -> dict[str, Any]:
    """How a `WordProcessor` reads a command and spaces an output, for web/spelling.js."""
    words, style = processor.words, TextStyle.of(processor.tokenizer)
    if style is None and processor.tokenizer.backend_tokenizer.decoder:
        raise InputError("The page cannot read commands with a tokenizer that cgps did not build.")
    rules = style or TextStyle(f"(?i){word_pattern(words)}")
    return {
        "words": list(words.items()),
        "end_id": processor.end_id,
        "max_words": MAX_COMMAND_WORDS,
        "quotes": QUOTES,
        "stops": STOPS,
        "is_written": style is not None,
        **{name: getattr(rules, name) for name in ("token", "rewrites", "spacing", "is_lowered")},
    }


def assemble_static_space(family: SavedModel, folder: Path, repo_id: str) -> None:
    write_page(family, folder)
    write_export(family, folder)
    metadata = SpaceCardData(title=repo_id.rpartition("/")[2], sdk="static", app_file="index.html")
    text = (
        f"{markdown(introduction(family, family.page().does))}\n\nIt runs in the visitor's "
        "browser, from `model.onnx`. The page carries Microsoft's onnxruntime-web and "
        "vscode-oniguruma, both under the MIT licence."
    )
    write_text(folder / "README.md", f"---\n{metadata.to_yaml()}\n---\n\n{text}\n")


def page_server(folder: Path, host: str, port: int) -> ThreadingHTTPServer:
    class Handler(SimpleHTTPRequestHandler):
        # Windows may have .js registered as plain text, and browsers refuse such modules.
        extensions_map = {".js": "text/javascript"}

    return ThreadingHTTPServer((host, port), partial(Handler, directory=str(folder)))
