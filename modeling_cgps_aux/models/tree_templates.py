"""Templates, and the trees that they make.

Each word of a tree writes a *core*, such as `give ( agent = X , theme = Y )`, within a *wrapper*,
such as `intersection ( _ , X )`. Both have holes for what other words write.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

OWN = -1  # in a core, the word's own token; in a wrapper, the core
ITSELF = -1  # in a reference, for a hole: the ancestor, and none of its children
HOLE_NAMES = "XYZUVWSTPQ"


class Reference(NamedTuple):
    """Another word's phrase, said again: go `up` so many ancestors, then into one of its holes."""

    up: int
    hole: int


Item = str | int | Reference  # a token, a hole's number or OWN, or a reference


@dataclass(frozen=True)
class Template:
    """`sides` says where each hole's words stand: -1 is the nearest on the left, 2 the second on
    the right, and 0 anywhere. A hole may come several times among the `items`.
    """

    items: tuple[Item, ...]
    sides: tuple[int, ...] = ()

    @property
    def is_copy(self) -> bool:
        """Whether it writes its word's own token, and no other."""
        return OWN in self.items and all(isinstance(item, int) for item in self.items)

    def to_json(self) -> dict[str, list]:
        items = [list(item) if isinstance(item, Reference) else item for item in self.items]
        return {"items": items, "sides": list(self.sides)}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Template":
        items = (Reference(*item) if isinstance(item, list) else item for item in saved["items"])
        return cls(tuple(items), tuple(saved["sides"]))

    def spelled(self, own: str, first_hole: int = 0) -> str:
        def spell(item: Item) -> str:
            if isinstance(item, Reference):
                place = "" if item.hole == ITSELF else f".{HOLE_NAMES[item.hole]}"
                return f"<{'^' * item.up or 'self'}{place}>"
            if isinstance(item, str):
                return item
            return own if item == OWN else HOLE_NAMES[first_hole + item]

        return " ".join(map(spell, self.items))


BARE = Template((OWN,))
MAX_HOLES = len(HOLE_NAMES)  # of a core and its wrapper together


class Node(NamedTuple):
    word: int  # its position in the command
    core: Template
    wrapper: Template = BARE
    children: tuple["Node", ...] = ()  # for the core's holes, then the wrapper's

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def links(self) -> list[tuple[int, int]]:
        return [(node.word, child.word) for node in self.walk() for child in node.children]


class Written(NamedTuple):
    """A token, with its streams: which word wrote it, where in its template, and how deep."""

    token: str
    word: int
    place: int
    depth: int


class DanglingReference(LookupError):
    """A template refers to a place that this tree lacks."""


def write(
    tree: Node, own: Callable[[int], str], limit: int, frame: Sequence[Sequence[str]] = ((), ())
) -> list[Written]:
    """The first `limit` tokens. `own` gives the own token of the word at a position.

    `frame` has the tokens before and after the tree, which count as its root's.
    """
    before, after = ([Written(token, tree.word, 0, 0) for token in side] for side in frame)
    return [*before, *_write(tree, own, limit, ()), *after][:limit]


def _write(
    node: Node, own: Callable[[int], str], limit: int, above: Sequence[Node], again: bool = False
) -> list[Written]:
    line, depth, start = [node, *above], len(above), len(node.core.sides)
    filled = [_write(child, own, limit, line, again) for child in node.children]
    items: list[Item] = []
    for item in node.wrapper.items:
        items += (
            node.core.items if item == OWN else [item + start if isinstance(item, int) else item]
        )
    output: list[Written] = []
    for place, item in enumerate(items):
        if isinstance(item, Reference):
            other = _follow(line, item)
            if again or other in line:  # a phrase cannot hold itself
                tokens = mention(other, own)
            else:
                tokens = [w.token for w in _write(other, own, limit, line[item.up :], again=True)]
        elif isinstance(item, int) and item != OWN:
            output += filled[item]
            continue
        else:
            tokens = [item if isinstance(item, str) else own(node.word)]
        output += [Written(token, node.word, place, depth) for token in tokens]
    return output[:limit]


def mention(node: Node, own: Callable[[int], str]) -> list[str]:
    """A word without its phrase: its token, with its wrapper if that is marks alone."""
    marks = BARE if node.wrapper.sides else node.wrapper
    return [item if isinstance(item, str) else own(node.word) for item in marks.items]


def _follow(line: Sequence[Node], reference: Reference) -> Node:
    try:
        ancestor = line[reference.up]
        return ancestor if reference.hole == ITSELF else ancestor.children[reference.hole]
    except IndexError:
        raise DanglingReference(reference) from None


def order_of(core: Template, wrapper: Template) -> tuple[list[int], list[int]]:
    """The holes on the left and on the right, the nearest first. A wrapper's lie further out."""
    ranked = [(0, abs(side), side) for side in core.sides]
    ranked += [(1, abs(side), side) for side in wrapper.sides]
    holes = sorted(range(len(ranked)), key=ranked.__getitem__)
    return [h for h in holes if ranked[h][2] < 0], [h for h in holes if ranked[h][2] > 0]


def crossings(tree: Node) -> int:
    """How many pairs of links cross when drawn above the words, the root's link among them."""
    links = [(-1, tree.word), *map(sorted, tree.links())]
    return sum(a < c < b < d for a, b in links for c, d in links)
