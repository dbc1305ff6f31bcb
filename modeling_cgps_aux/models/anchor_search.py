"""A beam search for a request's best trees, among those that the grammar allows.

The beam holds different programs. The words at which their nodes stand are summed out, as in
training, so no place in it is spent on the same program twice. Axes: i is a node's word, k the last
word of its last child, and j the word of its next child. Each has N positions, the first of which
is the whole request. The search needs only NumPy.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from .anchor_grammar import MAX_CONVERTED_WORDS, ROOT, Grammar, Item, is_slot, key_of, name_of
from .anchor_inputs import Phrase
from .anchor_values import Request

MAX_PLACE = 3  # later children share one embedding, so that a list may be longer than any seen
LISTED_SHARE = 0.95  # the probability that a slot at a listed phrase takes the listed value
MARGIN = 8.0  # nats under the best, at which a candidate is dropped
MAX_GAIN = 4.0  # the most that one word's logit of being used counts for
SPANS_TRIED, VALUES_KEPT = 10, 3  # for a slot; a span may fail to be a number or a time
TINY = 1e-300  # in place of a probability of 0


class Context(NamedTuple):
    """All that a step knows of the tree. The root's label stands for none."""

    parent: int = ROOT
    grandparent: int = ROOT
    sibling: int = ROOT
    sibling_value: int = 0  # counted from 1
    place: int = 0

    def below(self, label: int) -> "Context":
        """A call that repeats the one before knows that one's key, so as not to repeat it too."""
        key = self.sibling_value if label == self.sibling else 0
        return Context(label, self.parent, sibling_value=key)

    def after(self, child: Item, grammar: Grammar) -> "Context":
        """A value counts only where it is all of the child, as in `tag("amenity", "bank")`.

        Where such a call may repeat, it is itself known by its first value, which is its key.
        """
        label, once = grammar.label_ids[child.label], grammar.rules[self.parent].once
        has_key = len(child.children) > 1 and name_of(child.children[0].label)
        parts = child.children if has_key and label not in once else (child,)
        is_plain = all(part.value is not None and len(part.label) == 1 for part in parts)
        known = grammar.value_ids.get(parts[0].value or "", -1) + 1 if is_plain else 0
        return Context(self.parent, self.grandparent, label, known, min(self.place + 1, MAX_PLACE))


class Scorer(Protocol):
    """A network that has read one request. Its arrays are those of `Steps` and `Values`."""

    used: np.ndarray  # (N,): the logit of each word's being used by the tree
    tags: np.ndarray  # (N, 2 x labels): log-probabilities that a slot's value starts or goes on

    def steps(self, contexts: Sequence[Context]) -> Sequence[np.ndarray]: ...

    def values(self, context: Context, slot: int) -> Sequence[np.ndarray]: ...


class Weights(NamedTuple):
    """What the search adds to a tree's log-probability, in nats. The config explains three."""

    coverage_weight: float
    slot_weight: float
    lexicon_weight: float
    reuse_cost: float = 2.0  # for a word in two spans, or behind one label twice
    kin_cost: float = 5.0  # for a child that its parent never had, unless functions nest freely
    rule_cost: float = 3.0  # for repeating a child that never was, or lacking one that never did
    tag_weight: float = 0.35  # of the log-odds that a span's words are in its slot
    seen_bonus: float = 3.0  # for a training value, in a slot that never has new ones
    listed_bonus: float = 3.0  # for a listed phrase

    @classmethod
    def of(cls, config: Any) -> "Weights":
        return cls(config.coverage_weight, config.slot_weight, config.lexicon_weight)


class Open(NamedTuple):
    """A node whose children are being written."""

    context: Context
    paths: np.ndarray  # (i, k): the probability of its children so far
    outside: np.ndarray  # (i,): the weight of its word, by all that came before it
    children: tuple[Item, ...] = ()
    above: "Open | None" = None  # its parent, whose `paths` are (i, j) until this node is done


@dataclass
class Found:
    """The start of a tree, or with `tree` a whole one."""

    score: float
    log_probability: float  # by the network alone
    used: np.ndarray  # (N,): how far each word is used
    copied: np.ndarray  # (N,): whether it is in a span that gives a value
    node: Open
    claims: dict[tuple, np.ndarray] = field(default_factory=dict)  # `used`, by label and value
    tree: Item | None = None

    def scored(self, log_probability: float, bonus: float) -> "Found":
        score = self.score + log_probability + bonus
        return replace(self, score=score, log_probability=self.log_probability + log_probability)


class _Move(NamedTuple):
    """A label for the next child, or the root's for none."""

    estimate: float
    found: Found
    label: int
    reached: np.ndarray  # (i, j), with a last column for no more children
    emitted: np.ndarray  # (j,): the label's probability at each word
    cost: float


class _Span(NamedTuple):
    first: int
    last: int
    value: str
    log_probability: float
    bonus: float


class Search:
    def __init__(
        self,
        grammar: Grammar,
        scorer: Scorer,
        request: Request,
        phrases: Sequence[Phrase],
        weights: Weights,
    ) -> None:
        self.grammar, self.scorer, self.request = grammar, scorer, request
        self.phrases, self.weights = phrases, weights
        self.gains = weights.coverage_weight * scorer.used.clip(-MAX_GAIN, MAX_GAIN)
        self.gains[0] = 0
        tags = scorer.tags.reshape(len(self.gains), -1, 2)
        self.tag_odds = (tags - scorer.tags[:, :1, None]).clip(-MARGIN, MAX_GAIN)
        in_slot = np.logaddexp.reduce(tags, axis=-1)
        self.slot_given_value = in_slot - np.logaddexp.reduce(scorer.tags[:, 1:], axis=-1)[:, None]
        self.is_number = np.array([False, *map(grammar.may_be_number, request.folded)])
        self.start = np.eye(len(self.gains))  # a first child's "sibling" is at its parent's word
        places = np.arange(len(self.gains))
        self.lengths = (places - places[:, None] + 1).clip(0)  # of the span from j to e
        self._steps: dict[Context, tuple[np.ndarray, ...]] = {}
        self._values: dict[tuple[Context, int], Sequence[np.ndarray]] = {}

    def run(self, beams: int, max_steps: int) -> list[Found]:
        """The finished trees, best first. Several may be the same program."""
        nothing = np.zeros(len(self.start))
        live = [Found(0.0, 0.0, nothing, nothing, Open(Context(), self.start, self.start[0]))]
        finished: list[Found] = []
        while live and (max_steps := max_steps - 1) >= 0:
            grown = self._grow(live, beams)
            finished += [found for found in grown if found.tree]
            floor = max((found.score for found in finished), default=-math.inf) - MARGIN
            live = [
                found
                for found in grown
                if not found.tree and found.score + self._gains(found).clip(0).sum() > floor
            ]
        return sorted(finished, key=lambda found: -found.score)

    def _gains(self, found: Found) -> np.ndarray:
        """What a tree would still gain by using each word."""
        return self.gains * (1 - found.used)

    def _grow(self, live: Sequence[Found], beams: int) -> list[Found]:
        self._score_steps([found.node.context for found in live])
        moves = [move for found in live for move in self._moves(found)]
        grown: list[Found] = []
        floor = -math.inf
        for move in sorted(moves, key=lambda move: -move.estimate):
            if move.estimate < floor:
                break
            if move.label == ROOT:
                grown.append(self._stop(move))
            elif is_slot(self.grammar.labels[move.label]):
                grown += self._fill(move)
            else:
                grown.append(self._open(move))
            if grown := sorted(grown, key=lambda found: -found.score)[:beams]:
                worst = grown[-1].score if len(grown) == beams else -math.inf
                floor = max(grown[0].score - MARGIN, worst)
        return [found for found in grown if found.score >= floor]

    def _score_steps(self, contexts: Sequence[Context]) -> None:
        if new := [context for context in dict.fromkeys(contexts) if context not in self._steps]:
            *links, labels = self.scorer.steps(new)
            by_parent, by_sibling = (np.exp(own - own.max(-1, keepdims=True)) for own in links)
            totals = by_parent @ by_sibling.swapaxes(1, 2) + TINY  # (contexts, i, k)
            rows = zip(by_parent, by_sibling, totals, np.exp(labels), strict=True)
            self._steps.update(zip(new, rows, strict=True))

    def _moves(self, found: Found) -> Iterator[_Move]:
        node, grammar, weights = found.node, self.grammar, self.weights
        by_parent, by_sibling, totals, labels = self._steps[node.context]
        reached = (node.paths / totals) @ by_sibling * by_parent
        mass, rule = node.outside @ reached, grammar.rules[node.context.parent]
        written = {grammar.label_ids[child.label] for child in node.children}
        keys = {key_of(child.label) for child in node.children} - {None}
        if len(node.children) >= rule.least and keys.issuperset(rule.required):
            cost = weights.rule_cost * len(set(rule.usual) - written)
            estimate = found.score + math.log(mass[-1] + TINY) - cost
            yield _Move(estimate, found, ROOT, reached, mass, cost)
        if len(node.children) == rule.most:
            return
        estimates = np.log(mass[:-1] * np.exp(self._gains(found)) @ labels + TINY).tolist()
        listed = {phrase.label for phrase in self.phrases if not found.copied[phrase.first + 1]}
        for place, label in enumerate((*rule.children, *rule.kin)):
            if key_of(grammar.labels[label]) in keys:
                continue
            is_new = place >= len(rule.children) and not grammar.folding.open_parents
            cost = weights.kin_cost if is_new else 0
            cost += weights.rule_cost if label in written and label in rule.once else 0
            bonus = weights.listed_bonus if label in listed else 0
            estimate = found.score + estimates[label] + bonus - cost
            yield _Move(estimate, found, label, reached, labels[:, label], cost)

    def _stop(self, move: _Move) -> Found:
        node, stopped = move.found.node, move.reached[:, -1]
        total = node.outside @ stopped + TINY
        found = move.found.scored(math.log(total), -move.cost)
        item = Item(self.grammar.labels[node.context.parent], None, node.children)
        if node.above is None:
            return replace(found, tree=item)
        paths = node.above.paths * stopped / total
        item = item._replace(word=int((node.above.outside @ paths).argmax()) - 1)
        return replace(found, node=self._after(node.above, item, paths))

    def _after(self, node: Open, item: Item, paths: np.ndarray) -> Open:
        context = node.context.after(item, self.grammar)
        return node._replace(context=context, paths=paths, children=(*node.children, item))

    def _place(
        self, move: _Move, value: str | None, emitted: np.ndarray, bonuses: np.ndarray | float = 0
    ) -> tuple[Found, np.ndarray, np.ndarray]:
        """Put a child at any one word. Gives its parent's new paths, and where it stands."""
        found, claim, reached = move.found, (move.label, value), move.reached[:, :-1]
        before = found.claims.get(claim, 0)
        weights = np.exp(self._gains(found) - self.weights.reuse_cost * before + bonuses)
        plain = (found.node.outside @ reached) * emitted
        total, log_probability = plain @ weights + TINY, math.log(plain.sum() + TINY)
        place = plain * weights / total
        found = found.scored(log_probability, math.log(total) - log_probability - move.cost)
        found.used = found.used + place * (1 - found.used)
        found.claims = found.claims | {claim: before + place}
        return found, reached * (emitted * weights / total), place

    def _open(self, move: _Move) -> Found:
        node, (found, paths, place) = move.found.node, self._place(move, None, move.emitted)
        above = node._replace(paths=paths)
        found.node = Open(node.context.below(move.label), self.start, place, (), above)
        return found

    def _fill(self, move: _Move) -> Iterator[Found]:
        """The best values of a slot: known ones, listed ones, and those that a span gives."""
        node, label = move.found.node, move.label
        if (key := (node.context, label)) not in self._values:
            self._values[key] = self.scorer.values(*key)
        phrases = [p for p in self.phrases if p.label == label and self._fits(move, p.value)]
        unlisted = np.ones(len(self.start))
        for phrase in phrases:
            unlisted[phrase.first + 1 : phrase.last + 2] = 1 - LISTED_SHARE
        if self.grammar.rules[label].values:
            yield from self._known(move, unlisted)
        mass = (node.outside @ move.reached[:, :-1]) * move.emitted + TINY
        worth = self._gains(move.found) - self.weights.reuse_cost * move.found.copied
        for first, last, _, value in phrases:
            is_new, own = not move.found.copied[first + 1], worth[first + 1 : last + 2]
            bonus = own.clip(0).sum() + self.weights.listed_bonus if is_new else own.sum()
            log_probability = math.log(mass[first + 1] * LISTED_SHARE)
            yield self._copy(move, _Span(first + 1, last + 1, value, log_probability, bonus))
        if self.grammar.rules[label].ways:
            yield from (self._copy(move, span) for span in self._spans(move, mass * unlisted))

    def _fits(self, move: _Move, value: str) -> bool:
        return self.grammar.fits(move.found.node.context.parent, move.label, value)

    def _known(self, move: _Move, unlisted: np.ndarray) -> Iterator[Found]:
        node, grammar = move.found.node, self.grammar
        known = grammar.rules[move.label].values
        if str(move.label) in grammar.rules[node.context.parent].limits:
            known = [value for value in known if self._fits(move, grammar.values[value])]
        choices = self._values[node.context, move.label][0]
        emitted = np.exp(choices[:, known]) * (move.emitted * unlisted)[:, None]  # (j, known)
        totals = (node.outside @ move.reached[:, :-1]) * np.exp(self._gains(move.found)) @ emitted
        bonuses = self.weights.slot_weight * self.slot_given_value[:, move.label]
        for best in np.argsort(-totals)[:VALUES_KEPT]:
            if totals[best] >= totals.max() * math.exp(-MARGIN):
                value = grammar.values[known[best]]
                found, paths, place = self._place(move, value, emitted[:, best], bonuses)
                item = Item(grammar.labels[move.label], value, word=int(place.argmax()) - 1)
                found.node = self._after(node, item, paths)
                yield found

    def _spans(self, move: _Move, mass: np.ndarray) -> list[_Span]:
        """A span gains for the words that it uses, and for their all being of this slot."""
        grammar, rule = self.grammar, self.grammar.rules[move.label]
        choices, ends, ways = self._values[move.found.node.context, move.label]
        plain = (np.log(mass) + choices[:, -1])[:, None] + ends  # (first, last)
        kinds = self.weights.slot_weight * self.slot_given_value[:, move.label]
        odds = self.weights.tag_weight * self.tag_odds[:, move.label]
        starts, goes_on = np.minimum(odds, odds * (1 - move.found.used[:, None])).T
        reuse = self.weights.reuse_cost * move.found.copied
        bonuses = _span_sums(goes_on - reuse) + (starts - goes_on)[:, None]
        bonuses += _span_sums(kinds) / self.lengths.clip(1)
        may_start = self.is_number if rule.pattern else np.arange(len(mass)) > 0
        scores = np.where(may_start[:, None] & (self.lengths > 0), plain + bonuses, -math.inf)
        spans: dict[tuple[int, int, str], _Span] = {}
        floor = -math.inf
        for best in np.argsort(-scores, None)[:SPANS_TRIED].tolist():
            first, last = divmod(best, len(mass))
            if scores[first, last] <= floor or len({key[:2] for key in spans}) == VALUES_KEPT:
                break
            end = self._end_of_time(first, last, move.label) if rule.pattern == "clock" else last
            for way in rule.ways:
                value = grammar.value_of(self.request.cut(first - 1, end - 1), way, move.label)
                if value is None or not self._fits(move, value):
                    continue
                log_probability = plain[first, last] + ways[last, way]
                if same := spans.get((first, end, value)):  # by another way
                    log_probability = np.logaddexp(log_probability, same.log_probability)
                bonus = bonuses[first, last] + self._familiarity(move.label, value)
                spans[first, end, value] = _Span(first, end, value, log_probability, bonus)
                floor = max(floor, log_probability + bonus - MARGIN)
        return list(spans.values())

    def _end_of_time(self, first: int, last: int, slot: int) -> int:
        """A time takes in its p.m., though pairs that only say a.m. never needed that word."""
        for end in range(min(first + MAX_CONVERTED_WORDS, len(self.request)), last, -1):
            text = self.request.cut(first - 1, end - 1)
            if any(self.grammar.value_of(text, way, slot) for way in self.grammar.rules[slot].ways):
                return end
        return last

    def _familiarity(self, slot: int, value: str) -> float:
        """A slot that repeats its values, as a unit does, is likely to repeat them again."""
        new_share = self.grammar.rules[slot].new_share
        if self.grammar.is_seen(slot, value):
            return self.weights.seen_bonus * (1 - new_share)
        return math.log(new_share)

    def _copy(self, move: _Move, span: _Span) -> Found:
        node, claim = move.found.node, (move.label, span.value)
        found = move.found.scored(span.log_probability, span.bonus - move.cost)
        covered = np.zeros(len(self.start))
        covered[span.first : span.last + 1] = 1
        found.used, found.copied = (
            np.maximum(found.used, covered),
            np.maximum(found.copied, covered),
        )
        found.claims = found.claims | {claim: found.claims.get(claim, 0) + covered}
        paths, reached = np.zeros_like(node.paths), move.reached[:, span.first]
        paths[:, span.last] = reached / (node.outside @ reached + TINY)
        item = Item(self.grammar.labels[move.label], span.value, (), span.first - 1, span.last - 1)
        found.node = self._after(node, item, paths)
        return found


def _span_sums(values: np.ndarray) -> np.ndarray:
    """(N, N): the sum from each first word to each last."""
    totals = values.cumsum()
    return totals - (totals - values)[:, None]
