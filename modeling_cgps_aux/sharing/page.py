"""A web page that runs an export in the visitor's browser, and a static Space of it."""

import io
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import SpaceCardData

from ..data.paths import write_json, write_text
from ..data.spelling import TextStyle
from ..markup import markdown
from ..models.anchor_grammar import name_of
from ..models.processing import MAX_COMMAND_WORDS, QUOTES, STOPS, Processor, word_pattern
from ..models.validation import InputError
from ..runs.saved import SavedModel
from ..tasks.downloads import OfficialFile
from ..tasks.task import Task
from .demo import examples, guide, introduction
from .export import write_export

CDN = "https://unpkg.com"  # has the files of npm's packages, for a computer without npm
FETCH_SECONDS, NPM_FLAGS = 300, ("--ignore-scripts", "--prefer-offline")
WEB, SETTINGS = Path(__file__).with_name("web"), "page.json"


class NpmPackage(NamedTuple):
    name: str
    version: str
    files: dict[str, str]  # those that the page takes from it, with our names for them

    def fetch(self) -> dict[str, Path]:
        """Each file in the cache, by our name for it."""
        package, npm = f"{self.name}@{self.version}", shutil.which("npm") or "npm"
        packed = cache(partial(_downloaded_by, npm, "pack", package, *NPM_FLAGS))

        def from_npm(member: str) -> bytes:
            with tarfile.open(fileobj=io.BytesIO(packed())) as archive:
                return file.read() if (file := archive.extractfile(f"package/{member}")) else b""

        def cached(member: str) -> Path:
            file = OfficialFile(f"web/{package}/{member}", f"{CDN}/{package}/{member}")
            return file.cached(partial(from_npm, member))

        return {name: cached(member) for member, name in self.files.items()}


class PyodideNumPy:
    """NumPy's own wheel for the Python and the platform of that release of Pyodide."""

    version, python, platform = "2.6.0", "314", "pyemscripten_2026_0_wasm32"
    files = {"": "numpy.whl"}

    def fetch(self) -> dict[str, Path]:
        wheel = f"numpy-{self.version}-cp{self.python}-cp{self.python}-{self.platform}.whl"
        pip = [sys.executable, "-m", "pip", "download", "--no-deps", f"numpy=={self.version}"]
        target = ["--platform", self.platform, "--python-version", self.python]
        download = partial(_downloaded_by, *pip, *target)
        return {self.files[""]: OfficialFile(f"web/{wheel}", "").cached(download)}


def _downloaded_by(*command: str) -> bytes:
    """npm and pip, where they are installed, know the user's mirror and proxy."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            subprocess.run(
                command, cwd=folder, capture_output=True, check=True, timeout=FETCH_SECONDS
            )
        except subprocess.SubprocessError as error:
            raise OSError(error) from error
        return b"".join(path.read_bytes() for path in Path(folder).glob("*.*"))


def _onnxruntime(script: str, name: str) -> NpmPackage:
    files = {f"dist/{script}": name, "dist/ort-wasm-simd-threaded.wasm": "onnxruntime.wasm"}
    return NpmPackage("onnxruntime-web", "1.31.1", files)


# The tokenizer's regular expressions are in Oniguruma's dialect, which JavaScript's is not.
ONIGURUMA = {
    "release/main.js": "oniguruma.js",
    "release/onig.wasm": "oniguruma.wasm",
    "LICENSE.txt": "oniguruma-license.txt",
    "NOTICES.txt": "oniguruma-notices.txt",
}
PYODIDE = {"pyodide.mjs": "pyodide.js"} | {
    name: name
    for name in ("pyodide.asm.mjs", "pyodide.asm.wasm", "pyodide-lock.json", "python_stdlib.zip")
}
TOKENIZERS = {"dist/tokenizers.min.mjs": "tokenizers.js", "LICENSE": "tokenizers-license.txt"}


def _streams_settings(saved: SavedModel, exported: list[str]) -> dict[str, Any]:
    processor = saved.predictor.processor
    return {
        "label": "Command",
        "known": {"title": "words that it knows", "words": list(processor.words)},
        "meanings": dict(saved.meanings),
        "command_shapes": saved.model.config.command_shapes or None,
        "spelling": describe_spelling(processor),
    }


def _anchor_settings(saved: SavedModel, exported: list[str]) -> dict[str, Any]:
    names = filter(None, dict.fromkeys(map(name_of, saved.model.grammar.labels)))
    data = [name for name in PYODIDE.values() if not name.endswith((".js", ".mjs"))]
    return {
        "label": "Request",
        "known": {"title": "functions and arguments that it can write", "words": list(names)},
        "files": {
            "libraries": [*data, "numpy.whl", "onnxruntime.wasm"],
            "exported": [*exported, "browser.py"],
        },
    }


class Engine(NamedTuple):
    """How a page runs one kind of model."""

    scripts: str  # its folder in web/
    libraries: Sequence[NpmPackage | PyodideNumPy]
    settings: Callable[[SavedModel, list[str]], dict[str, Any]]  # given the export's files
    credit: str

    @property
    def sources(self) -> list[Path]:
        return sorted(path for own in (WEB, WEB / self.scripts) for path in own.glob("[!._]*.*"))


ENGINES = {
    "cgps": Engine(
        "streams",
        [
            _onnxruntime("ort.wasm.bundle.min.mjs", "onnxruntime.js"),
            NpmPackage("vscode-oniguruma", "2.0.1", ONIGURUMA),
        ],
        _streams_settings,
        "Microsoft's onnxruntime-web and vscode-oniguruma, both under the MIT licence",
    ),
    # Its search is too long to keep a second copy of, so the page runs the Python.
    "cgps_anchor": Engine(
        "anchor",
        [
            _onnxruntime("ort-wasm-simd-threaded.mjs", "onnxruntime-core.js"),
            NpmPackage("pyodide", "314.0.8", PYODIDE),
            NpmPackage("@huggingface/tokenizers", "0.2.0", TOKENIZERS),
            PyodideNumPy(),
        ],
        _anchor_settings,
        "onnxruntime-web (MIT licence), [Pyodide](https://github.com/pyodide/pyodide) (MPL 2.0), "
        "NumPy (BSD) and Tokenizers.js (Apache 2.0)",
    ),
}
PAGE_FILES = [
    SETTINGS,
    *(path.name for engine in ENGINES.values() for path in engine.sources),
    *(name for own in ENGINES.values() for used in own.libraries for name in used.files.values()),
]


def prepare_page(saved: SavedModel) -> Engine:
    """Refuse a model that has no page, and fetch the libraries of one that has."""
    if (kind := saved.model.config.model_type) not in ENGINES:
        raise InputError(
            f"{saved.name} is a {kind} model, which has no web page. Models of the anchor, paper, "
            "baseline and fast presets have. To show this one, use cgps demo or --space."
        )
    for library in ENGINES[kind].libraries:
        library.fetch()
    return ENGINES[kind]


def write_page(saved: SavedModel, folder: Path) -> None:
    """Add the page to a folder that holds only the export."""
    engine, page = prepare_page(saved), saved.page()
    exported = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.*"))
    for path in engine.sources:
        shutil.copyfile(path, folder / path.name)
    for library in engine.libraries:
        for name, path in library.fetch().items():
            shutil.copyfile(path, folder / name)
    settings = {
        "title": page.title,
        "introduction": introduction(saved, page.does),
        "guide": guide(saved),
        "examples": examples(saved),
        "calibration": saved.model.config.calibration,
        "bytes": sum(path.stat().st_size for path in folder.rglob("*.*")),
    }
    write_json(folder / SETTINGS, settings | engine.settings(saved, exported))


def describe_spelling(processor: Processor) -> dict[str, Any]:
    """How a `WordProcessor` reads a command and spaces an output, for web/streams/spelling.js."""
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


def assemble_static_space(saved: SavedModel, folder: Path, repo_id: str, **weights: Any) -> None:
    """`weights` are the options of `write_export`."""
    write_export(saved, folder, **weights)
    write_page(saved, folder)
    metadata = SpaceCardData(title=repo_id.rpartition("/")[2], sdk="static", app_file="index.html")
    task, libraries = saved.built_in_task(Task), ENGINES[saved.model.config.model_type].credit
    text = (
        f"{markdown(introduction(saved, saved.page().does))}\n\nIt runs in the visitor's "
        f"browser. The page carries {libraries}. {task.credit if task else ''}"
    ).rstrip()
    write_text(folder / "README.md", f"---\n{metadata.to_yaml()}\n---\n\n{text}\n")


def page_server(folder: Path, host: str, port: int) -> ThreadingHTTPServer:
    class Handler(SimpleHTTPRequestHandler):
        # Windows may have .js registered as plain text, and browsers refuse such modules.
        extensions_map = dict.fromkeys((".js", ".mjs"), "text/javascript")

    return ThreadingHTTPServer((host, port), partial(Handler, directory=str(folder)))
