import signal
from dataclasses import replace

import pytest
from support import SHIPPED, TINY, TINY_TASK, labelled

from modeling_cgps_aux import CGPSTrainer, Example, train
from modeling_cgps_aux.runs import cgps as sequence_plan
from modeling_cgps_aux.runs.cgps import fill_streams
from modeling_cgps_aux.runs.loading import load_checkpoint
from modeling_cgps_aux.runs.planning import make_plan


def test_unlabelled_pairs_get_their_true_streams_and_wrong_ones_get_none():
    gold = labelled("chain")
    hidden = [replace(row, aux={}) for row in gold[:30]]
    wrong = Example(["jump", "twice"], ["I_JUMP", "I_WALK"])
    filled = fill_streams(*load_checkpoint(SHIPPED / "fast-length"), [*hidden, wrong, *gold[30:]])
    assert filled == {row: gold[row].aux for row in range(30)}


def test_unlabelled_pairs_cannot_hurt_a_memoryless_decoder(tmp_path):
    rows = labelled("chain")
    settings = {"max_steps": 5, "word_classes": False, **TINY}
    train(train_dataset=rows, output_dir=tmp_path / "a", **settings)
    more = [*(replace(row, aux={}) for row in rows), *rows]
    train(train_dataset=more, output_dir=tmp_path / "b", **settings)
    a, b = ((tmp_path / name / "model.safetensors").read_bytes() for name in "ab")
    assert a == b


def test_a_restart_trains_on_the_filled_rows_also_when_resumed(tmp_path, monkeypatch):
    settings = {"task": TINY_TASK, "label_fraction": 0.5, "max_steps": 4, "max_restarts": 1, **TINY}
    rows, gold = make_plan(settings).splits["train"], labelled("chain")
    some = {row: gold[row].aux for row in range(20) if not rows[row].aux}
    monkeypatch.setattr(sequence_plan, "fill_streams", lambda *_: some)
    step, sizes = CGPSTrainer.training_step, []

    def counted(self, *arguments, **options):
        sizes.append(len(self.train_dataset))
        if len(sizes) == 6:
            signal.raise_signal(signal.SIGINT)
        return step(self, *arguments, **options)

    monkeypatch.setattr(CGPSTrainer, "training_step", counted)
    with pytest.raises(KeyboardInterrupt):
        train(**settings, output_dir=tmp_path)
    assert train(**settings, output_dir=tmp_path).scores["train_rows_filled"] == len(some) > 0
    assert sizes == [80] * 4 + [80 + len(some)] * 4
