"""The default preset: chosen by trials on held-out pairs, and calibrated there."""

import math
import random
from itertools import product

import pytest
from transformers import TrainerCallback

from modeling_cgps_aux import Example, InputError, train
from modeling_cgps_aux.data import tokenization
from modeling_cgps_aux.data.examples import request_key
from modeling_cgps_aux.evaluation.calibration import calibrate
from modeling_cgps_aux.models.checks import judge
from modeling_cgps_aux.models.prediction import Prediction
from modeling_cgps_aux.runs import anchor, choosing
from modeling_cgps_aux.runs.choosing import Trial, best_of, hold_out
from modeling_cgps_aux.runs.planning import make_plan

NAMES, TIES = ["Ada", "Bo", "Chen", "Dara", "Eli"], ["boss", "aunt", "coach"]
NESTED = [
    {
        "source": f"{verb} {' '.join(f'the {tie} of' for tie in ties)} {name}",
        "target": "(".join([verb, *ties, name]) + ")" * (1 + len(ties)),
    }
    for depth in range(3)
    for verb, name, *ties in product(["find", "ring"], NAMES, *[TIES] * depth)
]
TIMERS = [
    {"source": f"{verb} for {n} minutes", "target": f'{{"tool": "{verb}", "minutes": {n}}}'}
    for verb, n in product(["wait", "bake"], range(2, 60, 2))
]
QUICK = {"max_steps": 60, "hidden_size": 32, "disable_tqdm": True}


def test_held_out_pairs_have_the_longest_programs_and_leak_nothing():
    longest = {"source": "find a b c d", "target": "find(boss(boss(boss(boss(Bo)))))"}
    alone = {"source": "zap a b c d e", "target": "zap(boss(boss(boss(boss(boss(Bo))))))"}
    rows = [*NESTED, longest, alone, *({**row, "source": f"{row['source']}!"} for row in NESTED)]
    kept, held, hard = hold_out(list(map(Example.from_row, rows)), seed=0)
    assert held[0].target_text == longest["target"] and 0.2 < len(held) / len(NESTED) < 0.25
    assert 0.3 < hard / len(held) < 0.45
    assert alone["target"] in [row.target_text for row in kept]  # no other pair has its function
    assert not {request_key(r.source_text) for r in kept} & {
        request_key(r.source_text) for r in held
    }


def test_it_stops_at_a_perfect_tree_which_then_trains_on_all_pairs(tmp_path):
    result = train(train_dataset=NESTED, output_dir=tmp_path, **QUICK)
    assert result.record.settings["preset"] == "tree" and "--preset" not in result.record.command
    assert result.scores["trial_tree_exact_match"] == 1
    assert "trial_anchor_exact_match" not in result.scores
    assert (
        result.record.data["train"]["rows"] == len(NESTED) and not (tmp_path / ".trials").exists()
    )


@pytest.mark.parametrize(
    "tree_only, anchor_fits, winner", [(12, True, "anchor"), (18, True, "tree"), (2, False, "tree")]
)
def test_anchor_yields_to_a_clear_lead_or_where_it_does_not_fit(tree_only, anchor_fits, winner):
    hits = [True] * tree_only + [False] * 10
    tree = Trial("tree", None, True, [], hits)
    anchor = Trial("anchor", None, anchor_fits, [], [not hit for hit in hits])
    assert best_of([tree, anchor]).preset == winner


def test_more_words_than_a_tree_can_have_leave_the_choice_to_anchor(tmp_path, monkeypatch):
    monkeypatch.setattr(tokenization, "MAX_VOCABULARY", 5)
    result = train(train_dataset=NESTED, output_dir=tmp_path, **QUICK | {"max_steps": 10})
    assert result.record.settings["preset"] == "anchor"
    with pytest.raises(InputError, match=r"different words.*--preset anchor"):
        make_plan({"train_dataset": NESTED, "preset": "tree"})


class Rounds(TrainerCallback):
    """Each training's steps and rate, and its weights at the start and at the end."""

    def __init__(self):
        self.schedules, self.weights = [], []

    def on_train_begin(self, args, *others, model, **kwargs):
        self.schedules.append((args.max_steps, args.learning_rate))
        self.on_train_end(model=model)

    def on_train_end(self, *args, model, **kwargs):
        self.weights.append(model.network.words.weight.sum().item())


@pytest.mark.parametrize("learned, second_round", [(0.0, []), (1.1, [(12, 3e-3)])])
def test_a_trial_that_has_not_learned_its_pairs_trains_on_before_it_is_judged(
    learned, second_round, tmp_path, monkeypatch
):
    monkeypatch.setattr(choosing, "LEARNED", learned)
    monkeypatch.setattr(anchor, "STEPS_AT_500", 0)
    monkeypatch.setattr(anchor, "LEAST_STEPS", 20)
    settings = {"preset": "anchor", "precision": 0.9, "hidden_size": 8, "disable_tqdm": True}
    train(train_dataset=TIMERS, output_dir=tmp_path, callbacks=[rounds := Rounds()], **settings)
    assert rounds.schedules == [(20, 3e-3), *second_round, (7, 1.5e-3)]
    assert rounds.weights[1:-1:2] == rounds.weights[2::2]  # each goes on from the last


class Steps(TrainerCallback):
    def __init__(self, most=math.inf):
        self.count, self.most = 0, most

    def on_step_end(self, *args, **kwargs):
        self.count += 1
        if self.count > self.most:
            raise KeyboardInterrupt


def test_flat_calls_stop_at_a_perfect_anchor_and_no_trial_is_trained_twice(tmp_path):
    settings = {"train_dataset": TIMERS, "output_dir": tmp_path, **QUICK}
    with pytest.raises(KeyboardInterrupt):
        train(**settings, callbacks=[Steps(most=60 + 5)])
    result = train(**settings, callbacks=[steps := Steps()])
    assert steps.count == 60 and result.record.settings["preset"] == "anchor"
    assert result.scores["trial_anchor_exact_match"] == 1
    assert "trial_tree_exact_match" not in result.scores
    assert "Too few" in result.record.trust and result.model.config.calibration

    assert train(**settings, callbacks=[steps]).scores == result.scores and steps.count == 60
    with pytest.raises(InputError, match="holds another run"):
        train(**settings | {"train_dataset": NESTED}, callbacks=[steps])
    assert steps.count == 60


@pytest.mark.parametrize("precision", [0.8, 0.9])
def test_the_confidence_is_a_chance_and_the_threshold_gives_the_precision(precision):
    rng = random.Random(0)

    def draw(count):
        margins = [rng.uniform(0, 8) for _ in range(count)]
        hits = [rng.random() < 1 / (1 + math.exp(3 - margin)) for margin in margins]
        return [Prediction("", evidence={"margin": margin}) for margin in margins], hits

    calibration, figures = calibrate(*draw(1000), precision)
    assert judge(calibration, {"margin": 3.0})[0] == pytest.approx(0.5, abs=0.06)
    kept = [
        hit for own, hit in zip(*draw(5000), strict=True) if not judge(calibration, own.evidence)[1]
    ]
    share = sum(kept) / len(kept)
    assert precision - 0.02 < share and figures["answered_exact_match"] == pytest.approx(
        share, abs=0.04
    )
    assert calibration["threshold"] == 0.5 or share < precision + 0.02


def test_the_share_answered_counts_every_warning():
    rows = [Prediction("", evidence={"margin": 8.0, "has_reasons": n % 4 == 0}) for n in range(40)]
    figures = calibrate(rows, [n != 0 for n in range(40)], 0.9)[1]
    assert figures == {"rows": 40, "usual_rows": 40, "answered": 0.75, "answered_exact_match": 1.0}


def test_rows_picked_for_being_hard_do_not_lower_the_confidence_of_usual_ones():
    rows = [Prediction("", evidence={"margin": 2.0})] * 200
    hits = [n % 5 == 0 for n in range(80)] + [n % 20 != 0 for n in range(120)]
    calibration, figures = calibrate(rows, hits, 0.9, hard=80)
    assert 0.85 < judge(calibration, {"margin": 2.0}).confidence < 0.95
    assert (figures["answered"], figures["answered_exact_match"]) == (1, 0.95)
