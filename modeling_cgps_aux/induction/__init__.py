"""Auxiliary streams with no grammar: structure found in the training pairs alone."""

from .clauses.search import induce_rules
from .contract import Induced, Induction
from .trees.templates import induce_templates

__all__ = ["Induced", "Induction", "induce_rules", "induce_templates"]
