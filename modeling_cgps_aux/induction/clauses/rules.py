"""What induction finds, and the streams and outputs that follow from it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase

from ...data.examples import Example
from ...streams import Labeller, Segment, counter_streams, offset_streams
from ..contract import Induced
from .patterns import Pattern, Template, WordClasses, Words, split

MAX_UNITS_SHOWN = 20


@dataclass(frozen=True)
class Rules(Induced):
    """An output is one segment for each clause, and a segment is a unit repeated."""

    classes: WordClasses
    orders: Mapping[Words, tuple[int, ...]]  # a command's conjunctions -> its clauses as they run
    counts: Mapping[str, int]  # a word -> how many times its clause's unit comes
    units: Mapping[Pattern, Template]  # a clause less those words -> its unit

    @cached_property
    def conjunctions(self) -> set[str]:
        return {word for words in self.orders for word in words}

    def read(self, command: Sequence[str]) -> list[Segment] | None:
        """The command's segments as they run, or None if no rule covers a part of it."""
        clauses, joints = split(command, self.conjunctions)
        if joints not in self.orders:
            return None
        segments = []
        for index in self.orders[joints]:
            words = [word for word in clauses[index] if word not in self.counts]
            if (template := self.units.get(self.classes.pattern(words))) is None:
                return None
            fillers = self.classes.fillers(words)
            unit = [fillers[item] if isinstance(item, int) else item for item in template]
            repeats = math.prod(self.counts.get(word, 1) for word in clauses[index])
            segments.append(Segment(index, unit, repeats))
        return segments

    def explain(self, example: Example) -> list[Segment] | None:
        """The example's segments, if they spell its target."""
        segments = self.read(example.source) or []
        output = [token for _, unit, repeats in segments for token in list(unit) * repeats]
        return segments if segments and output == list(example.target) else None

    def explains(self, example: Example) -> bool:
        return self.explain(example) is not None

    @property
    def stream_sets(self) -> dict[str, Labeller]:
        sizes = max(self.counts.values(), default=1), max(map(len, self.units.values()))

        def counters(example: Example) -> dict[str, list[int]] | None:
            return counter_streams(segments) if (segments := self.explain(example)) else None

        def paper(example: Example) -> dict[str, list[int]] | None:
            return offset_streams(streams, *sizes) if (streams := counters(example)) else None

        return {"counters": counters, "paper": paper}

    def __str__(self) -> str:
        classes = [
            (_class_name(index), ", ".join(f"{word} -> {token}" for word, token in words.items()))
            for index, words in enumerate(self.classes.classes)
        ]
        orders = [_order_rule(*rule) for rule in sorted(self.orders.items()) if rule[0]]
        counts = sorted(self.counts.items(), key=lambda rule: rule[::-1])
        units = sorted((_unit_rule(*rule) for rule in self.units.items()), key=len)
        if len(units) > MAX_UNITS_SHOWN:
            units[MAX_UNITS_SHOWN:] = [f"and {len(units) - MAX_UNITS_SHOWN} more"]
        sections = {
            "Word classes": [f"{name}: {words}" for name, words in classes],
            "Order of clauses": sorted(orders, key=len),
            "Counts": [f"{word} -> {count} times" for word, count in counts],
            "Units": units,
        }
        return "\n".join(
            "\n  ".join([f"{title}:", *lines]) for title, lines in sections.items() if lines
        )


def _class_name(index: int) -> str:
    letter, cycle = ascii_uppercase[index % 26], index // 26
    return f"<{letter}{cycle or ''}>"


def _order_rule(joints: Words, order: tuple[int, ...]) -> str:
    command = "".join(f" {word} #{number}" for number, word in enumerate(joints, start=2))
    return f"#1{command} -> {' '.join(f'#{index + 1}' for index in order)}"


def _unit_rule(pattern: Pattern, template: Template) -> str:
    slots: list[str] = []
    for item in pattern:
        if isinstance(item, int):
            name = _class_name(item)
            slots.append(name + "'" * sum(slot.startswith(name) for slot in slots))
    names = iter(slots)
    clause = (next(names) if isinstance(item, int) else item for item in pattern)
    unit = (slots[item] if isinstance(item, int) else item for item in template)
    return f"{' '.join(clause)} -> {' '.join(unit)}"
