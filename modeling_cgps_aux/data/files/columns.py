"""Which columns of a table hold the commands, the targets, the cases and the streams."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...models.errors import InputError
from ..examples import AUX_PREFIX
from .table import Table, column_key

logger = logging.getLogger(__name__)

USUAL_NAMES = {
    "source": ("source", "sources", "command", "commands", "input", "inputs", "src", "in"),
    "target": ("target", "targets", "action", "actions", "output", "outputs", "tgt", "out"),
}
# Where no column has a usual name: the last part of the names that chats and prompts have.
CHAT_NAMES = {
    "source": ("user", "human", "prompt"),
    "target": ("assistant", "gpt", "model", "completion", "response"),
}
STREAM = re.compile(r"aux[_ -](.+)")
POSITIONS = {"source": "1", "target": "2"}


@dataclass(frozen=True)
class Columns:
    """The user's choice for each: a name, a position from 1, or None for a usual name."""

    source: str | None = None
    target: str | None = None
    case: str | None = None

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether a row names a column. Two positions say that short words such as "in" do not."""
        keys = {column_key(cell) for cell in cells} - {""}
        chosen = {column_key(name) for name in (self.source, self.target) if name}
        named = {name for name in chosen if not name.isdecimal()}
        usual = {name for names in USUAL_NAMES.values() for name in names}
        if self.source and self.target and not named:
            usual -= {"in", "out"}
        return bool(keys & (named | usual))

    def find(self, side: str, table: Table) -> str:
        names, chosen = table.names, getattr(self, side)
        if chosen is None:
            wanted = USUAL_NAMES[side] if table.has_header else (POSITIONS[side],)
            found = [name for name in names if name in wanted]
            found = found or _speakers(names, side)
        elif column_key(chosen) in names:
            found = [column_key(chosen)]
        else:
            found = [name for number, name in enumerate(names, 1) if str(number) == chosen]
        if len(found) == 1:
            return found[0]
        if not table.has_header and chosen is None:
            raise InputError(
                f"{table.origin}, {table.rows[0].place}: expected a command and its target, with a "
                "tab, comma or semicolon between them, or 'IN: ... OUT: ...'. If the targets are "
                "in a file of their own, name both, as in train.en,train.fr."
            )
        problem = f"no column {chosen!r}" if chosen else f"no column that is plainly the {side}"
        raise InputError(
            f"{table.origin} has {problem}; its columns are {', '.join(map(repr, names[:30]))}. "
            f"Name one with --{side}_column."
        )

    def assign(self, table: Table) -> dict[str, str]:
        """The table's column for each key of `Example.from_row`, streams in the file's order."""
        source, target = self.find("source", table), self.find("target", table)
        if source == target:
            raise InputError(f"{table.origin}: the column {source!r} is both source and target.")
        others = [name for name in table.names if name not in (source, target)]
        assigned = {"source": source, "target": target}
        if self.case or "case" in others:
            assigned["case"] = self.find("case", table) if self.case else "case"
        for stream in filter(None, map(STREAM.fullmatch, others)):
            assigned[AUX_PREFIX + stream[1].replace(" ", "_")] = stream[0]
        note_unused(table, [*assigned.values()])
        return assigned


def _speakers(names: Sequence[str], side: str) -> list[str]:
    """The turns of a chat come first. Outside one, a `model` is more likely the name of one."""
    found = [name for name in names if name.split(".")[-1] in CHAT_NAMES[side] and name != "model"]
    return [name for name in found if "." in name] or found


def note_unused(table: Table, used: Sequence[str]) -> None:
    if unused := [name for name in table.names if name and name not in used]:
        logger.info(
            "%s: no model reads the columns %s.", table.origin, ", ".join(map(repr, unused))
        )
