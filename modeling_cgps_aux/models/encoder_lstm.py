"""The encoder of the gSCAN baseline: an LSTM over the command, and convolutions over the grid."""

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from .configuration_cgps import CGPSConfig
from .encoder import Encoded, Encoder
from .layers import Trace, dropout, module_list

KERNELS = (1, 5, 7)
WORD_SHARE, CHANNEL_SHARE = 4, 2  # the width, over that of a word and of a convolution
GRID_DROPOUT_SHARE = 1 / 3


def grid_width(config: CGPSConfig) -> int:
    return len(KERNELS) * max(config.hidden_size // CHANNEL_SHARE, 1)


class LSTMEncoder(Encoder):
    settings = ("hidden_size", "dropout", "embedding_std")
    reads_grid = True

    def __init__(self, config: CGPSConfig) -> None:
        super().__init__(config)
        self.specials = config.eos_token_id + 1  # the row of <unk> starts a command
        rows = self.specials + config.vocab_size - config.first_source_id
        self.embedding = nn.Embedding(rows, max(config.hidden_size // WORD_SHARE, 1))
        width = self.embedding.embedding_dim
        self.lstm = nn.LSTM(width, config.hidden_size, batch_first=True, bidirectional=True)
        channels = sum(config.factor_sizes) - len(config.factors) + 1  # and "the walker is here"
        self.convolutions = module_list(
            nn.Conv2d(channels, grid_width(config) // len(KERNELS), kernel, padding="same")
            for kernel in KERNELS
        )

    @property
    def words(self) -> nn.Embedding:
        return self.embedding

    def encode(self, encoded: Encoded, trace: Trace) -> None:
        config, (batch, length) = self.config, encoded.ids.shape
        ids = encoded.ids.gather(1, (~encoded.mask).long().argsort(dim=1, stable=True))
        shifted = ids - config.first_source_id + self.specials
        rows = torch.where(ids < config.first_source_id, ids.clamp(max=self.specials - 1), shifted)
        rows, lengths = F.pad(rows, (1, 0), value=config.unk_token_id), encoded.mask.sum(1) + 1
        words = dropout(self.embedding(rows), config.dropout, self.training)
        packed = pack_padded_sequence(words, lengths.cpu(), batch_first=True, enforce_sorted=False)
        outputs, (last, _) = self.lstm(packed)
        outputs, _ = pad_packed_sequence(outputs, batch_first=True, total_length=length + 1)

        cells = encoded.vectors["cells"]
        planes = [x[..., 1:] for x in map(F.one_hot, cells.unbind(-1), config.factor_sizes)]
        image = torch.cat([*planes, cells[..., -1:] > 0], dim=-1).to(words).permute(0, 3, 1, 2)
        features = torch.cat([layer(image) for layer in self.convolutions], dim=1).relu()
        rate = config.dropout * GRID_DROPOUT_SHARE
        encoded.vectors.update(
            command=outputs.view(batch, length + 1, 2, -1).sum(2),  # both directions, summed
            is_padding=torch.arange(length + 1, device=ids.device) >= lengths[:, None],
            summary=last.sum(0),
            grid=dropout(features.flatten(2).mT, rate, self.training),  # (B, W * H, channels)
        )
