"""Templates for targets with no brackets: rules found by vote, then which goes under which."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, permutations, product
from typing import NamedTuple

import numpy as np

from ..data.examples import Example
from ..models.tree_templates import OWN, ROOT, UNWRAPPED, Template, Tree
from .word_classes import find_primitives

ARITIES = ((0, 0), (1, 0), (0, 1), (1, 1), (2, 0), (0, 2))  # a rule's holes on the left and right
FIRST_CHARACTER = 32  # tokens are characters from here on, so that `in` finds an output
SHORTEST, PER_WORD, DRAWN = 120, 6, 150  # the pairs that the rules are learned from; see `_pool`
VOTERS = 40  # unexplained pairs that vote on the next rule; all do if these agree on none
ROWS_PER_VOTE = 100  # a rule needs two votes, and one more for so many pairs with its word
ROWS_PER_LAST_VOTE = 10  # or once all have voted, one for so many if the word has no rule yet
LOYALTY = 0.25  # the power of the share of a word's pairs that vote for a rule; it breaks near ties
RULE_COST, TOKEN_COST, HOLE_COST = 4, 2, 0.25  # a rule's size: spelling is learning by heart
MIN_COPIED = 0.9  # a word whose targets spell it so often writes itself
EM_ROUNDS = 20  # a fixed number, as only the links' order matters
MIN_LINK_COUNT = 0.3  # a link that is expected less often in all pairs together is dropped
UNSEEN_LINK = 1e-4  # its chance, in a pair that has no parse without it
ROUNDING, MIN_EXACT = 0.1, 0.97  # a regression gives a word's number so nearly, in so many pairs

# These bound the time that is spent on data of another kind.
MAX_CELL = 64  # outputs kept for one stretch of a command
MAX_PATTERN = 24  # items of a rule
MAX_GOALS = 200  # phrases of one pair for which a rule is sought
MAX_BALLOTS = 6000  # over all rounds
MAX_POOL, MAX_POOL_WORDS, MAX_POOL_TOKENS = 480, 20, 400
MAX_REGRESSED = 50  # words
MAX_PARSED_WORDS, MAX_WORDS_WITH_ANY_LINK = 120, 40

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
            return [((start, end),) * holes] if (holes == 1) == (start < end) else []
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
            for left, right in ARITIES:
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


@dataclass
class RuleFinder:
    frame = (), ()  # there are no tokens around every tree

    lexicon: dict[str, str]  # a word in lower case -> its own token
    characters: dict[str, str]  # by token
    rules: dict[str, list[Rule]] = field(default_factory=dict)  # by word, in lower case
    kinds: dict[Template, int] = field(default_factory=dict)
    links: dict[Link, float] = field(default_factory=dict)  # the chance of each, given its hole
    parsed: dict[tuple, Tree | None] = field(default_factory=dict)

    @classmethod
    def fit(cls, examples: Sequence[Example]) -> "RuleFinder":
        tokens = sorted({token for example in examples for token in example.target})
        characters = {token: chr(FIRST_CHARACTER + i) for i, token in enumerate(tokens)}
        finder = cls(_seeds(examples), characters)
        for word, token in finder.lexicon.items():
            finder._add(word, Rule(0, 0, (characters[token],)))
        for word in _first_names(examples, finder.lexicon):
            finder._add(word, Rule(0, 1, (characters[finder.lexicon[word]], 0)))
        pool = [(_words(example), finder._text(example)) for example in _pool(examples)]
        dependent = _dependent_words([words for words, _ in pool])
        # A word that closes the phrases of several others must not be given their rules.
        closers = {word for word, is_sum in dependent.items() if is_sum} - finder.rules.keys()
        finder._vote([([w for w in words if w not in closers], text) for words, text in pool])
        for word in [word for word in dependent if word not in finder.rules]:
            finder._add(word, Rule(1, 0, (0,)))  # like a bracket, it passes a phrase on
            finder._add(word, Rule(0, 1, (0,)))
        finder._count_links(pool)
        return finder

    def tree(self, example: Example) -> Tree | None:
        """The tree that is likeliest to have written this target."""
        if not self.characters.keys() >= set(example.target):
            return None
        words, text = _words(example), self._text(example)
        # Pairs that differ only in words of one kind, and in their tokens, share a tree.
        own = [self.characters.get(self.lexicon.get(word, ""), "") for word in words]
        names = {ord(c): i for i, c in enumerate(dict.fromkeys(filter(None, own)))}
        kinds = [tuple(rule.kind for rule in self.rules.get(word, ())) for word in words]
        literal = names.keys() & self._literals
        spelled = (*literal, *own) if literal else ()
        key = *kinds, "|".join(own).translate(names), text.translate(names), *spelled
        if key not in self.parsed:
            self.parsed[key] = self._parse(words, text)
        return self.parsed[key]

    def simplest(self, examples: Sequence[Example]) -> "RuleFinder":
        """The vote may take `X Y twice` before `X left`, which then makes it needless."""
        finder = self
        for word, rules in self.rules.items():
            rows = [row for row in examples if rules[1:] and word in _words(row) and self.tree(row)]
            for rule in sorted(rules, key=lambda rule: -rule.left - rule.right) if rows else ():
                rest = [other for other in finder.rules[word] if other != rule]
                fewer = replace(finder, rules=finder.rules | {word: rest}, parsed={})
                finder = fewer if rest and all(map(fewer.tree, rows)) else finder
        return finder

    @cached_property
    def _literals(self) -> set[int]:
        """The characters that some template spells, and so cannot stand in for each other."""
        items = {item for template in self.kinds for item in template.items}
        return {ord(self.characters[item]) for item in items if isinstance(item, str)}

    def _text(self, example: Example) -> str:
        return "".join(map(self.characters.__getitem__, example.target))

    def _add(self, word: str, rule: Rule) -> None:
        tokens = list(self.characters)
        items = [
            i if isinstance(i, int) else tokens[ord(i) - FIRST_CHARACTER] for i in rule.pattern
        ]
        if len(items) == 1 and isinstance(items[0], str):
            self.lexicon.setdefault(word, items[0])
        sides = (*range(-rule.left, 0), *range(1, rule.right + 1))
        template = Template(tuple(OWN if i == self.lexicon.get(word) else i for i in items), sides)
        kind = self.kinds.setdefault(template, len(self.kinds))
        self.rules.setdefault(word, []).append(rule._replace(kind=kind))

    def _chart(
        self, words: Sequence[str], text: str, links: Mapping[Link, float] | None = None
    ) -> tuple[Chart, Mapping[Phrase, list[Edge]]]:
        rules = [self.rules[word] for word in words if word in self.rules]
        chart = fill_chart(rules, text, links)
        return chart, forest(chart, len(rules), text)

    def _vote(self, pool: list[tuple[list[str], str]]) -> None:
        """Add the rule that the most unexplained pairs ask for, for its size, while any do."""
        rows = Counter(word for words, _ in pool for word in set(words))
        waiting, ballots, voters = dict(enumerate(pool)), 0, VOTERS
        while waiting and ballots < MAX_BALLOTS:
            votes, present = Counter[tuple[str, Rule]](), Counter[str]()
            heard = 0
            for index, (words, text) in list(waiting.items()):
                chart, parses = self._chart(words, text)
                if parses:
                    del waiting[index]
                    continue
                votes.update(sorted(propose(words, self.rules, chart, text), key=repr))
                present.update(set(words))
                if (heard := heard + 1) == voters:
                    break
            ballots += heard

            merits = {}
            for (word, rule), count in votes.items():
                is_last = heard < voters and word not in self.rules
                is_needed = is_last and rows[word] < ROWS_PER_LAST_VOTE * count
                if is_needed or count >= 2 + rows[word] // ROWS_PER_VOTE:
                    loyalty = (count**2 / present[word] / rows[word]) ** LOYALTY
                    merits[word, rule] = count * loyalty / self._size(word, rule)
            if merits:
                self._add(*max(merits, key=merits.__getitem__))
            elif heard < voters:
                return
            voters = VOTERS if merits else len(pool) + 1

    def _size(self, word: str, rule: Rule) -> float:
        own = self.characters.get(self.lexicon.get(word, ""))
        spelled = sum(isinstance(item, str) and item != own for item in rule.pattern)
        return RULE_COST + TOKEN_COST * spelled + HOLE_COST * (len(rule.pattern) - spelled)

    def _count_links(self, pool: list[tuple[list[str], str]]) -> None:
        """Expectation maximization, over the parses that give each target."""
        forests = [parses for pair in pool if (parses := self._chart(*pair)[1])]
        chances: Mapping[Link, float] = defaultdict(lambda: 1 / len(self.kinds))
        counts = Counter[Link]()
        for _ in range(EM_ROUNDS):
            counts, totals = Counter(), Counter[tuple[int, int]]()
            for parses in forests:
                _expect(parses, chances, counts)
            for link, count in counts.items():
                totals[link[:2]] += count
            chances = defaultdict(
                float, {link: n / totals[link[:2]] for link, n in counts.items() if n}
            )
        self.links = {
            link: chances[link] for link, count in counts.items() if count > MIN_LINK_COUNT
        }

    def _parse(self, words: Sequence[str], text: str) -> Tree | None:
        positions = [index for index, word in enumerate(words) if word in self.rules]
        if len(positions) > MAX_PARSED_WORDS:
            return None
        parses = self._chart(words, text, self.links)[1]
        if not parses and len(positions) <= MAX_WORDS_WITH_ANY_LINK:
            parses = self._chart(words, text)[1]
        templates = list(self.kinds)
        best: dict[Phrase, tuple[float, Edge]] = {}

        def log_chance(kind: int, children: Sequence[Phrase]) -> float:
            return sum(
                best[child][0] + math.log(self.links.get((kind, hole, child.kind), UNSEEN_LINK))
                for hole, child in enumerate(children)
            )

        for phrase, edges in parses.items():
            best[phrase] = max((log_chance(phrase.kind, edge[1]), edge) for edge in edges)

        def node(phrase: Phrase) -> Tree:
            head, children = best[phrase][1]
            if phrase.kind == ROOT:
                return node(*children)
            return Tree(
                positions[head], templates[phrase.kind], UNWRAPPED, tuple(map(node, children))
            )

        return node(list(best)[-1]) if best else None


def _words(example: Example) -> list[str]:
    return [word.casefold() for word in example.source]


def _seeds(examples: Sequence[Example]) -> dict[str, str]:
    """Words that go with one token, or that their targets spell."""
    seeds = find_primitives(Counter((tuple(_words(row)), tuple(row.target)) for row in examples))
    rows, copies = Counter[str](), Counter[tuple[str, str]]()
    for example in examples:
        rows.update(words := set(_words(example)))
        copies.update(
            (t.casefold(), t) for t in dict.fromkeys(example.target) if t.casefold() in words
        )
    seeds |= {word: token for (word, token), n in copies.items() if n >= MIN_COPIED * rows[word]}
    return dict(sorted(seeds.items()))


def _first_names(examples: Sequence[Example], lexicon: Mapping[str, str]) -> list[str]:
    """Words with a capital that are copied together with another after them."""
    pairs = (pair for row in examples for pair in {*pairwise(row.source)} & {*pairwise(row.target)})
    names = (
        pair for pair in pairs if all(w[0].isupper() and w.casefold() in lexicon for w in pair)
    )
    return sorted({first.casefold() for first, _ in names})


def _pool(examples: Sequence[Example]) -> list[Example]:
    """The shortest pairs, the shortest with each word, and some at random; the shortest first."""
    rows = [row for row in examples if len(row.source) <= MAX_POOL_WORDS]
    rows = [row for row in rows if len(row.target) <= MAX_POOL_TOKENS]
    rng, seen = random.Random(0), Counter[str]()
    rng.shuffle(rows)
    drawn, pool = set(map(id, rows[:DRAWN])), list[Example]()
    for rank, row in enumerate(sorted(rows, key=lambda row: len(row.source))):
        is_needed = any(seen[word] < PER_WORD for word in row.source) and len(pool) < MAX_POOL
        if rank < SHORTEST or is_needed or id(row) in drawn:
            pool.append(row)
            seen.update(set(row.source))
    return pool


def _dependent_words(commands: Sequence[Sequence[str]]) -> dict[str, bool]:
    """Words whose number follows from other words', each with whether it is the sum of several."""
    common = Counter(word for words in commands for word in words).most_common(MAX_REGRESSED)
    counts = np.array([[words.count(word) for word, _ in common] for words in commands], float)
    dependent = {}
    for column, (word, _) in enumerate(common):
        if len(set(counts[:, column])) > 1:
            others = np.delete(counts, column, axis=1)
            weights = np.linalg.lstsq(others, counts[:, column], rcond=None)[0]
            if np.mean(np.abs(others @ weights - counts[:, column]) < ROUNDING) > MIN_EXACT:
                dependent[word] = weights.min() > -ROUNDING and (weights > 1 - ROUNDING).sum() > 1
    return dependent


def _expect(
    parses: Mapping[Phrase, list[Edge]], chances: Mapping[Link, float], counts: Counter[Link]
) -> None:
    """Add how often each link is expected in one pair's parses: the inside-outside algorithm."""
    inside: dict[Phrase, float] = {}
    weights = {}
    for phrase, edges in parses.items():
        weights[phrase] = [
            math.prod(
                chances[phrase.kind, hole, c.kind] * inside[c] for hole, c in enumerate(children)
            )
            for _, children in edges
        ]
        inside[phrase] = sum(weights[phrase])
    shares = defaultdict(float, {list(parses)[-1]: 1.0})
    for phrase, edges in reversed(list(parses.items())):
        if shares[phrase] and inside[phrase]:
            for (_, children), weight in zip(edges, weights[phrase], strict=True):
                for hole, child in enumerate(children):
                    shares[child] += (share := shares[phrase] * weight / inside[phrase])
                    counts[phrase.kind, hole, child.kind] += share  # type: ignore[assignment]
