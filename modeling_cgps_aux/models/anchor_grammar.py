"""The trees that an anchor model can write: its labels, and which may stand under which.

A notation spends several nodes on one decision. `room=kitchen` is a name and a leaf, and
`{"name": "call", "arguments": {...}}` is five nodes. Folding makes each such piece one *label*, so
that the model sees the same tree whether a program is written as JSON or as a call.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .anchor_values import CLOCK, NUMBER, NUMERAL, SPELLINGS, Request, Way, fold
from .programs import (
    BARE,
    BRACKETED,
    JSON,
    LEAVES,
    NAMED,
    OBJECT,
    STRING,
    TOKENS,
    Node,
    Program,
    Style,
    is_bare,
    parse,
)
from .validation import InputError, unknown

ROOT = 0  # the label above a program's top-level parts
ANY_PROGRAM = ""  # in a lexicon, the symbol that every program has
PATTERNS = {"number": NUMERAL, "clock": CLOCK}
MAX_CONVERTED_WORDS = 6  # of a number or a time: "two hundred and twenty one"


class Layer(NamedTuple):
    """One node of a label. An object may hold its *tag*: the pair that says what kind it is."""

    kind: str
    name: str = ""
    tag_key: str = ""
    tag: str = ""


Label = tuple[Layer, ...]  # outermost first; one that ends in a leaf is a *slot*, and has a value


class Item(NamedTuple):
    """A node of a folded tree. In an answer it stands at `word`, and a span goes on to `last`."""

    label: Label
    value: str | None = None
    children: tuple["Item", ...] = ()
    word: int = -1
    last: int | None = None

    def walk(self) -> Iterator["Item"]:
        yield self
        for child in self.children:
            yield from child.walk()


def is_slot(label: Label) -> bool:
    return label[-1].kind in LEAVES


def key_of(label: Label) -> str | None:
    """The name of a named argument."""
    return label[0].name if label[0].kind in NAMED else None


def name_of(label: Label) -> str:
    """What a user would call it: its function, its tag or its argument's name."""
    return next((layer.tag or layer.name for layer in label if layer.tag or layer.name), "")


@dataclass
class Folding:
    """How a notation's trees are folded.

    Attributes:
        tags: The key that is an object's tag, by the name of the argument that holds the object.
        holders: The functions that hold one value or none, as `(TOPPING HAM)` does.
        by_place: The functions whose values differ by their place, as in `move(10, "north")`.
        open_parents: Those whose leaves stand where other functions do, and so are one slot.
        series: The kind of node that joins several top-level parts.
    """

    notation: str
    tags: dict[str, str] = field(default_factory=dict)
    holders: list[str] = field(default_factory=list)
    by_place: list[str] = field(default_factory=list)
    open_parents: list[str] = field(default_factory=list)
    series: str | None = None

    def fold(self, program: Program) -> Item:
        tree = program.tree
        is_series = tree.kind == self.series and not tree.label
        parts = tree.children if is_series else (tree,)
        return Item((Layer(""),), None, tuple(self._fold(part, "", "") for part in parts))

    def _fold(self, node: Node, owner: str, key: str) -> Item:
        """`owner` names a leaf's slot, and `key` is the nearest argument's name."""
        if node.kind in LEAVES:
            return Item((Layer(node.kind, owner),), node.label)
        layer, children = Layer(node.kind, node.label), list(node.children)
        key = node.label if node.kind in NAMED else key
        for child in children if node.kind == OBJECT else ():
            if child.label == self.tags.get(key) and child.children[0].kind == STRING:
                layer = layer._replace(tag_key=child.label, tag=child.children[0].label)
                children.remove(child)
                break
        name = node.label or key
        if len(children) == 1:
            only = self._fold(children[0], "", key)
            first, last = only.label[0], only.label[-1]
            is_container = not (is_slot(only.label) or last.name or last.tag)
            if (
                (
                    node.kind in NAMED
                    and len(only.label) == 1
                    and (first.kind in LEAVES or is_container)
                )
                or (name in self.holders and first.kind in LEAVES)
                or (layer.tag and first.kind in NAMED and last.kind == OBJECT and is_container)
            ):
                return only._replace(label=(layer, *only.label))
            if first.kind not in LEAVES:
                return Item((layer,), None, (only,))
        owner = "" if name in self.open_parents else name
        items = (
            self._fold(child, f"{owner} {place + 1}" if name in self.by_place else owner, key)
            for place, child in enumerate(children)
        )
        return Item((layer,), None, tuple(items))


@dataclass
class Rule:
    """What may stand under a label.

    Attributes:
        children: The labels seen or declared there. `kin` has those that stand where they do.
        least, most: How many children it takes.
        required: The arguments that it must have. No named argument is written twice.
        once, usual: The other children that it never had twice, and that it never lacked.
        order: Its arguments' names, as they are printed. With it, they are read in any order.
        values: A slot's values that need no span. `ways` are the ids of the ways that it reads one.
        seen, new_share: Its training values in small letters, and the chance of any other.
        pattern: A key of `PATTERNS`, which all of its values must fit.
        limits: By a child's id, a schema's `enum`, `type`, `minimum` and `maximum` for its value.
    """

    children: list[int] = field(default_factory=list)
    kin: list[int] = field(default_factory=list)
    least: int = 0
    most: int | None = None
    required: list[str] = field(default_factory=list)
    once: list[int] = field(default_factory=list)
    usual: list[int] = field(default_factory=list)
    order: list[str] = field(default_factory=list)
    values: list[int] = field(default_factory=list)
    ways: list[int] = field(default_factory=list)
    seen: list[str] = field(default_factory=list)
    new_share: float = 1.0
    pattern: str | None = None
    limits: dict[str, dict[str, Any]] = field(default_factory=dict)

    def to_data(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value != vars(Rule())[name]}


class Span(NamedTuple):
    first: int
    last: int
    way: int


class Grammar:
    """All that is induced from the training pairs, from the plain data that a config holds."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        self.folding = Folding(**data["folding"])
        self.style = Style(data["style"])
        self.labels = [tuple(Layer(*layer) for layer in label) for label in data["labels"]]
        self.rules = [Rule(**rule) for rule in data["rules"]]
        self.values: list[str] = data["values"]
        self.ways = [Way(*way) for way in data["ways"]]
        self.numbers: dict[str, int] = data["numbers"]
        self.wraps_one: bool = data["wraps_one"]  # whether a lone top-level part is in a series too
        # How often each symbol comes with each word (`said`), and how often any request has it.
        self.lexicon: dict[str, Any] = data.get("lexicon", {"said": {}, "usual": {}})
        self.label_ids = {label: index for index, label in enumerate(self.labels)}
        self.value_ids = {value: index for index, value in enumerate(self.values)}

    def to_data(self) -> dict[str, Any]:
        return {
            "folding": asdict(self.folding),
            "style": self.style.habits,
            "labels": [[list(layer) for layer in label] for label in self.labels],
            "rules": [rule.to_data() for rule in self.rules],
            "values": self.values,
            "ways": [list(way) for way in self.ways],
            "numbers": self.numbers,
            "wraps_one": self.wraps_one,
        }

    @cached_property
    def _number_starts(self) -> set[str]:
        return {phrase.split()[0] for phrase in self.numbers}

    @cached_property
    def allowed_children(self) -> np.ndarray:
        """(labels, labels)"""
        allowed = np.zeros((len(self.rules),) * 2, bool)
        for row, rule in zip(allowed, self.rules, strict=True):
            row[rule.children + rule.kin] = True
        return allowed

    @cached_property
    def allowed_values(self) -> np.ndarray:
        """(labels, values + 1 + ways): a slot's known values, whether it reads spans, and how."""
        span = len(self.values)
        allowed = np.zeros((len(self.rules), span + 1 + len(self.ways)), bool)
        for row, rule in zip(allowed, self.rules, strict=True):
            row[rule.values + [span + 1 + way for way in rule.ways]] = True
            row[span] = bool(rule.ways)
        return allowed

    def symbol(self, item: Item, is_copied: bool) -> str:
        """A node's key in the lexicon. A copied value has its own words, so it is left out."""
        label = self.label_ids[item.label]
        return str(label) if is_copied or item.value is None else f"{label} {item.value}"

    def read(self, text: str) -> Item:
        is_row = self.folding.notation == TOKENS
        return self.folding.fold(parse(text, as_tokens=is_row))

    def write(self, item: Item, as_given: bool = False) -> Program:
        """Named arguments go in their usual order, unless `as_given`."""
        parts = tuple(self._unfold(child, as_given) for child in item.children)
        is_alone = len(parts) == 1 and not self.wraps_one
        tree = parts[0] if is_alone else Node(self.folding.series or " ", "", parts)
        return Program(self.folding.notation, tree)

    def _unfold(self, item: Item, as_given: bool) -> Node:
        order = [] if as_given else self.rules[self.label_ids[item.label]].order
        children = [self._unfold(child, as_given) for child in item.children]
        for layer in reversed(item.label):
            if layer.tag:
                children.append(
                    Node(":", layer.tag_key, (Node(STRING, layer.tag, (), item.word),), item.word)
                )
            if order and layer.kind in BRACKETED:
                children.sort(key=lambda child: order.index(child.label))
            if layer.kind not in LEAVES:
                children = [Node(layer.kind, layer.name, tuple(children), item.word)]
            else:
                value, is_named = item.value or "", key_of(item.label) is not None
                needs_quotes = layer.kind == BARE and not is_bare(
                    value, self.folding.notation, is_named
                )
                children = [Node(STRING if needs_quotes else layer.kind, value, (), item.word)]
        return children[0]

    def value_of(self, text: str, way_id: int, label: int) -> str | None:
        """What a span's text gives in a slot, if the slot can hold that."""
        way, pattern = self.ways[way_id], self.rules[label].pattern
        value = way.read(text, self.numbers)
        if (
            value
            and self.labels[label][-1].kind == BARE
            and way == Way(NUMBER)
            and NUMERAL.fullmatch(text)
        ):
            value = text  # only JSON needs .5 to be 0.5
        return value if value and (not pattern or PATTERNS[pattern].fullmatch(value)) else None

    def spans_of(self, request: Request, value: str, label: int) -> list[Span]:
        """All the spans that give a value."""
        found, folded = [], fold(value)
        longest = len(Request(value.replace("_", " ")))
        for way in self.rules[label].ways:
            is_spelled, lead = self.ways[way].form in SPELLINGS, len(self.ways[way].lead)
            for first, word in enumerate(request.folded):
                if is_spelled and word[lead : lead + 1] not in folded:
                    continue
                if not is_spelled and not self.may_be_number(word):
                    continue
                end = min(first + (longest if is_spelled else MAX_CONVERTED_WORDS), len(request))
                for last in range(first, end):
                    if self.value_of(request.cut(first, last), way, label) == value:
                        found.append(Span(first, last, way))
        return found

    def fits(self, parent: int, slot: int, value: str) -> bool:
        """Whether a value is well formed, and within any schema's limits."""
        kind = self.labels[slot][-1].kind
        if self.folding.notation == JSON and kind != STRING:
            read = parse(f"[{value}]")
            if read.notation != JSON or read.tree.children != (Node(kind, value),):
                return False
        limits = self.rules[parent].limits.get(str(slot), {})
        if limits.get("type") not in ("number", "integer"):
            return "type" in limits or value in limits.get("enum", [value])
        if not NUMERAL.fullmatch(value) or (limits["type"] == "integer" and "." in value):
            return False
        return limits.get("minimum", -math.inf) <= float(value) <= limits.get("maximum", math.inf)

    def fault(self, tree: Item) -> str | None:
        """Why the search could not write a tree, whatever the request."""
        for item in tree.walk():
            rule, name = self.rules[parent := self.label_ids[item.label]], name_of(item.label)
            where = repr(name) if name else "the program"
            for child in item.children:
                label, what = self.label_ids.get(child.label, -1), name_of(child.label)
                is_known = label in rule.children or label in rule.kin
                if not is_known or (
                    child.value is not None and not self.fits(parent, label, child.value)
                ):
                    value = "" if child.value is None else f" as {child.value!r}"
                    return f"{where} cannot hold {what!r}{value}."
            if missing := set(rule.required) - {key_of(child.label) for child in item.children}:
                return f"{where} needs {min(missing)!r}."
            if len(item.children) < rule.least or len(item.children) > (rule.most or math.inf):
                return f"{where} cannot have {len(item.children)} parts."
        return None

    def slots_named(self, name: str) -> list[int]:
        return self._slots_by_name.get(name, [])

    @cached_property
    def _slots_by_name(self) -> dict[str, list[int]]:
        slots: dict[str, list[int]] = {}
        for index, label in enumerate(self.labels):
            if is_slot(label) and name_of(label):
                slots.setdefault(name_of(label), []).append(index)
        return slots

    def check_values(self, rows: Sequence[Sequence[str]]) -> None:
        """Refuse a list of values that names none of the slots, or that a slot cannot hold."""
        if any(len(row) != 3 or not all(isinstance(cell, str) for cell in row) for row in rows):
            raise InputError("Each row of values must be three texts: slot, phrase and value.")
        if rows and not any(self.slots_named(slot) for slot, _, _ in rows):
            raise unknown("slot", rows[0][0], self._slots_by_name)
        for slot, phrase, value in rows:
            if (own := self.slots_named(slot)) and not any(self.fits(ROOT, s, value) for s in own):
                raise InputError(
                    f"The slot {slot!r} cannot hold {value!r}, the value of {phrase!r}."
                )

    def is_seen(self, slot: int, value: str) -> bool:
        return value.lower() in self._seen[slot]

    @cached_property
    def _seen(self) -> list[set[str]]:
        return [set(rule.seen) for rule in self.rules]

    def may_be_number(self, word: str) -> bool:
        return any(map(str.isdecimal, word)) or word.split("-")[0] in self._number_starts
