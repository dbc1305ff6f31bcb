"""A prediction's tree, ready to be printed or drawn."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..models.prediction import Prediction
from ..models.tree_templates import HOLE_NAMES, Node


@dataclass
class TreeView:
    prediction: Prediction
    words: list[str]
    tree: Node | None
    own_tokens: list[str]  # of each word

    def template(self, node: Node) -> str:
        """What a word writes, with a letter for each of its holes."""
        core = node.core.spelled(self.own_tokens[node.word])
        return node.wrapper.spelled(core, first_hole=len(node.core.sides))

    @property
    def skipped(self) -> list[str]:
        used = {node.word for node in self.tree.walk()} if self.tree else set()
        return [word for position, word in enumerate(self.words) if position not in used]

    def outline(self) -> str:
        """A line for each word of the tree, beneath the word whose hole it fills."""
        if self.tree is None:
            return "There is no tree."
        skipped = [f"Writing nothing: {' '.join(self.skipped)}"] * bool(self.skipped)
        return "\n".join([*self._lines(self.tree, "", ""), *skipped])

    def __str__(self) -> str:
        return f"{self.outline()}\n{self.prediction.text}".rstrip()

    def _lines(self, node: Node, hole: str, indent: str) -> Iterator[str]:
        yield f"{indent}{hole}[{self.words[node.word]}] -> {self.template(node)}"
        for name, child in zip(HOLE_NAMES, node.children, strict=False):
            yield from self._lines(child, f"{name}: ", indent + "  ")
