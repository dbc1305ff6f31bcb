"""A greedy shortcut for memoryless decoders: all of a command's transitions in one pass."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from .decoder import Decoder, State
from .generation_options import Options
from .generation_search import FrameChooser, Hypotheses

# With more states than this, most of the table would go unvisited, and the loop is cheaper.
MAX_TABLE_STATES = 128


def can_tabulate(decoder: Decoder, options: Options) -> bool:
    plain_greedy = options.num_beams == 1 and options.warpers is None and options.use_cache
    needs_steps = options.min_new_tokens or options.is_watched
    small = math.prod(decoder.blank_frame[1:]) <= MAX_TABLE_STATES
    return decoder.memoryless and decoder.tabulates and small and plain_greedy and not needs_steps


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
