"""Auxiliary streams with no grammar: structure found in the training pairs alone."""

from .counters import induce_rules
from .templates import Induced, Induction, induce_templates

__all__ = ["Induced", "Induction", "induce_rules", "induce_templates"]
