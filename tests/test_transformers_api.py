"""The model and our Trainer, used as people use those of Transformers."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from datasets import Dataset
from peft import LoraConfig, TaskType, get_peft_model
from support import DECODERS, TINY, TINY_TASK, batch_of, labelled, tiny_model, tiny_tokenizer
from transformers import (
    AutoModel,
    DataCollatorForSeq2Seq,
    GenerationConfig,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    Trainer,
    TrainerCallback,
)

from modeling_cgps_aux import (
    CGPSTrainer,
    CGPSTrainingArguments,
    Example,
    InputError,
    StreamCollator,
    encode_examples,
    train,
)
from modeling_cgps_aux.models import modeling_cgps

QUIET = {"use_cpu": True, "disable_tqdm": True, "save_strategy": "no"}


@pytest.fixture
def ours(tmp_path):
    def trainer(model, rows=None, keywords=(), folder="run", **arguments):
        if model is not None:
            model.generation_config.max_new_tokens = 12
        args = CGPSTrainingArguments(str(tmp_path / folder), **QUIET | arguments)
        return CGPSTrainer(model, args, tiny_tokenizer(), rows, rows, **dict(keywords))

    return trainer


@pytest.fixture
def stock_arguments(tmp_path):
    return lambda **more: Seq2SeqTrainingArguments(
        str(tmp_path), per_device_eval_batch_size=2, **QUIET, **more
    )


def without_streams(rows):
    return [replace(row, aux={}) for row in rows]


@pytest.mark.parametrize("kind", [Trainer, Seq2SeqTrainer])
@pytest.mark.parametrize("with_streams", [0, 2, 6])
def test_stock_trainers_give_a_loss_and_metrics_whichever_rows_have_streams(
    kind, with_streams, stock_arguments
):
    model, rows = tiny_model(), labelled("transformer")[:6]
    model.generation_config.max_new_tokens = 12
    rows[with_streams:] = without_streams(rows[with_streams:])
    features = Dataset.from_list(encode_examples(rows, tiny_tokenizer()))
    trainer = kind(
        model,
        stock_arguments(predict_with_generate=kind is Seq2SeqTrainer),
        StreamCollator(),
        compute_metrics=lambda found: {"rows": len(found.label_ids)},
    )
    scores = trainer.evaluate(features)
    losses = [model(**batch_of(rows[start : start + 2])).loss.item() for start in (0, 2, 4)]
    assert scores["eval_rows"] == 6 and scores["eval_loss"] == pytest.approx(np.mean(losses))


@pytest.mark.parametrize("own", [None, {"num_beams": 2}, {"max_new_tokens": 40}])
def test_seq2seq_trainer_cuts_no_output_and_its_predictions_decode(own, stock_arguments, tmp_path):
    model, tokenizer, lengths = tiny_model(), tiny_tokenizer(), iter([3, 30, 25])
    generate = model.generate
    model.generate = lambda **inputs: generate(
        **inputs, follow={"action": [[3] * next(lengths) + [2]] * 2}
    )
    args = stock_arguments(
        predict_with_generate=True, generation_config=own and GenerationConfig(**own)
    )
    trainer = Seq2SeqTrainer(model, args, StreamCollator(), processing_class=tokenizer)
    before = model.generation_config.to_diff_dict()
    predictions = trainer.predict([dict(tokenizer("jump"))] * 6).predictions
    texts = tokenizer.batch_decode(predictions, skip_special_tokens=True)
    assert [len(text.split()) for text in texts] == [3, 3, 30, 30, 25, 25]

    model.save_pretrained(tmp_path)
    saved = AutoModel.from_pretrained(tmp_path).generation_config.to_diff_dict()
    assert saved.keys() - before.keys() == {"max_length"} and saved["max_length"] > 40


def test_a_batch_that_teaches_nothing_says_so(stock_arguments):
    rows, tokenizer = without_streams(labelled("chain")[:2]), tiny_tokenizer()
    pairs = [
        {name: row[name] for name in ("input_ids", "labels")}
        for row in encode_examples(rows, tokenizer)
    ]
    args, collator = stock_arguments(max_steps=1), DataCollatorForSeq2Seq(tokenizer)
    trainer = Trainer(tiny_model("chain"), args, collator, pairs, pairs)
    for work in (trainer.train, trainer.evaluate):
        with pytest.warns(UserWarning, match="teaches nothing.*needs aux_labels"):
            work()
    with pytest.warns(UserWarning, match="All its labels are -100"):
        tiny_model()(torch.tensor([[12, 2]]), labels=torch.tensor([[-100]]))


def test_resizing_points_to_our_way_of_adding_a_word():
    model = tiny_model()
    assert model.resize_token_embeddings(len(tiny_tokenizer())) is model.get_input_embeddings()
    with pytest.raises(InputError, match="--model_name_or_path"):
        model.resize_token_embeddings(len(tiny_tokenizer()) + 1)


def test_off_the_cpu_the_loss_takes_the_form_that_has_a_deterministic_kernel(monkeypatch):
    monkeypatch.setattr(modeling_cgps.F, "cross_entropy", lambda logits, *_, **__: logits.shape)
    logits = torch.empty(2, 5, 9, device="meta")
    assert modeling_cgps._cross_entropy_sum(logits, logits[..., 0]) == (10, 9)


@pytest.mark.parametrize("decoder", DECODERS)
def test_the_evaluation_loss_is_that_of_one_batch_of_the_readable_rows(decoder, ours):
    model, rows = tiny_model(decoder), labelled(decoder)[:11]
    odd = [Example(["dax"], ["I_JUMP"]), Example(["jump"], ["I_DAX"])]
    trainer = ours(model.train(), per_device_eval_batch_size=3, loss_weights={"action": 2})
    scores = trainer.evaluate(rows + odd)
    assert model.training and scores["eval_rows_without_loss"] == 2
    expected = model.eval()(**batch_of(rows), loss_weights={"action": 2}).loss.item()
    assert scores["eval_loss"] == pytest.approx(expected)

    too_large = replace(rows[0], aux={k: [99] * len(v) for k, v in rows[0].aux.items()})
    plain = trainer.evaluate(without_streams(rows))["eval_loss"]
    assert trainer.evaluate([too_large, *without_streams(rows[1:])])["eval_loss"] == plain > 0


@pytest.mark.parametrize("metric", ["loss", "mine"])
def test_compute_metrics_gets_ids_and_it_or_the_loss_can_choose_the_checkpoint(metric, ours):
    rows, tokenizer, seen = labelled("transformer")[:5], tiny_tokenizer(), []

    def mine(found):
        labels = np.where(found.label_ids == -100, 0, found.label_ids)
        both = (found.predictions, labels)
        seen.append([tokenizer.batch_decode(ids, skip_special_tokens=True) for ids in both])
        return {"mine": np.float32(-len(seen))}

    every_step = {"eval_strategy": "steps", "save_strategy": "steps", "eval_steps": 1}
    best = {"load_best_model_at_end": True, "metric_for_best_model": metric, "save_steps": 1}
    trainer = ours(tiny_model(), rows, {"compute_metrics": mine}, max_steps=2, **every_step, **best)
    trainer.train()
    assert trainer.state.best_model_checkpoint.endswith({"mine": "-1", "loss": "-2"}[metric])
    output = trainer.predict(rows)
    assert output.metrics["test_mine"] == -3
    assert seen[-1] == [[p.text for p in output.predictions], [" ".join(r.target) for r in rows]]


def test_it_predicts_from_commands_alone(ours):
    trainer, rows = ours(tiny_model()), labelled("transformer")[:3]
    expected, commands = trainer.predict(rows).predictions, [" ".join(r.source) for r in rows]
    for given in (commands, Dataset.from_dict({"source": commands})):
        output = trainer.predict(given)
        assert output.predictions == expected and list(output.metrics) == ["test_runtime"]
    assert trainer.predict([rows[0], *commands]).metrics["test_rows"] == 1


def test_a_search_trains_a_new_model_with_its_streams_in_each_trial(ours):
    made = []

    def model_init(trial):
        made.append(tiny_model("chain", seed=len(made)))
        return made[-1]

    rows = labelled("chain")[:4]
    trainer = ours(None, rows, {"model_init": model_init}, max_steps=1, logging_steps=1)
    best = trainer.hyperparameter_search(
        lambda trial: {"learning_rate": trial.suggest_float("learning_rate", 1e-4, 1e-2)},
        lambda scores: scores["eval_loss"],
        n_trials=2,
        backend="optuna",
    )
    assert best.objective > 0 and len(made) > 2
    assert trainer.state.log_history[0]["loss_clause"] > 0


@pytest.mark.parametrize("task_type", [None, *TaskType])
def test_a_peft_model_keeps_its_streams(task_type, ours):
    plain, rows = tiny_model(), labelled("transformer")[:4]
    lora = LoraConfig(task_type=task_type, r=2, target_modules=["output"])
    wrapped = get_peft_model(deepcopy(plain), lora)
    trainer = ours(wrapped, rows, max_steps=1, logging_steps=1, learning_rate=1e-3)
    before = trainer.evaluate()["eval_loss"]
    assert before == pytest.approx(ours(plain, rows).evaluate()["eval_loss"])
    trainer.train()
    assert trainer.state.log_history[0]["loss_seq1"] > 0
    assert trainer.evaluate()["eval_loss"] != before


@pytest.mark.slow
@pytest.mark.parametrize("step", [2, 3], ids=["within an epoch", "between epochs"])
def test_resuming_with_persistent_workers_is_exact(step, ours, tmp_path):
    def weights(folder, checkpoint=None):
        trainer = ours(
            tiny_model(dropout=0.1),
            labelled("transformer")[:9],
            folder=folder,
            max_steps=7,
            per_device_train_batch_size=3,
            save_strategy="no" if checkpoint else "steps",
            save_steps=step,
            dataloader_num_workers=1,
            dataloader_persistent_workers=True,
        )
        trainer.train(resume_from_checkpoint=checkpoint)
        return torch.nn.utils.parameters_to_vector(trainer.model.parameters())

    assert torch.equal(weights("a"), weights("b", str(tmp_path / f"a/checkpoint-{step}")))


def test_train_takes_callbacks_overwrites_when_told_and_gives_the_model(tmp_path):
    class Stop(TrainerCallback):
        def on_step_end(self, args, state, control, **kwargs):
            control.should_training_stop = state.global_step == 2

    settings = {"task": TINY_TASK, "output_dir": tmp_path, "max_restarts": 0, **TINY}
    first = train(**settings, max_steps=9, save_steps=2, callbacks=[Stop()])
    assert first.scores["train_steps"] == 2 and not first.model.training
    again = train(**settings, max_steps=9, save_steps=2)
    torch.testing.assert_close(again.model.state_dict(), first.model.state_dict())
    assert again.tokenizer.get_vocab() == first.tokenizer.get_vocab()

    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds another run"):
        train(**settings, max_steps=1)
    with pytest.raises(InputError, match="cannot overwrite"):
        train(
            task=TINY_TASK,
            output_dir=tmp_path,
            model_name_or_path=tmp_path,
            overwrite_output_dir=True,
        )
    assert train(**settings, max_steps=1, overwrite_output_dir=True).scores["train_steps"] == 1
    assert (tmp_path / "notes.txt").exists() and not (tmp_path / "checkpoint-2").exists()
    (tmp_path / "run.json").unlink()
    with pytest.raises(InputError, match="holds no run"):
        train(**settings, max_steps=1, overwrite_output_dir=True)
