"""Matching anchors or proposals with objects, and sampling from them."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from faintsight.core.batches import BoxTargets
from faintsight.models.fog.geometry import centres_and_sizes, contains, iou

ATSS_CANDIDATES = 9  # per level and object


class Match(NamedTuple):
    """What each of (B, A) anchors learns. One that is neither positive nor negative learns nothing."""

    positive: Tensor
    negative: Tensor
    owners: Tensor  # the index of its object; it has no meaning unless the anchor is positive

    def boxes(self, targets: BoxTargets) -> Tensor:
        """(B, A, 4): the box of each anchor's object."""
        return take(targets.boxes, self.owners)

    def labels(self, targets: BoxTargets) -> Tensor:
        """(B, A): 0 for the background, and the classes from 1."""
        return (targets.labels.gather(1, self.owners) + 1) * self.positive

    def one_hot(self, targets: BoxTargets, classes: int) -> Tensor:
        """(B, A, classes) float32, all zero for the background."""
        return (self.labels(targets)[..., None] == torch.arange(1, classes + 1, device=self.owners.device)).float()


def take(rows: Tensor, indices: Tensor) -> Tensor:
    """(B, K, C): the rows of a (B, A, C) tensor at (B, K) indices."""
    return rows.gather(1, indices[..., None].expand(-1, -1, rows.shape[2]))


def masked_mean(values: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean, which is 0 where all weights are."""
    return (values * weights).sum() / weights.sum().float().clamp(min=1e-6)


def overlaps_with(targets: BoxTargets, anchors: Tensor) -> Tensor:
    """(B, N, A) IoUs with (A, 4) or (B, A, 4) anchors. They are 0 for padding and ignored regions."""
    return iou(targets.boxes[:, :, None], anchors.unsqueeze(-3)) * targets.real[..., None]


def centred_in_ignored(targets: BoxTargets, anchors: Tensor) -> Tensor:
    """(B, A): which of (A, 4) or (B, A, 4) anchors have their centre in an ignored region."""
    inside = contains(targets.boxes, centres_and_sizes(anchors)[0].unsqueeze(-3))
    return (inside & targets.ignored[..., None]).any(1)


def match_claims(claims: Tensor, overlaps: Tensor, background: Tensor) -> Match:
    """Give each anchor to the object that overlaps it most, among those that claim it.

    Args:
        claims, overlaps: (B, N, A).
        background: (B, A), the anchors that are negative if no object claims them.
    """
    positive = claims.any(1)
    return Match(positive, background & ~positive, torch.where(claims, overlaps, -1).argmax(1))


def match_by_iou(overlaps: Tensor, ignored: Tensor, low: float, high: float, keep_best: bool = True) -> Match:
    """Anchors are positive from an IoU of `high`, and negative below `low` unless they are (B, A) `ignored`.

    With `keep_best`, an object also claims the anchors that overlap it most, however little that is.
    """
    claims = overlaps >= high
    if keep_best:
        claims |= (overlaps >= 0.9999 * overlaps.amax(2, keepdim=True)) & (overlaps > 0)  # Ties survive rounding.
    return match_claims(claims, overlaps, (overlaps.amax(1) < low) & ~ignored)


def smallest_per_level(costs: Tensor, level_sizes: list[int], count: int) -> Tensor:
    """(B, N, K): for each object, the indices of each level's `count` anchors of least (B, N, A) cost."""
    indices, start = [], 0
    for level in costs.split(level_sizes, dim=2):
        indices.append(start + level.topk(min(count, level.shape[2]), dim=2, largest=False).indices)
        start += level.shape[2]
    return torch.cat(indices, dim=2)


def match_atss(targets: BoxTargets, anchors: Tensor, level_sizes: list[int]) -> Match:
    """Adaptive training sample selection (Zhang et al., 2020) among (A, 4) anchors, finest level first.

    An object's candidates are the nearest anchors of each level. It claims those that are centred inside it and whose
    IoU reaches the candidates' mean plus one standard deviation. An object that this leaves without any, as it does
    most that are smaller than a cell, claims the nearest anchor of the finest level.
    """
    points, overlaps = centres_and_sizes(anchors)[0], overlaps_with(targets, anchors)
    distances = (centres_and_sizes(targets.boxes)[0][:, :, None] - points).square().sum(3)
    candidates = smallest_per_level(distances, level_sizes, ATSS_CANDIDATES)
    own = overlaps.gather(2, candidates)
    chosen = own >= own.mean(2, keepdim=True) + own.std(2, keepdim=True)
    chosen &= contains(targets.boxes, points).gather(2, candidates)
    chosen[..., 0] |= ~chosen.any(2)
    claims = torch.zeros_like(overlaps, dtype=torch.bool).scatter_(2, candidates, chosen & targets.real[..., None])
    return match_claims(claims, overlaps, ~centred_in_ignored(targets, anchors))


def round_robin(groups: Tensor) -> Tensor:
    """Random (B, A) priorities, such that the highest come from all of the (B, A) integer `groups` in turn."""
    noise = torch.rand_like(groups, dtype=torch.float32)
    order = (groups + noise / 2).argsort(1)
    ordered = groups.gather(1, order)
    turns = torch.arange(groups.shape[1], device=groups.device) - torch.searchsorted(ordered, ordered)
    return torch.rand_like(noise) - torch.empty_like(turns).scatter_(1, order, turns)


def sample(match: Match, count: int, positives: int, groups: Tensor | None = None) -> tuple[Tensor, Match]:
    """Draw up to `positives` positive anchors of each image, and fill up to `count` with negative ones.

    Args:
        groups: (B, A) integers. Positives, and negatives likewise, are drawn evenly from their groups.

    Returns:
        The (B, count) indices, positives first, and their match. Where anchors run out, the rest learn nothing.
    """
    priority = torch.rand_like(match.owners, dtype=torch.float32) if groups is None else round_robin(groups)
    size = priority.shape[1]
    best = priority.masked_fill(~match.positive, -torch.inf).topk(min(positives, size), dim=1).indices
    positive = torch.zeros_like(match.positive).scatter_(1, best, True) & match.positive
    priority = priority.masked_fill(~(positive | match.negative), -torch.inf) + (size + 1) * positive
    indices = priority.topk(min(count, size), dim=1).indices
    return indices, Match(*(part.gather(1, indices) for part in (positive, match.negative, match.owners)))


def class_loss(logits: Tensor, match: Match, targets: BoxTargets) -> Tensor:
    """The mean cross-entropy of (B, R, 1 + classes) logits, whose first is the background's."""
    errors = F.cross_entropy(logits.flatten(0, 1), match.labels(targets).flatten(), reduction="none")
    return masked_mean(errors, (match.positive | match.negative).flatten())
