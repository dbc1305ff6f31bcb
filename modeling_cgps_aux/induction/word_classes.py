"""Finding words that play the same role, from the training pairs alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import product

from ..data.examples import Example, Pair

MIN_OVERLAP = 0.8  # below 1, so that some wrong outputs do not hide a primitive


def find_word_classes(examples: Iterable[Example]) -> list[dict[str, str]]:
    """Groups of primitives that can stand in for each other, each word with its output token.

    If renaming primitives, words and tokens alike, turns one training pair into another, each
    joins the class of the one that takes its place. Classes are closed transitively.
    """
    pairs = Counter(example.pair for example in examples)
    meanings = find_primitives(pairs)

    # Pairs that differ by such a renaming are equal once their primitives are numbered.
    fillers = defaultdict(set)
    for source, target in pairs:
        present = [word for word in dict.fromkeys(source) if word in meanings]
        numbers = {word: number for number, word in enumerate(present)}
        of_tokens = {meanings[word]: number for word, number in numbers.items()}
        frame = _numbered(source, numbers), _numbered(target, of_tokens)
        for word, number in numbers.items():
            fillers[frame, number].add(word)

    classes = {word: frozenset([word]) for word in meanings}
    for words in {frozenset(words) for words in fillers.values()}:
        joined = frozenset().union(*{classes[word] for word in words})
        classes.update(dict.fromkeys(joined, joined))
    groups = sorted(sorted(words) for words in set(classes.values()) if len(words) > 1)
    return [{word: meanings[word] for word in words} for words in groups]


def find_primitives(pairs: Counter[Pair]) -> dict[str, str]:
    """Each word that occurs in nearly the same pairs as one output token, and that token.

    The overlap is the pairs with both over the pairs with either. No other token may match the word
    as well, and no other word may match the token better.
    """
    bags: Counter[tuple[frozenset[str], frozenset[str]]] = Counter()
    for (source, target), copies in pairs.items():
        bags[frozenset(source), frozenset(target)] += copies
    word_rows: Counter[str] = Counter()
    token_rows: Counter[str] = Counter()
    for (words, tokens), copies in bags.items():
        word_rows.update(dict.fromkeys(words, copies))
        token_rows.update(dict.fromkeys(tokens, copies))

    shared: Counter[tuple[str, str]] = Counter()
    for (words, tokens), copies in bags.items():
        for word, token in product(words, tokens):
            shared[word, token] += copies
    by_word: dict[str, dict[str, float]] = defaultdict(dict)
    best_of_token: dict[str, float] = {}
    for (word, token), both in shared.items():
        if (overlap := both / (word_rows[word] + token_rows[token] - both)) >= MIN_OVERLAP:
            by_word[word][token] = overlap
            best_of_token[token] = max(overlap, best_of_token.get(token, 0))

    meanings = {}
    for word, overlaps in by_word.items():
        best = max(overlaps.values())
        token, *ties = (token for token, overlap in overlaps.items() if overlap == best)
        if not ties and best == best_of_token[token]:
            meanings[word] = token
    return meanings


def _numbered(words: tuple[str, ...], numbers: dict[str, int]) -> tuple[str | int, ...]:
    return tuple(numbers.get(word, word) for word in words)
