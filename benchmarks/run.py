"""Measure speed side by side in one run, on one thread. Use a quiet machine."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from anchor_speed import anchor_rows
from crf_tagger import crf_rows
from decoding import decoding_rows
from export_speed import export_rows
from pretrained_speed import pretrained_rows
from reading import reading_rows
from scaling import scaling_rows
from splitting import splitting_rows
from startup import startup_rows
from training_speed import throughput_rows, time_to_target_rows
from tree_speed import tree_rows

from modeling_cgps_aux.cli.main import guarded
from modeling_cgps_aux.cli.parsing import Parser
from modeling_cgps_aux.markup import format_table
from modeling_cgps_aux.models.validation import unknown
from modeling_cgps_aux.runs.record import describe_environment
from modeling_cgps_aux.runs.sweep import fill_page

PARTS: dict[str, Callable[..., list[list[str]]]] = {
    "target": time_to_target_rows,
    "decoding": decoding_rows,
    "throughput": throughput_rows,
    "pretrained": pretrained_rows,
    "tree": tree_rows,
    "anchor": anchor_rows,
    "export": export_rows,
    "crf": crf_rows,
    "scaling": scaling_rows,
    "reading": reading_rows,
    "splitting": splitting_rows,
    "startup": startup_rows,
}
PAGE = Path(__file__).parents[1] / "docs" / "speed.md"
OTHER_PAGES = {"crf": "results.md", "export": "sharing.md"}


def run(argv: list[str]) -> int:
    parser = Parser("benchmarks/run.py", __doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--data_dir", help="folder of official files (or set CGPS_DATA_DIR)")
    parser.add_argument("--model", help="for export: a run's folder; default: train one on SNIPS")
    parser.add_argument("--write", action="store_true", help="put the tables in docs/speed.md")
    args = parser.parse(argv)
    if stray := [name for name in args.parts if name not in PARTS]:
        raise unknown("part", stray[0], PARTS)

    torch.set_num_threads(1)
    machine = describe_environment(torch.device("cpu"), processes=1)
    versions = ", ".join(
        f"{name} {machine['versions'][name]}" for name in ("torch", "transformers")
    )
    parts = PARTS | {"export": partial(export_rows, model=args.model)}
    for name in args.parts or PARTS:
        table = f"{format_table(parts[name](args.data_dir))}\n{machine['hardware']}; {versions}.\n"
        print(table, flush=True)
        if args.write:
            fill_page(PAGE.with_name(OTHER_PAGES.get(name, PAGE.name)), name, table)
    return 0


if __name__ == "__main__":
    sys.exit(guarded(lambda: run(sys.argv[1:])))
