"""From commands to their best trees, each with how far it can be trusted."""

import math
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .tree_counts import Counts, shape_of
from .tree_network import Read, TreeNetwork
from .tree_search import Found, Place, Scores, best_in_any_order, best_in_order
from .tree_templates import OWN, DanglingReference, Node, Written, crossings, write

# The bounds of the search.
READINGS = 6  # of each word
BEAM = 64
MAX_WORDS = 200  # that may write something
CELLS = 4_000_000  # link scores that are held at once

DOUBT = 0.02  # the network is never surer than this: the counts keep so much of a say
MAX_GAIN = 15.0  # so skipping a word costs more than one unheard-of link, and less than two
LEAST_GAIN = -7.0  # a word with no better reading is left out of the search
ODD_LINK = -7.0
ODD_SKIP = 0.01
LINK_DOUBT = 0.05
ROLE_WEIGHT, ROLE_DOUBT = 0.6, 0.05
STEERING = 3.0  # how far the tally draws the search to readings whose tokens it calls for
USUAL_WORDS = 8
USUAL_DISTANCE = 10.0  # from the tally; a tree that is so far has a third of the confidence
NEGLIGIBLE = 6.0  # a tree that scores so much less than the best is not written out
NO_TREE = "No tree fits this command."


@dataclass
class Parse:
    tree: Node | None = None
    written: list[Written] = field(default_factory=list)
    score: float = -math.inf
    confidence: float = 0.0
    warnings: list[str] = field(default_factory=list)


class Readings(NamedTuple):
    """The K best of each word, (B, N, K) or for one command (N, K)."""

    cores: np.ndarray
    wrappers: np.ndarray
    gains: np.ndarray  # in the search, over writing nothing
    log_odds: np.ndarray  # by the network, over writing nothing


class Parser:
    def __init__(self, network: TreeNetwork, limit: int, beams: int = 1) -> None:
        """`limit` bounds an output's tokens, and `beams` is how many trees are wanted."""
        self.network, self.counts, self.config = network, network.counts, network.config
        self.limit, self.beams = limit, beams
        self.weight = 1.0 if self.config.network_weight is None else self.config.network_weight

    def parse(self, commands: Sequence[Sequence[str]]) -> list[list[Parse]]:
        """For each command, its best trees with different outputs, or one `Parse` with none."""
        read = self.network(commands)
        readings, silences = self._readings(read)
        may_write = (readings.gains[..., 0] > LEAST_GAIN) & read.mask.cpu().numpy()
        sizes = may_write.sum(1)
        parses: dict[int, list[Parse]] = {}
        for size in set(sizes.tolist()) & set(range(1, MAX_WORDS + 1)):
            cells = (size * READINGS) ** 2 * self.counts.slots.shape[-1]
            same = np.flatnonzero(sizes == size)
            for rows in np.array_split(same, min(len(same) * cells // CELLS + 1, len(same))):
                words = may_write[rows].nonzero()[1].reshape(-1, size)
                kept = Readings(*(array[rows[:, None], words] for array in readings))
                scores = self._scores(Read(*(tensor[rows] for tensor in read)), kept, words)
                exact = best_in_order(scores) if self.config.in_order else [None] * len(rows)
                for index, row in enumerate(rows.tolist()):
                    own = Readings(*(array[index] for array in kept))
                    judge = Judge(
                        self,
                        commands[row],
                        words[index].tolist(),
                        own,
                        silences[row],
                        read.tally[row],
                    )
                    found = judge.parses([tree] if (tree := exact[index]) else [])
                    if len(found) < self.beams:
                        found += judge.parses(
                            best_in_any_order(scores, index, max(BEAM, self.beams))
                        )
                    parses[row] = judge.best(found)
        too_long = f"The search takes at most {MAX_WORDS} words that write something."
        return [
            parses.get(row)
            or [
                Parse(
                    warnings=[
                        too_long if size > MAX_WORDS else NO_TREE,
                        *unseen_words(self.counts, command),
                    ]
                )
            ]
            for row, (command, size) in enumerate(zip(commands, sizes, strict=True))
        ]

    def _readings(self, read: Read) -> tuple[Readings, np.ndarray]:
        """Also each command's log-probability of writing nothing at all."""

        def score(log_probs: Tensor, chances: Tensor) -> Tensor:
            doubted = ((1 - DOUBT) * log_probs.exp() + DOUBT * chances).log()
            return self.weight * doubted + (1 - self.weight) * chances.log()

        network, count = self.network, len(self.counts.wrappers)
        of_cores = score(core_log_probs := network.core_log_probs(read), read.cores)
        wrapper_appeal: Tensor | float = 0.0
        if network.tally:
            core_appeal = network.tally.appeal(read.tally, self.counts.cores)
            of_cores[..., :-1] += STEERING * core_appeal[:, None]
            wrapper_appeal = network.tally.appeal(read.tally, self.counts.wrappers)[:, None, None]
        best, cores = of_cores[..., :-1].topk(min(READINGS, len(self.counts.cores)))
        wrapper_log_probs = network.wrapper_log_probs(read, cores)  # (B, N, K, W)
        of_wrappers = score(wrapper_log_probs, network.wrapper_chances(read, cores))
        both = best[..., None] + of_wrappers + STEERING * wrapper_appeal
        best, index = both.flatten(2).topk(min(READINGS, cores.shape[-1] * count))
        cores, skips = cores.gather(-1, index // count), core_log_probs[..., -1:]
        log_probs = core_log_probs.gather(-1, cores) + wrapper_log_probs.flatten(2).gather(
            -1, index
        )
        gains = best - self.config.skip_cost * of_cores[..., -1:].clamp(min=-MAX_GAIN)
        arrays = (
            cores,
            index % count,
            gains,
            log_probs - skips,
            (skips[..., 0] * read.mask).sum(1),
        )
        *readings, silences = (tensor.cpu().numpy() for tensor in arrays)
        return Readings(*readings), silences

    def _scores(self, read: Read, readings: Readings, words: np.ndarray) -> Scores:
        """`words` (B, N) are the positions of those that the readings are of."""
        counts, config, (cores, wrappers, gains, _) = self.counts, self.config, readings
        holes, rows = (
            counts.hole_ids[cores, wrappers],
            counts.link_rows[cores, wrappers],
        )  # (B, N, K, S)

        def queries(values: np.ndarray, root: int) -> Tensor:
            flat = np.broadcast_to(values, holes.shape).reshape(len(holes), -1)
            return torch.tensor(
                np.pad(flat, ((0, 0), (0, 1)), constant_values=root), device=read.mask.device
            )

        log_probs = self.network.filler_log_probs(
            read,
            queries(words[..., None, None], 0),
            queries(cores[..., None], 0),
            queries(holes, counts.hole_count),
        )
        chances = np.take_along_axis(log_probs.exp().cpu().numpy(), words[:, None], axis=2)
        fillers = np.log(chances + LINK_DOUBT / words.shape[1]) * self.weight * config.link_weight
        # How much likelier than usual each hole is for each word, by that word's surroundings.
        lifts = self.network.hole_log_probs(read).exp() / self.network.usual_holes
        lifts = lifts.mT.take_along_dim(queries(holes, counts.hole_count)[..., None], dim=1)
        roles = np.take_along_axis(lifts.cpu().numpy(), words[:, None], axis=2)
        fillers += np.log(roles + ROLE_DOUBT) * self.weight * ROLE_WEIGHT

        def fit(rows: np.ndarray, child: tuple) -> np.ndarray:
            both = counts.fit[rows, cores[child]] + counts.wrapper_fit[rows, wrappers[child]]
            return config.link_prior * both

        links = fit(rows[..., None, None], (slice(None), None, None, None))
        links += fillers[:, :-1].reshape(*holes.shape, -1, 1)
        roots = fit(np.array(-1), ()) + fillers[:, -1, :, None]
        return Scores(gains, counts.slots[cores, wrappers] >= 0, links, roots)


@dataclass
class Judge:
    """Writes out the trees that were found for one command, and weighs them."""

    parser: Parser
    command: Sequence[str]
    words: list[int]
    readings: Readings
    silence: float
    tally: Tensor

    def parses(self, trees: Sequence[Found]) -> list[Parse]:
        """Those that can be written, the best first."""
        counts, config, parses = self.parser.counts, self.parser.config, list[Parse]()
        for found in trees:
            if (
                config.in_order
                and len(parses) >= self.parser.beams
                and found.score < trees[0].score - NEGLIGIBLE
            ):
                break
            parse = Parse(score=found.score, confidence=self.silence)  # a log, for now
            parse.tree = tree = self._node(found, found.root, -1, -1, parse)
            if len(trees) > 1:
                parse.score -= crossings(tree) * (
                    MAX_GAIN if config.in_order else config.crossing_cost
                )
            try:
                parse.written = write(
                    tree,
                    lambda i: counts.own_token(self.command[i]),
                    self.parser.limit,
                    config.frame,
                )
            except DanglingReference:
                continue
            parses.append(parse)
        if parses and (tally := self.parser.network.tally):
            outputs = [[written.token for written in parse.written] for parse in parses]
            for parse, distance in zip(parses, tally.distances(self.tally, outputs), strict=True):
                distance *= USUAL_WORDS / len(self.command)  # each word adds its own error
                parse.score -= config.tally_weight * distance
                parse.confidence -= 2 * distance / USUAL_DISTANCE
        return sorted(parses, key=lambda parse: -parse.score)

    def best(self, parses: Sequence[Parse]) -> list[Parse]:
        """One for each output. Its confidence is the network's in its readings, times its share."""
        outputs: dict[tuple[str, ...], list[Parse]] = defaultdict(list)
        for parse in parses:
            outputs[tuple(written.token for written in parse.written)].append(parse)
        top = max((parse.score for parse in parses), default=0)
        weights = {key: sum(math.exp(p.score - top) for p in same) for key, same in outputs.items()}
        ranked = (
            list(outputs)
            if self.parser.config.in_order
            else sorted(outputs, key=lambda key: -weights[key])
        )
        best = [outputs[key][0] for key in ranked[: self.parser.beams]]
        for parse, key in zip(best, ranked, strict=False):
            assert parse.tree is not None
            likelihood = min(sum(math.exp(min(p.confidence, 0)) for p in outputs[key]), 1)
            parse.confidence = math.sqrt(likelihood) * weights[key] / sum(weights.values())
            parse.warnings += odd_words(self.parser.counts, self.command, parse.tree)
            parse.confidence *= 0.5 ** len(parse.warnings)
        return best

    def _node(self, found: Found, place: Place, hole_id: int, link_row: int, parse: Parse) -> Node:
        counts, word = self.parser.counts, self.words[place[0]]
        core, wrapper = int(self.readings.cores[place]), int(self.readings.wrappers[place])
        parse.confidence += float(self.readings.log_odds[place])
        was_copied = (hole_id, shape_of(self.command[word])) in counts.copies
        if counts.fit[link_row, core] < ODD_LINK or (counts.cores[core].is_copy and not was_copied):
            parse.warnings.append(
                f"No training pair has a word like {self.command[word]!r} in such a place."
            )
        slots = sorted(
            (hole, slot)
            for slot, hole in enumerate(counts.slots[core, wrapper].tolist())
            if hole >= 0
        )
        ids, rows = counts.hole_ids[core, wrapper], counts.link_rows[core, wrapper]
        children = (
            self._node(found, found.children[place, slot], ids[slot], rows[slot], parse)
            for _, slot in slots
        )
        return Node(word, counts.cores[core], counts.wrappers[wrapper], tuple(children))


def unseen_words(counts: Counts, command: Sequence[str], copied: Container[int] = ()) -> list[str]:
    words = [repr(w) for i, w in enumerate(command) if not (counts.is_known(w) or i in copied)]
    return [f"The model never saw {', '.join(dict.fromkeys(words))}."] if words else []


def odd_words(counts: Counts, command: Sequence[str], tree: Node) -> list[str]:
    """Unseen words but for names and numbers, and words left out that training never left out."""
    nodes = {node.word: node for node in tree.walk()}
    names = {
        i
        for i, n in nodes.items()
        if OWN in n.core.items and shape_of(command[i]) in counts.copied_shapes
    }
    needed = [
        repr(w)
        for i, w in enumerate(command)
        if i not in nodes and counts.is_known(w) and counts.word(w).cores[-1] < ODD_SKIP
    ]
    return unseen_words(counts, command, names) + [
        f"The output leaves out {', '.join(needed)}."
    ] * bool(needed)
