"""Batched arithmetic on xyxy boxes and on the cells of a pyramid. All functions broadcast."""

import torch
from torch import Tensor

from faintsight.core.batches import BoxTargets
from faintsight.models.fog.encoder import STRIDES

EPSILON = 1e-7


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


def cells(levels: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The (A, 2) centres in pixels and the (A, 1) strides of all cells, finest level first, row by row."""
    centres, strides = [], []
    for level, stride in zip(levels, STRIDES, strict=True):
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
