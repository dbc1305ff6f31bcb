"""Anchor models, trained here with no pretrained encoder or a tiny random one."""

import json
import math
import shutil
from itertools import product

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModel, AutoTokenizer, BertConfig, BertModel, BertTokenizer, pipeline

from modeling_cgps_aux import AnchorConfig, AnchorModel, InputError, train
from modeling_cgps_aux.data.tokenization import build_byte_tokenizer
from modeling_cgps_aux.induction.grammar import induce_grammar
from modeling_cgps_aux.induction.recombination import Recombiner
from modeling_cgps_aux.models.anchor_grammar import Grammar
from modeling_cgps_aux.models.anchor_search import Context
from modeling_cgps_aux.models.anchor_values import Request, ValueList
from modeling_cgps_aux.models.modeling_anchor import _Scorer
from modeling_cgps_aux.runs.planning import make_plan

NAMES = ["Ada", "Bruno Reyes", "Chen", "Dalia", "Emeka Obi", "Farid", "Greta", "Hana Ito"]
SMALL = {"preset": "anchor", "pretrained_encoder": "none", "hidden_size": 48, "disable_tqdm": True}


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


SINGLE = [
    (f"{verb} {name}.", call("ring", who=name)) for name in NAMES for verb in ("Ring", "Call")
]
SINGLE += [(f"Wait for {n} minutes.", call("wait", minutes=n)) for n in range(3, 60, 6)]
SINGLE += [(f"Wake me at {h} am.", call("wake", time=f"0{h}:00")) for h in range(5, 10)]
SINGLE += [(f"Wake me at {h}:20.", call("wake", time=f"0{h}:20")) for h in range(5, 8)]
SINGLE += [(f"Turn the lamp {w}.", call("lamp", lit=w == "on")) for w in ("on", "off") * 2]
PAIRS = SINGLE + [
    (f"{a[:-1]}, then {c[0].lower()}{c[1:]}", [b, d])
    for (a, b), (c, d) in zip(SINGLE[::2], SINGLE[::-2], strict=True)
]


def write_pairs(path, pairs):
    path.write_text("".join(json.dumps({"input": a, "output": b}) + "\n" for a, b in pairs))
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("anchor")
    pairs = write_pairs(folder / "pairs.jsonl", PAIRS)
    return train(train_file=pairs, output_dir=folder / "run", max_steps=250, **SMALL).output_dir


@pytest.fixture(scope="module")
def parser(run):
    return pipeline(model=str(run), trust_remote_code=True)


NEW = {
    "Call Zoë O'Neil.": call("ring", who="Zoë O'Neil"),
    "Wait for 1,000 minutes.": call("wait", minutes=1000),
    "Wait for fifteen minutes.": call("wait", minutes=15),
    "Wake me at 4 pm.": call("wake", time="16:00"),
    "Ring Ivo, then turn the lamp off, then wait for 2 minutes.": [
        call("ring", who="Ivo"),
        call("lamp", lit=False),
        call("wait", minutes=2),
    ],
}


def test_it_writes_new_values_and_longer_programs(parser):
    assert [record["value"] for record in parser(list(NEW))] == list(NEW.values())


def test_generate_gives_the_pipelines_answers_with_the_word_of_each_part(run, parser):
    tokenizer, model = AutoTokenizer.from_pretrained(run), AutoModel.from_pretrained(run)
    inputs = tokenizer(list(NEW), padding=True, return_tensors="pt")
    output = model.generate(**inputs, num_return_sequences=2, return_dict_in_generate=True)
    texts = tokenizer.batch_decode(output.sequences, skip_special_tokens=True)
    records = [parser(request) for request in NEW]
    assert texts[::2] == [record["text"] for record in records]
    assert all(best != second for best, second in zip(texts[::2], texts[1::2], strict=True))
    confidences = [record["confidence"] for record in records]
    assert output.confidence[::2].tolist() == pytest.approx(confidences, abs=1e-3)
    assert output.aux_sequences["word"][2, 1 + texts[2].index("1000")] == 3


def test_a_model_with_no_encoder_credits_none(run):
    assert "It holds weights of" not in (run / "README.md").read_text()


@pytest.mark.parametrize("request_", ['Call "A\\ </s> \t😀', "Wait for 2, 3 minutes", "}{", "Wait"])
def test_any_request_gets_json_that_the_pairs_allow(parser, request_):
    (record,) = parser([request_])
    grammar = parser.model.grammar
    assert json.loads(record["text"]) and grammar.fault(grammar.read(record["text"])) is None


def test_a_number_that_it_cannot_read_is_not_guessed_at(parser):
    (record,) = parser(["Wait for 1/2 minutes."])
    assert "error" in record or "warning" in record


def test_a_request_past_the_limit_is_an_error_for_its_row_alone(parser):
    long, short = parser(["Call " + "Ada " * 200, "Call Ada."])
    assert "the limit is 200" in long["error"] and short["value"] == call("ring", who="Ada")


def test_a_list_of_values_needs_no_retraining(run, cgps, tmp_path):
    (values := tmp_path / "values.csv").write_text("slot,phrase,value\nwho,the vet,Dr Moss\n")
    status, out, _ = cgps("predict", run, "Call the vet.", "--values", values, "--format", "tree")
    assert status == 0 and "  [the vet] -> who = Dr Moss" in out
    assert json.loads(out.strip().splitlines()[-1]) == call("ring", who="Dr Moss")
    values.write_text("slot,phrase,value\nminutes,a while,long\n")
    status, _, err = cgps("predict", run, "Wait for a while.", "--values", values)
    assert status and "'minutes' cannot hold 'long'" in err


def test_the_loss_is_the_sum_over_all_words_of_all_nodes():
    torch.manual_seed(0)
    pairs = [("a b c", "f(g(), h())"), ("a b", "f(h(), g())")]
    model = AnchorModel(AnchorConfig(grammar=induce_grammar(pairs), hidden_size=8)).eval()
    for weights in model.network.step_links.parameters():
        torch.nn.init.normal_(weights)
    f, g, h = range(1, 4)
    tokenizer, request = build_byte_tokenizer(), Request(pairs[0][0])
    with torch.no_grad():
        scorer = _Scorer(model.network, model._read([request], [[]]))
        ids = [tokenizer([text], return_tensors="pt").input_ids for text in pairs[0]]
        loss = model(ids[0], labels=ids[1]).loss_terms["tree"]

        def step(context, parent, sibling, word=-1, label=None):
            from_parent, from_sibling, labels = (own[0] for own in scorer.steps([context]))
            chance = torch.tensor(from_parent[parent] + from_sibling[sibling]).softmax(0)[word]
            return float(chance) * (1 if label is None else math.exp(labels[word, label]))

        total = sum(
            step(Context(), 0, 0, at_f, f)
            * step(Context(f), at_f, at_f, at_g, g)
            * step(Context(g, f), at_g, at_g)
            * step(Context(f, 0, g, 0, 1), at_f, at_g, at_h, h)
            * step(Context(h, f), at_h, at_h)
            * step(Context(f, 0, h, 0, 2), at_f, at_h)
            * step(Context(0, 0, f, 0, 1), 0, at_f)
            for at_f, at_g, at_h in product(range(4), repeat=3)
        )
    assert float(loss) == pytest.approx(-math.log(total), abs=1e-4)
    model.config.coverage_weight = 0.0
    (answers,) = model.answers([request], beams=50)
    (found,) = [answer for answer in answers if answer.text == pairs[0][1]]
    assert found.log_probability == pytest.approx(math.log(total), abs=1e-4)


def test_the_lexicon_alone_picks_the_program_whose_parts_say_the_words():
    pairs = [("big dog", "f(size(), pet())"), ("dog", "f(pet())"), ("big", "f(size())")] * 5
    grammar = induce_grammar(pairs)
    grammar["lexicon"] = Recombiner(pairs, Grammar(grammar), ValueList(), False).lexicon
    torch.manual_seed(0)
    model = AnchorModel(AnchorConfig(grammar=grammar, hidden_size=8, lexicon_weight=9.0)).eval()
    found = model.answers([Request(source) for source, _ in pairs[:3]], beams=50)
    parts = [sorted(node.label for node in own[0].program.tree.children) for own in found]
    assert parts == [["pet", "size"], ["pet"], ["size"]]


def test_calls_of_one_function_are_written_in_the_order_of_their_keys(tmp_path):
    def area(*tags):
        return "area(" + ", ".join(f'tag("{key}", "{value}")' for key, value in tags) + ")"

    towns = {name: [("name", name), ("place", "town")] for name in NAMES}
    rows = [{"input": name, "output": area(*tags)} for name, tags in towns.items()]
    result = train(train_dataset=rows, output_dir=tmp_path, max_steps=60, **SMALL)
    right, swapped = (
        result.model(**result.tokenizer(["Ada"], text_target=[area(*tags)], return_tensors="pt"))
        for tags in (towns["Ada"], towns["Ada"][::-1])
    )
    assert swapped.loss > right.loss + 1


def test_a_variant_that_does_not_read_back_gives_way_to_its_pair(tmp_path, monkeypatch):
    def spoiled(self, part, rng):
        return "a b", part.item._replace(value="a b ")

    rows = [{"input": f"play {name} .", "output": f"( play ( song {name} ) )"} for name in NAMES]
    monkeypatch.setattr(Recombiner, "_other", spoiled)
    result = train(train_dataset=rows, output_dir=tmp_path, max_steps=3, swap_share=1.0, **SMALL)
    assert result.scores["train_steps"] == 3


def test_corrections_are_learned_and_nothing_is_forgotten(tmp_path):
    pairs = write_pairs(tmp_path / "pairs.jsonl", SINGLE)
    first = train(train_file=pairs, output_dir=tmp_path / "first", max_steps=60, **SMALL)
    fixes = [("Call Ada.", call("page", who="Ada")), ("Hush.", call("mute"))]
    second = train(
        model_name_or_path=first.output_dir,
        train_file=write_pairs(tmp_path / "fixes.jsonl", fixes),
        output_dir=tmp_path / "second",
        max_steps=200,
        learning_rate=6e-3,  # so small a model is slow to learn an exception for one name
        swap_share=0,
    )
    wanted = dict(SINGLE + fixes)
    answers = second.model.answers(list(map(Request, wanted)))
    assert [json.loads(own[0].text) for own in answers] == list(wanted.values())


def test_a_run_with_an_encoder_tunes_its_upper_layers_and_resumes_exactly(tmp_path):
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "call", "ring", "wait", "."]
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    encoder = BertModel(BertConfig(vocab_size=len(pieces), num_hidden_layers=2, **sizes))
    encoder.save_pretrained(tiny_encoder := tmp_path / "bert")
    BertTokenizer(vocab={piece: i for i, piece in enumerate(pieces)}).save_pretrained(tiny_encoder)
    settings = SMALL | {"pretrained_encoder": tiny_encoder, "max_steps": 8, "save_steps": 6}
    settings["train_file"] = write_pairs(tmp_path / "pairs.jsonl", SINGLE)
    whole = train(**settings, output_dir=tmp_path / "whole").output_dir
    before, after = (load_file(own / "model.safetensors") for own in (tiny_encoder, whole))
    prefix = "network.pretrained.model."
    moved = {name for name in before if not torch.equal(before[name], after[prefix + name])}
    assert moved and all(".layer.1." in name for name in moved)

    shutil.copytree(whole / "checkpoint-6", tmp_path / "cut/checkpoint-6")
    record = json.loads((whole / "run.json").read_text()) | {"scores": {}}
    (tmp_path / "cut/run.json").write_text(json.dumps(record))
    resumed = train(**settings, output_dir=tmp_path / "cut").model.state_dict()
    assert all(torch.equal(after[name], resumed[name]) for name in after)

    plan = make_plan(settings | {"model_name_or_path": whole, "pretrained_encoder": None})
    start, further = plan.start.state_dict(), plan.build_model().named_parameters()
    for name, weight in further:  # frozen weights are held once, and the others are copies
        assert (weight.data_ptr() == start[name].data_ptr()) != weight.requires_grad


def test_with_no_network_it_says_so_and_trains_with_no_encoder(tmp_path, caplog):
    pairs = write_pairs(tmp_path / "pairs.jsonl", SINGLE)
    result = train(train_file=pairs, output_dir=tmp_path / "run", max_steps=2, hidden_size=8)
    assert result.record.settings["preset"] == "anchor" and result.model.config.pretrained is None
    assert "Cannot load the pretrained encoder" in caplog.text


def test_labels_that_it_cannot_write_are_refused(parser):
    inputs = parser.tokenizer(["Sing."], text_target=['{"name": "sing"}'], return_tensors="pt")
    with pytest.raises(InputError, match="cannot hold 'sing'"):
        parser.model(**inputs)


def test_a_run_names_its_default_encoder_and_no_folder_and_notices_new_values(
    stock, tmp_path, monkeypatch
):
    monkeypatch.setattr("modeling_cgps_aux.runs.anchor.ENGLISH", str(stock["t5"]))
    monkeypatch.setattr("modeling_cgps_aux.runs.anchor.MULTILINGUAL", str(stock["t5"]))
    (values := tmp_path / "acme/values.csv").parent.mkdir()
    values.write_text("slot,phrase,value\nwho,the vet,Dr Moss\n")
    settings = {"train_file": write_pairs(tmp_path / "pairs.jsonl", SINGLE[:4]), "max_steps": 1}
    settings |= {"values": "acme/values.csv", "data_dir": tmp_path, "hidden_size": 8}
    folder = train(**settings, output_dir=tmp_path / "run").output_dir
    card = (folder / "README.md").read_text()
    assert "It holds weights of t5." in card
    assert "acme" not in card + (folder / "run.json").read_text()
    values.write_text("slot,phrase,value\nwho,the vet,Dr Reed\n")
    with pytest.raises(InputError, match="the data differs"):
        train(**settings, output_dir=folder)
