"""`cgps split`, `--split_by`, and the same from Python."""

import csv
import json
import random
import re
from collections import Counter
from datetime import date
from itertools import product
from unittest.mock import Mock

import numpy as np
import pytest
from datasets import Dataset
from file_forms import workbook
from support import TINY_FLAGS, short_pairs

from modeling_cgps_aux import Example, InputError, describe_split, split_dataset
from modeling_cgps_aux.data.files import read_pairs
from modeling_cgps_aux.data.formats import read_table
from modeling_cgps_aux.data.tables import Columns
from modeling_cgps_aux.induction import compounds
from modeling_cgps_aux.induction.compounds import (
    find_compounds,
    patterns,
)
from modeling_cgps_aux.runs.planning import make_plan
from modeling_cgps_aux.tasks import divergence, own_data
from modeling_cgps_aux.tasks.scan import all_pairs
from modeling_cgps_aux.tasks.splitting import METHODS, Recipe, Sheet, split_rows, summarize

VERBS = {"call": "phone", "text": "message", "find": "locate", "pay": "transfer"}
KIN = ("mother", "boss", "friend", "doctor")
NAMES = ("Priya", "Omar", "Mary Ann")


@pytest.fixture(autouse=True)
def short_search(monkeypatch, request):
    if "geoquery" not in request.node.name:
        monkeypatch.setattr(divergence, "MAX_ROUNDS", 150)


def requests():
    rows = [{"source": "pay", "target": "transfer()"}]
    chains = [(), *product(KIN), *product(KIN, KIN)]
    for verb, chain, name in product(VERBS, chains, NAMES):
        call = "".join(f"{kin}(" for kin in chain) + f'"{name}"' + ")" * len(chain)
        source = " ".join([verb, *(f"the {kin} of" for kin in chain), name])
        rows.append({"source": source, "target": f"{VERBS[verb]}(who={call})"})
    rows += [row | {"source": row["source"].upper()} for row in rows[5:200:9]] + rows[7:60:4]
    return [row | {"id": f"{i:04}", "note": f'a, "b"  {i}'} for i, row in enumerate(rows)]


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_parts(folder):
    return {
        path.stem: list(csv.DictReader(path.read_text().splitlines(True), delimiter="\t"))
        for path in folder.glob("*.tsv")
    }


def pairs(*lines):
    return [Example(*map(str.split, line.split("->"))) for line in lines]


@pytest.fixture
def sheet(tmp_path):
    return write_csv(tmp_path / "all.csv", requests())


@pytest.mark.parametrize("by", METHODS)
def test_every_row_is_kept_as_written_and_no_source_is_on_two_sides(by, sheet, cgps, tmp_path):
    flags = ["split", sheet, "--by", by, "--validation_size", "0.1", "--output_dir"]
    status, out, _ = cgps(*flags, tmp_path / "a")
    parts = read_parts(tmp_path / "a")
    assert status == 0 and set(parts) == {"train", "validation", "test"} and all(parts.values())
    rows = [row for part in parts.values() for row in part]
    assert sorted(rows, key=lambda row: row["id"]) == requests()
    sources = [{row["source"].lower() for row in part} for part in parts.values()]
    assert sum(map(len, sources)) == len(set.union(*sources))

    saved = json.loads((tmp_path / "a/split.json").read_text())
    assert {k: v["rows"] for k, v in saved["parts"].items()} == {k: len(parts[k]) for k in parts}
    assert f"{saved['parts']['test']['compound_divergence']:.3f}" in out
    files = [word for part in parts for word in (f"--{part}_file", tmp_path / f"a/{part}.tsv")]
    assert cgps("split", *files)[1] == out

    cgps(*flags, tmp_path / "b")
    assert read_parts(tmp_path / "b") == parts
    cgps(*flags[:4], "--seed", 1, "--output_dir", tmp_path / "b")
    again = read_parts(tmp_path / "b")
    assert set(again) == {"train", "test"} and again["test"] != parts["test"]


def test_a_compound_split_keeps_atoms_and_parts_compounds():
    splits = {by: split_dataset(requests(), by, test_size=60) for by in ("random", "compound")}
    easy, hard = (describe_split(split)["parts"]["test"] for split in splits.values())
    assert hard["rows"] == 60 and not hard["unseen_atoms"] and hard["atom_divergence"] < 0.021
    assert hard["compound_divergence"] > 0.25 > 0.1 > easy["compound_divergence"]
    assert hard["rows_with_unseen_compound"] > 50


def test_a_rare_atom_stays_in_training():
    rows = pairs(*(f"s{i} -> f{i % 3} ( g{i % 4} ( x{i // 2} ) )" for i in range(60)))
    for seed in range(3):
        parts = split_rows(rows, Recipe(test_size=0.4, seed=seed))
        assert {row // 2 for row in parts["train"]} == set(range(30)) and len(parts["test"]) == 24


def test_geoquery_is_parted_further_than_its_published_split(data_dir):
    folder, columns = data_dir / "geoquery/anonymous/tmcd", Columns("1", "2")
    given = {part: read_pairs(folder / f"{part}.tsv.gz", columns) for part in ("train", "test")}
    rows = given["train"] + given["test"]
    parts = split_rows(rows, Recipe(test_size=0.5))
    made = {part: [rows[row] for row in kept] for part, kept in parts.items()}
    theirs, ours = (summarize(split)["parts"]["test"] for split in (given, made))
    assert theirs["compound_divergence"] == pytest.approx(0.19, abs=0.005)
    assert ours["compound_divergence"] > theirs["compound_divergence"]
    assert ours["atom_divergence"] < theirs["atom_divergence"]
    assert ours["rows"] == 440 and not ours["unseen_atoms"]


def test_the_searchs_arithmetic_is_that_of_the_definition():
    assert divergence.divergence({"a": 1, "b": 1}, {"a": 3}, 0.1) == pytest.approx(1 - 0.5**0.1)
    rng = random.Random(0)
    rows = [rng.choices("abcdefgh", k=rng.randint(1, 6)) for _ in range(12)]
    counts, held = divergence.GroupCounts(rows, np.arange(12), 0.1), np.arange(12) % 3 == 0

    def measured(held):
        sides = ([rows[i] for i in np.flatnonzero(side)] for side in (~held, held))
        return divergence.divergence(*(Counter("".join(map("".join, s))) for s in sides), 0.1)

    expected = [measured(held ^ (np.arange(12) == row)) - measured(held) for row in range(12)]
    assert counts.changes(counts.within(np.flatnonzero(held)), held) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("target", "expected", "deepest"),
    [
        ("f ( a , g ( b ) )", {"f(a, ·)", "f(·, g)", "g(b)"}, 2),
        ("(and (f x) (g y))", {"and(f, ·)", "and(·, g)", "f(x)", "g(y)"}, 2),
        ("[IN:GO [SL:TO New York ] ]", {"IN:GO(SL:TO)", "SL:TO(New York)"}, 2),
        ('call(name="a (b"); stop()', {"call(…, name, …)", "name=a (b", "call; stop"}, 1),
    ],
)
def test_compounds_are_parents_with_their_children(target, expected, deepest):
    (row,) = pairs(f"a -> {target}")
    found = find_compounds([row])
    assert (set(found.of(row)), found.depth(row)) == (expected, deepest)


@pytest.mark.parametrize(
    "as_json",
    [
        lambda tool, arguments: {"do": tool, **arguments},
        lambda tool, arguments: [{"arguments": arguments, "name": tool}],
    ],
)
def test_json_is_taken_apart_as_the_same_calls_would_be(as_json):
    calls = [(tool, name) for tool in ("dial", "find") for name in NAMES]
    written = [
        pairs(*(f"{tool} {name} -> {write(tool, name)}" for tool, name in calls))
        for write in ("{}(name={})".format, lambda t, n: json.dumps(as_json(t, {"name": n})))
    ]
    plain, nested = (list(map(find_compounds(rows).of, rows)) for rows in written)
    assert plain == nested and plain[0] == ["dial(…, name, …)", "name=Priya"]
    found = patterns(written[1])
    assert set(found[:3]) == {found[0]} and set(found[3:]) == {found[3]} != {found[0]}


def test_with_unordered_the_order_of_children_is_nothing_new(cgps, tmp_path):
    parts = {"train": [("one", "f(A, g(B)); h(C)")], "test": [("two", "h(C); f(g(B), A)")]}
    for unordered in (False, True):
        test = describe_split(parts, unordered=unordered)["parts"]["test"]
        assert test["rows_with_unseen_compound"] == int(not unordered)
    (path := tmp_path / "a.csv").write_text('input,output\none,"f(A, B)"\ntwo,"f(B, A)"\n')
    flags = ["split", path, "--by", "template", "--output_dir", tmp_path / "s"]
    assert "one pattern" in cgps(*flags, "--unordered")[2] and cgps(*flags)[0] == 0


@pytest.mark.parametrize("by", METHODS)
def test_requests_that_read_alike_stay_on_one_side(by):
    ways = [str, "{}.".format, "{} !".format, lambda text: text.replace(" ", "  ").title()]
    rows = [
        {"source": way(row["source"]), "target": row["target"], "id": row["id"]}
        for row in requests()[:250:5]
        for way in ways
    ]
    split = split_dataset(rows, by)
    assert not set(split["train"]["id"]) & set(split["test"]["id"])
    leaky = describe_split({"train": rows[::4], "test": rows[1::4] + rows[3::4]})
    assert leaky["parts"]["test"]["rows_with_source_in_training"] == len(rows) // 2


def test_objects_come_out_of_a_split_as_they_went_in():
    rows = [{"input": f"go {n}", "output": {"to": n} if n % 2 else {"by": "x"}} for n in range(6)]
    parts = split_dataset(rows, "random").values()
    found = {row["input"]: json.loads(row["output"]) for part in parts for row in part}
    assert found == {row["input"]: row["output"] for row in rows}


def test_flat_targets_are_taken_apart_by_their_induced_trees():
    rows = random.Random(0).sample(all_pairs(), 300) + [r for r in all_pairs() if not r.source[3:]]
    (probe,) = pairs("walk left twice and run -> " + "I_TURN_LEFT I_WALK " * 2 + "I_RUN")
    found, verb = find_compounds(rows := [*rows, probe]), "jump/look/…"
    expected = ["and(twice, ·)", f"and(·, {verb})", "twice(left/right)", f"left/right({verb})"]
    assert (found.kind, found.of(probe), found.depth(probe)) == ("induced trees", expected, 3)

    parts = split_rows(rows, Recipe(), found)
    made = summarize({part: [rows[row] for row in kept] for part, kept in parts.items()})
    test = made["parts"]["test"]
    assert made["compounds"] == "induced trees" and not test["unseen_atoms"]
    assert test["rows_with_unseen_compound"] > 0.7 * test["rows"]


def test_targets_with_neither_brackets_nor_trees_give_ngrams(monkeypatch):
    rng = random.Random(0)
    noise = [Example(rng.sample("abcdefgh", 2), rng.sample("STUVWXYZ", 3)) for _ in range(40)]
    found = find_compounds(noise)
    assert (found.kind, found.of(*pairs("a -> X Y Z"))) == ("n-grams", ["X Y", "Y Z", "X Y Z"])
    monkeypatch.setattr(compounds, "MAX_PARSING", 1000)
    assert find_compounds(short_pairs()).kind == "n-grams"


def test_templates_mask_names_and_numbers_and_keep_symbols():
    found = patterns(
        pairs(
            "call mary ann at 5 -> call ( Mary Ann , 5 )",
            "call omar at noon -> call ( Omar , 12.30 )",
            'ring home at 6 -> call ( " my mother " , 6 )',
            "text omar at 5 -> text ( Omar , 5 )",
            "jump -> JUMP",
            "walk -> WALK",
            "in x -> loc_1 ( x )",
            "at x -> loc_2 ( x )",
        )
    )
    assert len(set(found[:3])) == 1 and len(set(found)) == 6


def test_each_method_holds_out_what_it_says():
    rows = requests()

    def sides(by, measure, **options):
        split = split_dataset(Dataset.from_list(rows), by, **options)
        assert split["test"].column_names == list(rows[0])
        return [list(map(measure, split[part])) for part in ("train", "test")]

    train, test = sides("length", lambda row: len(row["source"].split()), length_of="source")
    assert max(train) < min(test)
    train, test = sides("template", lambda row: row["target"].partition('"')[0])
    assert not set(train) & set(test)
    for shots in (0, 2):
        train, test = sides("word", lambda row: row["source"].lower(), word="Pay", shots=shots)
        assert all(source.startswith("pay ") for source in test) and "pay" in train
        assert len({source for source in train if source.startswith("pay ")}) == shots


@pytest.mark.parametrize(
    ("lines", "options", "reason"),
    [
        (["a -> X", "A -> Y", "a -> Z"], {"by": "random"}, "one source"),
        (["a -> X", "b -> Y"], {"by": "random", "test_size": 2}, "leaves none"),
        (["a -> X", "b -> Y"], {"by": "random", "test_size": 1.5}, "whole number"),
        (["a -> X", "b -> Y"], {"by": "random", "test_size": float("nan")}, "above 0"),
        (["a -> X", "b -> Y"], {"by": "size"}, "Choose from"),
        (["a -> X", "b -> Y"], {"by": "length"}, "every target has 1"),
        (["a -> X", "b -> Y"], {"by": "compound"}, "at most one way"),
        (["a -> f ( a )", "b -> f ( b )"], {"by": "template"}, "one pattern"),
        (["a -> f ( a )", "b -> f ( b )"], {"by": "compound"}, "every token"),
        (["a b -> X", "c -> Y"], {"by": "word"}, "Give --word"),
        (["a b -> X", "c -> Y"], {"by": "word", "word": "z"}, "No source has 'z'"),
        (["a b -> X", "c -> Y"], {"by": "word", "word": "a"}, "--shots 1"),
        (["a b -> X", "c -> Y"], {"by": "word", "word": "a", "shots": 1}, "leave no test"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(lines, options, reason):
    with pytest.raises(InputError, match=reason):
        split_rows(pairs(*lines), Recipe(**options))


def test_other_columns_never_hide_the_pair(cgps, tmp_path):
    rows = [{"q": f"say {i}", "a": f"x{i}", "input": "x", "source": "web"} for i in range(10)]
    path, flags = write_csv(tmp_path / "x.csv", rows), ["--source_column=q", "--target_column=a"]
    assert cgps("split", path, "--by", "random", *flags, "--output_dir", tmp_path / "s")[0] == 0
    row = read_parts(tmp_path / "s")["test"][0]
    assert list(row) == ["source", "target", "column_input", "column_source"]
    assert read_pairs(tmp_path / "s/test.tsv")[0].target == [row["target"]]


def test_a_nested_field_is_a_column_to_group_by():
    rows = [{"input": "a", "output": "A", "meta": {"Lang": lang}} for lang in ("en", "fr")]
    assert Sheet.of_rows("rows", rows, Columns()).column("meta.lang") == ["en", "fr"]


def test_cells_come_through_unchanged_and_none_is_a_formula(cgps, tmp_path):
    header = ["input", "output", "Added On", "Note", "n"]
    rows = [[f"tag {n}", '["Lena", "x  y"]', date(2026, 1, n), "@home", -n] for n in range(1, 6)]
    rows.append(["add", "+SUM(A1,B1)", date(2026, 2, 1), "a", 0])
    (path := tmp_path / "a.xlsx").write_bytes(workbook(pairs=[header, *rows]))
    assert cgps("split", path, "--by", "random", "--output_dir", tmp_path / "s")[0] == 0
    written = [row for part in read_parts(tmp_path / "s").values() for row in part]
    assert list(written[0]) == ["source", "target", *header[2:]]
    assert {row["Note"] for row in written} == {"'@home", "a"}
    assert {row["n"] for row in written} == {str(row[4]) for row in rows}

    files = [tmp_path / "s/train.tsv", tmp_path / "s/test.tsv"]
    found = [[*row.cells.values()] for file in files for row in read_table(file, Columns()).rows]
    assert sorted(found) == sorted([str(cell) for cell in row] for row in rows)
    targets = {row.target_text for file in files for row in read_pairs(file)}
    assert targets == {row[1] for row in rows}


def test_a_repeated_or_failed_split_deletes_only_what_it_wrote(sheet, cgps, tmp_path, monkeypatch):
    def contents():
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    flags = ["split", sheet, "--by", "random", "--output_dir", folder := tmp_path / "s"]
    cgps(*flags)
    (folder / "validation.tsv").write_text("mine")
    assert cgps(*flags, "--seed", 1)[0] == 0 and contents()["validation.tsv"] == b"mine"
    before = contents()
    assert "not from an earlier split" in cgps(*flags, "--validation_size", 0.1)[2]
    with monkeypatch.context() as patch:
        patch.setattr("modeling_cgps_aux.cli.split.write_json", Mock(side_effect=OSError("full")))
        assert cgps(*flags)[0] == 1 and contents() == before
    (folder / "test.tsv").write_bytes(before["test.tsv"] + b"mine\tMINE\n")
    assert "has changed since" in cgps(*flags)[2]


@pytest.mark.parametrize("command", ["split", "label --train_file"])
def test_a_command_takes_an_encoding_and_points_out_a_conflict(command, cgps, tmp_path):
    text = "input,output\nиди,go()\n"
    text += "спи,stop()\nжди,wait()\nИди!,run()\n"
    (path := tmp_path / "a.csv").write_bytes(text.encode("cp1251"))
    more = ["--by", "random", "--output_dir", tmp_path / "s"] if command == "split" else []
    status, _, err = cgps(*command.split(), path, "--encoding", "cp1251", *more)
    assert status == 0 and re.search(r"'иди' has go\(\) .*line 2.* run\(\) .*line 5", err)


def test_files_that_are_not_its_own_are_not_replaced(sheet, cgps, tmp_path):
    (tmp_path / "test.tsv").write_text("mine")
    assert "not from an earlier split" in cgps("split", sheet, "--output_dir", tmp_path)[2]
    flags = ["--by", "random", "--output_dir", tmp_path / "s"]
    assert "--word does nothing" in cgps("split", sheet, *flags, "--word", "pay")[2]
    assert "is an input" in cgps("split", tmp_path / "s/train.tsv", *flags)[2]
    assert (tmp_path / "test.tsv").read_text() == "mine"


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("aux", ["trees", "none"])
def test_label_writes_the_text_as_it_was_written(aux, suffix, cgps, tmp_path):
    rows = [
        {"input": f"{verb.title()} {name}.", "output": f'{tool}(who="{name}", via="a  b")'}
        for verb, tool in VERBS.items()
        for name in ("Priya", "Omar", "Mei", "Sven")
    ]
    path, labelled = write_csv(tmp_path / "a.csv", rows), tmp_path / f"b.{suffix}"
    assert cgps("label", "--train_file", path, "--aux", aux, "--output_file", labelled)[0] == 0
    found = read_pairs(labelled)
    assert [{"input": row.source_text, "output": row.target_text} for row in found] == rows
    assert all(bool(row.aux) == (aux == "trees") for row in found)


def test_a_dataset_of_plain_files_keeps_its_text(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    (folder := tmp_path / "codes").mkdir()
    (folder / "train.csv").write_text("input,output\nNA,007\nnull,1.50\n")
    rows = own_data.load(None, dataset_name=str(folder))["train"]
    assert rows == pairs("NA -> 007", "null -> 1.50")


def test_a_run_takes_an_encoding_and_points_out_a_conflict(tmp_path, caplog):
    (path := tmp_path / "a.tsv").write_bytes("иди\tgo(a, b)\nИди!\tgo(b, a)\n".encode("cp1251"))
    settings = {"train_file": path, "encoding": "cp1251", "preset": "baseline"}
    assert make_plan(settings | {"unordered": True}).splits["train"][0].source == ["иди"]
    assert "two different targets" not in caplog.text
    make_plan(settings)
    assert "two different targets" in caplog.text


def test_a_run_splits_as_the_command_does_and_evaluate_finds_its_parts(
    cgps, short_outputs, tmp_path
):
    rows = [{"in": " ".join(row.source), "out": " ".join(row.target)} for row in short_pairs()[:80]]
    path, run = write_csv(tmp_path / "scan.csv", rows), tmp_path / "run"
    flags = ["train", "--train_file", path, "--preset", "baseline", "--max_steps", 2, *TINY_FLAGS]
    assert "generalization was not measured" in cgps(*flags, "--output_dir", tmp_path / "all")[1]
    out = cgps(*flags, "--split_by", "compound", "--output_dir", run)[1]
    assert "of 16 test rows" in out and "not measured" not in out
    assert "already has one" in cgps(*flags, "--split_by", "random", "--test_file", path)[2]

    cgps("split", path, "--output_dir", tmp_path / "s")
    assert cgps("evaluate", run, "--train_file", path)[0] == 0
    records = map(json.loads, (run / "test_predictions.jsonl").read_text().splitlines())
    sources = [row["source"] for row in read_parts(tmp_path / "s")["test"]]
    assert [record["source"] for record in records] == sources
    given = ["evaluate", run, "--test_file", tmp_path / "s/test.tsv", "--train_file"]
    assert cgps(*given, tmp_path / "s/train.tsv")[0] == 0
    assert "does not hold the pairs" in cgps(*given, tmp_path / "s/test.tsv")[2]
