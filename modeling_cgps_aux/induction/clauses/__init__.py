"""Induction for outputs that are a row of clauses, each a unit repeated."""
