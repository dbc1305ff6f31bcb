"""`generate` for a model of several streams.

The loop is `search`, and greedy decoding and sampling are its case of one beam. At each step a
`FrameChooser` proposes frames, one stream after another, and `Beams` keeps the best.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import GenerationConfig, GenerationMixin

from .cgps_layers import SHORT_AXIS, Trace
from .cgps_network import Decoder, Encoder, State
from .cgps_pointer import Slots, Slotted, SpellingStreamer
from .checks import CommandError, CommandShapes, judge, never_saw, odds, words_by_id
from .configuration_cgps import CGPSConfig
from .processing import END_ID, MAX_COMMAND_WORDS
from .shared import (
    DEFAULT_MAX_NEW_TOKENS,
    IGNORE,
    NEVER,
    CGPSGenerateOutput,
    Options,
    resolve_options,
    verdict_fields,
)
from .validation import InputError, unknown

DROP_SHARE = 0.125  # dropping rows copies the cache, which pays once this share of them has ended
ACCELERATOR_CHECK_STEPS = 8  # a look at which rows have ended makes the host wait for the device


@dataclass
class Proposal:
    """K candidate frames for each row."""

    frames: Tensor  # (B, K, streams)
    log_probs: Tensor  # (B, K), joint over the streams
    added: Tensor  # (B, K), the part of that which logits processors gave
    scores: Tensor | None  # (B, vocab_size), of the next token


class FrameChooser:
    """Fills in the streams of one step, in the decoder's order, as the options ask."""

    def __init__(self, decoder: Decoder, options: Options, device: torch.device) -> None:
        self.decoder = decoder
        self.options = options
        self.blank = torch.tensor(decoder.blank_frame, device=device)
        self.end = torch.tensor(decoder.end_frame, device=device)
        self.first = decoder.order[0]  # the column that decides the end
        self.end_id = decoder.end_frame[self.first]

    def propose(self, state: State, actions: Tensor, follow: Mapping[int, Tensor]) -> Proposal:
        """Candidates for the step that `state` last read, after the `actions` (B, steps) so far.

        `follow` maps a column to the ids (B,) that it must take, IGNORE where it is free.
        """
        frames = self.blank.repeat(len(actions), 1, 1)
        total = torch.zeros(len(actions), 1, device=frames.device)
        bias, biases = None, dict[int, Tensor]()
        if self.options.processors:
            bias, biases = self._steer(state, actions, follow)
        scores, seen = None, {}
        for column in self.decoder.order:
            log_probs = self._log_probs(state, column, frames, follow)
            seen[column] = log_probs = log_probs + biases[column] if column in biases else log_probs
            if column == 0 and self.options.output_scores:
                shares = total.masked_fill(self.ended(frames), -math.inf).clamp(min=NEVER)
                mixed = (shares.log_softmax(1)[..., None] + log_probs).logsumexp(1)
                scores = self._scores(mixed, seen[self.first][:, 0])
            frames, total = self._choose(frames, total, column, log_probs)
        frames = torch.where(self.ended(frames)[..., None], self.end, frames)
        added = torch.zeros_like(total) if bias is None else bias.gather(1, frames[..., 0])
        return Proposal(frames, total, added, scores)

    def extend(
        self, state: State, frames: Tensor, total: Tensor, column: int
    ) -> tuple[Tensor, Tensor]:
        """Add a stream to `frames` (B, K, streams), and its log-probabilities to their `total`."""
        return self._choose(frames, total, column, self._log_probs(state, column, frames, {}))

    def _scores(self, actions: Tensor, first: Tensor) -> Tensor:
        """The next token's log-probabilities, (B, vocab_size), whichever stream decides the end."""
        config = self.decoder.config
        if self.first != 0:
            actions = actions + self._without_end(first).logsumexp(-1, keepdim=True)
            actions[:, config.eos_token_id] = first[:, self.end_id]
        return F.pad(actions, (0, max(config.vocab_size - actions.shape[1], 0)), value=-math.inf)

    def _steer(
        self, state: State, history: Tensor, follow: Mapping[int, Tensor]
    ) -> tuple[Tensor, dict[int, Tensor]]:
        """What the logits processors add to each token's score, and so to each column's.

        They may forbid the end, or all else. So they are asked before the step, with the scores
        that the best frame would give if it went on.
        """
        frames, order, seen = self.blank.repeat(len(history), 1, 1), self.decoder.order, {}
        for column in order[: order.index(0) + 1]:
            seen[column] = log_probs = self._log_probs(state, column, frames, follow)[:, 0]
            going_on = self._without_end(log_probs) if column == self.first else log_probs
            frames[:, 0, column] = going_on.argmax(-1)
        scores = self._scores(seen[0], seen[self.first]).clamp(min=NEVER)
        assert self.options.processors is not None
        bias = self.options.processors(history, scores.clone()) - scores
        on_actions = bias[:, : seen[0].shape[1]]
        if self.first == 0:
            return bias, {0: on_actions[:, None]}
        # Going on gains or loses what the actions do on the whole.
        shares = seen[0].clamp(min=NEVER).log_softmax(-1)
        whole = (shares + on_actions).logsumexp(-1, keepdim=True).clamp(min=NEVER)
        on_first = whole.repeat(1, seen[self.first].shape[1])
        on_first[:, self.end_id] = bias[:, self.decoder.config.eos_token_id]
        return bias, {self.first: on_first[:, None], 0: (on_actions - whole)[:, None]}

    def _without_end(self, log_probs: Tensor) -> Tensor:
        return log_probs.index_fill(-1, self.end[self.first], -math.inf)

    def _choose(
        self, frames: Tensor, total: Tensor, column: int, log_probs: Tensor
    ) -> tuple[Tensor, Tensor]:
        choose = self._extend_beams if self.options.num_beams > 1 else self._extend_one
        return choose(frames, total, column, log_probs)

    def ended(self, frames: Tensor) -> Tensor:
        return frames[..., self.first] == self.end_id

    def _extend_one(
        self, frames: Tensor, total: Tensor, column: int, log_probs: Tensor
    ) -> tuple[Tensor, Tensor]:
        if self.options.warpers is None:
            gain, ids = log_probs.max(-1)
        else:
            warped = self.options.warpers(None, log_probs[:, 0])  # these warpers read no history
            ids = warped.softmax(-1).nan_to_num(1.0).multinomial(1)  # NaN if none is allowed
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
        axis = 0 if logits.shape[-1] < SHORT_AXIS else -1
        log_probs = logits.movedim(-1, axis).log_softmax(axis).movedim(axis, -1)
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
        if column == self.first:  # a step that is given a value happens, unless that is the end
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
    return 1 if device.type == "cpu" else ACCELERATOR_CHECK_STEPS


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


class CGPSGenerationConfig(GenerationConfig):
    """Keeps our defaults, where `Seq2SeqTrainer` would write the stock ones into it for good."""

    @classmethod
    def sharing(cls, settings: GenerationConfig) -> "CGPSGenerationConfig":
        """The same settings: a change to either is a change to both."""
        own = cls()
        own.__dict__ = settings.__dict__
        return own

    def _get_default_generation_params(self) -> dict[str, Any]:  # type: ignore[override]
        # It pads each batch to this length. Unequal batches would be joined with -100.
        return {"max_length": 1 + (self.max_new_tokens or DEFAULT_MAX_NEW_TOKENS)}


def check_commands(config: CGPSConfig, input_ids: Tensor) -> None:
    """Refuse padded commands (B, S) that a model could only guess at."""
    is_word = (input_ids != config.pad_token_id) & (input_ids != config.eos_token_id)
    is_of_targets = (input_ids > END_ID) & (input_ids < config.first_source_id)
    is_unknown = is_word & ((input_ids == config.unk_token_id) | is_of_targets)
    for row, length in enumerate(is_word.sum(1).tolist()):
        if not length:
            raise CommandError(row, "The command is empty.")
        if length > MAX_COMMAND_WORDS:
            raise CommandError(row, f"It has {length} tokens; the limit is {MAX_COMMAND_WORDS}.")
    if not is_unknown.any():
        return
    row, place = is_unknown.nonzero()[0].tolist()
    if config.slots:
        limit = f"The model takes at most {len(config.slots[0])} new words of one kind."
        raise CommandError(row, f"{limit} Shorten the command.")
    raise CommandError(
        row,
        f"The model never saw word {int(is_word[row, : place + 1].sum())} in a command. Check its "
        "spelling, capitals and marks, or use the pipeline, which forgives the last two.",
    )


class CGPSGenerationMixin(GenerationMixin):
    """Replaces the stock loop, whose beams carry token ids only."""

    config: CGPSConfig
    encoder: Encoder
    decoder: Decoder
    slots: Slots | None

    @property
    def generation_config(self) -> GenerationConfig:
        return self._generation_config

    @generation_config.setter
    def generation_config(self, settings: GenerationConfig) -> None:
        self._generation_config = CGPSGenerationConfig.sharing(settings)

    @torch.no_grad()
    def generate(
        self,
        input_ids: Tensor | None = None,
        generation_config: GenerationConfig | None = None,
        attention_mask: Tensor | None = None,
        follow: Mapping[str, Tensor] | None = None,
        grid: Any = None,
        **kwargs: Any,
    ) -> CGPSGenerateOutput | Tensor:
        """Predict all streams jointly, each step reading the model's own earlier predictions.

        Args:
            input_ids, attention_mask: The commands, (B, S), padded on either side.
            generation_config, kwargs: Decoding options. One that cannot be honoured is refused.
                Logits processors, stopping criteria and a streamer see the actions alone.
            follow: Stream name -> values (B, T) to take in place of the model's own choice, from
                the first step on; -100 leaves a step free. The output lasts while values are given.
            grid: For a model that reads one: whole numbers (B, W, H, factors).
        """
        input_ids = kwargs.pop("inputs", input_ids)
        if input_ids is None:
            raise InputError("generate needs input_ids.")
        slotted = self.slots.fill(input_ids, attention_mask) if self.slots else None
        if slotted:
            input_ids, attention_mask, follow = slotted.ids, None, slotted.followed(follow or {})
            if kwargs.get("streamer") is not None:
                kwargs["streamer"] = SpellingStreamer(kwargs["streamer"], slotted.spellings(0))
        commands = input_ids
        if attention_mask is not None:
            commands = input_ids.masked_fill(attention_mask == 0, self.config.pad_token_id)
        check_commands(self.config, commands)
        options = resolve_options(self.config, self.generation_config, generation_config, kwargs)
        followed = self._followed_columns(follow or {}, input_ids)

        trace = Trace()
        encoded = self.encoder(input_ids, attention_mask, trace, grid, slotted and slotted.words)
        start = self.decoder.start(encoded, trace)
        batch, keep = len(input_ids), options.num_return_sequences
        if options.warpers is not None and keep > 1:  # samples are independent rows
            rows = torch.arange(batch, device=input_ids.device).repeat_interleave(keep)
            followed = {column: ids[rows] for column, ids in followed.items()}
            start, batch, keep = start.select(rows), len(rows), 1

        chooser = FrameChooser(self.decoder, options, input_ids.device)
        found = None if followed else self.decoder.shortcut(chooser, start, encoded)
        found = found or search(chooser, start, batch, followed)

        frames = found.frames[:, :keep].flatten(0, 1)  # (outputs, steps, streams)
        frames = slotted.spell(frames) if slotted else frames
        length = 1 + int((frames[..., 0] != self.config.pad_token_id).sum(1).max())
        sequences, *aux = frames[:, :length].permute(2, 0, 1).contiguous()
        if not options.return_dict:
            return sequences
        ends = sequences == self.config.eos_token_id
        no_action = ends | (sequences == self.config.pad_token_id)
        origins, reasons = found.beam_indices, self._reasons(commands, slotted, sequences)
        chances = found.log_probs[:, :keep].flatten().exp().tolist()
        verdicts = [
            judge(self.config.calibration, odds(chance), own)
            for chance, own in zip(chances, reasons, strict=True)
        ]
        return CGPSGenerateOutput(
            sequences=sequences,
            aux_sequences={
                name: ids.masked_fill(no_action, IGNORE)
                for name, ids in zip(self.decoder.streams[1:], aux, strict=True)
            },
            sequences_scores=found.scores[:, :keep].flatten(),
            truncated=~ends.any(1),
            scores=found.step_scores and found.step_scores[: length - 1],
            beam_indices=None if origins is None else origins[:, :keep, : length - 1].flatten(0, 1),
            goal_logits=encoded.vectors.get("goal_logits"),
            **verdict_fields(verdicts, sequences.device),
        )

    def _reasons(
        self, input_ids: Tensor, slotted: Slotted | None, sequences: Tensor
    ) -> Iterator[list[str]]:
        """To doubt each output. Its shape is checked if the config tells what the ids are."""
        summary, words = self.config.command_shapes, None if slotted else words_by_id(self.config)
        # No counter bounds the pointer, so it manages twice the parts that it was shown.
        shapes = CommandShapes(summary, reach=2 if slotted else 1) if summary else None
        for output in range(len(sequences)):
            row = output * len(input_ids) // len(sequences)
            if slotted:
                odd = shapes.reasons(slotted.words[row]) if shapes else []
                yield odd + never_saw(slotted.strange(row, sequences[output].tolist()))
            elif shapes and words:
                yield shapes.reasons([words[i] for i in input_ids[row].tolist() if i in words])
            else:
                yield []

    def _followed_columns(
        self, follow: Mapping[str, Tensor], input_ids: Tensor
    ) -> dict[int, Tensor]:
        sizes, columns = self.config.stream_sizes, {}
        for name, values in follow.items():
            if name not in sizes:
                raise unknown("stream to follow", name, sizes)
            ids = torch.as_tensor(values, dtype=torch.long, device=input_ids.device)
            if ids.ndim != 2 or len(ids) != len(input_ids):
                raise InputError(f"follow[{name!r}] must have one row of values for each command.")
            if ((ids != IGNORE) & ((ids < 0) | (ids >= sizes[name]))).any():
                raise InputError(f"follow[{name!r}] takes 0 to {sizes[name] - 1}, or {IGNORE}.")
            columns[self.decoder.streams.index(name)] = ids
        return columns
