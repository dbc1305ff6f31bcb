"""Grounded SCAN (Ruis et al. 2020), with its compositional splits."""

from dataclasses import dataclass, replace

from ...models.validation import setting
from ..task import Task
from . import held_out, labels, marked, splits

CREDIT = (
    "[gSCAN](https://github.com/LauraRuis/groundedSCAN) is by Ruis et al. (2020), under the MIT "
    "licence. Unless its official file was given, the examples are from our generator of it."
)


@dataclass
class Sizes:
    train_size: int | None = setting(
        None, "gSCAN's training examples; 40,000 if generated.", least=1
    )
    test_size: int | None = setting(
        None, "Those of each of its other splits; 2,000 if generated.", least=1
    )
    few_shot: int | None = setting(
        None, "Its k: training examples with 'cautiously'. Default: 10.", least=0
    )
    generator_seed: int | None = setting(
        None, "Seed of its examples. Default: 0, for any --seed.", least=0
    )


TASK = Task(
    splits.load,
    {"segments": labels.segments, "paper": labels.paper_sequences},
    CREDIT,
    preset="walker",
    options=Sizes,
    world=splits.WORLD,
    read_file=splits.read,
    unseen=held_out.UNSEEN,
    meanings=labels.MEANINGS,
)
TASKS = {
    "gscan": TASK,
    "gscan/marked": replace(TASK, load=marked.load, world=marked.WORLD, read_file=marked.read),
}
