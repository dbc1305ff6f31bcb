"""What the training trees say with no network: which word writes what, and what fills each hole.

Shapes: C cores, W wrappers, S slots. A reading's *slots* are its holes in the order of the search.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .configuration_tree import TreeConfig
from .tree_templates import Template, order_of

SHAPES = 4
STEM = 5  # an unseen word that starts with so many letters of a known one is read like it
LIKE_WORDS = 1.0  # counts that a word borrows from the words that share a template with it
LEAST_BORROWED = 0.01
ANY_WORD = 0.03  # the part of those that comes from all words
LIKE_FILLERS = 0.05  # the least chance that a hole gives to templates like its own fillers
ANY_FILLER = 1e-3  # the least part of that for all others


def shape_of(word: str) -> int:
    """0 for a word in lower case, 1 with a capital, 2 with a digit first, and 3 for a sign."""
    if not any(map(str.isalnum, word)):
        return 3
    return 2 if word.lstrip("+-.")[:1].isdigit() else int(word[0].isupper())


class Word(NamedTuple):
    number: int  # of its own embedding, or 0 if it is one of an open class, or unseen
    shape: int
    uses: int
    cores: np.ndarray  # the chance of each, then of writing nothing, (C + 1,)
    wrappers: np.ndarray  # counts, (W,)


class Counts:
    def __init__(self, config: TreeConfig) -> None:
        self.config = config
        self.cores = [Template.from_json(saved) for saved in config.cores]
        self.wrappers = [Template.from_json(saved) for saved in config.wrappers]
        self.core_ids = {core: index for index, core in enumerate(self.cores)}
        self.wrapper_ids = {wrapper: index for index, wrapper in enumerate(self.wrappers)}
        items = (item for template in (*self.cores, *self.wrappers) for item in template.items)
        self.spelled = {item for item in items if isinstance(item, str)}
        self.word = lru_cache(maxsize=50_000)(self._word)
        self._count_words()
        self._arrange_holes()
        self._count_links()
        self.copies = {
            (self.hole_id(core, wrapper, hole) if core >= 0 else -1, shape)
            for core, wrapper, hole, shape in config.copies
        }

    def own_token(self, word: str) -> str:
        return self.config.lexicon.get(word.casefold()) or self._recase(word)

    def is_known(self, word: str) -> bool:
        return word.casefold() in self.rows

    def is_open(self, word: str) -> bool:
        """Whether it is in the lexicon, or new and plainly a name or a number."""
        if self.is_known(word):
            return word.casefold() in self.config.lexicon
        return shape_of(word) in self.copied_shapes - {0}

    def _word(self, word: str) -> Word:
        folded, shape = word.casefold(), shape_of(word)
        if folded not in self.rows:
            folded = self.stems.get(folded[:STEM], folded) if shape == 0 else folded
        if (row := self.rows.get(folded)) is None:
            return Word(0, shape, 0, self.unseen[shape], np.zeros_like(self.word_wrappers[0]))
        return Word(
            self.numbers.get(folded, 0),
            shape,
            self.uses[row],
            self.word_cores[row],
            self.word_wrappers[row],
        )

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
        self.core_wrappers = _shares(pairs + 0.3 * _shares(pairs.sum(0)))  # (C, W)

        uses = counts.sum(1, keepdims=True)
        self.uses = uses[:, 0].astype(int)
        own = counts / uses
        self.same_word = _shares(np.sqrt(own).T @ own)  # (C + 1, C + 1)
        anyone = _shares(own.sum(0) + 0.01)
        borrowed = np.maximum(LIKE_WORDS / (uses + LIKE_WORDS), LEAST_BORROWED)
        like = (1 - ANY_WORD) * own @ self.same_word + ANY_WORD * anyone
        self.word_cores = ((1 - borrowed) * own + borrowed * like).astype(np.float32)

        # An unseen word is like the rare words of its shape.
        shapes = np.eye(SHAPES, dtype=np.float32)[[config.shapes.get(w, 0) for w in self.rows]]
        self.unseen = _shares(shapes.T @ (self.word_cores / np.sqrt(uses)) + 0.02 * anyone)
        by_use = sorted(closed, key=lambda word: uses[self.rows[word], 0])
        self.stems = {word[:STEM]: word for word in by_use if len(word) >= STEM}
        copied = [
            (config.shapes.get(w, 0), t) for w, t in config.lexicon.items() if t.casefold() == w
        ]
        self.copied_shapes = {shape for shape, _ in copied}
        self._recase = _usual_case([(shape, token) for shape, token in copied if shape < 2])

    def _arrange_holes(self) -> None:
        """`slots` (C, W, S) has each slot's hole, or -1, and `hole_ids` its embedding's row."""
        starts = np.cumsum([0, *(len(t.sides) for t in (*self.cores, *self.wrappers))])
        self.hole_count = int(starts[-1])
        orders = {
            (c, w): order_of(core, wrapper)
            if self.config.in_order
            else (list(range(len(core.sides) + len(wrapper.sides))),)
            for c, core in enumerate(self.cores)
            for w, wrapper in enumerate(self.wrappers)
        }
        self.side_slots = max(1, *(len(side) for order in orders.values() for side in order))
        shape = (len(self.cores), len(self.wrappers), self.side_slots * (1 + self.config.in_order))
        self.slots, self.hole_ids = np.full(shape, -1), np.zeros(shape, int)
        for (c, w), order in orders.items():
            ids = [*range(*starts[c : c + 2]), *range(*starts[len(self.cores) + w :][:2])]
            for side, holes in enumerate(order):
                places = slice(side * self.side_slots, side * self.side_slots + len(holes))
                self.slots[c, w, places], self.hole_ids[c, w, places] = (
                    holes,
                    [ids[h] for h in holes],
                )

    def hole_id(self, core: int, wrapper: int, hole: int) -> int:
        return int(self.hole_ids[core, wrapper][self.slots[core, wrapper] == hole][0])

    def _count_links(self) -> None:
        """`fit` and `wrapper_fit` say how much likelier than usual a child is in a hole, as a log.

        Their row for a slot is `link_rows` (C, W, S), and their last is the root's. A hole of a
        wrapper has a row for each core that it was seen with.
        """
        rows: dict[tuple[int, int], int] = defaultdict(lambda: self.hole_count + len(rows))
        tallies = Counter[tuple[int, int, int]]()
        for core, wrapper, hole, *child, count in self.config.links:
            general = self.hole_id(core, wrapper, hole) if core >= 0 else -1
            tallies[general, child[0], child[1]] += count
            if core >= 0 and hole >= len(self.cores[core].sides):
                tallies[rows[general, core], child[0], child[1]] += count
        cores = np.zeros((self.hole_count + len(rows) + 1, len(self.cores)), np.float32)
        wrappers = np.zeros((len(cores), len(self.wrappers)), np.float32)
        for (row, core, wrapper), count in tallies.items():
            cores[row, core] += count
            wrappers[row, wrapper] += count

        usual = _shares(cores[: self.hole_count].sum(0) + cores[-1])
        self.usual_holes = _shares(cores[[*range(self.hole_count), -1]].sum(1) + 0.1)
        own, novelty = _shares(cores), _novelty(cores)
        roots = np.sqrt(own)
        like_holes = _shares((roots @ roots[: self.hole_count].T) ** 4) @ own[: self.hole_count]
        like = own @ _shares(self.same_word[:-1, :-1]) + like_holes
        first_holes = np.cumsum([0, *(len(core.sides) for core in self.cores)])
        for core, holes in enumerate(map(slice, first_holes, first_holes[1:])):
            like[holes, core] += 0.2  # a template may nest in itself
        anyone = np.maximum(novelty, ANY_FILLER)
        chances = _mix(own, _mix(_shares(like), usual, anyone), np.maximum(novelty, LIKE_FILLERS))
        self.link_rows = self.hole_ids.copy()
        for (hole, core), row in rows.items():
            chances[row] = _mix(own[row], chances[hole], max(novelty[row, 0], 2 * LIKE_FILLERS))
            self.link_rows[core][self.hole_ids[core] == hole] = row
        self.fit = np.log(chances / usual)
        usual = _shares(wrappers.sum(0))
        self.wrapper_fit = np.log(
            _mix(_shares(wrappers), usual, np.maximum(_novelty(wrappers), 0.2)) / usual
        )


def _usual_case(copied: list[tuple[int, str]]) -> Callable[[str], str]:
    """How the targets change the letters of a copied word, given its shape and its token."""
    if changed := [token for shape, token in copied if shape == 0 and token != token.lower()]:
        case = str.upper if all(map(str.isupper, changed)) else str.title
        return case if 2 * len(changed) > len(copied) else str
    capitals = [token for shape, token in copied if shape == 1]
    return str.lower if capitals and all(map(str.islower, capitals)) else str


def _shares(counts: np.ndarray) -> np.ndarray:
    return counts / np.maximum(counts.sum(-1, keepdims=True), 1e-9)


def _novelty(counts: np.ndarray) -> np.ndarray:
    """The chance that a row's next item is new, after Witten and Bell."""
    kinds = np.maximum((counts > 0).sum(-1, keepdims=True), 1)
    return (kinds / (counts.sum(-1, keepdims=True) + kinds)).astype(np.float32)


def _mix(first: np.ndarray, second: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    return (1 - share) * first + share * second
