"""From a request to an anchor model's best answers. It needs no PyTorch, only a `Scorer`."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .anchor_grammar import Grammar, Item
from .anchor_inputs import Phrase
from .anchor_search import Found, Scorer, Search, Weights
from .anchor_values import Request
from .programs import Program

BEAMS = 8
STEPS_PER_WORD, EXTRA_STEPS = (
    4,
    60,
)  # of the search; a node takes one step, or two if it has children
SURE = 8.0  # nats; a greater lead or loss says no more of whether an answer is right


@dataclass
class Answer:
    """A program, with what the search knows of it. `used` and `copied` are by word."""

    request: Request
    tree: Item
    program: Program
    text: str
    log_probability: float
    used: np.ndarray
    copied: np.ndarray
    wanted: np.ndarray  # the chance that a right answer would use each word
    evidence: dict[str, float]


def find_answers(
    grammar: Grammar,
    scorer: Scorer,
    request: Request,
    phrases: Sequence[Phrase],
    weights: Weights,
    beams: int = BEAMS,
    unordered: bool = False,
) -> list[Answer]:
    """Best first. A program that several trees give, by other spans or orders, has their sum."""
    search = Search(grammar, scorer, request, phrases, weights)
    alike: defaultdict[tuple, list[tuple[Found, Item, Program]]] = defaultdict(list)
    for found in search.run(beams, STEPS_PER_WORD * len(request) + EXTRA_STEPS):
        assert found.tree
        program = grammar.write(found.tree)
        alike[program.key(unordered)].append((found, found.tree, program))
    scores = {key: np.logaddexp.reduce([own[0].score for own in alike[key]]) for key in alike}
    wanted, answers = 1 / (1 + np.exp(-scorer.used[1:])), []
    for key in sorted(scores, key=lambda key: -scores[key]):
        found, tree, program = alike[key][0]
        others = np.logaddexp.reduce(
            [scores[other] for other in scores if other != key] or [-math.inf]
        )
        log_probability = float(np.logaddexp.reduce([own[0].log_probability for own in alike[key]]))
        used, copied = found.used[1:], found.copied[1:] > 0
        evidence = {
            "margin": float(np.clip(scores[key] - others, -SURE, SURE)),
            "log_probability": max(log_probability, -SURE),
            "unexplained": float(np.max(wanted * (1 - used))),
        }
        text = grammar.style.write(program)
        answers.append(
            Answer(request, tree, program, text, log_probability, used, copied, wanted, evidence)
        )
    return answers
