"""Auxiliary streams with no grammar: structure found in the training pairs alone."""

from .contract import Induced, Induction
from .counters import induce_rules
from .templates import induce_templates

__all__ = ["Induced", "Induction", "induce_rules", "induce_templates"]
