"""Settings of an anchor model."""

from dataclasses import field
from typing import Any

from .anchor_inputs import MAX_WORDS
from .shared import BaseConfig
from .validation import setting

BYTE_IDS = 3 + 256  # the special tokens, then one id for each byte


class AnchorConfig(BaseConfig):
    """Configuration of an `AnchorModel`.

    Attributes:
        grammar: The data of a `Grammar`, induced from the training pairs and any schema.
        value_list: Rows of slot, phrase and value, which are looked for in every request.
        request_shapes: What the checks know of the training requests; see `checks.py`.
        pretrained: What describes the pretrained encoder, if there is one.
        unordered: Whether trees that differ only in the order of their children are one answer.
    """

    model_type = "cgps_anchor"
    model_code = "modeling_anchor.AnchorModel"
    pair_encoder = "modeling_cgps_aux.training.anchor_trainer:encode_pairs"

    vocab_size: int = BYTE_IDS
    aux_streams: list[dict[str, Any]] = field(
        default_factory=lambda: [{"name": "word", "size": MAX_WORDS + 1}]
    )
    grammar: dict[str, Any] = field(default_factory=dict)
    value_list: list[list[str]] = field(default_factory=list)
    request_shapes: dict[str, Any] = field(default_factory=dict)
    pretrained: dict[str, Any] | None = None
    unordered: bool = False

    hidden_size: int = setting(192, "Width of embeddings and hidden states.", least=2)
    dropout: float = setting(0.2, "Dropout rate.", least=0, below=1)
    word_dropout: float = setting(0.05, "The share of pieces hidden in training.", least=0, below=1)
    frozen_share: float = setting(
        0.5,
        "The share of the encoder's layers, from the lowest, that do not train.",
        least=0,
        most=1,
    )
    swap_share: float = setting(
        0.4, "How often a value trains as another value of its slot.", least=0, most=1
    )
    graft_share: float = setting(
        0.5, "How often a pair is made longer with the words of another.", least=0, below=1
    )
    coverage_weight: float = setting(
        0.5, "What a tree gains for using the words that seem to call for it.", least=0
    )
    lexicon_weight: float = setting(
        0.35, "What a tree gains where its parts usually come with the request's words.", least=0
    )
    slot_weight: float = setting(
        0.7, "The say that all of a value's words have in its slot.", least=0
    )
