"""Dice + focal loss (Eq. 4 to 6), from logits, in float32."""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, validate_call
from torch import Tensor, nn

from faintsight.core.settings import Fraction
from faintsight.models.layers import resize_like

SMOOTHING = 1e-5
CELL, MARGIN = 8, 3  # pixels


def dice(logits: Tensor, masks: Tensor, dims: tuple[int, ...], smoothing: float = SMOOTHING) -> Tensor:
    probabilities = logits.sigmoid()
    overlap = (probabilities * masks).sum(dims)
    return (1 - (2 * overlap + smoothing) / (probabilities.sum(dims) + masks.sum(dims) + smoothing)).mean()


def peak_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Cross-entropy on the highest logit of each cell, so that a target or a false blob counts once, whatever its size.

    A cell's target pixels are one positive, and its pixels away from any target one negative. Summed over a crop.
    """
    near = F.max_pool2d(masks, 2 * MARGIN + 1, 1, MARGIN)
    strongest_true = F.max_pool2d(logits.masked_fill(masks == 0, -1e4), CELL, ceil_mode=True)
    strongest_false = F.max_pool2d(logits.masked_fill(near > 0, -1e4), CELL, ceil_mode=True)
    missed = F.softplus(-F.max_pool2d(strongest_true, 3, 1, 1)) * F.max_pool2d(masks, CELL, ceil_mode=True)
    return (missed.sum() + F.softplus(strongest_false).sum()) / len(masks)


def soft_cross_entropy(logits: Tensor, taught: Tensor, temperature: float = 2.0) -> Tensor:
    """Each pixel's divergence from a teacher's softened logits, summed, over the teacher's sum of probabilities."""
    own, other = logits.float() / temperature, taught.float() / temperature
    wanted = other.sigmoid()
    divergence = F.softplus(own) - F.softplus(other) - wanted * (own - other)
    return divergence.sum() / wanted.sum().clamp(min=1)


class DiceFocal(nn.Module):
    """The loss of MFEU-Net.

    Args:
        alpha, gamma: the focal term's weight of target pixels, and its exponent.
        focal_over: what the focal term's sum is divided by.
        side_weight: of the Dice loss on the network's side outputs.
        peak_weight: of `peak_loss`.
    """

    takes_side_outputs = True

    @validate_call
    def __init__(
        self,
        alpha: Fraction = 0.5,
        gamma: NonNegativeFloat = 0.0,
        focal_over: Literal["pixels", "targets"] = "targets",
        side_weight: NonNegativeFloat = 0.3,
        peak_weight: NonNegativeFloat = 0.0,
    ) -> None:
        super().__init__()
        self.alpha, self.gamma, self.focal_over, self.side_weight = alpha, gamma, focal_over, side_weight
        self.peak_weight = peak_weight

    def forward(self, outputs: list[Tensor], masks: Tensor) -> dict[str, Tensor]:
        """The loss terms by name, from a network's outputs and (B, 1, H, W) masks of 0 and 1."""
        logits = outputs[0].float()
        terms = {"dice": dice(logits, masks, (0, 1, 2, 3)), "focal": self.focal(logits, masks)}
        if len(outputs) > 1:
            # Logits are enlarged because a mask that is shrunk loses its smallest targets.
            sides = [dice(resize_like(side.float(), masks), masks, (0, 1, 2, 3)) for side in outputs[1:]]
            terms["side"] = self.side_weight * torch.stack(sides).mean()
        if self.peak_weight:
            terms["peak"] = self.peak_weight * peak_loss(logits, masks)
        return terms

    def focal(self, logits: Tensor, masks: Tensor) -> Tensor:
        wrongness = logits * (1 - 2 * masks)
        weights = (1 - self.alpha) + (2 * self.alpha - 1) * masks
        total = (weights * (self.gamma * F.logsigmoid(wrongness)).exp() * F.softplus(wrongness)).sum()
        return total / (masks.sum().clamp(min=1) if self.focal_over == "targets" else masks.numel())
