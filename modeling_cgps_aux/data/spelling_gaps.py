"""Learning which of a target's tokens are written with no space between them."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from .spelling_words import LETTER, UNSPACED

# Tokens that a target gets where the rules would space it wrongly, so that no meaning is lost.
SPACE, NO_SPACE = "␣", "⁀"
QUOTES = "\"'"
LOOSE = set("()[]{},;:=")  # outside quotes, a space beside one of these means nothing
CLOSING, OPENING = ",.;!?)]}", "([{"  # as in prose, until the targets show otherwise
ANY = ""
NUMBER, WORD, CHARACTER = r"\d", rf"[{LETTER}&&\D]", UNSPACED
UNSPACED_NAMES = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
# What a rule looks at on the left and on the right, from the most general to the most specific.
LEVELS = (
    ("any", "mark"),
    ("mark", "any"),
    ("kind", "kind"),
    ("kind", "token"),
    ("token", "kind"),
)

Gap = tuple[str, str, bool]  # the tokens on either side, and whether it lies within quotes
Spaced = tuple[Sequence[str], Sequence[bool]]  # tokens, and whether a space follows each


def spaces_between(tokens: Sequence[str], text: str) -> list[bool]:
    end, spaces = 0, []
    for token in tokens[:-1]:
        end = text.index(token, end) + len(token)
        spaces.append(text[end] == " ")
    return spaces


def gaps(tokens: Sequence[str], quote: str) -> list[Gap]:
    to_come, found = tokens.count(quote), []
    for left, right in pairwise(tokens):
        to_come -= left == quote
        found.append((left, right, to_come % 2 == 1))
    return found


def with_exceptions(tokens: Sequence[str], written: str, ruled: str) -> list[str]:
    """Add a token wherever the text by the rules would not mean what the written one does."""
    if written == ruled:
        return list(tokens)
    marked = list(tokens[:1])
    spaces = (spaces_between(tokens, text) for text in (written, ruled))
    for wanted, given, *views in zip(*spaces, *(gaps(tokens, q) for q in QUOTES), strict=True):
        left, right, _ = views[0]
        is_loose = LOOSE & {left, right} and not any(is_quoted for _, _, is_quoted in views)
        if wanted != given and not is_loose:
            marked.append(SPACE if wanted else NO_SPACE)
        marked.append(right)
    return marked


def spacing_rules(targets: Sequence[Spaced]) -> list[tuple[str, str]]:
    """Replacements that turn tokens with a space between each two into text like the targets'."""
    quote = max(QUOTES, key=lambda mark: sum(tokens.count(mark) for tokens, _ in targets))
    seen = Counter(
        (gap, is_spaced)
        for tokens, spaces in targets
        for gap, is_spaced in zip(gaps(tokens, quote), spaces, strict=True)
    )
    outside, inside = (
        _closed_gaps({(a, b, spaced): n for ((a, b, q), spaced), n in seen.items() if q == quoted})
        for quoted in (False, True)
    )
    other = rf"(?:(?!{quote}(?!\S))\S+ ?)*+"
    in_quotes = rf"{other}{quote} ?(?:{other}{quote} ?{other}{quote} ?)*+{other}\z"
    closed = f" (?:{outside}(?!{in_quotes})|{inside}(?={in_quotes}))"
    return [(closed, ""), (f" ?{NO_SPACE} ?", ""), (f" ?{SPACE} ?", " ")]


def _closed_gaps(seen: dict[tuple[str, str, bool], int]) -> str:
    """Matches after each space that is to go. Each level mends errors of those before it."""
    pattern = rf"(?:(?=[{re.escape(CLOSING)}](?!\S))|(?<=[{re.escape(OPENING)}] ))"
    spaced = {
        (left, right): not (right in {*CLOSING} or left in {*OPENING}) for left, right, _ in seen
    }
    for on_left, on_right in LEVELS:
        rule_of = {(a, b): (_side(a, on_left, -1), _side(b, on_right, 0)) for a, b in spaced}
        gains: defaultdict[tuple, int] = defaultdict(int)
        for (left, right, wanted), count in seen.items():
            other = not spaced[left, right]
            gains[rule_of[left, right], other] += count if other == wanted else -count
        least = 2 if "token" in (on_left, on_right) else 1
        rules: dict[tuple, bool] = {}
        for (rule, is_spaced), gain in sorted(gains.items(), key=lambda item: item[1]):
            if None not in rule and gain >= least:
                rules[rule] = is_spaced
        spaced = {gap: rules.get(rule_of[gap], spaced[gap]) for gap in spaced}
        closed, opened = (
            "|".join(sorted("".join(rule) for rule in rules if rules[rule] == value)) or "(?!)"
            for value in (False, True)
        )
        pattern = f"(?>{closed}|(?!{opened}){pattern})"
    return pattern


@lru_cache(maxsize=4096)
def _side(token: str, detail: str, edge: int) -> str | None:
    """A test for a token before a space (`edge` -1) or after it (0), if it takes a rule."""
    kind = _kind(token.removeprefix("-")[edge] if re.match(r"-\d", token) else token[edge])
    if detail == "any":
        return ANY
    if detail == "mark" and kind:
        return None
    if detail == "token" or not kind:
        text = re.escape(token)
        return rf"(?<={text} )(?<!\S{text} )" if edge else rf"(?={text}(?!\S))"
    return f"(?<={kind} )" if edge else f"(?={'-?' * (kind == NUMBER)}{kind})"


def _kind(character: str) -> str | None:
    if character != "_" and unicodedata.category(character)[0] not in "LMN":
        return None
    if unicodedata.name(character, "").startswith(UNSPACED_NAMES):
        return CHARACTER
    return NUMBER if character.isdecimal() else WORD
