"""Choosing a preset by its results on held-out pairs, and calibrating it there.

Each candidate has a trial: a run of its own, on the pairs that are not held out. The winner then
trains on all of them. Trials are kept until that has finished, so a stopped run resumes in them.
"""

import logging
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, NamedTuple, Protocol

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.examples import Example, request_key
from ..evaluation.calibration import calibrate
from ..evaluation.scores import is_right, predict
from ..induction.grammar import induce_grammar, notation_of
from ..induction.recombination import Recombiner
from ..models.anchor_grammar import Grammar, name_of
from ..models.anchor_values import ValueList
from ..models.prediction import Prediction, Predictor
from ..models.programs import TOKENS, parse
from ..tasks.selection import Source, prepare
from .kinds import Plan, Unsuited
from .settings import Settings, pick

logger = logging.getLogger(__name__)

# The shares of the requests that are held out: the longest programs, those with the rarest
# compounds, and any. The first two show how a model generalizes, and most are for calibration.
LONGEST, RAREST, RANDOM = 0.05, 0.03, 0.14
MOST_REQUESTS = 3000  # of a larger set, no more are held out than of one this large
LEAST_REQUESTS = 40  # with fewer, the held-out rows could not tell two models apart
PERFECT = 0.99  # of 100 rows, all; of more, a slip in the data is forgiven
POOR = 0.5
DEFAULT_PRECISION = 0.9
BATCH_SIZE = 256


class Runner(Protocol):
    def settled(self, options: Sequence[Settings]) -> str | None:
        """The preset to go on with where the output folder leaves nothing to choose."""

    def run_trial(
        self, plan: Plan
    ) -> tuple[PreTrainedModel, PreTrainedTokenizerBase, dict[str, float]]:
        """Train a plan, or find it trained."""


class Choice(NamedTuple):
    preset: str
    reason: str
    objects: dict[str, Any]  # for its settings


@dataclass
class Trial:
    preset: str
    model: PreTrainedModel
    fits: bool
    predictions: list[Prediction]
    hits: list[bool]
    other_hits: list[bool] = field(default_factory=list)  # with new values

    @property
    def score(self) -> float:
        return fmean(self.hits + self.other_hits)


def candidates(pairs: Sequence[Example], settings: Settings) -> dict[str, str]:
    """The presets to try in turn, each with the reason to take it where there are no trials."""
    presets = {
        "tree": "templates explain the training pairs",
        "fast": "flat counters explain the training pairs, and templates do not",
        "anchor": "no small set of templates explains the training pairs",
        "pointer": "",
    }
    if settings.get("values") or settings.schema:
        return {"anchor": "it is the one that takes --values and --schema"}
    if notation_of([row.target_text for row in pairs]) == TOKENS:
        return presets
    if not has_enough(pairs) and _has_own_values(pairs):
        return {"anchor": "the programs take names or numbers from their requests"}
    return pick(presets, ("tree", "anchor"))


def has_enough(pairs: Sequence[Example]) -> bool:
    return len({request_key(row.source_text) for row in pairs}) >= LEAST_REQUESTS


def _grammar(pairs: Sequence[Example]) -> Grammar:
    return Grammar(induce_grammar([(row.source_text, row.target_text) for row in pairs]))


def _has_own_values(pairs: Sequence[Example]) -> bool:
    """Whether an argument holds names or numbers from the request, which anchor is best at."""
    grammar = _grammar(pairs)
    rules = zip(grammar.labels, grammar.rules, strict=True)
    return any(name_of(label) and rule.ways and not rule.values for label, rule in rules)


def hold_out(pairs: Sequence[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """The pairs for a trial, and one for each held-out request. No symbol leaves the first part."""
    groups = defaultdict(list)
    for row in pairs:
        groups[request_key(row.source_text)].append(row)
    keys = random.Random(seed).sample(list(groups), len(groups))
    trees = {key: parse(rows[0].target_text).tree for key, rows in groups.items()}
    nodes = {key: list(tree.walk()) for key, tree in trees.items()}
    compounds = {
        key: {(n.label, child.label) for n in own for child in n.children if child.children}
        for key, own in nodes.items()
    }
    uses = Counter(compound for own in compounds.values() for compound in own)
    is_row = notation_of([rows[0].target_text for rows in groups.values()]) == TOKENS
    symbols = {key: {n.label for n in own if n.children or is_row} for key, own in nodes.items()}
    left = Counter(symbol for own in symbols.values() for symbol in own)

    held: list[str] = []
    rankings = {
        LONGEST: sorted(keys, key=lambda key: -len(nodes[key])),
        RAREST: sorted(
            keys, key=lambda key: min((uses[c] for c in compounds[key]), default=len(keys))
        ),
        RANDOM: keys,
    }
    for share, ranking in rankings.items():
        wanted = len(held) + round(share * min(len(keys), MOST_REQUESTS))
        for key in ranking:
            if len(held) < wanted and key not in held and all(left[s] > 1 for s in symbols[key]):
                held.append(key)
                left.subtract(symbols[key])
    taken = set(held)
    kept = [row for row in pairs if request_key(row.source_text) not in taken]
    return kept, [groups[key][0] for key in held]


def with_new_values(kept: Sequence[Example], held: Sequence[Example], seed: int) -> list[Example]:
    """Held-out pairs with numbers and names as people write them, which made-up pairs lack."""
    sample = [*held, *kept[:: len(kept) // len(held) + 1]]
    if notation_of([row.target_text for row in sample]) == TOKENS:
        return []
    grammar, rng, rows = _grammar(sample), random.Random(seed), []
    texts = [(row.source_text, row.target_text) for row in sample]
    recombiner = Recombiner(texts, grammar, ValueList(), unordered=False)
    for pair in recombiner.pairs[: len(held)]:
        for part in recombiner.values_of(pair)[:1]:
            if made_up := recombiner.made_up(part, rng):
                request, tree = pair.replaced(part, *made_up)
                target = grammar.style.write(grammar.write(tree))
                rows.append(Example.from_row({"source": request.text, "target": target}))
    return rows


def choose(
    source: Source,
    options: Sequence[Settings],
    plan_for: Callable[[Source, Settings], Plan | Unsuited],
    runner: Runner,
) -> Choice | None:
    """Try each preset's settings in turn, until one is perfect. None if none could be tried."""
    settings, seed = options[0], options[0]["seed"]
    unlabelled = replace(settings.data, aux="none", streams=None, stream_set=None, labeller=None)
    pairs = source.splits["train"]
    if settings.train_fraction < 1 or settings.drop_duplicates:
        pairs = prepare(source, unlabelled, seed).splits["train"]
    given = source.splits.get("validation")
    kept, held = (pairs, given) if given else hold_out(pairs, seed)
    unordered = source.task.unordered if settings.unordered is None else settings.unordered

    trials: list[Trial] = []
    for option in options if held else ():
        if option.preset == "pointer" and len(options) > 1 and any(t.score >= POOR for t in trials):
            continue  # it is the slowest by far, and generalizes least
        plan = plan_for(replace(source, splits={"train": kept}), _for_trial(option))
        if isinstance(plan, Unsuited):
            logger.info("Passing over %s. %s", option.preset, plan.reason)
            continue
        logger.info("Trying %s, with %d pairs held out.", option.preset, len(held))
        model, tokenizer, scores = runner.run_trial(plan)
        predictor = Predictor(model, tokenizer)
        found, hits = _judged(predictor, held, unordered)
        trials.append(
            trial := Trial(option.preset, model, bool(scores["train_fitted"]), found, hits)
        )
        if trial.score >= PERFECT and option is not options[-1]:
            trial.other_hits = _judged(predictor, with_new_values(kept, held, seed), unordered)[1]
        logger.info("%s gets %.1f%% of the held-out pairs right.", trial.preset, 100 * trial.score)
        if trial.score >= PERFECT:
            break
    if not trials:
        return None

    best = max(reversed(trials), key=lambda trial: (trial.fits, trial.score))
    scores = {f"trial_{trial.preset}_exact_match": trial.score for trial in trials}
    precision = settings.precision or DEFAULT_PRECISION
    calibration, figures = calibrate(best.predictions, best.hits, precision)
    objects = {
        "start": best.model,
        "new_rows": [] if given else held,
        "calibration": calibration,
        "trial_scores": scores | {f"trial_{name}": value for name, value in figures.items()},
    }
    return Choice(best.preset, "it did best on held-out pairs" if trials[1:] else "", objects)


def _for_trial(settings: Settings) -> Settings:
    """Its pairs have been chosen already, and nothing of it is kept or shared."""
    left_out = (
        "train_fraction",
        "drop_duplicates",
        "push_to_hub",
        "resume_from_checkpoint",
        "best_of",
    )
    stated, given = (
        {name: value for name, value in own.items() if name not in left_out}
        for own in (settings.stated, settings.given)
    )
    return replace(settings, stated=stated, given=given)


def _judged(
    predictor: Predictor, rows: Sequence[Example], unordered: bool
) -> tuple[list[Prediction], list[bool]]:
    found = predict(predictor, [row.input for row in rows], BATCH_SIZE)
    return found, [is_right(own, row, unordered) for own, row in zip(found, rows, strict=True)]
