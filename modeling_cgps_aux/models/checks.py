"""How far to trust an answer: its confidence, and the reasons for a warning.

Every model ends in `judge`. It gives that its *evidence*, the numbers from which held-out pairs
can learn the chance of a right answer, and its *reasons*: what it noticed that training never
showed, which no held-out pair can teach. This file needs only the standard library.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from itertools import chain, combinations, groupby, pairwise
from typing import Any, NamedTuple

from .validation import InputError

# The weight of each kind of evidence before any is fitted, and what a fit is drawn towards. A model
# that has a probability gives its log-odds, and an anchor model gives the others, whose weights are
# from one fit to the dev rows of five sets of real requests.
USUAL_WEIGHTS = {
    "log_odds": 1.0,
    "margin": 0.9,
    "log_probability": 0.45,
    "unexplained": -0.4,
    "unfamiliar": -1.1,
    "copied": -0.8,
}
LEAST_THRESHOLD = 0.5  # an answer that is more likely wrong than right is always warned of
LEAST_CHANCE = 1e-6  # of either outcome, which keeps the log-odds finite
MAX_REASONS = 3

EDGE, EDGE_CLASS = "", 0  # either end of a command, as a word and as a class
MAX_CLASSES = 64  # the most common ones; too little is known of the rest
MIN_SHARED_NEIGHBOURS = 0.8  # of all that either of two classes has, for them to become one
FALSE_ALARMS = 0.005  # the share of training commands that may seem odd beside all the others

VALUE = "<value>"  # stands for a request's values, which a config does not hold
OPENING = 2  # words; one would miss "Please don't", and three are too often new
MIN_USES = 5  # for a word to call for a part that all of its training requests had
COINCIDENCE = 1e-3  # and the chance that they all had it by luck must be under this
STEM = 4  # letters; words that begin with the same ones count as alike
SUBJECT_SHARE, SUBJECT_USES = 0.95, 40  # of the requests have a word that names their subject
MAX_NOVELTY = 0.1  # the share of a slot's values with a kind of word that no other one has

Words = Sequence[str]
Neighbours = Counter[tuple[str, str]]  # a class goes by the name of one of its words


class CommandError(InputError):
    """`generate` cannot answer one command of its batch."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(f"Command {row + 1} of the batch: {reason}")
        self.row, self.reason = row, reason


# The verdict


class Verdict(NamedTuple):
    confidence: float
    warnings: tuple[str, ...]
    evidence: dict[str, float]


def judge(
    calibration: Mapping[str, Any] | None,
    evidence: Mapping[str, float],
    reasons: Sequence[str] = (),
) -> Verdict:
    """A reason always gives a warning, however sure the model is."""
    calibration = calibration or {"weights": USUAL_WEIGHTS, "threshold": LEAST_THRESHOLD}
    evidence = {**evidence, "has_reasons": float(bool(reasons))}
    confidence = chance(calibration["weights"], evidence)
    if not reasons and confidence < calibration["threshold"]:
        reasons = [f"its confidence is only {int(100 * confidence)}%"]
    return Verdict(confidence, warnings_of(reasons), evidence)


def chance(weights: Mapping[str, float], evidence: Mapping[str, float]) -> float:
    terms = (weights.get(name, 0.0) * value for name, value in evidence.items())
    return (1 + math.tanh((weights.get("bias", 0.0) + sum(terms)) / 2)) / 2


def odds(probability: float) -> dict[str, float]:
    """A probability as evidence. With no calibration, it comes back as the confidence."""
    kept = min(max(probability, LEAST_CHANCE), 1 - LEAST_CHANCE)
    return {"log_odds": math.log(kept / (1 - kept))}


def warnings_of(reasons: Iterable[str]) -> tuple[str, ...]:
    """One sentence with the first few reasons, or none."""
    first = list(dict.fromkeys(reasons))[:MAX_REASONS]
    return (f"This answer may be wrong: {'; '.join(first)}.",) if first else ()


def never_saw(words: Iterable[str]) -> list[str]:
    return _about("the model never saw {}", words)


def leaves_out(words: Iterable[str]) -> list[str]:
    return _about("it leaves out {}", words)


def _about(reason: str, words: Iterable[str]) -> list[str]:
    named = ", ".join(map(repr, dict.fromkeys(words)))
    return [reason.format(named)] if named else []


# Commands of a closed vocabulary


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
    """Tells a command that is unlike any in training, from a config's `command_shapes`.

    A new combination is not a new shape. So words are first put in classes, and two classes that
    were never neighbours count as odd only if they are so common that they would have been.

    - `classes`: lists of words that take the same places. Class 0 is empty, and stands for either
      end of a command. A word that is in no class may stand anywhere.
    - `never_next`: for each class, a "1" in the place of each class that never follows it.
    - `counted`, `most`: the classes that mark a further part of a command, such as "and", and the
      most words of them that a command had.
    - `shortest`: the fewest words that a command had.
    - `words`: the words of commands in the order of their ids, as `generate` has no tokenizer.
    """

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

    def reasons(self, words: Sequence[str]) -> list[str]:
        reasons = []
        if len(marks := self.counted(words)) > self.reach * self.summary["most"]:
            like = " or ".join(map(repr, list(dict.fromkeys(marks))[:MAX_REASONS]))
            reasons.append(f"has {len(marks)} words like {like}")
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
        return [f"no training command {reason}" for reason in reasons]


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


# Requests as people write them


class Reading(NamedTuple):
    """A request, and what a program makes of it."""

    typed: Words
    folded: Words
    values: Sequence[tuple[str, range]]  # each slot's name, and the words that give its value
    parts: Collection[str]  # the names of the program's functions and slots

    @property
    def frame(self) -> list[str]:
        """The words around the values, with `VALUE` for each run of those, and no marks."""
        taken = {place for _, span in self.values for place in span}
        words = (VALUE if place in taken else word for place, word in enumerate(self.folded))
        return [word for word, _ in groupby(words) if any(map(str.isalnum, word))]

    @property
    def opening(self) -> str:
        return " ".join(self.frame[:OPENING])

    def kinds(self, span: range, frame_words: Container[str]) -> list[str]:
        """Each word of a value as "Aa", "0" or "a-z", but a mark or a word of frames as itself."""

        def kind(place: int) -> str:
            first, word = self.typed[place][0], self.folded[place]
            if first.isupper() or any(map(str.isdecimal, word)):
                return "Aa" if first.isupper() else "0"
            return "a-z" if first.isalpha() and word not in frame_words else word

        return list(map(kind, span))


def summarise_requests(readings: Sequence[Reading]) -> dict[str, Any]:
    """A config's `request_shapes`. It holds no value, and no more of a sentence than its opening.

    - `words`: each word of the frames, with the parts that it calls for, as "minutes" may a timer.
    - `openings`: how the frames begin.
    - `subject`: the words whose like nearly every frame has, as "remind" where all are reminders.
    - `names`: for each slot whose values are alike, the kinds of word that they have.
    """
    uses, parts = defaultdict(list), Counter(part for own in readings for part in set(own.parts))
    for reading in readings:
        for word in {*reading.frame} - {VALUE}:
            uses[word].append(set(reading.parts))

    def called_for(programs: list[set[str]]) -> list[str]:
        shared = set.intersection(*programs) if len(programs) >= MIN_USES else set()
        return sorted(
            p for p in shared if (parts[p] / len(readings)) ** len(programs) < COINCIDENCE
        )

    values, names = defaultdict(list), {}
    for reading in readings:
        for slot, span in reading.values:
            values[slot].append(set(reading.kinds(span, uses)))
    for slot, own in sorted(values.items()):
        kinds = Counter(chain.from_iterable(own))
        if sum(min(map(kinds.__getitem__, value)) == 1 for value in own) <= MAX_NOVELTY * len(own):
            names[slot] = sorted(kinds)
    stems = Counter(stem for own in readings for stem in {word[:STEM] for word in own.frame})
    usual = {word[:STEM]: word for word in sorted(uses, key=lambda word: (len(uses[word]), word))}
    least = max(SUBJECT_SHARE * len(readings), SUBJECT_USES)
    return {
        "subject": sorted(word for stem, word in usual.items() if stems[stem] >= least),
        "words": {word: called_for(uses[word]) for word in sorted(uses)},
        "openings": sorted({reading.opening for reading in readings}),
        "names": names,
    }


def request_reasons(summary: Mapping[str, Any], reading: Reading) -> list[str]:
    """Where an answer reads its request as no training pair did.

    Nothing here knows a language. A negation, a question, a condition, a stray number or another
    subject shows as a new word or a new opening, and a wrong unit or a dropped request as a word
    whose part is missing. A slot of free text can swallow another subject whole, which then shows
    only by the usual word that it lacks.
    """
    known, frame = summary["words"], [word for word in reading.frame if word != VALUE]
    reasons = _about(
        "it may ignore {}, which no training request had outside a value",
        (word for word in frame if word not in known),
    )
    # A usual first word with a new second one is odd only where another start follows, as in
    # "Please don't call".
    starts = {opening.partition(" ")[0] for opening in summary["openings"]}
    is_new = reading.opening not in summary["openings"]
    starts_again = not (starts - {VALUE}).isdisjoint(reading.frame[1:])
    if not reasons and is_new and (starts_again or reading.opening.partition(" ")[0] not in starts):
        reasons.append(f"no training request starts with {reading.opening.replace(VALUE, '...')!r}")
    stems = {word[:STEM] for word in frame}
    reasons += _about(
        "it has no word like {}, as nearly all training requests had",
        (word for word in summary["subject"] if word[:STEM] not in stems),
    )
    reasons += leaves_out(w for w in frame if not set(known.get(w, ())) <= set(reading.parts))
    for slot, span in reading.values:
        usual, kinds = summary["names"].get(slot, ()), reading.kinds(span, known)
        odd = [
            reading.typed[place]
            for place, kind in zip(span, kinds, strict=True)
            if kind not in usual
        ]
        if 0 < len(odd) < len(span):  # a value that is new all through has swallowed nothing
            reasons += _about("it takes {} as part of a value, as training never did", odd)
    return reasons
