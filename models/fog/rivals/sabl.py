"""Side-aware boundary localization (Wang et al., 2020) on RetinaNet: each side picks a bucket, then an offset."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import sigmoid_focal_loss

from faintsight.core.batches import BoxTargets
from faintsight.models.fog.geometry import anchor_shapes, corners, from_distances, to_distances
from faintsight.models.fog.pyramid import CoarseLevels
from faintsight.models.fog.rivals.assignment import centred_in_ignored, masked_mean, match_by_iou, overlaps_with
from faintsight.models.fog.rivals.dense import DenseDetector, Grid, head_conv, per_positive
from faintsight.models.layers import PRIOR_LOGIT

BUCKETS = 7  # per side, from the cell's centre outwards
REACH = 1.5  # of the outermost bucket, in anchor sides
NEGATIVE_IOU, POSITIVE_IOU = 0.4, 0.5
SIDE_WEIGHT = 1.5


def bucket_losses(logits: Tensor, offsets: Tensor, distances: Tensor) -> tuple[Tensor, Tensor]:
    """The errors of each side's choice of bucket and of its offsets, both of the shape of `distances`.

    The nearest bucket is the right one. Its neighbour on the side's other hand is not wrong: it learns only an offset.

    Args:
        logits, offsets: (..., buckets).
        distances: from the cell's centre to the true side, in buckets.
    """
    buckets = torch.arange(logits.shape[-1], device=logits.device)
    wanted = distances[..., None] - (buckets + 0.5)
    nearest = wanted.abs().argmin(-1, keepdim=True) == buckets
    near = nearest | (wanted.abs() < 1)
    choice = F.binary_cross_entropy_with_logits(logits, nearest.float(), reduction="none") * (nearest | ~near)
    return choice.mean(-1), (F.smooth_l1_loss(offsets, wanted, reduction="none", beta=1 / 9) * near).sum(-1) / 2


def decode_buckets(logits: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
    """Each side's distance in buckets, and its confidence: the best bucket's share, plus the second's if adjacent."""
    shares, buckets = logits.softmax(-1).topk(2, dim=-1)
    distances = buckets[..., 0] + 0.5 + offsets.gather(-1, buckets)[..., 0]
    return distances, shares[..., 0] + shares[..., 1] * ((buckets[..., 0] - buckets[..., 1]).abs() == 1)


class SABL(DenseDetector):
    """Each cell predicts class logits, and for each side of its box a logit and an offset per bucket."""

    coarse: CoarseLevels = "from_encoder"
    shapes: Tensor

    def add_output_layers(self, width: int) -> None:
        self.to_classes = head_conv(width, self.classes, PRIOR_LOGIT)
        self.to_buckets, self.to_offsets = head_conv(width, 4 * BUCKETS), head_conv(width, 4 * BUCKETS)
        scales = [self.anchor * 2 ** (step / 3) for step in range(3)]
        self.register_buffer("shapes", anchor_shapes(scales), persistent=False)

    def predict_level(self, class_maps: Tensor, box_maps: Tensor, level: int) -> list[Tensor]:
        return [self.to_classes(class_maps), self.to_buckets(box_maps), self.to_offsets(box_maps)]

    def _bucket_sizes(self, grid: Grid) -> Tensor:
        return REACH * self.anchor / BUCKETS * grid.strides

    def decode(self, outputs: list[Tensor], grid: Grid) -> tuple[Tensor, Tensor]:
        logits, *sides = outputs
        distances, confidences = decode_buckets(*(side.reshape(side.shape[0], -1, 4, BUCKETS) for side in sides))
        boxes = from_distances(distances * self._bucket_sizes(grid), grid.points)
        return boxes, logits.sigmoid() * confidences.mean(2, keepdim=True)

    def loss(self, outputs: list[Tensor], grid: Grid, targets: BoxTargets) -> dict[str, Tensor]:
        logits, *sides = outputs
        # A cell overlaps an object as much as the best of RetinaNet's nine anchors there does.
        anchors = corners(grid.points[:, None], self.shapes * grid.strides[:, None])
        overlaps = overlaps_with(targets, anchors.flatten(0, 1)).unflatten(2, anchors.shape[:2]).amax(3)
        match = match_by_iou(overlaps, centred_in_ignored(targets, grid.anchors), NEGATIVE_IOU, POSITIVE_IOU)
        distances = to_distances(match.boxes(targets), grid.points) / self._bucket_sizes(grid)
        buckets, offsets = (side.unflatten(2, (4, BUCKETS)) for side in sides)
        choice_errors, offset_errors = bucket_losses(buckets, offsets, distances)
        return {
            "class": per_positive(sigmoid_focal_loss(logits, match.one_hot(targets, self.classes)), match),
            "bucket": SIDE_WEIGHT * masked_mean(choice_errors.mean(2), match.positive),
            "offset": SIDE_WEIGHT * masked_mean(offset_errors.mean(2), match.positive),
        }
