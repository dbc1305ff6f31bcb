import json
import re
import runpy
from dataclasses import replace
from pathlib import Path

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from support import SHIPPED

from modeling_cgps_aux import CGPSPipeline
from modeling_cgps_aux.models.prediction import Predictor
from modeling_cgps_aux.runs.card import ENDPOINT, About, write_card
from modeling_cgps_aux.runs.loading import find_record, load_checkpoint
from modeling_cgps_aux.runs.publishing import assemble_model
from modeling_cgps_aux.runs.record import RunRecord
from modeling_cgps_aux.runs.sweep import Run
from modeling_cgps_aux.tasks.scan import all_pairs

MODELS = runpy.run_path(str(SHIPPED / "rebuild.py"))["MODELS"]
PINNED = {
    "walk twice": "I_WALK I_WALK",
    "look opposite right and run left": "I_TURN_RIGHT I_TURN_RIGHT I_LOOK I_TURN_LEFT I_RUN",
    "run twice after walk around left": "I_TURN_LEFT I_WALK " * 4 + "I_RUN I_RUN",
}


@pytest.mark.parametrize(
    "name", [name for name in MODELS if MODELS[name].get("task", "").startswith("scan/")]
)
def test_predictions_are_pinned_and_the_widget_shows_real_outputs(name):
    widget = ModelCard.load(SHIPPED / name / "README.md").data["widget"]
    expected = PINNED | {example["text"]: example["output"]["text"] for example in widget}
    found = Predictor(*load_checkpoint(SHIPPED / name)).stream(list(expected))
    assert widget and {p.source: " ".join(p.tokens) for p in found} == expected


def test_the_tree_model_puts_a_new_name_and_a_phrase_on_the_subject():
    found = Predictor(*load_checkpoint(SHIPPED / "tree-cogs")).one("The cat on a table saw Ngozi .")
    assert found.text == "see ( agent = * cat ( nmod . on = table ) , theme = Ngozi )"


@pytest.mark.parametrize("name", MODELS)
def test_each_is_small_codeless_and_a_recorded_run_of_todays_preset(name):
    files = list((SHIPPED / name).iterdir())
    assert sum(file.stat().st_size for file in files) < 1.05e6
    assert not [file for file in files if file.suffix == ".py"]
    recorded = RunRecord.load(
        SHIPPED.parent / "training/experiments/records" / f"{Run.of(MODELS[name]).name}.json"
    )
    assert find_record(SHIPPED / name) == recorded
    config = json.loads((SHIPPED / name / "config.json").read_text())
    assert config["model_type"] == "cgps_tree" or config["command_shapes"]  # for its warnings
    card = ModelCard.load(SHIPPED / name / "README.md")
    assert ENDPOINT in card.text
    results = card.data.eval_results
    shown = {r.dataset_split: r.metric_value for r in results if r.metric_type == "exact_match"}
    assert shown["test"] == recorded.scores["test_exact_match"]


@pytest.mark.parametrize("name", ["paper-length", "fast-length"])
def test_the_recorded_score_comes_out_again(name, cgps, small_scan, tmp_path):
    """Both get all test rows right, so any part of those has the same score."""
    out = cgps("evaluate", SHIPPED / name, "--output_file", tmp_path / "out.jsonl")[1]
    assert f'"test_exact_match": {find_record(SHIPPED / name).scores["test_exact_match"]},' in out


@pytest.mark.parametrize("published", [False, True])
def test_the_cards_snippet_prints_what_it_says(published, tmp_path, monkeypatch, capsys):
    folder = SHIPPED / "fast-mcd2"
    if published:
        assemble_model(folder, tmp_path, repo_id=str(tmp_path))
    monkeypatch.chdir(tmp_path if published else folder)
    snippet = re.search(r"```python\n(.*?)```", Path("README.md").read_text(), re.DOTALL)[1]
    assert ("import modeling_cgps_aux" in snippet) != published
    exec(snippet, {})
    assert f"# {capsys.readouterr().out}" == snippet.splitlines(keepends=True)[-1]


@pytest.mark.parametrize("name", ["paper-length", "fast-length"])
def test_the_simplest_commands_are_right_too(name):
    rows = [pair for pair in all_pairs() if len(pair.source) <= 3]
    model, tokenizer = load_checkpoint(SHIPPED / name)
    records = CGPSPipeline(model=model, tokenizer=tokenizer)(
        [" ".join(row.source) for row in rows], batch_size=64
    )
    assert [record["prediction"] for record in records] == [row.target for row in rows]


def test_users_text_stays_text_in_a_card():
    record, text = find_record(SHIPPED / "fast-length"), '<img src=x> | *a* ``` [b](c) "d"'
    record = replace(record, settings=record.settings | {"task": text, "preset": text})
    widget = [{"text": text, "output": {"text": text}}]
    about = About("A model", f"print({text!r})", "Exact match", "pairs", [], "other", widget)
    card = ModelCard(write_card(record, about))
    assert card.data["widget"] == [{"text": text, "output": {"text": text}}]
    html = MarkdownIt().render(card.text)
    assert "<img" not in html and "<em>" not in html and 'href="c"' not in html
