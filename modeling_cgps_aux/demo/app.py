"""The demo: a Gradio app around one model."""

from html import escape
from pathlib import Path
from typing import Any

from ..families.registry import open_model
from ..inspection.html import error_html, words_html
from ..models.errors import InputError
from ..plugins import require
from ..tasks.registry import TASKS
from .introduction import introduction


def build_demo(model: str | Path, device: str | None = None) -> Any:
    gradio = require("gradio", extra="demo")
    family = open_model(model, device)
    page, task = family.page(), TASKS.get(family.recorded.get("task", ""))

    def respond(command: str, scene: int = 1) -> str:
        try:
            return page.show(command, scene)
        except InputError as error:
            return error_html(str(error))

    def another(command: str, scene: int) -> tuple[str, int]:
        return respond(command, scene + 1), scene + 1

    with gradio.Blocks(title="CGPS demo", analytics_enabled=False) as demo:
        gradio.HTML(
            f"<h1>{escape(page.title)}</h1><p>{escape(introduction(family, page.does))}</p>"
        )
        gradio.Markdown(f"For background, see {page.paper}.")
        first = next(iter(page.examples), "")
        command = gradio.Textbox(first, label="Command", submit_btn="Run", max_lines=4)
        scene = gradio.State(1)  # each visitor's own
        result = gradio.HTML(respond(first) if first else "", render=False)
        command.submit(respond, [command, scene], result)
        with gradio.Row():
            for example in page.examples:
                button = gradio.Button(example, size="sm")
                chosen = button.click(str, button, command, api_visibility="private")
                chosen.then(respond, [command, scene], result, api_visibility="private")
        if page.has_scenes:
            button = gradio.Button("Another scene", size="md")
            button.click(another, [command, scene], [result, scene], api_visibility="private")
        result.render()
        gradio.HTML(words_html(page.words))
        gradio.Markdown(task.credit if task else "")
    return demo
