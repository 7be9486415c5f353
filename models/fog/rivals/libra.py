"""Libra R-CNN (Pang et al., 2019): Faster R-CNN with balanced sampling, a balanced pyramid and a balanced L1 loss."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from faintsight.core.batches import BoxTargets
from faintsight.models.fog.rivals.assignment import Match, overlaps_with
from faintsight.models.fog.rivals.two_stage import POSITIVE_IOU, BoxRegressionRCNN
from faintsight.models.layers import resize_like

ALPHA, GAMMA = 0.5, 1.5
IOU_BINS = 3
MIDDLE_LEVEL = 2  # stride 16


def balanced_l1_loss(differences: Tensor) -> Tensor:
    """Elementwise. Its slope is ALPHA ln(b |x| + 1) up to |x| = 1, where b makes it GAMMA, and GAMMA beyond."""
    size, b = differences.abs(), math.expm1(GAMMA / ALPHA)
    inlier = size.clamp(max=1)
    return ALPHA * ((inlier + 1 / b) * (b * inlier).log1p() - inlier) + GAMMA * (size - inlier)


def _rescaled(maps: Tensor, like: Tensor) -> Tensor:
    """Max-pooled or repeated to the size of another level."""
    factor = maps.shape[2] // like.shape[2]
    return F.max_pool2d(maps, factor) if factor > 1 else resize_like(maps, like, "nearest")


class BalancedPyramid(nn.Module):
    """Averages all levels at the middle one's size, refines that by a non-local block, and adds it to each level."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed, self.project = nn.Conv2d(width, 3 * width, 1), nn.Conv2d(width, width, 1)
        for parameter in self.project.parameters():
            nn.init.zeros_(parameter)

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        mean = torch.stack([_rescaled(level, levels[MIDDLE_LEVEL]) for level in levels]).mean(0)
        queries, keys, values = (
            part.flatten(2).transpose(1, 2)[:, None].contiguous() for part in self.embed(mean).chunk(3, dim=1)
        )
        mixed = F.scaled_dot_product_attention(queries, keys, values)[:, 0].transpose(1, 2).reshape(mean.shape)
        refined = mean + self.project(mixed)
        return [level + _rescaled(refined, level) for level in levels]


class LibraRCNN(BoxRegressionRCNN):
    def add_heads(self, width: int) -> None:
        super().add_heads(width)
        self.balance = BalancedPyramid(width)

    def levels(self, features: list[Tensor]) -> list[Tensor]:
        return self.balance.forward(super().levels(features))

    def sampling_groups(self, boxes: Tensor, match: Match, targets: BoxTargets) -> Tensor:
        """Positives are grouped by their object, and negatives by their IoU, so that hard ones are not outnumbered."""
        bins = (overlaps_with(targets, boxes).amax(1) * IOU_BINS / POSITIVE_IOU).long()
        return torch.where(match.positive, IOU_BINS + match.owners, torch.where(match.negative, bins, -1))

    def box_errors(self, differences: Tensor) -> Tensor:
        return balanced_l1_loss(differences)
