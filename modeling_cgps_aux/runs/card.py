"""A model card, written from a finished run."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCard, ModelCardData
from yaml import YAMLError

from ..data.examples import score_prefix
from ..data.text import read_text
from ..markup import code_block, format_table, markdown
from ..tasks import TASKS
from .record import RunRecord

# Publishing puts the repository's name in the first of these lines, and drops the second.
MODEL_ID_LINE = 'model_id = "."  # this folder'
PACKAGE_LINE = "import modeling_cgps_aux  # this folder keeps no copy of the code\n"
COMMON_LIMIT = "The scores are those of one seed on one split, and say nothing about other data."
MODEL_REQUIREMENTS = ["torch>=2.11", "transformers>=5.17,<6"]
ENDPOINT = (
    "An Inference Endpoint needs a custom container, as the default one cannot start with "
    f"transformers 5. Install `{'` and `'.join(MODEL_REQUIREMENTS)}` in it, and serve "
    '`EndpointHandler("/repository")` from the `handler.py` that `cgps publish` adds.'
)
GUIDE_HEADING = "## What to type"
TEXT_TO_TEXT = "text2text-generation"
HUB_NAME = re.compile(r"[\w-]+/[\w.-]+", re.ASCII)
HOLDINGS = (
    "The model's files can hold names, numbers and whole examples from that data: in the "
    "vocabulary, the configuration, the weights, the card and the run record."
)


@dataclass
class About:
    """What a family of models says for itself in a card. The texts are Markdown."""

    description: str
    usage: str  # Python, with MODEL_ID_LINE
    measure: str  # what exact match means
    data: str
    limits: list[str]
    task_type: str  # of its scores, as the Hub names tasks
    widget: list[dict[str, Any]] | None = None


def privacy_notice(settings: Mapping[str, Any] | None) -> str | None:
    """What a run's model may give away, or None if it learned from a built-in task alone."""
    if settings is None:
        return f"No run record says what data this model was trained on. {HOLDINGS}"
    own_files = (settings.get(name) for name in ("train_file", "dataset_name", "values", "schema"))
    if settings["task"] not in TASKS or any(file not in (None, "task") for file in own_files):
        return f"This model was trained on its author's own data. {HOLDINGS}"
    if settings.get("model_name_or_path"):
        return f"This model started from another, whose data is not on record. {HOLDINGS}"
    return None


def write_card(record: RunRecord, about: About) -> str:
    task, preset = record.data_name, record.settings["preset"]
    name = f"CGPS {preset} on {task}"
    unfitted = [] if record.scores["train_fitted"] else ["**It did not fit its training set.**"]
    limits = [*unfitted, *about.limits, COMMON_LIMIT]
    by_score = record.settings.get("load_best_model_at_end")
    chosen = (
        "the checkpoint that was best on the validation set" if by_score else "the last checkpoint"
    )
    sections = [
        f"# {markdown(name)}",
        about.description,
        "## Use",
        code_block(about.usage, "python"),
        ENDPOINT,
        "## Results",
        f"{about.measure}, at {chosen} of one run (seed {record.settings['seed']}). "
        + record.choice,
        _results(record),
        " ".join([*record.trials, record.trust]),
        "## Training",
        code_block(record.command, "bash"),
        _training(record),
        _borrowed_weights(record),
        "## Data",
        f"{markdown(task)}, {about.data}",
        privacy_notice(record.settings),
        "## Limits",
        "\n".join(f"- {limit}" for limit in limits),
    ]
    header = ModelCard(f"---\n{_metadata(name, record, about).to_yaml()}\n---\n")
    return "\n\n".join(part.strip() for part in (str(header), *sections) if part) + "\n"


def grid_code(grid: list) -> str:
    columns = "".join(f"    {json.dumps(column, separators=(',', ':'))},\n" for column in grid)
    return f"grid = [  # indexed by x, y and channel\n{columns}]\n"


def without_code(card: str) -> str:
    """The card for a folder that keeps no copy of the model's code."""
    return card.replace("```python\n", f"```python\n{PACKAGE_LINE}", 1)


def widget_commands(folder: Path) -> list[str]:
    """The example commands in a folder's card, if it has one."""
    try:
        widget = ModelCard((folder / "README.md").read_text(encoding="utf-8")).data.get("widget")
        return [example["text"] for example in widget or []]
    except (OSError, ValueError, YAMLError, KeyError, TypeError):  # its owner may have edited it
        return []


def starting_model(record: RunRecord) -> str | None:
    """The model or the encoder whose weights the run began with."""
    encoder = record.settings.get("pretrained_encoder")
    return record.settings.get("model_name_or_path") or (None if encoder == "none" else encoder)


def _is_on_hub(name: str) -> bool:
    return bool(HUB_NAME.fullmatch(name)) and not Path(name).exists()


def _borrowed_weights(record: RunRecord) -> str | None:
    if (start := starting_model(record)) is None:
        return None
    name = markdown(start)
    link = f"[{name}](https://huggingface.co/{start})" if _is_on_hub(start) else name
    return (
        f"It holds weights of {link}. That model's licence applies to them, so read it before "
        "you use or share this one."
    )


def card_guide(folder: Path) -> str:
    """The section of a folder's card that tells a visitor what to type, if it has one."""
    card = read_text(path) if (path := folder / "README.md").is_file() else ""
    return " ".join(card.partition(GUIDE_HEADING)[2].partition("\n#")[0].split())


def _metadata(name: str, record: RunRecord, about: About) -> ModelCardData:
    results = [
        EvalResult(
            task_type=about.task_type,
            dataset_type=_dataset_id(record),
            dataset_name=record.data_name,
            dataset_split=split,
            metric_type="exact_match",
            metric_value=record.scores[f"{score_prefix(split)}_exact_match"],
        )
        for split in reversed(record.splits)
        if split != "train"
    ]
    return ModelCardData(
        model_name=name,
        base_model=start if (start := starting_model(record)) and _is_on_hub(start) else None,
        library_name="transformers",
        # Transformers 5 has no pipeline for text to text, so the Hub's snippet for one would raise.
        pipeline_tag=None if about.task_type == TEXT_TO_TEXT else about.task_type,
        tags=["compositional-generalization", "custom_code"],
        metrics=["exact_match"],
        eval_results=results or None,
        widget=about.widget,
    )


def _dataset_id(record: RunRecord) -> str:
    """The Hub refuses a card with any other characters in it, or with a second slash."""
    name = record.data_name
    if not (record.settings.get("dataset_name") and HUB_NAME.fullmatch(name)):
        name = name.partition("/")[0] if name == record.settings["task"] else Path(name).name
        name = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip("-")
    return name or "own-data"


def _results(record: RunRecord) -> str:
    rows = []
    for split in reversed(record.splits):
        count, share = (
            record.scores[f"{score_prefix(split)}_{n}"] for n in ("rows", "exact_match")
        )
        rows.append([split, f"{count:,}", f"{share:.2%}"])
    return format_table([["Split", "Rows scored", "Exact match"], *rows])


def _training(record: RunRecord) -> str:
    scores, environment = record.scores, record.environment
    versions = ", ".join(f"{name} {v}" for name, v in environment["versions"].items() if v)
    restarts = f", after {record.restarts} restart(s)" if record.restarts else ""
    return markdown(
        f"{scores['train_steps']:,} steps in {scores['train_runtime']:.0f} s{restarts}, on "
        f"{environment['hardware']} ({environment['processes']} process(es) of "
        f"{environment['threads']} thread(s)), with {versions}. Every setting is in run.json."
    )
