"""Planning, and showing, tree models."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from transformers import PreTrainedConfig

from ...induction import induce_templates
from ...inspection.html import tree_html
from ...inspection.tree_views import TreeView
from ...models.configuration_tree import TreeConfig
from ...models.prediction import Prediction
from ...tasks.goal_task import GoalTask
from ...tasks.selection import Source, prepare
from ...tasks.task import Task
from ..family import Page, Request, Unsuited
from ..seq2seq.family import Seq2SeqFamily
from ..sequence.family import FOUND
from ..settings import MODEL_FIELDS, TREE_FIELDS, Settings
from ..t5 import OF_OUR_LOSS, OF_STREAMS
from .plan import TreePlan

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class TreeFamily(Seq2SeqFamily):
    formats = (*Seq2SeqFamily.formats, "tree")

    @classmethod
    def trains(cls, task: Task | GoalTask, settings: Settings) -> bool:
        return settings.architecture == "tree"

    @classmethod
    def holds(cls, config: PreTrainedConfig) -> bool:
        return isinstance(config, TreeConfig)

    @classmethod
    def unread(cls, settings: Settings) -> dict[str, str]:
        names = {*MODEL_FIELDS, *FOUND, *OF_STREAMS, *OF_OUR_LOSS, "steps_per_example"}
        names |= {"aux"} if settings.aux != "trees" else set()
        return dict.fromkeys(names - {*TREE_FIELDS, "pretrained_encoder"}, "in a tree model")

    @classmethod
    def plan(cls, source: Source, settings: Settings) -> TreePlan | Unsuited:
        args = replace(settings.data, aux="none", labeller=None)
        data = prepare(source, args, settings["seed"], set_is_optional=True)
        if (templates := induce_templates(data.splits["train"])) is None:
            return Unsuited("No small set of templates explains the training pairs.", "pointer")
        return TreePlan.of(source.task, data, templates, settings)

    def render(self, found: Prediction, format: str) -> str:
        if format != "tree":
            return super().render(found, format)
        return f"{found.source}\n{found.error or self.view(found)}\n"

    def view(self, found: Prediction) -> TreeView:
        words = self.predictor.processor.read(found.source)
        ((best,),) = self.model.parse([words], limit=1)
        tree = best.tree if found.tokens else None  # a doubtful answer may have been withheld
        return TreeView(found, words, tree, list(map(self.model.counts.own_token, words)))

    @property
    def figures(self) -> dict[str, Callable[[Request], "Figure"]]:
        from ...inspection.plots import tree_figure

        def tree(request: Request) -> "Figure":
            return tree_figure(self.view(self.predictor.one(request.commands[0])))

        return super().figures | {"tree": tree}

    def page(self) -> Page:
        def show(command: str, scene: int) -> str:
            view = self.view(self.predictor.one(self.predictor.processor.tidied(command)))
            return tree_html(view, [w for w in view.words if not self.model.counts.is_known(w)])

        return (
            super()
            .page()
            ._replace(
                title="From a command to its tree",
                does="finds a tree over a command's words and writes an output from it",
                words=sorted(self.model.config.readings),
                show=show,
            )
        )
