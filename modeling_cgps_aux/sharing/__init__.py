"""Passing a model on: publishing, the endpoint handler, the demo, and exports with no PyTorch."""
