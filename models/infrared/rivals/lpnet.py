"""LPNet (Chen et al., 2022): global attention, then one small network on every local patch."""

from itertools import pairwise
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, validate_call
from torch import Tensor, nn

from faintsight.models.infrared.rivals.base import Rival, Size, Width, linear_head
from faintsight.models.infrared.rivals.blocks import ResidualBlock
from faintsight.models.layers import ConvNorm, resize_like

FEATURES, PATCH = 8, 30
WINDOW, CELL = 120, 8  # the side of the authors' frames, and of the squares that a sliding window moves by
SCORE_LIMIT = 30.0  # keeps exponentials within float32
PATCHES_AT_ONCE = 1024  # bounds the memory that a large frame needs


def residual_chain(*widths: int) -> nn.Sequential:
    """Blocks of a 1x1, a 3x3 and a 1x1 convolution, from each width to the next."""

    def block(inputs: int, outputs: int) -> ResidualBlock:
        branch = nn.Sequential(
            ConvNorm(inputs, outputs), ConvNorm(outputs, outputs, 3), ConvNorm(outputs, outputs, relu=False)
        )
        return ResidualBlock(branch, ConvNorm(inputs, outputs, 3, relu=False) if inputs != outputs else None)

    return nn.Sequential(*(block(inputs, outputs) for inputs, outputs in pairwise(widths)))


def scaling_head(gain: float) -> nn.Conv2d:
    """From one rectified channel to logits. A random first gain, if negative, would keep them below the prior."""
    head = linear_head(1)
    nn.init.constant_(head.weight, gain)
    return head


def sliding_softmax(scores: Tensor) -> Tensor:
    """A softmax over the WINDOW x WINDOW pixels around each one, which does not depend on the frame's size."""
    weights = scores.clamp(-SCORE_LIMIT, SCORE_LIMIT).exp()
    cells, span = F.avg_pool2d(weights, CELL, ceil_mode=True), WINDOW // CELL
    means = F.avg_pool2d(cells, span, 1, span // 2, count_include_pad=False)
    return weights / resize_like(means, scores) / WINDOW**2


class PatchNetwork(nn.Module):
    """From (N, FEATURES, PATCH, PATCH) patches to their logits, by way of twice their size."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scales = nn.ModuleList(ConvNorm(FEATURES, width // 8, kernel) for kernel in (1, 3, 5))
        self.body = nn.Sequential(
            nn.ConvTranspose2d(3 * (width // 8), width, 3, 2, 1, output_padding=1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            residual_chain(width, width, width, 1),
            nn.MaxPool2d(2),
            scaling_head(1.0),
        )

    def forward(self, patches: Tensor) -> Tensor:
        return self.body(torch.cat([scale(patches) for scale in self.scales], dim=1))


class LPNet(Rival):
    """Averages the logits of overlapping patches. The side output is the attention's scores, before their softmax.

    That softmax spans the frame if `size` is given, and otherwise a window of the authors' frame size.

    Args:
        width: channels of the patch network. All others scale with it.
        stride: between patches.
        min_max: whether a prediction is stretched to span 0 to 1, so that every frame yields a target.
    """

    exportable = False

    @validate_call
    def __init__(
        self,
        width: Width = 32,
        stride: Annotated[int, Field(gt=0, le=PATCH // 2)] = 15,
        min_max: bool = False,
        size: Size = None,
    ) -> None:
        super().__init__(size)
        self.stride, self.min_max = stride, min_max
        self.features = residual_chain(1, 2 * width, 4 * width, 2 * width, FEATURES)
        # Attention starts even. Random scores would put all of it on one pixel, and hide the rest of the frame.
        self.attention = nn.Sequential(
            residual_chain(FEATURES, width, 2 * width, 4 * width, 2 * width, width, 1), scaling_head(0.0)
        )
        self.patch_network = PatchNetwork(width)

    def logits(self, frames: Tensor) -> list[Tensor]:
        features = self.features(frames)
        scores = self.attention(features).float()
        attention = scores.flatten(1).softmax(1).view_as(scores) if self.size else sliding_softmax(scores)
        # The factor lifts even attention above BatchNorm's epsilon, and keeps peaked attention within float16.
        logits = self.by_patches(features * (WINDOW * attention))
        if self.min_max and not self.training:
            raised = logits.sigmoid() - logits.sigmoid().amin((2, 3), keepdim=True)
            logits = (raised / raised.amax((2, 3), keepdim=True).clamp(min=1e-12)).logit(1e-6)
        return [logits, scores]

    def by_patches(self, features: Tensor) -> Tensor:
        grid = {"kernel_size": PATCH, "stride": self.stride, "padding": PATCH - self.stride}
        patches = F.unfold(features, **grid).mT.reshape(-1, FEATURES, PATCH, PATCH)
        chunks = [patches] if self.training else patches.split(PATCHES_AT_ONCE)
        logits = torch.cat([self.patch_network(chunk) for chunk in chunks]).float()
        columns, size = logits.reshape(len(features), -1, PATCH**2).mT, features.shape[2:]
        return F.fold(columns, size, **grid) / F.fold(torch.ones_like(columns[:1]), size, **grid)
