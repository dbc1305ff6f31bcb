"""Whether a tree model's warnings and confidence tell its wrong answers from its right ones.

The models are runs of the results tables, so those that a sweep has finished are reused.
"""

import sys
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from off_topic import warning_rows
from training_speed import plan_of

from modeling_cgps_aux import train
from modeling_cgps_aux.cli.main import guarded
from modeling_cgps_aux.cli.parsing import Parser
from modeling_cgps_aux.evaluation.scores import is_right
from modeling_cgps_aux.markup import format_table
from modeling_cgps_aux.models.prediction import Predictor
from modeling_cgps_aux.runs.loading import load_checkpoint
from modeling_cgps_aux.runs.sweep import Run, Sweep, fill_page

ROOT = Path(__file__).parents[1]
# A title -> a sweep, and the column of its first row.
SETS = {
    "COGS, gen": ("tree_cogs", "COGS"),
    "GeoQuery, template": ("tree_geoquery", "template"),
    "SCAN, MCD3": ("tree_scan", "MCD3"),
}


def first_run(name: str, column: str) -> Run:
    sweep = Sweep.load(ROOT / "training" / "experiments" / f"{name}.yaml")
    return sweep.cells[sweep.rows[0], next(c for c in sweep.columns if c.name == column)][0]


def predictor_of(run: Run, data_dir: str | None, runs_dir: Path) -> Predictor:
    settings: dict[str, Any] = run.overrides | {"data_dir": data_dir}
    result = train(**settings, output_dir=runs_dir / run.name)
    return Predictor(*load_checkpoint(result.output_dir, "cpu"))


def answer_rows(data_dir: str | None, runs_dir: Path) -> list[list[str]]:
    rows = [["Test set", "Right, and warned", "Wrong, and warned", "Right in the surer half"]]
    for title, cell in SETS.items():
        run = first_run(*cell)
        test = plan_of(run.overrides | {"data_dir": data_dir}).splits["test"]
        found = list(predictor_of(run, data_dir, runs_dir).stream([row.input for row in test]))
        answers = list(zip(found, map(is_right, found, test), strict=True))
        warned = ([bool(p.warnings) for p, hit in answers if hit == kind] for kind in (True, False))
        answers.sort(key=lambda answer: -(answer[0].confidence or 0))
        surer = fmean(hit for _, hit in answers[: len(answers) // 2])
        rows.append([title, *(f"{sum(w):,} of {len(w):,}" for w in warned), f"{surer:.1%}"])
    return rows


def run(argv: list[str]) -> int:
    parser = Parser("benchmarks/tree_warnings.py", __doc__)
    parser.add_argument("--data_dir", help="folder of official files (or set CGPS_DATA_DIR)")
    parser.add_argument("--runs_dir", type=Path, default=Path("runs/sweeps"))
    parser.add_argument("--write", action="store_true", help="put the tables in the docs")
    args = parser.parse(argv)
    torch.set_num_threads(1)
    assistant = predictor_of(first_run("tree_generated", "requests"), args.data_dir, args.runs_dir)
    tables = answer_rows(args.data_dir, args.runs_dir), warning_rows(assistant)
    print(both := "\n".join(map(format_table, tables)))
    if args.write:
        fill_page(ROOT / "docs" / "results.md", "tree_warnings", both)
    return 0


if __name__ == "__main__":
    sys.exit(guarded(lambda: run(sys.argv[1:])))
