"""Dividing pairs so that the test part asks for generalization, and measuring how much."""

from .compounds import find_compounds
from .methods import METHODS, Recipe, split_rows
from .structure import in_tokens
from .summary import summarize

__all__ = ["METHODS", "Recipe", "find_compounds", "in_tokens", "split_rows", "summarize"]
