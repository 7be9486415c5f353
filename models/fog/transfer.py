"""What carries the teachers' knowledge into the student: guidance (Eq. 6, 7) and the texture game (Eq. 9, 10)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from faintsight.core.batches import MIN_VISIBLE, BoxTargets
from faintsight.models.fog.encoder import STRIDES


def guidance(student: list[Tensor], teacher: list[Tensor]) -> Tensor:
    """KL(student || teacher) with a softmax over each channel's pixels. No gradient reaches the teacher."""
    divergences = []
    for own, other in zip(student, teacher, strict=True):
        log_own, log_other = (maps.flatten(2).float().log_softmax(2) for maps in (own, other.detach()))
        divergences.append((log_own.exp() * (log_own - log_other)).sum(2).mean())
    return torch.stack(divergences).mean()


def in_windows(maps: Tensor, windows: list[tuple[int, int]], stride: int, shape: Sequence[int]) -> Tensor:
    """Of each sample's map at this stride, the part of `shape` cells that the high-resolution view shows."""
    starts = ((top // stride, left // stride) for top, left in windows)
    return torch.stack([own[:, y : y + shape[0], x : x + shape[1]] for own, (y, x) in zip(maps, starts, strict=True)])


def texture_pair(low: Tensor, high: Tensor, windows: list[tuple[int, int]]) -> tuple[Tensor, Tensor]:
    """Stride-8 maps of the student and the high-resolution teacher that show the same region at the same size.

    The teacher's map is subsampled, not averaged: the discriminator would learn to spot the blur.
    """
    high = high[..., ::2, ::2]
    return in_windows(low, windows, STRIDES[0], high.shape[-2:]), high


def targets_in_windows(targets: BoxTargets, windows: list[tuple[int, int]], height: int, width: int) -> BoxTargets:
    """The labels of a high-resolution view of this size. Objects that it mostly cuts off are ignored."""
    shifts = torch.tensor([[left, top] * 2 for top, left in windows]).to(targets.boxes, non_blocking=True)
    whole = 2 * (targets.boxes - shifts[:, None])
    boxes = whole.clone()
    boxes[..., 0::2].clamp_(0, width)
    boxes[..., 1::2].clamp_(0, height)
    before, after = ((box[..., 2:] - box[..., :2]).prod(-1) for box in (whole, boxes))
    return BoxTargets(boxes, targets.labels, (targets.ignored | (after < MIN_VISIBLE * before)) & (targets.labels >= 0))


class Discriminator(nn.Sequential):
    """Three conv-pool-norm blocks and a linear layer: from (B, C, H, W) maps to (B, 1) logits of "high"."""

    def __init__(self, channels: int, width: int = 64) -> None:
        blocks = (
            nn.Sequential(
                nn.Conv2d(inputs, width, 3, padding=1),
                nn.MaxPool2d(2, ceil_mode=True),
                nn.GroupNorm(8, width),  # BatchNorm would see two samples.
                nn.LeakyReLU(0.2),
            )
            for inputs in (channels, width, width)
        )
        super().__init__(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 1))


def discriminator_loss(low_logits: Tensor, high_logits: Tensor) -> tuple[Tensor, Tensor]:
    """The discriminator's binary cross-entropy and accuracy, from its logits for each kind of map."""
    signed = torch.cat([-low_logits, high_logits]).float()
    return 2 * F.softplus(-signed).mean(), (signed > 0).float().mean()


def texture_loss(low_logits: Tensor) -> Tensor:
    """The student's adversarial loss, in its non-saturating form."""
    return F.softplus(-low_logits.float()).mean()


def add_as_share(maps: Tensor, direction: Tensor, share: float) -> None:
    """In the coming backward pass, add `direction` to the gradient at `maps`, scaled to a share of its norm."""
    unit = direction.float() / direction.float().norm().clamp(min=1e-30)
    maps.register_hook(lambda gradient: gradient + (share * gradient.float().norm() * unit).to(gradient.dtype))
