"""Text that the subcommands print or write."""

import argparse
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..data.examples import AUX_PREFIX, score_prefix
from ..data.writing import write_text
from ..inspection.goal_views import GoalView

SHARES = {"soft_f1": "soft F1", "success": "success", "random_success": "by a random policy"}
LOST_ROWS = {
    "truncated": "cut at the length limit",
    "unreadable": "with an unknown word",
    "unspellable": "with a target outside the vocabulary",
}


def aligned(tokens: Sequence[str], aux: Mapping[str, Sequence[Any]]) -> str:
    """The actions, with each stream's values beneath them."""
    rows = [["actions", *tokens], *([name, *map(str, values)] for name, values in aux.items())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def drawn(view: GoalView) -> str:
    """A scene, with brackets around the cells that were picked."""
    size = max(len(text) for column in view.glyphs for text, _ in column)
    cells = [
        [
            ("[{}]" if [x, y] in view.best else " {} ").format(text.center(size))
            for y, (text, _) in enumerate(column)
        ]
        for x, column in enumerate(view.glyphs)
    ]
    places = ", ".join(f"({x}, {y})" for x, y in view.best)
    return "\n".join([f"{view.mission}: {places}", *map("".join, zip(*cells, strict=True))])


def score_line(scores: Mapping[str, float], split: str) -> str:
    """One split's exact match, for the actions and each stream, with the rows that were lost."""
    prefix = score_prefix(split)
    share, rows = scores[f"{prefix}_exact_match"], scores[f"{prefix}_rows"]
    line = f"{share:7.2%} of {rows:,} {'training' if split == 'train' else split} rows"
    start = f"{prefix}_{AUX_PREFIX}"
    notes = [
        f"{name.removeprefix(start).removesuffix('_exact_match')} {value:.2%}"
        for name, value in scores.items()
        if name.startswith(start)
    ]
    notes += [
        f"{title} {scores[key]:.2%}"
        for name, title in SHARES.items()
        if (key := f"{prefix}_{name}") in scores
    ]
    notes += [
        f"{n} {why}"
        for kind, why in LOST_ROWS.items()
        if (n := scores.get(f"{prefix}_rows_{kind}"))
    ]
    return f"{line} ({', '.join(notes)})" if notes else line


def write_predictions(args: argparse.Namespace, records: Iterable[Mapping[str, Any]]) -> Path:
    folder = Path(args.model) if Path(args.model).is_dir() else Path()
    path = args.output_file or folder / f"{args.split}_predictions.jsonl"
    write_text(path, "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records))
    return path
