"""Building blocks that the encoder and the decoders share.

Shapes: B rows, S command tokens, T target steps, D width, H attention heads.
"""

import math
from collections.abc import Iterable, Sequence
from typing import TypeVar, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import initialization

from .configuration_cgps import CGPSConfig

MAX_DISTANCE = 128  # relative positions beyond this share the last bucket
NEVER = -1e4  # a logit that rules a choice out, and stays finite where all are ruled out
SHORT_AXIS = 64  # on a CPU, a softmax over a shorter last axis is faster transposed

M = TypeVar("M", bound=nn.Module)
WeightLog = list[Tensor] | None
Kept = dict[nn.Module, tuple[Tensor, ...]]  # what each module has derived from its weights


class Trace:
    """Collects attention weights and hidden states, where the caller asked for them."""

    def __init__(self, attentions: bool = False, hidden_states: bool = False) -> None:
        self.wants_attentions = attentions
        self.wants_hidden_states = hidden_states
        self.records: dict[str, list[Tensor]] = {}

    def attentions(self, name: str) -> WeightLog:
        """The list to which an attention appends its weights, or None if they are not wanted."""
        return self.records.setdefault(name, []) if self.wants_attentions else None

    def add_hidden_state(self, name: str, hidden: Tensor) -> None:
        if self.wants_hidden_states:
            self.records.setdefault(name, []).append(hidden)

    def get(self, name: str) -> tuple[Tensor, ...] | None:
        return tuple(self.records[name]) if name in self.records else None


def module_list(modules: Iterable[M]) -> Sequence[M]:
    """An `nn.ModuleList` whose items keep their type for a type checker."""
    return cast(Sequence[M], nn.ModuleList(modules))


def initialize_as_torch(module: nn.Module) -> bool:
    """PyTorch's own default, for the layers that have one by width. Returns whether this is one.

    Transformers' deviation of 0.02 is too small at these widths.
    """
    if isinstance(module, (nn.RNNBase, nn.RNNCellBase)):
        width = module.hidden_size
    elif isinstance(module, (nn.Linear, nn.Conv2d)):
        width = module.weight[0].numel()
    else:
        return False
    for parameter in module.parameters():
        initialization.uniform_(parameter, -1 / math.sqrt(width), 1 / math.sqrt(width))
    return True


def make_norm(config: CGPSConfig, affine: bool = True) -> nn.Module:
    norm = nn.RMSNorm if config.block_style == "t5" else nn.LayerNorm
    return norm(config.hidden_size, eps=1e-6, elementwise_affine=affine)


def add_noise(vectors: Tensor, deviation: float, training: bool, clean_every: int = 0) -> Tensor:
    """With `clean_every`, each row of that stride stays as it is, the way all do in prediction."""
    if not (training and deviation):
        return vectors
    noise = torch.randn_like(vectors)
    if clean_every:
        noise[clean_every - 1 :: clean_every] = 0
    return torch.add(vectors, noise, alpha=deviation)


def dropout(hidden: Tensor, rate: float, training: bool) -> Tensor:
    if not (training and rate):
        return hidden
    # F.dropout's Bernoulli draws take twice as long as uniform ones on a CPU.
    return hidden * torch.rand_like(hidden).ge_(rate).div_(1 - rate)


def mean_square(table: nn.Embedding, ids: Tensor) -> Tensor:
    """The mean square of each vector that `ids` looks up, in the shape of `ids`."""
    return table.weight.square().mean(-1).gather(0, ids.flatten()).view_as(ids)


class PositionBias(nn.Module):
    """A learned attention bias by relative position: exact when near, logarithmic when far."""

    def __init__(self, config: CGPSConfig, causal: bool = False, tilt: float = 0.0) -> None:
        super().__init__()
        self.tilt = tilt
        self.decay = config.position_decay
        self.causal = causal
        self.distances = config.position_buckets if causal else (config.position_buckets + 1) // 2
        buckets = self.distances if causal else 2 * self.distances - 1
        self.bias = nn.Parameter(torch.zeros(buckets, config.num_attention_heads))

    def initial_bias(self) -> Tensor:
        """Falls from `tilt` on the earliest keys to `-tilt` on the latest.

        With no tilt, a lone attention head starts blind to word order, on a plateau of the loss.
        """
        slope = torch.linspace(self.tilt, -self.tilt, len(self.bias), device=self.bias.device)
        return slope[:, None].expand_as(self.bias)

    def forward(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Positions (B or 1, Q) and (B or 1, K) -> bias (B or 1, H, Q, K)."""
        offset = keys[:, None, :] - queries[:, :, None]
        distance, exact = offset.abs(), self.distances // 2
        growth = torch.log(distance.clamp(min=exact) / exact) / math.log(MAX_DISTANCE / exact)
        far = exact + (growth * (self.distances - exact)).long()
        bucket = torch.where(distance < exact, distance, far.clamp(max=self.distances - 1))
        if not self.causal:
            bucket = self.distances - 1 + offset.sign() * bucket
        bias = F.embedding(bucket, self.bias).permute(0, 3, 1, 2)
        if self.decay:  # it keeps the far words of an unusually long input from crowding in
            slopes = self.decay * 0.5 ** torch.arange(bias.shape[1], device=bias.device)
            bias = bias - (slopes[:, None, None] * distance[:, None]).to(bias.dtype)
        return bias.masked_fill(offset[:, None] > 0, -math.inf) if self.causal else bias


class Attention(nn.Module):
    """Multi-head attention whose keys and values are projected apart, so they can be cached."""

    def __init__(self, config: CGPSConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.heads = config.num_attention_heads
        self.dropout = config.dropout
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.output = nn.Linear(width, width, bias=False)

    def _split(self, hidden: Tensor) -> Tensor:
        return hidden.unflatten(-1, (self.heads, -1)).transpose(1, 2)  # (B, L, D) -> (B, H, L, D/H)

    def memory(self, keys: Tensor, values: Tensor) -> tuple[Tensor, ...]:
        keys, values = self._split(self.key(keys)), self._split(self.value(values))
        return keys.contiguous(), values.contiguous()  # decoding reads them at every step

    def forward(
        self,
        hidden: Tensor,
        memory: tuple[Tensor, ...],
        bias: Tensor,
        record: WeightLog = None,
        then: Tensor | None = None,
        kept: Kept | None = None,
    ) -> Tensor:
        """`then` is the weight of a map to apply to the result. `kept` lasts from step to step."""
        joined = self.join(self.mix(self.query(hidden), memory, bias, record))
        return joined if then is None else F.linear(joined, then)

    def join(self, mixed: Tensor) -> Tensor:
        return self.output(mixed.transpose(1, 2).flatten(2))

    def mix(
        self, query: Tensor, memory: tuple[Tensor, ...], bias: Tensor, record: WeightLog
    ) -> Tensor:
        """Projected queries (B, T, D) -> each head's average of the values, (B, H, T, values)."""
        query, (keys, values) = self._split(query), memory
        scale, plain = query.shape[-1] ** -0.5, record is None and not self.training
        # Before torch 2.12, a Mac's fused kernel is wrong where values and queries differ in width.
        if plain and not query.is_cpu and (query.is_cuda or values.shape[-1] == query.shape[-1]):
            mixed = F.scaled_dot_product_attention(query, keys, values, bias.to(query.dtype))
        elif plain and query.shape[2] == 1:
            # One decoding step: on a CPU, plain products beat thousands of tiny matrix calls.
            scores = torch.add(bias[:, :, 0], (query * keys).sum(-1), alpha=scale)  # (B, H, keys)
            weights = scores.permute(2, 0, 1).softmax(0).permute(1, 2, 0)
            mixed = (weights[..., None] * values).sum(2, keepdim=True)
        else:
            # Scores are (B, H, keys, queries): a softmax over a short last axis is slow on a CPU.
            weights = torch.add(bias.mT, keys @ query.mT, alpha=scale).softmax(-2)
            if record is not None:
                record.append(weights.mT)
            mixed = dropout(weights, self.dropout, self.training).mT @ values
        return mixed


class FeedForward(nn.Module):
    """A pre-norm residual feed-forward block."""

    def __init__(self, config: CGPSConfig) -> None:
        super().__init__()
        bias = config.block_style != "t5"
        self.dropout = config.dropout
        self.norm = make_norm(config)
        self.up = nn.Linear(config.hidden_size, config.intermediate_size, bias=bias)
        self.down = nn.Linear(config.intermediate_size, config.hidden_size, bias=bias)

    def forward(self, hidden: Tensor) -> Tensor:
        # Flat, or `up` would give a view, whose change in place costs autograd two copies.
        inner = self.up(self.norm(hidden).flatten(0, -2)).relu_()
        outer = self.down(dropout(inner, self.dropout, self.training)).view_as(hidden)
        return hidden + dropout(outer, self.dropout, self.training)
