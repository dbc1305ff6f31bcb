"""What a target is made of: its atoms, the compounds that they form, and its nesting."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..data.examples import Example
from ..data.spelling import as_written

CLOSING = {"(": ")", "[": "]", "{": "}"}
MARKS = {*CLOSING, *CLOSING.values(), ","}  # they give a target its shape, and are no atoms
JOINERS = {"=", ":", ".", "_", '"', "'"}  # `time = noon` is one compound, and not two
MAX_ARGUMENTS = 4  # with more it is a list, in which an item's place does not matter
NGRAMS = (2, 3)


def in_tokens(examples: list[Example]) -> list[Example]:
    """With brackets and punctuation split from the words, as a model would read them."""
    return as_written({"train": examples})[0]["train"]


def has_brackets(examples: Sequence[Example]) -> bool:
    return 2 * sum(not CLOSING.keys().isdisjoint(row.target) for row in examples) >= len(examples)


def atoms(target: Sequence[str]) -> list[str]:
    return [token for token in target if token not in MARKS]


def ngrams(target: Sequence[str]) -> list[str]:
    return [" ".join(target[i : i + n]) for n in NGRAMS for i in range(len(target) - n + 1)]


@dataclass
class _Call:
    """An open bracket, with the first symbol of each argument so far."""

    parent: str
    bracket: str
    children: list[str] = field(default_factory=lambda: [""])

    def compounds(self) -> list[str]:
        return call_compounds(self.parent, self.children, self.bracket)


def call_compounds(parent: str, children: Sequence[str], bracket: str = "(") -> list[str]:
    """The parent with each child in turn, and `·` for the others."""
    count, found = len(children), []
    for place, child in enumerate(children):
        inside = ["…", child, "…"]
        if count <= MAX_ARGUMENTS:
            inside = ["·"] * place + [child] + ["·"] * (count - place - 1)
        if child:
            found.append(f"{parent}{bracket}{', '.join(inside)}{CLOSING[bracket]}")
    return found


def bracket_compounds(target: Sequence[str]) -> list[str]:
    """Each symbol with its parent, as in Shaw et al. (2021): `f(a, g(b))` has `f(a, ·)`,
    `f(·, g)` and `g(b)`.

    Within an argument, a symbol's parent is the one before it. That serves `key = value`,
    S-expressions and SQL alike.
    """
    found: list[str] = []
    calls: list[_Call] = []
    last = ""
    for token in target:
        if token in CLOSING:
            calls.append(_Call(last, token))
            last = ""
        elif token == "," and calls:
            calls[-1].children.append("")
            last = ""
        elif token in MARKS:
            if calls:
                found += calls[-1].compounds()
                last = calls.pop().parent
        elif token not in JOINERS:
            if last:
                found.append(f"{last} {token}")
            elif calls:
                calls[-1].children[-1] = token
            last = token
    return found + [compound for call in calls for compound in call.compounds()]


def depth(target: Sequence[str]) -> int:
    """How deep its brackets nest."""
    level = deepest = 0
    for token in target:
        if token in MARKS and token != ",":
            level += 1 if token in CLOSING else -1
            deepest = max(deepest, level)
    return deepest


def brackets_match(target: Sequence[str]) -> bool:
    awaited = []
    for token in target:
        if token in CLOSING:
            awaited.append(CLOSING[token])
        elif token in CLOSING.values() and (not awaited or awaited.pop() != token):
            return False
    return not awaited
