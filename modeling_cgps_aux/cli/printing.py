"""Text that the subcommands print or write."""

from collections.abc import Mapping, Sequence

from ..data.examples import AUX_PREFIX, score_prefix

SHARES = {"soft_f1": "soft F1", "success": "success", "random_success": "by a random policy"}
LOST_ROWS = {
    "truncated": "cut at the length limit",
    "unreadable": "with an unknown word",
    "unspellable": "with a target outside the vocabulary",
}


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


def columns_text(grid: Sequence[Sequence[str]]) -> str:
    """Labels on the left, and the other columns aligned on the right."""
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    lines = ([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])] for label, *cells in grid)
    return "\n".join("   ".join(line).rstrip() for line in lines)
