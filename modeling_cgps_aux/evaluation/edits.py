"""How a wrong output differs from its target."""

import re
from itertools import chain, product, zip_longest

from rapidfuzz.distance import Indel

from ..models import programs
from ..models.programs import Node, Program, Style, parse

NOTHING, ELSEWHERE = "(nothing)", "(elsewhere)"
TOKEN = re.compile(r"\s*(?:\w+|\S)")  # with the space before it

Edit = tuple[list[str], list[str], list[str]]  # tokens in common, then the output's, the target's


def edits(output: str, target: str, unordered: bool = False) -> list[Edit]:
    """The fewest tokens to take out of an output and to put in, for it to be the target.

    Spaces count only where nothing else differs, and order only where it counts in a score.
    """
    found, wanted = parse(output), parse(target)
    if found.notation == wanted.notation != programs.TOKENS:
        tree = _ordered_like(found.tree, wanted.tree, unordered)
        if tree != found.tree:
            output = Style.of([target]).write(Program(found.notation, tree))
    ours, theirs = TOKEN.findall(output), TOKEN.findall(target)
    keys = [[token.lstrip() for token in side] for side in (ours, theirs)]
    if keys[0] == keys[1]:
        keys = ours, theirs = [re.findall(r"\w+|\W", side) for side in (output, target)]
    stretches: list[Edit] = [([], [], [])]
    for tag, a, b, c, d in Indel.opcodes(*keys).as_list():
        if tag == "equal":
            stretches.append((ours[a:b], [], []))
        else:
            stretches[-1][1].extend(ours[a:b])
            stretches[-1][2].extend(theirs[c:d])
    return stretches


def _ordered_like(node: Node, model: Node, unordered: bool) -> Node:
    """With the children that have no order placed as those of `model` that they are most like."""
    children = list(node.children)
    if unordered or node.kind == programs.OBJECT:
        parts = [
            {(n.kind, n.label) for n in child.walk()} for child in (*children, *model.children)
        ]
        pairs = product(range(len(children)), range(len(children), len(parts)))
        places: dict[int, int] = {}
        for own, other in sorted(pairs, key=lambda pair: len(parts[pair[0]] ^ parts[pair[1]])):
            if own not in places and other not in places.values():
                places[own] = other
        order = sorted(range(len(children)), key=lambda own: places.get(own, len(parts)))
        children = [children[own] for own in order]
    for place, twin in enumerate(model.children[: len(children)]):
        children[place] = _ordered_like(children[place], twin, unordered)
    return Node(node.kind, node.label, tuple(children))


def confusions(output: str, target: str, unordered: bool) -> list[str]:
    """Each token of the target that was written as another, as in `call → text`."""
    changes = [
        [[token.strip() or "(space)" for token in side] for side in (wanted, given)]
        for _, given, wanted in edits(output, target, unordered)
    ]
    # Brackets move with every wrong symbol, and would head the list.
    words = [[[t for t in side if re.match(r"\w", t)] for side in change] for change in changes]
    pairs = [
        pair
        for change in (words if any(chain.from_iterable(words)) else changes)
        for pair in zip_longest(*change, fillvalue=NOTHING)
    ]
    # A token that is left out here and added there is one mistake, and not two.
    labels = (
        f"{wanted} → {ELSEWHERE if given == NOTHING and (given, wanted) in pairs else given}"
        for wanted, given in pairs
        if wanted != NOTHING or (given, wanted) not in pairs
    )
    return list(dict.fromkeys(labels))
