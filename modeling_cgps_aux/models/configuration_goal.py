"""Settings of a goal model."""

from dataclasses import field
from typing import Any

from .shared import BaseConfig
from .validation import InputError, setting

SCORERS = ("plain", "factored", "transformer")
SUPERVISIONS = ("goal_cells", "learned_mask", "fixed_mask")


class GoalConfig(BaseConfig):
    """Configuration of a `GoalModel`.

    A cell of a grid has one id for each of `factors`, given as `{"name": ..., "values": [...]}`
    with a name for each id. `unread_channels` more follow, which the model ignores.
    """

    model_type = "cgps_goal"
    model_code = "modeling_goal.GoalModel"
    pipelines = {"cgps-goal": {"impl": "pipeline_goal.GoalPipeline", "pt": ["AutoModel"]}}

    is_encoder_decoder: bool = False
    vocab_size: int = 16
    factors: list[dict[str, Any]] = field(default_factory=lambda: [{"name": "id", "values": ["0"]}])
    unread_channels: int = 0
    command_shapes: dict[str, Any] = field(default_factory=dict)  # see checks.py

    scorer: str = setting(
        "factored", "How words meet a cell: plain, factored or transformer.", choices=SCORERS
    )
    hidden_size: int = setting(48, "Width of embeddings and hidden states.", least=1)
    sparsity: float = setting(
        0.0, "Coefficient of the L1 penalty on word-attribute correlations.", least=0
    )
    supervision: str = setting(
        "goal_cells",
        "goal_cells, or demonstrations through a learned_mask or a fixed_mask.",
        choices=SUPERVISIONS,
    )
    mask_width: int = setting(8, "Width of each embedding of the learned mask.", least=1)

    def __post_init__(self, **kwargs: Any) -> None:
        if not self.factors or not all(self.factor_sizes):
            raise InputError("A goal model needs at least one factor, and each at least one value.")
        if self.scorer == "transformer" and self.sparsity:
            raise InputError("The transformer scorer has no correlations for sparsity to act on.")
        super().__post_init__(**kwargs)

    @property
    def factor_sizes(self) -> list[int]:
        return [len(factor["values"]) for factor in self.factors]
