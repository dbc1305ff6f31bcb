"""From commands to their best trees, each with how far it can be trusted.

The search is exact where words keep their order, and else a beam. Each word is used once, with one
of its readings, or not at all. This file needs only NumPy: the network comes in as `Beliefs`.

Axes: B commands, N words, K readings of a word, H holes of a reading.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .checks import Verdict, judge, leaves_out, never_saw, odds
from .processing import END_ID, IGNORE, PAD_ID, OpenVocabulary
from .tree_templates import (
    OWN,
    ROOT,
    SIGN,
    DanglingReference,
    Tree,
    TreeCounts,
    Written,
    crossings,
    stem,
    word_shape,
    write,
)

# The bounds of the search, which keep its time and memory in hand.
READINGS = 6  # of each word
BEAM = 64
MAX_WORDS = 200  # that may write something
MAX_LINKS = 4_000_000  # scores that are held at once
LEAST_GAIN = -7.0  # a word with no better reading is left out of the search
NEGLIGIBLE = 6.0  # a tree that scores so much less than the best adds nothing to a confidence
IMPOSSIBLE = -1e9  # finite, so that sums and differences of it stay numbers

MAX_GAIN = 15.0  # so skipping a word costs more than one unheard-of link, and less than two
HOLE_WEIGHT = 0.6  # of the network's guess at the hole that a word fills; tuned on GeoQuery
HOLE_DOUBT = 0.05  # added to the odds of that guess, so that it never rules a hole out
ODD_SKIP = 0.01  # to skip a word that is skipped more rarely than this gets a warning

MAX_CUES, MAX_COUNTED = 4000, 400  # the commonest ones, which bounds the tally's size
RIDGE = 1.0  # each weight is drawn to 0 as if by one more pair
VECTOR_WEIGHT = 3.0  # of a word's pretrained vector, which stands beside its three cues
PAIR_WEIGHT = 0.4  # of two tokens in a row, which say again much of what each says alone
LEAST_VARIANCE = 0.002  # where the training pairs have no errors, a new one is still not infinite
USUAL_WORDS = 8  # a distance is scaled to a command this long, as each word adds its own error
USUAL_DISTANCE = 10.0  # a tree that is so far from the tally has a third of the confidence
OPEN = "@"  # to the tally, any word of the lexicon, and any token that is a word's own

Commands = Sequence[Sequence[str]]
Place = tuple[int, int]  # a node: its word, and its reading


class Beliefs(NamedTuple):
    """All that the search takes from a network. The first four are (B, N, K)."""

    cores: np.ndarray  # of each word's best readings, the best first
    wrappers: np.ndarray
    gains: np.ndarray  # of a reading over writing nothing, in the search
    log_odds: np.ndarray  # the same by the network alone, for the confidence
    holes: np.ndarray  # how much likelier than usual a word is in each hole, (B, N, all holes + 1)
    silence: np.ndarray  # the log-probability that no word writes anything, (B,)
    vectors: np.ndarray  # the sum of the words' pretrained vectors, (B, their width or 0)


class Scores(NamedTuple):
    """A tree scores the sum over its nodes, its links and its root."""

    gains: np.ndarray  # (B, N, K)
    has_hole: np.ndarray  # (B, N, K, H)
    sides: np.ndarray  # (B, N, K, 2, H): the holes on the left and right, nearest first, then -1
    links: np.ndarray  # (B, N, K, H, N, K): of a parent's hole being filled by a child
    roots: np.ndarray  # (B, N, K)


class Found(NamedTuple):
    score: float
    root: Place
    children: dict[tuple[Place, int], Place]  # by parent and hole


@dataclass
class Parse:
    """With no `tree`, `failure` says why there is none."""

    tree: Tree | None = None
    written: list[Written] = field(default_factory=list)
    score: float = -math.inf
    log_likelihood: float = 0.0  # of its readings, by the network
    probability: float = 0.0
    reasons: list[str] = field(default_factory=list)  # to doubt it
    failure: str = ""

    @property
    def tokens(self) -> tuple[str, ...]:
        return tuple(written.token for written in self.written)

    def steps(self, vocabulary: OpenVocabulary) -> list[tuple[int, ...]]:
        """Each id of the output with its streams, from the start token to the end token."""
        spell, none = vocabulary.spell, (IGNORE,) * 3
        steps = [(piece, *streams) for token, *streams in self.written for piece in spell(token)]
        return [(PAD_ID, *none), *steps, (END_ID, *none)]

    def verdict(self, calibration: dict[str, Any] | None) -> Verdict:
        if self.tree is None:
            return Verdict(0.0, (self.failure,), {})
        return judge(calibration, odds(self.probability), self.reasons)


def best_in_order(scores: Scores) -> list[Found | None]:
    """Eisner's algorithm, with a count of each head's filled holes: time N³K²H, memory N²K²H.

    The left is the right of the mirrored command, so both are one batch, at `side` 0 and 1.
    """
    batch, size, readings = scores.gains.shape
    counts = (scores.sides >= 0).sum(-1)
    counts, most = np.stack([counts[:, ::-1, :, 0], counts[..., 1]]), max(counts.max(), 1)
    gained = scores.links + scores.gains[:, None, None, None]
    nodes = np.ogrid[:batch, :size, :readings, :1][:3]
    left, right = (gained[(*nodes, scores.sides[..., side, :most])] for side in (0, 1))
    links = np.stack([left[:, ::-1, :, :, ::-1], right])
    # By head and width: its side, so far filled; with a link to the word at that width; and whole.
    filled = np.full((2, batch, size, size, readings, most + 1), IMPOSSIBLE, np.float32)
    filled[..., 0] = 0  # skipped words cost nothing more
    linked = np.full((2, batch, size, size, readings, most, readings), IMPOSSIBLE, np.float32)
    whole = np.full((2, batch, size, size, readings), IMPOSSIBLE, np.float32)
    whole[:, :, :, 0] = np.where(counts == 0, 0, IMPOSSIBLE)
    by_end = whole.copy()  # the same, by its last word
    facing = whole[::-1, :, ::-1]  # the other side of each word

    for width in range(1, size):
        heads = np.arange(size - width)
        own = filled[:, :, : size - width, :width, :, :most, None]
        other = facing[:, :, width:, width - 1 :: -1, None, None]
        link = np.moveaxis(links[:, :, heads, :, :, heads + width], 0, 2)
        linked[:, :, : size - width, width] = (own + other).max(3) + link
        rest = by_end[:, :, width:, width - 1 :: -1, None, None]
        done = (linked[:, :, : size - width, 1 : width + 1] + rest).max(3).max(-1)
        filled[:, :, : size - width, width, :, 1:] = done
        last = np.take_along_axis(
            filled[:, :, : size - width, width], counts[:, :, : size - width, :, None], -1
        )
        whole[:, :, : size - width, width] = by_end[:, :, width:, width] = last[..., 0]

    def follow(row: int, side: int, head: int, reading: int, width: int, children: dict) -> None:
        for rank in reversed(range(counts[side, row, head, reading])):
            options = linked[side, row, head, 1 : width + 1, reading, rank]
            best = (options + by_end[side, row, head + width, width - 1 :: -1]).argmax()
            gap, own = divmod(int(best), readings)
            child = head + gap + 1
            before = filled[side, row, head, : gap + 1, reading, rank]
            kept = int((before + facing[side, row, child, gap::-1, own]).argmax())
            parent, word = (head, child) if side else (size - 1 - head, size - 1 - child)
            hole = int(scores.sides[row, parent, reading, side, rank])
            children[(parent, reading), hole] = (word, own)
            follow(row, side, child, own, width - gap - 1, children)
            follow(row, 1 - side, size - 1 - child, own, gap - kept, children)
            width = kept

    totals = scores.roots + scores.gains + by_end[1, :, -1, ::-1] + by_end[0, :, -1]
    trees: list[Found | None] = [None] * batch
    for row in np.flatnonzero(totals.max((1, 2)) > IMPOSSIBLE / 2).tolist():
        word, reading = divmod(int(totals[row].argmax()), readings)
        trees[row] = found = Found(float(totals[row].max()), (word, reading), {})
        follow(row, 1, word, reading, size - 1 - word, found.children)
        follow(row, 0, size - 1 - word, reading, word, found.children)
    return trees


def best_in_any_order(scores: Scores, row: int, width: int) -> list[Found]:
    """The best trees that a beam of `width` finds, filling one hole a step: time N²K·width."""
    size, readings, most = scores.has_hole.shape[1:]
    gains = scores.gains[row].ravel()
    words = np.arange(size * readings) // readings
    # One row for each hole of each node, and a last for the root.
    links = np.vstack([scores.links[row].reshape(-1, len(gains)), scores.roots[row].ravel()])
    links = links + gains
    has_hole = scores.has_hole[row].reshape(-1, most)
    holes = [(node * most + np.flatnonzero(has)).tolist() for node, has in enumerate(has_hole)]
    # Ranking charges a word its best gain, or the beam would fill up with trees that take it early.
    best_gains = scores.gains[row].max(1).clip(min=0)[words]

    totals, charged, used = np.zeros(1), np.zeros(1), np.zeros((1, size), bool)
    paths: list[tuple[tuple[int, ...], tuple[tuple[int, int], ...]]] = [((ROOT,), ())]
    finished: list[tuple[float, tuple[tuple[int, int], ...]]] = []
    while paths:  # each has the holes that wait, and the node that each of the others was given
        grown = totals[:, None] + links[[waiting[0] for waiting, _ in paths]]
        grown[used[:, words]] = IMPOSSIBLE
        ranked = (charged[:, None] + best_gains - grown).ravel().argsort()[: 2 * width]
        kept: list[tuple[int, int]] = []
        following = []
        for beam, node in zip(*map(np.ndarray.tolist, np.divmod(ranked, len(gains))), strict=True):
            if grown[beam, node] < IMPOSSIBLE / 2 or len(kept) == width:
                break
            (hole, *waiting), chosen = paths[beam]
            path = (*holes[node], *waiting), (*chosen, (hole, node))
            if not path[0]:
                finished.append((float(grown[beam, node]), path[1]))
            elif len(path[0]) + len(path[1]) <= size:
                kept.append((beam, node))
                following.append(path)
        beams, nodes = np.array(kept, int).reshape(-1, 2).T
        totals, charged, used = grown[beams, nodes], charged[beams] + best_gains[nodes], used[beams]
        used[np.arange(len(nodes)), words[nodes]] = True
        paths = following

    places = list(np.ndindex(size, readings))
    return [
        Found(score, places[root], {(places[h // most], h % most): places[n] for h, n in chosen})
        for score, ((_, root), *chosen) in sorted(finished, reverse=True)[:width]
    ]


@dataclass
class Tally:
    """A second opinion on a tree: how often the whole command calls for each token of its output.

    It is a ridge regression, so that each word adds its share however long the command is. It needs
    no alignment, and so can split one token between words, as between "runs" and "through".
    """

    counts: TreeCounts
    weights: np.ndarray  # (cues + the width of the pretrained vectors, counted + 1)
    whitening: np.ndarray  # (counted + 1, counted + 1): it makes the errors on training pairs alike

    @staticmethod
    def config_fields(counts: TreeCounts, commands: Commands, outputs: Commands) -> dict:
        cues = Counter(cue for command in commands for cue in _cues(counts, command))
        counted = Counter(token for output in outputs for token in _counted(counts, output))
        return {
            "cues": [cue for cue, _ in cues.most_common(MAX_CUES)],
            "counted": [token for token, _ in counted.most_common(MAX_COUNTED)],
        }

    @classmethod
    def fit(
        cls, counts: TreeCounts, commands: Commands, vectors: np.ndarray, outputs: Commands
    ) -> "Tally":
        inputs, tallies = _inputs(counts, commands, vectors), _tallies(counts, outputs)
        inverse = np.linalg.inv(inputs @ inputs.T + RIDGE * np.eye(len(inputs)))
        errors = inverse @ tallies / inverse.diagonal()[:, None]  # each with its own pair left out
        covariance = errors.T @ errors / len(inputs)
        variances = covariance.diagonal()
        typical = (variances**2).sum() / max(variances.sum(), LEAST_VARIANCE)
        precision = np.linalg.inv(covariance + max(typical, LEAST_VARIANCE) * np.eye(len(errors.T)))
        return cls(counts, inputs.T @ inverse @ tallies, np.linalg.cholesky(precision))

    def distances(self, command: Sequence[str], vector: np.ndarray, outputs: Commands) -> list:
        called_for = _inputs(self.counts, [command], vector[None]).astype(np.float32) @ self.weights
        errors = (_tallies(self.counts, outputs) - called_for).astype(np.float32) @ self.whitening
        return ((errors**2).sum(1) * USUAL_WORDS / len(command)).tolist()


def _inputs(counts: TreeCounts, commands: Commands, vectors: np.ndarray) -> np.ndarray:
    bags = _bags((_cues(counts, row) for row in commands), counts.config.cues)
    return np.hstack([bags[:, :-1], VECTOR_WEIGHT * vectors])


def _tallies(counts: TreeCounts, outputs: Commands) -> np.ndarray:
    scale = [PAIR_WEIGHT if " " in token else 1.0 for token in counts.config.counted]
    bags = _bags((_counted(counts, row) for row in outputs), counts.config.counted)
    return bags * [*scale, PAIR_WEIGHT]


def _cues(counts: TreeCounts, command: Sequence[str]) -> Iterator[str]:
    words = [OPEN if counts.is_open(word) else word.casefold() for word in command]
    yield from (word.casefold() for word in command)
    yield from (f"{stem(word)}-" for word in words)
    yield from map(" ".join, pairwise(["", *words, ""]))


def _counted(counts: TreeCounts, output: Sequence[str]) -> list[str]:
    tokens = [t if t in counts.spelled else OPEN for t in output if word_shape(t) != SIGN]
    return [*tokens, *map(" ".join, pairwise(tokens))]


def _bags(rows: Iterable[Iterable[str]], known: list[str]) -> np.ndarray:
    """How often each row has each known item, and then any other."""
    ids = {item: index for index, item in enumerate(known)}
    numbered = (np.array([ids.get(item, len(ids)) for item in row], int) for row in rows)
    return np.array([np.bincount(row, minlength=len(ids) + 1) for row in numbered], float)


@dataclass
class TreeSearch:
    counts: TreeCounts
    tally: Tally | None
    limit: int  # on an output's tokens
    wanted: int = 1  # trees for each command

    def parse(self, commands: Commands, beliefs: Beliefs) -> list[list[Parse]]:
        """For each command, its best trees with different outputs, or one `Parse` with none."""
        is_word = np.arange(beliefs.gains.shape[1]) < np.array([*map(len, commands)])[:, None]
        may_write = (beliefs.gains[..., 0] > LEAST_GAIN) & is_word
        sizes = may_write.sum(1)
        best: list[list[Parse]] = [[] for _ in commands]
        for size in set(sizes.tolist()) & set(range(1, MAX_WORDS + 1)):
            same = np.flatnonzero(sizes == size)
            step = max(MAX_LINKS // ((size * READINGS) ** 2 * self.counts.hole_ids.shape[-1]), 1)
            for rows in np.split(same, range(step, len(same), step)):
                words = may_write[rows].nonzero()[1].reshape(-1, size)
                scores = self._scores(beliefs, (rows[:, None], words))
                exact = best_in_order(scores) if self.counts.config.in_order else [None] * len(rows)
                for index, row in enumerate(rows.tolist()):
                    own = commands[row], Beliefs(*(part[row] for part in beliefs)), words[index]
                    parses = self._written([tree] if (tree := exact[index]) else [], *own)
                    if len(parses) < self.wanted:
                        beam = best_in_any_order(scores, index, max(BEAM, self.wanted))
                        parses += self._written(beam, *own)
                    best[row] = self._distinct(parses, commands[row])
        return [
            parses or [self._failure(command, size)]
            for parses, command, size in zip(best, commands, sizes, strict=True)
        ]

    def _scores(self, beliefs: Beliefs, kept: tuple[np.ndarray, np.ndarray]) -> Scores:
        """`kept` picks the rows, and the words of each that may write something."""
        counts, config = self.counts, self.counts.config
        readings = cores, wrappers = beliefs.cores[kept], beliefs.wrappers[kept]
        guesses = np.log(beliefs.holes[kept] + HOLE_DOUBT) * HOLE_WEIGHT * config.network_share

        def fit(rows: np.ndarray | int, child: tuple = ()) -> np.ndarray:
            both = counts.fit[rows, cores[child]] + counts.wrapper_fit[rows, wrappers[child]]
            return config.link_prior * both

        holes = counts.hole_ids[readings]  # (B, N, K, H)
        links = fit(counts.link_rows[readings][..., None, None], np.s_[:, None, None, None])
        links += guesses[np.arange(len(holes))[:, None, None, None], :, holes][..., None]
        roots = fit(ROOT) + guesses[..., ROOT, None]
        return Scores(beliefs.gains[kept], holes >= 0, counts.sides[readings], links, roots)

    def _written(
        self, trees: Sequence[Found], command: Sequence[str], beliefs: Beliefs, words: np.ndarray
    ) -> list[Parse]:
        """Those of one command's trees that can be written out, the best first."""
        counts, config, parses = self.counts, self.counts.config, list[Parse]()

        def node(found: Found, place: Place, hole_id: int, parse: Parse) -> Tree:
            word = int(words[place[0]])
            reading = beliefs.cores[word, place[1]], beliefs.wrappers[word, place[1]]
            core, wrapper = counts.cores[reading[0]], counts.wrappers[reading[1]]
            parse.log_likelihood += float(beliefs.log_odds[word, place[1]])
            if core.is_copy and not counts.may_copy(command[word], hole_id):
                parse.reasons.append(f"no training pair has a word like {command[word]!r} there")
            ids = counts.hole_ids[reading]
            holes = range(len(core.sides) + len(wrapper.sides))
            below = (node(found, found.children[place, h], ids[h], parse) for h in holes)
            return Tree(word, core, wrapper, tuple(below))

        own_tokens = list(map(counts.own_token, command))
        for found in trees:
            is_negligible = config.in_order and found.score < trees[0].score - NEGLIGIBLE
            if is_negligible and len(parses) >= self.wanted:
                break
            parse = Parse(score=found.score, log_likelihood=float(beliefs.silence))
            parse.tree = tree = node(found, found.root, ROOT, parse)
            if config.in_order and len(trees) > 1:  # the beam knows nothing of order
                parse.score -= MAX_GAIN * crossings(tree)
            try:
                parse.written = write(tree, own_tokens.__getitem__, self.limit, config.frame)
            except DanglingReference:
                continue
            parses.append(parse)
        if parses and self.tally:
            distances = self.tally.distances(command, beliefs.vectors, [p.tokens for p in parses])
            for parse, distance in zip(parses, distances, strict=True):
                parse.score -= config.tally_weight * distance
                parse.log_likelihood -= 2 * distance / USUAL_DISTANCE  # its root is taken below
        return sorted(parses, key=lambda parse: -parse.score)

    def _distinct(self, parses: Sequence[Parse], command: Sequence[str]) -> list[Parse]:
        """One for each output. Its probability is that of its readings, times its share."""
        outputs: dict[tuple[str, ...], list[Parse]] = defaultdict(list)
        for parse in parses:
            outputs[parse.tokens].append(parse)
        top = max((parse.score for parse in parses), default=0)
        weights = {key: sum(math.exp(p.score - top) for p in same) for key, same in outputs.items()}
        ranked = list(outputs)  # the exact search's tree stays first
        if not self.counts.config.in_order:
            ranked.sort(key=lambda key: -weights[key])
        best = [outputs[key][0] for key in ranked[: self.wanted]]
        for parse, key in zip(best, ranked, strict=False):
            parse.reasons += self._odd_words(command, parse.tree)
            likelihood = min(sum(math.exp(min(p.log_likelihood, 0)) for p in outputs[key]), 1)
            share = weights[key] / sum(weights.values())
            parse.probability = math.sqrt(likelihood) * share / 2 ** len(parse.reasons)
        return best

    def _failure(self, command: Sequence[str], writing_words: int) -> Parse:
        reason = "No tree fits this command."
        if writing_words > MAX_WORDS:
            reason = f"The search takes at most {MAX_WORDS} words that write something."
        if unseen := never_saw(word for word in command if not self.counts.is_known(word)):
            reason = f"{reason[:-1]}, and {unseen[0]}."
        return Parse(failure=reason)

    def _odd_words(self, command: Sequence[str], tree: Tree | None) -> list[str]:
        """Unseen words but for names and numbers, and skipped words that training never skipped."""
        counts, cores = self.counts, {node.word: node.core for node in tree.walk()} if tree else {}
        known = set(filter(counts.is_known, command))
        copied = (i for i in cores if OWN in cores[i].items)
        has_frame = any(word_shape(word) != SIGN for word in known)  # or nothing shows a name
        names = {i for i in copied if has_frame and word_shape(command[i]) in counts.name_shapes}
        unseen = (word for i, word in enumerate(command) if not (word in known or i in names))
        skipped = (word for i, word in enumerate(command) if i not in cores and word in known)
        needed = (word for word in skipped if counts.word(word).cores[-1] < ODD_SKIP)
        return never_saw(unseen) + leaves_out(needed)
