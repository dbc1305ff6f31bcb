import csv
import io
from dataclasses import replace

import pytest
import support
import yaml
from support import ROOT, TINY, TINY_TASK

from modeling_cgps_aux import InputError
from modeling_cgps_aux.runs.folder import RunFolder
from modeling_cgps_aux.runs.record import RunRecord
from modeling_cgps_aux.runs.sweep import Runner, Sweep
from modeling_cgps_aux.runs.sweep_plot import axis_figure
from modeling_cgps_aux.runs.sweep_tables import Measure, ResultsTable, to_markdown

STUDY = {
    "settings": {"task": TINY_TASK, "max_steps": 2, **TINY},
    "seeds": [0, 1],
    "columns": [{"name": "dev", "score": "eval_exact_match"}, {"name": "test"}],
    "rows": [{"name": "all"}, {"name": "half", "settings": {"train_fraction": 0.5}, "seeds": [0]}],
}


@pytest.fixture
def study(tmp_path):
    def write(**changes):
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(STUDY | changes))
        return tmp_path / "study.yaml"

    return write


def test_cells_share_runs_and_an_edit_makes_new_ones(study):
    def names(**changes):
        return [run.name for run in Sweep.load(study(**changes)).runs()]

    assert len(names()) == 3
    assert names(settings=STUDY["settings"] | {"preset": "fast", "logging_steps": 1}) == names()
    assert names(settings=STUDY["settings"] | {"label_fraction": 1}) == names()
    assert not set(names(settings=STUDY["settings"] | {"learning_rate": "1e-4"})) & set(names())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rows": []}, "list of rows"),
        ({"seed": [1]}, "'seed'.*seeds"),
        ({"seeds": 3}, "seeds must be a list"),
        ({"rows": [{"settings": {}}]}, "needs a name"),
        ({"rows": [{"name": "a", "settings": {"max_step": 1}}]}, "max_step"),
        ({"rows": [{"name": "a", "published": {"tset": 1}}]}, "'tset'.*dev, test"),
        ({"rows": [{"name": "a", "only": ["tset"]}]}, "'tset'.*dev, test"),
        ({"rows": [{"name": "a", "only": "test"}]}, "list of columns"),
    ],
)
def test_a_broken_sweep_file_is_named(changes, message, study):
    with pytest.raises(InputError, match=f"study.yaml.*{message}"):
        Sweep.load(study(**changes))


def test_tables_come_from_records_and_keep_text_as_text(study, cgps, tmp_path):
    name = "=a_b | <i> 5%"
    (tmp_path / "page.md").write_text(
        "before\n<!-- table: study -->\nold\n<!-- /table -->\nafter\n"
    )
    rows = [
        {"name": name, "settings": {"train_fraction": 0.5}},
        {"name": "theirs", "published": {"test": "9 ± 1"}},
    ]
    path = study(rows=rows, pages=["page.md"], axis="train_fraction")
    for run, share in zip(Sweep.load(path).runs(), (1.0, 0.9), strict=True):
        scores = {"eval_exact_match": 1.0, "test_exact_match": share, "train_runtime": 7}
        RunRecord({}, {}, {}, {"commit": str(share)}, scores=scores).save(
            tmp_path / "records" / f"{run.name}.json"
        )

    status, out, err = cgps("sweep", path, "--table_only")
    assert status == 0 and "different commits" in err
    assert out.strip().splitlines()[2:] == [
        r"| =a_b \| \<i\> 5% | 100 | 95.0 ± 7.1 (worst 90.0) |",
        "| theirs |  | 9 ± 1 |",
        "",
        "In each row that was run: Runs a cell = 2; Training, s = 7.",
    ]
    assert (
        tmp_path / "page.md"
    ).read_text() == f"before\n<!-- table: study -->\n\n{out}<!-- /table -->\nafter\n"
    assert (
        r"=a\_b \textbar{} \textless{}i\textgreater{} 5\% & 100"
        in (tmp_path / "tables/study.tex").read_text()
    )
    lines = list(csv.reader(io.StringIO((tmp_path / "tables/study.csv").read_text())))
    assert lines[2] == [f"'{name}", "test", "test_exact_match", "95.0", "7.0711", "90.0", "2", ""]
    assert (tmp_path / "tables/study.png").read_bytes().startswith(b"\x89PNG")


def test_a_score_that_never_differs_is_folded_unless_a_row_lacks_it_or_it_is_published(study):
    def header(*more):
        rows = [{"name": str(rate), "settings": {"dropout": rate / 10}} for rate in range(5)]
        sweep = Sweep.load(study(rows=[*rows, *more], seeds=[0]))
        table = ResultsTable(sweep, sweep.path.parent)
        for index, run in enumerate(sweep.runs()):
            scores = {"eval_exact_match": 1, "test_exact_match": index / 9, "train_runtime": index}
            table.records[run.name] = RunRecord({}, {}, {}, {}, scores=scores)
        return to_markdown(table).splitlines()[0]

    assert header() == "|  | test | Training, s |"
    assert "dev" in header({"name": "theirs", "published": {"dev": 100}})
    assert "dev" in header({"name": "part", "only": ["test"]})


def test_a_plots_lines_take_their_rows_names_or_else_their_settings(study):
    names = ["ours, 25%", "ours, 50%", "a quarter"]
    settings = [{"train_fraction": 0.25}, {"train_fraction": 0.5}]
    settings.append({"train_fraction": 0.25, "dropout": 0.1})
    rows = [{"name": name, "settings": own} for name, own in zip(names, settings, strict=True)]
    sweep = Sweep.load(study(rows=rows, seeds=[0]))
    table = ResultsTable(sweep, sweep.path.parent)
    scores = {"eval_exact_match": 1, "test_exact_match": 1}
    table.records = {run.name: RunRecord({}, {}, {}, {}, scores=scores) for run in sweep.runs()}
    legend = axis_figure(table, "train_fraction").legends[0]
    assert [text.get_text() for text in legend.get_texts()] == ["ours", "dropout 0.1"]


def test_every_committed_record_is_in_a_table():
    folder = ROOT / "training/experiments"
    used = {run.name for path in folder.glob("*.yaml") for run in Sweep.load(path).runs()}
    assert not {path.stem for path in folder.glob("records/*.json")} - used


def test_only_a_perfect_score_reads_100():
    assert [str(Measure("test_exact_match", [value])) for value in (100, 99.999, 99.96, 99.84)] == [
        "100",
        "99.99",
        "99.96",
        "99.8",
    ]


@pytest.mark.parametrize(
    "path", sorted((ROOT / "training/experiments").glob("*.yaml")), ids=lambda path: path.stem
)
def test_the_docs_show_what_the_committed_records_say(path):
    table = ResultsTable(Sweep.load(path), path.parent / "records")
    for page in table.sweep.pages:
        assert not table.missing
        assert to_markdown(table) in (path.parent / page).read_text()


@pytest.mark.slow
def test_the_runner_shards_skips_and_carries_on_past_a_failure(study, cgps, tmp_path, monkeypatch):
    diverges = {
        "name": "diverges",
        "settings": {"learning_rate": 1e30, "warmup_steps": 0, "max_steps": 5},
        "seeds": [0],
    }
    path = study(rows=[diverges, *STUDY["rows"]])
    failing, first, half, second = runs = Sweep.load(path).runs()
    command = ["sweep", path, "--runs_dir", tmp_path / "runs"]

    def recorded():
        return {file.stem for file in (tmp_path / "records").iterdir()}

    with RunFolder(tmp_path / "runs" / second.name).locked():
        status, _, err = cgps(*command, "--shard", "1/2")
    assert status == 0 and "Another runner has 1" in err and recorded() == {first.name}

    status, out, err = cgps(*command)
    assert status == 1 and "3 of 4 runs are left" in err
    assert f"{failing.name} failed: The loss is not finite" in err and "| diverges | not run" in out
    assert recorded() == {first.name, half.name, second.name}

    runner = Runner(tmp_path / "records", tmp_path / "runs")
    assert runner.unfinished(runs) == [failing]
    monkeypatch.setattr(
        support,
        "tiny_task",
        replace(support.tiny_task, load=lambda _: {"train": support.short_pairs()}),
    )
    assert runner.unfinished(runs) == runs
    assert not (tmp_path / "runs" / first.name).exists()
