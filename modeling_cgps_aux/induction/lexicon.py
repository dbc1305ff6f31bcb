"""Which words and which parts of a program go together, by IBM Model 1 in either direction."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from ..models.anchor_grammar import ANY_PROGRAM

ROUNDS = 5  # of expectation maximisation
LEAST_RATE = 0.005  # a rarer link is not worth its place in a config
DIGITS = 5

Cause = TypeVar("Cause", bound=Hashable)
Effect = TypeVar("Effect", bound=Hashable)


def rates_of(
    rows: Sequence[tuple[Sequence[Cause], Sequence[Effect]]],
    prior: Callable[[Cause, Effect], float] = lambda cause, effect: 1.0,
) -> defaultdict[tuple[Cause, Effect], float]:
    """How often a cause gives an effect, if each effect of a row comes from one of its causes."""
    uses = Counter(cause for causes, _ in rows for cause in causes)
    rates: defaultdict[tuple[Cause, Effect], float] = defaultdict(lambda: 1.0)
    for _ in range(ROUNDS):
        counts: defaultdict[tuple[Cause, Effect], float] = defaultdict(float)
        for causes, effects in rows:
            for effect in effects:
                total = sum(shares := [rates[c, effect] * prior(c, effect) for c in causes])
                for cause, share in zip(causes, shares, strict=True):
                    counts[cause, effect] += share / total
        rates = defaultdict(float, {key: n / (uses[key[0]] + 1) for key, n in counts.items()})
    return rates


def induce_lexicon(pairs: Iterable[tuple[Sequence[str], Sequence[str]]]) -> dict[str, Any]:
    """A grammar's `lexicon`, from each program's symbols and the words outside its values."""
    rows = [([ANY_PROGRAM, *symbols], words) for symbols, words in pairs]
    said: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for (symbol, word), rate in sorted(rates_of(rows).items()):
        if rate >= LEAST_RATE:
            said[symbol][word] = round(rate, DIGITS)
    counts = Counter(word for _, words in rows for word in words)
    kept = sorted({word for own in said.values() for word in own})
    return {"said": dict(said), "usual": {w: round(counts[w] / len(rows), DIGITS) for w in kept}}
