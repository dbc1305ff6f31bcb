"""Slots: reserved words that stand for unseen ones, so that the pointer decoder can copy them.

Within the model, each unseen word of a command becomes a slot of its shape, and that slot in the
output becomes the word again. Training puts slots in place of known words now and then.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from .configuration_cgps import CGPSConfig
from .processing import OpenVocabulary
from .shared import IGNORE

SLOTS = {shape: [f"<{shape}{n}>" for n in range(24)] for shape in ("number", "name", "word")}
SLOT_WORDS = [slot for slots in SLOTS.values() for slot in slots]
START = ""  # what stands before a command's first word


def shape_of(word: str) -> str:
    if any(character.isdigit() for character in word):
        return "number"
    return "name" if word != word.lower() else "word"


def kind_of(word: str) -> str:
    return "number" if shape_of(word) == "number" else "name"


class Slots:
    def __init__(self, config: CGPSConfig) -> None:
        self.config, self.vocabulary = config, OpenVocabulary(config.vocabulary)
        known, rates = self.vocabulary.known, config.slot_rates
        self.ids = dict(zip(SLOTS, config.slots, strict=True))
        self.places = {kind: set(words) for kind, words in config.slot_places.items()}
        self.words = {word for word, index in known.items() if index >= config.first_source_id}
        self.words -= set(SLOT_WORDS)
        # Such a word may be a token by chance, as `in` may. It is not copied then.
        self.uncopied = {w for w in self.words if shape_of(w) == "word"} - {
            config.vocabulary[token][1:] for _, token in config.lexicon
        }
        # In text with no capitals, nothing marks a name but that it is copied.
        self.has_capitals = any(shape_of(word) == "name" for word in rates)

    def fill(self, input_ids: Tensor, mask: Tensor | None, practise: bool = False) -> "Slotted":
        """With `practise`, known words are hidden too."""
        if mask is not None:
            input_ids = input_ids.masked_fill(mask == 0, self.config.pad_token_id)
        commands = [self.vocabulary.words(row) for row in input_ids.tolist()]
        draws = torch.ones(input_ids.shape)
        if practise:  # half of the rows share one draw, so that a whole name is often hidden
            draws, shared = torch.rand(input_ids.shape), torch.rand(len(commands), 1)
            draws = torch.where(torch.rand_like(shared) < 0.5, shared, draws)
        slots = [self._assign(*row) for row in zip(commands, draws.tolist(), strict=True)]
        known, end = self.vocabulary.known, self.config.eos_token_id
        rows = [
            torch.tensor([*(own.get(word) or known[word] for word in words), end])
            for words, own in zip(commands, slots, strict=True)
        ]
        ids = pad_sequence(rows, True, self.config.pad_token_id).to(input_ids.device)
        return Slotted(self, ids, commands, slots)

    def strange(self, words: Sequence[str], output: Sequence[str]) -> list[str]:
        """The unseen words, but for those that stand where names or numbers do and were copied."""
        has_frame = any(word in self.words and word[0].isalpha() for word in words)
        strange = []
        for before, word in pairwise([START, *words]):
            goes_on = before != START and before not in self.words
            is_in_place = goes_on or before in self.places[kind_of(word)]
            has_shape = shape_of(word) != "word" or not self.has_capitals
            if not (
                word in self.words or (has_frame and is_in_place and has_shape and word in output)
            ):
                strange.append(word)
        return list(dict.fromkeys(strange))

    def _assign(self, words: Sequence[str], draws: Sequence[float]) -> dict[str, int]:
        free = {shape: iter(ids) for shape, ids in self.ids.items()}
        slots = {}
        for word, draw in dict(zip(words, draws, strict=False)).items():
            if word not in self.words or draw < self.config.slot_rates.get(word, 0):
                capital_tells = self.has_capitals and word != words[0]
                shape = shape_of(word if capital_tells else word.lower())
                if (slot := next(free[shape], None)) or word not in self.words:
                    slots[word] = slot or self.config.unk_token_id
        return slots


@dataclass
class Slotted:
    """A batch of commands with one id a word, (B, S)."""

    of: Slots
    ids: Tensor
    words: list[list[str]]
    slots: list[dict[str, int]]  # of each command: the id that stands for each hidden word

    def targets(self, ids: Any, aux: Mapping[str, Tensor] | None = None) -> tuple[Any, Any]:
        """Any targets (B, T), and their streams, with one step a token and in the same shape."""
        if ids is None:
            return None, aux
        config, vocabulary = self.of.config, self.of.vocabulary
        limit, rows, places = config.stream_sizes["action"], ids.tolist(), []
        for row, slots in zip(rows, self.slots, strict=True):
            starts = [place for place, index in enumerate(row) if index <= vocabulary.start_id]
            for place, word in vocabulary.words_by_start(row).items():
                is_copy = word in slots and word not in self.of.uncopied
                unseen = config.unk_token_id if row[place] >= limit else row[place]
                row[place] = slots[word] if is_copy else unseen
            places.append(starts + [-1] * (len(row) - len(starts)))
        index = torch.tensor(places, device=ids.device)

        def packed(values: Any) -> Tensor:
            values = torch.as_tensor(values, device=ids.device)
            return values.gather(1, index.clamp(min=0)).masked_fill(index < 0, IGNORE)

        return packed(rows), aux and {name: packed(aux[name]) for name in aux}

    def followed(self, follow: Mapping[str, Any]) -> Mapping[str, Any]:
        """The streams to follow, with slots among the actions."""
        if "action" not in follow:
            return follow
        ids = torch.as_tensor(follow["action"], dtype=torch.long)
        is_valid = ids.ndim == 2 and len(ids) == len(self.slots)  # or else generate says why not
        is_valid = is_valid and bool((ids < len(self.of.vocabulary.pieces)).all())
        return {**follow, "action": self.targets(ids)[0] if is_valid else ids}

    def spell(self, frames: Tensor) -> Tensor:
        """Outputs (N, steps, streams) with each slot's word back, in as many steps as it takes."""
        rows = []
        for output, row in enumerate(frames.cpu()):
            spellings = self.spellings(output * len(self.slots) // len(frames))
            pieces = [spellings.get(index, [index]) for index in row[:, 0].tolist()]
            spread = row.repeat_interleave(torch.tensor(list(map(len, pieces))), dim=0)
            spread[:, 0] = torch.tensor([index for own in pieces for index in own])
            rows.append(spread)
        return pad_sequence(rows, True, self.of.config.pad_token_id).to(frames.device)

    def spellings(self, command: int) -> dict[int, list[int]]:
        slots, unknown = self.slots[command], self.of.config.unk_token_id
        return {slots[w]: self.of.vocabulary.spell(w) for w in slots if slots[w] != unknown}

    def warnings(self, sequences: Tensor) -> tuple[tuple[str, ...], ...]:
        """Each output's, about the unseen words that it did not copy as names or numbers."""
        found = []
        for output, ids in enumerate(sequences.tolist()):
            command = output * len(self.slots) // len(sequences)
            strange = self.of.strange(self.words[command], self.of.vocabulary.words(ids))
            listed = ", ".join(map(repr, strange))
            found.append((f"The model never saw {listed}.",) if strange else ())
        return tuple(found)


@dataclass
class SpellingStreamer:
    """Shows a streamer the words of one command's slots."""

    streamer: Any
    spellings: Mapping[int, list[int]]

    def put(self, ids: Tensor) -> None:
        pieces = self.spellings.get(int(ids)) if ids.numel() == 1 else None
        self.streamer.put(ids if pieces is None else torch.tensor(pieces))

    def end(self) -> None:
        self.streamer.end()
