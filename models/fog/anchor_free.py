"""An anchor-free head with task-aligned assignment and a generalised IoU loss."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from faintsight.core.batches import BoxTargets
from faintsight.models.fog.encoder import STRIDES
from faintsight.models.fog.geometry import (
    cells,
    centres_and_sizes,
    contains,
    corners,
    flatten,
    generalised_iou,
    in_ignored_region,
    iou,
)
from faintsight.models.layers import PRIOR_LOGIT, ConvNorm

CELLS_PER_OBJECT = 10
SCORE_POWER, IOU_POWER = 0.5, 6.0
BOX_WEIGHT = 2.5


@torch.no_grad()
def assign(
    boxes: Tensor, scores: Tensor, points: Tensor, targets: BoxTargets, finest: int = STRIDES[0]
) -> tuple[Tensor, Tensor]:
    """Give each object the cells that already predict it best.

    Returns:
        For each of (B, A) cells, the index of its object and the score to learn: 0 for background.
    """
    centres, sizes = centres_and_sizes(targets.boxes)
    # Widened so that an object smaller than a cell still has candidates.
    candidates = contains(corners(centres, sizes.clamp(min=1.5 * finest)), points) & targets.real[..., None]
    overlaps = iou(targets.boxes[:, :, None], boxes[:, None])
    own_scores = scores.transpose(1, 2).take_along_dim(targets.labels.clamp(min=0)[..., None], dim=1)
    fitness = own_scores.pow(SCORE_POWER) * overlaps.clamp(min=1e-3).pow(IOU_POWER) * candidates
    best = fitness.topk(min(CELLS_PER_OBJECT, len(points)), dim=2).indices
    chosen = torch.zeros_like(candidates).scatter_(2, best, True) & candidates
    owners = torch.where(chosen, overlaps, -1).argmax(1)
    chosen &= owners[:, None] == torch.arange(chosen.shape[1], device=owners.device)[:, None]
    fitness, overlaps = fitness * chosen, overlaps * chosen
    quality = fitness / fitness.amax(2, keepdim=True).clamp(min=1e-30) * overlaps.amax(2, keepdim=True).clamp(min=0.05)
    return owners, quality.amax(1)


def _boxes_and_logits(levels: list[Tensor], level_strides: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    raw, (points, strides) = flatten(levels), cells(levels, level_strides)
    return corners(points + raw[..., :2] * strides, raw[..., 2:4].clamp(max=6).exp() * 3 * strides), raw[..., 4:]


def cell_boxes(level: Tensor, stride: int) -> Tensor:
    """One (B, 4 + classes, H, W) output of the head in float32, with xyxy boxes as its first four channels."""
    return torch.cat(_boxes_and_logits([level], (stride,)), dim=2).transpose(1, 2).reshape(level.shape)


class AnchorFreeHead(nn.Module):
    """Each cell predicts its offset to a centre, a log size and one logit per class."""

    def __init__(self, width: int, classes: int, strides: tuple[int, ...] = STRIDES) -> None:
        super().__init__()
        self.strides = strides
        self.boxes = nn.ModuleList(nn.Sequential(ConvNorm(width, width, 3), nn.Conv2d(width, 4, 1)) for _ in strides)
        self.classes = nn.ModuleList(
            nn.Sequential(ConvNorm(width, width, 3), nn.Conv2d(width, classes, 1)) for _ in strides
        )
        for towers, bias in ((self.boxes, 0.0), (self.classes, PRIOR_LOGIT)):
            for tower in towers:
                nn.init.normal_(tower.get_parameter("1.weight"), std=0.01)
                nn.init.constant_(tower.get_parameter("1.bias"), bias)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        towers = zip(self.boxes, self.classes, maps, strict=True)
        return [torch.cat([boxes(level), classes(level)], dim=1) for boxes, classes, level in towers]

    def decode(self, levels: list[Tensor]) -> tuple[Tensor, Tensor]:
        boxes, logits = _boxes_and_logits(levels, self.strides)
        return boxes, logits.sigmoid()

    def loss(self, levels: list[Tensor], targets: BoxTargets) -> dict[str, Tensor]:
        (boxes, logits), (points, _) = _boxes_and_logits(levels, self.strides), cells(levels, self.strides)
        owners, quality = assign(boxes, logits.sigmoid(), points, targets, self.strides[0])
        labels = targets.labels.gather(1, owners).clamp(min=0)
        wanted = torch.zeros_like(logits).scatter_(2, labels[..., None], quality[..., None])
        counted = (quality > 0) | ~in_ignored_region(targets, points)
        total = quality.sum().clamp(min=1)
        errors = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none").sum(2)
        misfit = 1 - generalised_iou(boxes, targets.boxes.take_along_dim(owners[..., None], dim=1))
        return {"class": (errors * counted).sum() / total, "box": BOX_WEIGHT * (misfit * quality).sum() / total}
