"""The first stage of the R-CNNs: torchvision's region proposal head, trained and decoded for a whole batch at once."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models.detection.rpn import RPNHead
from torchvision.ops import batched_nms

from faintsight.core.batches import BoxTargets
from faintsight.models.fog.encoder import STRIDES
from faintsight.models.fog.geometry import anchor_shapes, cells, clip, corners, flatten, from_deltas, to_deltas
from faintsight.models.fog.pyramid import COARSE_STRIDES, with_subsampled_levels
from faintsight.models.fog.rivals.assignment import (
    centred_in_ignored,
    masked_mean,
    match_by_iou,
    overlaps_with,
    sample,
    smallest_per_level,
    take,
)

REGION_STRIDES = (4, *STRIDES)
NEGATIVE_IOU, POSITIVE_IOU, NMS_IOU = 0.3, 0.7, 0.7
SAMPLED_ANCHORS = 256  # per image, of which at most half are positive


class AnchorOutputs(NamedTuple):
    """What the head says of all A anchors, finest level first."""

    logits: Tensor  # (B, A) objectness
    deltas: Tensor  # (B, A, 4)
    anchors: Tensor  # (A, 4)
    level_shapes: list[tuple[int, ...]]  # each level's height, width and anchors per cell

    @property
    def level_sizes(self) -> list[int]:
        return [math.prod(shape) for shape in self.level_shapes]

    def of_images(self, images: slice) -> AnchorOutputs:
        return self._replace(logits=self.logits[images], deltas=self.deltas[images])


class Proposals(NamedTuple):
    boxes: Tensor  # (B, R, 4), best first
    valid: Tensor  # (B, R): false for padding
    anchors: Tensor  # (B, R): the index of the anchor that each came from


def best_after_nms(boxes: Tensor, scores: Tensor, groups: Tensor, limit: float, count: int) -> tuple[Tensor, Tensor]:
    """NMS within each image and group, in one call.

    Args:
        boxes, scores, groups: (B, K, 4), (B, K) and (B, K) integers. A score of minus infinity is padding.
        limit: the IoU above which the worse box goes.

    Returns:
        The (B, count) indices of the best boxes, and which of them survived.
    """
    images = torch.arange(len(boxes), device=boxes.device)[:, None]
    kept = batched_nms(boxes.flatten(0, 1), scores.flatten(), (groups * len(boxes) + images).flatten(), limit)
    dropped = torch.ones_like(scores.flatten(), dtype=torch.bool).index_fill_(0, kept, False).view_as(scores)
    best, indices = scores.masked_fill(dropped, -torch.inf).topk(min(count, scores.shape[1]), dim=1)
    return indices, best > -torch.inf


class ProposalNetwork(nn.Module):
    """Three anchors of `anchor` strides in each cell, at strides 4 to 128. It proposes `count` boxes per image."""

    shapes: Tensor

    def __init__(self, width: int, anchor: float, count: int) -> None:
        super().__init__()
        self.count = count
        self.register_buffer("shapes", anchor_shapes([anchor]), persistent=False)
        self.head = RPNHead(width, len(self.shapes))

    def forward(self, levels: list[Tensor]) -> AnchorOutputs:
        """Takes the pyramid's levels at REGION_STRIDES."""
        levels = with_subsampled_levels(levels)
        (logits, deltas), (points, strides) = self.head(levels), cells(levels, REGION_STRIDES + COARSE_STRIDES)
        return AnchorOutputs(
            flatten(logits).flatten(1),
            flatten(deltas).reshape(len(levels[0]), -1, 4),
            corners(points[:, None], self.shapes * strides[:, None]).flatten(0, 1),
            [(*level.shape[2:], len(self.shapes)) for level in levels],
        )

    @torch.no_grad()
    def propose(self, outputs: AnchorOutputs, height: int, width: int) -> Proposals:
        """The best boxes in an image of this size, after NMS within each level."""
        chosen = smallest_per_level(-outputs.logits[:, None], outputs.level_sizes, self.count)[:, 0]
        boxes = clip(from_deltas(take(outputs.deltas, chosen), outputs.anchors[chosen]), height, width)
        scores = outputs.logits.gather(1, chosen).masked_fill((boxes[..., 2:] - boxes[..., :2]).amin(2) < 1, -torch.inf)
        counts = (min(size, self.count) for size in outputs.level_sizes)
        levels = torch.cat([chosen.new_full((count,), level) for level, count in enumerate(counts)])
        best, valid = best_after_nms(boxes, scores, levels.expand_as(chosen), NMS_IOU, self.count)
        return Proposals(take(boxes, best), valid, chosen.gather(1, best))

    def loss(self, outputs: AnchorOutputs, targets: BoxTargets, allowed: Tensor | None = None) -> dict[str, Tensor]:
        """Objectness and box losses on sampled anchors. Only the (B, A) `allowed` ones may be drawn as background."""
        ignored = centred_in_ignored(targets, outputs.anchors)
        ignored = ignored if allowed is None else ignored | ~allowed
        match = match_by_iou(overlaps_with(targets, outputs.anchors), ignored, NEGATIVE_IOU, POSITIVE_IOU)
        drawn, match = sample(match, SAMPLED_ANCHORS, SAMPLED_ANCHORS // 2)
        wanted, counted = to_deltas(match.boxes(targets), outputs.anchors[drawn]), match.positive | match.negative
        misfits = F.smooth_l1_loss(take(outputs.deltas, drawn), wanted, reduction="none", beta=1 / 9).sum(2)
        logits = outputs.logits.gather(1, drawn)
        errors = F.binary_cross_entropy_with_logits(logits, match.positive.float(), reduction="none")
        return {
            "objectness": masked_mean(errors, counted),
            "proposal_box": masked_mean(misfits * match.positive, counted),
        }
