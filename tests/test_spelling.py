"""Text as people write it: splitting it, and spacing the output."""

import pytest
from transformers import AutoTokenizer

from modeling_cgps_aux import CGPSConfig
from modeling_cgps_aux.data.examples import Example, as_examples
from modeling_cgps_aux.data.spelling import TextStyle, as_written, split_like
from modeling_cgps_aux.data.tokenization import build_open_tokenizer, build_tokenizer, id_ranges
from modeling_cgps_aux.models.processing import processor_for
from modeling_cgps_aux.tasks import requests

NAMES = ("Priya", "Omar", "Mary Ann", "Łucja", "Jean-Luc")
# A pair with a place for a name, and the tokens of its sides.
FORMATS = {
    "calls": (
        ("Call {} at 7:30, then wait 3.5 hours.", "call(name={}, at=7:30); wait(3.5, next_to_2);"),
        (
            "call {} at 7:30 , then wait 3.5 hours .",
            "call ( name = {} , at = 7:30 ) ; wait ( 3.5 , next_to_2 ) ;",
        ),
    ),
    "json": (
        ("What's {}'s age? Say -5!", '{{"ask": "{}", "say": [-5, "a, b"]}}'),
        ("what 's {} 's age ? say -5 !", '{{ " ask " : " {} " , " say " : [ -5 , " a , b " ] }}'),
    ),
    "lisp": (
        ("ring {} twice", "(repeat 2 (phone-up {}) (stop))"),
        ("ring {} twice", "( repeat 2 ( phone-up {} ) ( stop ) )"),
    ),
    "sql": (
        (
            "Is Dr. {} in?",
            "SELECT COUNT(*) WHERE a = 'Dr. {}' AND b IN (1, 2) AND c IN (MAX(d), MIN(d), SUM(d))",
        ),
        (
            "is Dr . {} in ?",
            "SELECT COUNT ( * ) WHERE a = ' Dr . {} ' AND b IN ( 1 , 2 ) "
            "AND c IN ( MAX ( d ) , MIN ( d ) , SUM ( d ) )",
        ),
    ),
    "symbols": (("Позвони {}.", "<CALL> {}"), ("позвони {} .", "<CALL> {}")),
    "top": (
        ("Call {}, by phone.", "[IN:CALL [SL:phone {} ] ]"),
        ("call {} , by phone .", "[IN:CALL [SL:phone {} ] ]"),
    ),
    "hindi": (("{} को बुलाओ।", "call({})"), ("{} को बुलाओ ।", "call ( {} )")),
    "french": (
        ("Joue l'album de {}, vite !", "play(album, {})"),
        ("joue l' album de {} , vite !", "play ( album , {} )"),
    ),
    "korean": (("{}에게 전화해.", "call({})"), ("{} 에 게 전 화 해 .", "call ( {} )")),
    "chinese": (("给{}打电话。", "电话({})"), ("给 {} 打 电 话 。", "电 话 ( {} )")),
}


def rows(*pairs):
    return as_examples({"source": source, "target": target} for source, target in pairs)


def reading(style, request):
    return " ".join(style.source(Example(request.split(), [])))


def filled(pair, *names):
    return rows(*([side.format(name) for side in pair] for name in names))


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("build", [build_tokenizer, build_open_tokenizer])
def test_the_saved_tokenizer_splits_and_spaces_as_the_pairs_call_for(kind, build, tmp_path):
    written, split = FORMATS[kind]
    name = "Zoë van Dijk" if build is build_open_tokenizer else "Mary Ann"
    splits, style = as_written({"train": filled(written, *NAMES), "test": filled(written, name)})
    assert splits == {"train": filled(split, *NAMES), "test": filled(split, name)}

    build(splits["train"], style).save_pretrained(tmp_path)
    tokenizer, (row,) = AutoTokenizer.from_pretrained(tmp_path), splits["test"]
    processor, (source, target) = processor_for(tokenizer), (s.format(name) for s in written)
    ids = processor.encode_pair(row.source, row.target, {})
    assert tokenizer(source).input_ids == processor.encode(source) == ids["input_ids"]
    assert tokenizer.batch_decode([[0, *ids["labels"]]], skip_special_tokens=True) == [target]
    assert processor.text(row.target) == target
    assert build is build_tokenizer or TextStyle.of(tokenizer) == style
    assert split_like(tokenizer, [*filled(written, name), row]) == [row, row]


@pytest.mark.parametrize(
    "row",
    [
        Example(["jump", "twice"], ["I_JUMP", "I_JUMP"]),
        Example(["dax", "fep"], ["<RED>", "<RED>", "a+b"]),
        Example(
            ["A", "cake", "was", "eaten", "."],
            [
                "*",
                "cake",
                "(",
                "x",
                "_",
                "1",
                ")",
                ";",
                "eat",
                ".",
                "theme",
                "(",
                "x",
                "_",
                "3",
                ")",
            ],
        ),
        Example(
            ["how", "big", "is", "st.", "louis"],
            ["SELECT", "MAX(", "A.B", ")", "WHERE", "C", "=", '"louis"', ";"],
        ),
        Example(["Go", "on."], ["go(on)"], {"count": [0]}),
    ],
)
def test_tokenized_data_and_data_with_streams_are_left_alone(row):
    assert as_written({"train": [row]}) == ({"train": [row]}, None)


@pytest.mark.parametrize(
    ("text", "split"),
    [
        ("at 7:30, pay 1,000 or 2,3 (.5, -4)", "at 7:30 , pay 1,000 or 2 , 3 ( .5 , -4 )"),
        ("5min, a 3-step plan, 20%, $5, 4:15pm", "5 min , a 3 - step plan , 20 % , $ 5 , 4:15 pm"),
        ("O'Neil's a+b@c.org, 2b@c.org, AT&T.", "O'Neil 's a+b@c.org , 2b@c.org , AT&T ."),
        ("see https://a.org/News/?q=1&r=x/.", "see https://a.org/News/?q=1&r=x/ ."),
        (r"ls --all ./a.sh *.txt C:\b src/ >>c", r"ls --all ./a.sh *.txt C:\b src/ >> c"),
        ("l'album d'Oslo, no...yes", "l' album d' Oslo , no ... yes"),
        ("给Omar打电话 민수에게", "给 Omar 打 电 话 민 수 에 게"),
    ],
)
def test_text_is_split_by_rules_that_need_no_pairs(text, split):
    assert TextStyle().split(text) == split.split()


def test_a_target_is_split_around_what_it_copies_unless_it_has_that_word_anyway():
    train = filled(("Run {}.", "home.run ./{}.sh"), "a", "b") + rows(("start b", "home.run b"))
    splits, _ = as_written({"train": train})
    assert splits["train"][0].target == ["home.run", "./", "a", ".sh"]


@pytest.mark.parametrize(
    ("written", "name"), [("f('O''Neil')", "O'Neil"), ('{"to": "Zo\\u00eb"}', "Zoë")]
)
def test_an_escape_does_not_hide_a_copied_name(written, name):
    splits, _ = as_written({"train": rows((f"Call {name}.", written))})
    assert name in splits["train"][0].target


@pytest.mark.parametrize("usual", "'’")
def test_both_apostrophes_are_read_as_the_one_that_the_pairs_use(usual):
    _, style = as_written({"train": filled((f"Call {{}}{usual}s boss.", "boss({})"), *NAMES)})
    for mark in "'’":
        assert reading(style, f"Call Bo{mark}s boss.") == f"call Bo {usual}s boss ."


def test_a_first_word_keeps_its_capital_if_it_is_a_name():
    train = rows(
        ("Bo, mark it.", "Mark(Bo)"),
        ("Mark it.", "Mark()"),
        ("Will is here.", "here(Will)"),
        ("It will rain.", "rain()"),
    )
    splits, style = as_written({"train": train})
    assert [row.source[0] for row in splits["train"]] == ["Bo", "mark", "Will", "it"]
    assert reading(style, "Rain. Ada is Here.") == "rain . Ada is Here ."


@pytest.mark.parametrize(("case", "name"), [(str.lower, "zoë"), (str, "Zoë")])
def test_names_are_read_in_small_letters_if_the_targets_write_them_so(case, name):
    splits, style = as_written({"train": rows(*((f"Call {n}.", case(f"c({n})")) for n in NAMES))})
    tokenizer = build_open_tokenizer(splits["train"], style)
    assert processor_for(tokenizer).read("Call Zoë.") == ["call", name, "."]
    assert TextStyle.of(tokenizer) == style


@pytest.mark.parametrize(
    ("pair", "read"),
    [
        (("rivers in texas", "river ( texas )"), "rivers in texas , Ohio"),
        (("rivers in texas or Utah", "river ( texas )"), "rivers in Texas , Ohio"),
    ],
)
def test_a_capital_makes_no_new_word_in_tokenized_data_either(pair, read):
    tokenizer = build_open_tokenizer(rows(pair))
    processor, typed = processor_for(tokenizer), "Rivers in Texas , Ohio"
    assert processor.read(typed) == processor.read(typed.split()) == read.split()
    assert tokenizer(typed).input_ids == processor.encode(typed)


@pytest.mark.parametrize(
    ("source", "typed", "read"),
    [
        ("rivers in texas", "Rivers in Texas?", "rivers in texas"),
        ("rivers in texas ?", "rivers in texas?", "rivers in texas ?"),
        ("d.c. rivers", "rivers d.c.", "rivers d.c."),
        ("Rivers in Texas", "Rivers in Texas...", "rivers in Texas"),
        ("Rivers in Texas.", "Rivers in Texas !", "rivers in Texas ."),
        ("Rivers in Texas?", "rivers in São Tomé ", "rivers in São Tomé ?"),
        ("Rivers in Texas.", "Rivers in Ohio.", "rivers in Ohio ."),
    ],
)
def test_a_final_mark_makes_no_new_word(source, typed, read):
    splits, style = as_written({"train": rows((source, "RIVER"))})
    tokenizer = build_open_tokenizer(splits["train"], style)
    processor = processor_for(tokenizer)
    assert processor.read(typed) == read.split()
    assert style or processor.read(typed.split()) == read.split()
    assert tokenizer(typed).input_ids == processor.encode(typed)


def test_a_final_mark_is_read_once_further_pairs_have_it():
    _, style = as_written({"train": rows(("Go on.", "go()"))})
    assert reading(style, "Go?") == "go ."
    assert reading(style.fitted_to(rows(("Go?", "ask()"))), "Go?") == "go ?"


# Targets that do not parse, each with its request. One model learns each group together.
ROWS_OF_TOKENS = {
    "sql": [
        ("How many are called {}?", "SELECT COUNT(*) FROM t WHERE name = '{}' AND n IN (1, 2);"),
        ("Who is like {}?", "SELECT t.a, MAX(b) FROM t WHERE a LIKE '%{}%' OR b>=3 OR c = '';"),
    ],
    "shell": [
        ("Look for {}.", 'grep -rn "{}" src/ | tail -3 >> log.txt && echo "done, at last" $HOME'),
        ("Pack {}.", "tar -czf ./{0}.tar.gz {0} --owner={0} 2>&1"),
        ("Find {} files.", "find . -name '*.{}' -exec rm {{}} +"),
        ("Set it to {}.", "export A={}; [ $B = 1 ]"),
    ],
}


@pytest.mark.parametrize("pairs", ROWS_OF_TOKENS.values(), ids=ROWS_OF_TOKENS)
def test_targets_that_do_not_parse_come_out_as_written_with_new_values(pairs):
    train, test = (
        [row for pair in pairs for row in filled(pair, *values)]
        for values in (("py", "notes", "Omar"), ("Zoë", "md", "7"))
    )
    splits, style = as_written({"train": train, "test": test})
    processor = processor_for(build_open_tokenizer(splits["train"], style))
    for row in splits["test"]:
        assert processor.text(row.target) == row.target_text
        written = style.writer.write(row.target_text, row.source_text, style.pre_tokenizer)
        assert written == row.target_text


@pytest.mark.parametrize("is_split", [True, False])
def test_a_word_level_tokenizer_reads_capitals_and_a_final_mark_as_the_pipeline_does(is_split):
    train = rows(("clap twice", "CLAP CLAP"), ("tap", "TAP"), ("Tap" if is_split else "tap", "TAP"))
    splits, style = as_written({"train": train})
    tokenizer = build_tokenizer(splits["train"], style)
    assert bool(style) == is_split
    processor = processor_for(tokenizer, CGPSConfig(**id_ranges(splits["train"])))
    for typed in ("Clap Twice", "clap twice.", "Clap  twice!"):
        ids = tokenizer(typed).input_ids
        assert ids == processor.encode(typed) == tokenizer("clap twice").input_ids
    assert tokenizer.unk_token_id not in tokenizer(text_target="CLAP TAP").input_ids


def test_generated_requests_hold_out_names_numbers_and_clauses():
    splits, style = as_written(requests.load())
    processor = processor_for(build_open_tokenizer(splits["train"], style))
    assert all(processor.text(row.target) == row.target_text for row in splits["test"])
    assert [max(row.target.count(";") for row in splits[s]) for s in ("train", "test")] == [1, 3]
    values = {
        split: {
            word
            for row in splits[split]
            for word in row.source
            if word[0].isdigit() or word[0].isupper()
        }
        for split in ("train", "test")
    }
    assert values["train"] & values["test"] <= {"City"}
