"""A model's answer on a grid, as HTML. Every word passes through `escape`."""

from html import escape

from ..models.prediction import Prediction
from .goal_views import GoalView, Heatmap
from .html import actions_html, heat_table, page


def goal_html(
    view: GoalView | None, heatmap: Heatmap | None, found: Prediction | None = None
) -> str:
    parts = []
    if view is not None:
        parts.append(f"<div><h3>Goal map for “{escape(view.mission)}”</h3>{_scene(view)}</div>")
    if heatmap is not None:
        weights = heatmap.cosines.clip(min=0).tolist()
        table = heat_table(heatmap.title, weights, heatmap.words, heatmap.attributes)
        parts.append(f"<div><h3>Words and attributes</h3>{table}</div>")
    panels = f'<div class="flow" style="column-gap: 3em">{"".join(parts)}</div>'
    return page(panels + (actions_html(found) if found else ""))


def _scene(view: GoalView) -> str:
    shapes = [
        f'<rect x="{x}" y="{y}" width="1" height="1" fill="#f97316" '
        f'fill-opacity="{0.55 * view.chances[x, y]:.2f}"/>'
        f'<text x="{x + 0.5}" y="{y + 0.75}" fill="{escape(colour)}" text-anchor="middle" '
        f'font-size="{1.4 / max(len(text) + 1, 2):.2f}">{escape(text)}</text>'
        for x, column in enumerate(view.glyphs)
        for y, (text, colour) in enumerate(column)
    ]
    note = "Orange is the chance of being a goal."
    if view.route is not None:
        points = " ".join(f"{x + 0.5},{y + 0.5}" for x, y, _ in view.route.tolist())
        shapes.append(f'<polyline class="moves" fill="none" points="{points}"/>')
        note += " The line is the route."
    width, height = view.chances.shape
    return (
        f'<svg class="path" role="img" aria-label="The scene" viewBox="0 0 {width} {height}" '
        f'style="height: 340px; background: white">{"".join(shapes)}</svg><small>{note}</small>'
    )
