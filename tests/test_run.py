import json
import os
import random
import re
import shlex
import shutil
import signal
from dataclasses import replace
from unittest.mock import Mock

import pytest
import support
import torch
from huggingface_hub import ModelCard
from safetensors.torch import load_file
from support import TINY, TINY_FLAGS, TINY_TASK
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer, T5ForConditionalGeneration

from modeling_cgps_aux import CGPSTrainer, Example, InputError, Task, train
from modeling_cgps_aux.runs.folder import RunFolder
from modeling_cgps_aux.runs.kinds import Attempt
from modeling_cgps_aux.runs.planning import make_plan, plan_for
from modeling_cgps_aux.runs.record import RunRecord
from modeling_cgps_aux.runs.run import make_trainer
from modeling_cgps_aux.runs.settings import SettingsParser, load_preset, resolve_settings
from modeling_cgps_aux.tasks.scan import counters, load_split
from modeling_cgps_aux.tasks.selection import Source


def plan(**settings):
    return make_plan({"task": TINY_TASK} | settings)


def test_fast_generalizes_to_longer_outputs_with_every_word_renamed(tmp_path, monkeypatch):
    splits = load_split("length", None)
    words = sorted({word for row in splits["train"] for word in (*row.source, *row.target)})
    names = dict(
        zip(words, random.Random(7).sample([f"w{i}" for i in range(99)], len(words)), strict=True)
    )

    def renamed(rows):
        return [
            Example([names[w] for w in row.source], [names[w] for w in row.target], counters(row))
            for row in rows
        ]

    task = Task(lambda _: {"train": renamed(splits["train"]), "test": renamed(splits["test"][::8])})
    monkeypatch.setattr(support, "renamed_task", task, raising=False)
    result = train(task="support:renamed_task", seed=11, max_steps=600, output_dir=tmp_path)
    assert result.record.settings["preset"] == "fast"
    assert result.scores["test_exact_match"] >= 0.995
    assert result.scores["test_untuned_exact_match"] >= 0.995


@pytest.mark.parametrize(
    "preset", ["baseline", "cogs", "fast", "paper", "paper-full", "paper-tuned", "transformer"]
)
def test_each_preset_leaves_a_loadable_scored_folder(preset, tiny_runs):
    folder = tiny_runs(preset)
    model, tokenizer = (
        AutoModelForSeq2SeqLM.from_pretrained(folder),
        AutoTokenizer.from_pretrained(folder),
    )
    assert isinstance(model, T5ForConditionalGeneration) == (preset == "transformer")
    assert model.generation_config.max_new_tokens > 4 * 9

    rows = support.tiny_splits()["test"]
    inputs = tokenizer([" ".join(row.source) for row in rows], padding=True, return_tensors="pt")
    texts = tokenizer.batch_decode(model.generate(**inputs), skip_special_tokens=True)
    results = json.loads((folder / "all_results.json").read_text())
    right = sum(text.split() == row.target for text, row in zip(texts, rows, strict=True))
    assert results["test_exact_match"] == right / len(rows)
    assert results["train_steps"] == 60
    assert ModelCard.load(folder / "README.md").data.pipeline_tag is None  # no stock one runs it
    losses = [
        e["loss"]
        for e in json.loads((folder / "trainer_state.json").read_text())["log_history"]
        if "loss" in e
    ]
    assert losses[-1] < losses[0]


def test_only_the_papers_own_model_is_presented_as_it(tiny_runs):
    for preset, is_ours in {"paper": False, "paper-tuned": True}.items():
        assert ("A variant of ours" in (tiny_runs(preset) / "README.md").read_text()) == is_ours


def test_paper_full_has_the_sizes_and_optimiser_of_section_4_2():
    full = plan(preset="paper-full")
    config, settings = full.config, full.settings
    assert (config.encoder_layers, config.decoder_layers, config.num_attention_heads) == (2, 2, 2)
    assert (config.hidden_size, config.intermediate_size, config.embedding_penalty) == (
        128,
        256,
        0.01,
    )
    assert config.head_inputs("seq1") == {"query": "L1-Int", "key": "f", "value": "c"}
    assert (settings["per_device_train_batch_size"], settings["learning_rate"]) == (512, 5e-3)
    assert (settings["lr_scheduler_type"], settings["adam_beta2"]) == ("constant", 0.98)
    assert "max_steps" not in settings


def test_the_recorded_command_trains_the_same_weights(tmp_path):
    overrides = {"loss_weights": {"seq1": 2}, "streams": ["seq1"], "batch_by_length": False}
    first = train(
        task=TINY_TASK, preset="paper", max_steps=3, output_dir=tmp_path / "a", **TINY, **overrides
    )
    again = SettingsParser().parse(shlex.split(first.record.command)[2:])
    assert train(**again, output_dir=tmp_path / "b").record.settings == first.record.settings
    train(**again | {"seed": 1}, output_dir=tmp_path / "c")
    a, b, c = ((tmp_path / name / "model.safetensors").read_bytes() for name in "abc")
    assert a == b != c


def test_the_same_call_resumes_an_unfinished_run_and_returns_a_finished_one(tmp_path, monkeypatch):
    settings = {"task": TINY_TASK, "max_steps": 14, **TINY}
    train(**settings, output_dir=tmp_path / "unbroken")
    step, steps = CGPSTrainer.training_step, []

    def counted(self, *arguments, **options):
        steps.append(self.state.global_step)
        if len(steps) == 6:
            os.kill(os.getpid(), signal.SIGINT)
        return step(self, *arguments, **options)

    monkeypatch.setattr(CGPSTrainer, "training_step", counted)
    with pytest.raises(KeyboardInterrupt):
        train(**settings, output_dir=tmp_path / "broken")
    resumed = train(**settings, output_dir=tmp_path / "broken")
    assert train(**settings, output_dir=tmp_path / "broken").scores == resumed.scores
    assert steps == list(range(14))
    weights = (load_file(tmp_path / name / "model.safetensors") for name in ("broken", "unbroken"))
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_a_run_stopped_while_scoring_takes_no_further_step(tmp_path):
    settings = {
        "task": TINY_TASK,
        "max_steps": 4,
        "lr_scheduler_type": "constant",
        "output_dir": tmp_path,
    }
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CGPSTrainer, "predict", Mock(side_effect=KeyboardInterrupt))
        train(**settings)
    assert train(**settings).scores["train_steps"] == 4
    weights = (
        load_file(folder / "model.safetensors") for folder in (tmp_path, tmp_path / "checkpoint-4")
    )
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize("writer", ["model.safetensors", "optimizer.pt"])
def test_a_full_disk_gets_one_line_and_the_run_resumes(writer, cgps, tiny_runs, tmp_path):
    resource = pytest.importorskip("resource")
    whole = tiny_runs("fast")
    flags = ["--task", TINY_TASK, *TINY_FLAGS, "--max_steps", 60, "--save_steps", 30]
    shutil.copytree(whole / "checkpoint-30", tmp_path / "checkpoint-30")
    replace(RunRecord.load(whole / "run.json"), scores={}).save(tmp_path / "run.json")

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    room = (whole / "checkpoint-60" / writer).stat().st_size - 100
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        status, _, err = cgps("train", *flags, "--output_dir", tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1 and err.splitlines()[-1].startswith(f"error: Could not save in {tmp_path};")
    assert {path.name for path in tmp_path.iterdir() if path.is_dir()} == {"checkpoint-30"}

    assert cgps("train", *flags, "--output_dir", tmp_path)[0] == 0
    assert (tmp_path / "model.safetensors").read_bytes() == (
        whole / "model.safetensors"
    ).read_bytes()


def test_only_a_checkpoint_of_the_same_run_can_be_resumed(tmp_path):
    settings = {"task": TINY_TASK, "max_steps": 4, "save_steps": 2}
    train(**settings, output_dir=tmp_path / "a")
    settings |= {
        "output_dir": tmp_path / "b",
        "resume_from_checkpoint": tmp_path / "a/checkpoint-2",
    }
    with pytest.raises(InputError, match=r"another run \(train_fraction"):
        train(**settings, train_fraction=0.9)
    train(**settings)
    weights = (load_file(tmp_path / name / "model.safetensors") for name in "ab")
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_a_run_that_saved_nothing_gives_up_its_folder_and_users_files_stay(tmp_path):
    settings = {"task": TINY_TASK, "max_steps": 5, "warmup_steps": 0, "output_dir": tmp_path}
    with pytest.raises(FloatingPointError):
        train(**settings, learning_rate=1e30)
    (tmp_path / "checkpoint-best").mkdir()
    assert train(**settings).scores["train_steps"] == 5
    assert (tmp_path / "checkpoint-best").is_dir()


def test_each_pass_over_a_large_split_shows_progress(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("modeling_cgps_aux.data.examples.LARGE_SPLIT", 100)
    train(task=TINY_TASK, max_steps=1, output_dir=tmp_path, **TINY)
    shown = set(re.findall(r"(Labelling|Hashing|Encoding):.*?/(\d+)", capsys.readouterr().err))
    assert shown == {(title, "160") for title in ("Labelling", "Hashing", "Encoding")}


def test_a_folder_that_is_in_use_is_refused(tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(InputError, match="Another process"):
        train(task=TINY_TASK, max_steps=1, output_dir=tmp_path)


def test_a_run_on_changed_data_is_another_run(tmp_path, monkeypatch):
    train(task=TINY_TASK, max_steps=1, output_dir=tmp_path)
    fewer = replace(support.tiny_task, load=lambda _: {"train": support.short_pairs()[:100]})
    monkeypatch.setattr(support, "tiny_task", fewer)
    with pytest.raises(InputError, match="the data differs"):
        train(task=TINY_TASK, max_steps=1, output_dir=tmp_path)


def test_restarts_follow_the_training_fit_unless_max_steps_is_given(tmp_path):
    (tmp_path / "short.yaml").write_text(
        "extends: fast\nmax_steps: 2\nmax_restarts: 2\nlearning_rate: 3e-3\n"
    )
    settings = {"task": TINY_TASK, "preset": tmp_path / "short.yaml"}
    unfitted = train(**settings, output_dir=tmp_path / "a")
    assert (unfitted.record.restarts, unfitted.scores["train_fitted"]) == (2, False)
    assert train(**settings, fit_threshold=0, output_dir=tmp_path / "b").record.restarts == 0
    assert train(**settings, max_steps=2, output_dir=tmp_path / "c").record.restarts == 0
    a, b, c = (
        AutoModel.from_pretrained(tmp_path / name).encoder.primitive.weight for name in "abc"
    )
    assert torch.equal(b, c) and not torch.equal(a, b)


@pytest.mark.parametrize(("below", "size"), [(0.99, (2, 2)), (0, (1, 1))])
def test_a_restart_after_a_poor_fit_is_deeper_also_when_resumed(below, size, tmp_path):
    settings = {"task": TINY_TASK, "max_steps": 4, "save_steps": 2, "max_restarts": 1, **TINY}
    train(**settings, deepen_below=below, output_dir=tmp_path / "a")
    resume = {"resume_from_checkpoint": tmp_path / "a/checkpoint-2", "output_dir": tmp_path / "b"}
    train(**settings, deepen_below=below, **resume)
    whole, resumed = (AutoModel.from_pretrained(tmp_path / name) for name in "ab")
    assert (whole.config.encoder_layers, whole.config.num_attention_heads) == size
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict())


def test_a_second_near_miss_deepens_the_model():
    plan = make_plan({"task": TINY_TASK})
    assert [plan.next_attempt(Attempt(n), None, 0.995).deepenings for n in (0, 1)] == [0, 1]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"aux": "none"}, "there are none"),
        ({"task": "support:copying_task", "aux": "induce"}, "none could be induced"),
        ({"task": "support:tagged_task"}, "they repeat"),
    ],
)
def test_the_default_preset_gives_way_where_streams_do_not_tell_steps_apart(
    settings, reason, caplog
):
    assert plan(**settings).config.decoder_type == "transformer"
    assert reason in caplog.text and "paper preset" in caplog.text
    with pytest.raises(InputError, match=reason):
        plan(preset="fast", **settings)


def test_unordered_scores_a_program_whose_children_come_in_another_order(tmp_path):
    settings = {"train_dataset": [("go", "f ( a , b )")], "test_dataset": [("go", "f ( b , a )")]}
    settings |= {"preset": "cogs", "max_steps": 30, "warmup_steps": 0, "learning_rate": 0.02}
    runs = [train(**settings, unordered=on, output_dir=tmp_path / str(on)) for on in (False, True)]
    assert [run.scores["train_exact_match"] for run in runs] == [1, 1]
    assert [run.scores["test_exact_match"] for run in runs] == [0, 1]
    assert "--unordered true" in runs[1].record.command


def test_a_task_whose_metric_ignores_order_is_scored_so_unless_told(monkeypatch):
    monkeypatch.setattr(support, "tiny_task", replace(support.tiny_task, unordered=True))
    assert plan().settings.unordered and not plan(unordered=False).settings.unordered


def test_a_fraction_is_all_that_the_model_learns_from():
    few = plan(train_fraction=0.01)
    (only,) = few.splits["train"]
    assert set(few.tokenizer.get_vocab()) - set(few.tokenizer.all_special_tokens) == {
        *only.source,
        *only.target,
    }
    assert few.config.word_classes == []
    assert few.config.stream_sizes["steps"] == max(only.aux["steps"]) + 1


def test_subsets_nest_and_have_a_seed_of_their_own():
    def rows(**settings):
        return {" ".join(row.source) for row in plan(**settings).splits["train"] if row.aux}

    tenth = rows(train_fraction=0.1, subset_seed=3)
    assert len(tenth) == 16 and tenth < rows(train_fraction=0.5, subset_seed=3)
    assert (
        tenth
        == rows(train_fraction=0.1, subset_seed=3, seed=9)
        != rows(train_fraction=0.1, subset_seed=4)
    )
    assert tenth == rows(label_fraction=0.1, subset_seed=3)
    assert len(plan(label_fraction=0.1).splits["train"]) == 160


def test_a_presets_entries_follow_their_streams():
    both = plan(preset="paper", heads={"seq1": {"key": "c"}}).config
    assert (both.head_inputs("seq1")["key"], both.head_inputs("seq2")["value"]) == ("c", "p")
    rekeyed = plan(preset="paper", heads={"seq2": {"key": "f"}}).config
    assert rekeyed.head_inputs("seq2") == {"query": "L2-Out", "key": "f", "value": "p"}
    first = plan(preset="paper", streams=["seq1"])
    assert first.config.heads == first.settings["loss_weights"] == {}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_step: 3", "'max_step'; the nearest are max_steps"),
        ("max_steps: many", "'many' is not a valid value for max_steps"),
        ("max_steps:", "None is not a valid value"),
        ("a: [1", "line 1: not valid YAML"),
        ("- 1", "must hold 'name: value'"),
        ("extends: mine.yaml", "extends itself"),
    ],
)
def test_a_broken_preset_file_is_named(text, message, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=f"mine.yaml.*{message}"):
        load_preset(str(tmp_path / "mine.yaml"))


def test_a_newer_record_is_refused(tmp_path):
    RunRecord({}, {}, {}, format_version=2).save(tmp_path / "run.json")
    with pytest.raises(InputError, match="newer release"):
        RunRecord.load(tmp_path / "run.json")


@pytest.mark.parametrize(
    ("name", "recorded"),
    [("acme/plans/a.tsv", "a.tsv"), ("acme/plans/a.en,acme/plans/a.fr", "a.en,a.fr")],
)
def test_a_run_names_no_folder_and_evaluate_finds_its_pairs(
    name, recorded, cgps, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "acme/plans").mkdir(parents=True)
    pairs = [(row.source_text, row.target_text) for row in support.short_pairs()[:40]]
    for file, lines in {"a.tsv": map("\t".join, pairs), "a.en": dict(pairs)}.items():
        (folder / file).write_text("\n".join(lines))
    (folder / "a.fr").write_text("\n".join(dict(pairs).values()))
    (folder / "mine.yaml").write_text("extends: baseline\n")
    settings = {"preset": "acme/plans/mine.yaml", "split_by": "random", "max_steps": 1, **TINY}
    result = train(train_file=name, **settings, output_dir="acme/run")
    assert result.record.settings["train_file"] == recorded
    assert files_with(b"acme", result.output_dir) == []
    monkeypatch.chdir(folder)
    assert json.loads(cgps("evaluate", "../run")[1])["test_rows"] == 8


def test_a_fine_tuned_model_does_not_name_the_folder_of_its_start(stock, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(stock["t5"], "acme/base")
    rows = [{"source": "walk", "target": "left", "aux_n": [0]}]
    best = {"load_best_model_at_end": True, "eval_strategy": "steps", "eval_steps": 1}
    settings = {"train_dataset": rows, "eval_dataset": rows, "max_steps": 1, **best}
    run = train(model_name_or_path="acme/base", **settings, output_dir="acme/run")
    assert files_with(b"acme", run.output_dir) == []


def files_with(text, folder):
    return [path.name for path in folder.iterdir() if path.is_file() and text in path.read_bytes()]


def test_weights_are_as_readable_as_the_other_files(tiny_runs):
    for folder in (tiny_runs("fast"), tiny_runs("fast") / "checkpoint-60"):
        weights, config = (folder / name for name in ("model.safetensors", "config.json"))
        assert weights.stat().st_mode == config.stat().st_mode


def test_python_trains_on_one_thread_and_gets_its_own_back(tmp_path, monkeypatch):
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    torch.set_num_threads(2)
    try:
        record = train(task=TINY_TASK, max_steps=1, output_dir=tmp_path, **TINY).record
        assert (record.environment["threads"], torch.get_num_threads()) == (1, 2)
    finally:
        torch.set_num_threads(1)


def test_a_kind_is_planned_trained_and_scored_on_rows_with_no_run_folder(tmp_path):
    rows = support.short_pairs()
    source = Source(support.plain_task, {"train": rows[:30], "validation": rows[:5]})
    given = {"preset": "transformer", "max_steps": 2, "save_strategy": "no", **TINY}
    planned = plan_for(source, resolve_settings(given))
    (trainer := make_trainer(planned, tmp_path)).train()
    assert planned.score_held_out(trainer)["eval_rows"] == 5 and trainer.state.global_step == 2
    assert list(tmp_path.iterdir()) == []
