"""Predictions as HTML. Every word passes through `escape`, whoever typed it or trained on it.

Nothing scrolls sideways: actions and trees wrap, and a map grows downwards.
"""

from collections.abc import Mapping, Sequence
from html import escape
from itertools import groupby, pairwise

import numpy as np

from ..markup import counted, listed
from ..models.prediction import Prediction
from ..models.tree_templates import HOLE_NAMES, Node
from ..tasks.task import Pose, Task
from .views import Explanation, GoalView, Heatmap, TreeView, Walk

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


MAX_WORDS = 40
MAX_COLUMNS = 20  # of a map, which is cut into blocks that fit a phone
STYLE = """<style>
.cgps { --none: #f1f5f9; --most: #1d4ed8; --alarm: #b91c1c; --faint: #8882 }
.dark .cgps { --none: #27272a; --most: #fde047; --alarm: #fca5a5 }
.cgps { overflow-wrap: anywhere }
.html-container { padding: 0 !important }
.cgps h3 { margin: 1em 0 .3em !important; font-size: 1.1em }
.cgps p { margin: .3em 0 !important }
.cgps .key, .cgps .key * { font-size: 13px; line-height: 1.45 }
.cgps .key { opacity: .85 }
.cgps .error { color: var(--alarm) }
.cgps .flow { display: flex; flex-wrap: wrap; gap: 6px; align-items: flex-start; max-width: 100% }
.cgps .panels { gap: 1em 2em }
.cgps .panel { flex: 1 1 320px; max-width: 440px; min-width: 0 }
.cgps .clause { border: 2px solid #3b82f6; border-radius: 8px; padding: 5px }
.cgps .clause:nth-child(even) { border-color: #f59e0b }
.cgps .repeat { background: var(--faint); border-radius: 6px; gap: 0 }
.cgps .action { padding: 4px 8px; font: 12px/1.4 monospace }
.cgps .action strong { display: block }
.cgps .output { display: block; padding: .6em; background: var(--faint); border-radius: 6px }
.cgps .output, .cgps .node { font: 13px/1.6 monospace }
.cgps .node .node { margin-left: 3px; padding-left: min(1.2em, 2vw); border-left: 1px solid #888 }
.cgps .heat { display: grid; gap: 1px; max-width: 100%; font: 11px/14px monospace }
.cgps .heat strong { grid-column: 1 / -1; font-size: 13px }
.cgps .heat .row { max-width: 10em; padding-right: 4px; text-align: right }
.cgps .heat .column { writing-mode: vertical-rl; rotate: 180deg; max-height: 12em; line-height: 1;
  padding-top: 4px; justify-self: center }
.cgps .heat i { background: color-mix(in srgb, var(--most) var(--weight), var(--none)) }
.cgps .path { max-width: 100%; background: white; border: 1px solid #8886; border-radius: 6px }
</style>"""
NO_SCENES = "The demo has no scenes for this model's task, so it cannot show a goal."


def words_html(words: Sequence[str]) -> str:
    shown = list(words[:MAX_WORDS])
    shown += [f"and {len(words) - MAX_WORDS:,} more"] * (len(words) > MAX_WORDS)
    return _page(_key(escape(f"Its words: {', '.join(shown)}.")) if words else "")


def error_html(message: str) -> str:
    return _page(_alert(message))


def explanation_html(
    explanation: Explanation, task: Task | None, meanings: Mapping[str, str]
) -> str:
    found = explanation.prediction
    if task and task.route:
        segments = task.segments(found.aux) if task.segments else None
        parts = [
            _heading(f"{counted(len(found.tokens), 'action')} for “{found.source}”"),
            _doubts(found),
            _actions(found, meanings, segments),
            _heading("The path"),
            path_svg(task.route(found.tokens)),
            _key("The ring is the start, facing up. The arrow is the end."),
        ]
    else:
        parts = [_output(found)]
        if found.aux and found.tokens:
            parts += [_heading(counted(len(found.tokens), "token")), _actions(found, meanings)]
    if explanation.attention:
        maps = (
            _heat(title, weights.numpy(), found.tokens, explanation.words)
            for title, weights in explanation.attention.items()
        )
        key = (
            "Each map is named for what is being chosen. It has a row for each step of the output "
            "and a column for each word. The stronger the colour, the more the model attended to "
            f"that word. {explanation.words[-1]} ends the command."
        )
        parts += [_heading("Where it looked"), _key(escape(key)), _flow(*maps, kind="panels")]
    return _page(*parts)


def tree_html(view: TreeView, new_words: Sequence[str]) -> str:
    def branch(node: Node, hole: str = "") -> str:
        holes = zip(HOLE_NAMES, node.children, strict=False)
        return (
            f'<div class="node">{hole}<strong>{escape(view.words[node.word])}</strong> → '
            f"{escape(view.template(node))}"
            f"{''.join(branch(child, f'{name}: ') for name, child in holes)}</div>"
        )

    parts = [_output(view.prediction)]
    if new_words:
        parts.append(f"<p>Not in its training commands: {escape(', '.join(new_words))}</p>")
    if view.tree is None:
        return _page(*parts, _heading("There is no tree"))
    key = (
        "Each word in bold writes the template after its arrow. X, Y and Z are holes, which the "
        "words beneath it fill."
    )
    if view.skipped:
        key += f" Nothing is written for {listed([f'“{word}”' for word in view.skipped], 'or')}."
    return _page(*parts, _heading("Its tree"), branch(view.tree), _key(escape(key)))


def goal_html(view: GoalView | None, heatmap: Heatmap | None) -> str:
    if view is None:
        return _page(_alert(NO_SCENES), _attributes(heatmap))
    found = "The goal" if view.chances.max() >= 0.5 else "No goal found"
    heading = _heading(f"{found} for “{view.mission}”")
    return _page(heading, _doubts(view), _flow(_scene(view), _attributes(heatmap), kind="panels"))


def walk_html(walk: Walk, heatmap: Heatmap | None, meanings: Mapping[str, str]) -> str:
    found = walk.prediction
    return _page(
        _heading(f"{counted(len(found.tokens), 'action')} for “{found.source}”"),
        _doubts(found),
        _flow(_scene(walk.view), _attributes(heatmap), kind="panels"),
        _heading("The actions"),
        _actions(found, meanings),
    )


def _page(*parts: str) -> str:
    return f'{STYLE}<div class="cgps">{"".join(parts)}</div>'


def _flow(*parts: str, kind: str = "") -> str:
    return f'<div class="{kind} flow">{"".join(parts)}</div>'


def _heading(text: str) -> str:
    return f"<h3>{escape(text)}</h3>"


def _key(html: str) -> str:
    return f'<p class="key">{html}</p>'


def _alert(text: str) -> str:
    return f'<p class="error" role="alert">{escape(text)}</p>'


def _doubts(found: Prediction | GoalView) -> str:
    is_cut = isinstance(found, Prediction) and found.truncated
    parts = list(map(_alert, ["The output was cut at the length limit."] * is_cut + found.warnings))
    if found.confidence is not None:
        parts.append(f"<p>Confidence: {found.confidence:.0%}, by the model's own estimate.</p>")
    return "".join(parts)


def _output(found: Prediction) -> str:
    text = f'<span class="output">{escape(found.text) or "(empty)"}</span>'
    return _heading(f"The output for “{found.source}”") + text + _doubts(found)


def _actions(
    found: Prediction,
    meanings: Mapping[str, str],
    segments: Sequence[tuple[int, int]] | None = None,
) -> str:
    """Each token over its streams' values. `segments` group them by clause and repetition."""

    def action(step: int) -> str:
        values = "·".join(str(stream[step]) for stream in found.aux.values())
        token = f"<strong>{escape(found.tokens[step])}</strong>"
        return f'<div class="action">{token}{escape(values)}</div>'

    steps, key = range(len(found.tokens)), []
    if segments:
        boxes = []
        for _, clause in groupby(steps, key=lambda step: segments[step][0]):
            repeats = groupby(clause, key=segments.__getitem__)
            groups = (_flow(*map(action, group), kind="repeat") for _, group in repeats)
            boxes.append(_flow(*groups, kind="clause"))
        key.append("A coloured box is a part of the command, and a grey one is a repetition.")
    else:
        boxes = [_flow(*map(action, steps), kind="repeat")]
    if found.aux:
        names = escape("·".join(found.aux))
        key.append(f"Beneath each word in bold are the values predicted with it: {names}.")
        key += [
            f"<br><strong>{escape(n)}</strong>: {escape(meanings[n])}."
            for n in found.aux
            if n in meanings
        ]
    return _flow(*boxes) + _key(" ".join(key))


def _heat(title: str, weights: np.ndarray, rows: Sequence[str], columns: Sequence[str]) -> str:
    blocks = []
    for kept in np.array_split(range(len(columns)), -(-len(columns) // MAX_COLUMNS)):
        cells = [f"<strong>{escape(title)}</strong><span></span>"]
        cells += [f'<span class="column">{escape(columns[column])}</span>' for column in kept]
        for name, row in zip(rows, weights[:, kept].clip(0, 1).tolist(), strict=True):
            cells.append(f'<span class="row">{escape(name)}</span>')
            cells += [f'<i title="{w:.2f}" style="--weight: {w:.0%}"></i>' for w in row]
        widths = f"grid-template-columns: max-content repeat({len(kept)}, minmax(0, 15px))"
        blocks.append(f'<div class="heat" style="{widths}">{"".join(cells)}</div>')
    return "".join(blocks)


def _attributes(heatmap: Heatmap | None) -> str:
    if heatmap is None:
        return ""
    return (
        f'<div class="panel">{_heading("What its words mean to it")}'
        + _heat("", heatmap.cosines, heatmap.words, heatmap.attributes)
        + _key(
            "A row is a word, and a column is something that a cell can hold. The stronger the "
            "colour, the more closely the model has learned to match them."
        )
        + "</div>"
    )


def _scene(view: GoalView) -> str:
    key = [view.legend]
    if view.best:
        key.append("The more orange a cell is, the likelier the model finds it as the goal.")
    if view.route is not None:
        key.append("The black dot is the walker at the start, with its eyes at the front.")
    if len(set(view.cells)) > 1:
        key.append("The blue line is its route.")
    if view.hauls:
        key.append("It moves the object along the purple arrow, to where a faint copy is drawn.")
    drawing = _heading(f"Scene {view.scene}") + scene_svg(view) + _key(escape(" ".join(key)))
    return f'<div class="panel">{drawing}</div>'
