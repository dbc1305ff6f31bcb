"""Nothing in a checkpoint or a cache is run or unpickled unasked."""

import json
import os
import pickle
import shutil

import numpy as np
import pytest
from support import SHIPPED, TINY, TINY_TASK
from test_gscan_data import as_file, keys

from modeling_cgps_aux import InputError, train
from modeling_cgps_aux.tasks import gscan
from modeling_cgps_aux.tasks.gscan import dataset_file


class Tripwire:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.fixture
def tripwire(tmp_path):
    wire = Tripwire(tmp_path / "tripped")
    pickle.loads(pickle.dumps(wire))
    wire.path.rmdir()
    yield wire
    assert not wire.path.exists()


def test_a_checkpoints_code_and_pickled_weights_are_left_alone(tripwire, cgps, tmp_path):
    shutil.copytree(SHIPPED / "fast-length", folder := tmp_path / "model")
    for name in ("configuration_cgps.py", "modeling_cgps.py"):
        (folder / name).write_text(f"import os; os.mkdir({str(tripwire.path)!r})")
    (folder / "pytorch_model.bin").write_bytes(pickle.dumps(tripwire))
    assert cgps("predict", folder, "jump")[1] == "I_JUMP\n"

    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "other"}))
    assert cgps("predict", folder, "jump")[0] == 2
    (folder / "model.safetensors").unlink()
    assert "no model.safetensors" in cgps("predict", folder, "jump")[2]


@pytest.mark.parametrize(
    "name", ["model.safetensors", "optimizer.pt", "scheduler.pt", "rng_state.pth"]
)
def test_resuming_refuses_training_state_that_is_not_tensors(name, tripwire, tiny_runs, tmp_path):
    settings = {"task": TINY_TASK, "preset": "fast", "max_steps": 60, **TINY}
    checkpoint = shutil.copytree(tiny_runs("fast"), tmp_path / "first") / "checkpoint-30"
    (checkpoint / name).write_bytes(pickle.dumps(tripwire, protocol=2))
    with pytest.raises(InputError, match=f"checkpoint-30: its {name} is damaged"):
        train(**settings, resume_from_checkpoint=checkpoint, output_dir=tmp_path / "second")
    (checkpoint / name).unlink()
    with pytest.raises(InputError, match=name):
        train(**settings, resume_from_checkpoint=checkpoint, output_dir=tmp_path / "second")
    assert not (tmp_path / "second").exists()


def test_a_cache_with_objects_in_it_is_made_again(tripwire, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset_file, "CACHED_FROM", 0)
    drawn = gscan.load(None, train_size=2, test_size=1)
    (path := tmp_path / "dataset.txt").write_text(as_file(drawn))
    gscan.read(path)
    np.savez(next(tmp_path.rglob("*.npz")), keys=np.array([tripwire]))
    assert keys(gscan.read(path)) == keys(drawn)
