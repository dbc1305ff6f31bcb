"""All the ways in which rules can write pieces of a target from pieces of its command."""

from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

MAX_CELL = 64  # outputs kept for one stretch of a command
ROOT = -1  # as a parent's kind

Pattern = tuple[str | int, ...]  # tokens as single characters, and holes numbered from the left
Span = tuple[int, int]


class Rule(NamedTuple):
    left: int  # how many phrases it takes on that side
    right: int
    pattern: Pattern
    kind: int = 0  # shared by the rules that differ only in their word's own token

    def write(self, phrases: Sequence[str]) -> str:
        return "".join(item if isinstance(item, str) else phrases[item] for item in self.pattern)


class Phrase(NamedTuple):
    span: Span
    output: str
    kind: int


Edge = tuple[int, tuple[Phrase, ...]]  # the head's position, and its children
Link = tuple[int, int, int]  # a parent's kind, one of its holes, and the kind that fills it
Chart = dict[Span, dict[Phrase, list[Edge]]]


def hole_spans(left: int, right: int, before: Span, after: Span) -> Iterator[tuple[Span, ...]]:
    """Each way of dividing the words on a head's two sides among its holes."""

    def divisions(holes: int, start: int, end: int) -> list[tuple[Span, ...]]:
        if holes < 2:
            return [((start, end),) * holes] if bool(holes) == (start < end) else []
        return [((start, cut), (cut, end)) for cut in range(start + 1, end)]

    for first, second in product(divisions(left, *before), divisions(right, *after)):
        yield first + second


def fill_chart(
    rules: Sequence[Sequence[Rule]], target: str, links: Container[Link] | None = None
) -> Chart:
    """`rules` has those of each word. Only outputs that occur in `target` are kept."""
    chart: Chart = {}
    for start in reversed(range(len(rules))):
        for end in range(start + 1, len(rules) + 1):
            cell: dict[Phrase, list[Edge]] = {}
            for head in range(start, end):
                for rule in rules[head]:
                    if (rule.left > 0) != (head > start) or (rule.right > 0) != (head + 1 < end):
                        continue
                    for spans in hole_spans(rule.left, rule.right, (start, head), (head + 1, end)):
                        if all(map(chart.__contains__, spans)):
                            for children in product(*_fillers(chart, rule, spans, links)):
                                output = rule.write([child.output for child in children])
                                if output in target and len(cell) < MAX_CELL:
                                    phrase = Phrase((start, end), output, rule.kind)
                                    cell.setdefault(phrase, []).append((head, children))
            if cell:
                chart[start, end] = cell
    return chart


def _fillers(
    chart: Chart, rule: Rule, spans: Sequence[Span], links: Container[Link] | None
) -> Iterator[list[Phrase]]:
    for hole, span in enumerate(spans):
        yield [p for p in chart[span] if links is None or (rule.kind, hole, p.kind) in links]


def forest(chart: Chart, size: int, target: str) -> Mapping[Phrase, list[Edge]]:
    """The phrases of whole parses, children first. The last is a root above them all."""
    found: dict[Phrase, list[Edge]] = {}

    def visit(phrase: Phrase, edges: list[Edge]) -> None:
        for _, children in edges:
            for child in children:
                if child not in found:
                    visit(child, chart[child.span][child])
        found[phrase] = edges

    if tops := [phrase for phrase in chart.get((0, size), ()) if phrase.output == target]:
        visit(Phrase((0, size), target, ROOT), [(ROOT, (phrase,)) for phrase in tops])
    return found
