"""Choosing one step's frame, stream by stream: the best, a sample, or the k best."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from .decoder import Decoder, State
from .generation_options import Options
from .teacher_forcing import IGNORE


@dataclass
class Proposal:
    """K candidate frames for each row."""

    frames: Tensor  # (B, K, streams)
    log_probs: Tensor  # (B, K), joint over the streams
    action_log_probs: Tensor  # (B, actions), for the first candidate


class FrameChooser:
    def __init__(self, decoder: Decoder, options: Options, device: torch.device) -> None:
        self.decoder = decoder
        self.options = options
        self.blank = torch.tensor(decoder.blank_frame, device=device)
        self.end = torch.tensor(decoder.end_frame, device=device)
        self.first = decoder.order[0]  # the column that decides the end
        self.end_id = decoder.end_frame[self.first]

    def propose(self, state: State, rows: int, follow: Mapping[int, Tensor]) -> Proposal:
        """Candidates for the step that `state` last read.

        `follow` maps a column to the ids (rows,) that it must take, IGNORE where it is free.
        """
        frames = self.blank.repeat(rows, 1, 1)
        total = torch.zeros(rows, 1, device=frames.device)
        for column in self.decoder.order:
            frames, total, log_probs = self.extend(state, frames, total, column, follow)
            if column == 0:
                action_log_probs = log_probs[:, 0]
        frames = torch.where(self.ended(frames)[..., None], self.end, frames)
        return Proposal(frames, total, action_log_probs)

    def extend(
        self, state: State, frames: Tensor, total: Tensor, column: int, follow: Mapping[int, Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Fill in one more stream of `frames` (B, K, streams), whose log-probabilities are `total`.

        Returns both anew, and the stream's own log-probabilities.
        """
        log_probs = self._log_probs(state, column, frames, follow)
        choose = self._extend_beams if self.options.num_beams > 1 else self._extend_one
        return *choose(frames, total, column, log_probs), log_probs

    def ended(self, frames: Tensor) -> Tensor:
        return frames[..., self.first] == self.end_id

    def _extend_one(
        self, frames: Tensor, total: Tensor, column: int, log_probs: Tensor
    ) -> tuple[Tensor, Tensor]:
        if self.options.warpers is None:
            gain, ids = log_probs.max(-1)
        else:
            warped = self.options.warpers(None, log_probs[:, 0])  # these warpers read no history
            ids = warped.softmax(-1).multinomial(1)
            gain = log_probs[:, 0].gather(1, ids)
        if column != self.first:
            gain = gain.masked_fill(self.ended(frames), 0.0)
        frames[..., column] = ids
        return frames, total + gain

    def _extend_beams(
        self, frames: Tensor, total: Tensor, column: int, log_probs: Tensor
    ) -> tuple[Tensor, Tensor]:
        values = log_probs.shape[-1]
        if column != self.first:
            log_probs = carry_over(log_probs, self.ended(frames))
        joint = (total[..., None] + log_probs).flatten(1)  # (B, K * values)
        total, best = joint.topk(min(self.options.num_beams, joint.shape[1]))
        frames = frames.take_along_dim((best // values)[..., None], dim=1)
        frames[..., column] = best % values
        return frames, total

    def _log_probs(
        self, state: State, column: int, frames: Tensor, follow: Mapping[int, Tensor]
    ) -> Tensor:
        """The stream's log-probabilities, with -inf on the ids that it may not take here."""
        logits = self.decoder.predict(state, column, frames).float()
        log_probs = logits.mT.log_softmax(1).mT  # a softmax over a short last axis is slow on a CPU
        free = log_probs.clone() if follow else log_probs
        config = self.decoder.config
        if column == 0:
            free[..., config.pad_token_id] = free[..., config.unk_token_id] = -math.inf
            if column != self.first:
                free[..., config.eos_token_id] = -math.inf
        if column == self.first and state.length <= self.options.min_new_tokens:
            free[..., self.end_id] = -math.inf
        if not follow:
            return free

        wanted = follow.get(column, torch.full_like(frames[:, 0, 0], IGNORE))
        if (
            column == self.first
        ):  # a step that is given a value happens, unless that value is the end
            given = torch.stack(list(follow.values())).ne(IGNORE).any(0)
            free[..., self.end_id].masked_fill_(given[:, None], -math.inf)
            if 0 in follow:
                wanted = wanted.masked_fill(follow[0] == config.eos_token_id, self.end_id)
        wanted, ids = wanted[:, None, None], torch.arange(logits.shape[-1], device=logits.device)
        return torch.where(wanted == IGNORE, free, log_probs.masked_fill(ids != wanted, -math.inf))


def carry_over(log_probs: Tensor, ended: Tensor) -> Tensor:
    """Give each ended candidate one continuation, at no cost, in place of its `log_probs`."""
    stay = torch.full_like(log_probs[0, 0], -math.inf)
    stay[0] = 0.0
    return torch.where(ended[..., None], stay, log_probs)
