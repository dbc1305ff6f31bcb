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
from modeling_cgps_aux.runs.sweep import Measure, ResultsTable, Run, Sweep, to_markdown
from modeling_cgps_aux.runs.sweep_runner import Runner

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


def record(sweep, run, name=None, settings=None, **scores):
    scores = {"eval_exact_match": 1, "test_exact_match": 1, "train_runtime": 7} | scores
    stated = run.overrides | (settings or {})
    saved = RunRecord(run.overrides, stated, {}, {"commit": run.name}, scores=scores)
    saved.save(sweep.records_dir / f"{name or run.name}.json")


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
    for run, share in zip((sweep := Sweep.load(path)).runs(), (1.0, 0.9), strict=True):
        record(sweep, run, test_exact_match=share)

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
        for index, run in enumerate(sweep.runs()):
            record(sweep, run, test_exact_match=index / 9, train_runtime=index)
        return to_markdown(ResultsTable(sweep)).splitlines()[0]

    assert header() == "|  | test | Training, s |"
    assert "dev" in header({"name": "theirs", "published": {"dev": 100}})
    assert "dev" in header({"name": "part", "only": ["test"]})


def test_a_plots_lines_take_their_rows_names_or_else_their_settings(study):
    names = ["ours, 25%", "ours, 50%", "a quarter"]
    settings = [{"train_fraction": 0.25}, {"train_fraction": 0.5}]
    settings.append({"train_fraction": 0.25, "dropout": 0.1})
    rows = [{"name": name, "settings": own} for name, own in zip(names, settings, strict=True)]
    sweep = Sweep.load(study(rows=rows, seeds=[0], axis="train_fraction"))
    for run in sweep.runs():
        record(sweep, run, test_exact_match=run.overrides["train_fraction"])
    lines = ResultsTable(sweep).lines(sweep.columns[1])
    assert {label: points for (label, _), points in lines.items()} == {
        "ours": {0.25: [25], 0.5: [50]},
        "dropout 0.1": {0.25: [25]},
    }


def test_a_table_outlives_a_setting_and_a_presets_values(study, cgps):
    sweep = Sweep.load(study(rows=[{"name": "all"}]))
    first, second = sweep.runs()
    record(sweep, first, "a", {"learning_rate": 0.1}, test_exact_match=0.9)
    for run in (first, second):
        record(
            sweep, run, f"b{run.overrides['seed']}", {"learning_rate": 0.2}, test_exact_match=0.5
        )
    record(sweep, Run.of(first.overrides | {"gone": 0}), "c", test_exact_match=0.25)

    rows = [{"name": "all"}, {"name": "less", "settings": {"gone": 0}}]
    status, out, err = cgps("sweep", study(rows=rows), "--table_only")
    assert status == 0 and "before their settings changed" in err
    assert "| all | 100 | 50.0 | 2 |" in out and "| less | 100 | 25.0 | 1 |" in out

    record(sweep, first, test_exact_match=0.75)
    assert "| all | 100 | 75.0 |" in cgps("sweep", study(rows=rows), "--table_only")[1]
    status, _, err = cgps("sweep", study(rows=rows[1:]))
    assert status == 0 and "cannot train the runs that set gone" in err


def test_a_row_names_a_setting_that_its_runs_left_out(study):
    sweep = Sweep.load(study(rows=[{"name": "a", "settings": {"dropout": 0.3}}], seeds=[0]))
    (run,) = sweep.runs()
    record(sweep, replace(run, overrides={}))
    assert ResultsTable(sweep).title(sweep.rows[0]) == "a (no effect: dropout)"


def test_only_a_perfect_score_reads_100():
    assert [str(Measure("test_exact_match", [value])) for value in (100, 99.999, 99.96, 99.84)] == [
        "100",
        "99.99",
        "99.96",
        "99.8",
    ]


def test_the_docs_show_what_the_committed_records_say():
    folder, used = ROOT / "training/experiments", []
    for path in sorted(folder.glob("*.yaml")):
        table = ResultsTable(Sweep.load(path))
        used += table.records
        for page in table.sweep.pages:
            assert not table.missing and to_markdown(table) in (folder / page).read_text(), path
    unused = [path.name for path in folder.glob("records/*") if RunRecord.load(path) not in used]
    assert not unused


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
