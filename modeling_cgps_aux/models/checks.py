"""Telling a command that a model cannot read, or that is unlike any that it was trained on.

A new combination is not a new shape. So words are first put in classes, and two classes that were
never neighbours count as odd only if they are so common that they would have been. A config's
`command_shapes` is the summary of the training commands:

- `classes`: lists of words that take the same places. Class 0 is empty, and stands for either end
  of a command. A word that is in no class may stand anywhere.
- `never_next`: for each class, a "1" in the place of each class that never follows it.
- `counted`, `most`: the classes that mark a further part of a command, such as "and", and the
  most words of them that a command had.
- `shortest`: the fewest words that a command had.
- `words`: the words of commands in the order of their ids, as `generate` has no tokenizer.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, combinations, pairwise
from typing import Any

from torch import Tensor

from .processing import END_ID, MAX_COMMAND_WORDS
from .validation import InputError

EDGE, EDGE_CLASS = "", 0  # either end of a command, as a word and as a class
MAX_REASONS = 3
MAX_CLASSES = 64  # the most common ones; too little is known of the rest
MIN_SHARED_NEIGHBOURS = 0.8  # of all that either of two classes has, for them to become one
FALSE_ALARMS = 0.005  # the share of training commands that may seem odd beside all the others

Words = Sequence[str]
Neighbours = Counter[tuple[str, str]]  # a class goes by the name of one of its words


class CommandError(InputError):
    """`generate` cannot answer one command of its batch."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(f"Command {row + 1} of the batch: {reason}")
        self.row, self.reason = row, reason


def check_commands(config: Any, input_ids: Tensor) -> None:
    """Refuse padded commands (B, S) that a model could only guess at."""
    is_word = (input_ids != config.pad_token_id) & (input_ids != config.eos_token_id)
    is_of_targets = (input_ids > END_ID) & (input_ids < config.first_source_id)
    is_unknown = is_word & ((input_ids == config.unk_token_id) | is_of_targets)
    for row, length in enumerate(is_word.sum(1).tolist()):
        if not length:
            raise CommandError(row, "The command is empty.")
        if length > MAX_COMMAND_WORDS:
            raise CommandError(row, f"It has {length} tokens; the limit is {MAX_COMMAND_WORDS}.")
    if not is_unknown.any():
        return
    row, place = is_unknown.nonzero()[0].tolist()
    if config.slots:
        limit = f"The model takes at most {len(config.slots[0])} new words of one kind."
        raise CommandError(row, f"{limit} Shorten the command.")
    raise CommandError(
        row,
        f"The model never saw word {int(is_word[row, : place + 1].sum())} in a command. Check its "
        "spelling, capitals and marks, or use the pipeline, which forgives the last two.",
    )


def words_by_id(config: Any) -> dict[int, str] | None:
    """The words of a word-level model's commands, if its config tells them."""
    summary, first = config.command_shapes, config.first_source_id
    if "words" in summary:
        return dict(enumerate(summary["words"], first))
    # The first summaries lack the list. Words that no target has are numbered in sorted order.
    words = sorted(chain.from_iterable(summary.get("classes", ())))
    is_whole = first == config.target_vocab_size == config.vocab_size - len(words)
    return dict(enumerate(words, first)) if words and is_whole else None


class CommandShapes:
    def __init__(self, summary: Mapping[str, Any], reach: int = 1) -> None:
        """A command may have `reach` times as many parts as any had in training."""
        self.summary, self.reach = summary, reach
        self.class_of = {word: n for n, words in enumerate(summary["classes"]) for word in words}

    def neighbours(self, words: Sequence[str]) -> dict[int, tuple[int, int]]:
        """Each gap's classes on either side, by the number of words before it, if both have one."""
        gaps = enumerate(pairwise([EDGE_CLASS, *map(self.class_of.get, words), EDGE_CLASS]))
        return {gap: (a, b) for gap, (a, b) in gaps if a is not None and b is not None}

    def counted(self, words: Sequence[str]) -> list[str]:
        return [word for word in words if self.class_of.get(word) in self.summary["counted"]]

    def warnings(self, words: Sequence[str]) -> list[str]:
        """What is unfamiliar about a command, in sentences."""
        reasons = []
        if len(marks := self.counted(words)) > self.reach * (most := self.summary["most"]):
            like = " or ".join(map(repr, list(dict.fromkeys(marks))[:MAX_REASONS]))
            reasons.append(f"has {len(marks)} words like {like}; the most was {most}")
        if len(words) < (shortest := self.summary.get("shortest", 0)):
            reasons.append(f"has fewer than {shortest} words")
        for gap, (first, second) in self.neighbours(words).items():
            if self.summary["never_next"][first][second] == "0":
                continue
            if first == EDGE_CLASS:
                reasons.append(f"starts with a word like {words[0]!r}")
            elif second == EDGE_CLASS:
                reasons.append(f"ends with a word like {words[-1]!r}")
            else:
                reasons.append(f"has a word like {words[gap]!r} after one like {words[gap - 1]!r}")
        return [f"No training command {reason}." for reason in dict.fromkeys(reasons)][:MAX_REASONS]


# A new combination is not a new shape. So words are first put in classes, and two classes that were
# never neighbours count as odd only if they are so common that they would have been.


def summarise(
    commands: Iterable[Words], alike: Iterable[Collection[str]] = (), by_one_side: bool = False
) -> dict[str, Any]:
    """`alike` has the classes that the targets show, as of a verb that only ever came alone.

    Where no targets can show any, `by_one_side` joins the words that have the same neighbours on
    either side. So "red" is like "blue", though only one of them has come before "ball".
    """
    distinct = sorted(set(map(tuple, commands)))
    word_pairs = Counter(pair for words in distinct for pair in pairwise([EDGE, *words, EDGE]))
    name_of = {word: word for word, _ in word_pairs}
    name_of |= {word: min(words) for words in alike for word in words}
    while renamed := _merges(pairs := _by_class(word_pairs, name_of), by_one_side):
        name_of = {word: renamed.get(name, name) for word, name in name_of.items()}

    names, sizes = [EDGE, *_most_common(pairs)], _sizes(pairs)
    rows = [[name_of[word] for word in words] for words in distinct]
    # How common the classes are whose meeting only one command shows, for each command.
    surprises = (
        (sizes[a] * sizes[b] for a, b in pairwise([EDGE, *row, EDGE]) if pairs[a, b] == 1)
        for row in rows
    )
    by_chance = sorted(max(row, default=0) for row in surprises)[-1 - int(FALSE_ALARMS * len(rows))]
    counted = _marks_of_parts(pairs, names[1:])
    return {
        "classes": [sorted(w for w in name_of if w and name_of[w] == name) for name in names],
        "never_next": [
            "".join("01"[not pairs[a, b] and sizes[a] * sizes[b] > by_chance] for b in names)
            for a in names
        ],
        "counted": [number for number, name in enumerate(names) if name in counted],
        "most": max(sum(name in counted for name in row) for row in rows),
        "shortest": min(map(len, rows)),
    }


def widened(summary: dict[str, Any], commands: Iterable[Words]) -> dict[str, Any]:
    """The summary for a model that has gone on to learn these commands too."""
    shapes, most = CommandShapes(summary), summary["most"]
    shortest = summary.get("shortest", 0)
    never_next = [list(row) for row in summary["never_next"]]
    for words in set(map(tuple, commands)):
        most, shortest = max(most, len(shapes.counted(words))), min(shortest, len(words))
        for first, second in shapes.neighbours(words).values():
            never_next[first][second] = "0"
    never = list(map("".join, never_next))
    return summary | {"never_next": never, "most": most, "shortest": shortest}


def _by_class(word_pairs: Neighbours, name_of: dict[str, str]) -> Neighbours:
    pairs: Neighbours = Counter()
    for (first, second), count in word_pairs.items():
        pairs[name_of[first], name_of[second]] += count
    return pairs


def _sizes(pairs: Neighbours) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for (first, _), count in pairs.items():
        sizes[first] += count
    return sizes


def _most_common(pairs: Neighbours) -> list[str]:
    return [name for name, _ in _sizes(pairs).most_common() if name != EDGE][:MAX_CLASSES]


def _sides(pairs: Neighbours) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """The classes that come before each class, and those that come after it."""
    before, after = defaultdict(set), defaultdict(set)
    for first, second in pairs:
        after[first].add(second)
        before[second].add(first)
    return before, after


def _merges(pairs: Neighbours, by_one_side: bool) -> dict[str, str]:
    """New names for the classes that have nearly the same neighbours as a more common one."""
    sides, renamed = _sides(pairs), dict[str, str]()
    for one, other in combinations(_most_common(pairs), 2):
        shared = sum(len(side[one] & side[other]) for side in sides)
        either = sum(len(side[one] | side[other]) for side in sides)
        is_alike = shared >= MIN_SHARED_NEIGHBOURS * either
        is_alike |= by_one_side and any(side[one] == side[other] for side in sides)
        if is_alike and not renamed.keys() & {one, other}:
            renamed[other] = one
    return renamed


def _marks_of_parts(pairs: Neighbours, names: list[str]) -> set[str]:
    """The classes that stand only where one command could end and another start.

    Where there are none, a command's parts are told by the classes that can start one.
    """
    before, after = _sides(pairs)
    joins = {name for name in names if before[name] <= before[EDGE] and after[name] <= after[EDGE]}
    return joins or after[EDGE].intersection(names)
