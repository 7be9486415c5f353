"""Generalized Focal Loss (Li et al., 2020): class scores learn the IoU, and each side is a distribution."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from faintsight.core.batches import BoxTargets
from faintsight.models.fog.geometry import from_distances, generalised_iou, iou, to_distances
from faintsight.models.fog.rivals.assignment import masked_mean, match_atss
from faintsight.models.fog.rivals.dense import DenseDetector, Grid, head_conv, per_positive
from faintsight.models.layers import PRIOR_LOGIT

BINS = 17  # distances of 0 to 16 strides
BOX_WEIGHT, DISTRIBUTION_WEIGHT = 2.0, 0.25


def quality_focal_loss(logits: Tensor, quality: Tensor) -> Tensor:
    """Elementwise cross-entropy against a quality in [0, 1], weighted by the squared error of the score."""
    return F.binary_cross_entropy_with_logits(logits, quality, reduction="none") * (logits.sigmoid() - quality).square()


def distribution_focal_loss(logits: Tensor, distances: Tensor) -> Tensor:
    """Cross-entropy of (..., bins) logits against the two bins around each distance, weighted by their nearness."""
    bins = torch.arange(logits.shape[-1], device=logits.device)
    wanted = (1 - (distances.clamp(0, len(bins) - 1)[..., None] - bins).abs()).relu()
    return -(wanted * logits.log_softmax(-1)).sum(-1)


class GFL(DenseDetector):
    """Each cell predicts class logits, and logits over BINS distances to each side of its box."""

    def add_output_layers(self, width: int) -> None:
        self.to_classes, self.to_bins = head_conv(width, self.classes, PRIOR_LOGIT), head_conv(width, 4 * BINS)
        self.scales = nn.Parameter(torch.ones(len(self.pyramid.strides)))

    def predict_level(self, class_maps: Tensor, box_maps: Tensor, level: int) -> list[Tensor]:
        return [self.to_classes(class_maps), self.to_bins(box_maps).float() * self.scales[level]]

    def decode(self, outputs: list[Tensor], grid: Grid) -> tuple[Tensor, Tensor]:
        logits, bins = outputs
        shares = bins.reshape(bins.shape[0], -1, 4, BINS).softmax(3)
        distances = (shares * torch.arange(BINS, device=bins.device, dtype=torch.float32)).sum(3)
        return from_distances(distances * grid.strides, grid.points), logits.sigmoid()

    def loss(self, outputs: list[Tensor], grid: Grid, targets: BoxTargets) -> dict[str, Tensor]:
        (logits, bins), (boxes, scores) = outputs, self.decode(outputs, grid)
        match = match_atss(targets, grid.anchors, grid.level_sizes)
        wanted, weights = match.boxes(targets), scores.detach().amax(2) * match.positive
        quality = match.one_hot(targets, self.classes) * iou(boxes.detach(), wanted)[..., None]
        sides = distribution_focal_loss(bins.unflatten(2, (4, BINS)), to_distances(wanted, grid.points) / grid.strides)
        return {
            "class": per_positive(quality_focal_loss(logits, quality), match),
            "box": BOX_WEIGHT * masked_mean(1 - generalised_iou(boxes, wanted), weights),
            "distribution": DISTRIBUTION_WEIGHT * masked_mean(sides.mean(2), weights),
        }
