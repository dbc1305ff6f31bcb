"""The generate loop. Greedy decoding and sampling are its case of one beam."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from .decoder import State
from .generation_frames import FrameChooser, Proposal, carry_over

DROP_SHARE = 0.125  # dropping rows copies the cache, which pays once this share of them has ended


@dataclass
class Hypotheses:
    """The beams of each command, best first."""

    frames: Tensor  # (B, beams, 1 + T, streams), from the start frame, padded with blank ones
    scores: Tensor  # (B, beams)
    action_log_probs: tuple[Tensor, ...] | None = None  # T x (B * beams, actions)


@dataclass
class Beams:
    """The search over some C commands. A beam that has ended keeps its place and its score."""

    commands: Tensor  # (C,), their rows in the batch
    frames: Tensor  # (C, beams, steps, streams)
    log_probs: Tensor  # (C, beams)
    lengths: Tensor  # (C, beams)
    ended: Tensor  # (C, beams)

    @classmethod
    def start(cls, batch: int, width: int, blank: Tensor) -> "Beams":
        zeros = torch.zeros(batch, width, device=blank.device)
        log_probs = zeros.clone()
        log_probs[:, 1:] = -math.inf  # the beams start out alike, so only one of them counts
        commands = torch.arange(batch, device=blank.device)
        return cls(commands, blank.expand(batch, width, 1, -1), log_probs, zeros, zeros.bool())

    def select(self, indices: Tensor) -> "Beams":
        return Beams(*(tensor[indices] for tensor in vars(self).values()))

    @property
    def rows(self) -> Tensor:
        """Each beam's row in the decoder's state, (C, beams)."""
        return torch.arange(self.ended.numel(), device=self.ended.device).view_as(self.ended)

    @property
    def sources(self) -> Tensor:
        """The command of each row of the decoder's state."""
        return self.commands.repeat_interleave(self.ended.shape[1])

    def advance(self, proposal: Proposal, chooser: FrameChooser) -> Tensor | None:
        """Take the best continuations. Returns the state's row that each new beam grew from."""
        count, width = self.ended.shape
        frames = proposal.frames.unflatten(0, (count, width))  # (C, beams, K, streams)
        frames = torch.where(self.ended[..., None, None], chooser.blank, frames)
        gains = proposal.log_probs.view(count, width, -1)
        self.lengths, parent_rows = self.lengths + ~self.ended, None
        if width == 1:
            self.log_probs = self.log_probs + gains[..., 0].masked_fill(self.ended, 0.0)
        else:
            joint = self.log_probs[..., None] + carry_over(gains, self.ended)
            scores = joint / self.lengths[..., None] ** chooser.options.length_penalty
            best = scores.flatten(1).topk(width).indices  # (C, beams), among beams * K
            parents = best // gains.shape[-1]
            parent_rows = self.rows.gather(1, parents).flatten()
            self.log_probs = joint.flatten(1).gather(1, best)
            self.lengths = self.lengths.gather(1, parents)
            self.ended = self.ended.gather(1, parents) | self.log_probs.isneginf()
            self.frames = self.frames.take_along_dim(parents[..., None, None], dim=1)
            frames = frames.flatten(1, 2).take_along_dim(best[..., None], dim=1)[:, :, None]
        self.frames = torch.cat([self.frames, frames], dim=2)
        self.ended = self.ended | (frames[..., 0, 0] == chooser.decoder.config.eos_token_id)
        return parent_rows


def check_interval(device: torch.device) -> int:
    """Steps between looks at which rows have ended: each makes the host wait for an accelerator."""
    return 1 if device.type == "cpu" else 8


def search(
    chooser: FrameChooser, start: State, batch: int, follow: Mapping[int, Tensor]
) -> Hypotheses:
    decoder, options, blank = chooser.decoder, chooser.options, chooser.blank
    beams = Beams.start(batch, options.num_beams, blank)
    state = start if options.num_beams == 1 else start.select(beams.sources)
    finished, action_log_probs = [], []

    for step in range(options.max_new_tokens):
        history = beams.frames.flatten(0, 1)
        if step and not options.use_cache:
            state = decoder.step(start.select(beams.sources), history[:, :-1])
        state = decoder.step(state, history[:, -1:])
        wanted = {
            column: ids[beams.sources, step]
            for column, ids in follow.items()
            if step < ids.shape[1]
        }
        proposal = chooser.propose(state, len(history), follow=wanted)
        if options.output_scores:
            action_log_probs.append(proposal.action_log_probs)
        if (parent_rows := beams.advance(proposal, chooser)) is not None:
            state = state.select(parent_rows)

        if (step + 1) % check_interval(blank.device):
            continue
        done = beams.ended.all(1)
        share = int(done.sum()) / len(done)
        if share == 1:
            break
        if share >= DROP_SHARE and not options.output_scores:
            finished.append(beams.select(done))
            state, beams = state.select(beams.rows[~done].flatten()), beams.select(~done)

    frames = blank.repeat(batch, options.num_beams, beams.frames.shape[2], 1)
    scores = torch.empty(batch, options.num_beams, device=blank.device)
    for part in (*finished, beams):
        frames[part.commands, :, : part.frames.shape[2]] = part.frames
        scores[part.commands] = part.log_probs / part.lengths**options.length_penalty
    return Hypotheses(frames, scores, tuple(action_log_probs) or None)
