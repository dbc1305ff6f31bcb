"""Official files, and the tasks that are converted from them. A local server stands for GitHub."""

import gzip
import io
import json
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit
from zipfile import ZipFile

import pytest
from pooch import HTTPDownloader

from modeling_cgps_aux import InputError, train
from modeling_cgps_aux.tasks import TASKS, cogs, downloads, real_requests
from modeling_cgps_aux.tasks.downloads import CHECKSUMS, OfficialFile, cache_dir

CONTENT = "IN: jump twice OUT: I_JUMP I_JUMP\nIN: läuft OUT: 走\n".encode()
BLOB_ID = "fdfe621731941b43589795c95803898ba1aafdfd"  # from git hash-object
FILE = OfficialFile("scan/a.txt", "https://example.org/a.txt")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = next((b for end, b in self.server.files.items() if self.path.endswith(end)), None)
        self.send_response(404 if body is None else 200)
        self.end_headers()
        is_dropped = len(self.server.requests) <= self.server.drops
        self.wfile.write((body or b"")[: 5 if is_dropped else None])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    """Every download goes to it. `files` maps the end of an address to its content."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.requests, running.files, running.drops = [], {"/a.txt": CONTENT}, 0
        local, download = f"http://127.0.0.1:{running.server_port}", HTTPDownloader.__call__
        monkeypatch.setattr(
            HTTPDownloader,
            "__call__",
            lambda self, url, *rest: download(self, local + urlsplit(url).path, *rest),
        )
        monkeypatch.setattr(downloads, "PAUSE_SECONDS", 0)
        monkeypatch.setitem(CHECKSUMS, FILE.name, sha256(CONTENT).hexdigest())
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def publish(server, monkeypatch):
    """Serves content of our own under an official file's name."""

    def serve(name, content):
        server.files[name.rpartition("/")[2]] = content
        monkeypatch.setitem(CHECKSUMS, name, sha256(content).hexdigest())

    return serve


def cached_files():
    return [path.name for path in cache_dir().rglob("*") if path.is_file()]


def texts(examples):
    return [(row.source_text, row.target_text) for row in examples]


@pytest.mark.parametrize("checksum", [sha256(CONTENT).hexdigest(), f"git:{BLOB_ID}", "rows:2"])
def test_a_download_is_retried_and_cached_and_a_damaged_copy_replaced(
    checksum, server, monkeypatch
):
    monkeypatch.setitem(CHECKSUMS, FILE.name, checksum)
    server.drops = 2
    assert FILE.locate(None).read_bytes() == FILE.locate(None).read_bytes() == CONTENT
    assert len(server.requests) == 3
    FILE.locate(None).write_bytes(b"damaged")
    assert FILE.locate(None).read_bytes() == CONTENT


def test_downloads_can_share_a_cache(server):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: FILE.locate(None).read_bytes(), range(4))) == {CONTENT}
    assert cached_files() == ["a.txt"]


@pytest.mark.parametrize(("files", "cause"), [({"/a.txt": b"other"}, "checksum"), ({}, "404")])
def test_a_bad_download_leaves_nothing_and_says_what_to_do(files, cause, server):
    server.files = files
    with pytest.raises(InputError, match=f"{cause}.*Get {FILE.url} .* save it as"):
        FILE.locate(None)
    assert cached_files() == []


def test_only_the_named_member_leaves_an_archive(publish):
    indices = json.dumps({"trainIdxs": [1], "devIdxs": [], "testIdxs": [0]}).encode()
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name in ("scan-splits/mcd1.json", "../outside.txt"):
            (member := tarfile.TarInfo(name)).size = len(indices)
            archive.addfile(member, io.BytesIO(indices))
    publish("scan/scan-splits.tar.gz", packed.getvalue())
    publish("scan/tasks.txt", CONTENT)
    assert texts(TASKS["scan/mcd1"].load(None)["train"]) == [("läuft", "走")]
    assert sorted(cached_files()) == ["mcd1.json", "scan-splits.tar.gz", "tasks.txt"]
    with pytest.raises(InputError, match=r"Could not make scan/mcd2\.json"):
        TASKS["scan/mcd2"].load(None)


def test_slog_takes_its_generalization_set_out_of_the_archive(publish, server):
    row = b"Bo hummed .\thum ( agent = Bo )\tmade_up\n"
    with ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("generalization_sets/gen_varfreeLF.tsv", row * 2)
    publish("slog/generalization_sets.zip", packed.getvalue())
    for name in ("train", "dev", "test"):
        publish(f"slog/{name}.tsv", row)
    splits = TASKS["slog"].load(None)
    assert [example.case for example in splits["gen"]] == ["made_up"] * 2
    assert server.requests[0].endswith("/data/varfree_LF/train.tsv")


def test_pizzas_orders_and_catalogues_are_converted(publish):
    for part in ("dev", "test"):
        row = {f"{part}.SRC": f"a {part} pie", f"{part}.EXR": "(ORDER (NUMBER 1 ) )"}
        publish(f"real/pizza/original/PIZZA_{part}.json", json.dumps(row).encode())
    for name in real_requests.CATALOGUES:
        publish(f"real/pizza/original/{name}.txt", f"a {name}\tdrinkType(A_B)".encode())
    task = TASKS["pizza"]
    assert texts(task.load(None)["train"]) == [("a dev pie", "( ORDER ( NUMBER 1 ) )")]
    lines = task.values(None).read_text().splitlines()
    assert lines[:2] == ["slot\tphrase\tvalue", "DRINKTYPE\ta container\tA_B"] and len(lines) == 8


def test_snips_chunks_become_a_request_and_its_slots(publish):
    chunks = [
        {"text": '"Play" '},
        {"text": "Zoë (live) Jr.", "entity": "artist"},
        {"text": " 1.5?"},
    ]
    for intent in real_requests.INTENTS:
        content = json.dumps({intent: [{"data": chunks}]}, ensure_ascii=False)
        publish(f"real/snips/original/train_{intent}_full.json", content.encode("latin-1"))
        publish(f"real/snips/original/validate_{intent}.json", content.encode())
    splits = TASKS["snips/full"].load(None)
    assert splits["train"] == splits["test"]
    expected = '"Play" Zoë live Jr . 1.5 ?', "( PlayMusic ( artist Zoë live Jr . ) )"
    assert texts(splits["test"])[3] == expected


@pytest.mark.parametrize(("name", "sizes"), [("pizza", [348, 1357]), ("snips", [490, 700])])
def test_the_originals_download_to_the_rows_of_the_converted_files(name, sizes, server, data_dir):
    for path in (data_dir / "real" / name).glob("original/*.gz"):
        server.files[path.stem] = gzip.decompress(path.read_bytes())
    splits = TASKS[name].load(None)
    assert list(map(len, splits.values())) == sizes
    assert splits == TASKS[name].load(data_dir)


def test_the_variable_free_sets_are_whole(server, data_dir):
    for name in cogs.FILE_NAMES.values():
        server.files[name] = gzip.decompress((data_dir / f"cogs_varfree/{name}.gz").read_bytes())
    assert list(map(len, TASKS["cogs/varfree"].load(None).values())) == [24155, 3000, 3000, 21000]
    assert len(cogs.SLOG_FILES["gen"].locate(data_dir).read_bytes().splitlines()) == 17_000


def test_a_run_on_pizza_ignores_the_order_of_children(tmp_path):
    (folder := tmp_path / "real/pizza").mkdir(parents=True)
    for name in ("train", "test"):
        rows = (f"{name} {word} pie\t( ORDER ( TOPPING {word.upper()} ) )\n" for word in "abc")
        (folder / f"{name}.tsv").write_text("".join(rows))
    settings = {"task": "pizza", "preset": "pointer", "max_steps": 1, "data_dir": str(tmp_path)}
    result = train(output_dir=tmp_path / "run", **settings)
    assert result.record.settings["unordered"]
    assert "test_tuning_exact_match" not in result.scores  # none of its test rows was tuned on
    assert "CC BY-NC" in (result.output_dir / "README.md").read_text()
