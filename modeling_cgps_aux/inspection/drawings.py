"""A path and a scene as SVG, in which a cell is one unit wide. Both are drawn on white."""

from collections.abc import Sequence
from html import escape
from itertools import pairwise

import numpy as np

from ..tasks.task import Pose
from .goal_views import GoalView

ROUTE, HAUL, GOAL, INK = "#2563eb", "#a21caf", "#f97316", "#111827"
CELL_PIXELS, MOST_PIXELS = 60, 420


def path_svg(poses: Sequence[Pose]) -> str:
    xs, ys, last = [pose.x for pose in poses], [pose.y for pose in poses], poses[-1]
    columns, rows = range(min(xs) - 1, max(xs) + 2), range(min(ys) - 1, max(ys) + 2)
    shapes = [f'<circle cx="{x}" cy="{y}" r=".04" fill="gray"/>' for x in columns for y in rows]
    shapes += [_line(a, b) for a, b in pairwise(poses) if a[:2] != b[:2]]
    shapes += [
        '<circle r=".3" fill="none" stroke="#16a34a" stroke-width=".07"/>',
        '<path d="M0 -.26 L.18 .18 L-.18 .18 Z" fill="#dc2626" '
        f'transform="translate({last.x} {last.y}) rotate({90 * last.heading})"/>',
    ]
    return _svg("The path", columns, rows, shapes)


def scene_svg(view: GoalView) -> str:
    (width, height), cells = view.chances.shape, view.cells
    shapes = [
        f'<rect x="{x - 0.5}" y="{y - 0.5}" width="1" height="1" stroke="#e5e7eb" '
        f'stroke-width=".02" fill="{GOAL}" fill-opacity="{0.4 * chance:.2f}"/>'
        for (x, y), chance in np.ndenumerate(view.chances)
    ]
    carries = view.carries[1:] or [False] * len(cells)
    shapes += [
        _line(a, b)
        for (a, b), is_carried in zip(pairwise(cells), carries, strict=False)
        if a != b and not is_carried
    ]
    shapes += [_thing(view, x, y) for x, y in np.ndindex(width, height) if (x, y) not in cells[:1]]
    for (x, y), (to_x, to_y) in view.hauls:
        shift = f"translate({to_x - x} {to_y - y})"
        shapes.append(f'<g opacity=".45" transform="{shift}">{_thing(view, x, y)}</g>')
        shapes.append(_arrow((x, y), (to_x, to_y)))
    if view.route is not None:
        x, y, heading = view.route[0]
        shapes.append(
            f'<g transform="translate({x} {y}) rotate({90 * heading})">'
            f'<circle r=".2" fill="{INK}"/>'
            '<circle cx=".1" cy="-.07" r=".045" fill="white"/>'
            '<circle cx=".1" cy=".07" r=".045" fill="white"/></g>'
        )
    halo = 'font-weight="bold" stroke="white" stroke-width=".08" paint-order="stroke"'
    for name, (x, y) in view.ends.items():
        # At the top of the cell if an arrow comes into it from below.
        is_crossed = any(end == (x, y) and start[1] > y for start, end in view.hauls)
        shapes.append(_text(x, y + (-0.36 if is_crossed else 0.35), name, INK, 0.26, halo))
    return _svg("The scene", range(width), range(height), shapes)


def _thing(view: GoalView, x: int, y: int) -> str:
    text, colour = view.glyphs[x][y]
    if view.scales is None:
        return _text(x, y, text, colour, 1.4 / max(len(text) + 1, 2))
    label = _text(x + 0.38, y - 0.45, text[1:], INK, 0.42)
    return _text(x, y - 0.07 * view.scales[x, y], text[0], colour, view.scales[x, y]) + label


def _arrow(start: Sequence[int], end: Sequence[int]) -> str:
    x, y = np.subtract(end, start)
    length, angle = np.hypot(x, y), np.degrees(np.arctan2(y, x))
    return (
        f'<path class="haul" d="M.25 0 H{length - 0.25:.2f} m-.2 -.16 l.2 .16 l-.2 .16" '
        f'fill="none" stroke="{HAUL}" stroke-width=".08" stroke-linejoin="round" '
        f'transform="translate({start[0]} {start[1]}) rotate({angle:.0f})"/>'
    )


def _line(a: Sequence[int], b: Sequence[int]) -> str:
    """See-through, so that a stretch that is walked again is darker."""
    return (
        f'<line x1="{a[0]}" y1="{a[1]}" x2="{b[0]}" y2="{b[1]}" stroke="{ROUTE}" '
        'stroke-width=".12" stroke-opacity=".5"/>'
    )


def _text(x: float, y: float, text: str, colour: str, size: float, style: str = "") -> str:
    return (
        f'<text x="{x:.2f}" y="{y:.2f}" fill="{escape(colour)}" font-size="{size:.2f}" {style}>'
        f"{escape(text)}</text>"
    )


def _svg(label: str, columns: range, rows: range, shapes: Sequence[str]) -> str:
    box = f"{columns[0] - 0.5} {rows[0] - 0.5} {len(columns)} {len(rows)}"
    width = len(columns) * min(CELL_PIXELS, MOST_PIXELS // max(len(columns), len(rows)) + 1)
    return (
        f'<svg class="path" role="img" aria-label="{label}" viewBox="{box}" width="{width}" '
        'text-anchor="middle" dominant-baseline="central" stroke-linecap="round">'
        f"{''.join(shapes)}</svg>"
    )
