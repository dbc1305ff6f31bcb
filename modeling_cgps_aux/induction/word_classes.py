"""Finding words that play the same role, from the training pairs alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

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
    frames: dict[tuple, int] = {}  # numbered, as a long one is slow to hash
    fillers = defaultdict(set)
    for source, target in pairs:
        present = [word for word in dict.fromkeys(source) if word in meanings]
        numbers = {word: number for number, word in enumerate(present)}
        of_tokens = {meanings[word]: number for word, number in numbers.items()}
        shape = _numbered(source, numbers), _numbered(target, of_tokens)
        frame = frames.setdefault(shape, len(frames))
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
    ids: dict[str, int] = {}
    rows = [np.array([ids.setdefault(t, len(ids)) for t in bag], dtype=int) for _, bag in bags]
    if not ids:
        return {}
    weights, sizes = np.array(list(bags.values())), np.array(list(map(len, rows)))
    bags_with = defaultdict(list)
    for index, (words, _) in enumerate(bags):
        for word in words:
            bags_with[word].append(index)

    def pairs_with_each_token(chosen: list[int]) -> np.ndarray:
        found = np.concatenate([rows[index] for index in chosen])
        return np.bincount(found, weights[chosen].repeat(sizes[chosen]), len(ids))

    token_rows = pairs_with_each_token(list(range(len(rows))))
    best_of_token, matches = np.zeros(len(ids)), {}
    for word, chosen in bags_with.items():
        both = pairs_with_each_token(chosen)
        overlaps = both / (weights[chosen].sum() + token_rows - both)
        best_of_token = np.maximum(best_of_token, overlaps)
        if (best := overlaps.max()) >= MIN_OVERLAP and (overlaps == best).sum() == 1:
            matches[word] = overlaps.argmax(), best
    tokens = list(ids)
    return {word: tokens[at] for word, (at, best) in matches.items() if best == best_of_token[at]}


def _numbered(words: tuple[str, ...], numbers: dict[str, int]) -> tuple[str | int, ...]:
    return tuple(numbers.get(word, word) for word in words)
