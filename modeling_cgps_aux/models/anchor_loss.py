"""The probability of a tree, with the word of each of its nodes summed out.

Nobody labels the words. A step depends on only two of them, the parent's and the sibling's, so the
inside algorithm sums over all of them exactly, in a few matrix products for each step.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .anchor_grammar import ROOT, Grammar, Item
from .anchor_inputs import Phrase
from .anchor_network import AnchorNetwork, Words
from .anchor_search import LISTED_SHARE, TINY, Context
from .anchor_values import Request

UNSPOKEN_SHARE = 0.05  # of a known value's probability counts, where a span gives that value too
USED_WEIGHT = 0.3  # of the two heads that guide the search, whose labels are the model's own guess


class Case(NamedTuple):
    request: Request
    phrases: Sequence[Phrase]
    tree: Item


@dataclass
class _Parent:
    """A node with children: the context of each step, and last of the step that stops."""

    row: int
    contexts: list[Context] = field(default_factory=list)
    children: list["_Parent | Item"] = field(default_factory=list)
    label: int = ROOT
    height: int = 1
    index: int = 0  # of its inside probabilities, in the order in which they are found


class _Step(NamedTuple):
    parent: _Parent
    place: int

    @property
    def child(self) -> "_Parent | Item | None":
        children = self.parent.children
        return children[self.place] if self.place < len(children) else None

    def label(self, grammar: Grammar) -> int:
        if isinstance(child := self.child, Item):
            return grammar.label_ids[child.label]
        return child.label if child else ROOT


def _parents(
    item: Item, context: Context, row: int, grammar: Grammar, found: list[_Parent]
) -> _Parent:
    parent = _Parent(row, [context], label=context.parent)
    for child in item.children:
        label = grammar.label_ids[child.label]
        if child.value is None:
            own = _parents(child, context.below(label), row, grammar, found)
            parent.height = max(parent.height, own.height + 1)
        parent.children.append(own if child.value is None else child)
        parent.contexts.append(context := context.after(child, grammar))
    found.append(parent)
    return parent


def tree_loss(network: AnchorNetwork, words: Words, cases: Sequence[Case]) -> dict[str, Tensor]:
    """Sums over the batch: of each tree's surprise, and of two heads that learn where it stands."""
    grammar, device = network.grammar, words.vectors.device
    parents: list[_Parent] = []
    roots = [
        _parents(case.tree, Context(), row, grammar, parents) for row, case in enumerate(cases)
    ]
    # Steps are taken together if their nodes are as high, and their children at the same place.
    parents.sort(key=lambda parent: (parent.height, -len(parent.children)))
    steps = [_Step(parent, place) for parent in parents for place in range(len(parent.contexts))]
    steps.sort(key=lambda step: (step.parent.height, step.place))

    def ids(values: Sequence) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=device)

    rows = ids([step.parent.row for step in steps])
    contexts = ids([step.parent.contexts[step.place] for step in steps])
    labels = ids([step.label(grammar) for step in steps])
    allowed = torch.from_numpy(grammar.allowed_children).to(device)[contexts[:, 0]]
    scores = network.steps(words, rows, contexts, allowed)
    chosen = scores.labels.take_along_dim(labels[:, None, None], -1).double().exp()  # (C, N, 1)

    # What the child of each step emits, by its first word j and its last e: (C, N, N).
    filled = {
        index: (cases[step.parent.row], step.child)
        for index, step in enumerate(steps)
        if isinstance(step.child, Item)
    }
    slots = ids(list(filled))
    emitted = torch.diag_embed(torch.ones_like(chosen[..., 0]))
    if filled:
        own = rows[slots], contexts[slots], labels[slots]
        emitted[slots] = _values(network, words, *own, list(filled.values()))
    emitted = emitted * chosen

    log_probability = _inside(scores.from_parent, scores.from_sibling, emitted, steps, roots)
    terms = {"tree": -log_probability.float()}
    if not log_probability.requires_grad:
        return terms
    # The gradient of a log-probability by a factor, times the factor, is that factor's posterior.
    (gradient,) = torch.autograd.grad(log_probability, emitted, retain_graph=True)
    posterior = (gradient * emitted.detach()).float()
    return terms | _word_losses(network, words, posterior, rows, labels, slots)


def _word_losses(
    network: AnchorNetwork,
    words: Words,
    posterior: Tensor,
    rows: Tensor,
    labels: Tensor,
    slots: Tensor,
) -> dict[str, Tensor]:
    """Two heads learn from the posterior whether each word is used, and in which slot's value."""
    starts, ends = posterior.sum(2), posterior.sum(1)  # (C, N)
    covered = starts.cumsum(1) - ends.cumsum(1) + ends
    used = torch.zeros_like(words.mask, dtype=covered.dtype).index_add(0, rows, covered)
    logits = network.used(words.vectors)[..., 0].float()
    errors = F.binary_cross_entropy_with_logits(logits, used.clamp(0, 1), reduction="none")

    tags = used.new_zeros(len(used), len(network.grammar.labels), used.shape[1], 2)
    own = torch.stack([starts, covered - starts], -1)[slots]
    tags = tags.index_put((rows[slots], labels[slots]), own, accumulate=True)
    tags = tags.transpose(1, 2).flatten(2).clamp(min=0)  # (B, N, 2 x labels)
    tags[..., 0] = (1 - tags.sum(-1)).clamp(min=0)
    surprise = -(tags * network.tags(words.vectors).float().log_softmax(-1)).sum(-1)
    losses = {"used": errors, "tags": surprise}
    return {name: USED_WEIGHT * (loss * words.mask).sum() for name, loss in losses.items()}


def _values(
    network: AnchorNetwork,
    words: Words,
    rows: Tensor,
    contexts: Tensor,
    labels: Tensor,
    slots: Sequence[tuple[Case, Item]],
) -> Tensor:
    """(S, N, N): the probability of each slot's value, by the first and last word that give it."""
    grammar, size = network.grammar, words.mask.shape[1]
    allowed = torch.from_numpy(grammar.allowed_values).to(rows.device)[labels]
    choices, ends, ways = network.values(words, rows, contexts, labels, allowed)
    spans, known, shares = [], [], []
    listed = torch.zeros(len(slots), size, size, dtype=torch.double)
    unlisted = torch.ones(len(slots), size, 1, dtype=torch.double)
    for slot, ((request, phrases, _), item) in enumerate(slots):
        label, value = grammar.label_ids[item.label], item.value or ""
        own = grammar.spans_of(request, value, label)
        spans += [(slot, first + 1, last + 1, way) for first, last, way in own]
        is_spoken = bool(own)
        for phrase in (phrase for phrase in phrases if phrase.label == label):
            unlisted[slot, phrase.first + 1] = 1 - LISTED_SHARE
            listed[slot, phrase.first + 1, phrase.last + 1] = LISTED_SHARE * (phrase.value == value)
            is_spoken |= phrase.value == value
        known.append(grammar.value_ids.get(value, 0))
        shares.append((UNSPOKEN_SHARE if is_spoken else 1.0) * (value in grammar.value_ids))
    every = torch.arange(len(slots))
    emitted = torch.diag_embed(
        choices[every, :, known].double().exp() * listed.new_tensor(shares)[:, None].to(rows.device)
    )
    if spans:
        owner, first, last, way = torch.tensor(spans, device=rows.device).unbind(1)
        read = choices[owner, first, -1] + ends[owner, first, last] + ways[owner, last, way]
        emitted = emitted.index_put((owner, first, last), read.double().exp(), accumulate=True)
    return emitted * unlisted.to(rows.device) + listed.to(rows.device)


def _inside(
    from_parent: Tensor,
    from_sibling: Tensor,
    emitted: Tensor,
    steps: Sequence[_Step],
    roots: Sequence[_Parent],
) -> Tensor:
    """The summed log-probability of the trees.

    `paths[p, i, k]` is the probability of node p's children so far, if p is at word i and the last
    of them ends at word k. It is rescaled at each step, and the scales are added up as logarithms.
    """
    by_parent, by_sibling = from_parent.double().softmax(-1), from_sibling.double().softmax(-1)
    totals = (by_parent @ by_sibling.mT).clamp(min=TINY)  # (C, i, k)
    groups = [list(own) for _, own in groupby(steps, lambda step: (step.parent.height, step.place))]
    parts = (
        t.split([len(group) for group in groups]) for t in (by_parent, by_sibling, totals, emitted)
    )
    start = torch.eye(emitted.shape[1], dtype=emitted.dtype, device=emitted.device)
    inside, scales = start.new_ones(1, len(start)), []  # row 0 is for slots, which have no children
    for group, by_parent, by_sibling, totals, emitted in zip(groups, *parts, strict=True):
        if not group[0].place:
            paths = start
        reached = (paths / totals) @ by_sibling * by_parent  # (nodes, i, j)
        going = [step.child for step in group if step.child is not None]
        below = inside[[child.index if isinstance(child, _Parent) else 0 for child in going]]
        paths = reached[: len(going), :, :-1] @ (emitted[: len(going)] * below[..., None])
        scale = paths.detach().amax((1, 2), keepdim=True).clamp(min=TINY)
        paths = paths / scale
        scales.append(scale.flatten())
        for index, step in enumerate(group[len(going) :], len(inside)):
            step.parent.index = index
        inside = torch.cat([inside, reached[len(going) :, :, -1]])
    whole = inside[[root.index for root in roots], 0]  # a root stands at the whole request
    return torch.cat([*scales, whole.clamp(min=TINY)]).log().sum()
