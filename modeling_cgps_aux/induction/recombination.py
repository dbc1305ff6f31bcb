"""New training pairs from old ones, and an order for children that may come in any.

Both need to know roughly which words a node comes from. A value is placed by the span that gives
it, and any other node by which words and labels occur together (IBM Model 1). These places shape
only the training pairs: the model itself sums over all words.
"""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, groupby
from statistics import fmean, median
from typing import NamedTuple

from ..models.anchor_grammar import Grammar, Item, Label, name_of
from ..models.anchor_values import NUMBER, Request, ValueList, fold
from ..models.checks import STEM
from ..models.programs import TOKENS
from .lexicon import induce_lexicon, rates_of

NAMESAKE = 3.0  # a word is so many times as likely to write a name that has its stem
SURE = 0.4  # a word places a node if it writes it in at least this share of its uses
COMMON_SHARE = 0.3  # of the requests have a word that may open a phrase
# A word joins calls if this share of the requests for several have it, so many times as many as
# of those for one.
JOINT_SHARE, JOINT_ODDS = 0.25, 8
NESTING_SHARE = 0.1  # of a place's fillers must be calls, for a constant there to give way to one
CONSTANT_SHARE = 0.25  # and of its fillers must be constants, for the calls there to name things
BOND, BOND_SUPPORT = 0.4, 3  # how much likelier a value makes another that it brings, in how many
# How often a replaced value is of each kind. The rest are other training values of the slot.
LISTED_SHARE, MADE_UP_SHARE = 0.5, 0.4
FEW_PAIRS = 300  # more than these show long values by themselves
FREE_TEXT_WORDS = 3  # a slot whose values are this long on average may quote a whole request

Symbol = tuple[Label, str | None]
Path = tuple[int, ...]
Spans = dict[Path, list[tuple[int, int]]]


class Part(NamedTuple):
    """A subtree, and the words that say it and nothing else."""

    path: Path
    first: int
    last: int
    item: Item
    said: str
    kind: tuple  # parts of one kind can replace each other


class Pair(NamedTuple):
    request: Request
    tree: Item

    def walk(self, item: Item | None = None, path: Path = ()) -> Iterator[tuple[Path, Item, Item]]:
        """Each node but the root, with its path and its parent."""
        item = item or self.tree
        for place, child in enumerate(item.children):
            yield (*path, place), child, item
            yield from self.walk(child, (*path, place))

    def replaced(self, part: Part, said: str, item: Item) -> "Pair":
        text, offsets = self.request.text, self.request.offsets
        text = text[: offsets[part.first][0]] + said + text[offsets[part.last][1] :]
        return Pair(Request(text), _with(self.tree, part.path, item))


def _with(tree: Item, path: Path, item: Item) -> Item:
    if not path:
        return item
    children = list(tree.children)
    children[path[0]] = _with(children[path[0]], path[1:], item)
    return tree._replace(children=tuple(children))


def _is_within(path: Path, above: Path) -> bool:
    return path[: len(above)] == above


class Recombiner:
    """Holds the training pairs, with children in the order of their words where any will do."""

    def __init__(
        self, texts: Sequence[tuple[str, str]], grammar: Grammar, values: ValueList, unordered: bool
    ) -> None:
        self.grammar, self.values, self.unordered = grammar, values, unordered
        pairs = [Pair(Request(source), grammar.read(target)) for source, target in texts]
        spans = [self._spans(pair) for pair in pairs]
        unspoken, said = [], []
        for pair, own in zip(pairs, spans, strict=True):
            words, items = _outside_spans(pair, own), [(i, own.get(p)) for p, i, _ in pair.walk()]
            unspoken.append((words, [item[:2] for item, found in items if not found]))
            said.append(([grammar.symbol(item, bool(found)) for item, found in items], words))
        self._chances = rates_of(unspoken, _namesake)  # how often each word writes each node
        self.lexicon = induce_lexicon(said)
        self.pairs = [
            pair._replace(tree=self._sorted(pair.tree, (), self._places(pair, own)))
            for pair, own in zip(pairs, spans, strict=True)
        ]
        spans = list(map(self._spans, self.pairs))  # sorting has changed their paths
        self._values = list(map(_values_in, self.pairs, spans))
        self._bound = self._bound_values(spans)
        self._donors: defaultdict[tuple, list[Part]] = defaultdict(list)
        for part in filter(self._is_free, chain.from_iterable(self._values)):
            self._donors[part.kind].append(part)
        self._listed: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        for slot, phrase, value in values.rows:
            self._listed[slot].append((phrase, value))
        self._shares = _shares([pair.request for pair in pairs])
        self._nesting, self._phrases = self._recursion()
        self._joints = self._find_joints()

    def draw(self, row: int, swap_share: float, graft_share: float, rng: random.Random) -> Pair:
        """A training pair with some values replaced, and perhaps made longer by another's words."""
        pair = self._swapped(row, swap_share, rng)
        if self._joints and len(pair.tree.children) == 1 and rng.random() < graft_share / 2:
            other = self._swapped(rng.randrange(len(self.pairs)), swap_share, rng)
            pair = self._joined(pair, other, rng)
        while self._phrases and rng.random() < graft_share:
            constants = [
                p for p in self.values_of(pair) if (p.kind[0], p.path[-1]) in self._nesting
            ]
            if not (constants := [p for p in constants if p.item.value in self._phrases]):
                break
            donor = rng.choice(self._phrases[(part := rng.choice(constants)).item.value])
            pair, graft_share = pair.replaced(part, donor.said, donor.item), graft_share / 2
        return pair

    # Where nodes stand

    def _spans(self, pair: Pair) -> Spans:
        """The spans that give each value."""
        listed, found = self.values.find(pair.request), {}
        for path, item, _ in pair.walk():
            if item.value is not None:
                label, name = self.grammar.label_ids[item.label], name_of(item.label)
                own = [p[:2] for p in listed if (p.slot, p.value) == (name, item.value)]
                own = own or [s[:2] for s in self.grammar.spans_of(pair.request, item.value, label)]
                # Of "4" and "4 am", which both give 04:00, the longer says it.
                found[path] = list(dict(sorted(own)).items())
        return found

    def _places(self, pair: Pair, spans: Spans, with_inner: bool = False) -> dict[Path, int]:
        """A word for each leaf. Of several as good, it takes a free one near its relatives."""
        options = {}
        for path, item, _ in pair.walk():
            chances = [self._chances[word, item[:2]] for word in pair.request.folded]
            if spans.get(path):
                options[path] = [first for first, _ in spans[path]]
            elif not item.children or (with_inner and max(chances) >= SURE):
                options[path] = [i for i, own in enumerate(chances) if 2 * own >= max(chances)]
        places: dict[Path, int] = {}
        for path in sorted(options, key=lambda path: len(options[path])):
            families = (
                [word for other, word in places.items() if _is_within(other, path[:depth])]
                for depth in reversed(range(len(path)))
            )
            middle = median(next(filter(None, families), [0]))
            ranks = {word: (word in places.values(), abs(word - middle)) for word in options[path]}
            places[path] = min(ranks, key=ranks.__getitem__)
        return places

    def _sorted(self, item: Item, path: Path, places: dict[Path, int]) -> Item:
        def middle(place: int) -> float:
            return median(w for other, w in places.items() if _is_within(other, (*path, place)))

        order = list(range(len(item.children)))
        if self.unordered or self.grammar.rules[self.grammar.label_ids[item.label]].order:
            order.sort(key=middle)
        children = (self._sorted(item.children[place], (*path, place), places) for place in order)
        return item._replace(children=tuple(children))

    # Other values

    def values_of(self, pair: Pair) -> list[Part]:
        return _values_in(pair, self._spans(pair))

    def _bound_values(self, all_spans: Sequence[Spans]) -> set[tuple[tuple, str | None]]:
        """The values that bring an unspoken one with them, as a city may its country."""
        rows: defaultdict[tuple, list[tuple[str | None, set[Symbol]]]] = defaultdict(list)
        for pair, parts, spans in zip(self.pairs, self._values, all_spans, strict=True):
            unspoken = {item[:2] for path, item, _ in pair.walk() if spans.get(path) == []}
            for part in parts:
                rows[part.kind].append((part.item.value, unspoken))
        bound = set()
        for kind, own in rows.items():
            uses = Counter(value for value, _ in own)
            totals = Counter(symbol for _, symbols in own for symbol in symbols)
            both = Counter((value, symbol) for value, symbols in own for symbol in symbols)
            for (value, symbol), count in both.items():
                elsewhere = (totals[symbol] - count) / max(len(own) - uses[value], 1)
                if count >= BOND_SUPPORT and count / uses[value] - elsewhere >= BOND:
                    bound.add((kind, value))
        return bound

    def _is_free(self, part: Part) -> bool:
        return not _is_constant(part.item) and (part.kind, part.item.value) not in self._bound

    def _swapped(self, row: int, share: float, rng: random.Random) -> Pair:
        pair = self.pairs[row]
        for part in self._values[row]:
            if self._is_free(part) and rng.random() < share:
                pair = pair.replaced(part, *self._other(part, rng))
        return pair

    def _other(self, part: Part, rng: random.Random) -> tuple[str, Item]:
        if (listed := self._listed[name_of(part.item.label)]) and rng.random() < LISTED_SHARE:
            said, value = rng.choice(listed)
            return said, part.item._replace(value=value)
        donor = rng.choice(self._donors[part.kind] or [part])
        return (rng.random() < MADE_UP_SHARE and self._made_up(part, rng)) or (
            donor.said,
            donor.item,
        )

    def _made_up(self, part: Part, rng: random.Random) -> tuple[str, Item] | None:
        """A value that few pairs would show: any number, a longer name, or a request as a text."""
        label, donors = self.grammar.label_ids[part.item.label], self._donors[part.kind] or [part]
        rule, said = self.grammar.rules[label], None
        words = fmean(donor.last - donor.first + 1 for donor in donors)
        is_open = not (rule.pattern or rule.values) and len(self.pairs) < FEW_PAIRS
        if rule.pattern == NUMBER:
            number = rng.randrange(1, 100)
            spelled = [phrase for phrase, own in self.grammar.numbers.items() if own == number]
            unusual = rng.choice([f"{number}.5", f"{number},000", ".5"])
            said = rng.choice([str(number), *spelled[-1:], unusual])
        elif is_open and words >= FREE_TEXT_WORDS:
            quoted = rng.choice(self.pairs).request.text.rstrip(".!? ")
            said = quoted[:1].lower() + quoted[1:]
        elif is_open and words > 1 and part.said[0].isupper():
            common = [word.title() for word in self._shares if word.isalpha()] or [part.said]
            name, (one, two) = rng.choice(donors).said, rng.choices(common, k=2)
            said = rng.choice([f"{one} {name}", f"{name} {one} {two}", f"{one[:2]}. {name}"])
        for way in rule.ways if said else ():
            if said and self.grammar.value_of(part.said, way, label) == part.item.value:
                value = self.grammar.value_of(said, way, label)
                return (said, part.item._replace(value=value)) if value else None
        return None

    # Longer programs

    def _find_joints(self) -> list[str]:
        """The texts, such as ", then ", that come with several calls and seldom with one."""
        several = [pair.request for pair in self.pairs if len(pair.tree.children) > 1]
        alone = [pair.request for pair in self.pairs if len(pair.tree.children) == 1]
        if self.grammar.folding.notation == TOKENS or not (several and alone):
            return []
        shares, others = _shares(several), _shares(alone)
        joining = {
            w for w, own in shares.items() if own >= max(JOINT_SHARE, JOINT_ODDS * others[w])
        }
        joints = []
        for request in several:
            places = range(1, len(request) - 1)
            runs = groupby(places, lambda place: request.folded[place] in joining)  # noqa: B023
            for run in (list(run) for is_joint, run in runs if is_joint):
                start, end = request.offsets[run[0] - 1][1], request.offsets[run[-1] + 1][0]
                joints.append(request.text[start:end])
        unmarked = (re.sub(r"[^\w\s]", "", joint) for joint in joints)  # people leave commas out
        return joints + [joint for joint in unmarked if joint.strip()]

    def _joined(self, first: Pair, second: Pair, rng: random.Random) -> Pair:
        start, rest = first.request.text.rstrip(".!?。"), second.request.text
        if not any(part.first == 0 for part in self.values_of(second)):  # which may be a name
            rest = rest[:1].lower() + rest[1:]
        text = start + rng.choice(self._joints) + rest
        children = first.tree.children + second.tree.children
        return Pair(Request(text), first.tree._replace(children=children))

    def _recursion(self) -> tuple[set[tuple[Label, int]], dict[str | None, list[Part]]]:
        """The places that often hold a call, and the phrases that may replace each constant."""
        fillers: defaultdict[tuple[Label, int], list[Item]] = defaultdict(list)
        for path, item, parent in (node for pair in self.pairs for node in pair.walk()):
            fillers[parent.label, path[-1]].append(item)
        nesting, seen = set(), defaultdict(set)
        labels: defaultdict[str | None, set[Label]] = defaultdict(set)
        for place, items in fillers.items():
            calls = [item.label for item in items if item.children]
            if len(calls) >= NESTING_SHARE * len(items):
                nesting.add(place)
                for item in filter(_is_constant, items):
                    seen[item.value].update(calls)
        for items in fillers.values():  # constants that share a place share their phrases
            constants = {item.value for item in filter(_is_constant, items)}
            shared = {label for value in constants for label in seen[value]}
            for value in constants:
                labels[value] |= shared
        # A function of one constant may take a call, though the pairs be too short to show it.
        rules, ids = self.grammar.rules, self.grammar.label_ids
        nesting |= {(label, place) for label, place in fillers if rules[ids[label]].most == 1}
        phrases = self._whole_phrases(fillers) if labels else []
        by_value = {v: [p for p in phrases if p.item.label in own] for v, own in labels.items()}
        return nesting, {value: own for value, own in by_value.items() if own}

    def _whole_phrases(self, fillers: Mapping[tuple[Label, int], list[Item]]) -> list[Part]:
        """The calls that name a thing, as "in Texas" does not, and whose words say their function.

        Such a call is often the whole of what is asked for, or stands where a constant often does.
        """
        tops = {child.label for pair in self.pairs for child in pair.tree.children}
        uses, naming = Counter[Label](), Counter[Label]()
        for (parent, _), items in fillers.items():
            labels = [item.label for item in items]
            uses.update(labels)
            if tops == {parent} or fmean(map(_is_constant, items)) >= CONSTANT_SHARE:
                naming.update(labels)
        phrases = []
        for pair in self.pairs:
            for part in self._calls_of(pair):
                chances = [self._chances[word, part.item[:2]] for word in pair.request.folded]
                is_said = 2 * max(chances[part.first : part.last + 1]) >= max(chances)
                if is_said and naming[part.item.label] >= NESTING_SHARE * uses[part.item.label]:
                    phrases.append(part)
        return phrases

    def _calls_of(self, pair: Pair) -> Iterator[Part]:
        places = self._places(pair, self._spans(pair), with_inner=True)
        for path, item, _ in pair.walk():
            inside = [word for other, word in places.items() if _is_within(other, path)]
            outside = [word for other, word in places.items() if not _is_within(other, path)]
            if item.children and len(path) > 1 and inside:
                first, last = min(inside), max(inside)
                if not any(word > last for word in outside):
                    last = max(
                        i
                        for i, word in enumerate(pair.request.words)
                        if word[-1].isalnum() or i == last
                    )
                is_common = self._shares[pair.request.folded[first - 1]] >= COMMON_SHARE
                if first > 1 and first - 1 not in outside and is_common:
                    first -= 1  # such as "the"
                if first and not any(first <= word <= last for word in outside):
                    yield Part(path, first, last, item, pair.request.cut(first, last), ())


def _values_in(pair: Pair, spans: Spans) -> list[Part]:
    """The values that one span gives and shares with no other, from the right."""
    labels, parts = {path: item.label for path, item, _ in pair.walk()}, []
    claims = Counter(word for own in spans.values() for a, b in own for word in range(a, b + 1))
    for path, item, parent in pair.walk():
        if len(spans.get(path, ())) == 1:
            ((first, last),) = spans[path]
            # A value with no name of its own is told by what stands before and above it.
            is_named = len(item.label) > 1
            before = parent.children[path[-1] - 1].value if path[-1] and not is_named else None
            if all(claims[word] == 1 for word in range(first, last + 1)):
                kind = (parent.label, item.label, before, is_named or labels.get(path[:-2]))
                parts.append(Part(path, first, last, item, pair.request.cut(first, last), kind))
    return sorted(parts, key=lambda part: -part.first)


def _shares(requests: Sequence[Request]) -> defaultdict[str, float]:
    """The share of the requests that have each word."""
    rows = Counter(word for request in requests for word in dict.fromkeys(request.folded))
    return defaultdict(float, {word: count / len(requests) for word, count in rows.items()})


def _is_constant(item: Item) -> bool:
    """A leaf that stands where a call may."""
    return item.value is not None and not name_of(item.label)


def _outside_spans(pair: Pair, spans: Spans) -> list[str]:
    taken = {word for found in spans.values() for a, b in found for word in range(a, b + 1)}
    return [word for place, word in enumerate(pair.request.folded) if place not in taken]


def _namesake(word: str, symbol: Symbol) -> float:
    return NAMESAKE if word[:STEM].ljust(STEM) in fold(symbol[1] or name_of(symbol[0])) else 1.0
