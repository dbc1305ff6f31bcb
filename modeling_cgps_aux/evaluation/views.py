"""Looking inside a model: its attention, its trees and its maps of a scene, as data and text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.examples import Scenes
from ..markup import listed
from ..models.anchor_answers import Answer
from ..models.cgps_network import CGPSEncoder
from ..models.goal_scorers import CosineScorer, FactoredScorer, PlainScorer
from ..models.pipeline_goal import GoalFinder, best_cells, chances, confidence
from ..models.prediction import Grounded, Prediction, Predictor
from ..models.processing import SPACING_TOKENS, WordProcessor
from ..models.shared import IGNORE
from ..models.tree_templates import HOLE_NAMES, Tree
from ..models.validation import InputError
from ..tasks.task import Glyph, GoalTask, World

MATCH = 0.3  # the cosine from which a word names an attribute

Cell = tuple[int, int]


@dataclass
class Explanation:
    prediction: Prediction
    words: list[str] = field(default_factory=list)  # as the model read them, with the end token
    # A title for each head -> its weights, (actions, words).
    attention: dict[str, Tensor] = field(default_factory=dict)


@torch.no_grad()
def explain(predictor: Predictor, command: str) -> Explanation:
    """Predict, then replay the prediction to see each output head's attention over the command."""
    model, processor, found = predictor.model, predictor.processor, predictor.one(command)
    pair = processor.encode_pair(processor.read(command), found.tokens, found.aux)
    explanation = Explanation(found, [*processor.read(command), processor.tokenizer.eos_token])
    if not found.tokens:
        return explanation

    def row(ids: list[int]) -> Tensor:
        return torch.tensor([ids], device=model.device)

    output = model(
        row(pair["input_ids"]),
        labels=row([*pair["labels"][:-1], IGNORE]),
        aux_labels={name: row([*ids, IGNORE]) for name, ids in pair["aux_labels"].items()},
        output_attentions=True,
    )
    for stream in model.stream_order:
        heads = output.head_attentions[stream][0, :, : len(found.tokens)].float().cpu()  # (H, T, S)
        for number, weights in enumerate(heads, start=1):
            title = f"{stream}, head {number}" if len(heads) > 1 else stream
            explanation.attention[title] = weights
    return explanation


def word_embeddings(predictor: Predictor) -> tuple[list[str], dict[str, Tensor]]:
    """The words of commands, and their functional and primitive vectors."""
    encoder, ids = predictor.model.encoder, list(predictor.processor.words.values())
    if not isinstance(encoder, CGPSEncoder):
        raise InputError("Only a CGPS encoder has functional and primitive embeddings.")
    vectors = {
        "functional": encoder.functional.weight[encoder.functional_ids[ids]],
        "primitive": encoder.primitive.weight[ids],
    }
    return list(predictor.processor.words), {
        kind: v.detach().float().cpu() for kind, v in vectors.items()
    }


@dataclass
class Heatmap:
    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    values: np.ndarray  # (rows, columns)


@dataclass
class GoalView:
    mission: str
    chances: np.ndarray  # (W, H)
    best: list[list[int]]  # the cells that are tied for the highest
    glyphs: list[list[tuple[str, str]]]  # by x, then y: a cell's text and colour
    route: np.ndarray | None  # (steps, 3) poses, where the task can act
    confidence: float | None = None
    warnings: list[str] = field(default_factory=list)
    scene: int = 1
    legend: str = ""
    scales: np.ndarray | None = None  # (W, H): how much of its cell each thing fills
    carries: Sequence[bool] = ()  # for each pose: whether a thing came along to it

    @property
    def cells(self) -> list[Cell]:
        """Those of the route."""
        return [] if self.route is None else [(x, y) for x, y, _ in self.route.tolist()]

    @property
    def ends(self) -> dict[str, Cell]:
        """The labels of the route's first and last cells."""
        if self.route is None:
            return {}
        first, last = self.cells[0], self.cells[-1]
        if first == last:
            return {"start" if len(self.route) == 1 else "start, end": first}
        return {"start": first, "end": last}

    @property
    def hauls(self) -> list[tuple[Cell, Cell]]:
        """The cells between which a thing was moved, for each unbroken stretch."""
        stretches: list[tuple[Cell, Cell]] = []
        for (before, after), is_carried in zip(
            pairwise(self.cells), self.carries[1:], strict=False
        ):
            if is_carried:
                goes_on = stretches and stretches[-1][1] == before
                stretches.append((stretches.pop()[0] if goes_on else before, after))
        return stretches


@dataclass
class Walk:
    command: Grounded
    prediction: Prediction
    view: GoalView
    remark: str = ""  # on the scene


def cosine_scorer(model: PreTrainedModel) -> CosineScorer | None:
    return next((part for part in model.modules() if isinstance(part, CosineScorer)), None)


def heatmap(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> Heatmap:
    """A plain model has a column for each kind of cell; of those, the ones that words spell."""
    config, ids = model.config, WordProcessor(tokenizer, model.config).words
    if (scorer := cosine_scorer(model)) is None:
        raise InputError("This model has no correlations of words with attributes.")
    cosines = scorer.correlations().detach().float().cpu().numpy()
    values = [factor["values"] for factor in config.factors[: len(scorer.sizes)]]
    if is_plain := isinstance(scorer, PlainScorer):
        kinds = list(product(*values))
        kept = [index for index, kind in enumerate(kinds) if ids.keys() >= set(kind)]
        columns = {index: " ".join(kinds[index]) for index in kept or range(len(kinds))}
    else:
        columns = dict(enumerate(value for factor in values for value in factor))
    # Words that are spelled like an attribute come first and in its order, to make a diagonal.
    order = {value: rank for rank, value in enumerate(v for factor in values for v in factor)}
    words = sorted(ids, key=lambda word: order.get(word, len(order)))
    rows = [ids[word] for word in words]
    title = ("plain" if is_plain else "factored") + (" with L1" if config.sparsity else "")
    return Heatmap(title, words, list(columns.values()), cosines[np.ix_(rows, list(columns))])


def view_mission(
    finder: GoalFinder, task: GoalTask, scenes: Scenes, mission: str, number: int = 1
) -> GoalView:
    """The mission in one of `scenes`, which are numbered from the one whose own is most like it."""
    ids = finder.processor.words
    typed = set(finder.processor.encode(mission))
    shared = [len(typed.intersection(map(ids.get, own.split()))) for own in scenes.missions]
    ranked = np.argsort(-np.array(shared), kind="stable")
    scene = scenes.select([ranked[(number - 1) % len(ranked)]])

    logits = finder.logits([mission], scene.grids)
    route = task.routes(scene, logits)[0] if task.routes else None
    warnings = finder.warnings(mission, scene.grids[0], logits[0])
    if logits.max() < 0:  # a route would lead to a cell that the model rejects
        route = None if route is None else route[:1]
        warnings.insert(0, _why_no_goal(finder, mission))
    return GoalView(
        mission,
        chances(logits[0]),
        best_cells(logits[0]),
        _glyphs(scene.grids[0], task.glyph),
        route,
        confidence(logits[0]),
        warnings,
        number,
        task.legend,
    )


def _why_no_goal(finder: GoalFinder, mission: str) -> str:
    """From the model's own correlations: a factored one needs a word for each factor."""
    if isinstance(scorer := cosine_scorer(finder.model), FactoredScorer):
        matches = scorer.correlations()[finder.processor.encode(mission)].split(scorer.sizes, dim=1)
        factors = zip(finder.model.config.factors, matches, strict=False)
        if lacking := [factor["name"] for factor, cosines in factors if cosines.max() < MATCH]:
            names = listed([factor["name"] for factor in finder.model.config.factors])
            return (
                f"The model needs words for a goal's {names}, and finds none for its "
                f"{listed(lacking, 'or')}."
            )
    return "To the model, nothing in this scene fits the mission."


def view_walk(predictor: Predictor, world: World | None, command: str, number: int = 1) -> Walk:
    """The command in one of the scenes that the task can draw for it, which are numbered."""
    words = predictor.processor.read(command)
    if world is None or world.stage is None:
        raise InputError("The task cannot draw a scene for a command. Give a file with grids.")
    example = world.stage(words, number)
    staged = Grounded(command, example.grid)
    found = predictor.one(staged)
    chances = np.zeros(staged.grid.shape[:2])
    if found.goal_logits is not None:
        chances = found.goal_logits.flatten().softmax(0).numpy().reshape(chances.shape)
    glyphs, route = _glyphs(staged.grid, world.glyph), world.route(staged.grid, found.tokens)
    best = [found.goal] if found.goal else []
    view = GoalView(command, chances, best, glyphs, route, scene=number, legend=world.legend)
    if world.scale:
        view.scales = np.array([list(map(world.scale, column)) for column in staged.grid.tolist()])
    if world.replay:
        view.route, view.carries = world.replay(staged.grid, found.tokens)
    return Walk(staged, found, view, world.remark(example))


def _glyphs(grid: np.ndarray, glyph: Glyph | None) -> list[list[tuple[str, str]]]:
    glyph = glyph or (lambda cell: (",".join(map(str, cell)), "black"))
    return [[glyph(cell) for cell in column] for column in grid.tolist()]


@dataclass(frozen=True)
class AnchorView:
    prediction: Prediction
    answer: Answer | None

    def outline(self) -> str:
        """A line for each node, with the words at which it stands."""
        if self.answer is None:
            return "There is no tree."
        found = [
            f"{'  ' * depth}[{said}] -> {' = '.join(filter(None, (name, value)))}"
            for depth, name, value, *_, said in self.answer.parts()
        ]
        if unused := self.answer.unused:
            found.append(f"Not used: {' '.join(unused)}")
        return "\n".join(found)

    def __str__(self) -> str:
        return f"{self.outline()}\n{self.prediction.text}".rstrip()


@dataclass(frozen=True)
class TreeView:
    prediction: Prediction
    words: list[str]
    tree: Tree | None
    own_tokens: list[str]  # of each word

    def template(self, node: Tree) -> str:
        """What a word writes, with a letter for each of its holes."""
        core = node.core.spelled(self.own_tokens[node.word])
        spelled = node.wrapper.spelled(core, first_hole=len(node.core.sides))
        return " ".join(token for token in spelled.split() if token not in SPACING_TOKENS)

    @property
    def skipped(self) -> list[str]:
        used = {node.word for node in self.tree.walk()} if self.tree else set()
        return [word for position, word in enumerate(self.words) if position not in used]

    def outline(self) -> str:
        """A line for each word of the tree, beneath the word whose hole it fills."""
        if self.tree is None:
            return "There is no tree."
        lines = list(self._lines(self.tree, "", ""))
        if self.skipped:
            lines.append(f"Writing nothing: {' '.join(self.skipped)}")
        return "\n".join(lines)

    def __str__(self) -> str:
        return f"{self.outline()}\n{self.prediction.text}".rstrip()

    def _lines(self, node: Tree, hole: str, indent: str) -> Iterator[str]:
        yield f"{indent}{hole}[{self.words[node.word]}] -> {self.template(node)}"
        for name, child in zip(HOLE_NAMES, node.children, strict=False):
            yield from self._lines(child, f"{name}: ", indent + "  ")


def aligned(tokens: Sequence[str], aux: Mapping[str, Sequence[Any]]) -> str:
    """The actions, with each stream's values beneath them."""
    rows = [["actions", *tokens], *([name, *map(str, values)] for name, values in aux.items())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def drawn(view: GoalView) -> str:
    """A scene, with brackets around the cells that were picked."""
    size = max(len(text) for column in view.glyphs for text, _ in column)
    cells = [
        [
            ("[{}]" if [x, y] in view.best else " {} ").format(text.center(size))
            for y, (text, _) in enumerate(column)
        ]
        for x, column in enumerate(view.glyphs)
    ]
    places = ", ".join(f"({x}, {y})" for x, y in view.best)
    return "\n".join([f"{view.mission}: {places}", *map("".join, zip(*cells, strict=True))])
