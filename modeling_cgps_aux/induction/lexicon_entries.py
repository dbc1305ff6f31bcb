"""Finding the tokens with which targets quote their commands, from the training pairs alone."""

from collections import Counter
from collections.abc import Sequence

from ..data.examples import Example

POSITIONS_FACTOR = 4  # positions get a token up to this many times the longest training command


def find_lexicon(examples: Sequence[Example]) -> dict[str, str]:
    """Each word that a token stands for, as `eat` does for "eat", "ate" and "eaten".

    Of the tokens that are in every pair with the word, it is the word itself, or else the rarest.
    No pair may have the token without one of its words, so pointing can spell every target.
    """
    pairs = [(set(example.source), set(example.target)) for example in examples]
    counts = Counter(token for _, tokens in pairs for token in tokens)
    always: dict[str, set[str]] = {}
    for words, tokens in pairs:
        for word in words:
            always[word] = always.get(word, tokens) & tokens

    lexicon = {}
    for word, tokens in sorted(always.items()):
        least = min(map(counts.__getitem__, tokens), default=0)
        rarest = [word] if word in tokens else [t for t in tokens if counts[t] == least]
        if len(rarest) == 1:
            lexicon[word] = rarest[0]
    unbacked = set().union(*(tokens - set(map(lexicon.get, words)) for words, tokens in pairs))
    return {word: token for word, token in lexicon.items() if token not in unbacked}


def find_position_tokens(examples: Sequence[Example]) -> list[str]:
    """The token for each position from 0, if the targets' numbers may all be positions.

    They may if none is larger than its command is long, and none is ever a word of a command.
    """
    numbers = [
        (token, len(example.source))
        for example in examples
        for token in example.target
        if token.isdecimal()
    ]
    longest = max(len(example.source) for example in examples)
    positions = {str(position): position for position in range(POSITIONS_FACTOR * longest + 1)}
    fit = all(positions.get(token, length + 1) <= length for token, length in numbers)
    are_words = any(word in positions for example in examples for word in example.source)
    return list(positions) if numbers and fit and not are_words else []
