import pytest
from support import SHIPPED
from transformers import pipeline

from modeling_cgps_aux.runs.publishing import assemble_model
from modeling_cgps_aux.sharing.handler import EndpointHandler

COMMANDS = ["jump twice", "Walk  Left and run", "dax", "look around right", ""]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("published")
    assemble_model(SHIPPED / "paper-length", path, "lab/model")
    return str(path)


@pytest.fixture(scope="module")
def model(folder):
    return pipeline(model=folder, trust_remote_code=True)


def test_one_command_gives_the_actions_and_each_stream(model):
    assert model("Jump  Twice") == {
        "generated_text": "I_JUMP I_JUMP",
        "source": "Jump  Twice",
        "prediction": ["I_JUMP", "I_JUMP"],
        "aux": {"seq1": [1, 0], "seq2": [0, 0]},
        "truncated": False,
        "text": "I_JUMP I_JUMP",
        "confidence": pytest.approx(1, abs=0.01),
    }
    assert model("jump twice", max_new_tokens=1, num_beams=2)["truncated"]


@pytest.mark.parametrize("batch_size", [1, 2, 8])
def test_a_list_gives_one_record_each_in_any_batch_size(batch_size, model):
    records = model(COMMANDS, batch_size=batch_size)
    assert [record["source"] for record in records] == COMMANDS
    assert [records[i] for i in (0, 1, 3)] == [model(COMMANDS[i]) for i in (0, 1, 3)]
    assert "'dax'" in records[2]["error"] and "empty" in records[4]["error"]


@pytest.mark.parametrize(
    ("command", "message"), [("jmup", "'jmup'.*jump"), (" ", "empty"), (7, "must be text")]
)
def test_a_single_bad_command_raises(command, message, model):
    with pytest.raises(ValueError, match=message):
        model(command)


def test_the_endpoint_handler(folder, model):
    handler = EndpointHandler(folder)
    assert handler({"inputs": "jump twice"}) == [model("jump twice")]
    assert handler({"inputs": COMMANDS, "parameters": {"num_beams": 2}}) == model(
        COMMANDS, num_beams=2
    )
    with pytest.raises(ValueError, match='needs "inputs"'):
        handler({"text": "jump"})


@pytest.mark.parametrize("preset", ["fast", "transformer"])
def test_a_mid_training_checkpoint_has_a_pipeline(preset, tiny_runs):
    record = pipeline(model=str(tiny_runs(preset) / "checkpoint-30"), trust_remote_code=True)(
        "walk twice"
    )
    assert list(record["aux"]) == (["clause", "repeats", "steps"] if preset == "fast" else [])
