"""The pattern of a target, once its names and numbers are masked."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, zip_longest

from ..data.examples import Example
from .structure import CLOSING

MASK = "\0"
COPIED_SHARE = 0.9
# Quoted text, or a number that is no part of a symbol such as `loc_2`.
LITERAL = re.compile(r"""(?<!\w)(?:"[^"]*"|'[^']*'|[-+]?\d+(?: ?[.:/-] ?\d+)*)(?!\w)""")


def templates(examples: Sequence[Example]) -> list[tuple[str, ...]]:
    names = find_names(examples)

    def template(target: Sequence[str]) -> tuple[str, ...]:
        tokens = LITERAL.sub(MASK, " ".join(target)).split()
        masked = (MASK if token in names else token for token in tokens)
        # A name of several words is one name.
        return tuple(t for key, run in groupby(masked) for t in ([key] if key == MASK else run))

    return [template(example.target) for example in examples]


def find_names(examples: Sequence[Example]) -> set[str]:
    """Words that targets copy from their sources, and that never name a function or a key."""
    rows: Counter[str] = Counter()
    copies: Counter[str] = Counter()
    heads: set[str] = set()
    for example in examples:
        source, target = {*example.source, *map(str.casefold, example.source)}, example.target
        rows.update(tokens := set(target))
        # `JUMP` for "jump" is a symbol, where `Paris` for "paris" is a name.
        copies.update(t for t in tokens if t in source or (t.istitle() and t.casefold() in source))
        following = zip_longest(target, target[1:])
        heads.update(token for token, after in following if after in CLOSING or after == "=")
    copied = {token for token, count in copies.items() if count >= COPIED_SHARE * rows[token]}
    return {token for token in copied - heads if any(map(str.isalnum, token))}
