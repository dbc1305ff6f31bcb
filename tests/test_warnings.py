"""Commands and requests that a model cannot be trusted on."""

import json
import random
import shutil
from statistics import fmean

import pytest
import torch
from support import SHIPPED, TINY, TINY_TASK, tiny_splits

from modeling_cgps_aux import CGPSPipeline, InputError, train
from modeling_cgps_aux.induction.grammar import induce_grammar
from modeling_cgps_aux.models import shared
from modeling_cgps_aux.models.anchor_answers import reading_of
from modeling_cgps_aux.models.anchor_grammar import Grammar
from modeling_cgps_aux.models.anchor_values import Request, ValueList
from modeling_cgps_aux.models.checks import (
    MAX_CLASSES,
    CommandShapes,
    request_reasons,
    summarise,
    summarise_requests,
    widened,
)
from modeling_cgps_aux.models.prediction import Predictor
from modeling_cgps_aux.runs.kinds import open_model
from modeling_cgps_aux.runs.loading import load_checkpoint
from modeling_cgps_aux.tasks.languages import Language
from modeling_cgps_aux.tasks.scan import all_pairs, load_split
from modeling_cgps_aux.training.trainer import shapes_of

FAST = SHIPPED / "fast-length"
ODD = {
    "jump and walk after run": "has 2 words like 'and' or 'after'",
    "twice jump": "starts with a word like 'twice'",
    "jump walk": "has a word like 'walk' after one like 'jump'",
    "turn": "ends with a word like 'turn'",
    "look around": "ends with a word like 'around'",
}


def is_odd(found):
    return "no training command" in (found.warning or "")


def flagged(shapes, commands):
    return fmean(bool(shapes.reasons(words)) for words in commands)


def test_the_cli_the_pipeline_and_the_demo_say_what_is_unfamiliar(cgps):
    status, out, err = cgps("predict", FAST, *ODD, "JUMP twice")
    assert status == 0 and len(out.splitlines()) == 6
    assert all(map(str.__contains__, err.splitlines(), ODD.values())) and err.count("Row ") == 5

    model, tokenizer = load_checkpoint(FAST)
    odd, usual = CGPSPipeline(model=model, tokenizer=tokenizer)(["turn", "turn left"])
    assert ODD["turn"] in odd["warning"] and "warning" not in usual and usual["confidence"] > 0.9

    show = open_model(FAST, "cpu").page().show
    assert 'role="alert">This answer may be wrong: no training command ends' in show("turn", 1)
    assert "may be wrong" not in show("turn left", 1) and "Confidence: " in show("turn left", 1)


def test_generate_gives_each_output_the_warnings_that_the_pipeline_gives():
    model, tokenizer = load_checkpoint(FAST)
    commands = [*ODD, "jump twice"]
    inputs = tokenizer(commands, padding=True, padding_side="left", return_tensors="pt")
    options = {"num_beams": 2, "num_return_sequences": 2, "return_dict_in_generate": True}
    warnings = model.generate(**inputs, **options).warnings
    assert warnings[:-2:2] == warnings[1:-2:2] and warnings[-2] == ()
    assert "confidence is only" in warnings[-1][0]
    assert all(map(str.__contains__, map(" ".join, warnings[::2]), ODD.values()))


def test_so_it_does_where_commands_and_targets_share_words(tmp_path):
    rows = [{"source": f"say {word}", "target": f"SAY {word}"} for word in ("yes", "zebra")]
    train(train_dataset=rows, preset="baseline", max_steps=1, output_dir=tmp_path, **TINY)
    model, tokenizer = load_checkpoint(tmp_path)
    inputs = tokenizer(["say yes", "zebra say"], return_tensors="pt")
    usual, odd = model.generate(**inputs, max_new_tokens=2, return_dict_in_generate=True).warnings
    assert "no training" not in usual[0] and "starts with a word like 'zebra'" in odd[0]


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
        assert config["command_shapes"].items() >= shapes.summary.items()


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
    assert shapes.reasons(["w0", "show"]) and not shapes.reasons(["show", *["unseen"] * 4])


def test_a_command_shorter_than_any_in_training_is_flagged_until_one_is_learned():
    summary = summarise([["jump", "and", "walk"], ["walk", "and", "jump"], ["jump", "twice"]])
    assert CommandShapes(summary).reasons(["jump"]) == [
        "no training command has fewer than 2 words"
    ]
    assert not CommandShapes(widened(summary, [["walk"]])).reasons(["jump"])


def test_an_output_that_is_cut_keeps_its_warning(cgps):
    err = cgps("predict", FAST, "jump and walk after run", "--max_new_tokens", 1)[2]
    assert "was cut at the length limit" in err and "has 2 words like" in err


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
    monkeypatch.setattr(shared, "MAX_LOGITS", 1)
    for options in ({}, {"num_beams": 2, "num_return_sequences": 2}):
        found = list(
            Predictor(model, tokenizer).stream(
                commands, min_new_tokens=1, max_new_tokens=6, **options
            )
        )
        assert [is_odd(each) for each in found] == [True] + [False] * 5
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
    streams = {"aux_clause": [0, 0], "aux_repeats": [1, 0], "aux_steps": [0, 0]}
    rows = [{"source": "twice walk", "target": "I_WALK I_WALK", **streams}]
    rows += [{"source": "hop", "target": "I_HOP", **{key: [0] for key in streams}}]
    result = train(
        train_dataset=rows, model_name_or_path=start, max_steps=1, output_dir=tmp_path / "run"
    )
    found = Predictor(*load_checkpoint(result.output_dir)).stream(
        ["hop left and run", "thrice hop", "hop hop", "turn"]
    )
    assert [is_odd(each) for each in found] == [False, False, has_summary, has_summary]


@pytest.mark.parametrize("name", ["fast-length", "tree-cogs"])
def test_a_calibration_sets_the_confidence_and_the_threshold_by_every_route(name):
    model, tokenizer = load_checkpoint(SHIPPED / name)
    command = "jump twice" if name == "fast-length" else "Emma saw the cat ."
    assert not Predictor(model, tokenizer).one(command).warnings
    model.config.calibration = {"weights": {"bias": 1.0, "log_odds": 0.0}, "threshold": 0.8}
    record = CGPSPipeline(model=model, tokenizer=tokenizer)(command)
    output = model.generate(
        **tokenizer([command], return_tensors="pt"), return_dict_in_generate=True
    )
    assert record["confidence"] == 0.7311 == round(output.confidence.item(), 4)
    assert output.warnings == ((record["warning"],),) and output.evidence[0]["log_odds"] > 2
    assert record["warning"] == "This answer may be wrong: its confidence is only 73%."


def test_a_tree_takes_a_new_name_but_no_new_small_word():
    predictor = Predictor(*load_checkpoint(SHIPPED / "tree-cogs"))
    odd = {"Good night.": "night", "Liam saw a cat or a dog .": "or", "Stop.": "Stop"}
    for command, word in odd.items():
        assert f"{word!r}" in predictor.one(command).warning
    assert not predictor.one("The cat saw Ngozi .").warnings


def test_a_tree_takes_a_new_combination_without_a_warning(tmp_path):
    rows = [row for row in all_pairs() if len(row.source) <= 4]
    new = [row for row in rows if {"around", "thrice"} <= set(row.source)]
    pairs = [{"source": r.source_text, "target": r.target_text} for r in rows if r not in new]
    result = train(train_dataset=pairs, preset="tree", output_dir=tmp_path)
    found = Predictor(result.model, result.tokenizer).stream([row.input for row in new])
    assert [(own.tokens, own.warnings) for own in found] == [(row.target, []) for row in new]
    assert "not calibrated" in (tmp_path / "README.md").read_text()


# In Spanish, as no check may lean on English.
NAMES = ["Ana", "Beto Ruiz", "Carla", "Dani", "Eva Soto", "Fermín", "Gala", "Hugo Paz"]
PAIRS = [(f"Llama a {name}.", f"call(who={name})") for name in NAMES]
PAIRS += [(f"Avisa en {n} minutos.", f"timer(minutes={n})") for n in range(5, 45, 5)]
PAIRS += [(f"Calienta a {n} grados.", f"heat(degrees={n})") for n in range(16, 24)]
PAIRS += [(f"Anota que {n} ya no viene.", f'note(text="{n} ya no viene")') for n in NAMES[:2]]
PAIRS += [("Anota que en casa falta pan.", 'note(text="en casa falta pan")')]


def reader_of(pairs):
    grammar = Grammar(induce_grammar(pairs))
    return lambda text, answer: reading_of(
        grammar, Request(text), grammar.read(answer), ValueList()
    )


@pytest.mark.parametrize(
    ("request_text", "answer", "reason"),
    [
        ("Llama a Zoe Ríos Gil", "call(who=Zoe Ríos Gil)", None),
        ("llama a zoe ríos", "call(who=zoe ríos)", None),
        ("Anota que llama Ana a 3 amigos", 'note(text="llama Ana a 3 amigos")', None),
        ("No llama a Ana.", "call(who=Ana)", "may ignore 'no'"),
        ("Llama a Ana si llueve.", "call(who=Ana)", "may ignore 'si', 'llueve'"),
        ("Avisa en 5 minutos 30.", "timer(minutes=5)", "may ignore '30'"),
        ("¿Que llama a Ana?", "call(who=Ana)", "starts with 'que llama'"),
        ("Calienta a 20 minutos.", "heat(degrees=20)", "leaves out 'minutos'"),
        ("Llama a Ana, llama a Gala.", "call(who=Ana)", "may ignore 'gala'"),
        ("Llama a Ana en Lima.", "call(who=Ana en Lima)", "takes 'en' as part"),
        ("Llama a Ana mañana.", "call(who=Ana mañana)", "takes 'mañana' as part"),
    ],
)
def test_an_answer_that_reads_a_request_as_no_pair_did_has_a_reason(request_text, answer, reason):
    reading = reader_of(PAIRS)
    summary = summarise_requests([reading(*pair) for pair in PAIRS])
    reasons = request_reasons(summary, reading(request_text, answer))
    assert [reason in own for own in reasons] == ([True] if reason else [])
    assert not any(word in json.dumps(summary).lower() for word in ("beto", "viene", "casa"))


def test_a_free_text_cannot_swallow_another_subject_unwarned():
    verbs = ["Recuerdame", "Recuerda"]
    pairs = [
        (f"{verbs[n % 2]} pagar {n} euros", f'nota(text="pagar {n} euros")') for n in range(60)
    ]
    pairs += [(f"Pagar {n} euros", f'nota(text="Pagar {n} euros")') for n in range(2)]
    pairs += [("Ir al cine, recuerda", 'nota(text="Ir al cine")')]
    reading = reader_of(pairs)

    def reasons(source, known=pairs):
        summary = summarise_requests([reading(*pair) for pair in known])
        return request_reasons(summary, reading(source, 'nota(text="poner jazz")'))

    assert reasons("poner jazz") == [
        "it has no word like 'recuerda', as nearly all training requests had"
    ]
    assert not reasons("Recuerdame poner jazz") and not reasons("poner jazz", pairs[30:])
