"""Figures of a model and its run. Importing this needs matplotlib, the `plot` extra."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter
from torch import Tensor

from ..data.examples import Example
from ..evaluation.misses import is_right
from ..models.errors import InputError
from ..models.prediction import Prediction
from .attention import Explanation

MAX_LABELS = 80  # more words than this are drawn without their names


def attention_figure(explanation: Explanation) -> Figure:
    """One panel for each head: the steps run down, and the command's words across."""
    found, words, heads = explanation.prediction, explanation.words, explanation.attention
    if not heads:
        raise InputError(
            "There is no attention to draw: it takes a CGPS model, and at least one action."
        )
    size = (2.2 + len(heads) * (0.5 + 0.22 * len(words)), 1.9 + 0.19 * len(found.tokens))
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(1, len(heads), sharey=True, squeeze=False)[0]
    for axes, (title, weights) in zip(panels, heads.items(), strict=True):
        image = axes.imshow(weights.numpy(), cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.set_title(title, fontsize=10)
        axes.set_xticks(range(len(words)), words, rotation=90, fontsize=9)
        axes.tick_params(length=0)
    steps = zip(found.tokens, *found.aux.values(), strict=True)
    labels = [token + "".join(f"{value:3}" for value in values) for token, *values in steps]
    panels[0].set_yticks(range(len(labels)), labels, family="monospace", fontsize=8)
    panels[0].set_ylabel(", ".join(["action", *found.aux]))
    figure.colorbar(image, ax=panels, label="attention", aspect=30, pad=0.01)
    figure.suptitle(found.source)
    return figure


def embedding_figure(
    words: Sequence[str], vectors: Mapping[str, Tensor], tied: Sequence[Sequence[str]]
) -> Figure:
    """The distance between each two words, by kind of embedding. A projection would hide some."""
    distances = {kind: torch.cdist(table, table) for kind, table in vectors.items()}
    order = _neighbours_together(next(iter(distances.values())))
    labels = [words[index] for index in order] if len(words) <= MAX_LABELS else []
    side = max(4.5, 0.16 * len(labels))
    figure = Figure(figsize=(2 * side + 1.5, side + 0.4), layout="constrained")
    for axes, (kind, table) in zip(figure.subplots(1, 2), distances.items(), strict=True):
        image = axes.imshow(table[order][:, order].numpy(), cmap="Blues_r", vmin=0)
        axes.set_title(f"{kind} embeddings")
        axes.set_xticks(range(len(labels)), labels, rotation=90)
        axes.set_yticks(range(len(labels)), labels)
        axes.tick_params(length=0)
        figure.colorbar(image, ax=axes, label="distance (dark is close)", shrink=0.8)
    if tied:
        classes = "; ".join(", ".join(group) for group in tied)
        note = f"Functional embeddings tied by word class, not learned to be equal: {classes}"
        figure.supxlabel(note, fontsize=10, wrap=True)
    return figure


def _neighbours_together(distances: Tensor) -> list[int]:
    """A tour that goes on from each word to the nearest one not yet visited."""
    order, unvisited = [0], distances.clone()
    while len(order) < len(distances):
        unvisited[:, order[-1]] = math.inf
        order.append(int(unvisited[order[-1]].argmin()))
    return order


def curves_figure(log_history: Sequence[Mapping[str, Any]]) -> Figure:
    entries = [entry for entry in log_history if "loss" in entry]
    if not entries:
        raise InputError("The run logged no loss. Train for longer, or lower --logging_steps.")
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for key in (key for key in entries[0] if key.startswith("loss")):
        style: dict[str, Any] = (
            {"color": "black", "label": "total"}
            if key == "loss"
            else {"label": key.removeprefix("loss_")}
        )
        axes.plot(
            [entry["step"] for entry in entries],
            [entry.get(key, math.nan) for entry in entries],
            marker=".",
            markersize=3,
            **style,
        )
    axes.set(xlabel="step", ylabel="loss", yscale="log", title="Training loss, by term")
    axes.yaxis.set_major_formatter("{x:g}")  # the default writes mathtext, which is off
    axes.yaxis.set_minor_formatter(NullFormatter())
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def length_figure(
    predictions: Sequence[Prediction], examples: Sequence[Example], title: str
) -> Figure:
    hits = defaultdict(list)
    for found, example in zip(predictions, examples, strict=True):
        hits[len(example.target)].append(is_right(found, example))
    figure = Figure(figsize=(8.5, 4.2), layout="constrained")
    axes = figure.subplots()
    bars = axes.bar(list(hits), [100 * fmean(rows) for rows in hits.values()])
    axes.bar_label(
        bars, [str(len(rows)) for rows in hits.values()], fontsize=7, rotation=90, padding=3
    )
    axes.set(
        xlabel="actions in the target (number of rows above each bar)",
        ylabel="exact match, %",
        title=title,
    )
    axes.set(ylim=(0, 112), yticks=range(0, 101, 20))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
