"""The checkpoints and records that earlier releases wrote still open, and their flags apply."""

import dataclasses
import json
import runpy
import shlex
import shutil

import pytest
from support import ROOT, SHIPPED
from transformers.hf_argparser import string_to_bool

import modeling_cgps_aux
from modeling_cgps_aux import train
from modeling_cgps_aux.runs import settings as presets
from modeling_cgps_aux.runs.record import RunRecord
from modeling_cgps_aux.runs.settings import SettingsParser
from modeling_cgps_aux.runs.training_pairs import splits_of_run

RELEASED = ROOT / "tests/released"
WRITER = runpy.run_path(str(RELEASED / "write.py"))
# With a value that is not the default, and the preset that each applies to.
TRAINING_FLAGS = [
    "--preset paper --train_file pairs.csv --validation_file pairs.csv --test_file pairs.csv "
    "--source_column source --target_column 2 --aux induce --stream_set paper --streams seq1 "
    "--drop_duplicates --train_fraction 0.99 --label_fraction 0.5 --subset_seed 1 --data_dir . "
    "--decoder_type transformer --intermediate_size 8 --encoder_layers 1 "
    "--num_attention_heads 1 --decoder_layers 1 --dropout 0.1 --block_style t5 --clean_every 2 "
    "--position_buckets 5 --position_tilt 1 --position_decay 0.1 --cross_position_bias "
    """--heads '{"seq1": {"key": "c"}}' --loss_weights '{"seq1": 2}' --tie_aux_embeddings """
    "--scale_logits --embedding_std 0.5 --embedding_noise 0.5 --embedding_penalty 0.1 "
    "--word_dropout 0.1 --embedding_rate_factor 2 --rare_length_boost 0.1 --rare_word_boost 0.1 "
    "--batch_by_length false",
    "--preset fast --train_file pairs.csv --word_classes --token_classes false --state_noise 0.5 "
    "--state_penalty 0.1 --outermost_weight 2 --steps_per_example 2 --max_restarts 1 "
    "--fit_threshold 0.9 --deepen_below 0.5",
    "--dataset_name dataset --dataset_config_name default --labeller test_release:countdown",
    "--task gscan --train_size 200 --test_size 2 --few_shot 1 --generator_seed 1 --sight 2 "
    """--sparsity 0.1 --reads '{"turn": ["offset"]}' --quote_outermost false --no_own_frame """
    "--no_hold_segments",
    "--task babyai/goto_local --environment generated --scenes_per_mission 2 --held_out red_ball "
    "--scorer plain --supervision learned_mask --mask_width 2",
]


def countdown(example):
    return {"left": list(reversed(range(len(example.target))))}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A working folder with a copy of the fixtures."""
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "released"))
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "datasets")
    return tmp_path / "released"


@pytest.mark.parametrize("name", WRITER["RUNS"])
def test_a_checkpoint_opens_and_predicts_the_same(name):
    then = json.loads((RELEASED / name / "answers.json").read_text())
    now = WRITER["answers"](RELEASED / name, name)
    assert now["logits"] == pytest.approx(then["logits"], abs=1e-4)
    for record, before in zip(now.get("records", []), then.get("records", []), strict=True):
        assert record.items() >= before.items()


@pytest.mark.parametrize("name", WRITER["RUNS"])
def test_a_finished_run_is_known_by_its_record_which_is_read_whole(name, folder):
    written = json.loads((folder / name / "run.json").read_text())
    result = train(**WRITER["RUNS"][name], output_dir=name)
    assert dataclasses.asdict(result.record).items() >= written.items()


def test_a_record_opens_whole_with_settings_that_no_longer_exist(folder):
    """750aa73 wrote it, for `--train_file data/pairs.csv --preset tree --tally_weight 0.5`."""
    written = json.loads((path := folder / "run-750aa73.json").read_text())
    record = RunRecord.load(path)
    assert dataclasses.asdict(record) == written
    assert record.splits == ["train"] and "--preset tree" in record.command
    retired = dataclasses.replace(record, settings=record.settings | {"retired_weight": 0.5})
    assert retired.difference(record) is None
    (folder / "data").mkdir()
    shutil.move("pairs.csv", "data")
    assert len(splits_of_run(record, {})["train"]) == record.data["train"]["rows"]


def test_an_unfinished_run_resumes(folder, caplog):
    with caplog.at_level("INFO", "modeling_cgps_aux"):
        result = train(**WRITER["RUNS"]["chain"], output_dir="unfinished")
    assert "Resuming from" in caplog.text and result.scores["train_steps"] == 40


def test_a_retuned_preset_keeps_a_finished_run_and_resumes_none(folder, monkeypatch, caplog):
    retuned = shutil.copytree(presets.FOLDER, folder / "presets")
    with (retuned / "fast.yaml").open("a") as file:
        file.write("dropout: 0.5\n")
    monkeypatch.setattr(presets, "FOLDER", retuned)
    assert "dropout" not in train(**WRITER["RUNS"]["chain"], output_dir="chain").record.settings
    assert "Its preset has changed since" in caplog.text
    with pytest.raises(modeling_cgps_aux.InputError, match=r"holds another run \(dropout"):
        train(**WRITER["RUNS"]["chain"], output_dir="unfinished")


def test_a_finished_run_is_refused_once_its_users_own_preset_is_edited(folder):
    settings = WRITER["RUNS"]["transformer"] | {"preset": "mine.yaml", "max_steps": 2}
    (folder / "mine.yaml").write_text("extends: paper\n")
    train(**settings, output_dir="mine")
    (folder / "mine.yaml").write_text("extends: paper\ndropout: 0.5\n")
    with pytest.raises(modeling_cgps_aux.InputError, match=r"holds another run \(dropout"):
        train(**settings, output_dir="mine")


def test_a_flag_for_true_or_false_needs_no_value():
    parser = SettingsParser()
    switches = [action.dest for action in parser._actions if action.type is string_to_bool]
    assert "use_cpu" in switches
    assert parser.parse([f"--{name}" for name in switches]) == dict.fromkeys(switches, True)
    assert parser.parse(["--use_cpu", "false"]) == {"use_cpu": False}


@pytest.mark.parametrize("flags", TRAINING_FLAGS, ids=lambda flags: flags[:25])
def test_each_training_flag_applies(flags, folder, cgps, short_outputs):
    (folder / "dataset").mkdir()
    shutil.copy("pairs.csv", "dataset/train.csv")
    small = ["--hidden_size", 8, "--max_steps", 2, "--output_dir", "run"]
    status, _, err = cgps("train", *shlex.split(flags), *small)
    assert status == 0, err
    named = {word[2:].removeprefix("no_") for word in flags.split() if word.startswith("--")}
    recorded = json.loads((folder / "run/run.json").read_text())["overrides"]
    assert named - {"data_dir"} <= recorded.keys()


@pytest.mark.parametrize(
    "line",
    [
        "train --model_name_or_path chain --train_file new.csv --new_words_only --max_steps 2",
        "predict chain tap --device cpu --format aligned --follow repeats=1 --num_beams 2",
        "predict t5 --input_file pairs.csv --source_column source --batch_size 2 --format jsonl",
        "predict walker 'push a circle' --task gscan --max_new_tokens 3",
        "predict goal 'go to a red ball' --format jsonl",
        "evaluate pointer --test_file pairs.csv --source_column source --target_column target",
        "evaluate lstm --task gscan --split visual --data_dir . --output_file out.jsonl",
        "evaluate transformer --test_file pairs.csv --batch_size 4 --num_beams 2 --device cpu",
        "evaluate goal --environment generated",
        "label --train_file pairs.csv --validation_file pairs.csv --test_file pairs.csv --split "
        "test --aux induce --stream_set paper --show 1 --output_file out.tsv",
        "label --train_file pairs.csv --labeller test_release:countdown 'tap double'",
        "label --task gscan --train_size 9 --test_size 1 --few_shot 1 --generator_seed 1",
        "plot length chain --test_file pairs.csv --output_file plot.pdf",
        "plot goal goal 'go to a red ball' --scene 2",
        "plot heatmaps goal walker",
        f"plot curves {SHIPPED / 'gscan'}",
        "publish t5 lab/model --dry_run --private",
        "publish walker lab/demo --dry_run --space",
        "sweep study.yaml --table_only --records_dir . --tables_dir out --runs_dir runs "
        "--workers 1 --shard 0/2 --data_dir .",
    ],
    ids=lambda line: line[:25],
)
def test_each_command_runs_with_its_flags(line, folder, cgps):
    (folder / "new.csv").write_text("source,target\nsnap,SNAP\n")
    status, out, err = cgps(*shlex.split(line))
    assert status == 0 and out, err


def test_a_sweep_finds_a_record_by_its_name(folder, cgps):
    assert "not run" not in cgps("sweep", "study.yaml", "--table_only", "--records_dir", ".")[1]
