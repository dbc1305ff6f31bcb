"""Induction for outputs that are trees of words, each writing a template with holes."""
