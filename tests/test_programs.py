"""The parser and the printer, held to each other and to the standard library."""

import json
import random

import pytest

from modeling_cgps_aux.models.programs import (
    BARE,
    CALL,
    CALLS,
    JSON,
    LIST,
    OBJECT,
    S_EXPRESSION,
    STRING,
    TOKENS,
    TOP,
    Node,
    Program,
    Style,
    matches,
    parse,
)

WRITTEN = {
    JSON: ['{"to": "Zoë", "n": [1, -2.50e3, true, null], "o": {}}', '[{"a":"\\u00e9\\n"},[]]'],
    CALLS: [
        "call(name=Lena Novak); alarm(time=5:15); stop()",
        "give ( agent = * cat , theme = cake ( nmod . on = table ) )",
        "keyval ( ' name ' , ' Mary King's Close ' )",
        "[send('it\\'s', to=[1, 2]), find({'a': None})]",
        "say('O''Neil');",
        'open(https://example.org/a?id=3, as: "a,  b)")',
        "db.find(x).limit(3)",
        "first(a)\nsecond(b)",
        "* boy ( x _ 1 ) ; run . agent ( x _ 2 , x _ 1 ) AND dog ( x _ 4 )",
    ],
    S_EXPRESSION: ['(say "a (b" (to John \' s dog , too))', "( ORDER ( NUMBER 2 ) ) ( STOP )"],
    TOP: ["[IN:GET_WEATHER is it (very) cold [SL:LOCATION New York ] today ]"],
    TOKENS: ["I_JUMP I_JUMP", "export A=1", 'echo "a  b" $(ls)', "f(a", "f(a,)", "x = f(1)", ""],
}
TEXTS = [(notation, text) for notation, texts in WRITTEN.items() for text in texts]


@pytest.mark.parametrize(("notation", "text"), TEXTS)
def test_a_text_is_read_in_its_notation_and_printed_as_it_was(notation, text):
    assert parse(text).notation == notation
    assert Style.of([text]).write(parse(text)) == text


def test_the_tree_of_a_call():
    named = Node("=", "to", (Node(LIST, "", (Node(BARE, "Lena Novak"), Node(BARE, "2"))),))
    wanted = Node(CALL, "send", (Node(STRING, 'a "b"'), named))
    assert parse('send("a \\"b\\"", to=[Lena Novak, 2])').tree == wanted
    assert wanted.depth == 2


@pytest.mark.parametrize(
    ("output", "target", "is_match", "is_unordered_match"),
    [
        ('{"b":2.5,"a":"\\u00e9"}', '{"a": "é", "b": 2.50}', True, True),
        ('{"a": 1}', '{"a": true}', False, False),
        ('{"a": 1}', '{"a": "1"}', False, False),
        ('{"a": 1, "a": 2}', '{"a": 2}', False, False),
        ("{'a': 'b'}", '{"a": "b"}', False, False),
        ('{"a": "x,y"}', '{"a": "x, y"}', False, False),
        ("[1, 2]", "[2, 1]", False, True),
        ("[1, 1, 2]", "[1, 2, 2]", False, False),
        ("move(10,200)", "move ( 10 , 200 )", True, True),
        ("f(a=1, b=2)", "f(b=2, a=1)", False, True),
        ("f(a=1, b=2)", "f(a=2, b=1)", False, False),
        ("f(a); g(b)", "g(b); f(a)", False, True),
        ("f(r'a b')", "f(r'a  b')", False, False),
        ("WHERE x = N'a b'", "WHERE x = N'a  b'", False, False),
        ("(say 'a b')", "(say 'a  b')", False, False),
        ("(say a b)", "(say a  b)", True, True),
        ("f(007)", "f(7)", False, False),
        ('f("a b")', 'f("a  b")', False, False),
        ('f(x + "a,b")', 'f(x + "a, b")', False, False),
        ("f('O'Neil')", "f('O\\'Neil')", False, False),
        ("f(http : //a.org)", "f(http://a.org)", False, False),
        ("(a (b 1) (c 2))", "( a ( c 2 ) ( b 1 ) )", False, True),
        ("(city York New)", "(city New York)", False, False),
        ("[IN:A [SL:B x]]", "[IN:A [SL:B x ] ]", True, True),
        ("CLAP  TAP", "CLAP TAP", True, True),
        ("TAP CLAP", "CLAP TAP", False, False),
        ("export A = 1", "export A=1", False, False),
        ('"a b"', '"a  b"', False, False),
    ],
)
def test_what_matches(output, target, is_match, is_unordered_match):
    assert matches(output, target) == is_match
    assert matches(output, target, unordered=True) == is_unordered_match


@pytest.mark.parametrize("opening", ["f(", "(a ", "[", '{"a":'])
def test_a_very_deep_text_is_a_row_of_tokens(opening):
    closing = {"[": "]", '{"a":': "}"}.get(opening, ")")
    assert parse(opening * 5000 + "1" + closing * 5000).notation == TOKENS
    assert parse(opening * 90 + "1" + closing * 90).tree.depth == 90


def any_string(rng):
    return "".join(rng.choices("ab é'\"\\,()[]{}=:;\n😀u", k=rng.randrange(6)))


def any_json(rng, depth=0):
    items = range(rng.randrange(4))
    if not depth or (depth < 4 and rng.random() < 0.4):
        values = [any_json(rng, depth + 1) for _ in items]
        return values if rng.random() < 0.5 else {any_string(rng): value for value in values}
    return rng.choice([any_string(rng), rng.randrange(-9, 99), rng.random(), True, None])


def any_tree(rng, notation, depth=0):
    if depth and (depth > 3 or rng.random() < 0.5):
        bare = rng.choice(["x", "New York", "5:15", "-1.5", "O'Neil", "a@b.org"])
        return rng.choice([Node(STRING, any_string(rng)), Node(BARE, bare)])
    children = [any_tree(rng, notation, depth + 1) for _ in range(rng.randrange(4))]
    if notation != CALLS:  # in which two bare leaves side by side would be one
        pairs = zip(children, [None, *children], strict=False)
        kept = [a for a, b in pairs if not (b and a.kind == b.kind == BARE)]
        return Node(CALL if notation == S_EXPRESSION else LIST, "IN:A", tuple(kept))
    names = ["key", "nmod . on", any_string(rng)]
    named = [rng.choice([c, Node(rng.choice("=:"), rng.choice(names), (c,))]) for c in children]
    kind = rng.choice([CALL, LIST, OBJECT]) if depth else CALL
    return Node(kind, "f" if kind == CALL else "", tuple(named))


STYLES = [Style(), *(Style.of([text]) for _, text in TEXTS)]


@pytest.mark.parametrize("notation", [CALLS, S_EXPRESSION, TOP])
def test_any_tree_in_any_style_parses_back_equal(notation):
    rng = random.Random(0)
    for _ in range(1000):
        program = Program(notation, any_tree(rng, notation))
        assert parse(text := rng.choice(STYLES).write(program)) == program, text


def test_json_is_printed_as_the_standard_library_reads_it():
    rng = random.Random(0)
    for _ in range(500):
        value = any_json(rng)
        program = parse(json.dumps(value, indent=rng.choice([None, 2])))
        assert json.loads(rng.choice(STYLES).write(program)) == value
        assert parse(json.dumps(value, sort_keys=True)).key() == program.key()


def test_a_damaged_text_is_still_read_and_its_tree_parses_back_equal():
    rng = random.Random(0)
    for _ in range(5000):
        characters = list(rng.choice(TEXTS)[1])
        for _ in range(rng.randrange(1, 4)):
            place = rng.randrange(len(characters) + 1)
            characters[place : place + rng.randrange(2)] = any_string(rng)[:1]
        program = parse(text := "".join(characters))
        assert parse(Style.of([text]).write(program)) == program, text
