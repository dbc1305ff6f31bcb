"""Text as people write it: where to split it into words, and how to space the output."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain, pairwise

from tokenizers import Regex, decoders, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerBase

from .examples import Example, Pair, Splits, Words, with_progress

# The patterns that are returned are for the `tokenizers` library, which knows Unicode's scripts.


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


SAMPLE = 5000  # pairs that show where to split and how to space
# What people write against the word before it, and tokenized data does not.
CLOSERS = ")]},;?!。，？！،؟।"
ALONE_PER_ATTACHED = 4  # tokenized data has more; French sets only some marks apart


@dataclass(frozen=True)
class TextStyle:
    """Regular expressions that a stock tokenizer applies."""

    token: str  # matches each token of a text
    rewrites: tuple[tuple[str, str], ...] = ()  # in a command: of capitals, and of a final mark
    spacing: tuple[tuple[str, str], ...] = ()  # replacements in an output's tokens, once joined
    is_lowered: bool = False  # all of a command is read in small letters

    @cached_property
    def normalizer(self) -> normalizers.Normalizer:
        rewrites = (normalizers.Replace(Regex(where), text) for where, text in self.rewrites)
        spaces = normalizers.Replace(Regex(r"\s+"), " ")
        steps = [*[normalizers.Lowercase()] * self.is_lowered, *rewrites]
        return normalizers.Sequence([normalizers.NFC(), spaces, normalizers.Strip(), *steps])

    @cached_property
    def pre_tokenizer(self) -> pre_tokenizers.PreTokenizer:
        return pre_tokenizers.Split(Regex(self.token), "removed", invert=True)

    @cached_property
    def spacers(self) -> list[decoders.Decoder]:
        return [decoders.Replace(Regex(where), text) for where, text in self.spacing]

    @classmethod
    def of(cls, tokenizer: PreTrainedTokenizerBase) -> "TextStyle | None":
        """The style that one of our tokenizers was built with, if any."""
        decoder = tokenizer.backend_tokenizer.decoder
        if not isinstance(decoder, decoders.Sequence):
            return None
        parts = json.loads(tokenizer.backend_tokenizer.to_str())
        if SPACE not in str(parts["decoder"]):
            return None
        splitter = parts["pre_tokenizer"].get("pretokenizers", [parts["pre_tokenizer"]])[0]
        own = parts["normalizer"]["normalizers"][3:]
        is_lowered = {"type": "Lowercase"} in own
        rewrites, spacing = (
            tuple((step["pattern"]["Regex"], step["content"]) for step in steps)
            for steps in (own[is_lowered:], parts["decoder"]["decoders"][-3:])
        )
        return cls(splitter["pattern"]["Regex"], rewrites, spacing, is_lowered)

    def fitted_to(self, train: Sequence[Example], names: Iterable[str] = ()) -> "TextStyle":
        """Keep these pairs' final marks, and lower-case their first words, but none of `names`."""
        used = set(map(final_mark, {row.source[-1][-1] for row in train}))
        rewrites = [(where, text) for where, text in self.rewrites if where not in used]
        if not self.is_lowered:
            pairs = [
                (tuple(self.source(e.source)), tuple(self.split(_written(e.target)))) for e in train
            ]
            rewrites += capital_rules(pairs, names)
        return replace(self, rewrites=tuple(dict.fromkeys(rewrites)))

    def split(self, text: str) -> list[str]:
        return [token for token, _ in self.pre_tokenizer.pre_tokenize_str(text)]

    def source(self, words: Sequence[str]) -> Words:
        if isinstance(words, Words):
            return words
        written = _written([getattr(words, "written", "") or " ".join(words)])
        return Words(self.split(self.normalizer.normalize_str(written)), written)

    def target(self, tokens: Sequence[str]) -> Words:
        """Tokens whose text means what the target does, with any that set a space right."""
        if isinstance(tokens, Words):
            return tokens
        split = self.split(written := _written(tokens))
        ruled = self.spacers[0].decode([" ".join(split)])
        return Words(with_exceptions(split, written, ruled), getattr(tokens, "written", written))

    def apply(self, examples: Iterable[Example]) -> list[Example]:
        """A row that has streams keeps the tokens with which they are aligned."""
        return [
            row
            if row.aux
            else replace(row, source=self.source(row.source), target=self.target(row.target))
            for row in with_progress(examples, "Splitting")
        ]


def as_written(splits: Splits) -> tuple[Splits, TextStyle | None]:
    """All splits in the tokens that the training pairs call for, unless they are in tokens."""
    train = splits["train"]
    if any(row.aux or row.grid is not None for row in train) or not (style := _learn(train)):
        return splits, None
    split = style.apply(train)
    if all(new.pair == old.pair for new, old in zip(split, train, strict=True)):
        return splits, None
    held_out = {name: style.apply(rows) for name, rows in splits.items() if name != "train"}
    return splits | held_out | {"train": [row.checked() for row in split]}, style


def split_like(tokenizer: PreTrainedTokenizerBase, examples: list[Example]) -> list[Example]:
    """Rows as a model's tokenizer splits them."""
    style = TextStyle.of(tokenizer)
    return style.apply(examples) if style else examples


def _learn(train: Sequence[Example]) -> TextStyle | None:
    sample = [row.pair for row in train[:: len(train) // SAMPLE + 1]]
    words = set(chain.from_iterable(chain.from_iterable(sample)))
    is_plain = all(re.fullmatch(r"[A-Za-z_]+\d*|\d+", word) for word in words)
    if is_plain and not any(source[0].istitle() for source, _ in sample):
        return None
    counts = [_count_closers(side) for side in zip(*sample, strict=True)]
    is_written = [ALONE_PER_ATTACHED * attached > alone for attached, alone in counts]
    is_tokenized = not any(is_written) and any(alone for _, alone in counts)
    if is_tokenized or any(" " in word for word in words):
        return None

    sample = [(tuple(_written(a).split()), tuple(_written(b).split())) for a, b in sample]
    style = TextStyle(token_pattern(sample))
    if not all(is_written):
        symbols = (_symbols(style, sample, side) for side in (0, 1) if not is_written[side])
        style = TextStyle(token_pattern(sample, chain(*symbols)))
    targets = [(style.split(text := " ".join(target)), text) for _, target in sample]
    spacing = spacing_rules([(tokens, spaces_between(tokens, text)) for tokens, text in targets])
    split = [(tuple(style.split(" ".join(a))), tuple(style.split(" ".join(b)))) for a, b in sample]
    style = replace(style, spacing=tuple(spacing), is_lowered=copies_in_small_letters(split))
    marks = final_mark_rules(row.source for row in train)
    return replace(style, rewrites=tuple(marks)).fitted_to(train)


def _count_closers(texts: Sequence[Sequence[str]]) -> tuple[int, int]:
    """How many words have a closing mark attached, and how many such marks stand alone."""
    words = Counter(chain.from_iterable(texts))
    alone = sum(words[mark] for mark in f"{CLOSERS}.")
    marked = re.compile(rf".[{re.escape(CLOSERS)}]$|.[)\]}}。，]")
    attached = sum(count for word, count in words.items() if marked.search(word))
    return attached + sum(len(text[-1]) > 1 and text[-1][-1] == "." for text in texts), alone


def _symbols(style: TextStyle, pairs: Sequence[Pair], side: int) -> set[str]:
    """Words such as `<RED>`, of a side that is no running text: the other never has a part."""
    parts = {word: style.split(word) for pair in pairs for word in pair[side]}
    symbols = {word for word in parts if len(parts[word]) > 1 and word.isascii()}
    for pair in pairs:
        if own := symbols.intersection(pair[side]):
            other = set(style.split(" ".join(pair[1 - side])))
            named = {part for part in other if any(map(str.isalnum, part))}
            symbols -= {word for word in own if named.intersection(parts[word])}
    return symbols


def _written(words: Sequence[str]) -> str:
    return unicodedata.normalize("NFC", " ".join(words)).encode(errors="replace").decode()
