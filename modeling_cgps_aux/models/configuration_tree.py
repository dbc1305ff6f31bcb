"""Settings of a tree model."""

from copy import deepcopy
from dataclasses import field
from typing import Any

from .shared import COUNTER, POINTER, BaseConfig
from .validation import setting

STREAM_SIZE = 1025  # more than a command has words, which also bounds a tree's depth
STREAMS = [
    {"name": name, "kind": kind, "size": STREAM_SIZE}
    for name, kind in (("word", POINTER), ("place", COUNTER), ("depth", COUNTER))
]


class TreeConfig(BaseConfig):
    """Configuration of a `TreeModel`. All but its settings is induced from the training pairs.

    Attributes:
        vocabulary: The piece of each id of its tokenizer.
        cores, wrappers: The templates. A *reading* of a word is one of each, by their ids.
        frame: The tokens before and after every tree.
        lexicon: The own token of a word in lower case. Any other word is copied.
        in_order: Whether each hole has its place among the words, and no links cross.
        readings: For a word in lower case, `[core, wrapper, count]`; both are -1 for nothing.
        links: `[core, wrapper, hole, child's core, child's wrapper, count]`; -1 is for the root.
        copies: `[core, wrapper, hole, shape]` for each shape of word that was copied into a hole.
        shapes: How each word is mostly written; see `word_shape`.
        cues, counted: What the tally reads of a command, and what it counts of an output.
        pretrained: What describes the pretrained encoder, if there is one.
    """

    model_type = "cgps_tree"
    model_code = "modeling_tree.TreeModel"
    pair_encoder = "modeling_cgps_aux.induction.grafts:encode_pairs"

    vocab_size: int = 3
    aux_streams: list[dict[str, Any]] = field(default_factory=lambda: deepcopy(STREAMS))

    vocabulary: list[str] = field(default_factory=list)
    cores: list[dict[str, list]] = field(default_factory=list)
    wrappers: list[dict[str, list]] = field(default_factory=list)
    frame: list[list[str]] = field(default_factory=lambda: [[], []])
    lexicon: dict[str, str] = field(default_factory=dict)
    in_order: bool = True
    readings: dict[str, list[list[int]]] = field(default_factory=dict)
    links: list[list[int]] = field(default_factory=list)
    copies: list[list[int]] = field(default_factory=list)
    shapes: dict[str, int] = field(default_factory=dict)
    cues: list[str] = field(default_factory=list)
    counted: list[str] = field(default_factory=list)
    pretrained: dict[str, Any] | None = None

    hidden_size: int = setting(64, "Width of embeddings and hidden states.", least=1)
    encoder_layers: int = setting(3, "Layers of the encoder.", least=1)
    dropout: float = setting(0.2, "Dropout rate.", least=0, below=1)
    word_dropout: float = setting(
        0.2, "How often the rarest words train as unseen.", least=0, below=1
    )
    network_weight: float | None = setting(
        None,
        "The network's say in a tree's score, from 0 to 1; the templates' counts have the rest. "
        "Default: 1, or 0.1 where the counts alone fit the training pairs.",
        least=0,
        most=1,
    )
    link_prior: float = setting(0.7, "Weight of which templates have filled which holes.", least=0)
    tally_weight: float = setting(
        0.7, "Weight of the tally, where words may come in any order.", least=0
    )
    skip_cost: float = setting(1.2, "Weight of what a word pays for writing nothing.", least=0)
    grafts: bool = setting(True, "Also train on trees in which a leaf is swapped for a phrase.")

    @property
    def network_share(self) -> float:
        return 1.0 if self.network_weight is None else self.network_weight
