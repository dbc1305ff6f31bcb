import bz2
import gzip
import io
import json
import lzma
import sys

import pytest
from file_forms import CSV, RECORDS, parquet, workbook, zipped
from support import commands_in
from xopen import xopen

from modeling_cgps_aux import Example, InputError
from modeling_cgps_aux.data.files import read_pairs
from modeling_cgps_aux.data.paths import refuse_overwriting, replacing, write_text
from modeling_cgps_aux.data.tables import Columns
from modeling_cgps_aux.data.text import read_json, read_json_rows, read_text, read_yaml
from modeling_cgps_aux.tasks.scan import load_split

TEXT = "IN: jump twice OUT: I_JUMP I_JUMP\nIN: läuft OUT: 走\n"
CONTENT = TEXT.encode()


def zstd(data):
    with xopen(packed := io.BytesIO(), "wb", format="zst", threads=0) as file:
        file.write(data)
    return packed.getvalue()


SAVED_FORMS = {
    "plain": CONTENT,
    "gzip": gzip.compress(CONTENT),
    "xz": lzma.compress(CONTENT),
    "bzip2": bz2.compress(CONTENT),
    "zstd": zstd(CONTENT),
    "utf-32": TEXT.encode("utf-32"),
    "utf-16, big-endian": TEXT.encode("utf-16-be"),
    "mark": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "utf-16 without a mark": TEXT.encode("utf-16-le"),
    "crlf": CONTENT.replace(b"\n", b"\r\n"),
    "cr": CONTENT.replace(b"\n", b"\r"),
    "blank lines and spaces": b"\n" + CONTENT.replace(b"\n", b" \n\n ").replace(b" ", b" \t"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_files_as_people_save_them(form, tmp_path):
    path = tmp_path / "pairs.txt"
    path.write_bytes(SAVED_FORMS[form])
    assert read_pairs(path) == [
        Example(["jump", "twice"], ["I_JUMP"] * 2),
        Example(["läuft"], ["走"]),
    ]
    assert commands_in(path) == [["jump", "twice"], ["läuft"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CONTENT + b"\nIN: walk\n", "line 4: The target is empty"),
        (b"IN: a OUT: A IN: b OUT: B\n", "line 1: expected"),
        (b"IN: a OUT: A\nIN: \x81\x8d OUT: BB", "is not UTF-8"),
        (gzip.compress(CONTENT, mtime=0)[:-9], "is damaged"),  # the bytes go into the test's id
        (gzip.compress(CONTENT, mtime=0)[:10] + b"\xff" * 20, "is damaged"),
        (CONTENT + b"\0", "zero byte"),
        (b"IN: a\0b OUT: A\nIN: \xc3\xa4\0c OUT: BB\n", "zero byte"),
        (b"\n", "holds no pairs"),
    ],
)
def test_broken_files_are_named_with_their_line(content, message, tmp_path):
    (tmp_path / "pairs.txt").write_bytes(content)
    with pytest.raises(InputError, match=f"pairs.txt.*{message}"):
        read_pairs(tmp_path / "pairs.txt")


@pytest.mark.parametrize("text", ["прыгай дважды\tJ J\n", "x ∀ )\t) x\n)\t∀ (\n", "é é\té\n" * 40])
def test_utf_8_that_is_unlike_prose_is_still_utf_8(text, tmp_path):
    (path := tmp_path / "pairs.tsv.gz").write_bytes(text.encode())  # a browser has unpacked it
    assert commands_in(path) == [line.split("\t")[0].split() for line in text.splitlines()]


def saved_in(encoding, command, folder):
    (path := folder / "pairs.csv").write_bytes(f"input,output\n{command},X\n".encode(encoding))
    return path


@pytest.mark.parametrize(
    "command",
    [
        "läuft € 5",
        "Règle le réveil d’Hélène",
        "¿Dónde está el niño?",
        "Call Zoë",
        "Chiama Niccolò più tardi",
    ],
)
def test_windows_1252_needs_no_flag(command, tmp_path, caplog):
    assert read_pairs(saved_in("cp1252", command, tmp_path))[0].source_text == command
    assert "read as Windows-1252" in caplog.text


@pytest.mark.parametrize(
    ("encoding", "command"),
    [
        ("cp1251", "Позвони Ивану"),
        ("cp1253", "Κάλεσε τον Νίκο"),
        ("cp1250", "Włącz światło u Małgorzaty"),
        ("shift_jis", "田中さんに電話して"),
        ("gbk", "查一下天津的天气"),
    ],
)
def test_another_code_page_must_be_named(encoding, command, tmp_path):
    with pytest.raises(InputError, match=r"line 2: .*--encoding"):
        read_pairs(saved_in(encoding, command, tmp_path))
    for actual in (encoding, "utf-8", "utf-16"):  # one flag serves all the files of a command
        (row,) = read_pairs(saved_in(actual, command, tmp_path), Columns(encoding=encoding))
        assert row.source_text == command


def test_only_a_real_encoding_can_be_named_and_only_by_the_flag(tmp_path):
    path = saved_in("utf-8", command := "set charset=windows-1252 for café", tmp_path)
    assert read_pairs(path)[0].source_text == command
    with pytest.raises(InputError, match="no encoding 'klingon'"):
        read_pairs(path, Columns(encoding="klingon"))


def test_a_benchmarks_files_need_none_of_the_readers_libraries(tmp_path, monkeypatch):
    for library in ("charset_normalizer", "xopen", "ijson", "pooch"):
        monkeypatch.setitem(sys.modules, library, None)
    (tmp_path / "scan").mkdir()
    (tmp_path / "scan/tasks.txt.gz").write_bytes(gzip.compress(TEXT.encode("utf-16")))
    indices = {"trainIdxs": [0], "devIdxs": [], "testIdxs": [1]}
    (tmp_path / "scan/mcd1.json").write_text(json.dumps(indices))
    assert load_split("mcd1", tmp_path)["test"] == [Example(["läuft"], ["走"])]


def test_an_index_outside_the_pairs_is_refused(tmp_path):
    (tmp_path / "scan").mkdir()
    (tmp_path / "scan/tasks.txt").write_bytes(CONTENT)
    (tmp_path / "scan/mcd1.json").write_text(json.dumps({"trainIdxs": [0, -1]}))
    with pytest.raises(InputError, match="trainIdxs holds -1"):
        load_split("mcd1", tmp_path)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(OSError), replacing(path) as partial:
        partial.write_text("half of the n")
        raise OSError("disk full")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("file", "old")]


def test_writing_through_a_link_keeps_the_link(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "file")
    write_text(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "file").read_text() == "new"
    with pytest.raises(InputError, match="is a folder"):
        write_text(tmp_path, "new")


@pytest.mark.parametrize("read", [read_json, read_yaml])
@pytest.mark.parametrize("value", ["9" * 5000, "[" * 3000], ids=["long", "deep"])
def test_what_is_past_a_parsers_limits_is_refused(read, value, tmp_path):
    (path := tmp_path / "file").write_text(f'{{"a": {value}}}')
    with pytest.raises(InputError, match="too long, or brackets"):
        read(path)
    assert read_json_rows(path) == {"line 1": None}


@pytest.mark.parametrize("read", [read_text, read_pairs])
def test_a_stray_zero_byte_is_refused_wherever_it_is(read, tmp_path):
    for text in (b"jump twice\tJ J\n", b"jump twice\tJ JJ\n"):
        for at in range(len(text) + 1):
            (path := tmp_path / "a.tsv").write_bytes(text[:at] + b"\0" + text[at:])
            with pytest.raises(InputError, match="zero byte"):
                read(path)


@pytest.mark.parametrize("name", ["a.yaml", "a.yaml.gz"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_preset_is_unpacked_by_its_content(name, pack, tmp_path):
    (path := tmp_path / name).write_bytes(pack("seed: 1\n".encode("utf-8-sig")))
    assert read_yaml(path) == {"seed": 1}


@pytest.mark.parametrize("form", ["packed.csv.gz", "packed.zip", "book.xlsx", "rows.parquet"])
def test_unpacked_size_is_limited(form, tmp_path, monkeypatch):
    monkeypatch.setattr("modeling_cgps_aux.data.text.MAX_UNPACKED", 50_000)
    contents = {
        "packed.csv.gz": gzip.compress(CSV.encode() * 2000),
        "packed.zip": zipped({"a.csv": CSV * 2000}),
        "book.xlsx": workbook(a=[["a", "A"]] * 1000),
        "rows.parquet": parquet(RECORDS * 2000),
    }
    (path := tmp_path / form).write_bytes(contents[form])
    with pytest.raises(InputError, match="unpacks to more than"):
        read_pairs(path)
    path.write_text(CSV * 2000)
    assert len(read_pairs(path)) == 8000


def test_no_name_of_an_input_can_be_written_to(tmp_path):
    for name in ("a.src", "a.tgt", "other"):
        (tmp_path / name).write_text("a")
    (tmp_path / "link").symlink_to(tmp_path / "a.src")
    for name in ("link", "a.tgt"):
        with pytest.raises(InputError, match="is an input"):
            refuse_overwriting(tmp_path / name, None, tmp_path / "a.src")
    refuse_overwriting(tmp_path / "other", tmp_path / "a.src")
