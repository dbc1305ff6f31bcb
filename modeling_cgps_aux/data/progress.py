"""Keeping Transformers' progress bars for work that takes a while."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm.auto import tqdm
from transformers.utils.logging import set_tqdm_hook

DELAY_SECONDS = 2


class DelayedBar(tqdm):
    """For the Hub's client, which draws bars even for files that it has already."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **{"delay": DELAY_SECONDS, **options})

    def refresh(self, *args: Any, **options: Any) -> None:
        if self.format_dict["elapsed"] >= DELAY_SECONDS:  # tqdm itself delays only updates
            super().refresh(*args, **options)


@contextmanager
def slow_work_bars_only() -> Iterator[None]:
    """Delay Transformers' progress bars. Its off switch would hide the Hub's bars too."""

    def delayed(factory: Any, args: tuple, options: dict[str, Any]) -> Any:
        options = {"delay": DELAY_SECONDS, **options}
        return before(factory, args, options) if before else factory(*args, **options)

    before = set_tqdm_hook(delayed)
    try:
        yield
    finally:
        set_tqdm_hook(before)
