"""Losses that average an error over pixels. Each takes a network's outputs and (B, 1, H, W) masks."""

import math
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, validate_call
from torch import Tensor, nn

from faintsight.core.errors import UserError
from faintsight.models.infrared.rivals.iou_losses import TINY, soft_iou_loss
from faintsight.models.layers import resize_like

# Both have the same minimum, but the squared error's gradient vanishes on a target that is confidently missed.
Error = Literal["squared", "cross_entropy"]


def pixel_errors(logits: Tensor, targets: Tensor, error: Error = "cross_entropy") -> Tensor:
    """Each pixel's error against targets in [0, 1]. Smaller logits are enlarged."""
    logits = resize_like(logits, targets)
    if error == "squared":
        return (logits.sigmoid() - targets).square()
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="none")


def blurred(masks: Tensor, sigma: float) -> Tensor:
    """Spread by a Gaussian that is cut off at three deviations. Beyond the crop there is nothing."""
    reach = math.ceil(3 * sigma)
    kernel = (-(torch.arange(-reach, reach + 1, device=masks.device) / sigma).square() / 2).softmax(0)
    across = F.conv2d(masks, kernel.view(1, 1, 1, -1), padding=(0, reach))
    return F.conv2d(across, kernel.view(1, 1, -1, 1), padding=(reach, 0))


class CrossEntropy(nn.Module):
    """UIU-Net's loss: binary cross-entropy, summed over all outputs.

    Args:
        side_weight: of each side output.
    """

    takes_side_outputs = True

    @validate_call
    def __init__(self, side_weight: NonNegativeFloat = 1.0) -> None:
        super().__init__()
        self.side_weight = side_weight

    def forward(self, outputs: list[Tensor], masks: Tensor) -> dict[str, Tensor]:
        first, *sides = (pixel_errors(logits, masks).mean() for logits in outputs)
        return {"cross_entropy": first} | ({"side": self.side_weight * torch.stack(sides).sum()} if sides else {})


class MaskAndCentres(nn.Module):
    """ISTDU-Net's loss: the error of the mask, plus that of the first side output against a heatmap of the targets.

    Args:
        sigma: of the Gaussian that turns a target into a peak of height 1, in pixels.
        iou_weight: of a soft IoU loss on the mask, which the authors do not use.
    """

    takes_side_outputs = True

    @validate_call
    def __init__(self, sigma: PositiveFloat = 1.2, iou_weight: NonNegativeFloat = 0.0) -> None:
        super().__init__()
        self.sigma, self.iou_weight = sigma, iou_weight

    def forward(self, outputs: list[Tensor], masks: Tensor) -> dict[str, Tensor]:
        terms = {"mask": pixel_errors(outputs[0], masks, "squared").mean()}
        if len(outputs) > 1:
            terms["centres"] = pixel_errors(outputs[1], self.heatmap(masks), "squared").mean()
        if self.iou_weight:
            terms["soft_iou"] = self.iou_weight * soft_iou_loss(outputs[0], masks)
        return terms

    def heatmap(self, masks: Tensor) -> Tensor:
        spread, reach = blurred(masks, self.sigma), math.ceil(3 * self.sigma)
        # The lower limit is under any target's peak, and above a convolution's rounding errors.
        return spread / F.max_pool2d(spread, 2 * reach + 1, 1, reach).clamp(min=1 / (2 * reach + 1) ** 2)


class MaskAndAttention(nn.Module):
    """LPNet's loss: cross-entropy, plus the squared distance of the first side output's softmax from the targets.

    Args:
        attention_weight: of that distance.
        sigma: of the Gaussian that spreads the targets into a density, in pixels.
    """

    takes_side_outputs = True

    @validate_call
    def __init__(self, attention_weight: NonNegativeFloat = 1.0, sigma: PositiveFloat = 3.8) -> None:
        super().__init__()
        self.attention_weight, self.sigma = attention_weight, sigma

    def forward(self, outputs: list[Tensor], masks: Tensor) -> dict[str, Tensor]:
        terms = {"cross_entropy": pixel_errors(outputs[0], masks).mean()}
        if len(outputs) > 1 and self.attention_weight:
            attention = resize_like(outputs[1], masks).flatten(1).softmax(1)
            density = F.normalize(blurred(masks, self.sigma).flatten(1), p=1, eps=TINY)
            terms["attention"] = self.attention_weight * (attention - density).square().sum(1).mean()
        return terms


class MissesAndFalseAlarms(nn.Module):
    """MDvsFA's loss on its two side outputs: misses cost more in the first, and false alarms in the second.

    Args:
        miss_weight: of target pixels in the first.
        false_alarm_weight: of background pixels in the second.
        weight: of both terms, against the adversarial ones of `method=mdvsfa`.
    """

    takes_side_outputs = True

    @validate_call
    def __init__(
        self,
        miss_weight: PositiveFloat = 100.0,
        false_alarm_weight: PositiveFloat = 10.0,
        weight: PositiveFloat = 100.0,
        error: Error = "squared",
    ) -> None:
        super().__init__()
        self.miss_weight, self.false_alarm_weight = miss_weight, false_alarm_weight
        self.weight, self.error = weight, error

    def forward(self, outputs: list[Tensor], masks: Tensor) -> dict[str, Tensor]:
        if len(outputs) != 3 or any(own.shape != outputs[1].shape for own in outputs[1:]):
            raise UserError("loss=mdvsfa needs the outputs of two generators. Use model=mdvsfa, or another loss=.")
        first, second = (pixel_errors(logits, masks, self.error) for logits in outputs[1:])
        return {
            "miss": self.weight * (first * (self.miss_weight * masks + 1 - masks)).mean(),
            "false_alarm": self.weight * (second * (masks + self.false_alarm_weight * (1 - masks))).mean(),
        }
