"""The two searches, held to a list of all trees."""

import numpy as np
import pytest

from modeling_cgps_aux.models.tree_search import Scores, best_in_any_order, best_in_order

ROWS, READINGS, HOLES = 12, 2, 3


def random_scores(words, seed):
    rng, nodes = np.random.default_rng(seed), (ROWS, words, READINGS)
    counts, sides = rng.choice([0, 0, 0, 1, 1, 2, 3], nodes), np.full((*nodes, 2, HOLES), -1)
    for node in np.ndindex(nodes):
        holes = rng.permutation(counts[node])
        for side, own in enumerate(np.split(holes, [rng.integers(len(holes) + 1)])):
            sides[node][side, : len(own)] = own
    links = rng.normal(size=(*nodes, HOLES, words, READINGS))
    has_hole = np.arange(HOLES) < counts[..., None]
    return Scores(rng.normal(1, 1, nodes), has_hole, sides, links, rng.normal(size=nodes))


def all_trees(scores, row):
    """Each as its root, and the child in each hole."""

    def grow(waiting, children, used):
        if not waiting:
            yield children
            return
        for child in places:
            if child[0] not in used:
                more = waiting[1:] + holes_of(child)
                yield from grow(more, children | {waiting[0]: child}, used | {child[0]})

    def holes_of(place):
        return [(place, hole) for hole in range(scores.has_hole[row][place].sum())]

    places = list(np.ndindex(scores.gains[row].shape))
    return [(root, tree) for root in places for tree in grow(holes_of(root), {}, {root[0]})]


def score(scores, row, root, children):
    links = sum(scores.links[row][parent][hole][c] for (parent, hole), c in children.items())
    gains = sum(scores.gains[row][place] for place in (root, *children.values()))
    return scores.roots[row][root] + links + gains


def is_in_order(scores, row, root, children):
    """Read from left to right, the tree gives its words as the command has them."""

    def words(place):
        left, right = (
            [words(children[place, hole]) for hole in side if hole >= 0]
            for side in scores.sides[row][place]
        )
        return [word for phrase in (*left[::-1], [place[0]], *right) for word in phrase]

    return words(root) == sorted(words(root))


@pytest.mark.parametrize("words", [1, 2, 3, 4, 5])
def test_the_exact_search_finds_the_best_tree_in_order(words):
    scores = random_scores(words, seed=words)
    for row, found in enumerate(best_in_order(scores)):
        trees = [tree for tree in all_trees(scores, row) if is_in_order(scores, row, *tree)]
        best = max(trees, key=lambda tree: score(scores, row, *tree), default=None)
        assert (found and (found.root, found.children)) == best
        assert not found or found.score == pytest.approx(score(scores, row, *best), abs=1e-4)


def test_a_wide_beam_gives_every_tree_with_the_best_first():
    scores = random_scores(3, seed=0)
    for row in range(ROWS):
        trees = sorted(all_trees(scores, row), key=lambda tree: -score(scores, row, *tree))
        found = best_in_any_order(scores, row, width=1000)
        assert [(one.root, one.children) for one in found] == trees
        assert [one.score for one in found] == pytest.approx(
            [score(scores, row, *t) for t in trees]
        )
