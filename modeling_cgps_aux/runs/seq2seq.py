"""What all families that turn a command into a sequence share."""

import json
import logging
import random
from abc import abstractmethod
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, ClassVar

from transformers import GenerationConfig, PreTrainedModel

from ..data.examples import Example, Splits, distinct, fingerprint, score_prefix
from ..data.files import read_commands, read_pairs
from ..data.spelling import split_like
from ..data.streams import COUNTER_MEANINGS, label, labeller_of
from ..evaluation.html import explanation_html
from ..evaluation.overlap import Overlap, pairs_hash
from ..evaluation.scores import is_right, judged_record, predict, progress_bar, score
from ..evaluation.views import Explanation, aligned
from ..markup import code_block
from ..models.prediction import Command, Prediction, Predictor
from ..models.processing import processor_for
from ..models.shared import ACTION
from ..models.validation import InputError
from ..tasks import data_folder, labellers, load_splits
from ..tasks.own_data import find_file
from ..tasks.selection import DATASETS, HELD_OUT, Data, Source, read_source
from ..tasks.task import OWN_DATA, Task
from ..training.arguments import CGPSTrainingArguments
from ..training.base_trainer import BaseTrainer
from ..training.batching import LONG
from ..training.trainer import CGPSTrainer
from .card import MODEL_ID_LINE, About, widget_commands, write_card
from .loading import locate
from .record import RunRecord
from .saved import Answer, Attempt, Evaluation, Page, Plan, Request, SavedModel
from .settings import SEQUENCE_FIELDS, Settings

PAPER = "[Jiang & Bansal (2021)](https://aclanthology.org/2021.emnlp-main.505/)"


def about_sequence_model(
    record: RunRecord,
    kind: str,
    supervision: str,
    credit: str,
    samples: Sequence[Prediction],
    induced: str | None = None,
) -> About:
    """`samples` are the model's own outputs, and `induced` the report of induction, if it ran."""
    rules = f"\n\n{code_block(induced, 'text')}" if induced else ""
    return About(
        description=f"{kind}. It has {record.scores['parameters']:,} parameters and turns a "
        "command into a sequence of actions. It was trained on command-action pairs and "
        f"{supervision}.",
        usage=usage(samples[0]),
        measure="Exact match of the whole output, decoded greedily from the command alone",
        data=f"{record.data['train']['rows']:,} training pairs. {credit}".strip() + rules,
        limits=[
            "It knows only the words of its training commands, and refuses any other.",
            "It does not check grammar: known words in a meaningless order still give an output.",
        ],
        pipeline_tag="translation",  # "text-generation" would promise a causal language model
        widget=[{"text": s.source, "output": {"text": s.text}} for s in samples],
    )


def usage(sample: Prediction, setup: str = "", keywords: str = "") -> str:
    command = json.dumps(sample.source, ensure_ascii=False)
    return f"""from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

{MODEL_ID_LINE}
tokenizer = AutoTokenizer.from_pretrained(model_id, trust_remote_code=True)
model = AutoModelForSeq2SeqLM.from_pretrained(model_id, trust_remote_code=True)
{setup}output = model.generate(**tokenizer([{command}], return_tensors="pt"){keywords})
print(tokenizer.decode(output[0], skip_special_tokens=True))
# {sample.text}"""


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


if TYPE_CHECKING:
    from matplotlib.figure import Figure


def numbered(unit: str, commands: Iterable[Command]) -> dict[str, Command]:
    return {f"{unit} {number}": command for number, command in enumerate(commands, start=1)}


class Seq2SeqFamily(SavedModel):
    kind_of_task = "a sequence task"
    settings = ChainMap[str, Any](SEQUENCE_FIELDS, dict.fromkeys(DATASETS))

    @classmethod
    def read(cls, settings: Settings) -> Source:
        return read_source({**settings, **settings.objects})

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.model, self.tokenizer)

    @property
    def stream_order(self) -> list[str]:
        """The streams in the order in which the model decides them within a step."""
        return [ACTION]

    # Predicting

    def answer(self, request: Request) -> Iterator[Answer]:
        for text in request.commands:
            self.predictor.processor.read(text)  # a typed command's mistake is an error
        placed = self.commands(request)
        commands = [command for command in placed.values() if command is not None]
        stream = self.predictor.stream(commands, request.batch_size, **request.decoding)
        predictions = iter(progress_bar(stream, "Predicting", len(commands), request.batch_size))
        for place, command in placed.items():
            if command is None:  # its line stays, so that the output lines up with the input
                blank = Prediction("", error="The line is blank.")
                yield Answer(self.render(blank, "jsonl") if request.format == "jsonl" else "")
                continue
            found, where = next(predictions), f"{request.file}, {place}" if request.file else place
            cut = f"{where} was cut at the length limit; see --max_new_tokens."
            lead = cut if found.truncated else found.warning and f"{where}:"
            warning = lead and " ".join([lead, *found.warnings])
            error = found.error and f"{where}: {found.error}"
            yield Answer(self.render(found, request.format), error, warning)

    def commands(self, request: Request) -> Mapping[str, Command | None]:
        """By their places. A blank line has None."""
        if request.file is None:
            return numbered("Row", request.commands)
        commands = read_commands(Path(request.file), request.columns.source)
        # As texts, so that a line is read as it would be if it were typed.
        return {place: words and " ".join(words) for place, words in commands.items()}

    def render(self, found: Prediction, format: str) -> str:
        if format == "jsonl":
            return json.dumps(found.to_record(), ensure_ascii=False)
        if format == "aligned":
            return f"{found.source}\n{found.error or aligned(found.tokens, found.aux)}\n"
        # An unreadable row leaves its line empty.
        return ", ".join(found.tokens) if self._has_phrases else found.text

    @cached_property
    def _has_phrases(self) -> bool:
        return any(" " in word for word in self.predictor.processor.vocabulary)

    # Scoring

    def evaluate(self, request: Request) -> Evaluation:
        if request.environment:
            raise InputError("--environment is for goal models.")
        predictions, examples = self._predict_held_out(request)
        pairs, order = zip(predictions, examples, strict=True), self.stream_order
        records = [judged_record(found, example, order) for found, example in pairs]
        return Evaluation(score(self.predictor, predictions, examples), records, examples)

    def held_out(self, request: Request) -> list[Example]:
        """With gold streams from the file's columns, or from the task's labeller for them."""
        if request.examples:
            return list(request.examples)
        if request.file is None:
            task = self.task(request, Task)
            splits = load_splits(task, request.data_dir, self.recorded)
            name = request.task or self.recorded["task"]
            return self.labelled(task, request.chosen_split(splits, name))
        if request.task:
            raise InputError("Give either --task or --test_file, not both.")
        return read_pairs(find_file(request.file, data_folder(request.data_dir)), request.columns)

    def labelled(self, task: Task, examples: list[Example]) -> list[Example]:
        streams, offered = self.predictor.processor.values, labellers(task)
        name = labeller_of(streams, offered, examples) if streams else None
        return label(examples, offered[name]) if name else examples

    def _predict_held_out(self, request: Request) -> tuple[list[Prediction], list[Example]]:
        examples = split_like(self.tokenizer, self.held_out(request))
        commands = [example.input for example in examples]
        options = {"progress": "Scoring", **request.decoding}
        return predict(self.predictor, commands, request.batch_size, **options), examples

    # Showing

    @property
    def figures(self) -> dict[str, Callable[[Request], "Figure"]]:
        from ..evaluation.plots import length_figure

        def length(request: Request) -> "Figure":
            task = request.task or self.recorded.get("task")
            title = str(request.file or f"{task}, {request.split}")
            return length_figure(*self._predict_held_out(request), title)

        return {"length": length}

    def explain(self, command: str) -> Explanation:
        return Explanation(self.predictor.one(command))

    def page(self) -> Page:
        task, meanings = self.built_in_task(Task), self.meanings
        output = "actions" if task and task.route else "output"

        def show(command: str, scene: int) -> str:
            explanation = self.explain(self.predictor.processor.tidied(command))
            return explanation_html(explanation, task, meanings)

        return Page(
            f"From a command to its {output}",
            f"turns a command into its {output}",
            PAPER,
            list(self.predictor.processor.words),
            widget_commands(locate(self.name)),
            show,
        )

    @property
    def meanings(self) -> Mapping[str, str]:
        """Of streams from a built-in task or induction. A user's may have the same names."""
        if self.record and "rules_train_exact_match" in self.record.scores:
            return COUNTER_MEANINGS
        task = self.built_in_task(Task)
        return task.meanings if task and not self.recorded.get("labeller") else {}
