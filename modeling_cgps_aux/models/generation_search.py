"""The generate loop. Greedy decoding and sampling are its case of one beam."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from .decoder import State
from .errors import InputError
from .generation_frames import FrameChooser, Proposal, carry_over

DROP_SHARE = 0.125  # dropping rows copies the cache, which pays once this share of them has ended


@dataclass
class Hypotheses:
    """The beams of each command, best first."""

    frames: Tensor  # (B, beams, 1 + T, streams), from the start frame, padded with blank ones
    scores: Tensor  # (B, beams)
    log_probs: Tensor  # (B, beams), the model's own: no length penalty and no logits processor
    step_scores: tuple[Tensor, ...] | None = None  # T x (B * beams, vocab_size)
    beam_indices: Tensor | None = None  # (B, beams, T), each token's row in those


@dataclass
class Beams:
    """The search over some C commands. A beam that has ended keeps its place and its score."""

    commands: Tensor  # (C,), their rows in the batch
    frames: Tensor  # (C, beams, steps, streams)
    log_probs: Tensor  # (C, beams)
    added: Tensor  # (C, beams), the part of that which logits processors gave
    lengths: Tensor  # (C, beams)
    ended: Tensor  # (C, beams)

    @classmethod
    def start(cls, batch: int, width: int, blank: Tensor) -> "Beams":
        zeros = torch.zeros(batch, width, device=blank.device)
        log_probs = zeros.clone()
        log_probs[:, 1:] = -math.inf  # the beams start out alike, so only one of them counts
        commands = torch.arange(batch, device=blank.device)
        frames = blank.expand(batch, width, 1, -1)
        return cls(commands, frames, log_probs, zeros, zeros, zeros.bool())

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
        added = proposal.added.view_as(gains).masked_fill(self.ended[..., None], 0.0)
        added = self.added[..., None] + added
        self.lengths, parent_rows = self.lengths + ~self.ended, None
        if width == 1:
            self.log_probs = self.log_probs + gains[..., 0].masked_fill(self.ended, 0.0)
            self.added = added[..., 0]
        else:
            joint = self.log_probs[..., None] + carry_over(gains, self.ended)
            scores = joint / self.lengths[..., None] ** chooser.options.length_penalty
            best = scores.flatten(1).topk(width).indices  # (C, beams), among beams * K
            parents = best // gains.shape[-1]
            parent_rows = self.rows.gather(1, parents).flatten()
            self.log_probs = joint.flatten(1).gather(1, best)
            self.added = added.flatten(1).gather(1, best)
            self.lengths = self.lengths.gather(1, parents)
            self.ended = self.ended.gather(1, parents) | self.log_probs.isneginf()
            self.frames = self.frames.take_along_dim(parents[..., None, None], dim=1)
            frames = frames.flatten(1, 2).take_along_dim(best[..., None], dim=1)[:, :, None]
        self.frames = torch.cat([self.frames, frames], dim=2)
        self.ended = self.ended | (frames[..., 0, 0] == chooser.decoder.config.eos_token_id)
        return parent_rows


class Watcher:
    """Shows the actions to the caller's streamer and stopping criteria, and keeps the scores."""

    def __init__(self, chooser: FrameChooser, beams: Beams) -> None:
        self.options, self.pad_id = chooser.options, chooser.decoder.config.pad_token_id
        self.scores: tuple[Tensor, ...] = ()
        self.origins = beams.rows.new_empty(beams.ended.numel(), 0)
        if self.options.streamer is not None:
            self.options.streamer.put(beams.frames[:, 0, :, 0].cpu())

    def see(self, beams: Beams, proposal: Proposal, ended: Tensor, parents: Tensor | None) -> None:
        """`ended` marks the rows that had ended before the step."""
        options, actions = self.options, beams.frames[..., 0].flatten(0, 1)
        if options.processors and beams.log_probs[:, 0].isneginf().any():
            raise InputError(
                f"At step {actions.shape[1] - 1}, the options of generate allow no token that the "
                "model can write."
            )
        if (scores := proposal.scores) is not None:
            padding = torch.full_like(scores[0], -math.inf)
            padding[self.pad_id] = 0.0
            self.scores += (torch.where(ended.flatten()[:, None], padding, scores),)
            if parents is not None:
                self.origins = torch.cat([self.origins[parents], parents[:, None]], dim=1)
        if options.streamer is not None:
            options.streamer.put(actions[:, -1].cpu())
        if options.stopping_criteria:
            stops = options.stopping_criteria(actions, self.scores or None)
            beams.ended = beams.ended | stops.view_as(beams.ended)

    def finish(self, found: Hypotheses) -> Hypotheses:
        if self.options.streamer is not None:
            self.options.streamer.end()
        found.step_scores = self.scores or None
        if self.origins.numel():
            is_padding = found.frames[:, :, 1:, 0] == self.pad_id
            found.beam_indices = self.origins.view_as(is_padding).masked_fill(is_padding, -1)
        return found


def check_interval(device: torch.device) -> int:
    """Steps between looks at which rows have ended: each makes the host wait for an accelerator."""
    return 1 if device.type == "cpu" else 8


def search(
    chooser: FrameChooser, start: State, batch: int, follow: Mapping[int, Tensor]
) -> Hypotheses:
    decoder, options, blank = chooser.decoder, chooser.options, chooser.blank
    beams = Beams.start(batch, options.num_beams, blank)
    state = start if options.num_beams == 1 else start.select(beams.sources)
    finished, watcher = [], Watcher(chooser, beams) if options.is_watched else None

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
        proposal, ended = chooser.propose(state, history[..., 0], wanted), beams.ended
        if (parent_rows := beams.advance(proposal, chooser)) is not None:
            state = state.select(parent_rows)

        if watcher:
            watcher.see(beams, proposal, ended, parent_rows)
        elif (step + 1) % check_interval(blank.device):
            continue
        done = beams.ended.all(1)
        share = int(done.sum()) / len(done)
        if share == 1:
            break
        if share >= DROP_SHARE and not watcher:
            finished.append(beams.select(done))
            state, beams = state.select(beams.rows[~done].flatten()), beams.select(~done)

    frames = blank.repeat(batch, options.num_beams, beams.frames.shape[2], 1)
    scores, log_probs = torch.empty(2, batch, options.num_beams, device=blank.device)
    for part in (*finished, beams):
        frames[part.commands, :, : part.frames.shape[2]] = part.frames
        scores[part.commands] = part.log_probs / part.lengths**options.length_penalty
        log_probs[part.commands] = (part.log_probs - part.added).nan_to_num(-math.inf)
    found = Hypotheses(frames, scores, log_probs)
    return watcher.finish(found) if watcher else found
