"""Choosing a preset by its results on held-out pairs, and calibrating it there.

Each candidate has a trial: a run of its own, on the pairs that are not held out. The winner then
trains on all of them. Trials are kept until that has finished, so a stopped run resumes in them.
"""

import logging
import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple, Protocol

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.examples import Example, request_key
from ..evaluation.calibration import calibrate
from ..evaluation.scores import is_right, predict
from ..induction.grammar import induce_grammar, notation_of
from ..models.anchor_grammar import Grammar, is_slot, key_of, name_of
from ..models.prediction import Prediction, Predictor
from ..models.programs import TOKENS, parse
from ..tasks.selection import Source, prepare
from .kinds import Plan, Unsuited
from .settings import LENGTHS, Settings, pick

logger = logging.getLogger(__name__)

# The shares of the requests that are held out: the longest programs, those with the rarest
# compounds, and any. The first two show how a model generalizes, and most are for calibration.
LONGEST, RAREST, RANDOM = 0.05, 0.03, 0.14
MOST_REQUESTS = 3000  # of a larger set, no more are held out than of one this large
LEAST_REQUESTS = 40  # with fewer, the held-out rows could not tell two models apart
PERFECT = 0.99  # of 100 rows, all; of more, a slip in the data is forgiven
SAMPLE = 500  # pairs that show the shape of the programs
LEARNED = 0.95  # an anchor model that gets fewer of its own pairs right has a second round
POOR = 0.5  # the share under which a slow model is worth its trial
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


class HeldOut(NamedTuple):
    kept: list[Example]
    rows: list[Example]  # one for each request
    hard: int = 0  # so many come first that were picked for being hard


@dataclass
class Trial:
    preset: str
    model: PreTrainedModel
    fits: bool
    predictions: list[Prediction]
    hits: list[bool]

    @property
    def score(self) -> float:
        return fmean(self.hits)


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
    if _are_flat_calls(pairs):
        # Made-up pairs have few wordings. A tree that is perfect on them still fails on others.
        return {"anchor": "the programs take their values from the requests", "tree": ""}
    return pick(presets, ("tree", "anchor"))


def has_enough(pairs: Sequence[Example]) -> bool:
    return len({request_key(row.source_text) for row in pairs}) >= LEAST_REQUESTS


def _are_flat_calls(pairs: Sequence[Example]) -> bool:
    """Whether arguments hold words of the request, and no call holds another."""
    sample = pairs[:: len(pairs) // SAMPLE + 1]
    grammar = Grammar(induce_grammar([(row.source_text, row.target_text) for row in sample]))
    rules = list(zip(grammar.labels, grammar.rules, strict=True))
    calls = {
        i for i, (own, _) in enumerate(rules) if not (is_slot(own) or key_of(own)) and name_of(own)
    }
    is_nested = any(calls.intersection(rule.children) for _, rule in rules[1:])
    return not is_nested and any(name_of(label) and rule.ways for label, rule in rules)


def hold_out(pairs: Sequence[Example], seed: int) -> HeldOut:
    """No symbol leaves the kept pairs."""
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
        hard = len(held)  # as the random ones come last
        wanted = len(held) + round(share * min(len(keys), MOST_REQUESTS))
        for key in ranking:
            if len(held) < wanted and key not in held and all(left[s] > 1 for s in symbols[key]):
                held.append(key)
                left.subtract(symbols[key])
    taken = set(held)
    kept = [row for row in pairs if request_key(row.source_text) not in taken]
    return HeldOut(kept, [groups[key][0] for key in held], hard)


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
    kept, held, hard = HeldOut(pairs, given) if given else hold_out(pairs, seed)
    unordered = source.task.unordered if settings.unordered is None else settings.unordered

    trials: list[Trial] = []
    trial_source = replace(source, splits={"train": kept})
    for option in options if held else ():
        if option.preset == "pointer" and len(options) > 1 and any(t.score >= POOR for t in trials):
            continue  # it is the slowest by far, and generalizes least
        plan = plan_for(trial_source, _for_trial(option))
        if isinstance(plan, Unsuited):
            logger.info("Passing over %s. %s", option.preset, plan.reason)
            continue
        logger.info("Trying %s, with %d pairs held out.", option.preset, len(held))
        model, tokenizer, scores = runner.run_trial(plan)
        fit = scores["train_exact_match"]
        if option.preset == "anchor" and fit < LEARNED and not option.keys() & LENGTHS:
            logger.info("It gets only %.1f%% of its own pairs right, and trains on.", 100 * fit)
            objects = {**option.objects, "start": model, "start_is_unfinished": True}
            plan = plan_for(trial_source, replace(_for_trial(option), objects=objects))
            assert not isinstance(plan, Unsuited)
            model, tokenizer, scores = runner.run_trial(plan)
        found, hits = _judged(Predictor(model, tokenizer), held, unordered)
        trial = Trial(option.preset, model, bool(scores["train_fitted"]), found, hits)
        trials.append(trial)
        logger.info("%s gets %.1f%% of the held-out pairs right.", trial.preset, 100 * trial.score)
        if trial.score >= PERFECT:
            break
    if not trials:
        return None

    best = best_of(trials)
    scores = {f"trial_{trial.preset}_exact_match": trial.score for trial in trials}
    precision = settings.precision or DEFAULT_PRECISION
    calibration, figures = calibrate(best.predictions, best.hits, precision, hard)
    objects = {
        "start": best.model,
        "new_rows": [] if given else held,
        "calibration": calibration,
        "trial_scores": scores | {f"trial_{name}": value for name, value in figures.items()},
    }
    return Choice(
        best.preset, "no other did clearly better on held-out pairs" if trials[1:] else "", objects
    )


def best_of(trials: Sequence[Trial]) -> Trial:
    """The best of those that fit. `anchor` yields only to a lead that is more than chance.

    A hundred rows cannot tell close scores apart, and `anchor` reads wordings that no pair has.
    """
    best = max(trials, key=lambda trial: (trial.fits, trial.score))
    for trial in trials:
        if trial.preset == "anchor" and trial.fits == best.fits:
            differing = sum(a != b for a, b in zip(trial.hits, best.hits, strict=True))
            if sum(best.hits) - sum(trial.hits) < math.sqrt(differing) or not differing:
                return trial
    return best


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
