"""One family for each kind of model."""
