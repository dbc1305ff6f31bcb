import os

os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import gc
import threading
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest
import torch
from backbones import save_backbones
from huggingface_hub import constants
from loopback_hub import WRITE_TOKEN, LoopbackHub
from support import ROOT, TINY, TINY_TASK

from modeling_cgps_aux import train
from modeling_cgps_aux.cli import main
from modeling_cgps_aux.sharing.graphs import write_graph
from modeling_cgps_aux.tasks import TASKS

torch.set_num_threads(1)
DATA_DIR = Path(os.environ.get("CGPS_DATA_DIR", ROOT.parent / "shared" / "data"))


def pytest_collection_finish():
    gc.freeze()  # Trainer collects garbage at each start, and would walk all that is imported


@pytest.fixture(scope="session", autouse=True)
def official_files_only_when_asked():
    """A fixture, as the workers inherit the environment of the process that imports this file."""
    os.environ.pop("CGPS_DATA_DIR", None)


@pytest.fixture(scope="session", autouse=True)
def no_default_encoder():
    """As with no network, so that a default run downloads nothing and stays quick."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("ENGLISH", "MULTILINGUAL"):
            patch.setattr(f"modeling_cgps_aux.runs.anchor.{name}", str(ROOT / "no/such/encoder"))
        yield


@pytest.fixture(scope="session")
def data_dir():
    if not (DATA_DIR / "scan").is_dir():
        pytest.skip("the official files are absent; point CGPS_DATA_DIR at them")
    return DATA_DIR


@pytest.fixture(scope="session")
def gscan_sample(data_dir):
    if not (path := data_dir / "gscan/sample.json.gz").is_file():
        pytest.skip("the sample of official gSCAN examples is absent")
    return path


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CGPS_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture(scope="session", autouse=True)
def each_model_traced_once():
    """Tracing is nearly all of an export's time."""
    graphs = {}

    def write_once(part, path):
        weights = (tensor.numpy().tobytes() for tensor in part.state_dict().values())
        if (key := (type(part), *map(hash, weights))) not in graphs:
            write_graph(part, path)
            graphs[key] = path.read_bytes()
        path.write_bytes(graphs[key])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("modeling_cgps_aux.sharing.graphs.write_graph", write_once)
        yield


@pytest.fixture(scope="session")
def pointing_run(tmp_path_factory):
    """A paper model unlike the shipped ones: a pointer, tags, markup for words, other blocks."""
    rows = [
        {
            "source": f"{first} <b>and</b> {second}",
            "target": f"<i>{second}</i> <i>{first}</i>",
            "aux_place": ["<u>start</u>", "end"],
            "aux_word": [2, 0],
        }
        for first, second in product("wx", "yz")
    ]
    settings = {"block_style": "t5", "cross_position_bias": True, "position_decay": 0.1}
    settings |= {"encoder_layers": 1, "decoder_layers": 1, "embedding_noise": 0.1, **TINY}
    return train(
        train_dataset=rows,
        preset="paper",
        stream_kinds={"word": "pointer"},
        max_steps=150,
        learning_rate=0.01,
        output_dir=tmp_path_factory.mktemp("pointing"),
        **settings,
    ).output_dir


@pytest.fixture(scope="session")
def tiny_runs(tmp_path_factory):
    """A preset's name -> the folder of a short run of it, trained on first use."""
    root = tmp_path_factory.mktemp("runs")

    def folder(preset):
        if not (root / preset).exists():
            train(
                task=TINY_TASK,
                preset=preset,
                output_dir=root / preset,
                max_steps=60,
                save_steps=30,
                logging_steps=10,
                **TINY,
            )
        return root / preset

    return folder


@pytest.fixture(scope="session")
def stock(tmp_path_factory):
    return save_backbones(tmp_path_factory.mktemp("stock"))


@pytest.fixture
def short_outputs(monkeypatch):
    """Models that have hardly trained would spend most of the time writing up to their limit."""
    for plan in ("seq2seq.Seq2SeqPlan", "pretrained.PretrainedPlan"):
        monkeypatch.setattr(f"modeling_cgps_aux.runs.{plan}.length_limit", 6)


@pytest.fixture
def small_scan(monkeypatch):
    """A part of scan/length. `evaluate` would induce the trees of all its training pairs."""
    task = TASKS["scan/length"]

    def load(data_dir):
        return {name: rows[::25] for name, rows in task.load(data_dir).items()}

    monkeypatch.setitem(TASKS, "scan/length", replace(task, load=load))


@pytest.fixture
def cgps(capsys):
    """Runs the command in this process, and returns its exit status, output and errors."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def hub(monkeypatch):
    """A Hub on the loopback interface, with the client pointed at it and logged in."""
    with LoopbackHub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        files = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", files)
        # Each library keeps a client, with the address that it had when it was made.
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", server.url)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None, raising=False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setenv("HF_TOKEN", WRITE_TOKEN)
        yield server
        server.shutdown()
