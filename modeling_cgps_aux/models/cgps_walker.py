"""Our model for grounded commands: factored attention picks a cell, and a chain of heads acts.

A target is a row of segments. The innermost stream counts a segment's steps down to 0, and the
outer streams describe the segment, and hold still within it. Like the heads of the chain decoder,
each of these reads a few discrete inputs through noise and a penalty, and has no other memory.

A pose is x, y and a heading. Cells are ids (B, W, H, factors): 0 is for nothing there, and the
last factor is the walker, as 1 + its heading.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .cgps_layers import FeedForward, Trace, add_noise
from .cgps_network import Decoder, Encoded, Encoder, Pair, State, ToIds
from .configuration_cgps import CGPSConfig
from .goal_scorers import SignedScorer, score_cells
from .shared import ACTION, DIRECTIONS, NEVER, module_list
from .validation import InputError, unknown

SIDES = 3  # the sign of an offset
SPACES = 3  # a cell is off the grid, empty or taken

Inputs = Mapping[str, Tensor]  # a name -> features (B, T, size), which broadcast


def places(indices: Tensor, cells: Tensor) -> Tensor:
    """Indices into a flattened grid (...) -> x and y, (..., 2)."""
    return torch.stack([indices // cells.shape[2], indices % cells.shape[2]], dim=-1)


def cell_indices(positions: Tensor, cells: Tensor) -> Tensor:
    """The inverse of `places`. A position off the grid gives the nearest cell."""
    x, y = (positions[..., axis].clamp(0, cells.shape[1 + axis] - 1) for axis in (0, 1))
    return x * cells.shape[2] + y


def start_poses(cells: Tensor) -> Tensor:
    marks, indices = cells[..., -1].flatten(1).max(1)
    return torch.cat([places(indices, cells), marks[:, None] - 1], dim=-1)


def track(start: Tensor, actions: Tensor, moves: Sequence[int]) -> Tensor:
    """The pose after each action, (B, T, 3). `moves` has the ids of forward, left and right."""
    forward, left, right = ((actions == move).long() for move in moves)
    headings = (start[:, 2:] + (right - left).cumsum(1)) % len(DIRECTIONS)
    steps = start.new_tensor(DIRECTIONS)[headings] * forward[..., None]
    return torch.cat([start[:, None, :2] + steps.cumsum(1), headings[..., None]], dim=-1)


def view_sizes(config: CGPSConfig) -> dict[str, int]:
    return {
        "offset": 2 * SIDES + (0 if config.own_frame else len(DIRECTIONS)),
        "line": 2 * config.sight * SPACES,
        "here": sum(config.factor_sizes[:-1]),
    }


def view(config: CGPSConfig, cells: Tensor, goals: Tensor, poses: Tensor) -> dict[str, Tensor]:
    """One-hot features (B, T, view_sizes) of each pose, given the chosen cell's x and y (B, 2).

    `offset` says on which side of the walker that cell lies, `line` which cells ahead and behind
    are free, and `here` what the walker stands on.
    """
    position, heading = poses[..., :2], poses[..., 2]
    directions = poses.new_tensor(DIRECTIONS)
    ahead, right = directions[heading], directions.roll(-1, 0)[heading]
    offset, compass = goals[:, None] - position, [F.one_hot(heading, len(DIRECTIONS))]
    if config.own_frame:
        offset, compass = torch.stack([(offset * axis).sum(-1) for axis in (ahead, right)], -1), []

    things = cells[..., :-1].flatten(1, 2)  # (B, W * H, factors - 1)
    reach = torch.arange(1, config.sight + 1, device=cells.device)
    line = position[:, :, None] + torch.cat([reach, -reach])[:, None] * ahead[:, :, None]
    inside = ((line >= 0) & (line < line.new_tensor(cells.shape[1:3]))).all(-1)
    taken = things.any(-1).gather(1, cell_indices(line, cells).flatten(1)).view_as(inside)
    here = things.take_along_dim(cell_indices(position, cells)[..., None], dim=1)
    return {
        "offset": torch.cat([F.one_hot(offset.sign() + 1, SIDES).flatten(2), *compass], dim=-1),
        "line": F.one_hot(inside * (1 + taken), SPACES).flatten(2),
        "here": torch.cat(list(map(F.one_hot, here.unbind(-1), config.factor_sizes)), dim=-1),
    }


class WalkerEncoder(Encoder):
    settings = ("hidden_size", "embedding_std", "sparsity")
    reads_grid = True
    term_names = ("goal_cell", "sparsity")

    def __init__(self, config: CGPSConfig) -> None:
        super().__init__(config)
        sizes = config.factor_sizes[:-1]  # the walker is no attribute of a thing
        self.scorer = SignedScorer(config.vocab_size, sizes, config.hidden_size)

    @property
    def words(self) -> nn.Embedding:
        return self.scorer.words

    def encode(self, encoded: Encoded, trace: Trace) -> None:
        cells, is_word = encoded.vectors["cells"], encoded.ids != self.config.eos_token_id
        words = encoded.ids.masked_fill(~(encoded.mask & is_word), self.config.pad_token_id)
        logits = score_cells(self.scorer, words, self.config.pad_token_id, cells[..., :-1])
        encoded.vectors.update(goal_logits=logits, goal=logits.flatten(1).argmax(1))

    def teach(self, encoded: Encoded, labels: Tensor) -> None:
        encoded.vectors["goal"] = self._replay(encoded, labels)

    def term_sums(self, encoded: Encoded, labels: Tensor, rows: Tensor) -> dict[str, Tensor]:
        logits = encoded.vectors["goal_logits"].flatten(1).float()
        misses = F.cross_entropy(logits, self._replay(encoded, labels), reduction="none")
        density = self.scorer.correlations()[self.config.first_source_id :].abs().mean()
        return {
            "goal_cell": (misses * rows).sum(),
            "sparsity": self.config.sparsity * density * rows.sum(),
        }

    def _replay(self, encoded: Encoded, labels: Tensor) -> Tensor:
        """The cell on which the demonstration's walk ends."""
        cells = encoded.vectors["cells"]
        return cell_indices(track(start_poses(cells), labels, self.config.moves)[:, -1], cells)


class WalkerHead(nn.Module):
    def __init__(self, config: CGPSConfig, input_sizes: Mapping[str, int], size: int) -> None:
        super().__init__()
        self.noise, self.input_sizes = config.state_noise, dict(input_sizes)
        self.embedding = nn.Embedding(sum(input_sizes.values()), config.hidden_size)
        self.blocks = nn.Sequential(*(FeedForward(config) for _ in range(config.decoder_layers)))
        self.output = nn.Linear(config.hidden_size, size)

    def _look_up(self, inputs: Inputs, table: Tensor) -> Tensor:
        parts = zip(self.input_sizes, table.split(list(self.input_sizes.values())), strict=True)
        first, *others = (inputs[name].to(rows.dtype) @ rows for name, rows in parts)
        return sum(others, first)

    def forward(self, inputs: Inputs, steps: torch.Size) -> Tensor:
        hidden = self._look_up(inputs, self.embedding.weight).expand(*steps, -1)
        return self.output(self.blocks(add_noise(hidden, self.noise, self.training)))

    def penalty(self, inputs: Inputs) -> Tensor:
        return self._look_up(inputs, self.embedding.weight.square().mean(-1))


class WalkerDecoder(Decoder, name="walker"):
    encoder_class = WalkerEncoder
    settings = (
        *("intermediate_size", "decoder_layers", "dropout", "block_style", "state_noise"),
        *("state_penalty", "reads", "sight", "own_frame", "hold_segments", "quote_outermost"),
    )
    needs_streams = True
    quotes: Tensor

    @classmethod
    def objection(cls, pairs: Sequence[Pair]) -> str | None:
        for pair in pairs:
            for before, after in pairwise(zip(*pair.aux.values(), strict=True)):
                if before[-1] != 0 and before[:-1] != after[:-1]:
                    return (
                        "needs the last stream to count each segment down to 0, and it does not in "
                        f"{' '.join(pair.source)!r}"
                    )
        return None

    @classmethod
    def prepare(
        cls, pairs: Sequence[Pair], to_ids: ToIds, settings: Mapping[str, Any]
    ) -> dict[str, Any]:
        """The tokens that the outermost stream's values spell, if each is one."""
        outermost = next(iter(max(pairs, key=lambda pair: len(pair.aux)).aux), "")
        values: set[Any] = {value for pair in pairs for value in pair.aux.get(outermost, ())}
        tokens = {token for pair in pairs for token in pair.target}
        quotes = settings.get("quote_outermost") and values <= tokens
        return {"quoted_tokens": to_ids(sorted(values, key=repr)) if quotes else []}

    def __init__(self, config: CGPSConfig) -> None:
        super().__init__(config)
        if len(config.aux_streams) < 2:
            raise InputError(
                "The walker decoder needs a stream that describes each segment, and one that "
                "counts its steps. For none, use --preset lstm."
            )
        self.order = [*range(1, len(self.streams)), 0]
        self.outer = range(1, len(self.streams) - 1)
        self.counter_ids = [size + 1 for size in self.blank_frame[1:]]
        sizes = {"words": config.vocab_size, **view_sizes(config)}
        if clash := {*sizes, *WalkerEncoder.term_names} & set(self.streams):
            raise InputError(
                f"The walker decoder uses the name {min(clash)!r}. Rename that stream."
            )
        sizes |= dict(zip(self.streams[1:], self.counter_ids, strict=True))
        for stream, names in config.reads.items():
            if stream not in self.streams:
                raise unknown("stream in reads", stream, self.streams)
            if stray := [name for name in names if name not in sizes]:
                raise unknown(f"input of the {stream} head", stray[0], sizes)

        outputs = config.stream_sizes
        outputs[self.streams[1]] += 1  # the end
        outputs[ACTION] += bool(config.quoted_tokens)
        self.heads = module_list(
            WalkerHead(config, {k: sizes[k] for k in config.reads.get(stream) or sizes}, size)
            for stream, size in outputs.items()
        )
        self.register_buffer("quotes", torch.tensor([*config.quoted_tokens, config.pad_token_id]))

    def start(self, encoded: Encoded, trace: Trace) -> State:
        cells = encoded.vectors["cells"]
        words = (F.one_hot(encoded.ids, self.config.vocab_size) * encoded.mask[..., None]).sum(1)
        scene = (words[:, None], cells, places(encoded.vectors["goal"], cells))
        return State({"scene": scene, "pose": (start_poses(cells),)}, trace)

    def step(self, state: State, previous: Tensor) -> State:
        (words, cells, goals), (pose,) = state.tensors["scene"], state.tensors["pose"]
        poses = track(pose, previous[..., 0], self.config.moves)
        seen = {"words": words, **view(self.config, cells, goals, poses)}
        tensors = {f"input-{name}": (features.float(),) for name, features in seen.items()}
        return state.after(previous.shape[1], previous=(previous,), pose=(poses[:, -1],), **tensors)

    def predict(self, state: State, column: int, current: Tensor) -> Tensor:
        (previous,) = state.tensors["previous"]
        logits = self.heads[column](self._inputs(state, column, current), current.shape[:2])
        if column in self.outer and self.config.hold_segments:
            held = NEVER * (1 - F.one_hot(previous[..., column], self.counter_ids[column - 1]))
            return torch.where(
                self._starts(previous)[..., None], logits, held[..., : logits.shape[-1]]
            )
        if column == 0 and self.config.quoted_tokens:
            # It writes a token, or quotes the outermost stream, blind to what that says.
            own, quoting = logits[..., :-1].index_fill(-1, self.quotes, NEVER), logits[..., -1:]
            return own.scatter(-1, self.quotes[current[..., 1:2]], quoting)
        return logits

    def penalty(self, state: State, current: Tensor) -> Tensor:
        starts = self._starts(state.tensors["previous"][0]) | (not self.config.hold_segments)
        terms = [
            head.penalty(self._inputs(state, column, current))
            * (starts | (column not in self.outer))
            for column, head in enumerate(self.heads)
        ]
        return torch.stack(terms).sum(0)

    def _starts(self, previous: Tensor) -> Tensor:
        return (previous[..., -1] == 0) | (previous[..., -1] == self.blank_frame[-1])

    def _inputs(self, state: State, column: int, current: Tensor) -> Inputs:
        """Of a stream, a head reads the new value if that has been chosen, and else the last."""
        inputs = {}
        for name in self.heads[column].input_sizes:
            if name in self.streams:
                index = self.streams.index(name)
                is_chosen = self.order.index(index) < self.order.index(column)
                frames = current if is_chosen else state.tensors["previous"][0]
                inputs[name] = F.one_hot(frames[..., index], self.counter_ids[index - 1])
            else:
                (inputs[name],) = state.tensors[f"input-{name}"]
        return inputs
