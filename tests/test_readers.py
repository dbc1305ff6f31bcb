import gzip
import json
import random
import re
from datetime import date

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import ClassLabel, Dataset
from file_forms import (
    CSV,
    EXAMPLES,
    FORMS,
    HEADER,
    LEXICON,
    PAIRS,
    RECORDS,
    calling,
    chat,
    json_lines,
    lines,
    parquet,
    strict,
    tool_call,
    workbook,
    zipped,
)
from support import commands_in

from modeling_cgps_aux import Example, InputError
from modeling_cgps_aux.data.examples import fingerprint, request_key
from modeling_cgps_aux.data.files import (
    note_conflicts,
    read_cases,
    read_commands,
    read_pairs,
    write_pairs,
)
from modeling_cgps_aux.data.tables import Columns
from modeling_cgps_aux.tasks.own_data import find_file, row_examples


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def targets_in(path):
    return [row.target_text for row in read_pairs(path)]


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_examples(name, saved):
    path = saved(name, FORMS[name])
    assert read_pairs(path) == EXAMPLES
    if name != "bare.txt":  # to predict, that is one command a line
        assert commands_in(path) == [example.source for example in EXAMPLES]


def test_parquet_plain_gzipped_and_damaged(saved, tmp_path):
    rows = [example.to_row() | {"aux_n": None} for example in EXAMPLES]
    rows[0]["aux_n"] = [1, 0]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    data = (tmp_path / "a.parquet").read_bytes()
    expected = [Example(["jump", "twice"], ["J", "J"], {"n": [1, 0]}), *EXAMPLES[1:]]
    assert (
        read_pairs(saved("a", data)) == read_pairs(saved("a.gz", gzip.compress(data))) == expected
    )
    with pytest.raises(InputError, match="is damaged"):
        read_pairs(saved("cut.parquet", data[:-20]))


def test_numbers_keep_their_spelling_and_punctuation_is_text(saved):
    path = saved("a.jsonl", '{"input": [1.50, 2], "output": 3}')
    assert read_pairs(path) == [Example(["1.50", "2"], ["3"])]
    path = saved("a.tsv", 'say " a , b\t[ a ; b ]\n" c\t( c , d )\n')
    assert [row.source + row.target for row in read_pairs(path)] == [
        ["say", '"', "a", ",", "b", "[", "a", ";", "b", "]"],
        ['"', "c", "(", "c", ",", "d", ")"],
    ]
    path = saved("b.tsv", 'in\t" x "\nb\t[1, 20]\n')
    assert [row.target for row in read_pairs(path, Columns("1", "2"))] == [
        ['"', "x", '"'],
        ["[1,", "20]"],
    ]
    assert commands_in(saved("a.txt", "a , b\ninput\n")) == [["a", ",", "b"], ["input"]]


def test_flags_name_columns_or_give_their_positions(saved):
    path = saved("a.csv", lines("1,{1},{0}", "id,Meaning,The Sentence"))
    assert read_pairs(path, Columns("the sentence", "meaning")) == EXAMPLES
    assert commands_in(path, "The Sentence")[0] == ["jump", "twice"]
    assert read_pairs(saved("b.csv", lines("x,{1},{0}")), Columns("3", "2")) == EXAMPLES


def test_a_case_is_kept(saved, tmp_path):
    path = saved("a.csv", "source,target,Case,kind\na,A,one word,x\nb,B,,y\n")
    examples = read_pairs(path)
    assert [row.case for row in examples] == ["one word", None]
    assert [row.case for row in read_pairs(path, Columns(case="kind"))] == ["x", "y"]
    assert [row.case for row in read_pairs(path, Columns("target", "4"))] == ["one word", None]
    with pytest.raises(InputError, match=r"no column 'sort'.*--case_column"):
        read_pairs(path, Columns(case="sort"))
    write_pairs(tmp_path / "b.tsv", examples)
    assert read_pairs(tmp_path / "b.tsv") == examples


def test_a_benchmarks_cases_are_part_of_its_hash(saved):
    examples = read_cases(saved("gen.tsv", "A cat ran .\trun ( x )\tactive\n"))
    expected = Example(["A", "cat", "ran", "."], ["run", "(", "x", ")"], case="active")
    assert fingerprint(examples) == fingerprint([expected])


def test_streams_come_from_aux_columns_on_some_rows(saved):
    text = 'source,target,AUX_Tag,Aux N\na,A B,B-x 007,"[1, 0]"\nb,B,,\nc,C,,-1\n'
    assert [list(row.aux.items()) for row in read_pairs(saved("a.csv", text))] == [
        [("tag", ["B-x", "007"]), ("n", [1, 0])],
        [],
        [("n", [-1])],
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CSV + "a,b,c\n", "line 6: 3 cells, where 2"),
        ("a.csv", CSV + "walk\n", "line 6: The target is empty"),
        ("a.csv", CSV + ",W\n", "line 6: The command is empty"),
        ("a.csv", CSV + '"walk,W\nrun,R\n', "line 6: not valid CSV"),
        ("a.csv", "source,target,aux_n\n\na,A A,1\n", "line 3: Stream 'n' has 1 values"),
        ("a.csv", "source,target\n", "holds no pairs"),
        ("a.csv", "source,Source,target\na,b,c\n", "line 1: two columns are named 'source'"),
        ("a.csv", "source,input,target\na,b,c\n", "'source', 'input'.*--source_column"),
        ("a.csv", "source,meaning\na,b\n", "'meaning'.*--target_column"),
        ("a.csv", "phrase,meaning\na,A\na a,A A\nb a,B A\n", "line 1: 'phrase'.*header or a pair"),
        ("a.csv", "up,down\nleft,right\nin,out\nhot,cold\n", "line 3: this looks like a header"),
        ("a.tsv", "a\tA\nb\tB\na\ttwice\tA A\n", "line 3: 3 cells"),
        ("a.csv", "0,a,A\n1,a,A\n2,b,B\n3,b,B\n", "may number the rows"),
        ("a.txt", "a,b;c\nd,e;f\n", "both ',' and ';'"),
        ("a.txt", "jump twice\nwalk\n", "line 1: expected a command and its target"),
        ("a.tsv", "a\t" + "A " * 3000, "line 1: The target has 3,000 words; the limit is 2,048"),
        ("a.jsonl", '{"source": "a", "target": "A"}\n{"source": "b"\n', "line 2: not valid JSON"),
        ("a.jsonl", '{"source": "a", "target": "A"}\n["b", "B"]\n', "line 2: expected named"),
        ("a.jsonl", '{"source": "a", "target": true}', "line 1: the target holds True"),
        ("a.jsonl", '{"source": "a", "target": ["A", ""]}', "line 1: the target has an empty"),
        ("a.jsonl", '{"source": "\\ud800", "target": "A"}', "line 1: the command holds half"),
        ("a.json", json.dumps({"train": RECORDS, "test": RECORDS}), "several lists"),
        ("a.json", "[" * 100_000, "nest too deep"),
        ("a.xlsx", b"PK\x03\x04\0\0", "is damaged"),
        ("a.xls", b"\xd0\xcf\x11\xe0\0", "Save it as .xlsx"),
        ("a.xlsx", workbook(a=[HEADER, *PAIRS], b=[HEADER, *PAIRS]), "sheets 'a', 'b'.*#a"),
        ("a.xlsx", workbook(a=[HEADER, ["a", date(2026, 1, 2)]]), "row 2: .*type it in as text"),
        ("a.xlsx", workbook(a=[HEADER, ["=A1", "=A2"]]), "row 2: the command is a formula"),
        ("a.xlsx", workbook(a=[HEADER, ["a", "#NAME?"]]), "row 2: the target is the error"),
        ("a.zip", zipped({"a.csv": CSV, "b.csv": CSV}), "files 'a.csv', 'b.csv'"),
        ("a.csv", LEXICON + "in,out\n" + LEXICON * 9, "line 6: this looks like a header"),
        ("a.csv", LEXICON + "input,output\n" + LEXICON * 9, "line 6: this looks like a header"),
        ("a.csv", "up,down\nin,out\n" + LEXICON, "line 2: this looks like a header"),
        ("a.csv", "foo,bar\n" + LEXICON, "may be a header or a pair"),
        ("a.csv", "latin,german\ncanis,hund\nfeles,katze\n", "may be a header or a pair"),
        ("a.json", json.dumps([["question", "sql"], *PAIRS]), "may be a header or a pair"),
        ("a.tsv", "ex7\ta\tA\nex2\tb\tB\n", "Which columns hold the pair"),
        ("a.tsv", "Row 1\ta\tA\nRow 2\tb\tB\n", "Which columns hold the pair"),
        ("a.csv", lines("train,{},{}"), "Which columns hold the pair"),
        ("a.json", '[[9, "a", "A"], [4, "b", "B"]]', "Which columns hold the pair"),
        ("a.json", json.dumps([HEADER, ["a", "A", "B"]]), "item 2: 3 cells, where 2"),
        ("a.jsonl", '{"source": "a", "target": "A", "target": "B"}', "target is given twice"),
        ("a.jsonl", json.dumps({"messages": chat("a", "A") * 2}), "one of several turns"),
        ("a.jsonl", json.dumps({"messages": chat("a", "A")[::-1]}), "comes before the command"),
        ("a.jsonl", '{"user": "ann", "model": "large"}', "plainly the target"),
        ("a.xlsx", workbook(a=[HEADER, ["a", 10**20]]), "row 2: .*type it in as text"),
        ("a.jsonl", '{"t": {"en": "a", "fr": "A"}}', "'t.en', 't.fr'.*--source_column"),
        ("a.csv", CSV.encode() + b"caf\xe9,C\n", "line 6: this is not UTF-8"),
        ("a.txt", "IN: a" + " " * 100_000 + "b", "line 1: The target is empty"),
        ("a.csv", "", "holds no pairs"),
        ("a.jsonl", '{"input": {"text": "a"}, "output": "A"}', "is the JSON.*--source_column"),
        ("a.jsonl", '{"input": "a", "output": {"x": 1, "x": 2}}', "a field that is given twice"),
        ("a.jsonl", json.dumps(calling(tool_call("f", "{oops"))), "tool call's arguments"),
        ("a.csv", "source,target,tokens_of_target\na,f(x),g ( x )", "line 2: Its tokens are not"),
        ("a.xlsx", strict(workbook(a=[HEADER, *PAIRS])), "Strict Open XML.*Save it as"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_broken_or_ambiguous_is_named(name, content, message, saved):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_pairs(saved(name, content))


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "tsv"])
def test_written_pairs_read_back_the_same_and_hold_no_formula(suffix, tmp_path):
    rng, words = random.Random(0), ["=1+1", "a,b", '"', "['x']", "[", "007", "NA", "é", "-", ";"]
    examples = []
    for row in range(200):
        target = rng.choices([*words, "two words"], k=rng.randint(1, 3))
        aux = {"tag": rng.choices([*words, 3, -1], k=len(target))} if row % 3 else {}
        examples.append(Example(rng.choices(words, k=rng.randint(1, 3)), target, aux))
    write_pairs(path := tmp_path / f"pairs.{suffix}", examples)
    assert read_pairs(path) == examples
    assert not any(line.startswith(("=", "-", '"=')) for line in path.read_text().splitlines())


@pytest.mark.parametrize(
    "name", ["quoted.csv", "pandas.csv", "bare.tsv", "lists.jsonl", "array.json"]
)
def test_damage_raises_only_our_own_errors(name, saved):
    rng, refused = random.Random(0), 0
    for _ in range(100):
        text = list(FORMS[name])
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(text))
            text[at : at + rng.randint(0, 9)] = rng.choice([*"\"',;\t\n[]{}\\: 0", ""])
        try:
            read_pairs(saved(name, "".join(text)))
        except InputError:
            refused += 1
    assert 0 < refused < 100


@pytest.mark.parametrize("target", ["[1, 2, 3]", "[]", "['a', 'b']", '["a", "b"]', '["a b"]'])
def test_a_target_in_brackets_is_text(target, saved, tmp_path):
    expected = [Example(["count"], target.split())]
    assert read_pairs(saved("a.tsv", f"input\toutput\ncount\t{target}\n")) == expected
    assert (
        read_pairs(saved("a.json", json.dumps({"source": "count", "target": target}))) == expected
    )
    write_pairs(tmp_path / "b.csv", expected)
    assert read_pairs(tmp_path / "b.csv") == expected


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("invisible.csv", "line 5: the command holds the invisible U+200B"),
        ("pandas.csv", "['jump', 'twice'] as tokens"),
        ("title.csv", "skipped 2 line(s) above the header: 'My pairs'"),
        ("book.xlsx", "not 'notes'"),
        ("lone-quotes.tsv", "are taken for Excel's"),
    ],
)
def test_what_is_left_out_is_said(name, note, saved, caplog):
    read_pairs(saved(name, FORMS.get(name, 'a\tA\na a\t"A, B"\n')))
    assert note in caplog.text


@pytest.mark.parametrize(
    ("cells", "targets"),
    [
        (['"hello"', '"hi there"'], ['"hello"', '"hi there"']),
        (['"a, b"', "f(a, b)"], ['"a, b"', "f(a, b)"]),
        (['"a, b"', '"say ""hi"""'], ["a, b", 'say "hi"']),  # as Excel saves them
        (['"""hello"""', '"a" + "b"'], ['"hello"', '"a" + "b"']),
    ],
)
def test_a_tsv_keeps_the_quotes_that_no_program_would_add(cells, targets, saved):
    path = saved("a.tsv", "input\toutput\n" + "".join(f"greet\t{cell}\n" for cell in cells))
    assert targets_in(path) == targets


def test_a_pair_of_signs_is_no_rule(saved):
    assert len(read_pairs(saved("a.csv", "input,output\n---,+++\nb,B\n"))) == 2


def test_joiners_stay_in_the_scripts_that_spell_with_them(saved):
    word = "\u0645\u06cc\u200c\u0631\u0648\u0645"
    assert read_pairs(saved("a.tsv", f"{word} go\u200d\tGO")) == [Example([word, "go"], ["GO"])]


def test_nested_columns_sheets_and_members_are_named(saved):
    path = saved("a.jsonl", json_lines(lambda en, act: {"translation": {"en": en, "act": act}}))
    assert read_pairs(path, Columns("translation.en", "translation.act")) == EXAMPLES
    path = saved("a.xlsx", workbook(train=[HEADER, *PAIRS], test=[HEADER, [12, True], [0.5, 3.0]]))
    assert read_pairs(find_file("a.xlsx#train", path.parent)) == EXAMPLES
    assert [row.pair for row in read_pairs(path.with_name("a.xlsx#test"))] == [
        (("12",), ("TRUE",)),
        (("0.5",), ("3",)),
    ]
    path = saved("a.zip", zipped({"d/train.csv": CSV, "d/test.csv": "a,A"}))
    assert read_pairs(path.with_name("a.zip#train.csv")) == EXAMPLES


@pytest.mark.parametrize(
    "names", ["a.src a.tgt", "SRC-a.txt TGT-a.txt", "a.in.gz a.out.gz", "a.en a.fr"]
)
def test_parallel_files(names, saved):
    source, target = names.split()
    path = saved(source, lines("{0}\n").replace("\n", "\r\n").encode("utf-16"))
    other = saved(target, gzip.compress(lines("{1}\n").encode()))
    both = path.parent / f"{source},{other}"
    assert read_pairs(both) == EXAMPLES
    if source != "a.en":
        assert read_pairs(path) == EXAMPLES
        assert commands_in(path) == [example.source for example in EXAMPLES]
    saved(target, lines("{1}"))
    with pytest.raises(InputError, match=r"has 7 lines, and .* has 4"):
        read_pairs(both)


@pytest.mark.parametrize("command", ["a\tb", "in , out", '["a"] b'])
def test_a_parallel_file_is_not_taken_for_a_table(command, saved):
    path, _ = saved("a.src", f"{command}\n" * 2), saved("a.tgt", "A\nB\n")
    assert read_pairs(path) == [Example(command.split(), [target]) for target in "AB"]
    assert commands_in(path) == [command.split()] * 2


def test_parallel_files_with_a_header_raise_a_question(saved):
    saved("a.tgt", lines("{1}", "Target"))
    with pytest.raises(InputError, match="line 1: 'Source' and 'Target' may be a header"):
        read_pairs(saved("a.src", lines("{0}", "Source")))


@pytest.mark.parametrize("line", ["{}", "IN: {} OUT: A", "{}\tA", '{{"input": "{}"}}'])
def test_each_line_of_commands_keeps_its_place(line, saved):
    path = saved("a.txt", f"\n{line.format('a')}\n \n{line.format('b')}\n\n")
    found = [None, ["a"], None, ["b"], None]
    assert list(read_commands(path).items()) == [(f"line {n}", c) for n, c in enumerate(found, 1)]


def test_tables_from_python():
    tokenised = pa.Table.from_pylist([example.to_row() for example in EXAMPLES])
    for table in (
        pd.DataFrame(RECORDS).assign(aux_n=None),
        pd.DataFrame(PAIRS),
        tokenised,
        tokenised.to_pandas(),
    ):
        assert row_examples("rows", table, Columns()) == EXAMPLES
    with pytest.raises(InputError, match="row 2: The target is empty"):
        row_examples("rows", pd.DataFrame({"in": ["a", "b"], "out": ["A", None]}), Columns())


def test_sums_are_not_taken_for_ids_nor_a_rare_word_in_json_for_a_header(saved):
    sums = "".join(f"{n} + 1,{n + 1},easy\n" for n in (1, 2, 3, 1))
    assert read_pairs(saved("a.csv", sums))[0] == Example(["1", "+", "1"], ["2"])
    rows = [["dax", "RED"], ["wif", "G"], ["wif fep", "G G"], ["lug", "B"], ["lug fep", "B B"]]
    assert len(read_pairs(saved("a.json", json.dumps(rows)))) == 5


@pytest.mark.parametrize(
    "other",
    ["don't call  RENÉ!", "Don’t call René", "Don't call Rene\u0301 .", " Don\u02bct call René？"],
)
def test_requests_that_models_read_alike_have_one_key(other):
    assert request_key(other) == request_key("Don't call René.")


def test_requests_that_differ_keep_their_keys_apart():
    assert request_key("查 天气。") == request_key("查天气")
    assert request_key("Wait 5min") == request_key("wait 5 min")
    texts = ["add 1 2", "add 12", "add 1.2", "add -12", "call Rene", "call René", "?", "!"]
    assert len(set(map(request_key, texts))) == len(texts)


WRITTEN = [
    'say("a  b")',
    '"hello"',
    '["Lena", "x y"]',
    '{\n\t"a": "C:\\\\x  y"\n}',
    "if x:\n\tgo",
    "=SUM(A1,B1)",
    "'=1",
    "'-' + x",
    "-5",
    '" padded "',
]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "tsv"])
@pytest.mark.parametrize("targets", [WRITTEN, WRITTEN[:3] + WRITTEN[5:], ["a\tb"] * 3])
def test_text_stays_as_it_was_written(suffix, targets, tmp_path):
    rows = [{"input": f'Say  "{n}  x"', "output": target} for n, target in enumerate(targets)]
    examples = row_examples("rows", rows, Columns())
    write_pairs(path := tmp_path / f"a.{suffix}", examples)
    for found in (examples, read_pairs(path), row_examples("rows", examples, Columns())):
        assert [{"input": e.source_text, "output": e.target_text} for e in found] == rows


def test_a_target_may_be_an_object_or_a_list_of_them(saved):
    targets = [
        '{"name": "pay", "arguments": {"user": "Zoë  B", "sum": 1.50, "id": "007", "now": true}}',
        '[{"from": "a", "value": 2}, {"A": null, "a": {}}]',
        '["x y", 1]',
        "[]",
    ]
    rows = [f'{{"prompt": "a", "completion": {target}}}' for target in targets]
    assert targets_in(saved("a.jsonl", "\n".join(rows))) == targets
    assert targets_in(saved("a.json", f"[{','.join(rows)}]")) == targets
    columns = f'{{"input": ["a", "b"], "output": [{targets[0]}, {targets[1]}]}}'
    assert targets_in(saved("b.json", columns)) == targets[:2]
    assert Example.from_row({"source": "a", "target": {"n": [1]}}).target_text == '{"n": [1]}'


def test_arrow_adds_no_nulls_to_an_object_and_a_class_has_its_name(saved):
    rows = [{"input": "a", "output": {"x": 1}}, {"input": "b", "output": {"y": "z"}}]
    assert targets_in(saved("a.parquet", parquet(rows))) == ['{"x": 1}', '{"y": "z"}']
    numbers = Dataset.from_dict({"input": ["a", "b"], "output": [1, 0]})
    classes = numbers.cast_column("output", ClassLabel(names=["OFF", "ON"]))
    assert [row.target for row in row_examples("rows", classes, Columns())] == [["ON"], ["OFF"]]
    classes.to_parquet(path := saved("classes.parquet", b""))
    assert targets_in(path) == ["ON", "OFF"]
    pd.DataFrame(RECORDS).astype("category").to_parquet(path)
    assert read_pairs(path) == EXAMPLES


DIAL = '{"name": "dial", "arguments": {"who": "Mei", "after": 0.50}}'
DIALLING = tool_call("dial", '{"who":"Mei","after":0.50}')
RESULT = [{"role": "tool", "content": "ok"}, {"role": "assistant", "content": "Done."}]


@pytest.mark.parametrize(
    ("record", "target"),
    [
        (calling(DIALLING), f"[{DIAL}]"),
        (calling(DIALLING, content="On it."), f"[{DIAL}]"),
        (calling(DIALLING, DIALLING, content=None), f"[{DIAL}, {DIAL}]"),
        (calling(DIALLING)["messages"] + RESULT, f"[{DIAL}]"),
        (calling(tool_call("go", {"n": 1})), '[{"name": "go", "arguments": {"n": 1}}]'),
        (calling(tool_call("stop", "")), '[{"name": "stop", "arguments": {}}]'),
        (calling(content="I cannot."), "I cannot."),
        ({"prompt": "Call Mei.", "tool_calls": [DIALLING]}, f"[{DIAL}]"),
    ],
)
def test_a_chats_tool_calls_are_its_target(record, target, saved):
    assert targets_in(saved("a.jsonl", json.dumps(record))) == [target]


def test_a_request_with_two_programs_is_pointed_out_with_both_lines(saved, caplog):
    rows = ["Go.\tf(a, b)", "go\tf( a,b )", "Stop\tg(a, b)", "wait\th()", "stop!\tg(b, a)"]
    examples = read_pairs(saved("a.tsv", "\n".join(["input\toutput", *rows])))
    note_conflicts(examples, unordered=True)
    assert not caplog.text
    note_conflicts(examples)
    assert "1 request" in caplog.text
    assert re.search(r"'Stop' has g\(a, b\) .*line 4.* g\(b, a\) .*line 6", caplog.text)
