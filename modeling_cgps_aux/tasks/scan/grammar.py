"""The SCAN language (Lake & Baroni 2018): its commands, their structure and their meaning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from ...models.validation import InputError

VERBS = {
    "walk": ("I_WALK",),
    "look": ("I_LOOK",),
    "run": ("I_RUN",),
    "jump": ("I_JUMP",),
    "turn": (),
}
TURNS = {"left": "I_TURN_LEFT", "right": "I_TURN_RIGHT"}
MANNERS = ("opposite", "around")
REPEATS = {"twice": 2, "thrice": 3}
CONJUNCTIONS = ("and", "after")


@dataclass(frozen=True)
class Clause:
    """One side of a conjunction: a unit of actions, repeated."""

    unit: tuple[str, ...]
    repeats: int
    side: int  # 0 if it is written before the conjunction, 1 if after


def commands() -> Iterator[list[str]]:
    """All 20,910 commands."""
    phrases = [[verb] for verb, action in VERBS.items() if action]
    phrases += [[verb, turn] for verb, turn in product(VERBS, TURNS)]
    phrases += [list(words) for words in product(VERBS, MANNERS, TURNS)]
    clauses = phrases + [[*phrase, count] for phrase, count in product(phrases, REPEATS)]
    yield from clauses
    for first, conjunction, second in product(clauses, CONJUNCTIONS, clauses):
        yield [*first, conjunction, *second]


def parse(command: Sequence[str]) -> list[Clause]:
    """A command's clauses, in the order in which they are carried out."""
    for index, word in enumerate(command):
        if word in CONJUNCTIONS:
            clauses = [_clause(command[:index], 0), _clause(command[index + 1 :], 1)]
            return clauses if word == "and" else clauses[::-1]
    return [_clause(command, 0)]


def interpret(command: Sequence[str]) -> list[str]:
    """The actions that a command stands for."""
    return [action for clause in parse(command) for action in clause.unit * clause.repeats]


def _clause(words: Sequence[str], side: int) -> Clause:
    repeats = REPEATS.get(words[-1], 1) if words else 1
    match words[:-1] if repeats > 1 else words:
        case [verb] if VERBS.get(verb):
            unit = VERBS[verb]
        case [verb, turn] if verb in VERBS and turn in TURNS:
            unit = (TURNS[turn], *VERBS[verb])
        case [verb, "opposite", turn] if verb in VERBS and turn in TURNS:
            unit = (TURNS[turn], TURNS[turn], *VERBS[verb])
        case [verb, "around", turn] if verb in VERBS and turn in TURNS:
            unit = (TURNS[turn], *VERBS[verb]) * 4
        case _:
            raise InputError(f"{' '.join(words)!r} is not a clause of SCAN.")
    return Clause(unit, repeats, side)
