"""The demo: a Gradio app around one model."""

from pathlib import Path
from typing import Any

from ..families.registry import open_model
from ..inspection.html import error_html, words_html
from ..models.errors import InputError
from ..plugins import require


def build_demo(model: str | Path, device: str | None = None) -> Any:
    gradio = require("gradio", extra="demo")
    page = open_model(model, device).page()

    def respond(command: str) -> str:
        try:
            return page.show(command)
        except InputError as error:
            return error_html(str(error))

    with gradio.Blocks(title="CGPS demo", analytics_enabled=False) as demo:
        gradio.Markdown(f"## {page.title}")
        first = page.example
        command = gradio.Textbox(
            first, label="Command", submit_btn="Run", autofocus=True, max_lines=1
        )
        gradio.HTML(words_html(page.words))
        result = gradio.HTML(respond(first) if first else "")
        command.submit(respond, command, result)
    return demo
