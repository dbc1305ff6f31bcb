"""Each way of installing the package, into a new environment outside the checkout."""

import os
import shutil
import subprocess
import venv

import pytest
from support import BUILD_FILES, ROOT, isolated, new_environment, run_python

pytestmark = pytest.mark.slow

USE = """
import evaluate, modeling_cgps_aux
from modeling_cgps_aux.cli import main
from modeling_cgps_aux.runs.settings import preset_names
print(modeling_cgps_aux.__file__, *preset_names())
metric = evaluate.load(modeling_cgps_aux.METRIC_PATH)
assert metric.compute(predictions=[["a"]], references=[["a"]])["exact_match"] == 1
assert main(["plot", "curves", "model"]) == main(["demo", "model"]) == 2
"""


def pip(python, *arguments):
    run_python("-m", "pip", "--quiet", *arguments, python=python, cwd="/", env=os.environ)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the files that a build may use."""
    folder = tmp_path_factory.mktemp("source")
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "modeling_cgps_aux", folder / "modeling_cgps_aux", ignore=ignored)
    for name in (*BUILD_FILES, "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Source"]):
        subprocess.run([*git, *command], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def dependencies(source, tmp_path_factory):
    """A folder of just what setup.py requires, which the environments share. It also builds."""
    folder = tmp_path_factory.mktemp("dependencies")
    python = new_environment(folder, "build")
    run_python("-m", "build", source, python=python, cwd=folder, env=os.environ)
    pip(python, "install", "--no-compile", *source.glob("dist/*.whl"))
    pip(python, "uninstall", "--yes", "modeling-cgps-aux")
    return next(folder.glob("lib/python*/site-packages"))


@pytest.mark.parametrize("route", ["*.whl", "*.tar.gz", "git"])
def test_an_installed_package_trains_and_predicts(route, source, dependencies, tmp_path):
    venv.create(tmp_path / "venv", with_pip=True)
    (packages,) = tmp_path.glob("venv/lib/python*/site-packages")
    (packages / "dependencies.pth").write_text(str(dependencies))
    python, command = tmp_path / "venv/bin/python", tmp_path / "venv/bin/cgps"
    origin = [f"git+{source.as_uri()}"] if route == "git" else source.glob(f"dist/{route}")
    pip(python, "install", *origin)

    def run(program, *arguments):
        env = isolated(tmp_path, HF_HUB_OFFLINE="1")
        return run_python(*arguments, python=program, cwd=tmp_path, env=env)

    assert "usage: cgps" in run(command, "--help").stdout
    (tmp_path / "pairs.csv").write_text("input,output,aux_left\na,A,0\nb,B,0\n")
    flags = ["--train_file", "pairs.csv", "--max_steps", 100, "--output_dir", "model"]
    trained, predicted = run(command, "train", *flags), run(command, "predict", "model", "a", "b")
    assert (predicted.stdout, predicted.stderr) == ("A\nB\n", "")
    assert "warn" not in trained.stderr.lower()

    done = run(python, "-c", USE)
    location, *presets = done.stdout.split()
    assert location.startswith(str(packages))
    assert presets == sorted(path.stem for path in source.glob("*/runs/presets/*.yaml"))
    assert '".[plot]"' in done.stderr and '".[demo]"' in done.stderr
