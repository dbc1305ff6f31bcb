"""The docs' snippets and commands run, at small sizes, and print what the docs show."""

import json
import os
import re
import shlex
import shutil
import sys
import textwrap
from dataclasses import replace
from itertools import product
from pathlib import Path

import nbformat
import pytest
from gradio_client import Client
from nbclient import NotebookClient
from support import ROOT, SHIPPED, TINY_TASK

from modeling_cgps_aux.runs.publishing import assemble_model
from modeling_cgps_aux.runs.settings import load_preset
from modeling_cgps_aux.runs.sweep import Sweep
from modeling_cgps_aux.sharing.demo import build_demo
from modeling_cgps_aux.tasks import TASKS

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.ipynb"
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# By page and output folder, the runs that must learn, and the flags with which they still do.
LEARNED = {
    "README.md": {"mine": ["--max_steps", 100]},
    "own_data.md": {
        "assistant": ["--preset", "anchor", "--max_steps", 250, "--hidden_size", 48],
        "home": ["--max_steps", 40, "--hidden_size", 32],
    },
    "models.md": {"nested": ["--max_steps", 60]},
    "data.md": {"drums": ["--max_steps", 300]},
    "grids.md": {"shapes": ["--max_steps", 150]},
    "sharing.md": {"snips": ["--max_steps", 100, "--hidden_size", 32]},
    "splits.md": {"tree": []},
    "trust.md": {"phone": ["--max_steps", 120, "--hidden_size", 48]},
}
# The commands that print what the page shows, however small the test makes its runs.
STEADY = ("cgps predict model_cards/", "cgps predict runs/nested", "cgps label ")
DEMOS = {"shipped": ("Jump twice.", "2 actions"), "own": ("Call Tove.", "who = Tove")}


def like_snips():
    """A few made-up pairs in the form of SNIPS, as the tests download nothing."""
    artists = ["Ada Moss", "Bruno Reyes", "Chen Li", "Dalia", "Emeka Obi", "Greta Holm"]
    cities = ["Oslo", "Lima", "New York", "Accra", "San Jose", "Hanoi"]
    return [
        *(
            (f"{opening} {name}", f"( PlayMusic ( artist {name} ) )")
            for opening, name in product(["Play something by", "Play a song by"], artists)
        ),
        *(
            (f"{opening} {name}", f"( GetWeather ( city {name} ) )")
            for opening, name in product(["What is the weather in", "Forecast for"], cities)
        ),
    ]


def smaller(flags, page):
    """The flags that make a run quick. One whose answers the page shows must still learn them."""
    if Path(flags[-1]).name in LEARNED.get(page, {}):
        return LEARNED[page][Path(flags[-1]).name]
    if "--train_file" in flags or any(flag.endswith(":task") for flag in flags):
        return ["--max_steps", 2]
    if "babyai/goto_local" in flags:
        return ["--scenes_per_mission", 2, "--max_steps", 2]
    if "gscan" in flags:
        return ["--train_size", 200, "--test_size", 2, "--max_steps", 2]
    return ["--task", TINY_TASK, "--max_steps", 2]


def arguments_of(line, page):
    """The `cgps` arguments that a shell line stands for, if it can run in this process."""
    match shlex.split(line, comments=True):
        case ["cgps", "train", *flags] | ["accelerate", "launch", "training/train.py", *flags]:
            return ["train", *flags, *smaller(flags, page)]
        case ["cgps", "sweep", *flags]:
            return ["sweep", *flags, "--table_only"]
        case ["cgps", *arguments] if not {"--page", "--static_space"} & {*arguments}:  # need npm
            return arguments
    return None


def serve(model, command):
    """What the demo answers over HTTP."""
    demo = build_demo(model)
    try:
        _, url, _ = demo.launch(server_name="127.0.0.1", prevent_thread_lock=True, quiet=True)
        return Client(url, verbose=False).predict(command)
    finally:
        demo.close()


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_snippets_and_commands_run(page, cgps, stock, tmp_path, monkeypatch, request):
    monkeypatch.setattr("modeling_cgps_aux.runs.anchor.AnchorPlan.fit_sample", 10)
    monkeypatch.setattr("modeling_cgps_aux.runs.seq2seq.SAMPLE_POOL", 8)
    if page.name not in ("README.md", "data.md", "splits.md"):
        request.getfixturevalue("short_outputs")
    if page.name != "data.md":  # which looks a command up
        request.getfixturevalue("small_scan")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    os.symlink(SHIPPED, "model_cards")
    shutil.copytree(ROOT / "training", "training", ignore=shutil.ignore_patterns(".*", "records"))
    os.symlink(ROOT / "training/experiments/records", "training/experiments/records")
    shutil.copytree(ROOT / "docs", "docs")
    shutil.copy(ROOT / "README.md", ".")
    shutil.copytree(stock["t5"], "google-t5/t5-small")  # a folder wins over the Hub
    if page.name == "sharing.md":
        assemble_model(SHIPPED / "fast-length", tmp_path / "runs/length", "lab/model")
        rows = [{"source": source, "target": target} for source, target in like_snips()]
        snips = replace(TASKS["snips"], load=lambda data_dir: {"train": rows})
        monkeypatch.setitem(TASKS, "snips", snips)

    names, printed, end = {}, "", 0
    for block in BLOCK.finditer(text := page.read_text()):
        language, code = block.groups()
        is_in_same_section = "\n#" not in text[end : block.start()]
        if language == "text" and printed and is_in_same_section:
            assert {*code.splitlines()} <= {*printed.splitlines()}, printed
        printed, end = "", block.end()
        if file := re.match(r"# (\w+\.(py|csv))\n", code):
            (tmp_path / file[1]).write_text(code)
        elif language == "python":
            exec(code, names)
        elif language == "yaml":
            (path := tmp_path / "shown.yaml").write_text(code)
            assert Sweep.load(path).runs() if "rows:" in code else load_preset(str(path))
        for line in code.replace("\\\n", "").splitlines() if language == "bash" else ():
            if line.startswith("cgps demo site"):  # an exported page needs npm
                continue
            if line.startswith("cgps demo"):
                model = shlex.split(line)[2]
                command, answer = DEMOS["shipped" if model.startswith("model_cards") else "own"]
                assert answer in serve(model, command)
            elif arguments := arguments_of(line, page.name):
                status, out, err = cgps(*arguments)
                assert status == 0, f"{line}\n{err}"
                if line.startswith(STEADY):
                    printed += out + err
    for run in {"data.md": ["drums"], "grids.md": ["shapes"]}.get(page.name, []):
        assert (
            json.loads(Path("runs", run, "all_results.json").read_text())["test_exact_match"] == 1
        )
    if page.name == "splits.md":
        split = json.loads(Path("runs/split/split.json").read_text())["parts"]["test"]
        assert split["rows_with_unseen_compound"] > split["rows"] / 2
        report = Path("runs/report.html").read_text(encoding="utf-8")
        assert re.search(r"tree against t5: \+.* p &lt; 0.001", report) and "By device" in report


def links_of(page):
    """Those within the repository. The tutorial also links to files that it writes."""
    return re.findall(r"\]\((?!https:|runs/)([^)]+)\)", BLOCK.sub("", page.read_text()))


def test_the_readme_leads_to_every_page_and_a_page_shows_every_image():
    listed = {ROOT / link.partition("#")[0] for link in links_of(ROOT / "README.md")}
    assert {*PAGES[1:], TUTORIAL} <= listed
    shown = {page.parent / link for page in PAGES for link in links_of(page)}
    assert {*(ROOT / "docs" / "images").iterdir()} <= shown


@pytest.mark.parametrize("page", [*PAGES, TUTORIAL], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in links_of(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
            ], link


@pytest.mark.slow
def test_the_tutorial_runs_and_shows_what_it_says(tmp_path, monkeypatch):
    (snips := tmp_path / "data/real/snips").mkdir(parents=True)
    for name in ("train.tsv", "test.tsv"):
        (snips / name).write_text("\n".join(map("\t".join, like_snips())))
    monkeypatch.setenv("CGPS_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))  # which has no encoder
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    os.symlink(SHIPPED, tmp_path / "model_cards")
    docs = shutil.copytree(ROOT / "docs", tmp_path / "docs")
    notebook = nbformat.read(TUTORIAL, as_version=4)
    claims = """
        assert frames["action"] == ["I_TURN_LEFT", "I_TURN_LEFT", "I_JUMP"] * 2 + ["I_WALK"] * 3
        assert words.decode(steered[0], skip_special_tokens=True) == "I_JUMP I_JUMP I_JUMP"
        assert answers[0]["text"] == "call(sister(Ngozi))" and answers[1]["warning"]
        assert runs["t5"].scores["train_exact_match"] > 0.95
        scores = {name: each["exact_match"] for name, each in figures["scores"].items()}
        assert scores["tree"] > scores["t5"] + 0.2, scores
        assert played["text"] == "( PlayMusic ( artist Nina Simone ) )" and negated["warning"]
    """
    notebook.cells.append(nbformat.v4.new_code_cell(textwrap.dedent(claims)))
    NotebookClient(notebook, resources={"metadata": {"path": docs}}).execute()
    assert "tree against t5" in (docs / "runs/report.html").read_text(encoding="utf-8")
