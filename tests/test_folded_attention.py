"""The folded attention is a shortcut: it must give what the plain one does."""

from copy import deepcopy

import pytest
import torch
from peft import LoraConfig, get_peft_model
from support import batch_of, labelled, tiny_model

from modeling_cgps_aux.models.cgps_layers import MAX_KEYS, Attention

SETTINGS = {
    "paper": {},
    "one head": {"num_attention_heads": 1},
    "t5": {"block_style": "t5", "cross_position_bias": True, "scale_logits": True},
    "tied": {"tie_aux_embeddings": True, "position_decay": 0.5},
    "dropout": {"dropout": 0.2},
}


def unfolded(model):
    copy = deepcopy(model)
    attentions = [module for module in copy.modules() if isinstance(module, Attention)]
    assert attentions and all(attention.may_fold for attention in attentions)
    for attention in attentions:
        attention.may_fold = False
    return copy


def both(**settings):
    model = tiny_model(**settings).double()
    for name, parameter in model.named_parameters():
        if name.endswith("_bias.bias"):  # position biases start at 0
            parameter.data.normal_()
    return model, unfolded(model)


def gradients(model, batch, order=1):
    torch.manual_seed(0)
    parameters, value = list(model.parameters()), model(**batch).loss
    if order == 2:
        first = torch.autograd.grad(value, parameters, create_graph=True)
        value = sum(gradient.square().sum() for gradient in first)
    return value, torch.autograd.grad(value, parameters)


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-6)  # the loss is taken in fp32


@pytest.fixture
def batch():
    return batch_of(labelled("transformer")[:6])


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_training_has_the_same_loss_and_gradients(settings, order, batch):
    assert_close(*(gradients(model.train(), batch, order) for model in both(**settings)))


@pytest.mark.parametrize("steps", [1, MAX_KEYS + 1])
def test_so_have_the_shortest_targets_and_long_ones(steps, batch):
    batch = {"input_ids": batch["input_ids"], "labels": torch.full((6, steps), 3)}
    assert_close(*(gradients(model.train(), batch) for model in both()))


@pytest.mark.parametrize("num_beams", [1, 3])
@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_decoding_gives_the_same_outputs(settings, num_beams, batch):
    options = {"num_beams": num_beams, "min_new_tokens": 20, "max_new_tokens": 24}
    ours, theirs = (
        model.generate(batch["input_ids"], return_dict_in_generate=True, **options)
        for model in both(**settings)
    )
    for name in ("sequences", "aux_sequences", "sequences_scores"):
        assert_close(ours[name], theirs[name])


def test_decoding_sees_weights_that_have_changed_since_the_last(batch):
    def scores(model):
        options = {"max_new_tokens": 4, "return_dict_in_generate": True}
        return model.generate(batch["input_ids"], **options).sequences_scores

    model = tiny_model()
    before = scores(model)
    model.decoder.heads[0].attention.value.weight.data.neg_()
    assert not torch.allclose(scores(model), before)
    assert_close(scores(model), scores(unfolded(model)))


@pytest.mark.parametrize("target", ["query", "key", "value", "output"])
def test_an_adapter_is_not_passed_over(target, batch):
    lora = LoraConfig(r=2, target_modules=[target], init_lora_weights=False)
    model = get_peft_model(tiny_model(), lora).eval()
    logits = model(**batch).logits
    assert not torch.allclose(logits, tiny_model()(**batch).logits, atol=1e-3)
    torch.testing.assert_close(logits, model.merge_and_unload()(**batch).logits)


def test_torch_func_can_take_the_gradient(batch):
    model = tiny_model(embedding_noise=0.0).double().train()
    loss = lambda weights: torch.func.functional_call(model, weights, (), batch).loss  # noqa: E731
    found = torch.func.grad(loss)(dict(model.named_parameters()))
    assert_close(tuple(found.values()), gradients(model, batch)[1])


def test_training_and_decoding_run_under_autocast(batch):
    model = tiny_model(embedding_noise=0.0)
    with torch.autocast("cpu", torch.bfloat16):
        loss = model.train()(**batch).loss
        assert len(model.eval().generate(batch["input_ids"], max_new_tokens=5)) == 6
    loss.backward()
    torch.testing.assert_close(loss, model(**batch).loss, rtol=0.02, atol=0)
