"""`cgps evaluate` on any system's predictions, its breakdown, and its report."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from support import SHIPPED

from modeling_cgps_aux import InputError, evaluate_predictions
from modeling_cgps_aux.evaluation.breakdown import Paired, Share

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
    assert table("Well-formed outputs", "poor")["brackets match"] == (3, 5)
    assert table("Confidence") == {"0 to 0.5": (0, 2), "0.99 to 1": (3, 3)}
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


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.txt", "\r\n".join(POOR)),
        ("p.csv", "\n".join(["Prediction", *POOR])),
        ("p.tsv", "\n".join(["id\ttarget\tpred", *(f"1\tx\t{text}" for text in POOR)])),
        ("p.json", json.dumps(POOR)),
        ("p.out", "\n".join(json.dumps({"prediction": text.split()}) for text in POOR)),
    ],
)
def test_predictions_are_read_as_lines_or_as_a_table(name, text, files, cgps):
    Path(name).write_text(text)
    status, out, err = cgps(*files, "--predictions", name)
    assert status == 0, err
    assert (json.loads(out)["test_exact_match"], json.loads(out)["test_rows"]) == (0.4, 5)


def test_what_cannot_be_scored_or_written_is_refused(files, cgps):
    Path("short.txt").write_text("a\nb\n")
    Path("turned.jsonl").write_text(
        "\n".join(json.dumps({"source": source, "prediction": "x"}) for source in reversed(TEST))
    )
    refusals = {
        "2 predictions, and the test has 5": ["short.txt"],
        "in the test's order": ["turned.jsonl"],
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
def test_a_models_predictions_score_as_the_model_does(name, cgps, tmp_path):
    test, path = tmp_path / "test.tsv", tmp_path / name
    test.write_text("source\ttarget\njump\tI_JUMP\nwalk twice\tI_WALK\ndax\tI_RUN\n")
    flags = ["evaluate", "--test_file", test]
    own = json.loads(cgps(*flags, SHIPPED / "fast-length", "--output_file", path)[1])
    assert own["test_exact_match"] == pytest.approx(1 / 3)
    assert json.loads(cgps(*flags, "--predictions", path)[1]) == own
    if name == "out.csv":
        table = list(csv.DictReader(path.read_text().splitlines()))
        assert [row["prediction"] for row in table] == ["I_JUMP", "I_WALK I_WALK", ""]


def test_a_file_that_two_models_read_is_remarked_on_once(cgps, tmp_path):
    (test := tmp_path / "test.csv").write_text("source,target,team\nwalk,I_WALK,a\n")
    models = [SHIPPED / "fast-length", SHIPPED / "fast-mcd2"]
    flags = ["--test_file", test, "--output_file", tmp_path / "out.csv"]
    status, _, err = cgps("evaluate", *models, *flags)
    assert (status, err.count("'team'")) == (0, 1)


def test_a_folder_that_cannot_be_written_still_gives_the_score(cgps, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")  # a mode would not stop root

    monkeypatch.setattr("modeling_cgps_aux.evaluation.systems.write_text", refuse)
    (test := tmp_path / "test.tsv").write_text("source\ttarget\njump\tI_JUMP\n")
    status, out, err = cgps("evaluate", SHIPPED / "fast-length", "--test_file", test)
    assert status == 0 and json.loads(out)["test_exact_match"] == 1
    assert "Permission denied" in err and "also in training" in err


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
@pytest.mark.parametrize("width", [1200, 360])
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
