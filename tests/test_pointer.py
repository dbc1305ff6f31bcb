"""The pointer decoder, what it learns from the pairs beforehand, and COGS."""

import json
import random
from collections import Counter

import pytest
import torch
from support import TINY

from modeling_cgps_aux import Example, InputError, StreamCollator, Task, encode_examples, train
from modeling_cgps_aux.evaluation.views import explain
from modeling_cgps_aux.models.cgps_pointer import find_lexicon, find_position_tokens, track_anchors
from modeling_cgps_aux.models.prediction import Predictor
from modeling_cgps_aux.runs.loading import load_checkpoint
from modeling_cgps_aux.runs.planning import make_plan
from modeling_cgps_aux.tasks import cogs

VERBS = {"ate": "eat", "eats": "eat", "saw": "see", "held": "hold"}
NOUNS = ["cat", "dog", "hen", "fox", "owl", "bee"]


def sentence(subject, verb, thing, pauses=0, case=None):
    words = [*["um"] * pauses, subject, verb, thing]
    form = f"{VERBS[verb]} ( {subject} {pauses} , {thing} {pauses + 2} )"
    return Example(words, form.split(), case=case)


def splits(_):
    """The hedgehog is a subject once, and the test makes it an object."""
    rng = random.Random(0)
    draws = [(*rng.sample(NOUNS, 2), rng.choice(list(VERBS)), rng.randrange(3)) for _ in range(300)]
    rows = [sentence(subject, verb, thing, pauses) for subject, thing, verb, pauses in draws]
    return {
        "train": [*rows, sentence("hedgehog", "ate", "bee")],
        "gen": [
            *(sentence(noun, "saw", "hedgehog", case="new role") for noun in NOUNS),
            *(sentence(noun, "held", "yak", case="new word") for noun in NOUNS[:2]),
        ],
    }


task = Task(splits, preset="cogs")
SMALL = TINY | {"hidden_size": 32, "encoder_layers": 1, "decoder_layers": 1, "warmup_steps": 10}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pointer")
    return train(task="test_pointer:task", max_steps=250, output_dir=folder, **SMALL)


def test_the_lexicon_has_only_tokens_that_their_words_always_explain():
    rows = splits(None)["train"]
    assert find_lexicon(rows) == VERBS | {noun: noun for noun in [*NOUNS, "hedgehog"]}
    unprompted = Example(["dog", "saw", "hen"], ["see", "dog", "hen", "cat"])
    assert "cat" not in find_lexicon([*rows, unprompted])


@pytest.mark.parametrize(
    ("source", "target", "found"),
    [("a b", "0 2", 9), ("a b", "3", 0), ("a b", "01", 0), ("a 1", "1", 0), ("a b", "A", 0)],
)
def test_numbers_are_positions_only_if_all_can_be(source, target, found):
    tokens = find_position_tokens([Example(source.split(), target.split())])
    assert tokens == [str(position) for position in range(found)]


def test_anchors_are_the_two_positions_last_named():
    named = torch.tensor([[-1, 4, -1, 0, 7], [-1, -1, -1, -1, 3]])
    assert track_anchors(torch.tensor([[0, 0], [1, 2]]), named).tolist() == [
        [[0, 0], [0, 4], [0, 4], [4, 0], [0, 7]],
        [[1, 2], [1, 2], [1, 2], [1, 2], [2, 3]],
    ]


def test_a_word_seen_once_takes_a_new_role_and_each_case_is_scored(run, cgps):
    assert run.record.settings["preset"] == "cogs"
    assert run.scores["gen_case_new role_exact_match"] == 1
    assert run.scores["gen_case_new word_exact_match"] == 0
    assert (run.scores["gen_exact_match"], run.scores["gen_rows_unreadable"]) == (0.75, 2)
    assert "| gen | 8 | 75.00% |" in (run.output_dir / "README.md").read_text()
    out = cgps("evaluate", run.output_dir, "--task", "test_pointer:task", "--split", "gen")[1]
    assert json.loads(out)["gen_exact_match"] == 0.75


def test_words_that_offer_the_same_token_share_one_distribution(run):
    model, tokenizer = load_checkpoint(run.output_dir)
    rows = [sentence("cat", "ate", "cat"), sentence("dog", "saw", "hen", pauses=2)]
    batch = StreamCollator()(encode_examples(rows, tokenizer))
    shares = model(**batch).logits.exp()
    torch.testing.assert_close(shares.sum(-1), torch.ones(shares.shape[:2]))
    assert shares[..., tokenizer.convert_tokens_to_ids("owl")].max() == 0


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("side", ["left", "right"])
def test_decoding_step_by_step_agrees_with_teacher_forcing(run, side, beams):
    model, tokenizer = load_checkpoint(run.output_dir)
    commands = ["cat ate dog", "um um um um owl held owl", "um", "fox saw bee hen eats"]
    inputs = tokenizer(commands, padding=True, padding_side=side, return_tensors="pt")
    output = model.generate(**inputs, num_beams=beams, return_dict_in_generate=True)
    labels = output.sequences[:, 1:].masked_fill(output.sequences[:, 1:] == 0, -100)
    ids = tokenizer(commands, padding=True, return_tensors="pt").input_ids
    forced = model.score(ids, labels)["action"].sum(1)
    torch.testing.assert_close(output.sequences_scores, forced, atol=1e-3, rtol=1e-4)


def test_it_can_be_inspected_and_taught_a_new_word(run, tmp_path):
    found = explain(Predictor(*load_checkpoint(run.output_dir)), "cat ate dog")
    assert found.prediction.tokens == sentence("cat", "ate", "dog").target

    taught = [sentence("yak", "ate", "bee")]
    train(model_name_or_path=run.output_dir, train_dataset=taught, max_steps=1, output_dir=tmp_path)
    rows = [sentence("cat", "saw", "yak", pauses=1), sentence("hen", "held", "fox")]
    outputs = Predictor(*load_checkpoint(tmp_path)).stream([row.source for row in rows])
    assert [output.tokens for output in outputs] == [row.target for row in rows]


def test_cogs_has_its_official_rows_and_pointing_can_spell_its_targets(data_dir):
    plan = make_plan({"task": "cogs", "data_dir": data_dir})
    sizes = {name: len(rows) for name, rows in plan.splits.items()}
    assert sizes == {"train": 24155, "validation": 3000, "test": 3000, "gen": 21000}
    assert list(Counter(row.case for row in plan.splits["gen"]).values()) == [1000] * 21
    lexicon = dict(map(plan.tokenizer.convert_ids_to_tokens, plan.config.lexicon))
    assert {"ate": "eat", "hedgehog": "hedgehog", "TV": "tv"}.items() <= lexicon.items()
    assert "the" not in lexicon and len(plan.config.position_tokens) == 89


def test_a_broken_cogs_line_is_named(tmp_path):
    (tmp_path / "cogs").mkdir()
    (tmp_path / "cogs/train.tsv").write_text("Ava ran .\trun ( Ava )\tcase\n\nAva ran .\trun\n")
    with pytest.raises(InputError, match=r"train\.tsv, line 3: expected a sentence"):
        cogs.TASKS["cogs"].load(tmp_path)
