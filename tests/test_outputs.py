"""Files of any system's outputs give their true score, or are refused."""

import json

import pytest

from modeling_cgps_aux import Example, InputError, evaluate_predictions
from modeling_cgps_aux.evaluation.breakdown import System
from modeling_cgps_aux.evaluation.outputs import OutputReader

REQUESTS = ["Ring Ada.", "Ring Bo.", "Dim the hall."]
TARGETS = ["ring(Ada)", "ring(Bo)", "dim(hall)"]
OUTPUTS = ["ring( Ada )", "ring(Cy)", "dim(hall)"]  # the second is wrong
OBJECTS = [{"tool": "ring", "who": name, "tries": 2} for name in ("Ada", "Bo", "Cy")]


def table(delimiter=",", step=1, **columns):
    rows = list(zip(*columns.values(), strict=True))[::step]
    return "\n".join(delimiter.join(map(str, row)) for row in [columns, *rows])


def jsonl(values):
    return "\n".join(map(json.dumps, values))


def records(**columns):
    rows = zip(*columns.values(), strict=True)
    return jsonl(dict(zip(columns, row, strict=True)) for row in rows)


@pytest.fixture
def verdicts(tmp_path):
    def read(name, text, targets=TARGETS, chosen=None):
        (tmp_path / name).write_text(text)
        pairs = zip(REQUESTS, targets, strict=True)
        test = [Example.from_row({"source": source, "target": gold}) for source, gold in pairs]
        reader = OutputReader(test, others={"key": ["a", "b", "c"]}, chosen=chosen)
        return System.judged(name, reader.read_file(tmp_path / name), test, False).right.tolist()

    return read


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.txt", "\r\n".join([*OUTPUTS, "", ""])),
        ("p.txt", "\n".join([OUTPUTS[0], "", OUTPUTS[2]])),
        ("p.txt", table("\t", input=REQUESTS, pred=OUTPUTS)),
        ("p.txt", table(prediction=OUTPUTS)),
        ("p.csv", table(Prediction=[OUTPUTS[0], "", OUTPUTS[2]])),
        ("p.csv", table(prediction=[OUTPUTS[0], "", OUTPUTS[2]], confidence=[1, "", 1])),
        ("p.csv", table(";", prediction=OUTPUTS, confidence=["0,5", "50%", "n/a"])),
        ("p.csv", table(**{"": range(3)}, prediction=OUTPUTS, error=[False] * 3)),
        ("p.csv", table(input=REQUESTS, output=TARGETS, prediction=OUTPUTS)),
        ("p.csv", table(key="abc", input=REQUESTS, output=OUTPUTS)),
        ("p.csv", table(step=-1, frage=map(str.lower, REQUESTS), prediction=OUTPUTS)),
        ("p.csv", table(prompt=[f"Parse: {r} Answer:" for r in REQUESTS], response=OUTPUTS)),
        ("p.csv", table(**{"": range(3)}, prediction=OUTPUTS)),
        ("p.csv", table(input=[f"\x1b[1m{r}\x1b[0m" for r in REQUESTS], prediction=OUTPUTS)),
        ("p.json", json.dumps(OUTPUTS)),
        ("p.jsonl", json.dumps([{"prediction": text} for text in OUTPUTS], indent=1)),
        (
            "p.jsonl",
            records(source=REQUESTS, prediction=[["x"]] * 3, text=OUTPUTS, truncated="000"),
        ),
        ("p.json", json.dumps({"prediction": OUTPUTS})),
        ("p.jsonl", jsonl(OUTPUTS)),
        ("p.jsonl", jsonl([{"generated_text": text}] for text in OUTPUTS)),
        ("p.json", json.dumps([[{"generated_text": text}] for text in OUTPUTS])),
        ("p.jsonl", jsonl(map(str.split, OUTPUTS))),
        ("p.jsonl", jsonl(zip(REQUESTS, OUTPUTS, strict=True))),
        ("p.jsonl", records(text=REQUESTS, prediction=map(str.split, OUTPUTS))),
        ("p.out", records(prediction=[[text[0], "⁀", text[1:]] for text in OUTPUTS], text=OUTPUTS)),
    ],
)
def test_each_form_gives_the_same_verdicts(name, text, verdicts):
    assert verdicts(name, text) == [True, False, True]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (table(input=REQUESTS, output=TARGETS, response=OUTPUTS), "no column is plainly"),
        (table(input=REQUESTS, output=TARGETS), "may be a copy of the targets"),
        (table(input=REQUESTS, label=TARGETS), "may be a copy of the targets"),
        (table(input=REQUESTS, reference=OUTPUTS), "may be a copy of the targets"),
        (table(prompt=REQUESTS, completion=TARGETS), "may be a copy of the targets"),
        (table(step=-1, **{"": range(3)}, prediction=OUTPUTS), "shows that the rows"),
        (table(step=-1, id=range(1, 4), prediction=OUTPUTS), "'id' shows that the rows"),
        (table(prediction=OUTPUTS, text=TARGETS), "could both be"),
        (table(prediction=OUTPUTS, pred=TARGETS), "could both be"),
        (table(question=["a", "b", "c"], prediction=OUTPUTS), "line 2: 'a' .* is no request"),
        (table(frage=[*REQUESTS[:2], "Hi."], prediction=OUTPUTS), "line 4: 'Hi.'"),
        (table(input=[REQUESTS[0]] * 3, prediction=OUTPUTS), "too often"),
        (table(step=-1, gold=TARGETS, prediction=OUTPUTS), "'gold' shows that the rows"),
        (table(step=-1, key="abc", prediction=OUTPUTS), "'key' shows that the rows"),
        (table(prediction=OUTPUTS, confidence=[-3.2] * 3), "line 2.* not from 0 to 1"),
        (table(prediction=OUTPUTS[:2]), "2 predictions, and the test has 3"),
    ],
)
def test_what_could_give_a_false_score_is_refused(text, reason, verdicts):
    with pytest.raises(InputError, match=reason):
        verdicts("p.csv", text)


def test_a_list_of_the_best_few_outputs_is_refused_and_not_scored_as_tokens(verdicts):
    with pytest.raises(InputError, match="Give only the best one"):
        verdicts("p.jsonl", records(prediction=[["f(a)", "g(b)"]] * 3))


def test_the_column_that_is_named_is_read_and_said(verdicts, caplog):
    caplog.set_level("INFO", "modeling_cgps_aux")
    text = records(prediction=map(str.split, OUTPUTS), text=TARGETS)
    assert verdicts("p.jsonl", text, chosen="prediction") == [True, False, True]
    assert "scoring the column 'prediction'" in caplog.text


@pytest.mark.parametrize("name", ["p.txt", "p.jsonl", "p.json", "records.jsonl"])
def test_json_outputs_are_compared_as_values(name, verdicts):
    values = [{"error": "unknown"}, dict(sorted(OBJECTS[1].items())), OBJECTS[2] | {"tries": "2"}]
    texts = {"p.json": json.dumps(values, indent=1), "records.jsonl": records(prediction=values)}
    targets = list(map(json.dumps, OBJECTS))
    assert verdicts(name, texts.get(name, jsonl(values)), targets) == [False, True, False]


@pytest.mark.parametrize("form", ["chat", "message", "calls", "field"])
def test_a_chats_tool_calls_are_outputs(form):
    def row(request, who, form):
        function = {"name": "ring", "arguments": json.dumps({"who": who})}
        calls = [{"id": f"{form}-1", "type": "function", "function": function}]
        message = {"role": "assistant", "content": None, "tool_calls": calls}
        chat = {"messages": [{"role": "user", "content": request}, message]}
        forms = {"message": message, "calls": calls, "field": {"prediction": message}}
        return forms.get(form, chat)

    test = [row("Ring Ada.", "Ada", "test"), row("Ring Bo.", "Bo", "test")]
    outputs = [row("Ring Ada.", "Ada", form), row("Ring Bo.", "Cy", form)]
    assert evaluate_predictions(outputs, test)["scores"]["predictions"]["exact_match"] == 0.5


def test_spaces_count_within_strings_and_outside_programs(verdicts):
    targets = ["let a=1", "open http://a.org/b", 'say("a  b")']
    outputs = ["let a = 1", "open http : //a.org/b", 'say("a b")']
    assert verdicts("p.txt", "\n".join(outputs), targets) == [False] * 3
    assert verdicts("p.txt", "\n".join(targets), targets) == [True] * 3
