"""The `pipeline` of a checkpoint: commands in, actions and auxiliary streams out."""

from functools import cached_property
from typing import Any

from transformers import Pipeline

from .prediction import Command, Grounded, Predictor
from .shared import on_cpu_unless_asked
from .validation import InputError

Fields = dict[str, Any]


class CGPSPipeline(Pipeline):
    """Gives `generated_text`, `prediction` (its tokens), `aux`, `truncated` and `source`.

    Our models add a `confidence`, and a `warning` where there is one. Below `min_confidence` the
    output is empty.

    A single command that cannot be read raises an error. In a list it gives a record with `source`
    and `error`, and the others go on. Other keywords go to `generate`.

    A model that reads a grid takes `{"command": ..., "grid": ...}`, and may add its `goal`.
    """

    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_feature_extractor = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **on_cpu_unless_asked(kwargs))

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.model, self.tokenizer)

    def __call__(self, inputs: Any, **kwargs: Any) -> Any:
        if isinstance(inputs, (str, dict)):
            self.predictor.read(_command(inputs))
        return super().__call__(list(inputs) if isinstance(inputs, tuple) else inputs, **kwargs)

    def _sanitize_parameters(self, **options: Any) -> tuple[Fields, Fields, Fields]:
        if options.get("num_return_sequences", 1) != 1:
            raise InputError("The pipeline gives one output a command; for more, call generate.")
        return {}, options, {}

    def preprocess(self, command: Any) -> Fields:
        return {"commands": _command(command)}

    def _forward(self, inputs: Fields, **options: Any) -> Fields:
        is_batch = isinstance(inputs["commands"], list)
        commands = inputs["commands"] if is_batch else [inputs["commands"]]
        predictions = list(self.predictor.stream(commands, len(commands), **options))
        return {"predictions": predictions if is_batch else predictions[0]}

    def postprocess(self, outputs: Fields) -> Fields:
        found = outputs["predictions"]
        text = {} if found.error else {"generated_text": found.text}
        return text | found.to_record()


def _command(given: Any) -> Command:
    if isinstance(given, dict):
        if not (isinstance(given.get("command"), str) and "grid" in given):
            raise InputError('A command with a grid is {"command": a text, "grid": its cells}.')
        return Grounded(given["command"], given["grid"])
    if not isinstance(given, str):
        raise InputError(f"A command must be text, not {type(given).__name__}.")
    return given
