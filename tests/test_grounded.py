"""The models that read a grid: the walker and the LSTM."""

import gzip
import json
import random
import re
from itertools import islice

import numpy as np
import pytest
import torch
from support import SHIPPED, TINY_TASK
from test_gscan_data import as_file
from transformers import AutoModel, AutoTokenizer

from modeling_cgps_aux import CGPSPipeline, InputError, StreamCollator, encode_examples, train
from modeling_cgps_aux.models.cgps_walker import start_poses, track
from modeling_cgps_aux.models.prediction import Grounded, Predictor
from modeling_cgps_aux.runs.loading import find_record, load_checkpoint
from modeling_cgps_aux.runs.planning import make_plan
from modeling_cgps_aux.tasks.gscan import TASK, generator, world
from modeling_cgps_aux.tasks.gscan.generator import HELD_OUT
from modeling_cgps_aux.tasks.gscan.world import Situation, Thing, parse

MODEL = SHIPPED / "gscan"
SMALL = {"task": "gscan", "train_size": 300, "test_size": 4}
FLAGS = [word for name, value in SMALL.items() for word in (f"--{name}", value)]


def untrained(preset, **settings):
    plan = make_plan(SMALL | {"preset": preset} | settings)
    torch.manual_seed(0)
    rows = encode_examples(plan.splits["test"], plan.tokenizer, plan.config)
    return plan.build_model().eval(), StreamCollator()(rows), plan


def test_the_lstm_has_the_published_number_of_parameters():
    assert untrained("lstm-full", aux="none")[0].num_parameters() == 440_275


@pytest.mark.parametrize("preset", ["walker", "lstm"])
@pytest.mark.parametrize("options", [{}, {"num_beams": 3}])
def test_generation_agrees_alone_in_a_batch_and_with_teacher_forcing(preset, options):
    model, batch, _ = untrained(preset)
    options = options | {"max_new_tokens": 7, "length_penalty": 0, "return_dict_in_generate": True}
    options["min_new_tokens"] = 7
    ids, grid = batch["input_ids"], batch["grid"]
    together = model.generate(ids, grid=grid, **options)
    uncached = model.generate(ids, grid=grid, use_cache=False, **options)
    assert torch.equal(uncached.sequences, together.sequences)
    for row in range(len(ids)):
        left_padded = torch.cat([ids.new_zeros(3), ids[row][ids[row] > 0]])[None]
        alone = model.generate(left_padded, grid=grid[row : row + 1], **options)
        torch.testing.assert_close(alone.sequences_scores[0], together.sequences_scores[row])
    aux = {name: values[:, 1:] for name, values in together.aux_sequences.items()}
    steps = model.score(ids, together.sequences[:, 1:], aux, grid=grid)
    torch.testing.assert_close(sum(steps.values()).sum(1), together.sequences_scores)


@pytest.mark.parametrize("preset", ["walker", "lstm"])
def test_every_weight_that_trains_gets_a_gradient(preset):
    model, batch, _ = untrained(preset)
    model.train()(**batch).loss.backward()
    assert [n for n, p in model.named_parameters() if p.requires_grad and p.grad is None] == []


def test_the_models_pose_follows_the_tasks_route():
    model, batch, plan = untrained("walker")
    poses = track(start_poses(batch["grid"].long()), batch["labels"], model.config.moves)
    for row, found in zip(plan.splits["test"], poses, strict=True):
        assert (
            found[: len(row.target)].tolist() == TASK.world.route(row.grid, row.target)[1:].tolist()
        )


def test_the_walker_learns_every_split(tmp_path):
    sizes = {"train_size": 6000, "test_size": 30, "max_steps": 400}
    scores = train(task="gscan", seed=7, generator_seed=7, output_dir=tmp_path, **sizes).scores
    assert min(scores[f"{name}_exact_match"] for name in ("test", *HELD_OUT)) >= 0.9


def test_the_lstm_trains_and_evaluate_agrees(cgps, tmp_path, short_outputs):
    flags = ["--preset", "lstm-full", "--hidden_size", 16, "--per_device_train_batch_size", 16]
    flags += ["--max_steps", 20, "--eval_steps", 10, "--save_steps", 10, "--logging_steps", 10]
    flags += ["--task", "gscan/marked", "--train_size", 60, "--learning_rate", 0.03]
    assert cgps("train", *FLAGS, *flags, "--output_dir", tmp_path)[0] == 0
    log = json.loads((tmp_path / "trainer_state.json").read_text())["log_history"]
    first, last = (entry for entry in log if "loss" in entry)
    assert last["loss_action"] < first["loss_action"] and last["loss_seq2"] < first["loss_seq2"]
    scores = json.loads(cgps("evaluate", tmp_path, "--split", "visual")[1])
    assert scores.items() <= find_record(tmp_path).scores.items() and scores["visual_rows"] == 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([*FLAGS, "--preset", "paper"], "reads no grid"),
        ([*FLAGS, "--preset", "fast", "--stream_set", "segments"], "reads no grid"),
        ([*FLAGS, "--preset", "transformer"], "a task with grids"),
        ([*FLAGS, "--aux", "none"], "use --preset lstm"),
        ([*FLAGS, "--stream_set", "paper"], "count each segment down"),
        ([*FLAGS, "--reads", '{"turn": ["compass"]}'], "input of the turn head 'compass'"),
        ([*FLAGS, "--few_shot", -1], "at least 0"),
        ([*FLAGS, "--model_name_or_path", MODEL], "cannot start from a checkpoint"),
        (["--task", TINY_TASK, "--preset", "lstm"], "needs a task with grids"),
        (["--task", TINY_TASK, "--few_shot", 3], "takes no few_shot"),
    ],
)
def test_settings_that_cannot_work_are_refused(flags, message, cgps, tmp_path):
    status, _, err = cgps("train", *flags, "--output_dir", tmp_path / "run")
    assert status == 2 and message in err and not (tmp_path / "run").exists()


def test_the_shipped_model_through_the_auto_classes_on_a_larger_grid():
    things = {(1, 6): Thing("square", "red", 1), (1, 2): Thing("square", "red", 2)}
    situation = Situation(7, (4, 2), 0, things)
    command = "pull a red small square while  spinning"
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    output = model.generate(**tokenizer([command], return_tensors="pt"), grid=[situation.grid()])
    words = [*command.split()[:-2], "while spinning"]
    expected = world.demonstrate(parse(words), situation)
    assert tokenizer.convert_ids_to_tokens(output[0, 1:-1]) == expected and "pull" in expected


def test_no_prediction_rests_on_the_fields_that_give_the_target_away(cgps, gscan_sample, tmp_path):
    content = json.loads(gzip.decompress(gscan_sample.read_bytes()))
    rows = content["examples"]["situational_1"]
    gold = [row["target_commands"].split(",") for row in rows]
    for row in rows:
        situation, row["target_commands"] = row["situation"], "stay"
        for name in ("target_object", "distance_to_target", "direction_to_target"):
            del situation[name]
        objects = list(situation["placed_objects"].values())
        situation["placed_objects"] = dict(
            enumerate(random.Random(0).sample(objects, len(objects)))
        )
    (bare := tmp_path / "bare.txt").write_text(json.dumps({"examples": {"situational_1": rows}}))
    flags = ["--format", "jsonl", "--split", "situational_1"]
    first, second = (
        cgps("predict", MODEL, "--input_file", p, *flags)[1] for p in (gscan_sample, bare)
    )
    assert first == second
    assert [json.loads(line)["prediction"] for line in first.splitlines()] == gold


def test_a_file_is_scored_by_evaluate_and_beside_a_runs_own_splits(cgps, tmp_path):
    rows = list(islice(generator.examples("file", "visual"), 9))
    (path := tmp_path / "dataset.txt").write_text(as_file({"train": rows[:1], "visual": rows}))
    flags = ["--test_file", path, "--output_file", tmp_path / "out.jsonl"]
    assert (
        json.loads(cgps("evaluate", MODEL, *flags, "--split", "visual")[1])["visual_exact_match"]
        == 1
    )
    assert "Choose from: train, visual" in cgps("evaluate", MODEL, *flags)[2]
    plan = make_plan(SMALL | {"test_file": str(path)})
    assert len(plan.splits["file_visual"]) == 9 and "file_train" not in plan.splits


def test_predict_reads_what_label_writes(cgps, tmp_path):
    path = tmp_path / "rows.jsonl"
    assert cgps("label", *FLAGS, "--split", "adverb_2", "--output_file", path)[0] == 0
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    out = cgps("predict", MODEL, "--input_file", path)[1]
    assert out.splitlines() == [", ".join(row["target"]) for row in rows] and len(rows) == 4
    (as_list := tmp_path / "LIST.JSONL").write_text(json.dumps(rows, indent=2))
    assert cgps("predict", MODEL, "--input_file", as_list)[1] == out

    path.write_text('{"command": "pull a circle"}\n{"command\n[]\n' + path.read_text())
    status, out, _ = cgps("predict", MODEL, "--input_file", path, "--format", "jsonl")
    records = list(map(json.loads, out.splitlines()))
    assert status == 1 and all("needs a grid" in record["error"] for record in records[:3])
    assert [record["prediction"] for record in records[3:]] == [row["target"] for row in rows]


def test_a_typed_command_gets_a_scene(cgps, tmp_path):
    example = generator.stage(["walk", "to", "a", "circle", "while zigzagging"], 1)
    status, out, err = cgps("predict", MODEL, "Walk to a circle While Zigzagging")
    assert (status, out) == (0, ", ".join(example.target) + "\n") and "[●" in err
    assert "not a command of gSCAN" in cgps("predict", MODEL, "circle a walk")[2]
    path = tmp_path / "plot.svg"
    assert cgps("plot", "goal", MODEL, "push a square", "--output_file", path)[0] == 0
    assert "push a square" in path.read_text()
    assert cgps("plot", "heatmaps", MODEL, "--output_file", path)[0] == 0
    assert "cylinder" in path.read_text()
    assert "It has: length, goal" in cgps("plot", "attention", MODEL, "push a square")[2]


def test_the_pipeline_takes_grids_of_any_size_and_reports_bad_ones():
    model, tokenizer = load_checkpoint(MODEL)
    pipeline, walker, circle = (
        CGPSPipeline(model=model, tokenizer=tokenizer),
        [0, 0, 0, 1],
        [1] * 3 + [0],
    )
    grids = [[[walker], [circle]], [[walker, circle]], [[walker, walker]], [[walker, [9] * 4]]]
    rows = [{"command": "walk to a circle", "grid": grid} for grid in grids]
    records = pipeline([*rows, "walk to a circle"], batch_size=8)
    assert [(r["prediction"], r["goal"]) for r in records[:2]] == [
        (["walk"], [1, 0]),
        (["turn right", "walk"], [0, 1]),
    ]
    for record, cause in zip(records[2:], ["in 2 cells", "shape 9", "needs a grid"], strict=True):
        assert cause in record["error"]
    with pytest.raises(InputError, match="in 2 cells"):
        pipeline(rows[2])
    (found,) = Predictor(*load_checkpoint(SHIPPED / "fast-length")).stream(
        [Grounded("jump", np.ones(1))]
    )
    assert found.error == "This model reads no grid."


def test_the_published_cards_snippet_prints_what_it_says(cgps, hub, monkeypatch, capsys):
    assert cgps("publish", MODEL, "lab/gscan")[0] == 0
    assert {"cgps_walker.py", "goal_scorers.py"} < hub.files("lab/gscan").keys()
    monkeypatch.chdir(MODEL)
    snippet = re.search(r"```python\n(.*?)```", (MODEL / "README.md").read_text(), re.DOTALL)[1]
    exec(snippet, {})
    assert f"# {capsys.readouterr().out}" == snippet.splitlines(keepends=True)[-1]
