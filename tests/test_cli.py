import io
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pytest
import torch
from huggingface_hub.utils import are_progress_bars_disabled
from support import ROOT, SHIPPED, TINY, TINY_FLAGS, TINY_TASK

from modeling_cgps_aux import train
from modeling_cgps_aux.cli import main
from modeling_cgps_aux.cli.menu import COMMANDS
from modeling_cgps_aux.runs.settings import OWN_FIELDS, STOCK_FIELDS

MODEL = SHIPPED / "fast-length"


def assert_refused(result, *words):
    status, out, err = result
    assert (status, out) == (2, "")
    assert err.startswith("error: ") and err.count("\n") == 1
    assert [word for word in words if word not in err] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_help(command, cgps, capsys):
    assert command in cgps()[1]
    with pytest.raises(SystemExit, match="0"):
        cgps(command, "--help")
    assert f"usage: cgps {command}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "status"), [([], 0), (["--help"], 0), (["-h"], 0), (["trian"], 2), (["--x"], 2)]
)
def test_the_launcher_answers_as_the_package_does_with_no_library(arguments, status, cgps):
    program = "import sys, cgps_launcher; sys.exit(cgps_launcher.main())"
    command = [sys.executable, "-S", "-E", "-c", program, *arguments]  # with no site-packages
    done = subprocess.run(command, cwd=ROOT, text=True, capture_output=True)
    expected = cgps(*arguments)
    assert done.returncode == expected[0] == status
    assert (done.stdout.split(), done.stderr) == (expected[1].split(), expected[2])
    assert all(name in done.stdout + done.stderr for name in COMMANDS)


def test_the_launcher_hands_a_command_to_the_package(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["cgps", "predict", str(MODEL), "jump"])
    assert runpy.run_path(str(ROOT / "cgps_launcher.py"))["main"]() == 0
    assert capsys.readouterr().out == "I_JUMP\n"


def test_the_help_of_train_groups_our_flags_and_help_all_has_the_rest(cgps, capsys):
    def page(flag):
        with pytest.raises(SystemExit, match="0"):
            cgps("train", flag)
        text = capsys.readouterr().out
        return text, re.findall(r"^  --(\w+)", text, re.MULTILINE)

    (text, brief), (_, whole) = page("--help"), page("--help_all")
    assert len(brief) == len(set(brief)) and {*OWN_FIELDS, "help_all", "seed"} <= set(brief)
    assert len(STOCK_FIELDS.keys() & brief) < 10 and {*OWN_FIELDS, *STOCK_FIELDS} <= set(whole)
    assert text.index("\ndata:") < text.index("\n  --train_file") < text.index("\ntraining:")


@pytest.mark.parametrize(
    ("arguments", "first"),
    [
        ("train --learning_rat 1", "--learning_rate"),
        ("train --hiden-size=8", "--hidden_size"),
        ("train --epochs 3", "--num_train_epochs"),
        ("train --batch_size 3", "--.*_batch_size"),
        ("evaluate model --tset_file a.csv", "--test_file"),
        ("label --output a.csv", "--output_file"),
    ],
)
def test_an_unknown_flag_gets_the_nearest_three(arguments, first, cgps):
    assert_refused(result := cgps(*arguments.split()), f"cgps {arguments.split()[0]} --help")
    assert re.search(rf"nearest are {first}, --\w+, --\w+\. See", result[2])


def test_quick_saves_and_loads_draw_no_bar_and_the_hubs_stay_on(cgps, capsys, tmp_path):
    train(task=TINY_TASK, max_steps=2, save_steps=1, output_dir=tmp_path, **TINY)
    assert "shards" not in capsys.readouterr().err
    assert "Loading weights" not in cgps("predict", tmp_path, "jump")[2]
    assert not are_progress_bars_disabled()


@pytest.mark.parametrize(("variable", "threads"), [("UNRELATED", 1), ("OMP_NUM_THREADS", 2)])
def test_a_command_takes_one_thread_unless_told(variable, threads, cgps, monkeypatch):
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(variable, "2")
    torch.set_num_threads(2)
    try:
        assert cgps("predict", MODEL, "jump")[0] == 0
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(1)


def test_the_summary_gives_scores_the_folder_and_a_command_that_works(cgps, tmp_path):
    status, out, err = cgps(
        "train",
        "--task",
        TINY_TASK,
        "--max_steps",
        2,
        "--output_dir",
        tmp_path / "my run",
        *TINY_FLAGS,
    )
    assert status == 0 and "2/2" in err
    assert "of 23 test rows" in out and "did not fit its training set" in out
    assert cgps(*shlex.split(out.splitlines()[-1])[1:])[0] == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--task scan/mcd9", ["'scan/mcd9'", "scan/mcd1", "scan/length"]),
        ("--task no_such_module:task", ["no_such_module"]),
        ("--task support:TINY", ["not a Task or a GoalTask"]),
        ("--preset quick", ["'quick'", "fast", "paper-full"]),
        ("--learning_rat 1", ["'--learning_rat'", "--learning_rate"]),
        ("--max_steps ten", ["--max_steps", "'ten'"]),
        ("--max_steps 0", ["max_steps"]),
        ("--seed -1", ["seed"]),
        ("--per_device_train_batch_size 0", ["per_device_train_batch_size"]),
        ("--lr_scheduler_type wobbly", ["wobbly", "cosine"]),
        ("--adam_beta2 1.5", ["beta"]),
        ("--lr_scheduler_type cosine_with_min_lr", ["min_lr"]),
        ("--gradient_checkpointing true", ["checkpointing"]),
        ("--metric_for_best_model bleu", ["exact_match", "loss"]),
        ("--dataloader_drop_last --per_device_train_batch_size 500", ["all 160"]),
        ("--train_fraction 5", ["train_fraction"]),
        ("--loss_weights 3", ["--loss_weights"]),
        ("""--loss_weights '{"seq1": 1}'""", ["'seq1'", "clause"]),
        ("--stream_set tags", ["'tags'", "counters"]),
        ("--preset paper --streams seq3", ["'seq3'", "seq1"]),
        ("--preset paper --steps_per_example 4", ["memoryless"]),
        ("--resume_from_checkpoint true", ["no checkpoint"]),
        ("--resume_from_checkpoint nowhere", ["nowhere"]),
        ("--data_dir nowhere", ["nowhere"]),
        ("--task scan/mcd1 --data_dir .", ["scan/mcd1.json", "scan-splits.tar.gz"]),
    ],
)
def test_bad_training_input_gets_one_line_and_leaves_no_files(
    arguments, words, cgps, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert_refused(cgps("train", "--task", TINY_TASK, *shlex.split(arguments)), *words)
    assert list(tmp_path.iterdir()) == []


def test_an_output_dir_with_something_else_in_it_is_left_alone(cgps, tiny_runs, tmp_path):
    folder = tiny_runs("paper")
    before = (folder / "run.json").read_text()
    assert_refused(
        cgps("train", "--task", TINY_TASK, "--output_dir", folder),
        "another run",
        "preset was paper",
    )
    assert (folder / "run.json").read_text() == before
    (tmp_path / "thesis.tex").write_text("mine")
    assert_refused(cgps("train", "--task", TINY_TASK, "--output_dir", tmp_path), "not empty")
    assert_refused(
        cgps("train", "--task", TINY_TASK, "--output_dir", tmp_path / "thesis.tex"), "is a file"
    )


def test_predict_reads_any_case_and_spacing(cgps):
    assert cgps("predict", MODEL, "Jump  Twice", "walk left") == (
        0,
        "I_JUMP I_JUMP\nI_TURN_LEFT I_WALK\n",
        "",
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([""], ["empty"]),
        (["jump", "jump twise"], ["'twise'", "twice"]),
        ([], ["--input_file"]),
        (["--input_file", "nowhere.txt"], ["nowhere.txt"]),
        (["jump", "--beams", "2"], ["--beams", "--num_beams"]),
        (["jump", "--batch_size", "0"], ["--batch_size"]),
        (["jump", "--device", "abacus"], ["abacus"]),
        (["jump", "--follow", "repeats=7"], ["'7'", "0, 1, 2"]),
        (["jump", "--follow", "action=<pad>"], ["'<pad>'", "I_JUMP"]),
        (["jump", "--follow", "seq1=0"], ["'seq1'", "repeats"]),
    ],
)
def test_bad_prediction_input_gets_one_line(arguments, words, cgps):
    assert_refused(cgps("predict", MODEL, *arguments), *words)


def test_a_bad_row_in_a_file_gets_a_record_and_the_rest_go_on(cgps, tmp_path):
    (tmp_path / "in.txt").write_text("jump twice\ndax\nIN: look OUT: I_LOOK\n")
    status, out, err = cgps(
        "predict",
        MODEL,
        "--input_file",
        tmp_path / "in.txt",
        "--format",
        "jsonl",
        "--batch_size",
        2,
    )
    first, second, third = map(json.loads, out.splitlines())
    assert status == 1 and "1 of 3" in err
    aux = {"clause": [0, 0], "repeats": [1, 0], "steps": [0, 0]}
    assert 0.9 < first.pop("confidence") <= 1
    assert first == {
        "source": "jump twice",
        "prediction": ["I_JUMP"] * 2,
        "text": "I_JUMP I_JUMP",
        "aux": aux,
        "truncated": False,
    }
    assert second["source"] == "dax" and "'dax'" in second["error"]
    assert third["prediction"] == ["I_LOOK"]


def test_redirected_output_is_utf8_whatever_the_code_page(monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    main(["predict", str(SHIPPED / "tree-cogs"), "Zoë saw 🙂 .", "--format", "jsonl"])
    stream.flush()
    assert json.loads(stream.buffer.getvalue().decode("utf-8"))["source"] == "Zoë saw 🙂 ."


def test_a_cut_output_is_reported(cgps):
    _, out, err = cgps("predict", MODEL, "jump thrice", "--max_new_tokens", 2)
    assert out == "I_JUMP I_JUMP\n" and "cut at the length limit" in err


def test_the_actions_obey_an_edited_counter(cgps):
    assert (
        cgps("predict", MODEL, "jump left twice", "--follow", "repeats=2")[1].split()
        == ["I_TURN_LEFT", "I_JUMP"] * 3
    )


@pytest.mark.parametrize("preset", ["paper", "fast", "transformer"])
def test_evaluate_agrees_with_training_and_explains_each_miss(preset, cgps, tiny_runs, tmp_path):
    folder, path = tiny_runs(preset), tmp_path / "out.jsonl"
    status, out, _ = cgps(
        "evaluate", folder, "--task", TINY_TASK, "--output_file", path, "--batch_size", 5
    )
    scores, results = json.loads(out), json.loads((folder / "all_results.json").read_text())
    assert status == 0
    assert scores == {
        k: v for k, v in results.items() if k.startswith("test_") and k != "test_runtime"
    }

    records = [json.loads(line) for line in path.read_text().splitlines()]
    misses = [record for record in records if not record["correct"]]
    assert len(records) == 23 and misses
    assert scores["test_exact_match"] == pytest.approx(1 - len(misses) / 23)
    for miss in misses:
        step = miss["first_error"]["step"]
        assert miss["prediction"][:step] == miss["target"][:step]


def test_a_records_task_is_not_imported_unasked(cgps, tiny_runs):
    assert_refused(cgps("evaluate", tiny_runs("fast")), f"--task {TINY_TASK}")


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("model.safetensors", lambda data: data[:-100], ["damaged"]),
        (
            "config.json",
            lambda data: data.replace(b'"encoder_layers": 1', b'"encoder_layers": 2'),
            ["missing"],
        ),
        (
            "config.json",
            lambda data: data.replace(b'"hidden_size": 32', b'"hidden_size": 16'),
            ["mismatched"],
        ),
        (
            "config.json",
            lambda data: data.replace(b'"format_version": 1', b'"format_version": 9'),
            ["version 9"],
        ),
        ("config.json", lambda data: data[:50], ["config.json"]),
        ("tokenizer.json", lambda data: b"{}", ["Cannot load"]),
        ("tokenizer.json", lambda data: data[:50], ["Cannot load"]),
    ],
)
def test_a_damaged_checkpoint_never_predicts(name, damage, words, cgps, tmp_path):
    copy = shutil.copytree(MODEL, tmp_path / "copy")
    (copy / name).write_bytes(damage((copy / name).read_bytes()))
    assert_refused(cgps("predict", copy, "jump"), *words)


def test_a_folder_that_is_no_checkpoint(cgps, tmp_path):
    assert_refused(cgps("predict", tmp_path, "jump"), "not a checkpoint")
    assert_refused(cgps("predict", tmp_path / "gone", "jump"), "no folder")


def test_label_shows_and_writes_streams(cgps, tmp_path):
    lines = cgps("label", "Walk after jump twice")[1].splitlines()
    assert lines[1:4] == [
        "actions  I_JUMP  I_JUMP  I_WALK",
        "seq1     4       3       0",
        "seq2     8       8       0",
    ]
    assert (
        cgps(
            "label",
            "--task",
            TINY_TASK,
            "--stream_set",
            "counters",
            "--output_file",
            tmp_path / "rows.jsonl",
        )[0]
        == 0
    )
    rows = [json.loads(line) for line in (tmp_path / "rows.jsonl").read_text().splitlines()]
    assert len(rows) == 160 and list(rows[0]) == [
        "source",
        "target",
        "aux_clause",
        "aux_repeats",
        "aux_steps",
    ]
    assert_refused(cgps("label", "twice jump"), "not a command of scan/length")


@pytest.mark.parametrize(
    ("old", "new", "remedy"),
    [
        ("model.safetensors", "pytorch_model.bin", "save_pretrained"),
        ("tokenizer.json", "spiece.model", "pip install sentencepiece"),
        ("tokenizer.json", "added_tokens.json", "such as ByT5"),
    ],
)
def test_a_stock_model_in_another_form_gets_a_remedy(
    old, new, remedy, stock, cgps, tmp_path, monkeypatch
):
    monkeypatch.setattr("modeling_cgps_aux.runs.loading.is_sentencepiece_available", lambda: False)
    copy = shutil.copytree(stock["t5"], tmp_path / "copy")
    (copy / old).rename(copy / new)
    assert_refused(cgps("predict", copy, "jump"), remedy)
