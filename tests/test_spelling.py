"""Text as people write it: splitting it, and spacing the output."""

import pytest
from transformers import AutoTokenizer

from modeling_cgps_aux.data.examples import Example, as_examples
from modeling_cgps_aux.data.spelling import TextStyle, as_written, split_like
from modeling_cgps_aux.data.tokenization import build_open_tokenizer, build_tokenizer
from modeling_cgps_aux.models.processing import processor_for
from modeling_cgps_aux.tasks import requests

NAMES = ("Priya", "Omar", "Mary Ann", "O'Neil", "Jean-Luc")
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
            "is Dr. {} in ?",
            "SELECT COUNT ( * ) WHERE a = ' Dr. {} ' AND b IN ( 1 , 2 ) "
            "AND c IN ( MAX ( d ) , MIN ( d ) , SUM ( d ) )",
        ),
    ),
    "symbols": (("Позвони {}.", "<CALL> {}"), ("позвони {} .", "<CALL> {}")),
    "hindi": (("{} को बुलाओ।", "call({})"), ("{} को बुलाओ ।", "call ( {} )")),
    "french": (
        ("Joue l'album de {}, vite !", "play(album, {})"),
        ("joue l' album de {} , vite !", "play ( album , {} )"),
    ),
    "korean": (("{}에게 전화해.", "call({})"), ("{} 에게 전화해 .", "call ( {} )")),
    "chinese": (("给{}打电话。", "电话({})"), ("给 {} 打 电 话 。", "电 话 ( {} )")),
}


def rows(*pairs):
    return as_examples({"source": source, "target": target} for source, target in pairs)


def filled(pair, *names):
    return rows(*([side.format(name) for side in pair] for name in names))


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("build", [build_tokenizer, build_open_tokenizer])
def test_the_saved_tokenizer_splits_and_spaces_as_the_pairs_call_for(kind, build, tmp_path):
    written, split = FORMATS[kind]
    name = "Zoë van D'Arc" if build is build_open_tokenizer else "Mary Ann"
    splits, style = as_written({"train": filled(written, *NAMES), "test": filled(written, name)})
    assert splits == {"train": filled(split, *NAMES), "test": filled(split, name)}

    build(splits["train"], style).save_pretrained(tmp_path)
    tokenizer, (row,) = AutoTokenizer.from_pretrained(tmp_path), splits["test"]
    processor, (source, target) = processor_for(tokenizer), (s.format(name) for s in written)
    ids = processor.encode_pair(row.source, row.target, {})
    assert tokenizer(source).input_ids == processor.encode(source) == ids["input_ids"]
    assert tokenizer.batch_decode([[0, *ids["labels"]]], skip_special_tokens=True) == [target]
    assert processor.text(row.target) == target
    assert TextStyle.of(tokenizer) == style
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


def test_marks_within_words_are_split_where_the_pairs_take_them_apart():
    pair = ("Wait {0}min for a {0}-step plan, pay 1,00{0}.", "wait:{0} steps:{0} pay:1,00{0}")
    splits, _ = as_written({"train": filled(pair, *"3456")})
    assert " ".join(splits["train"][0].source) == "wait 3 min for a 3 - step plan , pay 1,003 ."
    assert " ".join(splits["train"][0].target) == "wait : 3 steps : 3 pay : 1,003"


@pytest.mark.parametrize(
    ("target", "split"), [("add({0}, 7)", "1,000 2 , 3"), ("add({0},7)", "1 , 000 2 , 3")]
)
def test_thousands_stay_whole_unless_such_a_comma_parts_two_numbers(target, split):
    _, style = as_written({"train": filled(("Add {0} to 7.", target), *"345")})
    assert style.split("1,000 2,3") == split.split()


def test_a_prefix_is_split_from_a_name_where_the_targets_leave_it_out():
    _, style = as_written({"train": filled(("התקשר ל{}", "call({})"), "דני", "שרה", "משה")})
    assert style.source(["התקשר", "לתמר"]) == ["התקשר", "ל", "תמר"]
    _, style = as_written({"train": filled(("Ruf {}s Mutter an.", "mutter({})"), *NAMES)})
    assert style.split("Lucas") == ["Lucas"]


def test_a_first_word_keeps_its_capital_if_it_is_a_name():
    train = rows(
        ("Bo, mark it.", "Mark(Bo)"),
        ("Mark it.", "Mark()"),
        ("Will is here.", "here(Will)"),
        ("It will rain.", "rain()"),
    )
    splits, style = as_written({"train": train})
    assert [row.source[0] for row in splits["train"]] == ["Bo", "mark", "Will", "it"]
    assert style.source(["Rain.", "Ada", "is", "Here."]) == ["rain", ".", "Ada", "is", "Here", "."]


@pytest.mark.parametrize(("case", "read"), [(str.lower, "zoë"), (str, "Zoë")])
def test_names_are_read_in_small_letters_if_the_targets_write_them_so(case, read):
    splits, style = as_written({"train": rows(*((f"Call {n}.", case(f"c({n})")) for n in NAMES))})
    tokenizer = build_open_tokenizer(splits["train"], style)
    assert processor_for(tokenizer).read("Call Zoë.") == ["call", read, "."]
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
        ("iki ırmak", "İki. Irmak", "iki. ırmak"),  # noqa: RUF001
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
    assert style.source(["Go?"]) == ["go", "."]
    assert style.fitted_to(rows(("Go?", "ask()"))).source(["Go?"]) == ["go", "?"]


@pytest.mark.parametrize(
    ("pair", "values", "split"),
    [
        (("Sum {0} to 1{0}.", "SUM(A{0}:A1{0})"), "3 4 5 6", "SUM ( A 6 : A 16 )"),
        (("Run {}, now.", "sh ./{}"), "a.sh b_c d.py", "sh . / d.py"),
    ],
)
def test_what_a_target_copies_is_split_from_what_it_is_written_onto(pair, values, split):
    splits, _ = as_written({"train": filled(pair, *values.split())})
    assert [token for token in splits["train"][-1].target if token not in "␣⁀"] == split.split()


def test_two_targets_get_the_same_tokens_only_if_they_mean_the_same():
    train = filled(("Say {}.", 'say("{}, hi", a - b)'), *NAMES)
    splits, style = as_written({"train": train})
    processor = processor_for(build_open_tokenizer(splits["train"], style))
    usual = style.target(['say("Bo,', 'hi",', "a", "-", "b)"])
    assert style.target(["say(", '"Bo,', 'hi",a', "-", "b", ")"]) == usual
    for text in ('say("Bo,hi", a - b)', 'say(" Bo, hi", a - b)', 'say("Bo, hi", a -b)'):
        assert (tokens := style.target(text.split())) != usual
        assert processor.text(tokens) == text


def test_generated_requests_hold_out_names_numbers_and_clauses():
    splits, style = as_written(requests.load())
    processor = processor_for(build_open_tokenizer(splits["train"], style))
    assert all(processor.text(row.target) == row.target.written for row in splits["test"])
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
