"""Looking inside a model of grids: its word-attribute correlations, and its map of a scene."""

from dataclasses import dataclass, field
from itertools import product

import numpy as np
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.scenes import Scenes
from ..models.errors import InputError
from ..models.goal_finding import GoalFinder, best_cells, chances, confidence
from ..models.goal_scorers import CosineScorer, PlainScorer
from ..models.prediction import Grounded, Prediction, Predictor
from ..models.processing_cgps import WordProcessor
from ..tasks.goal_task import GoalTask
from ..tasks.world import Glyph, World


@dataclass
class Heatmap:
    title: str
    words: list[str]
    attributes: list[str]
    cosines: np.ndarray  # (words, attributes)


@dataclass
class GoalView:
    mission: str
    chances: np.ndarray  # (W, H)
    best: list[list[int]]  # the cells that are tied for the highest
    glyphs: list[list[tuple[str, str]]]  # by x, then y: a cell's text and colour
    route: np.ndarray | None  # (steps, 3) poses, where the task can act
    confidence: float | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass
class Walk:
    command: Grounded
    prediction: Prediction
    view: GoalView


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
    return GoalView(
        mission,
        chances(logits[0]),
        best_cells(logits[0]),
        _glyphs(scene.grids[0], task.glyph),
        task.routes(scene, logits)[0] if task.routes else None,
        confidence(logits[0]),
        finder.warnings(mission, scene.grids[0], logits[0]),
    )


def view_walk(predictor: Predictor, world: World | None, command: str, number: int = 1) -> Walk:
    """The command in one of the scenes that the task can draw for it, which are numbered."""
    words = predictor.processor.read(command)
    if world is None or world.stage is None:
        raise InputError("The task cannot draw a scene for a command. Give a file with grids.")
    staged = Grounded(command, world.stage(words, number).grid)
    found = predictor.one(staged)
    chances = np.zeros(staged.grid.shape[:2])
    if found.goal_logits is not None:
        chances = found.goal_logits.flatten().softmax(0).numpy().reshape(chances.shape)
    glyphs, route = _glyphs(staged.grid, world.glyph), world.route(staged.grid, found.tokens)
    best = [found.goal] if found.goal else []
    return Walk(staged, found, GoalView(command, chances, best, glyphs, route))


def _glyphs(grid: np.ndarray, glyph: Glyph | None) -> list[list[tuple[str, str]]]:
    glyph = glyph or (lambda cell: (",".join(map(str, cell)), "black"))
    return [[glyph(cell) for cell in column] for column in grid.tolist()]
