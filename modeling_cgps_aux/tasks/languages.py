"""Unlabelled tasks on which to try induction: generated languages, and SCAN disguised."""

import random
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

from ..data.examples import MAX_TARGET_TOKENS, Example, Splits
from . import scan
from .task import Task

# A manner's unit, over the verb's token (V) and the direction's (D).
MANNERS = ["DDV", "DVD", "VDD", "DVDV", "VDVDVD", "DVV", "DDVDDV"]
# The most clauses in a command, and the number of conjunctions, of `languages/0`, `languages/1`...
CLAUSES = [(2, 2), (2, 2), (2, 2), (3, 1), (3, 1), (3, 2), (3, 2), (4, 2)]
DRAWS = 10_000  # a task has fewer pairs than this, as repeats are dropped
CORRUPTED_SHARE = 0.02

# Nested languages are tested at twice the depth of training.
TRAIN_DEPTH, TRAIN_ROWS, TEST_ROWS = 3, 1000, 300
MAX_WORDS = 100
UNARY = ["XX", "XXX", "TX", "XT", "TXT", "XTX"]  # T is a token of the operator's own
BINARY = ["XY", "YX", "XYX", "YXY", "XTY", "YYX"]
# Where an operator stands: last, first, second with brackets, or first with a closing word.
STYLES = ("postfix", "prefix", "brackets", "closed", "calls")

Words = list[str]


@dataclass
class Language:
    """Clauses joined by conjunctions, each clause a unit repeated. A word may be "", and unsaid."""

    verbs: dict[str, str]
    directions: dict[str, str]
    manners: dict[str, str]  # word -> unit
    counts: dict[str, int]  # word -> repeats
    conjunctions: dict[str, bool]  # word -> whether its right side runs first; the loosest is first
    slots: list[str]  # the order of a clause's words
    most_clauses: int

    @classmethod
    def draw(cls, seed: int, most_clauses: int = 2, conjunctions: int = 2) -> "Language":
        rng = random.Random(seed)
        names = ["".join(parts) for parts in product("bdfgklmnprstvz", "aeiou", "klmnpx")]
        words = iter(rng.sample(names, 40))
        first = rng.random() < 0.5
        return cls(
            verbs={next(words): next(words).upper() for _ in range(rng.randint(3, 5))},
            directions={next(words): next(words).upper() for _ in range(rng.randint(2, 3))},
            manners={"": rng.choice(["DV", "VD"])}
            | {next(words): unit for unit in rng.sample(MANNERS, 2)},
            counts={"": 1} | {next(words): n for n in rng.sample(range(2, 6), rng.randint(2, 3))},
            conjunctions={next(words): first == bool(i % 2) for i in range(conjunctions)},
            slots=rng.sample(["verb", "direction", "manner", "count"], 4),
            most_clauses=most_clauses,
        )

    def clause(self, rng: random.Random) -> tuple[list[str], list[str], int]:
        """Its words, its unit's tokens, and how many times the unit is said."""
        chosen = {
            "verb": rng.choice(list(self.verbs)),
            "direction": rng.choice(["", *self.directions, *self.directions]),
            "count": rng.choice(list(self.counts)),
        }
        chosen["manner"] = chosen["direction"] and rng.choice(list(self.manners))
        tokens = {
            "V": self.verbs[chosen["verb"]],
            "D": self.directions.get(chosen["direction"], ""),
        }
        unit = self.manners[chosen["manner"]] if chosen["direction"] else "V"
        words = [chosen[slot] for slot in self.slots if chosen[slot]]
        return words, [tokens[letter] for letter in unit], self.counts[chosen["count"]]

    def order(self, clauses: list[int], joints: list[str]) -> list[int]:
        for word, swaps in self.conjunctions.items():
            if word in joints:
                cut = joints.index(word)
                left = self.order(clauses[: cut + 1], joints[:cut])
                right = self.order(clauses[cut + 1 :], joints[cut + 1 :])
                return right + left if swaps else left + right
        return clauses

    def example(self, rng: random.Random) -> Example:
        """A pair with its true streams."""
        sizes = range(1, self.most_clauses + 1)
        (size,) = rng.choices(sizes, [size**2 for size in sizes])
        clauses = [self.clause(rng) for _ in range(size)]
        joints = rng.choices(list(self.conjunctions), k=size - 1)
        source = list(clauses[0][0])
        for word, (words, _, _) in zip(joints, clauses[1:], strict=True):
            source += [word, *words]
        steps = [
            (token, index, clauses[index][2] - 1 - done, len(clauses[index][1]) - 1 - step)
            for index in self.order(list(range(size)), joints)
            for done in range(clauses[index][2])
            for step, token in enumerate(clauses[index][1])
        ]
        target, *streams = map(list, zip(*steps, strict=True))
        return Example(
            source, target, dict(zip(("clause", "repeats", "steps"), streams, strict=True))
        )

    def sample(self, rows: int, seed: int = 0) -> list[Example]:
        rng = random.Random(seed)
        return list({row.pair: row for row in (self.example(rng) for _ in range(rows))}.values())


def unlabelled(examples: list[Example]) -> list[Example]:
    return [replace(example, aux={}) for example in examples]


def corrupted(examples: list[Example], share: float) -> list[Example]:
    """Some outputs get a token changed, dropped or added, or are another row's."""
    rng = random.Random(0)
    tokens = sorted({token for example in examples for token in example.target})
    result = unlabelled(examples)
    for row in rng.sample(range(len(result)), round(share * len(result))):
        target = before = list(result[row].target)
        while target == before or not target:
            at, token = rng.randrange(len(before)), rng.choice(tokens)
            edits: list[list[str]] = [[token], [], [token, before[at]]]
            options = [[*before[:at], *edit, *before[at + 1 :]] for edit in edits]
            target = rng.choice([*options, list(rng.choice(examples).target)])
        result[row] = Example(result[row].source, target)
    return result


def nested(language: Language, rows: int) -> list[Example]:
    """One more word repeats all that comes before it, conjunctions included."""
    rng, pairs = random.Random(0), {}
    for _ in range(rows):
        inner, last = language.example(rng), replace(language, most_clauses=1).example(rng)
        source, target = [*inner.source, "again"], list(inner.target) * 2
        if rng.random() < 0.5:
            source, target = [*source, *last.source], [*target, *last.target]
        pairs[tuple(source)] = Example(source, target)
    return list(pairs.values())


def _length_split(examples: list[Example]) -> Splits:
    """The test set is the tenth with the longest outputs."""
    limit = sorted(len(row.target) for row in examples)[len(examples) * 9 // 10]
    rows = unlabelled(examples)
    return {
        "train": [row for row in rows if len(row.target) <= limit],
        "test": [row for row in rows if len(row.target) > limit],
    }


def _renamed_scan(name: str, data_dir: Path | None) -> Splits:
    """Every word and token gets a meaningless name, in another alphabetical order."""
    splits = scan.load_split(name, data_dir)
    words = sorted({word for row in splits["train"] for word in (*row.source, *row.target)})
    numbers = random.Random(0).sample(range(100, 1000), len(words))
    names = {word: f"w{number}" for word, number in zip(words, numbers, strict=True)}
    return {
        split: [
            Example([names[w] for w in row.source], [names[w] for w in row.target]) for row in rows
        ]
        for split, rows in splits.items()
    }


def _corrupted_scan(name: str, data_dir: Path | None) -> Splits:
    splits = scan.load_split(name, data_dir)
    return splits | {"train": corrupted(splits["train"], CORRUPTED_SHARE)}


def _numbered(seed: int, data_dir: Path | None) -> Splits:
    return _length_split(Language.draw(seed, *CLAUSES[seed]).sample(DRAWS))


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
        depths = [depth - 1, rng.randrange(min(depth, 3))]
        if "Y" not in pattern:
            depths.pop()
        rng.shuffle(depths)
        commands, outputs = zip(*(self.phrase(rng, inner) for inner in depths), strict=True)
        if self.style == "calls":
            arguments = " , ".join(map(" ".join, outputs))
            output = f"{_token(word)} ( {arguments} )".split()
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


def _depth_split(seed: int, data_dir: Path | None) -> Splits:
    language, deep = NestedLanguage.draw(seed), 2 * TRAIN_DEPTH
    return {
        "train": language.sample(TRAIN_ROWS, range(TRAIN_DEPTH + 1), seed=0),
        "test": language.sample(TEST_ROWS, range(deep, deep + 1), seed=1),
    }


TASKS = {
    **{f"languages/{seed}": Task(partial(_numbered, seed)) for seed in range(len(CLAUSES))},
    "languages/nested": Task(lambda _: _length_split(nested(Language.draw(0), DRAWS))),
    "languages/renamed_mcd2": Task(partial(_renamed_scan, "mcd2"), credit=scan.CREDIT),
    "languages/corrupted_mcd2": Task(partial(_corrupted_scan, "mcd2"), credit=scan.CREDIT),
    "languages/corrupted_length": Task(partial(_corrupted_scan, "length"), credit=scan.CREDIT),
    **{f"nested/{style}": Task(partial(_depth_split, seed)) for seed, style in enumerate(STYLES)},
}
