"""The handler for a Hugging Face Inference Endpoint. Publishing copies it beside the weights.

It needs a custom container: the default one's server cannot start with transformers 5. Install
requirements.txt in yours, and pass each request's JSON to `EndpointHandler("/repository")`.
"""

from typing import Any

from transformers import pipeline

BATCH_SIZE = 64


class EndpointHandler:
    def __init__(self, path: str = ".") -> None:
        self.pipeline = pipeline(model=path, trust_remote_code=True)

    def __call__(self, data: dict[str, Any]) -> list[dict[str, Any]]:
        """`{"inputs": a command or a list, "parameters": generate's options}` -> records.

        With a grid, a command is `{"command": ..., "grid": ...}`; for a goal model, "mission".
        """
        if not isinstance(inputs := data.get("inputs"), (str, dict, list)):
            raise ValueError('The request needs "inputs": a command, or a list of commands.')
        options = {"batch_size": BATCH_SIZE, **(data.get("parameters") or {})}
        return self.pipeline(inputs if isinstance(inputs, list) else [inputs], **options)
