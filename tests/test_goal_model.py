"""The goal model's arithmetic and input checks."""

import numpy as np
import pytest
import torch
from transformers import AutoModel

from modeling_cgps_aux import GoalConfig, GoalModel, InputError
from modeling_cgps_aux.evaluation.scores import soft_f1, top_is_goal
from modeling_cgps_aux.models.modeling_goal import faced_mask

SCORERS = ["plain", "factored", "transformer"]
FACTORS = [{"name": "shape", "values": list("abcd")}, {"name": "size", "values": list("xyz")}]
MISSIONS = torch.tensor([[3, 4, 5, 2], [6, 7, 2, 0]])


def model_of(scorer="factored", **settings):
    torch.manual_seed(0)
    config = GoalConfig(vocab_size=9, factors=FACTORS, scorer=scorer, hidden_size=12, **settings)
    return GoalModel(config).eval()


def grids(width=5, height=3):
    return torch.randint(3, (2, width, height, 2), generator=torch.Generator().manual_seed(1))


def cosine(first, second):
    return torch.cosine_similarity(first, second, dim=0)


def test_the_factored_score_sums_over_words_and_then_multiplies():
    model, grid = model_of(), grids()
    model.scorer.log_scale.data.fill_(0.5), model.scorer.shift.data.fill_(-1)
    words, keys = model.scorer.words.weight, model.scorer.attributes.weight
    shape, size = grid[1, 4, 2]
    sums = [
        1e-4 + sum(cosine(words[word], key).relu() for word in (6, 7))
        for key in (keys[shape], keys[4 + size])
    ]
    expected = np.exp(0.5) * sums[0] * sums[1] - 1
    torch.testing.assert_close(model(MISSIONS, grid).logits[1, 4, 2], expected)


def test_the_penalty_covers_the_whole_table_whatever_the_batch_holds():
    model, grid = model_of(sparsity=0.3), grids()
    words, keys = model.scorer.words.weight[3:], model.scorer.attributes.weight
    expected = 0.3 * torch.stack([cosine(w, k).abs() for w in words for k in keys]).mean()
    output = model(MISSIONS[:1], grid[:1], labels=grid[:1, ..., 0] == 0)
    torch.testing.assert_close(output.loss_terms["sparsity"], expected)
    torch.testing.assert_close(output.loss, output.loss_terms["goal"] + expected)


@pytest.mark.parametrize("scorer", SCORERS)
def test_a_map_does_not_depend_on_the_batch_the_padding_or_the_rest_of_the_grid(scorer):
    model, grid = model_of(scorer), grids()
    together = model(MISSIONS, grid).logits
    assert together.shape == (2, 5, 3) and len(together.unique()) > 4
    left_padded = model(torch.tensor([[0, 0, 6, 7, 2]]), grid[1:, :2, :1]).logits
    torch.testing.assert_close(left_padded, together[1:, :2, :1])


@pytest.mark.parametrize("scorer", SCORERS)
def test_a_saved_model_comes_back(scorer, tmp_path):
    (model := model_of(scorer, supervision="learned_mask")).save_pretrained(tmp_path)
    loaded = AutoModel.from_pretrained(tmp_path)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict())
    torch.testing.assert_close(loaded(MISSIONS, grids()).logits, model(MISSIONS, grids()).logits)


@pytest.mark.parametrize(
    "convert",
    [torch.Tensor.byte, torch.Tensor.tolist, lambda grid: grid.numpy().astype(np.uint16)],
)
def test_a_grid_may_be_of_any_integer_type(convert):
    model = model_of()
    assert torch.equal(model(MISSIONS, convert(grids())).logits, model(MISSIONS, grids()).logits)


@pytest.mark.parametrize(
    ("missions", "grid", "message"),
    [
        (MISSIONS, None, "whole numbers"),
        (MISSIONS, grids().float(), "whole numbers"),
        (MISSIONS, [[[[0, 0]]], [[[0]]]], "whole numbers"),
        (MISSIONS, grids()[0], r"shape \(5, 3, 2\), and must have \(2, width, height, 2\)"),
        (MISSIONS, grids()[:1], "must have"),
        (MISSIONS, grids()[..., :1], "must have"),
        (MISSIONS, grids(0), "must have"),
        (MISSIONS, [[[[0, 0]]], [[[3, 3]]]], r"\(0, 0\) of grid 2 has size 3; the ids are 0 to 2"),
        (MISSIONS, [[[[-1, 0]]], [[[0, 0]]]], "has shape -1"),
        (torch.tensor([[3, 2, 0], [4, 1, 2]]), grids(), "Word 2 of mission 2 is unknown"),
        (torch.tensor([[3, 2], [2, 0]]), grids(), "empty"),
    ],
)
def test_bad_input_names_its_cause(missions, grid, message):
    with pytest.raises(InputError, match=message):
        model_of()(missions, grid)


def test_a_newer_format_is_refused():
    with pytest.raises(InputError, match="format version 2"):
        GoalConfig(format_version=2)


def test_each_loss_of_a_demonstration_trains_only_its_own_part():
    model = model_of(supervision="learned_mask")
    poses, labels = torch.ones(2, 2, 3, dtype=torch.long), torch.tensor([1, 0])
    output = model(MISSIONS, grids(), labels=labels, ending=grids().flip(0), poses=poses)
    for term, owner in (("goal", "scorer"), ("mask", "mask")):
        model.zero_grad()
        output.loss_terms[term].backward(retain_graph=True)
        trained = {name.split(".")[0] for name, p in model.named_parameters() if p.grad is not None}
        assert trained == {owner}


def test_the_fixed_mask_is_on_the_faced_cell():
    masks = faced_mask(grids(), torch.tensor([[1, 1, 0], [3, 2, 3]])).view(2, 5, 3)
    assert masks.nonzero().tolist() == [[0, 2, 1], [1, 3, 1]]


def test_a_tie_with_another_cell_is_a_miss():
    logits = np.array([[[2.0, 1.0]], [[1.0, 1.0]], [[0.0, 1.0]]])
    assert top_is_goal(logits, np.array([[[True, False]]] * 3)).tolist() == [True, False, False]


def test_soft_f1():
    goals = np.array([[[True, False, False, False]]])
    assert soft_f1(np.zeros((1, 1, 4)), goals) == pytest.approx(2 * 0.25 * 0.5 / 0.75)
