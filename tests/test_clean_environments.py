"""Checkpoints, the endpoint handler and the Space, where this package is not installed."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright
from support import (
    BUILD_FILES,
    ROOT,
    SHIPPED,
    TINY_TASK,
    environment,
    free_port,
    isolated,
    new_environment,
    run_python,
)

from modeling_cgps_aux import InputError, train
from modeling_cgps_aux.runs.loading import locate
from modeling_cgps_aux.runs.publishing import MODEL_REQUIREMENTS, assemble_model
from modeling_cgps_aux.sharing.demo import assemble_space

pytestmark = pytest.mark.slow

OLDEST = re.search(r'"transformers>=([\d.]+)', (ROOT / "setup.py").read_text())[1]
T5_SMALL = "google-t5/t5-small"
COMMAND = "jump around left thrice and walk twice"
ACTIONS = "I_TURN_LEFT I_JUMP " * 12 + "I_WALK I_WALK"
ON_GRIDS = {
    "sparse-goto_local": (
        {"mission": "go to the red ball", "grid": [[[6, 1, 0], [6, 0, 0]]]},
        "goals",
        [[0, 1]],
    ),
    "gscan": (
        {"command": "walk to a circle while spinning", "grid": [[[0, 0, 0, 1]], [[1, 1, 1, 0]]]},
        "prediction",
        ["turn left"] * 4 + ["walk"],
    ),
}
LOAD = """
import importlib.util, json, sys
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer, pipeline

assert importlib.util.find_spec("modeling_cgps_aux") is None
command, copy, *names = sys.argv[1:]

def outputs(name):
    tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=True)
    for auto_class in (AutoModel, AutoModelForSeq2SeqLM):
        model = auto_class.from_pretrained(name, trust_remote_code=True)
        ids = model.generate(**tokenizer([command], return_tensors="pt"))
        yield tokenizer.decode(ids[0], skip_special_tokens=True)
    records = pipeline(model=name, trust_remote_code=True)([command] * 3, batch_size=2)
    yield records[2]["generated_text"]
    if not name.startswith(copy):
        model.save_pretrained(target := f"{copy}{names.index(name)}")
        tokenizer.save_pretrained(target)
        yield from outputs(target)

print(json.dumps([list(outputs(name)) for name in names]))
"""


@pytest.fixture(scope="module")
def newest(tmp_path_factory):
    return new_environment(tmp_path_factory.mktemp("newest"), *MODEL_REQUIREMENTS)


@pytest.fixture(scope="module")
def oldest(tmp_path_factory):
    return new_environment(tmp_path_factory.mktemp("oldest"), "torch", f"transformers=={OLDEST}.0")


@pytest.mark.parametrize("version", ["newest", "oldest"])
def test_checkpoints_load_with_only_torch_and_transformers(
    version, request, cgps, hub, tiny_runs, tmp_path
):
    for name in ("paper-length", "fast-length"):
        cgps("publish", SHIPPED / name, f"lab/{name}")
    tree = train(task=TINY_TASK, preset="tree", max_steps=10, output_dir=tmp_path / "tree")
    local = [tiny_runs("fast"), tiny_runs("paper") / "checkpoint-30", tree.output_dir]
    done = run_python(
        "-c",
        LOAD,
        COMMAND,
        tmp_path / "copy",
        "lab/paper-length",
        "lab/fast-length",
        *local,
        python=request.getfixturevalue(version),
        cwd=tmp_path,
        env=isolated(tmp_path, HF_ENDPOINT=hub.url),
    )
    expected = [
        ACTIONS,
        ACTIONS,
        *(cgps("predict", folder, COMMAND)[1].strip() for folder in local),
    ]
    assert json.loads(done.stdout.splitlines()[-1]) == [[text] * 6 for text in expected]


def test_the_real_t5_small_trains_and_loads_with_only_torch_and_transformers(newest, tmp_path):
    try:
        locate(T5_SMALL)
    except InputError as error:
        pytest.skip(str(error))
    rows = [{"source": "walk twice", "target": "{W} {W}"}, {"source": "jump", "target": "J<1>"}]
    rows = [row | {"aux_left": left} for row, left in zip(rows, ([1, 0], [0]), strict=True)]
    settings = {"max_steps": 25, "learning_rate": 1e-3, "warmup_steps": 2, "save_strategy": "no"}
    run = tmp_path / "run"
    train(
        train_dataset=rows,
        model_name_or_path=T5_SMALL,
        preset="pretrained",
        output_dir=run,
        **settings,
    )
    env = isolated(tmp_path, HF_HUB_OFFLINE="1")  # so the original is out of reach
    done = run_python(
        "-c", LOAD, "walk twice", tmp_path / "copy", run, python=newest, cwd=tmp_path, env=env
    )
    assert json.loads(done.stdout.splitlines()[-1]) == [["{W} {W}"] * 6]


@pytest.mark.parametrize("version", ["newest", "oldest"])
@pytest.mark.parametrize(("kind", "preset"), [("t5", "pretrained-chain"), ("bart", "pretrained")])
def test_streams_on_a_backbone_load_with_only_torch_and_transformers(
    kind, preset, version, request, stock, tmp_path
):
    rows = [{"source": "walk twice", "target": "GO GO", "aux_left": [1, 0]}]
    settings = {"max_steps": 40, "learning_rate": 3e-3, "model_name_or_path": stock[kind]}
    train(train_dataset=rows, preset=preset, output_dir=(run := tmp_path / "run"), **settings)
    python, env = request.getfixturevalue(version), isolated(tmp_path, HF_HUB_OFFLINE="1")
    done = run_python(
        "-c", LOAD, "walk twice", tmp_path / "copy", run, python=python, cwd=tmp_path, env=env
    )
    assert [text.split() for text in json.loads(done.stdout.splitlines()[-1])[0]] == [
        ["GO"] * 2
    ] * 6


@pytest.mark.parametrize("version", ["newest", "oldest"])
@pytest.mark.parametrize("name", ON_GRIDS)
def test_a_model_of_grids_loads_with_only_torch_and_transformers(name, version, request, tmp_path):
    assemble_model(SHIPPED / name, folder := tmp_path / "repository", "lab/model")
    inputs, key, answer = ON_GRIDS[name]
    script = f"""
from handler import EndpointHandler
request = dict(inputs={inputs})
(handler := EndpointHandler(".")).pipeline.save_pretrained("../copy")
print([each(request)[0]["{key}"] for each in (handler, EndpointHandler("../copy"))])
"""
    python, env = request.getfixturevalue(version), isolated(tmp_path, HF_HUB_OFFLINE="1")
    done = run_python("-c", script, python=python, cwd=folder, env=env)
    assert done.stdout.strip() == str([answer] * 2)


def test_the_wheel_trains_on_the_oldest_transformers_without_datasets_or_evaluate(oldest, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "modeling_cgps_aux", source / "modeling_cgps_aux")
    for name in BUILD_FILES:
        shutil.copy(ROOT / name, source)
    pip = ["-m", "pip", "install", "--quiet", "--no-compile"]
    run_python(*pip, "accelerate", "num2words", "rapidfuzz", python=oldest, env=os.environ)
    run_python(
        *pip, "--no-deps", "--target", tmp_path / "installed", source, python=oldest, env=os.environ
    )

    script = """
import importlib.util, sys
from modeling_cgps_aux.cli import main
assert not importlib.util.find_spec("datasets") and not importlib.util.find_spec("evaluate")
for preset in ("fast", "paper", "transformer"):
    flags = ["--task", "scan/addprim_turn_left", "--train_fraction", "0.01", "--max_steps", "30"]
    assert main(["train", *flags, "--preset", preset, "--output_dir", preset]) == 0
assert main(["train", "--task", "babyai/goto_local", "--max_steps", "5"]) == 0
assert main(["evaluate", "fast"]) == 0
assert main(["predict", "paper", "walk twice", "--num_beams", "2"]) == 0
"""
    env = isolated(tmp_path, PYTHONPATH=str(tmp_path / "installed"), HF_HUB_OFFLINE="1")
    done = run_python("-c", script, python=oldest, cwd=tmp_path, env=env)
    assert done.stdout.count("of 1,208 test rows") == 3


def test_the_handler_runs_from_its_own_requirements(newest, tmp_path):
    assemble_model(SHIPPED / "fast-length", folder := tmp_path / "repository", "lab/model")
    assert (folder / "requirements.txt").read_text().split() == MODEL_REQUIREMENTS
    script = f"""
from handler import EndpointHandler
print(EndpointHandler(".")({{"inputs": {COMMAND!r}}})[0]["generated_text"])
"""
    done = run_python(
        "-c", script, python=newest, cwd=folder, env=isolated(tmp_path, HF_HUB_OFFLINE="1")
    )
    assert done.stdout.strip() == ACTIONS


@contextmanager
def demo_page(model, tmp_path, as_space=False):
    """A browser's page of the demo, served by `cgps demo` or from a Space's own files."""
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    port, folder = free_port(), tmp_path / "space"
    if as_space:
        assemble_space(SHIPPED / model, folder, "lab/demo")
        command = [new_environment(tmp_path / "venv", "-r", folder / "requirements.txt"), "app.py"]
        env = isolated(tmp_path, GRADIO_SERVER_PORT=str(port))
    else:
        arguments = ["demo", SHIPPED / model, "--port", str(port)]
        command = [sys.executable, "-m", "modeling_cgps_aux.cli", *arguments]
        folder, env = tmp_path, environment()

    with subprocess.Popen(command, cwd=folder, env=env) as server, sync_playwright() as playwright:
        try:
            wait_for(port, server)
            page = playwright.chromium.launch(executable_path=browser).new_page(
                viewport={"width": 1200, "height": 900}
            )
            page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
            page.goto(f"http://127.0.0.1:{port}")
            yield page
        finally:
            server.terminate()


def submit(page, command):
    box = page.get_by_label("Command")
    box.fill(command)
    box.press("Enter")


def test_the_demo_in_a_browser_from_a_spaces_own_files(tmp_path):
    with demo_page("fast-length", tmp_path, as_space=True) as page:
        submit(page, "Jump opposite left twice after walk around right")
        expect(page.get_by_text("14 actions for “Jump opposite")).to_be_visible(timeout=30_000)
        expect(page.locator(".clause")).to_have_count(2)
        expect(page.locator(".repeat")).to_have_count(3)
        expect(page.get_by_label("The path")).to_be_visible()
        expect(page.locator(".panels > [role=img]")).to_have_count(4)
        submit(page, "jump around left thrice and walk around right thrice")
        expect(page.locator(".action")).to_have_count(48, timeout=30_000)
        assert_fits_a_phone(page)

        submit(page, "<b>jump</b>")
        expect(page.locator(".cgps .error")).to_contain_text("'<b>jump</b>'", timeout=30_000)
        expect(page.locator(".cgps b")).to_have_count(0)


def test_the_demo_of_a_grid_in_a_browser(tmp_path):
    with demo_page("gscan", tmp_path) as page:
        page.get_by_role("button", name=(example := "push a big cylinder while zigzagging")).click()
        expect(page.get_by_text(f"actions for “{example}”")).to_be_visible(timeout=30_000)
        expect(page.get_by_label("Command")).to_have_value(example)
        first = page.get_by_label("The scene").inner_html()

        page.get_by_role("button", name="Another scene").click()
        expect(page.get_by_role("heading", name="Scene 2")).to_be_visible(timeout=30_000)
        second = page.get_by_label("The scene").inner_html()
        assert second != first
        submit(page, f"{example}!")
        expect(page.get_by_text(f"actions for “{example}!”")).to_be_visible(timeout=30_000)
        titled = second.replace(f"{example}<", f"{example}!<")  # its title is the command
        assert page.get_by_label("The scene").inner_html() == titled
        assert_fits_a_phone(page)


def assert_fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 844})
    edges = "all => all.map(element => element.getBoundingClientRect().right)"
    assert 300 < max(page.locator(".cgps *").evaluate_all(edges)) <= 390


def wait_for(port, server):
    for _ in range(600):
        assert server.poll() is None
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.2)
    pytest.fail("the demo did not start")
