"""How far each held-out part is from the training part."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from statistics import fmean
from typing import Any

from ..data.examples import Example
from .compounds import Compounds, find_compounds
from .divergence import ATOM_ALPHA, COMPOUND_ALPHA, divergence
from .groups import source_key


def summarize(
    splits: Mapping[str, Sequence[Example]], compounds: Compounds | None = None
) -> dict[str, Any]:
    """The sizes and lengths of all parts, and for the held-out ones what is new in them."""
    compounds = compounds or find_compounds(list(chain(*splits.values())))
    train = splits["train"]
    known_atoms, known_compounds = _count(train, compounds.atoms), _count(train, compounds.of)
    words, sources = set(chain(*(row.source for row in train))), set(map(source_key, train))
    parts: dict[str, dict[str, Any]] = {}
    for name, rows in splits.items():
        parts[name] = {"rows": len(rows)} | {
            f"{side}_length": _spread([len(getattr(row, side)) for row in rows])
            for side in ("source", "target")
        }
        if name != "train":
            own_atoms, own = _count(rows, compounds.atoms), list(map(compounds.of, rows))
            parts[name] |= {
                "atom_divergence": divergence(known_atoms, own_atoms, ATOM_ALPHA),
                "compound_divergence": divergence(
                    known_compounds, Counter(chain.from_iterable(own)), COMPOUND_ALPHA
                ),
                "rows_with_unseen_compound": sum(
                    any(compound not in known_compounds for compound in row) for row in own
                ),
                "rows_with_source_in_training": sum(source_key(row) in sources for row in rows),
                "unseen_words": sorted({word for row in rows for word in row.source} - words),
                "unseen_atoms": sorted(own_atoms.keys() - known_atoms.keys()),
            }
    return {"compounds": compounds.kind, "parts": parts}


def _count(rows: Sequence[Example], items: Callable[[Example], list[str]]) -> Counter[str]:
    return Counter(chain.from_iterable(map(items, rows)))


def _spread(lengths: list[int]) -> dict[str, float]:
    return {"min": min(lengths), "mean": round(fmean(lengths), 2), "max": max(lengths)}
