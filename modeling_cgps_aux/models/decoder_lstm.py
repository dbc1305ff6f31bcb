"""The gSCAN baseline of Ruis et al. (2020), to which Jiang & Bansal add their auxiliary sequences.

At a width of 100, gSCAN's vocabulary and no streams, it has their 440,275 parameters.
"""

import torch
from torch import Tensor, nn

from .configuration_cgps import CGPSConfig
from .decoder import Decoder, State
from .encoder import Encoded
from .encoder_lstm import LSTMEncoder, grid_width
from .layers import Trace, dropout, module_list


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
        tensors = state.tensors | {"memory": memory, "output": (output,)}
        return State(tensors, state.trace, state.length + previous.shape[1])

    def predict(self, state: State, column: int, current: Tensor) -> Tensor:
        return self.heads[column](*state.tensors["output"])
