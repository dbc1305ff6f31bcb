"""`cgps evaluate` on any system's predictions, its breakdown, and its report."""

import csv
import json
import random
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from support import SHIPPED

from modeling_cgps_aux import InputError, evaluate_predictions
from modeling_cgps_aux.evaluation.breakdown import Paired, Share
from modeling_cgps_aux.evaluation.edits import edits
from modeling_cgps_aux.runs.record import RunRecord

MARKUP = "<img src=x onerror=alert(1)></script>{{7*7}}"
TRAIN = {"call Ann": "call(Ann)", "text Bo": "text(Bo)", "call Bo's boss": "call(boss(Bo))"}
TEST = {
    "call Ann": "call(Ann)",
    "call Bo": "call(Bo)",
    "text Bo's boss": "text(boss(Bo))",
    "ring Ann": "call(Ann)",
    f"text {MARKUP}": "text(boss(boss(Ann)))",
}
GOOD = ["call( Ann )", "call (Bo)", "call(boss(Bo))", "call(Ann)", "call(boss(boss(Ann)))"]
POOR = ["call(Ann)", "", "text(boss(Bo))", "call(Ann", MARKUP]


def rows(pairs):
    return [
        {"source": source, "target": target, "team": MARKUP if "Bo" in source else "b"}
        for source, target in pairs.items()
    ]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, pairs in (("train", TRAIN), ("test", TEST)):
        Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows(pairs))))
    for name, lines in (("good", GOOD), ("poor", POOR)):
        Path(f"{name}.txt").write_text("\n".join(lines) + "\n")
    return ["evaluate", "--test_file", "test.jsonl"]


@pytest.fixture
def model(tmp_path):
    """With no record, so that no time goes into finding its training pairs."""
    ignored = shutil.ignore_patterns("run.json", "*_predictions.jsonl")
    return shutil.copytree(SHIPPED / "fast-length", tmp_path / "model", ignore=ignored)


def test_the_intervals_and_the_paired_test_have_their_textbook_values():
    assert Share(81, 263).interval == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert Share(0, 20).interval == pytest.approx((0, 0.1611), abs=1e-4)
    assert Paired("a", "b", [0], list(range(9)), 50).p_value == pytest.approx(22 / 1024)
    assert Paired("a", "b", [], [], 50).p_value == 1


def test_each_figure_counts_the_rows_of_its_kind():
    sure = [{"prediction": text, "confidence": 0.2 + 0.8 * ("boss" not in text)} for text in GOOD]
    found = evaluate_predictions(
        {"good": sure, "poor": POOR}, rows(TEST), rows(TRAIN), group_by="team"
    )

    def table(title, system="good"):
        figures = found["tables"][title].items()
        return {label: (own[system]["hits"], own[system]["rows"]) for label, own in figures}

    assert table("Rows") == {"also in training": (1, 1), "new": (2, 4)}
    assert table("Source words") == {"all seen": (2, 3), "some unseen": (1, 2)}
    assert table("Compounds") == {"all seen": (2, 2), "some unseen": (1, 3)}
    assert table("Depth") == {"1": (3, 3), "2": (0, 1), "3 (beyond training)": (0, 1)}
    assert table("By team") == {MARKUP: (1, 2), "b": (2, 3)}
    assert table("Compounds that fail most")["text(boss) (unseen)"] == (0, 2)
    assert next(iter(table("Commonest confusions").items())) == ("text → call", (2, 5))
    assert table("Well-formed outputs", "poor")["not empty, nor cut"] == (4, 5)
    assert table("Well-formed outputs", "poor")["parses in the target's notation"] == (2, 5)
    assert table("Confidence") == {"0.2 to 0.3": (0, 2), "0.9 to 1": (3, 3)}
    assert table("Top function") == {"all rows": (3, 5)}
    assert found["scores"]["good"]["rows_in_training"] == 1
    assert found["scores"]["good"]["new_exact_match"] == 0.5
    (paired,) = found["comparisons"]
    assert (paired["only_first"], paired["only_second"], paired["difference"]) == ([1, 3], [2], 0.2)


def test_brackets_are_confusions_only_where_nothing_else_differs():
    test = [{"source": "a", "target": "f(g(a))"}]
    found = evaluate_predictions({"symbol": ["f(a)"], "bracket": ["f(g(a)"]}, test)
    assert {
        label: [own["hits"] for own in shares.values()]
        for label, shares in found["tables"]["Commonest confusions"].items()
    } == {"g → (nothing)": [1, 0], ") → (nothing)": [0, 1]}


def test_a_token_in_the_wrong_place_is_one_confusion():
    found = evaluate_predictions(["b c a d"], [{"source": "x", "target": "a b c"}])
    assert list(found["tables"]["Commonest confusions"]) == ["a → (elsewhere)", "(nothing) → d"]


def test_one_row_that_every_system_misses_does_not_head_the_failing_compounds():
    test = [{"source": "a", "target": target} for target in ["f(rare)", *["f(a)"] * 12]]
    outputs = {name: ["x"] * 8 + ["f(a)"] * 5 for name in "abcdefghijklmnop"}
    worst = evaluate_predictions(outputs, test)["tables"]["Compounds that fail most"]
    assert list(worst) == ["f(a)", "f(rare)"]


def test_spaces_beside_brackets_do_not_count_against_tokenized_targets():
    test = [{"source": "a b", "target": "f ( a , b )"}] * 2
    scores = evaluate_predictions(["f(a, b)", "f(a b)"], test)["scores"]
    assert scores["predictions"]["exact_match"] == 0.5
    with pytest.raises(InputError, match="1 predictions, and the test has 2"):
        evaluate_predictions(["f"], test)


def test_a_request_that_models_read_alike_occurs_in_training():
    train = [{"source": "Call Bo\u2019s boss.", "target": "call(Bo)"}]
    found = evaluate_predictions(["call(boss(Bo))", "x", "x"], rows(TRAIN)[::-1], train)["scores"]
    assert found["predictions"]["rows_in_training"] == 1
    assert found["predictions"]["new_exact_match"] == 0


@pytest.mark.parametrize(
    "form",
    [
        "{0}(who={1}, at={2})",
        '{{"at": "{2}", "who": "{1}", "verb": "{0}"}}',
        '[{{"arguments": {{"at": "{2}", "who": "{1}"}}, "name": "{0}"}}]',
        '{{"{0}": {{"at": "{2}", "who": "{1}"}}}}',
        "({0} (who {1}) (at {2}))",
    ],
)
def test_functions_and_arguments_count_alike_in_every_notation(form):
    gold = [("call", "Bo", "noon"), ("text", "Ann Lee", "six"), ("call", "Cy", "ten")]
    test = [{"source": who, "target": form.format(verb, who, at)} for verb, who, at in gold]
    outputs = [form.format("call", "Bo", "six"), form.format("call", "Ann Lee", "six")]
    train = [{"source": "Di", "target": form.format("text", "Di", "one")}]
    tables = evaluate_predictions([*outputs, test[2]["target"][:-1]], test, train)["tables"]

    def counts(title, label):
        return tuple(tables[title][label]["predictions"].values())[:2]

    assert counts("Well-formed outputs", "parses in the target's notation") == (2, 3)
    assert counts("Top function", "all rows") == (1, 3)
    assert counts("Precision by argument", "all arguments") == (3, 4)
    assert [counts("Recall by argument", name) for name in ("who", "at")] == [(2, 3), (1, 3)]


@pytest.mark.parametrize(
    "call",
    [
        lambda verb, who: {"name": who, "do": verb},
        lambda verb, who: {"loud": "yes" if who < "C" else "no", "tool": verb, "name": who},
    ],
)
def test_an_argument_is_not_taken_for_the_function(call):
    gold = [(verb, who) for verb in ("call", "text", "mail") for who in ("Al", "Bo", "Cy", "Di")]
    test = [{"source": " ".join(pair), "target": json.dumps(call(*pair))} for pair in gold]
    tables = evaluate_predictions([json.dumps(call(v, "Ed")) for v, _ in gold], test)["tables"]
    assert tables["Top function"]["all rows"]["predictions"]["share"] == 1
    assert tables["Recall by argument"]["name"]["predictions"]["share"] == 0


def test_confidence_is_measured_against_accuracy():
    test = [{"source": str(number), "target": "A"} for number in range(5)]
    said = [("A", 0.95), ("B", 0.95), ("A", 0.6), ("B", 0.2), ("", None)]
    outputs = [{"prediction": text, "confidence": confidence} for text, confidence in said]
    found = evaluate_predictions({"sure": outputs, "mute": ["A"] * 5}, test)["confidence"]
    assert list(found) == ["sure"]
    assert found["sure"]["calibration_error"] == pytest.approx((2 * 0.45 + 0.4 + 0.2) / 4)
    curve = [(point["answered"], point["accuracy"]) for point in found["sure"]["curve"]]
    assert curve == [(0.4, 0.5), (0.6, 2 / 3), (0.8, 0.5)]


def marks(*texts, **options):
    found = edits(*texts, **options)
    return ["".join(token for edit in found for token in edit[side]) for side in (1, 2)]


def test_only_what_a_score_counts_is_marked():
    assert marks('{"b":2,"a":[1,3]}', '{"a": [1, 4], "b": 2}') == [" 3", " 4"]
    assert marks("(f (b y) (a z))", "(f (a x) (b y))", unordered=True) == [" z", " x"]
    assert marks('f("a b")', 'f("a  b")') == ["", " "]


def test_the_marks_are_a_smallest_edit():
    rng = random.Random(100)
    for _ in range(50):
        target = rng.choices("AB", k=rng.randint(2, 250))
        output, place = list(target), rng.randrange(len(target))
        output[place] = "B" if target[place] == "A" else "A"
        assert [len(side.split()) for side in marks(" ".join(output), " ".join(target))] == [1, 1]


def test_what_cannot_be_scored_or_written_is_refused(files, cgps):
    Path("short.txt").write_text("a\nb\n")
    Path("other.jsonl").write_text(
        "\n".join(json.dumps({"source": f"do {row}", "prediction": "x"}) for row in range(5))
    )
    refusals = {
        "2 predictions, and the test has 5": ["short.txt"],
        "is no request of the test": ["other.jsonl"],
        "is an input": ["good.txt", "--output_file", "./test.jsonl"],
        "report format": ["good.txt", "--report", "r.pdf"],
        "column 'size'": ["good.txt", "--group_by", "size"],
        "given twice": ["good.txt", "good.txt"],
    }
    for reason, flags in refusals.items():
        status, out, err = cgps(*files, "--predictions", *flags)
        assert (status, out) == (2, "") and reason in err
    assert "Give a model" in cgps(*files)[2]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_a_models_predictions_score_as_the_model_does(name, model, cgps, tmp_path):
    test, path = tmp_path / "test.tsv", tmp_path / name
    test.write_text("source\ttarget\njump\tI_JUMP\nwalk twice\tI_WALK\ndax\tI_RUN\n")
    flags = ["evaluate", "--test_file", test]
    own = json.loads(cgps(*flags, model, "--output_file", path)[1])
    assert own["test_exact_match"] == pytest.approx(1 / 3)
    assert json.loads(cgps(*flags, "--predictions", path)[1]).items() <= own.items()
    if name == "out.csv":
        table = list(csv.DictReader(path.read_text().splitlines()))
        assert [row["prediction"] for row in table] == ["I_JUMP", "I_WALK I_WALK", ""]


def test_a_file_that_two_models_read_is_remarked_on_once(model, cgps, tmp_path):
    (test := tmp_path / "test.csv").write_text("source,target,team\nwalk,I_WALK,a\n")
    models = [model, shutil.copytree(model, tmp_path / "twin")]
    flags = ["--test_file", test, "--output_file", tmp_path / "out.csv"]
    status, _, err = cgps("evaluate", *models, *flags)
    assert (status, err.count("'team'")) == (0, 1)


def test_a_folder_that_cannot_be_written_still_gives_the_score(model, cgps, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")  # a mode would not stop root

    monkeypatch.setattr("modeling_cgps_aux.cli.evaluate.write_table", refuse)
    (test := tmp_path / "test.tsv").write_text("source\ttarget\njump\tI_JUMP\n")
    status, out, err = cgps("evaluate", model, "--test_file", test, "--train_file", test)
    assert status == 0 and json.loads(out)["test_exact_match"] == 1
    assert "Permission denied" in err and "1 also in training" in err


def test_the_predictions_for_another_test_are_kept(model, cgps, tmp_path):
    for pair in ("jump\tI_JUMP", "walk\tI_WALK", "jump\tI_JUMP", "walk\tI_WALK"):
        (test := tmp_path / "test.tsv").write_text(f"source\ttarget\n{pair}\n")
        assert cgps("evaluate", model, "--test_file", test)[0] == 0
    saved = [json.loads(path.read_text())["text"] for path in model.glob("*_predictions.jsonl")]
    assert sorted(saved) == ["I_JUMP", "I_WALK"]


def test_order_is_ignored_when_asked_or_as_a_model_was_trained(model, files, cgps):
    Path("test.jsonl").write_text(json.dumps({"source": "jump", "target": "f(a, b)"}))
    Path("out.txt").write_text("f(b, a)")
    settings = {"task": "own-data", "unordered": True}
    RunRecord({}, settings, {}).save(model / "run.json")

    def score(*flags):
        scores = json.loads(cgps(*files, *flags, "--predictions", "out.txt")[1])
        return scores.get("systems", {"out.txt": scores})["out.txt"]["test_exact_match"]

    assert [score(), score("--unordered")] == [0, 1]
    assert [score(model), score(model, "--no-unordered")] == [1, 0]


def test_geoquerys_rows_that_are_also_in_training(data_dir):
    from modeling_cgps_aux.data.files import read_pairs
    from modeling_cgps_aux.data.tables import Columns

    test, train = (
        read_pairs(data_dir / f"geoquery/anonymous/tmcd/{part}.tsv.gz", Columns("1", "2"))
        for part in ("test", "train")
    )
    memory = dict(row.pair for row in train)
    recalled = [memory.get(tuple(row.source), ()) for row in test]
    figures = evaluate_predictions(recalled, test, train)["tables"]["Rows"]
    assert figures["also in training"]["predictions"]["rows"] == 102
    assert figures["new"]["predictions"]["hits"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("width", [1200, 390])
def test_the_report_in_a_browser(width, files, cgps, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    flags = ["--train_file", "train.jsonl", "--group_by", "team", "--report", "report.html"]
    out = cgps(*files, *flags, "--predictions", "good.txt", "poor.txt")[1]
    assert json.loads(out)["systems"]["poor.txt"]["test_exact_match"] == 0.4

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page(
            viewport={"width": width, "height": 800}
        )
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url := (tmp_path / "report.html").as_uri())
        shown = page.locator("tbody tr:visible")
        expect(shown).to_have_count(4)
        expect(shown.last).to_contain_text(f"text {MARKUP}")
        expect(shown.nth(1).locator("del")).to_have_text("call")
        expect(shown.nth(1).locator("ins")).to_have_text("text")
        assert page.evaluate("document.documentElement.scrollWidth") <= width

        page.get_by_label("Which system").select_option(label="Rows on which they differ")
        expect(shown).to_have_count(3)
        page.get_by_label("Which system").select_option(label="Missed by poor.txt")
        page.get_by_label("Kind of row").select_option("By team: b")
        expect(shown).to_have_count(2)
        page.get_by_label("Words to look for").fill("RING")
        expect(page.locator("#count")).to_have_text("1 of 4 rows")
        assert (requests, errors, page.locator("img").count()) == ([url], [], 0)

        page.goto("about:blank")
        page.go_back()
        expect(page.get_by_label("Words to look for")).to_have_value("RING")
        expect(page.get_by_label("Kind of row")).to_have_value("By team: b")
        expect(shown).to_have_count(1)

        page.get_by_label("Which system").select_option(index=0)
        page.get_by_label("Kind of row").select_option(index=0)
        searches = {"right": [], "text(boss) (unseen)": ["3", "5"], "call( boss(Bo) )": ["3"]}
        for words, numbers in searches.items():
            page.get_by_label("Words to look for").fill(words)
            expect(shown.locator("td:first-child")).to_have_text(numbers)
        page.get_by_label("Words to look for").fill("call Bo")
        expect(shown).to_contain_text("✗ no output")
