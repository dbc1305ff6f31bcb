"""The gSCAN baseline of Ruis et al. (2020), to which Jiang & Bansal add their auxiliary sequences.

At a width of 100, gSCAN's vocabulary and no streams, it has their 440,275 parameters.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from .cgps_layers import Trace
from .cgps_network import Decoder, Encoded, Encoder, State
from .configuration_cgps import CGPSConfig
from .shared import dropout, module_list

KERNELS = (1, 5, 7)  # these sizes and shares are those of Ruis et al.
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


class AdditiveAttention(nn.Module):
    """Its projected keys are its values too."""

    def __init__(self, key_width: int, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(key_width, width, bias=False)
        self.query = nn.Linear(width, width, bias=False)
        self.score = nn.Linear(width, 1, bias=False)

    def forward(self, query: Tensor, keys: Tensor, is_padding: Tensor | None = None) -> Tensor:
        scores = self.score((keys + self.query(query)[:, None]).tanh_())[..., 0]
        if is_padding is not None:
            scores = scores.masked_fill(is_padding, -torch.inf)
        return (scores.softmax(-1)[:, None] @ keys)[:, 0]


class LSTMDecoder(Decoder, name="lstm"):
    """Reads the sum of all streams' embeddings, and predicts the streams side by side."""

    encoder_class = LSTMEncoder
    settings = ()

    def __init__(self, config: CGPSConfig) -> None:
        super().__init__(config)
        width, sizes = config.hidden_size, config.stream_sizes.values()
        self.embeddings = module_list(
            nn.Embedding(size + (column > 0), width) for column, size in enumerate(sizes)
        )
        self.bridge = nn.Linear(width, width)
        self.command_attention = AdditiveAttention(width, width)
        self.grid_query = nn.Linear(2 * width, width)
        self.grid_attention = AdditiveAttention(grid_width(config), width)
        self.cell = nn.LSTMCell(3 * width, width)
        self.join = nn.Linear(4 * width, width, bias=False)
        self.heads = module_list(nn.Linear(width, size, bias=False) for size in sizes)

    def start(self, encoded: Encoded, trace: Trace) -> State:
        vectors = encoded.vectors
        hidden = self.bridge(vectors["summary"]).tanh()
        tensors: dict[str, tuple[Tensor, ...]] = {
            "command": (self.command_attention.key(vectors["command"]), vectors["is_padding"]),
            "grid": (self.grid_attention.key(vectors["grid"]),),
            "memory": (hidden, hidden),
        }
        return State(tensors, trace)

    def step(self, state: State, previous: Tensor) -> State:
        action, *aux = (table(previous[..., n]) for n, table in enumerate(self.embeddings))
        memory, outputs = state.tensors["memory"], []
        for read in dropout(sum(aux, action), self.config.dropout, self.training).unbind(1):
            command = self.command_attention(memory[0], *state.tensors["command"])
            query = self.grid_query(torch.cat([memory[0], command], dim=-1)).tanh()
            seen = torch.cat(
                [read, command, self.grid_attention(query, *state.tensors["grid"])], -1
            )
            memory = self.cell(seen, memory)
            outputs.append(torch.cat([seen, memory[0]], dim=-1))
        output = self.join(torch.stack(outputs, dim=1))
        state.trace.add_hidden_state("decoder_hidden_states", output)
        return state.after(previous.shape[1], memory=memory, output=(output,))

    def predict(self, state: State, column: int, current: Tensor) -> Tensor:
        return self.heads[column](*state.tensors["output"])
