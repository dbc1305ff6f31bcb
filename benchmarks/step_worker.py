"""Train `paper` with whichever package is on the path, a turn at a time. See step.py.

After each turn it prints the CPU seconds of a step, and waits for a line before the next.
"""

import itertools
import sys
import time

from torch.optim.optimizer import register_optimizer_step_post_hook

from modeling_cgps_aux import train

TURN = 10  # steps


def main(task: str, output_dir: str, data_dir: str | None = None) -> None:
    steps, started = itertools.count(1), time.process_time()

    def take_turns(*unused: object) -> None:
        nonlocal started
        if next(steps) % TURN == 0:
            print((time.process_time() - started) / TURN, flush=True)
            if not sys.stdin.readline():
                sys.exit()
            started = time.process_time()

    register_optimizer_step_post_hook(take_turns)
    train(task=task, preset="paper", output_dir=output_dir, data_dir=data_dir, use_cpu=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
