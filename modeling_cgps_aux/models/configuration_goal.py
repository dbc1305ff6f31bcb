"""Settings of a goal model."""

from copy import deepcopy
from dataclasses import field
from typing import Any

from transformers import PreTrainedConfig

from .configuration_cgps import require_known_format
from .validation import InputError, check_fields, setting

FORMAT_VERSION = 1
SCORERS = ("plain", "factored", "transformer")
SUPERVISIONS = ("goal_cells", "learned_mask", "fixed_mask")
AUTO_MAP = {"AutoConfig": "configuration_goal.GoalConfig", "AutoModel": "modeling_goal.GoalModel"}
PIPELINES = {"cgps-goal": {"impl": "pipeline_goal.GoalPipeline", "pt": ["AutoModel"]}}


class GoalConfig(PreTrainedConfig):
    """Configuration of a `GoalModel`.

    A cell of a grid has one id for each of `factors`, given as `{"name": ..., "values": [...]}`
    with a name for each id. `unread_channels` more follow, which the model ignores.
    """

    model_type = "cgps_goal"
    keys_to_ignore_at_inference = ["loss_terms"]

    format_version: int = FORMAT_VERSION
    is_encoder_decoder: bool = False
    vocab_size: int = 16
    pad_token_id: int = 0
    unk_token_id: int = 1
    eos_token_id: int = 2
    factors: list[dict[str, Any]] = field(default_factory=lambda: [{"name": "id", "values": ["0"]}])
    unread_channels: int = 0
    command_shapes: dict[str, Any] = field(default_factory=dict)  # see command_shapes.py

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
        require_known_format(self.format_version, FORMAT_VERSION)
        check_fields(self)
        if not self.factors or not all(self.factor_sizes):
            raise InputError("A goal model needs at least one factor, and each at least one value.")
        if self.scorer == "transformer" and self.sparsity:
            raise InputError("The transformer scorer has no correlations for sparsity to act on.")
        kwargs |= {"auto_map": deepcopy(AUTO_MAP), "custom_pipelines": deepcopy(PIPELINES)}
        super().__post_init__(**kwargs)

    @property
    def factor_sizes(self) -> list[int]:
        return [len(factor["values"]) for factor in self.factors]
