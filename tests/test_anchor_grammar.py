"""What an anchor model may write: words, ways of reading them, folded trees and schemas."""

import json
import random

import pytest

from modeling_cgps_aux import Example, InputError
from modeling_cgps_aux.induction.grammar import induce_grammar
from modeling_cgps_aux.induction.recombination import Recombiner
from modeling_cgps_aux.induction.schema import with_schema
from modeling_cgps_aux.models.anchor_grammar import Grammar, name_of
from modeling_cgps_aux.models.anchor_values import Request, ValueList
from modeling_cgps_aux.models.programs import matches

NAMES = ["Ada", "Bruno Reyes", "Chen", "Dalia", "Emeka Obi", "Farid"]
CALLS = [(f"Ring {name}.", "ring", {"who": name}) for name in NAMES]
CALLS += [(f"Wait {n} minutes", "wait", {"minutes": n}) for n in (3, 14, 25, 40, 8, 55)]
CALLS += [(f"Lamp {word}", "lamp", {"lit": word == "on"}) for word in ("on", "off") * 3]


def as_call(name, arguments):
    return f"{name}({', '.join(f'{key}={json.dumps(v)}' for key, v in arguments.items())})"


NOTATIONS = {
    "calls": as_call,
    "wrapped": lambda name, own: json.dumps({"name": name, "arguments": own}),
    "sorted": lambda name, own: json.dumps({"name": name, "arguments": own}, sort_keys=True),
    "flat": lambda name, own: json.dumps({"tool": name, **own}),
    "listed": lambda name, own: json.dumps([{"name": name, "arguments": own}]),
    "s-expression": lambda name, own: f"({name} {' '.join(f'({k} {v})' for k, v in own.items())})",
    "TOP": lambda name, own: f"[IN:{name} {' '.join(f'[SL:{k} {v} ]' for k, v in own.items())} ]",
}


def pairs_in(notation):
    return [(request, NOTATIONS[notation](name, own)) for request, name, own in CALLS]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Pay O'Neil $1,000.50, or .5!", "Pay O'Neil $ 1,000.50 , or .5 !"),
        ("See https://a.org/News/?x=1.", "See https://a.org/News/?x=1 ."),
        ("at 7:30pm, -4°", "at 7:30pm , -4 °"),
        ("查天津 नमस्ते", "查 天 津 नमस्ते"),
    ],
)
def test_words(text, words):
    assert Request(text).words == words.split()


@pytest.mark.parametrize("notation", NOTATIONS)
def test_every_notation_folds_to_a_call_with_its_slots_and_prints_as_written(notation):
    grammar = Grammar(json.loads(json.dumps(induce_grammar(pairs := pairs_in(notation)))))
    for (_, target), (_, name, arguments) in zip(pairs, CALLS, strict=True):
        (call,) = (tree := grammar.read(target)).children
        assert name_of(call.label).removeprefix("IN:") == name
        assert [name_of(slot.label).removeprefix("SL:") for slot in call.children] == [*arguments]
        assert grammar.style.write(grammar.write(tree)) == target


@pytest.mark.parametrize(
    ("said", "values", "span", "value"),
    [
        (["Oslo", "New York"], ["Oslo", "New York"], "St. Louis", "St. Louis"),
        (["red wine", "tea", "hot soup"], ["RED_WINE", "TEA", "HOT_SOUP"], "iced tea", "ICED_TEA"),
        (["Ada's", "Bo's", "Chen's"], ["Ada", "Bo", "Chen"], "Zoë’s", "Zoë"),
        (["3", "14"], [3, 14], "1,000", "1000"),
        (["3", "14"], [3, 14], "twenty-one", "21"),
        (["3", "14"], [3, 14], ".5", "0.5"),
        (["3", "14"], [3, 14], "1/2", None),
        (["zwei", "drei"], [2, 3], "fünfzehn", "15"),
        (["2 hours", "3 hours", "5 hours"], [120, 180, 300], "4", "240"),
        (["7:15", "9 am"], ["07:15", "09:00"], "4 pm", "16:00"),
        (["7:15", "9 am"], ["07:15", "09:00"], "12 a.m.", "00:00"),
        (["7:15", "9 am"], ["07:15", "09:00"], "30", None),
    ],
)
def test_a_slot_reads_new_spans_as_its_pairs_show(said, values, span, value):
    targets = (json.dumps({"x": own}) for own in values)
    grammar = Grammar(induce_grammar(list(zip((f"do {s} now" for s in said), targets))))  # noqa: B905
    (slot,) = grammar.slots_named("x")
    assert grammar.value_of(span, grammar.rules[slot].ways[-1], slot) == value


@pytest.mark.parametrize("notation", ["f(x={})", "(f (x {}))", "[IN:F [SL:X {} ] ]"])
def test_a_bare_value_that_would_break_its_notation_is_quoted(notation):
    grammar = Grammar(induce_grammar([(f"say {name}", notation.format(name)) for name in NAMES]))
    (call,) = (tree := grammar.read(notation.format("Ada"))).children
    rng = random.Random(0)
    for _ in range(300):
        value = "".join(rng.choices("ab,;=()[]\"'", k=rng.randrange(1, 6)))
        changed = call._replace(children=(call.children[0]._replace(value=value),))
        text = grammar.style.write(grammar.write(tree._replace(children=(changed,))))
        assert [item.value for item in grammar.read(text).walk()] == [None, None, value], text


def test_the_longest_listed_phrase_wins():
    values = ValueList([("x", "peppers", "P"), ("x", "Green peppers", "G"), ("y", "green", "Y")])
    found = values.find(Request("GREEN  peppers, then peppers"))
    assert found == [(0, 1, "x", "G"), (4, 4, "x", "P")]


def test_unordered_children_train_in_the_order_of_their_words():
    pairs = [
        (f"add {a} and {b}", f"(add (item {min(a, b)}) (item {max(a, b)}))")
        for a in NAMES
        for b in NAMES
    ]
    recombiner = Recombiner(pairs, grammar := Grammar(induce_grammar(pairs)), ValueList(), True)
    for row in range(len(pairs)):
        request, tree = recombiner.draw(row, 1.0, 0.0, random.Random(row))
        first, second = (item.value for item in tree.children[0].children)
        assert request.text == f"add {first} and {second}" and grammar.fault(tree) is None


def test_a_value_that_brings_an_unspoken_one_is_never_swapped():
    def target(city, dish):
        return f"find(city={city}, dish={dish}{', land=FR' if city == 'Metz' else ''})"

    dishes = ["soup", "rice", "cake", "fish"]
    pairs = [(f"{d} in {c}", target(c, d)) for c in ("Metz", "Oslo", "Lima") for d in dishes]
    recombiner = Recombiner(pairs, grammar := Grammar(induce_grammar(pairs)), ValueList(), False)
    drawn = [recombiner.draw(row, 1.0, 0.0, random.Random(row)) for row in range(len(pairs))]
    for request, tree in drawn:
        dish, _, city = request.words
        assert matches(grammar.style.write(grammar.write(tree)), target(city, dish))
    assert [request.text for request, _ in drawn] != [source for source, _ in pairs]


def test_a_constant_grows_into_a_phrase_that_says_its_program():
    ties = ["boss", "aunt", "coach"]
    pairs = [(f"{verb} {name}", f"{verb}({name})") for verb in ("find", "ring") for name in "XY"]
    for inner in ties:
        pairs += [(f"find {inner} of {name}", f"find({inner}({name}))") for name in "XY"]
        pairs += [(f"ring {tie} of {inner} of X", f"ring({tie}({inner}(X)))") for tie in ties]
    recombiner = Recombiner(pairs, grammar := Grammar(induce_grammar(pairs)), ValueList(), False)
    drawn = [recombiner.draw(row, 0, 0.9, random.Random(row)) for row in range(len(pairs))]
    for request, tree in drawn:
        *calls, name = request.text.replace(" of", "").split()
        wanted = "(".join([*calls, name]) + ")" * len(calls)
        assert matches(grammar.style.write(grammar.write(tree)), wanted)
    assert max(len(request) for request, _ in drawn) > len(Request(pairs[-1][0]))


def tool(name, required=(), **properties):
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


TOOLS = [
    tool("ring", ["who"], who={"type": "string"}, line={"enum": ["home", "work"]}),
    tool("wait", ["minutes"], minutes={"type": "integer", "minimum": 1, "maximum": 60}),
    tool("lamp", lit={"type": "boolean"}),
    tool("shop", items={"type": "array", "items": {"type": "string"}, "minItems": 1}),
]
WHOLE = {
    "$defs": {own["function"]["name"]: own["function"]["parameters"] for own in TOOLS},
    "oneOf": [
        {"properties": {"name": {"const": name}, "arguments": {"$ref": f"#/$defs/{name}"}}}
        for name in ("ring", "wait", "lamp", "shop")
    ],
}


def declared(notation, schema):
    rows = [Example.from_row({"source": a, "target": b}) for a, b in pairs_in(notation)]
    return Grammar(with_schema(induce_grammar(pairs_in(notation), True), schema, rows)[0])


@pytest.mark.parametrize(
    ("notation", "schema"),
    [("calls", TOOLS), ("flat", TOOLS), ("listed", TOOLS), ("wrapped", WHOLE)],
)
def test_a_schema_says_what_may_be_written(notation, schema):
    grammar = declared(notation, schema)

    def allows(name, **arguments):
        return grammar.fault(grammar.read(NOTATIONS[notation](name, arguments))) is None

    assert allows("ring", who="Ada", line="work") and allows("shop", items=["tea", "rice"])
    assert allows("wait", minutes=60) and allows("lamp")
    assert not (allows("ring", who="Ada", line="car") or allows("ring", line="home"))
    assert not any(allows("wait", minutes=minutes) for minutes in (61, 2.5, "5"))
    assert not (allows("lamp", who="Ada") or allows("shop", items=[]) or allows("sing"))


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (TOOLS[1:], "'Ring Ada.' breaks the schema: the program cannot hold 'ring'"),
        ([TOOLS[0], tool("wait", minutes={"type": "integer", "maximum": 9})], "'minutes' as '14'"),
        ([1, 2], "no JSON Schema or list of tools"),
    ],
)
def test_pairs_and_a_schema_that_disagree_are_refused(schema, message):
    with pytest.raises(InputError, match=message):
        declared("wrapped", schema)


def test_two_requests_are_joined_by_the_words_that_join_calls_in_training():
    pairs = pairs_in("calls")
    pairs += [
        (f"{a.rstrip('.')} then {c.lower()}", f"{b}; {d}")
        for (a, b), (c, d) in zip(pairs[::2], pairs[:5:-1], strict=False)
    ]
    recombiner = Recombiner(pairs, Grammar(induce_grammar(pairs)), ValueList(), False)
    drawn = [recombiner.draw(0, 0, 0.9, random.Random(seed)) for seed in range(50)]
    assert {len(tree.children) for _, tree in drawn} == {1, 2, 3}
    assert all(request.words.count("then") == len(tree.children) - 1 for request, tree in drawn)
