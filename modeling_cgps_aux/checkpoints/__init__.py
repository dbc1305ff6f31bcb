"""A saved model: its record, its code, and opening it."""
