"""Files of pairs and of commands, as people save them."""

from .columns import Columns
from .reading import read_cases, read_commands, read_pairs, read_scan_lines, table_examples
from .writing import write_pairs

__all__ = [
    "Columns",
    "read_cases",
    "read_commands",
    "read_pairs",
    "read_scan_lines",
    "table_examples",
    "write_pairs",
]
