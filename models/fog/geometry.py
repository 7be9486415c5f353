"""Batched arithmetic on xyxy boxes and on the cells of a pyramid. All functions broadcast."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from faintsight.core.batches import BoxTargets
from faintsight.models.fog.encoder import STRIDES

EPSILON = 1e-7
ASPECT_RATIOS = (0.5, 1.0, 2.0)
MAX_LOG_RATIO = math.log(1000 / 16)  # of a decoded side to its anchor's, as in Faster R-CNN


def corners(centres: Tensor, sizes: Tensor) -> Tensor:
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)


def centres_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def _overlap_and_union(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    (left, top, right, bottom), (left2, top2, right2, bottom2) = first.unbind(-1), second.unbind(-1)
    overlap = (right.minimum(right2) - left.maximum(left2)).relu() * (
        bottom.minimum(bottom2) - top.maximum(top2)
    ).relu()
    return overlap, (right - left) * (bottom - top) + (right2 - left2) * (bottom2 - top2) - overlap + EPSILON


def iou(first: Tensor, second: Tensor) -> Tensor:
    overlap, union = _overlap_and_union(first, second)
    return overlap / union


def generalised_iou(first: Tensor, second: Tensor) -> Tensor:
    overlap, union = _overlap_and_union(first, second)
    sides = first[..., 2:].maximum(second[..., 2:]) - first[..., :2].minimum(second[..., :2])
    return overlap / union - 1 + union / (sides[..., 0] * sides[..., 1] + EPSILON)


def to_deltas(boxes: Tensor, anchors: Tensor) -> Tensor:
    """Faster R-CNN's box coding: the centre's shift in anchor sides, and the log ratios of the sides."""
    (centres, sizes), (anchor_centres, anchor_sizes) = centres_and_sizes(boxes), centres_and_sizes(anchors)
    sizes, anchor_sizes = sizes.clamp(min=0.01), anchor_sizes.clamp(min=0.01)  # Padding has no size.
    return torch.cat([(centres - anchor_centres) / anchor_sizes, (sizes / anchor_sizes).log()], dim=-1)


def from_deltas(deltas: Tensor, anchors: Tensor) -> Tensor:
    """The inverse of `to_deltas`."""
    centres, sizes = centres_and_sizes(anchors)
    return corners(centres + deltas[..., :2] * sizes, deltas[..., 2:].clamp(max=MAX_LOG_RATIO).exp() * sizes)


def to_distances(boxes: Tensor, points: Tensor) -> Tensor:
    """The distances from points to the left, top, right and bottom sides, which are positive inside a box."""
    return torch.cat([points - boxes[..., :2], boxes[..., 2:] - points], dim=-1)


def from_distances(distances: Tensor, points: Tensor) -> Tensor:
    """The inverse of `to_distances`."""
    return torch.cat([points - distances[..., :2], points + distances[..., 2:]], dim=-1)


def clip(boxes: Tensor, height: int, width: int) -> Tensor:
    return torch.stack([boxes[..., 0::2].clamp(0, width), boxes[..., 1::2].clamp(0, height)], dim=-1).flatten(-2)


def anchor_shapes(scales: Sequence[float]) -> Tensor:
    """(3 × scales, 2) widths and heights: each scale at the aspect ratios 1:2, 1:1 and 2:1."""
    return torch.tensor([[scale / ratio**0.5, scale * ratio**0.5] for scale in scales for ratio in ASPECT_RATIOS])


def cells(levels: list[Tensor], level_strides: Sequence[int] = STRIDES) -> tuple[Tensor, Tensor]:
    """The (A, 2) centres in pixels and the (A, 1) strides of all cells, finest level first, row by row."""
    centres, strides = [], []
    for level, stride in zip(levels, level_strides, strict=True):
        rows, columns = (torch.arange(side, device=level.device, dtype=torch.float32) for side in level.shape[-2:])
        grid = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=-1).reshape(-1, 2)
        centres.append((grid + 0.5) * stride)
        strides.append(torch.full_like(grid[:, :1], stride))
    return torch.cat(centres), torch.cat(strides)


def flatten(levels: list[Tensor]) -> Tensor:
    """(B, C, H, W) levels as (B, A, C) float32, in the order of `cells`."""
    return torch.cat([level.flatten(2).transpose(1, 2) for level in levels], dim=1).float()


def contains(boxes: Tensor, points: Tensor) -> Tensor:
    """(B, N, A): whether each of (B, N, 4) boxes holds each of (A, 2) points."""
    left, top, right, bottom = boxes[..., None].unbind(-2)
    x, y = points.unbind(-1)
    return (x >= left) & (x <= right) & (y >= top) & (y <= bottom)


def in_ignored_region(targets: BoxTargets, points: Tensor) -> Tensor:
    """(B, A): the points that lie in a crowd or group region."""
    return (contains(targets.boxes, points) & targets.ignored[..., None]).any(1)
