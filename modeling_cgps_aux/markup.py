"""Wording counts and lists, writing tables, and keeping users' text as text in any markup."""

import re
from collections.abc import Sequence

LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}"}
LATEX |= {character: "\\" + character for character in "&%$#_{}"}


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def listed(parts: Sequence[str], joint: str = "and") -> str:
    return f" {joint} ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def markdown(text: str) -> str:
    # Within a word an underscore, and before a space an ampersand, are plain already.
    special = r"[\\`*\[\]<>|~$#]|&(?! )|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", " ".join(text.split()))


def format_table(grid: Sequence[Sequence[str]], format: str = "markdown") -> str:
    """A header and its rows as `markdown`, `latex`, or `plain` text with aligned columns."""
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    if format == "markdown":
        header, *body = (f"| {' | '.join(map(markdown, row))} |" for row in grid)
        return "\n".join([header, "|" + "---|" * len(widths), *body, ""])
    if format == "latex":
        header, *body = (" & ".join(map(latex, row)) + r" \\" for row in grid)
        opening = rf"\begin{{tabular}}{{{'l'.ljust(len(widths), 'r')}}}"
        closing = [r"\bottomrule", r"\end{tabular}", ""]
        return "\n".join([opening, r"\toprule", header, r"\midrule", *body, *closing])
    rows = ([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])] for label, *cells in grid)
    return "\n".join("   ".join(row).rstrip() for row in rows)


def code_block(code: str, language: str) -> str:
    """A fenced block that no run of backticks within `code` can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code}\n{fence}"


def latex(text: str) -> str:
    return "".join(LATEX.get(character, character) for character in text)
