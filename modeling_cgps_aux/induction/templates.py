"""Templates as a whole: finding them, with brackets or without, and what a run takes from them."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

from ..data.examples import MAX_TARGET_TOKENS, Example, Pair, distinct, with_progress
from ..data.streams import Labeller
from ..models.programs import parse
from ..models.tree_templates import (
    HOLE_NAMES,
    ROOT,
    UNWRAPPED,
    DanglingReference,
    Template,
    Tree,
    Written,
    crossings,
    order_of,
    word_shape,
    write,
)
from .alignment import is_wordlike
from .bracketed import BracketFinder
from .unbracketed import RuleFinder

MIN_BRACKETED = 0.3  # the share of targets with brackets, for these to give the trees
MIN_EXPLAINED = 0.7  # below this share of the pairs, the data is taken to be of another kind
MAX_SPELLED = 3  # tokens with letters that a word writes, on average; more is learning by heart
MIN_IN_ORDER = 0.97  # with this share of trees in the order of their words, all are taken to be
ROWS_PER_USE = 2500  # a template needs one more use for so many pairs, or it is taken for noise
MAX_NEEDED_USES = 3  # however many pairs there are, as real templates can be rare too
TRIAL_ROWS = 1000  # a large set is first tried on so many, to give up early
RULES_SHOWN, WORDS_SHOWN, SKIPPED_SHOWN = 25, 4, 12  # to fit a screen

Finder = BracketFinder | RuleFinder


class Induced(ABC):
    """What was found in the training pairs. Its `str` is for a person to read."""

    # Whether `explains` is as good as a prediction: the target then only checks the output.
    predicts: ClassVar[bool] = True

    @property
    @abstractmethod
    def stream_sets(self) -> Mapping[str, Labeller]:
        """Labellers by name, the default first. They give nothing for an unexplained pair."""

    @abstractmethod
    def explains(self, example: Example) -> bool:
        """Whether what was found spells this target from this command."""

    def report(self, train: Sequence[Example]) -> str:
        explained = sum(map(self.explains, train))
        share = f"{explained:,} of {len(train):,} training pairs ({explained / len(train):.1%})"
        return f"These rules explain {share}:\n{self}"


# Fits to the training pairs, and gives None if they have another shape.
Induction = Callable[[Sequence[Example]], Induced | None]


def induce_templates(examples: Sequence[Example]) -> "Templates | None":
    """Templates that explain most of the pairs, or None if there are none."""
    pairs = distinct(examples)
    trial = pairs[:: len(pairs) // TRIAL_ROWS + 1]
    bracketed = sum(parse(pair.target_text).tree.depth > 0 for pair in trial)
    finder = (BracketFinder if bracketed >= MIN_BRACKETED * len(trial) else RuleFinder).fit(pairs)
    if sum(finder.tree(pair) is not None for pair in trial) < MIN_EXPLAINED * len(trial):
        return None
    templates = Templates.of(finder, pairs)
    return templates if templates.generalize(len(pairs)) else None


@dataclass
class Templates(Induced):
    predicts = False

    finder: Finder
    in_order: bool  # whether each hole has its place among the words, and no links cross
    trees: dict[Pair, Tree]  # of the training pairs that are explained

    @classmethod
    def of(cls, finder: Finder, pairs: Sequence[Example]) -> "Templates":
        rows = with_progress(pairs, "Parsing")
        found = {row.pair: tree for row in rows if (tree := finder.tree(row))}
        in_order = sum(map(_is_in_order, found.values())) >= MIN_IN_ORDER * len(found)
        self = cls(finder, in_order, {})
        trees = {pair: kept for pair, tree in found.items() if (kept := self._accepted(pair, tree))}
        uses = Counter(template for tree in trees.values() for template in _templates(tree))
        least = min(1 + len(pairs) // ROWS_PER_USE, MAX_NEEDED_USES)
        self.trees = {
            p: t for p, t in trees.items() if min(map(uses.__getitem__, _templates(t))) >= least
        }
        return self

    def generalize(self, pairs: int) -> bool:
        """Whether most pairs are written by small templates that other targets use too."""
        targets: dict[Template, set[tuple[str, ...]]] = defaultdict(set)
        for (_, target), tree in self.trees.items():
            for template in _templates(tree):
                if len(targets[template]) < 2:
                    targets[template].add(target)
        shared = sum(
            all(len(targets[t]) > 1 for t in _templates(tree)) for tree in self.trees.values()
        )
        spelled = {t: sum(isinstance(i, str) and is_wordlike(i) for i in t.items) for t in targets}
        sizes = [
            spelled[n.core] + spelled[n.wrapper] for t in self.trees.values() for n in t.walk()
        ]
        return shared >= MIN_EXPLAINED * pairs and sum(sizes) <= MAX_SPELLED * len(sizes)

    def tree(self, example: Example) -> Tree | None:
        """The tree of known templates that writes this target, if there is one."""
        if tree := self.trees.get(example.pair):
            return tree
        if (tree := self.finder.tree(example)) and (tree := self._accepted(example.pair, tree)):
            known = all(n.core in self.cores and n.wrapper in self.wrappers for n in tree.walk())
            return tree if known else None
        return None

    def explains(self, example: Example) -> bool:
        return self.tree(example) is not None

    @property
    def stream_sets(self) -> dict[str, Labeller]:
        def streams(example: Example) -> dict[str, list[int]] | None:
            if (tree := self.tree(example)) is None:
                return None
            _, *columns = zip(*self._written(example.source, tree), strict=True)
            return dict(zip(Written._fields[1:], map(list, columns), strict=True))

        return {"tree": streams}

    @cached_property
    def cores(self) -> dict[Template, int]:
        """The id of each, the commonest first."""
        return self._numbered("core")

    @cached_property
    def wrappers(self) -> dict[Template, int]:
        return self._numbered("wrapper")

    def config_fields(self) -> dict[str, Any]:
        """The templates, with how often each word wrote each, and each filled each hole."""
        readings: dict[str, Counter[tuple[int, int]]] = defaultdict(Counter)
        links, spellings = Counter[tuple[int, ...]](), Counter[str]()
        copies = set[tuple[int, ...]]()
        for (source, _), tree in self.trees.items():
            ids = {n.word: (self.cores[n.core], self.wrappers[n.wrapper]) for n in tree.walk()}
            spellings.update(source[1:])  # a first word may have a capital for its place alone
            for position, word in enumerate(source):
                readings[word.casefold()][ids.get(position, (-1, -1))] += 1
            holes = [((*ids[n.word], h), c) for n in tree.walk() for h, c in enumerate(n.children)]
            for hole, child in [((ROOT, ROOT, 0), tree), *holes]:
                links[(*hole, *ids[child.word])] += 1
                if child.core.is_copy:
                    copies.add((*hole, word_shape(source[child.word])))
        firsts = dict.fromkeys(source[0] for source, _ in self.trees)
        return {
            "cores": [template.to_json() for template in self.cores],
            "wrappers": [template.to_json() for template in self.wrappers],
            "frame": list(map(list, self.finder.frame)),
            "lexicon": self.finder.lexicon,
            "in_order": self.in_order,
            "shapes": {
                w.casefold(): word_shape(w)
                for w in (*firsts, *sorted(spellings, key=spellings.__getitem__))
            },
            "readings": {w: [[*ids, n] for ids, n in own.items()] for w, own in readings.items()},
            "links": [[*link, count] for link, count in links.items()],
            "copies": list(map(list, sorted(copies))),
        }

    def __str__(self) -> str:
        words: dict[Template, Counter[str]] = defaultdict(Counter)
        wrapped, skipped = defaultdict[Template, Counter[str]](Counter), Counter[str]()
        for (source, _), tree in self.trees.items():
            for node in tree.walk():
                words[node.core][source[node.word]] += 1
                wrapped[node.wrapper][source[node.word]] += 1
            used = {node.word for node in tree.walk()}
            skipped.update(word for position, word in enumerate(source) if position not in used)
        before, after = self.finder.frame
        sections = {
            "Around every output": [" ".join([*before, "X", *after])] if before or after else [],
            "Templates": [_rule(t, words[t], "@") for t in self.cores],
            "Wrappers, around a template _": [
                _rule(t, wrapped[t], "_") for t in self.wrappers if t != UNWRAPPED
            ],
            "Words that write nothing": [_listed(skipped, SKIPPED_SHOWN)] if skipped else [],
        }
        lines = ["X, Y and Z are what other words write, and @ is the word's own token."]
        for title, rules in sections.items():
            if len(rules) > RULES_SHOWN:
                rules[RULES_SHOWN:] = [f"and {len(rules) - RULES_SHOWN} more"]
            if rules:
                lines.append("\n  ".join([f"{title}:", *rules]))
        return "\n".join(lines)

    def _numbered(self, part: str) -> dict[Template, int]:
        uses = Counter(getattr(node, part) for tree in self.trees.values() for node in tree.walk())
        return {template: index for index, (template, _) in enumerate(uses.most_common())}

    def _written(self, source: Sequence[str], tree: Tree) -> list[Written]:
        own = [self.finder.lexicon.get(word.casefold(), word) for word in source]
        return write(tree, own.__getitem__, MAX_TARGET_TOKENS, self.finder.frame)

    def _accepted(self, pair: Pair, tree: Tree) -> Tree | None:
        try:
            if tuple(written.token for written in self._written(pair[0], tree)) != pair[1]:
                return None
        except DanglingReference:
            return None
        if self.in_order:
            return tree if _is_in_order(tree) else None
        return _in_any_order(tree)


def _templates(tree: Tree) -> list[Template]:
    return [template for node in tree.walk() for template in (node.core, node.wrapper)]


def _is_in_order(tree: Tree) -> bool:
    for node in tree.walk():
        if len(node.children) > 1:
            left, right = order_of(node.core, node.wrapper)
            places = [node.children[hole].word for hole in (*reversed(left), *right)]
            if places != sorted(places):
                return False
    return not crossings(tree)


def _in_any_order(node: Tree) -> Tree:
    core, wrapper = (replace(t, sides=(0,) * len(t.sides)) for t in (node.core, node.wrapper))
    return Tree(node.word, core, wrapper, tuple(map(_in_any_order, node.children)))


def _listed(words: Counter[str], count: int) -> str:
    listed = ", ".join(word for word, _ in words.most_common(count))
    return f"{listed}, ..." if len(words) > count else listed


def _rule(template: Template, words: Counter[str], own: str) -> str:
    """As in `X [twice] -> X X`."""
    holes = sorted(range(len(template.sides)), key=template.sides.__getitem__)
    left = [HOLE_NAMES[hole] for hole in holes if template.sides[hole] < 0]
    right = [HOLE_NAMES[hole] for hole in holes if template.sides[hole] > 0]
    return " ".join(
        [*left, f"[{_listed(words, WORDS_SHOWN)}]", *right, "->", template.spelled(own)]
    )
