"""Every figure, for `cgps plot`, sweeps and the demo. Importing this needs the `plot` extra."""

import io
import logging
import math
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

import matplotlib
import torch
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator, NullFormatter
from torch import Tensor

from ..data.examples import Example
from ..data.paths import replacing
from ..models.prediction import Prediction
from ..models.tree_templates import HOLE_NAMES, Tree
from ..models.validation import InputError, unknown
from ..tasks.task import Pose
from .scores import is_right
from .views import Explanation, GoalView, Heatmap, TreeView

logger = logging.getLogger(__name__)

FORMATS = (".png", ".pdf", ".svg")
MAX_LABELS = 80  # more words than this are drawn without their names
LOG_SPAN = 20  # an axis whose ends differ by this factor is logarithmic
ROUTE, HAUL = "#2563eb", "#a21caf"
HEADINGS = "^>v<"  # a marker for each way that a walker can face

Lines = Mapping[tuple[str, str], Mapping[float, Sequence[float]]]  # (label, id) -> x -> scores


def save_figure(draw: Callable[[], Figure], path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise unknown("image format", path.suffix, FORMATS)
    with _plain_text():
        lacking = _add_fonts(figure := draw())
        with replacing(path) as partial:
            figure.savefig(partial, format=path.suffix[1:].lower(), dpi=130)
    if lacking:
        logger.warning(
            "No installed font has %s, so %s shows boxes for some words. Install one, such as Noto "
            "Sans, and delete %s.",
            ", ".join(sorted(lacking)[:5]),
            path,
            Path(matplotlib.get_cachedir(), "fontlist-*.json"),
        )


def inline_svg(draw: Callable[[], Figure]) -> str:
    """A figure as an element of a page, with its words left to the browser's fonts."""
    with _plain_text(), matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "cgps"}):
        draw().savefig(file := io.StringIO(), format="svg", metadata={"Date": None})
    return file.getvalue()[file.getvalue().index("<svg") :]


@contextmanager
def _plain_text() -> Iterator[None]:
    """Turns mathtext off, so that a word with dollar signs in it stays a word."""
    settings: Any = {"text.parse_math": False, "text.usetex": False}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        yield


def _add_fonts(figure: Figure) -> set[str]:
    """Give each text the installed fonts that it needs. Returns the characters that none has."""

    def missing(characters: set[str], path: str) -> set[str]:
        font = font_manager.get_font(path)
        return {each for each in characters if not font.get_char_index(ord(each))}

    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    used = {each for text in texts for each in text.get_text() if not each.isspace()}
    lacking, families = missing(used, font_manager.findfont(font_manager.FontProperties())), []
    for font in font_manager.fontManager.ttflist:
        if lacking and "Last Resort" not in font.name and Path(font.fname).is_file():
            before, lacking = lacking, missing(lacking, font.fname)
            families += [font.name] if lacking != before else []
    for text in texts:
        text.set_fontfamily([*text.get_fontfamily(), *families])
    return lacking


def heatmaps_figure(
    maps: Sequence[Heatmap], measure: str = "cosine of word and attribute", **style: Any
) -> Figure:
    """Panels side by side, on one scale of colours."""
    style = style or {"cmap": "RdBu", "vmin": -1, "vmax": 1}
    is_shared = all(heatmap.rows == maps[0].rows for heatmap in maps)
    widths = [0.07 * max(map(len, m.rows)) for m in (maps[:1] if is_shared else maps)]
    widths += [0.2 * min(len(heatmap.columns), MAX_LABELS) + 0.3 for heatmap in maps]
    height = 1.6 + 0.19 * max(len(heatmap.rows) for heatmap in maps)
    figure = Figure(figsize=(sum(widths) + 1, min(height, 30)), layout="constrained")
    panels = figure.subplots(1, len(maps), sharey=is_shared, squeeze=False)[0]
    for axes, heatmap in zip(panels, maps, strict=True):
        image = axes.imshow(heatmap.values, aspect="auto", **style)
        rows, columns = (
            list(labels) if len(labels) <= MAX_LABELS else []
            for labels in (heatmap.rows, heatmap.columns)
        )
        axes.set_title(heatmap.title)
        axes.set_xticks(range(len(columns)), columns, rotation=90)
        axes.set_yticks(range(len(rows)), rows, family="monospace")
        axes.tick_params(length=0, labelsize=8)
    figure.colorbar(image, ax=panels, label=measure, aspect=30, pad=0.01)
    return figure


def attention_figure(explanation: Explanation, head: str | None = None) -> Figure:
    """A panel for each head, or for one: the steps run down, and the command's words across."""
    found, words, heads = explanation.prediction, explanation.words, explanation.attention
    if not heads:
        raise InputError(
            "There is no attention to draw: it takes a CGPS model, and at least one action."
        )
    steps = zip(found.tokens, *found.aux.values(), strict=True)
    labels = [token + "".join(f"{value:3}" for value in values) for token, *values in steps]
    maps = [Heatmap(n, labels, words, heads[n].numpy()) for n in heads if head in (None, n)]
    figure = heatmaps_figure(maps, "attention", cmap="Blues", vmin=0, vmax=1)
    if head is None:
        figure.supylabel(", ".join(["action", *found.aux]), fontsize=10)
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

    def draw(node: Tree) -> int:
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
    labels = [words[index] for index in order]
    maps = [
        Heatmap(f"{kind} embeddings", labels, labels, (d / d.max())[order][:, order].numpy())
        for kind, d in distances.items()
    ]
    measure = "distance, as a share of the largest"
    figure = heatmaps_figure(maps, measure, cmap="Blues_r", vmin=0, vmax=1)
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
    predictions: Sequence[Prediction],
    examples: Sequence[Example],
    title: str,
    unordered: bool = False,
) -> Figure:
    hits = defaultdict(list)
    for found, example in zip(predictions, examples, strict=True):
        hits[len(example.target)].append(is_right(found, example, unordered))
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


def goal_figure(view: GoalView) -> Figure:
    width, height = view.chances.shape
    figure = Figure(figsize=(1.6 + 0.5 * width, 0.7 + 0.5 * height), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(view.chances.T, cmap="Oranges", vmin=0, vmax=1, alpha=0.55)
    for x, column in enumerate(view.glyphs):
        for y, (text, colour) in enumerate(column):
            size = {1: 20, 2: 16}.get(len(text), 8)
            if view.scales is not None:  # the glyph is a shape and then its size
                axes.text(x + 0.45, y - 0.5, text[1:], color=colour, ha="right", va="top")
                text, size = text[0], round(32 * view.scales[x, y])
            axes.text(x, y, text, color=colour, fontsize=size, ha="center", va="center")
    if view.route is not None:
        axes.plot(*view.route[:, :2].T, color=ROUTE, alpha=0.5, linewidth=4, gid="route")
        for start, end in view.hauls:
            arrow = {"arrowstyle": "-|>", "color": HAUL, "lw": 2, "gid": "haul"}
            axes.annotate("", end, start, arrowprops=arrow)
        for name, (x, y) in view.ends.items():
            axes.text(x, y + 0.48, name, fontsize=8, weight="bold", ha="center", va="bottom")
    axes.set(
        title=textwrap.fill(view.mission, 6 * width + 8), xticks=range(width), yticks=range(height)
    )
    figure.colorbar(image, label="chance of being a goal", shrink=0.8)
    return figure


def path_figure(poses: Sequence[Pose]) -> Figure:
    """A walk with no scene, which starts facing up."""
    figure = Figure(figsize=(3.2, 3.2), layout="constrained")
    axes = figure.subplots()
    xs, ys, headings = zip(*poses, strict=True)
    axes.plot(xs, ys, color=ROUTE, alpha=0.5, linewidth=4, gid="route")
    axes.plot(0, 0, "o", color="green", fillstyle="none", markersize=20)
    axes.plot(xs[-1], ys[-1], HEADINGS[headings[-1]], color="red", markersize=11)
    axes.set(xticks=range(min(xs) - 1, max(xs) + 2), yticks=range(min(ys) - 1, max(ys) + 2))
    axes.set(aspect="equal", xticklabels=[], yticklabels=[], axisbelow=True)
    axes.invert_yaxis()
    axes.grid(alpha=0.4)
    return figure


def sweep_figure(panels: Mapping[str, Lines], axis: str, score: str) -> Figure:
    """Each line's mean scores against a setting, with bars from the worst run to the best."""
    figure = Figure(figsize=(1.5 + 3.2 * len(panels), 3.4), layout="constrained")
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, lines) in zip(row, panels.items(), strict=True):
        for (label, _), points in lines.items():
            xs, scores = zip(*sorted(points.items()), strict=True)
            (line,) = axes.plot(xs, list(map(fmean, scores)), marker="o", label=label)
            axes.vlines(xs, list(map(min, scores)), list(map(max, scores)), line.get_color())
        ticks = sorted({x for points in lines.values() for x in points})
        if ticks and 0 < LOG_SPAN * ticks[0] <= ticks[-1]:
            axes.set_xscale("log")
            axes.set_xticks(ticks, [f"{x:g}" for x in ticks])
            axes.minorticks_off()
        axes.set(title=title, xlabel=axis)
    row[0].set_ylabel(score)
    handles, labels = row[0].get_legend_handles_labels()
    if labels:
        figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    return figure
