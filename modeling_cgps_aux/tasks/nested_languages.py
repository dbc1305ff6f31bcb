"""Generated languages whose phrases nest to any depth, tested at twice the depth of training."""

import random
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

from ..data.examples import MAX_TARGET_TOKENS, Example, Splits
from .task import Task

TRAIN_DEPTH, TRAIN_ROWS, TEST_ROWS = 3, 1000, 300
MAX_WORDS = 100
UNARY = ["XX", "XXX", "TX", "XT", "TXT", "XTX"]  # T is a token of the operator's own
BINARY = ["XY", "YX", "XYX", "YXY", "XTY", "YYX"]
# Where an operator stands: last, first, second with brackets, or first with a closing word.
STYLES = ("postfix", "prefix", "brackets", "closed", "calls")

Words = list[str]


@dataclass
class NestedLanguage:
    """In the style `calls`, targets have brackets too, as in `F ( A , G ( B ) )`."""

    style: str
    primitives: list[str]
    operators: dict[str, str]  # word -> what it writes
    opening: str
    closing: str

    @classmethod
    def draw(cls, seed: int) -> "NestedLanguage":
        rng = random.Random(seed)
        names = rng.sample(["".join(parts) for parts in product("bdfgklmnpt", "aeiou", "klmx")], 20)
        patterns = rng.sample(UNARY, rng.randint(2, 3)) + rng.sample(BINARY, rng.randint(1, 3))
        primitives = [names.pop() for _ in range(rng.randint(3, 6))]
        operators = {names.pop(): pattern for pattern in patterns}
        return cls(STYLES[seed % len(STYLES)], primitives, operators, names.pop(), names.pop())

    def phrase(self, rng: random.Random, depth: int) -> tuple[Words, Words]:
        """A command in which operators nest just so deep, and its output."""
        if depth == 0:
            return [word := rng.choice(self.primitives)], [_token(word)]
        word, pattern = rng.choice(list(self.operators.items()))
        depths = [depth - 1, rng.randrange(min(depth, 3))][: 1 + ("Y" in pattern)]
        rng.shuffle(depths)
        commands, outputs = zip(*(self.phrase(rng, inner) for inner in depths), strict=True)
        if self.style == "calls":
            output = [
                _token(word),
                "(",
                *outputs[0],
                *(t for o in outputs[1:] for t in (",", *o)),
                ")",
            ]
        else:
            parts = dict(zip("XY", outputs, strict=False)) | {"T": [_token(word)]}
            output = [token for letter in pattern for token in parts[letter]]
        return self._command(word, commands), output

    def _command(self, word: str, operands: tuple[Words, ...]) -> Words:
        joined = [inner for operand in operands for inner in operand]
        if self.style == "postfix":
            return [*joined, word]
        if self.style in ("prefix", "calls"):
            return [word, *joined]
        if self.style == "closed":
            return [word, *joined, self.closing]
        first, *second = ([self.opening, *o, self.closing] if len(o) > 1 else o for o in operands)
        return [*first, word, *(second[0] if second else ())]

    def sample(self, rows: int, depths: range, seed: int) -> list[Example]:
        rng, found = random.Random(seed), dict[tuple, Example]()
        for _ in range(20 * rows):
            example = Example(*self.phrase(rng, rng.choice(depths)))
            is_short = len(example.source) <= MAX_WORDS and len(example.target) <= MAX_TARGET_TOKENS
            if is_short and len(found) < rows:
                found[example.pair] = example
        return list(found.values())


def _token(word: str) -> str:
    return word[::-1].upper() + "_"


def load(seed: int, data_dir: Path | None) -> Splits:
    language, deep = NestedLanguage.draw(seed), 2 * TRAIN_DEPTH
    return {
        "train": language.sample(TRAIN_ROWS, range(TRAIN_DEPTH + 1), seed=0),
        "test": language.sample(TEST_ROWS, range(deep, deep + 1), seed=1),
    }


TASKS = {f"nested/{style}": Task(partial(load, seed)) for seed, style in enumerate(STYLES)}
