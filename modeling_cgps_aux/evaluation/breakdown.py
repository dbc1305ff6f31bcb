"""Where systems fail: their scores on each kind of row and each part of a program, side by side."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, combinations
from typing import Any, NamedTuple

import numpy as np

from ..data.examples import Example, request_key, with_progress
from ..induction.compounds import call_reader, find_compounds, in_tokens
from ..models import programs
from ..models.prediction import Prediction
from ..models.programs import Node, matches, parse
from .edits import TOKEN, confusions
from .scores import in_training, overlap_scores, row_scores

Z, SIGNIFICANCE = 1.959964, 0.05  # for 95%
RANGES = 6  # of lengths or depths, at most
CONFIDENCE_BINS = 10
CURVE_POINTS = 100  # at most
WORST_SHOWN = 10
NO_VALUE = "(none)"
FAILING, CONFUSIONS = "Compounds that fail most", "Commonest confusions"
PRECISION, RECALL = "Precision by argument", "Recall by argument"
WELL_FORMED, TOP_FUNCTION = "Well-formed outputs", "Top function"

Figures = dict[str, list["Share"]]  # a label -> each system's share


class Share(NamedTuple):
    hits: int
    rows: int

    @classmethod
    def of(cls, hits: np.ndarray | Sequence[bool]) -> "Share":
        return cls(int(np.sum(hits)), len(hits))

    @property
    def value(self) -> float:
        return self.hits / self.rows

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, which holds up with few rows and near 0 and 1."""
        centre = self.hits + Z**2 / 2
        reach = Z * math.sqrt(self.hits * (1 - self.value) + Z**2 / 4)
        low, high = ((centre + sign * reach) / (self.rows + Z**2) for sign in (-1, 1))
        return max(low, 0.0), min(high, 1.0)

    def to_dict(self) -> dict[str, Any]:
        spread = {"share": self.value, "interval": list(self.interval)} if self.rows else {}
        return self._asdict() | spread

    def __str__(self) -> str:
        if not self.rows:
            return "none"
        low, high = self.interval
        return f"{self.value:.1%} of {self.rows:,} ({100 * low:.1f} to {100 * high:.1f})"


class Paired(NamedTuple):
    """Two systems, and the rows (from 0) that only one of them gets right."""

    first: str
    second: str
    only_first: list[int]
    only_second: list[int]
    rows: int

    @property
    def difference(self) -> float:
        return (len(self.only_first) - len(self.only_second)) / self.rows

    @property
    def interval(self) -> tuple[float, float]:
        """Of the difference, with half a row added to each cell (Agresti & Min 2005)."""
        wins, losses, rows = len(self.only_first) + 0.5, len(self.only_second) + 0.5, self.rows + 2
        reach = Z * math.sqrt(wins + losses - (wins - losses) ** 2 / rows)
        return max((wins - losses - reach) / rows, -1.0), min((wins - losses + reach) / rows, 1.0)

    @property
    def p_value(self) -> float:
        """McNemar's exact test, two-sided."""
        fewer, more = sorted((len(self.only_first), len(self.only_second)))
        tail, ways = 0, 1
        for count in range(fewer + 1):
            tail, ways = tail + ways, ways * (fewer + more - count) // (count + 1)
        return min(1.0, 2 * tail / 2 ** (fewer + more))

    def __str__(self) -> str:
        low, high = self.interval
        wins, losses = len(self.only_first), len(self.only_second)
        p = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        better, worse = (self.first, self.second) if wins > losses else (self.second, self.first)
        verdict = f"{better} is better than {worse} on this test."
        if self.p_value >= SIGNIFICANCE:
            verdict = f"This test does not show whether {self.first} or {self.second} is better."
        return (
            f"{verdict} {self.first} against {self.second}: {100 * self.difference:+.1f} points "
            f"({100 * low:+.1f} to {100 * high:+.1f}), {p}. Rows that only one gets right: "
            f"{wins:,} against {losses:,}."
        )


class System(NamedTuple):
    name: str
    outputs: list[Prediction]
    right: np.ndarray

    @classmethod
    def judged(
        cls, name: str, outputs: list[Prediction], test: Sequence[Example], unordered: bool
    ) -> "System":
        right = [
            not output.truncated and matches(output.text, row.target_text, unordered)
            for output, row in zip(outputs, test, strict=True)
        ]
        return cls(name, outputs, np.array(right))

    def calibration(self) -> dict[str, Any]:
        """How well its confidence tells its right answers. Empty if it gives none."""
        answers = [bool(o.text) and o.confidence is not None for o in self.outputs]
        if not any(answers):
            return {}
        confidence = np.array([output.confidence for output in self.outputs], float)[answers]
        right = self.right[answers]
        places = np.minimum(confidence * CONFIDENCE_BINS, CONFIDENCE_BINS - 1).astype(int)
        bins = [
            {"bin": place, "confidence": float(confidence[places == place].mean())}
            | Share.of(right[places == place]).to_dict()
            for place in np.unique(places).tolist()
        ]
        error = sum(abs(b["hits"] - b["rows"] * b["confidence"]) for b in bins) / len(right)
        quantiles = np.quantile(confidence, np.arange(CURVE_POINTS) / CURVE_POINTS, method="higher")
        curve = [
            {"threshold": least, "answered": float((confidence >= least).sum() / len(answers))}
            | {"accuracy": float(right[confidence >= least].mean())}
            for least in np.unique(quantiles)[::-1].tolist()
        ]
        return {"calibration_error": error, "bins": bins, "curve": curve}


@dataclass
class Breakdown:
    systems: list[System]
    test: Sequence[Example]
    train: Sequence[Example] = ()  # empty if they are not known
    columns: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # to score by, a cell a row
    unordered: bool = False

    @property
    def names(self) -> list[str]:
        return [system.name for system in self.systems]

    def scores(self, system: System) -> dict[str, float]:
        right = system.right.tolist()
        overlap = overlap_scores(right, self._in_training)
        return row_scores(right, system.outputs, self.test) | overlap

    @cached_property
    def kinds(self) -> dict[str, list[str]]:
        """For each way to sort the test rows, the kind of each row."""
        test, train = self.test, self.train
        kinds = {}
        if train:
            words = set(chain.from_iterable(map(_words, train)))
            kinds["Rows"] = ["also in training" if seen else "new" for seen in self._in_training]
            kinds["Source words"] = _seen(words.issuperset(_words(row)) for row in test)
            kinds["Compounds"] = _seen(map(self._known_compounds.issuperset, self.compounds))
        rows = [*train, *test]
        sizes: dict[str, Sequence[int | None]] = {
            "Source length": [len(_words(row)) for row in rows],
            "Target length": list(map(_target_length, rows)),
            "Depth": [depth for _, depth in self._parts],
        }
        for title, own in sizes.items():
            if any(own):
                trained = max(filter(None, own[: len(train)]), default=None)
                kinds[title] = _ranges(own[len(train) :], trained)
        cases = {"case": [row.case for row in test]} if any(row.case for row in test) else {}
        for name, cells in {**cases, **self.columns}.items():
            kinds[f"By {name}"] = [NO_VALUE if c in (None, "") else str(c) for c in cells]
        return kinds

    @cached_property
    def tables(self) -> dict[str, Figures]:
        tables = {"Exact match": self._exact_match({"all rows": range(len(self.test))})}
        for title, kinds in self.kinds.items():
            groups = _rows_with([kind] for kind in kinds)
            tables[title] = self._exact_match({k: groups[k] for k in sorted(groups, key=_order)})
        tables[FAILING], tables[CONFUSIONS] = self._failing_compounds(), self._confusions()
        tables[WELL_FORMED], tables[TOP_FUNCTION] = self._well_formed(), self._top_function()
        tables[PRECISION], tables[RECALL] = self._arguments()
        tables["Confidence"] = self._by_confidence()
        return {title: figures for title, figures in tables.items() if figures}

    @cached_property
    def comparisons(self) -> list[Paired]:
        def only(one: System, other: System) -> list[int]:
            return np.flatnonzero(one.right & ~other.right).tolist()

        return [
            Paired(a.name, b.name, only(a, b), only(b, a), len(a.right))
            for a, b in combinations(self.systems, 2)
        ]

    @cached_property
    def calibrations(self) -> dict[str, dict[str, Any]]:
        return {system.name: own for system in self.systems if (own := system.calibration())}

    @cached_property
    def compounds(self) -> list[list[str]]:
        """Those of each test row."""
        return [compounds for compounds, _ in self._parts[len(self.train) :]]

    def to_dict(self) -> dict[str, Any]:
        tables = {
            title: {
                label: dict(zip(self.names, map(Share.to_dict, shares), strict=True))
                for label, shares in figures.items()
            }
            for title, figures in self.tables.items()
        }
        comparisons = [
            pair._asdict()
            | {"difference": pair.difference, "interval": [*pair.interval], "p_value": pair.p_value}
            for pair in self.comparisons
        ]
        scores = {system.name: self.scores(system) for system in self.systems}
        figures = {"scores": scores, "tables": tables, "comparisons": comparisons}
        return figures | {"confidence": self.calibrations, "unordered": self.unordered}

    @cached_property
    def _in_training(self) -> list[bool]:
        return in_training(self.test, self.train)

    @cached_property
    def _parts(self) -> list[tuple[list[str], int | None]]:
        """The compounds and the depth of each training row, and then of each test row."""
        finder = find_compounds(rows := in_tokens([*self.train, *self.test]), self.unordered)
        depth = finder.depth or (lambda _: None)
        return [(finder.of(row), depth(row)) for row in rows]

    @cached_property
    def _known_compounds(self) -> set[str]:
        return {name for compounds, _ in self._parts[: len(self.train)] for name in compounds}

    @cached_property
    def _trees(self) -> list[list[tuple[Node | None, Node]]]:
        """For each system and target that is a program: the output's tree, and the target's.

        An output has none unless it is in its target's notation.
        """
        as_calls = call_reader(parse(row.target_text).tree for row in chain(self.train, self.test))

        def tree(text: str, notation: str) -> Node | None:
            return as_calls(found.tree) if (found := parse(text)).notation == notation else None

        targets = [parse(row.target_text) for row in self.test]
        return [
            [
                (tree(output.text, notation), as_calls(target))
                for output, (notation, target) in zip(system.outputs, targets, strict=True)
                if notation != programs.TOKENS
            ]
            for system in self.systems
        ]

    def _exact_match(self, groups: Mapping[str, Sequence[int]]) -> Figures:
        return {
            label: [Share.of(system.right[list(rows)]) for system in self.systems]
            for label, rows in groups.items()
        }

    def _failing_compounds(self) -> Figures:
        """Those whose rows are most surely failed: by the tops of the systems' intervals."""
        figures = self._exact_match(_rows_with(self.compounds))
        tops = {
            name: sum(share.interval[1] for share in shares)
            for name, shares in figures.items()
            if any(share.hits < share.rows for share in shares)
        }
        worst = sorted(tops, key=tops.__getitem__)[:WORST_SHOWN]
        is_new = {name: self.train and name not in self._known_compounds for name in worst}
        return {f"{name} (unseen)" if is_new[name] else name: figures[name] for name in worst}

    def _confusions(self) -> Figures:
        counts, test = [Counter[str]() for _ in self.systems], self.test
        for system, own in zip(self.systems, counts, strict=True):
            for row in with_progress(np.flatnonzero(~system.right).tolist(), "Comparing"):
                if text := system.outputs[row].text:
                    own.update(confusions(text, test[row].target_text, self.unordered))
        commonest = sum(counts, Counter()).most_common(WORST_SHOWN)
        return {label: [Share(own[label], len(test)) for own in counts] for label, _ in commonest}

    def _well_formed(self) -> Figures:
        def share(check: Callable[[Prediction, Example], bool]) -> list[Share]:
            return [
                Share.of(list(map(check, system.outputs, self.test))) for system in self.systems
            ]

        def is_familiar(output: Prediction, row: Example) -> bool:
            new = set(re.findall(r"\w+", output.text)) - known
            return bool(output.text) and all(word in row.source_text for word in new)

        figures = {"not empty, nor cut": share(lambda out, _: bool(out.text) and not out.truncated)}
        if self._trees[0]:
            parsed = ([found is not None for found, _ in pairs] for pairs in self._trees)
            figures["parses in the target's notation"] = list(map(Share.of, parsed))
        if self.train:
            targets = " ".join(row.target_text for row in chain(self.train, self.test))
            known = set(re.findall(r"\w+", targets))
            figures["only tokens of targets or the source"] = share(is_familiar)
        return figures

    def _top_function(self) -> Figures:
        def functions(tree: Node | None) -> list[str]:
            names = list(map(_function, _calls(tree))) if tree else []
            return sorted(names) if self.unordered else names

        shares = [
            Share.of([functions(found) == gold for found, t in pairs if any(gold := functions(t))])
            for pairs in self._trees
        ]
        return {"all rows": shares} if shares[0].rows else {}

    def _arguments(self) -> tuple[Figures, Figures]:
        """An argument is a hit where the target has one with the same name and value."""

        def arguments(tree: Node | None) -> Counter[tuple[str, Any]]:
            calls = _calls(tree) if tree else ()
            return Counter(chain.from_iterable(map(_arguments_of, calls)))

        hits, written, wanted = ([Counter[str]() for _ in self.systems] for _ in range(3))
        for system, pairs in enumerate(self._trees):
            for ours, theirs in (map(arguments, pair) for pair in pairs):
                for counts, own in ((hits, ours & theirs), (written, ours), (wanted, theirs)):
                    counts[system].update(name for name, _ in own.elements())

        def table(totals: list[Counter[str]]) -> Figures:
            pairs = list(zip(hits, totals, strict=True))
            names = [name for name, _ in sum(totals, Counter()).most_common()]
            every = {"all arguments": [Share(own.total(), of.total()) for own, of in pairs]}
            by_name = {name: [Share(own[name], of[name]) for own, of in pairs] for name in names}
            return every | by_name if names else {}

        return table(written), table(wanted)

    def _by_confidence(self) -> Figures:
        figures: defaultdict[int, list[Share]] = defaultdict(
            lambda: [Share(0, 0)] * len(self.names)
        )
        for name, calibration in self.calibrations.items():
            for own in calibration["bins"]:
                figures[own["bin"]][self.names.index(name)] = Share(own["hits"], own["rows"])
        edges = [f"{place / CONFIDENCE_BINS:g}" for place in range(CONFIDENCE_BINS + 1)]
        return {
            f"{edges[place]} to {edges[place + 1]}": figures[place] for place in sorted(figures)
        }


def _words(row: Example) -> list[str]:
    return re.findall(r"\w+", request_key(row.source_text))


def _target_length(row: Example) -> int:
    is_program = parse(row.target_text).notation != programs.TOKENS
    return len(TOKEN.findall(row.target_text) if is_program else row.target)


def _seen(answers: Iterable[bool]) -> list[str]:
    return ["all seen" if answer else "some unseen" for answer in answers]


def _rows_with(labels: Iterable[Iterable[str]]) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row, own in enumerate(labels):
        for label in dict.fromkeys(own):
            rows[label].append(row)
    return rows


def _order(label: str) -> tuple[float, str]:
    first = label.partition(" ")[0]
    return float(first) if first.isdecimal() else np.inf, label


def _ranges(measures: Sequence[int | None], trained: int | None) -> list[str]:
    """Ranges with about as many rows each. None reaches across the largest value of training."""
    values = [value for value in measures if value is not None] or [0]
    present = np.unique(values)
    tops = np.quantile(values, np.arange(1, RANGES + 1) / RANGES, method="lower")
    tops = np.union1d(
        present if len(present) <= RANGES else tops, [] if trained is None else trained
    )
    labels = {}
    for own in np.split(present, np.searchsorted(present, tops, side="right")):
        for value in own:
            label = f"{own[0]} to {own[-1]}" if len(own) > 1 else str(value)
            labels[value] = f"{label} (beyond training)" if trained and value > trained else label
    return [labels.get(value, NO_VALUE) for value in measures]


def _calls(tree: Node) -> Sequence[Node]:
    """A program's outermost calls: itself, or the items of a series or a plain list."""
    is_several = tree.kind in (*programs.SERIES, programs.LIST) and not tree.label
    return tree.children if is_several else [tree]


def _function(call: Node) -> str:
    is_keyed = call.kind == programs.OBJECT and len(call.children) == 1  # {"dial": {"who": "Bo"}}
    return call.children[0].label if is_keyed else call.label


def _arguments_of(node: Node, name: str = "") -> Iterator[tuple]:
    """Each value below a node, under the name nearest to it: a key's, or else a function's."""
    for child in node.children:
        own = node.label or name
        if child.kind in programs.LEAVES:
            yield own or NO_VALUE, child.key()
        else:
            if child.kind == programs.CALL and (node.kind in programs.NAMED or not child.children):
                yield own or NO_VALUE, child.label  # a call that is itself a value
            yield from _arguments_of(child, own)
