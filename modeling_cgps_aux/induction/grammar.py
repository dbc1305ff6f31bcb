"""An anchor model's grammar, from the trees of its training pairs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import combinations
from typing import Any

from ..models.anchor_grammar import Folding, Item, Label, Rule, is_slot, key_of
from ..models.anchor_values import Request, fold
from ..models.programs import (
    CALL,
    CALLS,
    LEAVES,
    LIST,
    NAMED,
    OBJECT,
    SERIES,
    STRING,
    TOKENS,
    Node,
    Program,
    Style,
    parse,
)
from .ways import Filler, induce_slots, number_words

MAIN_SHARE = 0.9  # of the targets must be in one notation, or all are read as rows of tokens
REQUIRED_SUPPORT = 5  # uses of a function that all have an argument, before it is required
TAG_GAIN = 0.3  # nats an object; chance and a value that merely goes with another stay below it
SHARED_BY = 3  # functions, which all take calls too, must have a leaf for it to be a constant
ARITY_SUPPORT = 20  # lists of one length, before no other length is written


def notation_of(targets: Sequence[str]) -> str:
    notation, count = Counter(parse(target).notation for target in targets).most_common(1)[0]
    return notation if count >= MAIN_SHARE * len(targets) else TOKENS


def induce_grammar(pairs: Sequence[tuple[str, str]], is_declared: bool = False) -> dict[str, Any]:
    """The data of a `Grammar`. Where a schema is to declare the arguments, none becomes a tag."""
    requests, targets = [Request(source) for source, _ in pairs], [target for _, target in pairs]
    notation = notation_of(targets)
    programs = [parse(text, as_tokens=notation == TOKENS) for text in targets]
    folding = _induce_folding(notation, programs, requests)
    if is_declared:
        folding.tags = {key: tag for key, tag in folding.tags.items() if not key}
    trees = [folding.fold(program) for program in programs]

    uses: defaultdict[Label, list[Item]] = defaultdict(list)
    fillers: defaultdict[Label, list[Filler]] = defaultdict(list)
    for request, tree in zip(requests, trees, strict=True):
        for item in tree.walk():
            uses[item.label].append(item)
            if item.value is not None:
                fillers[item.label].append(Filler(request, item.value))
    ids = {label: index for index, label in enumerate(uses)}
    numbers = number_words(requests, targets)
    slots = induce_slots(fillers, numbers, notation)
    values = {v: i for i, v in enumerate(sorted({v for s in slots.values() for v in s.values}))}
    ways = sorted({way for slot in slots.values() for way in slot.ways})

    rules = [_rule(label, own, ids, notation) for label, own in uses.items()]
    for label, slot in slots.items():
        rule = rules[ids[label]]
        rule.ways = [ways.index(way) for way in slot.ways]
        rule.values = [values[value] for value in slot.values]
        rule.seen, rule.new_share, rule.pattern = slot.seen, slot.new_share, slot.pattern
    for label, order in _orders(folding, programs, trees).items():
        rules[ids[label]].order = order
    _add_kin(rules, list(uses))
    lone = [p.tree for p, tree in zip(programs, trees, strict=True) if len(tree.children) == 1]
    return {
        "folding": asdict(folding),
        "style": Style.of(targets).habits,
        "labels": [[list(layer) for layer in label] for label in uses],
        "rules": [rule.to_data() for rule in rules],
        "values": list(values),
        "ways": [list(way) for way in ways],
        "numbers": numbers,
        "wraps_one": 2 * sum(t.kind == folding.series and not t.label for t in lone) > len(lone),
    }


def _named(node: Node, key: str = "") -> Iterator[tuple[str, Node]]:
    """Each node, with the name of the nearest argument that holds it."""
    key = node.label if node.kind in NAMED else key
    yield key, node
    for child in node.children:
        yield from _named(child, key)


def _induce_folding(notation: str, programs: list[Program], requests: list[Request]) -> Folding:
    objects: defaultdict[str, list[tuple[Node, str]]] = defaultdict(list)
    calls: defaultdict[str, list[tuple[Node, ...]]] = defaultdict(list)
    for program, request in zip(programs, requests, strict=True):
        for key, node in _named(program.tree):
            if node.kind == OBJECT:
                objects[key].append((node, fold(request.text)))
            elif node.kind not in (*LEAVES, *NAMED, OBJECT) and (node.label or key):
                calls[node.label or key].append(node.children)

    leaves = {
        name: [child.label for children in uses for child in children if child.kind in LEAVES]
        for name, uses in calls.items()
    }
    nesting = {
        name
        for name, uses in calls.items()
        if any(child.kind not in (*LEAVES, *NAMED) for children in uses for child in children)
    }
    parents = defaultdict(set)
    for name in nesting:
        for leaf in leaves[name]:
            parents[leaf].add(name)
    # In size(m0) and size(capital(m0)), a constant stands where a call may, under many functions.
    open_parents = [
        name
        for name, own in leaves.items()
        if 3 * sum(len(parents[leaf]) >= SHARED_BY for leaf in own) > len(own)
    ]
    closed = {
        name: uses for name, uses in calls.items() if leaves[name] and name not in open_parents
    }
    sizes = {name: {len(children) for children in uses} for name, uses in closed.items()}
    is_positional = notation == CALLS
    functions = {
        node.label for p in programs for node in p.tree.walk() if node.kind in (CALL, LIST)
    }
    series = Counter(p.tree.kind for p in programs if not p.tree.label)
    return Folding(
        notation,
        tags={key: tag for key, own in objects.items() if (tag := _tag(own))},
        holders=[name for name in closed if name in functions and max(sizes[name]) == 1],
        by_place=[
            name
            for name in closed
            if is_positional and name in functions and name not in nesting and max(sizes[name]) > 1
        ],
        open_parents=open_parents,
        series=max(
            (kind for kind in series if kind in (*SERIES, LIST)),
            key=series.__getitem__,
            default=None,
        ),
    )


def _tag(objects: Sequence[tuple[Node, str]]) -> str | None:
    """The key whose value best foretells an object's other keys, as a tool's name does."""
    strings = [
        {
            pair.label: pair.children[0].label
            for pair in node.children
            if pair.children[0].kind == STRING
        }
        for node, _ in objects
    ]
    shapes = [{key for key, _ in _named(node)} for node, _ in objects]
    totals = Counter(key for shape in shapes for key in shape)

    def gain(tag: str) -> float:
        """In log-likelihood of each object's keys, given the other objects with its tag."""
        sizes = Counter(own[tag] for own in strings)
        both = Counter(
            (own[tag], key) for own, shape in zip(strings, shapes, strict=True) for key in shape
        )
        found = 0.0
        for (value, key), count in both.items():
            prior = totals[key] / len(objects)
            found += count * math.log((count - 1 + prior) / sizes[value] / prior)
        return found / len(objects)

    def is_closed(tag: str) -> bool:
        counts = Counter(own[tag] for own in strings)
        return 4 * sum(count == 1 for count in counts.values()) < len(objects)

    def is_unspoken(tag: str) -> bool:
        spoken = sum(
            fold(own[tag]) in text for own, (_, text) in zip(strings, objects, strict=True)
        )
        return 2 * spoken < len(objects)

    keys = [key for key in strings[0] if all(key in own for own in strings) and is_closed(key)]
    best = max(keys, key=gain, default=None)
    if best and gain(best) > TAG_GAIN:
        return best
    return next((key for key in keys if is_unspoken(key)), None)


def _rule(label: Label, uses: Sequence[Item], ids: dict[Label, int], notation: str) -> Rule:
    if is_slot(label):
        return Rule()
    sizes = {len(item.children) for item in uses}
    keys = Counter(key for item in uses for key in {key_of(c.label) for c in item.children} if key)
    rule = Rule(sorted({ids[child.label] for item in uses for child in item.children}))
    rule.least = min(*sizes, 1)
    is_call = notation == CALLS and label[-1].kind == CALL
    has_arity = is_call or label[-1].kind in ("", *NAMED) or len(uses) >= ARITY_SUPPORT
    if len(sizes) == 1 and has_arity and not keys:
        rule.least = rule.most = min(sizes)
    if len(uses) >= REQUIRED_SUPPORT:
        rule.required = [key for key, count in keys.items() if count == len(uses)]
    rows = [
        Counter(child.label for child in item.children if not key_of(child.label)) for item in uses
    ]
    for child, count in Counter(child for row in rows for child in row).items():
        if count >= REQUIRED_SUPPORT and all(row[child] <= 1 for row in rows):
            rule.once.append(ids[child])
        if count == len(uses) >= ARITY_SUPPORT:
            rule.usual.append(ids[child])
    return rule


def _orders(folding: Folding, programs: list[Program], trees: list[Item]) -> dict[Label, list[str]]:
    """The order of each label's named arguments, where it is free or always the same."""
    rows: defaultdict[Label, list[list]] = defaultdict(list)
    for item in (item for tree in trees for item in tree.walk()):
        rows[item.label].append([key_of(child.label) for child in item.children])
    # A tag's place among its object's keys is lost in folding, so it is counted here.
    before_tag: Counter[tuple[str, str]] = Counter()
    for key, node in (pair for program in programs for pair in _named(program.tree)):
        if node.kind == OBJECT and key in folding.tags:
            before_tag.update(combinations([child.label for child in node.children], 2))

    orders = {}
    for label, own in rows.items():
        keys = list(dict.fromkeys(key for row in own for key in row))
        extra = [name for layer in label if layer.tag for name in (layer.tag_key,)]
        extra += [layer.name for layer in label[1:] if layer.kind in NAMED]
        if None in keys or not keys + extra:
            continue
        before = Counter(pair for row in own for pair in combinations(row, 2))
        if label[-1].kind != OBJECT and any(before[b, a] for a, b in before):
            continue
        before += Counter({pair: n for pair, n in before_tag.items() if set(pair) & set(extra)})
        left, order = list(dict.fromkeys(extra + keys)), []
        while left:
            order.append(min(left, key=lambda b: sum(before[a, b] > before[b, a] for a in left)))
            left.remove(order[-1])
        orders[label] = order
    return orders


def _add_kin(rules: list[Rule], labels: list[Label]) -> None:
    """Labels that have stood in one place may stand in each other's. A named argument may not."""
    groups: list[set[int]] = []
    for rule in rules[1:]:
        group = {child for child in rule.children if key_of(labels[child]) is None}
        group = group.union(*(other for other in groups if other & group))
        groups = [other for other in groups if not other & group] + [group]
    for rule in rules[1:]:
        kin = {label for group in groups if group.intersection(rule.children) for label in group}
        rule.kin = sorted(kin.difference(rule.children))
