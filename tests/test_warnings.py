"""Commands that a model cannot be trusted on."""

import json
import random
import shutil
from statistics import fmean

import pytest
import torch
from support import SHIPPED, TINY, TINY_TASK, tiny_splits

from modeling_cgps_aux import CGPSPipeline, InputError, train
from modeling_cgps_aux.models import prediction as stock_confidence
from modeling_cgps_aux.models.checks import MAX_CLASSES, CommandShapes, summarise, widened
from modeling_cgps_aux.models.prediction import Predictor
from modeling_cgps_aux.runs.kinds import open_model
from modeling_cgps_aux.runs.loading import load_checkpoint
from modeling_cgps_aux.tasks.languages import Language
from modeling_cgps_aux.tasks.scan import load_split
from modeling_cgps_aux.training.trainer import shapes_of

FAST = SHIPPED / "fast-length"
ODD = {
    "jump and walk after run": "has 2 words like 'and' or 'after'; the most was 1",
    "twice jump": "starts with a word like 'twice'",
    "jump walk": "has a word like 'walk' after one like 'jump'",
    "turn": "ends with a word like 'turn'",
    "look around": "ends with a word like 'around'",
}


def flagged(shapes, commands):
    return fmean(bool(shapes.warnings(words)) for words in commands)


def test_the_cli_the_pipeline_and_the_demo_say_what_is_unfamiliar(cgps):
    status, out, err = cgps("predict", FAST, *ODD, "JUMP twice")
    assert status == 0 and len(out.splitlines()) == 6
    assert all(map(str.__contains__, err.splitlines(), ODD.values())) and err.count("Row ") == 5

    model, tokenizer = load_checkpoint(FAST)
    odd, usual = CGPSPipeline(model=model, tokenizer=tokenizer)(["turn", "turn left"])
    assert ODD["turn"] in odd["warning"] and "warning" not in usual and usual["confidence"] > 0.9

    show = open_model(FAST, "cpu").page().show
    assert 'role="alert">No training command ends with a word like &#x27;turn' in show("turn", 1)
    assert "No training" not in show("turn left", 1) and "Confidence: " in show("turn left", 1)


def test_generate_gives_each_output_the_warnings_that_the_pipeline_gives():
    model, tokenizer = load_checkpoint(FAST)
    commands = [*ODD, "jump twice"]
    inputs = tokenizer(commands, padding=True, padding_side="left", return_tensors="pt")
    options = {"num_beams": 2, "num_return_sequences": 2, "return_dict_in_generate": True}
    warnings = model.generate(**inputs, **options).warnings
    assert warnings[::2] == warnings[1::2] and warnings[-1] == ()
    assert all(map(str.__contains__, map(" ".join, warnings[::2]), ODD.values()))


def test_so_it_does_where_commands_and_targets_share_words(tmp_path):
    rows = [{"source": f"say {word}", "target": f"SAY {word}"} for word in ("yes", "zebra")]
    train(train_dataset=rows, preset="baseline", max_steps=1, output_dir=tmp_path, **TINY)
    model, tokenizer = load_checkpoint(tmp_path)
    inputs = tokenizer(["say yes", "zebra say"], return_tensors="pt")
    usual, odd = model.generate(**inputs, max_new_tokens=2, return_dict_in_generate=True).warnings
    assert not usual and "No training command starts with a word like 'zebra'." in odd


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("jump twice.", "never saw word 2"),
        ("Jump twice", "never saw word 1"),
        ("walk and I_JUMP", "never saw word 3"),
        ("", "The command is empty"),
        ("jump " * 1025, "the limit is 1024"),
    ],
    ids=["mark", "capital", "action", "empty", "long"],
)
def test_generate_refuses_a_command_that_it_could_only_guess_at(command, message):
    model, tokenizer = load_checkpoint(FAST)
    inputs = tokenizer(["walk", command], padding=True, padding_side="left", return_tensors="pt")
    with pytest.raises(InputError, match=f"Command 2 of the batch: .*{message}"):
        model.generate(**inputs)


@pytest.mark.parametrize("split", ["addprim_jump", "template_around_right"])
def test_new_combinations_are_not_flagged(split):
    splits = load_split(split, None)
    shapes = CommandShapes(shapes_of(splits["train"]))
    assert flagged(shapes, [row.source for row in splits["test"]]) == 0
    if split == "addprim_jump":
        config = json.loads((SHIPPED / "paper-addprim_jump/config.json").read_text())
        assert config["command_shapes"] == shapes.summary


@pytest.mark.parametrize("seed", [100, 101, 102])
def test_in_another_language_only_spoiled_commands_are_flagged(seed):
    language, rng = Language.draw(seed), random.Random(0)
    shapes = CommandShapes(shapes_of(language.sample(1000)))
    fresh = [list(row.source) for row in language.sample(300, seed=1) if len(row.source) > 5]
    joint = next(iter(language.conjunctions))
    assert flagged(shapes, fresh) == 0
    assert flagged(shapes, [[*words, joint, *language.clause(rng)[0]] for words in fresh]) == 1
    assert flagged(shapes, [rng.sample(words, len(words)) for words in fresh]) > 0.95


def test_where_words_are_many_the_summary_is_small_and_chance_raises_no_alarm():
    rng, words = random.Random(0), [f"w{number}" for number in range(500)]
    weights = [1 / rank for rank in range(1, 501)]
    commands = [["show", *rng.choices(words, weights, k=4)] for _ in range(1000)]
    shapes = CommandShapes(summarise(commands[:500]))
    assert len(shapes.summary["classes"]) == MAX_CLASSES + 1
    assert flagged(shapes, commands[500:]) < 0.03
    assert shapes.warnings(["w0", "show"]) and not shapes.warnings(["show", *["unseen"] * 4])


def test_a_command_shorter_than_any_in_training_is_flagged_until_one_is_learned():
    summary = summarise([["jump", "and", "walk"], ["walk", "and", "jump"], ["jump", "twice"]])
    assert CommandShapes(summary).warnings(["jump"]) == [
        "No training command has fewer than 2 words."
    ]
    assert not CommandShapes(widened(summary, [["walk"]])).warnings(["jump"])


def test_an_output_that_is_cut_keeps_its_warning(cgps):
    err = cgps("predict", FAST, "jump and walk after run", "--max_new_tokens", 1)[2]
    assert "was cut at the length limit" in err and "the most was 1" in err


def test_a_t5_control_warns_and_its_confidence_is_its_outputs_probability(tmp_path, monkeypatch):
    train(
        task=TINY_TASK,
        preset="transformer",
        max_steps=60,
        learning_rate=1e-2,
        output_dir=tmp_path,
        **TINY,
    )
    model, tokenizer = load_checkpoint(tmp_path)
    commands = ["twice jump", *(" ".join(row.source) for row in tiny_splits()["train"][:5])]
    monkeypatch.setattr(stock_confidence, "MAX_LOGITS", 1)
    for options in ({}, {"num_beams": 2, "num_return_sequences": 2}):
        found = list(
            Predictor(model, tokenizer).stream(
                commands, min_new_tokens=1, max_new_tokens=6, **options
            )
        )
        assert [bool(each.warnings) for each in found] == [True] + [False] * 5
        for each in found:
            ids = tokenizer(each.text, add_special_tokens=not each.truncated).input_ids
            inputs = tokenizer([each.source], return_tensors="pt")
            loss = model(**inputs, labels=torch.tensor([ids])).loss
            assert each.confidence == pytest.approx((-loss * len(ids)).exp().item(), abs=1e-4)
    assert max(each.confidence for each in found) > 0.01


@pytest.mark.parametrize("has_summary", [True, False])
def test_further_training_widens_the_summary_and_invents_none(has_summary, tmp_path):
    shutil.copytree(FAST, start := tmp_path / "start")
    if not has_summary:
        config = json.loads((start / "config.json").read_text())
        del config["command_shapes"]
        (start / "config.json").write_text(json.dumps(config))
    pairs = {"hop": "I_HOP", "twice walk": "I_WALK I_WALK"}
    rows = [{"source": source, "target": target} for source, target in pairs.items()]
    result = train(
        train_dataset=rows, model_name_or_path=start, max_steps=1, output_dir=tmp_path / "run"
    )
    found = Predictor(*load_checkpoint(result.output_dir)).stream(
        ["hop left and run", "thrice hop", "hop hop", "turn"]
    )
    assert [bool(each.warnings) for each in found] == [False, False, has_summary, has_summary]
