"""Figures of a model and its run. Importing this needs matplotlib, the `plot` extra."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator, NullFormatter
from torch import Tensor

from ..data.examples import Example
from ..models.prediction import Prediction
from ..models.tree_templates import HOLE_NAMES, Node
from ..models.validation import InputError
from .scores import is_right
from .views import Explanation, GoalView, Heatmap, TreeView

MAX_LABELS = 80  # more words than this are drawn without their names


def _matrix(
    axes: Axes, title: str, values: Any, rows: Sequence[str], columns: Sequence[str], **style: Any
) -> AxesImage:
    image = axes.imshow(values, aspect="auto", **style)
    axes.set_title(title)
    axes.set_xticks(range(len(columns)), columns, rotation=90)
    axes.set_yticks(range(len(rows)), rows)
    axes.tick_params(length=0, labelsize=9)
    return image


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
    steps = zip(found.tokens, *found.aux.values(), strict=True)
    labels = [token + "".join(f"{value:3}" for value in values) for token, *values in steps]
    for axes, (title, weights) in zip(panels, heads.items(), strict=True):
        image = _matrix(axes, title, weights.numpy(), labels, words, cmap="Blues", vmin=0, vmax=1)
    panels[0].set_yticklabels(labels, family="monospace", fontsize=8)
    panels[0].set_ylabel(", ".join(["action", *found.aux]))
    figure.colorbar(image, ax=panels, label="attention", aspect=30, pad=0.01)
    figure.suptitle(found.source)
    return figure


def tree_figure(view: TreeView) -> Figure:
    """The words in their order. Above each is its template, joined to the hole that it fills."""
    if view.tree is None:
        raise InputError(f"There is no tree to draw. {view.prediction.warning or ''}".strip())
    labels = {node.word: textwrap.fill(view.template(node), 24) for node in view.tree.walk()}
    widths = [
        3 + max(map(len, [word, *labels.get(position, "").splitlines()]))
        for position, word in enumerate(view.words)
    ]
    xs = [sum(widths[:position]) + width / 2 for position, width in enumerate(widths)]
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    box = {"boxstyle": "round", "facecolor": "#dbeafe", "edgecolor": "#3b82f6"}
    style: dict[str, Any] = {"ha": "center", "va": "center", "family": "monospace", "fontsize": 9}

    def draw(node: Node) -> int:
        heights = [draw(child) for child in node.children]
        x, y = xs[node.word], max(heights, default=0) + 1
        for name, child, below in zip(HOLE_NAMES, node.children, heights, strict=False):
            axes.plot([x, xs[child.word]], [y, below], color="#3b82f6")
            middle = (x + xs[child.word]) / 2, (y + below) / 2
            axes.text(*middle, name, backgroundcolor="white", color="#1d4ed8", **style)
        axes.plot([x, x], [0.2, y], ":", color="gray", linewidth=0.8)
        axes.text(x, y, labels[node.word], bbox=box, **style)
        return y

    top = draw(view.tree)
    for position, word in enumerate(view.words):
        axes.text(xs[position], 0, word, color="black" if position in labels else "gray", **style)
    axes.set(xlim=(0, sum(widths)), ylim=(-0.3, top + 0.5))
    axes.set_axis_off()
    inches = max(0.08 * sum(widths), 4)
    figure.set_size_inches(inches, 1.2 + 0.8 * top)
    output = textwrap.shorten(view.prediction.text, 400, placeholder=" ...")
    figure.suptitle(textwrap.fill(output, int(11 * inches)), family="monospace", fontsize=10)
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
        title, ordered = f"{kind} embeddings", table[order][:, order].numpy()
        image = _matrix(axes, title, ordered, labels, labels, cmap="Blues_r", vmin=0)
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
    steps = [entry["step"] for entry in entries]
    for key in (key for key in entries[0] if key.startswith("loss")):
        losses = [entry.get(key, math.nan) for entry in entries]
        label, colour = ("total", "black") if key == "loss" else (key.removeprefix("loss_"), None)
        axes.plot(steps, losses, marker=".", markersize=3, label=label, color=colour)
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


def heatmaps_figure(heatmaps: Sequence[Heatmap]) -> Figure:
    widths = [1 + 0.2 * len(heatmap.attributes) for heatmap in heatmaps]
    height = 1.6 + 0.2 * max(len(heatmap.words) for heatmap in heatmaps)
    figure = Figure(figsize=(sum(widths) + 1, height), layout="constrained")
    panels = figure.subplots(1, len(heatmaps), width_ratios=widths, squeeze=False)[0]
    for axes, heatmap in zip(panels, heatmaps, strict=True):
        labels = heatmap.words, heatmap.attributes
        image = _matrix(axes, heatmap.title, heatmap.cosines, *labels, cmap="RdBu", vmin=-1, vmax=1)
    figure.colorbar(image, ax=panels, label="cosine of word and attribute", pad=0.01)
    return figure


def goal_figure(view: GoalView) -> Figure:
    width, height = view.chances.shape
    figure = Figure(figsize=(1.6 + 0.5 * width, 0.7 + 0.5 * height), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(view.chances.T, cmap="Oranges", vmin=0, vmax=1, alpha=0.55)
    for x, column in enumerate(view.glyphs):
        for y, (text, colour) in enumerate(column):
            size = {1: 20, 2: 16}.get(len(text), 8)
            if view.scales is not None:
                axes.text(x + 0.45, y - 0.5, text[1:], color=colour, ha="right", va="top")
                text, size = text[0], round(32 * view.scales[x, y])
            axes.text(x, y, text, color=colour, fontsize=size, ha="center", va="center")
    if view.route is not None:
        axes.plot(*view.route[:, :2].T, color="black", linestyle=":", linewidth=1.5)
        for start, end in view.hauls:
            axes.annotate(
                "", end, start, arrowprops={"arrowstyle": "-|>", "color": "purple", "lw": 2}
            )
        for name, (x, y) in view.ends.items():
            axes.text(x - 0.08, y + 0.46, name, fontsize=7, ha="right", va="bottom")
    axes.set(title=view.mission, xticks=range(width), yticks=range(height))
    figure.colorbar(image, label="chance of being a goal", shrink=0.8)
    return figure
