"""`make gpu-check` and `make gpu-train`, on the CPU at small sizes."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import time
from dataclasses import asdict, replace

import gpu_check
import gpu_parts
import gpu_trial
import pytest
import torch
import yaml
from gpu_cases import make_cases
from safetensors.torch import load_file
from support import ROOT, TINY, TINY_FLAGS, TINY_TASK
from transformers import Trainer

from modeling_cgps_aux import InputError
from modeling_cgps_aux.runs.planning import kind_of_run
from modeling_cgps_aux.runs.settings import preset_names, resolve_settings

STEPS, ROWS = 6, 40
SMALL = ["--device", "cpu", "--steps", str(STEPS), "--rows", str(ROWS)]
SOUND = gpu_trial.Trial(3.0, 1.0, gpu_trial.RESUMED_STEPS, 0.01, 200, 199, 0.5)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return make_cases(tmp_path_factory.mktemp("backbones"), ROWS)


@pytest.fixture(autouse=True)
def offline_in_a_folder(tmp_path, monkeypatch, short_outputs):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it used the network"))


def make(*arguments):
    """The commands that make would run, with no environment of ours installed."""
    command = ["make", "--dry-run", "--no-print-directory", "VENV=nowhere", *arguments]
    done = subprocess.run(command, cwd=ROOT, text=True, capture_output=True, check=True)
    return done.stdout.replace("\\\n", "").splitlines()


def recorded():
    with open("runs/gpu-check.json") as file:
        return json.load(file)


def test_there_is_a_case_for_every_family(cases):
    covered = {kind_of_run(resolve_settings(case.settings)) for case in cases.values()}
    assert covered == {kind_of_run(resolve_settings({}, preset)) for preset in preset_names()}


@pytest.mark.slow
def test_every_case_trains_in_bf16_resumes_exactly_and_answers(cases, tmp_path):
    for name, case in cases.items():
        case = replace(case, settings=case.settings | {"per_device_train_batch_size": 4})
        trial = gpu_trial.run_trial(case, "cpu", "bf16", STEPS, tmp_path / name)
        assert (trial.resumed_steps, trial.drift) == (gpu_trial.RESUMED_STEPS, 0), name
        assert trial.same_answers == trial.answers > 0, name


@pytest.mark.slow
def test_the_command_writes_a_record_from_which_its_tables_are_made_again(
    capsys, tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), str(ROOT / "tests")]))
    monkeypatch.setattr(gpu_check, "FULL_RUNS", {"tiny": TINY_TASK})
    monkeypatch.setattr(gpu_parts, "TIMED_TASK", TINY_TASK)
    monkeypatch.setattr(gpu_check, "STEP_MODES", {"bf16": gpu_check.STEP_MODES["bf16"]})
    preset = {"extends": "paper-full", "max_steps": 4, "logging_steps": 2, **TINY}
    (tmp_path / "small.yaml").write_text(yaml.safe_dump(preset))
    flags = [*SMALL, "--preset", "small.yaml", "--minutes", "60"]
    assert gpu_check.run(["fast", "tiny", "step", *flags]) == 0
    table = capsys.readouterr().out
    full, half = (trial["figures"] for trial in recorded()["trials"])
    assert 0 < abs(full["first_loss"] - half["first_loss"]) < 0.1  # bf16 rounds otherwise
    (trained,), (timed,) = (recorded()[name] for name in ("full_runs", "step_times"))
    assert [entry["step"] for entry in trained["figures"]["log"]] == [2, 4]
    assert f"| bf16 | {timed['figures']['step_ms']:.1f} ms |" in table
    assert "| fast in bf16 |" in table and "| tiny | 4 of 4 |" in table
    assert table.count("| ok |") == 4 and str(tmp_path) not in json.dumps(recorded())
    assert gpu_check.run(["--table_only"]) == 0 and capsys.readouterr().out == table
    with pytest.raises(InputError, match="from a CPU"):
        gpu_check.run(["--table_only", "--write"])


def test_a_lost_optimiser_and_other_answers_are_found(cases, tmp_path, monkeypatch):
    def open_second_changed(folder, device):
        opened.append(family := open_model(folder, device))
        for parameter in family.model.parameters() if len(opened) == 2 else ():
            torch.nn.init.normal_(parameter)
        return family

    opened, open_model = [], gpu_trial.open_model
    monkeypatch.setattr(gpu_trial, "open_model", open_second_changed)
    monkeypatch.setattr(Trainer, "_load_optimizer_and_scheduler", lambda *_: None)
    trial = gpu_trial.run_trial(cases["sparse"], "cpu", "fp32", STEPS, tmp_path)
    assert {"the resumed run ended elsewhere", "the CPU answers otherwise"} <= set(trial.faults)


@pytest.mark.parametrize(
    "change", [{"last_loss": 3.0}, {"resumed_steps": 100}, {"drift": float("nan")}]
)
def test_each_other_figure_can_fail(change):
    assert not SOUND.faults and len(replace(SOUND, **change).faults) == 1


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_the_cpu_never_passes_for_a_gpu(cases, tmp_path):
    with pytest.raises(InputError, match="finds no GPU"):
        gpu_check.run([])
    with pytest.raises(RuntimeError, match=r"'cpu'.* in place of .*'cuda'"):
        gpu_trial.run_trial(cases["sparse"], "cuda", "fp32", STEPS, tmp_path)


def test_an_error_is_recorded_and_the_rest_go_on(tmp_path, monkeypatch):
    def trial(parts, case, precision):
        program = "raise RuntimeError('No kernel.\\nMore.')" if precision == "fp32" else "pass"
        with gpu_parts.python(["-c", program], tmp_path / precision, parts.at(1)) as job:
            job.output()
        return asdict(SOUND)

    monkeypatch.setattr(gpu_parts.Parts, "trial", trial)
    assert gpu_check.run(["tree", *SMALL]) == 1
    assert [trial["error"] for trial in recorded()["trials"]] == ["RuntimeError: No kernel.", None]


def test_parts_that_there_was_no_time_for_fail_the_check(cases, capsys):
    assert gpu_check.run([*SMALL, "--minutes", "0"]) == 1
    assert capsys.readouterr().out.count("| not run |") == 2 * len(cases) + 2 + 3


def test_the_deadline_ends_a_part_that_hangs_with_all_that_it_started(tmp_path):
    child = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN); signal.pause()"
    launcher = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    with gpu_parts.python(["-c", launcher], tmp_path / "log", time.time() + 2) as job:
        with pytest.raises(TimeoutError, match="out of time"):
            job.output(timeout=60)  # which lasts while the child holds the pipe
        assert not job.process.is_running()


def test_a_record_from_a_gpu_fills_the_page(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_check, "PAGE", page := shutil.copy(gpu_check.PAGE, tmp_path / "a.md"))
    monkeypatch.setattr(gpu_check, "KEPT_RECORD", kept := tmp_path / "kept.json")
    machine = {"hardware": "A made-up GPU", "versions": {"torch": "2", "transformers": "5"}}
    trial = {"case": "paper", "precision": "bf16", "error": None, "figures": asdict(SOUND)}
    record = {"device": "cuda", "steps": 9, "seconds": 1, "environment": machine, "trials": [trial]}
    record |= {"preset": "paper-full", "full_runs": [], "step_times": []}
    (path := tmp_path / "brought.json").write_text(json.dumps(record))
    assert gpu_check.run(["--table_only", "--write", "--record", str(path)]) == 0
    row = "| paper in bf16 | 3.00 to 1.00 | 1.00% | 199 of 200 | 50% | ok |"
    assert row in page.read_text() and "has not been run" not in page.read_text()
    assert json.loads(kept.read_text()) == record
    path.write_text("[]")
    with pytest.raises(InputError, match="not a record"):
        gpu_check.run(["--table_only", "--record", str(path)])


def test_the_check_installs_nothing():
    (command,) = make("gpu-check", "ARGS=paper")
    assert command.endswith("python3 benchmarks/gpu_check.py paper") and "OFFLINE=1" in command


@pytest.mark.parametrize(
    ("preset", "data"),
    [
        ("paper-full", f"--task {TINY_TASK} --num_train_epochs 0.4"),
        ("lstm-full", "--train_size 20 --test_size 1 --max_steps 4 --eval_steps 2 --save_steps 2"),
    ],
)
def test_a_run_in_timed_sittings_ends_as_an_unbroken_one(preset, data, cgps, tmp_path):
    (command,) = make("gpu-train", f"PRESET={preset}", "MINUTES=0", f"ARGS={data}")
    flags = [*shlex.split(command.partition("training/train.py")[2]), *TINY_FLAGS]
    for step in (1, 2, 3):
        status, out, _ = cgps("train", *flags, "--output_dir", "parts")
        assert status == 0 and f"Saved step {step} of 4 in parts. Give the same command" in out
        assert not (tmp_path / "parts/model.safetensors").exists()
    assert f"Trained {preset}" in cgps("train", *flags, "--output_dir", "parts")[1]
    assert "Trained" in cgps("train", *flags, "--max_minutes", 99, "--output_dir", "whole")[1]
    parts, whole = (load_file(f"{name}/model.safetensors") for name in ("parts", "whole"))
    assert all(torch.equal(parts[name], whole[name]) for name in whole)


@pytest.mark.parametrize("minutes", ["-1", "nan", "soon"])
def test_a_bad_time_is_refused(minutes, cgps):
    status, _, err = cgps("train", "--max_minutes", minutes)
    assert status == 2 and "--max_minutes" in err
