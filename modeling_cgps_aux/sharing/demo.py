"""The demo: a Gradio app around one model, and a Space of it."""

import shutil
from html import escape
from pathlib import Path
from typing import Any

from huggingface_hub import SpaceCardData

from ..data.examples import score_prefix
from ..data.paths import write_text
from ..evaluation.html import error_html, words_html
from ..markup import counted, listed
from ..models.validation import InputError
from ..plugins import require
from ..runs.card import MODEL_REQUIREMENTS, card_guide, starting_model
from ..runs.kinds import open_model
from ..runs.loading import locate
from ..runs.publishing import PACKAGE, copy_model
from ..runs.record import RunRecord
from ..runs.saved import SavedModel
from ..tasks import TASKS
from ..tasks.task import OWN_DATA, GoalTask, SceneArguments, Task

SPACE_REQUIREMENTS = ["accelerate>=1.10", "matplotlib>=3.8", "num2words>=0.5.14"]
SPACE_APP = """from pathlib import Path

from modeling_cgps_aux.sharing.demo import build_demo

build_demo(Path(__file__).with_name("model")).launch()
"""


def introduction(family: SavedModel, does: str) -> str:
    if (record := family.record) is None:
        return f"This model {does}. It has no run record, so what it never saw is not known."
    origin = "" if record.data_name == OWN_DATA else f" ({record.data_name})"
    examples = counted(record.data["train"]["rows"], "example") + origin
    # What an earlier model had seen is in no record of ours.
    start = f" on top of {earlier}" if (earlier := starting_model(record)) else ""
    is_final = not locate(family.name).resolve().name.startswith("checkpoint-")
    return f"This model, trained on {examples}{start}, {does}. {_gap(record, is_final)}"


def _gap(record: RunRecord, is_final: bool) -> str:
    """The scores are those of the final model, so a checkpoint on the way claims none."""
    splits = [split for split in record.data if split not in ("train", "validation")]
    splits = splits or [split for split in record.data if split != "train"]
    if not splits and record.trials:
        return record.trust
    if not splits:
        return "Nothing was held out, so it is untested on commands that it never saw."
    tested = "test example" if splits != ["validation"] else "validation example"
    rows = sum(record.data[split]["rows"] for split in splits)
    seen = [record.scores.get(f"data_{split}_rows_in_training") for split in splits]
    if unseen := _unseen(record):
        gap = f"In that training it never saw {unseen}"
    elif None in seen:
        gap = "Its record does not say what it never saw"
    elif repeated := int(sum(filter(None, seen))):
        gap = f"In that training it saw {repeated:,} of the {counted(rows, tested)}"
    else:
        gap = f"In that training it never saw any {tested}"
    if not (is_final and set(splits) <= set(record.splits)):
        return f"{gap}."
    right = scored = 0
    for prefix in map(score_prefix, splits):
        scored += (count := int(record.scores[f"{prefix}_rows"]))
        right += round(count * record.scores[f"{prefix}_exact_match"])
    is_tuned = splits == ["test"] and "test_tuning_exact_match" in record.scores
    caveat = " (a tenth of them serve for tuning)" if is_tuned else ""
    return f"{gap}; it gets {right:,} of {counted(scored, tested)} right{caveat}."


def _unseen(record: RunRecord) -> str | None:
    """What a built-in task keeps out of training."""
    task = TASKS.get(record.settings["task"])
    if isinstance(task, GoalTask):
        return task.unseen(SceneArguments.of(record.settings)) if task.unseen else None
    gaps = [gap for split, gap in task.unseen.items() if split in record.data] if task else []
    return listed(gaps, "or") if gaps else None


def guide(family: SavedModel) -> str:
    """What to type and how to read the output, from the model's card or else from its task."""
    task = family.built_in_task(Task)
    return card_guide(locate(family.name)) or (task.guide if task else "")


def examples(family: SavedModel) -> list[str]:
    task = family.built_in_task(Task)
    return [*(task.examples if task else ()), *family.page().examples]


def build_demo(model: str | Path, device: str | None = None) -> Any:
    gradio = require("gradio", extra="demo")
    require("matplotlib", extra="demo")
    family = open_model(model, device)
    page, task = family.page(), TASKS.get(family.recorded.get("task", ""))
    offered = examples(family)
    first = next(iter(offered), "")

    def respond(command: str, scene: int = 1) -> str:
        try:
            return page.show(command, scene)
        except InputError as error:
            return error_html(str(error))

    def another(command: str, scene: int) -> tuple[str, int]:
        return respond(command or first, scene + 1), scene + 1

    with gradio.Blocks(title="CGPS demo", analytics_enabled=False) as demo:
        paragraphs = filter(None, (introduction(family, page.does), guide(family)))
        text = "".join(f"<p>{escape(paragraph)}</p>" for paragraph in paragraphs)
        gradio.HTML(f"<h1>{escape(page.title)}</h1>{text}", padding=False)
        with gradio.Accordion("The words that it knows", open=False):
            gradio.HTML(words_html(page.words))
        command = gradio.Textbox(placeholder=first, label="Command", submit_btn="Run", max_lines=4)
        scene = gradio.State(1)  # each visitor's own
        result = gradio.HTML(respond(first) if first else "", render=False)
        command.submit(respond, [command, scene], result)
        with gradio.Row():
            for example in offered:
                button = gradio.Button(example, size="sm")
                # The browser fills the box, as a reply would come late and replace what was typed.
                button.click(None, button, command, js="example => example")
                button.click(respond, [button, scene], result, api_visibility="private")
        if page.has_scenes:
            button = gradio.Button("Another scene", size="md")
            button.click(another, [command, scene], [result, scene], api_visibility="private")
        result.render()
        gradio.Markdown(f"For background, see {page.paper}. {task.credit if task else ''}")
    return demo


def assemble_space(source: Path, destination: Path, repo_id: str) -> None:
    """The demo, the model and this package, which a Space cannot install from an index."""
    gradio = require("gradio", extra="demo")
    require("matplotlib", extra="demo")
    copy_model(source, destination / "model")
    shutil.copytree(
        PACKAGE, destination / PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__")
    )
    write_text(destination / "app.py", SPACE_APP)
    requirements = [*MODEL_REQUIREMENTS, *SPACE_REQUIREMENTS, f"gradio=={gradio.__version__}", ""]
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
