import shutil

import pytest
import torch
from support import SHIPPED, tiny_splits

from modeling_cgps_aux import Example, InputError, train
from modeling_cgps_aux.models.prediction import Predictor
from modeling_cgps_aux.runs.loading import load_checkpoint
from modeling_cgps_aux.runs.planning import make_plan
from modeling_cgps_aux.tasks.scan import all_pairs

DAX = [{"source": "dax", "target": "I_DAX"}]


def outputs(folder, commands):
    return [found.tokens for found in Predictor(*load_checkpoint(folder)).stream(commands)]


@pytest.mark.parametrize("name", ["fast-length", "paper-length"])
def test_one_pair_teaches_a_new_verb_and_nothing_is_forgotten(name, tmp_path):
    settings = {"model_name_or_path": SHIPPED / name, "train_dataset": DAX, "max_steps": 60}
    result = train(**settings, output_dir=tmp_path)
    assert result.record.settings["preset"] == "new-words"
    assert outputs(tmp_path, ["dax around left twice and walk"]) == [
        ["I_TURN_LEFT", "I_DAX"] * 8 + ["I_WALK"]
    ]
    known = [pair.source for pair in all_pairs()[::80]]
    assert outputs(tmp_path, known) == outputs(SHIPPED / name, known)


@pytest.mark.parametrize(
    ("source", "target", "analogues"),
    [
        ("walk up", "I_UP I_WALK", {"left", "right"}),
        ("run again", "I_RUN I_RUN", {"twice"}),
        ("stroll twice", "I_WALK I_WALK", {"walk"}),
    ],
)
def test_a_new_word_takes_the_role_that_its_pair_shows(source, target, analogues):
    plan = make_plan(
        {"model_name_or_path": SHIPPED / "fast-length", "train_dataset": [(source, target)]}
    )
    (analogy,) = plan.analogies.values()
    assert analogy.word in analogues and plan.splits["train"][0].aux


def test_all_weights_train_on_the_earlier_pairs_with_new_ones_or_if_asked(tiny_runs, tmp_path):
    start, earlier = tiny_runs("paper"), tiny_splits()["train"]
    settings = {"model_name_or_path": start, "max_steps": 2, "warmup_steps": 0}
    rows = [*earlier, Example(["dax"], ["I_DAX"])]
    result = train(**settings, train_dataset=rows, output_dir=tmp_path)
    before, after = (load_checkpoint(folder)[0].encoder.layers[0] for folder in (start, tmp_path))
    assert result.record.settings["preset"] == "paper"
    assert not torch.equal(before.attention.key.weight, after.attention.key.weight)
    with pytest.raises(InputError, match="would forget"):
        make_plan(settings | {"train_dataset": earlier[:100]})
    assert make_plan(settings | {"train_dataset": earlier[:100], "allow_forgetting": True})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preset": "tree"}, "another kind of model"),
        ({"model_name_or_path": SHIPPED / "tree-cogs"}, "cannot be trained further"),
        ({"preset": "fast"}, "would forget.*--allow_forgetting"),
        ({"train_dataset": [("jump twice", "I_WALK")]}, "would forget"),
        (
            {"train_dataset": [("jump dax", "I_WALK I_DAX I_RUN")]},
            "only from pairs with",
        ),
        ({"weight_decay": 0.1}, "weight_decay of 0"),
        ({"train_dataset": [Example(["dax"], ["X"], {"tag": [0]})]}, "no stream 'tag'"),
        ({"train_dataset": [Example(["dax"], ["X"], {"repeats": [7]})]}, "no value 7"),
        ({"model_name_or_path": None, "preset": "new-words"}, "needs a checkpoint"),
    ],
)
def test_what_a_checkpoint_cannot_take_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        make_plan({"model_name_or_path": SHIPPED / "fast-length", "train_dataset": DAX} | settings)


def test_a_known_token_can_become_a_word_and_another_start_is_another_run(tmp_path):
    settings = {
        "train_dataset": [("I_JUMP", "I_JUMP")],
        "max_steps": 1,
        "output_dir": tmp_path / "a",
    }
    start = shutil.copytree(SHIPPED / "fast-length", tmp_path / "start")
    train(model_name_or_path=start, **settings)
    assert outputs(tmp_path / "a", ["I_JUMP left"]) == [["I_TURN_LEFT", "I_JUMP"]]
    shutil.copy(SHIPPED / "fast-mcd2/model.safetensors", start)
    with pytest.raises(InputError, match="the data differs"):
        train(model_name_or_path=start, **settings)
