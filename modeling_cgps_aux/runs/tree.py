"""Tree models: each word writes a template, whose holes other words fill."""

import random
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from transformers import PreTrainedTokenizerBase

from ..data.examples import MAX_TARGET_TOKENS, Example
from ..data.tokenization import build_open_tokenizer, vocabulary
from ..evaluation.html import tree_html
from ..evaluation.views import TreeView
from ..induction import induce_templates
from ..induction.grafts import Sentence, encode_trees, grafts, trees_of
from ..induction.templates import Templates
from ..markup import markdown
from ..models.configuration_tree import TreeConfig
from ..models.encoder_pretrained import PretrainedWords
from ..models.modeling_tree import TreeModel
from ..models.prediction import Prediction
from ..models.tree_search import Commands, Tally
from ..models.tree_templates import TreeCounts
from ..tasks.selection import Data, Source, prepare
from ..tasks.task import Task
from ..training.arguments import CGPSTrainingArguments
from ..training.trainer import CGPSTrainer
from .kinds import Attempt, Kind, Unsuited
from .saved import PAPER, Figures, Page, Request, SavedModel
from .seq2seq import Seq2SeqPlan, common_settings
from .settings import LENGTHS, Settings, flags_of, pick

TRIAL_ROWS = 200  # training pairs on which the counts are tried with no network
TIE_BREAKER, FEW_STEPS = 0.1, 100  # the network's weight and training where they get all right
TALLIED_ROWS = 2000  # fitting the tally takes time with the cube of this


def reads(settings: Settings) -> set[str]:
    names = {*common_settings(), *flags_of(TreeConfig), "pretrained_encoder", "deepen_below"}
    return names | {"aux"} if settings.aux == "trees" else names


def plan(source: Source, settings: Settings) -> "TreePlan | Unsuited":
    data = prepare(
        source, replace(settings.data, aux="none"), settings["seed"], set_is_optional=True
    )
    vocabulary(data.splits["train"])  # to refuse before the slow induction
    if (templates := induce_templates(data.splits["train"])) is None:
        return Unsuited("No small set of templates explains the training pairs.", "pointer")
    return TreePlan.of(source.task, data, templates, settings)


class TreeTrainer(CGPSTrainer):
    """Trains on the trees that its plan has found, and on grafts of them."""

    def __init__(self, templates: Templates, grafted: list[Sentence], *args: Any) -> None:
        self.templates = templates
        super().__init__(*args)
        self.train_dataset += encode_trees(grafted, self.processing_class, self.model.config)

    def encode(
        self, examples: list[Example], tokenizer: PreTrainedTokenizerBase, config: Any
    ) -> list[dict[str, Any]]:
        return encode_trees(trees_of(examples, self.templates), tokenizer, config)


@dataclass
class TreePlan(Seq2SeqPlan):
    templates: Templates
    config: TreeConfig
    needs_network: bool
    decoding = "searched for"
    limits = (
        "It writes only what its templates can, and copies names and numbers that it never "
        "saw. Any other new word gives an answer with a warning.",
        "Heed `warning` and `confidence`, which the pipeline and `generate` both give.",
    )

    @classmethod
    def of(cls, task: Task, data: Data, templates: Templates, settings: Settings) -> "TreePlan":
        tokenizer = build_open_tokenizer(data.splits["train"], data.style)
        config = TreeConfig(
            vocab_size=len(tokenizer),
            vocabulary=tokenizer.convert_ids_to_tokens(range(len(tokenizer))),
            **templates.config_fields(),
            **pick(settings, flags_of(TreeConfig)),
        )
        if config.network_weight is None:
            config.network_weight = TIE_BREAKER if _counts_suffice(config, templates) else 1.0
        needs_network = config.network_weight > TIE_BREAKER
        if not (needs_network or settings.given.keys() & LENGTHS):
            settings = settings.updated(max_steps=FEW_STEPS)
        if not config.in_order and config.tally_weight:
            config.update(
                Tally.config_fields(TreeCounts(config), *_sample(templates, TALLIED_ROWS))
            )
        if name := settings.encoder:
            config.pretrained = PretrainedWords.describe(name)
        data, settings = replace(data, aux="trees", induced=templates), settings.with_terms(set())
        return cls(settings, tokenizer, task, data, templates, config, needs_network)

    @property
    def description(self) -> tuple[str, str]:
        supervision = "the trees of templates that were induced from those pairs alone"
        if self.config.pretrained:
            name = markdown(self.config.pretrained["name"])
            supervision += f". It holds a frozen copy of the pretrained encoder {name}"
        return f"A tree model, which extends the streams of {PAPER} to nested outputs", supervision

    @property
    def length_limit(self) -> int:
        return max(super().length_limit, MAX_TARGET_TOKENS)  # a tree ends by itself

    def new_model(self, deepenings: int) -> TreeModel:
        config = deepcopy(self.config)
        config.encoder_layers += deepenings
        model = TreeModel(config)
        if (name := self.settings.encoder) and model.network.pretrained is not None:
            model.network.pretrained.load_pretrained(name)
        if config.cues:
            model.fit_tally(*_sample(self.templates, TALLIED_ROWS))
        return model

    def build_trainer(self, args: CGPSTrainingArguments, attempt: Attempt) -> CGPSTrainer:
        model, rows = self.build_model(attempt.deepenings), self.splits["train"]
        sentences = [(source, tree) for (source, _), tree in self.templates.trees.items()]
        is_grafted = self.needs_network and self.config.grafts
        grafted = grafts(sentences, len(sentences)) if is_grafted else []
        held_out = self.splits.get("validation")
        return TreeTrainer(self.templates, grafted, model, args, self.tokenizer, rows, held_out)


def _sample(templates: Templates, most: int) -> tuple[Commands, Commands]:
    """Some commands that have trees, and their targets."""
    pairs = random.Random(0).sample(list(templates.trees), min(most, len(templates.trees)))
    return [source for source, _ in pairs], [target for _, target in pairs]


def _counts_suffice(config: TreeConfig, templates: Templates) -> bool:
    """A network would then learn only which neighbours the training commands happen to have."""
    counting = deepcopy(config)
    counting.network_weight = 0.0
    commands, targets = _sample(templates, TRIAL_ROWS)
    found = TreeModel(counting).eval().parse(commands, MAX_TARGET_TOKENS)
    return [best.tokens for best, *_ in found] == targets


class SavedTree(SavedModel):
    formats = (*SavedModel.formats, "tree")

    def render(self, found: Prediction, format: str) -> str:
        if format != "tree":
            return super().render(found, format)
        return f"{found.source}\n{found.error or self.view(found)}\n"

    def view(self, found: Prediction) -> TreeView:
        words = self.predictor.processor.read(found.source)
        ((best,),) = self.model.parse([words], limit=1)
        tree = best.tree if found.tokens else None  # a doubtful answer may have been withheld
        return TreeView(found, words, tree, list(map(self.model.counts.own_token, words)))

    @property
    def figures(self) -> Figures:
        from ..evaluation.plots import Figure, tree_figure

        def tree(request: Request) -> Figure:
            return tree_figure(self.view(self.predictor.one(request.commands[0])))

        return super().figures | {"tree": tree}

    def page(self) -> Page:
        def show(command: str, scene: int) -> str:
            view = self.view(self.predictor.one(self.predictor.processor.tidied(command)))
            return tree_html(view, [w for w in view.words if not self.model.counts.is_known(w)])

        title, words = "From a command to its tree", sorted(self.model.config.readings)
        does = "finds a tree over a command's words and writes an output from it"
        return super().page()._replace(title=title, does=does, words=words, show=show)


KIND = Kind(reads, plan, SavedTree)
