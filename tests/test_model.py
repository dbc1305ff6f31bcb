import json
from dataclasses import replace
from itertools import product

import pytest
import torch
from support import DECODERS, batch_of, labelled, tiny_model, tiny_tokenizer
from torch.nn import functional as F
from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, T5Config
from transformers.models.t5.modeling_t5 import T5Attention

from modeling_cgps_aux import CGPSConfig, CGPSModel, InputError
from modeling_cgps_aux.models.cgps_layers import PositionBias

RELEASED = {
    "block_style": "t5",
    "cross_position_bias": True,
    "tie_aux_embeddings": True,
    "scale_logits": True,
}


@pytest.fixture
def batch():
    return batch_of(labelled("transformer")[:6])


def test_loss_is_the_weighted_sum_of_terms_computed_by_hand(batch):
    model = tiny_model()
    output = model(**batch, loss_weights={"seq2": 0.5})

    expected = {"action": F.cross_entropy(output.logits.flatten(0, 1), batch["labels"].flatten())}
    for name, gold in batch["aux_labels"].items():
        expected[name] = F.cross_entropy(output.aux_logits[name].flatten(0, 1), gold.flatten())
    ids = batch["input_ids"][batch["attention_mask"].bool()]
    squares = model.encoder.functional(ids).square() + model.encoder.primitive(ids).square()
    expected["embedding_penalty"] = 0.01 * squares.mean(-1).sum() / 6

    torch.testing.assert_close(output.loss_terms, expected)
    torch.testing.assert_close(output.loss, sum(expected.values()) - 0.5 * expected["seq2"])


def test_the_action_penalty_is_on_the_action_that_each_step_reads(batch):
    model = tiny_model(action_penalty=0.5)
    read = [token for row in batch["labels"] for token in [0, *row[row >= 0][:-1].tolist()]]
    expected = 0.5 * model.decoder.embeddings[0].weight[read].square().mean()
    torch.testing.assert_close(model(**batch).loss_terms["action_penalty"], expected)


@pytest.mark.parametrize("action_penalty", [0.0, 0.5])
def test_a_decoders_own_penalty_is_a_term_apart_from_the_action_penalty(batch, action_penalty):
    model = tiny_model(action_penalty=action_penalty, state_penalty=0.25)
    model.decoder.penalty = lambda state, current: torch.full(current.shape[:2], 3.0)
    assert model(**batch).loss_terms["state_penalty"].item() == pytest.approx(0.75)


@pytest.mark.parametrize("decoder", DECODERS)
def test_meaning_reaches_the_actions_and_nothing_else(decoder):
    model, batch = tiny_model(decoder), batch_of(labelled(decoder)[:6])
    before = model(**batch, output_hidden_states=True)
    torch.nn.init.normal_(model.encoder.primitive.weight)
    after = model(**batch, output_hidden_states=True)
    torch.testing.assert_close(before.encoder_hidden_states, after.encoder_hidden_states)
    torch.testing.assert_close(before.aux_logits, after.aux_logits)
    assert not torch.allclose(before.logits, after.logits)


@pytest.mark.parametrize("decoder", DECODERS)
def test_noise_is_for_training_only(decoder):
    model, batch = tiny_model(decoder), batch_of(labelled(decoder)[:6])
    assert model(**batch).loss == model(**batch).loss
    assert model.train()(**batch).loss != model(**batch).loss
    quiet = tiny_model(decoder, embedding_noise=0.0, state_noise=0.0)
    torch.testing.assert_close(quiet(**batch).loss, quiet.train()(**batch).loss)


def test_every_choice_of_head_inputs_is_a_different_model(batch):
    losses = set()
    for query, key, value in product(["L1-Int", "L1-Out", "L2-Out"], "fpc", "fpc"):
        output = tiny_model(heads={"seq1": {"query": query, "key": key, "value": value}})(**batch)
        losses.add(output.loss_terms["seq1"].item())
    assert len(losses) == 27


@pytest.mark.parametrize("settings", [{}, RELEASED])
def test_a_step_cannot_see_later_ones(settings, batch):
    model = tiny_model(**settings)
    before = model(**batch)
    for gold in (batch["labels"], *batch["aux_labels"].values()):
        gold[:, 2:] = 3
    after = model(**batch)
    torch.testing.assert_close(before.logits[:, :3], after.logits[:, :3])
    assert not torch.allclose(before.logits[:, 3], after.logits[:, 3])


def test_rows_without_labels_train_the_actions_only():
    model, examples = tiny_model(), labelled("transformer")[:6]
    bare = [replace(example, aux={}) for example in examples[3:]]
    mixed, alone = model(**batch_of(examples[:3] + bare)), model(**batch_of(examples[:3]))
    torch.testing.assert_close(mixed.loss_terms["seq1"], alone.loss_terms["seq1"])
    assert mixed.loss_terms["action"] != alone.loss_terms["action"]
    unlabelled = model(**batch_of(bare))
    assert unlabelled.loss_terms["seq1"] == 0 and unlabelled.loss.isfinite()


def test_rows_without_labels_add_no_loss_to_the_chain():
    model, examples = tiny_model("chain"), labelled("chain")[:6]
    mixed = examples[:3] + [replace(example, aux={}) for example in examples[3:]]
    torch.testing.assert_close(
        model(**batch_of(mixed)).loss_terms, model(**batch_of(examples[:3])).loss_terms
    )


def test_kept_steps_have_the_logits_of_the_whole_pass():
    model, batch = tiny_model("chain"), batch_of(labelled("chain")[:6])
    kept = model(**batch, steps_to_keep=torch.tensor([[3, 0]] * 6))
    torch.testing.assert_close(kept.logits, model(**batch).logits[:, [3, 0]])


def test_attentions_and_hidden_states_on_request(batch):
    model = tiny_model()
    (rows, words), steps = batch["input_ids"].shape, batch["labels"].shape[1]
    assert model(**batch).head_attentions is None
    output = model(**batch, output_attentions=True, output_hidden_states=True)
    assert list(output.head_attentions) == ["action", "seq1", "seq2"]
    for weights in (*output.head_attentions.values(), *output.cross_attentions):
        assert weights.shape == (rows, 2, steps, words)
        torch.testing.assert_close(
            (weights * batch["attention_mask"][:, None, None]).sum(-1), torch.ones(rows, 2, steps)
        )
    assert [w.shape for w in output.encoder_attentions] == [(rows, 2, words, words)] * 2
    assert [w.shape for w in output.decoder_attentions] == [(rows, 2, steps, steps)] * 2
    assert [h.shape for h in output.encoder_hidden_states] == [(rows, words, 16)] * 3
    assert [h.shape for h in output.decoder_hidden_states] == [(rows, steps, 16)] * 3


def test_decoder_input_ids_stand_in_for_labels(batch):
    model = tiny_model(aux_streams=[])
    previous = F.pad(batch["labels"].clamp(min=0), (1, -1))
    given = model(batch["input_ids"], decoder_input_ids=previous)
    assert given.loss is None
    torch.testing.assert_close(
        given.logits, model(batch["input_ids"], labels=batch["labels"]).logits
    )


def test_words_of_a_class_share_f_but_not_p():
    tokenizer = tiny_tokenizer()
    model = tiny_model("chain", word_classes=[tokenizer.convert_tokens_to_ids(["walk", "jump"])])
    inputs = tokenizer(["walk twice", "jump twice"], return_tensors="pt")
    output = model(**inputs, labels=torch.tensor([[3], [3]]), output_hidden_states=True)
    torch.testing.assert_close(*output.encoder_hidden_states[-1])
    assert not torch.allclose(*output.logits)


@pytest.mark.parametrize("heads", [1, 2])
def test_only_a_classes_words_choose_among_its_tokens(heads):
    tokenizer = tiny_tokenizer()
    words, tokens = map(
        tokenizer.convert_tokens_to_ids, (["left", "right"], ["I_TURN_LEFT", "I_TURN_RIGHT"])
    )
    model = tiny_model(
        "chain", word_classes=[words], token_classes=[tokens], num_attention_heads=heads
    )
    inputs = tokenizer(["walk around twice", "walk around left"], return_tensors="pt")
    without, given = model(**inputs, labels=torch.tensor([[3], [3]])).logits[:, 0, tokens]
    torch.testing.assert_close(*without)
    assert not torch.allclose(*given)


@pytest.mark.parametrize("causal", [False, True])
def test_position_buckets_group_distances_as_t5_does(causal):
    bias = PositionBias(CGPSConfig(num_attention_heads=1), causal)
    bias.bias.data = torch.arange(len(bias.bias), dtype=torch.float)[:, None]
    keys = torch.arange(201 if causal else 400)
    ours = bias(torch.tensor([[200]]), keys[None]).flatten()
    theirs = T5Attention._relative_position_bucket(
        keys - 200, not causal, T5Config().relative_attention_num_buckets
    )
    assert torch.equal(ours[:, None] == ours, theirs[:, None] == theirs)


@pytest.mark.parametrize("auto_class", [AutoModel, AutoModelForSeq2SeqLM])
@pytest.mark.parametrize(
    "settings",
    [{}, RELEASED, {"decoder_type": "chain", "word_classes": [[12, 13]], "position_tilt": 2.0}],
)
def test_save_then_load_gives_equal_tensors(auto_class, settings, tmp_path):
    model = tiny_model(**settings)
    model.encoder.position_bias.bias.data.normal_()
    model.save_pretrained(tmp_path)
    loaded = auto_class.from_pretrained(tmp_path)
    assert type(loaded) is CGPSModel
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_a_newer_format_is_refused(tmp_path):
    CGPSConfig().save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(
        json.dumps(config | {"format_version": config["format_version"] + 1})
    )
    with pytest.raises(InputError, match=r"format version 2.*Upgrade"):
        AutoConfig.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"heads": {"seq1": {"query": "L3-Out"}}}, "L1-Int, L1-Out, L2-Int, L2-Out"),
        ({"heads": {"seq9": {}}}, "action, seq1, seq2"),
        ({"hidden_size": 15}, "multiple of num_attention_heads"),
        ({"decoder_type": "rnn"}, "chain, lstm"),
        ({"decoder_type": "chain", "aux_streams": []}, "needs auxiliary streams"),
        ({"aux_streams": [{"name": "action", "size": 2}]}, "cannot be named 'action'"),
    ],
)
def test_bad_settings_name_the_valid_ones(settings, message):
    with pytest.raises(InputError, match=message):
        tiny_model(**settings)


@pytest.mark.parametrize("decoder", DECODERS)
def test_bf16_weights(decoder):
    model, batch = tiny_model(decoder), batch_of(labelled(decoder)[:6])
    full = model(**batch).loss
    half = model.to(torch.bfloat16)
    torch.testing.assert_close(half(**batch).loss, full, rtol=0.02, atol=0)
    assert len(half.generate(batch["input_ids"], max_new_tokens=5, num_beams=2)) == 6


@pytest.mark.parametrize("clean_every", [0, 2])
def test_clean_rows_train_on_what_prediction_sees(clean_every):
    model, batch = tiny_model(clean_every=clean_every), batch_of(labelled("transformer")[:4])
    same = (model.eval()(**batch).logits - model.train()(**batch).logits).abs().amax((1, 2)) < 1e-5
    assert same.tolist() == [False, clean_every == 2] * 2
