"""A request's words, and the ways in which a span of them becomes a value.

A value is cut from the request by its offsets, so its case, marks and script survive. Which ways a
slot uses is induced from the training pairs.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

_MARKS = r"!-/:-@\[-`{-~¡-¿\u2010-\u205e\u20a0-\u20cf\u3000-\u303f\uff01-\uff0f\uff1a-\uff20،؟।"
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff"  # each character is a word
_LETTERS = rf"[^\s{_MARKS}{_UNSPACED}]+"
_ADDRESS = r"\b[A-Za-z]+://[!-~]*[\w/=]"
_JOINT = r"[-'’.:/@_&+]|(?<=\d),(?=\d)"  # as in O'Neil, 7:30 and 1,000
_WORD = re.compile(
    rf"{_ADDRESS}|(?:(?<![\w.-])-?\.?(?=\d))?{_LETTERS}(?:(?:{_JOINT}){_LETTERS})*|\S"
)

NUMERAL = re.compile(r"-?(\d+\.?\d*|\.\d+)")
CLOCK = re.compile(r"\d?\d:\d\d")
_TIME = re.compile(r"(\d\d?|\D+?)(?:[:.](\d\d))? ?(?:([ap])\.? ?m\.?)?")

SPELLINGS: dict[str, Callable[[str], str]] = {
    "copy": str,
    "lower": str.lower,
    "upper": str.upper,
    "title": lambda text: " ".join(word[:1].upper() + word[1:] for word in text.split(" ")),
    "lower_case": lambda text: re.sub(r"[\s-]+", "_", text.lower()),
    "UPPER_CASE": lambda text: re.sub(r"[\s-]+", "_", text.upper()),
}
# A time with no a.m. or p.m. is read as it stands, or as one after noon.
TIMES = {"07:00": (2, 0), "7:00": (1, 0), "07:00 after noon": (2, 12), "7:00 after noon": (1, 12)}
NUMBER = "number"


def fold(text: str) -> str:
    """The same for texts that differ only in case, spacing, apostrophes or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split())


class Request:
    """A text, with the offsets of its words."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.offsets = [found.span() for found in _WORD.finditer(text)]
        self.words = [text[start:end] for start, end in self.offsets]
        self.folded = [fold(word) for word in self.words]

    def __len__(self) -> int:
        return len(self.words)

    def cut(self, first: int, last: int) -> str:
        return self.text[self.offsets[first][0] : self.offsets[last][1]]


class Way(NamedTuple):
    """How a span is read: `form` is a key of `SPELLINGS` or `TIMES`, or `NUMBER`.

    `lead` and `tail` are dropped from the span, as the 's of a name is. `before` and `after` are
    written round the result, and a number is multiplied by `factor`.
    """

    form: str = "copy"
    lead: str = ""
    tail: str = ""
    before: str = ""
    after: str = ""
    factor: str = "1"

    def read(self, span: str, numbers: Mapping[str, int]) -> str | None:
        """The value, if the span can be read in this way. `numbers` has the number words."""
        end = len(span) - len(self.tail)
        if self.lead or self.tail:
            if (fold(span[: len(self.lead)]), fold(span[end:])) != (self.lead, self.tail):
                return None
            span = span[len(self.lead) : end]
        if self.form == NUMBER:
            core = _number(span, numbers, Decimal(self.factor))
        elif self.form in TIMES:
            core = _time(span, numbers, *TIMES[self.form])
        else:
            core = SPELLINGS[self.form](span)
        if core and (quote := self.before[-1:]) in ("'", '"'):  # a string in a row of tokens
            core = core.replace(quote, "''" if quote == "'" else '\\"')
        return self.before + core + self.after if core else None


def number_key(words: str) -> str:
    return fold(words.replace("-", " ").replace(",", " "))


def _number(span: str, numbers: Mapping[str, int], factor: Decimal) -> str | None:
    # Unless the whole number is grouped in threes, a comma may as well be a decimal one.
    is_grouped = re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", span)
    digits = span.replace(",", "" if is_grouped else ".")
    digits = str(numbers.get(number_key(span), digits))
    if not NUMERAL.fullmatch(digits):
        return None
    value = Decimal(digits)
    return f"{value if factor == 1 else (value * factor).normalize():f}"


def _time(span: str, numbers: Mapping[str, int], width: int, shift: int) -> str | None:
    if not (found := _TIME.fullmatch(fold(span))):
        return None
    hours, minutes, half = found.groups()
    hour = int(hours) if hours.isdecimal() else numbers.get(hours, -1)
    if not 0 <= hour < (13 if half else 24) or int(minutes or 0) >= 60:
        return None
    if half or (shift and hour < 12):
        hour = hour % 12 + (12 * (half == "p") if half else shift)
    return f"{hour:0{width}}:{minutes or '00'}"


class Listed(NamedTuple):
    """A phrase of a list of values, where it stands in a request."""

    first: int
    last: int
    slot: str
    value: str


class ValueList:
    """Phrases and the values that they stand for, from rows of slot, phrase and value."""

    def __init__(self, rows: Iterable[Sequence[str]] = ()) -> None:
        self.rows = [tuple(row) for row in rows]
        self._by_words: defaultdict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
        for slot, phrase, value in self.rows:  # a later row replaces an earlier one
            self._by_words[tuple(Request(phrase).folded)][slot] = value
        self._longest = max(map(len, self._by_words), default=0)

    def find(self, request: Request) -> list[Listed]:
        """Each phrase that is no part of a longer one."""
        found: list[Listed] = []
        for first in range(len(request)):
            reached = found[-1].last if found else -1
            for last in range(
                min(first + self._longest, len(request)) - 1, max(first - 1, reached), -1
            ):
                if values := self._by_words.get(tuple(request.folded[first : last + 1])):
                    found += [Listed(first, last, *pair) for pair in values.items()]
                    break
        return found
