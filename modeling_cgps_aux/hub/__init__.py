"""Passing a model on: its card, publishing, and the endpoint handler."""
