"""Choosing among a run's attempts on the validation set."""

import signal

import pytest
import torch
from safetensors.torch import load_file
from support import TINY, TINY_TASK

from modeling_cgps_aux import CGPSTrainer, InputError, train
from modeling_cgps_aux.cli.train import summary
from modeling_cgps_aux.runs.planning import make_plan
from modeling_cgps_aux.runs.run import RESTART_SEED_STRIDE

pytestmark = pytest.mark.usefixtures("short_outputs")

SETTINGS = {"task": TINY_TASK, "preset": "paper", "max_steps": 4, "save_steps": 2, **TINY}


def weights(folder):
    return load_file(folder / "model.safetensors")


@pytest.fixture
def validation_scores(monkeypatch):
    """The list that a test fills with each attempt's score. Later attempts do better on test."""
    scores, predict = [], CGPSTrainer.predict

    def scripted(self, rows, ignore_keys=None, metric_key_prefix="test", **options):
        output = predict(self, rows, ignore_keys, metric_key_prefix, **options)
        attempt = self.args.seed // RESTART_SEED_STRIDE
        given = {"eval": scores[attempt], "test": attempt / 10, "train": 0.5}[metric_key_prefix]
        output.metrics[f"{metric_key_prefix}_exact_match"] = given
        return output

    monkeypatch.setattr(CGPSTrainer, "predict", scripted)
    return scores


@pytest.mark.parametrize(
    ("scores", "kept", "attempts"),
    [([0.2, 0.9, 0.5], 2, 3), ([0.5] * 3, 1, 3), ([0.9, 1, 1], 2, 2)],
)
def test_the_best_attempt_is_kept_and_a_perfect_one_is_the_last(
    scores, kept, attempts, validation_scores, tmp_path
):
    validation_scores += scores
    result = train(**SETTINGS, best_of=3, output_dir=tmp_path / "best")
    train(**SETTINGS, seed=(kept - 1) * RESTART_SEED_STRIDE, output_dir=tmp_path / "alone")

    expected = weights(tmp_path / "alone")
    torch.testing.assert_close(weights(tmp_path / "best"), expected, rtol=0, atol=0)
    assert torch.equal(result.model.encoder.primitive.weight, expected["encoder.primitive.weight"])
    assert result.scores["eval_first_attempt_exact_match"] == scores[0]
    for text in (summary(result), (tmp_path / "best/README.md").read_text()):
        assert f"chose attempt {kept} of {attempts}" in text


def test_a_resumed_run_remembers_its_best_attempt(validation_scores, tmp_path, monkeypatch):
    validation_scores += [0.2, 0.9, 0.5]
    train(**SETTINGS, best_of=3, output_dir=tmp_path / "whole")
    step, steps = CGPSTrainer.training_step, []

    def counted(self, *arguments, **options):
        steps.append(self.args.seed)
        if len(steps) == 10:
            signal.raise_signal(signal.SIGINT)
        return step(self, *arguments, **options)

    monkeypatch.setattr(CGPSTrainer, "training_step", counted)
    with pytest.raises(KeyboardInterrupt):
        train(**SETTINGS, best_of=3, output_dir=tmp_path / "stopped")
    elsewhere = {"resume_from_checkpoint": tmp_path / "stopped/checkpoint-2"}
    for name, options in {"moved": elsewhere, "stopped": {}}.items():
        scores = train(**SETTINGS, best_of=3, output_dir=tmp_path / name, **options).scores
        assert (scores["train_kept_attempt"], scores["eval_first_attempt_exact_match"]) == (2, 0.2)
        torch.testing.assert_close(weights(tmp_path / name), weights(tmp_path / "whole"))
    assert len(steps) == 10 + 2 + 2


@pytest.mark.parametrize("preset", ["fast", "transformer"])
def test_the_scores_are_those_of_the_model_that_is_kept(preset, tmp_path):
    settings = SETTINGS | {"preset": preset, "max_steps": 8, "warmup_steps": 0}
    best = train(**settings, best_of=2, output_dir=tmp_path / "best")
    seed = (best.scores["train_kept_attempt"] - 1) * RESTART_SEED_STRIDE
    alone = train(**settings, seed=seed, output_dir=tmp_path / "alone")
    assert best.record.restarts == 1 and not alone.record.choice
    torch.testing.assert_close(weights(tmp_path / "best"), weights(tmp_path / "alone"))
    assert all(best.scores[name] == v for name, v in alone.scores.items() if "runtime" not in name)


def test_an_adapted_pretrained_model_is_kept_across_a_resume(stock, tmp_path):
    pytest.importorskip("peft")
    settings = {"task": TINY_TASK, "preset": "pretrained", "model_name_or_path": stock["t5"]}
    settings |= {"whole_tokens": True, "lora_rank": 2, "max_steps": 4, "save_steps": 2}
    whole = train(**settings, best_of=2, output_dir=tmp_path / "whole")
    resume = {"resume_from_checkpoint": tmp_path / "whole/checkpoint-2"}
    train(**settings, **resume, best_of=2, output_dir=tmp_path / "resumed")
    assert whole.record.choice.startswith("The validation set chose attempt 1 of 2")
    torch.testing.assert_close(weights(tmp_path / "resumed"), weights(tmp_path / "whole"))


def test_it_needs_a_validation_set_unless_a_preset_asked(tmp_path):
    settings = SETTINGS | {"task": "support:copying_task", "aux": "none"}
    with pytest.raises(InputError, match="best_of chooses on a validation set"):
        train(**settings, best_of=2, output_dir=tmp_path / "refused")
    assert not (tmp_path / "refused").exists()

    (preset := tmp_path / "mine.yaml").write_text("extends: paper\nmax_steps: 2\nbest_of: 2\n")
    del settings["max_steps"]
    result = train(**settings | {"preset": preset}, output_dir=tmp_path / "once")
    assert result.record.restarts == 0


def test_asking_for_a_number_of_steps_turns_a_presets_choice_off(tmp_path):
    (preset := tmp_path / "mine.yaml").write_text("extends: paper\nbest_of: 2\n")
    asked = [{}, {"max_steps": 2}, {"max_steps": 2, "best_of": 3}]
    plans = [make_plan({"task": TINY_TASK, "preset": preset} | flags) for flags in asked]
    assert [plan.settings.best_of for plan in plans] == [2, 1, 3]
