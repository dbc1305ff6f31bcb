"""From a target with brackets, and its tokens' words, to a tree of those words."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, pairwise, product
from typing import NamedTuple

from ..data.examples import Example, Pair
from ..models.tree_templates import BARE, ITSELF, MAX_HOLES, OWN, Item, Node, Reference, Template
from .alignment import Anchors, Sampler, align, is_wordlike
from .finder import Finder, Frame

NEARLY_ALL = 0.95
MIN_EVIDENCE = 4  # brackets with a token, before it can imply another
SAMPLE = 3000
MIN_BRACKETED = 0.3  # the share of targets with brackets, for these to give the trees


class Group(NamedTuple):
    """A pair of brackets, by their positions in the target, and what lies between."""

    start: int
    end: int  # past the closing one
    items: list["int | Group"]


def depth_change(token: str) -> int:
    """1 for a token that opens a bracket, such as `(`, `「` or `[IN:CALL`, and -1 to close."""
    kinds = [unicodedata.category(character) for character in token]
    return max(-1, min(kinds.count("Ps") - kinds.count("Pe"), 1))


def nest(changes: Sequence[int]) -> list[int | Group] | None:
    """The positions of a target in their brackets, or None if these do not match."""
    starts: list[int] = []
    levels: list[list[int | Group]] = [[]]
    for index, change in enumerate(changes):
        if change > 0:
            starts.append(index)
            levels.append([])
        elif change < 0:
            if not starts:
                return None
            items = levels.pop()
            levels[-1].append(Group(starts.pop(), index + 1, items))
        else:
            levels[-1].append(index)
    return None if starts else levels[0]


def find_brackets(examples: Sequence[Example]) -> dict[str, int]:
    """Each token that opens or closes a bracket, if enough targets have matching ones."""
    tokens = {token for example in examples for token in example.target}
    brackets = {token: change for token in tokens if (change := depth_change(token))}
    nested = (nest([brackets.get(token, 0) for token in row.target]) for row in examples)
    grouped = sum(any(isinstance(item, Group) for item in items or ()) for items in nested)
    return brackets if grouped >= MIN_BRACKETED * len(examples) else {}


def implied_tokens(examples: Sequence[Example], brackets: dict[str, int]) -> tuple[set[str], ...]:
    """Tokens that follow from an earlier one, as a keyword from its function, and need no word.

    The first set follows from a token in the same brackets, and the second from one just outside.
    The parts of a name are in neither.
    """
    rows = examples[:: len(examples) // SAMPLE + 1]
    levels = [
        level
        for row in rows
        for level in _levels(row.target, nest([brackets.get(t, 0) for t in row.target]) or [], [])
    ]
    names = {b for row in rows for a, b in pairwise(row.target) if _is_name(a, b, row.source)}
    seen = Counter(token for level in levels for token in level.own)
    ordered = Counter(pair for level in levels for pair in level.ordered())

    def implied(from_outside: bool) -> set[str]:
        counts = Counter(
            token
            for level in levels
            for index, token in enumerate(level.own)
            if any(
                seen[other] >= MIN_EVIDENCE and ordered[other, token] >= NEARLY_ALL * seen[other]
                for other in level.own[:index] + level.outer * from_outside
            )
        )
        return {token for token, count in counts.items() if count >= 0.9 * seen[token]} - names

    within = implied(from_outside=False)
    return within, set(filter(is_wordlike, implied(from_outside=True) - within))


def _is_name(first: str, second: str, words: Sequence[str]) -> bool:
    both = first.casefold(), second.casefold()
    return all(map(is_wordlike, both)) and both in pairwise(map(str.casefold, words))


class Level(NamedTuple):
    """The distinct tokens of one pair of brackets. Only those of `f ( x )` hide what they hold."""

    outer: list[str]
    own: list[str]  # their function, then what stands directly within
    inner: set[str]

    def ordered(self) -> set[tuple[str, str]]:
        return {*combinations(self.own, 2), *product(self.own, self.inner)}


def _levels(target: Sequence[str], items: list[int | Group], outer: list[str]) -> list[Level]:
    levels = list[Level]()
    for before, item in zip([None, *items], items, strict=False):
        if isinstance(item, Group):
            start = item.start if is_wordlike(target[item.start]) else before
            name = list(filter(is_wordlike, [target[start]] if isinstance(start, int) else []))
            own = [*dict.fromkeys(name + [target[i] for i in item.items if isinstance(i, int)])]
            is_applied = bool(name) and start != item.start
            levels += (below := _levels(target, item.items, own))
            inner = {token for level in below if level.outer is own for token in level.own}
            levels.append(Level([] if is_applied else outer, own, inner))
    return levels


@dataclass(frozen=True)
class Notation:
    brackets: dict[str, int]
    applying: set[str]  # opening brackets that follow their function, as in `f ( x )`
    infixes: set[str]  # tokens that stand between their operands
    prefixes: set[str]  # marks that belong to the term after them, such as a sign or a quote
    suffixes: set[str]
    keys: set[str]  # brackets with one of these belong to the function outside them

    @classmethod
    def of(
        cls,
        examples: Sequence[Example],
        anchors: Sequence[Anchors],
        brackets: dict[str, int],
        keys: set[str],
    ) -> "Notation":
        seen, applying, infixes = Counter[str](), Counter[str](), Counter[str]()
        operands: dict[str, set[str]] = defaultdict(set)
        # For each side of a term: the term, the token next to it, and the one beyond that.
        neighbours = {side: Counter[tuple[str, str, str]]() for side in (-1, 1)}
        for example, words in zip(examples, anchors, strict=True):
            tokens = ["", "", *example.target, "", ""]
            for index, (token, word) in enumerate(zip(example.target, words, strict=True), 2):
                before, after = tokens[index - 1], tokens[index + 1]
                seen[token] += 1
                is_plain_opening = brackets.get(token, 0) > 0 and not is_wordlike(token)
                applying[token] += is_plain_opening and is_wordlike(before)
                ends_term = brackets[before] < 0 if before in brackets else is_wordlike(before)
                starts_term = is_wordlike(after) or brackets.get(after, 0) > 0
                infixes[token] += ends_term and starts_term and token not in brackets
                operands[token].add(before)
                if word is not None and is_wordlike(token):
                    for side, counts in neighbours.items():
                        counts[token, tokens[index + side], tokens[index + 2 * side]] += 1

        def usual(counts: Counter[str]) -> set[str]:
            return {token for token, count in counts.items() if count >= NEARLY_ALL * seen[token]}

        prefixes, suffixes = (_marks(counts, brackets) for counts in neighbours.values())
        # The middle of a name, unlike an operator, follows few different tokens.
        middles = {
            t
            for t in seen
            if is_wordlike(t) and operands[t].isdisjoint(brackets) and len(operands[t]) < 3
        }
        return cls(
            brackets, usual(applying), usual(infixes) - prefixes - middles, prefixes, suffixes, keys
        )


def _marks(neighbours: Counter[tuple[str, str, str]], brackets: dict[str, int]) -> set[str]:
    """The signs that are optional: their terms also come with what lies beyond next to them."""
    adjacent = {(term, token) for term, token, _ in neighbours}
    nearest, optional = Counter[str](), Counter[str]()
    for (term, token, beyond), count in neighbours.items():
        if token and not is_wordlike(token) and token not in brackets:
            nearest[token] += count
            optional[token] += count * (not is_wordlike(beyond) and (term, beyond) in adjacent)
    return {token for token, count in optional.items() if 2 * count > nearest[token]}


Span = tuple[int, int]
MAX_UP = 2  # how many ancestors a reference may climb
MIN_NAMES = 5  # so many copied tokens make an open class
MANY_FUNCTIONS = 80  # with so many, functions too come from the lexicon


@dataclass
class Term:
    """A token that has a word, with the stretch of the target that this word is to write."""

    anchor: int
    core: Span
    arguments: list["Term"] = field(default_factory=list)
    layers: list[Span] = field(default_factory=list)  # around the core, the innermost first
    companions: list["Term"] = field(default_factory=list)  # the terms within those layers
    is_name: bool = False  # of several words

    @property
    def span(self) -> Span:
        return self.layers[-1] if self.layers else self.core

    @property
    def is_bare(self) -> bool:
        return self.span == (self.anchor, self.anchor + 1)

    def wrap(self, span: Span, others: Sequence["Term"] = ()) -> "Term":
        if span != self.span:
            self.layers.append(span)
            self.companions += others
        return self


@dataclass
class TermReader:
    """Tokens with no word go to the term whose brackets they are, or else to the first within."""

    notation: Notation
    example: Example
    anchors: Anchors

    def root(self) -> Term | None:
        target = self.example.target
        items = nest([self.notation.brackets.get(token, 0) for token in target])
        terms = self._terms(items or [])
        return self._gather(terms, (0, len(target)), is_list=False) if terms else None

    def _terms(self, items: Sequence[int | Group], is_silent: bool = False) -> list[Term]:
        """`is_silent` is for the arguments of a function that has no word."""
        target, terms = self.example.target, list[Term]()
        for before, item in zip([None, *items], items, strict=False):
            if isinstance(item, int):
                if self.anchors[item] is not None:
                    terms.append(Term(item, (item, item + 1)))
                continue
            follows_name = isinstance(before, int) and is_wordlike(target[before])
            is_applied = follows_name and target[item.start] in self.notation.applying
            span = (item.start - is_applied, item.end)
            has_word = self.anchors[span[0]] is not None
            inner = self._terms(item.items, is_silent=is_applied and not has_word)
            if is_applied and has_word:
                terms[-1].core, terms[-1].arguments = span, inner
            elif self.anchors[item.start] is not None:  # a bracket with a name, as `[IN:CALL`
                terms.append(Term(item.start, span, inner))
            elif self._has_key(item) or (is_silent and is_applied and terms and len(inner) == 1):
                terms += inner  # the brackets go to the template whose hole they stand around
            elif inner:
                terms.append(self._gather(inner, span, is_list=not is_applied))
        return self._with_marks(self._join_names(terms))

    def _has_key(self, group: Group) -> bool:
        places = (i for i in (group.start, *group.items) if isinstance(i, int))
        return any(self.example.target[i] in self.notation.keys for i in places)

    def _join_names(self, terms: list[Term]) -> list[Term]:
        """Each word of a copied name takes the rest of the name."""

        def copied(term: Term) -> int | None:
            word, token = self.anchors[term.anchor], self.example.target[term.anchor]
            is_copy = word is not None and self.example.source[word].casefold() == token.casefold()
            is_leaf = (term.is_bare or term.is_name) and token not in self.notation.infixes
            return word if is_copy and is_leaf else None

        for index in reversed(range(len(terms) - 1)):
            first, rest = terms[index : index + 2]
            word = copied(first)
            if word is not None and copied(rest) == word + 1 and rest.anchor == first.anchor + 1:
                first.core, first.is_name = (first.anchor, rest.span[1]), True
                first.arguments = [terms.pop(index + 1)]
        return terms

    def _with_marks(self, terms: list[Term]) -> list[Term]:
        target, taken = self.example.target, 0
        for term in terms:
            start, end = term.span
            start -= start > taken and target[start - 1] in self.notation.prefixes
            end += end < len(target) and target[end] in self.notation.suffixes
            taken = term.wrap((start, end)).span[1]
        return terms

    def _gather(self, terms: list[Term], span: Span, is_list: bool) -> Term:
        """One term for a row of them. `is_list` is for brackets that follow no function."""
        target, (first, *rest) = self.example.target, terms
        whole = (first.span[0], terms[-1].span[1])
        for index, term in enumerate(terms[1:-1], start=1):
            if term.is_bare and target[term.anchor] in self.notation.infixes:
                sides = (terms[:index], terms[index + 1 :])
                term.arguments = [
                    self._gather(s, (s[0].span[0], s[-1].span[1]), False) for s in sides
                ]
                term.core = whole
                return term.wrap(span)

        gaps = {tuple(target[a.span[1] : b.span[0]]) for a, b in pairwise(terms)}
        if len(gaps) == 1 and (gap := gaps.pop()) and not any(map(is_wordlike, gap)):
            # Each item takes the rest of the list, so that a longer list needs nothing new.
            for item, following in reversed(list(pairwise(terms))):
                item.wrap((item.span[0], following.span[1]), [following])
            return first.wrap(span)
        if is_list and rest and first.is_bare:  # the function stands within, as in `( f x )`
            first.core, first.arguments = span, rest
            return first
        return first.wrap(whole, rest).wrap(span)


@dataclass
class TreeBuilder:
    """Turns terms into templates. `open_tokens` are written as a word's own, and not spelled."""

    example: Example
    anchors: Anchors
    open_tokens: Collection[str]

    def node(self, term: Term, above: Sequence[Term] = ()) -> Node | None:
        line, word = [term, *above], self.anchors[term.anchor]
        assert word is not None
        holes = [*term.arguments, *term.companions]
        children = [child for hole in holes if (child := self.node(hole, line))]
        if not len(children) == len(holes) <= MAX_HOLES:
            return None
        is_open = self.example.target[term.anchor] in self.open_tokens
        own = (term.anchor, term.anchor + 1) if is_open else None
        core = self._template(term.core, own, term.arguments, line)
        wrapper = (
            self._template(term.span, term.core, term.companions, line) if term.layers else BARE
        )
        return Node(word, core, wrapper, tuple(children))

    def _template(
        self, span: Span, own: Span | None, holes: list[Term], line: list[Term]
    ) -> Template:
        target = self.example.target
        taken: dict[int, tuple[int, Item]] = {own[0]: (own[1], OWN)} if own else {}
        taken |= {hole.span[0]: (hole.span[1], number) for number, hole in enumerate(holes)}
        items, index = list[Item](), span[0]
        while index < span[1]:
            index, item = (
                taken.get(index) or self._reference(index, line) or (index + 1, target[index])
            )
            items.append(item)
        head, *words = (self.anchors[term.anchor] or 0 for term in (line[0], *holes))
        sides = (
            sum(head < other <= word for other in words)
            - sum(word <= other < head for other in words)
            for word in words
        )
        return Template(tuple(items), tuple(sides))

    def _reference(self, index: int, line: list[Term]) -> tuple[int, Reference] | None:
        """If a nearby term is said again from here: where that ends, and the way to the term."""
        target = self.example.target
        if self.open_tokens and not any(t in self.open_tokens for t in target[index : index + 3]):
            return None
        for up, ancestor in enumerate(line[: MAX_UP + 1]):
            holes = enumerate([*ancestor.arguments, *ancestor.companions])
            for hole, term in [(ITSELF, ancestor), *holes]:
                start, end = term.core if term.companions else term.span
                said = [
                    *target[start : term.core[0]],
                    target[term.anchor],
                    *target[term.core[1] : end],
                ]
                if not any(term is other for other in line):
                    start, said = term.span[0], list(target[slice(*term.span)])
                is_again = start != index and list(target[index : index + len(said)]) == said
                if is_again and target[term.anchor] in self.open_tokens:
                    return index + len(said), Reference(up, hole)
        return None


@dataclass
class BracketFinder(Finder):
    notation: Notation
    sampler: Sampler
    known: dict[Pair, Anchors]

    @classmethod
    def fit(cls, examples: Sequence[Example], brackets: dict[str, int]) -> "BracketFinder":
        plain = {token for token in brackets if not is_wordlike(token)}
        applied = Counter[str]()  # how much oftener a bracket follows a token than not
        for token, after in (pair for row in examples for pair in pairwise(row.target)):
            applied[token] += 1 if brackets.get(after, 0) > 0 else -1
        implied, keys = implied_tokens(examples, brackets)
        never = plain | implied | keys
        anchors, sampler = align(examples, never, set(filter(is_wordlike, +applied)))
        notation = Notation.of(examples, anchors, brackets, keys)
        known = {example.pair: words for example, words in zip(examples, anchors, strict=True)}
        finder = cls({}, ((), ()), notation, sampler, known)
        finder.lexicon, finder.frame = finder._lexicon(examples), finder._frame(examples[:2000])
        return finder

    def tree(self, example: Example) -> Node | None:
        if (root := self._root(example)) is None:
            return None
        before, after = self.frame
        within = (len(before), len(example.target) - len(after))
        if within not in (root.core, *root.layers):
            return None
        del root.layers[[root.core, *root.layers].index(within) :]
        return TreeBuilder(example, self._anchors(example), self._open_tokens).node(root)

    @cached_property
    def _open_tokens(self) -> set[str]:
        return set(self.lexicon.values())

    def _anchors(self, example: Example) -> Anchors:
        found = self.known.get(example.pair) or self.sampler.anchors(example)
        marks = self.notation.prefixes | self.notation.suffixes
        # A word that is said twice is anchored where it first comes.
        anchors: Anchors = [
            None if t in marks else w for t, w in zip(example.target, found, strict=True)
        ]
        for index, (token, word) in enumerate(zip(example.target, anchors, strict=True)):
            is_own = word is not None and self.lexicon.get(example.source[word].casefold()) == token
            if is_own and anchors[first := example.target.index(token)] is None:
                anchors[first], anchors[index] = word, None
        return anchors

    def _root(self, example: Example) -> Term | None:
        return TermReader(self.notation, example, self._anchors(example)).root()

    def _lexicon(self, examples: Sequence[Example]) -> dict[str, str]:
        """The words that always say one token, if such tokens are too many to have templates."""
        said: dict[str, Counter[str]] = defaultdict(Counter)
        uses, copied_leaves, functions = Counter[str](), Counter[str](), set()
        for example in examples:
            following = [*example.target[1:], ""]
            for token, after, place in zip(
                example.target, following, self._anchors(example), strict=True
            ):
                if place is not None:
                    said[word := example.source[place].casefold()][token] += 1
                    uses[token] += 1
                    if after in self.notation.applying:
                        functions.add(token)
                    else:
                        copied_leaves[token] += word == token.casefold()
        if len(functions) >= MANY_FUNCTIONS:
            best = {word: tokens.most_common(1)[0] for word, tokens in said.items()}
            return {w: token for w, (token, n) in best.items() if n >= 0.9 * said[w].total()}
        names = [token for token, n in copied_leaves.items() if n >= 0.8 * uses[token]]
        return {token.casefold(): token for token in names} if len(names) >= MIN_NAMES else {}

    def _frame(self, examples: Sequence[Example]) -> Frame:
        """The most that nearly all targets have around their trees, such as `answer ( ... )`."""
        frames = Counter[Frame]({((), ()): len(examples)})
        for example in examples:
            if root := self._root(example):
                end = max((term.span[1] for term in root.companions), default=0)
                start = min((term.span[0] for term in root.companions), default=len(example.target))
                inner = [(a, b) for a, b in (root.core, *root.layers) if a <= start and b >= end]
                frames.update(
                    (tuple(example.target[:a]), tuple(example.target[b:])) for a, b in inner
                )
        usual = [frame for frame, count in frames.items() if count >= NEARLY_ALL * len(examples)]
        return max(usual, key=lambda frame: sum(map(len, frame)))
