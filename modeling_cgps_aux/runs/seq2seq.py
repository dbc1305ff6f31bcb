"""The plan that all kinds of model share that turn a command into a sequence."""

import json
import logging
import random
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import compress
from statistics import fmean
from typing import Any, ClassVar

from transformers import GenerationConfig, PreTrainedModel, PreTrainedTokenizerBase

from ..data.examples import Example, Splits, distinct, fingerprint, score_prefix
from ..evaluation.scores import in_training, is_right, overlap_scores
from ..markup import code_block
from ..models.prediction import Prediction, Predictor
from ..models.validation import InputError
from ..tasks.selection import HELD_OUT, Data
from ..tasks.task import OWN_DATA, TASK_OPTIONS, Task
from ..training.arguments import CGPSTrainingArguments
from ..training.base_trainer import BaseTrainer
from ..training.trainer import CGPSTrainer
from .card import MODEL_ID_LINE, TEXT_TO_TEXT, About, grid_code, write_card
from .kinds import Attempt
from .loading import avoid_short_cache, find_record
from .record import RunRecord
from .settings import DATA_FIELDS, TRAINER_FIELDS, Settings
from .training_pairs import pairs_hash, report_overlap

logger = logging.getLogger(__name__)

LENGTH_LIMIT_FACTOR = 4  # times the longest training target
MAX_EXTRA_TOKENS = 768  # beyond that target, however long it is
SAMPLE_POOL = 64  # training pairs among which the card's examples are sought
TUNING_STRIDE = 10  # where no validation split is like it, tune on every tenth row of a split

OF_STREAMS = {"aux", "labeller", "stream_set", "streams", "stream_kinds", "label_fraction"}
OF_STREAMS |= {"labelled_share", "loss_weights", "outermost_weight", "steps_per_example"}


def common_settings() -> set[str]:
    """Those that any model of pairs reads. A user's task may add to them at any time."""
    return {*DATA_FIELDS, *TASK_OPTIONS, *TRAINER_FIELDS, "max_restarts", "best_of"} - OF_STREAMS


@dataclass
class Seq2SeqPlan(ABC):
    """A `Plan` for pairs. A kind gives its model and its description, and may replace the rest."""

    settings: Settings
    tokenizer: PreTrainedTokenizerBase
    task: Task
    data: Data

    fit_sample: ClassVar[int] = 4096  # training pairs that are decoded to see whether it fits them
    # For the card.
    decoding: ClassVar[str] = "decoded greedily"
    limits: ClassVar[tuple[str, ...]] = (
        "It knows only the words of its training commands, and refuses any other.",
        "It does not check grammar: known words in a meaningless order still give an output.",
    )

    @abstractmethod
    def new_model(self, deepenings: int) -> PreTrainedModel:
        """With this many more encoder layers than its settings ask for."""

    @property
    @abstractmethod
    def description(self) -> tuple[str, str]:
        """For the card: what kind of model it is, and what it was trained on besides the pairs."""

    # The data

    @property
    def splits(self) -> Splits:
        return self.data.splits

    @property
    def known_pairs(self) -> list[Example]:
        """Those that hold all the words that the model will know."""
        return self.splits["train"]

    @property
    def is_own_test(self) -> bool:
        """Whether the test rows are the user's: nothing was tuned on them, and none is shown."""
        given = {**self.settings, **self.settings.objects}
        has_rows = any(given.get(name) is not None for name in HELD_OUT["test"])
        return self.settings.task == OWN_DATA or (has_rows and not self.task.world)

    def describe_data(self) -> dict[str, dict[str, Any]]:
        """A user's kinds of row only group the scores, so they are no part of the data's hash."""
        described = {}
        for name, rows in self.splits.items():
            if self.settings.task == OWN_DATA:
                rows = [replace(row, case=None) for row in rows]
            described[name] = {"rows": len(rows), "sha256": fingerprint(rows)}
        return described

    def hash_pairs(self) -> str:
        return pairs_hash(self.splits["train"])

    def report_data(self) -> dict[str, float]:
        if report := self.data.report():
            logger.info("%s", report)
        figures: dict[str, float] = {}
        for split, rows in self.splits.items():
            if split != "train":
                figures |= report_overlap(split, rows, self.known_pairs)
        for split, rows in self.splits.items():
            if (induced := self.data.induced) and (induced.predicts or split == "train"):
                figures[f"rules_{split}_exact_match"] = fmean(map(induced.explains, rows))
        return figures

    # Training

    @property
    def length_limit(self) -> int:
        longest = max(len(row.target) for row in self.splits["train"])
        return min(LENGTH_LIMIT_FACTOR * longest, longest + MAX_EXTRA_TOKENS) + 1

    def build_model(self, deepenings: int = 0) -> PreTrainedModel:
        """It decodes as it is trained: any beams, bans and forced tokens of its own are gone."""
        model = self.new_model(deepenings)
        config = model.config
        config.calibration = self.settings.objects.get("calibration")  # none that it started with
        start = getattr(config, "decoder_start_token_id", None)
        model.generation_config = GenerationConfig(
            max_new_tokens=self.length_limit,
            decoder_start_token_id=config.pad_token_id if start is None else start,
            pad_token_id=config.pad_token_id,
            eos_token_id=config.eos_token_id,
        )
        avoid_short_cache(model)
        return model

    def training_pairs(self, attempt: Attempt) -> list[Example]:
        return [
            replace(example, aux=attempt.filled[row]) if row in attempt.filled else example
            for row, example in enumerate(self.splits["train"])
        ]

    def build_trainer(self, args: CGPSTrainingArguments, attempt: Attempt) -> CGPSTrainer:
        model, train = self.build_model(attempt.deepenings), self.training_pairs(attempt)
        return CGPSTrainer(model, args, self.tokenizer, train, self.splits.get("validation"))

    def next_attempt(self, attempt: Attempt, model: PreTrainedModel, fit: float) -> Attempt:
        """A model that reads `deepen_below` grows. Only a first, near miss is put down to luck."""
        can_deepen = "deepen_below" not in self.settings.unread
        if can_deepen and (fit < self.settings.deepen_below or attempt.restarts):
            logger.info("The next attempt has one more encoder layer.")
            return replace(attempt, deepenings=attempt.deepenings + 1)
        return attempt

    # Scoring

    def score_fit(self, trainer: BaseTrainer) -> dict[str, float]:
        """On the distinct pairs: all if a restart hangs on them, as misses hide in rare ones.

        Those that induced rules do not explain are left out: no restart would fit a wrong output.
        """
        rows = distinct(self.splits["train"])
        if self.data.induced:
            rows = list(filter(self.data.induced.explains, rows))
        if not self.settings.max_restarts and len(rows) > self.fit_sample:
            rows = random.Random(0).sample(rows, self.fit_sample)
        return trainer.predict(rows, metric_key_prefix="train").metrics

    def score_held_out(self, trainer: BaseTrainer) -> dict[str, float]:
        scores: dict[str, float] = {}
        for split, rows in self.splits.items():
            if split == "train":
                continue
            output = trainer.predict(rows, metric_key_prefix=(prefix := score_prefix(split)))
            scores |= output.metrics
            hits = self._hits(output.predictions, rows)
            overlap = overlap_scores(hits, in_training(rows, self.splits["train"]))
            scores |= {f"{prefix}_{name}": value for name, value in overlap.items()}
            if self._is_tuned_on(split) and len(rows) > 1:
                scores[f"{prefix}_tuning_exact_match"] = fmean(hits[::TUNING_STRIDE])
                del hits[::TUNING_STRIDE]
                scores[f"{prefix}_untuned_exact_match"] = fmean(hits)
        return scores

    def _hits(self, predictions: Iterable[Prediction], rows: list[Example]) -> list[bool]:
        unordered = bool(self.settings.unordered)
        return [is_right(*pair, unordered) for pair in zip(predictions, rows, strict=True)]

    def _is_tuned_on(self, split: str) -> bool:
        """Presets are tuned on a tenth of each generated split that has no validation set."""
        if split == "test" and self.settings.tuned_on_tenth:
            return True
        has_validation = "validation" in self.splits and split in ("validation", "test")
        is_own = split.startswith("file_") or (self.is_own_test and split == "test")
        is_real = self.settings.task == OWN_DATA or self.task.is_written_by_people
        return not (has_validation or is_own or is_real)

    # The card

    @property
    def example(self) -> str:
        return self.samples()[0].source_text

    def samples(self) -> list[Example]:
        """A few readable commands to show the model on, from a benchmark's test set if any."""
        known = {word for row in self.known_pairs for word in row.source}
        test = [] if self.is_own_test else self.splits.get("test", [])
        return _spread([row for row in test if known >= set(row.source)] or self.splits["train"])

    def write_card(self, record: RunRecord, model: PreTrainedModel) -> str:
        predictor, rows = Predictor(model, self.tokenizer), self.samples()
        if self.is_own_test:
            pool = self.splits["train"][:: len(self.splits["train"]) // SAMPLE_POOL + 1]
            hits = self._hits(predictor.stream([row.input for row in pool]), pool)
            rows = _spread(list(compress(pool, hits)) or pool)
        samples, grid = list(predictor.stream([row.input for row in rows])), rows[0].grid
        widget = [{"text": sample.source, "output": {"text": sample.text}} for sample in samples]
        kind, supervision = self.description
        data = f"{record.data['train']['rows']:,} training pairs. {self.task.credit}".strip()
        if report := self.data.report():
            data += f"\n\n{code_block(report, 'text')}"
        inputs = "the command" if grid is None else "the command and the grid"
        about = About(
            description=f"{kind}. It has {record.scores['parameters']:,} parameters and turns a "
            "command into a sequence of actions. It was trained on command-action pairs and "
            f"{supervision}.",
            usage=_usage(samples[0], grid),
            measure=f"Exact match of the whole output, {self.decoding} from {inputs} alone",
            data=data,
            limits=list(self.limits),
            task_type=TEXT_TO_TEXT,
            widget=widget if grid is None else None,  # a widget cannot take a grid
        )
        return write_card(record, about)


def require_earlier_pairs(
    settings: Settings, train: list[Example], known_words: Collection[str] = ()
) -> None:
    """Training all weights of one of our models on a few new pairs would wipe out the rest."""
    start = settings.model_name_or_path
    if not (settings.allow_forgetting or may_hold_earlier_pairs(start, train, known_words)):
        raise InputError(
            f"Trained on these pairs alone, {start} would forget what they lack. Put them in one "
            "file with the pairs that it was trained on, or pass --allow_forgetting."
        )


def may_hold_earlier_pairs(start: str, train: list[Example], known_words: Collection[str]) -> bool:
    """A checkpoint does not keep its pairs, but it does keep their number and their words."""
    if (record := find_record(start)) and len(train) < record.data["train"]["rows"]:
        return False
    return {word for row in train for word in row.source}.issuperset(known_words)


def _spread(examples: list[Example]) -> list[Example]:
    """Up to three, from short to long."""
    rows = sorted(examples, key=lambda row: len(row.target))
    picked = (rows[len(rows) * k // 8] for k in (1, 3, 6))
    return list({tuple(row.source): row for row in picked}.values())


def _usage(sample: Prediction, grid: Any) -> str:
    command = json.dumps(sample.source, ensure_ascii=False)
    setup, keywords = ("", "") if grid is None else (grid_code(grid.tolist()), ", grid=[grid]")
    return f"""from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

{MODEL_ID_LINE}
tokenizer = AutoTokenizer.from_pretrained(model_id, trust_remote_code=True)
model = AutoModelForSeq2SeqLM.from_pretrained(model_id, trust_remote_code=True)
{setup}output = model.generate(**tokenizer([{command}], return_tensors="pt"){keywords})
print(tokenizer.decode(output[0], skip_special_tokens=True))
# {sample.text}"""
