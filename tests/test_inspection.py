import sys
from functools import cache

import pytest
import torch
from support import SHIPPED

from modeling_cgps_aux.data.examples import Example
from modeling_cgps_aux.evaluation import plots
from modeling_cgps_aux.evaluation.html import error_html, explanation_html, words_html
from modeling_cgps_aux.evaluation.views import Explanation, explain, word_embeddings
from modeling_cgps_aux.models.prediction import Prediction, Predictor
from modeling_cgps_aux.runs.loading import load_checkpoint
from modeling_cgps_aux.tasks import find_task

VERBS = ["jump", "look", "run", "walk"]


@cache
def predictor(name):
    return Predictor(*load_checkpoint(SHIPPED / name))


@pytest.mark.parametrize(
    ("arguments", "labels"),
    [
        (["attention", "jump twice after walk left"], ["repeats", "after", "I_WALK  1  0  0"]),
        (["embeddings"], ["functional embeddings", "tied by word class"]),
        (["curves"], ["state_penalty", "clause"]),
        (["length", "--test_file", "test.tsv"], ["test.tsv", "exact match"]),
    ],
)
def test_each_plot_is_drawn_with_its_labels(arguments, labels, cgps, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "test.tsv").write_text("source\ttarget\njump\tI_JUMP\n")
    path = tmp_path / "plots" / "figure.svg"
    assert cgps(
        "plot", arguments[0], SHIPPED / "fast-length", *arguments[1:], "--output_file", path
    )[:2] == (0, f"{path}\n")
    assert [label for label in labels if label not in path.read_text()] == []


def test_a_missing_extra_names_the_install_command(cgps, monkeypatch):
    for module in ("matplotlib", "gradio"):
        monkeypatch.setitem(sys.modules, module, None)
    assert 'pip install ".[plot]"' in cgps("plot", "curves", SHIPPED / "fast-length")[2]
    assert 'pip install ".[demo]"' in cgps("demo", SHIPPED / "fast-length")[2]


def test_the_papers_verbs_are_closer_than_other_words_in_role_but_not_in_meaning():
    words, vectors = word_embeddings(predictor("paper-length"))
    rows = [words.index(verb) for verb in VERBS]
    spread = {
        kind: torch.pdist(table[rows]).mean() / torch.pdist(table).mean()
        for kind, table in vectors.items()
    }
    assert spread["functional"] < 0.75 and spread["primitive"] > 0.95


def test_the_action_head_looks_at_the_word_that_it_emits():
    explanation = explain(predictor("fast-length"), "jump and walk left")
    looked_at = [explanation.words[i] for i in explanation.attention["action"].argmax(1)]
    assert looked_at == ["jump", "left", "walk"]


def test_accuracy_by_length_has_one_bar_a_length():
    examples = [Example(["a"], ["A"] * length) for length in (1, 1, 3)]
    found = [Prediction("a", text=text) for text in ("A", "B", "A A A")]
    bars = plots.length_figure(found, examples, "").axes[0].patches
    assert [(bar.get_center()[0], bar.get_height()) for bar in bars] == [(1, 50), (3, 100)]


@pytest.mark.parametrize("name", ["paper-length", "fast-length"])
def test_the_demo_groups_by_clause_and_repetition(name):
    found = predictor(name).one("jump left twice after walk thrice")
    html = explanation_html(Explanation(found), find_task("scan/length"), {})
    clauses = html.split('class="clause flow"')[1:]
    assert [clause.count('class="repeat') for clause in clauses] == [3, 2]
    assert html.count("<svg") == 1 and 'id="route"' in html


def test_users_words_stay_text(tmp_path):
    word = r"<b>$\bad{$"
    explanation = Explanation(
        Prediction(word, [word], {word: [0]}), [word], {word: torch.ones(1, 1)}
    )
    for html in (explanation_html(explanation, None, {}), error_html(word), words_html([word])):
        assert "<b>" not in html and "&lt;b&gt;" in html
    plots.save_figure(lambda: plots.attention_figure(explanation), tmp_path / "figure.svg")
    assert r"$\bad{$" in (tmp_path / "figure.svg").read_text()
