import numpy as np
import pytest
import torch
from support import TINY
from torch import nn

from modeling_cgps_aux import train
from modeling_cgps_aux.training.batching import with_share
from modeling_cgps_aux.training.muon import MOMENTUM, orthogonalize, with_muon


@pytest.mark.parametrize("shape", [(16, 16), (16, 40), (40, 16)])
def test_it_moves_a_matrix_as_torchs_own_muon_does(shape):
    torch.manual_seed(0)
    start = torch.randn(2, *shape)
    ours, theirs = ([nn.Parameter(matrix.clone()) for matrix in start] for _ in range(2))
    settings = {"lr": 0.05, "weight_decay": 0.3}
    optimizers = {
        with_muon(torch.optim.AdamW([{"params": ours, "muon": True}], **settings)): ours,
        torch.optim.Muon(
            theirs, momentum=MOMENTUM, adjust_lr_fn="match_rms_adamw", **settings
        ): theirs,
    }
    for grads in torch.randn(4, *start.shape):
        for optimizer, weights in optimizers.items():
            for weight, grad in zip(weights, grads, strict=True):
                weight.grad = grad.clone()
            optimizer.step()
    ours, theirs = torch.stack(ours), torch.stack(theirs)
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()  # theirs is in bfloat16


def test_a_gradient_of_zero_moves_nothing():
    assert not orthogonalize(torch.zeros(1, 4, 4)).any()


def test_a_step_that_overflowed_is_skipped():
    layer, scaler = nn.Linear(4, 4, bias=False), torch.amp.GradScaler("cpu")
    optimizer = with_muon(torch.optim.AdamW([{"params": [layer.weight], "muon": True}], fused=True))
    before = layer.weight.clone()
    scaler.scale(layer(torch.full((4,), torch.inf)).sum()).backward()
    scaler.step(optimizer)
    assert layer.weight.equal(before)


def test_labelled_rows_are_drawn_up_to_their_share_and_never_down():
    labelled, weights = np.arange(100) < 5, np.linspace(1, 2, 100)
    shared = with_share(weights, labelled, 0.25)
    assert shared[labelled].sum() / shared.sum() == pytest.approx(0.25)
    assert shared[1] / shared[0] == pytest.approx(weights[1] / weights[0])
    for chosen in (~labelled, labelled & False):
        assert with_share(None, chosen, 0.25) is None


@pytest.mark.parametrize("kind", ["transformer", "tree", "pretrained-chain"])
def test_each_sequence_family_trains_by_it(kind, stock, tmp_path):
    rows = [
        {"source": f"{verb} {noun}", "target": f"{verb} ( {noun} )", "aux_left": [3, 2, 1, 0]}
        for verb in ("open", "shut", "lock")
        for noun in ("door", "gate", "box")
    ]
    own = {"transformer": TINY, "pretrained-chain": {"model_name_or_path": stock["t5"]}}
    own = own.get(kind, {}) | {"train_dataset": rows}
    train(**own, preset=kind, muon_rate_factor=2.0, max_steps=2, save_steps=2, output_dir=tmp_path)
    state = torch.load(tmp_path / "checkpoint-2/optimizer.pt")["state"].values()
    assert any("momentum" in each for each in state) and any("exp_avg" in each for each in state)
