"""A run's settings: one flat namespace, shared by presets, flags, sweep files and `train()`."""

from collections import ChainMap
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import Field, dataclass, field, replace
from typing import Any, Literal, get_origin

from transformers import TrainingArguments

from ..models.cgps_network import DECODER_OPTIONS
from ..models.configuration_cgps import CGPSConfig
from ..models.configuration_goal import GoalConfig
from ..models.configuration_tree import TreeConfig
from ..models.validation import default_of, fields_of, setting
from ..tasks.arguments import DataArguments
from ..tasks.own_data import COLUMN_SETTINGS
from ..tasks.selection import DATASETS
from ..tasks.task import TASK_OPTIONS, SceneArguments
from ..training.arguments import CGPSTrainingArguments


@dataclass
class RunArguments(DataArguments):
    """What to train on, and which kind of model."""

    preset: str | None = setting(
        None,
        "fast, tree or pointer (by default, the first that suits the data), paper, paper-full, "
        "baseline, transformer, cogs; with grids, walker "
        "(the default), lstm, lstm-full; for a goal task sparse (the default), factored, plain, "
        "goal-transformer; for a pretrained model pretrained-chain or pretrained; or a YAML file.",
    )
    architecture: Literal["cgps", "tree", "t5"] = setting(
        "cgps", "A CGPS model, a tree model, or a stock T5."
    )
    model_name_or_path: str | None = setting(
        None, "Start from this checkpoint: one of ours, or a stock one such as google-t5/t5-small."
    )
    whole_tokens: bool = setting(False, "Give each target token one id in a pretrained model.")
    streams_first: bool = setting(False, "Let a pretrained model remember only its counters.")
    new_rate_factor: float = setting(
        1.0, "Weights that a pretrained model lacks learn this many times as fast.", least=0
    )
    lora_rank: int = setting(
        0, "Train a pretrained model by LoRA of this rank; 0 for none.", least=0
    )
    new_words_only: bool = setting(False, "Train those words' rows, and no other weight.")
    word_classes: bool = setting(
        False, "Give words that swap in training one functional embedding."
    )
    token_classes: bool = setting(False, "Let only a class's words choose among their tokens.")
    copy_unseen: bool = setting(
        False, "Let the pointer decoder copy unseen names and numbers, and refuse no word."
    )
    pretrained_encoder: str | None = setting(
        None, "A Hub text encoder, or its folder, with which tree or pointer also reads words."
    )
    quote_outermost: bool = setting(False, "Let the walker quote a stream whose values are tokens.")
    max_restarts: int = setting(
        0, "Start afresh this often if the training set is not fitted.", least=0
    )
    best_of: int = setting(
        1, "Train up to this many times, and keep the best on the validation set.", least=1
    )
    fit_threshold: float = setting(
        0.99, "The training exact match that counts as fitted.", least=0, most=1
    )
    deepen_below: float = setting(
        0.99, "After a fit below this, restart with a deeper encoder.", least=0, most=1
    )


def _flags(config: type) -> dict[str, Field]:
    return {name: field for name, field in fields_of(config).items() if "help" in field.metadata}


# The chained tables grow as tasks and decoders are defined.
RUN_FIELDS, SCENE_FIELDS = fields_of(RunArguments), fields_of(SceneArguments)
MODEL_FIELDS, GOAL_MODEL_FIELDS = ChainMap(_flags(CGPSConfig), DECODER_OPTIONS), _flags(GoalConfig)
TREE_FIELDS = _flags(TreeConfig)
TRAINER_FIELDS, STOCK_FIELDS = fields_of(CGPSTrainingArguments), fields_of(TrainingArguments)
# What each kind of task takes, besides STOCK_FIELDS.
SEQUENCE_FIELDS = ChainMap(
    {name: field for name, field in TRAINER_FIELDS.items() if name not in STOCK_FIELDS},
    MODEL_FIELDS,
    TREE_FIELDS,
    TASK_OPTIONS,
    RUN_FIELDS,
)
GOAL_FIELDS = {
    **{name: RUN_FIELDS[name] for name in ("task", "preset", "data_dir", "fit_threshold")},
    **SCENE_FIELDS,
    **GOAL_MODEL_FIELDS,
}
OWN_FIELDS = ChainMap(SEQUENCE_FIELDS, GOAL_FIELDS)


@dataclass(frozen=True, eq=False)
class Settings(Mapping[str, Any]):
    """A preset's settings with the user's on top. An attribute gives the default of the rest."""

    stated: Mapping[str, Any]
    given: Mapping[str, Any]  # by the user
    objects: Mapping[str, Any] = field(default_factory=dict)  # datasets, a labeller function

    def __getitem__(self, name: str) -> Any:
        return self.stated[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.stated)

    def __len__(self) -> int:
        return len(self.stated)

    def __getattr__(self, name: str) -> Any:
        if name not in OWN_FIELDS:
            raise AttributeError(name)
        return self.stated[name] if name in self.stated else default_of(OWN_FIELDS[name])

    @property
    def data(self) -> DataArguments:
        return DataArguments(**pick(self, fields_of(DataArguments)))

    def with_terms(self, terms: set[str]) -> "Settings":
        """Less the preset's entries for streams and terms of the loss that this run lacks."""
        kept = {
            name: {k: v for k, v in entries.items() if k in terms or k in self.given.get(name, ())}
            for name, entries in pick(self, ("heads", "loss_weights", "reads")).items()
        }
        return replace(self, stated={**self, **kept})


READING = ("train_file", "validation_file", "test_file", "dataset_name", *DATASETS)
OF_PRETRAINED = ("whole_tokens", "streams_first", "new_rate_factor", "lora_rank")
# Settings that act only together with another: why they would not, and whether that is so.
IDLE: dict[tuple[str, ...], tuple[str, Callable[[Settings], bool]]] = {
    ("label_fraction", "outermost_weight", "tie_aux_embeddings", "stream_kinds"): (
        "with no streams",
        lambda s: s.aux == "none",
    ),
    ("labelled_share",): ("with no streams", lambda s: s.aux == "none"),
    OF_PRETRAINED: ("without a pretrained model", lambda s: not s.model_name_or_path),
    ("token_classes",): ("without word_classes", lambda s: not s.word_classes),
    ("clean_every",): ("without embedding_noise", lambda s: not s.embedding_noise),
    ("deepen_below",): ("without max_restarts", lambda s: not s.max_restarts),
    ("mask_width",): ("without a learned mask", lambda s: s.supervision != "learned_mask"),
    ("subset_seed",): ("with no subset", lambda s: s.train_fraction == s.label_fraction == 1),
    ("tuned_on_tenth",): ("without a test_file", lambda s: not s.test_file),
    ("split_size", "split_seed"): ("without split_by", lambda s: not s.split_by),
    tuple(TREE_FIELDS.keys() - MODEL_FIELDS.keys()): (
        "outside a tree model",
        lambda s: s.architecture != "tree",
    ),
    COLUMN_SETTINGS: ("with no file", lambda s: not pick({**s, **s.objects}, READING)),
}


def pick(settings: Mapping[str, Any], names: Container[str]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in names}


def is_mapping(name: str) -> bool:
    """Whether a setting maps names to values. An override then adds to the preset's entries."""
    return name in OWN_FIELDS and get_origin(OWN_FIELDS[name].type) is dict
