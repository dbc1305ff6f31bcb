"""Where text is split into words, and which capitals are only a sentence's first letter.

The patterns that are returned are for the `tokenizers` library, which knows Unicode's scripts.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from .examples import Pair

# Scripts that put no space between words. Each of their characters is a token.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]"
LETTER = rf"[\w\u200c\u200d&&[^{UNSPACED}]]"  # or digit; Persian writes joiners within words
SPACED_WORD = r"[^\W\d_\u0e00-\u0eff\u3040-\u9fff]{2,}"  # for Python, which knows no scripts
OPERATOR = r"[<>!=]=|<>|[-=]>|&&|\|\||::|--|\.\.\."
MINUS = r"(?<![\w)\]])-(?=\d)"
INNER_MARKS = "'’-.:/@"  # they stay within a word, as in 7:30, unless the pairs show otherwise
MIN_SPLIT_VOTES = 3  # different words, to show that
SENTENCE_ENDS = (".", "!", "?")
TURKISH_CAPITALS = {"i": "İ", "ı": "I"}  # noqa: RUF001
BEFORE = {True: r"(?<=\d)", False: r"(?<!\d)"}
AFTER = {"digit": r"(?=\d)", "capital": r"(?=\p{Lu})", "small": r"(?![\d\p{Lu}])"}
THOUSANDS = r"(?=\d{3}(?!\d))"  # follows the comma of 1,000

Place = tuple[bool, str, str]  # within a word: after a digit or not, a mark or none, what follows


def any_of(words: Iterable[str]) -> str:
    ordered = sorted(set(words), key=lambda word: (-len(word), word))
    return f"(?:{'|'.join(map(re.escape, ordered)) or '(?!)'})"


def final_mark(mark: str) -> str:
    """Matches that mark where it ends a command."""
    return rf"(?<=[^\s.!?]) ?{re.escape(mark)}+\z"


def final_mark_rules(commands: Iterable[Sequence[str]]) -> list[tuple[str, str]]:
    """Drop the final marks that no command has. If all have one, supply a missing one."""
    ends = Counter(words[-1][-1] for words in commands)
    rules = [(final_mark(mark), "") for mark in SENTENCE_ENDS if mark not in ends]
    if ends.keys() <= set(SENTENCE_ENDS):
        rules.append((r"(?<=[^.!?])\z", ends.most_common(1)[0][0]))
    return rules


def token_pattern(pairs: Sequence[Pair], whole: Iterable[str] = ()) -> str:
    """Matches each token of a text. The words in `whole` are never split."""
    texts = [(" ".join(source), " ".join(target)) for source, target in pairs]
    joined, (prefixes, suffixes) = _joined_places(texts), _clitics(texts)
    prefixes, suffixes = prefixes | _particles(texts, False), suffixes | _particles(texts, True)
    marks = defaultdict(list)
    for is_after_digit, mark, following in sorted(joined):
        marks[BEFORE[is_after_digit], AFTER.get(following, following)].append(mark)
    joins = "|".join(before + any_of(own) + after for (before, after), own in marks.items())
    suffix = rf"{any_of(suffixes)}(?!\w)"
    word = rf"(?:{MINUS})?{LETTER}(?:(?!{suffix})(?:{joins}){LETTER})*"
    kept = rf"(?<!\S){any_of(whole)}(?!\S)|{any_of(_abbreviations(texts))}(?= )"
    return rf"{kept}|{any_of(prefixes)}(?=\w)|(?<=\w){suffix}|{word}|{OPERATOR}|(?=\S)\X"


def _joined_places(texts: Sequence[tuple[str, str]]) -> set[Place]:
    """A word that the other side has whole votes to join, and one that it has half of to split."""
    to_join, to_split = defaultdict(set), defaultdict(set)
    for text, other in (sides for pair in texts for sides in (pair, pair[::-1])):
        other_words = set(re.findall(r"\w+", other := other.casefold()))
        compounds = re.findall(r"\b(?=(\w+)([^\w\s()\[\]{}\"])(\w+))", text)
        compounds += re.findall(r"\b(\d+)()([^\W\d_]+)\b", text)  # 5min
        compounds += re.findall(r"\b([^\W\d_]+)()(\d+)\b", text)  # A5
        for left, mark, right in compounds:
            following = "digit" if right[0].isdigit() else "capital" if right[0].isupper() else ""
            place, word = (left[-1].isdigit(), mark, following or "small"), left + mark + right
            halves = {left.casefold(), right.casefold(), *re.findall(r"(?<=[^\W\d_])\d+$", left)}
            if word.casefold() in other:
                to_join[place].add(word)
            elif other_words & halves and mark not in ("'", "’"):
                to_split[place].add(word)
    usual = {(a, mark, b) for a in BEFORE for mark in ("", *INNER_MARKS) for b in AFTER}
    thousands = set() if to_split[True, ",", "digit"] else {(True, ",", THOUSANDS)}
    return thousands | {
        place
        for place in usual | to_join.keys()
        if len(to_split[place]) < max(len(to_join[place]), MIN_SPLIT_VOTES * (place in usual))
    }


def _clitics(texts: Sequence[tuple[str, str]]) -> tuple[set[str], set[str]]:
    """Such as l' and 's: what an apostrophe ties to a word that also occurs without it."""
    alone = {word for source, _ in texts for word in re.findall(r"[\w'’]+", source.casefold())}
    prefixes, suffixes = set(), set()
    for source, target in texts:
        for left, mark, right in re.findall(r"(\w+)(['’])(\w+)", source):
            if (left + mark + right).casefold() in (folded := target.casefold()):
                continue  # a name, such as O'Neil
            is_suffix = right.islower() and len(right) <= max(len(left), 2)
            stem = (left if is_suffix else right).casefold()
            if stem in alone or stem in re.findall(r"\w+", folded):
                if is_suffix:
                    suffixes.add(mark + right)
                else:
                    prefixes |= {left + mark, left.lower() + mark}
    return prefixes, suffixes


def _particles(texts: Sequence[tuple[str, str]], are_suffixes: bool) -> set[str]:
    """What is written onto a name with no mark, as Korean's 에게 is, and the target leaves out."""
    stems, whole = defaultdict(set), set()
    for source, target in texts:
        words, tokens = (set(re.findall(SPACED_WORD, side)) for side in (source, target))
        whole |= words & tokens
        names = {token for token in tokens - words if not token.islower()}
        for word in words - tokens:
            for cut in range(1, len(word)):
                stem, rest = (word[:cut], word[cut:])[:: 1 if are_suffixes else -1]
                # After a capital, one letter is too often a name's own, as in Lucas.
                if stem in names and (len(rest) > 1 or rest == rest.upper()):
                    stems[rest].add(stem)
    has = str.endswith if are_suffixes else str.startswith
    return {
        rest
        for rest, own in stems.items()
        if len(own) >= MIN_SPLIT_VOTES and len(own) > sum(has(word, rest) for word in whole)
    }


def copies_in_small_letters(pairs: Sequence[Pair]) -> bool:
    """Whether the targets write names in small letters, as in `Call Bo` -> `call(bo)`."""
    lowered, kept = set(), set()
    for source, target in pairs:
        for before, word in pairwise(source):
            if word != word.lower() and word in target:
                kept.add(word)
            elif word != word.lower() and word.lower() in target and before not in SENTENCE_ENDS:
                lowered.add(word)
    return len(lowered) >= MIN_SPLIT_VOTES and not kept


def _abbreviations(texts: Sequence[tuple[str, str]]) -> set[str]:
    """Such as "Dr.": both sides have it, with its full stop and the word after it."""
    return {
        spelling
        for source, target in texts
        for short, following in re.findall(r"\b([^\W\d]{1,4}\.)(?= (\w+))", source)
        if f"{short} {following}".casefold() in target.casefold()
        for spelling in (short, short.lower())
    }


def capital_rules(pairs: Sequence[Pair], names: Iterable[str] = ()) -> list[tuple[str, str]]:
    """Where a capital opens a sentence and a known word that is no name, and its small letter.

    If no command has a capital, one is taken off a known word wherever it stands.
    """
    within, opening, copied = Counter[str](), Counter[str](), Counter[str]()
    for source, target in pairs:
        for before, word in zip((".", *source), source, strict=False):
            (opening if before in (*SENTENCE_ENDS, "¿", "¡") else within)[word] += 1
            copied[word] += word in target and word.lower() not in target

    def is_name(capital: str, small: str) -> bool:
        if within[capital] > within[small]:
            return True
        # With `Call Bo` -> `Call(Bo)`, it is no name if `call` gives that token too.
        is_copied = 2 * copied[capital] > opening[capital] + within[capital]
        return is_copied and not any(small in s and capital in t for s, t in pairs)

    rests, names = defaultdict(list), set(names)
    is_turkish = any(dotted in word for word in within | opening for dotted in "İı")
    upper = TURKISH_CAPITALS if is_turkish else {}
    lower = {capital: small for small, capital in upper.items()}
    for word in within | opening:
        first, rest = word[0], word[1:]
        capital = upper.get(first, first.upper()) + rest
        small = lower.get(first, first.lower()) + rest
        is_plain = rest == rest.lower() and len(capital) == len(small) and capital != small
        if is_plain and capital not in names and not is_name(capital, small):
            rests[capital[0], small[0]].append(rest)
    shortened = [word for word in within | opening if len(word) > 1 and word[-1] == "."]
    start = r"(?<=\A|[.!?] |[¿¡])" + "".join(f"(?<!{re.escape(w)} )" for w in sorted(shortened))
    if not names and all(word == word.lower() for word in within | opening):
        start = r"(?<![\w'’-])"
    end = r"(?:(?<=['’])|(?![\w(]|['’-]\p{Lu}))"
    return [
        (f"{start}{capital}(?={any_of(own)}{end})", small)
        for (capital, small), own in sorted(rests.items())
    ]
