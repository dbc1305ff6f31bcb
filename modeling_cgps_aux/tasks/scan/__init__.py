"""SCAN (Lake & Baroni 2018), with the MCD splits of Keysers et al. (2020)."""

from functools import partial

from ...data.streams import COUNTER_MEANINGS
from ..task import Task
from .labels import counters, paper_sequences
from .splits import SPLITS, UNSEEN, load_split
from .view import route, segments

CREDIT = (
    "[SCAN](https://github.com/brendenlake/SCAN), by Lake & Baroni (2018), under the BSD licence. "
    "The MCD splits are by Keysers et al. (2020)."
)
STREAM_SETS = {"paper": paper_sequences, "counters": counters}
TASKS = {
    f"scan/{name}": Task(
        partial(load_split, name),
        STREAM_SETS,
        CREDIT,
        segments,
        route,
        unseen={"test": UNSEEN[name]} if name in UNSEEN else {},
        meanings=COUNTER_MEANINGS,
    )
    for name in SPLITS
}
