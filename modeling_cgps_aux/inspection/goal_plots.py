"""Figures of goal models. Importing this needs matplotlib, the `plot` extra."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from .goal_views import GoalView, Heatmap


def heatmaps_figure(heatmaps: Sequence[Heatmap]) -> Figure:
    widths = [1 + 0.2 * len(heatmap.attributes) for heatmap in heatmaps]
    height = 1.6 + 0.2 * max(len(heatmap.words) for heatmap in heatmaps)
    figure = Figure(figsize=(sum(widths) + 1, height), layout="constrained")
    panels = figure.subplots(1, len(heatmaps), width_ratios=widths, squeeze=False)[0]
    for axes, heatmap in zip(panels, heatmaps, strict=True):
        image = axes.imshow(heatmap.cosines, cmap="RdBu", vmin=-1, vmax=1, aspect="auto")
        axes.set_title(heatmap.title)
        axes.set_xticks(range(len(heatmap.attributes)), heatmap.attributes, rotation=90)
        axes.set_yticks(range(len(heatmap.words)), heatmap.words)
        axes.tick_params(length=0, labelsize=9)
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
            axes.text(x, y, text, color=colour, fontsize=size, ha="center", va="center")
    if view.route is not None:
        axes.plot(*view.route[:, :2].T, color="black", linestyle=":", linewidth=1.5)
        axes.plot(*view.route[-1, :2], color="black", marker="o", fillstyle="none")
    axes.set(title=view.mission, xticks=range(width), yticks=range(height))
    figure.colorbar(image, label="chance of being a goal", shrink=0.8)
    return figure
