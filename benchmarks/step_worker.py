"""Train a turn of a few steps at a time, to time them. The argument is JSON for `train`.

After each turn it prints the seconds of a step, and waits for a line before the next. On a CPU
they are CPU seconds.
"""

import itertools
import json
import sys
import time
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from modeling_cgps_aux import train

TURN = 10  # steps


def main(settings: dict[str, Any]) -> None:
    def now() -> float:
        if settings["use_cpu"]:
            return time.process_time()
        torch.cuda.synchronize()
        return time.perf_counter()

    steps, started = itertools.count(1), now()

    def take_turns(*unused: object) -> None:
        nonlocal started
        if next(steps) % TURN == 0:
            print((now() - started) / TURN, flush=True)
            if not sys.stdin.readline():
                sys.exit()
            started = now()

    register_optimizer_step_post_hook(take_turns)
    train(**settings)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
