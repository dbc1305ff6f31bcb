import evaluate
import pytest
from support import TINY, tiny_model, tiny_tokenizer

from modeling_cgps_aux import METRIC_PATH, Example, train
from modeling_cgps_aux.data.examples import Words
from modeling_cgps_aux.evaluation.scores import is_right, judged_record, score
from modeling_cgps_aux.models.prediction import Prediction, Predictor


def test_the_metric_loads_offline_and_compares_token_lists(tmp_path, monkeypatch):
    monkeypatch.setattr(evaluate.config, "HF_EVALUATE_OFFLINE", True)
    scores = evaluate.load(METRIC_PATH, cache_dir=str(tmp_path)).compute(
        predictions=[["turn left"], ["turn", "left"], ["walk"], []],
        references=[["turn left"], ["turn left"], ["walk", "walk"], ["run"]],
        aux_predictions={"steps": [[0], [1, 0], [0], []]},
        aux_references={"steps": [[0], [0], None, None]},
    )
    assert scores == {"exact_match": 0.25, "aux_steps_exact_match": 0.5}


def test_rows_that_could_not_be_right_are_counted_misses():
    aux = {"seq1": [0], "seq2": [0]}
    jump = Example(["jump"], ["I_JUMP"], aux)
    predictions = [
        Prediction("jump", ["I_JUMP"], aux | {"seq2": [1]}, text="I_JUMP"),
        Prediction("jump", ["I_JUMP"], aux, text="I_JUMP", truncated=True),
        Prediction("dax", error="unknown"),
        Prediction("jump", ["I_JUMP"], aux, text="I_JUMP"),
    ]
    examples = [jump, jump, Example(["dax"], ["I_JUMP"], aux), Example(["jump"], ["I_DAX"], aux)]
    assert score(Predictor(tiny_model(), tiny_tokenizer()), predictions, examples) == {
        "exact_match": 0.25,
        "aux_seq1_exact_match": 0.5,
        "aux_seq2_exact_match": 0.25,
        "rows": 4,
        "rows_truncated": 1,
        "rows_unreadable": 1,
        "rows_unspellable": 1,
    }


@pytest.mark.parametrize(
    ("tokens", "repeats", "expected"),
    [
        ("A A B", [2, 1, 0], (0, "repeats", 2, 1)),  # the counter fails two steps before the action
        (
            "A B",
            [1, 1],
            (1, "repeats", 1, 0),
        ),  # both fail at once, and the counter is decided first
        ("A B", [1, 0], (1, "action", "B", "A")),
        ("A", [1], (1, "repeats", None, 0)),
    ],
)
def test_the_first_error_is_the_earliest_decision(tokens, repeats, expected):
    example = Example(["a", "twice"], ["A", "A"], {"repeats": [1, 0]})
    found = Prediction("a twice", tokens.split(), {"repeats": repeats})
    record = judged_record(found, example, ["repeats", "action"])
    assert tuple(record["first_error"].values()) == expected


def test_the_metric_reads_texts_as_programs(tmp_path, monkeypatch):
    monkeypatch.setattr(evaluate.config, "HF_EVALUATE_OFFLINE", True)
    metric = evaluate.load(METRIC_PATH, cache_dir=str(tmp_path))
    predictions = [" a  b", "ab", "f( x,y )", "f(y, x)"]
    texts = ["a b", "a b", "f(x, y)", "f(x, y)"]
    for references in (texts, [text.split() for text in texts]):
        rows = {"predictions": predictions, "references": references}
        assert metric.compute(**rows)["exact_match"] == 0.5
        assert metric.compute(**rows, unordered=True)["exact_match"] == 0.75


@pytest.mark.parametrize(
    ("tokens", "text", "target", "written", "verdicts"),
    [
        ("f ( b , a )", "f(b, a)", "f ( a , b )", "f(a, b)", (False, True)),
        ("{ b a }", '{"b":2,"a":1}', "{ a b }", '{"a": 1, "b": 2}', (True, True)),
        ('f ( " a b " )', 'f("a b")', 'f ( " a b " )', 'f("a  b")', (False, False)),
        ("let a = 1", "let a = 1", "let a = 1", "let a=1", (False, False)),
        ("B A", "B A", "A B", "A B", (False, False)),
    ],
)
def test_a_model_is_scored_on_its_text(tokens, text, target, written, verdicts):
    found = Prediction("x", tokens.split(), text=text)
    example = Example(["x"], Words(target.split(), written))
    assert (is_right(found, example), is_right(found, example, unordered=True)) == verdicts


def test_a_run_is_also_scored_without_the_rows_that_it_was_trained_on(tmp_path):
    pairs = [{"source": word, "target": word.upper()} for word in ("tap", "hum")]
    test = [pairs[0], {"source": "tap hum", "target": "BOTH"}]
    settings = TINY | {"preset": "transformer", "max_steps": 1, "output_dir": tmp_path}
    scores = train(train_dataset=pairs, test_dataset=test, **settings).scores
    assert (scores["test_rows_in_training"], scores["test_new_exact_match"]) == (1, 0)
