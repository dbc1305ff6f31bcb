"""Templates, the trees that they make, and how often the training trees had each.

Each word of a tree writes a *core*, such as `give ( agent = X , theme = Y )`, within a *wrapper*,
such as `intersection ( _ , X )`. The two together are a *reading* of the word. Both have holes for
what other words write. This file needs only NumPy.

Axes: B commands, N words, C cores, W wrappers, H holes of one reading.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from .configuration_tree import TreeConfig

OWN = -1  # in a core, the word's own token; in a wrapper, the core
ITSELF = -1  # in a reference, for a hole: the ancestor, and none of its children
ROOT = -1  # the id of the hole that the whole tree fills
HOLE_NAMES = "XYZUVWSTPQ"
MAX_HOLES = len(HOLE_NAMES)  # of a core and its wrapper together

SMALL, CAPITAL, DIGIT, SIGN, PADDING = range(5)  # a word's shape: how it is written
# Where the lexicon has fewer distinct small words than this for each use, training has shown all
# that there are, and a new one is more likely a "not" or a "you" than a name.
LEAST_VARIETY = 0.02
STEM_LETTERS = 4  # words that start with as many of the same letters are taken to be related

# A tree may need what no training tree had, so each count is mixed with those of its like.
LEAST_BORROWED = 0.01  # a word takes at least this share from the words that share its templates
ANY_WORD = 0.03  # the part of that share which comes from all words
TRACE = 0.02  # a count that keeps a chance above 0, and is too small to outweigh any real one
ANY_CORE = 0.3  # the count that a core's wrappers borrow from those of all cores
LIKE_FILLERS = 0.05  # the least share that a hole gives to cores like its own fillers
ANY_FILLER = 1e-3  # the least part of that share for all other cores
LIKE_HOLE_POWER = 4  # so that only a hole with nearly the same fillers counts as alike
SELF_NESTING = 0.2  # the weight of a core in its own holes, as deeper trees will have it there
ANY_WRAPPER = 0.2  # the least share for a hole's unseen wrappers, which are more the child's affair


class Reference(NamedTuple):
    """Another word's phrase, said again: go `up` so many ancestors, then into one of its holes."""

    up: int
    hole: int


Item = str | int | Reference  # a token, a hole's number or OWN, or a reference


@dataclass(frozen=True)
class Template:
    """`sides` says where each hole's words stand: -1 is the nearest on the left, 2 the second on
    the right, and 0 anywhere. A hole may come several times among the `items`.
    """

    items: tuple[Item, ...]
    sides: tuple[int, ...] = ()

    @property
    def is_copy(self) -> bool:
        """Whether it writes its word's own token, and no other."""
        return OWN in self.items and all(isinstance(item, int) for item in self.items)

    def to_json(self) -> dict[str, list]:
        items = [list(item) if isinstance(item, Reference) else item for item in self.items]
        return {"items": items, "sides": list(self.sides)}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Template":
        items = (Reference(*item) if isinstance(item, list) else item for item in saved["items"])
        return cls(tuple(items), tuple(saved["sides"]))

    def spelled(self, own: str, first_hole: int = 0) -> str:
        def spell(item: Item) -> str:
            if isinstance(item, Reference):
                place = "" if item.hole == ITSELF else f".{HOLE_NAMES[item.hole]}"
                return f"<{'^' * item.up or 'self'}{place}>"
            if isinstance(item, str):
                return item
            return own if item == OWN else HOLE_NAMES[first_hole + item]

        return " ".join(map(spell, self.items))


UNWRAPPED = Template((OWN,))


class Tree(NamedTuple):
    word: int  # its position in the command
    core: Template
    wrapper: Template = UNWRAPPED
    children: tuple["Tree", ...] = ()  # for the core's holes, then the wrapper's

    def walk(self) -> Iterator["Tree"]:
        yield self
        for child in self.children:
            yield from child.walk()


class Written(NamedTuple):
    """A token, with its streams: which word wrote it, where in its template, and how deep."""

    token: str
    word: int
    place: int
    depth: int


class DanglingReference(LookupError):
    """A template refers to a place that this tree lacks."""


def write(
    tree: Tree, own: Callable[[int], str], limit: int, frame: Sequence[Sequence[str]] = ((), ())
) -> list[Written]:
    """The first `limit` tokens. `own` gives the own token of the word at a position.

    `frame` has the tokens before and after the tree, which count as its root's.
    """
    before, after = ([Written(token, tree.word, 0, 0) for token in side] for side in frame)
    return [*before, *_write(tree, own, limit, ()), *after][:limit]


def _write(
    node: Tree, own: Callable[[int], str], limit: int, above: Sequence[Tree], again: bool = False
) -> list[Written]:
    line, depth, start = [node, *above], len(above), len(node.core.sides)
    filled = [_write(child, own, limit, line, again) for child in node.children]
    items: list[Item] = []
    for item in node.wrapper.items:
        items += (
            node.core.items if item == OWN else [item + start if isinstance(item, int) else item]
        )
    output: list[Written] = []
    for place, item in enumerate(items):
        if isinstance(item, Reference):
            other = _follow(line, item)
            if again or other in line:  # a phrase cannot hold itself
                tokens = _mention(other, own)
            else:
                tokens = [w.token for w in _write(other, own, limit, line[item.up :], again=True)]
        elif isinstance(item, int) and item != OWN:
            output += filled[item]
            continue
        else:
            tokens = [item if isinstance(item, str) else own(node.word)]
        output += [Written(token, node.word, place, depth) for token in tokens]
    return output[:limit]


def _mention(node: Tree, own: Callable[[int], str]) -> list[str]:
    """A word without its phrase: its token, with its wrapper if that is marks alone."""
    marks = UNWRAPPED if node.wrapper.sides else node.wrapper
    return [item if isinstance(item, str) else own(node.word) for item in marks.items]


def _follow(line: Sequence[Tree], reference: Reference) -> Tree:
    try:
        ancestor = line[reference.up]
        return ancestor if reference.hole == ITSELF else ancestor.children[reference.hole]
    except IndexError:
        raise DanglingReference(reference) from None


def order_of(core: Template, wrapper: Template) -> tuple[list[int], list[int]]:
    """The holes on the left and on the right, the nearest first. A wrapper's lie further out."""
    ranked = [(0, abs(side), side) for side in core.sides]
    ranked += [(1, abs(side), side) for side in wrapper.sides]
    holes = sorted(range(len(ranked)), key=ranked.__getitem__)
    return [h for h in holes if ranked[h][2] < 0], [h for h in holes if ranked[h][2] > 0]


def crossings(tree: Tree) -> int:
    """How many pairs of links cross when drawn above the words, the root's link among them."""
    links = [sorted((node.word, child.word)) for node in tree.walk() for child in node.children]
    links.append([-1, tree.word])
    return sum(a < c < b < d for a, b in links for c, d in links)


def word_shape(word: str) -> int:
    if not any(map(str.isalnum, word)):
        return SIGN
    if word.lstrip("+-.")[:1].isdigit():
        return DIGIT
    return CAPITAL if word[0].isupper() else SMALL


def stem(word: str) -> str:
    return word[:STEM_LETTERS]


class WordFeatures(NamedTuple):
    """What the network reads: of one word, or of a batch with the axes (B, N) in front."""

    number: Any  # of its own embedding, or 0 if it is in the lexicon, or unseen
    shape: Any
    uses: Any
    cores: Any  # the chance of each, then of writing nothing, (C + 1,)
    wrappers: Any  # counts, (W,)


class TreeCounts:
    """What the training trees say with no network: which word writes what, and in which hole."""

    def __init__(self, config: "TreeConfig") -> None:
        self.config = config
        self.cores = [Template.from_json(saved) for saved in config.cores]
        self.wrappers = [Template.from_json(saved) for saved in config.wrappers]
        items = (item for template in (*self.cores, *self.wrappers) for item in template.items)
        self.spelled = {item for item in items if isinstance(item, str)}
        self.word = lru_cache(maxsize=2**16)(self._word)
        self._count_words()
        self._number_holes()
        self._count_links()
        self.copies = {(self.hole_id(*hole), shape) for *hole, shape in config.copies}

    def own_token(self, word: str) -> str:
        return self.config.lexicon.get(word.casefold()) or self._recase(word)

    def is_known(self, word: str) -> bool:
        return word.casefold() in self.rows

    def is_open(self, word: str) -> bool:
        """Whether it is in the lexicon, or new and plainly a name or a number."""
        if self.is_known(word):
            return word.casefold() in self.config.lexicon
        return word_shape(word) in self.copied_shapes - {SMALL}

    def may_copy(self, word: str, hole_id: int) -> bool:
        """Whether the hole has held a word of its shape. A known name may stand where nouns did."""
        shape = word_shape(word)
        is_known_name = shape == CAPITAL and self.is_known(word)
        return (hole_id, shape) in self.copies or (
            is_known_name and (hole_id, SMALL) in self.copies
        )

    def hole_id(self, core: int, wrapper: int, hole: int) -> int:
        return ROOT if core == ROOT else int(self.hole_ids[core, wrapper, hole])

    def features(self, commands: Sequence[Sequence[str]]) -> WordFeatures:
        size, padding = max(map(len, commands)), self.word("")._replace(shape=PADDING)
        rows = ([*map(self.word, row), *[padding] * (size - len(row))] for row in commands)
        columns = zip(*(zip(*row, strict=True) for row in rows), strict=True)
        return WordFeatures(*map(np.array, columns))

    def _word(self, word: str) -> WordFeatures:
        folded, shape = word.casefold(), word_shape(word)
        if folded not in self.rows and shape == SMALL:
            folded = self.stems.get(stem(folded), folded)
        if (row := self.rows.get(folded)) is None:
            no_wrappers = np.zeros_like(self.word_wrappers[0])
            return WordFeatures(0, shape, 0, self.unseen[shape], no_wrappers)
        counted = self.uses[row], self.word_cores[row], self.word_wrappers[row]
        return WordFeatures(self.numbers.get(folded, 0), shape, *counted)

    def _count_words(self) -> None:
        config = self.config
        self.rows = {word: row for row, word in enumerate(sorted(config.readings))}
        closed = [word for word in self.rows if word not in config.lexicon]
        self.numbers = {word: number for number, word in enumerate(closed, start=1)}
        counts = np.zeros((len(self.rows), len(self.cores) + 1), np.float32)
        self.word_wrappers = np.zeros((len(self.rows), len(self.wrappers)), np.float32)
        pairs = np.zeros((len(self.cores), len(self.wrappers)), np.float32)
        for word, readings in config.readings.items():
            for core, wrapper, count in readings:
                counts[self.rows[word], core] += count
                if core >= 0:
                    self.word_wrappers[self.rows[word], wrapper] += count
                    pairs[core, wrapper] += count
        self.core_wrappers = _shares(pairs + ANY_CORE * _shares(pairs.sum(0)))  # (C, W)

        # Each word borrows one use from its like, so a rare word borrows most.
        uses = counts.sum(1, keepdims=True)
        self.uses, own = uses[:, 0].astype(int), counts / uses
        self.same_word = _shares(np.sqrt(own).T @ own)  # (C + 1, C + 1)
        anyone = _shares(own.sum(0) + TRACE)
        like = _mix(own @ self.same_word, anyone, ANY_WORD)
        self.word_cores = _mix(own, like, np.maximum(1 / (uses + 1), LEAST_BORROWED))

        # An unseen word is like the commonest word of its stem, or the rare words of its shape.
        shapes = np.eye(PADDING, dtype=np.float32)[[config.shapes[word] for word in self.rows]]
        self.unseen = _shares(shapes.T @ (self.word_cores / np.sqrt(uses)) + TRACE * anyone)
        by_use = sorted(closed, key=lambda word: self.uses[self.rows[word]])
        self.stems = {stem(word): word for word in by_use}
        spellings = config.lexicon.items()
        copied = [(config.shapes.get(w, SMALL), t) for w, t in spellings if t.casefold() == w]
        self.copied_shapes = {shape for shape, _ in copied}
        small = [self.uses[self.rows[w]] for w, _ in spellings if config.shapes.get(w) == SMALL]
        is_closed = len(small) < LEAST_VARIETY * sum(small)
        self.name_shapes = self.copied_shapes - ({SMALL} if is_closed else set())
        self._recase = _usual_case([pair for pair in copied if pair[0] in (SMALL, CAPITAL)])

    def _number_holes(self) -> None:
        """`hole_ids` (C, W, H) has the id of each hole of a reading, and then -1.

        `sides` (C, W, 2, H) has its holes on the left and on the right, nearest first, and then -1.
        """
        sizes = [len(template.sides) for template in (*self.cores, *self.wrappers)]
        self.hole_count = sum(sizes)
        ids = np.split(np.arange(self.hole_count), np.cumsum(sizes)[:-1])
        self.core_holes, wrapper_holes = ids[: len(self.cores)], ids[len(self.cores) :]
        most = max(1, max(map(len, self.core_holes)) + max(map(len, wrapper_holes)))
        self.hole_ids = np.full((len(self.cores), len(self.wrappers), most), -1)
        self.sides = np.full((len(self.cores), len(self.wrappers), 2, most), -1)
        for core, wrapper in np.ndindex(*self.hole_ids.shape[:2]):
            own = [*self.core_holes[core], *wrapper_holes[wrapper]]
            self.hole_ids[core, wrapper, : len(own)] = own
            for side, holes in enumerate(order_of(self.cores[core], self.wrappers[wrapper])):
                self.sides[core, wrapper, side, : len(holes)] = holes

    def _count_links(self) -> None:
        """`fit` and `wrapper_fit` say how much likelier than usual a child is in a hole, as a log.

        Their row for a hole is `link_rows` (C, W, H), and their last is the root's. A hole of a
        wrapper has a row for each core that it was seen with.
        """
        rows: dict[tuple[int, int], int] = defaultdict(lambda: self.hole_count + len(rows))
        seen = Counter[tuple[int, int, int]]()
        for core, wrapper, hole, child_core, child_wrapper, count in self.config.links:
            general = self.hole_id(core, wrapper, hole)
            seen[general, child_core, child_wrapper] += count
            if core != ROOT and hole >= len(self.cores[core].sides):
                seen[rows[general, core], child_core, child_wrapper] += count
        cores = np.zeros((self.hole_count + len(rows) + 1, len(self.cores)), np.float32)
        wrappers = np.zeros((len(cores), len(self.wrappers)), np.float32)
        for (row, core, wrapper), count in seen.items():
            cores[row, core] += count
            wrappers[row, wrapper] += count

        of_holes = cores[[*range(self.hole_count), ROOT]]
        usual, self.usual_holes = _shares(of_holes.sum(0)), _shares(of_holes.sum(1) + TRACE)
        own, novelty = _shares(cores), _novelty(cores)
        overlaps = np.sqrt(own) @ np.sqrt(own[: self.hole_count]).T
        like = _shares(overlaps**LIKE_HOLE_POWER) @ own[: self.hole_count]
        like += own @ _shares(self.same_word[:-1, :-1])
        for core, holes in enumerate(self.core_holes):
            like[holes, core] += SELF_NESTING
        borrowed = _mix(_shares(like), usual, np.maximum(novelty, ANY_FILLER))
        chances = _mix(own, borrowed, np.maximum(novelty, LIKE_FILLERS))
        self.link_rows = self.hole_ids.copy()
        for (hole, core), row in rows.items():  # it borrows twice as much, from a nearer kin
            chances[row] = _mix(own[row], chances[hole], max(novelty[row, 0], 2 * LIKE_FILLERS))
            self.link_rows[core][self.hole_ids[core] == hole] = row
        self.fit = np.log(chances / usual)
        usual = _shares(wrappers.sum(0))
        chances = _mix(_shares(wrappers), usual, np.maximum(_novelty(wrappers), ANY_WRAPPER))
        self.wrapper_fit = np.log(chances / usual)


def _usual_case(copied: list[tuple[int, str]]) -> Callable[[str], str]:
    """How the targets change the letters of a copied word, given its shape and its token."""
    if changed := [token for shape, token in copied if shape == SMALL and token != token.lower()]:
        case = str.upper if all(map(str.isupper, changed)) else str.title
        return case if 2 * len(changed) > len(copied) else str
    capitals = [token for shape, token in copied if shape == CAPITAL]
    return str.lower if capitals and all(map(str.islower, capitals)) else str


def _shares(counts: np.ndarray) -> np.ndarray:
    totals = counts.sum(-1, keepdims=True)
    return counts / np.where(totals > 0, totals, 1)


def _novelty(counts: np.ndarray) -> np.ndarray:
    """The chance that a row's next item is new, after Witten and Bell."""
    kinds = np.maximum((counts > 0).sum(-1, keepdims=True), 1)
    return (kinds / (counts.sum(-1, keepdims=True) + kinds)).astype(np.float32)


def _mix(first: np.ndarray, second: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    return (1 - share) * first + share * second
