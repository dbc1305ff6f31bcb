"""Tree models, trained and then used by each route."""

import json
import logging
import random
import shutil

import pytest
import torch
from support import TINY_TASK, short_pairs
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer, TrainerCallback

from modeling_cgps_aux import (
    CGPSPipeline,
    CGPSTrainer,
    CGPSTrainingArguments,
    InputError,
    TreeModel,
    train,
)
from modeling_cgps_aux.models.prediction import Predictor
from modeling_cgps_aux.models.tree_parsing import MAX_WORDS
from modeling_cgps_aux.runs.loading import load_checkpoint
from modeling_cgps_aux.runs.planning import make_plan

REQUEST = "Call Ngozi Adeyemi, then set a timer for 135 minutes."
CALLS = "call(name=Ngozi Adeyemi); timer(minutes=135)"


@pytest.fixture(scope="module")
def requests_run(tmp_path_factory):
    return train(task="requests", max_steps=400, output_dir=tmp_path_factory.mktemp("requests"))


@pytest.fixture(scope="module")
def assistant(requests_run):
    return Predictor(*load_checkpoint(requests_run.output_dir))


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scan")
    return train(task=TINY_TASK, preset="tree", output_dir=folder).output_dir


def crossing_calls():
    rng, rows = random.Random(0), []
    for _ in range(200):
        inner, outer = rng.sample(["size", "owner", "twin", "price"], 2)
        words = [outer, inner, thing := rng.choice(["cup", "hat", "pen"])]
        if outer == "twin":  # its link crosses that of the other function
            words = [inner, outer, thing]
        words.insert(rng.randrange(4), "please")
        rows.append({"source": " ".join(words), "target": f"{outer}_of ( {inner}_of ( {thing} ) )"})
    return rows


def test_new_names_numbers_and_more_clauses_come_out_as_written(requests_run, assistant):
    assert isinstance(assistant.model, TreeModel)
    assert requests_run.scores["test_exact_match"] >= 0.95
    found = assistant.one(REQUEST)
    assert (found.text, list(found.warnings)) == (CALLS, []) and found.confidence > 0.5


@pytest.mark.parametrize("auto", [AutoModel, AutoModelForSeq2SeqLM])
@pytest.mark.parametrize("side", ["left", "right"])
def test_the_plain_route_copies_in_a_padded_batch(requests_run, auto, side):
    tokenizer = AutoTokenizer.from_pretrained(requests_run.output_dir, padding_side=side)
    inputs = tokenizer([REQUEST, "Phone Tove."], padding=True, return_tensors="pt")
    ids = auto.from_pretrained(requests_run.output_dir).generate(**inputs)
    assert tokenizer.batch_decode(ids, skip_special_tokens=True) == [CALLS, "call(name=Tove)"]


def test_the_pipeline_agrees_and_warns_off_topic(requests_run):
    model, tokenizer = load_checkpoint(requests_run.output_dir)
    pipeline = CGPSPipeline(model=model, tokenizer=tokenizer)
    known, odd = pipeline([REQUEST, "Who wrote Middlemarch?"])
    assert known["text"] == CALLS and not known.get("warning")
    assert "'wrote'" in odd["warning"] and odd["confidence"] < 0.5 < known["confidence"]


def test_a_doubtful_answer_can_be_withheld(requests_run, cgps):
    asked = ("predict", requests_run.output_dir, REQUEST, "Ring up Tove.", "--format", "jsonl")
    sure, doubtful = map(json.loads, cgps(*asked, "--min_confidence", 0.5)[1].splitlines())
    assert sure["text"] == CALLS and not doubtful.get("text")


def test_three_clauses_are_joined_after_training_on_two(scan):
    found = Predictor(*load_checkpoint(scan)).one("jump and walk twice and run")
    assert found.tokens == ["I_JUMP", "I_WALK", "I_WALK", "I_RUN"]


def test_generate_gives_streams_and_several_trees(scan):
    model, tokenizer = load_checkpoint(scan)
    inputs = tokenizer(["run after walk twice", "look"], padding=True, return_tensors="pt")
    output = model.generate(**inputs, num_return_sequences=2, return_dict_in_generate=True)
    best, second, only, none = tokenizer.batch_decode(output.sequences, skip_special_tokens=True)
    assert (best, only, none) == ("I_WALK I_WALK I_RUN", "I_LOOK", "") and second not in (best, "")
    assert output.sequences_scores[0] > output.sequences_scores[1] and output.warnings[3]
    assert output.aux_sequences["word"][0, 1:4].tolist() == [2, 2, 0]
    assert output.aux_sequences["depth"][0, 1:4].tolist() == [2, 2, 1]


def test_generate_keeps_to_its_limits(scan):
    model, tokenizer = load_checkpoint(scan)
    inputs = tokenizer(["walk thrice"], return_tensors="pt")
    cut = model.generate(**inputs, max_new_tokens=2, return_dict_in_generate=True)
    assert cut.sequences.shape == (1, 3) and cut.truncated.item()
    by_token = {
        "do_sample": True,
        "length_penalty": 2.0,
        "logits_processor": [lambda ids, scores: scores],
        "bad_words_ids": [[5]],
        "stopping_criteria": [lambda ids, scores: True],
        "streamer": object(),
    }
    for name, value in by_token.items():
        with pytest.raises(InputError, match=f"whole tree at once.*{name}"):
            model.generate(**inputs, **{name: value})
    found = Predictor(model, tokenizer).one(" and ".join(["walk"] * MAX_WORDS))
    assert not found.tokens and f"at most {MAX_WORDS} words" in found.warnings[0]


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_other_precisions_give_the_same_answer(requests_run, dtype):
    model = AutoModel.from_pretrained(requests_run.output_dir, dtype=dtype)
    tokenizer = AutoTokenizer.from_pretrained(requests_run.output_dir)
    assert Predictor(model, tokenizer).one(REQUEST).text == CALLS


def test_the_tree_is_printed_and_drawn(scan, cgps, tmp_path):
    out = cgps("predict", scan, "run after walk twice", "--format", "tree")[1]
    assert out.splitlines()[1:5] == [
        "[after] -> Y X",
        "  X: [run] -> I_RUN",
        "  Y: [twice] -> X X",
        "    X: [walk] -> I_WALK",
    ]
    picture = tmp_path / "tree.png"
    assert cgps("plot", "tree", scan, "run after walk twice", "--output_file", picture)[0] == 0
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_label_shows_templates_where_there_are_no_counters(cgps):
    out = cgps("label", "--task", "requests")[1]
    assert "-> call ( name = X )" in out and "%" in out


@pytest.mark.parametrize("encoder", [None, "t5"])
def test_words_in_any_order_train_with_a_tally_that_is_saved(encoder, stock, tmp_path):
    rows = crossing_calls()
    options = {"pretrained_encoder": str(stock[encoder])} if encoder else {}
    train(train_dataset=rows, preset="tree", max_steps=150, output_dir=tmp_path, **options)
    model, tokenizer = load_checkpoint(tmp_path)
    assert not model.config.in_order and model.network.tally.weights.any()
    found = Predictor(model, tokenizer).stream([row["source"] for row in rows])
    right = sum(one.text == row["target"] for one, row in zip(found, rows, strict=True))
    assert right >= 0.75 * len(rows)  # either function could be the outer one


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    class Stop(TrainerCallback):
        def on_step_begin(self, args, state, control, **kwargs):
            if state.global_step == 15:
                raise RuntimeError("stopped")

    settings = {"task": "requests", "preset": "tree", "max_steps": 20, "save_steps": 10}
    train(**settings, output_dir=tmp_path / "whole")
    with pytest.raises(RuntimeError, match="stopped"):
        train(**settings, output_dir=tmp_path / "cut", callbacks=[Stop()])
    train(**settings, output_dir=tmp_path / "cut")
    whole, cut = (load_checkpoint(tmp_path / name)[0].state_dict() for name in ("whole", "cut"))
    assert all(torch.equal(whole[name], cut[name]) for name in whole)


def test_the_trainer_subclass_takes_a_loaded_model(scan, tmp_path):
    model, tokenizer = load_checkpoint(shutil.copytree(scan, tmp_path / "model"))
    before = model.network.query.weight.clone()
    args = CGPSTrainingArguments(output_dir=tmp_path, max_steps=3, report_to=[])
    trainer = CGPSTrainer(model, args, tokenizer, short_pairs(), short_pairs()[:20])
    trainer.train()
    assert not torch.equal(before, model.network.query.weight)
    assert trainer.evaluate()["eval_exact_match"] == 1


@pytest.mark.parametrize(
    ("task", "preset", "reason"),
    [
        ("support:plain_task", "fast", "as flat counters explain"),
        ("nested/prefix", "tree", "as templates explain"),
        ("support:copying_task", "pointer", "as neither"),
    ],
)
def test_the_default_says_which_preset_it_chose_and_why(task, preset, reason, caplog):
    with caplog.at_level(logging.INFO):
        assert make_plan({"task": task}).settings.preset == preset
    assert f"Chose the {preset} preset, {reason}" in caplog.text


def test_tree_names_a_better_preset_where_it_finds_no_templates():
    with pytest.raises(InputError, match="--preset pointer"):
        make_plan({"task": "support:copying_task", "preset": "tree"})


def test_the_rows_not_tuned_on_are_scored_apart(tmp_path):
    rows = [f"{' '.join(row.source)}\t{' '.join(row.target)}\n" for row in short_pairs()]
    (tmp_path / "train.tsv").write_text("".join(rows))
    (tmp_path / "test.tsv").write_text("".join(["walk\tI_RUN\n", *rows[:9]]))
    files = {f"{name}_file": str(tmp_path / f"{name}.tsv") for name in ("train", "test")}
    scores = train(**files, preset="tree", tuned_on_tenth=True, output_dir=tmp_path / "run").scores
    assert (scores["test_tuning_exact_match"], scores["test_untuned_exact_match"]) == (0, 1)
