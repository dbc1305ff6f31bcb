"""Scoring any system, breaking its score down, and drawing what a model does."""
