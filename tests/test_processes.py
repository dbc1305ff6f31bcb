"""Runs in processes of their own: launched by Accelerate, spread over two, or killed."""

import json
import signal
import subprocess
import sys
import time

import pytest
import torch
from accelerate.commands.config.config_args import load_config_from_file
from safetensors.torch import load_file
from support import ROOT, TINY_FLAGS, TINY_TASK, environment, free_port, run_python

LAUNCH = ["-m", "accelerate.commands.launch"]
CONFIGS = ROOT / "training/accelerate"


def weights(folder):
    return load_file(folder / "model.safetensors")


@pytest.mark.parametrize(
    ("name", "machines", "processes"),
    [("one_gpu", 1, 1), ("several_gpus", 1, 2), ("several_machines", 2, 4)],
)
def test_accelerate_reads_the_gpu_configs(name, machines, processes):
    config = load_config_from_file(str(CONFIGS / f"{name}.yaml"))
    assert (config.num_machines, config.num_processes) == (machines, processes)


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["paper", "fast"])
def test_two_processes_have_the_gradient_and_the_scores_of_one(preset, cgps, tmp_path):
    flags = [
        *(
            "--task",
            TINY_TASK,
            "--preset",
            preset,
            *TINY_FLAGS,
            "--use_cpu",
            "--label_fraction",
            "0.6",
        ),
        *(
            "--embedding_noise",
            "0",
            "--state_noise",
            "0",
            "--steps_per_example",
            "0",
            "--batch_by_length",
            "false",
        ),
        *(
            "--optim",
            "sgd",
            "--learning_rate",
            "0.05",
            "--max_grad_norm",
            "0",
            "--warmup_steps",
            "0",
        ),
        *("--max_steps", "3", "--logging_steps", "1"),
    ]
    one, two = tmp_path / "one", tmp_path / "two"
    assert cgps("train", *flags, "--output_dir", one)[0] == 0
    done = run_python(
        *LAUNCH,
        "--config_file",
        CONFIGS / "two_cpu_processes.yaml",
        "--main_process_port",
        free_port(),
        "training/train.py",
        *flags,
        "--output_dir",
        two,
        "--ddp_backend",
        "gloo",
        "--per_device_train_batch_size",
        4,
        "--gradient_accumulation_steps",
        2,
    )
    assert done.stdout.count("Exact match") == 1
    torch.testing.assert_close(weights(two), weights(one))

    records = [json.loads((folder / "run.json").read_text()) for folder in (one, two)]
    assert records[1]["environment"]["processes"] == 2
    scores = [
        {k: v for k, v in record["scores"].items() if "runtime" not in k} for record in records
    ]
    assert scores[0] == scores[1] and scores[1]["test_rows"] == 23
    logs = [
        json.loads((folder / "trainer_state.json").read_text())["log_history"][1]
        for folder in (one, two)
    ]
    assert logs[1] == pytest.approx(logs[0], rel=1e-4)


@pytest.mark.slow
def test_two_processes_train_a_goal_model(tmp_path):
    launch = ["--config_file", CONFIGS / "two_cpu_processes.yaml"]
    launch += ["--main_process_port", free_port(), "training/train.py"]
    flags = ["--task", "babyai/goto_local", "--supervision", "learned_mask", "--max_steps", 250]
    flags += ["--use_cpu", "--ddp_backend", "gloo", "--output_dir", tmp_path]
    assert run_python(*LAUNCH, *launch, *flags).stdout.count("Exact match") == 1
    scores = json.loads((tmp_path / "all_results.json").read_text())
    assert (scores["test_rows"], scores["test_exact_match"]) == (480, 1)


@pytest.mark.slow
def test_accelerate_launch_on_one_cpu(tmp_path):
    done = run_python(
        *LAUNCH,
        "training/train.py",
        "--task",
        TINY_TASK,
        "--max_steps",
        2,
        "--output_dir",
        tmp_path,
    )
    assert f"The model is in {tmp_path}" in done.stdout
    assert "Warning" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_run_resumes_to_the_same_weights(number, cgps, tmp_path):
    flags = [
        "--task",
        TINY_TASK,
        *TINY_FLAGS,
        "--max_steps",
        "80",
        "--save_steps",
        "2",
        "--dropout",
        "0.1",
    ]
    killed = tmp_path / "killed"
    command = [sys.executable, "training/train.py", *flags, "--output_dir", killed]
    with subprocess.Popen(
        command, cwd=ROOT, env=environment(), stderr=subprocess.PIPE, text=True
    ) as process:
        # Wait for a save in progress, with a whole checkpoint before it.
        while not (len(list(killed.glob("checkpoint-*"))) > 1 and (killed / ".saving").exists()):
            assert process.poll() is None
            time.sleep(0.002)
        process.send_signal(number)
        err = process.communicate()[1]
    if number == signal.SIGTERM:
        assert process.returncode == 143 and "same command again" in err and "Traceback" not in err

    status, _, err = cgps("train", *flags, "--output_dir", killed, "--save_steps", 100)
    assert status == 0 and "Resuming from" in err
    cgps("train", *flags, "--output_dir", tmp_path / "unbroken", "--save_steps", 100)
    torch.testing.assert_close(weights(killed), weights(tmp_path / "unbroken"), rtol=0, atol=0)
