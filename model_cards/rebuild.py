"""Train the shipped models again, and put each in its folder here.

They are runs of the results tables, so those that a sweep has finished are reused.
"""

import json
import sys
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from modeling_cgps_aux import CGPSConfig, train
from modeling_cgps_aux.cli.main import guarded
from modeling_cgps_aux.cli.parsing import Parser
from modeling_cgps_aux.data.paths import write_text
from modeling_cgps_aux.data.text import read_json, read_text
from modeling_cgps_aux.models.processing import processor_for
from modeling_cgps_aux.models.validation import unknown
from modeling_cgps_aux.runs.card import GUIDE_HEADING, without_code
from modeling_cgps_aux.runs.publishing import copy_model
from modeling_cgps_aux.runs.record import RunRecord
from modeling_cgps_aux.runs.sweep import Run
from modeling_cgps_aux.tasks.cogs import VARFREE_GUIDE

SPLITS = {"paper": ["addprim_jump", "length", "mcd1", "mcd2", "mcd3"], "fast": ["length", "mcd2"]}
MODELS: dict[str, dict[str, Any]] = {
    f"{preset}-{split}": {"task": f"scan/{split}", "preset": preset, "seed": 0}
    for preset, splits in SPLITS.items()
    for split in splits
}
for name in ("paper-addprim_jump", "paper-length"):
    MODELS[name]["best_of"] = 1  # no dev set to choose on, as in main.yaml
MODELS["sparse-goto_local"] = {"task": "babyai/goto_local", "preset": "sparse", "seed": 0}
MODELS["sparse-goto_local"]["environment"] = "minigrid"
MODELS["gscan"] = {"task": "gscan", "preset": "walker", "seed": 0}
MODELS["tree-cogs"] = {"task": "cogs/varfree", "preset": "tree", "seed": 0}
TUNED = {"one run (seed 0).": "one run (seed 0). The preset was tuned on every tenth test row."}
RENAMED = dict.fromkeys(["fast-length", "paper-length", "paper-addprim_jump"], TUNED)
RENAMED["tree-cogs"] = {
    "one run (seed 0).": "one run (seed 0). The design was tuned on every tenth row of gen.",
    "## Use\n": f"{GUIDE_HEADING}\n\nIt was trained on COGS. {VARFREE_GUIDE}\n\n## Use\n",
}


def ship(run_folder: Path, destination: Path) -> None:
    """Copy a model without its code, with a card that says so."""
    copy_model(run_folder, destination)
    card = without_code(read_text(run_folder / "README.md"))
    for old, new in RENAMED.get(destination.name, {}).items():
        card = card.replace(old, new)
    write_text(destination / "README.md", card)


def renew(folder: Path) -> None:
    """Give a card its note on the confidence, and a config the words that `generate` checks."""
    card, note = read_text(folder / "README.md"), RunRecord.load(folder / "run.json").trust
    if note not in card:
        write_text(folder / "README.md", card.replace("## Training\n", f"{note}\n\n## Training\n"))
    config = read_json(folder / "config.json")
    if "first_source_id" in config:
        words = processor_for(AutoTokenizer.from_pretrained(folder), CGPSConfig(**config)).words
        config["command_shapes"]["words"] = sorted(words, key=words.__getitem__)
        write_text(folder / "config.json", json.dumps(config, indent=2, sort_keys=True) + "\n")


def run(argv: list[str]) -> int:
    parser = Parser("rebuild.py", __doc__)
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--data_dir", help="folder of official files (or set CGPS_DATA_DIR)")
    parser.add_argument("--runs_dir", type=Path, default=Path("runs/sweeps"))
    parser.add_argument("--renew", action="store_true", help="only renew what the checks need")
    args = parser.parse(argv)
    if stray := [name for name in args.names if name not in MODELS]:
        raise unknown("model", stray[0], MODELS)

    for name in args.names or MODELS:
        if args.renew:
            renew(Path(__file__).with_name(name))
            continue
        folder = args.runs_dir / Run.of(MODELS[name]).name
        result = train(**MODELS[name], data_dir=args.data_dir, output_dir=folder)
        ship(folder, Path(__file__).with_name(name))
        print(f"{name}: {result.scores['test_exact_match']:.2%}")
    return 0


if __name__ == "__main__":
    sys.exit(guarded(lambda: run(sys.argv[1:])))
