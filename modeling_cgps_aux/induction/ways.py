"""Which ways of reading a span explain each slot's values, and in which language numbers are."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from num2words import CONVERTER_CLASSES, num2words

from ..models.anchor_grammar import MAX_CONVERTED_WORDS, PATTERNS, Label
from ..models.anchor_values import (
    CLOCK,
    NUMBER,
    NUMERAL,
    SPELLINGS,
    TIMES,
    Request,
    Way,
    fold,
    number_key,
)
from ..models.programs import BARE, JSON
from ..models.programs import NUMBER as JSON_NUMBER

CARDINALS = [*range(1000), *range(1000, 10_001, 500)]
ORDINALS = range(1, 32)  # enough for a date
CONVERTED_WEIGHT = 3
LONGEST_TAIL = 3  # characters that a way may drop from a word, as in "Omar's" and "5min"
LEAST_FACTOR = 7  # days in a week; a smaller ratio of two numbers is too often chance
SAMPLE = 300  # values of a slot that show its ways
# How many different values must show a way, as one or two may be chance.
PLAIN_SUPPORT, AFFIX_SUPPORT = 2, 3
OPEN_SHARE = 0.95  # a slot with this share of its values in their requests takes any value


class Filler(NamedTuple):
    request: Request
    value: str


class Slot(NamedTuple):
    """The parts of a `Rule` that concern its value."""

    ways: list[Way]
    values: list[str]
    seen: list[str]
    new_share: float
    pattern: str | None


def number_words(requests: Sequence[Request], targets: Sequence[str]) -> dict[str, int]:
    """The numbers of the language whose words for 2 to 20 the pairs use most; else English."""
    rows = defaultdict(list)
    for request, target in zip(requests, targets, strict=True):
        for word in request.folded:
            rows[word].append(target)

    def table(language: str, numbers: Sequence[int], form: str = "cardinal") -> dict[str, int]:
        with suppress(NotImplementedError):
            return {number_key(num2words(n, lang=language, to=form)): n for n in numbers}
        return {}

    def uses(language: str) -> int:
        """Danish for two is "to", so a word counts for more where its targets have the number."""
        found = 0 if language != "en" else CONVERTED_WEIGHT
        for word, number in table(language, range(2, 21)).items():
            converted = sum(str(number) in target for target in rows[word])
            found += CONVERTED_WEIGHT if 2 * converted > len(rows[word]) else bool(rows[word])
        return found

    language = max(["en", *sorted(CONVERTER_CLASSES)], key=uses)
    return table(language, ORDINALS, "ordinal") | table(language, CARDINALS)


def induce_slots(
    fillers: Mapping[Label, Sequence[Filler]], numbers: Mapping[str, int], notation: str
) -> dict[Label, Slot]:
    explained = {
        label: [(value, set(_ways(request, value, numbers))) for request, value in own[:SAMPLE]]
        for label, own in fillers.items()
    }
    for label in explained:
        if notation == JSON and label[-1].kind == BARE:  # true, false and null are never copied
            explained[label] = [(value, set()) for value, _ in explained[label]]
    shown = defaultdict(set)
    for value, ways in (row for rows in explained.values() for row in rows):
        for way in ways:
            shown[way].add(value)
    supported = {way for way, values in shown.items() if len(values) >= _support(way)}
    return {
        label: _slot(label, own, [ways & supported for _, ways in explained[label]], numbers)
        for label, own in fillers.items()
    }


def _support(way: Way) -> int:
    if way in (Way(), Way(NUMBER)) or way.form in TIMES:
        return 1
    return AFFIX_SUPPORT if way._replace(factor="1") != Way(way.form) else PLAIN_SUPPORT


def _slot(
    label: Label, fillers: Sequence[Filler], options: list[set[Way]], numbers: Mapping[str, int]
) -> Slot:
    counts = Counter(value for _, value in fillers)
    pattern = next((name for name, p in PATTERNS.items() if all(map(p.fullmatch, counts))), None)
    if label[-1].kind == JSON_NUMBER:
        pattern = NUMBER
    ways: list[Way] = []
    if pattern and any(options):  # so that "fifteen" and "4 pm" are read, whichever forms it saw
        is_padded = all(len(value) == len("07:00") for value in counts)
        ways = [Way(NUMBER if pattern == NUMBER else "07:00" if is_padded else "7:00")]
    left = [own for own in options if not own.intersection(ways)]
    while gains := Counter(way for own in left for way in own):
        ways.append(best := min(gains, key=lambda way: (-gains[way], _plainness(way))))
        left = [own for own in left if best not in own]

    values = sorted(counts)
    is_constants = len(label) == 1 and not label[0].name  # symbols, though words may spell them
    is_open = len(left) <= (1 - OPEN_SHARE) * len(options) and not is_constants
    if is_open:
        copied = Way() in ways  # most values are, which is far quicker to see
        others = [(own, v) for own, v in fillers if not (copied and f" {v} " in f" {own.text} ")]
        values = sorted({v for own, v in others if set(ways).isdisjoint(_ways(own, v, numbers))})
    # Made-up pairs repeat their names and texts, which is no sign that real requests will.
    is_name = is_open and 2 * sum(v.istitle() or v.count(" ") > 1 for v in counts) > len(counts)
    if pattern or is_name or not ways:
        return Slot(ways, values, [], 1.0, pattern)
    # By Good and Turing, the share of values seen once is the chance that the next is new.
    small = Counter(value.lower() for _, value in fillers)
    new_share = (sum(count == 1 for count in small.values()) + 0.5) / (len(fillers) + 1)
    return Slot(ways, values, sorted(small), round(new_share, 4), pattern)


def _plainness(way: Way) -> tuple:
    forms = [*SPELLINGS, NUMBER, *TIMES]
    return len(way.lead + way.tail + way.before + way.after), forms.index(way.form), way


def _ways(request: Request, value: str, numbers: Mapping[str, int]) -> Iterator[Way]:
    """Each way in which some span of the request gives the value."""
    plain = fold(value).replace("_", " ").replace("-", " ").replace("''", "'")
    quantity = re.fullmatch(rf"(\D*?)({CLOCK.pattern}|{NUMERAL.pattern})(?P<after>\D*)", value)
    for first, word in enumerate(request.folded):
        leads = ["", *re.findall(r"^\w\w?'", word)]  # as in l'album
        for last in range(first, len(request)):
            span = request.cut(first, last)
            may_convert = quantity and last - first < MAX_CONVERTED_WORDS
            ways = list(_conversions(span, quantity, numbers)) if quantity and may_convert else []
            for lead in leads:
                for cut in range(min(LONGEST_TAIL + 1, len(request.words[last]))):
                    ways += _spellings(
                        span[len(lead) : len(span) - cut], value, lead, span[len(span) - cut :]
                    )
            yield from (way for way in ways if way.read(span, numbers) == value)
            is_within = any(fold(span[len(lead) :]).replace("-", " ") in plain for lead in leads)
            if not (is_within or may_convert):
                break


def _spellings(core: str, value: str, lead: str, tail: str) -> Iterator[Way]:
    """The core must be most of the value, and what is written round it at most a word's ending."""
    if 2 * sum(map(str.isalnum, core)) <= sum(map(str.isalnum, value)):
        return
    if tail and core.isdecimal():  # a unit is for `_conversions`
        return
    for form, spell in SPELLINGS.items():
        before, found, after = value.partition(
            spell(core).replace("'", "''") if "''" in value else spell(core)
        )
        is_apart = not before[-1:].isalnum() and (len(after) <= 1 or not after[0].isalnum())
        if found and is_apart and not (tail and fold(tail[0]) == fold(after[:1])):
            yield Way(form, lead, fold(tail), before, after)


def _conversions(span: str, quantity: re.Match[str], numbers: Mapping[str, int]) -> Iterator[Way]:
    before, wanted, after = quantity[1], quantity[2], quantity["after"]
    if CLOCK.fullmatch(wanted):
        yield from (Way(form, before=before, after=after) for form in TIMES)
        return
    unit = re.search(r"(?<=\d)[^\W\d]+$", span)  # as in 5min
    way = Way(NUMBER, tail=fold(unit[0]) if unit else "")
    if read := way.read(span, numbers):
        yield (way := way._replace(before=before, after=after))
        factor = (Decimal(wanted) / (Decimal(read) or 1)).normalize()
        if factor >= LEAST_FACTOR and factor == int(factor):
            yield way._replace(factor=f"{factor:f}")
