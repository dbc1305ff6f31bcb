"""Assembling the files of a model repository, and of a Space for its demo."""

import json
import shutil
from pathlib import Path

from huggingface_hub import SpaceCardData

from ..checkpoints.loading import MODEL_FILES, require_checkpoint
from ..checkpoints.remote_code import add_code
from ..data.text import read_text
from ..data.writing import write_text
from ..plugins import require
from .card import MODEL_ID_LINE, MODEL_REQUIREMENTS, PACKAGE_LINE

PACKAGE = Path(__file__).parents[1]
SPACE_APP = """from pathlib import Path

from modeling_cgps_aux.demo.app import build_demo

build_demo(Path(__file__).with_name("model")).launch()
"""


def copy_model(source: Path, destination: Path) -> None:
    """A checkpoint's weights, tokenizer, record and card, without code."""
    require_checkpoint(source)
    destination.mkdir(parents=True, exist_ok=True)
    for name in MODEL_FILES:
        if (source / name).is_file():
            shutil.copyfile(source / name, destination / name)


def assemble_model(source: Path, destination: Path, repo_id: str) -> None:
    copy_model(source, destination)
    add_code(destination)
    shutil.copyfile(Path(__file__).with_name("handler.py"), destination / "handler.py")
    write_text(destination / "requirements.txt", "\n".join([*MODEL_REQUIREMENTS, ""]))
    if (card := destination / "README.md").is_file():
        write_text(
            card,
            read_text(card)
            .replace(PACKAGE_LINE, "")
            .replace(MODEL_ID_LINE, f"model_id = {json.dumps(repo_id)}"),
        )


def assemble_space(source: Path, destination: Path, repo_id: str) -> None:
    """The demo, the model and this package, which a Space cannot install from an index."""
    gradio = require("gradio", extra="demo")
    copy_model(source, destination / "model")
    shutil.copytree(
        PACKAGE, destination / PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__")
    )
    write_text(destination / "app.py", SPACE_APP)
    requirements = [*MODEL_REQUIREMENTS, "accelerate>=1.10", f"gradio=={gradio.__version__}", ""]
    write_text(destination / "requirements.txt", "\n".join(requirements))
    metadata = SpaceCardData(
        title=repo_id.rpartition("/")[2],
        sdk="gradio",
        sdk_version=gradio.__version__,
        python_version="3.11",
        app_file="app.py",
    )
    text = "Type a command to see what the model makes of it, and why. The model is in `model/`."
    write_text(destination / "README.md", f"---\n{metadata.to_yaml()}\n---\n\n{text}\n")
