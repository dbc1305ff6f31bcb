"""Dividing a batch by length, so that one long row costs only itself."""

from collections.abc import Sequence

from .errors import InputError

MAX_BEAMS = 1000
SHORT = 64  # rows up to this length are padded together
MAX_CELLS = 2**24  # of one attention over a batch: its rows times the square of their length


def split_by_length(lengths: Sequence[int], copies: int = 1, short: int = SHORT) -> list[list[int]]:
    """The rows of each part, in their order. The model works on `copies` of each, such as beams."""
    parts: list[list[int]] = []
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        length = max(lengths[row], SHORT)
        if (
            not parts
            or length > max(short, 2 * lengths[parts[-1][0]])
            or (len(parts[-1]) + 1) * copies * length**2 > MAX_CELLS
        ):
            parts.append([])
        parts[-1].append(row)
    return list(map(sorted, parts))


def check_beams(count: object) -> None:
    if count is not None and not (isinstance(count, int) and 1 <= count <= MAX_BEAMS):
        raise InputError(f"num_beams must be a whole number from 1 to {MAX_BEAMS:,}, not {count}.")
