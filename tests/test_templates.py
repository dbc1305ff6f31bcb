"""Finding templates in pairs, with brackets and without."""

import random
import re

import pytest
from support import short_pairs

from modeling_cgps_aux import Example
from modeling_cgps_aux.data.spelling import as_written
from modeling_cgps_aux.induction import induce_templates
from modeling_cgps_aux.induction.grafts import grafts
from modeling_cgps_aux.models.tree_templates import write
from modeling_cgps_aux.tasks import languages, requests

# A call's name and its arguments -> how a format writes it, and what joins two calls.
FORMATS = {
    "keywords": ("{name}({arguments})", "{key}={value}", ", ", "; "),
    "quoted": ("home.{name}({arguments})", "{key}='{value}'", ", ", "; "),
    "json": ('{{"tool": "{name}", "args": {{{arguments}}}}}', '"{key}": "{value}"', ", ", ", "),
    "slots": ("[IN:{name} {arguments} ]", "[SL:{key} {value} ]", " ", " "),
    "lisp": ("({name} {arguments})", ":{key} {value}", " ", " "),
    "shell": ("{name} {arguments}", "--{key} {value}", " ", " && "),
}


def rewritten(row, format):
    call, argument, between_arguments, between_calls = FORMATS[format]
    calls = []
    for name, inside in re.findall(r"(\w+)\((.*?)\)", " ".join(row.target)):
        pairs = (pair.split("=") for pair in inside.split(", "))
        arguments = between_arguments.join(argument.format(key=k, value=v) for k, v in pairs)
        calls.append(call.format(name=name, arguments=arguments))
    return Example(row.source, between_calls.join(calls).split())


def example(source, target):
    return Example(source.split(), target.split())


@pytest.fixture(scope="module")
def scan_templates():
    return induce_templates(short_pairs())


def test_scan_gets_the_templates_that_a_person_would_write(scan_templates):
    shown = str(scan_templates)
    assert len(scan_templates.trees) == len(short_pairs())
    for rule in ("X [twice] -> X X", "X [and] Y -> X Y", "X [after] Y -> Y X"):
        assert f"  {rule}\n" in shown + "\n"


def test_the_streams_name_each_tokens_word_place_and_depth(scan_templates):
    streams = scan_templates.stream_sets["tree"]
    assert streams(example("run after walk twice", "I_WALK I_WALK I_RUN")) == {
        "word": [2, 2, 0],
        "place": [0, 0, 0],
        "depth": [2, 2, 1],
    }
    assert streams(example("run after walk twice", "I_RUN I_WALK I_WALK I_WALK")) is None


@pytest.mark.parametrize("seed", range(10))
def test_a_nested_language_is_explained_at_twice_the_depth(seed):
    language = languages.NestedLanguage.draw(seed)
    templates = induce_templates(language.sample(300, range(4), seed=0))
    assert all(map(templates.explains, language.sample(5, range(5, 6), seed=1)))


@pytest.mark.parametrize("format", FORMATS)
def test_calls_have_few_templates_in_any_notation(format):
    splits, _ = as_written({"train": [rewritten(row, format) for row in requests.load()["train"]]})
    templates = induce_templates(splits["train"])
    assert len(templates.trees) >= 0.98 * len(splits["train"])
    assert templates.in_order and len(templates.cores) + len(templates.wrappers) <= 20


def test_wrong_outputs_are_left_unexplained():
    rng, language = random.Random(0), languages.NestedLanguage.draw(0)
    rows = language.sample(300, range(4), seed=0)
    wrong = [Example(row.source, [*row.target, rng.choice(row.target)]) for row in rows[-6:]]
    templates = induce_templates(rows[:-6] + wrong)
    assert all(map(templates.explains, rows[:-6])) and not any(map(templates.explains, wrong))


@pytest.mark.parametrize("form", ["{}", "f ( {} )"])
def test_pairs_with_no_structure_have_no_templates(form):
    rng, words = random.Random(0), [f"w{number}" for number in range(60)]

    def text():
        return " ".join(rng.choices(words, k=6))

    assert (
        induce_templates([example(text(), form.format(text().upper())) for _ in range(200)]) is None
    )


def test_a_graft_is_a_new_pair_of_the_same_language():
    language = languages.NestedLanguage.draw(1)
    templates = induce_templates(language.sample(300, range(4), seed=0))
    sentences = [(source, tree) for (source, _), tree in templates.trees.items()]
    made = grafts(sentences, 50)
    assert {words for words, _ in made} - {words for words, _ in sentences}
    for words, tree in made:
        own = [templates.finder.lexicon.get(word) for word in words]
        target = [written.token for written in write(tree, own.__getitem__, 2048)]
        assert templates.explains(Example(list(words), target))
