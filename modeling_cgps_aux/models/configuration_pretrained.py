"""Settings of a pretrained sequence-to-sequence model with auxiliary streams."""

from dataclasses import field
from typing import Any

from transformers import AutoConfig, PreTrainedConfig

from .configuration_cgps import CGPSConfig


class CGPSPretrainedConfig(CGPSConfig):
    """Configuration of a `CGPSPretrainedModel`.

    `backbone_config` is that of any `AutoModelForSeq2SeqLM`, whose ids this model shares. Of the
    sizes that it inherits, `hidden_size` and `intermediate_size` are those of the streams' heads.

    With `whole_tokens`, each target token is one id. With `streams_first`, the streams of a step
    are decided before its token, which is one of `target_ids`.
    """

    model_type = "cgps_pretrained"
    model_code = "modeling_pretrained.CGPSPretrainedModel"
    sub_configs = {"backbone_config": AutoConfig}

    backbone_config: dict | PreTrainedConfig | None = None
    decoder_type: str = "pretrained"
    whole_tokens: bool = False
    streams_first: bool = False
    target_ids: list[int] = field(default_factory=list)

    def __post_init__(self, **kwargs: Any) -> None:
        backbone = self.backbone_config or {"model_type": "t5"}
        if isinstance(backbone, dict):
            backbone = AutoConfig.for_model(**backbone)
        self.backbone_config = backbone
        self.vocab_size = self.target_vocab_size = getattr(backbone, "decoder", backbone).vocab_size
        self.pad_token_id, ends = backbone.pad_token_id, backbone.eos_token_id
        self.eos_token_id = ends[0] if isinstance(ends, list) else ends
        chosen = backbone._attn_implementation
        super().__post_init__(**kwargs)
        # The base class clears it, and a loaded backbone would then attend with no masks.
        backbone._attn_implementation = backbone._attn_implementation or chosen
