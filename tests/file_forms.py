"""The same four pairs, in every form of file that people save."""

import gzip
import io
import json
import tarfile
import unicodedata
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from modeling_cgps_aux import Example

PAIRS = [("jump twice", "J J"), ("NA", "null"), ("läuft 007", "走 007"), ("jump", "J")]
EXAMPLES = [Example(source.split(), target.split()) for source, target in PAIRS]
RECORDS = [{"source": source, "target": target} for source, target in PAIRS]


def lines(template, header=None):
    return "\n".join([*[header] * (header is not None), *(template.format(*p) for p in PAIRS), ""])


def chat(source, target, role="role", content="content", speakers=("user", "assistant")):
    return [
        {role: who, content: text} for who, text in zip(speakers, (source, target), strict=True)
    ]


def tool_call(name, arguments):
    return {"id": "7", "type": "function", "function": {"name": name, "arguments": arguments}}


def calling(*calls, **reply):
    reply |= {"role": "assistant", "tool_calls": list(calls)}
    return {"messages": [{"role": "user", "content": "Call Mei."}, reply]}


def json_lines(record):
    return "".join(json.dumps(record(*pair)) + "\n" for pair in PAIRS)


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def zipped(files):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return saved.getvalue()


def strict(book):
    """The workbook with the namespaces of Strict Open XML."""
    spaces = {
        b"schemas.openxmlformats.org/spreadsheetml/2006": b"purl.oclc.org/ooxml/spreadsheetml",
        b"schemas.openxmlformats.org/officeDocument/2006": b"purl.oclc.org/ooxml/officeDocument",
    }
    archive = zipfile.ZipFile(io.BytesIO(book))
    files = {name: archive.read(name) for name in archive.namelist()}
    for usual, other in spaces.items():
        files = {name: content.replace(usual, other) for name, content in files.items()}
    return zipped(files)


def tarred(name, content):
    with tarfile.open(fileobj=(saved := io.BytesIO()), mode="w:gz") as archive:
        (member := tarfile.TarInfo(name)).size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return saved.getvalue()


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), saved := io.BytesIO())
    return saved.getvalue()


HEADER = ["Input", "Output"]
LEXICON = "".join(f"w{n},T{n}\n" for n in range(5))
CSV = lines("{},{}", "source,target")
FORMS = {
    "scan.txt": lines("IN: {} OUT: {}"),
    "plain.csv": CSV,
    "fenced.csv": f"```csv\n{CSV}```\n",
    "misnamed.tsv": CSV,
    "bare.tsv": lines("{}\t{}"),
    "bare.txt": lines("{};{}"),
    "bare-with-cases.tsv": lines("{}\t{}\tin_distribution"),
    "bare-with-margin.csv": lines(",{},{},,"),
    "semicolons.csv": lines("{};{}", "Commands;ACTIONS"),
    "hint.csv": lines("{};{}", "sep=;\ninput;output"),
    "swapped.tsv": lines("{1}\t{0}", "output\tinput"),
    "quoted.csv": lines('"{}" , "{}" ', '"source","target"'),
    "quoted.tsv": lines('"{}"\t"{}"', "source\ttarget"),
    "tab-in-a-cell.tsv": lines("{}\t{}").replace("jump twice", '"jump\ttwice"'),
    "title.csv": lines(" {} ,{}\n,\n", "My pairs,\nExported,2026\n\n Source , Target "),
    "title-that-is-a-name.csv": lines("{},{}", "Commands\nsource,target"),
    "index.csv": lines("7,{},{},", ",source,target,notes"),
    "joined.csv": CSV.replace("NA,", "Source,Target\nNA,"),
    "decomposed.csv": unicodedata.normalize("NFD", CSV),
    "mark.csv": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "excel.txt": CSV.replace(",", "\t").encode("utf-16"),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "pandas.csv": "source,target\n" + "".join(f'"{e.source}","{e.target}"\n' for e in EXAMPLES),
    "numpy.csv": "source,target\n"
    + "".join(f"{e.source};{e.target}\n".replace(",", "").replace(";", ",") for e in EXAMPLES),
    "rows.jsonl": "\n\n".join(map(json.dumps, RECORDS)),
    "lists.jsonl": "\n".join(json.dumps(example.to_row()) for example in EXAMPLES),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "array.json": json.dumps(RECORDS, indent=2),
    "array.jsonl": json.dumps(RECORDS),
    "positions.json": json.dumps(PAIRS),
    "positions.txt": json.dumps(PAIRS),
    "positions-with-header.json": json.dumps([["Input", "Output"], *PAIRS]),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "columns.json": json.dumps({key: [row[key] for row in RECORDS] for key in RECORDS[0]}),
    "pandas.json": json.dumps({k: dict(enumerate(row[k] for row in RECORDS)) for k in RECORDS[0]}),
    **{
        f"{layout}.json": pd.DataFrame(RECORDS).to_json(orient=layout)
        for layout in ("split", "index", "table")
    },
    "reordered.json": json.dumps(
        {"in": dict(enumerate(p[0] for p in PAIRS)), "out": {n: PAIRS[n][1] for n in (3, 1, 0, 2)}}
    ),
    "small-letters.txt": lines("in: {} out: {}"),
    "line-break.tsv": lines("{}\t{}\tyes", "in\tout\tchecked").replace("J J", '"J\nJ"'),
    "table.md": lines("| {} | {} |", "# Pairs\n\n| input | output |\n|:--|-|"),
    "ruled.tsv": lines("{}\t{}", "source\ttarget\n------\t------"),
    "invisible.csv": CSV.replace("jump,", "jump\u200b,").replace("target", "tar\xadget"),
    "coloured.csv": CSV.replace("jump,", "\x1b[1;32mjump\x1b[0m,"),
    "speakers.csv": lines("{},{}", "user,assistant"),
    "twice-packed.zip": zipped({"pairs.csv.gz": gzip.compress(CSV.encode())}),
    "pasted.xlsx": workbook(pairs=[("jump_x000D_\ntwice", "J J"), *PAIRS[1:]]),
    "escaped.xlsx": workbook(pairs=[("jump_x000A_twice", "J J"), *PAIRS[1:]]),
    "hidden.xlsx": workbook(hidden=[HEADER, ["old", "OLD"]], pairs=PAIRS),
    "wrapped-pair.jsonl": json_lines(
        lambda source, target: {"input": {"prompt": source}, "output": {"response": target}}
    ),
    "logged-chat.jsonl": json_lines(
        lambda *pair: {"user": "ann", "model": "large", "messages": chat(*pair)}
    ),
    "prompts.csv": lines("{},{}", "Prompt,Completion"),
    "book.xlsx": workbook(
        pairs=[["My pairs"], [], [None, *HEADER], *([None, *p] for p in PAIRS)], notes=[["Hi"]]
    ),
    "bare.xlsx": workbook(pairs=PAIRS),
    "packed.zip": zipped({"data/pairs.csv": CSV, "__MACOSX/._pairs.csv": "x"}),
    "packed.tar.gz": tarred("pairs.csv", CSV.encode()),
    "rows.parquet": parquet(RECORDS),
    "chat.parquet": parquet([{"messages": chat(*pair)} for pair in PAIRS]),
    "chat.jsonl": json_lines(
        lambda *pair: {"messages": [{"role": "system", "content": "Hi"}, *chat(*pair)]}
    ),
    "bare-chat.jsonl": json_lines(
        lambda source, target: chat([{"type": "text", "text": source}], target)
    ),
    "sharegpt.jsonl": json_lines(
        lambda *pair: {"conversations": chat(*pair, "from", "value", ("human", "gpt"))}
    ),
    "turns.jsonl": json_lines(
        lambda *pair: {"prompt": chat(*pair)[:1], "completion": chat(*pair)[1:]}
    ),
}
