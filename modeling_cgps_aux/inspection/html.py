"""Predictions as HTML. Every word passes through `escape`, whoever typed it or trained on it."""

from collections.abc import Sequence
from html import escape
from itertools import groupby, pairwise

from ..models.prediction import Prediction
from ..tasks.task import Pose, Task
from .attention import Explanation
from .goal_views import GoalView, Heatmap
from .tree_views import TreeView

MAX_WORDS = 60
STYLE = """<style>
.cgps h3 { margin: 1.1em 0 .4em; font-size: 1em }
.cgps .flow { display: flex; flex-wrap: wrap; gap: .6em; align-items: flex-start }
.cgps .clause { border: 2px solid #3b82f6; border-radius: 8px; padding: .5em; max-width: 100% }
.cgps .clause:nth-child(even) { border-color: #f59e0b }
.cgps .scroll { overflow-x: auto; max-width: 100% }
.cgps table { border-collapse: collapse; margin: 0; width: auto; font: 12px monospace }
.cgps table, .cgps tr, .cgps td, .cgps th { border: none !important }
.cgps td, .cgps th { padding: 2px 6px !important; white-space: nowrap }
.cgps th { font-weight: normal; text-align: right; opacity: .75 }
.cgps .repeat { background: rgba(127, 127, 127, .12); border-radius: 6px }
.cgps .heat td { width: 16px; min-width: 16px; height: 16px; padding: 0 !important }
.cgps .heat th.step { writing-mode: vertical-rl; padding: 4px 0 !important; font-size: 10px }
.cgps .path { width: auto; max-width: 100% }
.cgps .moves { stroke: #3b82f6; stroke-opacity: .55; stroke-width: .14; stroke-linecap: round }
.cgps pre { white-space: pre; margin: 0; font: 13px/1.5 monospace }
.cgps .error { color: #dc2626 }
</style>"""


def _page(body: str) -> str:
    return f'{STYLE}<div class="cgps">{body}</div>'


def words_html(words: Sequence[str]) -> str:
    more = f", and {len(words) - MAX_WORDS} more" if len(words) > MAX_WORDS else ""
    return f"<small>The model knows: {escape(', '.join(words[:MAX_WORDS]))}{more}.</small>"


def error_html(message: str) -> str:
    return _page(f'<p class="error" role="alert">{escape(message)}</p>')


def _actions_html(found: Prediction, task: Task | None = None) -> str:
    segments = task.segments(found.aux) if task and task.segments else None
    parts = [f"<h3>{len(found.tokens)} actions for “{escape(found.source)}”</h3>"]
    actions = _actions(found, segments or [(0, 0)] * len(found.tokens))
    return "".join([*parts, _doubts(found), actions])


def _doubts(found: Prediction | GoalView) -> str:
    is_cut = isinstance(found, Prediction) and found.truncated
    notes = ["The output was cut at the length limit."] * is_cut + found.warnings
    parts = [f'<p class="error" role="alert">{escape(note)}</p>' for note in notes]
    if found.confidence is not None:
        parts.append(f"<p>Confidence: {found.confidence:.0%}</p>")
    return "".join(parts)


def tree_html(view: TreeView) -> str:
    found = view.prediction
    return _page(
        f"<h3>The output for “{escape(found.source)}”</h3><p><code>{escape(found.text)}</code></p>"
        f'{_doubts(found)}<h3>Its tree</h3><pre class="scroll">{escape(view.outline())}</pre>'
        "<small>Each word in square brackets writes the template after its arrow. X, Y and Z are "
        "holes, which the words beneath it fill.</small>"
    )


def explanation_html(explanation: Explanation, task: Task | None) -> str:
    found = explanation.prediction
    parts = [_actions_html(found, task)]
    if task and task.route:
        parts.append(f"<h3>Path</h3>{_path(task.route(found.tokens))}")
    if explanation.attention:
        maps = (
            _heat_table(title, weights.T.tolist(), explanation.words, found.tokens)
            for title, weights in explanation.attention.items()
        )
        parts.append(f'<h3>Attention of each head</h3><div class="flow">{"".join(maps)}</div>')
    return _page("".join(parts))


def _row(title: str, cells: str) -> str:
    return f"<tr><th>{escape(title)}</th>{cells}</tr>"


def _actions(found: Prediction, segments: Sequence[tuple[int, int]]) -> str:
    """A box for each clause, and within it a table for each repetition."""
    rows: dict[str, Sequence[object]] = {"action": found.tokens, **found.aux}

    def repetition(steps: list[int]) -> str:
        lines = (
            _row(name, "".join(f"<td>{escape(str(values[i]))}</td>" for i in steps))
            for name, values in rows.items()
        )
        return f'<div class="repeat scroll"><table>{"".join(lines)}</table></div>'

    clauses = (
        "".join(repetition(list(steps)) for _, steps in groupby(clause, key=segments.__getitem__))
        for _, clause in groupby(range(len(segments)), key=lambda step: segments[step][0])
    )
    boxes = "".join(f'<div class="clause flow">{clause}</div>' for clause in clauses)
    return f'<div class="flow">{boxes}</div>'


def _path(poses: Sequence[Pose]) -> str:
    xs, ys, last = [pose.x for pose in poses], [pose.y for pose in poses], poses[-1]
    left, top = min(xs) - 1, min(ys) - 1
    width, height = max(xs) - left + 1, max(ys) - top + 1
    dots = "".join(
        f'<circle cx="{x}" cy="{y}" r=".04" fill="gray"/>'
        for x in range(left, left + width + 1)
        for y in range(top, top + height + 1)
    )
    # Each move is see-through, so a stretch that is walked again is darker.
    moves = "".join(
        f'<line x1="{a.x}" y1="{a.y}" x2="{b.x}" y2="{b.y}"/>'
        for a, b in pairwise(poses)
        if a[:2] != b[:2]
    )
    box = f"{left - 0.2} {top - 0.2} {width + 0.4} {height + 0.4}"
    return (
        f'<svg class="path" role="img" aria-label="The path" viewBox="{box}" '
        f'style="height: {min(44 * height, 320)}px">{dots}<g class="moves">{moves}</g>'
        '<circle r=".3" fill="none" stroke="#16a34a" stroke-width=".07"/>'
        '<path d="M0 -.26 L.18 .18 L-.18 .18 Z" fill="#dc2626" '
        f'transform="translate({last.x} {last.y}) rotate({90 * last.heading})"/>'
        "</svg><small>The ring is the start, facing up. The arrow is the end.</small>"
    )


def _heat_table(
    title: str, weights: list[list[float]], rows: Sequence[str], columns: Sequence[str]
) -> str:
    def cells(row: list[float]) -> str:
        return "".join(
            f'<td title="{w:.2f}" style="background: rgba(37, 99, 235, {w:.2f})"></td>' for w in row
        )

    body = "".join(_row(word, cells(row)) for word, row in zip(rows, weights, strict=True))
    steps = "".join(f'<th class="step">{escape(token)}</th>' for token in columns)
    table = f"<caption>{escape(title)}</caption>{body}{_row('', steps)}"
    return f'<div class="scroll"><table class="heat">{table}</table></div>'


def goal_html(
    view: GoalView | None, heatmap: Heatmap | None, found: Prediction | None = None
) -> str:
    parts = []
    if view is not None:
        title = f"<h3>Goal map for “{escape(view.mission)}”</h3>"
        parts.append(f"<div>{title}{_doubts(view)}{_scene(view)}</div>")
    if heatmap is not None:
        weights = heatmap.cosines.clip(min=0).tolist()
        table = _heat_table(heatmap.title, weights, heatmap.words, heatmap.attributes)
        parts.append(f"<div><h3>Words and attributes</h3>{table}</div>")
    panels = f'<div class="flow" style="column-gap: 3em">{"".join(parts)}</div>'
    return _page(panels + (_actions_html(found) if found else ""))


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
