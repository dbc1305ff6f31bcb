"""Tree models, trained and then used by each route."""

import json
import logging
import random
import shutil
import subprocess
import sys

import pytest
import torch
from support import ROOT, TINY_TASK, short_pairs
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
from modeling_cgps_aux.models.tree_search import MAX_WORDS
from modeling_cgps_aux.runs.kinds import Attempt
from modeling_cgps_aux.runs.loading import load_checkpoint
from modeling_cgps_aux.runs.planning import make_plan

REQUEST = "Call Ngozi Adeyemi, then set a timer for 135 minutes."
CALLS = "call(name=Ngozi Adeyemi); timer(minutes=135)"


@pytest.fixture(scope="module")
def requests_run(tmp_path_factory):
    return train(task="requests", max_steps=200, output_dir=tmp_path_factory.mktemp("requests"))


@pytest.fixture(scope="module")
def assistant(requests_run):
    return Predictor(*load_checkpoint(requests_run.output_dir))


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scan")
    return train(task=TINY_TASK, preset="tree", output_dir=folder).output_dir


def calls_in_any_order():
    """The functions nest in a fixed order, wherever their words stand."""
    rng, functions, rows = random.Random(0), ["price", "size", "owner", "twin"], []
    for _ in range(150):
        outer, inner = sorted(rng.sample(functions, 2), key=functions.index)
        words = [outer, inner, thing := rng.choice(["cup", "hat", "pen"]), "please"]
        rng.shuffle(words)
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


@pytest.mark.parametrize(
    ("command", "reason"),
    [("Call Bo, then " * MAX_WORDS, f"at most {MAX_WORDS} words"), ("Please.", "No tree fits")],
    ids=["too long", "no tree"],
)
def test_a_command_with_no_tree_is_an_error_by_every_route(requests_run, cgps, command, reason):
    model, tokenizer = load_checkpoint(folder := requests_run.output_dir)
    inputs = tokenizer([REQUEST, command], padding=True, return_tensors="pt")
    with pytest.raises(InputError, match=f"Command 2.*{reason}"):
        model.generate(**inputs)
    output = model.generate(**inputs, return_dict_in_generate=True)
    assert reason in output.warnings[1][0] and output.sequences_scores.isinf().tolist() == [0, 1]
    status, out, _ = cgps("predict", folder, REQUEST, command, "--format", "jsonl")
    answered, refused = map(json.loads, out.splitlines())
    assert status == 1 and answered["text"] == CALLS and reason in refused["error"]


def test_one_long_row_among_short_ones_trains(tmp_path):
    rows = calls_in_any_order()
    rows.append(rows[0] | {"source": "please " * 100 + rows[0]["source"]})
    settings = {"per_device_train_batch_size": len(rows), "max_steps": 2}
    result = train(train_dataset=rows, preset="tree", output_dir=tmp_path, **settings)
    assert result.scores["train_steps"] == 2


def test_a_checkpoint_carries_few_files_and_none_of_another_model(scan):
    carried = [file.name for file in scan.glob("*.py")]
    assert "tree_search.py" in carried and len(carried) <= 12
    assert [name for name in carried if "cgps" in name] == ["pipeline_cgps.py"]


def test_the_search_needs_only_numpy(tmp_path):
    (folder := tmp_path / "alone").mkdir()
    for name in ("tree_search", "tree_templates", "checks", "processing", "validation"):
        shutil.copy(ROOT / f"modeling_cgps_aux/models/{name}.py", folder)
    program = "import sys, alone.tree_search; assert not {'torch', 'transformers'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_grafts_add_to_the_training_rows_unless_switched_off(tmp_path):
    def rows(**settings):
        settings |= {"train_dataset": calls_in_any_order(), "preset": "tree", "network_weight": 1}
        plan = make_plan(settings)
        args = CGPSTrainingArguments(output_dir=tmp_path, report_to=[])
        return len(plan.build_trainer(args, Attempt()).train_dataset)

    assert rows(grafts=False) <= len(calls_in_any_order()) < rows()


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
def test_words_in_any_order_are_parsed_and_the_saved_tally_knows_their_tokens(
    encoder, stock, tmp_path
):
    rows = calls_in_any_order()
    options = {"pretrained_encoder": str(stock[encoder])} if encoder else {}
    train(train_dataset=rows[:-30], preset="tree", max_steps=30, output_dir=tmp_path, **options)
    model, tokenizer = load_checkpoint(tmp_path)
    found = Predictor(model, tokenizer).stream([row["source"] for row in rows[-30:]])
    assert not model.config.in_order
    assert [one.text for one in found] == [row["target"] for row in rows[-30:]]

    def scores(tally_weight):
        model.config.tally_weight = tally_weight
        (parses,) = model.parse([["cup", "size", "please", "price"]], limit=20, wanted=20)
        return {" ".join(parse.tokens): parse.score for parse in parses}

    with_tally, without = scores(1), scores(0)
    costs = {output: without[output] - with_tally[output] for output in without.keys() & with_tally}
    assert len(costs) > 2 and min(costs, key=costs.get) == "price_of ( size_of ( cup ) )"


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    class Stop(TrainerCallback):
        def on_step_begin(self, args, state, control, **kwargs):
            if state.global_step == 15:
                raise RuntimeError("stopped")

    settings = {"preset": "tree", "max_steps": 20, "save_steps": 10}
    settings["train_dataset"] = calls_in_any_order()[:30]
    train(**settings, output_dir=tmp_path / "whole")
    with pytest.raises(RuntimeError, match="stopped"):
        train(**settings, output_dir=tmp_path / "cut", callbacks=[Stop()])
    train(**settings, output_dir=tmp_path / "cut")
    whole, cut = (load_checkpoint(tmp_path / name)[0].state_dict() for name in ("whole", "cut"))
    assert all(torch.equal(whole[name], cut[name]) for name in whole)


def test_the_trainer_subclass_takes_a_loaded_model(scan, tmp_path):
    model, tokenizer = load_checkpoint(shutil.copytree(scan, tmp_path / "model"))
    before = model.network.core_head.weight.clone()
    args = CGPSTrainingArguments(output_dir=tmp_path, max_steps=3, report_to=[])
    trainer = CGPSTrainer(model, args, tokenizer, short_pairs(), short_pairs()[:20])
    trainer.train()
    assert not torch.equal(before, model.network.core_head.weight)
    assert trainer.evaluate()["eval_exact_match"] == 1


@pytest.mark.parametrize(
    ("task", "preset", "reason"),
    [
        ("support:plain_task", "fast", "as flat counters explain"),
        ("requests", "tree", "as templates explain"),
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
