"""VarifocalNet (Zhang et al., 2021): features at nine points of a first box refine it and score it by its IoU."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from faintsight.core.batches import BoxTargets
from faintsight.models.fog.geometry import MAX_LOG_RATIO, from_distances, generalised_iou, iou
from faintsight.models.fog.rivals.assignment import masked_mean, match_atss
from faintsight.models.fog.rivals.dense import DenseDetector, Grid, head_conv, per_positive, tower
from faintsight.models.layers import PRIOR_LOGIT

NEGATIVE_WEIGHT = 0.75
FIRST_BOX_WEIGHT, BOX_WEIGHT = 1.5, 2.0
STAR_GRADIENT = 0.1  # the share of the star's gradient that reaches the first box


def varifocal_loss(logits: Tensor, quality: Tensor) -> Tensor:
    """Elementwise cross-entropy. Positives are weighted by their quality, and negatives by their squared score."""
    weights = torch.where(quality > 0, quality, NEGATIVE_WEIGHT * logits.sigmoid().square())
    return F.binary_cross_entropy_with_logits(logits, quality, reduction="none") * weights


def star_grid(distances: Tensor) -> Tensor:
    """Where each cell samples: at itself, at its box's corners, and where its row and column meet the box's sides.

    Args:
        distances: (B, 4, H, W), in cells, to the left, top, right and bottom.

    Returns:
        (B, 9 H, W, 2) coordinates for `grid_sample`, with the nine points in the order of a 3x3 kernel.
    """
    (left, top, right, bottom), (height, width) = distances.unbind(1), distances.shape[2:]
    x = torch.arange(width, device=distances.device, dtype=torch.float32) + 0.5
    y = torch.arange(height, device=distances.device, dtype=torch.float32)[:, None] + 0.5
    zero = torch.zeros_like(left)
    columns = (torch.stack([-left, zero, right] * 3, dim=1) + x) / width
    rows = (torch.stack([shift for shift in (-top, zero, bottom) for _ in range(3)], dim=1) + y) / height
    return 2 * torch.stack([columns, rows], dim=4).flatten(1, 2) - 1


class StarConv(nn.Module):
    """A deformable 3x3 convolution on a `star_grid`. Unlike torchvision's `deform_conv2d`, it can be exported."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(9 * width, width, 1, bias=False)

    def forward(self, maps: Tensor, grid: Tensor) -> Tensor:
        samples = F.grid_sample(maps.float(), grid, align_corners=False)
        return self.conv.forward(samples.reshape(maps.shape[0], self.conv.in_channels, -1, maps.shape[3]))


class VFNet(DenseDetector):
    """Each cell predicts class logits, and a first and a refined distance to each side of its box."""

    tower_convs = 3

    def add_output_layers(self, width: int) -> None:
        self.to_first = nn.Sequential(tower(width, 1), head_conv(width, 4))
        self.box_star, self.to_refinement = StarConv(width), head_conv(width, 4)
        self.class_star, self.to_classes = StarConv(width), head_conv(width, self.classes, PRIOR_LOGIT)
        self.first_scales, self.scales = (nn.Parameter(torch.ones(len(self.pyramid.strides))) for _ in range(2))

    def predict_level(self, class_maps: Tensor, box_maps: Tensor, level: int) -> list[Tensor]:
        def ratios(raw: Tensor, scales: Tensor) -> Tensor:
            return (raw.float() * scales[level]).clamp(max=MAX_LOG_RATIO).exp()

        first = self.anchor * ratios(self.to_first(box_maps), self.first_scales)
        star = star_grid(STAR_GRADIENT * first + (1 - STAR_GRADIENT) * first.detach())
        refined = first.detach() * ratios(self.to_refinement(self.box_star(box_maps, star).relu()), self.scales)
        return [self.to_classes(self.class_star(class_maps, star).relu()), first, refined]

    def decode(self, outputs: list[Tensor], grid: Grid) -> tuple[Tensor, Tensor]:
        logits, _, refined = outputs
        return from_distances(refined * grid.strides, grid.points), logits.sigmoid()

    def loss(self, outputs: list[Tensor], grid: Grid, targets: BoxTargets) -> dict[str, Tensor]:
        match = match_atss(targets, grid.anchors, grid.level_sizes)
        wanted = match.boxes(targets)

        def quality_and_loss(distances: Tensor) -> tuple[Tensor, Tensor]:
            boxes = from_distances(distances * grid.strides, grid.points)
            quality = iou(boxes.detach(), wanted).clamp(min=1e-6) * match.positive
            return quality, masked_mean(1 - generalised_iou(boxes, wanted), quality)

        logits, first, refined = outputs
        quality, box_loss = quality_and_loss(refined)
        errors = varifocal_loss(logits, match.one_hot(targets, self.classes) * quality[..., None])
        return {
            "class": per_positive(errors, match),
            "first_box": FIRST_BOX_WEIGHT * quality_and_loss(first)[1],
            "box": BOX_WEIGHT * box_loss,
        }
