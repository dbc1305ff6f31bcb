"""The Trainer subclasses, with their arguments, batches and sampling."""
