"""Auxiliary streams: labelling examples with them, and describing them."""

from .counters import Segment, counter_streams, offset_streams
from .kinds import describe_streams
from .labelling import Labeller, keep_streams, label, labeller_of, positions

__all__ = [
    "Labeller",
    "Segment",
    "counter_streams",
    "describe_streams",
    "keep_streams",
    "label",
    "labeller_of",
    "offset_streams",
    "positions",
]
