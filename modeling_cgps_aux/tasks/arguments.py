"""The settings that decide a run's examples and their streams."""

from dataclasses import dataclass

from ..models.configuration_cgps import setting
from ..models.errors import InputError, require_at_least, unknown
from . import DEFAULT_TASK

OWN_DATA = "own-data"  # stands for the task where files or a dataset take its place
AUX_SOURCES = ("task", "columns", "induce", "none")
# The settings that only some tasks take, with their least values.
TASK_OPTIONS = {"train_size": 1, "test_size": 1, "few_shot": 0, "generator_seed": 0}


@dataclass
class DataArguments:
    task: str = setting(
        DEFAULT_TASK, "scan/SPLIT, cogs, gscan, babyai/goto_local or module:object."
    )
    data_dir: str | None = setting(
        None, "Folder of official files (or set CGPS_DATA_DIR). Without it they are downloaded."
    )
    train_file: str | None = setting(
        None, "Your own pairs in place of a task: SCAN lines, TSV, CSV, JSON, JSON Lines, Parquet."
    )
    validation_file: str | None = setting(None, "Your own validation pairs.")
    test_file: str | None = setting(None, "Your own test pairs.")
    dataset_name: str | None = setting(None, "A Hub dataset in place of a task.")
    dataset_config_name: str | None = setting(None, "Its configuration.")
    source_column: str | None = setting(None, "The commands' column: a name, or a position from 1.")
    target_column: str | None = setting(None, "The targets' column: a name, or a position from 1.")

    train_size: int | None = setting(None, "gSCAN's training examples; 40,000 if generated.")
    test_size: int | None = setting(None, "Those of each of its other splits; 2,000 if generated.")
    few_shot: int | None = setting(None, "Its k: training examples with 'cautiously'. Default: 10.")
    generator_seed: int | None = setting(None, "Seed of its examples. Default: 0, for any --seed.")

    aux: str | None = setting(
        None, "Where streams come from: task, columns, induce or none. Default: the first to apply."
    )
    labeller: str | None = setting(None, "module:function that gives an example's streams.")
    stream_set: str | None = setting(
        None, "Which of the task's sets of streams; SCAN has paper, counters and position."
    )
    streams: list[str] | None = setting(None, "Keep only these streams of the set.")

    drop_duplicates: bool = setting(False, "Train on one copy of each pair.")
    train_fraction: float = setting(1.0, "Train on this share of the training pairs.")
    label_fraction: float = setting(1.0, "Keep the auxiliary labels of this share of the pairs.")
    subset_seed: int | None = setting(None, "Seed of those two subsets. Default: --seed.")

    def __post_init__(self) -> None:
        if self.aux not in (None, *AUX_SOURCES):
            raise unknown("aux", self.aux, AUX_SOURCES)
        require_at_least(self, {name: TASK_OPTIONS[name] for name in self.task_options})
        if self.dataset_config_name and not self.dataset_name:
            raise InputError("dataset_config_name needs a dataset_name.")
        if not 0 < self.train_fraction <= 1:
            raise InputError(
                f"train_fraction must be above 0 and at most 1, not {self.train_fraction}."
            )
        if not 0 <= self.label_fraction <= 1:
            raise InputError(f"label_fraction must be from 0 to 1, not {self.label_fraction}.")
        if (self.subset_seed or 0) < 0:
            raise InputError(f"subset_seed must be at least 0, not {self.subset_seed}.")

    @property
    def task_options(self) -> dict[str, int]:
        return {name: value for name in TASK_OPTIONS if (value := getattr(self, name)) is not None}
