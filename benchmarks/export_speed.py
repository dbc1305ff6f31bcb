"""An export beside its model's pipeline, each in a process of its own. Times are CPU times."""

import json
import re
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from cost import cost_of
from scaling import whole_command

from modeling_cgps_aux.runs.kinds import open_model
from modeling_cgps_aux.runs.publishing import assemble_model
from modeling_cgps_aux.runs.saved import Request
from modeling_cgps_aux.sharing.export import SAME_CONFIDENCE, exportable, write_export

OPENERS = {
    "export": "sys.path.append(folder); from predictor import Predictor; ask = Predictor(folder)",
    "model": "import torch, transformers; torch.set_num_threads(1)\n"
    "pipe = transformers.pipeline(model=folder, trust_remote_code=True, device='cpu')\n"
    "ask = lambda request: pipe([request])[0]",
}
PROGRAM = """
import json, sys, time
folder, requests = sys.argv[1], json.load(sys.stdin)
{opener}
records, ends = [], []
for request in requests:
    records.append(ask(request))
    ends.append(time.process_time())
json.dump(dict(records=records, ends=ends), sys.stdout)
"""
STARTS = 3


def answer(folder: Path, requests: list[str]) -> dict[str, Any]:
    program = PROGRAM.format(opener=OPENERS[folder.name])
    cost = cost_of([sys.executable, "-c", program, str(folder)], input=json.dumps(requests))
    return json.loads(cost.output) | {"peak": cost.peak}


def measure(folder: Path, requests: list[str]) -> tuple[list[dict[str, Any]], list[float]]:
    """The records, and the figure of each row."""
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    runs = [answer(folder, own) for own in [requests, *[requests[:1]] * (STARTS - 1)]]
    start, (first, *_, last) = statistics.median(run["ends"][0] for run in runs), runs[0]["ends"]
    each = (last - first) / (len(requests) - 1)
    return runs[0]["records"], [size / 1e6, start, runs[0]["peak"] / 1e6, 1000 * each]


def agreement(ours: dict[str, Any], theirs: dict[str, Any]) -> list[bool]:
    """In text, in confidence, in the checks that failed, and in all three."""
    both = (ours, theirs)
    checks = {re.sub(r"\d+%", "", own.get("warning") or own.get("error", "")) for own in both}
    gap = abs(ours.get("confidence", 0) - theirs.get("confidence", 0))
    same = [ours.get("text") == theirs.get("text"), gap <= SAME_CONFIDENCE, len(checks) == 1]
    return [*same, all(same)]


def export_rows(data_dir: str | None, model: str | None = None) -> list[list[str]]:
    """`model` is a run of a built-in task. By default, one is trained on SNIPS."""
    with tempfile.TemporaryDirectory() as name:
        root, place = Path(name), {"data_dir": str(Path(data_dir).resolve())} if data_dir else {}
        if not model:
            whole_command({"task": "snips", "preset": "anchor"} | place, model := f"{root}/run")
        saved = exportable(open_model(model, "cpu"))
        requests = [row.source_text for row in saved.held_out(Request(data_dir=data_dir))]
        (root / "export").mkdir()
        write_export(saved, root / "export", data_dir=data_dir)
        assemble_model(Path(model), root / "model", "model")
        (ours, new), (theirs, old) = (measure(root / kind, requests) for kind in OPENERS)

    rows = [[f"On {len(requests):,} test requests", "Export", "Pipeline", "Ratio"]]
    forms = {
        "Size": "{:.1f} MB",
        "Time to the first answer": "{:.2f} s",
        "Peak memory": "{:.0f} MB",
        "One request": "{:.1f} ms",
    }
    for (label, form), own, other in zip(forms.items(), new, old, strict=True):
        rows.append([label, form.format(own), form.format(other), f"{own / other:.2f}"])
    labels = (
        "The same text",
        f"Confidence within {SAME_CONFIDENCE}",
        "The same checks",
        "All three",
    )
    for label, same in zip(labels, zip(*map(agreement, ours, theirs), strict=True), strict=True):
        rows.append([label, f"{statistics.fmean(same):.1%}", "", ""])
    return rows
