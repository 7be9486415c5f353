"""Losses on the overlap of predicted and true masks. Each takes a network's outputs and (B, 1, H, W) masks."""

import math

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, validate_call
from torch import Tensor, nn

from faintsight.core.settings import Fraction
from faintsight.models.layers import resize_like
from faintsight.models.losses import ScheduledLoss

TINY, SMOOTHING = 1e-8, 1e-6


def soft_iou_loss(logits: Tensor, masks: Tensor, smoothing: float = SMOOTHING) -> Tensor:
    """One minus the IoU of probabilities and masks, over the whole batch."""
    probabilities = logits.sigmoid()
    overlap = (probabilities * masks).sum()
    return 1 - (overlap + smoothing) / (probabilities.sum() + masks.sum() - overlap + smoothing)


class SoftIoU(nn.Module):
    """The loss of DNANet, ACM and MLCL-Net, averaged over all outputs. Small side outputs are enlarged.

    Args:
        smoothing: added to overlap and union. A large one rewards predicting nothing, which a network may never leave.
    """

    takes_side_outputs = True

    @validate_call
    def __init__(self, smoothing: PositiveFloat = SMOOTHING) -> None:
        super().__init__()
        self.smoothing = smoothing

    def forward(self, outputs: list[Tensor], masks: Tensor) -> dict[str, Tensor]:
        losses = [soft_iou_loss(resize_like(logits, masks), masks, self.smoothing) for logits in outputs]
        return {"soft_iou": torch.stack(losses).mean()}


def polar_centre(maps: Tensor) -> tuple[Tensor, Tensor]:
    """The (B,) radii and angles of the mean of x * maps and y * maps, for coordinates from 0 to 1.

    As in MSHNet's code, this is not divided by the area, so the radius also grows with that.
    """
    height, width = maps.shape[2:]
    x = (maps * torch.arange(width, device=maps.device) / width).mean((1, 2, 3))
    y = (maps * torch.arange(height, device=maps.device)[:, None] / height).mean((1, 2, 3))
    return (x * x + y * y + TINY).sqrt(), torch.atan2(y, x + TINY)


def sls_terms(logits: Tensor, masks: Tensor) -> Tensor:
    """The plain IoU loss, the scale-sensitive one and the location term, each averaged over the crops with targets.

    A crop without targets has neither an IoU nor a centre. What is predicted on it joins the others' unions.
    """
    probabilities = logits.sigmoid()
    predicted, true, overlap = (own.sum((1, 2, 3)) for own in (probabilities, masks, probabilities * masks))
    has_targets = (true > 0).float()
    shares = has_targets / has_targets.sum().clamp(min=1)
    false_alarms = (predicted * (1 - has_targets)).sum() * shares
    iou = overlap / (predicted + true - overlap + false_alarms).clamp(min=1)

    spread = ((predicted - true) / 2).square()
    scale = (predicted.minimum(true) + spread) / (predicted.maximum(true) + spread).clamp(min=1)

    (radius, angle), (true_radius, true_angle) = polar_centre(probabilities), polar_centre(masks)
    ratio = radius.minimum(true_radius) / radius.maximum(true_radius)
    location = 1 - ratio + (2 / math.pi * (angle - true_angle)).square()
    return (torch.stack([1 - iou, 1 - scale * iou, location]) * shares).sum(1)


class SLS(ScheduledLoss):
    """MSHNet's scale- and location-sensitive loss, averaged over all outputs against max-pooled masks.

    Args:
        warmup: the first share of the updates, in which the loss is the plain IoU of the first output.
        location_weight: of the location term.
    """

    takes_side_outputs = True

    @validate_call
    def __init__(self, warmup: Fraction = 0.2, location_weight: NonNegativeFloat = 1.0) -> None:
        super().__init__()
        self.warmup, self.location_weight = warmup, location_weight

    def forward(self, outputs: list[Tensor], masks: Tensor) -> dict[str, Tensor]:
        if self.progress < self.warmup:
            return {"soft_iou": sls_terms(outputs[0], masks)[0], "location": masks.new_zeros(())}
        terms = [sls_terms(logits, F.adaptive_max_pool2d(masks, logits.shape[2:])) for logits in outputs]
        _, scaled_iou, location = torch.stack(terms).mean(0)
        return {"soft_iou": scaled_iou, "location": self.location_weight * location}
