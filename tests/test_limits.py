"""One long row costs only itself, and what is past a limit is refused at once."""

import random
import time
from unittest.mock import patch

import pytest
import torch
from support import SHIPPED, tiny_model

from modeling_cgps_aux import CGPSTrainer, CGPSTrainingArguments, Example, InputError
from modeling_cgps_aux.induction import induce_rules
from modeling_cgps_aux.models.prediction import Predictor
from modeling_cgps_aux.models.processing import split_by_length
from modeling_cgps_aux.runs.loading import load_checkpoint

MODEL = SHIPPED / "fast-length"


def test_batches_are_divided_by_length_and_by_beams():
    assert split_by_length([9, 2, 64, 5]) == [[0, 1, 2, 3]]
    assert split_by_length([9, 1024, 2, 100, 150]) == [[0, 2], [3, 4], [1]]
    assert list(map(len, split_by_length([1024] * 20))) == [16, 4]
    assert list(map(len, split_by_length([5] * 9, copies=1000))) == [4, 4, 1]


def test_a_long_command_is_decoded_apart_and_keeps_its_place():
    model, tokenizer = load_checkpoint(MODEL)
    commands = ["jump", "walk " * 300, "look twice"]
    with patch.object(model, "generate", wraps=model.generate) as generate:
        found = list(Predictor(model, tokenizer).stream(commands, max_new_tokens=4))
    assert [call.kwargs["input_ids"].shape for call in generate.mock_calls] == [(2, 3), (1, 301)]
    assert [found[0].text, found[2].text] == ["I_JUMP", "I_LOOK I_LOOK"]


@pytest.mark.parametrize(("length", "is_boosted"), [(200, True), (300, False)])
def test_a_very_long_row_trains_apart_and_once_an_epoch(length, is_boosted, tmp_path):
    rows = [Example(["walk", "twice"], ["I_WALK"] * 2)] * 99
    rows.append(Example(["walk"], ["I_WALK"] * length))
    args = CGPSTrainingArguments(tmp_path, use_cpu=True, rare_length_boost=1.0)
    model, tokenizer = load_checkpoint(SHIPPED / "paper-length")
    batches = CGPSTrainer(model, args, tokenizer, rows).get_train_dataloader()
    lengths = [(batch["labels"] >= 0).sum(1).tolist() for batch in batches]
    assert sum(batch.count(length + 1) for batch in lengths) == (50 if is_boosted else 1)
    assert is_boosted or ([length + 1] in lengths and sum(map(len, lengths)) == len(rows))


def test_too_many_beams_are_refused(cgps):
    status, _, err = cgps("predict", MODEL, "jump", "--num_beams", 100_000)
    assert status == 2 and "from 1 to 1,000" in err
    with pytest.raises(InputError, match="from 1 to 1,000"):
        tiny_model().generate(torch.tensor([[9, 2]]), num_beams=1001)


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("CUDA out of memory.")])
def test_running_out_of_memory_gets_one_line(error, cgps):
    with patch.object(Predictor, "stream", side_effect=error):
        status, _, err = cgps("predict", MODEL, "jump")
    assert status == 1 and err.startswith("error: Out of memory") and err.count("\n") == 1


def test_induction_gives_up_quickly_on_long_rows():
    rng, started = random.Random(0), time.process_time()
    commands = [[f"w{rng.randrange(4000)}" for _ in range(1000)] for _ in range(20)]
    assert induce_rules([Example(words, [w.upper() for w in words]) for words in commands]) is None
    assert time.process_time() - started < 5
