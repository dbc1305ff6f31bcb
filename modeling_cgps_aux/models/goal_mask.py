"""Where to look in the last frame of a demonstration, for training with no goal labelled."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .configuration_goal import GoalConfig
from .goal_scorers import Attributes
from .grid_cells import DIRECTIONS


def faced_mask(cells: Tensor, poses: Tensor) -> Tensor:
    """All weight on the cell that the player faces. Poses (B, 3) are x, y and heading."""
    width, height = cells.shape[1:3]
    x, y = (poses[:, :2] + poses.new_tensor(DIRECTIONS)[poses[:, 2]]).T
    faced = x.clamp(0, width - 1) * height + y.clamp(0, height - 1)
    return F.one_hot(faced, width * height).float()


class LearnedMask(nn.Module):
    """Sees a frame and the player's heading, and never the mission."""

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


def likeness(attributes: Attributes, cells: Tensor, masks: Tensor) -> Tensor:
    """How alike what the masks see in two frames is, from 0 to 1. It trains the masks alone.

    `cells` is (2, B, W, H, F), and `masks` (2, B, W * H).
    """
    rows = (cells.flatten(2, 3) + attributes.offsets).mT  # (2, B, F, W * H)
    shares = masks.new_zeros(*rows.shape[:3], attributes.num_embeddings)
    shares = shares.scatter_add(-1, rows, masks[:, :, None].expand_as(rows))
    first, second = shares @ attributes.weight.detach()  # each (B, F, D)
    return F.cosine_similarity(first, second, dim=-1).relu().prod(-1)
