"""The demo's answers as HTML. Every word is escaped, whoever typed it or trained on it."""

from collections.abc import Mapping, Sequence
from html import escape
from itertools import groupby
from typing import Any

from ..markup import counted
from ..models.prediction import Prediction
from ..tasks.task import Task
from .views import AnchorView, Explanation, GoalView, Heatmap, TreeView, Walk

MAX_WORDS = 40
STYLE = """<style>
.cgps { --alarm: #b91c1c; --faint: #8882 }
.dark .cgps { --alarm: #fca5a5 }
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
.cgps .output { font: 13px/1.6 monospace; white-space: pre-wrap }
.cgps svg { max-width: 100%; height: auto; border-radius: 6px }
</style>"""
NO_SCENES = "The demo has no scenes for this model's task, so it cannot show a goal."


def words_html(words: Sequence[str]) -> str:
    more = f", and {len(words) - MAX_WORDS:,} more" if len(words) > MAX_WORDS else ""
    listing = ", ".join(words[:MAX_WORDS])
    return _page(_key(escape(f"Its words: {listing}{more}.")) if words else "")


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
            _picture("The path", "path_figure", task.route(found.tokens)),
            _key("The ring is the start, facing up. The arrow is the end."),
        ]
    else:
        parts = [_output(found)]
        if found.aux and found.tokens:
            parts += [_heading(counted(len(found.tokens), "token")), _actions(found, meanings)]
    if explanation.attention:
        heads = explanation.attention
        maps = (_picture(head, "attention_figure", explanation, head) for head in heads)
        key = (
            "Each map is named for what is being chosen. It has a row for each step of the output "
            "and a column for each word. The stronger the colour, the more the model attended to "
            f"that word. {explanation.words[-1]} ends the command."
        )
        parts += [_heading("Where it looked"), _key(escape(key)), _flow(*maps, kind="panels")]
    return _page(*parts)


def tree_html(view: TreeView, new_words: Sequence[str]) -> str:
    parts = [_output(view.prediction)]
    if new_words:
        parts.append(f"<p>Not in its training commands: {escape(', '.join(new_words))}</p>")
    if view.tree is None:
        return _page(*parts, _heading("There is no tree"))
    outline = f'<span class="output">{escape(view.outline())}</span>'
    key = (
        "Each word in square brackets writes the template after its arrow. X, Y and Z are holes, "
        "which the words beneath it fill."
    )
    return _page(*parts, _heading("Its tree"), outline, _key(key))


def anchors_html(view: AnchorView) -> str:
    outline = f'<span class="output">{escape(view.outline())}</span>'
    key = "Each line is a part of the program. In square brackets are the words that it came from."
    return _page(_output(view.prediction), _heading("Its tree"), outline, _key(key))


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
        f"<p>{escape(walk.remark)}</p>" if walk.remark else "",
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
    parts = list(map(_alert, found.warnings))
    if isinstance(found, Prediction) and found.truncated:
        parts.insert(0, _alert("The output was cut at the length limit."))
    if found.confidence is not None:
        parts.append(f"<p>Confidence: {found.confidence:.0%}.</p>")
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


def _picture(label: str, figure: str, *content: Any) -> str:
    """One of the figures in `plots`, which is imported only now as matplotlib is an extra."""
    from . import plots

    svg = plots.inline_svg(lambda: getattr(plots, figure)(*content))
    return f'<div role="img" aria-label="{escape(label)}">{svg}</div>'


def _attributes(heatmap: Heatmap | None) -> str:
    if heatmap is None:
        return ""
    return (
        f'<div class="panel">{_heading("What its words mean to it")}'
        + _picture("Words against attributes", "heatmaps_figure", [heatmap])
        + _key(
            "A row is a word, and a column is something that a cell can hold. The bluer a "
            "square is, the more closely the model has learned to match them."
        )
        + "</div>"
    )


def _scene(view: GoalView) -> str:
    key = [view.legend]
    if view.best:
        key.append("The darker a cell is, the likelier the model finds it as the goal.")
    if view.route is not None:
        key.append("The triangle is the walker at the start, pointing the way it faces.")
    if len(set(view.cells)) > 1:
        key.append("The blue line is its route.")
    if view.hauls:
        key.append("It moves the object along the purple arrow.")
    drawing = _heading(f"Scene {view.scene}") + _picture("The scene", "goal_figure", view)
    return f'<div class="panel">{drawing}{_key(escape(" ".join(key)))}</div>'
