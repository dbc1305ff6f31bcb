"""The goal model: which cells of a grid a mission names."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedModel, initialization

from .configuration_goal import GoalConfig
from .goal_scorers import SCORER_CLASSES, Attributes, CosineScorer, score_cells
from .shared import DIRECTIONS, TermsOutput, initialize_as_torch, read_cells
from .validation import InputError

if TYPE_CHECKING:
    # Never run, as pipelines are slow to import; the line makes Transformers save that file too.
    from .pipeline_goal import GoalPipeline  # noqa: F401

MASK_FLOOR = 1e-6  # keeps the logarithm of a mask finite


def faced_mask(cells: Tensor, poses: Tensor) -> Tensor:
    """All weight on the cell that the player faces. Poses (B, 3) are x, y and heading."""
    width, height = cells.shape[1:3]
    x, y = (poses[:, :2] + poses.new_tensor(DIRECTIONS)[poses[:, 2]]).T
    faced = x.clamp(0, width - 1) * height + y.clamp(0, height - 1)
    return F.one_hot(faced, width * height).float()


class LearnedMask(nn.Module):
    """Sees a grid and the player's heading, and never the mission."""

    def __init__(self, config: GoalConfig) -> None:
        super().__init__()
        sizes = [*config.factor_sizes, len(DIRECTIONS)]
        width = len(sizes) * config.mask_width
        self.embeddings = Attributes(sizes, config.mask_width)
        self.neighbours = nn.Conv2d(width, width, 3, padding=1)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, 2 * width),
                nn.ReLU(),
                nn.Linear(2 * width, width),
            )
            for _ in range(2)
        )
        self.output = nn.Linear(width, 1)

    def forward(self, cells: Tensor, poses: Tensor) -> Tensor:
        """Attribute ids (B, W, H, F) -> a distribution over the cells, (B, W * H)."""
        headings = poses[:, None, None, 2:].expand(*cells.shape[:3], 1)
        hidden = self.embeddings(torch.cat([cells, headings], dim=-1)).flatten(-2)
        hidden = self.neighbours(hidden.permute(0, 3, 1, 2)).relu().permute(0, 2, 3, 1)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.output(hidden).flatten(1).float().softmax(-1)


def masked_similarity(attributes: Attributes, cells: Tensor, masks: Tensor) -> Tensor:
    """How alike what the masks see in two grids is, from 0 to 1. It trains the masks alone.

    `cells` is (2, B, W, H, F), and `masks` (2, B, W * H).
    """
    rows = (cells.flatten(2, 3) + attributes.offsets).mT  # (2, B, F, W * H)
    shares = masks.new_zeros(*rows.shape[:3], attributes.num_embeddings)
    shares = shares.scatter_add(-1, rows, masks[:, :, None].expand_as(rows))
    first, second = shares @ attributes.weight.detach()  # each (B, F, D)
    return F.cosine_similarity(first, second, dim=-1).relu().prod(-1)


class GoalModel(PreTrainedModel):
    """Sparse factored attention (Spilsbury & Ilin 2022), and the models that it is compared to."""

    config_class = GoalConfig
    base_model_prefix = "goal"
    _auto_class = "AutoModel"  # so that save_pretrained copies this code beside the weights

    def __init__(self, config: GoalConfig) -> None:
        super().__init__(config)
        sizes = config.vocab_size, config.factor_sizes, config.hidden_size
        self.scorer = SCORER_CLASSES[config.scorer](*sizes)
        self.mask = LearnedMask(config) if config.supervision == "learned_mask" else None
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if module in (self.scorer.words, self.scorer.attributes):
            initialization.orthogonal_(module.weight)
        elif isinstance(module, nn.Embedding):
            initialization.normal_(module.weight)
        elif not initialize_as_torch(module):
            super()._init_weights(module)

    def get_input_embeddings(self) -> nn.Embedding:
        return self.scorer.words

    def forward(
        self,
        input_ids: Tensor,
        grid: Tensor | None = None,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        ending: Tensor | None = None,
        poses: Tensor | None = None,
        return_dict: bool | None = None,
    ) -> TermsOutput | tuple:
        """Score each cell of each grid against its mission.

        The logits are (B, W, H), and their sigmoid is each cell's chance of being a goal.

        Args:
            input_ids, attention_mask: The missions, (B, S).
            grid: Whole numbers (B, W, H, channels), as a tensor or an array.
            labels: Which cells are goals, (B, W, H). With `ending`, whether `grid` too ends a
                demonstration of its mission, (B,).
            ending: The last grid of a demonstration of each mission, in the shape of `grid`.
            poses: With `ending`, the player's x, y and heading in `grid` and in it, (B, 2, 3).
        """
        cells = read_cells(grid, self.config, len(input_ids)).to(input_ids.device)
        words = self._words(input_ids, attention_mask)
        logits = score_cells(self.scorer, words, self.config.pad_token_id, cells)

        terms = None
        if labels is not None:
            if ending is None or poses is None:
                terms = {"goal": _goal_loss(logits.float(), labels)}
            else:
                grids = torch.stack([cells, read_cells(ending, self.config, len(cells))])
                terms = self._demonstration_terms(logits.float(), labels.float(), grids, poses)
            if self.config.sparsity:
                terms["sparsity"] = self.config.sparsity * self.correlations().abs().mean()
        return TermsOutput.of(logits, terms, return_dict)

    def correlations(self) -> Tensor:
        """The cosine of each word with each attribute; under `plain`, with each kind of cell.

        The rows are the ids after the special tokens.
        """
        if not isinstance(self.scorer, CosineScorer):
            raise InputError(f"A {self.config.scorer} scorer has no word-attribute correlations.")
        return self.scorer.correlations()[self.config.eos_token_id + 1 :]

    def _words(self, input_ids: Tensor, attention_mask: Tensor | None) -> Tensor:
        """The missions, with padding in place of all that is not a word."""
        config = self.config
        is_word = (input_ids != config.pad_token_id) & (input_ids != config.eos_token_id)
        if attention_mask is not None:
            is_word &= attention_mask.bool()
        is_unknown = (input_ids == config.unk_token_id) | (input_ids >= config.vocab_size)
        if len(unknown := (is_unknown & is_word).nonzero()):
            row, column = unknown[0].tolist()
            word = int(is_word[row, : column + 1].sum())
            raise InputError(f"Word {word} of mission {row + 1} is unknown to the model.")
        if not is_word.any(1).all():
            raise InputError("A mission is empty.")
        return input_ids.masked_fill(~is_word, config.pad_token_id)

    def _demonstration_terms(
        self, logits: Tensor, is_ending: Tensor, grids: Tensor, poses: Tensor
    ) -> dict[str, Tensor]:
        terms = {}
        if self.mask is None:
            mask = faced_mask(grids[0], poses[:, 0])
        else:
            masks = self.mask(grids.flatten(0, 1), poses.transpose(0, 1).flatten(0, 1))
            masks = masks.unflatten(0, (2, -1))
            alike = masked_similarity(self.scorer.attributes, grids, masks)
            terms["mask"] = F.mse_loss(alike, is_ending)
            mask = masks[0].detach()
        seen = (logits.flatten(1) + (mask + MASK_FLOOR).log()).logsumexp(1)
        return {"goal": F.binary_cross_entropy_with_logits(seen, is_ending), **terms}


def _goal_loss(logits: Tensor, labels: Tensor) -> Tensor:
    if labels.shape != logits.shape:
        raise InputError(f"labels has shape {tuple(labels.shape)}, not {tuple(logits.shape)}.")
    goals = labels.to(logits)
    rarity = (1 - goals).sum() / goals.sum().clamp(min=1)
    return F.binary_cross_entropy_with_logits(logits, goals, pos_weight=rarity)
