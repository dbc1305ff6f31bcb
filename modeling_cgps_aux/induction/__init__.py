"""Auxiliary streams with no grammar: rules found in the training pairs alone."""

from .clauses.rules import Rules
from .clauses.search import induce_rules

__all__ = ["Rules", "induce_rules"]
