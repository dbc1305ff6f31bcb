"""Which words a pointer decoder may quote, and how often training hides each behind a slot."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from ..models.cgps_network import Pair, ToIds
from ..models.cgps_pointer import SLOT_WORDS, SLOTS, START, find_lexicon, kind_of, shape_of

# How often training hides a word.
NAME_RATE = 0.5  # a copied name or number, at least
RARE_COPIED, RARE_OTHER = 2.0, 0.5  # a word that is in this many pairs is hidden half the time
SYNONYM_RATE = 0.15  # any word, at least, where a pretrained encoder still reads it
COMMON = 0.02  # a token in this share of the pairs can be learned with no lexicon
VALUE_SHARE = 0.1  # a copied word with no capital may be a name if it is in no more of the pairs


def quotable(pairs: Sequence[Pair]) -> list[str]:
    """The slots, and the words that a target never has unless its command does.

    Each offers itself, since a name may hold a known word, as "time after time" does.
    """
    words = {word for pair in pairs for word in pair.source}
    unquoted = {token for pair in pairs for token in set(pair.target) - set(pair.source)}
    return [*SLOT_WORDS, *sorted(words - unquoted)] if _copies_names(pairs) else SLOT_WORDS


def _copies_names(pairs: Sequence[Pair]) -> bool:
    """If the targets quote nothing but identifiers, practice in copying would only distract."""
    quoted = {word for pair in pairs for word in set(pair.source) & set(pair.target)}
    return any(any(map(str.isalnum, word)) and not _is_identifier(word) for word in quoted)


def _is_identifier(word: str) -> bool:
    """One such as `user_id1` may say what kind of thing it is, which a slot does not."""
    return word[0].islower() and shape_of(word) == "number"


def slot_fields(pairs: Sequence[Pair], to_ids: ToIds, is_pretrained: bool) -> dict[str, Any]:
    """The fields of the config of a model that has slots."""
    # A rare word may meet a name in all of its pairs by chance.
    quoted = dict.fromkeys(quotable(pairs))
    found = {
        w: token for w, token in find_lexicon(pairs).items() if w == token or token not in quoted
    }
    lexicon = _without_common(found, pairs) if is_pretrained else found
    entries = [*lexicon.items(), *((word, word) for word in quoted if word not in found)]
    hides_words = (copies := _copies_names(pairs)) or is_pretrained
    if not copies:
        entries = [entry for entry in entries if entry[0] not in SLOTS["name"] + SLOTS["word"]]
    return {
        "lexicon": [to_ids(list(entry)) for entry in entries],
        "slots": [to_ids(slots) for slots in SLOTS.values()],
        "slot_rates": _find_rates(pairs, lexicon, is_pretrained) if hides_words else {},
        "slot_places": _find_places(pairs),
    }


def _find_places(pairs: Sequence[Pair]) -> dict[str, list[str]]:
    """The words that a name, or a number, may follow."""
    counts = Counter(word for pair in pairs for word in set(pair.source))
    most = max(VALUE_SHARE * len(pairs), RARE_COPIED)
    places: dict[str, set[str]] = {"name": set(), "number": set()}
    for pair in pairs:
        for before, word in pairwise([START, *pair.source]):
            if word in pair.target and (shape_of(word) != "word" or counts[word] <= most):
                places[kind_of(word)].add(before)
                for words in places.values():
                    words.add(word)
    return {kind: sorted(words) for kind, words in places.items()}


def _find_rates(
    pairs: Sequence[Pair], lexicon: Mapping[str, str], is_pretrained: bool
) -> dict[str, float]:
    """The share of its occurrences in which training hides each word."""
    counts = Counter(word for pair in pairs for word in set(pair.source))
    copies = Counter(word for pair in pairs for word in set(pair.source) & set(pair.target))
    rates = {}
    for word, count in sorted(counts.items()):
        if lexicon.get(word, word) != word:
            continue  # its token is only ever reached through it
        rare = RARE_COPIED if (is_copied := copies[word] == count) else RARE_OTHER
        is_value = is_copied and shape_of(word) != "word" and not word[0].islower()
        least = NAME_RATE if is_value else 0.0
        if is_pretrained and word not in lexicon:
            least = max(least, SYNONYM_RATE)
        rates[word] = round(max(least, rare / (rare + count)), 4)
    return rates


def _without_common(lexicon: Mapping[str, str], pairs: Sequence[Pair]) -> dict[str, str]:
    """A synonym has no entry in the lexicon, so the tokens that it may mean must be written."""
    counts = Counter(token for pair in pairs for token in set(pair.target))
    most = max(COMMON * len(pairs), 2 * RARE_COPIED)
    return {
        word: token
        for word, token in lexicon.items()
        if counts[token] < most or (word == token and shape_of(word) != "word")
    }
