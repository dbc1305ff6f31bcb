"""The `pipeline` of a goal model: a mission and a grid in, the goal's cells out."""

from functools import cached_property
from typing import Any

from transformers import Pipeline

from .devices import on_cpu_unless_asked
from .goal_finding import GoalFinder

Fields = dict[str, Any]


class GoalPipeline(Pipeline):
    """Takes `{"mission": ..., "grid": ...}` or a list of those. Gives `goals` and `goal_map`."""

    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_feature_extractor = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **on_cpu_unless_asked(kwargs))

    @cached_property
    def finder(self) -> GoalFinder:
        return GoalFinder(self.model, self.tokenizer)

    def __call__(self, inputs: Any, batch_size: int | None = None, **kwargs: Any) -> Any:
        # Grids may differ in size, so each is a batch of its own.
        return super().__call__(inputs, batch_size=1, **kwargs)

    def _sanitize_parameters(self) -> tuple[Fields, Fields, Fields]:
        return {}, {}, {}

    def preprocess(self, row: Any) -> Fields:
        return {"record": self.finder.record(row)}

    def _forward(self, inputs: Fields) -> Fields:
        return inputs

    def postprocess(self, outputs: Fields) -> Fields:
        return outputs["record"]
