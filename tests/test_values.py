"""Copied values are cut from the request. Each case gives the tokens that a model might write."""

import json
import random

import pytest
import torch
from test_spelling import filled, rows
from transformers import AutoTokenizer, T5Config, T5ForConditionalGeneration

from modeling_cgps_aux.data.spelling import TextStyle, as_written
from modeling_cgps_aux.data.tokenization import build_open_tokenizer
from modeling_cgps_aux.models.prediction import Prediction, Predictor
from modeling_cgps_aux.models.processing import processor_for
from modeling_cgps_aux.models.programs import TOKENS, parse

CITIES = ("Oslo", "New York", "Lima")
CALLS = filled(("Rain in {}?", "rain(city={})"), *CITIES)
TOOLS = filled(("call {}", '{{"tool": "call", "to": "{}"}}'), "Omar", "Mei Chen", "Lena")
LIGHTS = filled(("{} on.", 'on(room="{}")'), "hall", "living room", "hall", "living room")
LINKS = filled(("Open {}.", 'open("{}")'), *["https://a.org/news"] * 2)
QUOTED = filled(("Call {}.", "call(name='{}')"), "Omar", "Lena")
SQL = filled(("Age of {}?", "SELECT age FROM t WHERE name = '{}';"), "Omar", "Lena")
SHELL = [*filled(("Greet {}.", "echo '{}'"), "Omar"), *rows(("Greet D'Arc.", r"echo 'D'\''Arc'"))]
CHINESE = filled(("查一下{}的天气。", "weather(city={})"), "北京", "上海")
COPIES = filled(("Copy {0}.a to {0}.b.", "(copy {0}.a {0}.b)"), "x", "y")
LOWERED = [row for city in CITIES for row in rows((f"Rain in {city}?", f"rain({city.lower()})"))]


def learned(train):
    splits, style = as_written({"train": train})
    return build_open_tokenizer(splits["train"], style)


def answer(tokenizer, tokens, request):
    style, joined = TextStyle.of(tokenizer), processor_for(tokenizer).text(tokens.split())
    text = style.writer.write(joined, request, style.pre_tokenizer)
    is_broken = style.writer.habits is not None and parse(text).notation == TOKENS
    return text, ["broken"] if is_broken else []


def tool(name):
    return f'{{ " tool " : " call " , " to " : " {name} " }}'


@pytest.mark.parametrize(
    ("train", "typed", "tokens", "text"),
    [
        (CALLS, "Rain in St. Louis?", "rain ( city = St Louis )", "rain(city=St. Louis)"),
        (CALLS, "Rain in Rio de Sol?", "rain ( city = Rio Sol )", "rain(city=Rio de Sol)"),
        (CALLS, "Rain in The Hague?", "rain ( city = Hague )", "rain(city=The Hague)"),
        (CALLS, "Rain in sunny Rome?", "rain ( city = Rome )", "rain(city=Rome)"),
        (CALLS, "Rain in 天津?", "rain ( city = 天 津 )", "rain(city=天津)"),
        (CALLS, "Rain in Rome, Ohio?", "rain ( city = Rome Ohio )", "rain(city=Rome Ohio)"),
        (CALLS, "Rain at home?", "rain ( city = Oslo )", "rain(city=Oslo)"),
        (TOOLS, "Call Happy Moe", tool("happy Moe"), '{"tool": "call", "to": "Happy Moe"}'),
        (TOOLS, 'call Al "Bo" Ek', tool("Al Ek"), r'{"tool": "call", "to": "Al \"Bo\" Ek"}'),
        (TOOLS, "Ring Omar", tool("Omar"), '{"tool": "call", "to": "Omar"}'),
        (LIGHTS, "Living room on.", 'on ( room = " living room " )', 'on(room="living room")'),
        (
            LINKS,
            "Open https://a.org/News",
            'open ( " https://a.org/news " )',
            'open("https://a.org/News")',
        ),
        (QUOTED, "Call O'Neil.", "call ( name = ' O'Neil ' )", r"call(name='O\'Neil')"),
        (
            SQL,
            "Age of Al B O'Neil?",
            "SELECT age FROM t WHERE name = ' Al O'Neil ' ;",
            "SELECT age FROM t WHERE name = 'Al B O''Neil';",
        ),
        (SHELL, "Greet O'Neil.", "echo ' O'Neil '", r"echo 'O'\''Neil'"),
        (CHINESE, "查一下天津的天气", "weather ( city = 津 )", "weather(city=天津)"),
        (COPIES, "Copy z.a to z.b.", "( copy z.a z.b )", "(copy z.a z.b)"),
        (LOWERED, "Rain in St. Louis?", "rain ( st louis )", "rain(st. louis)"),
    ],
)
def test_a_value_is_one_span_of_the_request_where_the_pairs_have_it_so(train, typed, tokens, text):
    assert answer(learned(train), tokens, typed) == (text, [])


@pytest.mark.parametrize(
    ("train", "tokens"), [(TOOLS, tool("Al Ek")), (QUOTED, "call ( name = ' Al Ek ' )")]
)
def test_whatever_stands_within_a_name_parses_back_from_its_string(train, tokens):
    rng, tokenizer = random.Random(0), learned(train)
    for _ in range(100):
        middle = "".join(rng.choices("a'\"\\(),;= \n\t天é😀\u0301", k=rng.randrange(8)))
        text, warnings = answer(tokenizer, tokens, f"call Al {middle} Ek")
        assert [*parse(text).tree.walk()][-1].label == f"Al {middle} Ek" and not warnings


def test_the_tokenizer_alone_escapes_an_apostrophe_and_keeps_the_rules_when_saved(tmp_path):
    learned(SQL).save_pretrained(tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    assert processor_for(tokenizer).text(["name", "=", "'", "O'Neil", "'"]) == "name = 'O''Neil'"
    assert answer(tokenizer, "' St Louis '", "Age of St. Louis?") == ("'St. Louis'", [])


def test_an_output_that_does_not_parse_as_the_targets_do_gets_a_warning():
    tokenizer = learned(TOOLS)
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "decoder_start_token_id": 0}
    model = T5ForConditionalGeneration(T5Config(vocab_size=len(tokenizer), **sizes))
    ids = [0, tokenizer.convert_tokens_to_ids("{"), tokenizer.eos_token_id]
    model.generate = lambda **_: {"sequences": torch.tensor([ids])}
    record = Predictor(model, tokenizer, rescores=False).one("call Bo").to_record()
    assert "not well formed" in record["warning"] and "value" not in record


def test_a_record_has_the_value_of_a_json_output():
    value = {"to": ["Zoë"], "amount": 2.5}
    assert Prediction("", text=json.dumps(value)).to_record()["value"] == value
    assert "value" not in Prediction("", text="call(Bo)").to_record()
