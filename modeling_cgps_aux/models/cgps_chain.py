"""The decoder of the `fast` preset: a chain of heads with no memory but the auxiliary streams.

It departs from the paper's decoder in three ways:
- There is no self-attention and no previous action. A step sees the command and the counters.
- The streams of a step are predicted in turn: the outermost, then the inner ones, then the action.
- Each head reads the counters through noise and an L2 penalty, the bottleneck that CGPS puts on
  words. A head then drops the counters that it does not need, and cannot memorise combinations.
"""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .cgps_layers import Attention, FeedForward, Trace, add_noise, make_norm, mean_square
from .cgps_network import Decoder, Encoded, State
from .configuration_cgps import CGPSConfig
from .generation_cgps import FrameChooser, Hypotheses
from .shared import ACTION, module_list
from .validation import InputError

# With more states than this, most of the table would go unvisited, and the loop is cheaper.
MAX_TABLE_STATES = 128


class ChainHead(nn.Module):
    """Turns some counters into a query over the command."""

    offsets: Tensor

    def __init__(self, config: CGPSConfig, counter_ids: list[int], reads: slice) -> None:
        """`counter_ids` is the number of ids of each counter, of which this head `reads` some."""
        super().__init__()
        self.noise = config.state_noise
        self.reads = reads
        self.sizes = counter_ids[reads]
        *offsets, rows = accumulate(self.sizes, initial=0)
        self.register_buffer("offsets", torch.tensor(offsets))  # one table holds all counters
        self.embedding = nn.Embedding(rows, config.hidden_size)
        self.before = FeedForward(config)
        self.norm = make_norm(config, affine=False)
        self.attention = Attention(config)

    def look(self, counters: Tensor, state: State, name: str) -> tuple[Tensor, Tensor]:
        """The head's state (B, T, D), and what it finds in the command, (B, H, T, values)."""
        if self.training or counters[0].numel() <= math.prod(self.sizes):
            hidden, query = self._read(counters[self.reads])
        else:  # with no noise, each combination of counters is worth computing only once
            values = [torch.arange(size, device=counters.device) for size in self.sizes]
            combinations = torch.stack(torch.meshgrid(values, indexing="ij")).flatten(1)
            index = torch.zeros_like(counters[0])
            for size, counter in zip(self.sizes, counters[self.reads], strict=True):
                index = index * size + counter
            hidden, query = (
                F.embedding(index, rows[0]) for rows in self._read(combinations[:, None])
            )
        state.trace.add_hidden_state("decoder_hidden_states", hidden)
        (padding,), record = state.tensors["padding"], state.trace.attentions(name)
        return hidden, self.attention.mix(query, state.tensors[name], padding, record)

    def _read(self, counters: Tensor) -> tuple[Tensor, Tensor]:
        """Counters (n, B, T) -> the head's state and its query, both (B, T, D)."""
        hidden = self.embedding(counters + self.offsets[:, None, None]).sum(0)
        hidden = self.before(add_noise(hidden, self.noise, self.training))
        return hidden, self.attention.query(self.norm(hidden))

    def penalty(self, counters: Tensor) -> Tensor:
        rows = counters[self.reads] + self.offsets[:, None, None]
        return mean_square(self.embedding, rows).sum(0)


class CounterHead(ChainHead):
    """Adds what it finds in f to its state, so it can count down as well as read a count."""

    def __init__(self, config: CGPSConfig, counter_ids: list[int], reads: slice, size: int) -> None:
        super().__init__(config, counter_ids, reads)
        self.after = FeedForward(config)
        self.output = nn.Linear(config.hidden_size, size)

    def memory(self, encoded: Encoded) -> tuple[Tensor, ...]:
        return self.attention.memory(encoded.vectors["c"], encoded.vectors["f"])

    def forward(self, counters: Tensor, state: State, name: str) -> Tensor:
        hidden, found = self.look(counters, state, name)
        return self.output(self.after(hidden + self.attention.join(found)))


class ActionHead(ChainHead):
    """Averages the logits that the words' meanings vote for, and adds nothing of its own."""

    token_roles: Tensor

    def __init__(self, config: CGPSConfig, counter_ids: list[int], reads: slice, size: int) -> None:
        super().__init__(config, counter_ids, reads)
        self.output = nn.Linear(config.hidden_size, size)
        # The functional id of the words that a token belongs to; for any other, an id of its own.
        classes = zip(config.word_classes, config.token_classes, strict=False)
        owners = {token: words[0] for words, tokens in classes for token in tokens}
        roles = [owners.get(token, config.vocab_size + token) for token in range(size)]
        self.register_buffer("token_roles", torch.tensor(roles))

    def memory(self, encoded: Encoded) -> tuple[Tensor, Tensor]:
        keys, values = self.attention.memory(encoded.vectors["c"], encoded.vectors["p"])
        heads = self.attention.heads
        to_logits = (self.output.weight @ self.attention.output.weight).T.unflatten(0, (heads, -1))
        votes = values @ to_logits + self.output.bias / heads  # (B, H, S, actions)

        # Only a class's own words may choose among its tokens. Were "around" only ever seen with
        # "left", it could otherwise come to mean a left turn.
        same_class = (self.token_roles[:, None] == self.token_roles).to(votes.dtype)
        is_own = encoded.vectors["roles"][:, None, :, None] == self.token_roles
        return keys, torch.where(is_own, votes, votes @ (same_class / same_class.sum(0)))

    def forward(self, counters: Tensor, state: State, name: str) -> Tensor:
        return self.look(counters, state, name)[1].sum(1)


def counter_heads(config: CGPSConfig) -> list[CounterHead]:
    """One for each auxiliary stream. The inner ones also read the new value of the outermost."""
    _, outermost, *inner = config.stream_sizes.values()
    ids, count = _ids(config), len(config.aux_streams)
    return [
        CounterHead(config, ids, slice(count), outermost + 1),  # one more value: the end
        *(CounterHead(config, ids, slice(count + 1), size) for size in inner),
    ]


def _ids(config: CGPSConfig) -> list[int]:
    """How many ids each counter has: the previous ones, then the new ones."""
    return [stream["size"] + 1 for stream in config.aux_streams] * 2


class CounterChain(Decoder):
    """A decoder whose heads read nothing but the command and the counters."""

    needs_streams = memoryless = True
    heads: Sequence[Any]

    def step(self, state: State, previous: Tensor) -> State:
        return state.after(previous.shape[1], previous=(previous,))

    def counters(self, state: State, current: Tensor) -> Tensor:
        """The auxiliary ids of the previous frames and then of the current, (2 x streams, B, T)."""
        previous = state.tensors["previous"][0].expand_as(current)
        return torch.cat([frames[..., 1:].permute(2, 0, 1) for frames in (previous, current)])

    def penalty(self, state: State, current: Tensor) -> Tensor:
        counters = self.counters(state, current)
        return torch.stack([head.penalty(counters) for head in self.heads]).sum(0)


class ChainDecoder(CounterChain, name="chain"):
    settings = ("state_noise", "state_penalty", "token_classes")

    def __init__(self, config: CGPSConfig) -> None:
        super().__init__(config)
        if not config.aux_streams:
            raise InputError("The chain decoder needs auxiliary streams: it has no other memory.")
        if config.heads:
            raise InputError("heads sets the transformer decoder's inputs; the chain has none.")
        count = len(config.aux_streams)
        self.order = [*range(1, count + 1), 0]
        actions = ActionHead(config, _ids(config), slice(count, None), config.stream_sizes[ACTION])
        self.heads = module_list([actions, *counter_heads(config)])

    def start(self, encoded: Encoded, trace: Trace) -> State:
        tensors: dict[str, tuple[Tensor, ...]] = {"padding": (encoded.padding,)}
        for stream, head in zip(self.streams, self.heads, strict=True):
            tensors[f"head-{stream}"] = head.memory(encoded)
        return State(tensors, trace)

    def predict(self, state: State, column: int, current: Tensor) -> Tensor:
        counters = self.counters(state, current)
        return self.heads[column](counters, state, f"head-{self.streams[column]}")

    def shortcut(self, chooser: FrameChooser, start: State, encoded: Encoded) -> Hypotheses | None:
        options = chooser.options
        is_greedy = options.num_beams == 1 and options.warpers is None and options.use_cache
        needs_steps = options.min_new_tokens or options.is_watched
        if needs_steps or not is_greedy or math.prod(self.blank_frame[1:]) > MAX_TABLE_STATES:
            return None
        return search_table(chooser, start, encoded.vectors["roles"])


def search_table(chooser: FrameChooser, start: State, roles: Tensor) -> Hypotheses:
    """Find each state's successor, follow the successors, then read the actions off that path.

    `roles` (B, S) holds the commands' functional ids. The result is that of `search`.
    """
    decoder, blank = chooser.decoder, chooser.blank
    # Commands that differ only within word classes have the same counters, so they share a table.
    patterns, pattern_of = roles.unique(dim=0, return_inverse=True)
    commands = torch.arange(len(roles), device=roles.device)
    one_of_each = commands.new_zeros(len(patterns)).scatter_(0, pattern_of, commands)
    counters = _counter_paths(chooser, start.select(one_of_each), len(patterns))
    frames, log_probs, live = (tensor[pattern_of] for tensor in counters)

    first = blank.expand(len(roles), 1, -1)
    state = decoder.step(start, torch.cat([first, frames[:, :-1]], dim=1))
    frames, log_probs = chooser.extend(state, frames, log_probs, 0)
    frames = torch.where(chooser.ended(frames)[..., None], chooser.end, frames)
    frames = torch.cat([first, torch.where(live[..., None], frames, blank)], dim=1)
    log_probs = (log_probs * live).sum(1)
    scores = log_probs / live.sum(1) ** chooser.options.length_penalty
    return Hypotheses(frames[:, None], scores[:, None], log_probs[:, None])


def _counter_paths(chooser: FrameChooser, start: State, batch: int) -> tuple[Tensor, ...]:
    """Frames without actions (B, T, streams), their log-probabilities, and which steps happen."""
    decoder, blank, limit = chooser.decoder, chooser.blank, chooser.options.max_new_tokens
    sizes = decoder.blank_frame[1:]

    # States in mixed-radix order, then the start. One more index stands for "after the end".
    values = [torch.arange(size, device=blank.device) for size in (1, *sizes)]
    states = torch.cat([torch.cartesian_prod(*values), blank[None]])  # (N, streams)
    first, after_end = len(states) - 1, len(states)
    strides = blank.new_tensor([0, *(math.prod(sizes[i + 1 :]) for i in range(len(sizes)))])

    state = decoder.step(start, states.expand(batch, -1, -1))
    table = blank.repeat(batch, len(states), 1)
    log_probs = torch.zeros(batch, len(states), device=blank.device)
    for column in decoder.order[:-1]:
        table, log_probs = chooser.extend(state, table, log_probs, column)
    successor = (table * strides).sum(-1).masked_fill(chooser.ended(table), after_end)
    jump = F.pad(successor, (0, 1), value=after_end)  # (B, N + 1)

    # Each round doubles the path. One that has not ended within N steps is in a cycle.
    path = jump.new_full((batch, 1), first)
    while path.shape[1] < limit:
        path, jump = torch.cat([path, jump.gather(1, path)], dim=1), jump.gather(1, jump)
        if path.shape[1] > len(states) and bool((path[:, -1] == after_end).all()):
            break
    path = path[:, : min(limit, int((path != after_end).sum(1).max()))]

    visited = path.clamp(max=first)
    frames = table.take_along_dim(visited[..., None], dim=1)
    return frames, log_probs.gather(1, visited), path != after_end
