"""`generate` for a model of several streams."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, GenerationMixin
from transformers.utils import ModelOutput

from .configuration_cgps import CGPSConfig
from .decoder import Decoder
from .encoder import Encoder
from .generation_options import CGPSGenerationConfig, resolve_options
from .generation_search import FrameChooser, search
from .generation_table import can_tabulate, search_table
from .layers import Trace
from .slots import Slots, SpellingStreamer
from .teacher_forcing import IGNORE
from .validation import InputError, unknown


@dataclass
class CGPSGenerateOutput(ModelOutput):
    """What `generate` returns with `return_dict_in_generate=True`.

    Attributes:
        sequences: Action ids, (B * num_return_sequences, 1 + T): a start token, the actions, the
            end token, then padding.
        aux_sequences: Each auxiliary stream's values in the same shape, with -100 wherever
            `sequences` holds no action.
        sequences_scores: The joint log-probability of all streams, over length ** length_penalty.
        confidence: The probability of each output, all streams together.
        truncated: True for each output that a limit or a stopping criterion cut short.
        scores: With `output_scores`, each step's log-probabilities of the actions and the end,
            after any logits processors, (B * num_beams, vocab_size).
        beam_indices: With that and beams, each token's row in `scores`, or -1 on padding.
        goal_logits: Of a model that picks a cell of the grid: each cell's, (B, W, H).
        warnings: For each output, any reasons not to trust it.
    """

    sequences: Tensor | None = None
    aux_sequences: dict[str, Tensor] | None = None
    sequences_scores: Tensor | None = None
    truncated: Tensor | None = None
    scores: tuple[Tensor, ...] | None = None
    goal_logits: Tensor | None = None
    confidence: Tensor | None = None
    warnings: tuple[tuple[str, ...], ...] | None = None
    beam_indices: Tensor | None = None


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
        if slotted := self.slots and self.slots.fill(input_ids, attention_mask):
            input_ids, attention_mask, follow = slotted.ids, None, slotted.followed(follow or {})
            if kwargs.get("streamer") is not None:
                kwargs["streamer"] = SpellingStreamer(kwargs["streamer"], slotted.spellings(0))
        # Seq2SeqTrainer hands over the whole batch. Gold values must never steer a prediction.
        options_given = {k: v for k, v in kwargs.items() if k not in ("labels", "aux_labels")}
        options = resolve_options(
            self.config, self.generation_config, generation_config, options_given
        )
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
        if can_tabulate(self.decoder, options) and not followed:
            found = search_table(chooser, start, encoded.vectors["roles"])
        else:
            found = search(chooser, start, batch, followed)

        frames = found.frames[:, :keep].flatten(0, 1)  # (outputs, steps, streams)
        frames = slotted.spell(frames) if slotted else frames
        length = 1 + int((frames[..., 0] != self.config.pad_token_id).sum(1).max())
        sequences, *aux = frames[:, :length].permute(2, 0, 1).contiguous()
        if not options.return_dict:
            return sequences
        ends = sequences == self.config.eos_token_id
        no_action = ends | (sequences == self.config.pad_token_id)
        origins = found.beam_indices
        return CGPSGenerateOutput(
            sequences=sequences,
            aux_sequences={
                name: ids.masked_fill(no_action, IGNORE)
                for name, ids in zip(self.decoder.streams[1:], aux, strict=True)
            },
            sequences_scores=found.scores[:, :keep].flatten(),
            confidence=found.log_probs[:, :keep].flatten().exp().clamp(max=1.0),
            truncated=~ends.any(1),
            scores=found.step_scores and found.step_scores[: length - 1],
            beam_indices=None if origins is None else origins[:, :keep, : length - 1].flatten(0, 1),
            goal_logits=encoded.vectors.get("goal_logits"),
            warnings=slotted.warnings(sequences) if slotted else None,
        )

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
