from copy import deepcopy
from functools import cache
from itertools import product

import pytest
import torch
from support import DECODERS, batch_of, labelled, tiny_model, tiny_splits, tiny_tokenizer
from transformers import AutoModel, GenerationConfig, TextIteratorStreamer

from modeling_cgps_aux import CGPSConfig, CGPSModel, InputError
from modeling_cgps_aux.models import generation_cgps

COMMANDS = [" ".join(example.source) for example in tiny_splits()["test"][:6]] + ["jump"]
END = 2
load = cache(AutoModel.from_pretrained)


@pytest.fixture(params=["paper", "fast", "baseline", "position biases"])
def model(request, tiny_runs):
    """Half-trained models, whose outputs differ in length and whose beams overtake each other."""
    if request.param != "position biases":
        return deepcopy(load(tiny_runs(request.param)))
    model = tiny_model(cross_position_bias=True, block_style="t5", tie_aux_embeddings=True)
    for bias in (model.encoder.position_bias, model.decoder.cross_bias, model.decoder.self_bias):
        bias.bias.data.normal_()
    model.generation_config.max_new_tokens = 12
    return model


def generate(model, commands=COMMANDS, side="right", **options):
    inputs = tiny_tokenizer()(commands, padding=True, padding_side=side, return_tensors="pt")
    return model.generate(**inputs, return_dict_in_generate=True, **options)


def numbers(output):
    return {name: value for name, value in output.items() if name != "warnings"}


def rows(output):
    """Each output's frames, without padding."""
    frames = torch.stack([output.sequences, *output.aux_sequences.values()], dim=-1)
    return [row[row[:, 0] != 0].tolist() for row in frames]


def rescore(model, output, commands=COMMANDS):
    ids = tiny_tokenizer()(commands, padding=True, return_tensors="pt").input_ids
    ids = ids.repeat_interleave(len(output.sequences) // len(ids), dim=0)
    labels = output.sequences[:, 1:].masked_fill(output.sequences[:, 1:] == 0, -100)
    aux = {name: values[:, 1:] for name, values in output.aux_sequences.items()}
    return sum(steps.sum(1) for steps in model.score(ids, labels, aux).values())


@pytest.mark.parametrize("beams", [1, 3])
def test_same_result_alone_padded_on_either_side_and_without_the_cache(model, beams):
    alone = [rows(generate(model, [command], num_beams=beams))[0] for command in COMMANDS]
    for side, use_cache in product(["left", "right"], [True, False]):
        assert rows(generate(model, side=side, num_beams=beams, use_cache=use_cache)) == alone


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_beams": 4, "num_return_sequences": 3},
        {"do_sample": True, "num_return_sequences": 2},
    ],
)
def test_scores_are_the_joint_probability_of_the_returned_streams(model, options):
    torch.manual_seed(0)
    output = generate(model, **options)
    assert len(output.sequences) == len(COMMANDS) * options.get("num_return_sequences", 1)
    torch.testing.assert_close(
        output.sequences_scores, rescore(model, output), atol=1e-3, rtol=1e-4
    )
    for values in output.aux_sequences.values():
        assert torch.equal(values == -100, output.sequences <= END)


def test_beams_are_distinct_and_ranked_by_length_penalised_score(model):
    output = generate(model, num_beams=3, num_return_sequences=3, length_penalty=1.0)
    lengths = (output.sequences != 0).sum(1)
    torch.testing.assert_close(output.sequences_scores, rescore(model, output) / lengths)
    assert (output.sequences_scores.view(-1, 3).diff() <= 0).all()
    assert len({str(row) for row in rows(output)[:3]}) == 3


@pytest.mark.parametrize("decoder", DECODERS)
def test_a_wide_beam_finds_what_exhaustive_search_finds(decoder):
    torch.manual_seed(1)
    streams = [{"name": "a", "size": 2}, {"name": "b", "size": 2}]
    config = CGPSConfig(
        vocab_size=8, target_vocab_size=5, hidden_size=8, aux_streams=streams, decoder_type=decoder
    )
    model, command = CGPSModel(config).eval(), torch.tensor([[5, 6, 7, END]])
    frames, end, none = list(product([3, 4], [0, 1], [0, 1])), (END, -100, -100), (-100,) * 3
    every = torch.tensor([[end, none], *([f, end] for f in frames), *product(frames, frames)])
    steps = model.score(
        command.expand(len(every), -1), every[..., 0], {"a": every[..., 1], "b": every[..., 2]}
    )
    expected = sum(steps.values()).sum(1).topk(10).values

    found = model.generate(
        command,
        num_beams=20,
        num_return_sequences=10,
        max_new_tokens=2,
        return_dict_in_generate=True,
    )
    torch.testing.assert_close(found.sequences_scores, expected)


def test_sampling_follows_the_models_distribution():
    model, command = tiny_model(), torch.tensor([[12, END]])
    torch.manual_seed(0)
    drawn = model.generate(
        command, do_sample=True, temperature=0.5, max_new_tokens=1, num_return_sequences=4000
    )
    logits = model(command, labels=torch.tensor([[3]])).logits[0, 0, END:]
    shares = drawn[:, 1].bincount(minlength=9)[END:] / 4000
    torch.testing.assert_close(shares, (logits / 0.5).softmax(0), atol=0.025, rtol=0)


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 1e-6}, {"min_p": 1.0}])
def test_sampling_from_one_candidate_is_greedy(model, narrow):
    if model.decoder.memoryless:  # a class's tokens can tie exactly, and a filter keeps a tie
        roles = model.decoder.heads[0].token_roles
        roles.copy_(model.config.vocab_size + torch.arange(len(roles)))
    assert rows(generate(model, do_sample=True, **narrow)) == rows(generate(model))


@pytest.mark.parametrize("seed", range(6))
def test_the_transition_table_equals_the_loop(seed, tiny_runs, monkeypatch):
    model = tiny_model("chain", seed) if seed else AutoModel.from_pretrained(tiny_runs("fast"))
    options = {"max_new_tokens": [37, 1, 5, 64, 70, 130][seed], "length_penalty": 0.5}
    if seed % 2:  # commands of one pattern then share a table
        verbs = tiny_tokenizer().convert_tokens_to_ids(["walk", "jump", "run", "look"])
        model = tiny_model("chain", seed, word_classes=[verbs])
    options["commands"] = [*COMMANDS, "walk twice", "run twice", "look"]
    with monkeypatch.context() as patch:
        patch.delattr(generation_cgps, "search")
        tabulated = generate(model, **options)
    monkeypatch.setattr(model.decoder, "shortcut", lambda *_: None)
    looped = generate(model, **options)  # it adds up to 130 steps' scores in another order
    torch.testing.assert_close(numbers(tabulated), numbers(looped), rtol=1e-5, atol=1e-5)


def test_checking_for_the_end_seldom_changes_nothing(model, monkeypatch):
    expected = generate(model, num_beams=2)
    monkeypatch.setattr(generation_cgps, "check_interval", lambda device: 8)
    torch.testing.assert_close(numbers(generate(model, num_beams=2)), numbers(expected))


def test_length_limits_and_the_report_of_a_cut(model):
    cut = generate(model, min_new_tokens=4, max_new_tokens=4)
    assert cut.sequences.shape[1] == 5 and cut.truncated.all()
    free = generate(model)
    assert torch.equal(free.truncated, (free.sequences != END).all(1))


def test_keywords_outrank_a_given_config_which_outranks_the_models(model):
    model.generation_config.update(max_new_tokens=6, min_new_tokens=6)
    given = GenerationConfig(max_length=5)
    assert generate(model).sequences.shape[1] == 7
    assert generate(model, generation_config=given).sequences.shape[1] == 5
    assert generate(model, generation_config=given, max_new_tokens=2).sequences.shape[1] == 3


def test_step_scores_are_the_actions_log_probabilities(model):
    output = generate(model, output_scores=True)
    assert len(output.scores) == output.sequences.shape[1] - 1
    scores, is_action = torch.stack(output.scores, 1), output.sequences[:, 1:] > END
    chosen = scores[..., END + 1 :].argmax(-1) + END + 1
    assert torch.equal(chosen[is_action], output.sequences[:, 1:][is_action])
    assert scores.shape[-1] == model.config.vocab_size and scores.exp().sum(-1).max() < 1.001


WAYS = [{}, {"num_beams": 3, "num_return_sequences": 2}, {"do_sample": True}]


@pytest.mark.parametrize("way", WAYS)
def test_transition_scores_are_finite_and_without_streams_add_up(model, way):
    output = generate(model, output_scores=True, **way)
    steps = model.compute_transition_scores(output.sequences, output.scores, output.beam_indices)
    assert steps.shape == output.sequences[:, 1:].shape and steps.isfinite().all()
    if model.config.aux_streams:
        assert (steps.sum(1) >= output.sequences_scores - 1e-3).all()
    else:
        torch.testing.assert_close(steps.sum(1), output.sequences_scores)


@pytest.mark.parametrize("way", WAYS)
def test_a_processor_that_shifts_all_scores_changes_no_output_or_confidence(model, way):
    outputs = []
    for processors in ([], [lambda ids, scores: scores + (0 if way.get("num_beams") else 3)]):
        torch.manual_seed(0)
        outputs.append(generate(model, logits_processor=processors, output_scores=True, **way))
    assert rows(outputs[0]) == rows(outputs[1])
    torch.testing.assert_close(outputs[1].confidence, rescore(model, outputs[1]).exp())


@pytest.mark.parametrize("way", WAYS)
def test_constraints_decide_the_actions_and_the_end(model, way):
    targets = [[3 + row % 4] * (row % 5) + [END] for row in range(len(COMMANDS))]

    def allowed(row, ids):
        return targets[row][len(ids) - 1 : len(ids)] or [END]

    way = way | {"num_return_sequences": 1}
    output = generate(model, prefix_allowed_tokens_fn=allowed, **way)
    assert [[frame[0] for frame in row] for row in rows(output)] == targets
    torch.testing.assert_close(output.sequences_scores, rescore(model, output))

    common = int(generate(model, min_new_tokens=1).sequences[:, 1].mode().values)
    assert common not in generate(model, bad_words_ids=[[common]], **way).sequences
    twice = generate(model, bad_words_ids=[[common, common]], **way).sequences == common
    assert not (twice[:, 1:] & twice[:, :-1]).any()
    with pytest.raises(InputError, match="step 1, the options of generate allow no token"):
        generate(model, prefix_allowed_tokens_fn=lambda *_: [model.config.vocab_size - 1], **way)


def test_stopping_criteria_stop_each_row_and_a_streamer_gets_each_action(model):
    def after_its_number(ids, scores):
        return torch.arange(len(ids)) % 3 + 2 <= ids.shape[1]

    whole = rows(generate(model, min_new_tokens=3))
    cut = generate(model, min_new_tokens=3, stopping_criteria=[after_its_number])
    assert rows(cut) == [row[: number % 3 + 1] for number, row in enumerate(whole)]
    assert cut.truncated.all()

    streamer = TextIteratorStreamer(tiny_tokenizer(), skip_special_tokens=True, timeout=1)
    (ids,) = generate(model, COMMANDS[:1], min_new_tokens=3, streamer=streamer).sequences
    assert "".join(streamer) == tiny_tokenizer().decode(ids, skip_special_tokens=True) != ""


@pytest.mark.parametrize(
    "options",
    [
        {"repetition_penalty": 1.2},
        {"no_repeat_ngram_size": 2},
        {"streamer": print, "num_beams": 2},
        {"eos_token_id": 5},
        {"forced_bos_token_id": 0},
        {"output_attentions": True},
        {"decoder_input_ids": torch.zeros(1, 1)},
        {"num_beems": 2},
        {"do_sample": True, "num_beams": 2},
        {"num_return_sequences": 2},
        {"max_new_tokens": 0},
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(options):
    with pytest.raises(InputError, match=next(iter(options))):
        generate(tiny_model(), **options)


def test_a_saved_option_is_refused_too():
    model = tiny_model()
    model.generation_config.repetition_penalty = 2.0
    with pytest.raises(InputError, match="repetition_penalty"):
        generate(model)


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize("beams", [1, 2])
def test_followed_streams_take_the_given_values(decoder, beams):
    model, batch = tiny_model(decoder), batch_of(labelled(decoder)[:5])
    for follow in (batch["aux_labels"], {"action": batch["labels"]}):
        output = model.generate(
            batch["input_ids"],
            follow=follow,
            num_beams=beams,
            max_new_tokens=12,
            return_dict_in_generate=True,
        )
        for name, values in follow.items():
            found = ({"action": output.sequences} | output.aux_sequences)[name]
            found = torch.nn.functional.pad(found, (-1, 12))[:, : values.shape[1]]
            assert torch.equal(found[values != -100], values[values != -100])
