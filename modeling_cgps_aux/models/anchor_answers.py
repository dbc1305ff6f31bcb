"""From a request to an anchor model's best answers. It needs no PyTorch, only a `Scorer`."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .anchor_grammar import ANY_PROGRAM, Grammar, Item, name_of
from .anchor_inputs import Phrase
from .anchor_search import Found, Scorer, Search, Weights
from .anchor_values import Request, ValueList
from .checks import Reading, Verdict, judge, request_reasons
from .processing import END_ID, IGNORE, PAD_ID, text_bytes
from .programs import Program

BEAMS = 8
# The search's limit. A node takes one step, or two if it has children.
STEPS_PER_WORD, EXTRA_STEPS = 4, 60
SURE = 8.0  # nats; a greater lead or loss says no more of whether an answer is right
STRAY = 0.03  # of its usual rate, at which a word comes with no part that calls for it
USUAL_COPIED = 3  # words; the more that an answer copies, the likelier a value is cut wrongly

Rows = Iterable[Sequence[str]]  # of slot, phrase and value


class Part(NamedTuple):
    """A node of a program, with the words at which it stands. For none, both places are -1."""

    depth: int
    name: str
    value: str | None
    first: int
    last: int
    said: str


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

    def parts(self, above: Item | None = None, depth: int = 0) -> Iterator[Part]:
        for item in (above or self.tree).children:
            span = item.word, item.last or item.word
            said = self.request.cut(*span) if item.word >= 0 else ""
            name = name_of(item.label) or ("" if item.value else item.label[-1].kind)
            yield Part(depth, name, item.value, *span, said)
            yield from self.parts(item, depth + 1)

    @property
    def unused(self) -> list[str]:
        shares = zip(self.request.words, self.used, strict=True)
        return [word for word, share in shares if share < 0.5]


class ValueLists:
    """A config's list with the rows that a call adds. The last is kept, as indexing is slow."""

    def __init__(self, grammar: Grammar, own: Rows) -> None:
        self.grammar, self.own = grammar, list(own)
        self._last: dict[tuple, ValueList] = {}

    def __call__(self, added: Rows = ()) -> ValueList:
        if (rows := tuple(map(tuple, added))) not in self._last:
            self.grammar.check_values(rows)
            self._last = {rows: ValueList([*self.own, *rows])}
        return self._last[rows]


def reading_of(grammar: Grammar, request: Request, tree: Item, value_list: ValueList) -> Reading:
    """For the checks. A value that was not cut from a span has all those that could give it."""
    listed, values = value_list.find(request), []
    for item in tree.walk():
        if item.last is not None:
            spans = [(item.word, item.last)]
        elif item.value is not None:
            spans = [own[:2] for own in listed if own.value == item.value]
            label = grammar.label_ids[item.label]
            spans += [own[:2] for own in grammar.spans_of(request, item.value, label)]
        else:
            continue
        values += [
            (name_of(item.label), range(first, last + 1)) for first, last in sorted(set(spans))
        ]
    parts = {name_of(item.label) for item in tree.walk()}
    return Reading(request.words, request.folded, values, parts)


def verdict_on(
    answer: Answer | None,
    grammar: Grammar,
    value_list: ValueList,
    request_shapes: Mapping[str, Any],
    calibration: Mapping[str, Any] | None,
) -> Verdict:
    """The last two are a config's."""
    if answer is None:
        return Verdict(0.0, ("No program that the model can write fits this request.",), {})
    reading = reading_of(grammar, answer.request, answer.tree, value_list)
    reasons = request_reasons(request_shapes, reading) if request_shapes else []
    return judge(calibration, answer.evidence | {"unfamiliar": len(reasons)}, reasons)


def spelled(answer: Answer | None, grammar: Grammar) -> tuple[list[int], list[int]]:
    """The ids of an answer from the start token to the end token, and the word of each."""
    ids, words = [PAD_ID], [IGNORE]
    for piece in grammar.style.pieces(answer.program) if answer else ():
        ids += text_bytes(piece.text if ids[1:] else piece.text.lstrip())
        words += [piece.node.word + 1] * (len(ids) - len(words))
    length = 1 + len(text_bytes(answer.text if answer else ""))
    return [*ids[:length], END_ID], [*words[:length], IGNORE]


def _wording(grammar: Grammar, request: Request, tree: Item, copied: np.ndarray) -> float:
    """The log-odds of the request's words, if each part of the tree says words at its own rates.

    The network may pass over a word, which is how a long program loses a part. Here each word
    needs a part that says it, and each part its words.
    """
    said, usual = grammar.lexicon["said"], grammar.lexicon["usual"]
    symbols = [grammar.symbol(item, item.last is not None) for item in tree.walk()][1:]
    rates = [said.get(symbol, {}) for symbol in (ANY_PROGRAM, *symbols)]
    words = [w for w, own in zip(request.folded, copied[1:], strict=True) if w in usual and not own]
    heard = (sum(own.get(word, 0) for own in rates) / usual[word] for word in words)
    return sum(math.log(STRAY + own) for own in heard) - sum(sum(own.values()) for own in rates)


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
        found.score += weights.lexicon_weight * _wording(grammar, request, found.tree, found.copied)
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
        lead = float(np.clip(scores[key] - others, -SURE, SURE))
        evidence = {
            "margin": math.copysign(math.sqrt(abs(lead)), lead),  # the first nats say the most
            "log_probability": max(log_probability, -SURE),
            "unexplained": float(np.max(wanted * (1 - used))),
            "copied": math.log((1 + copied.sum()) / (1 + USUAL_COPIED)),
        }
        text = grammar.style.write(program)
        answers.append(
            Answer(request, tree, program, text, log_probability, used, copied, wanted, evidence)
        )
    return answers
