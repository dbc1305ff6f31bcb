"""Streams on pretrained models, with tiny random T5s and BARTs in their place."""

import json
import re
from copy import deepcopy

import pytest
import torch
from huggingface_hub import constants
from support import TINY_TASK
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    pipeline,
)

from modeling_cgps_aux import (
    CGPSPretrainedModel,
    CGPSTrainingArguments,
    Example,
    StreamCollator,
    encode_examples,
    train,
)
from modeling_cgps_aux.evaluation.scores import progress_bar
from modeling_cgps_aux.models.processing import processor_for
from modeling_cgps_aux.runs.kinds import Attempt
from modeling_cgps_aux.runs.loading import locate
from modeling_cgps_aux.runs.planning import make_plan
from modeling_cgps_aux.runs.pretrained import extended
from modeling_cgps_aux.training import arguments as hardware

BACKBONES = ["t5", "bart"]
SHORT = {"max_steps": 4, "disable_tqdm": True, "per_device_train_batch_size": 4}
PAIRS = [
    {"source": f"{verb} {thing}", "target": f"{thing} {{{verb}^}}", "aux_word": [1, 0], "aux_n": n}
    for verb in ("walk", "jump")
    for thing, n in (("left", [1, 0]), ("right", [0, 1]))
]
POINTING = {"train_dataset": PAIRS, "stream_kinds": {"word": "pointer"}}


@pytest.mark.parametrize(("kind", "aux"), [("t5", "columns"), ("bart", "none")])
def test_it_learns_pairs_in_subwords_and_loads_by_itself(kind, aux, stock, tmp_path):
    data = POINTING if aux == "columns" else {"train_dataset": PAIRS}
    settings = SHORT | {"max_steps": 90, "learning_rate": 1e-2, "warmup_steps": 0}
    settings |= {"new_rate_factor": 1.0} if aux == "columns" else {}
    run = train(**data, **settings, aux=aux, model_name_or_path=stock[kind], output_dir=tmp_path)
    assert run.scores["train_exact_match"] == 1
    model = AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    assert model.config.model_type == (kind if aux == "none" else "cgps_pretrained")
    ids = model.generate(**tokenizer(["jump left"], return_tensors="pt"))
    assert tokenizer.decode(ids[0], skip_special_tokens=True) == "left {jump^}"
    found = pipeline(model=str(tmp_path), trust_remote_code=True)(["walk right"])[0]
    assert found["prediction"] == ["right", "{walk^}"]
    assert found["aux"] == ({} if aux == "none" else {"word": [1, 0], "n": [0, 1]})
    assert f"{kind}, fine-tuned" in (tmp_path / "README.md").read_text()


def test_counters_choose_the_chain_which_learns_them(stock, tmp_path, cgps):
    rows = [Example(["walk"], ["GO"]), Example(["walk", "twice"], ["GO"] * 2)]
    rows += [Example(["jump"], ["UP"]), Example(["jump", "twice"], ["UP"] * 2)]
    labeller = lambda row: {"left": list(reversed(range(len(row.target))))}  # noqa: E731
    settings = SHORT | {
        "max_steps": 60,
        "model_name_or_path": stock["bart"],
        "output_dir": tmp_path,
    }
    run = train(train_dataset=[row.to_row() for row in rows], labeller=labeller, **settings)
    assert run.record.settings["preset"] == "pretrained-chain"
    assert run.scores["train_exact_match"] == 1
    assert cgps("predict", tmp_path, "jump twice", "--num_beams", 3)[1] == "UP UP\n"
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    ids = AutoModel.from_pretrained(tmp_path).generate(**tokenizer(["walk"], return_tensors="pt"))
    assert tokenizer.decode(ids[0], skip_special_tokens=True).split() == ["GO"]


@pytest.mark.parametrize("kind", [*BACKBONES, "untied"])
@pytest.mark.parametrize("data", [POINTING, {"task": TINY_TASK}], ids=["tokens", "streams"])
def test_search_agrees_with_teacher_forcing_and_survives_saving(kind, data, stock, tmp_path):
    plan = make_plan({"model_name_or_path": stock[kind], **data})
    torch.manual_seed(0)
    model = plan.build_model().eval()
    original = AutoModelForSeq2SeqLM.from_pretrained(stock[kind]).state_dict()
    for name, weights in model.backbone.state_dict().items():
        assert torch.equal(weights[tuple(map(slice, original[name].shape))], original[name]), name

    commands = ["walk left", "jump around right twice"]
    inputs = plan.tokenizer(commands, padding=True, return_tensors="pt")
    inputs = {name: inputs[name] for name in ("input_ids", "attention_mask")}
    options = {"max_new_tokens": 5, "min_new_tokens": 5, "return_dict_in_generate": True}
    for search in ({}, {"num_beams": 3}, {"num_beams": 3, "use_cache": False}):
        found = model.generate(**inputs, **options, **search)
        streams = {name: ids[:, 1:] for name, ids in found.aux_sequences.items()}
        forced = model.score(**inputs, labels=found.sequences[:, 1:], aux_labels=streams)
        assert torch.allclose(sum(forced.values()).sum(1), found.sequences_scores, atol=1e-3)

    model.save_pretrained(tmp_path)
    loaded = AutoModel.from_pretrained(tmp_path)
    assert isinstance(loaded, CGPSPretrainedModel)
    left = plan.tokenizer(commands, padding=True, padding_side="left", return_tensors="pt")
    again = loaded.generate(left.input_ids, attention_mask=left.attention_mask, **options, **search)
    assert torch.allclose(again.sequences_scores, found.sequences_scores, atol=1e-4)


@pytest.mark.parametrize("kind", BACKBONES)
def test_whole_tokens_are_one_id_each_and_leave_commands_alone(kind, stock):
    original, config = (
        AutoTokenizer.from_pretrained(stock[kind]),
        AutoConfig.from_pretrained(stock[kind]),
    )
    row = Example(["walk", "I_JUMP", "é"], ["I_JUMP", "walk", "{é}", "I_JUMP"])
    tokenizer, _ = extended(original, [row], whole_tokens=True)
    config.whole_tokens = True
    processor = processor_for(tokenizer, config)
    ids = processor.encode_target(row.target)
    assert len(ids) == 5 and processor.decode("walk", ids[:-1], {})[0] == row.target
    assert tokenizer.decode(ids, skip_special_tokens=True).split() == row.target
    assert tokenizer("walk I_JUMP").input_ids == original("walk I_JUMP").input_ids


def test_what_only_held_out_rows_need_is_named_and_not_added(stock, caplog):
    test = [{"source": "walk <", "target": "left"}, {"source": "walk", "target": "a~"}]
    plan = make_plan({"model_name_or_path": stock["t5"], **POINTING, "test_dataset": test})
    plan.report_data()
    assert plan.tokenizer.convert_ids_to_tokens(list(plan.new_ids)) == ["^", "{"]
    assert "test commands, whose rows will count as wrong: <" in caplog.text
    assert "test targets as they are, so their rows will count as wrong: a~" in caplog.text
    assert "never saw" not in caplog.text


@pytest.mark.parametrize(("kind", "aux"), [("t5", "none"), ("bart", "columns")])
def test_lora_trains_a_few_weights_and_is_merged(kind, aux, stock, tmp_path):
    pytest.importorskip("peft")
    settings = SHORT | {"model_name_or_path": stock[kind], "train_dataset": PAIRS, "aux": aux}
    train(**settings, lora_rank=2, preset="pretrained", whole_tokens=True, output_dir=tmp_path)
    model = AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    tuned, original = (
        getattr(model, "backbone", model),
        AutoModelForSeq2SeqLM.from_pretrained(stock[kind]),
    )
    pairs = zip(tuned.modules(), original.modules(), strict=True)
    for new, old in pairs:
        if hasattr(old, "weight"):
            is_adapted = isinstance(old, torch.nn.Linear) and old is not original.lm_head
            assert torch.equal(new.weight[: len(old.weight)], old.weight) != is_adapted


@pytest.mark.parametrize("data", [POINTING, {"task": TINY_TASK}], ids=["tokens", "streams"])
def test_gradient_checkpointing_changes_no_gradient(data, stock):
    plan = make_plan({"model_name_or_path": stock["t5"], **data})
    models = [model := plan.build_model().train(), deepcopy(model)]
    models[1].gradient_checkpointing_enable({"use_reentrant": False})
    batch = StreamCollator()(
        encode_examples(plan.splits["train"][:3], plan.tokenizer, model.config)
    )
    for each in models:
        torch.manual_seed(0)
        each(**batch).loss.backward()
    for plain, recomputed in zip(*(each.parameters() for each in models), strict=True):
        assert not plain.requires_grad or torch.allclose(plain.grad, recomputed.grad, atol=1e-4)


def test_bf16_is_taken_where_the_processor_has_it(stock, monkeypatch, tmp_path):
    settings = SHORT | {"model_name_or_path": stock["t5"], "task": TINY_TASK, "use_cpu": True}
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict, raising=False)
    assert "bf16" not in make_plan(settings).settings
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    assert not make_plan(settings | {"bf16": False}).settings["bf16"]
    run = train(**settings, gradient_checkpointing=True, output_dir=tmp_path)
    assert run.record.settings["bf16"] and run.scores["train_steps"] == 4


def test_a_stock_checkpoint_predicts_on_all_cores_and_past_twenty_tokens(stock, cgps, monkeypatch):
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(hardware, "_spared", [])
    torch.set_num_threads(2)
    try:
        status, output, _ = cgps("predict", stock["bart"], "jump", "--format", "jsonl")
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
    text = json.loads(output)["text"]
    assert status == 0 and len(text) > 20 and not text.startswith("<s>")
    assert "128 positions" in cgps("predict", stock["bart"], "jump " * 40)[2]


def test_a_stock_checkpoint_is_scored_within_the_references_length(
    stock, cgps, tmp_path, monkeypatch
):
    (file := tmp_path / "pairs.tsv").write_text("source\ttarget\nwalk\twalk left jump\n")
    kind, limits = type(AutoModelForSeq2SeqLM.from_pretrained(stock["t5"])), []
    generate = kind.generate

    def watched(self, **options):
        limits.append(options["max_new_tokens"])
        return generate(self, **options)

    monkeypatch.setattr(kind, "generate", watched)
    for flags in ([], ["--max_new_tokens", 9]):
        output = cgps("evaluate", stock["t5"], "--test_file", file, *flags)[1]
        assert json.loads(output)["test_rows"] == 1
    assert limits == [6, 9]


def test_mistakes_get_one_line(stock, cgps, hub, tmp_path, monkeypatch):
    def refusal(*flags):
        status, _, errors = cgps("train", "--task", TINY_TASK, "--output_dir", tmp_path, *flags)
        assert status == 2 and errors.count("\n") == 1
        return errors

    assert "needs a model to start from" in refusal("--preset", "pretrained")
    assert "from scratch" in refusal("--model_name_or_path", stock["t5"], "--preset", "fast")
    assert "nor a model on the Hub" in refusal("--model_name_or_path", "lab/t5-smol")
    assert "google-t5/t5-small" in refusal("--model_name_or_path", "t5-small")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "cannot be reached" in refusal("--model_name_or_path", "lab/t5-smol")


def test_flags_that_would_do_nothing_are_named(stock, caplog):
    settings = {"task": TINY_TASK, "lora_rank": 2, "encoder_layers": 3}
    make_plan(settings)
    make_plan(settings | {"model_name_or_path": stock["t5"]})
    assert re.findall(r"--(\w+) does nothing", caplog.text) == ["lora_rank", "encoder_layers"]


@pytest.mark.parametrize("aux", ["columns", "none"])
def test_it_is_published_and_used_from_the_hub(aux, stock, cgps, hub, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    settings = SHORT | {"model_name_or_path": stock["t5"], "train_dataset": PAIRS, "aux": aux}
    train(**settings, preset="pretrained", output_dir=(run := tmp_path / "run"))
    assert cgps("publish", run, "lab/tuned")[0] == 0
    assert cgps("predict", "lab/tuned", "walk left")[:2] == cgps("predict", run, "walk left")[:2]
    assert stock["t5"] not in (locate("lab/tuned") / "README.md").read_text()


def test_the_time_left_is_estimated_from_whole_batches(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr("tqdm.std.time", lambda: now[0])

    def batches():
        for _ in range(3):
            now[0] += 10
            yield from range(64)

    list(progress_bar(batches(), "Scoring", 192, batch_size=64))
    shown = re.findall(r"(\d+)/192 \[\S+<(\S+),", capsys.readouterr().err)
    assert shown == [("64", "00:20"), ("128", "00:10"), ("192", "00:00")]


def test_scoring_by_length_keeps_the_order_of_rows(stock, tmp_path):
    plan = make_plan({"model_name_or_path": stock["t5"], "task": TINY_TASK, "aux": "none"})
    args = CGPSTrainingArguments(tmp_path, per_device_eval_batch_size=4)
    trainer, rows = plan.build_trainer(args, Attempt()), plan.splits["train"][:13]
    trainer.model.generation_config.max_new_tokens = 2
    found = trainer.predict(rows).predictions
    assert [each.source for each in found] == [" ".join(row.source) for row in rows]


def test_scoring_does_not_wait_for_outputs_that_outgrow_their_references(stock, tmp_path):
    rows = [{"source": "walk", "target": "walk " * count} for count in (7, 1)]
    settings = {"model_name_or_path": stock["t5"], "aux": "none", "whole_tokens": True}
    plan = make_plan(settings | {"train_dataset": rows})
    args = CGPSTrainingArguments(tmp_path, per_device_eval_batch_size=1)
    trainer = plan.build_trainer(args, Attempt())
    (word, _) = plan.processor.encode_target(["walk"])
    trainer.model.generation_config.sequence_bias = [[[word], 1e4]]  # so that it never ends
    found = trainer.predict(plan.splits["train"]).predictions
    assert [len(each.tokens) for each in found] == [12, 3]
