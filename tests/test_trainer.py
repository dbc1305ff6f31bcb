import json
import os
import shutil
import signal
from dataclasses import replace
from unittest.mock import Mock

import pytest
import torch
from accelerate.state import AcceleratorState
from datasets import Dataset
from support import DECODERS, ROOT, batch_of, labelled, tiny_model, tiny_tokenizer
from torch._dynamo.utils import counters
from transformers import (
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    Trainer,
    TrainerCallback,
    TrainerState,
    TrainingArguments,
)
from transformers.dynamic_module_utils import get_relative_imports

from modeling_cgps_aux import (
    CGPSTrainer,
    CGPSTrainingArguments,
    InputError,
    StreamCollator,
    encode_examples,
)
from modeling_cgps_aux.runs.folder import RunFolder
from modeling_cgps_aux.training.batching import (
    EpochSampler,
    batches_by_tokens,
    outliers,
    rarity_weights,
    sample_steps,
)
from modeling_cgps_aux.training.stopping import TrainingInterrupted, make_loadable

QUIET = {"embedding_noise": 0.0, "state_noise": 0.0}


@pytest.fixture
def make(tmp_path):
    def trainer(model, train=None, folder="run", **arguments):
        decoder = model.config.decoder_type
        model.generation_config.max_new_tokens = 12
        defaults = {"max_steps": 4, "learning_rate": 1e-2, "disable_tqdm": True, "use_cpu": True}
        args = CGPSTrainingArguments(str(tmp_path / folder), **defaults | arguments)
        return CGPSTrainer(
            model,
            args,
            tiny_tokenizer(),
            train or labelled(decoder),
            labelled(decoder, "validation"),
        )

    return trainer


class AtStep(TrainerCallback):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def on_step_begin(self, args, state, control, **kwargs):
        if state.global_step + 1 == self.step:
            self.action()


def weights(model):
    return {name: parameter.detach().clone() for name, parameter in model.named_parameters()}


@pytest.mark.parametrize("decoder", DECODERS)
def test_every_parameter_moves_and_every_term_is_logged(decoder, make):
    model = tiny_model(decoder)
    before, inner = weights(model), model.decoder.streams[-1]
    rows = Dataset.from_list([example.to_row() for example in labelled(decoder)])
    trainer = make(
        model, rows, logging_steps=2, gradient_accumulation_steps=2, loss_weights={inner: 0.25}
    )
    trainer.train()
    assert [
        name for name, value in weights(model).items() if torch.equal(value, before[name])
    ] == []

    entry = trainer.state.log_history[1]
    terms = {
        key.removeprefix("loss_"): value for key, value in entry.items() if key.startswith("loss_")
    }
    unused = {"action_penalty", "state_penalty"} if decoder == "transformer" else {"action_penalty"}
    assert terms.keys() == set(model.term_names) - unused
    assert entry["loss"] == pytest.approx(sum(terms.values()) - 0.75 * terms[inner], rel=1e-5)


@pytest.mark.parametrize("decoder", DECODERS)
def test_accumulation_gives_the_gradient_of_one_batch(decoder, make):
    rows = [
        replace(row, aux={}) if i % 3 == 0 else row for i, row in enumerate(labelled(decoder)[:16])
    ]
    results = []
    for parts in (1, 4):
        model = tiny_model(decoder, **QUIET)
        make(
            model,
            rows,
            folder=str(parts),
            max_steps=1,
            optim="sgd",
            learning_rate=1.0,
            max_grad_norm=0,
            per_device_train_batch_size=16 // parts,
            gradient_accumulation_steps=parts,
        ).train()
        results.append(weights(model))
    assert not torch.allclose(
        results[0]["encoder.primitive.weight"], tiny_model(decoder).encoder.primitive.weight
    )
    torch.testing.assert_close(results[1], results[0])


def test_the_stock_trainer_trains_it_on_the_same_scale(tmp_path):
    features, first_losses = encode_examples(labelled("transformer")[:16], tiny_tokenizer()), []
    for parts in (1, 4):
        args = TrainingArguments(
            str(tmp_path),
            max_steps=10,
            learning_rate=1e-2,
            logging_steps=1,
            use_cpu=True,
            save_strategy="no",
            per_device_train_batch_size=16 // parts,
            gradient_accumulation_steps=parts,
            disable_tqdm=True,
        )
        trainer = Trainer(tiny_model(**QUIET), args, StreamCollator(), features, features)
        trainer.train()
        first_losses.append(trainer.state.log_history[0]["loss"])
        assert trainer.evaluate()["eval_loss"] < 0.9 * first_losses[-1]
    assert first_losses[1] == pytest.approx(first_losses[0], rel=0.01)


@pytest.mark.parametrize("decoder", DECODERS)
def test_scrambled_gold_streams_change_no_prediction(decoder, make, tmp_path):
    gold = labelled(decoder, "test")
    scrambled = [
        replace(row, aux={k: [1 - min(v, 1) for v in values] for k, values in row.aux.items()})
        for row in gold
    ]
    ours = make(tiny_model(decoder), max_steps=8)
    ours.train()
    assert ours.predict(gold).predictions == ours.predict(scrambled).predictions

    args = Seq2SeqTrainingArguments(
        str(tmp_path), predict_with_generate=True, use_cpu=True, disable_tqdm=True
    )
    stock = Seq2SeqTrainer(ours.model, args, StreamCollator(), processing_class=tiny_tokenizer())
    first, second = (
        stock.predict(encode_examples(rows, tiny_tokenizer())) for rows in (gold, scrambled)
    )
    assert (first.predictions == second.predictions).all()
    assert first.metrics["test_loss"] != second.metrics["test_loss"]


def test_evaluation_during_training_can_choose_the_checkpoint(make, tmp_path):
    trainer = make(
        tiny_model(),
        eval_strategy="steps",
        eval_steps=2,
        save_steps=2,
        load_best_model_at_end=True,
        save_total_limit=1,
    )
    trainer.train()
    scored = [entry for entry in trainer.state.log_history if "eval_exact_match" in entry]
    assert [entry["step"] for entry in scored] == [2, 4]
    assert {"eval_aux_seq1_exact_match", "eval_aux_seq2_exact_match"} <= scored[0].keys()
    best = (
        tmp_path
        / "run"
        / f"checkpoint-{max(scored, key=lambda entry: entry['eval_exact_match'])['step']}"
    )
    assert trainer.state.best_model_checkpoint == str(best)
    assert json.loads((best / "trainer_state.json").read_text())["best_model_checkpoint"] == str(
        best
    )


@pytest.mark.parametrize(
    ("decoder", "stop", "number", "arguments"),
    [
        ("transformer", 3, signal.SIGINT, {"batch_by_length": True, "rare_length_boost": 0.5}),
        ("transformer", 5, signal.SIGTERM, {"muon_rate_factor": 1.0}),  # the first epoch's end
        ("chain", 7, signal.SIGTERM, {"steps_per_example": 4}),
    ],
)
def test_a_signal_saves_and_the_resumed_run_equals_an_unbroken_one(
    decoder, stop, number, arguments, make
):
    def trainer(folder):
        return make(
            tiny_model(decoder, dropout=0.1),
            folder=folder,
            max_steps=9,
            per_device_train_batch_size=32,
            **arguments,
        )

    unbroken, handler = trainer("unbroken"), signal.getsignal(number)
    unbroken.train()
    broken = trainer("broken")
    broken.add_callback(AtStep(stop, lambda: os.kill(os.getpid(), number)))
    with pytest.raises(TrainingInterrupted, match=f"{number.name} and saved at step {stop}"):
        broken.train()
    assert signal.getsignal(number) == handler
    resumed = trainer("broken")
    resumed.train(resume_from_checkpoint=True)
    torch.testing.assert_close(weights(resumed.model), weights(unbroken.model), rtol=0, atol=0)


def test_a_failed_save_leaves_only_whole_checkpoints(make, tmp_path, monkeypatch):
    def full_disk(*arguments, **options):
        raise OSError("No space left on device")

    trainer = make(tiny_model(), save_steps=2, save_total_limit=1)
    trainer.add_callback(
        AtStep(3, lambda: monkeypatch.setattr(Trainer, "_save_rng_state", full_disk))
    )
    with pytest.raises(OSError, match="No space"):
        trainer.train()
    assert [path.name for path in (tmp_path / "run").glob("checkpoint-*")] == ["checkpoint-2"]
    monkeypatch.undo()
    assert (
        make(tiny_model(), save_total_limit=1).train(resume_from_checkpoint=True).global_step == 4
    )
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["checkpoint-4"]
    assert len({path.stat().st_mode for path in (tmp_path / "run/checkpoint-4").iterdir()}) == 1


@pytest.mark.parametrize("last", [2, 4], ids=["a new checkpoint", "one written again"])
def test_a_save_that_was_cut_short_is_undone(last, make, tmp_path, monkeypatch):
    def contents():
        files = (tmp_path / "run").rglob("*")
        return {path: path.read_bytes() for path in files if path.is_file()}

    make(tiny_model(), max_steps=last, save_steps=2).train()
    before = contents()
    killed = make(tiny_model(), save_steps=2, save_total_limit=1)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(TrainerState, "save_to_json", Mock(side_effect=SystemExit))
        killed.train(resume_from_checkpoint=str(tmp_path / "run/checkpoint-2"))
    folder = RunFolder(tmp_path / "run")
    assert contents() != before and folder.checkpoints == [folder.path / "checkpoint-2"]

    resumed = make(tiny_model(), max_steps=last, save_strategy="no")
    assert resumed.train(resume_from_checkpoint=True).global_step == last
    assert contents() == before


@pytest.mark.parametrize("arguments", [{"save_steps": 2}, {"logging_steps": 4}, {"max_steps": 3}])
def test_a_nan_stops_training_is_never_saved_and_is_named(arguments, make, tmp_path):
    model = tiny_model()
    trainer = make(model, **arguments)
    trainer.add_callback(
        AtStep(3, lambda: model.decoder.heads[2].output.bias.data.fill_(torch.nan))
    )
    with pytest.raises(FloatingPointError, match=r"at step 3: seq2 is nan\."):
        trainer.train()
    saved = [path.parent.name for path in tmp_path.rglob("*.safetensors")]
    assert saved == (["checkpoint-2"] if "save_steps" in arguments else [])


def test_a_gradient_that_overflows_in_the_last_step_is_never_saved(make, tmp_path):
    model = tiny_model()
    model.encoder.primitive.weight.register_hook(lambda gradient: gradient * torch.inf)
    with pytest.raises(FloatingPointError, match="at step 1: its update overflowed"):
        make(model, max_steps=1).train()
    assert not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("decoder", DECODERS)
def test_between_logs_a_step_reads_nothing_back_and_pads_no_list(decoder, parts, make, monkeypatch):
    arguments = {"steps_per_example": 4} if decoder == "chain" else {"muon_rate_factor": 1.0}
    trainer = make(tiny_model(decoder), gradient_accumulation_steps=parts, **arguments)
    refuse = Mock(side_effect=AssertionError("The step would wait for a GPU."))

    def forbid():
        for name in ("item", "tolist", "numpy", "nonzero", "__bool__", "__int__", "__float__"):
            monkeypatch.setattr(torch.Tensor, name, refuse)
        monkeypatch.setattr(StreamCollator, "__call__", refuse)

    trainer.add_callback(AtStep(2, forbid))
    trainer.add_callback(AtStep(4, monkeypatch.undo))
    assert trainer.train().global_step == 4


@pytest.mark.parametrize("decoder", DECODERS)
def test_it_compiles_as_one_graph_with_the_plain_loss_and_gradients(decoder):
    settings = {"encoder_layers": 1, "decoder_layers": 1, "clean_every": 2}
    settings |= {"action_penalty": 0.1}
    model, batch = tiny_model(decoder, **settings).train(), batch_of(labelled(decoder)[:4])
    batch |= {"loss_weights": {"action": 2.0}, "num_items_in_batch": torch.tensor(30)}
    if decoder == "chain":
        batch["steps_to_keep"] = torch.tensor([[0, 1]] * 4)

    def outcome(forward):
        torch.manual_seed(0)
        loss = forward(**batch).loss
        return loss, torch.autograd.grad(loss, list(model.parameters()))

    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(outcome(compiled), outcome(model), rtol=1e-4, atol=1e-5)


def test_trainer_compiles_one_graph_for_all_its_steps(make, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))  # the arguments write to it
    torch.compiler.reset()
    counters.clear()
    model, rows = tiny_model("chain", encoder_layers=1), labelled("chain")[:1] * 16
    make(model, rows, torch_compile_backend="eager", steps_per_example=2).train()
    AcceleratorState._reset_state(reset_partial_state=True)  # or later tests would compile too
    assert counters["stats"]["unique_graphs"] == 1 and not counters["graph_break"]


def test_a_compiled_model_gets_the_same_rows_in_a_few_shapes(make):
    model, epochs = tiny_model(**QUIET), []
    for is_compiled in (False, True):
        trainer = make(model, per_device_train_batch_size=4, batch_by_length=True)
        trainer.args.torch_compile = is_compiled
        epochs.append(list(trainer.get_train_dataloader()))
    plain, fixed = ({(b["input_ids"].shape, b["labels"].shape) for b in each} for each in epochs)
    assert len(fixed) <= 4 < len(plain)
    for batch, padded in zip(*epochs, strict=True):
        torch.testing.assert_close(model(**padded).loss, model(**batch).loss)


def test_pairs_that_teach_nothing_are_refused_before_the_first_step(make):
    rows = [replace(row, aux={}) for row in labelled("chain")]
    with pytest.raises(InputError, match="No training pair has all the streams"):
        make(tiny_model("chain"), rows)


@pytest.mark.parametrize("decoder", DECODERS)
def test_bf16_training_lowers_the_loss(decoder, make):
    trainer = make(tiny_model(decoder), bf16=True, max_steps=8, logging_steps=4)
    trainer.train()
    first, second = trainer.state.log_history[:2]
    assert second["loss"] < first["loss"]
    trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
    assert trainer.evaluate()["eval_rows"] == 17


def test_embeddings_have_their_own_rate_and_no_decay(make):
    model = tiny_model("chain")
    optimizer = make(model, embedding_rate_factor=3.0, weight_decay=0.1).create_optimizer()
    group = {
        id(p): (g["lr"], g["weight_decay"]) for g in optimizer.param_groups for p in g["params"]
    }
    head = model.decoder.heads[0]
    assert (
        group[id(head.embedding.weight)] == group[id(model.encoder.primitive.weight)] == (0.03, 0)
    )
    assert group[id(head.output.weight)] == (0.01, 0.1)
    assert group[id(head.output.bias)] == (0.01, 0)


def test_a_checkpoint_carries_the_code_that_it_imports_and_no_other(tmp_path):
    carried = {}
    for name in ("chain", "t5", "goal"):
        (folder := tmp_path / name).mkdir()
        shutil.copy(ROOT / "tests/released" / name / "config.json", folder)
        make_loadable(folder)
        carried[name] = {path.stem for path in folder.glob("*.py")}
        assert all({*get_relative_imports(path)} <= carried[name] for path in folder.glob("*.py"))
    assert carried["chain"] > carried["t5"] > {"pipeline_cgps"}
    assert "modeling_goal" in carried["goal"] - carried["chain"]
    assert not [name for name in carried["t5"] | carried["goal"] if name.startswith("cgps_")]


def test_a_weight_for_no_term_is_refused(make):
    with pytest.raises(InputError, match=r"'seq3'.*action, seq1, seq2"):
        make(tiny_model(), loss_weights={"seq3": 1})


def test_batches_by_length_cover_each_row_once_with_less_padding():
    lengths = torch.randint(1, 49, (1003,), generator=torch.Generator().manual_seed(0))

    def order(epoch, by_length):
        return list(EpochSampler(lengths.tolist(), 10, 0, lambda: epoch, by_length))

    def padded(rows):
        return lengths[rows[:1000]].view(-1, 10).amax(1).sum()

    assert sorted(order(0, True)) == list(range(1003))
    assert order(0, True) == order(0, True) != order(1, True)
    assert padded(order(0, True)) < 0.7 * padded(order(0, False))


def test_rare_lengths_come_up_as_often_as_their_weight_asks():
    lengths = [1] * 4 + [7] * 400
    commands = [[row] * length for row, length in enumerate(lengths)]
    weights = rarity_weights(commands, 0.5)  # 10 times as much for each of the four
    for epoch in range(5):
        rows = list(EpochSampler(lengths, 10, 0, lambda epoch=epoch: epoch, weights=weights))
        assert len(rows) == 404
        assert {rows.count(row) for row in range(4)} <= {9, 10}  # 404 * 10 / 440
        assert max(rows.count(row) for row in range(4, 404)) == 1


def test_batches_of_long_rows_come_whole_and_leave_the_other_batches_whole():
    lengths = [5] * 50 + [3000, 300, 5000, 300]
    apart = batches_by_tokens(outliers(lengths), most_rows=8)
    assert apart == [[51, 53], [50], [52]]
    for epoch in range(5):
        rows = list(EpochSampler(lengths, 8, 0, lambda epoch=epoch: epoch, True, apart=apart))
        batches = [[row for row in rows[i : i + 8] if row >= 0] for i in range(0, len(rows), 8)]
        assert all(batch in batches for batch in apart)
        assert sorted(row for batch in batches for row in batch) == list(range(54))


def test_copies_of_a_command_share_their_weight_with_the_others_of_its_length():
    weights = rarity_weights([[1]] * 14 + [[2], [3]] + [[4, 5]], 0.5)
    totals = [weights[:14].sum(), *weights[14:]]
    assert totals == pytest.approx([4 / 3, 4 / 3, 4 / 3, 1])


def test_sampled_steps_hold_every_boundary_and_no_padding():
    clause = torch.tensor([[1] * 9 + [0] * 8 + [-100] * 3, [0] * 19 + [-100]])
    labels = torch.tensor([[3] * 17 + [2, -100, -100], [3] * 19 + [2]])
    seen = set()
    for seed in range(60):
        first, second = sample_steps(
            labels, clause, 5, torch.Generator().manual_seed(seed)
        ).tolist()
        assert {0, 9, 17} <= set(first) and {0, 19} <= set(second)
        seen |= set(first)
    assert seen == set(range(18))
