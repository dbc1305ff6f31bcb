"""Finding the best tree: exactly where words keep their order, and else by a beam.

A *node* is a word with one of its K readings. Each word is used once or not at all.
"""

from typing import NamedTuple

import numpy as np

NEVER = -1e9


class Scores(NamedTuple):
    """For B commands of N words. A tree scores the sum over its nodes, its links and its root."""

    gains: np.ndarray  # (B, N, K): of a reading over writing nothing
    has_slot: np.ndarray  # (B, N, K, S)
    links: np.ndarray  # (B, N, K, S, N, K): of a parent's slot being filled by a child
    roots: np.ndarray  # (B, N, K)


Place = tuple[int, int]  # a node: its word, and its reading


class Found(NamedTuple):
    score: float
    root: Place
    children: dict[tuple[Place, int], Place]  # by parent and slot


def best_in_order(scores: Scores) -> list[Found | None]:
    """Eisner's algorithm, with a count of each head's filled slots: time N³K²S, memory N²K²S.

    The first half of the slots lie to the left, the nearest first. The left is the right of the
    mirrored command, so both are computed as one batch, at `side` 0 and 1.
    """
    batch, size, readings, slots = scores.has_slot.shape
    half = slots // 2
    gained = scores.links + scores.gains[:, None, None, None]
    links = np.stack([gained[:, ::-1, :, :half, ::-1], gained[:, :, :, half:]])
    counts = np.stack([scores.has_slot[:, ::-1, :, :half], scores.has_slot[..., half:]]).sum(-1)
    # By head and width: its side, so far filled; with a link to the word at that width; and whole.
    filled = np.full((2, batch, size, size, readings, half + 1), NEVER, np.float32)
    filled[..., 0] = 0  # skipped words cost nothing more
    linked = np.full((2, batch, size, size, readings, half, readings), NEVER, np.float32)
    whole = np.full((2, batch, size, size, readings), NEVER, np.float32)
    whole[:, :, :, 0] = np.where(counts == 0, 0, NEVER)
    by_end = whole.copy()  # the same, by its last word
    facing = whole[::-1, :, ::-1]  # the other side of each word

    for width in range(1, size):
        heads = np.arange(size - width)
        own = filled[:, :, : size - width, :width, :, :half, None]
        other = facing[:, :, width:, width - 1 :: -1, None, None]
        link = np.moveaxis(links[:, :, heads, :, :, heads + width], 0, 2)
        linked[:, :, : size - width, width] = (own + other).max(3) + link
        rest = by_end[:, :, width:, width - 1 :: -1, None, None]
        done = (linked[:, :, : size - width, 1 : width + 1] + rest).max(3).max(-1)
        filled[:, :, : size - width, width, :, 1:] = done
        last = np.take_along_axis(
            filled[:, :, : size - width, width], counts[:, :, : size - width, :, None], -1
        )
        whole[:, :, : size - width, width] = by_end[:, :, width:, width] = last[..., 0]

    def follow(row: int, side: int, head: int, reading: int, width: int, children: dict) -> None:
        for slot in reversed(range(counts[side, row, head, reading])):
            options = linked[side, row, head, 1 : width + 1, reading, slot]
            best = (options + by_end[side, row, head + width, width - 1 :: -1]).argmax()
            gap, own = divmod(int(best), readings)
            child = head + gap + 1
            before = filled[side, row, head, : gap + 1, reading, slot]
            kept = int((before + facing[side, row, child, gap::-1, own]).argmax())
            parent, word = (head, child) if side else (size - 1 - head, size - 1 - child)
            children[(parent, reading), side * half + slot] = (word, own)
            follow(row, side, child, own, width - gap - 1, children)
            follow(row, 1 - side, size - 1 - child, own, gap - kept, children)
            width = kept

    totals = scores.roots + scores.gains + by_end[1, :, -1, ::-1] + by_end[0, :, -1]
    trees: list[Found | None] = []
    for row, total in enumerate(totals):
        word, reading = divmod(int(total.argmax()), readings)
        trees.append(found := Found(float(total.max()), (word, reading), {}))
        if found.score < NEVER / 2:
            trees[-1] = None
            continue
        follow(row, 1, word, reading, size - 1 - word, found.children)
        follow(row, 0, size - 1 - word, reading, word, found.children)
    return trees


def best_in_any_order(scores: Scores, row: int, width: int) -> list[Found]:
    """The best trees that a beam of `width` finds, filling one hole a step: time N²K·width."""
    size, readings, slots = scores.has_slot.shape[1:]
    gains = scores.gains[row].ravel()
    words = np.arange(size * readings) // readings
    # One row for each slot of each node, and a last for the root.
    links = (
        np.vstack([scores.links[row].reshape(-1, len(gains)), scores.roots[row].ravel()]) + gains
    )
    has_slot = scores.has_slot[row].reshape(-1, slots)
    holes = [tuple(node * slots + np.flatnonzero(has)) for node, has in enumerate(has_slot)]
    # What a word may still gain, so that the beam does not fill up with trees that take it early.
    promise = scores.gains[row].max(1).clip(min=0)[words]

    totals, claimed, used = np.zeros(1), np.zeros(1), np.zeros((1, size), bool)
    paths: list[tuple[tuple[int, ...], tuple[tuple[int, int], ...]]] = [((-1,), ())]
    finished: list[tuple[float, tuple[tuple[int, int], ...]]] = []
    while paths:
        grown = totals[:, None] + links[[waiting[0] for waiting, _ in paths]]
        grown[used[:, words]] = NEVER
        ranked = (claimed[:, None] + promise - grown).ravel().argsort()[: 2 * width]
        kept: list[tuple[int, int]] = []
        following = []
        for beam, node in zip(*map(np.ndarray.tolist, np.divmod(ranked, len(gains))), strict=True):
            if grown[beam, node] < NEVER / 2 or len(kept) == width:
                break
            (hole, *waiting), chosen = paths[beam]
            path = (*holes[node], *waiting), (*chosen, (hole, node))
            if not path[0]:
                finished.append((float(grown[beam, node]), path[1]))
            elif len(path[0]) + len(path[1]) <= size:
                kept.append((beam, node))
                following.append(path)
        beams, nodes = np.array(kept, int).reshape(-1, 2).T
        totals, claimed, used = grown[beams, nodes], claimed[beams] + promise[nodes], used[beams]
        used[np.arange(len(nodes)), words[nodes]] = True
        paths = following

    def place(node: int) -> Place:
        return divmod(int(node), readings)

    return [
        Found(
            score, place(root), {(place(h // slots), int(h % slots)): place(n) for h, n in chosen}
        )
        for score, ((_, root), *chosen) in sorted(finished, reverse=True)[:width]
    ]
