"""Auxiliary streams on a pretrained sequence-to-sequence model, such as T5 or BART."""

from torch import nn
from transformers import PreTrainedModel

from .configuration_pretrained import CGPSPretrainedConfig
from .decoder_pretrained import BackboneDecoder, IdsOnly, TokensFirstDecoder
from .decoder_pretrained_chain import StreamsFirstDecoder
from .modeling_cgps import CGPSModel


class CGPSPretrainedModel(CGPSModel):
    """A `CGPSModel` around a backbone, whose weights it saves with its own."""

    config_class = CGPSPretrainedConfig
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    decoder: BackboneDecoder

    def __init__(
        self, config: CGPSPretrainedConfig, backbone: PreTrainedModel | None = None
    ) -> None:
        """Without a `backbone`, it builds one with random weights from its config."""
        PreTrainedModel.__init__(self, config)
        self.encoder = IdsOnly(config)
        kind = StreamsFirstDecoder if config.streams_first else TokensFirstDecoder
        self.decoder = kind(config, backbone)
        self.slots = None  # subwords spell any word
        self.post_init()
        # Transformers gathers these from children only, and the backbone is a grandchild.
        self.all_tied_weights_keys = {
            f"decoder.backbone.{copy}": f"decoder.backbone.{source}"
            for copy, source in self.backbone.all_tied_weights_keys.items()
        }

    @property
    def backbone(self) -> PreTrainedModel:
        return self.decoder.backbone

    def get_input_embeddings(self) -> nn.Embedding:
        return self.backbone.get_input_embeddings()
