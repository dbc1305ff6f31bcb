"""The plan of a run that turns commands into actions."""

import logging
import random
from abc import abstractmethod
from dataclasses import dataclass, replace
from itertools import compress
from statistics import fmean
from typing import Any, ClassVar

from transformers import GenerationConfig, PreTrainedModel

from ...checkpoints.record import RunRecord
from ...data.examples import Example, Splits, distinct, fingerprint, score_prefix
from ...evaluation.misses import is_right
from ...evaluation.overlap import Overlap, pairs_hash
from ...evaluation.scores import score
from ...hub.card import About, write_card
from ...models.prediction import Prediction, Predictor
from ...models.processing_cgps import processor_for
from ...tasks.selection import HELD_OUT, Data
from ...tasks.task import OWN_DATA, Task
from ...training.arguments import CGPSTrainingArguments
from ...training.base_trainer import BaseTrainer
from ...training.long_rows import LONG
from ...training.trainer import CGPSTrainer
from ..plan import Attempt, Plan
from .card import about_sequence_model

logger = logging.getLogger(__name__)

LENGTH_LIMIT_FACTOR = 4  # times the longest training target
MAX_EXTRA_TOKENS = 768  # beyond that target, however long it is
SAMPLE_POOL = 64  # training pairs among which the card's examples are sought
TUNING_STRIDE = 10  # where no validation split is like it, tune on every tenth row of a split


@dataclass
class Seq2SeqPlan(Plan):
    task: Task
    data: Data
    can_deepen: ClassVar[bool] = True
    fit_sample: ClassVar[int] = 4096  # training pairs that are decoded to see whether it fits them

    @property
    @abstractmethod
    def description(self) -> tuple[str, str]:
        """For the card: what kind of model it is, and what it was trained on besides the pairs."""

    @abstractmethod
    def new_model(self, deepenings: int) -> PreTrainedModel: ...

    @property
    def splits(self) -> Splits:
        return self.data.splits

    @property
    def known_pairs(self) -> list[Example]:
        """Those that hold all the words that the model will know."""
        return self.splits["train"]

    @property
    def length_limit(self) -> int:
        return _limit_for(self.splits["train"])

    @property
    def is_own_test(self) -> bool:
        """Whether the test rows are the user's: nothing was tuned on them, and none is shown."""
        given = {**self.settings, **self.settings.objects}
        has_rows = any(given.get(name) is not None for name in HELD_OUT["test"])
        return self.settings.task == OWN_DATA or (has_rows and not self.task.world)

    @property
    def example(self) -> str:
        source = self.samples()[0].source
        return getattr(source, "written", "") or " ".join(source)

    def describe_data(self) -> dict[str, dict[str, Any]]:
        return {
            name: {"rows": len(rows), "sha256": fingerprint(rows)}
            for name, rows in self.splits.items()
        }

    def hash_pairs(self) -> str:
        return pairs_hash(self.splits["train"])

    def report_data(self) -> dict[str, float]:
        if report := self.data.report():
            logger.info("%s", report)
        figures: dict[str, float] = {}
        for split, rows in self.splits.items():
            if split != "train":
                overlap = Overlap.of(rows, self.known_pairs)
                for warning in overlap.warnings(split):
                    logger.warning("%s", warning)
                figures |= {f"data_{split}_{name}": n for name, n in overlap.counts().items()}
        for split, rows in self.splits.items():
            if (induced := self.data.induced) and (induced.predicts or split == "train"):
                figures[f"rules_{split}_exact_match"] = fmean(map(induced.explains, rows))
        return figures

    def build_model(self, deepenings: int = 0) -> PreTrainedModel:
        model = self.new_model(deepenings)
        model.generation_config = GenerationConfig(
            max_new_tokens=self.length_limit,
            decoder_start_token_id=model.config.pad_token_id,
            pad_token_id=model.config.pad_token_id,
            eos_token_id=model.config.eos_token_id,
        )
        return model

    def training_pairs(self, attempt: Attempt) -> list[Example]:
        return self.splits["train"]

    def build_trainer(self, args: CGPSTrainingArguments, attempt: Attempt) -> CGPSTrainer:
        model, train = self.build_model(attempt.deepenings), self.training_pairs(attempt)
        return CGPSTrainer(model, args, self.tokenizer, train, self.splits.get("validation"))

    def score_fit(self, trainer: BaseTrainer) -> dict[str, float]:
        """On the distinct pairs: all if a restart hangs on them, as misses hide in rare ones.

        Those that induced rules do not explain are left out: no restart would fit a wrong output.
        """
        rows = distinct(self.splits["train"])
        if self.data.induced:
            rows = list(filter(self.data.induced.explains, rows))
        if not self.settings.max_restarts and len(rows) > self.fit_sample:
            rows = random.Random(0).sample(rows, self.fit_sample)
        short = [row for row in rows if len(row.target) <= LONG]
        if 0 < len(short) < len(rows) and processor_for(self.tokenizer, trainer.model.config).words:
            return self._score_apart(trainer, short, [r for r in rows if len(r.target) > LONG])
        return trainer.predict(rows, metric_key_prefix="train").metrics

    def _score_apart(
        self, trainer: Any, short: list[Example], long: list[Example]
    ) -> dict[str, float]:
        """Or a model that has not learned to stop would run every row to the long ones' limit."""
        first = trainer.predict(short, None, "train", max_new_tokens=_limit_for(short))
        found = first.predictions + trainer.predict(long, None, "train").predictions
        scores = score(Predictor(trainer.model, self.tokenizer), found, short + long)
        return {f"train_{name}": value for name, value in scores.items()}

    def next_attempt(self, attempt: Attempt, model: PreTrainedModel, fit: float) -> Attempt:
        """Only a first and near miss is put down to the seed."""
        if self.can_deepen and (fit < self.settings.deepen_below or attempt.restarts):
            logger.info("The next attempt has one more encoder layer.")
            return replace(attempt, deepenings=attempt.deepenings + 1)
        return attempt

    def score_held_out(self, trainer: BaseTrainer) -> dict[str, float]:
        scores: dict[str, float] = {}
        for split, rows in self.splits.items():
            if split == "train":
                continue
            output = trainer.predict(rows, metric_key_prefix=(prefix := score_prefix(split)))
            scores |= output.metrics
            has_validation = "validation" in self.splits and split in ("validation", "test")
            is_own = split.startswith("file_") or (self.is_own_test and split == "test")
            is_tuned_on = not (has_validation or is_own or self.settings.task == OWN_DATA)
            is_tuned_on |= split == "test" and self.settings.tuned_on_tenth
            if is_tuned_on and len(rows) > 1:
                hits = list(map(is_right, output.predictions, rows))
                scores[f"{prefix}_tuning_exact_match"] = fmean(hits[::TUNING_STRIDE])
                del hits[::TUNING_STRIDE]
                scores[f"{prefix}_untuned_exact_match"] = fmean(hits)
        return scores

    def write_card(self, record: RunRecord, model: PreTrainedModel) -> str:
        predictor = Predictor(model, self.tokenizer)
        rows = self.samples()
        if self.is_own_test:
            pool = self.splits["train"][:: len(self.splits["train"]) // SAMPLE_POOL + 1]
            hits = map(is_right, predictor.stream([row.input for row in pool]), pool)
            rows = _spread(list(compress(pool, hits)) or pool)
        samples = list(predictor.stream([row.input for row in rows]))
        return write_card(record, self.about(record, samples))

    def about(self, record: RunRecord, samples: list[Prediction]) -> About:
        credit, induced = self.task.credit, self.data.report()
        return about_sequence_model(record, *self.description, credit, samples, induced)

    def samples(self) -> list[Example]:
        """A few readable commands to show the model on, from a benchmark's test set if any."""
        known = {word for row in self.known_pairs for word in row.source}
        test = [] if self.is_own_test else self.splits.get("test", [])
        return _spread([row for row in test if known >= set(row.source)] or self.splits["train"])


def _limit_for(examples: list[Example]) -> int:
    longest = max(len(row.target) for row in examples)
    return min(LENGTH_LIMIT_FACTOR * longest, longest + MAX_EXTRA_TOKENS) + 1


def _spread(examples: list[Example]) -> list[Example]:
    """Up to three, from short to long."""
    rows = sorted(examples, key=lambda row: len(row.target))
    picked = (rows[len(rows) * k // 8] for k in (1, 3, 6))
    return list({tuple(row.source): row for row in picked}.values())
