"""Programs as trees: one parser and one printer for every notation that targets are written in.

    JSON          {"tool": "call", "who": ["Lena", "Omar"]}
    calls         call(name=Lena Novak); send("hi", to=[1, 2])
    s-expression  (ORDER (NUMBER 2) (TOPPING green peppers))
    TOP           [IN:GET_WEATHER [SL:LOCATION New York ] ]

Any other text is a row of tokens. Exports carry this file, so it needs only the standard library.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

JSON, CALLS, S_EXPRESSION, TOP, TOKENS = "JSON", "calls", "s-expression", "TOP", "tokens"

# The kinds of node. One that has children is known by the marks that it is written with.
CALL, LIST, OBJECT = BRACKETED = "()", "[]", "{}"
NAMED = "=", ":"  # the label is the name, and the one child is its value
SERIES = ";", ",", " "  # parts with no bracket round them, from the loosest to the tightest
STRING, NUMBER, BARE = LEAVES = "string", "number", "bare"  # only JSON tells a number from a word

MAX_DEPTH = 100  # a deeper text is a row of tokens, so that no walk of a tree overflows the stack

# An apostrophe within a word opens no quote, unless it follows a string's prefix, as in r'a'.
_QUOTED = r""""(?:\\.|[^"\\])*"|\b[rbfuRBFUNE]{1,2}'(?:\\.|[^'\\])*'|(?<!\w)'(?:\\.|[^'\\])*'"""
_TOKEN = re.compile(rf"(?:{_QUOTED}|\S)+", re.DOTALL)
_BARE = re.compile(rf"(?:{_QUOTED}|[^()\[\]{{}},;])*", re.DOTALL)
_DOUBLE_QUOTED = r'"(?:\\.|[^"\\])*"'
# Tokenized data sets its quotes apart, and then leaves an apostrophe as it is: ' King's Close '.
_PADDED = r"' (?:\\.|(?<=\w)'(?=\w)|[^'\\])*(?<= )'(?!')"
_STRING = re.compile(rf"{_DOUBLE_QUOTED}|{_PADDED}|'(?:\\.|''|[^'\\])*'", re.DOTALL)
_NAME = re.compile(r"\w[\w.\-\s]*?(?=\s*(?:=(?![=>])|:[\s\"'(\[{]))")
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\[\\\"/bfnrt]|\\'|''")
_SPACE = re.compile(r"\s*")
_OPENED_BY = {pair[0]: pair for pair in BRACKETED}


@dataclass(frozen=True)
class Node:
    """`label` is a function's name, an argument's name, or a leaf's text with no quotes."""

    kind: str
    label: str = ""
    children: tuple["Node", ...] = ()
    word: int = field(default=-1, compare=False)  # of the request, where a model says which

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, in the order in which they are written."""
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def depth(self) -> int:
        """How deep its brackets nest."""
        return (self.kind in BRACKETED) + max((child.depth for child in self.children), default=0)

    def key(self, unordered: bool = False) -> tuple:
        """Equal for trees that match: an object's keys have no order, and 2.50 is 2.5."""
        children = [child.key(unordered) for child in self.children]
        label = Decimal(self.label) if self.kind == NUMBER else self.label
        is_set = unordered or self.kind == OBJECT
        return self.kind, label, tuple(sorted(children) if is_set else children)


class Program(NamedTuple):
    notation: str
    tree: Node

    def key(self, unordered: bool = False) -> tuple:
        """Equal for programs that match. A row of tokens always keeps its order."""
        return self.notation, self.tree.key(unordered and self.notation != TOKENS)


def split_tokens(text: str) -> list[str]:
    """Split at white space, but never within quotes."""
    return _TOKEN.findall(text)


@lru_cache(maxsize=2**14)
def parse(text: str, as_tokens: bool = False) -> Program:
    """Read a text in the notation that it is written in, or else as a row of tokens."""
    text = text.strip()
    if as_tokens:
        return Program(TOKENS, Node(" ", "", tuple(Node(BARE, t) for t in split_tokens(text))))
    if text.startswith(("{", "[")):
        with suppress(ValueError, ArithmeticError, RecursionError):
            return Program(JSON, _read_json(text))
    if not re.match(r'[\[{][\[{\s]*"', text):  # broken JSON must not pass for another notation
        with suppress(ValueError):
            return _Reader(text).program()
    return parse(text, as_tokens=True)


def matches(output: str, target: str, unordered: bool = False) -> bool:
    return output == target or parse(output).key(unordered) == parse(target).key(unordered)


def is_bare(text: str, notation: str, is_named: bool = False) -> bool:
    """Whether a value would be read back whole with no quotes round it."""
    holders = {S_EXPRESSION: "(f {})", TOP: "[IN:F {}]", CALLS: "f(a={})" if is_named else "f({})"}
    if notation not in holders or not text:
        return True
    program = parse(holders[notation].format(text))
    return program.notation == notation and Node(BARE, text) in program.tree.walk()


def _read_json(text: str) -> Node:
    def number(spelled: str) -> Node:
        if not Decimal(spelled).is_finite():
            raise ValueError(f"JSON has no {spelled}.")
        return Node(NUMBER, spelled)

    def node(value: Any, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise ValueError("Too deep.")
        if isinstance(value, tuple):  # pairs, so that a repeated key is not lost
            pairs = (Node(":", name, (node(item, depth + 1),)) for name, item in value)
            return Node(OBJECT, "", tuple(pairs))
        if isinstance(value, list):
            return Node(LIST, "", tuple(node(item, depth + 1) for item in value))
        if isinstance(value, str):
            return Node(STRING, value)
        return value if isinstance(value, Node) else Node(BARE, json.dumps(value))

    numbers: dict[str, Any] = dict.fromkeys(("parse_int", "parse_float", "parse_constant"), number)
    return node(json.loads(text, object_pairs_hook=tuple, **numbers), 0)


class _Reader:
    """Recursive descent over calls, s-expressions and TOP. `habits` notes how it was written."""

    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0
        self.habits: list[tuple[str, str]] = []

    def program(self) -> Program:
        if self.text.startswith("("):
            program = Program(S_EXPRESSION, self._series(" ", lambda: self._form(CALL, 0)))
        elif re.match(r"\[\s*[A-Za-z]+:\w+[\s\]]", self.text):
            program = Program(TOP, self._series(" ", lambda: self._form(LIST, 0)))
        else:
            program = Program(CALLS, self._series(";", self._statement))
        if self.at < len(self.text):
            self._fail()
        return program

    def _fail(self) -> NoReturn:
        raise ValueError(f"Not a program, at character {self.at}.")

    def _take(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self.text, self.at)
        self.at = found.end() if found else self.at
        return found[0] if found else ""

    def _next(self) -> str:
        """The next character that is no space."""
        if not (character := self.text[self.at : self.at + 1]).isspace():
            return character
        found = _SPACE.match(self.text, self.at)
        return self.text[found.end() : found.end() + 1] if found else ""

    def _separator(self, mark: str) -> bool:
        """Pass a mark, if it is next. A space separates only what has no other mark to do so."""
        if self._next() in ",;)]}" if mark == " " else self._next() != mark:
            return False
        spelled = self._take(re.compile(r"\s*" if mark == " " else rf"\s*{mark}\s*"))
        self.habits.append((mark, spelled if mark in "; " else re.sub(r"\s+", " ", spelled)))
        return True

    def _series(self, mark: str, part: Callable[[], Node]) -> Node:
        parts = [part()]
        while self._separator(mark):
            is_last = mark == ";" and self.at == len(self.text)
            parts.append(Node(BARE) if is_last else part())
        return Node(mark, "", tuple(parts)) if len(parts) > 1 else parts[0]

    def _open(self, brackets: str, depth: int) -> None:
        if self._next() != brackets[0] or depth > MAX_DEPTH:
            self._fail()
        self._take(_SPACE)
        self.at += 1
        if self._next() != brackets[1]:
            self.habits.append((brackets[0], " " * (self._take(_SPACE) == " ")))

    def _close(self, brackets: str) -> None:
        if self._next() != brackets[1]:
            self._fail()
        self.habits.append((brackets[1], " " * (self._take(_SPACE) == " ")))
        self.at += 1

    def _string(self) -> str:
        spelled = self._take(_STRING) or self._fail()
        quote, inside = spelled[0], spelled[1:-1]
        self.habits.append(("quote", quote))

        def unescape(found: re.Match[str]) -> str:
            if found[0] == "''" and quote == '"':
                return found[0]
            if found[0] in ("''", "\\'"):
                self.habits.append(("apostrophe", found[0]))
                return "'"
            return json.loads(f'"{found[0]}"')

        return _ESCAPE.sub(unescape, inside)

    def _form(self, brackets: str, depth: int) -> Node:
        """`(head ...)`. A run of bare words is one leaf, as it is most often one name."""
        word = re.compile(rf"[^\s{re.escape(brackets)}]+")
        string = re.compile(rf"{_DOUBLE_QUOTED}(?![^\s{re.escape(brackets)}])", re.DOTALL)
        self._open(brackets, depth)
        label = "" if string.match(self.text, self.at) else self._take(word)
        children: list[Node] = []
        while self._next() not in (brackets[1], ""):
            self._take(_SPACE)
            if self._next() == brackets[0]:
                children.append(self._form(brackets, depth + 1))
            elif string.match(self.text, self.at):
                children.append(Node(STRING, self._string()))
            else:
                start = self.at
                while self._next() not in (*brackets, "") and not string.match(self.text, self.at):
                    self._take(word)
                    end = self.at
                    self._take(_SPACE)
                self.at = end
                children.append(Node(BARE, " ".join(split_tokens(self.text[start:end]))))
        self._close(brackets)
        return Node(brackets, label, tuple(children))

    def _statement(self) -> Node:
        return self._series(",", lambda: self._series(" ", lambda: self._call(0)))

    def _call(self, depth: int) -> Node:
        """`name(...)`, `[...]` or `{...}`. The name may be several words, as in `* cat ( ... )`."""
        before = self._take(_BARE)
        label = " ".join(split_tokens(before))
        brackets = _OPENED_BY.get(self._next())
        if not brackets or re.search(r"""[="']|\W$""", label):  # as in `x = f(1)` and `echo $(ls)`
            self._fail()
        if label:
            self.habits.append(("label", " " * before.endswith(" ")))
        self._open(brackets, depth)
        children = [] if self._next() == brackets[1] else [self._argument(depth + 1)]
        while self._separator(","):
            children.append(self._argument(depth + 1))
        self._close(brackets)
        return Node(brackets, label, tuple(children))

    def _argument(self, depth: int) -> Node:
        start, is_quoted = self.at, self._next() in ('"', "'")
        name = self._string() if is_quoted else " ".join(self._take(_NAME).split())
        if (name or is_quoted) and (mark := self._next()) in NAMED:
            self._separator(mark)
            self.habits.append((f"name{mark}", "quoted" if is_quoted else "bare"))
            return Node(mark, name, (self._value(depth),))
        self.at = start
        return self._value(depth)

    def _value(self, depth: int) -> Node:
        if self._next() in ('"', "'"):
            return Node(STRING, self._string())
        start, words = self.at, self._take(_BARE)
        if self._next() in ("(", "[", "{"):
            self.at = start
            return self._series(" ", lambda: self._call(depth))
        self.at = start + len(words.rstrip())
        return Node(BARE, " ".join(split_tokens(words)) or self._fail())


class Piece(NamedTuple):
    """A mark, a name or a leaf as it is printed, with the node that writes it."""

    text: str
    node: Node
    is_label: bool = False


_USUAL = {",": ", ", ";": "; ", ":": ": ", "=": "=", " ": " ", "quote": '"', "apostrophe": "\\'"}


@dataclass(frozen=True)
class Style:
    """How a set of programs is spaced and quoted. `habits` is plain data, for a config to hold."""

    habits: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Style":
        """The commonest way in which these texts write each mark."""
        seen: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for text in texts:
            with suppress(ValueError):
                (reader := _Reader(text.strip())).program()  # JSON is spaced as calls are
                if "\\u" in text or not text.isascii():
                    reader.habits.append(("characters", "ASCII" if text.isascii() else "any"))
                for habit, way in reader.habits:
                    seen[habit][way] += 1
        return cls({habit: ways.most_common(1)[0][0] for habit, ways in sorted(seen.items())})

    def write(self, program: Program) -> str:
        return "".join(piece.text for piece in self.pieces(program)).strip()

    def pieces(self, program: Program) -> Iterator[Piece]:
        """What `write` joins. The white space goes with the marks."""
        notation, node = program
        is_form = notation in (S_EXPRESSION, TOP)
        if node.kind in LEAVES:
            text = self._quoted(node.label, notation) if node.kind == STRING else node.label
            yield Piece(text, node, True)
            return
        between = self._way(node.kind)
        if node.kind in NAMED:
            is_plain = notation != JSON and re.fullmatch(r"\w( ?[\w.\-])*", node.label)
            is_quoted = not is_plain or self._way(f"name{node.kind}") == "quoted"
            yield Piece(self._quoted(node.label, notation) if is_quoted else node.label, node, True)
            # With no space, `at:5` would be one word.
            is_joined = node.kind == ":" and not is_quoted and not between.endswith(" ")
            yield Piece(f"{between} " if is_joined else between, node)
        elif is_form and node.kind in BRACKETED:
            between = " "
            yield Piece(node.kind[0] + self._way(node.kind[0]), node)
            yield Piece(node.label, node, True)
            yield Piece(" " if node.label and node.children else "", node)
        elif node.kind in BRACKETED:
            between = self._way(",")
            yield Piece(node.label, node, True)
            before = self._way("label") if node.label else ""
            after = self._way(node.kind[0]) if node.children else ""
            yield Piece(before + node.kind[0] + after, node)
        for place, child in enumerate(node.children):
            if place:
                yield Piece(" " if notation == TOKENS else between, node)
            yield from self.pieces(Program(notation, child))
        if node.kind in BRACKETED:
            yield Piece(self._way(node.kind[1]) + node.kind[1], node)

    def _way(self, habit: str) -> str:
        return self.habits.get(habit, _USUAL.get(habit, ""))

    def _quoted(self, text: str, notation: str) -> str:
        double = json.dumps(text, ensure_ascii=self._way("characters") == "ASCII")
        if notation != CALLS or self._way("quote") == '"':
            return double
        single = re.sub(r"\\.", lambda escape: escape[0].replace('\\"', '"'), double[1:-1])
        is_padded = len(text) > 1 and text[0] == text[-1] == " "
        if is_padded and not re.search(r"(?<!\w)'|'(?!\w)", single):
            return f"'{single}'"
        return "'" + single.replace("'", self._way("apostrophe")) + "'"
