"""The pointer decoder on words that it never saw."""

import pytest
import torch
from transformers import AutoModel, AutoTokenizer, TextIteratorStreamer

from modeling_cgps_aux import CGPSPipeline, InputError, StreamCollator, encode_examples, train
from modeling_cgps_aux.data.examples import Example
from modeling_cgps_aux.evaluation.views import explain
from modeling_cgps_aux.induction.copying import slot_fields
from modeling_cgps_aux.models.cgps_pointer import follow_copies
from modeling_cgps_aux.models.prediction import Predictor
from modeling_cgps_aux.runs.planning import make_plan

NAMES = ["Priya", "Omar", "Lena", "Mei Chen", "Noah Berg", "Ana Maria Costa", "Ida Lund Moe"]
ROWS = [
    *({"source": f"Call {name}.", "target": f"call({name})"} for name in NAMES),
    *({"source": f"Wait {n} minutes.", "target": f"wait(for={n})"} for n in range(10, 15)),
]
NEW = {"Call Zoë O'Neil.": "call(Zoë O'Neil)", "Wait 2.75 minutes.": "wait(for=2.75)"}
SMALL = {"hidden_size": 32, "intermediate_size": 32, "encoder_layers": 1, "decoder_layers": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    settings = {"preset": "pointer", "max_steps": 200, "warmup_steps": 10, "learning_rate": 0.01}
    run = train(train_dataset=ROWS, **settings, **SMALL, output_dir=tmp_path_factory.mktemp("run"))
    return run.output_dir


@pytest.fixture(scope="module")
def loaded(folder):
    return AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize("side", ["left", "right"])
def test_the_plain_route_copies_new_names_and_numbers(loaded, side):
    model, tokenizer = loaded
    inputs = tokenizer(list(NEW), padding=True, padding_side=side, return_tensors="pt")
    found = model.generate(
        **inputs, num_beams=2, num_return_sequences=2, return_dict_in_generate=True
    )
    assert tokenizer.batch_decode(found.sequences[::2], skip_special_tokens=True) == [*NEW.values()]
    assert found.warnings[::2] == ((), ())


def test_the_pipeline_and_the_command_give_a_name_as_it_was_typed(folder, loaded, cgps):
    typed, text = "Call Zoë  O\u2019Neil.", "call(Zoë O\u2019Neil)"
    assert CGPSPipeline(model=loaded[0], tokenizer=loaded[1])(typed)["text"] == text
    assert cgps("predict", folder, typed)[1] == f"{text}\n"


def test_any_other_new_word_gets_an_answer_and_a_warning(loaded):
    found = Predictor(*loaded).one("Wait 7 long minutes.")
    assert found.text.startswith("wait(") and "never saw 'long'" in found.warning


def test_more_new_names_than_there_are_slots_is_an_error_of_that_command_alone(loaded):
    crowd = "Call " + " ".join(f"N{'a' * n}" for n in range(30))
    refused, answered = Predictor(*loaded).stream([crowd, "Call Omar."])
    assert "at most 24 new words" in refused.error and answered.text == "call(Omar)"


@pytest.mark.parametrize("command", ["Hello", "42", "Wait Zoë minutes.", "Call 112.", "Ring Omar."])
def test_a_new_word_where_no_such_name_or_number_ever_stood_gets_a_warning(loaded, command):
    assert "never saw" in Predictor(*loaded).one(command).warning


def test_only_over_twice_the_parts_of_any_training_command_get_a_warning(loaded):
    model, tokenizer = loaded
    most = model.config.command_shapes["most"]
    commands = [" ".join(["call"] * (2 * most + n)) for n in (0, 1)]
    inputs = tokenizer(commands, padding=True, return_tensors="pt")
    within, beyond = map(" ".join, model.generate(**inputs, return_dict_in_generate=True).warnings)
    assert "words like" in beyond and "words like" not in within


def test_a_known_word_can_be_copied_unless_a_target_has_it_on_its_own():
    rows = [*ROWS, {"source": "Phone for Omar.", "target": "call(Omar)"}]
    plan = make_plan({"train_dataset": rows, "preset": "pointer"})
    spell = Predictor(plan.build_model(), plan.tokenizer).processor.spellings
    offered = {spell[word] for word, token in plan.config.lexicon if word == token}
    assert {"minutes", "phone", "Omar"} <= offered and not {"call", "for"} & offered


def test_training_seldom_hides_an_identifier_that_says_what_it_stands_for():
    values = ("Omar", "12", "user_id1")
    pairs = [Example(["show", value], ["get", value]) for value in values] * 38
    rates = slot_fields(pairs, lambda words: words, is_pretrained=False)["slot_rates"]
    assert [rates[value] for value in values] == [0.5, 0.5, 0.05]


def test_of_two_like_words_the_one_after_the_last_copy_is_meant():
    words, tokens = torch.tensor([[7, 8, 7, 9]]), torch.tensor([[7, 5, 7, 7, 9]])
    offered, positions = tokens[..., None] == words[:, None], torch.arange(1, 5)[None]
    assert follow_copies(torch.tensor([0]), offered, positions).tolist() == [[1, -1, 3, 1, 4]]


def test_scoring_following_streaming_and_plots_take_new_words(loaded):
    model, tokenizer = loaded
    rows = [{"source": source, "target": target} for source, target in NEW.items()]
    batch = StreamCollator(with_streams=False)(encode_examples(rows, tokenizer))
    found = model.generate(batch["input_ids"], return_dict_in_generate=True)
    assert torch.allclose(model.score(**batch)["action"].sum(1).exp(), found.confidence, atol=1e-3)
    followed = model.generate(batch["input_ids"], follow={"action": batch["labels"]})
    assert torch.equal(followed, found.sequences)
    streamer = TextIteratorStreamer(tokenizer, skip_special_tokens=True)
    model.generate(batch["input_ids"][:1], streamer=streamer)
    assert "".join(streamer) == "call(Zoë O'Neil)"
    shown = explain(Predictor(model, tokenizer), "Call Zoë.")
    assert shown.words == ["call", "Zoë", ".", "</s>"]
    assert shown.attention["action, head 1"].shape == (4, 4)


def test_it_still_copies_after_it_is_given_a_new_word(folder):
    rows = [{"source": "Ring Omar.", "target": "call(Omar)"}]
    plan = make_plan({"model_name_or_path": str(folder), "train_dataset": rows})
    predictor = Predictor(plan.build_model(), plan.tokenizer)
    assert "ring" in predictor.processor.words
    assert [found.text for found in predictor.stream(list(NEW))] == list(NEW.values())


def test_the_released_preset_still_refuses_a_new_word():
    plan = make_plan({"train_dataset": ROWS, "preset": "cogs"})
    with pytest.raises(InputError, match="never saw the word 'Bo'"):
        Predictor(plan.build_model(), plan.tokenizer).one("Call Bo")
