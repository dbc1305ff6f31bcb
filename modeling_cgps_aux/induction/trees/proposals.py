"""The single new rules, each of which would explain a pair."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations, product

from .chart import Chart, Pattern, Rule, Span, hole_spans

SHAPES = ((0, 0), (1, 0), (0, 1), (1, 1), (2, 0), (0, 2))  # holes on the left and on the right
MAX_PATTERN = 24
MAX_GOALS = 200


def propose(
    words: Sequence[str], rules: Mapping[str, Sequence[Rule]], chart: Chart, target: str
) -> set[tuple[str, Rule]]:
    """A new rule may stand at the root, or beneath known rules, which are inverted to reach it.

    The chart is of the words that have rules. The others are passed over, but for the new rule's.
    """
    known = [word for word in words if rules.get(word)]
    heads, position = [], 0  # each word, with where its left side ends and its right side starts
    for word in words:
        heads.append((word, position, position := position + bool(rules.get(word))))
    outputs = {span: {phrase.output for phrase in cell} for span, cell in chart.items()}

    found, goals = set(), [((0, len(known)), target)]
    for (start, end), output in goals:
        for word, before, after in heads:
            if not start <= before <= after <= end:
                continue
            sides = (start, before), (after, end)
            for left, right in SHAPES:
                for spans in hole_spans(left, right, *sides):
                    for phrases in product(*(outputs.get(span, ()) for span in spans)):
                        found |= {(word, Rule(left, right, p)) for p in _patterns(output, phrases)}
            for rule in rules.get(word, ()):
                for spans in hole_spans(rule.left, rule.right, *sides):
                    for goal in _inversions(rule, spans, outputs, output):
                        if goal not in goals and len(goals) < MAX_GOALS:
                            goals.append(goal)
    return found


def _patterns(output: str, phrases: Sequence[str]) -> Iterator[Pattern]:
    """The output with the phrases cut out of it, if it has them all."""
    for order in permutations(range(len(phrases))):
        rest = output
        for hole in order:
            rest = rest.replace(phrases[hole], chr(hole))
        if len(rest) <= MAX_PATTERN and all(chr(hole) in rest for hole in order):
            yield tuple(ord(item) if ord(item) < len(phrases) else item for item in rest)


def _inversions(
    rule: Rule, spans: Sequence[Span], outputs: Mapping[Span, set[str]], output: str
) -> Iterator[tuple[Span, str]]:
    """What one hole would have to write, given what the others can."""
    for hole, span in enumerate(spans):
        options = [[""] if other == hole else outputs.get(s, ()) for other, s in enumerate(spans)]
        for phrases in map(list, product(*options)):
            size = (len(output) - len(rule.write(phrases))) // rule.pattern.count(hole)
            start = len(
                rule._replace(pattern=rule.pattern[: rule.pattern.index(hole)]).write(phrases)
            )
            phrases[hole] = output[start : start + size]
            if size > 0 and rule.write(phrases) == output:
                yield span, phrases[hole]
