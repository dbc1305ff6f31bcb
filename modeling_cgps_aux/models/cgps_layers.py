"""Building blocks that the encoders and the decoders of a CGPS model share.

Shapes: B rows, S command tokens, T target steps, D width, H attention heads, K keys, N outputs.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import debug_unwrap
from torch.nn import functional as F

from .configuration_cgps import CGPSConfig
from .shared import dropout

MAX_DISTANCE = 128  # relative positions beyond this share the last bucket
SHORT_AXIS = 64  # on a CPU, a softmax over a shorter last axis is faster transposed
MAX_HEADS = 2  # to fold; with more, the folded matrices are larger than the four that they replace
MAX_KEYS = 48  # to fold, for many queries at once; with more, wider heads cost what folding saves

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


def is_plain(layer: nn.Module | None) -> bool:
    """Whether its weight says all: not if it has an adapter, or is quantised or offloaded."""
    return type(layer) is nn.Linear and layer.weight.is_cpu


class Attention(nn.Module):
    """Multi-head attention whose keys and values are projected apart, so they can be cached.

    For a small model on a CPU, splitting into heads and joining them costs more than the
    arithmetic, so the paper's model *folds*. A head's score is (Wq x) . (Wk y) = x . (Wq' Wk y), so
    its query and key matrices fold into one, and so do its value and output matrices. Every head
    then works at the full width.
    """

    def __init__(self, config: CGPSConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.heads = config.num_attention_heads
        self.dropout = config.dropout
        self.may_fold = config.decoder_type == "transformer" and self.heads <= MAX_HEADS
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.output = nn.Linear(width, width, bias=False)

    def memory(self, keys: Tensor, values: Tensor) -> tuple[Tensor, ...]:
        """Split into heads. To fold, they stay as they are, (B, K, D): once, if they are one."""
        if self.may_fold and all(map(is_plain, self.children())):
            return (keys,) if keys is values else (keys, values)
        return self._project(keys, values)

    def _project(self, keys: Tensor, values: Tensor) -> tuple[Tensor, ...]:
        keys, values = self._split(self.key(keys)), self._split(self.value(values))
        return keys.contiguous(), values.contiguous()  # decoding reads them at every step

    def _split(self, hidden: Tensor) -> Tensor:
        return hidden.unflatten(-1, (self.heads, -1)).transpose(1, 2)  # (B, L, D) -> (B, H, L, D/H)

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
        keys, values = memory[0], memory[-1]
        if keys.ndim == hidden.ndim:  # not split into heads
            if record is None and not (self.training and self.dropout):
                if hidden.shape[1] == 1:
                    return _step(hidden, keys, values, bias, *self._step_maps(then, kept))
                if keys.shape[1] <= MAX_KEYS and not torch.is_autocast_enabled("cpu"):
                    return self._folded(hidden, keys, values, bias, *self._matrices(then))
            memory = self._project(keys, values)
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

    def _folded(self, *inputs: Tensor) -> Tensor:
        if self.training and not _is_traced(inputs):
            return _Attend.apply(self.heads, *inputs)
        return _attend(self.heads, *inputs)[0]

    def _step_maps(self, then: Tensor | None, kept: Kept | None) -> tuple[Tensor, ...]:
        kept = {} if kept is None else kept
        if self not in kept:
            folded = _fold(*_by_head(self.heads, *self._matrices(then)))
            on_keys, on_values = (w.transpose(0, 1).flatten(1) for w in folded)
            kept[self] = on_keys, on_values.T
        return kept[self]

    def _matrices(self, then: Tensor | None) -> tuple[Tensor, ...]:
        output = self.output.weight if then is None else then @ self.output.weight
        return self.query.weight, self.key.weight, self.value.weight, output


def _is_traced(tensors: Iterable[Tensor]) -> bool:
    """By `torch.compile` or `torch.func`, which work out gradients in their own way."""
    return torch.compiler.is_compiling() or any(debug_unwrap(t) is not t for t in tensors)


def _by_head(heads: int, *weights: Tensor) -> list[Tensor]:
    """The query, key and value matrices as (H, D/H, D), and the output matrix as (H, D/H, N)."""
    return [w.view(heads, -1, w.shape[1]) for w in (*weights[:-1], weights[-1].T)]


def _fold(query: Tensor, key: Tensor, value: Tensor, output: Tensor) -> tuple[Tensor, Tensor]:
    """Each head's map of a key to what it asks of a query, (H, D, D), and of a value, (H, N, D)."""
    return query.mT.bmm(key) * query.shape[1] ** -0.5, output.mT.bmm(value)


def _step(
    hidden: Tensor, keys: Tensor, values: Tensor, bias: Tensor, on_keys: Tensor, on_values: Tensor
) -> Tensor:
    """With one query a row, it is cheaper to map that than the keys and values."""
    rows, _, width = hidden.shape
    queries = (hidden @ on_keys).view(rows, -1, width)  # (B, H, D)
    scores = torch.baddbmm(bias.squeeze(2), queries, keys.mT)  # (B, H, K)
    weights = scores.permute(2, 0, 1).softmax(0).permute(1, 2, 0).contiguous()
    return weights.bmm(values).view(rows, 1, -1) @ on_values


def _attend(
    heads: int, hidden: Tensor, keys: Tensor, values: Tensor, bias: Tensor, *matrices: Tensor
) -> tuple[Tensor, ...]:
    """The result, (B, T, N), and then what its gradient needs."""
    rows, count, _ = keys.shape
    on_keys, on_values = (w.flatten(0, 1) for w in _fold(*_by_head(heads, *matrices)))
    keys = F.linear(keys, on_keys).view(rows, count * heads, -1)  # (B, K * H, D)
    values = F.linear(values, on_values).view(rows, count * heads, -1)
    scores = keys.bmm(hidden.mT).view(rows, count, heads, -1).add_(bias.permute(0, 3, 1, 2))
    weights = scores.softmax(1)  # (B, K, H, T)
    return weights.flatten(1, 2).mT.bmm(values), on_keys, on_values, keys, values, weights


class _Attend(torch.autograd.Function):
    """`_attend` with its gradient written out: autograd would record each view, and copy some."""

    @staticmethod
    def forward(ctx: Any, heads: int, *inputs: Tensor) -> Tensor:
        result, *found = _attend(heads, *inputs)
        ctx.heads = heads
        ctx.save_for_backward(*inputs, *found)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, on_keys, on_values, keys, values, weights = ctx.saved_tensors
        if torch.is_grad_enabled():  # a second derivative must know how these came about
            _, on_keys, on_values, keys, values, weights = _attend(ctx.heads, *inputs)
        hidden, raw_keys, raw_values, _, *matrices = inputs
        query, key, value, output = _by_head(ctx.heads, *matrices)
        grad, (rows, count, width) = grad.contiguous(), raw_keys.shape

        d_scores = values.bmm(grad.mT).view_as(weights) * weights
        d_scores = d_scores.addcmul(weights, d_scores.sum(1, keepdim=True), value=-1)
        d_bias = d_scores.permute(0, 2, 3, 1) if ctx.needs_input_grad[4] else None
        d_scores = d_scores.flatten(1, 2)

        # Each large gradient is used up before the next is made, while it is in the cache.
        d_values = weights.flatten(1, 2).bmm(grad).view(rows * count, -1)
        d_on_values = d_values.T.mm(raw_values.flatten(0, 1)).view(ctx.heads, -1, width)
        d_raw_values = d_values.mm(on_values).view_as(raw_values)
        del d_values
        d_keys = d_scores.bmm(hidden).view(rows * count, -1)
        d_on_keys = d_keys.T.mm(raw_keys.flatten(0, 1)).view(ctx.heads, -1, width)
        d_raw_keys = d_keys.mm(on_keys).view_as(raw_keys)
        del d_keys
        d_on_keys = d_on_keys * query.shape[1] ** -0.5
        return (
            *(None, d_scores.mT.bmm(keys), d_raw_keys, d_raw_values, d_bias),
            key.bmm(d_on_keys.mT).flatten(0, 1),
            query.bmm(d_on_keys).flatten(0, 1),
            output.bmm(d_on_values).flatten(0, 1),
            value.bmm(d_on_values.mT).flatten(0, 1).T,
        )
