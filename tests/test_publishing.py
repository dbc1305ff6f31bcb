import json
import shlex
import shutil

import pytest
from huggingface_hub import ModelCard, constants
from loopback_hub import READ_TOKEN, WRITE_TOKEN, card_errors
from support import SHIPPED, TINY_FLAGS, TINY_TASK
from transformers.utils.hub import hf_api

from modeling_cgps_aux import CGPSTrainer, CGPSTrainingArguments
from modeling_cgps_aux.runs.card import About, privacy_notice, write_card
from modeling_cgps_aux.runs.loading import load_checkpoint
from modeling_cgps_aux.runs.record import RunRecord

TRAIN = [
    "train",
    "--task",
    TINY_TASK,
    "--max_steps",
    4,
    "--save_steps",
    2,
    "--push_to_hub",
    *TINY_FLAGS,
]
MODEL = SHIPPED / "fast-length"


@pytest.fixture
def logged_out(hub, monkeypatch, tmp_path):
    monkeypatch.delenv("HF_TOKEN")
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))


def test_publish_uploads_the_model_and_no_training_state(cgps, hub, tiny_runs):
    folder = tiny_runs("paper")
    assert cgps("publish", folder, "lab/model", "--private")[:2] == (0, f"{hub.url}/lab/model\n")
    files = hub.files("lab/model")
    assert files["model.safetensors"] == (folder / "model.safetensors").read_bytes()
    assert {
        "modeling_cgps.py",
        "pipeline_cgps.py",
        "handler.py",
        "requirements.txt",
        "tokenizer.json",
    } < files.keys()
    assert not [
        name for name in files if "checkpoint" in name or name.endswith((".pt", ".pth", ".bin"))
    ]
    assert b'model_id = "lab/model"' in files["README.md"]
    for needed in (b"custom container", *files["requirements.txt"].split()):
        assert needed in files["README.md"]
    assert hub.repositories["model", "lab/model"].private


def test_the_commands_take_a_repository_name(cgps, hub, small_scan, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    cgps("publish", MODEL, "lab/model")
    assert cgps("predict", "lab/model", "jump twice")[1] == "I_JUMP I_JUMP\n"
    (tmp_path / "test.tsv").write_text("jump\tI_JUMP\n")
    assert json.loads(cgps("evaluate", "lab/model", "--test_file", "test.tsv")[1])["test_rows"] == 1
    assert not list(tmp_path.rglob("*.py"))
    assert "nor a model on the Hub" in cgps("predict", "lab/other", "jump")[2]


def test_a_dry_run_lists_what_would_go_and_sends_nothing(cgps, hub):
    status, out, _ = cgps("publish", MODEL, "lab/model", "--dry_run")
    assert (status, hub.requests) == (0, [])
    cgps("publish", MODEL, "lab/model")
    assert {line.split()[1] for line in out.splitlines()} == hub.files("lab/model").keys()


def test_private_never_uploads_to_a_public_repository(cgps, hub):
    cgps("publish", MODEL, "lab/model")
    status, _, err = cgps("publish", MODEL, "lab/model", "--private")
    assert status == 2 and "is public" in err
    assert hub.repositories["model", "lab/model"].commits == 1


@pytest.fixture
def own_model(tmp_path):
    """A folder whose record says that it is of a user's file, with a card that does not."""
    shutil.copytree(MODEL, folder := tmp_path / "model")
    record = RunRecord.load(folder / "run.json")
    record.settings |= {"task": "own-data", "train_file": "customers.csv"}
    record.save(folder / "run.json")
    return folder


@pytest.mark.parametrize(
    ("space", "has_record"),
    [([], True), ([], False), (["--space"], True), (["--static_space"], False)],
)
def test_a_model_of_own_data_is_private_unless_asked(
    space, has_record, own_model, cgps, hub, monkeypatch
):
    monkeypatch.setattr("modeling_cgps_aux.sharing.page.NpmPackage.fetch", lambda _: {})
    monkeypatch.setattr("modeling_cgps_aux.sharing.page.write_export", lambda *_, **__: None)
    if not has_record:
        (own_model / "run.json").unlink()
    kind = "space" if space else "model"
    for name, flags in (("lab/closed", []), ("lab/open", ["--public"])):
        status, _, err = cgps("publish", own_model, name, *space, *flags)
        assert status == 0 and "can hold names" in err
        assert hub.repositories[kind, name].private == (not flags)
        assert hub.files(name, kind)["README.md"].count(b"can hold names") == 1

    status, _, err = cgps("publish", own_model, "lab/open", *space)
    assert status == 2 and "exists and is public" in err
    assert hub.repositories[kind, "lab/open"].commits == 1


def test_a_built_in_tasks_model_is_public_unless_it_started_from_another(cgps, hub, own_model):
    assert cgps("publish", MODEL, "lab/scan")[2] == ""
    record = RunRecord.load(MODEL / "run.json")
    record.settings["model_name_or_path"] = "customers"
    record.save(own_model / "run.json")
    cgps("publish", own_model, "lab/further")
    assert [repository.private for repository in hub.repositories.values()] == [False, True]
    assert "stays private" in cgps("publish", MODEL, "lab/further", "--public")[2]


def test_a_users_own_values_or_schema_are_own_data_too():
    assert privacy_notice({"task": "pizza", "values": "task"}) is None
    assert all(privacy_notice({"task": "pizza", name: "mine"}) for name in ("values", "schema"))


def test_pushing_own_data_to_a_public_repository_is_refused_before_training(cgps, hub, tmp_path):
    cgps("publish", MODEL, "tester/run")
    status, _, err = cgps(*TRAIN, "--output_dir", tmp_path / "run")
    assert status == 2 and "--public" in err and not (tmp_path / "run").exists()


@pytest.mark.parametrize("setting", ["pretrained_encoder", "model_name_or_path"])
@pytest.mark.parametrize(
    ("start", "base_model"), [("lab/encoder", "lab/encoder"), ("runs/mine", None), ("mine", None)]
)
def test_a_card_names_the_weights_that_it_republishes(
    setting, start, base_model, tmp_path, monkeypatch
):
    (tmp_path / "runs/mine").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    record = RunRecord.load(MODEL / "run.json")
    record.settings[setting] = start
    card = ModelCard(write_card(record, About("", "", "", "", [], "translation")))
    assert card.data.base_model == base_model
    assert start in card.text and "That model's licence applies" in card.text


def test_the_trainers_own_uploads_are_private_unless_asked(hub, tmp_path):
    model, tokenizer = load_checkpoint(MODEL)
    assert hf_api().endpoint == hub.url
    for name, given in (("lab/closed", {}), ("lab/open", {"hub_private_repo": False})):
        args = CGPSTrainingArguments(str(tmp_path), push_to_hub=True, hub_model_id=name, **given)
        CGPSTrainer(model=model, args=args, processing_class=tokenizer)
        assert hub.repositories["model", name].private == (not given)


def test_the_trainers_own_uploads_hold_no_token(hub, logged_out, tmp_path):
    model, tokenizer = load_checkpoint(MODEL)
    args = CGPSTrainingArguments(str(tmp_path), hub_model_id="lab/own", hub_token=WRITE_TOKEN)
    CGPSTrainer(model=model, args=args, processing_class=tokenizer).push_to_hub()
    files = hub.files("lab/own")
    assert "training_args.bin" in files
    assert not [name for name, content in files.items() if WRITE_TOKEN.encode() in content]


def test_a_space_carries_the_model_and_the_package(cgps, hub):
    assert cgps("publish", MODEL, "lab/demo", "--space")[0] == 0
    files = hub.files("lab/demo", "space")
    assert {"app.py", "model/model.safetensors", "modeling_cgps_aux/sharing/demo.py"} < files.keys()
    assert b"sdk: gradio" in files["README.md"] and b"matplotlib" in files["requirements.txt"]


def test_a_bad_name_or_folder_is_refused_before_any_request(cgps, hub, tmp_path):
    assert "not a repository name" in cgps("publish", MODEL, "a/b/c")[2]
    assert "not a checkpoint" in cgps("publish", tmp_path, "lab/model")[2]
    assert hub.requests == []


def test_a_missing_token_is_found_before_training(cgps, logged_out, tmp_path):
    for arguments in (["publish", MODEL, "lab/model"], [*TRAIN, "--output_dir", tmp_path / "run"]):
        status, _, err = cgps(*arguments)
        assert status == 2 and "hf auth login" in err.splitlines()[-1]
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("exists", [False, True])
def test_a_token_that_cannot_write_is_found_before_training(exists, cgps, hub, tmp_path):
    if exists:
        cgps("publish", MODEL, "tester/run")
    status, _, err = cgps(*TRAIN, "--output_dir", tmp_path / "run", "--hub_token", READ_TOKEN)
    assert status == 1 and "needs write access" in err.splitlines()[-1]
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("strategy", "commits"), [("end", 1), ("every_save", 3), ("checkpoint", 5)]
)
def test_push_to_hub(strategy, commits, cgps, hub, logged_out, tmp_path):
    folder = tmp_path / "run"
    assert (
        cgps(
            *TRAIN, "--output_dir", folder, "--hub_strategy", strategy, "--hub_token", WRITE_TOKEN
        )[0]
        == 0
    )
    files = hub.files("tester/run")
    assert hub.repositories["model", "tester/run"].commits == commits
    assert hub.repositories["model", "tester/run"].private
    assert b"can hold names" in (folder / "README.md").read_bytes()
    assert ("last-checkpoint/optimizer.pt" in files) == (strategy == "checkpoint")
    assert b"model-index" in files["README.md"]
    assert json.loads(files["all_results.json"])["train_steps"] == 4
    everything = [
        *files.values(),
        *(path.read_bytes() for path in folder.rglob("*") if path.is_file()),
    ]
    assert not any(WRITE_TOKEN.encode() in content for content in everything)


def test_uploaded_checkpoints_name_no_local_folder(cgps, hub, tmp_path, short_outputs):
    folder = tmp_path / "a-clients-name" / "run"
    choosing = ["--load_best_model_at_end", "--eval_strategy", "steps", "--eval_steps", 2]
    flags = ["--output_dir", folder, "--hub_strategy", "checkpoint", *choosing]
    assert cgps(*TRAIN, *flags)[0] == 0
    assert cgps("publish", folder / "checkpoint-4", "lab/midway")[0] == 0
    for name in ("training_args.bin", "trainer_state.json"):
        assert b"a-clients-name" in (folder / "checkpoint-4" / name).read_bytes()
    for repository in ("tester/run", "lab/midway"):
        files = hub.files(repository)
        assert not [name for name, content in files.items() if b"a-clients-name" in content]


def test_a_refused_upload_loses_nothing(cgps, hub, tmp_path):
    hub.refuse_commits = True
    status, _, err = cgps(*TRAIN, "--output_dir", tmp_path / "run")
    assert status == 1 and "Training goes on" in err
    assert "Storage limit reached" in err.splitlines()[-1]
    assert f"cgps publish {tmp_path / 'run'} tester/run" in err
    hub.refuse_commits = False
    assert cgps("publish", tmp_path / "run", "tester/run")[0] == 0
    assert "model.safetensors" in hub.files("tester/run")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"task": "own-data", "train_file": "data/my pairs (1).csv"}, "my-pairs-1-.csv"),
        ({"task": "own-data", "train_file": "\u8d70"}, "own-data"),
        ({"task": "own-data", "dataset_name": "user/pairs"}, "user/pairs"),
        ({"task": "own-data", "dataset_name": "data/mine/pairs"}, "pairs"),
        ({"task": "module:object"}, "module-object"),
        ({"task": "scan/length"}, "scan"),
    ],
)
def test_the_hub_takes_a_card_for_any_data(settings, expected):
    record = RunRecord.load(SHIPPED / "fast-length/run.json")
    record.settings |= settings
    card = write_card(record, About("", "", "", "", [], "translation"))
    assert card_errors(card) == []
    assert ModelCard(card).data.eval_results[0].dataset_type == expected


def test_the_local_hub_refuses_what_the_real_one_does(cgps, hub, tmp_path):
    shutil.copytree(SHIPPED / "fast-length", folder := tmp_path / "model")
    card = (folder / "README.md").read_text()
    (folder / "README.md").write_text(card.replace("type: scan", "type: my pairs"))
    status, _, err = cgps("publish", folder, "lab/model")
    assert status == 1 and "my pairs" in err and not hub.files("lab/model")


def test_a_gradio_space_says_beforehand_what_it_costs_and_explains_a_402(cgps, hub):
    hub.has_paid_plan = False
    status, _, err = cgps("publish", MODEL, "lab/demo", "--space", "--dry_run")
    assert (status, hub.requests) == (0, []) and "paid Hugging Face plan" in err
    status, _, err = cgps("publish", MODEL, "lab/demo", "--space")
    assert status == 1
    for words in ("error:", "402", "paid Hugging Face plan", "--static_space is free"):
        assert words in err.splitlines()[-1]


def test_the_command_for_a_retry_keeps_the_branch_and_the_visibility(cgps, hub, tmp_path):
    hub.refuse_commits = True
    flags = ["--hub_model_id", "lab/model", "--hub_revision", "trial", "--hub_strategy", "end"]
    flags += ["--task", TINY_TASK, *TINY_FLAGS, "--max_steps", 2, "--output_dir", tmp_path]
    retry = cgps("train", "--push_to_hub", "--public", *flags)[2].rpartition("again: cgps ")[2]
    hub.refuse_commits, hub.requests = False, []
    assert cgps(*shlex.split(retry))[0] == 0
    assert [path for path in hub.requests if "/commit/" in path] == [
        "/api/models/lab/model/commit/trial"
    ]
    assert not hub.repositories["model", "lab/model"].private
