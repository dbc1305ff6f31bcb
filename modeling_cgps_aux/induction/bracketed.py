"""Templates for targets that are programs: their brackets give the tree, once tokens have words."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, pairwise, product
from typing import NamedTuple

from ..data.examples import Example, Pair
from ..models import programs
from ..models.tree_templates import (
    ITSELF,
    MAX_HOLES,
    OWN,
    UNWRAPPED,
    Item,
    Reference,
    Template,
    Tree,
)
from .alignment import Anchors, Sampler, align, is_wordlike, resemblance

# A habit of the targets may have exceptions, as a few pairs are wrong and alignment is a guess.
NEARLY_ALL, MOST, USUALLY = 0.95, 0.9, 0.8
SAMPLE = 3000  # targets that show their habits as well as all would
MIN_EVIDENCE = 4  # brackets with a token, before it can imply another
MIN_OPERANDS = 3  # different tokens before an operator; the middle of a name follows fewer
MIN_NAMES = 5  # so many copied tokens make an open class
MIN_SHARING = 10  # and so do copied functions, if so many share each set of keywords
MAX_UP = 2  # how many ancestors a reference may climb: from a clause's argument to its noun

Span = tuple[int, int]
Frame = tuple[tuple[str, ...], tuple[str, ...]]  # the tokens before and after every tree


class Group(NamedTuple):
    """A pair of brackets and what they hold, by the positions of a target's tokens."""

    start: int
    end: int  # past the closing one
    items: list["int | Group"]  # quotes are left out
    function: int | None = None  # before the brackets as in `f ( x )`, or within as in `( f x )`

    @property
    def is_applied(self) -> bool:
        return self.function == self.start - 1

    @property
    def positions(self) -> list[int]:
        return [item for item in self.items if isinstance(item, int)]

    def walk(self) -> Iterator["Group"]:
        """The groups below this one."""
        for item in self.items:
            if isinstance(item, Group):
                yield item
                yield from item.walk()


def outline(example: Example) -> Group:
    """The target's program, laid over its tokens. What does not parse is a row of them."""
    notation, tree = programs.parse(example.target_text)
    text, at = "".join(example.target), 0
    owners = [position for position, token in enumerate(example.target) for _ in token]

    def take(characters: str) -> list[int]:
        """Pass the next tokens that have these. One that is written as an escape is not found."""
        nonlocal at
        taken = {}
        for character in characters.replace(" ", ""):
            if (found := text.find(character, at)) >= 0:
                taken[owners[found]], at = True, found + 1
        return list(taken)

    def items(node: programs.Node) -> list[int | Group]:
        is_form = notation in (programs.S_EXPRESSION, programs.TOP)
        has_brackets = node.kind in programs.BRACKETED
        opening = take(node.kind[0]) if has_brackets and is_form else []
        label = take(node.label)
        if node.kind in programs.LEAVES:
            return [*label]
        if not has_brackets:  # a named argument, or a series
            return [*label, *(take(node.kind) if label else ()), *joined(node, node.kind)]
        opening = opening or take(node.kind[0])
        within = [*label, *joined(node, " ")] if is_form else joined(node, ",")
        group = Group(opening[0], take(node.kind[1])[0] + 1, within, label[-1] if label else None)
        if group.end == group.start + 1:  # all of it is one token
            return [group.start]
        return [group] if is_form else [*label, group]

    def joined(node: programs.Node, mark: str) -> list[int | Group]:
        found: list[int | Group] = []
        for child in node.children:
            found += [*(take(mark) if found else ()), *items(child)]
        return found

    return Group(0, len(example.target), items(tree))


@dataclass(frozen=True)
class Habits:
    """What the targets show of their tokens, beyond what their notation says."""

    infixes: set[str]  # they stand between their operands
    prefixes: set[str]  # signs that belong to the term after them
    keys: set[str]  # brackets with one of these belong to the function outside them
    wordless: set[str]  # brackets, quotes, and all that other tokens imply
    functions: set[str]

    @classmethod
    def of(cls, rows: Sequence[tuple[Example, Group]]) -> "Habits":
        seen, infixes, prefixes, functions = (Counter[str]() for _ in range(4))
        operands: dict[str, set[str | int]] = defaultdict(set)
        for example, whole in rows:
            for group in (whole, *whole.walk()):
                # Each item's token. A group counts as a term that is unlike any other.
                row = [example.target[i] if isinstance(i, int) else str(id(i)) for i in group.items]
                for item, before, after in zip(group.items, ["", *row], [*row[1:], ""]):  # noqa: B905
                    if isinstance(item, int):
                        seen[token := example.target[item]] += 1
                        operands[token].add(before)
                        if is_wordlike(after) and item != group.function:
                            (infixes if is_wordlike(before) else prefixes)[token] += 1
                if group.function is not None and group.is_applied:
                    functions[example.target[group.function]] += 1

        def usual(counts: Counter[str]) -> set[str]:
            return {token for token, count in counts.items() if count >= NEARLY_ALL * seen[token]}

        middles = {t for t in seen if is_wordlike(t) and len(operands[t]) < MIN_OPERANDS}
        signs = {token for token in usual(prefixes) if not is_wordlike(token)}
        marks = {t for example, _ in rows for t in example.target if not is_wordlike(t)} - {*seen}
        implied, keys = _implied_tokens(rows)
        mostly_functions = {token for token, n in functions.items() if 2 * n > seen[token]}
        return cls(usual(infixes) - middles, signs, keys, marks | implied | keys, mostly_functions)


def _implied_tokens(rows: Sequence[tuple[Example, Group]]) -> tuple[set[str], set[str]]:
    """Tokens that follow from an earlier one, as a keyword from its function, and need no word.

    The first set follows from a token in the same brackets, and the second from one just outside.
    The parts of a name are in neither.
    """
    levels: list[tuple[list[str], list[str]]] = []  # the tokens just outside brackets, and within
    ordered = Counter[tuple[str, str]]()

    def visit(target: Sequence[str], parent: Group, outer: list[str]) -> set[str]:
        """The tokens of the groups directly in `parent`. Those of `f ( x )` stand alone."""
        inner = set()
        for group in (item for item in parent.items if isinstance(item, Group)):
            places = [group.start - 1, *group.positions] if group.is_applied else group.positions
            own = [*dict.fromkeys(target[place] for place in places)]
            inner.update([] if group.is_applied else own)
            levels.append(([] if group.is_applied else outer, own))
            ordered.update({*combinations(own, 2), *product(own, visit(target, group, own))})
        return inner

    names = set()
    for example, whole in rows:
        visit(example.target, whole, [])
        said = {*pairwise(word.casefold() for word in example.source)}
        for both in pairwise(example.target):
            if all(map(is_wordlike, both)) and tuple(map(str.casefold, both)) in said:
                names.add(both[1])
    seen = Counter(token for _, own in levels for token in own)
    implying = {(a, b) for (a, b), n in ordered.items() if n >= NEARLY_ALL * seen[a]}
    implying = {(a, b) for a, b in implying if seen[a] >= MIN_EVIDENCE}

    def implied(from_outside: bool) -> set[str]:
        counts = Counter(
            token
            for outer, own in levels
            for index, token in enumerate(own)
            if any((a, token) in implying for a in own[:index] + (outer if from_outside else []))
        )
        return {token for token, count in counts.items() if count >= MOST * seen[token]} - names

    within = implied(from_outside=False)
    return within, set(filter(is_wordlike, implied(from_outside=True) - within))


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

    habits: Habits
    example: Example
    anchors: Anchors

    def root(self, whole: Group) -> Term | None:
        terms = self._terms(whole)
        return self._gather(terms, (0, whole.end), is_list=False) if terms else None

    def _terms(self, group: Group) -> list[Term]:
        target, terms = self.example.target, list[Term]()
        is_silent = group.is_applied and self.anchors[group.start - 1] is None
        for item in group.items:
            if isinstance(item, int):
                if self.anchors[item] is not None and target[item] not in self.habits.prefixes:
                    terms.append(Term(item, (item, item + 1)))
                continue
            inner, span = self._terms(item), (item.start - item.is_applied, item.end)
            has_key = any(target[position] in self.habits.keys for position in item.positions)
            if item.is_applied and self.anchors[span[0]] is not None:
                terms[-1].core, terms[-1].arguments = span, inner
            elif has_key or (is_silent and item.is_applied and terms and len(inner) == 1):
                terms += inner  # the brackets go to the template whose hole they stand around
            elif inner:
                terms.append(self._gather(inner, span, is_list=not item.is_applied))
        for term in (terms := self._join_names(terms)):
            start, end = term.span
            if start and target[start - 1] in self.habits.prefixes:
                term.wrap((start - 1, end))
        return terms

    def _join_names(self, terms: list[Term]) -> list[Term]:
        """Each word of a copied name takes the rest of the name."""

        def copied(term: Term) -> int | None:
            word, token = self.anchors[term.anchor], self.example.target[term.anchor]
            is_copy = word is not None and self.example.source[word].casefold() == token.casefold()
            is_leaf = (term.is_bare or term.is_name) and token not in self.habits.infixes
            return word if is_copy and is_leaf else None

        for index in reversed(range(len(terms) - 1)):
            first, rest = terms[index : index + 2]
            word = copied(first)
            if word is not None and copied(rest) == word + 1 and rest.anchor == first.anchor + 1:
                first.core, first.is_name = (first.anchor, rest.span[1]), True
                first.arguments = [terms.pop(index + 1)]
        return terms

    def _gather(self, terms: list[Term], span: Span, is_list: bool) -> Term:
        """One term for a row of them. `is_list` is for brackets that follow no function."""
        target, (first, *rest) = self.example.target, terms
        whole = (first.span[0], terms[-1].span[1])
        for index, term in enumerate(terms[1:-1], start=1):
            if term.is_bare and target[term.anchor] in self.habits.infixes:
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
    open_tokens: set[str]

    @cached_property
    def _repeated(self) -> set[str]:
        counts = Counter(token for token in self.example.target if token in self.open_tokens)
        return {token for token, count in counts.items() if count > 1}

    def node(self, term: Term, above: Sequence[Term] = ()) -> Tree | None:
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
            self._template(term.span, term.core, term.companions, line)
            if term.layers
            else UNWRAPPED
        )
        return Tree(word, core, wrapper, tuple(children))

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
        for up, ancestor in enumerate(line[: MAX_UP + 1] if self._repeated else ()):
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
                if is_again and target[term.anchor] in self._repeated:
                    return index + len(said), Reference(up, hole)
        return None


@dataclass
class BracketFinder:
    habits: Habits
    sampler: Sampler
    known: dict[Pair, tuple[Group, Anchors]]  # of the training pairs
    lexicon: dict[str, str] = field(default_factory=dict)  # a word in lower case -> its own token
    frame: Frame = ((), ())

    @classmethod
    def fit(cls, examples: Sequence[Example]) -> "BracketFinder":
        rows = [(example, outline(example)) for example in examples]
        habits = Habits.of(sample := rows[:: len(rows) // SAMPLE + 1])
        anchors, sampler = align(examples, habits.wordless, habits.functions)
        known = {e.pair: (whole, words) for (e, whole), words in zip(rows, anchors, strict=True)}
        finder = cls(habits, sampler, known)
        finder.lexicon = finder._lexicon()
        finder.frame = finder._frame([example for example, _ in sample])
        return finder

    def tree(self, example: Example) -> Tree | None:
        """The tree that is likeliest to have written this target."""
        root, anchors = self._root(example)
        before, after = self.frame
        within = (len(before), len(example.target) - len(after))
        if root is None or within not in (root.core, *root.layers):
            return None
        del root.layers[[root.core, *root.layers].index(within) :]
        return TreeBuilder(example, anchors, self._open_tokens).node(root)

    def simplest(self, examples: Sequence[Example]) -> "BracketFinder":
        return self  # brackets leave no template needless

    @cached_property
    def _open_tokens(self) -> set[str]:
        return set(self.lexicon.values())

    def _root(self, example: Example) -> tuple[Term | None, Anchors]:
        known = self.known.get(example.pair)
        whole, found = known or (outline(example), self.sampler.anchors(example))
        anchors = list(found)  # a word that is said twice is anchored where it first comes
        for index, (token, word) in enumerate(zip(example.target, found, strict=True)):
            is_own = word is not None and self.lexicon.get(example.source[word].casefold()) == token
            if is_own and anchors[first := example.target.index(token)] is None:
                anchors[first], anchors[index] = word, None
        return TermReader(self.habits, example, anchors).root(whole), anchors

    def _lexicon(self) -> dict[str, str]:
        """The words of open classes: of tokens that are copied, and too many to have templates."""
        said: dict[str, Counter[str]] = defaultdict(Counter)
        uses, copied_leaves, spelled = Counter[str](), Counter[str](), set()
        functions, keywords = set(), set()
        for (source, target), (whole, anchors) in self.known.items():
            heads = set()
            for group in whole.walk():
                if group.function is not None and anchors[group.function] is not None:
                    heads.add(group.function)
                    functions.add(target[group.function])
                    silent = (target[i] for i in group.positions if anchors[i] is None)
                    keywords.add(frozenset(filter(is_wordlike, silent)) & self.habits.wordless)
            for position, (token, place) in enumerate(zip(target, anchors, strict=True)):
                if place is not None and token not in self.habits.prefixes:
                    said[word := source[place].casefold()][token] += 1
                    uses[token] += 1
                    copied_leaves[token] += position not in heads and word == token.casefold()
                    if resemblance(word, token):
                        spelled.add(token)
        are_copied = len(functions & spelled) >= USUALLY * len(functions)
        if functions and are_copied and len(functions) >= MIN_SHARING * len(keywords):
            best = {word: tokens.most_common(1)[0] for word, tokens in said.items()}
            return {w: token for w, (token, n) in best.items() if n >= MOST * said[w].total()}
        names = [token for token, n in copied_leaves.items() if n >= USUALLY * uses[token]]
        return {token.casefold(): token for token in names} if len(names) >= MIN_NAMES else {}

    def _frame(self, examples: Sequence[Example]) -> Frame:
        """The most that nearly all targets have around their trees, such as `answer ( ... )`."""
        frames = Counter[Frame]({((), ()): len(examples)})
        for example in examples:
            if root := self._root(example)[0]:
                end = max((term.span[1] for term in root.companions), default=0)
                start = min((term.span[0] for term in root.companions), default=len(example.target))
                inner = [(a, b) for a, b in (root.core, *root.layers) if a <= start and b >= end]
                frames.update(
                    (tuple(example.target[:a]), tuple(example.target[b:])) for a, b in inner
                )
        usual = [frame for frame, count in frames.items() if count >= NEARLY_ALL * len(examples)]
        return max(usual, key=lambda frame: sum(map(len, frame)))
