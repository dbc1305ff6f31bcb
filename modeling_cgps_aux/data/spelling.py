"""Text as people write it: where to split it into words, and how to space the output.

The patterns are for the `tokenizers` library, so that a stock tokenizer can hold them.
"""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, pairwise

from tokenizers import Regex, decoders, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerBase

from ..models.prediction import Writer
from ..models.programs import JSON, LEAVES, TOKENS, Style, parse
from .examples import Example, Pair, Splits, Words, with_progress

SAMPLE = 5000  # pairs that show how the text is written
MIN_PARSED = 0.9  # the share of targets that must parse, for outputs to be printed as programs
MIN_LOWERED = 3  # different names, to show that the targets copy in small letters
CLOSERS = ")]},;?!。，？！،؟।"  # people write these against a word, and tokenized data does not
ALONE_PER_ATTACHED = 4  # tokenized data has more; French sets only some marks apart
SENTENCE_ENDS = (".", "!", "?")
APOSTROPHES = "'’"

# Thai, Lao, Burmese, Khmer, kana, Han and Hangul write words or endings with no space between.
UNSPACED = (
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003ffff]"
)
LETTER = rf"[\w\u200c\u200d&&[^{UNSPACED}]]"  # or digit; Persian writes joiners within words
APOSTROPHE = f"[{APOSTROPHES}]"
INNER_MARK = rf"[-+./:@&\\]|{APOSTROPHE}(?!\p{{Ll}})|(?<=\d),(?=\d{{3}}(?!\d))"
SIGNS = r"""(?<![\w)\]}"'.,])(?:[-./~*]{1,3}|[A-Z]:\\)"""  # of .5, -3, --all, ./run.sh and C:\dir
TOKEN = "|".join(
    [
        rf"[A-Za-z]+://(?:[-./:?=&%#+~@]*{LETTER})+/?",  # a web address
        rf"(?<!\w)(?:\p{{L}}{APOSTROPHE}(?=\p{{Ll}}{{3}})|\p{{Ll}}{APOSTROPHE}(?=\p{{Lu}}))",  # l'
        rf"(?<=\w){APOSTROPHE}\p{{Ll}}+(?![\w{APOSTROPHES}])",  # 's
        r"\d+(?:[.:]\d+)?(?=-?\p{Ll}+(?![\w@]|[-./]\w))",  # the number of 5min and 5-minute
        rf"(?:{SIGNS})?{LETTER}(?:(?:{INNER_MARK})?{LETTER})*(?:/(?!\S))?",  # a word
        r"""[<>!=]=|<>|>>|[-=]>|&&|\|\||::|--|\.\.\.|\\["']""",
        r"(?=\S)\X",  # any other character, with its accents
    ]
)
SENTENCE_START, WORD_START = r"(?<=\A|[.!?] |[¿¡])", rf"(?<![-\w{APOSTROPHES}])"
WORD_END = rf"(?:(?<={APOSTROPHE})|(?![\w(]|[-{APOSTROPHES}]\p{{Lu}}))"
ESCAPED_APOSTROPHE = r"(?<=\w)(?:'\\''|''|\\')(?=\w)"  # as the shell, SQL and Python write it
FIRST_SPACE = r"\A "

# A space between two tokens goes as in prose, until the targets show otherwise. Each level then
# mends errors of those before it, by a closer look at the tokens on the left and on the right.
PROSE = r"(?:(?=[,.;!?)\]}](?!\S))|(?<=[(\[{] ))"
LEVELS = [
    ("kind", "kind"),
    ("script", "script"),
    ("kind", "token"),
    ("token", "kind"),
    ("token", "token"),
]

Rules = tuple[tuple[str, str], ...]  # each a pattern, and what replaces it


@dataclass(frozen=True)
class TextStyle:
    """How a model reads requests and writes outputs. Its tokenizer holds all of it."""

    token: str = TOKEN  # matches each token of a text
    rewrites: Rules = ()  # in a request: of capitals, apostrophes and a final mark
    spacing: Rules = ()  # in an output's tokens, once they are joined by spaces
    is_lowered: bool = False  # all of a request is read in small letters
    writer: Writer | None = None
    constants: Collection[str] = field(default=(), compare=False)  # tokens that hold no copy

    @classmethod
    def of(cls, tokenizer: PreTrainedTokenizerBase) -> "TextStyle | None":
        """The style that one of our tokenizers was built with, if any."""
        if not isinstance(tokenizer.backend_tokenizer.decoder, decoders.Sequence):
            return None
        parts = json.loads(tokenizer.backend_tokenizer.to_str())
        spacing = tuple(r for r in _rules(parts["decoder"]["decoders"]) if r[0] != FIRST_SPACE)
        if not spacing:
            return None
        splitter = parts["pre_tokenizer"].get("pretokenizers", [parts["pre_tokenizer"]])[0]
        own, writer = parts["normalizer"]["normalizers"][3:], tokenizer.init_kwargs.get("writer")
        return cls(
            token=splitter["pattern"]["Regex"],
            rewrites=_rules(own),
            spacing=spacing,
            is_lowered={"type": "Lowercase"} in own,
            writer=Writer(**writer) if writer else None,
            constants={piece.removeprefix("▁") for piece in parts["model"]["vocab"]},
        )

    @cached_property
    def normalizer(self) -> normalizers.Normalizer:
        steps = [normalizers.NFC(), normalizers.Replace(Regex(r"\s+"), " "), normalizers.Strip()]
        if self.is_lowered:
            steps.append(normalizers.Lowercase())
        steps += [normalizers.Replace(Regex(where), text) for where, text in self.rewrites]
        return normalizers.Sequence(steps)

    @cached_property
    def pre_tokenizer(self) -> pre_tokenizers.PreTokenizer:
        return pre_tokenizers.Split(Regex(self.token), "removed", invert=True)

    def fitted_to(self, train: Sequence[Example], names: Iterable[str] = ()) -> "TextStyle":
        """Add what these pairs show. A word among `names` keeps its capital."""
        used = {final_mark(row.source[-1][-1]) for row in train}
        rewrites = [(where, text) for where, text in self.rewrites if where not in used]
        if not self.is_lowered:  # a target with no capital says nothing of names
            targets = (() if text.islower() else self.split(text) for text in map(_plain, train))
            pairs = list(zip(map(tuple, map(self.source, train)), map(tuple, targets), strict=True))
            rewrites += _opening_capital_rules(pairs, set(names))
        style = replace(self, rewrites=tuple(dict.fromkeys(rewrites)))

        constants, sample = set(self.constants), _sample(train)
        constants |= _labels(row.target_text for row in sample)
        for row in sample:
            words = set(style.source(row))
            constants |= {t for t in self.split(_plain(row)) if _around_copies(t, words) == [t]}
        texts = [(row.source_text, row.target_text) for row in sample]
        writer = self.writer and self.writer.fitted_to(texts, self.pre_tokenizer)
        return replace(style, writer=writer, constants=constants)

    def split(self, text: str) -> list[str]:
        return [token for token, _ in self.pre_tokenizer.pre_tokenize_str(_composed(text))]

    def source(self, row: Example) -> Words:
        if isinstance(row.source, Words):
            return row.source
        read = self.normalizer.normalize_str(_composed(row.source_text))
        return Words(self.split(read), row.source_text)

    def apply(self, examples: Iterable[Example]) -> list[Example]:
        """A row that has streams keeps the tokens with which they are aligned."""
        return [row if row.aux else self._row(row) for row in with_progress(examples, "Splitting")]

    def _row(self, row: Example) -> Example:
        """A target is split as a request is, and also around its words, as in `./NAME.sh`."""
        row = replace(row, source=self.source(row))
        if isinstance(row.target, Words):
            return row
        words, tokens = set(row.source), []
        for token in self.split(_plain(row)):
            tokens += [token] if token in self.constants else _around_copies(token, words)
        return replace(row, target=Words(tokens, row.target_text))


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
    sample = _sample(train)
    pairs = [row.pair for row in sample]
    words = set(chain.from_iterable(chain.from_iterable(pairs)))
    is_plain = all(re.fullmatch(r"[A-Za-z_]+\d*|\d+", word) for word in words)
    if is_plain and not any(source[0].istitle() for source, _ in pairs):
        return None
    counts = [_count_closers(side) for side in zip(*pairs, strict=True)]
    is_written = [ALONE_PER_ATTACHED * attached > alone for attached, alone in counts]
    is_tokenized = not any(is_written) and any(alone for _, alone in counts)
    if is_tokenized or any(" " in word for word in words):
        return None

    symbols = {word for side in (0, 1) if not is_written[side] for word in _symbols(pairs, side)}
    style = TextStyle(rf"(?<!\S){any_of(symbols)}(?!\S)|{TOKEN}", constants=symbols)
    is_lowered = _copies_in_small_letters([row.pair for row in style.apply(sample)])
    requests = "".join(row.source_text for row in sample)
    usual, rare = sorted(APOSTROPHES, key=lambda mark: -requests.count(mark))
    rewrites = ((rare, usual), *_final_mark_rules(row.source for row in train))
    writer = _writer_of([row.target_text for row in sample], is_lowered)
    style = replace(style, rewrites=rewrites, is_lowered=is_lowered, writer=writer).fitted_to(train)
    targets = [(row.target, _composed(_plain(row))) for row in style.apply(sample)]
    return replace(style, spacing=_spacing_rules(targets, writer.apostrophe))


def _sample(train: Sequence[Example]) -> Sequence[Example]:
    return train[:: len(train) // SAMPLE + 1]


def _rules(steps: list[dict]) -> Rules:
    replacing = (step for step in steps if "Regex" in step.get("pattern", ()))
    return tuple((step["pattern"]["Regex"], step["content"]) for step in replacing)


def any_of(words: Iterable[str]) -> str:
    ordered = sorted(set(words), key=lambda word: (-len(word), word))
    return f"(?:{'|'.join(map(re.escape, ordered)) or '(?!)'})"


def _composed(text: str) -> str:
    """In one Unicode form, and with no lone surrogate, which the library refuses."""
    return unicodedata.normalize("NFC", text).encode(errors="replace").decode()


def _plain(row: Example) -> str:
    """A target with none of the escapes that would hide a word of its request."""
    text = re.sub(ESCAPED_APOSTROPHE, "'", row.target_text)
    if "\\u" in text and (program := parse(text)).notation == JSON:
        return Style(Style.of([text]).habits | {"characters": "any"}).write(program)
    return text


def _labels(targets: Iterable[str]) -> set[str]:
    """The names of functions and arguments."""
    nodes = (node for target in targets for node in parse(target).tree.walk())
    return {node.label for node in nodes if node.kind not in LEAVES}


def _around_copies(token: str, words: Collection[str]) -> list[str]:
    held = [word for word in words if word in token and word[0].isalnum()]
    if not held or token in words:
        return [token]
    return list(filter(None, re.split(rf"(?<!\w)({any_of(held)})(?!\w)", token)))


def _count_closers(texts: Sequence[Sequence[str]]) -> tuple[int, int]:
    """How many words have a closing mark attached, and how many such marks stand alone."""
    words = Counter(chain.from_iterable(texts))
    alone = sum(words[mark] for mark in f"{CLOSERS}.")
    marked = re.compile(rf".[{re.escape(CLOSERS)}]$|.[)\]}}。，]")
    attached = sum(count for word, count in words.items() if marked.search(word))
    return attached + sum(len(text[-1]) > 1 and text[-1][-1] == "." for text in texts), alone


def _symbols(pairs: Sequence[Pair], side: int) -> set[str]:
    """Words such as `<RED>`, of a side that is no running text: the other never has a part."""
    split = TextStyle().split
    parts = {word: split(word) for pair in pairs for word in pair[side] if word.isascii()}
    symbols = {word for word in parts if len(parts[word]) > 1 and not {*"\"'"} & {*word}}
    labels = _labels(" ".join(pair[side]) for pair in pairs)
    for pair in pairs:
        if own := symbols.intersection(pair[side]):
            named = {part for part in split(" ".join(pair[1 - side])) if re.search(r"\w", part)}
            for word in own:
                for part in set(parts[word]) - labels:
                    if named.intersection(_around_copies(part, named)):
                        symbols.discard(word)
    return symbols


def _copies_in_small_letters(pairs: Sequence[Pair]) -> bool:
    """Whether the targets write names in small letters, as in `Call Bo` -> `call(bo)`."""
    lowered, kept = set(), set()
    for source, target in pairs:
        for before, word in pairwise(source):
            if word != word.lower() and word in target:
                kept.add(word)
            elif word != word.lower() and word.lower() in target and before not in SENTENCE_ENDS:
                lowered.add(word)
    return len(lowered) >= MIN_LOWERED and not kept


def final_mark(mark: str) -> str:
    """Matches that mark where it ends a request."""
    return rf"(?<=[^\s.!?]) ?{re.escape(mark)}+\z"


def _final_mark_rules(requests: Iterable[Sequence[str]]) -> list[tuple[str, str]]:
    """Drop the final marks that no request has. If all have one, supply a missing one."""
    ends = Counter(words[-1][-1] for words in requests)
    rules = [(final_mark(mark), "") for mark in SENTENCE_ENDS if mark not in ends]
    if ends.keys() <= set(SENTENCE_ENDS):
        rules.append((r"(?<=[^.!?])\z", ends.most_common(1)[0][0]))
    return rules


def capital_rules(
    words: Collection[str], names: Collection[str], anywhere: bool = False
) -> list[tuple[str, str]]:
    """Rules that take the capital off these words where they open a sentence, but off no name.

    If none of the words has a capital, they lose it `anywhere`.
    """
    anywhere = anywhere or all(word == word.lower() for word in words)
    start = WORD_START if anywhere else SENTENCE_START
    rests = defaultdict(list)
    for word in words:
        capital, small, rest = word[0].upper(), word[0].lower(), word[1:]
        is_plain = rest == rest.lower() and len(capital) == len(small) and capital != small
        if is_plain and capital + rest not in names:
            rests[capital, small].append(rest)
    return [
        (f"{start}{capital}(?={any_of(own)}{WORD_END})", small)
        for (capital, small), own in sorted(rests.items())
    ]


def _opening_capital_rules(pairs: Sequence[Pair], names: set[str]) -> list[tuple[str, str]]:
    """A name has its capital within a sentence too, or keeps it in the target."""
    uses, within, copied = Counter[str](), Counter[str](), Counter[str]()
    for source, target in pairs:
        uses.update(source)
        within.update(b for a, b in pairwise(source) if a not in (*SENTENCE_ENDS, "¿", "¡"))
        copied.update(word for word in source if word in target and word.lower() not in target)
    # With `Call Bo` -> `Call(Bo)`, that is no name if `call` gives the token too.
    given = {
        t for source, target in pairs for t in target if t != t.lower() and t.lower() in source
    }
    capitalised = {word for word in uses if word != word.lower()}
    names = names | {word for word in capitalised if within[word] > within[word.lower()]}
    names |= {word for word in capitalised - given if 2 * copied[word] > uses[word]}
    return capital_rules([*uses, *names], names)


def _writer_of(targets: Sequence[str], is_lowered: bool) -> Writer:
    parsed = [text for text in targets if parse(text).notation != TOKENS]
    is_parsed = len(parsed) >= MIN_PARSED * len(targets)
    # How an apostrophe is written within single quotes. It may be left as it is.
    single_quoted = re.sub(r'"[^"]*"', "", "\n".join(text for text in targets if "'" in text))
    ways = Counter(re.findall(rf"'\w[^'\n]*({ESCAPED_APOSTROPHE}|(?<=\w)'(?=\w))", single_quoted))
    apostrophe = max(ways, key=ways.__getitem__, default="\\'" if is_parsed else "''")
    habits = Style.of(parsed).habits | {"apostrophe": apostrophe} if is_parsed else None
    return Writer(habits, apostrophe, is_lowered)


def _spacing_rules(targets: Sequence[tuple[Sequence[str], str]], apostrophe: str) -> Rules:
    """What turns each target's tokens, with a space between each two, back into its text."""
    gaps: dict[str, Counter[tuple[str, str, bool]]] = defaultdict(Counter)
    for tokens, text in targets:
        end, to_come = 0, Counter(tokens)
        for left, right in pairwise(tokens):
            end, to_come[left] = text.index(left, end) + len(left), to_come[left] - 1
            quote = next((q for q in "\"'" if q in (left, right) and to_come[q] % 2), "")
            gaps[quote][left, right, text[end].isspace()] += 1
    closed = [rf"(?={APOSTROPHE}\p{{Ll}})", rf"(?<=\w{APOSTROPHE} )"]  # 's and l'
    for quote in "\"'":  # it stands against its text, unless the targets set it apart
        if 2 * sum(n for (_, _, spaced), n in gaps[quote].items() if spaced) > gaps[quote].total():
            gaps[""] += gaps[quote]
        else:
            alone = rf"(?<!\S){quote}(?!\S)"
            closed.append(rf"(?:(?<={quote} )(?<!\S{quote} )|(?={alone})){_within(alone)}")
    inner_apostrophe = r"(?<=\w)'(?=\w)" + _within(r"(?:(?<!\w)'|'(?!\w))")
    return (f" (?:{'|'.join(closed)}|{_closed_gaps(gaps[''])})", ""), (inner_apostrophe, apostrophe)


def _within(quote: str) -> str:
    """Matches where an odd number of quotes is still to come."""
    other = f"(?:(?!{quote}).)*+"
    return rf"(?={other}{quote}(?:{other}{quote}{other}{quote})*+{other}\z)"


def _closed_gaps(seen: Counter[tuple[str, str, bool]]) -> str:
    """Matches after each space that is to go. `seen` counts two tokens, and if they were spaced."""
    pattern, given = PROSE, dict[tuple[str, str], bool]()
    for on_left, on_right in LEVELS:
        tests = {(a, b): _before(a, on_left) + _after(b, on_right) for a, b, _ in seen}
        gains = Counter[tuple[str, bool]]()
        for (left, right, wanted), count in seen.items():
            was_right = given.get((left, right)) == wanted
            for is_spaced in (False, True):
                gains[tests[left, right], is_spaced] += count * ((is_spaced == wanted) - was_right)
        rules = dict(rule for rule, _ in reversed((+gains).most_common()))
        given |= {gap: rules[test] for gap, test in tests.items() if test in rules}
        closed, spaced = (
            "|".join(sorted(test for test in rules if rules[test] == is_spaced)) or "(?!)"
            for is_spaced in (False, True)
        )
        pattern = f"(?>{closed}|(?!{spaced}){pattern})"
    return pattern


def _before(token: str, detail: str) -> str:
    """A test for the token before a space. A mark is a kind of its own."""
    if detail == "token" or not _is_letter(token[-1]):
        return rf"(?<={re.escape(token)} )(?<!\S{re.escape(token)} )"
    script = f"(?<={UNSPACED} )" if re.match(UNSPACED, token) else f"(?<!{UNSPACED} )"
    return rf"(?<=\w ){script if detail == 'script' else ''}"


def _after(token: str, detail: str) -> str:
    if detail == "token" or not any(map(_is_letter, token)):
        return rf"(?={re.escape(token)}(?!\S))"
    script = f"(?={UNSPACED})" if re.match(UNSPACED, token) else f"(?!{UNSPACED})"
    return rf"(?=\S*\w){script if detail == 'script' else ''}"


def _is_letter(character: str) -> bool:
    """As the library's `\\w` has it. Python's leaves out the vowel signs of Indian scripts."""
    return character == "_" or unicodedata.category(character)[0] in "LMN"
