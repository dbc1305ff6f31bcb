"""Where a small model runs, if the user has not said."""

from typing import Any

import torch


def is_mac_gpu() -> bool:
    """Transformers would choose it unasked, and our models are too small to gain by it."""
    return torch.backends.mps.is_available() and not torch.cuda.is_available()


def on_cpu_unless_asked(options: dict[str, Any]) -> dict[str, Any]:
    """A pipeline's keywords."""
    is_placed = getattr(options.get("model"), "hf_device_map", None) is not None
    is_asked = is_placed or options.get("device") is not None
    return options | {"device": "cpu"} if is_mac_gpu() and not is_asked else options
