"""Which word of its command each token of a target comes from, if any does."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise, product

from ..data.examples import Example, with_progress
from ..models.tree_templates import stem

Anchors = list[int | None]  # for each token of a target, its word's position

SWEEPS, SWEPT_ROWS = 12, 1500  # the other rows are aligned by what these have taught
SHARPENING = 3  # over the sweeps, the odds' power rises by this much, so that the draws settle
# A token's word must make it so many times likelier, or take its chance so far on the way to 1.
MIN_RATIO, MIN_LIFT, MIN_LIFT_OF_SIGNS = 2.0, 0.5, 0.9
MIN_GAIN = 0.05  # on top of that ratio, or a rare token would go with any word
# A token that less often has a word is part of templates. For a function that is a greater loss.
MIN_ANCHORED, MIN_ANCHORED_FUNCTION = 0.6, 0.35
MIN_ANCHORED_COMMON = 0.9  # a token of most targets finds some common word by chance
MIN_USES = 10  # of a token, for those shares to mean anything
FAR = 5  # jumps from one anchored word to the next are told apart up to this size
# Counts that a link and a silent word start with. They are small, as a word says few tokens.
SAID_PRIOR, UNSAID_PRIOR = 0.01, 0.1


@dataclass
class Links:
    """One pair, with the word that each of its tokens has so far."""

    words: list[str]  # in lower case
    tokens: Sequence[str]
    choices: dict[int, list[int]] = field(default_factory=dict)  # a token -> its possible words
    anchors: Anchors = field(default_factory=list)

    @classmethod
    def of(cls, example: Example) -> "Links":
        return cls([word.casefold() for word in example.source], example.target)


def align(
    examples: Sequence[Example], never: Collection[str], functions: Collection[str]
) -> tuple[list[Anchors], "Sampler"]:
    """Each word is said by one token or by none. The tokens in `never` have no word."""
    rows = list(map(Links.of, examples))
    sampler = Sampler(_associations(rows, never), {token for row in rows for token in row.tokens})
    swept = sampler.rng.sample(rows, min(len(rows), SWEPT_ROWS))
    for row in swept:
        sampler.start(row)
    for sweep in range(SWEEPS):
        sampler.count_jumps(swept)
        for row in swept:
            sampler.sweep(row, sharpness=1 + SHARPENING * sweep / SWEEPS)
        if sweep in (SWEEPS // 3, 2 * SWEEPS // 3):
            sampler.silence_rarely_anchored(swept, functions)
    for row in rows:
        if not row.anchors:
            sampler.start(row)
    for row in with_progress(rows, "Aligning"):
        sampler.sweep(row, sharpness=None)
    return [row.anchors for row in rows], sampler


@lru_cache(maxsize=2**16)
def is_wordlike(token: str) -> bool:
    return any(map(str.isalnum, token))


@lru_cache(maxsize=2**16)
def resemblance(word: str, token: str) -> float:
    """1 for the same spelling, and a half for the same stem."""
    token = token.casefold()
    return 1.0 if word == token else 0.5 * (stem(word) == stem(token))


def _associations(rows: Sequence[Links], never: Collection[str]) -> dict[str, dict[str, float]]:
    """For each token, the words that make it likelier, and how alike the two are."""
    words, tokens, both = Counter[str](), Counter[str](), Counter[tuple[str, str]]()
    for row in rows:
        words.update(own := dict.fromkeys(row.words).keys())
        tokens.update(said := [token for token in dict.fromkeys(row.tokens) if token not in never])
        both.update(product(said, own))
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for (token, word), count in both.items():
        usual, chance = tokens[token] / len(rows), count / words[word]
        least = usual + MIN_LIFT_OF_SIGNS * (1 - usual)
        if is_wordlike(token):
            least = min(usual + MIN_LIFT * (1 - usual), MIN_RATIO * usual + MIN_GAIN)
        if chance > least:  # the score only ranks a token's words, mostly by how sure each makes it
            dice = 2 * count / (words[word] + tokens[token])
            found[token][word] = dice**0.5 * chance**2 + resemblance(word, token)
    return dict(found)


class Sampler:
    """Collapsed Gibbs sampling of the anchors. A token's word tends to stand near the last one."""

    def __init__(self, associations: dict[str, dict[str, float]], tokens: set[str]) -> None:
        self.associations, self.tokens, self.rng = associations, tokens, random.Random(0)
        self.said = Counter[tuple[str, str]]()
        self.anchored, self.silent = Counter[str](), Counter[str]()  # by token
        self.unsaid, self.unsaid_total = Counter[str](), 0  # by word
        self.jumps: dict[int, float] = {}  # how much likelier than chance each is

    def anchors(self, example: Example) -> Anchors:
        """Those of a further pair, from which nothing is learned."""
        for token in set(example.target) - self.tokens:  # a new name
            self.associations[token] = {token.casefold(): 1.0}
        self.start(row := Links.of(example))
        self.sweep(row, sharpness=None)
        anchors = list(row.anchors)
        for index in row.choices:
            self._set(row, index, None)
            self.silent[row.tokens[index]] -= 1
        self.unsaid.subtract(row.words)
        self.unsaid_total -= len(row.words)
        return anchors

    def count_jumps(self, rows: Sequence[Links]) -> None:
        taken = ([word for word in row.anchors if word is not None] for row in rows)
        jumps = Counter(_jump(a, b) for words in taken for a, b in pairwise(words))
        total = jumps.total() + 2 * FAR
        self.jumps = {jump: 2 * FAR * (jumps[jump] + 1) / total for jump in range(-FAR, FAR + 1)}

    def start(self, row: Links) -> None:
        """Link the most alike pairs first, and equal ones in their order."""
        row.anchors, links = [None] * len(row.tokens), []
        for index, token in enumerate(row.tokens):
            if known := self.associations.get(token):
                row.choices[index] = [i for i, word in enumerate(row.words) if word in known]
                links += [(-known[row.words[i]], index, i) for i in row.choices[index]]
                self.silent[token] += 1
        self.unsaid.update(row.words)
        self.unsaid_total += len(row.words)
        for _, index, word in sorted(links):
            if row.anchors[index] is None and word not in row.anchors:
                self._set(row, index, word)

    def sweep(self, row: Links, sharpness: float | None) -> None:
        """Draw each token's word anew, or with no `sharpness` take the likeliest."""
        for index, choices in row.choices.items():
            held = row.anchors[index]
            if not choices or (
                len(choices) == 1 and held is not None and self._is_sure(row, index)
            ):
                continue
            self._set(row, index, None)
            # A word, any other token that it moves and where to, and the odds.
            options: list[tuple[int | None, tuple[int, int | None] | None, float]] = [
                (None, None, 1.0)
            ]
            for word in choices:
                if word not in row.anchors:
                    options.append((word, None, self._odds(row, index, word)))
                    continue
                # Take it from another token, which gets this one's last word or none.
                rival = row.anchors.index(word)
                self._set(row, rival, None)
                gain = self._odds(row, index, word) / self._odds(row, rival, word)
                options.append((word, (rival, None), gain))
                if held in row.choices[rival]:
                    options.append((word, (rival, held), gain * self._odds(row, rival, held)))
                self._set(row, rival, word)
            if sharpness is None:
                chosen, displaced, _ = max(options, key=lambda option: option[2])
            else:
                weights = [option[2] ** sharpness for option in options]
                ((chosen, displaced, _),) = self.rng.choices(options, weights)
            if displaced:
                self._set(row, *displaced)
            self._set(row, index, chosen)

    def silence_rarely_anchored(self, rows: Sequence[Links], functions: Collection[str]) -> None:
        seen = self.anchored + self.silent
        least = {t: MIN_ANCHORED_FUNCTION if t in functions else MIN_ANCHORED for t in seen}
        for token, words in self.associations.items():
            is_spelled = any(resemblance(word, token) for word in words)
            if seen[token] > len(rows) / 2 and not (is_spelled or token in functions):
                least[token] = MIN_ANCHORED_COMMON
        rare = {t for t, n in seen.items() if n >= MIN_USES and self.anchored[t] < least[t] * n}
        self.associations = {t: words for t, words in self.associations.items() if t not in rare}
        for row in rows:
            for index in [index for index in row.choices if row.tokens[index] in rare]:
                self._set(row, index, None)
                del row.choices[index]

    def _is_sure(self, row: Links, index: int) -> bool:
        return row.words[row.choices[index][0]] == row.tokens[index].casefold()

    def _odds(self, row: Links, index: int, position: int) -> float:
        """Of this token saying that word, against neither saying anything."""
        token, word = row.tokens[index], row.words[position]
        prior = SAID_PRIOR * self.associations[token][word] + resemblance(word, token)
        as_said = (self.said[token, word] + prior) / (self.anchored[token] + 1)
        as_unsaid = (self.unsaid[word] - 1 + UNSAID_PRIOR) / (self.unsaid_total + 1)
        odds = as_said / as_unsaid * (self.anchored[token] + 1) / self.silent[token]
        before = next((w for w in reversed(row.anchors[:index]) if w is not None), None)
        after = next((w for w in row.anchors[index + 1 :] if w is not None), None)
        nearness = self._nearness
        return (
            odds * nearness(before, position) * nearness(position, after) / nearness(before, after)
        )

    def _nearness(self, first: int | None, second: int | None) -> float:
        if first is None or second is None:
            return 1.0
        return self.jumps[_jump(first, second)] / (1 + max(abs(second - first) - FAR, 0))

    def _set(self, row: Links, index: int, position: int | None) -> None:
        token = row.tokens[index]
        for place, change in ((row.anchors[index], -1), (position, 1)):
            if place is not None:
                self.said[token, row.words[place]] += change
                self.anchored[token] += change
                self.silent[token] -= change
                self.unsaid[row.words[place]] -= change
                self.unsaid_total -= change
        row.anchors[index] = position


def _jump(first: int, second: int) -> int:
    return max(-FAR, min(second - first, FAR))
