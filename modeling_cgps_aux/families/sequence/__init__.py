"""Word-level models that turn a command into a sequence."""
