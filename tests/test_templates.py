"""Finding templates in pairs, with brackets and without."""

import random
import re
from itertools import permutations, product

import pytest
from support import short_pairs

from modeling_cgps_aux import Example, TreeConfig, TreeModel
from modeling_cgps_aux.data.spelling import as_written
from modeling_cgps_aux.data.tokenization import build_open_tokenizer
from modeling_cgps_aux.induction import induce_templates
from modeling_cgps_aux.induction.grafts import grafts
from modeling_cgps_aux.models.tree_templates import OWN, Template, Tree, write
from modeling_cgps_aux.tasks import languages, requests

# A call's name and its arguments -> how a format writes it, and what joins two calls.
FORMATS = {
    "keywords": ("{name}({arguments})", "{key}={value}", ", ", "; "),
    "quoted": ("home.{name}({arguments})", '{key}="{value}"', ", ", "; "),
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
    text = between_calls.join(calls)
    return Example(row.source, (f"[{text}]" if format == "json" else text).split())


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


@pytest.mark.parametrize("seed", range(5, 10))  # each style, in a language that no task has
def test_the_templates_alone_answer_commands_of_twice_the_depth(seed):
    language = languages.NestedLanguage.draw(seed)
    templates = induce_templates(rows := language.sample(300, range(4), seed=0))
    tokenizer = build_open_tokenizer(rows, None)
    vocabulary = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    config = TreeConfig(vocabulary=vocabulary, network_weight=0.0, **templates.config_fields())
    deep = language.sample(5, range(6, 7), seed=1)
    found = TreeModel(config).eval().parse([row.source for row in deep], limit=2048)
    assert [list(best.tokens) for best, *_ in found] == [row.target for row in deep]


@pytest.mark.parametrize("format", FORMATS)
def test_calls_have_few_templates_in_any_notation(format):
    rows = requests.load()["train"][::2]
    splits, _ = as_written({"train": [rewritten(row, format) for row in rows]})
    templates = induce_templates(splits["train"])
    assert len(templates.trees) >= 0.98 * len(splits["train"])
    assert templates.in_order and len(templates.cores) + len(templates.wrappers) <= 20


def test_a_bracket_within_a_string_is_text():
    pairs = [
        example(f"{verb} {face}", f'{verb}_it ( " {mark} " )')
        for verb in ("send", "save", "show", "hide", "copy")
        for face, mark in [("smile", ":)"), ("frown", ":("), ("wink", ";]"), ("grin", ":D")]
    ]
    templates = induce_templates(pairs)
    assert len(templates.trees) == len(pairs) and '[send] X -> send_it ( " X " )' in str(templates)


@pytest.mark.parametrize(
    ("form", "template"), [("( {sign} {a} {b} )", "( + X Y )"), ("( {a} {sign} {b} )", "X + Y")]
)
def test_an_operator_may_stand_first_or_between(form, template):
    signs, numbers = {"plus": "+", "times": "*", "minus": "-"}, "123456"
    pairs = [
        example(f"{a} {word} {b}", form.format(sign=sign, a=a, b=b))
        for (word, sign), (a, b) in product(signs.items(), permutations(numbers, 2))
    ]
    assert f"X [plus] Y -> {template}" in str(induce_templates(pairs))


@pytest.mark.parametrize("share_keywords", [True, False])
def test_functions_are_copied_only_where_many_share_their_keywords(share_keywords):
    verbs = [f"{first}{vowel}b" for first in "dfghjk" for vowel in "aeiou"]
    pairs = [
        example(f"{verb} {name}", f"{verb} ( {'who' if share_keywords else f'k{n}'} = {name} )")
        for n, verb in enumerate(verbs)
        for name in ("Ada", "Bo", "Cy", "Dev", "Eli")
    ]
    assert len(induce_templates(pairs).cores) == 1 + (1 if share_keywords else len(verbs))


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


def test_a_graft_is_a_new_sentence_of_the_same_language():
    own, verb = Template((OWN,)), Template((OWN, "(", 0, ")"), (-1,))
    on = Template((OWN, "(", "on", 0, ")"), (1,))
    trees = {
        "Ada fell": Tree(1, verb, children=(Tree(0, own),)),
        "the cup rose": Tree(2, verb, children=(Tree(1, own),)),
        "the cup on the hat sank": Tree(5, verb, children=(Tree(1, on, children=(Tree(4, own),)),)),
    }
    made = {
        " ".join(words): " ".join(written.token for written in write(tree, words.__getitem__, 99))
        for words, tree in grafts([(text.split(), tree) for text, tree in trees.items()], 200)
    }
    assert all(re.fullmatch(r"(the cup on )*(Ada|the cup|the hat) \w+", text) for text in made)
    assert made["the cup on Ada sank"] == "sank ( cup ( on Ada ) )"
    assert made["the cup on the hat fell"] == "fell ( cup ( on hat ) )"
