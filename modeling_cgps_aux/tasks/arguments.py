"""The settings that decide a run's examples and their streams."""

from dataclasses import dataclass

from ..models.validation import InputError, check_fields, setting
from . import DEFAULT_TASK
from .splitting import METHODS

AUX_SOURCES = ("task", "columns", "induce", "trees", "none")


@dataclass
class DataArguments:
    task: str = setting(
        DEFAULT_TASK, "scan/SPLIT, cogs, gscan, babyai/goto_local or module:object."
    )
    data_dir: str | None = setting(
        None, "Folder of official files (or set CGPS_DATA_DIR). Without it they are downloaded."
    )
    train_file: str | None = setting(
        None, "Your own pairs in place of a task: CSV, TSV, Excel, JSON, Parquet, parallel files."
    )
    validation_file: str | None = setting(None, "Your own validation pairs.")
    test_file: str | None = setting(None, "Your own test pairs.")
    tuned_on_tenth: bool = setting(
        False, "You tuned on every tenth row of the test file: also score the other rows alone."
    )
    dataset_name: str | None = setting(None, "A Hub dataset in place of a task.")
    dataset_config_name: str | None = setting(None, "Its configuration.")
    source_column: str | None = setting(None, "The commands' column: a name, or a position from 1.")
    target_column: str | None = setting(None, "The targets' column: a name, or a position from 1.")
    case_column: str | None = setting(None, "The column of kinds to score by. Default: `case`.")
    split_punctuation: bool = setting(
        False, "Split marks from words, where your own pairs call for it. On with no --preset."
    )

    split_by: str | None = setting(
        None, "Hold a test part out of the training pairs, as `cgps split` does.", choices=METHODS
    )
    split_size: float | None = setting(None, "Its share or its rows. Default: 0.2.", above=0)
    split_seed: int = setting(0, "Its seed, so that runs of any --seed share it.", least=0)

    aux: str | None = setting(
        None,
        "Where streams come from: task, columns, induce (counters), trees (induced too) or none. "
        "Default: the first of task, columns and induce to apply.",
        choices=AUX_SOURCES,
    )
    labeller: str | None = setting(None, "module:function that gives an example's streams.")
    stream_set: str | None = setting(
        None, "Which of the task's sets of streams; SCAN has paper, counters and position."
    )
    streams: list[str] | None = setting(None, "Keep only these streams of the set.")
    stream_kinds: dict[str, str] = setting(
        {}, 'Counter, tag or pointer, as in {"head": "pointer"}. Default: by the values.'
    )

    drop_duplicates: bool = setting(False, "Train on one copy of each pair.")
    train_fraction: float = setting(
        1.0, "Train on this share of the training pairs.", above=0, most=1
    )
    label_fraction: float = setting(
        1.0, "Keep the auxiliary labels of this share of the pairs.", least=0, most=1
    )
    subset_seed: int | None = setting(None, "Seed of those two subsets. Default: --seed.", least=0)

    def __post_init__(self) -> None:
        check_fields(self)
        if self.dataset_config_name and not self.dataset_name:
            raise InputError("dataset_config_name needs a dataset_name.")
