"""Models that find the cells that a mission names."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.examples import Example, Scenes, score_prefix
from ..data.text import BLANK, read_json_rows
from ..data.tokenization import build_tokenizer
from ..evaluation.html import goal_html
from ..evaluation.scores import score_goals, top_is_goal
from ..evaluation.views import cosine_scorer, drawn, heatmap, view_mission
from ..markup import markdown
from ..models.checks import summarise
from ..models.configuration_goal import GoalConfig
from ..models.modeling_goal import GoalModel
from ..models.pipeline_goal import GoalFinder, best_cells
from ..models.shared import describe_factors, read_cells
from ..models.validation import InputError
from ..tasks.task import GoalTask
from ..training.arguments import CGPSTrainingArguments
from ..training.base_trainer import BaseTrainer
from ..training.goal_trainer import GoalTrainer
from .card import MODEL_ID_LINE, About, grid_code, write_card
from .kinds import GOAL_TASK, Attempt, Kind
from .record import RunRecord
from .saved import Answer, Evaluation, Figures, Page, Request, SavedModel
from .settings import SCENE_FIELDS, Settings, flags_of, pick

EXAMPLES = 3  # missions that the demo offers
PAPER = "[Spilsbury & Ilin (2022)](https://arxiv.org/abs/2207.02518)"
SCORERS = {
    "factored": f"The factored attention of {PAPER}",
    "plain": f"The plain attention that {PAPER} compare theirs to",
    "transformer": "A small Transformer, as a control",
}
SUPERVISIONS = {
    "goal_cells": "scenes whose goal cells were labelled",
    "learned_mask": "the last frames of demonstrations, with no goal labelled",
    "fixed_mask": "the cell faced at the end of demonstrations, with no goal labelled",
}


def reads(settings: Settings) -> set[str]:
    return {*SCENE_FIELDS, *flags_of(GoalConfig)}


def plan(task: GoalTask, settings: Settings) -> "GoalPlan":
    splits = task.splits(settings)
    if "train" not in splits:
        raise InputError("The task has no training scenes.")
    train = splits["train"]
    missions = [mission.split() for mission in set(train.missions)]
    tokenizer = build_tokenizer([Example(words, ()) for words in missions])
    config = GoalConfig(
        vocab_size=len(tokenizer),
        factors=describe_factors(task.factors),
        unread_channels=max(train.grids.shape[-1] - len(task.factors), 0),
        command_shapes=summarise(missions, by_one_side=True),
        **pick(settings, flags_of(GoalConfig)),
    )
    if config.supervision != "goal_cells":
        splits["train"] = replace(train, goals=None)  # so that no label can reach the model
    elif not train.column("goals").any():
        raise InputError("No training scene has a goal cell, so there is nothing to learn.")

    finder = GoalFinder(GoalModel(config), tokenizer)
    for split, scenes in splits.items():
        try:
            finder.encode(scenes.missions)
            read_cells(scenes.grids, config, len(scenes))
            if split != "train":
                scenes.column("goals")
        except InputError as error:
            raise InputError(f"In the {split} split: {error}") from None
    return GoalPlan(settings, tokenizer, task, splits, config)


@dataclass
class GoalPlan:
    settings: Settings
    tokenizer: PreTrainedTokenizerBase
    task: GoalTask
    splits: dict[str, Scenes]
    config: GoalConfig

    @property
    def example(self) -> str:
        return self._shown.missions[0]

    def describe_data(self) -> dict[str, dict[str, Any]]:
        return {
            name: {"rows": len(scenes), "sha256": scenes.fingerprint()}
            for name, scenes in self.splits.items()
        }

    def hash_pairs(self) -> None:
        return None

    def report_data(self) -> dict[str, float]:
        return {}

    def next_attempt(self, attempt: Attempt, model: PreTrainedModel, fit: float) -> Attempt:
        return attempt

    def build_trainer(self, args: CGPSTrainingArguments, attempt: Attempt) -> GoalTrainer:
        train, validation = self.splits["train"], self.splits.get("validation")
        return GoalTrainer(GoalModel(self.config), args, self.tokenizer, train, validation)

    def score_fit(self, trainer: BaseTrainer) -> dict[str, float]:
        train = self.splits["train"]
        scenes = train.endings() if train.goals is None else train
        return trainer.predict(scenes, metric_key_prefix="train").metrics

    def score_held_out(self, trainer: BaseTrainer) -> dict[str, float]:
        finder = GoalFinder(trainer.model, self.tokenizer)
        scores = {}
        for split, scenes in self.splits.items():
            if split != "train":
                logits = finder.logits(scenes.missions, scenes.grids)
                for name, value in score_goals(logits, scenes, self.task.act).items():
                    scores[f"{score_prefix(split)}_{name}"] = value
        return scores

    def write_card(self, record: RunRecord, model: PreTrainedModel) -> str:
        row = {"mission": self.example, "grid": self._shown.grids[0].tolist()}
        found = GoalFinder(model, self.tokenizer).record(row)
        config = self.config
        sparse = ", with an L1 penalty on word-attribute correlations" if config.sparsity else ""
        factors = markdown(" and ".join(factor["name"] for factor in config.factors))
        about = About(
            description=f"{SCORERS[config.scorer]}{sparse}. It has {record.scores['parameters']:,} "
            "parameters and finds the cells of a grid that a mission names, from their "
            f"{factors}. It was trained on {SUPERVISIONS[config.supervision]}.",
            usage=_usage(row | found),
            measure="The share of scenes whose best-scored cell is a goal",
            data=f"{record.data['train']['rows']:,} training scenes. {self.task.credit}",
            limits=[
                "It knows only the words of its training missions, and refuses any other.",
                "It reads neither word order nor where a cell is, so it cannot follow a relation.",
            ],
            task_type="reinforcement-learning",
        )
        return write_card(record, about)

    @property
    def _shown(self) -> Scenes:
        return self.splits.get("test", self.splits["train"])


def _usage(sample: Mapping[str, Any]) -> str:
    mission = json.dumps(sample["mission"], ensure_ascii=False)
    return f"""from transformers import AutoModel, AutoTokenizer

{MODEL_ID_LINE}
tokenizer = AutoTokenizer.from_pretrained(model_id, trust_remote_code=True)
model = AutoModel.from_pretrained(model_id, trust_remote_code=True)
{grid_code(sample["grid"])}inputs = tokenizer([{mission}], return_tensors="pt")
logits = model(**inputs, grid=[grid]).logits[0]
print((logits == logits.max()).nonzero().tolist())
# {sample["goals"]}"""


class SavedGoal(SavedModel):
    @cached_property
    def finder(self) -> GoalFinder:
        return GoalFinder(self.model, self.tokenizer)

    def answer(self, request: Request) -> Iterator[Answer]:
        """A typed mission is shown in a scene of the task. A file brings its own grids."""
        _refuse_decoding(request)
        if request.file is None:
            samples = self._samples(request)
            views = [view_mission(self.finder, *samples, text) for text in request.commands]
            for number, view in enumerate(views, start=1):
                record: dict[str, Any] = {"mission": view.mission, "goals": view.best}
                record["confidence"] = view.confidence
                if warning := " ".join(view.warnings):
                    record["warning"] = warning
                shown = _json(record) if request.format == "jsonl" else drawn(view)
                yield Answer(shown, warning=f"Row {number}: {warning}" if warning else None)
            return
        for place, row in read_json_rows(Path(request.file)).items():
            where = f"{request.file}, {place}"
            try:
                found = {"error": "The line is blank."} if row is BLANK else self.finder.record(row)
                note = f"{where}: {found['warning']}" if "warning" in found else None
                yield Answer(_json(found), warning=note)
            except InputError as error:
                yield Answer(_json({"error": str(error)}), f"{where}: {error}")

    def evaluate(self, request: Request) -> Evaluation:
        _refuse_decoding(request)
        if request.file:
            raise InputError("A goal model is scored on a task, and takes no --test_file.")
        task = self.task(request, GoalTask)
        changes = {"environment": request.environment} if request.environment else {}
        scenes = request.chosen_split(task.splits(self.recorded | changes), "the task")
        logits = self.finder.logits(scenes.missions, scenes.grids)
        hits = top_is_goal(logits, scenes.column("goals")).tolist()
        records = [
            {"mission": mission, "goals": best_cells(scores), "correct": hit}
            for mission, scores, hit in zip(scenes.missions, logits, hits, strict=True)
        ]
        return Evaluation(score_goals(logits, scenes, task.act), records)

    @property
    def figures(self) -> Figures:
        from ..evaluation.plots import Figure, goal_figure

        def goal(request: Request) -> Figure:
            samples, (mission,) = self._samples(request), request.commands
            return goal_figure(view_mission(self.finder, *samples, mission, request.scene))

        return {"goal": goal}

    def page(self) -> Page:
        samples = self._samples(Request()) if self.built_in_task(GoalTask) else None
        table = heatmap(self.model, self.tokenizer) if cosine_scorer(self.model) else None

        def show(mission: str, scene: int) -> str:
            self.finder.processor.read(mission)
            return goal_html(samples and view_mission(self.finder, *samples, mission, scene), table)

        # The held-out missions come last.
        missions = list(dict.fromkeys(reversed(samples[1].missions))) if samples else []
        return Page(
            "From a mission to its goal",
            "finds the cells of a grid that a mission names",
            PAPER,
            list(self.finder.processor.words),
            missions[:EXAMPLES],
            show,
            has_scenes=samples is not None,
        )

    def _samples(self, request: Request) -> tuple[GoalTask, Scenes]:
        """Scenes to show the model on, which need no extra."""
        task = self.task(request, GoalTask)
        splits = task.splits(self.recorded | {"environment": "generated", "scenes_per_mission": 1})
        held_out = [scenes for split, scenes in splits.items() if split != "train"]
        return task, Scenes.join(held_out or [splits["train"]])


def _json(record: dict[str, Any]) -> str:
    return json.dumps(record, ensure_ascii=False)


def _refuse_decoding(request: Request) -> None:
    if request.decoding:
        raise InputError(f"A goal model does not decode, so it takes no --{min(request.decoding)}.")


KIND = Kind(reads, plan, SavedGoal, tasks=(GOAL_TASK,))
