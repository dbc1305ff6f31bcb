"""Wording counts and lists, and keeping users' text as text in Markdown, LaTeX and spreadsheets."""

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
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listed(parts: Sequence[str], joint: str = "and") -> str:
    return f" {joint} ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def markdown(text: str) -> str:
    # Within a word an underscore, and before a space an ampersand, are plain already.
    special = r"[\\`*\[\]<>|~$#]|&(?! )|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", " ".join(text.split()))


def markdown_table(grid: Sequence[Sequence[str]]) -> str:
    header, *body = ("| " + " | ".join(map(markdown, line)) + " |" for line in grid)
    return "\n".join([header, "|" + "---|" * len(grid[0]), *body, ""])


def code_block(code: str, language: str) -> str:
    """A fenced block that no run of backticks within `code` can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code}\n{fence}"


def latex(text: str) -> str:
    return "".join(LATEX.get(character, character) for character in text)


def spreadsheet(text: str) -> str:
    """A CSV cell that a spreadsheet does not run as a formula."""
    return "'" + text if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
