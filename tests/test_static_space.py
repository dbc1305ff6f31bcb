"""The static Space: what is uploaded, and the page in a browser that reaches nothing else."""

import json
import mimetypes
import random
import re
import runpy
import shutil
import sys
import threading
import unicodedata
from contextlib import contextmanager
from hashlib import sha256
from unittest.mock import Mock

import pytest
from export_speed import agreement
from huggingface_hub import RepoCard
from playwright.sync_api import expect, sync_playwright
from support import SHIPPED
from test_export import REQUESTS, train_anchor
from test_spelling import FORMATS, NAMES, filled
from transformers import BertTokenizer, T5Tokenizer

from modeling_cgps_aux import Example, InputError, build_tokenizer
from modeling_cgps_aux.data.spelling import as_written
from modeling_cgps_aux.models.anchor_inputs import Reader
from modeling_cgps_aux.models.anchor_values import Request
from modeling_cgps_aux.models.processing import processor_for
from modeling_cgps_aux.runs.kinds import open_model
from modeling_cgps_aux.sharing import page as libraries
from modeling_cgps_aux.sharing.page import describe_spelling
from modeling_cgps_aux.sharing.runtime import Predictor
from modeling_cgps_aux.tasks import downloads
from modeling_cgps_aux.tasks.scan import all_pairs

FAST = SHIPPED / "fast-length"
LONGEST = "jump around left thrice after walk around right thrice"
PREDICT = """async (commands) => {
    const [{ Model }, { load }] = [await import("./model.js"), await import("./parts.js")];
    const [model, found] = [await Model.open(await load("page.json", "json")), []];
    for (const command of commands) found.push(await model.predict(command));
    return found;
}"""
SPELL = """async ([settings, commands, outputs]) => {
    const spelling = new (await import("./spelling.js")).Spelling(settings);
    const encode = (command) => {
        try { return spelling.encode(spelling.read(command)) }
        catch (error) { return error.message }
    };
    return [commands.map(encode), outputs.map((tokens) => spelling.text(tokens))];
}"""


@contextmanager
def served(folder):
    with libraries.page_server(folder, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    if not shutil.which("npm"):
        pytest.skip("npm, which fetches the page's libraries, is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser, tmp_path_factory, monkeypatch):
    """Opens a folder's page. It may ask for nothing but that folder's files, and throw nothing."""
    monkeypatch.setenv("CGPS_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "libraries"))

    @contextmanager
    def opened(folder, query="", width=1200, **options):
        size, faults = {"width": width, "height": 800}, []
        with served(folder) as url, browser.new_page(viewport=size, **options) as page:

            def refuse(route):
                faults.append(route.request.url)
                route.abort()

            page.context.route(re.compile(f"^(?!{re.escape(url)}/)"), refuse)
            page.on("pageerror", faults.append)
            page.goto(f"{url}/{query}")
            expect(page.get_by_text("Loading the model")).to_be_hidden(timeout=120_000)
            yield page
        assert faults == []

    return opened


def submit(page, command):
    page.get_by_role("textbox").fill(command)
    page.get_by_role("textbox").press("Enter")
    expect(page.locator("#result")).to_have_attribute("aria-busy", "false", timeout=60_000)


def download_space(hub, folder):
    for name, content in hub.files("lab/page", "space").items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def background(page):
    return page.evaluate("getComputedStyle(document.body).backgroundColor")


@pytest.mark.slow
def test_a_published_space_works_on_a_free_plan_and_a_phone(
    visit, cgps, hub, tmp_path, monkeypatch
):
    hub.has_paid_plan = False
    done = cgps("publish", FAST, "lab/page", "--static_space")
    assert done == (0, f"{hub.url}/spaces/lab/page\n", "Tracing model.onnx.\n")
    download_space(hub, tmp_path)
    metadata = RepoCard.load(tmp_path / "README.md").data
    assert (metadata["sdk"], metadata["app_file"]) == ("static", "index.html")

    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")  # as on some Windows computers
    with visit(tmp_path, width=390, color_scheme="dark") as page:
        result = page.locator("#result")
        expect(page.locator("#introduction")).to_contain_text("more than 22 actions")
        expect(page.locator("#key")).to_contain_text("repetitions that are still to come")
        expect(page.locator("#guide")).to_contain_text("“around left” turns and acts four times")
        expect(result.locator("h2")).to_have_text("4 actions for “jump left twice”")
        expect(page.get_by_label("Command")).to_have_value("")  # or typing would join it
        example = page.locator("#examples button").last
        example.click()
        expect(result.locator("h2")).to_contain_text(example.inner_text(), timeout=60_000)

        submit(page, "Jump twice.")
        assert result.locator(".box").all_text_contents() == [
            "clause 0repeats 1I_JUMPsteps 0",
            "clause 0repeats 0I_JUMPsteps 0",
        ]
        expect(result.locator(".note")).to_have_count(0)
        submit(page, "jump")
        expect(result.locator("h2")).to_have_text("1 action for “jump”")
        submit(page, "jump and")
        expect(result.locator(".warning").last).to_contain_text("ends with a word like 'and'")
        submit(page, "jump twise")
        expect(result).to_contain_text("word 'twise' in a command. Nearest known words: twice,")
        submit(page, " ")
        expect(result).to_have_text("The command is empty.")

        for command, tiles in (("x" * 300, 0), (LONGEST, 48)):
            submit(page, command)
            expect(result.locator(".tile")).to_have_count(tiles)
            assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert background(page) == "rgb(11, 15, 25)"
        page.screenshot(path=tmp_path / "phone.png", full_page=True)

    for name in ("model.onnx", "onnxruntime.js"):
        (tmp_path / name).rename(away := tmp_path / "away")
        with visit(tmp_path, "?__theme=light", color_scheme="dark") as page:
            expect(page.get_by_role("alert")).to_contain_text("Check your connection")
            assert background(page) == "rgb(255, 255, 255)"
            page.get_by_label("Command").fill("walk")
            away.rename(tmp_path / name)
            page.get_by_role("button", name="Try again").click()
            expect(page.locator("#result")).to_contain_text("4 actions", timeout=60_000)
            expect(page.get_by_label("Command")).to_have_value("walk")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fast-length", "paper-length"])
def test_the_browser_answers_and_warns_as_the_model_does(name, visit, cgps, tmp_path):
    assert cgps("export", SHIPPED / name, "--page", "--output_dir", tmp_path)[0] == 0
    predictor, rng = open_model(SHIPPED / name).predictor, random.Random(0)
    commands = [" ".join(row.source) for row in rng.sample(all_pairs(), 10)]
    commands += [" ".join(rng.choices([*predictor.processor.words], k=n)) for n in range(1, 16)]
    with visit(tmp_path) as page:
        answers = page.evaluate(PREDICT, commands)
    for answer, found in zip(answers, predictor.stream(commands), strict=True):
        assert answer == {
            "words": found.source.split(),
            "aux": list(found.aux.values()),
            "confidence": pytest.approx(found.confidence, abs=1e-3),
            **{key: getattr(found, key) for key in ("tokens", "text", "truncated", "warnings")},
        }
    assert sum(bool(answer["warnings"]) for answer in answers) > 10


@pytest.mark.slow
def test_users_text_stays_text(visit, pointing_run, cgps, tmp_path):
    assert cgps("export", pointing_run, "--page", "--output_dir", tmp_path)[0] == 0
    with visit(tmp_path) as page:
        submit(page, "w <b>and</b> z")
        assert page.locator(".box").all_text_contents() == [
            "place <u>start</u><i>z</i>word 2 (z)",
            "place end<i>w</i>word 0 (w)",
        ]
        expect(page.locator("i, u, h2 b, #examples b, #words b")).to_have_count(0)
        submit(page, "<img/src=x>")
        expect(page.locator("p.error")).to_contain_text("'<img/src=x>'")
        expect(page.locator("img")).to_have_count(0)


@pytest.mark.slow
@pytest.mark.parametrize("has_encoder", [True, False])
def test_an_anchor_page_answers_as_python_does(has_encoder, visit, cgps, hub, tmp_path):
    run, site = train_anchor(tmp_path, has_encoder), tmp_path / "site"
    assert cgps("publish", run, "lab/page", "--static_space", "--bits", 8)[0] == 0
    download_space(hub, site)
    requests = [text.encode(errors="replace").decode() for text in REQUESTS]
    requests += ["  Ring\tÅsa-Li O’Neil at 7:30p.m.! ", "Call [MASK] ∮∮", "Call " + "Farid " * 150]

    with visit(site, width=390) as page:
        expected = map(Predictor(site), requests)
        for ours, theirs in zip(page.evaluate(PREDICT, requests), expected, strict=True):
            assert all(agreement(ours, theirs)) and ours.get("aux") == theirs.get("aux")
            assert ours.get("confidence") == pytest.approx(theirs.get("confidence"), abs=1e-3)

        result = page.locator("#result")
        submit(page, "Call Bruno Reyes.")
        assert json.loads(result.locator("pre").inner_text())["arguments"] == {"who": "Bruno Reyes"}
        assert "".join(result.locator("mark").all_text_contents()) == "Bruno Reyes"
        cells = result.locator("tr").last.locator("td")
        expect(cells).to_have_text(["who = Bruno Reyes", "Bruno Reyes"])
        expect(result.locator(".confidence")).to_have_text(re.compile(r"Confidence: \d+%"))
        submit(page, "Don't call Ada.")
        expect(result.locator(".warning")).to_contain_text("This answer may be wrong")
        submit(page, f"Call <img src=x> {'A' * 90}")
        expect(result.locator("h2")).to_contain_text("<img src=x>")
        expect(page.locator("img")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        submit(page, " ")
        expect(result).to_have_text("The command is empty.")

    for name in ("pyodide.asm.wasm", "tokenizers.js"):
        (site / name).rename(away := tmp_path / "away")
        with visit(site) as page:
            expect(page.get_by_role("alert")).to_contain_text("Check your connection")
        away.rename(site / name)


@pytest.mark.parametrize("kind", ["WordPiece", "Unigram"])
def test_the_page_finds_the_words_of_each_piece_with_no_offsets(kind, monkeypatch):
    """As the English encoder's tokenizer splits a text, and as the multilingual one's does."""
    pieces = ["[UNK]", "ring", "打电话", "打", "给", "zo", "z", "o", "e", "!"]
    if kind == "WordPiece":
        numbered = {piece: index for index, piece in enumerate([*pieces, "##e"])}
        real = BertTokenizer(vocab=numbered).backend_tokenizer
    else:
        scored = [(piece, -1.0) for piece in ["<pad>", "</s>", *pieces, "▁", "▁zo"]]
        real = T5Tokenizer(vocab=scored, extra_ids=0).backend_tokenizer
    for name in ("host", "pyodide.ffi", "predictor", "onnxruntime", "tokenizers"):
        monkeypatch.setitem(sys.modules, name, Mock())
    encoding = runpy.run_path(libraries.WEB / "anchor/browser.py")["Encoding"]

    def ids(text, add_special_tokens=False):
        return real.encode(text, add_special_tokens=add_special_tokens).ids

    stand_in = Mock(ids=ids, limit=512, encode=lambda text: encoding(stand_in, text))
    for text in ("给 zoe 打电话!", "  ring\tzoe  ∮∮ ring! ", "qq zoe"):
        ours, theirs = (Reader(None, own)._pieces(Request(text)) for own in (stand_in, real))
        assert ours[0] == theirs[0] and ours[1].tolist() == theirs[1].tolist(), text


def tokenizers():
    """Tokenizers of every style, each with its training pairs as they were written."""
    lowered = [(f"Call {name}.", f"call({name.lower()})") for name in ("Bo", "Ada", "Σίσυφος")]
    lowered = [row for pair in lowered for row in filled(pair, "")]
    for rows in (*(filled(written, *NAMES) for written, _ in FORMATS.values()), lowered):
        splits, style = as_written({"train": rows})
        yield build_tokenizer(splits["train"], style), rows, splits["train"]
    plain = [["walk", "while spinning", "?"], ["Straße", "ılık", "café", "Will", "will", "𐐷"]]  # noqa: RUF001
    rows = [Example([*words, "__proto__", "10", "2"], ["GO", "a b"]) for words in plain]
    yield build_tokenizer(rows), rows, rows


def variants(command, rng):
    yield from (command, command.upper(), command.lower(), command.title(), command[:-1])
    yield from (f"“{command}”!", f" {command}\n".replace(" ", "\t\u00a0"), "", "?!")
    yield from (unicodedata.normalize("NFD", command), f"{command} " * 600)
    for _ in range(40):
        at, extra = rng.randrange(len(command)), rng.choice(["", " ", "e", ".", ",", "😀", "7"])
        yield command[:at] + extra + command[at + rng.randrange(2) :]


@pytest.mark.slow
def test_the_page_reads_commands_and_spaces_outputs_as_python_does(visit, cgps, tmp_path):
    def encode(processor, command):
        try:
            return processor.encode(command)
        except InputError as error:
            return str(error)

    cgps("export", FAST, "--page", "--output_dir", tmp_path)
    rng = random.Random(0)
    with visit(tmp_path) as page:
        for tokenizer, written, split in tokenizers():
            processor = processor_for(tokenizer)
            commands = [text for row in written for text in variants(" ".join(row.source), rng)]
            outputs = [list(row.target) for row in split]
            outputs += [rng.sample(tokens, len(tokens)) for tokens in outputs] + [[]]
            ids, texts = page.evaluate(SPELL, [describe_spelling(processor), commands, outputs])
            assert {type(each) for each in ids} == {list, str}
            expected = {command: encode(processor, command) for command in commands}
            assert dict(zip(commands, ids, strict=True)) == expected
            assert texts == list(map(processor.text, outputs))


@pytest.mark.parametrize("has_npm", [False, True], ids=["no npm", "npm fails"])
def test_a_library_that_npm_does_not_give_is_downloaded(has_npm, tmp_path, monkeypatch):
    (package := tmp_path / "site/some@1.0").mkdir(parents=True)
    (package / "main.js").write_bytes(b"right")
    if has_npm:
        (tmp_path / "npm").write_text("#!/bin/sh\nexit 1\n")
        (tmp_path / "npm").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(downloads.CHECKSUMS, "web/some@1.0/main.js", sha256(b"right").hexdigest())
    monkeypatch.setattr(downloads, "PAUSE_SECONDS", 0)
    with served(tmp_path / "site") as url:
        monkeypatch.setattr(libraries, "CDN", url)
        files = libraries.NpmPackage("some", "1.0", {"main.js": "some.js"}).fetch()
    assert files["some.js"].read_bytes() == b"right"


def test_libraries_that_cannot_be_had_leave_no_empty_space(cgps, hub, monkeypatch):
    monkeypatch.setattr(downloads.hub, "HF_HUB_OFFLINE", True)
    status, _, err = cgps("publish", FAST, "lab/page", "--static_space")
    assert (status, hub.requests) == (2, []) and "Could not download web/onnxruntime-web" in err
    assert "not allowed with" in cgps("publish", FAST, "lab/page", "--static_space", "--space")[2]
